"""Drawn inputs, and short ways to run packtool on them."""

import contextlib
import gzip
import io
import json
import os
import re
import signal
import struct
import subprocess
import sys
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

import packtool
from packtool.cli.main import main

ROOT = Path(__file__).resolve().parents[1]
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def noise(seed, height=12, width=16, channels=3):
    return np.random.default_rng(seed).integers(0, 256, (height, width, channels), np.uint8)


def scene(seed, height, width):
    """Smooth, like a photograph."""
    return np.asarray(Image.fromarray(noise(seed, 6, 6)).resize((width, height), Image.Resampling.BICUBIC))


def encoded(image, kind="PNG", **options):
    picture = image if isinstance(image, Image.Image) else Image.fromarray(image)
    picture.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def decoded(data):
    return np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    content = encoded(content) if isinstance(content, np.ndarray) else content
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def class_folders(root, classes=("ant", "bee", "cat"), each=10):
    rng = np.random.default_rng(0)
    for label, name in enumerate(classes):
        for number in range(each):
            put(root / name / f"{number}.png", scene([label, number], *rng.integers(40, 90, 2).tolist()))
    return root


def idx(values):
    code = {"u1": 8, "i1": 9, "i2": 11, "i4": 12, "f4": 13, "f8": 14}[values.dtype.str[1:]]
    return (
        struct.pack(f">HBB{values.ndim}I", 0, code, values.ndim, *values.shape)
        + values.astype(values.dtype.newbyteorder(">")).tobytes()
    )


def gunzipped(path, header_bytes):
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header_bytes)


def normalised(pixels):
    """H x W x 3 uint8 as a model wants it, by plain arithmetic."""
    return np.moveaxis((pixels / 255 - MEAN) / STD, -1, -3)


def convert(kind, source, out, **options):
    """Gives the summary's notes and hints, and any warnings, as one text.

    Many drawn sources repeat an image across their splits, so that is allowed.
    """
    options = {"duplicates": "keep", **options}
    with warnings.catch_warnings(record=True) as caught, contextlib.redirect_stdout(io.StringIO()) as printed:
        warnings.simplefilter("always")
        packtool.convert(kind, source, out, **options)
    hinted = re.findall(r"^.{13}(\d.*)\n {15}(.*)", printed.getvalue(), re.M)
    lines = [f"left out {what}. {hint}" for what, hint in hinted] + re.findall(
        r"^  note +(.*)", printed.getvalue(), re.M
    )
    for count, rows in re.findall(r"^  skipped +(\d+)\n((?: {13}.*\n)*)", printed.getvalue(), re.M):
        lines.append(f"{count} skipped ({', '.join(row.strip().partition(': ')[0] for row in rows.splitlines())})")
    return "\n".join([*lines, *(str(each.message) for each in caught if each.category is packtool.PacktoolWarning)])


def column(pack, name):
    values = (sample[0] for sample in packtool.Dataset(pack, [name]))
    return [value.tolist() if name != "image" and isinstance(value, np.ndarray) else value for value in values]


def named_labels(pack):
    classes = packtool.Dataset(pack, ["name"]).classes
    labels = [
        [classes[each] for each in label] if isinstance(label, list) else classes[label]
        for label in column(pack, "label")
    ]
    return dict(zip(column(pack, "name"), labels, strict=True))


def content(folder):
    """Without the files that are deleted, and that Windows lists until they are unmapped."""
    files = (path for path in folder.rglob("*") if not path.name.startswith("._deleted-") and path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def flip_bit(path, at, bit=0):
    """In place, since Windows lets nobody cut a mapped file short."""
    data = bytearray(path.read_bytes())
    data[at] ^= 1 << bit
    with path.open("r+b") as file:
        file.write(data)


def heed_ctrl_c():
    """For preexec_fn. A shell's background job ignores SIGINT, and so would its children."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


class Result(NamedTuple):
    status: int
    out: str
    err: str


def cli(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main([str(each) for each in arguments])
        except SystemExit as end:
            return Result(end.code, out.getvalue(), err.getvalue())
    raise AssertionError("the command line returned without an exit status")


def is_sound(pack, source):
    return cli("verify", pack, "--source", source, "--all", "--quiet")[::2] == (0, "")


def python(*arguments, check=True, env=None, timeout=300, **options):
    """A fresh interpreter, in the repository's root."""
    command = [sys.executable, *map(str, arguments)]
    options = {"cwd": ROOT, **options}
    done = subprocess.run(
        command, capture_output=True, text=True, env={**os.environ, **(env or {})}, timeout=timeout, **options
    )
    assert not check or done.returncode == 0, done.stderr[-3000:]
    return done


def left_out(pack):
    """What `inspect --json` says was left out, without the examples."""
    found = json.loads(cli("inspect", pack, "--json").out)["left_out"]
    return {kind.partition(": ")[0]: count for kind, count in found.items()}


def names_by_split(out):
    """The base names of each split's samples. A lone pack is the split ""."""
    packs = {"": out} if (out / "manifest.json").exists() else {path.name: path for path in out.iterdir()}
    return {split: [name.rpartition("/")[2] for name in column(pack, "name")] for split, pack in packs.items()}
