import json
import os
import shutil

import numpy as np
import pytest

import packtool
from tests.edit.making import assert_holds, shard_stamps
from tests.making import ROOT, cli, column, content, convert, named_labels, noise, put


def written(out, labels, **options):
    with packtool.Writer(out, **options) as writer:
        for index, label in enumerate(labels):
            writer.add(noise(index), label, name=f"n{index}.png")
    return out


def test_labels_are_corrected_and_samples_dropped_with_no_shard_touched(source, pack, tmp_path):
    labels, shards = named_labels(pack), shard_stamps(pack)
    table = put(tmp_path / "a.csv", "file,label\nant/0.png,cat\nbee/5.png,bee\ncat/9.png,ant\n")
    status, printed, _ = cli("relabel", pack, table, "--drop", put(tmp_path / "drop.txt", "ant/1.png\ncat/0.png\n"))
    assert status == 0 and "2 relabelled, 2 dropped" in printed and "ant/0.png: ant -> cat" in printed
    del labels["ant/1.png"], labels["cat/0.png"]
    assert_holds(pack, source, labels | {"ant/0.png": "cat", "cat/9.png": "ant"})
    assert shard_stamps(pack) == shards and "28 samples compared" in cli("verify", pack, "--source", source).out
    assert "0 appended, 2 relabelled, 2 dropped" in cli("inspect", pack).out
    whole = content(pack)
    assert "Nothing has changed" in cli("relabel", pack, table, "--drop", tmp_path / "drop.txt").out
    assert content(pack) == whole and cli("export", "hdf5", pack, tmp_path / "a.h5").status == 0
    assert cli("relabel", pack, "--drop", put(tmp_path / "more.txt", "ant/0.png")).status == 0
    assert json.loads(cli("inspect", pack, "--json").out)["edits"]["dropped"] == ["ant/0.png", "ant/1.png", "cat/0.png"]


@pytest.mark.parametrize("store", ["raw", "compact", "jpeg"])
def test_dropping_whole_shards_leaves_the_other_samples_as_they_were(source, tmp_path, out, store):
    convert("folder", source, out, size=16, store=store, shard_size="2kB", shuffle=0)
    kept = [index for index in range(30) if 12 < index < 28]
    options = {"shuffle": True, "crop": packtool.RandomResizedCrop(8), "fields": ["image", "label", "name"]}
    expected, names = list(packtool.Reader(out, 4, seed=0, indices=kept, **options)), column(out, "name")
    cli("relabel", out, "--drop", put(tmp_path / "drop.txt", "\n".join(names[:13] + names[28:])))
    for one, other in zip(packtool.Reader(out, 4, seed=0, **options), expected, strict=True):
        assert all(map(np.array_equal, one, other))
    windowed = packtool.Reader(out, 4, seed=0, shuffle_window=2, **options)
    assert sorted(name for batch in windowed for name in batch[2]) == sorted(names[13:28])


def test_a_resident_reader_takes_joined_packs_with_dropped_shards(source, tmp_path, out):
    torch = pytest.importorskip("torch")
    convert("folder", source, out, size=16, shard_size="2kB")
    convert("folder", source, tmp_path / "b", size=16, store="compact")
    cli("relabel", out, "--drop", put(tmp_path / "drop.txt", "\n".join(column(out, "name")[3:12])))
    options = {"shuffle": True, "flip": True, "fields": {"x": "image", "y": "label"}}
    (one,), (other,) = (
        packtool.torch.Reader([out, tmp_path / "b"], 51, seed=0, resident=each, **options) for each in (True, False)
    )
    assert torch.allclose(one["x"], other["x"], atol=1e-6) and one["y"].equal(other["y"])


@pytest.mark.parametrize(
    "text",
    [
        "ant/3.png,cat\n",
        "ant/3.png cat\n",
        "name;old_label;new_label\r\nant/3;ant;cat\r\n",
        "label\tpath\n2\tC:\\data\\ant\\3.png\n",
        "index,label\n3,cat\n",
        "index,name,label\n0,ant/3.png,cat\n",
        '{"ant/3.png": "cat"}',
        '{"file_name": "ant/3.png", "label": 2}\n',
    ],
)
def test_a_table_may_have_any_form(pack, tmp_path, text):
    labels = named_labels(pack)
    assert cli("relabel", pack, put(tmp_path / "table", text)).status == 0
    assert named_labels(pack) == labels | {"ant/3.png": "cat"}


@pytest.mark.parametrize(
    ("labels", "options", "text", "expected"),
    [
        ([0, 1, 2], {}, "n1,2\nn2,-1\n", [0, 2, -1]),
        (["1", "10", "2"], {}, "n0,2\n", [2, 1, 2]),
        ([0.5, 1.5], {}, "n1,2\n", [0.5, 2]),
        (["a, b", "c"], {}, 'n1,"a, b"\n', [0, 0]),
        ([["a"], ["b", "c"], ["a"]], {}, "file,tags\nn0,b|c\nn1,\nn2,c a\n", [[1, 2], [], [2, 0]]),
        ([["a"], ["b", "c"]], {}, "n0,c\nn0,b\n", [[2, 1], [1, 2]]),
        (np.eye(2, dtype="f4"), {"classes": ["a", "b"]}, "file,b\nn0,0.5\n", [[1, 0.5], [0, 1]]),
        (np.eye(2, dtype="f4"), {}, 'file,label\nn1,"[1, 1]"\n', [[1, 0], [1, 1]]),
    ],
)
def test_each_kind_of_label_can_be_corrected(tmp_path, out, labels, options, text, expected):
    done = cli("relabel", written(out, labels, **options), put(tmp_path / "a.csv", text))
    assert done.status == 0 and column(out, "label") == expected


@pytest.mark.parametrize("text", ["label,id\n1,2\n", "2,1\n", '[{"label": 1, "id": 2}]'])
def test_names_that_are_numbers_are_not_taken_for_labels(numbered, tmp_path, out, text):
    assert cli("relabel", shutil.copytree(numbered, out), put(tmp_path / "table", text)).status == 0
    assert column(out, "label")[:4] == [0, 1, 1, 3]


def test_a_column_that_is_another_field_is_never_taken_for_labels(source, tmp_path, out):
    rows = "".join(f"{file.relative_to(source)},1,{file.parent.name}\n" for file in source.glob("*/*"))
    table = put(tmp_path / "a.csv", "file,fold,kind\n" + rows)
    convert("folder", source, out, labels=table, label_column="kind")
    assert "fold is a field of the pack" in cli("relabel", out, put(tmp_path / "b.csv", "file,fold\nant/0.png,2")).err
    assert "ant/0.png: ant -> cat" in cli("relabel", out, put(table, "file,fold,kind\nant/0.png,1,cat")).out


def test_a_new_class_goes_last_when_it_is_asked_for(pack, tmp_path):
    assert cli("relabel", pack, put(tmp_path / "a.csv", "cat/1.png,aardvark\n"), "--new-classes").status == 0
    assert packtool.Dataset(pack).classes == ["ant", "bee", "cat", "aardvark"] and column(pack, "label")[21] == 3


def test_a_dropped_sample_takes_its_boxes(tmp_path, out):
    shutil.copytree(ROOT / "tests/packs/version-1/detection", out)
    before = {field: column(out, field) for field in ("name", "boxes", "label", "flags")}
    assert "only --drop" in cli("relabel", out, put(tmp_path / "a.csv", f"{before['name'][2]},x\n")).err
    assert cli("relabel", out, "--drop", put(tmp_path / "drop.txt", before["name"][2])).status == 0
    assert all(column(out, field) == values[:2] + values[3:] for field, values in before.items())


@pytest.fixture
def splits(tmp_path, out):
    """train has a copy and a leak. Each split has an ant/0.png."""
    for at, split in enumerate(("train", "val")):
        for number, name in enumerate(("ant/0.png", "bee/0.png")):
            put(tmp_path / "s" / split / name, noise([at, number]))
    put(tmp_path / "s/train/bee/copy.png", noise([0, 0]))
    put(tmp_path / "s/train/bee/leak.png", noise([1, 1]))
    convert("folder", tmp_path / "s", out)
    return out


@pytest.mark.parametrize("is_stale", [False, True])
def test_it_drops_the_duplicates_and_leaks_that_inspect_found(splits, tmp_path, is_stale):
    report = put(tmp_path / "found.json", cli("inspect", splits / "train", "--json", "--against", splits / "val").out)
    assert "report of another pack" in cli("relabel", splits / "val", "--drop", report).err
    if is_stale:
        cli("relabel", splits / "train", "--drop", put(tmp_path / "drop.txt", "bee/0.png"))
    done = cli("relabel", splits / "train", "--drop", report)
    assert "bee/copy.png, which is a copy of ant/0.png" in done.out and "the labels differ" in done.err
    assert column(splits / "train", "name") == ["ant/0.png"] + ["bee/0.png"] * (not is_stale)
    after = json.loads(cli("inspect", splits / "train", "--json", "--against", splits / "val").out)
    assert after["duplicates"] == after["leaks"] == []


def test_a_folder_of_splits_is_one_pack_to_it(splits, tmp_path):
    assert "each split has its own" in cli("relabel", splits, put(tmp_path / "a.csv", "index,label\n0,bee")).err
    assert (
        "could be train/ant/0.png, val/ant/0.png"
        in cli("relabel", splits, put(tmp_path / "a.csv", "ant/0.png,bee")).err
    )
    report = put(tmp_path / "found.json", cli("inspect", splits, "--json", "--against", splits / "val").out)
    done = cli("relabel", splits, put(tmp_path / "a.csv", "val/ant/0.png,emu"), "--drop", report, "--new-classes")
    assert done.status == 0 and named_labels(splits / "val") == {"ant/0.png": "emu", "bee/0.png": "bee"}
    assert named_labels(splits / "train") == {"ant/0.png": "ant", "bee/0.png": "bee"}
    assert packtool.Dataset(splits / "train").classes == ["ant", "bee", "emu"]
    assert (
        "has no sample val/bee/0.png"
        in cli("relabel", splits / "train", "--drop", put(tmp_path / "b", "val/bee/0.png")).err
    )


@pytest.mark.parametrize(
    ("table", "drop", "flags", "status", "message"),
    [
        (None, None, [], 2, "Give a TABLE"),
        ("ant/0.png,cat\nant/77.png,cat\n", None, [], 1, "line 2: the pack has no sample ant/77.png"),
        ("file,label\nant/77.png,cat\nant/0.png,cat\n", None, [], 1, "line 2: the pack has no sample ant/77.png"),
        ("ant/77.png,cat\nant/0.png,bee\n", None, [], 1, "line 1: the pack has no sample ant/77.png"),
        ("typo,bee\nant/0.png,cat\n", None, [], 1, "at its top: the pack has no sample typo"),
        ("dog/0.png,cat\n", None, [], 1, "no sample dog/0.png. It has ant/0.png"),
        ("0.png,cat\n", None, [], 1, "0.png could be ant/0.png, bee/0.png, cat/0.png"),
        ("ant/0.png,Cat\n", None, [], 1, "no class Cat. Is it cat? To add it, pass --new-classes"),
        ("ant/0.png,3\n", None, ["--new-classes"], 1, "3 is not among the pack's 3 classes"),
        ("file,label\nant/0.png,\n", None, [], 1, "line 2: it has no label"),
        ("ant/0.png,cat|bee\n", None, [], 1, "several labels"),
        ("ant/0.png,cat\nant/0.png,bee\n", None, [], 1, "line 2: ant/0.png has another label on an earlier line"),
        ("file,a,b\nant/0.png,cat,bee\n", None, [], 1, "Pass --label-column"),
        ("file,a\nant/0.png,cat\n", None, ["--label-column", "b"], 2, "the columns are file, a"),
        ("index,label\n30,cat\n", None, [], 1, "from 0 to 29"),
        ("", None, [], 1, "none of its rows"),
        ("ant/0.png,cat\n", "ant/1.png\nnone.png\n", [], 1, "line 2: the pack has no sample none.png"),
        (None, '{"duplicates": [3]}', [], 1, "what packtool inspect --json prints"),
        (None, '{"cut": ', [], 1, "it is not JSON"),
        (
            None,
            "\n".join(f"{name}/{n}.png" for name in ("ant", "bee", "cat") for n in range(10)),
            [],
            1,
            "every sample",
        ),
        ("ant/0.png,cat\n", "ant/1.png", ["--dry-run"], 0, ""),
    ],
)
def test_bad_input_changes_nothing(pack, tmp_path, table, drop, flags, status, message):
    before = content(pack)
    arguments = [] if table is None else [put(tmp_path / "a.csv", table)]
    arguments += [] if drop is None else ["--drop", put(tmp_path / "drop.txt", drop)]
    done = cli("relabel", pack, *arguments, *flags)
    assert done.status == status and message in done.err and content(pack) == before


def test_a_state_from_before_an_edit_is_refused(pack, tmp_path):
    state = packtool.Reader(pack, 4, crop=8).state_dict()
    cli("relabel", pack, "--drop", put(tmp_path / "drop.txt", "ant/0.png"))
    with pytest.raises(packtool.PacktoolError, match="before this one was appended to or relabelled"):
        packtool.Reader(pack, 4, crop=8).load_state_dict(state)


@pytest.mark.parametrize("kind", ["report", "list", "table"])
def test_a_file_from_before_a_name_went_to_another_image_does_not_touch_that(tmp_path, out, kind):
    for name, seed in (("cat/a", 0), ("cat/z", 0), ("dog/b", 1)):
        put(tmp_path / f"s/{name}.png", noise(seed))
    convert("folder", tmp_path / "s", out)
    texts = {"report": cli("inspect", out, "--json").out, "list": "cat/z.png", "table": "cat/z.png,dog"}
    file = put(tmp_path / "old.txt", texts[kind])
    os.utime(file, (0, file.stat().st_mtime - 10))
    words = "relabel", out, *([] if kind == "table" else ["--drop"]), file
    assert cli(*words).status == 0
    put(tmp_path / "s/cat/z.png", noise(2))
    convert("folder", tmp_path / "s", out, append=True, changed="replace")
    before, done = content(out), cli(*words)
    assert done.status == 1 and "cat/z.png has gone to another image" in done.err and content(out) == before
    assert cli("relabel", out, "--drop", put(tmp_path / "new.txt", "cat/z.png")).status == 0
    assert column(out, "name") == ["cat/a.png", "dog/b.png"]
