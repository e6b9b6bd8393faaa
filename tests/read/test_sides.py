"""`split` and `folds`: twins share a side, and no edit moves a sample to another."""

import numpy as np
import pytest

import packtool
from packtool import Dataset
from tests.making import cli, convert, noise, put


def add(folder, pack, rows, **options):
    """Converts or appends rows of (name, the image's seed, label, patient)."""
    for name, seed, *_ in rows:
        put(folder / f"{name}.png", noise(seed, 3, 3))
    lines = (f"{name}.png,{label},{patient}\n" for name, _, label, patient in rows)
    table = put(folder.with_suffix(".csv"), "file,label,patient\n" + "".join(lines))
    convert("folder", folder, pack, labels=table, append=pack.exists(), **options)
    return pack


def usual(numbers):
    return [(f"n{at}", at, "abc"[at % 3], at // 4) for at in numbers]


def edit(pack, fixes="", drop=""):
    table = [put(pack.with_name("fixes.csv"), fixes)] if fixes else []
    dropped = ["--drop", put(pack.with_name("drop.txt"), drop)] if drop else []
    assert cli("relabel", pack, *table, *dropped).status == 0


def sides(packs, method="split", **options):
    """By the samples' names."""
    dataset = Dataset(packs)
    parts = dataset.split(0.2, **options) if method == "split" else [val for _, val in dataset.folds(4, **options)]
    names = dataset.column("name")
    assert sorted(np.concatenate(parts)) == list(range(len(dataset)))
    return {name.removesuffix(".png"): side for side, part in enumerate(parts) for name in names[part]}


either = pytest.mark.parametrize("method", ["split", "folds"])


@either
@pytest.mark.parametrize("options", [{}, {"group": "patient"}, {"stratify": "patient", "seed": 5}, {"stratify": None}])
def test_no_edit_moves_a_sample_and_new_ones_are_shared_out(tmp_path, out, method, options):
    known = sides(add(tmp_path / "0", out, usual(range(200))), method, **options)
    edits = [
        lambda: edit(out, drop="n0.png"),
        lambda: edit(out, "".join(f"n{at}.png,a\n" for at in range(1, 60))),
        *(lambda at=at: add(tmp_path / f"{at}", out, usual(range(at, at + 20))) for at in range(200, 300, 20)),
        lambda: add(tmp_path / "1", out, [("new class", 500, "z", "no number")]),
        lambda: edit(out, "n201.png,z\n", "n200.png\nn77.png"),
        lambda: add(tmp_path / "2", out, [("n5", 600, "b", 1), ("renamed", 6, "c", 1)], changed="replace"),
    ]
    for each in edits:
        each()
        now = sides(out, method, **options)
        assert all(known.setdefault(name, side) == side for name, side in now.items())
    assert len(now) == 298 and now["renamed"] == known["n6"]
    assert abs(sum(known[f"n{at}"] == 1 for at in range(200, 300)) - (20 if method == "split" else 25)) <= 4


def test_the_labels_themselves_stand_for_their_field(tmp_path, out):
    before = sides(add(tmp_path / "0", out, usual(range(80))), group="patient")
    edit(out, "n9.png,c\n", "n0.png")
    dataset = Dataset(out)
    assert sides(out, stratify=dataset.labels, group=list(dataset.column("patient"))).items() < before.items()


def test_groups_of_the_callers_own_keep_their_sides_through_appends(tmp_path, out):
    before = sides(add(tmp_path / "0", out, usual(range(80))), group=np.arange(80) % 30)
    add(tmp_path / "1", out, usual(range(80, 90)))
    groups = [int(name[1:-4]) for name in Dataset(out).column("name")]
    order = {number: at % 30 for at, number in enumerate(groups[:80])}
    assert before.items() < sides(out, group=[order.get(number, number) for number in groups]).items()


@either
def test_twins_share_a_side_and_the_parts_stay_near_what_was_asked(tmp_path, out, method):
    rows = [(f"{copy}{at}", at, "ab"[at % 2], 0) for at in range(50) for copy in "xy"]
    found = sides(add(tmp_path / "0", out, rows), method)
    assert all(found[f"x{at}"] == found[f"y{at}"] for at in range(50))
    assert list(found.values()).count(1) in ((20,) if method == "split" else (24, 26))


def test_only_twins_that_were_parted_are_moved(tmp_path, out):
    plain = sides(add(tmp_path / "0", tmp_path / "plain", usual(range(100))))
    rows = [(name, at % 70, *rest) for name, at, *rest in usual(range(100))]
    found, parted = (
        sides(add(tmp_path / "1", out, rows)),
        [at for at in range(30) if plain[f"n{at}"] != plain[f"n{at + 70}"]],
    )
    moved = [int(name[1:]) % 70 for name in found if found[name] != plain[name]]
    assert parted and sorted(moved) == parted and abs(sum(found.values()) - 20) <= 1


@either
def test_groups_that_share_an_image_share_a_side(tmp_path, out, method):
    rows = [(f"n{at}", at // 2, "a", (at + 1) // 2 + at // 10) for at in range(200)]  # chains of ten
    found = sides(add(tmp_path / "0", out, rows), method, group="patient")
    assert all(found[f"n{at}"] == found[f"n{at // 10 * 10}"] for at in range(200)) and len(set(found.values())) > 1


@either
def test_a_new_sample_joins_its_group_or_its_twin_and_a_conflict_raises(tmp_path, out, method):
    before = sides(add(tmp_path / "0", out, usual(range(80))), method, group="patient")
    edit(out, drop="n3.png")
    rows = [(f"member{at}", 100 + at, "a", at) for at in range(20)] + [
        (f"twin{at}", at, "a", 50 + at) for at in range(20)
    ]
    now = sides(add(tmp_path / "1", out, rows, changed="add"), method, group="patient")
    assert all((now[f"member{at}"], now[f"twin{at}"]) == (before[f"n{4 * at}"], before[f"n{at}"]) for at in range(20))
    other = next(at for at in range(20) if before[f"n{4 * at}"] != before["n79"])
    add(tmp_path / "2", out, [("both", 79, "a", other)], changed="add")
    with pytest.raises(packtool.PacktoolError, match=r"both\.png have one group.*relabel --drop"):
        sides(out, method, group="patient")
    edit(out, drop="both.png")
    assert sides(out, method, group="patient") == now


@either
def test_several_packs_keep_their_sides_whichever_grows(tmp_path, method):
    rows = [(name, at, {"a": "d"}.get(label, label), patient) for name, at, label, patient in usual(range(60, 100))]
    packs = [add(tmp_path / "0", tmp_path / "a", usual(range(60))), add(tmp_path / "1", tmp_path / "b", rows)]
    known = sides(packs, method)
    for at, pack in ((100, packs[1]), (110, packs[0]), (120, packs[1])):
        add(tmp_path / f"{at}", pack, [(f"n{each}", each, f"new {at}", 0) for each in range(at, at + 10)])
        edit(packs[0], drop=f"n{at // 10}.png")
        assert all(known.setdefault(name, side) == side for name, side in sides(packs, method).items())


def test_a_dataset_that_was_opened_before_an_edit_keeps_its_sides(tmp_path, out):
    edit(add(tmp_path / "0", out, usual(range(40))), drop="n0.png")
    dataset, expected = Dataset(out), Dataset(out).split(0.2)[1]
    edit(out, drop="n1.png")
    assert np.array_equal(dataset.split(0.2)[1], expected)


@pytest.mark.parametrize("group", [None, "patient"])
def test_folds_are_even_stratified_and_seeded(tmp_path, out, group):
    dataset = Dataset(add(tmp_path / "0", out, usual(range(203))))
    folds, patients = dataset.folds(5, group=group), dataset.column("patient")
    for train, val in folds:
        assert sorted([*train, *val]) == list(range(203))
        assert np.abs(np.bincount(dataset.labels[val]) - np.bincount(dataset.labels) / 5).max() < (3 if group else 1)
        assert bool(set(patients[train]) & set(patients[val])) == (group is None)
    assert np.array_equal(folds[0][1], dataset.folds(5, group=group)[0][1])
    assert len(set(folds[0][1]) & set(dataset.folds(5, group=group, seed=1)[0][1])) < 25


def test_no_fold_is_empty_and_too_few_groups_are_refused(tmp_path, out):
    dataset = Dataset(add(tmp_path / "0", out, [(f"n{at}", at, "ab"[at % 2], min(at, 3)) for at in range(30)]))
    assert sorted(len(val) for _, val in dataset.folds(4, group="patient")) == [1, 1, 1, 27]
    for count, message in ((5, "only 4 groups"), (1, "from 2 to 30"), (0.2, "whole number")):
        with pytest.raises(packtool.PacktoolError, match=message):
            dataset.folds(count, group="patient")
