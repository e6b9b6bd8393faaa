"""SimCLR, with a torchvision transform for each of its two views.

packtool convert folder photos/ pack/ --resize 256
python -m scripts.train_simclr pack/
"""

import argparse

import torch
import torchvision
from torch import nn
from torchvision import transforms

import packtool.torch

TEMPERATURE = 0.2


def contrastive_loss(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    """Each view must pick the other view of its image from among all the rest."""
    features, count = nn.functional.normalize(torch.cat([first, second])), len(first)
    likeness = (features @ features.T / TEMPERATURE).fill_diagonal_(-torch.inf)
    return nn.functional.cross_entropy(likeness, torch.arange(2 * count).roll(count))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pack")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--batch-size", type=int, default=50)
    parser.add_argument("--size", type=int, default=224)
    arguments = parser.parse_args()

    transform = transforms.Compose([
        transforms.RandomResizedCrop(arguments.size),
        transforms.RandomHorizontalFlip(),
        transforms.RandomApply([transforms.ColorJitter(0.8, 0.8, 0.8, 0.2)], p=0.8),
        transforms.RandomGrayscale(p=0.2),
        transforms.RandomApply([transforms.GaussianBlur(arguments.size // 20 * 2 + 1)], p=0.5),
        transforms.ToTensor(),
        transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    ])  # fmt: skip
    loader = packtool.torch.Reader(
        arguments.pack,
        arguments.batch_size,
        shuffle=True,
        seed=0,
        drop_last=True,
        views=[transform, transform],
        fields=["image"],
    )

    torch.manual_seed(0)
    model = torchvision.models.resnet18()
    model.fc = nn.Sequential(nn.Linear(512, 512), nn.BatchNorm1d(512), nn.ReLU(), nn.Linear(512, 128))
    optimizer = torch.optim.Adam(model.parameters(), 3e-4)
    for epoch in range(arguments.epochs):
        losses = []
        for (views,) in loader:
            optimizer.zero_grad()
            (loss := contrastive_loss(*model(torch.cat(views)).chunk(2))).backward()
            optimizer.step()
            losses.append(loss.item())
        print(f"epoch {epoch}: loss {sum(losses) / len(losses):.3f}")


if __name__ == "__main__":
    main()
