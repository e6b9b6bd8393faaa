import csv
import io
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import savemat

import packtool
from tests.making import cli, column, convert, flip_bit, left_out, named_labels, put
from tests.sources.making import refusal, zipped

RGB = np.random.default_rng(0).integers(0, 256, (5, 6, 8, 3), np.uint8)
GRAY = np.random.default_rng(1).integers(0, 256, (5, 6, 6), np.uint8)
LABELS = [3, 0, 1, 1, 2]


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def assert_holds(pack, images, labels=LABELS):
    assert np.array_equal(column(pack, "image"), images if images.ndim == 4 else images[..., None])
    assert column(pack, "label") == list(labels)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_keras_layout(tmp_path, out, save):
    save(source := tmp_path / "mnist.npz", x_train=GRAY, y_train=LABELS, x_test=GRAY[:2], y_test=LABELS[:2], note=[1])
    assert convert("auto", source, out) == "" and left_out(out / "train") == {"array": 1}
    assert_holds(out / "train", GRAY)
    assert_holds(out / "test", GRAY[:2], LABELS[:2])
    assert cli("verify", out, "--source", source).status == 0


def test_the_real_medmnist_file(data, out):
    assert convert("auto", data / "arrays/pneumoniamnist", out) == ""
    with np.load(data / "arrays/pneumoniamnist/pneumoniamnist.npz") as arrays:
        for split in ("train", "val", "test"):
            assert_holds(out / split, arrays[f"{split}_images"], arrays[f"{split}_labels"][:, 0])


@pytest.mark.parametrize(
    "stored",
    [RGB, RGB.transpose(0, 3, 1, 2).copy(), np.asfortranarray(RGB), (RGB / 255).astype(">f4"), RGB.astype(np.int64)],
    ids=["NHWC", "NCHW", "Fortran", "floats in 0..1", "int64"],
)
def test_a_npy_file_with_its_labels_beside_it(tmp_path, out, stored):
    put(tmp_path / "y_train.npy", npy(LABELS))
    assert convert("arrays", put(tmp_path / "X_train.npy", npy(stored)), out) == ""
    assert_holds(out, RGB)


def test_a_folder_or_a_zip_of_files(tmp_path, out):
    files = {
        "train/images.npy": npy(RGB),
        "train/labels.npy": npy(LABELS),
        "val/images.npy": npy(RGB[:1]),
        "val/labels.npy": npy([2]),
    }
    convert("auto", put(tmp_path / "a.zip", zipped(files)), out)
    assert_holds(out / "val", RGB[:1], [2])
    (tmp_path / "k").mkdir()
    np.savez(tmp_path / "k/kmnist-train-imgs.npz", GRAY)
    np.savez(tmp_path / "k/kmnist-train-labels.npz", LABELS)
    for source in (tmp_path / "k", tmp_path / "k/kmnist-train-imgs.npz"):
        convert("arrays", source, tmp_path / "other", overwrite=True)
        assert_holds(tmp_path / "other", GRAY)


def test_options_settle_doubt(tmp_path, out):
    np.savez(source := tmp_path / "a.npz", a=RGB, b=GRAY, one=LABELS, two=list("xyxxz"))
    assert "any of a, b. Pass --images" in refusal("arrays", source, out)
    assert "any of one, two. Pass --labels" in refusal("arrays", source, out, images="b")
    convert("arrays", source, out, images="b", labels="two")
    assert list(named_labels(out).values()) == list("xyxxz") and cli("verify", out, "--source", source).status == 0
    convert("arrays", source, out, images="a", labels=put(tmp_path / "other.npy", npy(LABELS[::-1])), overwrite=True)
    assert_holds(out, RGB, LABELS[::-1])
    assert "there are 5 images" in refusal(
        "arrays", source, tmp_path / "x", images="a", labels=put(tmp_path / "few.npy", npy([1]))
    )


def test_rows_of_pixels(tmp_path, out):
    np.savez(tmp_path / "gray.npz", data=GRAY.reshape(5, -1), target=LABELS)
    convert("arrays", tmp_path / "gray.npz", out)
    assert_holds(out, GRAY)
    square = RGB[:, :, :6]
    np.savez(source := tmp_path / "rgb.npz", x=square.transpose(0, 3, 1, 2).reshape(5, -1), y=LABELS)
    assert "--axes NHWC" in refusal("arrays", source, tmp_path / "other")
    convert("arrays", source, out, axes="NCHW", overwrite=True)
    assert_holds(out, square)


def test_svhns_label_10_is_the_digit_0(tmp_path, out):
    images = np.random.default_rng(0).integers(0, 256, (3, 32, 32, 3), np.uint8)
    for split in ("train", "test", "extra"):
        savemat(put(tmp_path / f"s/{split}_32x32.mat", b""), {"X": images.transpose(1, 2, 3, 0), "y": [[10], [1], [9]]})
    status, printed, error = cli("convert", tmp_path / "s", out, "--duplicates", "keep")
    assert status == 0 and "label 10 is the digit 0" in printed and "warning" not in error
    for split in ("train", "test", "extra"):
        assert_holds(out / split, images, [0, 1, 9])


@pytest.mark.parametrize(
    ("stored", "images", "options"),
    [
        (RGB, RGB, {}),
        (RGB.transpose(1, 2, 3, 0), RGB, {}),
        (GRAY.transpose(1, 2, 0), GRAY, {}),
        (GRAY.transpose(0, 2, 1).reshape(5, -1), GRAY, {}),
        (GRAY.reshape(5, -1).T, GRAY, {"axes": "NHWC"}),
    ],
)
def test_other_matlab_files_keep_their_labels(tmp_path, out, stored, images, options):
    savemat(tmp_path / "a.mat", {"images": stored, "labels": [10, 1, 2, 2, 3], "about": "text"})
    convert("arrays", tmp_path / "a.mat", out, **options)
    assert_holds(out, images, [10, 1, 2, 2, 3])


class Trap:
    def __reduce__(self):
        return pytest.fail, ("it was unpickled",)


def test_nothing_is_unpickled(tmp_path, out):
    traps = np.array([Trap()] * 5)
    assert "pickled objects" in refusal("arrays", put(tmp_path / "a.npy", npy(traps)), out)
    np.savez(tmp_path / "b.npz", x=GRAY, y=traps)
    assert "pickled objects" in refusal("arrays", tmp_path / "b.npz", out)
    np.savez(tmp_path / "c.npz", x=GRAY, y=LABELS, more=traps)
    convert("arrays", tmp_path / "c.npz", out)
    assert_holds(out, GRAY)


def test_damaged_files_are_named(tmp_path, out):
    assert "a.npy is cut off" in refusal("arrays", put(tmp_path / "a.npy", npy(RGB)[:-1]), out)
    np.savez(source := tmp_path / "b.npz", x=RGB)
    flip_bit(source, 400)
    assert "b.npz/x.npy: it fails its CRC" in refusal("arrays", source, out)
    savemat(source := tmp_path / "c.mat", {"x": RGB})
    assert "c.mat is cut off" in refusal("arrays", put(source, source.read_bytes()[:-40]), out)
    assert "Git LFS" in refusal("arrays", put(tmp_path / "d.npz", "version https://git-lfs.github.com/spec/v1"), out)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("shuffle", [None, 0])
def test_a_member_larger_than_a_block_is_read_in_place_and_checked(tmp_path, out, save, shuffle):
    images = np.random.default_rng(0).integers(0, 256, (70, 512, 512), np.uint8)
    save(source := tmp_path / "a.npz", x=images, y=np.arange(70))
    convert("arrays", source, out, shuffle=shuffle)
    assert np.array_equal(np.squeeze(column(out, "image")), images[column(out, "label")])
    flip_bit(source, 9_000_000)
    assert "a.npz/x.npy" in refusal("arrays", source, tmp_path / "other")


def test_the_missing_extra_is_named(tmp_path, out, monkeypatch):
    savemat(tmp_path / "a.mat", {"x": RGB})
    monkeypatch.setitem(sys.modules, "scipy", None)
    assert "packtool's mat extra" in refusal("arrays", tmp_path / "a.mat", out)


def table(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


PIXELS = GRAY.reshape(5, -1).tolist()
HEADINGS = [f"pixel{at}" for at in range(36)]
LABEL_FIRST = [[label, *row] for label, row in zip(LABELS, PIXELS, strict=True)]
LABEL_LAST = [[*row, label] for label, row in zip(LABELS, PIXELS, strict=True)]
TABLES = {
    "Kaggle": table([["label", *HEADINGS], *LABEL_FIRST]),
    "no heading": table(LABEL_FIRST),
    "no heading, label last": table(LABEL_LAST),
    "label last": table([[*HEADINGS, "character"], *LABEL_LAST]),
    "numbered columns": table([range(37), *LABEL_FIRST]),
    "pandas' index": table([["", "label", *range(36)], *([at, *row] for at, row in enumerate(LABEL_FIRST))]),
    "semicolons and a title": "My digits\n\n" + table([["label", *HEADINGS], *LABEL_FIRST], delimiter=";"),
    "units below": table([["label", *HEADINGS], ["digit", *["level"] * 36], *LABEL_FIRST]),
    "sorted as text": table(zip(*sorted(zip(["label", *HEADINGS], *LABEL_FIRST, strict=True)), strict=True)),
    "savetxt": "# " + table([["label", *HEADINGS], *LABEL_FIRST]),
    "quoted": table([["label", *HEADINGS], *LABEL_FIRST], quoting=csv.QUOTE_ALL),
    "floats in 0..1": table(
        [["label", *HEADINGS], *([row[0], *(each / 255 for each in row[1:])] for row in LABEL_FIRST)]
    ),
    "a list in a cell": table([["y", "image"], *([row[0], str(row[1:])] for row in LABEL_FIRST)]),
}


@pytest.mark.parametrize("form", TABLES)
def test_a_csv_of_pixels(tmp_path, out, form):
    assert convert("auto", put(tmp_path / "a.csv", TABLES[form]), out) == ""
    assert_holds(out, GRAY)


def test_the_real_digits(data, out):
    convert("auto", data / "pixel-csv/digit-recognizer", out)
    rows = np.loadtxt(data / "pixel-csv/digit-recognizer/validationsample.csv", np.uint8, delimiter=",", skiprows=1)
    assert_holds(out, rows[:, 1:].reshape(-1, 28, 28), rows[:, 0])


def test_kaggles_zip_of_train_and_test(tmp_path, out):
    files = {
        "train.csv": TABLES["Kaggle"],
        "test.csv": table([HEADINGS, *PIXELS]),
        "sample_submission.csv": "Id,Label\n1,0",
    }
    convert("auto", put(tmp_path / "digit-recognizer.zip", zipped(files)), out)
    assert_holds(out / "train", GRAY)
    assert packtool.Dataset(out / "test").classes == [] and len(packtool.Dataset(out / "test")) == 5


def test_fer2013s_usage_makes_splits(tmp_path, out):
    usages = ["Training", "PublicTest", "Training", "PrivateTest", "Training"]
    rows = [[label, " ".join(map(str, row)), usage] for label, row, usage in zip(LABELS, PIXELS, usages, strict=True)]
    assert convert("arrays", put(tmp_path / "fer2013.csv", table([["emotion", "pixels", "Usage"], *rows])), out) == ""
    assert_holds(out / "training", GRAY[::2], LABELS[::2])
    assert_holds(out / "privatetest", GRAY[3:4], LABELS[3:4])
    assert cli("verify", out, "--source", tmp_path / "fer2013.csv").status == 0


def test_a_blank_label_is_none_and_a_word_among_numbers_is_noted(tmp_path, out):
    source = put(tmp_path / "a.csv", TABLES["Kaggle"] + table([["#DIV/0!", *PIXELS[0]], ["NaN", *PIXELS[0]]]))
    assert "2 images without a label" in convert("arrays", source, out) and column(out, "label") == [*LABELS, -1, -1]
    put(source, TABLES["Kaggle"] + table([["about 3", *PIXELS[0]]]))
    assert "not numbers (about 3)" in convert("arrays", source, out, overwrite=True)


def test_a_label_that_could_be_first_or_last(tmp_path, out):
    source = put(tmp_path / "a.csv", table([[label, *row[:-1], at] for at, (label, *row) in enumerate(LABEL_FIRST)]))
    assert "--label-column 1 or 37" in refusal("arrays", source, out)
    convert("arrays", source, out, label_column="1")
    assert column(out, "label") == LABELS


@pytest.mark.parametrize(
    ("row", "cause"), [(LABEL_FIRST[0][:20], "has 20 cells"), ([1, "x", *PIXELS[0][1:]], "'x', which is no number")]
)
def test_a_bad_line_is_named_or_skipped(tmp_path, out, row, cause):
    source = put(tmp_path / "a.csv", TABLES["Kaggle"] + table([row]))
    error = refusal("arrays", source, out)
    assert "a.csv, record 5" in error and "line 7 " in error and cause in error
    convert("arrays", source, out, on_error="skip")
    assert_holds(out, GRAY)


@settings(max_examples=120)
@given(
    form=st.sampled_from(list(TABLES)),
    at=st.integers(0, 900),
    cut=st.integers(0, 30),
    text=st.text('0123456789,;"\n .-e', max_size=4),
)
def test_a_damaged_table_never_ends_in_a_traceback(tmp_path_factory, form, at, cut, text):
    folder = tmp_path_factory.mktemp("any")
    source = put(folder / "a.csv", TABLES[form][:at] + text + TABLES[form][at + cut :])
    assert cli("convert", "arrays", source, folder / "out", "--quiet").status in (0, 1)


def test_a_file_that_only_has_that_form_is_a_warning(tmp_path, out):
    savemat(source := tmp_path / "food.mat", {"X": np.zeros((32, 32, 3, 2), np.uint8), "y": [[10], [1]]})
    assert "--labels y" in convert("arrays", source, out)
    assert convert("arrays", source, out, labels="y", overwrite=True) == "" and column(out, "label") == [10, 1]


@pytest.mark.parametrize("text", ["3\n0\n1\n1\n2", "Label\r\n3\r\n0\r\n1\r\n1\r\n2\r\n"])
def test_labels_in_a_text_file(tmp_path, out, text):
    labels = put(put(tmp_path / "s/images.npy", npy(RGB)).with_name("Labels.csv"), text)
    assert "--labels" in convert("arrays", tmp_path / "s", out)
    convert("arrays", tmp_path / "s", out, labels=labels, overwrite=True)
    assert_holds(out, RGB)


def test_one_image_is_not_taken_for_many(tmp_path, out):
    assert "of one image" in refusal("arrays", put(tmp_path / "a.npy", npy(RGB[0])), out)


def test_emnists_csv_is_turned_upright(tmp_path, out):
    image = np.random.default_rng(0).integers(100, 256, (28, 28))
    convert("arrays", put(tmp_path / "emnist-letters-train.csv", table([[1, *image.T.ravel()]])), out)
    assert_holds(out, image[None], [1])
