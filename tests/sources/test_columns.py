"""A table's other columns."""

import math

import pytest

import packtool
from tests.making import cli, column, content, convert, left_out, named_labels, names_by_split, noise, put

TABLE = """file,patient_id,label,age,fold,split
0.png,007,cat,31,0,train
1.png,007,dog,NA,1,Train
2.png,12,cat,45.5,0,val
3.png,13,dog,,1,test
"""


@pytest.fixture
def source(tmp_path):
    for number in range(4):
        put(tmp_path / f"images/{number}.png", noise(number))
    return tmp_path / "images"


def fields_of(pack):
    return set(packtool.Dataset(pack)._pack.manifest.fields) - {"name", "label"}


def test_they_become_fields_of_their_own_types(source, tmp_path, out):
    warned = convert("folder", source, out, labels=put(tmp_path / "a.csv", TABLE), split_column="none")
    assert column(out, "patient_id") == ["007", "007", "12", "13"] and column(out, "fold") == [0, 1, 0, 1]
    assert [None if math.isnan(age) else age for age in column(out, "age")] == [31, None, 45.5, None]
    assert left_out(out) == {} and not warned and len(packtool.Dataset(out)[0]) == 2
    assert cli("verify", out, "--source", source, "--labels", tmp_path / "a.csv").status == 0


@pytest.mark.parametrize(("columns", "kept"), [("none", set()), ("Age,2", {"age", "patient_id"}), (["fold"], {"fold"})])
def test_those_that_are_not_chosen_are_named_as_left_out(source, tmp_path, out, columns, kept):
    convert("folder", source, out, labels=put(tmp_path / "a.csv", TABLE), columns=columns, split_column="none")
    assert fields_of(out) == kept and sum(left_out(out).values()) == 4 - len(kept)


def test_a_column_whose_heading_is_taken_is_renamed_and_a_late_one_is_kept(source, tmp_path, out):
    rows = "0.png,cat,x,\n" * 2001 + "1.png,cat,x,\n2.png,cat,x,\n3.png,dog,y,late\n"
    convert("folder", source, out, labels=put(tmp_path / "a.csv", "file,label,name,note\n" + rows))
    assert column(out, "source_name") == list("xxxy") and column(out, "note") == ["", "", "", "late"]


@pytest.mark.parametrize("odd", ["#DIV/0!", "45 years"])
def test_numbers_that_stay_text_are_noted(source, tmp_path, out, odd):
    assert "age is kept as text" in convert(
        "folder", source, out, labels=put(tmp_path / "a.csv", TABLE.replace("45.5", odd).replace("NA", "3"))
    )


def test_a_column_makes_the_splits(source, tmp_path, out):
    table = put(tmp_path / "a.csv", TABLE)
    assert convert("folder", source, out, labels=table, split_column="split") == ""
    assert names_by_split(out) == {"train": ["0.png", "1.png"], "val": ["2.png"], "test": ["3.png"]}
    assert named_labels(out / "test") == {"3.png": "dog"} and column(out / "test", "label") == [1]
    assert cli("verify", out, "--source", source, "--labels", table).status == 0
    whole = content(out)
    next((out / "val").glob("image-00000-*")).unlink()
    convert("folder", source, out, labels=table, split_column="split", repair=True)
    assert content(out) == whole


@pytest.mark.parametrize("is_named", [False, True])
def test_a_table_without_labels_can_split_class_folders(tmp_path, out, is_named):
    for name in ("cat/0.png", "cat/1.png", "dog/2.png"):
        put(tmp_path / "s" / name, noise(0))
    table = put(
        tmp_path / ("a.csv" if is_named else "s/metadata.csv"),
        "file_name,part\ncat/0.png,train\ncat/1.png,val\ndog/2.png,train\n",
    )
    assert convert("folder", tmp_path / "s", out, split_column="part", labels=table if is_named else None) == ""
    assert named_labels(out / "train") == {"cat/0.png": "cat", "dog/2.png": "dog"}
    assert named_labels(out / "val") == {"cat/1.png": "cat"}


def test_a_table_without_headings_can_split_too(source, tmp_path, out):
    table = put(tmp_path / "a.txt", "0.png 3 train\n1.png 4 train\n2.png 3 val\n3.png 4 val\n")
    convert("folder", source, out, labels=table, split_column="3")
    assert column(out / "train", "label") == column(out / "val", "label") == [3, 4]


@pytest.mark.parametrize(
    ("change", "flags", "status", "message"),
    [
        (("", ""), ["--columns", "sex"], 2, "--columns has 'sex', but the columns are file, patient_id"),
        (("", ""), ["--split-column", "file"], 2, "not that of the images"),
        (("label", "kind"), ["--split-column", "split"], 1, "--label-column kind"),
        (("1,test", "1,"), ["--split-column", "split"], 1, "line 5: its split is ''"),
        (("1,test", "1,../up"), ["--split-column", "split"], 1, "line 5: its split is '../up'"),
        (("3.png,13,dog", "2.png,13,cat"), ["--split-column", "split"], 1, "2.png is in the splits val, test"),
        (("3.png,13,dog,,1,test\n", ""), ["--split-column", "split"], 1, "no label for the image 3.png"),
    ],
)
def test_bad_input_is_refused(source, tmp_path, out, change, flags, status, message):
    done = cli("convert", "folder", source, out, "--labels", put(tmp_path / "a.csv", TABLE.replace(*change)), *flags)
    assert done.status == status and message in done.err and not out.exists()


@pytest.mark.parametrize("lost", ["manifest.json", "field-1-*"])
def test_a_pack_from_before_columns_were_kept_can_be_repaired(source, tmp_path, out, lost):
    table = put(tmp_path / "a.csv", TABLE)
    convert("folder", source, out, labels=table, columns="none", split_column="none")
    files = {name: data for name, data in content(out).items() if name != "manifest.json"}
    next(out.glob(lost)).unlink()
    convert("folder", source, out, labels=table, repair=True)
    assert fields_of(out) == set() and files.items() < content(out).items()
