"""Each row of `masks_and_bands.py` in each library. A loader takes the original files, their pack and a batch size.

A peer's workers decode and augment whole numbers, and its loop makes floats and int64 of them in memory that it reuses.
"""

import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pycocotools.mask
import tifffile
import torch
from PIL import Image
from torchvision import io, tv_tensors
from torchvision.transforms import v2

import packtool.torch
from scripts.benchmark.normalising import Normaliser
from scripts.benchmark.setting import SIDE, THREADS

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or importing it asks the network for its latest release
import albumentations as A
import cv2

Loader = Callable[[Path, Path, int], Any]
_CROP, _SHORT_SIDES, _JITTER, _IGNORE_INDEX = 512, (256, 1024), (0.4, 0.4, 0.4, 0.1), 255
_COCO_SIDE, _COCO_SCALES = 640, (0.1, 2.0)


def segmentation_steps() -> list[Any]:
    fill = {tv_tensors.Mask: _IGNORE_INDEX, "others": 0}
    crop = v2.RandomCrop(_CROP, pad_if_needed=True, fill=fill)
    return [v2.RandomResize(*_SHORT_SIDES), crop, v2.RandomHorizontalFlip(), v2.ColorJitter(*_JITTER)]


def instance_steps() -> list[Any]:
    jitter = v2.ScaleJitter((_COCO_SIDE, _COCO_SIDE), _COCO_SCALES)
    return [jitter, v2.RandomCrop(_COCO_SIDE, pad_if_needed=True), v2.RandomHorizontalFlip()]


def _with_packtool(steps: list[Any], fields: list[str]) -> Loader:
    """It is given torchvision's own objects."""
    return lambda source, pack, batch_size: packtool.torch.Reader(
        pack, batch_size, shuffle=True, drop_last=True, augment=steps, fields=fields, threads=THREADS
    )


class _Samples(torch.utils.data.Dataset):  # type: ignore[type-arg]
    def __init__(self, records: list[Any], load: Callable[[Any], Any]) -> None:
        self.records, self.load = records, load

    def __len__(self) -> int:
        return 100 * len(self.records)  # so that no epoch ends while it is timed

    def __getitem__(self, index: int) -> Any:
        return self.load(self.records[index % len(self.records)])


def data_loader(
    records: list[Any], load: Callable[[Any], Any], batch_size: int = 1, collate: Any = None, batch_sampler: Any = None
) -> Any:
    cv2.setNumThreads(0)  # the workers have the cores
    samples = _Samples(records, load)
    return torch.utils.data.DataLoader(
        samples,
        batch_size,
        shuffle=not batch_sampler,
        batch_sampler=batch_sampler,
        num_workers=THREADS,
        collate_fn=collate,
        persistent_workers=True,
    )


def with_opencv(file: Path) -> Any:
    return cv2.imread(str(file), cv2.IMREAD_COLOR_RGB)


def _with_torchvision_io(file: Path) -> Any:
    """uint8 with the channels last in memory, which is what its resize is fastest on."""
    return tv_tensors.Image(io.decode_image(str(file), io.ImageReadMode.RGB))


def _with_pillow(file: Path) -> Any:
    return Image.open(file)


def channels_first(image: Any) -> Any:
    """H x W x C as a C x H x W tensor. OpenCV transposes several times as fast as the DataLoader's stacking would."""
    height, width, channels = image.shape
    return torch.from_numpy(cv2.transpose(image.reshape(-1, channels))).view(channels, height, width)


def _plain_tensor(image: Any) -> Any:
    return channels_first(np.asarray(image) if isinstance(image, Image.Image) else image.permute(1, 2, 0).numpy())


def _segmentation_batches(source: Path, batch_size: int, load: Callable[[Any], Any]) -> Iterator[Any]:
    pairs = [(file, source / "annotations" / f"{file.stem}.png") for file in sorted((source / "images").iterdir())]
    normaliser, wide = Normaliser(), torch.empty(batch_size, _CROP, _CROP, dtype=torch.int64)
    for images, masks in data_loader(pairs, load, batch_size):
        yield normaliser(images), wide.copy_(masks)


def _segmentation_with_torchvision(decode: Callable[[Path], Any]) -> Loader:
    steps = v2.Compose(segmentation_steps())

    def load(files: tuple[Path, Path]) -> Any:
        image, mask = steps(decode(files[0]), tv_tensors.Mask(io.decode_image(str(files[1]))))
        return _plain_tensor(image), mask[0]

    return lambda source, pack, batch_size: _segmentation_batches(source, batch_size, load)


def _segmentation_with_albumentations(source: Path, pack: Path, batch_size: int) -> Any:
    crop = A.RandomCrop(_CROP, _CROP, pad_if_needed=True, pad_position="random", fill_mask=_IGNORE_INDEX)
    resize = A.SmallestMaxSize(list(range(*_SHORT_SIDES)))
    steps = A.Compose([resize, crop, A.HorizontalFlip(), A.ColorJitter(*_JITTER, p=1)])

    def load(files: tuple[Path, Path]) -> Any:
        found = steps(image=with_opencv(files[0]), mask=cv2.imread(str(files[1]), cv2.IMREAD_UNCHANGED))
        return channels_first(found["image"]), torch.from_numpy(found["mask"])

    return _segmentation_batches(source, batch_size, load)


def _transposed_runs(segmentation: Any, height: int, width: int) -> Any:
    """pycocotools decodes column by column, so the runs of a transposed mask give rows with no copy."""
    runs = pycocotools.mask.frPyObjects(segmentation, height, width)
    mask = pycocotools.mask.decode(pycocotools.mask.merge(runs) if isinstance(runs, list) else runs)
    return pycocotools.mask.encode(np.asfortranarray(mask.T))


def _coco_records(source: Path) -> list[Any]:
    """For each image: its file, boxes, labels and masks as runs. No polygon is drawn while the clock runs."""
    coco = json.loads((source / "instances.json").read_text())
    label_of = {id: label for label, id in enumerate(sorted(each["id"] for each in coco["categories"]))}
    objects: dict[int, list[Any]] = {image["id"]: [] for image in coco["images"]}
    for each in coco["annotations"]:
        objects[each["image_id"]].append(each)
    parsed, records = {}, []
    for image in coco["images"]:
        original_name, own = image["file_name"].partition("_")[2], objects[image["id"]]
        if original_name not in parsed:
            boxes = np.array([each["bbox"] for each in own], np.float32)
            boxes[:, 2:] += boxes[:, :2]
            labels = np.array([label_of[each["category_id"]] for each in own])
            runs = [_transposed_runs(each["segmentation"], image["height"], image["width"]) for each in own]
            parsed[original_name] = boxes, labels, runs
        records.append((source / "images" / image["file_name"], *parsed[original_name]))
    return records


def _joined_objects(samples: list[Any]) -> Any:
    """Each tensor costs a file of shared memory, so the masks travel as one tensor, and the boxes as arrays."""
    images, boxes, labels, masks = zip(*samples, strict=True)
    count = sum(map(len, masks))
    shared = torch.UntypedStorage._new_shared(max(count, 1) * _COCO_SIDE**2)
    out = torch.empty(0, dtype=torch.uint8).set_(shared, 0, (count, _COCO_SIDE, _COCO_SIDE))
    return torch.utils.data.default_collate(images), boxes, labels, torch.cat(masks, out=out)


def _instance_batches(source: Path, batch_size: int, load: Callable[[Any], Any]) -> Iterator[Any]:
    normaliser = Normaliser()
    for images, boxes, labels, masks in data_loader(_coco_records(source), load, batch_size, _joined_objects):
        boxes, labels = (list(map(torch.from_numpy, each)) for each in (boxes, labels))
        yield normaliser(images), boxes, labels, list(masks.split(list(map(len, labels))))


def _instances_with_torchvision(decode: Callable[[Path], Any]) -> Loader:
    steps = v2.Compose([*instance_steps(), v2.SanitizeBoundingBoxes()])

    def load(record: Any) -> Any:
        file, boxes, labels, runs = record
        masks = tv_tensors.Mask(pycocotools.mask.decode(runs).T)
        boxes = tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=masks.shape[1:])
        image, found = steps(decode(file), {"boxes": boxes, "labels": torch.from_numpy(labels), "masks": masks})
        return _plain_tensor(image), found["boxes"].numpy(), found["labels"].numpy(), found["masks"].data

    return lambda source, pack, batch_size: _instance_batches(source, batch_size, load)


def _instances_with_albumentations(source: Path, pack: Path, batch_size: int) -> Any:
    """It has no ScaleJitter. A random long side is the same thing."""
    resize = A.LongestMaxSize(list(range(*(int(scale * _COCO_SIDE) for scale in _COCO_SCALES))))
    crop = A.RandomCrop(_COCO_SIDE, _COCO_SIDE, pad_if_needed=True, pad_position="random")
    steps = A.Compose([resize, crop, A.HorizontalFlip()], A.BboxParams("pascal_voc", clip=True))

    def load(record: Any) -> Any:
        file, boxes, labels, runs = record
        numbered = np.column_stack([boxes, np.arange(len(boxes), dtype=np.float32)])
        found = steps(image=with_opencv(file), masks=pycocotools.mask.decode(runs).T, bboxes=numbered)
        numbered = np.asarray(found["bboxes"], np.float32).reshape(-1, 5)
        kept = numbered[:, 4].astype(np.int64)
        return channels_first(found["image"]), numbered[:, :4], labels[kept], torch.from_numpy(found["masks"][kept])

    return _instance_batches(source, batch_size, load)


def _bands_with_albumentations(source: Path, pack: Path, batch_size: int) -> Iterator[Any]:
    files = sorted((source / "images").iterdir())
    pixels = np.stack([tifffile.imread(file) for file in files if file.name.startswith("0_")])
    normaliser = Normaliser(statistics=(tuple(pixels.mean((0, 1, 2)).tolist()), tuple(pixels.std((0, 1, 2)).tolist())))
    steps = A.Compose([A.RandomResizedCrop((SIDE, SIDE)), A.HorizontalFlip()])

    def load(file: Path) -> Any:
        return channels_first(steps(image=tifffile.imread(file))["image"])

    for images in data_loader(files, load, batch_size):
        yield (normaliser(images),)


SEGMENTATION: dict[str, Loader] = {
    "packtool": _with_packtool(segmentation_steps(), ["image", "mask"]),
    "torchvision, Pillow": _segmentation_with_torchvision(_with_pillow),
    "torchvision, tensors": _segmentation_with_torchvision(_with_torchvision_io),
    "Albumentations": _segmentation_with_albumentations,
}
INSTANCES: dict[str, Loader] = {
    "packtool": _with_packtool(instance_steps(), ["image", "boxes", "label", "masks"]),
    "torchvision, Pillow": _instances_with_torchvision(_with_pillow),
    "torchvision, tensors": _instances_with_torchvision(_with_torchvision_io),
    "Albumentations": _instances_with_albumentations,
}
BANDS: dict[str, Loader] = {
    "packtool": _with_packtool([v2.RandomResizedCrop(SIDE), v2.RandomHorizontalFlip()], ["image"]),
    "Albumentations": _bands_with_albumentations,
}
