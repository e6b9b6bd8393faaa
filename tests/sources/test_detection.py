import io
import json

import numpy as np
import pytest
from PIL import Image, ImageOps

import packtool
from scripts.sample import write_rec
from tests.making import cli, column, convert, encoded, named_labels, put

HEIGHT, WIDTH = 120, 200
CLASSES = ["answer", "header", "other"]  # FUNSD's, so that every layout can use them. Class c is drawn in channel c.
PAGES = {
    "a": [(0, [10, 20, 60, 70]), (1, [80, 10, 130, 40]), (2, [140, 60, 190, 110])],
    "b": [],
    "c": [(1, [30, 50, 170, 100])],
}


def page(objects):
    image = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    for label, (left, top, right, bottom) in objects:
        image[top:bottom, left:right, label] = 255
    return image


def polygon(box):
    return [[box[0], box[1]], [box[2], box[1]], [box[2], box[3]], [box[0], box[3]]]


def images_in(folder, pages):
    for name, objects in pages.items():
        put(folder / f"{name}.png", page(objects))


def doctr_pages(root, pages=PAGES):
    images_in(root / "train", pages)
    for name, objects in pages.items():
        polygons = [polygon(box) for _, box in objects]
        put(
            root / f"train_labels/{name}.png.json",
            json.dumps({"boxes_1": polygons[:1], "boxes_2": polygons[1:2], "boxes_3": polygons[2:]}),
        )


def doctr_list(root, pages=PAGES):
    images_in(root / "images", pages)
    put(
        root / "labels.json",
        json.dumps(
            {f"{name}.png": {"polygons": [polygon(box) for _, box in objects]} for name, objects in pages.items()}
        ),
    )


def doctr_classes(root, pages=PAGES):
    images_in(root / "images", pages)
    entries = {
        f"{name}.png": {
            "img_dimensions": [1, 1],
            "polygons": {
                word: [polygon(box) for label, box in objects if label == at] for at, word in enumerate(CLASSES)
            },
        }
        for name, objects in pages.items()
    }
    put(root / "labels.json", json.dumps(entries))


def funsd(root, pages=PAGES):
    images_in(root / "dataset/training_data/images", pages)
    for name, objects in pages.items():
        form = [
            {"label": CLASSES[label], "words": [{"text": "x", "box": box}, {"text": "", "box": [0, 0, 5, 5]}]}
            for label, box in objects
        ]
        put(root / f"dataset/training_data/annotations/{name}.json", json.dumps({"form": form}))


def coco(root, pages=PAGES, split="train2017", size=(HEIGHT, WIDTH)):
    images_in(root / split, pages)
    content = {
        "images": [
            {"id": at, "file_name": f"{name}.png", "height": size[0], "width": size[1]} for at, name in enumerate(pages)
        ],
        "annotations": [
            {
                "image_id": at,
                "category_id": [0, 2, 10][label],
                "bbox": [*box[:2], box[2] - box[0], box[3] - box[1]],
                "iscrowd": int(label == 2),
            }
            for at, objects in enumerate(pages.values())
            for label, box in objects
        ],
        "categories": [{"id": 10, "name": "other"}, {"id": 0, "name": "answer"}, {"id": 2, "name": "header"}],
    }
    put(root / f"annotations/captions_{split}.json", json.dumps({"images": [], "annotations": []}))
    return put(root / f"annotations/instances_{split}.json", json.dumps(content, indent=1))


def voc(root, pages=PAGES):
    images_in(root / "JPEGImages", pages)
    images_in(root / "SegmentationClass", pages)
    for name, objects in pages.items():
        items = "".join(
            f"<object><name>{CLASSES[label]}</name><difficult>{'1' * (label == 2)}</difficult>"
            + "<part><bndbox><xmin>1</xmin></bndbox></part><bndbox>"
            + "".join(
                f"<{side}>{value}.0</{side}>" for side, value in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)
            )
            + "</bndbox></object>"
            for label, box in objects
        )
        size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
        put(
            root / f"Annotations/{name}.xml",
            f"<annotation><filename>old.jpg</filename><source><annotation/></source>{size}{items}</annotation>",
        )


def yolo(root, pages=PAGES, split="train"):
    images_in(root / "images" / split, pages)
    put(root / "data.yaml", f"names: {dict(enumerate(CLASSES))}")
    put(root / "README.txt", "Drawn rectangles")
    for name, objects in pages.items():
        rows = [
            (label, (x0 + x1) / 2 / WIDTH, (y0 + y1) / 2 / HEIGHT, (x1 - x0) / WIDTH, (y1 - y0) / HEIGHT)
            for label, (x0, y0, x1, y1) in objects
        ]
        put(root / f"labels/{split}/{name}.txt", "".join(" ".join(map(str, row)) + "\n" for row in rows))


def mxnet(root, pages=PAGES, unit=(WIDTH, HEIGHT)):
    root.mkdir()
    labels = [
        [4, 6, WIDTH, HEIGHT, *(v for label, box in objects for v in (label, *np.divide(box, unit * 2), 0))]
        for objects in pages.values()
    ]
    write_rec(root / "train.rec", zip(labels, (encoded(page(objects)) for objects in pages.values()), strict=True))


def mxnet_pixels(root, pages=PAGES):
    mxnet(root, pages, (1, 1))


LAYOUTS = [doctr_pages, doctr_list, doctr_classes, funsd, coco, voc, yolo, mxnet, mxnet_pixels]


def assert_boxes_cover_the_rectangles(image, boxes, labels):
    """With `labels` None, the boxes must come in the order of their channels."""
    shown = {channel: np.nonzero(image[..., channel] > 127) for channel in range(3)}
    found = {
        channel: [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1] for channel, (ys, xs) in shown.items() if len(xs)
    }
    for channel, rectangle in found.items():
        near = np.abs(boxes - rectangle).max(axis=1) <= 1
        assert near.sum() == 1 and (labels is None or labels[near].item() == channel)
    assert ((boxes[:, 2:] - boxes[:, :2]).min(axis=1, initial=9) > 1.5).sum() <= len(found)
    assert (boxes[:, 2:] > boxes[:, :2]).all()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "geometry", [{"resize": 90}, {"size": (128, 96)}, {"size": 150, "fit": "pad"}, {"resize": 100, "crop": 90}]
)
def test_each_rectangle_lies_under_its_box(tmp_path, out, layout, geometry):
    layout(tmp_path / "s")
    assert convert("detection", tmp_path / "s", out, **geometry) == ""
    counts = set()
    for crop in (packtool.RandomCrop((70, 50), padding=4), packtool.RandomResizedCrop(48, scale=(0.3, 1)), None):
        reader = packtool.Reader(out, 3, seed=0, crop=crop, flip=True, dtype="uint8", layout="NHWC")
        for images, boxes, labels in (batch for _ in range(8) for batch in reader):
            for each in zip(images, boxes, labels, strict=True):
                assert each[1].dtype == np.float32 and len(each[1]) == len(each[2])
                assert_boxes_cover_the_rectangles(*each[:2], None if layout in (doctr_pages, doctr_list) else each[2])
            counts.add(len(boxes[0]))
    assert 3 in counts and len(counts) > 1


@pytest.mark.parametrize("layout", [doctr_pages, coco, voc])
def test_flags_mark_the_doubtful_the_crowded_and_the_difficult(tmp_path, out, layout):
    layout(tmp_path / "s")
    convert("detection", tmp_path / "s", out)
    assert column(out, "flags") == [[False, False, True], [], [False]]
    assert column(out, "boxes") == [[box for _, box in objects] for objects in PAGES.values()]
    assert packtool.Dataset(out).mean == (0, 0, 0)


def test_polygons_follow_their_boxes(tmp_path, out):
    doctr_classes(tmp_path / "s")
    convert("detection", tmp_path / "s", out, size=(60, 50))
    assert column(out, "polygons")[2] == [polygon([7.5, 25, 42.5, 50])]
    reader = packtool.Reader(out, 1, flip=True, crop=packtool.RandomCrop((60, 50), 2), fields=["boxes", "polygons"])
    for (boxes,), (polygons,) in (batch for _ in range(5) for batch in reader):
        assert np.allclose(np.c_[polygons.min(axis=1), polygons.max(axis=1)], boxes)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_two_thousand_boxes(tmp_path, out, layout):
    boxes = [[x, y, x + 2, y + 2] for x in range(0, 200, 4) for y in range(0, 120, 3)]
    layout(tmp_path / "s", {"a": [(0, box) for box in boxes]})
    convert("detection", tmp_path / "s", out)
    assert np.allclose(column(out, "boxes")[0], boxes, atol=1e-3)


@pytest.mark.parametrize(
    ("layout", "source", "labels"),
    [
        (doctr_pages, "train", None),
        (doctr_pages, "train", "train_labels"),
        (doctr_list, "images", None),
        (doctr_list, "labels.json", None),
        (coco, "train2017", None),
        (coco, "train2017", "annotations/instances_train2017.json"),
        (coco, "annotations/instances_train2017.json", None),
        (voc, "JPEGImages", "Annotations"),
        (yolo, "images/train", None),
        (yolo, "data.yaml", None),
        (mxnet, "train.rec", None),
    ],
)
def test_any_natural_way_to_name_a_set_works(tmp_path, out, layout, source, labels):
    layout(tmp_path / "s")
    convert("detection", tmp_path / "s" / source, out, labels=labels and tmp_path / "s" / labels)
    assert np.allclose(column(out, "boxes")[2], [PAGES["c"][0][1]])
    assert layout not in (yolo, coco, voc) or packtool.Dataset(out).classes == CLASSES


@pytest.mark.parametrize("layout", [coco, yolo])
def test_splits_share_classes_and_keep_their_own_images(tmp_path, out, layout):
    layout(tmp_path / "s", split="train")
    layout(tmp_path / "s", {"a": PAGES["c"]}, split="val")
    convert("detection", tmp_path / "s", out)
    assert len(packtool.Dataset(out / "train")) == 3 and list(named_labels(out / "val").values()) == [["header"]]
    assert np.array_equal(column(out / "val", "image")[0], page(PAGES["c"]))


def test_vocs_lists_make_splits(tmp_path, out):
    voc(tmp_path / "s")
    put(tmp_path / "s/ImageSets/Main/train.txt", "a\nb\n")
    put(tmp_path / "s/ImageSets/Main/val.txt", "c\n")
    convert("detection", tmp_path / "s", out)
    assert named_labels(out / "val") == {"JPEGImages/c.png": ["header"]} and column(out / "val", "label") == [[1]]


def tagged(image, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encoded(image, exif=exif)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    ("layout", "options"), [(doctr_classes, {}), (yolo, {"boxes_on": "stored"}), (voc, {"boxes_on": "stored"})]
)
def test_boxes_follow_an_exif_turn(tmp_path, out, layout, options, orientation):
    layout(tmp_path / "s")
    for file in (tmp_path / "s").rglob("a.png"):
        put(file, tagged(page(PAGES["a"]), orientation))
    convert("detection", tmp_path / "s", out, exif="apply", **options)
    image, boxes, labels = packtool.Dataset(out)[0]
    assert len(boxes) == 3 and np.array_equal(image, page(PAGES["a"])) == (orientation == 1)
    assert_boxes_cover_the_rectangles(image, boxes, labels)


@pytest.mark.parametrize("exif", ["apply", "ignore"])
@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("layout", [yolo, coco, voc])
def test_boxes_drawn_on_the_upright_picture_lie_on_their_objects(tmp_path, out, layout, orientation, exif):
    layout(tmp_path / "s")
    undo = ImageOps.exif_transpose(
        Image.open(io.BytesIO(tagged(page(PAGES["a"]), {6: 8, 8: 6}.get(orientation, orientation))))
    )
    for file in (tmp_path / "s").rglob("a.png"):
        put(file, tagged(np.asarray(undo), orientation))
    warnings = convert("detection", tmp_path / "s", out, exif=exif)
    image, boxes, labels = packtool.Dataset(out)[0]
    assert len(boxes) == 3 and np.array_equal(image, page(PAGES["a"]) if exif == "apply" else undo)
    assert_boxes_cover_the_rectangles(image, boxes, labels)
    is_guess = orientation != 1 and (layout is yolo or orientation < 5)
    assert ("--boxes-on" in warnings) == is_guess
    assert cli("verify", out, "--source", tmp_path / "s", "--quiet")[::2] == (0, "")


@pytest.mark.parametrize("exif", ["apply", "ignore"])
def test_a_stated_size_shows_that_boxes_were_drawn_on_the_stored_picture(tmp_path, out, exif):
    coco(tmp_path / "s")
    put(tmp_path / "s/train2017/a.png", tagged(page(PAGES["a"]), 6))
    assert "--boxes-on" not in convert("detection", tmp_path / "s", out, exif=exif)
    assert_boxes_cover_the_rectangles(*packtool.Dataset(out)[0])
    assert cli("verify", out, "--source", tmp_path / "s", "--quiet")[::2] == (0, "")


def test_a_stated_size_that_contradicts_the_image_is_a_fault(tmp_path, out):
    coco(tmp_path / "s", size=(60, 100))
    with pytest.raises(
        packtool.PacktoolError, match=r"a\.png: it is 200 x 120, and its annotation says 100 x 60.*--exif"
    ):
        convert("detection", tmp_path / "s", out)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


FAULTS = [
    (coco, lambda s: (s / "train2017/a.png").unlink(), r"train2017\.json, images\[0\]: there is no image a\.png"),
    (
        coco,
        lambda s: edit(s / "annotations/instances_train2017.json", '"bbox": [', '"bbox": [1,'),
        r"annotations\[0\]\.bbox: it should be",
    ),
    (voc, lambda s: (s / "JPEGImages/a.png").unlink(), r"a\.xml: there is no image a"),
    (voc, lambda s: (s / "Annotations/a.xml").unlink(), r"a\.png: the image has no label"),
    (voc, lambda s: edit(s / "Annotations/a.xml", "</size>", ""), r"a\.xml, line 1: it is not XML"),
    (
        voc,
        lambda s: edit(s / "Annotations/a.xml", "<annotation>", '<!DOCTYPE a [<!ENTITY e "x">]><annotation>'),
        "entities",
    ),
    (
        yolo,
        lambda s: edit(s / "labels/train/a.txt", "\n1 ", "\ncat "),
        r"a\.txt, line 2: it should be a class and four numbers",
    ),
    (
        yolo,
        lambda s: edit(s / "labels/train/a.txt", "\n1 ", "\n7 "),
        r"a\.png: its label is 7, which is not among the 3 classes",
    ),
    (
        doctr_pages,
        lambda s: edit(s / "train_labels/a.png.json", "boxes_2", "b"),
        r"a\.png\.json: it has no list under the key 'boxes_2'",
    ),
    (
        doctr_list,
        lambda s: edit(s / "labels.json", "[10, 20]", "[10]"),
        r"labels\.json, key a\.png: it should be a list of polygons",
    ),
    (
        funsd,
        lambda s: put(s / "dataset/training_data/annotations/a.json", "[" * 100_000),
        r"a\.json: its JSON is nested",
    ),
]


@pytest.mark.parametrize(("layout", "spoil", "message"), FAULTS)
def test_faults_name_the_file_and_the_spot_and_obey_on_error(tmp_path, out, layout, spoil, message):
    layout(tmp_path / "s")
    spoil(tmp_path / "s")
    with pytest.raises(packtool.PacktoolError, match=message):
        convert("detection", tmp_path / "s", out)
    assert "1 skipped" in convert("detection", tmp_path / "s", out, on_error="skip")
    assert [len(boxes) for boxes in column(out, "boxes")] == [0, 1]


def test_a_cut_off_coco_file_names_its_line(tmp_path, out):
    file = coco(tmp_path / "s")
    file.write_bytes(file.read_bytes()[:400])
    with pytest.raises(packtool.PacktoolError, match=r"instances_train2017\.json, line \d+: it is not JSON"):
        convert("detection", tmp_path / "s", out, on_error="skip")


@pytest.mark.parametrize(
    ("layout", "inner", "lists"),
    [
        (voc, "VOC2007", {"VOC2007/ImageSets/Main/trainval.txt": "a\nb", "VOC2007/ImageSets/Main/test.txt": "c"}),
        (lambda root: yolo(root, split="all"), "", {"train.txt": "./images/all/a.png\nb.png", "test.txt": "c.png"}),
    ],
)
def test_lists_make_splits_wherever_their_layout_keeps_them(tmp_path, out, layout, inner, lists):
    layout(tmp_path / "s" / inner)
    for name, text in lists.items():
        put(tmp_path / "s" / name, text)
    convert("detection", tmp_path / "s", out)
    assert sorted(path.name for path in out.iterdir()) == ["test", "train"]
    assert list(named_labels(out / "test").values()) == [["header"]]


def test_the_yaml_file_that_is_named_gives_the_classes(tmp_path, out):
    yolo(tmp_path / "s")
    convert("detection", put(tmp_path / "s/other.yaml", "names: [no, b, c]"), out)
    assert packtool.Dataset(out).classes == ["no", "b", "c"]


def test_cvats_voc_export_has_rotations_and_capitalised_lists(tmp_path, out):
    voc(tmp_path / "s")
    rotation = "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes></object>"
    edit(tmp_path / "s/Annotations/a.xml", "</object><object><name>other", rotation + "<object><name>other")
    put(tmp_path / "s/ImageSets/Main/Train.txt", "b\nc\n")
    put(tmp_path / "s/ImageSets/Main/Validation.txt", "a\n")
    convert("detection", tmp_path / "s", out, classes=CLASSES)
    assert column(out / "val", "boxes")[0][1] == [90, 0, 120, 50]
