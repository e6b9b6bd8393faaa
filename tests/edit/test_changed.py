"""--append and --changed: the pack stays true to the data."""

import json
import shutil

import numpy as np
import pytest

import packtool
from tests.edit.making import append, assert_holds
from tests.making import cli, column, content, convert, decoded, encoded, is_sound, named_labels, noise, put, scene


def stops(source, pack, *flags, kind="folder"):
    """Gives the message."""
    before, done = content(pack), append(source, pack, *flags, kind=kind)
    assert done.status == 1 and content(pack) == before
    return done.err


def images_by_name(pack):
    return dict(zip(column(pack, "name"), (image.tobytes() for image in column(pack, "image")), strict=True))


@pytest.fixture
def batches(tmp_path, out):
    """Three cameras' folders with the same names. The first is in the pack."""
    for batch in range(3):
        for number in range(2):
            put(tmp_path / f"{batch}/cat/IMG_{number}.png", noise([batch, number]))
    convert("folder", tmp_path / "0", out)
    return [tmp_path / str(batch) for batch in range(3)]


@pytest.mark.parametrize(
    ("choice", "expected"),
    [("keep", {"": 0}), ("replace", {"": 1}), ("add", {"": 0, "#2": 1})],
)
def test_a_second_batch_with_the_same_names(batches, out, choice, expected):
    assert f"--changed {choice}" in stops(batches[1], out)
    for _ in range(2):
        assert append(batches[1], out, "--changed", choice).status == 0
        assert images_by_name(out) == {
            f"cat/IMG_{number}.png{suffix}": noise([batch, number]).tobytes()
            for suffix, batch in expected.items()
            for number in range(2)
        }


def test_batches_that_were_added_are_known_verified_repaired_and_relabelled(batches, out, tmp_path):
    for batch in batches[1:]:
        append(batch, out, "--changed", "add")
    assert column(out, "name")[::2] == ["cat/IMG_0.png", "cat/IMG_0.png#2", "cat/IMG_0.png#3"]
    assert all("Appended 0" in append(batch, out).out and is_sound(out, batch) for batch in batches)
    whole = content(out)
    next(out.glob("image-00001-*")).unlink()
    assert cli("convert", batches[1], out, "--repair").status == 0 and content(out) == whole
    put(batches[1] / "cat/IMG_0.png", noise(99))
    assert not is_sound(out, batches[1]) and "any of 3" in stops(batches[1], out, "--changed", "replace")
    assert cli("relabel", out, "--drop", put(tmp_path / "drop.txt", "cat/IMG_1.png#2\ncat/IMG_0.png")).status == 0
    assert column(out, "name") == ["cat/IMG_1.png", "cat/IMG_0.png#2", "cat/IMG_0.png#3", "cat/IMG_1.png#3"]


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_a_corrected_box(tmp_path, out, comparing, kind):
    for number in range(3):
        put(tmp_path / f"s/images/{number}.jpg", encoded(scene(number, 40, 80), kind))
        put(tmp_path / f"s/labels/{number}.txt", "0 0.5 0.5 0.5 0.5\n")
    convert("detection", tmp_path / "s", out, resize=20)
    assert "Appended 0" in append(tmp_path / "s", out, kind="detection").out
    put(tmp_path / "s/labels/1.txt", "0 0.5 0.5 0.5\n")
    assert "1.txt" in stops(tmp_path / "s", out, kind="detection")
    put(tmp_path / "s/labels/1.txt", "0 0.25 0.5 0.5 0.5\n")
    assert "images/1.jpg (boxes)" in stops(tmp_path / "s", out, kind="detection")
    assert append(tmp_path / "s", out, "--changed", "replace", kind="detection")[::2] == (0, "")
    assert column(out, "boxes") == [[[10, 5, 30, 15]]] * 2 + [[[0, 5, 20, 15]]] and is_sound(out, tmp_path / "s")


@pytest.mark.parametrize("change", [("1.png,a,7", "1.png,b,7"), ("1.png,a,7", "1.png,a,8")])
def test_a_corrected_label_or_field_in_a_table(tmp_path, out, comparing, change):
    for number in range(3):
        put(tmp_path / f"s/{number}.png", noise(number))
    table = put(tmp_path / "a.csv", "file,label,age\n0.png,b,6\n1.png,a,7\n2.png,a,9\n")
    convert("folder", tmp_path / "s", out, labels=table)
    assert "1.png (" in stops(tmp_path / "s", out, "--labels", put(table, table.read_text().replace(*change)))
    append(tmp_path / "s", out, "--labels", table, "--changed", "replace")
    assert f"1.png,{named_labels(out)['1.png']},{column(out, 'age')[-1]}" == change[1] and len(column(out, "age")) == 3


@pytest.mark.parametrize("choice", ["replace", "keep", "add"])
def test_a_file_that_was_moved_to_another_class(source, pack, comparing, choice):
    labels, old = named_labels(pack), shutil.copytree(source, source.with_name("all"))
    (source / "ant/1.png").rename(source / "bee/moved.png")
    for root in (old, source):
        put(root / "cat/new.png", noise(0))
    shutil.copy(source / "bee/moved.png", old / "bee")
    assert "bee/moved.png was ant/1.png" in stops(source, pack)
    assert append(source, pack, "--changed", choice).status == 0
    labels |= {"cat/new.png": "cat"} if choice == "keep" else {"bee/moved.png": "bee", "cat/new.png": "cat"}
    assert_holds(
        pack, old, {name: label for name, label in labels.items() if (choice, name) != ("replace", "ant/1.png")}
    )
    assert json.loads(cli("inspect", pack, "--json").out)["edits"]["dropped"] == []


def test_a_file_that_is_moved_back_comes_back(source, pack):
    for old, new in (("ant/1.png", "bee/x.png"), ("bee/x.png", "ant/1.png")):
        (source / old).rename(source / new)
        append(source, pack, "--changed", "replace")
    assert named_labels(pack).keys() == {f"{file.parent.name}/{file.name}" for file in source.glob("*/*")}


def test_files_that_were_numbered_anew_are_there_once(source, pack):
    (source / "ant/0.png").unlink()
    for number in range(9):
        (source / f"ant/{number + 1}.png").rename(source / f"ant/{number}.png")
    append(source, pack, "--changed", "replace")
    assert images_by_name(pack) == {
        f"{file.parent.name}/{file.name}": decoded(file.read_bytes()).tobytes() for file in source.glob("*/*")
    }


def test_a_file_that_was_moved_to_another_split(tmp_path, out):
    for number in range(6):
        put(tmp_path / f"s/{'train' if number < 4 else 'val'}/cat/{number}.png", noise(number))
    convert("folder", tmp_path / "s", out)
    (tmp_path / "s/train/cat/0.png").rename(tmp_path / "s/val/cat/0.png")
    assert "val/cat/0.png was train/cat/0.png" in stops(tmp_path / "s", out)
    assert append(tmp_path / "s", out, "--changed", "replace").status == 0
    assert [[name[4] for name in column(out / each, "name")] for each in ("train", "val")] == [[*"123"], [*"450"]]


def test_a_dropped_image_does_not_come_back_unasked_under_another_name(source, pack, tmp_path):
    cli("relabel", pack, "--drop", put(tmp_path / "drop.txt", "ant/1.png"))
    (source / "ant/1.png").rename(source / "ant/other.png")
    assert "ant/other.png was ant/1.png" in stops(source, pack)


def test_a_correction_outlasts_the_sources_old_label_and_not_its_new_one(source, pack, tmp_path, comparing):
    cli("relabel", pack, put(tmp_path / "fixes.csv", "ant/1.png,bee\nant/2.png,bee\n"))
    assert "Appended 0" in append(source, pack).out
    (source / "ant/1.png").rename(source / "ant/renamed.png")
    (source / "ant/2.png").rename(source / "cat/moved.png")
    append(source, pack, "--changed", "replace")
    assert list(named_labels(pack).items())[-2:] == [("ant/renamed.png", "bee"), ("cat/moved.png", "cat")]
    assert "Appended 0" in append(source, pack).out


def test_an_image_that_cannot_be_read_any_more_replaces_nothing(source, pack):
    before = images_by_name(pack)
    put(source / "ant/1.png", b"broken")
    assert "--on-error skip" in stops(source, pack, "--changed", "replace")
    assert "unreadable" in append(source, pack, "--changed", "replace", "--on-error", "skip").out
    assert images_by_name(pack) == before


def test_a_shuffled_append_with_a_bad_sample_replaces_the_right_ones(source, out):
    convert("folder", source, out, shuffle=1)
    put(source / "ant/00.png", b"broken")
    for number in range(6):
        put(source / f"bee/{number}.png", noise(number))
    assert append(source, out, "--changed", "replace", "--on-error", "skip").status == 0
    assert len(images_by_name(out)) == 30 and all(
        pixels == decoded((source / name).read_bytes()).tobytes() for name, pixels in images_by_name(out).items()
    )


def test_where_names_are_row_numbers_another_files_rows_are_new(tmp_path, out, comparing):
    def save(name, seeds, labels=None):
        np.savez(tmp_path / name, images=[noise(seed) for seed in seeds], labels=labels or [seed % 2 for seed in seeds])
        return tmp_path / name

    convert("arrays", save("a.npz", range(3)), out)
    for file in (save("b.npz", range(3, 7)), save("c.npz", [7]), save("b.npz", range(3, 7)), tmp_path / "a.npz"):
        assert append(file, out, kind="arrays")[::2] == (0, "") and is_sound(out, file)
    assert append(save("b.npz", [3, 4, 5, 6, 8]), out, kind="arrays").status == 0
    assert np.array_equal(column(out, "image"), list(map(noise, range(9))))
    assert column(out, "name") == ["0", "1", "2", "0#2", "1#2", "2#2", "3#2", "0#3", "4#2"]
    file = save("b.npz", range(3, 7), [1, 1, 1, 0])
    assert "1 (label)" in stops(file, out, kind="arrays")
    append(file, out, "--changed", "replace", kind="arrays")
    assert (column(out, "name")[-1], column(out, "label")[-1], len(packtool.Dataset(out))) == ("1#2", 1, 9)
    assert "was 0" in stops(save("a.npz", [9, 0, 1, 2]), out, kind="arrays")  # a row was put in front


@pytest.mark.parametrize("flags", [["--append"], ["--append", "--dry-run"], ["--repair"]])
@pytest.mark.parametrize("exists", [False, True])
def test_a_mistyped_out_gets_no_pack(source, out, flags, exists):
    if exists:
        out.mkdir()
    done = cli("convert", source, out, *flags)
    assert done.status == 1 and "holds no pack" in done.err and out.exists() == exists and not content(out)


@pytest.mark.parametrize("flags", [["--changed", "add"], ["--discard", "edits"], ["--overwrite", "--discard", "all"]])
def test_a_choice_without_its_command_is_a_wrong_call(source, out, flags):
    assert cli("convert", source, out, *flags).status == 2


def test_a_drop_follows_its_image_to_a_new_name(source, pack, tmp_path):
    cli("relabel", pack, "--drop", put(tmp_path / "drop.txt", "ant/1.png"))
    before = named_labels(pack)
    (source / "ant/1.png").rename(source / "ant/other.png")
    assert append(source, pack, "--changed", "replace").status == 0 and named_labels(pack) == before
    assert "1, which stay out" in append(source, pack).out and cli("verify", pack).status == 0
    assert json.loads(cli("inspect", pack, "--json").out)["edits"]["dropped"] == ["ant/other.png"]
    (source / "ant/other.png").rename(source / "bee/wanted.png")
    assert append(source, pack, "--changed", "add").status == 0 and named_labels(pack) == before | {
        "bee/wanted.png": "bee"
    }


@pytest.mark.parametrize("inner", ["", "train", "val"])
def test_held_out_images_are_not_appended_to_a_pack_of_training_ones(tmp_path, out, inner):
    for number, folder in enumerate(["a/train/x", "a/train/y", "b/val/x", "b/val/y", "c/train/x", "c/train/y"]):
        put(tmp_path / folder / f"{number}.png", noise(number))
    convert("folder", tmp_path / "a" / ("train" if inner == "train" else ""), out)
    assert "is the split val, and" in stops(tmp_path / "b" / ("val" if inner == "val" else ""), out)
    assert append(tmp_path / "c", out).status == 0
