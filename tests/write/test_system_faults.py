"""A fault of the system, or a source that changes, is never taken for a bad sample."""

import errno
import json
import os
import shutil

import h5py
import numpy as np
import pytest
from PIL import Image

import packtool
from packtool.storage.place import Place
from packtool.write.convert import shards
from scripts.sample import write_rec
from tests.making import cli, column, content, convert, encoded, flip_bit, idx, noise, put, python
from tests.sources.test_detection import PAGES, coco, yolo
from tests.sources.test_imagenet import tar
from tests.systems import limited, linux_only, posix_only


@pytest.fixture
def midway(monkeypatch):
    """Has something happen once the first shard is written."""

    def arrange(event):
        finish, events = shards.ShardWriter.finish, [event]

        def finish_and_act(*arguments):
            finish(*arguments)
            while events:
                events.pop()()

        monkeypatch.setattr(shards.ShardWriter, "finish", finish_and_act)

    return arrange


def images(root):
    for number in range(40):
        put(root / "ab"[number % 2] / f"{number:02d}.png", noise(number))
    return root


def rewritten_image(root):
    return ["folder", images(root)], lambda: put(root / "a/00.png", noise(99))


def new_image(root):
    return ["folder", images(root)], lambda: put(root / "c/new.png", noise(99))


def removed_image(root):
    return ["folder", images(root)], (root / "b/39.png").unlink


def moved_folder(root):
    return ["folder", images(root)], lambda: root.rename(root.with_name("away"))


def unmounted_links(root):
    for file in images(root.with_name("disk")).rglob("*.png"):
        (root / file.parent.name).mkdir(parents=True, exist_ok=True)
        (root / file.parent.name / file.name).symlink_to(file)
    return ["folder", root], lambda: shutil.rmtree(root.with_name("disk"))


def rewritten_table(root):
    def write(label):
        return put(root.with_name("a.csv"), "".join(f"{number:02d}.png,{label}\n" for number in range(40)))

    return ["folder", images(root), "--labels", write(0)], lambda: write(1)


def rewritten_rec(root):
    def write(shift):
        write_rec(root.with_name("a.rec"), ((number + shift, encoded(noise(0))) for number in range(40)))

    write(0)
    return ["recordio", root.with_name("a.rec")], lambda: write(1)


def rewritten_tar(root):
    def write(seed):
        return put(root / "a.tar", tar({f"{number}.png": encoded(noise(seed)) for number in range(40)}))

    return ["folder", write(0)], lambda: write(1)


def rewritten_idx_labels(root):
    put(root / "t-images-idx3", idx(np.zeros((40, 20, 20), "u1")))
    put(root / "t-labels-idx1", idx(np.zeros(40, "u1")))
    return ["mnist", root], lambda: put(root / "t-labels-idx1", idx(np.ones(40, "u1")))


def rewritten_coco(root):
    coco(root)
    return ["detection", root], lambda: coco(root.with_name("t"), {**PAGES, "b": PAGES["c"]}).replace(
        root / "annotations/instances_train2017.json"
    )


def rewritten_yolo_label(root):
    yolo(root)
    return ["detection", root], lambda: put(root / "labels/train/b.txt", "0 0.5 0.5 0.5 0.5")


def rewritten_backing_file(root):
    def write(value):
        with h5py.File(root / "new.h5", "w") as file:
            file["data"] = np.full((40, 20, 20), value, "u1")
        os.replace(root / "new.h5", root / "part.h5")

    root.mkdir()
    write(0)
    layout = h5py.VirtualLayout((40, 20, 20), "u1")
    layout[:] = h5py.VirtualSource("part.h5", "data", (40, 20, 20))
    with h5py.File(root / "a.h5", "w") as file:
        file.create_virtual_dataset("images", layout)
    return ["hdf5", root / "a.h5"], lambda: write(1)


@pytest.mark.parametrize(
    "make",
    [
        rewritten_image, new_image, removed_image, moved_folder, rewritten_table, rewritten_rec,
        rewritten_tar, rewritten_idx_labels, rewritten_coco, rewritten_yolo_label, rewritten_backing_file,
        pytest.param(unmounted_links, marks=posix_only("links")),
    ],
)  # fmt: skip
def test_a_source_that_changes_replaces_no_pack(tmp_path, out, mixed, midway, make):
    (kind, source, *flags), change = make(tmp_path / "s")
    flags += ["--shard-size", "2kB", "--workers", 1, "--on-error", "skip", "--overwrite", "--quiet"]
    shutil.copytree(mixed, out)
    midway(change)
    status, _, error = cli("convert", kind, source, out, *flags)
    assert status == 1 and "changed or went away during the conversion" in error
    assert content(mixed).items() <= content(out).items()
    if make is moved_folder:
        (tmp_path / "away").rename(source)
    if make is not unmounted_links:
        assert [cli("convert", kind, source, each, *flags).status for each in (out, tmp_path / "clean")] == [0, 0]
        assert content(out) == content(tmp_path / "clean")


def test_a_log_beside_the_images_may_grow(tmp_path, out, midway):
    yolo(tmp_path / "s")
    put(tmp_path / "s/log.txt", "started")
    midway(lambda: put(tmp_path / "s/log.txt", "started, and going on"))
    convert("detection", tmp_path / "s", out)
    assert len(packtool.Dataset(out)) == 3


@pytest.mark.parametrize("code", [errno.EIO, errno.EMFILE, errno.ENOMEM, errno.ESTALE, errno.EACCES])
@pytest.mark.parametrize("name", ["c.png", "c.txt"])
def test_of_the_errors_of_reading_only_a_forbidden_file_is_skipped(tmp_path, out, monkeypatch, code, name):
    yolo(tmp_path / "s")
    read = Place.read

    def failing(place, start, length):
        if place.name == name:
            raise place.fault(OSError(code, os.strerror(code)))
        return read(place, start, length)

    monkeypatch.setattr(Place, "read", failing)
    status, printed, error = cli("convert", "detection", tmp_path / "s", out, "--on-error", "skip")
    assert status == (0 if code == errno.EACCES else 1) and os.strerror(code) in printed + error


@pytest.mark.parametrize(
    ("kind", "options", "jpeg_decoder"),
    [
        ("PNG", {}, ""),
        ("TIFF", {"compression": "tiff_lzw"}, ""),
        ("JPEG", {"progressive": True}, ""),
        ("JPEG", {}, "opencv"),
    ],
)
@pytest.mark.slow
@linux_only("a limit on memory")
def test_running_out_of_memory_is_no_damaged_image(tmp_path, out, kind, options, jpeg_decoder):
    put(tmp_path / "s/a.png", noise(0))
    put(tmp_path / "s/b.png", encoded(Image.new("RGB", (12_000, 12_000)), kind, **options))
    done = python(
        "-m", "packtool", "convert", "folder", tmp_path / "s", out, "--on-error", "skip", "--workers", 1, "--size", 8,
        check=False, env={"PACKTOOL_JPEG": jpeg_decoder},
        preexec_fn=limited(DATA=400 << 20),
    )  # fmt: skip
    assert done.returncode == 1 and "not enough memory" in done.stderr and not out.exists(), done.stderr


@pytest.mark.parametrize("workers", [1, 3])
def test_large_images_among_small_ones_make_no_large_shard(tmp_path, out, workers, monkeypatch):
    monkeypatch.setattr("packtool.write.convert.runs.MOST_RUN_BYTES", 400_000)
    originals = [noise(number, *((300, 300) if 500 <= number < 520 else (4, 4))) for number in range(1500)]
    write_rec(tmp_path / "a.rec", enumerate(map(encoded, originals)))
    convert("recordio", tmp_path / "a.rec", out, shard_size="1MB", workers=workers)
    sizes = [shard["file"]["bytes"] for shard in json.loads((out / "manifest.json").read_text())["image"]["shards"]]
    assert max(sizes) < 1_260_000 and len(sizes) < 10
    assert all(np.array_equal(*pair) for pair in zip(column(out, "image"), originals, strict=True))
    assert column(out, "label") == list(range(1500))
    whole = content(out)
    flip_bit(next(out.glob("image-*-b-*.npy")), 300)
    convert("recordio", tmp_path / "a.rec", out, repair=True)
    assert content(out) == whole
