"""What a release promises, against the packs that 0f05f0e and 1965f6d wrote, and what 1965f6d gave."""

import json
import shutil

import numpy as np
import pytest

import packtool
from packtool import augment as A
from tests.making import cli, column, content, convert, is_sound, named_labels, put, scene
from tests.release import programs

RECORDED = json.loads(programs.RECORDED.read_text())
PACKS = programs.PACKS.parent


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    programs.write_pack("many", None, out := tmp_path_factory.mktemp("many") / "many")
    return out


@pytest.mark.parametrize("name", RECORDED["batches"])
def test_a_released_pack_gives_the_same_unrandom_batches(name, path):
    assert programs.batches(programs.PACKS / name) == RECORDED["batches"][name]


@pytest.mark.parametrize("name", ["jpeg-colour", "jpeg-gray"])
def test_either_jpeg_decoder_gives_the_same_batches(name, decoder):
    assert programs.batches(programs.PACKS / name) == RECORDED["batches"][name]


def test_long_epochs_have_the_same_order_and_state(many):
    assert programs.orders(many) == RECORDED["orders"]


@pytest.mark.parametrize("order", RECORDED["orders"])
def test_a_released_state_resumes(many, order):
    assert programs.resumed(many, order, RECORDED["orders"][order]["state"]) == RECORDED["orders"][order]["resumed"]


def test_a_released_packs_state_resumes_even_after_a_repair(tmp_path, out):
    programs.write_source(tmp_path)
    next(shutil.copytree(programs.PACKS / "resized", out).glob("image-00000-*")).unlink()
    convert("folder", tmp_path / "images", out, repair=True)
    reader = packtool.Reader(out, 3, shuffle=True, crop=4, fields=["index"])
    reader.load_state_dict(RECORDED["saved state"]["state"])
    assert [index for (indices,) in reader for index in indices] == RECORDED["saved state"]["rest"]


def test_loops_that_are_left_early_count_epochs_as_they_did():
    assert programs.broken_loops(programs.PACKS / "resized") == RECORDED["broken loops"]


def test_split_gives_the_sides_that_it_gave(many):
    assert programs.sides(many) == RECORDED["sides"]


def test_a_pack_that_a_release_edited_has_its_sides_and_keeps_them(tmp_path, out):
    names = column(shutil.copytree(PACKS / "version-2/edited", out), "name")
    assert packtool.Dataset(out).split(0.4)[1].tolist() == RECORDED["edited sides"]
    held = {names[index] for index in RECORDED["edited sides"]}
    assert cli("relabel", out, "--drop", put(tmp_path / "drop.txt", names[0])).status == 0
    assert {names[index + 1] for index in packtool.Dataset(out).split(0.4)[1]} == held - {names[0]}


def test_every_documented_name_keyword_and_flag_is_still_there():
    assert set(RECORDED["names"]) - programs.names() == set()


def test_every_json_key_and_exit_status_is_still_there():
    assert all(set(RECORDED["json keys"][command]) <= set(keys) for command, keys in programs.json_keys().items())
    assert programs.exit_statuses() == RECORDED["exit statuses"]


def test_the_torch_reader_keeps_its_base_classes():
    torch = pytest.importorskip("torch")
    reader = packtool.torch.Reader(programs.PACKS / "gray", 2)
    assert isinstance(reader, packtool.Reader) and isinstance(reader, torch.utils.data.IterableDataset)


def samples_of(pack):
    fields = ["image", *json.loads((pack / "manifest.json").read_text())["fields"]]
    return [programs.digest(list(sample)) for sample in packtool.Dataset(pack, fields, normalized=True)]


@pytest.mark.parametrize("pack", sorted(PACKS.glob("*/*")), ids=lambda pack: f"{pack.parent.name} {pack.name}")
def test_every_released_pack_opens_whole_and_loses_only_what_is_dropped(pack, tmp_path, out):
    before = samples_of(shutil.copytree(pack, out))
    assert cli("verify", out).status == 0
    stored = json.loads((out / "manifest.json").read_text())["version"]
    assert json.loads(cli("inspect", out, "--json").out)["format_version"] == stored
    done = cli("relabel", out, "--drop", put(tmp_path / "drop.txt", column(out, "name")[0]))
    assert done.status == (len(before) == 1) and samples_of(out) == (before[1:] or before)


@pytest.mark.parametrize(
    "name", [*(f"version-1/{name}" for name in programs.CONVERSIONS if name != "detection"), "version-2/edited"]
)
def test_a_released_pack_can_be_appended_to_and_relabelled(tmp_path, out, name):
    programs.write_source(tmp_path)
    before = samples_of(shutil.copytree(PACKS / name, out))
    put(tmp_path / "images/ant/new.png", scene(0, 40, 40))
    assert convert("folder", tmp_path / "images", out, append=True) == "" and samples_of(out)[:-1] == before
    assert cli("relabel", out, put(tmp_path / "fixes.csv", "bee/1.png,cat\n")).status == 0
    assert [named_labels(out)[each] for each in ("ant/new.png", "bee/1.png")] == ["ant", "cat"]
    assert is_sound(out, tmp_path / "images") and json.loads((out / "manifest.json").read_text())["version"] == 2


@pytest.mark.parametrize("lost", ["image-00000-*", "field-0-*", "manifest.json"])
def test_a_released_pack_whose_column_of_splits_made_none_stays_one_pack(tmp_path, out, lost):
    programs.write_source(tmp_path)
    source, table = tmp_path / "images", programs.write_table(tmp_path)
    whole = content(shutil.copytree(PACKS / "version-2/one-of-two-splits", out))
    assert cli("verify", out, "--source", source, "--labels", table).status == 0
    next(out.glob(lost)).unlink()
    convert("folder", source, out, labels=table, repair=True, resize=12, shrink_only=True)
    assert {name for name, data in content(out).items() if whole[name] != data} <= {"manifest.json"}
    put(source / "ant/new.png", scene(0, 40, 40))
    convert("folder", source, out, labels=put(table, table.read_text() + "ant/new.png,x,val\n"), append=True)
    assert column(out, "split").count("val") == 3


def test_a_version_2_pack_of_bands_and_masks_reads_as_it_did():
    pack, values = programs.PACKS.parent / "version-2/bands", np.arange(180).reshape(6, 6, 5) * 7
    images, masks = next(iter(packtool.Reader(pack, 1, layout="NHWC")))
    assert np.allclose(images[0], np.where(values == 7, 0, (values - 100) / 10), atol=1e-4)
    assert masks[0].tolist() == [[0, 0, 1, 1, 255, 0]] * 6 and packtool.Dataset(pack).classes == ["sea", "ship"]


def test_a_version_2_pack_of_objects_reads_as_it_did():
    flip, fields = [A.RandomHorizontalFlip(1)], ["masks", "keypoints"]
    masks, points = next(
        iter(packtool.Reader(programs.PACKS.parent / "version-2/objects", 1, augment=flip, fields=fields))
    )
    assert np.array_equal(masks[0], [np.eye(4, 6)[:, ::-1]]) and points[0].tolist() == [[[4, 3, 1], [5, 1, 2]]]
