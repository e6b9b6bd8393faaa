"""Editing, repairing, exporting and joining packs of masks, keypoints and bands. One conversion is the measure."""

import dataclasses
import json
import shutil

import h5py
import numpy as np
import pytest

import packtool
from packtool import tiny
from packtool.pack.manifest import decode
from tests.audit.making import (
    CLASSES,
    SOURCES,
    STORED,
    bands,
    class_mask,
    converted,
    with_class_masks,
    with_objects,
)
from tests.making import cli, column, content, convert, flip_bit, is_sound, put
from tests.release import programs


def samples(pack, fields=None):
    """Every field of every sample, by its name."""
    first = pack[0] if isinstance(pack, list) else pack
    fields = fields or ["image", *json.loads((first / "manifest.json").read_text())["fields"]]
    dataset = packtool.Dataset(pack, {name: name for name in fields}, normalized="float" in first.name)
    return {each["name"]: {name: np.asarray(each[name]).tolist() for name in fields} for each in dataset}


@pytest.fixture
def released(tmp_path):
    """A source, and its detection pack from before image_id and original_size."""
    programs.write_source(tmp_path / "old source")
    return tmp_path / "old source", shutil.copytree(programs.PACKS / "detection", tmp_path / "released")


@pytest.mark.parametrize(("name", "store"), STORED)
def test_appending_dropping_and_joining_give_one_conversions_samples(tmp_path, out, name, store):
    options, source = {"store": store, "resize": 30, "crop": 36, "normalize": "unit"}, tmp_path / "all"
    converted(name, source, tmp_path / "whole", range(5), **options)
    converted(name, tmp_path / "first", out, range(3), **options)
    converted(name, tmp_path / "rest", tmp_path / "second", range(3, 5), **options)
    whole = samples(tmp_path / "whole")
    assert samples([out, tmp_path / "second"]) == whole
    assert "keeps" not in convert(SOURCES[name][1], source, out, append=True)  # the pack remembers its options
    assert samples(out) == whole and is_sound(out, source)
    dropped = column(out, "name")[2]
    assert cli("relabel", out, "--drop", put(tmp_path / "drop.txt", dropped)).status == 0
    del whole[dropped]
    assert samples(out) == whole and is_sound(out, source)
    fields = ["name", {"class masks": "mask", "objects": "masks", "bands": "label"}[name]]
    for names, values in packtool.Reader(out, 3, fields=fields):
        assert [each.tolist() for each in values] == [whole[each][fields[1]] for each in names]


@pytest.mark.parametrize("name", ["class masks", "objects"])
def test_no_store_loses_a_pixel_of_a_mask(tmp_path, name):
    fields = ["name", "mask"] if name == "class masks" else ["name", "masks", "keypoints"]
    for store in ("raw", "compact", "jpeg"):
        converted(name, tmp_path / "source", tmp_path / store, store=store)
    assert (
        samples(tmp_path / "raw", fields) == samples(tmp_path / "compact", fields) == samples(tmp_path / "jpeg", fields)
    )
    if name == "class masks":
        assert column(tmp_path / "jpeg", "mask") == [class_mask(number).tolist() for number in range(4)]


@pytest.mark.parametrize("is_edited", [False, True])
@pytest.mark.parametrize(("name", "store"), STORED)
def test_repair_gives_the_same_bytes(tmp_path, out, name, store, is_edited):
    source, options = tmp_path / "source", {"store": store, "resize": 30}
    converted(name, source, out, range(3), **options)
    if is_edited:
        converted(name, source, out, append=True)
    sound, manifest = content(out), json.loads((out / "manifest.json").read_text())
    columns = [field["values"]["name"] for field in manifest["fields"].values()]
    for files in ([manifest["image"]["shards"][-1]["file"]["name"]], columns, ["manifest.json"]):
        for file in files:
            flip_bit(out / file, -3)
        convert(SOURCES[name][1], source, out, repair=True, **SOURCES[name][2], **options)
        assert content(out) == sound


def test_an_appended_shard_is_repaired_by_the_command_that_made_it(tmp_path, out):
    """That source alone would not tell what its masks' values mean."""
    for name, numbers in (("first", [0]), ("later", [1])):
        with_class_masks(tmp_path / name, numbers)
    put(tmp_path / "first/masks/0.png", class_mask(0).clip(0, 2) * 100)
    put(tmp_path / "later/masks/1.png", class_mask(1).clip(0, 2) * 100 + np.uint8(np.indices((43, 62)).sum(0) % 5))
    convert("segmentation", tmp_path / "first", out, mask_values="0,100,200", snap_masks=True)
    convert("segmentation", tmp_path / "later", out, append=True)
    assert column(out, "mask")[1] == class_mask(1).clip(0, 2).tolist()
    sound = content(out)
    flip_bit(max(out.glob("image-0????-*")), -1)
    convert("segmentation", tmp_path / "later", out, repair=True)
    assert content(out) == sound


def test_a_released_detection_pack_is_verified_and_repaired_to_its_own_bytes(released):
    source, pack = released
    sound = content(pack)
    assert is_sound(pack, source)
    for pattern in ("image-0????-*", "field-0-*"):
        flip_bit(min(pack.glob(pattern)), -1)
        convert("detection", source, pack, repair=True, **programs.CONVERSIONS["detection"])
        assert content(pack) == sound
    (pack / "manifest.json").unlink()
    convert("detection", source, pack, repair=True, **programs.CONVERSIONS["detection"])
    rebuilt = content(pack)
    now, then = (decode(each.pop("manifest.json"), "")[0] for each in (rebuilt, sound))
    assert (
        rebuilt == sound and dataclasses.replace(now, counts=then.counts, origin=then.origin) == then
    )  # counts are in words
    assert now.origin.options == then.origin.options | {"infer": "layout"}


def test_a_released_detection_pack_is_joined_with_a_new_one_and_appended_to(released, tmp_path, out):
    source, pack = released
    old, file = samples(pack), source / "a.json"
    put(source / "images/new.png", programs.picture(3))
    coco = json.loads(file.read_text())
    coco["images"].append({"id": 50, "file_name": "new.png"})
    coco["annotations"].append({"image_id": 50, "category_id": 2, "bbox": [20, 15, 12, 12]})
    file.write_text(json.dumps(coco))
    convert("detection", source, out, **programs.CONVERSIONS["detection"])
    assert sum(len(images) for images, _, _ in packtool.Reader([pack, out], 4)) == 17
    for packs in ([pack, out], [out, pack]):
        with pytest.raises(packtool.PacktoolError, match=r"image_id of these packs can't be joined.*no such field"):
            packtool.Reader(packs, 4, fields=["image", "image_id"])
    convert("detection", source, pack, append=True)
    assert samples(pack) == old | samples(out, list(next(iter(old.values())))) and is_sound(pack, source)


def test_append_refuses_another_task_by_name(tmp_path, pictures):
    packs = {name: tmp_path / name for name in SOURCES}
    for name, pack in packs.items():
        converted(name, tmp_path / f"{name} source", pack)
    masks, objects = with_class_masks(tmp_path / "m", [7]), with_objects(tmp_path / "o", [7])
    for kind, source, name, options, message in [
        ("folder", pictures, "class masks", {}, "is a segmentation set"),
        ("segmentation", masks, "bands", {}, "is a segmentation set"),
        ("segmentation", masks, "class masks", {"ignore_index": 0}, "made with ignore_index 255, not 0"),
        ("detection", objects, "objects", {"with_": "masks"}, "lacks keypoints"),
        ("folder", pictures, "bands", {}, "it has 3 bands, and the pack's images have 5"),
    ]:
        before = content(packs[name])
        with pytest.raises(packtool.PacktoolError, match=message):
            convert(kind, source, packs[name], append=True, **options)
        assert before.items() <= content(packs[name]).items()


def test_append_refuses_other_keypoints_and_warns_of_ids_that_clash(tmp_path, out):
    converted("objects", tmp_path / "source", out)
    file = with_objects(tmp_path / "later", [5]) / "instances.json"
    text = file.read_text()
    file.write_text(text.replace('"nose", ', "").replace("[0, 0, 0, ", "["))
    with pytest.raises(packtool.PacktoolError, match=r"3 keypoints for each object .* and 2 keypoints"):
        convert("detection", file.parent, out, append=True)
    file.write_text(text.replace(": 105,", ": 102,").replace('id": 7,', 'id": 8,'))
    warned = convert("detection", file.parent, out, append=True)
    assert "an image_id that it has already: 102" in warned and "the source has others for bee" in warned


def test_append_notices_a_changed_mask_and_takes_a_new_id(tmp_path, out):
    convert("segmentation", source := with_class_masks(tmp_path / "source", range(2)), out)
    with_class_masks(source, [2])
    put(source / "masks/0.png", class_mask(0)[::-1])
    put(source / "masks/2.png", np.where(class_mask(2) == 2, 9, class_mask(2)))
    assert "images/0.png (mask)" in cli("convert", source, out, "--append").err
    convert("segmentation", source, out, append=True, changed="replace")
    assert len(packtool.Dataset(out).classes) == 10 and column(out, "mask")[1] == class_mask(0)[::-1].tolist()
    assert is_sound(out, source)


def test_relabel_corrects_the_labels_of_bands_and_refuses_masks(tmp_path):
    for name in SOURCES:
        converted(name, tmp_path / f"{name} source", tmp_path / name)
        done = cli("relabel", tmp_path / name, put(tmp_path / "fixes.csv", "ground/0.tif,tree\n"))
        assert done.status == 0 if name == "bands" else done.status == 2 and "can only --drop" in done.err
    assert column(tmp_path / "bands", "label") == [1, 0, 1, 1]


def test_equal_images_with_other_masks_are_a_conflict(tmp_path, out):
    source = with_class_masks(tmp_path / "source", [0])
    for name, mask in (("1.png", class_mask(0)[::-1]), ("2.png", class_mask(0))):
        shutil.copy(source / "images/0.png", source / "images" / name)
        put(source / "masks" / name, mask)
    convert("segmentation", source, out)
    ((first, second, third),) = (each["labels"] for each in json.loads(cli("inspect", out, "--json").out)["duplicates"])
    assert first == third != second


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("class masks", {}),
        (
            "class masks",
            {"size": (20, 30), "fit": "pad", "store": "jpeg", "mask_values": "0,1,2,255=-1", "ignore_index": -1},
        ),
        ("objects", {}),
        ("objects", {"resize": 30, "crop": 20, "store": "compact"}),
        ("bands", {}),
        ("bands", {"size": 24, "dtype": "int16", "input_range": "100-4000"}),
        ("bands", {"size": 24, "dtype": "uint8", "input_range": "0-4095"}),
        ("bands", {"size": 24, "dtype": "float16"}),
    ],
)
def test_an_exported_pack_comes_back_the_same(tmp_path, name, options):
    one, other = (tmp_path / f"{options.get('dtype')} {each}" for each in ("one", "other"))
    converted(name, tmp_path / "source", one, **options)
    assert cli("export", "hdf5", one, tmp_path / "a.h5").status == 0
    convert("hdf5", tmp_path / "a.h5", other)
    assert samples(other) == samples(one) and is_sound(other, tmp_path / "a.h5")
    readers = [
        packtool.Reader(pack, 4, seed=0, crop=16, flip=True, fields=list(next(iter(samples(one).values()))))
        for pack in (one, other)
    ]
    assert len({programs.digest(list(reader)) for reader in readers}) == 1
    for about in ("classes", "category_ids", "ignore_index", "mean", "std"):
        assert getattr(readers[0].dataset, about) == getattr(readers[1].dataset, about)


def test_an_export_holds_plain_masks_and_bands(tmp_path):
    for name in ("class masks", "bands"):
        converted(name, tmp_path / f"{name} source", tmp_path / name, [2])
        cli("export", "hdf5", tmp_path / name, tmp_path / f"{name}.h5")
    with h5py.File(tmp_path / "class masks.h5") as masks, h5py.File(tmp_path / "bands.h5") as deep:
        assert np.array_equal(masks["fields/mask"][0], class_mask(2)) and masks["classes"].asstr()[3] == CLASSES[3]
        assert np.array_equal(deep["images"][0], bands(2)) and deep["images"].dtype == np.uint16


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("class masks", {}),
        ("objects", {}),
        ("bands", {}),
        ("bands", {"dtype": "int16", "input_range": "-500-4000"}),
        ("bands", {"dtype": "uint8", "input_range": "0-4095"}),
        ("bands", {"dtype": "float16"}),
    ],
)
def test_the_tiny_reader_gives_the_readers_batches(tmp_path, out, name, options):
    converted(name, tmp_path / "source", out, size=(40, 50), fit="pad", **options)
    cli("relabel", out, "--drop", put(tmp_path / "drop.txt", column(out, "name")[1]))
    reader = packtool.Reader(
        out, 2, seed=0, shuffle=True, fields=["image", "mask" if name == "class masks" else "label"]
    )
    for (images, labels), (expected, wanted) in zip(tiny.Reader(out, 2, shuffle=True), reader, strict=True):
        assert images.dtype == np.float32 and np.allclose(images, expected, atol=1e-6, rtol=0)
        assert programs.digest(labels) == programs.digest(wanted)
