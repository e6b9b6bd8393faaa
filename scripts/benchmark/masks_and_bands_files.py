"""The real files of `masks_and_bands.py`, copied under new names until their pack is far beyond the CPU's caches."""

import json
import shutil
from pathlib import Path

import packtool
from scripts.benchmark.setting import DATA, THREADS


def _repeat(files: list[Path], folder: Path, times: int) -> None:
    folder.mkdir(parents=True)
    for file in files:
        for copy in range(times):
            shutil.copyfile(file, folder / f"{copy}_{file.name}")


def write_segmentation(source: Path, pack: Path) -> None:
    """ADE20K's 3 JPEGs and their gray PNG masks, 500 times over."""
    for name in ("images", "annotations"):
        _repeat(sorted((DATA / "segmentation/ade20k-gray" / name).iterdir()), source / name, 500)
    packtool.convert("segmentation", source, pack, normalize="imagenet", workers=THREADS, quiet=True)


def write_instances(source: Path, pack: Path) -> None:
    """16 of COCO's JPEGs with their 197 objects, 80 times over."""
    original, times = DATA / "coco-instances/tiny-coco", 80
    _repeat(sorted((original / "train_2017_small").iterdir()), source / "images", times)
    coco = json.loads((original / "instances_train2017_small.json").read_text())
    coco["images"] = [
        image | {"id": image["id"] * times + copy, "file_name": f"{copy}_{image['file_name']}"}
        for copy in range(times)
        for image in coco["images"]
    ]
    coco["annotations"] = [
        each | {"id": each["id"] * times + copy, "image_id": each["image_id"] * times + copy}
        for copy in range(times)
        for each in coco["annotations"]
    ]
    (source / "instances.json").write_text(json.dumps(coco))
    packtool.convert("detection", source, pack, with_="masks", normalize="imagenet", workers=THREADS, quiet=True)


def write_bands(source: Path, pack: Path) -> None:
    """2 uncompressed Sentinel-2 TIFFs of 224 x 224 x 12 in int16, 500 times over."""
    _repeat(sorted((DATA / "tiff/sentinel2-12band").glob("*.tif")), source / "images", 500)
    packtool.convert("folder", source / "images", pack, color="all", workers=THREADS, quiet=True)
