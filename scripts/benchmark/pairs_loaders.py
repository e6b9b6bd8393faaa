"""Each row of `pairs.py` in each loader. As for the masks, a peer's workers give whole numbers, and its loop floats."""

import itertools
import random
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

import packtool.torch
from packtool import augment
from scripts.benchmark.masks_and_bands_loaders import A, Loader, channels_first, cv2, data_loader, with_opencv
from scripts.benchmark.normalising import Normaliser
from scripts.benchmark.pairs_files import SCALE
from scripts.benchmark.setting import THREADS

PATCH_STEPS = [augment.RandomCrop(48), augment.RandomHorizontalFlip(), augment.RandomRotate90()]
FIXED_SHAPE = "packtool at a fixed 832 x 1,216"
_DEPTH_CROP, _JITTER = (416, 544), (0.4, 0.4, 0.4, 0.1)
_UNIT, _AROUND_ZERO = ((0.0,) * 3, (255.0,) * 3), ((127.5,) * 3, (127.5,) * 3)
_BUCKETS = packtool.Buckets(1024 * 1024, 64)


def _with_packtool(**options: Any) -> Loader:
    return lambda source, pack, batch_size: packtool.torch.Reader(
        pack, batch_size, shuffle=True, drop_last=True, threads=THREADS, **options
    )


def _patches(small: Any, large: Any) -> Any:
    top, left = random.randint(0, small.shape[0] - 48), random.randint(0, small.shape[1] - 48)
    patches = [
        each[top * scale :, left * scale :][: 48 * scale, : 48 * scale] for each, scale in ((small, 1), (large, SCALE))
    ]
    if (flip := random.choice([None, 0, 1, -1])) is not None:
        patches = [cv2.flip(each, flip) for each in patches]
    if random.random() < 0.5:
        patches = list(map(cv2.transpose, patches))
    return list(map(channels_first, patches))


def _patch_batches(records: list[Any], load: Callable[[Any], Any], batch_size: int) -> Iterator[Any]:
    normalisers = Normaliser(statistics=_UNIT), Normaliser(statistics=_UNIT)
    for batch in data_loader(records, load, batch_size):
        yield tuple(normaliser(images) for normaliser, images in zip(normalisers, batch, strict=True))


def _pairs_in(folder: Path) -> list[tuple[Path, Path]]:
    return [(file, folder / "HR" / file.name) for file in sorted((folder / "LR").iterdir())]


def _from_tiles(source: Path, pack: Path, batch_size: int) -> Any:
    return _patch_batches(_pairs_in(source / "tiles"), lambda files: _patches(*map(with_opencv, files)), batch_size)


def _from_arrays(source: Path, pack: Path, batch_size: int) -> Any:
    arrays = [tuple(map(with_opencv, files)) for files in _pairs_in(source / "whole")]
    return _patch_batches(arrays * 100, lambda pair: _patches(*pair), batch_size)


def _depth_from_files(source: Path, pack: Path, batch_size: int) -> Iterator[Any]:
    steps = A.Compose([A.RandomCrop(*_DEPTH_CROP), A.HorizontalFlip(), A.ColorJitter(*_JITTER, p=1)])

    def load(file: Path) -> Any:
        depth = cv2.imread(str(source / "depth" / f"{file.stem}.png"), cv2.IMREAD_UNCHANGED)
        found = steps(image=with_opencv(file), mask=depth)
        return channels_first(found["image"]), torch.from_numpy(np.ascontiguousarray(found["mask"]))[None]

    normaliser, floats = Normaliser(), torch.empty(batch_size, 1, *_DEPTH_CROP)
    for images, depths in data_loader(sorted((source / "rgb").iterdir()), load, batch_size):
        yield normaliser(images), floats.copy_(depths)


def _buckets_from_files(resize: Callable[[Any, tuple[int, int]], Any]) -> Loader:
    """Its batches have the samples that packtool's have."""

    def load(file: Path) -> Any:
        own = np.array((image := with_opencv(file)).shape[:2])
        shapes, (number,) = _BUCKETS.assigned(own[None])
        height, width = wanted = shapes[number]
        covering = np.maximum(np.rint(own * (wanted / own).max()).astype(int), wanted)
        top, left = (covering - wanted) // 2
        image = resize(image, tuple(covering[::-1].tolist()))[top : top + height, left : left + width]
        return channels_first(cv2.flip(image, 1) if random.random() < 0.5 else image)

    def batches(source: Path, pack: Path, batch_size: int) -> Iterator[Any]:
        order = _with_packtool(buckets=_BUCKETS, fields=["index"])(source, pack, batch_size)
        sampler = [indices.tolist() for (indices,) in itertools.chain(*[order] * 20)]
        normaliser = Normaliser(statistics=_AROUND_ZERO)
        for images in data_loader(sorted(source.iterdir()), load, batch_sampler=sampler):
            yield (normaliser(images),)

    return batches


def _at_a_fixed_shape(source: Path, pack: Path, batch_size: int) -> Any:
    """The wide photos alone, with the very pixels that their bucket gives."""
    heights, widths = packtool.Dataset(pack).column("size").T
    steps = [augment.Resize(832, "lanczos"), augment.CenterCrop((832, 1216))]
    return _with_packtool(indices=heights < widths, flip=True, augment=steps)(source, pack, batch_size)


PATCHES: dict[str, Loader] = {
    "packtool": _with_packtool(augment=PATCH_STEPS, patches_per_image=100),
    "a DataLoader on PNG tiles": _from_tiles,
    "a DataLoader on arrays in memory": _from_arrays,
}
DEPTH: dict[str, Loader] = {
    "packtool": _with_packtool(crop=augment.RandomCrop(_DEPTH_CROP), flip=True, augment=augment.ColorJitter(*_JITTER)),
    "a DataLoader on the files": _depth_from_files,
}
BUCKETS: dict[str, Loader] = {
    "packtool": _with_packtool(buckets=_BUCKETS, flip=True),
    "a DataLoader on the JPEGs, Pillow's Lanczos": _buckets_from_files(
        lambda image, size: np.asarray(Image.fromarray(image).resize(size, Image.Resampling.LANCZOS))
    ),
    "the same with OpenCV's, which does not antialias": _buckets_from_files(
        lambda image, size: cv2.resize(image, size, interpolation=cv2.INTER_LANCZOS4)
    ),
}
ONE_ASPECT: dict[str, Loader] = {"packtool": BUCKETS["packtool"], FIXED_SHAPE: _at_a_fixed_shape}
