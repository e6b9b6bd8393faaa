import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import packtool
from packtool.sources.files import json_stream
from packtool.sources.files.text import Malformed
from tests.making import cli, column, convert, left_out, names_by_split, noise, put
from tests.sources.making import refusal

BOX = [16, 12, 48, 36]


def coco(root, *objects, file="a.json", names=("a.png",), written="{}"):
    for name in names:
        put(root / "images" / name, noise(0, 48, 64))
    content = {
        "annotations": [{"image_id": 0, "category_id": 1, **each} for each in objects or [{"bbox": [16, 12, 32, 24]}]],
        "images": [{"id": at, "file_name": written.format(name)} for at, name in enumerate(names)],
        "categories": [{"id": 1, "name": "tile"}],
    }
    put(root / file, json.dumps(content))
    return root


@pytest.mark.parametrize(
    ("degrees", "box"),
    [
        (0, [12, 20, 52, 28]),
        (90, [28, 4, 36, 44]),
        (180.0, [12, 20, 52, 28]),
        ("270", [28, 4, 36, 44]),
        (-45, [15.03, 7.03, 48.97, 40.97]),
    ],
)
@pytest.mark.parametrize("mask", [[], [[12, 20, 52, 20, 52, 28, 12, 28]]])
def test_a_turned_box_gives_the_box_around_it(tmp_path, out, degrees, box, mask):
    turned = {"bbox": [12, 20, 40, 8], "segmentation": mask, "attributes": {"rotation": degrees}}
    convert("detection", coco(tmp_path / "s", turned), out)
    assert np.allclose(column(out, "boxes"), [[box]], atol=0.01)


@pytest.mark.parametrize("bbox", [{"bbox": [0, 0, 0, 0]}, {"bbox": []}, {"bbox": None}, {}])
def test_an_empty_bbox_is_taken_from_the_outline(tmp_path, out, bbox):
    convert(
        "detection",
        coco(tmp_path / "s", {**bbox, "segmentation": [[16, 12, 20, 12, 20, 20], [48, 36, 40, 36, 40, 30]]}),
        out,
    )
    assert column(out, "boxes") == [[BOX]]


def test_an_empty_bbox_is_taken_from_a_mask_as_pycocotools_takes_it(tmp_path, out):
    tools, rng = pytest.importorskip("pycocotools.mask"), np.random.default_rng(0)
    masks = np.zeros((30, 48, 64), np.uint8)
    for mask in masks:
        top, left = rng.integers(0, 30, 2)
        mask[top : top + rng.integers(3, 48), left : left + rng.integers(3, 40)] = 1
        mask &= rng.random((48, 64)) < 0.9
    encoded = [tools.encode(np.asfortranarray(mask)) for mask in masks]
    objects = [{"segmentation": {**each, "counts": each["counts"].decode()}} for each in encoded]
    convert(
        "detection", coco(tmp_path / "s", *objects, {"segmentation": {"size": [48, 64], "counts": [50, 3, 3019]}}), out
    )
    expected = [[x, y, x + width, y + height] for x, y, width, height in tools.toBbox(encoded)]
    assert column(out, "boxes") == [[*expected, [1, 2, 2, 5]]]


def test_lost_boxes_are_counted_and_losing_all_stops(tmp_path, out):
    lost = [{"bbox": [5, 5, 0, 9]}, {"bbox": [70, 5, 9, 9]}]
    with pytest.raises(packtool.PacktoolError, match="no box is left"):
        convert("detection", coco(tmp_path / "s", *lost), out, on_error="skip")
    source = coco(tmp_path / "s", *lost, {"bbox": [0, 0, 4, 4]}, {"bbox": [30, 20, 4, 4]})
    convert("detection", source, tmp_path / "other", crop=20)
    assert "Most boxes would be lost" in refusal("detection", coco(tmp_path / "t", *lost, {"bbox": [0, 0, 4, 4]}), out)
    assert left_out(tmp_path / "other") == {"boxes with no area inside the image": 2, "box outside the crop": 1}


def test_boxes_in_fractions_stop(tmp_path, out):
    assert "seem to be in 0..1" in refusal("detection", coco(tmp_path / "s", {"bbox": [0.2, 0.2, 0.5, 0.5]}), out)


@pytest.mark.parametrize("written", ["..\\..\\studio\\upload\\4\\{}", "/data/upload/{}", "http://localhost/x/{}"])
def test_a_servers_paths_match_by_their_names(tmp_path, out, written):
    assert "another folder or extension" in convert("detection", coco(tmp_path / "s", written=written), out)
    assert column(out, "boxes") == [[BOX]]


def test_every_label_file_is_used_or_named(tmp_path, out):
    for file, name in {"instances_train.json": "a.png", "val.json": "b.png", "old_train.json": "a.png"}.items():
        coco(tmp_path / "s", file=file, names=[name])
    put(tmp_path / "s/images/c.png", noise(0))
    warnings = convert("detection", tmp_path / "s", out)
    assert names_by_split(out) == {"train": ["a.png"], "val": ["b.png"]}
    assert "old_train.json" in warnings and "images/c.png" in warnings


def test_two_files_for_one_image_are_a_conflict(tmp_path, out):
    coco(coco(tmp_path / "s"), {"bbox": [1, 2, 3, 4]}, file="b.json")
    with pytest.raises(packtool.PacktoolError, match=r"a\.json and .*b\.json both label.*--labels"):
        convert("detection", tmp_path / "s", out, on_error="skip")


def test_labels_of_a_second_layout_are_named(tmp_path, out):
    put(coco(tmp_path / "s") / "labels/a.txt", "0 0.5 0.5 0.1 0.1")
    assert "named after an image: labels/a.txt" in cli("convert", tmp_path / "s", out).out


def test_label_studios_own_json_is_refused_by_name(tmp_path, out):
    put(tmp_path / "s/a.png", noise(0))
    source = put(tmp_path / "s/a.json", '[{"annotations": [{"result": []}]}]').parent
    status, _, error = cli("convert", "detection", source, out)
    assert status == 1 and "Label Studio" in error and "a.json" in error


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=20,
)


class Trickle(io.StringIO):
    def read(self, size=-1):
        return super().read(7)


def streamed(text):
    stream = json_stream.JsonStream(Trickle(text))
    found = {key: list(stream.items()) if stream.peek() == "[" else stream.value() for key in stream.keys()}  # noqa: SIM118
    stream.end()
    return found


@given(content=st.dictionaries(st.text(), VALUES), indent=st.sampled_from([None, 1]), cut=st.floats(0, 0.99))
def test_json_is_streamed_as_python_reads_it_whole(content, indent, cut):
    text = json.dumps(content, indent=indent)
    assert json.dumps(streamed(text)) == json.dumps(content)
    with pytest.raises(Malformed):
        streamed(text[: int(cut * len(text))])
