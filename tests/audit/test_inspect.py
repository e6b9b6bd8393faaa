import json

import numpy as np

import packtool
from tests.audit.making import CLASSES, class_mask, converted, size_of
from tests.making import cli, noise


def inspected(pack):
    return cli("inspect", pack).out, json.loads(cli("inspect", pack, "--json").out)


def test_each_class_has_its_share_of_the_pixels(out):
    masks = [class_mask(number) for number in range(3)]
    with packtool.Writer(out, classes=CLASSES, ignore_index=255) as writer:
        for number, mask in enumerate(masks):
            writer.add(noise(number, *size_of(number)), mask=mask)
    pixels = np.bincount(np.concatenate(masks, None))
    shares = pixels / pixels.sum()
    text, found = inspected(out)
    assert found["class_names"] == list(CLASSES) and found["class_counts"] == pixels[:4].tolist()
    assert [each["share"] for each in found["mask_shares"]["mask"]["classes"]] == shares[:3].tolist()
    assert found["mask_shares"]["mask"]["ignored"] == {"id": 255, "pixels": pixels[255], "share": shares[255]}
    assert f"{shares[2]:.1%}  2 roof" in text and f"{shares[255]:.1%} of the pixels have the ignore index, 255" in text
    assert "no pixel   1 class: pond" in text and "mask (int64, any x any, class ids)" in text


def test_a_long_list_of_ids_stays_short(out):
    with packtool.Writer(out, ignore_index=0) as writer:
        writer.add(noise(0, 10, 400), mask=np.arange(0, 60_000, 600, np.uint16)[None].repeat(10, 0).repeat(4, 1))
    text, found = inspected(out)
    text = text.replace(out.as_posix(), "out")
    assert "74.0%  in 74 more" in text and len(text.splitlines()) < 45 and max(map(len, text.splitlines())) < 160
    assert [each["id"] for each in found["mask_shares"]["mask"]["classes"]] == list(range(600, 60_000, 600))


def test_fields_are_shown_as_the_printed_reader_gives_them(out):
    with packtool.Writer(out, size=(6, 8)) as writer:
        objects = {"masks": np.ones((1, 12, 16), np.uint8), "keypoints": np.ones((1, 5, 3))}
        writer.add(noise(0), [0], boxes=[[1, 1, 9, 9]], **objects)
    text, found = inspected(out)
    exec(text.splitlines()[-1].strip(), names := {"packtool": packtool})
    for name, shape in (("masks", [6, 8]), ("keypoints", [5, 3])):
        (value,), field = names[name], found["fields"][name]
        assert (field["dtype"], field["shape"]) == (value.dtype, [None, *shape]) and list(value.shape[1:]) == shape


def test_bands_are_counted_with_their_range_and_no_data_value(tmp_path, out):
    converted("bands", tmp_path / "s", out, input_range="0-10000")
    text, found = inspected(out)
    assert "5 bands, uint16" in text and "0 to 10000 counts as 0 to 1; the no-data value is 9999" in text
    assert (found["recipe"]["value_range"], found["recipe"]["nodata"]) == ([0, 10000], 9999)
