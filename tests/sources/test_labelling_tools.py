"""CSVs of boxes, CVAT's XML and LabelMe's JSON."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import packtool
from tests.making import cli, column, convert, left_out, named_labels, noise, put
from tests.sources.making import refusal

BOXES = [[[16, 12, 48, 36], [40, 20, 44, 30]], [[2, 4, 10, 8]]]
TABLES = {
    "Object Detection": "filename,width,height,class,xmin,ymin,xmax,ymax\n"
    "a.png,64,48,dog,16,12,48,36\nb.png,64,48,cat,2,4,10,8\na.png,64,48,cat,40,20,44,30\n",
    "those without a heading": "a.png,64,48,dog,16,12,48,36\nb.png,64,48,cat,2,4,10,8\na.png,64,48,cat,40,20,44,30\n",
    "keras-retinanet": "/home/x/images/a.png,16,12,48,36,dog\n"
    "/home/x/images/a.png,40,20,44,30,cat\n/home/x/images/b.png,2,4,10,8,cat\n",
    "SKU-110K": "a.png,16,12,48,36,dog,64,48\na.png,40,20,44,30,cat,64,48\nb.png,2,4,10,8,cat,64,48\n",
    "makesense": "dog,16,12,32,24,a.png,64,48\ncat,40,20,4,10,a.png,64,48\ncat,2,4,8,4,b.png,64,48\n",
    "makesense's heading": "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,image_height\n"
    "dog,16,12,32,24,a.png,64,48\ncat,40,20,4,10,a.png,64,48\ncat,2,4,8,4,b.png,64,48\n",
    "a corner and a size": "image_id,x,y,width,height,label\na,16,12,32,24,dog\na,40,20,4,10,cat\nb,2,4,8,4,cat\n",
    "centres": "image,x_center,y_center,w,h,label\na.png,32,24,32,24,dog\na.png,42,25,4,10,cat\nb.png,6,6,8,4,cat\n",
    "lists": "image_id,width,height,bbox,class\n"
    'a,64,48,"[16, 12, 32, 24]",dog\na,64,48,"[40.0, 20, 4, 10]",cat\nb,64,48,"[2, 4, 8, 4]",cat\n',
    "Open Images": f"ImageID,Source,LabelName,XMin,XMax,YMin,YMax\n"
    f"a,x,dog,0.25,0.75,0.25,0.75\na,x,cat,0.625,0.6875,{20 / 48},0.625\nb,x,cat,0.03125,0.15625,{4 / 48},{8 / 48}\n",
    "a spreadsheet's": "\ufeffMy boxes;;;;;\r\n\r\nFile Name;Class;X Min;Y Min;X Max;Y Max\r\n"
    "a.png;dog;16,0;12,0;48,0;36,0\r\na.png;cat;40;20;44;30\r\nb.png;cat;2;4;10;8\r\n;;;;;\r\n",
}


@pytest.fixture
def source(tmp_path):
    for at, name in enumerate("ab"):
        put(tmp_path / f"s/images/{name}.png", noise(at, 48, 64))
    return tmp_path / "s"


def assert_boxes(out, expected):
    assert all(np.allclose(*pair, atol=1e-3) for pair in zip(column(out, "boxes"), expected, strict=True))


@pytest.mark.parametrize("form", TABLES)
def test_a_csv_of_boxes(source, out, form):
    put(source / "boxes.csv", TABLES[form])
    convert("auto", source, out)
    assert_boxes(out, BOXES)
    assert named_labels(out) == {"images/a.png": ["dog", "cat"], "images/b.png": ["cat"]}
    assert cli("verify", out, "--source", source).status == 0


def test_numbers_as_classes_no_classes_and_images_without_objects(source, out):
    for text, labels in (
        ("b.png,,,,,\na.png,16,12,48,36,3\n", [[], [3]]),
        ("file,xmin,ymin,xmax,ymax\nb.png,,,,\na.png,16,12,48,36\n", [[], [0]]),
    ):
        convert("detection", source / "images", out, labels=put(source / "boxes.csv", text), overwrite=True)
        assert column(out, "boxes") == [[], [[16, 12, 48, 36]]] and column(out, "label") == labels


def test_options_settle_doubt(source, out):
    table = put(source / "boxes.csv", 'image_id,bbox,kind\na,"[2, 4, 10, 8]",x\nb,"[1, 1, 5, 5]",y\n')
    assert "--box-format xyxy or xywh" in refusal("detection", table, out)
    assert "--label-column" in convert("detection", table, out, box_format="xywh")
    convert("detection", table, out, box_format="xyxy", label_column="kind", overwrite=True)
    assert column(out, "boxes")[0] == [[2, 4, 10, 8]] and packtool.Dataset(out).classes == ["x", "y"]
    assert cli("verify", out, "--source", table).status == 0
    put(table, "a.png,16,12,8,8,dog\nb.png,30,30,4,4,dog\n")
    assert "they are not corners. Pass --box-format" in refusal("detection", table, out.with_name("other"))


def test_classes_that_differ_in_case_stop(source, out):
    put(source / "boxes.csv", TABLES["Object Detection"].replace("dog", "Cat"))
    assert "Cat and cat" in refusal("detection", source, out)


def test_a_table_for_each_split(tmp_path, out):
    for at, split in enumerate(("train", "valid")):
        put(tmp_path / f"s/{split}/a.png", noise(at, 48, 64))
        put(tmp_path / f"s/{split}/_annotations.csv", f"filename,class,xmin,ymin,xmax,ymax\n\na.png,cat,{at},2,8,9\n")
    assert convert("auto", tmp_path / "s", out) == "" and column(out / "valid", "boxes") == [[[1, 2, 8, 9]]]


def test_a_bad_line_costs_its_whole_image(source, out):
    put(source / "boxes.csv", TABLES["Object Detection"] + "a.png,64,48,cat,1,x,3,4\n")
    assert "boxes.csv, line 5: it should be a box of four numbers" in refusal("detection", source, out)
    convert("detection", source, out, on_error="skip")
    assert column(out, "name") == ["images/b.png"]


CVAT = """<?xml version="1.0" encoding="utf-8"?>
<annotations><version>1.1</version>
<meta><task><name>t</name><labels><label><name>dog</name></label><label><name>sunny</name><type>tag</type></label>
<label><name>cat</name></label></labels></task></meta>
<image id="0" name="a.png" width="64" height="48">
  <box label="dog" occluded="1" xtl="16.0" ytl="12" xbr="48" ybr="36"><attribute name="x">1</attribute></box>
  <polygon label="cat" points="40,25;42,20;44,30"/><tag label="sunny"/><polyline label="cat" points="1,1;5,5"/>
  <box label="cat" xtl="12" ytl="20" xbr="52" ybr="28" rotation="90"/>
  <ellipse label="cat" cx="20" cy="20" rx="10" ry="4" rotation="90"/>
  <mask label="cat" rle="0, 12" left="3" top="4" width="4" height="3"/>
</image>
<image id="1" name="b.png" width="64" height="48"/>
</annotations>"""


@pytest.mark.parametrize("named", ["", "images", "annotations.xml"])
def test_cvats_xml(source, out, named):
    put(source / "annotations.xml", CVAT)
    convert("auto", source / named, out)
    assert column(out, "boxes") == [[*BOXES[0], [28, 4, 36, 44], [16, 10, 24, 30], [3, 4, 7, 7]], []]
    assert packtool.Dataset(out).classes == ["dog", "cat"] and column(out, "label") == [[0, 1, 1, 1, 1], []]
    assert column(out, "flags")[0] == [True, False, False, False, False] and sum(left_out(out).values()) == 6
    assert left_out(out)["objects of which the mask is not kept"] == 3


def test_cvats_faults(source, out):
    put(source / "annotations.xml", CVAT.replace('xtl="16.0"', ""))
    assert "<image> 1: it should be a <box> with the numbers" in refusal("detection", source, out)
    put(source / "annotations.xml", '<annotations><track id="0" label="a"/></annotations>')
    assert "CVAT for images" in refusal("detection", source, out)


def shape(label, kind, points, group=None):
    return {"label": label, "shape_type": kind, "points": points, "group_id": group}


LABELME = {
    "imageData": "A" * 300_000,
    "shapes": [
        shape("dog", "rectangle", [[48, 36], [16, 12]]),
        shape("cat", "polygon", [[40, 20], [41, 22], [40, 22]], 1),
        shape("cat", "circle", [[20, 20], [23, 24]]),
        shape("cat", "polygon", [[44, 30], [43, 28], [44, 28]], 1),
        shape("cat", "point", [[1, 1]]),
        shape("__ignore__", "polygon", [[1, 1], [2, 2], [1, 2]]),
    ],
    "imagePath": "..\\images\\a.png",
    "imageHeight": 48,
    "imageWidth": 64,
}


def test_labelmes_json(source, out):
    put(source / "labels/renamed.json", json.dumps(LABELME))
    assert "1 image that" in convert("auto", source, out)
    assert column(out, "boxes") == [[*BOXES[0], [15, 15, 25, 25]]]
    assert named_labels(out) == {"images/a.png": ["dog", "cat", "cat"]} and sum(left_out(out).values()) == 5
    assert left_out(out)["objects of which the mask is not kept"] == 2


def test_labels_that_were_made_from_a_tools_outrank_its_own(source, out):
    put(source / "images/a.json", json.dumps(LABELME))
    put(source / "labels/a.txt", "0 0.5 0.5 0.5 0.5")
    assert "YOLO" in cli("convert", "detection", source, out).out


FILES = {
    "a.xml": CVAT,
    "a.json": json.dumps({**LABELME, "imageData": None}),
    **{f"{at}.csv": text for at, text in enumerate(TABLES.values())},
}


@settings(max_examples=200)
@given(
    name=st.sampled_from(list(FILES)),
    at=st.floats(0, 1),
    cut=st.integers(0, 12),
    text=st.text('019,;"\n .-e[]<', max_size=3),
)
def test_a_damaged_file_never_ends_in_a_traceback(tmp_path_factory, name, at, cut, text):
    folder, at = tmp_path_factory.mktemp("any"), int(at * len(FILES[name]))
    put(folder / "s/a.png", noise(0, 48, 64))
    labels = put(folder / name, FILES[name][:at] + text + FILES[name][at + cut :])
    assert cli("convert", "detection", folder / "s", folder / "out", "--labels", labels, "--quiet").status in (0, 1)


def test_a_numbered_class_that_could_be_second_or_last(source, out):
    table = put(source / "boxes.csv", "a.png,5,10,30,40,44\nb.png,6,9,31,41,45\n")
    assert "--label-column 2 or 6" in refusal("detection", table, out)
    convert("detection", table, out, label_column="6")
    assert column(out, "boxes")[0] == [[5, 10, 30, 40]] and column(out, "label") == [[44], [45]]


def test_a_column_of_splits(source, out):
    table = put(source / "boxes.csv", "patientId,x1,x2,y1,y2,set\na,1,5,2,6,train\nb,1,5,2,6,val\n")
    convert("detection", table, out.with_name("one"), split_column="none")
    assert len(column(out.with_name("one"), "name")) == 2 and convert("auto", source, out) == ""
    assert column(out / "val", "name") == ["images/b.png"] and column(out / "val", "boxes") == [[[1, 2, 5, 6]]]


def test_cvats_subsets_are_splits(tmp_path, out):
    images = ""
    for at, (subset, label) in enumerate((("Validation", "dog"), ("Train", "cat"))):
        put(tmp_path / f"s/images/{subset}/a.png", noise(at, 48, 64))
        images += (
            f'<image name="a.png" subset="{subset}"><box label="{label}" xtl="1" ytl="1" xbr="9" ybr="9"/></image>'
        )
    assert (
        convert("auto", put(tmp_path / "s/annotations.xml", f"<annotations>{images}</annotations>").parent, out) == ""
    )
    assert named_labels(out / "validation") == {"images/Validation/a.png": ["dog"]}
    assert cli("verify", out, "--source", tmp_path / "s").status == 0


def test_an_export_without_any_box_stops(source, out):
    put(source / "annotations.xml", '<annotations><image name="a.png"><tag label="cat"/></image></annotations>')
    assert "without any box" in refusal("detection", source, out)
