"""Each input claims far more than the process may have, so only a refusal made before allocating can pass."""

import gzip
import json
import os
import struct
import zlib

import h5py
import pytest

import packtool
from scripts.sample import MAGIC
from tests.making import cli, convert, encoded, noise, put, python
from tests.systems import limited, linux_only


def huge_png(root):
    data = encoded(noise(0))
    header = b"IHDR" + struct.pack(">II", 60_000, 60_000) + data[24:29]
    return "folder", put(root / "a.png", data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]).parent


def huge_jpeg(root):
    data = encoded(noise(0), "JPEG")
    at = data.index(b"\xff\xc0") + 5
    return "folder", put(root / "a.jpg", data[:at] + struct.pack(">HH", 60_000, 60_000) + data[at + 4 :]).parent


def sliver(root):
    return "folder", put(root / "a.png", noise(0, 1, 60_000)).parent, "--resize", 256


def sparse(path, start, size):
    os.truncate(put(path, start), size)
    return path


def huge_file(root):
    return "folder", sparse(root / "a.jpg", b"\xff\xd8\xff", 50 << 30).parent


def long_record(root):
    return (
        "recordio",
        sparse(root / "a.rec", MAGIC + struct.pack("<I", 2**29 - 4), 2**29 + 4),
        "--max-record-size",
        "100MB",
    )


def lying_record(root):
    return "recordio", put(root / "a.rec", MAGIC + struct.pack("<I", 2**29 - 4) + bytes(100))


def lying_idx(root):
    return "mnist", put(root / "a.gz", gzip.compress(struct.pack(">4I", 0x803, 2**31, 2**15, 2**15) + bytes(1 << 20)))


def wide_idx(root):
    header = gzip.compress(struct.pack(">4I", 0x803, 1, 30_000, 30_000))
    return "mnist", put(root / "a.gz", header + gzip.compress(bytes(9_000_000)) * 100)


def wide_plain_idx(root):
    return "mnist", sparse(root / "a.idx", struct.pack(">4I", 0x803, 1, 30_000, 30_000), 16 + 30_000**2)


def lying_hdf5(root):
    root.mkdir()
    with h5py.File(root / "a.h5", "w") as file:
        file.create_dataset("images", (10, 100_000, 100_000, 3), "u1", chunks=(1, 64, 64, 3))
    return "hdf5", root / "a.h5"


def huge_table(root):
    return (
        "folder",
        put(root / "images/a.png", noise(0)).parent,
        "--labels",
        sparse(root / "a.csv", b"a.png,1\n", 50 << 30),
    )


def deep_json(root):
    put(root / "a.png", noise(0))
    return "detection", put(root / "labels.json", '{"images": ' + "[" * 1_000_000).parent


def laughing_xml(root):
    put(root / "a.png", noise(0))
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
    return "detection", put(
        root / "a.xml", f'<!DOCTYPE a [<!ENTITY e0 "ha">{entities}]><annotation>&e12;</annotation>'
    ).parent


CASES = {
    huge_png: "--max-pixels", huge_jpeg: "--max-pixels", sliver: "resized, it would be", huge_file: "--max-record-size",
    long_record: "--max-record-size", lying_record: "cut off", lying_idx: "cut off", lying_hdf5: "--max-record-size",
    wide_idx: "--max-pixels", wide_plain_idx: "--max-pixels",
    huge_table: "--max-label-size", deep_json: "nested", laughing_xml: "entities",
}  # fmt: skip


def capped():
    return limited(DATA=400 << 20, CPU=20)


@pytest.mark.parametrize("make", CASES)
@pytest.mark.slow
@linux_only("a limit on memory")
def test_past_a_limit_the_refusal_is_quick_and_small(tmp_path, out, make):
    kind, source, *flags = make(tmp_path / "s")
    done = python(
        "-m",
        "packtool",
        "convert",
        kind,
        source,
        out,
        "--workers",
        2,
        "--quiet",
        *flags,
        check=False,
        preexec_fn=capped(),
    )
    assert done.returncode == 1 and CASES[make] in done.stderr and "Traceback" not in done.stderr, done.stderr


@pytest.mark.parametrize(
    ("option", "tight", "enough"), [("max_pixels", 191, 192), ("max_record_size", 100, "1kB"), ("max_label_size", 6, 7)]
)
def test_each_limit_can_be_raised(tmp_path, out, option, tight, enough):
    source, labels = put(tmp_path / "s/a.png", noise(0)).parent, put(tmp_path / "a.csv", "a.png,1")
    with pytest.raises(packtool.PacktoolError, match=option.replace("_", "-")):
        convert("folder", source, out, labels=labels, **{option: tight})
    convert("folder", source, out, labels=labels, **{option: enough})
    assert len(packtool.Dataset(out)) == 1


@linux_only("a limit on memory")
def test_the_cost_of_inspecting_follows_the_labels_that_occur(tmp_path, out):
    source, labels = put(tmp_path / "s/a.png", noise(0)).parent, put(tmp_path / "a.csv", "a.png,60000000")
    convert("folder", source, out, labels=labels)
    done = python(
        "-m",
        "packtool",
        "inspect",
        out,
        "--json",
        "--against",
        out,
        "--preview",
        tmp_path / "a.png",
        preexec_fn=capped(),
    )
    found = json.loads(done.stdout)
    assert (found["classes"], found["class_names"], found["class_counts"]) == (60_000_001, ["60000000"], [1])
    python("-m", "packtool", "verify", out, "--source", source, "--labels", labels, preexec_fn=capped())


HUGE = "9" * 400


@pytest.mark.parametrize(
    "flags",
    [
        *(["convert", flag, HUGE] for flag in ("--shard-size", "--max-record-size", "--max-label-size")),
        *(["convert", flag, HUGE] for flag in ("--max-pixels", "--size", "--resize", "--shuffle", "--missing-label")),
        ["convert", "--input-range", f"0-{HUGE}"],
        ["convert", "--input-range", "5-5"],
        *(["bench", "--step-ms", value] for value in ("inf", "nan", "1e300")),
        *(["bench", flag, HUGE] for flag in ("--cache-size", "--batches", "--crop", "--prefetch")),
        *(["bench", "--crop", value] for value in ("16000000", "resized:3000000")),
    ],
    ids=lambda flags: " ".join(flags)[:40],
)  # fmt: skip
def test_an_absurd_number_is_a_wrong_call(pictures, numbered, out, flags):
    places = ["folder", pictures, out] if flags[0] == "convert" else [numbered]
    assert cli(flags[0], *places, *flags[1:]).status == 2


@pytest.mark.parametrize("command", ["convert", "verify", "bench", "Reader"])
@linux_only("a thread's stack of any size")
def test_threads_that_cannot_start_are_an_error(pictures, numbered, out, command):
    start = "import threading, packtool; threading.stack_size(1 << 46)\n"  # no system has room for such a stack
    if command == "Reader":
        read = f"try: list(packtool.Reader({str(numbered)!r}, 2))\nexcept packtool.PacktoolError as error: exit(error)"
        done = python("-c", start + read, check=False)
    else:
        places = ["folder", pictures, out] if command == "convert" else [numbered]
        done = python("-c", start + "from packtool.cli.main import main; main()", command, *places, check=False)
    assert done.returncode == 1 and "refused to start another thread" in done.stderr and "Traceback" not in done.stderr
