import h5py
import numpy as np
import pytest

import packtool
from tests.making import MEAN, STD, cli, column, convert, named_labels, noise, normalised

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
    monkeypatch.setattr("packtool.sources.hdf5.BLOCK_BYTES", 2000)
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
