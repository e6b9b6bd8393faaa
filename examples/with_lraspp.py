"""python -m examples.with_lraspp PACKS, or torchrun --nproc-per-node 2 -m examples.with_lraspp PACKS

Trains torchvision's LR-ASPP from scratch on packs from `packtool convert segmentation`, and prints its mean IoU.
"""

import torch
from torchvision.models.segmentation import lraspp_mobilenet_v3_large
from torchvision.transforms import v2

import packtool.torch
from examples.checking import EPOCHS, check_once, command_line, of_all_ranks, packs
from examples.gloo import leave_the_group, shared_among_ranks
from packtool.augment import Letterbox

FIELDS = ["image", "mask", "index"]


def training_reader(pack, side, batch_size):
    """The mask follows the image through these steps, and its padding is the ignore index."""
    crop = v2.RandomCrop(side, pad_if_needed=True)
    steps = [v2.RandomResize(side // 2, 2 * side), crop, v2.RandomHorizontalFlip(), v2.ColorJitter(0.3, 0.3, 0.3)]
    return packtool.torch.Reader(pack, batch_size, shuffle=True, augment=steps, fields=FIELDS)


def validation_reader(pack, side, batch_size):
    return packtool.torch.Reader(pack, batch_size, distributed=True, augment=[Letterbox(side)], fields=FIELDS)


def confusion_of(predicted, masks, dataset):
    """Pixels by true class and predicted class. Void and padding count for nothing."""
    classes, counted = len(dataset.classes), masks != dataset.ignore_index
    return torch.bincount(masks[counted] * classes + predicted[counted], minlength=classes**2).view(classes, classes)


def mean_iou(confusion):
    """Over the classes that are in the masks or in the predictions."""
    overlap = confusion.diagonal()
    return (overlap / (confusion.sum(0) + confusion.sum(1) - overlap)).nanmean().item()


def train_epoch(model, optimizer, train):
    """Gives the mean loss, and the samples' indices."""
    losses, trained = [], []
    model.train()
    for images, masks, indices in train:
        ignore_index = train.dataset.ignore_index
        total = torch.nn.functional.cross_entropy(
            model(images)["out"], masks, ignore_index=ignore_index, reduction="sum"
        )
        loss = total / (masks != ignore_index).sum().clamp(min=1)  # a plain mean is NaN if every pixel is ignored
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        trained += indices.tolist()
    losses = of_all_ranks(losses)
    return sum(losses) / len(losses), of_all_ranks(trained)


@torch.no_grad()
def validate(net, val):
    """Gives the confusion matrix of all the ranks, and the samples' indices."""
    classes, scored = len(val.dataset.classes), []
    confusion = torch.zeros(classes, classes, dtype=torch.int64)
    net.eval()
    for images, masks, indices in val:
        confusion += confusion_of(net(images)["out"].argmax(1), masks, val.dataset)
        scored += indices.tolist()
    if torch.distributed.is_initialized():
        torch.distributed.all_reduce(confusion)
    return confusion, of_all_ranks(scored)


def main():
    parser = command_line()
    parser.add_argument("--side", type=int, default=512)
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--epochs", type=int, default=EPOCHS)
    options = parser.parse_args()
    train_pack, val_pack = packs(options.packs)
    train = training_reader(train_pack, options.side, options.batch_size)
    val = validation_reader(val_pack, options.side, options.batch_size)

    torch.manual_seed(0)
    net = lraspp_mobilenet_v3_large(weights_backbone=None, num_classes=len(train.dataset.classes))
    for layer in net.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 0.2  # MobileNet's own 0.01 needs hundreds of steps before eval() means anything
    model = shared_among_ranks(net)
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3)

    for epoch in range(options.epochs):
        loss, trained = train_epoch(model, optimizer, train)
        check_once(f"trained in epoch {epoch}", trained, train_pack)
        print(f"loss {loss:.4f}")
    confusion, scored = validate(net, val)
    check_once("scored", scored, val_pack)
    print(f"mIoU {mean_iou(confusion):.2%} over {confusion.sum():,} pixels")
    leave_the_group()


if __name__ == "__main__":
    main()
