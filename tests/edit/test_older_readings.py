"""A source is read as its pack says that it was, whatever today's defaults are."""

import shutil

import pytest

import packtool
from tests.edit.older_readings import ARCHIVE, CASES, arguments
from tests.making import cli, content
from tests.sources.layouts import images, packs_in, written


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    shutil.unpack_archive(ARCHIVE, folder := tmp_path_factory.mktemp("released"))
    return folder


def is_sound(name, out, source):
    flags = arguments(name, source, out)[4:]
    return cli("verify", out, "--source", source, "--all", *(flags if "--labels" in flags else ())).status == 0


def samples_of(out):
    return {
        (split, name): image.tobytes()
        for split, pack in packs_in(out).items()
        for name, image in packtool.Dataset(pack, ["name", "image"], normalized=True)
    }


@pytest.mark.parametrize("name", CASES)
def test_a_released_pack_is_repaired(tmp_path, out, released, name):
    source, whole = written(tmp_path / "s", CASES[name][1]), content(shutil.copytree(released / name, out))
    for file in [*out.rglob("image-0*"), *out.rglob("label*"), *out.rglob("boxes*")]:
        file.unlink()
    done = cli(*arguments(name, source, out), "--repair")
    assert done.status == 0 and content(out) == whole, done.err
    assert is_sound(name, out, source)


@pytest.mark.parametrize("name", CASES)
def test_a_released_pack_gains_just_the_new_sample(tmp_path, out, released, name):
    _, files, more = CASES[name]
    source, before = written(written(tmp_path / "s", files), more), samples_of(shutil.copytree(released / name, out))
    done = cli(*arguments(name, source, out), "--append")
    assert done.status == 0, done.err
    after = samples_of(out)
    assert before.items() <= after.items() and len(after) == len(before) + 1 and is_sound(name, out, source)


def test_a_repair_finds_samples_by_name_in_a_table_that_was_sorted_since(tmp_path, out):
    rows = [f"{key}.png,{label}" for key, label in zip("dacb", "xyxy", strict=True)]
    source = written(tmp_path / "s", images("{a,b,c,d}.png") | {"t.csv": "\n".join(["file,label", *rows])})
    assert cli("convert", source, out).status == 0
    whole = content(out)
    written(source, {"t.csv": "\n".join(["file,label", *sorted(rows)])})
    next(out.glob("image-00000-*")).unlink()
    assert cli("convert", source, out, "--repair").status == 0 and content(out) == whole
