"""packtool deletes or replaces only what the command names."""

import os
import shutil

import h5py
import pytest

import packtool
from packtool.write import running
from tests.making import cli, column, content, convert, named_labels, noise, put
from tests.systems import posix_only


@pytest.fixture
def source(tmp_path):
    for number in range(8):
        put(tmp_path / f"s/{'train' if number < 6 else 'val'}/{'ab'[number % 2]}/{number}.png", noise(number))
    return tmp_path / "s"


def refusal(*words, unchanged):
    before, done = content(unchanged), cli(*words)
    assert done.status == 1 and content(unchanged) == before
    return done.err


def test_overwrite_keeps_a_split_that_the_source_lacks(source, out):
    convert("folder", source, out)
    shutil.rmtree(source / "val")
    for flags in ([], ["--discard", "edits"], ["--dry-run"]):
        told = refusal("convert", source, out, "--overwrite", *flags, unchanged=out)
        assert f"{out.as_posix()}/val: 2 samples" in told and "--discard splits." in told and "train" not in told
    assert cli("convert", source, out, "--overwrite", "--discard", "splits", "--discard", "edits").status == 0
    assert len(packtool.Dataset(out)) == 6 and not (out / "val").exists()


def test_overwrite_counts_and_keeps_the_edits(source, tmp_path, out):
    convert("folder", source, out)
    cli("relabel", out, put(tmp_path / "a.csv", "a/0.png,b\na/2.png,b\n"), "--drop", put(tmp_path / "b", "b/1.png"))
    convert("folder", put(tmp_path / "more/a/9.png", noise(9)).parents[1], out / "train", append=True)
    for place, own in ((out, source), (out / "train", source / "train")):
        told = refusal("convert", own, place, "--overwrite", "--discard", "splits", unchanged=out)
        assert "1 appended, 2 relabelled, 1 dropped" in told and "--discard edits." in told
    before = content(out)
    for place, needed in ((out / "train", "edits"), (out, "splits,edits")):
        with pytest.raises(packtool.PacktoolError, match=f"--discard {needed}"):
            packtool.Writer(place, overwrite=True)
    assert content(out) == before
    convert("folder", source, out, overwrite=True, discard=["edits"])
    convert("folder", source, tmp_path / "afresh")
    assert content(out) == content(tmp_path / "afresh")


@pytest.mark.parametrize("lost", ["manifest.json", "field-0-edits-*"])
def test_overwrite_keeps_edits_that_a_repair_could_bring_back(source, tmp_path, out, lost):
    convert("folder", source / "train", out)
    cli("relabel", out, put(tmp_path / "a.csv", "a/0.png,b\n"))
    next(out.glob(lost)).unlink()
    assert "--discard edits" in refusal("convert", source / "train", out, "--overwrite", unchanged=out)


@pytest.fixture
def meanwhile(monkeypatch):
    """`meanwhile(*words)` runs that command in the middle of the next conversion. It gives a list for the result."""

    def arrange(*words, at=(running, "make_shards")):
        results, real = [], getattr(*at)

        def paused(*arguments):
            monkeypatch.setattr(*at, real)
            done = real(*arguments)
            results.append(cli(*words))
            return done

        monkeypatch.setattr(*at, paused)
        return results

    return arrange


@posix_only("links")
def test_a_split_cannot_be_relabelled_while_its_folder_is_appended_to(source, tmp_path, out, meanwhile):
    convert("folder", source, out)
    put(source / "train/a/9.png", noise(9))
    (tmp_path / "link").symlink_to(out / "val")
    for path in (out / "val", tmp_path / "link"):
        results = meanwhile("relabel", path, put(tmp_path / "a.csv", "a/6.png,b\n"))
        put(source / f"train/a/{path.name}.png", noise(len(path.name) + 10))
        assert cli("convert", source, out, "--append").status == 0
        assert "Another conversion is writing" in results[0].err and cli("verify", out).status == 0


def test_a_folder_of_splits_cannot_be_changed_while_one_is_appended_to(source, tmp_path, out, meanwhile):
    convert("folder", source, out)
    results = meanwhile("convert", source, out, "--overwrite")
    convert("folder", put(tmp_path / "more/a/9.png", noise(9)).parents[1], out / "val", append=True)
    assert "Another conversion is writing" in results[0].err and len(packtool.Dataset(out / "val")) == 3


def test_in_a_bucket_the_later_of_two_commands_wins(source, tmp_path, url, meanwhile):
    convert("folder", source, url)
    put(source / "train/a/9.png", noise(9))
    results = meanwhile("relabel", f"{url}/val", put(tmp_path / "a.csv", "a/6.png,b\n"))
    assert "Another conversion has begun" in cli("convert", source, url, "--append").err and results[0].status == 0
    assert cli("verify", url).status == 0 and cli("convert", source, url, "--append").status == 0
    assert named_labels(f"{url}/val")["a/6.png"] == "b" and len(packtool.Dataset(f"{url}/train")) == 7


@pytest.mark.parametrize("flags", [[], ["--overwrite"], ["--append"]])
def test_a_pack_that_another_command_finished_meanwhile_stays(source, tmp_path, out, meanwhile, flags):
    if flags:
        convert("folder", source, out)
        put(source / "train/a/9.png", noise(9))
    results = meanwhile("convert", source / "val", out / "test")
    assert cli("convert", source, out, *flags).status == results[0].status == 0
    assert sorted(os.listdir(out)) == ["test", "train", "val"] and cli("verify", out).status == 0


def test_a_split_that_another_command_made_before_it_was_claimed_stays(source, tmp_path, out, meanwhile):
    meanwhile("convert", source / "train", out / "val", at=(packtool.write.conversion, "plan"))
    assert "Another command has written" in cli("convert", source, out).err
    assert os.listdir(out) == ["val"] and len(packtool.Dataset(out / "val")) == 6


def test_two_splits_cannot_give_one_number_to_two_new_classes(source, tmp_path, out, meanwhile):
    convert("folder", source, out)
    meanwhile("convert", put(tmp_path / "1/emu/0.png", noise(9)).parents[1], out / "val", "--append")
    words = "convert", put(tmp_path / "2/dog/0.png", noise(10)).parents[1], out / "train", "--append"
    assert "run this one again" in cli(*words).err and cli(*words).status == 0
    assert packtool.Dataset(out / "train").classes == ["a", "b", "emu", "dog"]


@pytest.mark.parametrize("extension", ["png", "jpg", "webp"])
def test_a_preview_replaces_only_a_sheet(source, mixed, numbered, tmp_path, extension):
    for other in (source / "train/a/0.png", put(source / f"notes.{extension}", "text")):
        assert "no sheet that packtool wrote" in refusal("inspect", mixed, "--preview", other, unchanged=source)
    sheet, sheets = tmp_path / f"sheet.{extension}", set()
    for pack in (mixed, numbered):
        assert cli("inspect", pack, "--preview", sheet).status == 0
        sheets.add(sheet.read_bytes())
    assert len(sheets) == 2


@pytest.mark.parametrize("is_saved_again", [False, True])
def test_a_table_of_indices_never_corrects_another_sample(source, tmp_path, out, is_saved_again):
    convert("folder", source / "train", out)
    table, drop = put(tmp_path / "a.csv", "index,label\n1,b\n"), put(tmp_path / "b.txt", "a/0.png")
    assert cli("relabel", out, table, "--drop", drop).status == 0
    if is_saved_again:
        put(table, "index,label\n1,b\n4,a\n")
    assert "goes by index" in refusal("relabel", out, table, "--drop", drop, unchanged=out)
    assert cli("relabel", out, put(table, "index,label\n3,a\n")).status == 0  # one that was made since
    assert named_labels(out) == {"a/2.png": "b", "a/4.png": "a", "b/1.png": "b", "b/3.png": "a", "b/5.png": "b"}


def test_a_table_of_indices_from_before_another_commands_drop_is_refused(source, tmp_path, out):
    convert("folder", source / "train", out)
    os.utime(table := put(tmp_path / "a.csv", "index,label\n1,b\n"), (1e9, 1e9))
    cli("relabel", out, "--drop", put(tmp_path / "b.txt", "a/0.png"))
    assert "goes by index" in refusal("relabel", out, table, unchanged=out)


def test_export_keeps_a_field_of_any_name(tmp_path, out):
    names = [".", "..", "", "%2E", "a\0b", "a\nb", "\udc80", "é", "a b", "labels"]
    with packtool.Writer(out) as writer:
        writer.add(noise(0), **{name: [at] * (at % 2 + 1) for at, name in enumerate(names)})
        writer.add(noise(1), **{name: [at] for at, name in enumerate(names)})
    assert cli("export", "hdf5", out, tmp_path / "a.h5").status == 0
    convert("hdf5", tmp_path / "a.h5", tmp_path / "again")
    assert all(column(tmp_path / "again", name) == column(out, name) for name in names)
    with h5py.File(tmp_path / "a.h5") as file:
        assert {"é", "a b"} < file["fields"].keys()
