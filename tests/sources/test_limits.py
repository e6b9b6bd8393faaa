"""A small file must not make packtool take gigabytes, and no file may be lost for its name."""

import struct
import tracemalloc
import zipfile
import zlib

import numpy as np
import pytest

from tests.making import cli, column, encoded, noise
from tests.sources.layouts import YOLO_ROW, coco, images, written
from tests.sources.making import png, refusal, write_parquet

YOLO = images("images/train/a.png") | {"labels/train/a.txt": YOLO_ROW}


@pytest.mark.parametrize("key", ["nc", "channels", "kpt_shape", "flip_idx", "names", "path"])
def test_nested_aliases_in_a_yaml_file_are_never_spelled_out(tmp_path, out, key):
    lines = ["a0: &a0 [1, 1, 1, 1, 1, 1, 1, 1, 1, 1]"]
    lines += [f"a{at}: &a{at} [{', '.join([f'*a{at - 1}'] * 10)}]" for at in range(1, 12)]
    keys = {"train": "images/train", "names": "[tile]", "kpt_shape": "[1, 3]", key: "*a11"}
    files = YOLO | {"data.yaml": "\n".join([*lines, *map(": ".join, keys.items())])}
    assert len(refusal("detection", written(tmp_path / "s", files), out, with_="keypoints")) < 1000


def test_a_list_in_a_list_of_a_splits_paths_stops(tmp_path, out):
    source = written(tmp_path / "s", YOLO | {"data.yaml": "train: [[images/train]]\nnames: [tile]"})
    assert "a list in a list" in refusal("detection", source, out)


def test_a_huge_cell_of_a_parquet_file_is_refused_by_its_footer(tmp_path, out, monkeypatch):
    monkeypatch.setattr("packtool.sources.formats.parquet.files._PART_BYTES", 1_000_000)
    file = write_parquet(tmp_path / "a.parquet", {"image": [png(0) + bytes(8_000_000)]}, compression="zstd")
    assert "a cell of row group 0: it has 8.0 MB" in refusal("parquet", file, out, max_record_size="1MB")


def test_a_tiff_of_too_many_values_names_the_limit(tmp_path, out):
    tifffile = pytest.importorskip("tifffile")
    source = written(tmp_path / "s", {"a.tif": lambda path: tifffile.imwrite(path, np.ones((60, 80, 80), "u2"))})
    error = refusal("folder", source, out, color="all", max_pixels=10_000)
    assert "a.tif" in error and "--max-pixels" in error
    assert cli("convert", source, out, "--color", "all", "--max-pixels", 48_000).status == 0


@pytest.mark.parametrize("command", ["verify", "inspect"])
def test_the_masks_of_many_objects_are_drawn_one_at_a_time(tmp_path, out, command):
    labels, count, side = coco(["a.png"]), 400, 500
    labels["images"][0] |= {"width": side, "height": side}
    labels["annotations"] = [
        {**labels["annotations"][0], "id": at, "bbox": [at, 9, 9, 9], "segmentation": [[at, 9, at + 9, 9, at, 18]]}
        for at in range(count)
    ]
    source = written(tmp_path / "s", {"a.png": encoded(noise(0, side, side)), "all.json": labels})
    assert cli("convert", source, out, "--with", "masks").status == 0
    tracemalloc.start()
    try:
        flags = ("--source", source) if command == "verify" else ("--preview", tmp_path / "sheet.png")
        assert cli(command, out, *flags).status == 0
        assert tracemalloc.get_traced_memory()[1] < count * side * side / 3
    finally:
        tracemalloc.stop()


def test_a_zips_unicode_path_outranks_its_plain_name(tmp_path, out):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for at, (plain, true) in enumerate({"_/1.png": "猫/1.png", "__/1.png": "小狗/1.png"}.items()):
            member, field = zipfile.ZipInfo(plain), struct.pack("<BI", 1, zlib.crc32(plain.encode())) + true.encode()
            member.extra = struct.pack("<HH", 0x7075, len(field)) + field
            archive.writestr(member, png(at))
    assert cli("convert", tmp_path / "a.zip", out).status == 0
    assert column(out, "name") == ["小狗/1.png", "猫/1.png"]


def test_objects_with_two_slashes_in_their_keys_are_not_passed_over(tmp_path, out):
    store, url = pytest.importorskip("fsspec").filesystem("memory"), f"memory://{tmp_path.name}"
    store.pipe({f"/{tmp_path.name}/{key}": png(len(key)) for key in ("elm/1.png", "oak/1.png", "oak//2.png")})
    assert "oak//2.png" in refusal("folder", url, out)
