"""A table's column of splits is a declaration."""

import pytest

import packtool
from tests.making import cli, content, convert, named_labels, names_by_split, noise, put

TWO = {"train": ["0.png", "1.png", "2.png"], "val": ["3.png"]}
THREE = {"train": ["0.png", "1.png"], "test": ["2.png"], "val": ["3.png"]}
ONE = {"": ["0.png", "1.png", "2.png", "3.png"]}


@pytest.fixture
def source(tmp_path):
    for number in range(4):
        put(tmp_path / f"s/images/{number}.png", noise(number))
    return tmp_path / "s"


def table(path, headings, cells):
    rows = (f"{at}.png,{'ab'[at % 2]},{cell}\n" for at, cell in enumerate(cells.split()))
    return put(path, (f"file,label,{headings}\n" if headings else "") + "".join(rows))


@pytest.mark.parametrize(
    ("headings", "cells", "expected"),
    [
        ("split", "train Train train VAL", TWO),
        ("Data Set", "train train test val", THREE),
        ("kept for", "train train test val", THREE),
        ("", "train train train val", TWO),
        ("split", "fit fit fit holdout", {"fit": TWO["train"], "holdout": TWO["val"]}),
        ("is_valid", "False False False True", TWO),
        ("isVal", "0 0 0 1", TWO),
        ("is_validation", "no no no YES", TWO),
        ("is_training_image", "1 1 1 0", {"train": TWO["train"], "test": TWO["val"]}),
        ("is_training_img", "1 1 1 0", {"train": TWO["train"], "test": TWO["val"]}),
        ("is_eval", "0 0 0 1", {"train": TWO["train"], "eval": TWO["val"]}),
        ("mode", "trainval trainval trainval test", {"trainval": TWO["train"], "test": TWO["val"]}),
        ("set", "train train train val_seen", {"train": TWO["train"], "val_seen": TWO["val"]}),
        ("set", "trn trn trn tst", {"trn": TWO["train"], "tst": TWO["val"]}),
        ("is_test,is_valid", "0,0 0,0 1,0 0,1", THREE),
        ("is_valid", '"" "" "" x', TWO),
        ("holdout", "False False False True", {"train": TWO["train"], "holdout": TWO["val"]}),
        ("ml_use", "train train train validate", {"train": TWO["train"], "validate": TWO["val"]}),
        ("split", "training train Training val", TWO),
        ("split", "train train train train", ONE),
        ("fold", "0 1 0 1", ONE),
        ("mode", "train bus car train", ONE),
        ("test", "blood urine blood blood", ONE),
    ],
)
@pytest.mark.parametrize("is_named", [True, False])
def test_it_makes_the_splits_with_no_flag(source, out, headings, cells, expected, is_named):
    file = table(source / "labels.csv", headings, cells)
    flags = ["--labels", file] if is_named else []
    assert cli("convert", source, out, *flags).status == 0 and names_by_split(out) == expected
    assert expected == ONE or named_labels(out / list(expected)[-1]) == {"3.png": "b"}
    whole = content(out)
    next(out.rglob("image-00000-*")).unlink()
    assert cli("convert", source, out, "--repair", *flags).status == 0 and content(out) == whole
    assert cli("verify", out, "--source", source, *flags).status == 0


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("split", "0 0 1 2"), ("test", "0 0 0 1"), ("split,is_valid", "train,0 train,0 train,1 test,0"),
        ("train_test", "1 1 0 0"), ("split", "train NA train val"), ("is_valid", "0 0 1 maybe"),
        ("is_test,is_valid", "0,0 0,0 1,1 0,1"), ("split_id", "0 0 1 2"),
    ],
)  # fmt: skip
def test_a_doubt_stops_it(source, tmp_path, out, headings, cells):
    words = "convert", source, out, "--labels", table(tmp_path / "a.csv", headings, cells)
    assert (done := cli(*words)).status == 1 and "--split-column none" in done.err and not out.exists()
    assert cli(*words, "--split-column", "none").status == 0 and names_by_split(out) == ONE


def test_one_that_shows_only_late_in_a_long_table_counts(source, tmp_path, out):
    rows = "file,label,split\n" + "0.png,a,train\n" * 2500 + "1.png,b,train\n2.png,a,train\n3.png,b,val\n"
    convert("folder", source, out, labels=put(tmp_path / "a.csv", rows))
    assert names_by_split(out) == TWO


def test_a_class_called_train_is_no_split(source, tmp_path, out):
    rows = "file,bus,train\n0.png,0,1\n1.png,1,0\n2.png,1,1\n3.png,0,0\n"
    convert("folder", source, out, labels=put(tmp_path / "a.csv", rows))
    assert packtool.Dataset(out).classes == ["bus", "train"]


def test_a_folder_that_the_table_does_not_list_is_a_split_of_its_own(source, tmp_path, out):
    (source / "images").rename(source / "train")
    put(source / "test/9.png", noise(9))
    convert("folder", source, out, labels=table(tmp_path / "a.csv", "is_valid", "0 0 0 1"))
    assert names_by_split(out) == TWO | {"test": ["9.png"]}


def test_a_sample_that_the_table_moves_to_another_split_is_moved(source, tmp_path, out):
    convert("folder", source, out, labels=table(tmp_path / "a.csv", "is_valid", "0 0 0 1"))
    words = "convert", source, out, "--append", "--labels", table(tmp_path / "a.csv", "is_valid", "0 0 1 1")
    assert "--changed" in cli(*words).err and cli(*words, "--changed", "replace").status == 0
    assert names_by_split(out) == {"train": ["0.png", "1.png"], "val": ["3.png", "2.png"]}


def test_samples_that_cannot_be_parted_by_their_column_stop_it(out):
    samples = [{"image": noise(at), "label": 0, "split": split} for at, split in enumerate(["train", "val"])]
    with pytest.raises(packtool.PacktoolError, match="--split-column none"):
        convert("dataset", samples, out, workers=1)
    convert("dataset", samples, out, workers=1, split_column="none")
    assert packtool.Dataset(out).column("split").tolist() == ["train", "val"]


def test_a_mistyped_split_gets_no_pack_of_its_own(source, tmp_path, out):
    done = cli("convert", source, out, "--labels", table(tmp_path / "a.csv", "split", "train trian train val"))
    assert done.status == 1 and "both train and trian" in done.err


def test_a_file_is_known_by_its_name_in_whichever_split_it_was(source, tmp_path, out):
    convert("folder", source, out, labels=table(tmp_path / "a.csv", "split", "train train val val"))
    put(source / "images/1.png", noise(9))
    words = "convert", source, out, "--append", "--labels", table(tmp_path / "a.csv", "is_test", "0 1 1 0")
    told = cli(*words).err
    assert "test/1.png was train/1.png" in told and "test/2.png was val/2.png" in told
    table(tmp_path / "a.csv", "split", "train test test val")
    assert cli(*words, "--changed", "replace").status == 0
    assert names_by_split(out) == {"train": ["0.png"], "val": ["3.png"], "test": ["1.png", "2.png"]}
