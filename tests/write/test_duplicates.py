"""Images that are the same in two splits."""

import json

import pytest

import packtool
from tests.making import cli, column, content, convert, is_sound, noise, put


def write(root, **splits):
    """Each split has the images of these seeds."""
    for split, seeds in splits.items():
        for seed in seeds:
            put(root / split / "ab"[seed % 2] / f"{split}-{seed}.png", noise(seed))
    return root


def seeds_in(pack):
    return sorted(int(name[:-4].rpartition("-")[2]) for name in column(pack, "name"))


def test_they_stop_a_conversion_which_then_keeps_its_shards(tmp_path, out):
    source = write(tmp_path / "s", train=range(6), val=range(5, 9))
    done = cli("convert", source, out)
    assert done.status == 1 and "1 image of val (25.0%)" in done.err and not list(out.rglob("manifest.json"))
    assert "--duplicates drop" in done.err and "--duplicates keep" in done.err
    shards = {file: file.stat().st_ino for file in out.glob("*/image-00000-*")}
    assert "1 sample dropped from train" in cli("convert", source, out, "--duplicates", "drop").out
    assert (seeds_in(out / "train"), seeds_in(out / "val")) == ([0, 1, 2, 3, 4], [5, 6, 7, 8])
    assert len(shards) == 2 and all(file.stat().st_ino == node for file, node in shards.items())


def test_a_pack_without_its_duplicates_is_whole_and_they_stay_out(tmp_path, out):
    source = write(tmp_path / "s", train=range(6), val=range(5, 9))
    convert("folder", source, out, duplicates="drop")
    whole = content(out)
    assert is_sound(out, source) and "Appended 0" in cli("convert", source, out, "--append").out
    for file in (out / "train/manifest.json", *out.glob("*/image-00000-*")):
        file.unlink()
    assert cli("convert", source, out, "--duplicates", "drop", "--repair").status == 0 and content(out) == whole
    assert cli("convert", source, out, "--duplicates", "drop", "--overwrite").status == 0 and content(out) == whole
    assert json.loads(cli("inspect", out / "train", "--json").out)["edits"]["dropped"] == ["b/train-5.png"]


@pytest.mark.parametrize(
    ("splits", "flags", "told"),
    [
        ({"train": range(4), "val": range(4, 6)}, [], "in two splits: none"),
        ({"train": range(4), "val": range(3, 23)}, [], "1 image of val (5.0%) in train too"),
        ({"train": range(4), "val": range(2, 6)}, ["--duplicates", "keep"], "2 images of val (50.0%) in train too"),
        ({"train": range(4), "val": range(4, 6), "test": range(5, 7)}, [], "1 image of val (50.0%) in test too"),
    ],
)
def test_they_are_always_counted(tmp_path, out, splits, flags, told):
    done = cli("convert", write(tmp_path / "s", **splits), out, *flags)
    assert done.status == 0 and told in done.out and seeds_in(out / "train") == [0, 1, 2, 3]


def test_a_split_without_labels_scores_nothing_and_stops_nothing(tmp_path, out):
    put(write(tmp_path / "s", train=range(4)) / "test/0.png", noise(0))
    assert "1 image of test (100.0%)" in cli("convert", tmp_path / "s", out).out


def test_an_append_is_stopped_only_by_the_ones_that_it_brings(tmp_path, out):
    convert("folder", source := write(tmp_path / "s", train=range(4), val=range(3, 7)), out, duplicates="keep")
    assert cli("convert", write(source, train=[10]), out, "--append").status == 0
    before = content(out)
    assert "2 images of val" in cli("convert", write(source, train=[4]), out, "--append").err and content(out) == before
    assert cli("convert", source, out, "--append", "--duplicates", "drop").status == 0
    assert seeds_in(out / "train") == [0, 1, 2, 10]


def test_an_append_to_one_split_looks_at_the_others_and_changes_none(tmp_path, out):
    convert("folder", write(tmp_path / "s", train=range(4), val=range(4, 8)), out)
    more, before = write(tmp_path, new=[0, 4, 9]) / "new", content(out)
    assert all(
        "Training would see" in cli("convert", more, out / each, "--append", "--changed", "add").err
        for each in ("train", "val")
    )
    flags = "--append", "--duplicates", "drop", "--changed", "keep"
    assert "does not name" in cli("convert", more, out / "val", *flags).err and content(out) == before
    assert cli("convert", more, out / "train", *flags).status == 0 and seeds_in(out / "train") == [0, 1, 2, 3, 9]


def test_python_stops_too(tmp_path, out):
    splits = {"train": [(noise(0), 0), (noise(1), 1)], "val": [(noise(1), 1)]}
    with pytest.raises(packtool.PacktoolError, match="--duplicates"):
        packtool.convert("dataset", splits, out, workers=1, quiet=True)


def test_one_split_that_is_overwritten_is_held_against_the_others(tmp_path, out):
    convert("folder", source := write(tmp_path / "s", train=range(4), val=[5, 7]), out)
    words = "convert", write(source, val=[3]) / "val", out / "val", "--overwrite"
    assert f"--like {out.as_posix()}/train" in cli(*words).err
    assert "Training would see" in cli(*words, "--like", out / "train").err and seeds_in(out / "val") == [5, 7]
    assert cli(*words, "--like", out / "train", "--duplicates", "keep").status == 0
    assert cli("convert", source / "train", out / "train", "--overwrite", "--duplicates", "drop").status == 0
    assert (seeds_in(out / "train"), column(out / "val", "label")) == ([0, 1, 2], [1, 1, 1])
    assert "Appended 0" in cli("convert", source, out, "--append").out


@pytest.mark.parametrize("held_out", ["va", "te"])
def test_where_no_split_is_called_train_the_largest_is_for_training(tmp_path, out, held_out):
    for name, seed in (("a", 0), ("b", 1), ("c", 1)):
        put(tmp_path / f"s/{name}.png", noise(seed))
    table = put(tmp_path / "a.csv", f"file,label,part\na.png,x,tr\nb.png,x,tr\nc.png,x,{held_out}\n")
    words = "convert", tmp_path / "s", out, "--labels", table, "--split-column", "part"
    assert cli(*words).status == 1 and cli(*words, "--duplicates", "drop").status == 0
    assert column(out / "tr", "name") == ["a.png"]


def test_a_drop_holds_for_appends_too(tmp_path, out):
    convert("folder", source := write(tmp_path / "s", train=range(4), val=range(10, 40)), out, duplicates="drop")
    assert cli("convert", write(source, train=[4, 10]), out, "--append").status == 0
    assert seeds_in(out / "train") == [0, 1, 2, 3, 4]


def test_a_stray_copy_in_a_batch_takes_no_image_out_of_validation(tmp_path, out):
    convert("folder", write(tmp_path / "s", train=range(4), val=range(4, 10)), out)
    words = "convert", write(tmp_path / "new", train=[4, 21], val=[5, 20]), out, "--append", "--changed", "replace"
    assert "Training would see" in cli(*words).err and cli(*words, "--duplicates", "drop").status == 0
    assert (seeds_in(out / "train"), seeds_in(out / "val")) == ([0, 1, 2, 3, 21], [4, 5, 6, 7, 8, 9, 20])
