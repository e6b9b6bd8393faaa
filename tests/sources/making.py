"""Containers of drawn images, written by each format's own library."""

import io
import json
import tarfile
import zipfile

import pytest

import packtool
from tests.making import encoded, noise, put


def png(index):
    return encoded(noise(index))


def tar(members, mode="w"):
    """`members` is a dict, or a list of names and contents."""
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode=mode) as archive:
        for name, data in members.items() if isinstance(members, dict) else members:
            data = data.encode() if isinstance(data, str) else data
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def write_shard(path, samples):
    webdataset = pytest.importorskip("webdataset")
    path.parent.mkdir(parents=True, exist_ok=True)
    with webdataset.TarWriter(str(path)) as writer:
        for sample in samples:
            writer.write(sample)
    return path


def write_examples(path, examples):
    """Each example has a value and "byte", "int" or "float" for each key."""
    tfrecord = pytest.importorskip("tfrecord")
    writer = tfrecord.TFRecordWriter(str(put(path, b"")))
    for example in examples:
        writer.write(example)
    writer.close()
    return path


def write_parquet(path, columns, **options):
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    parquet.write_table(pyarrow.table(columns), put(path, b""), **options)
    return path


def _as_webdataset(folder, number, total, samples):
    members = [
        (f"{at}.{key}", data)
        for at, image, label in samples
        for key, data in (("png", image), ("json", json.dumps({"label": label})))
    ]
    return put(folder / f"train-{number:05d}-of-{total:05d}.tar", tar(members))


def _as_tfrecord(folder, number, total, samples):
    examples = [
        {"image": (image, "byte"), "label": (label.encode(), "byte") if isinstance(label, str) else (label, "int")}
        for _, image, label in samples
    ]
    return write_examples(folder / f"train-{number:05d}-of-{total:05d}.tfrecord", examples)


def _as_parquet(folder, number, total, samples):
    columns = {"image": [image for _, image, _ in samples], "label": [label for _, _, label in samples]}
    return write_parquet(folder / f"train-{number:05d}-of-{total:05d}.parquet", columns, row_group_size=16)


WRITERS = {"webdataset": _as_webdataset, "tfrecord": _as_tfrecord, "parquet": _as_parquet}


def write_shards(kind, folder, counts, label=lambda index: index % 3, image=png):
    """Sample i is `image(i)`. Gives the files."""
    files, first = [], 0
    for number, count in enumerate(counts):
        samples = [(index, image(index), label(index)) for index in range(first, first + count)]
        first += count
        files.append(WRITERS[kind](folder, number, len(counts), samples))
    return files


def refusal(kind, source, out, **options):
    """The error's text. No pack may appear or change at OUT."""
    before = {path: path.read_bytes() for path in out.rglob("manifest.json")}
    with pytest.raises(packtool.PacktoolError) as caught:
        packtool.convert(kind, source, out, quiet=True, **options)
    assert {path: path.read_bytes() for path in out.rglob("manifest.json")} == before
    return str(caught.value)
