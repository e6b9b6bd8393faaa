import json
import os
import pickle
import shutil

import h5py
import numpy as np
import pytest

import packtool
from packtool.write.edit import comparison
from scripts.sample import write_rec
from tests.edit.making import append, assert_holds, shard_stamps
from tests.making import class_folders, cli, column, content, convert, encoded, named_labels, noise, put, scene
from tests.release import programs


def test_only_new_samples_are_added_and_new_classes_go_last(source, pack):
    before, shards = named_labels(pack), shard_stamps(pack)
    put(source / "aardvark/0.png", noise(1))
    put(source / "bee/new.png", noise(2, 30, 20))
    status, printed, warned = append(source, pack)
    assert (status, warned) == (0, "") and "Appended 2 samples" in printed and "numbered from 3: aardvark" in printed
    assert packtool.Dataset(pack).classes == ["ant", "bee", "cat", "aardvark"]
    assert_holds(pack, source, before | {"aardvark/0.png": "aardvark", "bee/new.png": "bee"})
    assert shards.items() < shard_stamps(pack).items() and len(shard_stamps(pack)) == len(shards) + 1
    assert "32 samples compared" in cli("verify", pack, "--source", source).out
    whole = content(pack)
    assert "Appended 0 samples" in append(source, pack).out and content(pack) == whole


@pytest.mark.parametrize(
    "options",
    [
        {"resize": 20, "crop": 16, "store": "jpeg", "quality": 70},
        {"resize": 24, "store": "compact"},
        {"size": (9, 11), "dtype": "float16", "color": "gray", "mean": 0.3, "std": 0.2},
    ],
)
@pytest.mark.parametrize("repeats_options", [False, True])
def test_new_images_are_treated_as_the_old_ones_were(source, tmp_path, out, options, repeats_options):
    convert("folder", source, out, **options)
    put(source / "dog/0.png", scene(5, 70, 50))
    convert("folder", source, out, append=True, **(options if repeats_options else {}))
    convert("folder", source, tmp_path / "at once", **options)
    grown, at_once = (packtool.Dataset(each, normalized=True) for each in (out, tmp_path / "at once"))
    assert all(np.array_equal(a[0], b[0]) and a[1] == b[1] for a, b in zip(grown, at_once, strict=True))
    psnrs = [json.loads(cli("inspect", each, "--json").out)["psnr"] for each in (out, tmp_path / "at once")]
    assert psnrs[0] == pytest.approx(psnrs[1], abs=0.02)


def test_another_folder_with_only_the_new_images_and_another_size(tmp_path, out):
    put(tmp_path / "all/cat/0.png", noise(0))
    convert("folder", tmp_path / "all", out)
    for root in ("all", "week2"):
        put(tmp_path / root / "cat/1.png", noise(1, 5, 7))
    assert append(tmp_path / "week2", out).status == 0
    assert_holds(out, tmp_path / "all", {"cat/0.png": "cat", "cat/1.png": "cat"})
    assert "1 sample compared" in cli("verify", out, "--source", tmp_path / "week2").out


@pytest.mark.parametrize("keeps_its_time", [False, True])
def test_a_known_name_with_other_pixels_stops_it_or_is_kept(source, pack, comparing, keeps_its_time):
    old, status = column(pack, "image"), (source / "bee/3.png").stat()
    put(source / "bee/3.png", noise(3))
    put(source / "bee/4.png", (source / "bee/4.png").read_bytes())
    if keeps_its_time:
        os.utime(source / "bee/3.png", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert "other labels: bee/3.png (image)." in append(source, pack).err
    done = append(source, pack, "--changed", "keep")
    assert f"with {30 if comparing == 'all are compared' else 2} decoded" in done.out
    assert all(map(np.array_equal, column(pack, "image"), old))


def test_older_files_with_the_same_names_are_found_by_the_spot_check(source, tmp_path, out, monkeypatch):
    other = shutil.copytree(source, tmp_path / "other")
    for number, file in enumerate(sorted(other.glob("*/*"))):
        put(file, noise(number))
    convert("folder", source, out)
    monkeypatch.setattr(comparison, "_ALWAYS_COMPARED", 0)
    monkeypatch.setattr(comparison, "_SPOT_CHECKS", 2)
    assert "has 30 samples by a name" in append(other, out).err


def test_a_dropped_sample_stays_out_until_its_image_is_replaced(source, pack, tmp_path, comparing):
    labels = named_labels(pack)
    cli("relabel", pack, "--drop", put(tmp_path / "drop.txt", "ant/1.png\nant/2.png\n"))
    put(source / "ant/2.png", noise(9))
    done = append(source, pack)
    assert "Appended 1 sample " in done.out and "1, which stay out" in done.out and not done.err
    del labels["ant/1.png"], labels["ant/2.png"]
    assert_holds(pack, source, labels | {"ant/2.png": "ant"})
    assert "Appended 0" in (done := append(source, pack)).out and not done.err
    assert cli("verify", pack, "--source", source).status == 0


def test_a_grown_table_brings_its_fields_and_reports_its_other_labels(tmp_path, out, comparing):
    for number in range(2):
        put(tmp_path / f"s/{number}.png", noise(number))
    table = put(tmp_path / "a.csv", "file,kind,id,age\n0.png,dog,1,30\n1.png,emu,2,40\n")
    convert("folder", tmp_path / "s", out, labels=table, label_column="kind")
    put(tmp_path / "s/2.png", noise(2))
    put(table, "file,kind,id,age,site\n0.png,emu,1,30,x\n1.png,emu,2,40,x\n2.png,cat,A3,,y\n")
    assert "0.png (label)." in append(tmp_path / "s", out, "--labels", table).err
    warned = append(tmp_path / "s", out, "--labels", table, "--changed", "keep")
    assert "site is left out" in warned.out and "id is now text" in warned.err
    assert list(named_labels(out).values()) == ["dog", "emu", "cat"] and column(out, "id") == ["1", "2", "A3"]
    assert np.array_equal(column(out, "age"), [30, 40, np.nan], equal_nan=True)
    assert (
        "its label is [0], and the source's is [1]"
        in cli("verify", out, "--source", tmp_path / "s", "--labels", table).err
    )


def test_splits_grow_together_and_keep_one_list_of_classes(tmp_path, out):
    for split in ("train", "val"):
        class_folders(tmp_path / "s" / split, ("bee", "cat"), 1)
    convert("folder", tmp_path / "s", out)
    put(tmp_path / "s/train/ant/0.png", noise(0))
    put(tmp_path / "s/test/ant/0.png", noise(1))
    assert append(tmp_path / "s", out).status == 0
    assert [packtool.Dataset(out / each).classes for each in ("train", "val", "test")] == [["bee", "cat", "ant"]] * 3
    assert [column(out / each, "label") for each in ("train", "val", "test")] == [[0, 1, 2], [0, 1], [2]]
    put(tmp_path / "more/emu/0.png", noise(2))
    put(tmp_path / "most/dog/0.png", noise(3))
    assert "Append to one of them" in append(tmp_path / "more", out).err
    assert append(tmp_path / "more", out / "train").status == append(tmp_path / "most", out / "val").status == 0
    assert packtool.Dataset(out / "val").classes == ["bee", "cat", "ant", "emu", "dog"]
    shutil.rmtree(tmp_path / "s/val")
    put(tmp_path / "s/test/bee/9.png", noise(4))
    assert append(tmp_path / "s", out).status == 0 and len(packtool.Dataset(out / "val")) == 3
    assert cli("verify", out).status == 0


def test_a_source_of_one_split_goes_to_that_split_and_a_leak_stops_it(tmp_path, out):
    for number in range(4):
        put(tmp_path / f"s/{number}.png", noise(number))
    table = put(
        tmp_path / "a.csv", "file,label,age,split\n0.png,a,21.50,train\n1.png,b,NA,train\n2.png,a,3,val\n3.png,a,4,val"
    )
    convert("folder", tmp_path / "s", out, labels=table, split_column="split")
    put(tmp_path / "new/4.png", noise(0))
    more = put(tmp_path / "b.csv", "file,label,age,split\n4.png,a,unknown,valid\n")
    assert "is the split valid, and" in append(tmp_path / "new", out / "train", "--labels", more).err
    assert "as in train/0.png = val/4.png" in append(tmp_path / "new", out, "--labels", more).err
    assert append(tmp_path / "new", out, "--labels", more, "--duplicates", "keep").status == 0
    assert column(out / "val", "age") == ["3", "4", "unknown"] and sorted(os.listdir(out)) == ["train", "val"]
    assert cli("verify", out, "--source", tmp_path / "s", "--labels", table).status == 0
    put(table, table.read_text().replace("21.50", "22"))
    assert "0.png (age)." in append(tmp_path / "s", out, "--labels", table).err


def test_scores_stay_scores_when_the_new_ones_are_whole(tmp_path, out):
    for number, score in enumerate((0.5, 3)):
        put(tmp_path / f"{number}/{number}.png", noise(number))
        table = put(tmp_path / "a.csv", f"{number}.png,{score}")
        convert("folder", tmp_path / f"{number}", out, append=number > 0, labels=table)
    assert column(out, "label") == [0.5, 3] and packtool.Dataset(out).classes == []


def test_a_detection_set_grows(tmp_path, out):
    programs.write_source(tmp_path / "s")
    whole = json.loads((tmp_path / "s/a.json").read_text())
    part = {
        "images": whole["images"][:3],
        "annotations": [each for each in whole["annotations"] if each["image_id"] < 3],
        "categories": whole["categories"][:2],
    }
    convert("detection", tmp_path / "s", tmp_path / "at once", resize=24)
    put(tmp_path / "s/a.json", json.dumps(part))
    convert("detection", tmp_path / "s", out, resize=24, on_error="skip")
    put(tmp_path / "s/a.json", json.dumps(whole))
    assert convert("detection", tmp_path / "s", out, append=True) == ""
    for field in ("boxes", "label", "flags"):
        grown, at_once = (
            dict(zip(column(each, "name"), column(each, field), strict=True)) for each in (out, tmp_path / "at once")
        )
        assert grown == at_once
    assert cli("verify", out, "--source", tmp_path / "s").status == 0


def test_records_and_arrays_grow_at_their_end(tmp_path, out):
    images = [noise(number) for number in range(5)]
    for count in (3, 5):
        write_rec(tmp_path / "a.rec", ((number, encoded(images[number])) for number in range(count)))
        with h5py.File(tmp_path / "a.h5", "w") as file:
            file["images"], file["labels"] = images[:count], range(count)
        assert convert("recordio", tmp_path / "a.rec", out, append=count > 3) == ""
        assert convert("hdf5", tmp_path / "a.h5", tmp_path / "arrays", append=count > 3) == ""
    for pack in (out, tmp_path / "arrays"):
        assert np.array_equal(column(pack, "image"), images) and packtool.Dataset(pack).classes == list("01234")


def test_names_that_cannot_tell_what_is_new_are_refused(tmp_path, out):
    (tmp_path / "s").mkdir()
    write_rec(tmp_path / "s/b.rec", [(0, encoded(noise(0)))])
    convert("recordio", tmp_path / "s", out)
    write_rec(tmp_path / "s/a.rec", [(0, encoded(noise(1)))])
    assert "names can't tell what is new" in append(tmp_path / "s", out, kind="recordio").err


@pytest.mark.parametrize(
    ("files", "flags", "status", "message"),
    [
        ({"ant/x.png": b"broken"}, [], 1, "ant/x.png: it is"),
        ({"ant/x.png": b"broken"}, ["--on-error", "skip"], 0, "1 skipped (ant/x.png), so nothing was appended"),
        ({"x.png": noise(0)}, [], 1, "lacks label"),
        ({"train/ant/x.png": noise(0), "val/ant/y.png": noise(1)}, [], 1, "is one pack"),
        ({"ant/x.png": noise(0)}, ["--resize", 8], 2, "was made without resize"),
        ({"Ant/x.png": noise(0)}, [], 1, "only in letter case: Ant and ant"),
        ({"ant/x.png": noise(0)}, ["--store", "jpeg"], 2, "was made with store raw"),
        ({"ant/x.png": noise(0)}, ["--color", "gray"], 2, "keeps its channels"),
        ({"ant/x.png": noise(0)}, ["--normalize", "unit"], 2, "keeps those"),
        ({"ant/x.png": noise(0)}, ["--overwrite"], 2, "don't go together"),
        ({"ant/x.png": noise(0)}, ["--dry-run"], 0, ""),
        (
            {"x.png": noise(0), "metadata.csv": "file_name,label\nx.png,ant|bee\n"},
            [],
            1,
            "N whole numbers in the source",
        ),
        ({"x.png": noise(0), "metadata.csv": "file_name,label\nx.png,7\n"}, [], 1, "not among the 3 classes"),
    ],
)
def test_bad_input_changes_nothing(pack, tmp_path, files, flags, status, message):
    before = content(pack)
    for name, data in files.items():
        put(tmp_path / "new" / name, data)
    done = append(tmp_path / "new", pack, *flags)
    assert done.status == status and message in done.err + done.out and content(pack) == before


def test_readers_and_their_copies_in_other_processes_keep_the_old_pack(source, pack):
    batches, old = iter(packtool.Reader(pack, 1, fields="name", prefetch=1)), named_labels(pack)
    first, pickled = next(batches), pickle.dumps(packtool.Dataset(pack, ["name"]))
    put(source / "ant/new.png", noise(0))
    put(pack / "notes.txt", "the user's own")
    assert append(source, pack).status == 0 and (pack / "notes.txt").exists()
    assert [names[0] for (names,) in [first, *batches]] == [name for (name,) in pickle.loads(pickled)] == list(old)
    for number in range(5):
        assert len(pickle.loads(pickled)) == 30
        put(source / f"ant/newer-{number}.png", noise(number + 1))
        append(source, pack)
    with pytest.raises(packtool.PacktoolError, match="has been replaced since it was opened"):
        pickle.loads(pickled)
