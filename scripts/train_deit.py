"""timm's DeiT recipe, with its own transform and Mixup objects.

packtool convert imagenet photos/ pack/
python -m scripts.train_deit pack/
torchrun --nproc-per-node 2 -m scripts.train_deit pack/
"""

import argparse
import os

import timm
import torch
from timm.data import Mixup, create_transform
from timm.loss import SoftTargetCrossEntropy

import packtool.torch
from examples.gloo import leave_the_group


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pack", help="the pack to train on")
    parser.add_argument("--val", help="the pack to score; by default the same")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--depth", type=int, default=12, help="of the transformer")
    arguments = parser.parse_args()
    classes, is_distributed = len(packtool.Dataset(arguments.pack).classes), "RANK" in os.environ
    if is_distributed:
        torch.distributed.init_process_group("gloo")

    train_transform = create_transform(
        arguments.size, is_training=True, auto_augment="rand-m9-mstd0.5-inc1", interpolation="bicubic", re_prob=0.25,
        re_mode="pixel",
    )  # fmt: skip
    mixup = Mixup(mixup_alpha=0.8, cutmix_alpha=1.0, label_smoothing=0.1, num_classes=classes)
    val_transform = create_transform(arguments.size, interpolation="bicubic", crop_pct=0.875)
    train = packtool.torch.Reader(
        arguments.pack, arguments.batch_size, shuffle=True, seed=0, repeats=3, augment=[train_transform, mixup]
    )
    val = packtool.torch.Reader(
        arguments.val or arguments.pack, arguments.batch_size, augment=val_transform, distributed=True
    )

    torch.manual_seed(0)
    model = timm.create_model(
        "deit_tiny_patch16_224", num_classes=classes, img_size=arguments.size, depth=arguments.depth
    )
    trained = torch.nn.parallel.DistributedDataParallel(model) if is_distributed else model
    optimizer, loss_of = torch.optim.AdamW(model.parameters(), 2e-4, weight_decay=0.05), SoftTargetCrossEntropy()
    for epoch in range(arguments.epochs):
        model.train()
        losses = []
        for images, soft_labels in train:
            optimizer.zero_grad()
            (loss := loss_of(trained(images), soft_labels)).backward()
            optimizer.step()
            losses.append(loss.item())
        with torch.no_grad():
            hits = torch.cat([model.eval()(images).argmax(1) == labels for images, labels in val])
        counts = torch.tensor([hits.sum(), len(hits)])
        if is_distributed:
            torch.distributed.all_reduce(counts)
        if not is_distributed or torch.distributed.get_rank() == 0:
            print(
                f"epoch {epoch}: loss {sum(losses) / len(losses):.3f}, "
                f"accuracy {counts[0] / counts[1]:.2%} on {counts[1]:,} images"
            )
    leave_the_group()


if __name__ == "__main__":
    main()
