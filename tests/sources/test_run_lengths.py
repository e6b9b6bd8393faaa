"""The runs are written from a mask by the recipe that competitions publish."""

import numpy as np
import pytest

import packtool
from tests.making import cli, column, is_sound, noise, put
from tests.sources.layouts import boxed, each, outcome, written


def runs(order="F"):
    edges = np.flatnonzero(np.diff(np.r_[0, boxed(1).ravel(order), 0])) + 1
    edges[1::2] -= edges[::2]
    return " ".join(map(str, edges))


def source(folder, heading, order="F", **cells):
    rows = "".join(f"{key}.png,{cell},{runs(order)}\n" for key, cell in cells.items())
    files = each("images/{}.png", cells, lambda key: noise(ord(key), 48, 64))
    return written(folder, files | {"masks.csv": f"id,{heading},rle\n{rows}"})


def shown(pack):
    dataset = packtool.Dataset(pack, ["mask"])
    return [dataset.classes[mask.max()] for (mask,) in dataset]


@pytest.mark.parametrize("order", "FC")
def test_runs_go_down_the_columns_or_along_the_rows(tmp_path, out, order):
    assert cli("convert", source(tmp_path / "s", "height,width", order, a="48,64"), out).status == 0
    assert np.array_equal(column(out, "mask"), [boxed(1)])


def test_a_stated_size_must_be_the_images(tmp_path, out):
    status, _, error = cli("convert", source(tmp_path / "s", "width,height", a="48,64"), out)
    assert status == 1 and "it is 64 x 48, and its row says 48 x 64" in error


@pytest.mark.parametrize("flags", [(), ("--split-column", "split")])
def test_a_column_gives_the_splits(tmp_path, out, flags):
    assert cli("convert", source(tmp_path / "s", "split", a="train", b="val", c="train"), out, *flags).status == 0
    assert outcome(out) == "train 2 with masks, val 1 with masks: background foreground"


@pytest.mark.parametrize(("first", "second"), [("cat", "dog"), ("0", "1"), ("1", "3")])
def test_a_table_with_fewer_classes_takes_the_packs_ids(tmp_path, out, first, second):
    assert cli("convert", source(tmp_path / "s", "class", a=first, b=second), out).status == 0
    more = source(tmp_path / "more", "class", c=second)
    assert cli("convert", more, tmp_path / "like", "--like", out).status == 0
    assert shown(tmp_path / "like") == [second] and is_sound(tmp_path / "like", more)
    assert cli("convert", more, out, "--append").status == 0
    assert shown(out) == [first, second, second]


def test_listed_classes_give_the_ids(tmp_path, out):
    folder = source(tmp_path / "s", "class", a="cat", b="dog")
    status, _, error = cli("convert", folder, out, "--classes", put(tmp_path / "c.txt", "dog\ncat"))
    assert status == 1 and "the background first" in error
    assert cli("convert", folder, out, "--classes", put(tmp_path / "c.txt", "ground\ndog\ncat")).status == 0
    assert [np.max(mask) for mask in column(out, "mask")] == [2, 1]
