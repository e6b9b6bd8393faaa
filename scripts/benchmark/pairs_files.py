"""The files of `pairs.py`. An image of real size is a collage of ImageNet's photos, each at its own size and detail."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter

import packtool
from scripts.benchmark.setting import DATA, THREADS

SCALE, TILE = 4, 480
_PHOTO_SIDE = 320
_ASPECTS = 1, 4 / 3, 3 / 2, 16 / 9, 5 / 4, 3 / 2, 4 / 3  # as cameras and screens have them


def photos_in_turn() -> Iterator[Image.Image]:
    photos = (Image.open(file).convert("RGB") for file in sorted((DATA / "imagenet/images").iterdir()))
    return itertools.cycle(
        each.crop((0, 0, _PHOTO_SIDE, _PHOTO_SIDE)) for each in photos if min(each.size) >= _PHOTO_SIDE
    )


def collage(photos: Iterator[Image.Image], width: int, height: int) -> Image.Image:
    picture = Image.new("RGB", (width, height))
    for corner in itertools.product(range(0, width, _PHOTO_SIDE), range(0, height, _PHOTO_SIDE)):
        picture.paste(next(photos), corner)
    return picture


def _save(picture: Image.Image, file: Path, **options: int) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    picture.save(file, **options)


def write_pairs(source: Path, pack: Path, count: int = 120, store: str = "raw") -> None:
    """DIV2K's size. The tiles are BasicSR's, at its level of compression, but don't overlap."""
    photos = photos_in_turn()
    for number in range(count):
        large = collage(photos, 2040, 1356)
        small = large.resize((2040 // SCALE, 1356 // SCALE), Image.Resampling.BICUBIC)
        for folder, picture, side in ("HR", large, TILE), ("LR", small, TILE // SCALE):
            _save(picture, source / "whole" / folder / f"{number:04}.png", compress_level=1)
            for across, down in itertools.product(range(2040 // TILE), range(1356 // TILE)):
                tile = picture.crop((across * side, down * side, (across + 1) * side, (down + 1) * side))
                _save(tile, source / "tiles" / folder / f"{number:04}_{across}_{down}.png", compress_level=3)
    packtool.convert(source / "whole", pack, store=store, workers=THREADS, quiet=True)


def write_depth(source: Path, pack: Path) -> None:
    """As SUN RGB-D and ScanNet: a JPEG and a 16-bit PNG. The depth is made up: smooth, with noise and holes."""
    photos, rng = photos_in_turn(), np.random.default_rng(0)
    for number in range(800):
        picture = collage(photos, 640, 480)
        smooth = np.asarray(picture.convert("L").filter(ImageFilter.GaussianBlur(12)), np.uint16)
        depth = (700 + 16 * smooth + rng.integers(0, 4, smooth.shape, np.uint16)) * (smooth > 30)
        _save(picture, source / "rgb" / f"{number}.jpg", quality=90)
        _save(Image.fromarray(depth), source / "depth" / f"{number}.png")
    packtool.convert(source, pack, workers=THREADS, quiet=True)


def write_photos(source: Path, pack: Path, aspects: tuple[float, ...] = _ASPECTS) -> None:
    """At a short side of 1,024 already, which is the least that a peer could be given to decode."""
    photos = photos_in_turn()
    for number in range(336):
        sides = round(1024 * aspects[number % len(aspects)]), 1024
        _save(collage(photos, *sides[:: 1 if number % 3 else -1]), source / f"{number:03}.jpg", quality=90)
    packtool.convert("folder", source, pack, mean=0.5, std=0.5, workers=THREADS, quiet=True)
