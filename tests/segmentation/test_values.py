"""What a mask's values mean, and what the classes are called."""

import io
import json
import re

import numpy as np
import pytest
import tifffile
from PIL import Image

import packtool
from tests.making import cli, convert, encoded, noise, put
from tests.segmentation.making import COLORS, has_masks, ids, masks_of, photo, simple_set, with_palette
from tests.sources.making import refusal

NAMES = ["ground", "red car", "green", "blue"]
ROWS = [(at, name, *color) for at, (name, color) in enumerate(zip(NAMES, COLORS.tolist(), strict=True))]


def lines(form):
    return "".join(form.format(*row) + "\n" for row in ROWS)


def tiff(values, **options):
    try:
        tifffile.imwrite(buffer := io.BytesIO(), values, **options)
    except NotImplementedError:
        pytest.skip("the last imagecodecs for Python 3.10 can't write such a file")
    return buffer.getvalue()


def classes_of(pack):
    return packtool.Dataset(pack).classes


def with_alpha(colors, alpha):
    return np.dstack([colors, alpha.astype(np.uint8) * 255])


FORMS = {
    "gray": (lambda mask: mask, 4),
    "palette": (with_palette, 4),
    "gray as RGB": (lambda mask: np.dstack([mask] * 3), 4),
    "16 bits": (lambda mask: mask.astype(np.uint16), 4),
    "float TIFF": (lambda mask: tiff(mask.astype(np.float32)), 4),
    "int64 TIFF": (lambda mask: tiff(mask.astype(np.int64)), 4),
    "0 and 255": (lambda mask: mask * 255, 2),
    "0 and 65535": (lambda mask: mask.astype(np.uint16) * 65535, 2),
    "1 bit": (lambda mask: mask > 0, 2),
    "a TIFF whose 0 is white": (lambda mask: tiff(mask, photometric="miniswhite"), 4),
    "a TIFF of 4 bits": (lambda mask: tiff(mask, bitspersample=4), 4),
    "black on transparent white": (lambda mask: with_alpha(np.dstack([255 - 255 * mask] * 3), mask), 2),
    "alpha alone": (lambda mask: with_alpha(np.zeros((24, 32, 3), np.uint8), mask), 2),
    "one colour on transparency": (lambda mask: with_alpha(COLORS[2 - mask], mask), 2),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_mask_gives_its_ids(tmp_path, out, form):
    as_file, count = FORMS[form]
    wanted = [ids(0, count), ids(1, count), ids(2, 1)]
    assert convert("segmentation", simple_set(tmp_path / "s", map(as_file, wanted)), out) == ""
    assert has_masks(out, wanted) and len(classes_of(out)) == count


def test_large_ids_and_the_ignore_index_are_kept(tmp_path, out):
    mask = np.uint16([0, 255, 3001, 3002])[ids(0)]
    source = simple_set(tmp_path / "s", [mask])
    assert "--ignore-index -1" in refusal("segmentation", source, tmp_path / "refused")
    assert convert("segmentation", source, out, ignore_index=-1, size=(32, 32), fit="pad", overwrite=True) == ""
    assert has_masks(out, [np.pad(mask.astype(int), [(4, 4), (0, 0)], constant_values=-1)])


def test_bools_that_tifffile_saved_keep_their_meaning_with_a_warning(tmp_path, out):
    source = simple_set(tmp_path / "s", [tiff(ids(0, 2) > 0)], "tif")
    assert "--mask-values 255,0" in convert("segmentation", source, out) and has_masks(out, [ids(0, 2)])
    assert convert("segmentation", source, out, mask_values="255,0", overwrite=True) == ""
    assert has_masks(out, [1 - ids(0, 2)])


@pytest.mark.parametrize("kind", ["GIF", "PNG"])
def test_a_palette_with_white_first_is_a_doubt(tmp_path, out, kind):
    source = simple_set(tmp_path / "s", [with_palette(ids(0, 2), [255] * 3 + [0] * 3, kind)])
    assert "--mask-values ids" in refusal("segmentation", source, out)
    assert convert("segmentation", source, out, mask_values="binary") == "" and has_masks(out, [1 - ids(0, 2)])
    assert convert("segmentation", source, out, mask_values="ids", overwrite=True) == ""
    assert has_masks(out, [ids(0, 2)])


def test_gray_ids_that_were_saved_with_palettes_of_their_own_are_kept(tmp_path, out):
    wanted = [np.uint8([0, 1, 255])[ids(0, 3)], np.uint8([0, 7])[ids(1, 2)]]
    convert("segmentation", simple_set(tmp_path / "s", [encoded(mask, "GIF") for mask in wanted], "gif"), out)
    assert has_masks(out, wanted) and len(classes_of(out)) == 8


def test_gray_ids_in_a_palette_that_could_be_for_looking_at_stop_with_the_remedy(tmp_path, out):
    mask, remedy = np.uint8([0, 7, 26])[ids(0, 3)], "#000000,#070707=7,#1a1a1a=26"
    source = simple_set(tmp_path / "s", [encoded(mask, "GIF")], "gif")
    assert f"--mask-values '{remedy}'" in refusal("segmentation", source, out)
    assert convert("segmentation", source, out, mask_values=remedy, overwrite=True) == "" and has_masks(out, [mask])


def test_a_palette_of_grays_to_look_at_keeps_its_indices(tmp_path, out):
    convert("segmentation", simple_set(tmp_path / "s", [with_palette(ids(0), np.repeat([0, 170, 85, 250], 3))]), out)
    assert has_masks(out, [ids(0)])


@pytest.mark.parametrize(("void", "ignore_index"), [(255, -100), (255, 0), (65535, 255)])
def test_void_never_becomes_a_class_unasked(tmp_path, out, void, ignore_index):
    mask = np.uint16([0, 1, 2, void])[ids(0)]
    source, listed = simple_set(tmp_path / "s", [mask]), f"0,1,2,{void}={ignore_index}"
    status, _, error = cli("convert", source, out, "--ignore-index", ignore_index)
    assert status == 1 and f"--ignore-index {void}" in error and f"--mask-values {listed}." in error
    convert("segmentation", source, out, ignore_index=ignore_index, mask_values=listed)
    assert has_masks(out, [np.array([0, 1, 2, ignore_index])[ids(0)]]) and len(classes_of(out)) == 3
    assert convert("segmentation", source, out, ignore_index=ignore_index, mask_values="ids", overwrite=True) == ""
    assert has_masks(out, [mask])
    with (
        pytest.raises(packtool.PacktoolError, match=f"--ignore-index {void}"),
        packtool.Writer(tmp_path / "written", ignore_index=ignore_index) as writer,
    ):
        writer.add(photo(0), mask=mask)


def test_the_remedy_for_vocs_void_keeps_its_names(data, out):
    source = data / "segmentation/voc-palette"
    error = cli("convert", source, out, "--ignore-index", "-100").err
    convert("segmentation", source, out, ignore_index=-100, mask_values=re.search(r"--mask-values (0\S+)\.", error)[1])
    wanted = [np.asarray(Image.open(path), int) for path in sorted(source.glob("*.png"))]
    assert has_masks(out, [np.where(mask == 255, -100, mask) for mask in wanted]) and classes_of(out)[15] == "person"


def test_a_rare_object_is_not_taken_for_unlabelled(tmp_path, out):
    wanted = [ids(at, 2 if at == 299 else 1) for at in range(300)]
    convert("segmentation", simple_set(tmp_path / "s", (mask * 255 for mask in wanted)), out)
    assert sum(mask.sum() for mask in masks_of(out)) == wanted[299].sum()


@pytest.mark.parametrize("flags", [[], ["--mask-values", "colors"]])
def test_colours_are_numbered_in_a_printed_order_that_another_pack_can_take(tmp_path, out, flags):
    printed = cli("convert", simple_set(tmp_path / "s", [COLORS[ids(0)], COLORS[ids(1, 1)]]), out, *flags).out
    assert "#000000 is 0, #0a0ac8 is 1, #0ac80a is 2, #c80a0a is 3" in printed
    assert has_masks(out, [np.uint8([0, 3, 2, 1])[ids(0)], ids(1, 1)])
    convert("segmentation", simple_set(tmp_path / "val", [COLORS[ids(2, 2)]]), tmp_path / "b", like=out)
    assert has_masks(tmp_path / "b", [ids(2, 2) * 3]) and classes_of(tmp_path / "b") == classes_of(out)


@pytest.mark.parametrize("has_a_table", [False, True])
def test_a_new_colour_is_appended_by_a_longer_list_or_table_and_remembered(tmp_path, out, has_a_table):
    def first(count):
        rows = COLOR_TABLES["class_dict.csv"].splitlines(True)[: 1 + count]
        table = put(tmp_path / "table.csv", "".join(rows))
        return {"classes": table} if has_a_table else {"mask_values": COLORS[:count].tolist()}

    wanted = [ids(0, 3), ids(1), ids(2)]
    files = [COLORS[mask] for mask in wanted]
    convert("segmentation", simple_set(source := tmp_path / "s", files[:1]), out, **first(3))
    assert "#0a0ac8" in cli("convert", simple_set(source, files[:2]), out, "--append").err
    convert("segmentation", source, out, append=True, **first(4))
    convert("segmentation", simple_set(source, files), out, append=True)
    assert has_masks(out, wanted) and classes_of(out)[3:] == ["blue" if has_a_table else "#0a0ac8"]
    assert cli("verify", out, "--source", source, "--all").status == 0


def test_palettes_that_disagree_are_read_by_their_colours(tmp_path, out):
    source = simple_set(tmp_path / "s", [with_palette(ids(0)), with_palette(3 - ids(0), COLORS[::-1])])
    convert("segmentation", source, out)
    assert has_masks(out, [np.uint8([0, 3, 2, 1])[ids(0)]] * 2)


COLOR_TABLES = {
    "class_dict.csv": "name,r,g,b\n" + lines("{1}, {2}, {3}, {4}"),
    "classes.csv": "Our classes;;;\nsep=;\nClass;Red;Green;Blue\n" + lines("{1};{2}.0;{3}.0;{4}.0"),
    "labelmap.txt": "# label:color_rgb:parts:actions\n" + lines("{1}:{2},{3},{4}::"),
    "label_colors.txt": lines("{2} {3} {4}\t{1}"),
    "classes.txt": lines("{1} #{2:02X}{3:02X}{4:02X}"),
    "classes.tsv": "id\tcolour\tname\n" + "".join(reversed(lines("{0}\t({2}, {3}, {4})\t{1}").splitlines(True))),
    "classes.json": json.dumps({"classes": [{"title": row[1], "color": "#" + bytes(row[2:]).hex()} for row in ROWS]}),
    "class_map.json": json.dumps({row[1]: row[2:] for row in ROWS}),
}
ID_TABLES = {
    "class_names.txt": "__ignore__\n" + lines("{1}"),
    "_classes.csv": "Pixel Value, Class\n" + lines("{0}, {1}") + "255, void",
    "classes.txt": lines("{0}: {1}"),
    "classes.csv": "class\n" + lines("{1}"),
    "id2label.json": json.dumps(dict(enumerate(NAMES))),
    "label_map.json": json.dumps({name: at for at, name in reversed(list(enumerate(NAMES)))}),
    "labelmap.txt": COLOR_TABLES["labelmap.txt"],
}


@pytest.mark.parametrize("is_named", [False, True])
@pytest.mark.parametrize(("name", "has_colors"), [*((n, True) for n in COLOR_TABLES), *((n, False) for n in ID_TABLES)])
def test_a_table_gives_the_classes(tmp_path, out, name, has_colors, is_named):
    source = simple_set(tmp_path / "s", [COLORS[ids(0)] if has_colors else ids(0)])
    text = (COLOR_TABLES if has_colors else ID_TABLES)[name]
    table = put(tmp_path / f"my-{name}" if is_named else source / name, text.encode("utf-8-sig"))
    assert convert("segmentation", source, out, **({"classes": table} if is_named else {})) == ""
    assert has_masks(out, [ids(0)]) and list(classes_of(out)) == NAMES


@pytest.mark.parametrize("is_named", [False, True])
def test_names_without_colours_are_not_given_to_colours_by_a_guess(tmp_path, out, is_named):
    source = simple_set(tmp_path / "s", [COLORS[ids(0)]])
    table = put(tmp_path / "names.txt" if is_named else source / "classes.txt", "black\nblue\ngreen\nred\n")
    command = "convert", source, out, *["--classes", table] * is_named
    status, _, error = cli(*command)
    assert status == 1 and "#0a0ac8 is blue" in error and not out.exists()
    assert cli(*command, "--mask-values", "#000000,#0a0ac8,#0ac80a,#c80a0a").status == 0
    assert "#000000,#0a0ac8,#0ac80a,#c80a0a" in error and list(classes_of(out)) == ["black", "blue", "green", "red"]
    assert has_masks(out, [np.array([0, 3, 2, 1])[ids(0)]])


def test_one_colour_on_black_takes_the_second_name(tmp_path, out):
    source = simple_set(tmp_path / "s", [COLORS[ids(0, 2)]])
    convert("segmentation", source, out, classes=["sea", "ship"])
    assert has_masks(out, [ids(0, 2)]) and list(classes_of(out)) == ["sea", "ship"]


def test_a_colour_or_an_id_that_the_table_lacks_is_named(tmp_path, out):
    table = put(tmp_path / "t.csv", "".join(COLOR_TABLES["class_dict.csv"].splitlines(True)[:-1]))
    error = cli("convert", simple_set(tmp_path / "a", [COLORS[ids(0)]]), out, "--classes", table).err
    assert "masks/0.png" in error and "the colour #0a0ac8, which t.csv lacks" in error
    error = cli("convert", simple_set(tmp_path / "b", [ids(0)]), out, "--classes", table).err
    assert "the value 3, and there are names for 3 classes" in error
    put(tmp_path / "b/classes.txt", "cat\ndog\n")
    assert "classes.txt is not used" in convert("segmentation", tmp_path / "b", out) and "cat" not in classes_of(out)


@pytest.mark.parametrize(
    "text",
    ["name,r,g,b\nsky,1,2,300", "name,id\nsky,x", "name,r,g,b\nsky,1,,3", "what,x,y,z\nsky,1,2,3", "", "\0\0\0\1"],
)
def test_a_malformed_table_is_named(tmp_path, out, text):
    status, _, error = cli("convert", simple_set(tmp_path / "s", [ids(0)]), out, "--classes", put(tmp_path / "t", text))
    assert status == 1 and error.startswith(f"error: {tmp_path.as_posix()}/t")


def test_gray_levels_stop_with_a_message_that_says_how_to_number_them(tmp_path, out):
    source = simple_set(tmp_path / "s", [mask := np.uint8([0, 128, 255])[ids(0, 3)]])
    assert "--mask-values 0,128,255" in refusal("segmentation", source, out)
    assert convert("segmentation", source, out, mask_values="ids") == "" and has_masks(out, [mask])
    put(source / "classes.csv", "value,name\n0,sea\n128,sand\n255,ship")
    assert convert("segmentation", source, out, mask_values=[0, 128, 255], overwrite=True) == ""
    assert has_masks(out, [ids(0, 3)]) and list(classes_of(out)) == ["sea", "sand", "ship"]
    convert("segmentation", source, out, mask_values="0=255,128=0,255=1", overwrite=True)
    assert has_masks(out, [np.uint8([255, 0, 1])[ids(0, 3)]]) and list(classes_of(out)) == ["sand", "ship"]


def test_two_spellings_of_binary_masks_stop(tmp_path, out):
    source = simple_set(tmp_path / "s", [ids(0, 2), ids(1, 2) * 255])
    assert "--mask-values binary" in refusal("segmentation", source, out)
    convert("segmentation", source, out, mask_values="binary", overwrite=True)
    assert has_masks(out, [ids(0, 2), ids(1, 2)])


def large(count):
    return ids(0, count).repeat(4, 0).repeat(4, 1)


def softened(mask):
    small = Image.fromarray(mask).resize((61, 47), Image.Resampling.BILINEAR)
    return np.asarray(small.resize((128, 96), Image.Resampling.BILINEAR))


BLURRED = {
    "binary JPEG": (encoded(np.roll(large(2), 3, 1) * 255, "JPEG"), np.roll(large(2), 3, 1), {}),
    "binary, antialiased": (softened(large(2) * 255), large(2), {}),
    "colour JPEG": (encoded(COLORS[large(4)], "JPEG"), large(4), {"mask_values": COLORS.tolist()}),
    "colours, antialiased": (softened(COLORS[large(4)]), np.uint8([0, 3, 2, 1])[large(4)], {}),
    "levels, antialiased": (softened(large(3) * 100), large(3), {"mask_values": [0, 100, 200]}),
}


@pytest.mark.parametrize("case", BLURRED)
def test_a_blurred_mask_is_snapped_unasked_only_between_black_and_white(tmp_path, out, case):
    file, wanted, options = BLURRED[case]
    put(tmp_path / "s/images/0.png", noise(0, 96, 128))
    put(tmp_path / "s/masks/0.png", file)
    if wanted.max() == 1 and not options:
        assert "cut at the middle" in convert("segmentation", tmp_path / "s", out)
    else:
        assert re.search(r"(?s)blurred.*--snap-masks", refusal("segmentation", tmp_path / "s", out))
        convert("segmentation", tmp_path / "s", out, snap_masks=True, **options)
    (mask,) = masks_of(out)
    assert set(mask.ravel()) == set(wanted.ravel()) and (mask == wanted).mean() > 0.93


def test_photographs_never_become_classes(tmp_path, out):
    for mask in (photo(0, "png"), noise(0, 24, 32)):
        status, _, error = cli("convert", "segmentation", simple_set(tmp_path / "s", [mask]), out)
        assert status == 1 and "blurred" in error and not out.exists()


def test_thin_classes_are_no_blur(tmp_path, out):
    mask = ids(0, 2)
    mask[3], mask[:, 12], mask[np.arange(24), np.arange(24)] = 2, 3, 4
    convert("segmentation", simple_set(tmp_path / "s", [mask]), out)
    assert has_masks(out, [mask])


@pytest.mark.parametrize("bad", [b"", b"<html>", encoded(ids(0))[:60], tiff(ids(0) / 3), tiff(noise(0, 5, 24, 32))])
def test_a_mask_that_cannot_be_read_is_named(tmp_path, out, bad):
    status, _, error = cli("convert", "segmentation", simple_set(tmp_path / "s", [ids(0), bad]), out)
    assert status == 1 and "masks/1.png" in error and "its mask" in error


@pytest.mark.parametrize("store", ["raw", "compact", "jpeg"])
def test_masks_are_pillows_nearest_in_every_store(tmp_path, out, store):
    convert("segmentation", simple_set(tmp_path / "s", [ids(0)]), out, size=(37, 19), store=store)
    assert has_masks(out, [Image.fromarray(ids(0)).resize((19, 37), Image.Resampling.NEAREST)])


@pytest.mark.parametrize("given", ["array", "path", "bytes", "palette", "colours"])
def test_a_writer_takes_masks_likewise(tmp_path, out, given):
    mask = {
        "array": ids(0),
        "path": put(tmp_path / "m.png", ids(0)),
        "bytes": with_palette(ids(0)),
        "palette": Image.open(io.BytesIO(with_palette(ids(0)))),
        "colours": COLORS[ids(0)],
    }[given]
    with packtool.Writer(out, classes=NAMES, mask_values=COLORS.tolist() if given == "colours" else None) as writer:
        writer.add(photo(0), mask=mask)
    images, masks = next(iter(packtool.Reader(out, 1)))
    assert images.shape == (1, 3, 24, 32) and masks.dtype == np.int64 and np.array_equal(masks[0], ids(0))


def test_a_writers_mask_of_another_size_is_an_ordinary_field_unless_it_is_surely_of_classes(tmp_path, out):
    with packtool.Writer(out) as writer:
        writer.add(photo(0), mask=ids(0, width=16))
    assert has_masks(out, [ids(0, width=16)])
    with pytest.raises(packtool.PacktoolError, match="its mask is 16 x 24"), packtool.Writer(tmp_path / "b") as writer:
        writer.add(photo(0), mask=encoded(ids(0, width=16)))


@pytest.mark.parametrize(
    ("mask", "options"), [(np.int32([-1, 0, 1, 2**30])[ids(0)], {}), (ids(0, 3), {"classes": ["a", "b"]})]
)
def test_a_writers_mask_with_values_that_are_no_class_stops_until_its_kind_is_stated(out, mask, options):
    with (
        pytest.raises(packtool.PacktoolError, match=r"ignore_index=.*kinds="),
        packtool.Writer(out, **options) as writer,
    ):
        writer.add(photo(0), mask=mask)
    with packtool.Writer(out, kinds={"mask": "mask"}, **options) as writer:
        writer.add(photo(0), mask=mask)
    assert has_masks(out, [mask])


@pytest.mark.parametrize(("count", "axis"), [(2, 0), (3, 0), (4, 0), (2, 2), (4, 2)])
def test_a_band_or_a_page_for_each_class_is_refused(tmp_path, out, count, axis):
    planes = np.stack([ids(0, count) == id for id in range(count)], axis).astype(np.uint8) * 255
    layout = {"photometric": "minisblack", "planarconfig": "contig" if axis else None} if axis + count < 6 else {}
    tifffile.imwrite(file := io.BytesIO(), planes, **layout)
    assert "Save one id for each pixel" in cli("convert", simple_set(tmp_path / "s", [file.getvalue()]), out).err


@pytest.mark.parametrize("form", [np.asarray, encoded, Image.fromarray])
def test_a_writer_reads_black_and_white_masks_as_convert_does(out, form):
    masks = [ids(0, 2) * 0, ids(1, 2), ids(2, 2)]
    with packtool.Writer(out) as writer:
        for mask in masks:
            writer.add(photo(0), mask=form(np.uint8(mask * 255)))
    assert has_masks(out, masks)


def test_masks_that_do_not_fit_an_earlier_pack_are_told(tmp_path, out):
    convert("segmentation", simple_set(tmp_path / "a", [ids(0, 2)]), out)
    white = simple_set(tmp_path / "b/new", [ids(1, 2) * 255]).parent
    assert "--mask-values binary" in refusal("segmentation", white, tmp_path / "white", like=out)
    more = simple_set(tmp_path / "c", [ids(1)])
    assert "the id 3, and the --like pack has 2" in convert("segmentation", more, tmp_path / "more", like=out)
    assert "--mask-values binary" in refusal("segmentation", white, out, append=True, changed="add")
    pairs = [(photo(0), ids(0, 2) * 255)]
    convert("dataset", pairs, tmp_path / "d", classes=["a", "b"], workers=1)
    assert has_masks(tmp_path / "d", [ids(0, 2)])


@pytest.mark.parametrize(
    ("sample", "options"),
    [
        ((photo(0), ids(0, 2) > 0), {}),
        ((photo(0), ids(0, 2)[None]), {}),
        ((photo(0), ids(0, 2)[:, :, None]), {}),
        ((photo(0), ids(0, 2) * 255), {"mask_values": "binary"}),
        ((photo(0), COLORS[ids(0, 2)]), {"mask_values": COLORS.tolist()}),
        ({"image": photo(0), "annotation": Image.fromarray(ids(0, 2))}, {}),
        ({"pixel_values": photo(0), "label": Image.fromarray(ids(0, 2))}, {}),
    ],
)
def test_a_python_dataset_gives_a_segmentation_pack(out, sample, options):
    assert convert("dataset", [sample], out, resize=48, workers=1, **options) == ""
    _, masks = next(iter(packtool.Reader(out, 1)))
    assert np.array_equal(masks[0], ids(0, 2).repeat(2, 0).repeat(2, 1))


@pytest.mark.parametrize("mask", [ids(0, 2) > 0, ids(0)[None], COLORS[ids(0)]])
def test_a_writer_keeps_other_arrays_as_they_are(out, mask):
    with packtool.Writer(out) as writer:
        writer.add(photo(0), mask=mask)
    assert has_masks(out, [mask])
