"""python -m examples.with_super_resolution PACKS

Trains a small network on patches from packs of `packtool convert pairs`, and scores it and bicubic on whole images.
"""

import statistics

import torch
from torch import nn

import packtool.torch
from examples.checking import command_line, packs
from packtool import augment


def bicubic(images, scale):
    return nn.functional.interpolate(images, scale_factor=scale, mode="bicubic", antialias=True)  # Pillow's filter


class Upscaler(nn.Module):
    """It works at the small size, and learns only what bicubic misses."""

    def __init__(self, scale, width=24):
        super().__init__()
        self.scale, last = scale, nn.Conv2d(width, 3 * scale**2, 3, padding=1)
        nn.init.zeros_(last.weight), nn.init.zeros_(last.bias)
        first = nn.Conv2d(3, width, 5, padding=2, padding_mode="replicate")
        middle = nn.Conv2d(width, width, 3, padding=1)
        self.details = nn.Sequential(first, nn.ReLU(), middle, nn.ReLU(), last, nn.PixelShuffle(scale))

    def forward(self, images):
        return bicubic(images, self.scale) + self.details(images - 0.5)


def psnr(images, targets):
    """Both are in 0..1, which is how a pack of pairs is read."""
    return -10 * torch.log10(nn.functional.mse_loss(images.clamp(0, 1), targets)).item()


def main():
    parser = command_line()
    parser.add_argument("--patch", type=int, default=24, help="in pixels of the small image")
    parser.add_argument("--patches-per-image", type=int, default=32)
    parser.add_argument("--epochs", type=int, default=5)
    options = parser.parse_args()
    train_pack, val_pack = packs(options.packs)
    torch.manual_seed(0)
    steps = [augment.RandomCrop(options.patch), augment.RandomHorizontalFlip(), augment.RandomRotate90()]
    train = packtool.torch.Reader(
        train_pack, 16, shuffle=True, augment=steps, patches_per_image=options.patches_per_image
    )
    val = packtool.torch.Reader(val_pack, 1, crop=None)

    small, large = train.dataset[0]
    model = Upscaler(len(large) // len(small))
    optimizer = torch.optim.Adam(model.parameters())
    rates = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, total_steps=options.epochs * len(train))
    for epoch in range(options.epochs):
        for images, targets in train:
            loss = nn.functional.mse_loss(model(images), targets)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            rates.step()
        print(f"epoch {epoch}: loss {loss.item():.5f}")

    with torch.no_grad():
        pairs = [(image[None], target[None]) for (image,), (target,) in val]
        ours = [psnr(model(image), target) for image, target in pairs]
        plain = [psnr(bicubic(image, model.scale), target) for image, target in pairs]
    wins = sum(own > other for own, other in zip(ours, plain, strict=True))
    print(
        f"PSNR {statistics.mean(ours):.2f} dB, bicubic {statistics.mean(plain):.2f} dB; better on {wins} of {len(ours)}"
    )


if __name__ == "__main__":
    main()
