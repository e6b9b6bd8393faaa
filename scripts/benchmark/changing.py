"""What it costs to join packs, to read through Hugging Face's Trainer, to append, to relabel and to split."""

import functools
import io
import os
import shutil
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image

import packtool.transformers
from scripts.benchmark.setting import (
    BATCH,
    FASHION,
    SIDE,
    THREADS,
    epochs_of,
    originals,
    ratio_row,
    ratio_table,
    seconds_of,
    table,
    turns,
)
from scripts.sample import write_rec

_FIRST, _ADDED, _APPENDS = 100_000, 1000, 3
_RANDOM = {"crop": packtool.RandomResizedCrop(SIDE), "flip": True}


def _reader(path: Any, size: int = BATCH, **options: Any) -> packtool.Reader:
    return packtool.torch.Reader(path, size, shuffle=True, threads=THREADS, **options)


def _joined_photos(work: Path) -> list[list[str]]:
    packtool.convert("imagenet", work / "images.rec", work / "whole", quiet=True)
    parts, records = [work / f"part-{at}" for at in range(4)], list(enumerate(originals()))
    for at, part in enumerate(parts):
        write_rec(work / "part.rec", ((index % 500, file.read_bytes()) for index, file in records[at::4]))
        packtool.convert("imagenet", work / "part.rec", part, quiet=True)
    os.sync()
    rows = []
    for name, options in {"random resized crop": _RANDOM, "centre crop, uint8": {"dtype": "uint8"}}.items():
        readers = {
            "one": _reader(work / "whole", **options),
            "4 packs": _reader(parts, **options),
            "4 packs with shares": _reader(parts, shares=[4, 3, 2, 1], **options),
        }
        times = turns(45, **{key: epochs_of(each, 2) for key, each in readers.items()})
        one = times.pop("one")
        rows += [ratio_row(f"{key}, {name}", each, "one pack", one) for key, each in times.items()]
    for part in parts:
        shutil.rmtree(part)
    return rows


def _joined_fashion(work: Path) -> list[str]:
    packtool.convert("mnist", FASHION, work / "fashion", quiet=True)
    parts = [work / "fashion/train", work / "fashion/test"]
    with packtool.Writer(work / "fashion-whole") as writer:
        for image, label in packtool.Dataset(parts):
            writer.add(image, label)
    times = turns(21, one=epochs_of(_reader(work / "fashion-whole", 256), 10), two=epochs_of(_reader(parts, 256), 10))
    return ratio_row("2 packs, Fashion-MNIST, batch 256", times["two"], "one pack", times["one"])


def _trainer(work: Path) -> list[str]:
    arguments = transformers.TrainingArguments(work / "trainer", use_cpu=True, report_to="none")
    reader = _reader(work / "whole", fields={"pixel_values": "image", "labels": "label"}, **_RANDOM)
    loader = packtool.transformers.Trainer(
        torch.nn.Linear(1, 1), arguments, train_dataset=reader
    ).get_train_dataloader()
    times = turns(15, plain=epochs_of(_reader(work / "whole", **_RANDOM), 2), trainer=epochs_of(loader, 2))
    shutil.rmtree(work / "whole")
    return ratio_row("the Trainer's loader, random resized crop", times["trainer"], "the Reader", times["plain"])


def _command(*words: object) -> float:
    os.sync()
    command = [sys.executable, "-m", "packtool", *map(str, words), "--quiet"]
    return seconds_of(lambda: subprocess.run(command, check=True, capture_output=True))


def _thumbnail(file: Path) -> bytes:
    Image.open(file).convert("RGB").resize((32, 32)).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def _edits(work: Path, name: str, images: list[bytes], *flags: object) -> list[str]:
    source, out = work / "growing", work / "grown"

    def add(first: int, count: int) -> None:
        for index in range(first, first + count):
            (folder := source / f"{index % 500:03d}").mkdir(parents=True, exist_ok=True)
            (folder / f"{index}.jpg").write_bytes(images[index % 500])

    add(0, _FIRST)
    first, appends = _command("convert", "folder", source, out, *flags), []
    for number in range(_APPENDS):
        add(_FIRST + number * _ADDED, _ADDED)
        appends.append(_command("convert", "folder", source, out, "--append"))
    (work / "labels.csv").write_text("file,label\n" + "".join(f"{at % 500:03d}/{at}.jpg,007\n" for at in range(1000)))
    (work / "drop.txt").write_text("".join(f"{at % 500:03d}/{at}.jpg\n" for at in range(1000, 2000)))
    relabel = _command("relabel", out, work / "labels.csv", "--drop", work / "drop.txt")
    assert len(packtool.Dataset(out)) == _FIRST + _APPENDS * _ADDED - 1000
    shutil.rmtree(source)
    shutil.rmtree(out)
    append = statistics.median(appends)
    return [name, f"{first:.1f} s", f"{append:.1f} s", f"{append / first:.1%}", f"{relabel:.1f} s"]


def _splitting(work: Path) -> str:
    """A million samples of 1,000 classes, in groups of ten."""
    with packtool.Writer(work / "million") as writer:
        for index in range(1_000_000):
            writer.add(
                np.frombuffer(index.to_bytes(4, "little"), np.uint8).reshape(2, 2), index % 1000, patient=index // 10
            )
    (work / "drop.txt").write_text("0\n")
    _command("relabel", work / "million", "--drop", work / "drop.txt")
    dataset = packtool.Dataset(work / "million")
    calls = {"`split(0.2)`": functools.partial(dataset.split, 0.2), "`folds(5)`": functools.partial(dataset.folds, 5)}
    rows = [
        [name, *(f"{seconds_of(functools.partial(call, group=group)):.1f} s" for group in (None, "patient"))]
        for name, call in calls.items()
    ]
    shutil.rmtree(work / "million")
    return table(["an edited pack of 1 million samples", "by label", "also in groups of ten"], rows)


def report(work: Path) -> str:
    reading = ratio_table([*_joined_photos(work), _joined_fashion(work), _trainer(work)])
    files = originals()[:500]
    edits = [
        _edits(work, "ImageNet's JPEGs, at `--resize 64`", [file.read_bytes() for file in files], "--resize", 64),
        _edits(work, "PNGs of 32 x 32", list(map(_thumbnail, files))),
    ]
    headings = ["100,000 files", "first conversion", "appending 1%", "its share", "relabelling 1% and dropping 1%"]
    return f"{reading}\n\n{table(headings, edits)}\n\n{_splitting(work)}"
