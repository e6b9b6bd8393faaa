"""A small CNN on Fashion-MNIST.

packtool convert mnist /usr/share/datasets/fashion-mnist fashion/
python -m scripts.train_fashion fashion/
torchrun --nproc-per-node 2 -m scripts.train_fashion fashion/
"""

import argparse
import os
import tempfile
from pathlib import Path
from typing import Any

import torch
from torch import nn

import packtool.torch
from examples.gloo import leave_the_group

BATCH = 64


def small_cnn() -> nn.Module:
    blocks = [
        (nn.Conv2d(ins, outs, 3, padding=1), nn.BatchNorm2d(outs), nn.ReLU(), nn.MaxPool2d(2))
        for ins, outs in ((1, 16), (16, 32))
    ]
    return nn.Sequential(*blocks[0], *blocks[1], nn.Flatten(), nn.Linear(32 * 7 * 7, 10))


def torchvision_dataset(folder: Path, is_training: bool, transform: Any) -> Any:
    from torchvision import datasets

    with tempfile.TemporaryDirectory() as root:
        for file in folder.glob("*.gz"):
            (raw := Path(root, "FashionMNIST/raw")).mkdir(parents=True, exist_ok=True)
            datasets.utils.extract_archive(file, raw)
        return datasets.FashionMNIST(root, is_training, transform)


def torchvision_loaders(folder: Path, samples: int) -> tuple[Any, Any]:
    """What the two Readers replace."""
    from torchvision import transforms

    train, test = (torchvision_dataset(folder, each, transforms.ToTensor()) for each in (True, False))
    train = torch.utils.data.Subset(train, range(samples))
    return torch.utils.data.DataLoader(train, BATCH, shuffle=True), torch.utils.data.DataLoader(test, 500)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pack", type=Path)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--samples", type=int, default=60_000, help="train on the first so many")
    parser.add_argument(
        "--torchvision", type=Path, metavar="FOLDER", help="read these .gz files with torchvision instead"
    )
    arguments = parser.parse_args()
    rank, world_size = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))

    train = packtool.torch.Reader(
        arguments.pack / "train", BATCH // world_size, shuffle=True, seed=0, indices=range(arguments.samples)
    )
    test = packtool.torch.Reader(arguments.pack / "test", 500)
    if arguments.torchvision:
        train, test = torchvision_loaders(arguments.torchvision, arguments.samples)

    torch.manual_seed(0)
    model = trained = small_cnn()
    if world_size > 1:
        torch.distributed.init_process_group("gloo")
        trained = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=arguments.epochs * len(train))
    for epoch in range(arguments.epochs):
        model.train()
        for images, labels in train:
            optimizer.zero_grad()
            nn.functional.cross_entropy(trained(images), labels).backward()
            optimizer.step()
            schedule.step()
        if rank == 0:  # an unshuffled Reader is not split among the ranks, so this scores every image
            with torch.no_grad():
                hits = torch.cat([model.eval()(images).argmax(1) == labels for images, labels in test])
            print(f"epoch {epoch}: accuracy {hits.float().mean():.2%} on {len(hits):,} images")
    leave_the_group()


if __name__ == "__main__":
    main()
