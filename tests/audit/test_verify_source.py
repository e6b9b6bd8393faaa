"""verify --source on masks, keypoints and bands: silent on a sound pack, and exact about a source that has changed."""

import numpy as np
import pytest

from packtool.pack.columns import RaggedColumn
from packtool.pack.encoding import encode
from packtool.pack.pack import Pack
from packtool.storage.place import Place
from packtool.write.edit.rewriting import with_columns
from tests.audit.making import (
    SOURCES,
    STORED,
    bands,
    class_mask,
    converted,
    put_tiff,
    with_class_masks,
    with_objects,
)
from tests.making import cli, convert, put

GEOMETRIES = [{}, {"resize": 29, "crop": 30}, {"size": (77, 50), "fit": "pad", "interpolation": "bicubic"}]


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source"


def faults(pack, source, *flags):
    done = cli("verify", pack, "--source", source, "--all", "--quiet", *flags)
    assert (done.status == 0) == ("matches its source" in done.out and not done.err)
    return done.err


@pytest.mark.parametrize("geometry", GEOMETRIES)
@pytest.mark.parametrize(("name", "store"), STORED)
def test_a_sound_pack_matches_in_every_store(source, out, name, store, geometry):
    converted(name, source, out, store=store, shuffle=1, **geometry)
    assert faults(out, source) == ""


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize(("exif", "drawn_on"), [("apply", "stored"), ("ignore", "upright"), ("apply", None)])
def test_labels_follow_an_exif_turn(tmp_path, orientation, exif, drawn_on):
    masks, objects = with_class_masks(tmp_path / "m", [0, 2], orientation=orientation), tmp_path / "o"
    file = with_objects(objects, [0, 2], orientation) / "instances.json"
    if drawn_on == "upright" and orientation >= 5:
        file.write_text(file.read_text().replace("height", "H").replace("width", "height").replace('"H"', '"width"'))
        for number in (0, 2):
            put(masks / f"masks/{number}.png", class_mask(number).T)
    for name, source in (("class masks", masks), ("objects", objects)):
        convert(SOURCES[name][1], source, tmp_path / name, exif=exif, boxes_on=drawn_on, resize=33, **SOURCES[name][2])
        assert faults(tmp_path / name, source) == ""


def test_a_converter_that_forgot_to_swap_sides_would_be_caught(source, out, monkeypatch):
    monkeypatch.setattr("packtool.images.geometry.with_sides_swapped", lambda keypoints: keypoints)
    convert("detection", with_objects(source, orientation=2), out, exif="apply", boxes_on="stored", with_="keypoints")
    assert "its keypoint 1 of object 0 is" in faults(out, source)


def test_one_changed_pixel_of_a_class_mask_is_found(source, out):
    converted("class masks", source, out, store="jpeg")
    mask = class_mask(2)
    old, mask[20, 30] = mask[20, 30], 255
    put(source / "masks/2.png", mask)
    assert f"in 1 pixel: at row 20, column 30 it has {old}, and the source gives 255" in faults(out, source)


def test_the_pack_remembers_what_mask_values_meant_and_asks_for_masks(source, out, tmp_path):
    with_class_masks(source, masks="../drawn")
    for number in range(4):
        put(tmp_path / f"drawn/{number}.png", np.uint8([200, 90, 10, 0])[class_mask(number).clip(0, 3)])
    convert(
        "segmentation", source, out, masks=tmp_path / "drawn", mask_values="90,10,200,0=-1", ignore_index=-1, crop=70
    )
    assert "was converted with --masks. Pass that here too" in faults(out, source)
    assert faults(out, source, "--masks", tmp_path / "drawn") == ""
    put(tmp_path / "drawn/1.png", np.full((5, 5), 90, np.uint8))
    assert "its mask has another size than its image" in faults(out, source, "--masks", tmp_path / "drawn")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("42, 10, 18, 34]", "42, 10, 42, 34]", "its field masks differs from the source's in"),
        ("41, 11, 2", "40, 11, 2", "keypoint 1 of object 0 is [41.0, 11.0, 2.0, 2.0], and the source's is [40.0, 11"),
        ("41, 11, 2", "41, 11, 1", "its keypoint 1 of object 0 is"),
        ("left_eye", "chin", "its keypoint 0 of object 0 is"),
        (": 102,", ": 555,", "its image_id is [102], and the source's is [555]"),
        ('id": 7,', 'id": 8,', "The class bee has the id 7, and the source's is 8"),
    ],
)
def test_a_changed_object_is_found(source, out, old, new, message):
    converted("objects", source, out)
    file = source / "instances.json"
    file.write_text(file.read_text().replace(old, new))
    assert message in faults(out, source)


def test_an_image_of_another_size_is_found_even_if_it_looks_the_same(source, out):
    for side in (16, 32):
        put(source / f"{side}/images/0.png", np.zeros((side, side, 3), np.uint8))
        put(source / f"{side}/masks/0.png", np.ones((side, side), np.uint8))
    convert("segmentation", source / "16", out, size=(8, 8))
    assert "its original_size is [16, 16], and the source's is [32, 32]" in faults(out, source / "32")


@pytest.mark.parametrize("geometry", GEOMETRIES)
@pytest.mark.parametrize("dtype", ["uint8", "int16", "float16", "float32"])
def test_a_changed_band_is_named(source, out, dtype, geometry):
    converted("bands", source, out, dtype=dtype, input_range="0-4000", **geometry)
    assert faults(out, source) == ""
    put_tiff(source / "tree/1.tif", bands(1) + np.uint16([0, 0, 0, 200, 0]) * (bands(1) != 9999))
    assert ("its pixels differ" if dtype == "uint8" else "in band 3") in faults(out, source)


def test_one_level_in_65536_is_found(source, out):
    converted("bands", source, out)
    values = bands(2)
    values[20, 20, 4] += 1
    put_tiff(source / "ground/2.tif", values)
    assert "in 1 value, by up to 1, in band 4" in faults(out, source)
    put_tiff(source / "ground/2.tif", values[:, :, :4])
    assert "it has 4 band(s), and the pack has 5" in faults(out, source)


def test_every_layout_of_bands_raises_no_false_alarm(source, out):
    planes, floats = np.moveaxis(bands(0), 2, 0), np.where(bands(1) == 9999, np.nan, bands(1) / 7).astype("f4")
    put_tiff(source / "planar.tif", planes, planarconfig="separate", compression="zlib", byteorder=">")
    put_tiff(source / "pages.tif", planes, planarconfig=None)
    put_tiff(source / "rows.tif", bands(0), planarconfig=None)
    put_tiff(source / "imagej.tif", planes, planarconfig=None, imagej=True, truncate=True)
    put_tiff(source / "turned.tif", bands(0), extratags=[(274, "H", 1, 6), (42113, "s", 0, "9999")])
    put_tiff(source / "floats.tif", floats)
    convert("folder", source, out, color="all", dtype="float32", resize=30)
    assert faults(out, source) == ""


@pytest.mark.parametrize("options", [{"color": "all"}, {"dtype": "uint16"}, {"dtype": "uint16", "color": "gray"}])
@pytest.mark.parametrize("folder", ["exif", "pngsuite", "pillow"])
def test_odd_images_raise_no_false_alarm_as_bands(data, out, folder, options):
    convert("folder", data / "images" / folder, out, on_error="skip", exif="apply", **options)
    assert faults(out, data / "images" / folder) == ""


@pytest.mark.parametrize(
    ("kind", "folder", "options"),
    [
        ("segmentation", "segmentation/voc-palette", {}),
        ("segmentation", "segmentation/ade20k-gray", {}),
        ("segmentation", "segmentation/dubai-rgb", {}),
        ("segmentation", "segmentation/membrane-binary", {}),
        ("detection", "coco-instances/tiny-coco", {"with_": "masks"}),
        ("detection", "coco-keypoints/mmpose", {"with_": "masks,keypoints"}),
        ("folder", "tiff/sentinel2-12band", {"color": "all"}),
    ],
)
def test_real_sets_match(data, out, kind, folder, options):
    convert(kind, data / folder, out, resize=200, crop=210, **options)
    assert faults(out, data / folder) == ""


@pytest.mark.parametrize(("name", "field"), [("class masks", "mask"), ("objects", "masks")])
def test_plain_verify_finds_runs_that_do_not_cover_their_image(source, out, name, field):
    converted(name, source, out)
    pack = Pack(out)
    column = pack.column(field)
    values = column.values.copy()
    values[-2] += 1
    changed = RaggedColumn(column.field, values, column.shapes, "")
    (out / "manifest.json").write_bytes(encode(with_columns(Place(str(out)), pack.manifest, [(field, changed)])))
    done = cli("verify", out)
    assert done.status == 1 and "do not cover their images, in 1 sample: " in done.err and "3.png" in done.err
