"""From 1 to 16 cores and onto a GPU, beside DALI; conversions on as many; and how long a ResNet-50 waits."""

import functools
import itertools
import multiprocessing
import os
import shutil
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision
from PIL import Image

import packtool.torch
from scripts.benchmark import converting, recipe_loaders
from scripts.benchmark.native_recipes import pack_in, remove_packs
from scripts.benchmark.setting import IMAGES, MEAN, QUALITY, SIDE, STD, bytes_in, seconds_of, table

Loader = Callable[[Path, int], Iterator[Any]]  # endless batches of images on the GPU
_BATCH, _TURNS, _SECONDS, _TRAINING_STEPS = 256, 3, 0.6, 40
_CROP, _RAND = "crop and flip", "RandAugment and erasing"


def _with_packtool(store: str, recipe: str, work: Path, cores: int, **options: Any) -> Iterator[Any]:
    options |= (
        {"crop": packtool.RandomResizedCrop(SIDE), "flip": True}
        if recipe == _CROP
        else recipe_loaders.steps_for_packtool("rand")
    )
    indices = np.tile(np.arange(IMAGES), 20)  # DALI's epochs have no end either
    with packtool.torch.Reader(
        work / store, _BATCH, shuffle=True, drop_last=True, indices=indices, threads=cores, device="cuda", **options
    ) as reader:
        yield from (images for _ in itertools.count() for images, _ in reader)


def _write_dalis_files(work: Path) -> None:
    """The pack's own pixels: as .npy files, and as JPEG of the JPEG store's quality."""
    for name in ("npy", "jpg/one"):
        (work / name).mkdir(parents=True)
    for index, (image, _) in enumerate(packtool.Dataset(pack_in(work, "raw"))):
        np.save(work / f"npy/{index}.npy", image)
        Image.fromarray(image).save(work / f"jpg/one/{index}.jpg", quality=QUALITY)


def _with_dali(files: str, recipe: str, work: Path, cores: int, layout: str = "CHW") -> Iterator[Any]:
    """All but the reading is on the GPU, and JPEG goes to its hardware decoder."""
    from nvidia.dali import fn, pipeline_def, types
    from nvidia.dali.auto_aug import rand_augment

    @pipeline_def(batch_size=_BATCH, num_threads=cores, device_id=0, prefetch_queue_depth=3, enable_conditionals=True)
    def graph() -> Any:
        if files == "jpg":
            data, _ = fn.readers.file(file_root=str(work / files), shuffle_after_epoch=True)
            images = fn.decoders.image(data, device="mixed", preallocate_height_hint=1024, preallocate_width_hint=1024)
        else:
            images = fn.reshape(
                fn.readers.numpy(file_root=str(work / files), shuffle_after_epoch=True).gpu(), layout="HWC"
            )
        images = fn.random_resized_crop(images, size=SIDE)
        if recipe == _RAND:
            images = rand_augment.rand_augment(images, 2, 9, interp_type=types.INTERP_LINEAR, max_translate_abs=101)
            if fn.random.coin_flip(probability=recipe_loaders.ERASED):
                corner = fn.random.uniform(range=(0, 0.6), shape=2)
                images = fn.erase(images, anchor=corner, shape=(0.4, 0.4), normalized=True, axis_names="HW")
        mean, std = 255 * np.array(MEAN), 255 * np.array(STD)
        return fn.crop_mirror_normalize(images, mean=mean, std=std, mirror=fn.random.coin_flip(), output_layout=layout)

    (pipeline := graph()).build()
    while True:
        images = torch.from_dlpack(pipeline.run()[0].as_tensor())
        yield images.permute(0, 3, 1, 2) if layout == "HWC" else images


_LOADERS: dict[str, Loader] = {
    f"{recipe}: {name}": functools.partial(loader, files, recipe)
    for recipe in (_CROP, _RAND)
    for name, loader, files in (
        ("packtool", _with_packtool, "raw"),
        ("packtool, JPEG", _with_packtool, "jpeg"),
        ("DALI, `.npy`", _with_dali, "npy"),
        ("DALI, JPEG", _with_dali, "jpg"),
    )
}
_FOR_TRAINING: dict[str, Loader] = {
    "packtool": functools.partial(_with_packtool, "raw", _RAND, memory_format=torch.channels_last),
    "DALI, `.npy`": functools.partial(_with_dali, "npy", _RAND, layout="HWC"),
    "DALI, JPEG": functools.partial(_with_dali, "jpg", _RAND, layout="HWC"),
}


def _rate(batches: Iterator[Any]) -> float:
    """The GPU reads every value, and a turn ends only when it has."""

    def turn() -> float:
        count, total, start = 0, torch.zeros((), device="cuda"), time.perf_counter()
        while count < 16 or time.perf_counter() - start < _SECONDS:
            count, total = count + 1, total + next(batches).sum()
        assert total.isfinite()
        return count * _BATCH / (time.perf_counter() - start)

    for _ in range(2 * IMAGES // _BATCH):  # the first epochs map the files
        next(batches)
    return statistics.median(turn() for _ in range(_TURNS))


def _rates(work: Path, cores: int) -> list[str]:
    return [f"{_rate(loader(work, cores)):,.0f}" for loader in _LOADERS.values()]


def _conversion(work: Path, cores: int) -> list[str]:
    os.sync()
    seconds = seconds_of(
        lambda: packtool.convert("imagenet", work / "images.rec", work / "out", workers=cores, quiet=True)
    )
    image_bytes = bytes_in(work / "out") // IMAGES
    shutil.rmtree(work / "out")
    os.sync()
    disk = seconds_of(lambda: converting.write_as_much(work, image_bytes))
    shutil.rmtree(work / "out")
    return [f"{IMAGES / each:,.0f}" for each in (seconds, disk)]


def _training(work: Path, cores: int) -> list[str]:
    """How much longer its steps take than on one batch that is on the GPU already, as a share of their time."""
    torch.backends.cudnn.benchmark = True
    model = torchvision.models.resnet50().to("cuda", memory_format=torch.channels_last)
    optimizer, labels = torch.optim.SGD(model.parameters(), 0.01, 0.9), torch.randint(1000, (_BATCH,), device="cuda")

    def seconds_on(batches: Iterator[Any], steps: int = _TRAINING_STEPS) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for images in itertools.islice(batches, steps):
            with torch.autocast("cuda", torch.bfloat16):
                torch.nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
            optimizer.zero_grad()
        torch.cuda.synchronize()
        return time.perf_counter() - start

    same = itertools.repeat(torch.randn(_BATCH, SIDE, SIDE, 3, device="cuda").permute(0, 3, 1, 2))
    seconds_on(same, 10)
    alone, cells = seconds_on(same), []
    for loader in _FOR_TRAINING.values():
        seconds_on(batches := loader(work, cores), 20)
        cells.append(f"{1 - alone / seconds_on(batches):.1%}")
    return [f"{_TRAINING_STEPS * _BATCH / alone:,.0f}", *cells]


def _on_cores(measure: Callable[[Path, int], list[str]], work: Path, cores: int) -> list[str]:
    """In a process of its own, whose loop has to share those cores too."""
    own = sorted(os.sched_getaffinity(0))[:cores]
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork"), os.sched_setaffinity, (0, own)) as process:
        cells = process.submit(measure, work, cores).result()
    print(cores, cells, file=sys.stderr, flush=True)
    return cells


def _table(
    heading: str, rows: list[str], measure: Callable[[Path, int], list[str]], work: Path, counts: list[int]
) -> str:
    counts = [count for count in counts if count <= len(os.sched_getaffinity(0))]
    columns = [_on_cores(measure, work, count) for count in counts]
    return table([heading, *map(str, counts)], zip(rows, *columns, strict=True))


def report(work: Path) -> str:
    counts = [1, 2, 4, 8, 16]
    pack_in(work, "raw")  # which also warms the machine up
    tables = [_table("images a second, by cores", ["`convert imagenet`", "the disk alone"], _conversion, work, counts)]
    if torch.cuda.device_count():
        pack_in(work, "jpeg")
        _write_dalis_files(work)
        os.sync()
        waits = ["images a second with no loader", *(f"waiting for {name}" for name in _FOR_TRAINING)]
        tables.append(_table("images a second, by cores", list(_LOADERS), _rates, work, counts))
        tables.append(_table("ResNet-50, by cores", waits, _training, work, [1, 2, 4, 16]))
    remove_packs(work)
    return "\n\n".join(tables)
