"""A pack whose recipe changes sizes records what they were."""

import dataclasses

import pytest
from PIL import Image

import packtool
from packtool.pack.encoding import encode
from packtool.pack.pack import Pack
from tests.making import class_folders, column, content, convert, is_sound, noise, put


@pytest.mark.parametrize("options", [{"resize": 20}, {"crop": 20}, {"size": 20}])
def test_each_images_size_is_recorded(pictures, out, options):
    convert("folder", pictures, out, **options)
    assert column(out, "original_size") == [
        list(Image.open(pictures / name).size[::-1]) for name in column(out, "name")
    ]


def test_a_pack_that_keeps_the_sizes_stores_none(mixed):
    assert "original_size" not in Pack(mixed).manifest.fields


def test_the_sources_own_field_outranks_it(out):
    with packtool.Writer(out, resize=6) as writer:
        writer.add(noise(0), original_size=[480, 640])
    assert column(out, "original_size") == [[480, 640]]


def test_a_pack_without_it_is_repaired_and_appended_to(tmp_path, out):
    convert("folder", source := class_folders(tmp_path / "source", each=2), out, resize=20)
    manifest = Pack(out).manifest
    fields = dict(manifest.fields)
    (out / fields.pop("original_size").values.name).unlink()
    (out / "manifest.json").write_bytes(encode(dataclasses.replace(manifest, fields=fields)))
    whole = content(out)
    for lost in ("manifest.json", fields["label"].values.name):
        (out / lost).unlink()
        convert("folder", source, out, resize=20, repair=True)
        assert content(out) == whole
    put(source / "ant" / "new.png", noise(0, 30, 40))
    convert("folder", source, out, append=True)
    assert Pack(out).samples == 7 and "original_size" not in Pack(out).manifest.fields and is_sound(out, source)
