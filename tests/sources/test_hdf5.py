import shutil

import h5py
import numpy as np
import pytest

import packtool
from tests.making import MEAN, STD, cli, column, convert, flip_bit, left_out, named_labels, noise, normalised, python
from tests.sources.making import refusal

IMAGES, LABELS = np.stack([noise(seed) for seed in range(20)]), np.arange(20) % 4


@pytest.fixture
def write(tmp_path):
    def run(options=None, **datasets):
        with h5py.File(tmp_path / "a.h5", "w") as file:
            for key, values in datasets.items():
                file.create_dataset(key, data=values, **(options or {} if np.ndim(values) > 2 else {}))
        return tmp_path / "a.h5"

    return run


def batch(pack, **options):
    return next(iter(packtool.Reader(pack, 100, **options)))


@pytest.mark.parametrize("axes", ["NHWC", "NCHW", "NHW"])
@pytest.mark.parametrize("storage", [{}, {"chunks": True, "compression": "gzip"}, {"compression": "lzf"}])
def test_every_layout_and_storage_gives_the_pixels(write, out, axes, storage, monkeypatch):
    monkeypatch.setattr("packtool.sources.formats.hdf5.BLOCK_BYTES", 2000)
    stored = {"NHWC": IMAGES, "NCHW": IMAGES.transpose(0, 3, 1, 2), "NHW": IMAGES[..., 0]}[axes]
    convert("hdf5", write(storage, x=stored, y=LABELS[:, None]), out)
    assert np.array_equal(column(out, "image"), IMAGES[..., :1] if axes == "NHW" else IMAGES)
    assert column(out, "label") == LABELS.tolist()


@pytest.mark.parametrize("dtype", [None, "uint8", "float32"])
@pytest.mark.parametrize(
    "stored",
    [IMAGES / 255, (IMAGES / 255).astype("f2"), IMAGES.astype("f4"), IMAGES.astype(">i4"), IMAGES.astype("u2") * 257],
)
def test_values_of_any_range_are_scaled_once(write, out, stored, dtype):
    convert("hdf5", write(images=stored), out, dtype=dtype)
    assert np.abs(batch(out)[0] - normalised(IMAGES)).max() < (2e-3 if stored.dtype == "f2" else 1e-5)


def test_fine_floats_are_not_rounded_to_levels(write, out):
    values = np.random.default_rng(0).random((5, 8, 8), np.float32)
    convert("hdf5", write(images=values), out)
    assert np.array_equal(batch(out)[0][:, 0], values)
    assert "in 0..1 already" in cli("inspect", out).out


@pytest.mark.parametrize("statistics", [{}, {"normalize": "imagenet"}])
def test_normalised_input_is_kept_as_it_is(write, out, statistics):
    values = normalised(IMAGES).astype(np.float32)
    convert("hdf5", write(images=values), out, **statistics)
    assert np.array_equal(batch(out)[0], values) and "normalised already" in cli("inspect", out).out
    assert packtool.Dataset(out, normalized=True).mean == (tuple(MEAN) if statistics else None)
    with pytest.raises(packtool.PacktoolError, match="second time"):
        batch(out, normalize=(MEAN, STD))


def test_a_doubtful_range_names_the_option_that_settles_it(write, out):
    source = write(images=(IMAGES % 9).astype(np.float32))
    with pytest.raises(packtool.PacktoolError, match=r"from 0 to 8 .*--input-range"):
        convert("hdf5", source, out)
    with pytest.raises(packtool.PacktoolError, match=r"images\[0\]: .*outside the input range 0-1"):
        convert("hdf5", source, out, input_range="0-1")
    convert("hdf5", source, out, input_range="0-255")
    assert np.array_equal(column(out, "image"), IMAGES % 9)


@pytest.mark.parametrize(
    ("datasets", "message", "options"),
    [
        ({"a": IMAGES, "b": IMAGES // 2}, "--images", {"images": "a"}),
        ({"a": IMAGES, "p": LABELS, "q": LABELS}, "--labels", {"labels": "/p"}),
        ({"a": IMAGES[:, :3]}, "--axes", {"axes": "NHWC"}),
        ({"a": IMAGES, "labels": LABELS[:-1], "p": LABELS}, "shape .19,., and there are 20 images", {"labels": "p"}),
    ],
)
def test_doubt_is_an_error_that_an_option_settles(write, out, datasets, message, options):
    with pytest.raises(packtool.PacktoolError, match=message):
        convert("hdf5", write(**datasets), out)
    convert("hdf5", write(**datasets), out, **options)
    assert np.array_equal(column(out, "image"), datasets["a"])


def test_splits_and_names_are_found(write, out):
    names = np.array([b"dog", b"cat"] * 10)
    convert("hdf5", write(**{"train/x": IMAGES, "train/y": names, "X_test": IMAGES[:1], "y_test": names[:1]}), out)
    assert named_labels(out / "test") == {"0": "dog"} and column(out / "test", "label") == [1]


def test_a_cut_off_file_is_refused(write, out):
    source = write(images=IMAGES)
    source.write_bytes(source.read_bytes()[:6000])
    with pytest.raises(packtool.PacktoolError, match=r"a\.h5 is cut off"):
        convert("hdf5", source, out)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"crop": 32},
        {"dtype": "float32"},
        {"crop": 32, "dtype": "float16", "normalize": "measured"},
        {"color": "gray"},
    ],
)
def test_an_export_comes_back_as_the_same_samples(pictures, tmp_path, out, options):
    convert("imagenet", pictures, tmp_path / "first", resize=32, **options)
    assert cli("export", "hdf5", tmp_path / "first", tmp_path / "a.h5").status == 0
    convert("hdf5", tmp_path / "a.h5", out)
    for one, other in zip(
        *(batch(pack, fields=["image", "label", "name"]) for pack in (tmp_path / "first", out)), strict=True
    ):
        assert np.array_equal(one, other)
    assert named_labels(out) == named_labels(tmp_path / "first")


def test_an_export_is_plain_hdf5_and_replaces_nothing_unasked(numbered, tmp_path):
    assert cli("export", "hdf5", numbered, tmp_path / "a.h5").status == 0
    with h5py.File(tmp_path / "a.h5") as file:
        assert np.array_equal(file["images"], column(numbered, "image")) and file["labels"][13] == 3
    assert "--overwrite" in cli("export", "hdf5", numbered, tmp_path / "a.h5").err


def test_an_export_keeps_boxes_and_extra_fields(tmp_path, out):
    with packtool.Writer(tmp_path / "first") as writer:
        for count in (2, 0, 1):
            writer.add(
                noise(count), ["é"] * count, boxes=[[1, 2, 5, 6]] * count, note="猫" * count, grid=np.ones((2, count))
            )
    cli("export", "hdf5", tmp_path / "first", tmp_path / "a.h5")
    convert("hdf5", tmp_path / "a.h5", out)
    for name in ("boxes", "label", "note", "grid", "name"):
        assert column(out, name) == column(tmp_path / "first", name)
    assert len(batch(out)) == 3


def test_only_what_could_be_labels_is_taken_for_them(write, out):
    names = np.array([b"a", b"b", b"c", b"d"])[LABELS]
    assert "so its pack has none" in convert("hdf5", write(images=IMAGES, ids=np.arange(20)), out)
    assert "classes is taken as the labels" in convert(
        "hdf5", write(images=IMAGES, classes=LABELS), out, overwrite=True
    )
    convert(
        "hdf5", write(trainX=IMAGES, trainY=LABELS, testX=IMAGES, ytest=LABELS, label_names=names), out, overwrite=True
    )
    assert column(out / "test", "label") == LABELS.tolist() and packtool.Dataset(out / "test").classes == list("0123")


def test_matlabs_axes_are_put_back(write, out):
    source = write(images=IMAGES.transpose(0, 3, 2, 1), labels=np.eye(4)[LABELS].T)
    with h5py.File(source, "r+") as file:
        file["images"].attrs["MATLAB_class"] = b"uint8"
    convert("hdf5", source, out)
    assert np.array_equal(column(out, "image"), IMAGES) and np.array_equal(column(out, "label"), np.eye(4)[LABELS])


@pytest.fixture
def virtual(tmp_path):
    """Two files of 10 images each, behind one dataset."""
    layout = h5py.VirtualLayout(IMAGES.shape, "u1")
    for part in range(2):
        with h5py.File(tmp_path / f"part{part}.h5", "w") as file:
            file["data"] = IMAGES[10 * part : 10 * part + 10]
        layout[10 * part : 10 * part + 10] = h5py.VirtualSource(f"part{part}.h5", "data", IMAGES[:10].shape)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_virtual_dataset("images", layout)
    return tmp_path / "a.h5"


def test_a_virtual_dataset_is_read_from_its_parts(virtual, out):
    assert convert("hdf5", virtual, out) == "" and np.array_equal(column(out, "image"), IMAGES)


@pytest.mark.parametrize(("loss", "message"), [("file", r"part1\.h5 is missing"), ("dataset", r"part1\.h5 lacks")])
def test_a_virtual_dataset_without_a_part_is_refused(virtual, tmp_path, out, loss, message):
    (tmp_path / "part1.h5").unlink()
    if loss == "dataset":
        h5py.File(tmp_path / "part1.h5", "w").close()
    with pytest.raises(packtool.PacktoolError, match=message):
        convert("hdf5", virtual, out, on_error="skip")


def test_rows_that_were_never_filled_are_named(tmp_path, out):
    layout = h5py.VirtualLayout(IMAGES.shape, "u1")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("half", IMAGES.shape, "u1", chunks=(1, *IMAGES.shape[1:]))[:10] = IMAGES[:10]
        file["full"] = IMAGES
        layout[:10] = h5py.VirtualSource(".", "full", IMAGES.shape)[:10]
        file.create_virtual_dataset("gaps", layout)
    with pytest.raises(packtool.PacktoolError, match="nothing is mapped to its row 10"):
        convert("hdf5", tmp_path / "a.h5", out, images="gaps")
    assert "10 of its 20 chunks were never written" in refusal("hdf5", tmp_path / "a.h5", out, images="half")


def test_a_filter_plugin_is_loaded_or_asked_for(write, tmp_path, out):
    source = write(dict(pytest.importorskip("hdf5plugin").Zstd()), images=IMAGES)
    python("-m", "packtool", "convert", "hdf5", source, out)
    assert np.array_equal(column(out, "image"), IMAGES)
    hidden = "import sys; sys.modules['hdf5plugin'] = None; from packtool.cli.main import main; main()"
    error = python("-c", hidden, "convert", "hdf5", source, tmp_path / "other", check=False).stderr
    assert "filter 32015" in error and "hdf5plugin extra" in error and "damaged" not in error


def test_unused_datasets_and_a_fourth_band_are_named(write, out):
    source = write(images=np.stack([noise(0, channels=4)] * 2), labels=[0, 1], boxes=np.ones((2, 4)))
    assert "boxes may hold" in refusal("hdf5", source, out)
    assert "further bands" in refusal("hdf5", source, out, labels="labels")
    convert("hdf5", source, out, labels="labels", color="rgb")
    assert left_out(out) == {"dataset": 1, "bands beside gray or RGB": 2}


def test_twelve_bits_in_an_array_need_their_range_in_a_float_pack(write, out):
    values = np.arange(4096, dtype="u2").reshape(1, 64, 64)
    source = write(images=values)
    assert "--input-range 0-4095" in refusal("hdf5", source, out, dtype="float32")
    assert convert("hdf5", source, out, dtype="float32", input_range="0-4095", overwrite=True) == ""
    assert np.allclose(batch(out)[0][:, 0], values / 4095, atol=1e-7)


def test_an_export_refuses_a_damaged_pack(numbered, tmp_path):
    for number, file in enumerate(numbered.glob("*.npy")):
        copy = shutil.copytree(numbered, tmp_path / str(number))
        flip_bit(copy / file.name, -1)
        status, _, error = cli("export", "hdf5", copy, tmp_path / "a.h5")
        assert status == 1 and file.name in error and not list(tmp_path.glob("a.h5*"))


def test_gaps_between_mapped_rows_and_a_cut_off_raw_file_are_refused(tmp_path, out):
    layout, raw = h5py.VirtualLayout((5, *IMAGES.shape[1:]), "u1"), tmp_path / "raw.bin"
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("raw", data=IMAGES[:3], external=[(str(raw), 0, IMAGES[:3].nbytes)])
        layout[::2] = h5py.VirtualSource(".", "raw", IMAGES[:3].shape)
        file.create_virtual_dataset("gaps", layout)
    assert "nothing is mapped to its row 1" in cli("convert", "hdf5", tmp_path / "a.h5", out, "--images", "gaps").err
    raw.write_bytes(raw.read_bytes()[:-1])
    assert "raw.bin, and that is cut off" in cli("convert", "hdf5", tmp_path / "a.h5", out, "--images", "raw").err


def test_a_label_past_the_classes_is_a_clear_error(write, out):
    with pytest.raises(packtool.PacktoolError, match="If labels count from 1"):
        convert("hdf5", write(images=IMAGES[:2], labels=[1, 2]), out, classes=["a", "b"])


@pytest.mark.parametrize(
    ("axes", "channels", "order"), [(None, 1, (0, 1, 2, 3)), ("NHWC", 3, (0, 1, 2, 3)), ("NCHW", 3, (0, 3, 1, 2))]
)
def test_a_row_may_be_a_square_image(write, out, axes, channels, order):
    images = np.stack([noise(seed, 16, 16)[..., :channels] for seed in range(20)])
    convert("hdf5", write(data=images.transpose(order).reshape(20, -1), target=LABELS), out, axes=axes)
    assert np.array_equal(column(out, "image"), images) and column(out, "label") == LABELS.tolist()


def test_rows_of_no_square_are_refused_with_their_shape(write, out):
    assert "data (20, 2420)" in refusal("hdf5", write(data=np.ones((20, 2420)), target=LABELS), out)
