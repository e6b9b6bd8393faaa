"""What each size and store costs in bytes and speed, and what a pretrained ResNet-18 makes of its pixels."""

import functools
import shutil
import statistics
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from PIL import Image
from torchvision import transforms

import packtool
from packtool.images.psnr import psnr_of, squared_error
from scripts.benchmark.pipelines import reader
from scripts.benchmark.setting import DATA, IMAGES, MEAN, SIDE, STD, THREADS, bytes_in, epochs_of, seconds_of, table

_IMAGENET_TRAINING_IMAGES = 1_281_167
_CROPS = 2  # random ones, of each image
_SIZES = {"256": {"resize": 256}, "384 `--shrink-only`": {"resize": 384, "shrink_only": True}}
_STORES = {
    "raw": {},
    "compact": {"store": "compact"},
    "jpeg": {"store": "jpeg"},
    "jpeg, quality 95, 444": {"store": "jpeg", "quality": 95, "subsampling": "444"},
}


@functools.cache
def _model() -> Any:
    return timm.create_model("resnet18.a1_in1k", pretrained=True).eval().to(memory_format=torch.channels_last)


@torch.inference_mode()
def _predictions(pictures: Iterable[Image.Image]) -> Any:
    pixels = torch.from_numpy(np.stack([np.asarray(each) for each in pictures])).permute(0, 3, 1, 2)
    normalize = transforms.Normalize(MEAN, STD)
    return torch.cat([_model()(normalize(batch / 255)).argmax(1) for batch in pixels.split(20)]).numpy()


def _centre_crops(pictures: list[Image.Image]) -> Iterable[Image.Image]:
    return map(transforms.Compose([transforms.Resize(256), transforms.CenterCrop(SIDE)]), pictures)


def _random_boxes(picture: Image.Image) -> list[Any]:
    """As shares of the width and the height, so that every size of the picture gives the same view."""
    drawn = [transforms.RandomResizedCrop.get_params(picture, [0.08, 1], [3 / 4, 4 / 3]) for _ in range(_CROPS)]
    return [np.array([left, top, left + wide, top + tall]) / (picture.size * 2) for top, left, tall, wide in drawn]


def _random_crops(pictures: list[Image.Image], boxes: list[list[Any]]) -> Iterable[Image.Image]:
    for picture, own in zip(pictures, boxes, strict=True):
        for box in own:
            yield picture.resize((SIDE, SIDE), Image.Resampling.BILINEAR, tuple(box * (picture.size * 2)))


def _stored_pictures(pack: Path, count: int) -> list[Image.Image]:
    samples = packtool.Dataset(pack)
    return [Image.fromarray(samples[index][0]) for index in range(count)]


def _mean_psnr(pictures: list[Image.Image], exact: list[Image.Image]) -> float:
    pairs = ((np.asarray(one), np.asarray(other)) for one, other in zip(pictures, exact, strict=True))
    return float(np.mean([psnr_of(squared_error(one, other), one.size) for one, other in pairs]))


def _epoch_seconds(packs: dict[str, Path]) -> dict[str, float]:
    """A Reader frees its buffers while it waits for its turn, so the first epoch of each turn is not timed."""
    epochs = {name: epochs_of(reader(pack, "random32"), 1) for name, pack in packs.items()}
    times: dict[str, list[float]] = {name: [] for name in packs}
    for _ in range(5):
        for name, epoch in epochs.items():
            epoch()
            times[name].append(seconds_of(epoch))
    return {name: statistics.median(each) for name, each in times.items()}


def report(work: Path) -> str:
    files, wnids = sorted((DATA / "imagenet/images").iterdir()), (DATA / "imagenet/synsets.txt").read_text().split()
    labels = np.repeat([wnids.index(file.name[:9]) for file in files], _CROPS)
    originals = [Image.open(file).convert("RGB") for file in files]
    torch.manual_seed(0)
    torch.set_num_threads(THREADS)
    boxes = [_random_boxes(each) for each in originals]
    from_originals = _predictions(_random_crops(originals, boxes))
    rows, packs = {}, {}
    for size, size_options in _SIZES.items():
        exact = exact_centres = None
        for store, store_options in _STORES.items():
            pack = packs[f"{size}, {store}"] = work / "fidelity" / str(len(packs))
            packtool.convert("imagenet", work / "images.rec", pack, quiet=True, **size_options, **store_options)
            pictures = _stored_pictures(pack, len(files))
            centres, crops = _predictions(_centre_crops(pictures)), _predictions(_random_crops(pictures, boxes))
            if store == "raw":
                exact, exact_centres = pictures, centres
            image_bytes = bytes_in(pack) / IMAGES
            rows[f"{size}, {store}"] = [
                size, store, f"{image_bytes / 1e3:.0f}", f"{image_bytes * _IMAGENET_TRAINING_IMAGES / 1e9:.0f}",
                "exact" if store == "raw" else f"{_mean_psnr(pictures, exact):.1f}",
                f"{(centres == exact_centres).mean():.1%}", f"{(crops == from_originals).mean():.1%}",
                f"{(crops == labels).mean():.1%}",
            ]  # fmt: skip
    seconds = _epoch_seconds(packs)
    shutil.rmtree(work / "fidelity")
    lines = [[*row, f"{seconds['256, raw'] / seconds[name]:.0%}"] for name, row in rows.items()]
    lines.append(["*the originals*", *[""] * 6, f"{(from_originals == labels).mean():.1%}", ""])
    headings = ["`--resize`", "`--store`", "kB an image", "ImageNet, GB", "PSNR, dB", "centre crop: same class as raw"]
    return table([*headings, "random crop: same class as the original", "random crop: top-1", "speed"], lines)
