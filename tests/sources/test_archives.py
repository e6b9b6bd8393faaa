"""An archive gives what its unpacked folder gives."""

import gzip
import json
import os
import shutil
import struct
import tarfile
import zipfile

import numpy as np
import pytest

from packtool.sources.archives import tar as tar_archive
from packtool.sources.buffers import blocks
from packtool.write.convert import processes
from tests.making import (
    cli,
    column,
    content,
    convert,
    flip_bit,
    idx,
    left_out,
    named_labels,
    names_by_split,
    noise,
    put,
)
from tests.sources.making import png, refusal, tar, zipped
from tests.systems import posix_only

FORMATS = ["zip", "tar", "gztar", "bztar", "xztar"]
PHOTOS = {
    f"{split}/{name}/{at}.png": png([len(split), len(name), at])
    for split in ("val", "train")
    for name in ("bee", "é ant")
    for at in (1, 0)
}
BOX = "<bndbox><xmin>1</xmin><ymin>2</ymin><xmax>8</xmax><ymax>9</ymax></bndbox>"
VOC = f"<annotation><object><name>cat</name>{BOX}</object></annotation>"
DATASETS = {
    "folder": PHOTOS,
    "imagenet": PHOTOS,
    "detection": {
        "data.yaml": "train: ../train/images\nval: ../valid/images\nnames: [cat, dog]",
        **{f"{split}/images/{split}.png": png(len(split)) for split in ("train", "valid")},
        **{f"{split}/labels/{split}.txt": "1 0.5 0.5 0.25 0.5" for split in ("train", "valid")},
    },
    "detection, VOC": {
        **{f"JPEGImages/{at}.png": png(at) for at in range(2)},
        **{f"Annotations/{at}.xml": VOC for at in range(2)},
        "ImageSets/Main/train.txt": "0",
        "ImageSets/Main/val.txt": "1",
    },
    "folder, with metadata": {"train/metadata.jsonl": '{"file_name": "a.png", "label": "x"}', "train/a.png": png(0)},
    "mnist": {
        "train-images-idx3-ubyte.gz": gzip.compress(idx(noise(0, 3, 5, 5))),
        "train-labels-idx1-ubyte": idx(np.uint8([1, 0, 1])),
    },
}


def samples(out):
    """By split and name, since a compressed tar keeps its own order."""
    found = {}
    for split in names_by_split(out):
        fields = ["name", "image", "label", *(["boxes"] if "boxes" in cli("inspect", out / split).out else [])]
        for name, image, *others in zip(*(column(out / split, field) for field in fields), strict=True):
            found[split, name] = image.tobytes(), others
    return found


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("dataset", DATASETS)
def test_an_archive_gives_the_samples_of_its_folder(tmp_path, out, dataset, form):
    kind = dataset.partition(",")[0]
    for name, data in DATASETS[dataset].items():
        put(tmp_path / "photos" / name, data)
    put(tmp_path / "photos/notes.pdf", "")
    source = shutil.make_archive(tmp_path / "packed", form, tmp_path, "photos")
    convert(kind, tmp_path / "photos", tmp_path / "plain")
    shutil.rmtree(tmp_path / "photos")
    convert(kind, source, out)
    assert samples(out) == samples(tmp_path / "plain")
    assert left_out(next(out.rglob("manifest.json")).parent) == {".pdf file": 1}
    assert cli("verify", out, "--source", source).status == 0
    assert kind == "imagenet" or f"is {kind}." in cli("convert", source, tmp_path / "x", "--dry-run").out


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_a_zip_gives_the_very_bytes_of_its_folder_in_several_processes_too(
    pictures, mixed, tmp_path, out, method, monkeypatch
):
    files = {f"pictures/{name}": data for name, data in reversed(content(pictures).items())}
    source = put(tmp_path / "a.zip", zipped({**files, "__MACOSX/pictures/ant/._0.png": "x"}, method))
    monkeypatch.setattr(processes, "THREADS_PER_PROCESS", 1)
    convert("folder", source, out, shard_size="60kB", workers=2)
    assert content(out) == content(mixed)


@pytest.fixture
def passes(monkeypatch):
    """The times that a compressed tar was begun after its listing. Few of its small blocks are kept."""
    begun, blocks_of = [], tar_archive.blocks_of
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 8192)
    monkeypatch.setattr(tar_archive, "blocks_of", lambda *arguments: begun.append(1) or blocks_of(*arguments))
    return begun


@pytest.mark.parametrize("shuffle", [None, 3])
def test_a_compressed_tar_is_read_in_its_own_order(tmp_path, out, passes, shuffle):
    order = np.random.default_rng(0).permutation(1500).tolist()
    source = put(tmp_path / "a.tgz", tar({f"{at % 3}/{at}.png": png(at) for at in order}, "w:gz"))
    convert("folder", source, out, shuffle=shuffle, workers=2)
    found = [int(name[2:-4]) for name in column(out, "name")]
    assert (found == order) == (shuffle is None) and len(passes) <= 1 + (shuffle is None)
    assert np.array_equal(column(out, "image"), list(map(noise, found)))
    assert column(out, "label") == [at % 3 for at in found]


def test_reading_backwards_costs_only_a_few_passes(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "_KEPT_BLOCKS", 2)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 10)
    data, begun = bytes(range(250)), []
    stream = blocks.Inflated(lambda: begun.append(1) or iter([data[at : at + 10] for at in range(0, 250, 10)]), False)
    assert [stream.read(at, 13) for at in range(249, -1, -1)] == [data[at : at + 13] for at in range(249, -1, -1)]
    assert len(begun) <= 9


def test_paths_may_lead_into_an_archive(tmp_path, out):
    files = {"train/1.png": png(1), "test/2.png": png(2), "train.csv": "id,label\n1,cat\n"}
    source = put(tmp_path / "kaggle.zip", zipped(files))
    convert("folder", source / "train", out, labels=source / "train.csv")
    assert named_labels(out) == {"1.png": "cat"}
    assert cli("verify", out, "--source", source / "train", "--labels", source / "train.csv").status == 0
    table = put(tmp_path / "train.csv.zip", zipped({"train.csv": "id,label\n1,dog\n"}))
    convert("folder", source / "train", out, labels=table, overwrite=True)
    assert named_labels(out) == {"1.png": "dog"}
    assert "kaggle.zip/lost does not exist" in refusal("folder", source / "lost", tmp_path / "other")


@pytest.mark.parametrize("source", ["s", "s/*", "s/part{1..2}.tar"])
def test_several_tars_are_one_source(tmp_path, out, source):
    for at in (1, 2):
        put(
            tmp_path / f"s/part{at}.tar",
            tar({f"part{at}/{name}/{at}.png": png([at, ord(name[0])]) for name in ("ant", "bee")}),
        )
    convert("folder", tmp_path / source, out)
    assert named_labels(out) == {f"{name}/{at}.png": name for name in ("ant", "bee") for at in (1, 2)}


def test_archives_of_any_kind_are_one_source_and_their_names_make_splits(tmp_path, out):
    put(tmp_path / "s/train-1.zip", zipped({"train-1/ant/1.png": png(1)}))
    put(tmp_path / "s/train-2.tar.gz", tar({"bee/2.png": png(2)}, "w:gz"))
    put(tmp_path / "s/val.tar", tar({"val/bee/3.png": png(3)}))
    assert convert("auto", tmp_path / "s", out) == ""
    assert named_labels(out / "train") == {"ant/1.png": "ant", "bee/2.png": "bee"}
    assert named_labels(out / "val") == {"bee/3.png": "bee"}
    put(tmp_path / "s/train-3.zip", zipped({"bee/2.png": png(4)}))
    assert "both hold train/bee/2.png" in refusal("folder", tmp_path / "s", tmp_path / "other")


def test_cocos_downloads_as_they_come(tmp_path, out):
    objects = [{"image_id": 1, "category_id": 5, "bbox": [1, 2, 3, 4]}]
    images, categories = [{"id": 1, "file_name": "1.png"}], [{"id": 5, "name": "cat"}]
    labels = json.dumps({"images": images, "categories": categories, "annotations": objects})
    for at, split in enumerate(("train", "val")):
        put(tmp_path / f"s/{split}2017.zip", zipped({f"{split}2017/1.png": png(at)}))
    files = {f"annotations/instances_{split}2017.json": labels for split in ("train", "val")}
    put(tmp_path / "s/annotations_trainval2017.zip", zipped(files))
    assert convert("auto", tmp_path / "s", out) == ""
    assert np.array_equal(column(out / "val", "image"), [noise(1)]) and column(out / "val", "boxes") == [[[1, 2, 4, 6]]]


def test_names_as_other_systems_write_them(tmp_path, out):
    packed = zipped({"ant\\XX.png": png(0), "../bee/1.png": png(1), "/bee/2.png": png(2)}).replace(b"XX", "é".encode())
    convert("folder", put(tmp_path / "in/a.zip", packed), out)
    assert column(out, "name") == ["ant/é.png", "bee/1.png", "bee/2.png"]
    assert {path.name for path in tmp_path.iterdir()} == {"in", "out"} and os.listdir(tmp_path / "in") == ["a.zip"]


@posix_only("links")
def test_hard_links_are_followed_and_others_are_named(tmp_path, out):
    os.link(put(tmp_path / "s/ant/0.png", noise(0)), put(tmp_path / "s/bee/1.png", noise(1)).with_name("2.png"))
    os.symlink("/etc/passwd", tmp_path / "s/bee/3.png")
    source = shutil.make_archive(tmp_path / "a", "gztar", tmp_path / "s")
    assert "bee/3.png: it is a link" in refusal("folder", source, out)
    assert "1 skipped (bee/3.png)" in convert("folder", source, out, on_error="skip")
    assert np.array_equal(dict(zip(column(out, "name"), column(out, "image"), strict=True))["bee/2.png"], noise(0))


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz"])
def test_no_cut_goes_unnoticed(tmp_path, out, name):
    whole = zipped(PHOTOS) if name == "a.zip" else tar(PHOTOS, "w:gz")
    for length in [*range(0, len(whole), 211), len(whole) - 1]:
        assert name in refusal("folder", put(tmp_path / name, whole[:length]), out, on_error="skip"), length


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_member_that_fails_its_crc_is_a_bad_sample(tmp_path, out, method):
    source = put(tmp_path / "a.zip", zipped({"ant/0.png": png(0), "bee/1.png": png(1)}, method))
    flip_bit(source, 300)
    error = refusal("folder", source, out)
    assert "a.zip/ant/0.png" in error and "it fails its CRC" in error
    convert("folder", source, out, on_error="skip")
    assert column(out, "name") == ["bee/1.png"]


def with_listed(packed, offset, form, value):
    """A zip of one member, with a number in its central directory changed."""
    data = bytearray(packed)
    struct.pack_into(form, data, data.rindex(b"PK\x01\x02") + offset, value)
    return bytes(data)


@pytest.mark.parametrize(
    ("offset", "value", "cause"), [(8, 1, "it is encrypted"), (10, 9, "compressed with Deflate64")]
)
def test_a_zip_that_cannot_be_read_says_why(tmp_path, out, offset, value, cause):
    source = put(tmp_path / "a.zip", with_listed(zipped({"ant/0.png": png(0)}), offset, "<H", value))
    error = refusal("folder", source, out, on_error="skip")
    assert "a.zip, ant/0.png" in error and cause in error


def test_a_member_past_the_limit_is_refused_before_it_is_inflated(tmp_path, out):
    bomb = zipped({"0.png": bytes(1 << 22)})
    assert "it has 4.0 GB, above the limit" in refusal(
        "folder", put(tmp_path / "a.zip", with_listed(bomb, 24, "<I", 4 * 10**9)), out
    )
    assert "more than its stated 100 bytes" in refusal(
        "folder", put(tmp_path / "b.zip", with_listed(bomb, 24, "<I", 100)), out
    )
    header = tarfile.TarInfo("0.png")
    header.size = 4 * 10**9
    source = put(tmp_path / "c.tgz", gzip.compress(header.tobuf() + bytes(4096)))
    assert "c.tgz, 0.png: it has 4.0 GB, above the limit" in refusal("folder", source, out)


def test_an_archive_that_changes_meanwhile_is_not_published(tmp_path, out, monkeypatch):
    source, run = put(tmp_path / "a.zip", zipped(PHOTOS)), processes.run
    monkeypatch.setattr(processes, "run", lambda *arguments: (run(*arguments), os.utime(source, (1, 1))))
    assert "a.zip changed" in refusal("folder", source, out)


@pytest.mark.parametrize("extension", ["zip", "tar"])
def test_an_archive_for_each_class(tmp_path, out, extension):
    for name in ("cat", "dog"):
        put(tmp_path / f"s/{name}.{extension}", (zipped if extension == "zip" else tar)({"1.png": png(0)}))
    convert("folder", tmp_path / "s", out)
    assert named_labels(out) == {"cat/1.png": "cat", "dog/1.png": "dog"}


def test_a_missing_piece_of_a_download_stops(tmp_path, out):
    for number in (1, 3):
        put(tmp_path / f"s/photos-20240101T000000Z-00{number}.zip", zipped({f"photos/{number}/1.png": png(number)}))
    assert "lacks 1 (number 2)" in refusal("auto", tmp_path / "s", out)
    assert "lacks 1 (number 2)" in convert("auto", tmp_path / "s", out, on_error="skip")


def test_a_compressed_tars_pack_matches_the_unpacked_folder(tmp_path, out):
    for name, data in PHOTOS.items():
        put(tmp_path / "s" / name, data)
    convert("folder", put(tmp_path / "a.tgz", tar(PHOTOS, "w:gz")), out)
    assert cli("verify", out, "--source", tmp_path / "s").status == 0


def test_what_a_pattern_matches_beside_archives_is_named(tmp_path, out):
    put(tmp_path / "s/a.zip", zipped({"1.png": png(0)}))
    put(tmp_path / "s/loose.png", noise(1))
    assert "no archives: loose.png" in cli("convert", "folder", tmp_path / "s/*", out).out
