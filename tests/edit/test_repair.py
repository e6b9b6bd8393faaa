import json
import shutil

import pytest

from tests.edit.making import assert_holds
from tests.making import ROOT, class_folders, cli, content, convert, flip_bit, named_labels, noise, put
from tests.release import programs


def edit(source, pack, tmp_path):
    put(source / "aardvark/0.png", noise(1))
    convert("folder", source, pack, append=True)
    table, drop = put(tmp_path / "a.csv", "bee/0.png,cat\n"), put(tmp_path / "drop.txt", "ant/1.png\n")
    assert cli("relabel", pack, table, "--drop", drop).status == 0


@pytest.mark.parametrize("options", [{}, {"store": "jpeg", "shuffle": 1}, {"dtype": "float16", "size": 8}])
def test_any_file_of_an_edited_pack_comes_back_as_it_was(source, tmp_path, out, options):
    convert("folder", source, out, shard_size="200kB", **options)
    edit(source, out, tmp_path)
    whole = content(out)
    for name in [name for name in whole if name == "manifest.json" or name.encode() in whole["manifest.json"]]:
        for damage in (lambda file: flip_bit(file, -2), lambda file: file.unlink()):
            damage(out / name)
            done = cli("verify", out)
            assert done.status == 1 and name in done.err
            assert f"rebuilt {name}" in cli("convert", "folder", source, out, "--repair").out and content(out) == whole


def test_an_edited_pack_from_a_release_opens_and_can_be_repaired(tmp_path, out):
    programs.write_source(tmp_path)
    whole = content(shutil.copytree(ROOT / "tests/packs/version-2/edited", out))
    labels = {"ant/0.png": "bee", "ant/6.png": "ant", "bee/1.png": "bee", "bee/4.png": "bee", "bee/7.png": "bee"}
    assert named_labels(out) == labels | {"cat/2.png": "cat", "cat/5.png": "cat"}
    assert cli("verify", out, "--source", tmp_path / "images").status == 0
    for file in (out / "manifest.json", *out.glob("image-0????-*")):
        file.unlink()
    assert cli("convert", "folder", tmp_path / "images", out, "--repair").status == 0
    changed = {name.partition("spare")[0] for name, data in whole.items() if content(out).get(name) != data}
    assert changed == {"manifest.json", "field-0-"} and cli("verify", out).status == 0  # they are in today's format
    assert named_labels(out) == labels | {"cat/2.png": "cat", "cat/5.png": "cat"}


def test_verify_names_the_damaged_sample_past_a_dropped_one(source, pack, tmp_path):
    edit(source, pack, tmp_path)
    first = json.loads((pack / "manifest.json").read_text())["image"]["shards"][0]
    flip_bit(pack / first["file"]["name"], -1)
    assert f"1 of them is damaged: ant/{first['samples'] - 1}.png" in cli("verify", pack).err


def test_a_dropped_sample_need_not_be_in_the_source_any_more(source, pack, tmp_path):
    edit(source, pack, tmp_path)
    labels = named_labels(pack)
    (source / "ant/1.png").unlink()
    next(pack.glob("image-00000-*")).unlink()
    assert cli("convert", "folder", source, pack, "--repair").status == 0
    assert_holds(pack, source, labels)


def test_each_source_mends_its_own_shards(source, pack, tmp_path):
    put(tmp_path / "week2/dog/0.png", noise(0))
    convert("folder", tmp_path / "week2", pack, append=True)
    whole, (first, *_, last) = content(pack), sorted(pack.glob("image-0????-*"))
    first.unlink()
    last.unlink()
    done = cli("convert", "folder", source, pack, "--repair")
    assert done.status == 1 and "lacks dog/0.png" in done.err and first.exists()
    assert cli("convert", "folder", tmp_path / "week2", pack, "--repair").status == 0 and content(pack) == whole


def test_a_column_that_is_lost_with_its_copy_is_not_guessed(source, pack, tmp_path):
    edit(source, pack, tmp_path)
    manifest = json.loads((pack / "manifest.json").read_text())
    for file in (manifest["spare"], manifest["fields"]["label"]["values"]):
        (pack / file["name"]).unlink()
    before = content(pack)
    assert "so is its spare copy" in cli("convert", "folder", source, pack, "--repair").err and content(pack) == before


@pytest.mark.parametrize("lost", ["train/manifest.json", "val/manifest.json", "val/field-0-*", "val/image-00000-*"])
def test_an_edited_split_and_a_plain_one_are_repaired_together(tmp_path, out, lost):
    for split in ("train", "val"):
        class_folders(tmp_path / "s" / split, each=2)
    convert("folder", tmp_path / "s", out)
    cli("relabel", out / "train", put(tmp_path / "a.csv", "bee/0.png,cat\n"))
    whole = content(out)
    next(out.glob(lost)).unlink()
    shutil.copytree(out, tmp_path / "copy")
    assert cli("convert", "folder", tmp_path / "s", tmp_path / "copy", "--append").status == 1
    assert content(tmp_path / "copy") == content(out)
    assert cli("convert", "folder", tmp_path / "s", out, "--repair").status == 0 and content(out) == whole
