"""Bands from arrays, Python and labelled sets, and through each way of running a conversion."""

import json
import re

import h5py
import numpy as np
import pytest
from PIL import Image

import packtool
from packtool.write.convert import processes
from tests.bands.making import batches, cube, resized, standardised, stored, tiff, tiffs
from tests.making import cli, column, content, convert, flip_bit, noise, put

IMAGES = np.stack([cube(seed) for seed in range(6)])
OPTIONS = {"color": "all", "dtype": "uint16", "shard_size": "12kB"}


def saved(path, images):
    labels = np.arange(len(images))
    if path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.update(images=images, labels=labels)
    elif path.suffix == ".npz":
        np.savez_compressed(path, images=images, labels=labels)
    else:
        np.save(path, images)
    return "hdf5" if path.suffix == ".h5" else "arrays", path


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.h5"])
@pytest.mark.parametrize("images", [IMAGES, IMAGES.transpose(0, 3, 1, 2), IMAGES.astype(">u2")])
def test_arrays(tmp_path, out, name, images):
    convert(*saved(tmp_path / name, images), out, color="all")
    assert np.array_equal(stored(out), IMAGES) and np.allclose(batches(out), standardised(IMAGES), atol=1e-4)


@pytest.mark.parametrize(
    ("shape", "flags", "outcome"),
    [
        ((16, 16, 64), "--color all", (16, 16, 64)),
        ((64, 16, 16), "--color all", (16, 16, 64)),
        ((13, 80, 20), "--color all --axes NCHW", (80, 20, 13)),
        ((40, 70, 90), "--color all", (70, 90, 40)),
        ((8, 9), "--color all", (8, 9, 1)),
        ((12, 14, 16), "--color all", "Pass --axes"),
        ((16, 16, 65), "--color all", "at most 64"),
        ((65, 16, 16), "--color all", "at most 64"),
        ((16, 16, 12), "", "With --color all"),
    ],
)
def test_the_axis_of_the_bands(tmp_path, out, shape, flags, outcome):
    done = cli("convert", *saved(tmp_path / "a.npz", np.ones((2, *shape), np.uint16)), out, *flags.split())
    assert outcome in done.err and done.status == 1 if isinstance(outcome, str) else stored(out).shape[1:] == outcome


def test_normalised_arrays_of_many_bands_are_kept(tmp_path, out):
    images = standardised(IMAGES).astype(np.float32)
    convert(*saved(tmp_path / "a.npz", images), out, color="all", input_range="normalized")
    assert np.array_equal(batches(out), images)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_python_dataset_also_with_like(tmp_path, out, workers):
    convert("dataset", [(image.transpose(2, 0, 1), 0) for image in IMAGES], out, color="all", workers=workers)
    convert("dataset", [(image // 2, 0) for image in IMAGES], tmp_path / "val", like=out, workers=workers)
    assert np.array_equal(stored(out), IMAGES)
    assert np.allclose(batches(tmp_path / "val"), standardised(IMAGES // 2, IMAGES), atol=1e-4)


@pytest.mark.parametrize("form", [np.array, tiff, lambda image: image.transpose(2, 0, 1)])
def test_a_writer_measures_as_it_goes(out, form):
    with packtool.Writer(out, **OPTIONS) as writer:
        for image in IMAGES:
            writer.add(form(image))
        with pytest.raises(packtool.PacktoolError, match="4 bands"):
            writer.add(form(cube(0, 4)))
    assert np.array_equal(stored(out), IMAGES) and np.allclose(batches(out), standardised(IMAGES), atol=1e-4)


@pytest.mark.parametrize("image", [noise(0, channels=4), cube(0, 1)[:, :, 0], cube(0, 1, "int32")[:, :, 0]])
def test_a_writer_keeps_a_pillow_images_values(out, image):
    with packtool.Writer(out, **OPTIONS) as writer:
        writer.add(Image.fromarray(image))
    assert np.array_equal(stored(out)[0], np.atleast_3d(image))


def test_a_writer_leaves_room_for_negative_values_to_come(out):
    images = [cube(0, dtype="int16"), cube(1, dtype="int16", low=-500)]
    with packtool.Writer(out, **OPTIONS) as writer:
        for image in images:
            writer.add(image)
    assert np.array_equal(stored(out), images)


def test_a_writer_of_floats_needs_statistics(out):
    image = cube(0, dtype="float32")
    image[0, 0] = np.nan
    with pytest.raises(packtool.PacktoolError, match="give mean and std"), packtool.Writer(out, color="all") as writer:
        writer.add(image)
    with packtool.Writer(out, color="all", mean=3000, std=2000) as writer:
        writer.add(image)
    assert np.allclose(batches(out), [np.nan_to_num((image - 3000) / 2000)], atol=1e-5)


def test_a_yolo_set_of_many_bands(tmp_path, out):
    put(tmp_path / "in/data.yaml", "train: images/train\nchannels: 5\nnames: [crop]\n")
    tiffs(tmp_path / "in/images/train", IMAGES[:1].transpose(0, 3, 1, 2), planarconfig=None)
    put(tmp_path / "in/labels/train/000.txt", "0 0.5 0.5 0.5 0.5\n")
    assert "--color all" in cli("convert", "detection", tmp_path / "in", out).err
    convert("detection", tmp_path / "in", out, color="all")
    assert np.array_equal(stored(out), IMAGES[:1]) and column(out, "boxes") == [[[7, 5, 21, 15]]]


def test_bands_with_masks(tmp_path, out):
    mask = np.zeros((20, 28), np.uint8)
    mask[4:12, 6:20], mask[14:, :8] = 1, 2
    tiffs(tmp_path / "in/images", IMAGES[:1])
    put(tmp_path / "in/masks/000.png", mask)
    convert("segmentation", tmp_path / "in", out, size=(10, 14), **OPTIONS)
    ((images, masks),) = packtool.Reader(out, 1)
    assert np.allclose(images.transpose(0, 2, 3, 1), standardised([resized(IMAGES[0], 10, 14)], IMAGES[:1]), atol=2e-3)
    assert np.array_equal(masks[0], Image.fromarray(mask).resize((14, 10), Image.Resampling.NEAREST))


def test_a_mask_value_that_nobody_has_explained_stops(tmp_path, out):
    mask = np.zeros((20, 28), np.int16)
    mask[:5], mask[10:] = -1, 1
    with pytest.raises(packtool.PacktoolError, match="ignore_index="), packtool.Writer(out, **OPTIONS) as writer:
        writer.add(IMAGES[0], mask=mask)
    for pack, options in ((out, {**OPTIONS, "ignore_index": -1}), (tmp_path / "val", {"like": out})):
        with packtool.Writer(pack, **options) as writer:
            writer.add(IMAGES[0], mask=mask)
        assert column(pack, "mask") == [mask.tolist()]


@pytest.fixture
def folder(tmp_path):
    images = IMAGES.copy()
    images[:, :4] = 0
    return tiffs(tmp_path / "in", images, nodata=0)


@pytest.mark.parametrize("dtype", ["uint16", "float16"])
def test_processes_give_the_bytes_of_threads(folder, tmp_path, out, monkeypatch, dtype):
    options = OPTIONS | {"dtype": dtype, "resize": 18}
    convert("folder", folder, tmp_path / "threads", workers=1, **options)
    monkeypatch.setattr(processes, "THREADS_PER_PROCESS", 1)
    convert("folder", folder, out, workers=2, **options)
    assert content(out) == content(tmp_path / "threads") and len(list(out.glob("image-0000*"))) > 1


@pytest.mark.parametrize(("dtype", "keeps_shards"), [("uint16", True), ("float32", False)])
def test_a_stopped_conversion_resumes(folder, tmp_path, out, dtype, keeps_shards):
    """The mended file changes the statistics, which only a float pack's shards depend on."""
    options, last = OPTIONS | {"dtype": dtype, "workers": 1}, (folder / "005.tif").read_bytes()
    convert("folder", folder, tmp_path / "clean", **options)
    put(folder / "005.tif", last[:900])
    with pytest.raises(packtool.PacktoolError, match=r"005\.tif"):
        convert("folder", folder, out, **options)
    finished = {path: path.stat().st_mtime_ns for path in out.glob("image-*.npy")}
    put(folder / "005.tif", last)
    said = convert("folder", folder, out, **options)
    assert finished and content(out) == content(tmp_path / "clean") and ("changed" not in said) == keeps_shards
    assert all(path.exists() and path.stat().st_mtime_ns == time for path, time in finished.items()) == keeps_shards


@pytest.mark.parametrize("kind", ["folder", "arrays"])
def test_repair_needs_no_flags(folder, tmp_path, out, kind):
    source = folder if kind == "folder" else saved(tmp_path / "a.npz", IMAGES)[1]
    convert(kind, source, out, input_range="0-10000", nodata=0, **OPTIONS)
    before = content(out)
    flip_bit(next(out.glob("image-00001-*")), 300)
    convert(kind, source, out, repair=True)
    assert content(out) == before


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "float16"])
def test_an_exported_pack_converts_to_the_same_batches(folder, tmp_path, out, dtype):
    convert("folder", folder, out, color="all", dtype=dtype, input_range="0-10000")
    assert cli("export", "hdf5", out, tmp_path / "a.h5").status == 0
    convert("hdf5", tmp_path / "a.h5", tmp_path / "again")
    assert np.array_equal(batches(tmp_path / "again"), batches(out))


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_a_dry_run_tells_the_size(folder, out, dtype):
    flags = (
        "convert",
        "folder",
        folder,
        out,
        "--color",
        "all",
        "--dtype",
        dtype,
        "--size",
        "100",
        "--input-range",
        "0-10000",
    )
    done = cli(*flags, "--dry-run")
    assert done.status == 0 and not out.exists() and "jpeg" not in done.out + done.err
    told = int(re.search(r"\(([\d,]+) bytes\)", done.out + done.err)[1].replace(",", ""))
    assert cli(*flags).status == 0 and told == pytest.approx(sum(map(len, content(out).values())), rel=0.02)


def test_only_a_pack_that_needs_bands_says_so(folder, tmp_path, out):
    convert("folder", folder, out, color="all")
    assert "bands" in json.loads((out / "manifest.json").read_text())["needs"]
    convert("folder", put(tmp_path / "rgb/a.png", noise(0)).parent, out, color="all", overwrite=True)
    assert json.loads((out / "manifest.json").read_text())["needs"] == ["field-kinds"]


@pytest.mark.parametrize("options", [{"color": "all"}, {"dtype": "uint16", "color": "gray"}])
def test_appended_images_are_treated_as_the_packs_were(tmp_path, out, options):
    images = IMAGES if options["color"] == "all" else IMAGES[..., :1]
    convert("folder", tiffs(tmp_path / "in", images[:4]), out, **options)
    convert("folder", tiffs(tmp_path / "in", images), out, append=True)
    assert np.allclose(batches(out), standardised(images, images[:4]), atol=1e-4)
