"""The way back to a source's own labels: its ids, and `to_original`. pycocotools is the judge."""

import numpy as np
import pytest
from PIL import Image

import packtool
from packtool import augment
from scripts.sample import write_rec
from tests.making import column, convert, encoded, is_sound, noise, put
from tests.release import programs
from tests.sources.drawn_objects import HEIGHT, WIDTH, coco_set, with_first, write_coco

coco_masks = pytest.importorskip("pycocotools.mask")
COCO = pytest.importorskip("pycocotools.coco").COCO
COCOeval = pytest.importorskip("pycocotools.cocoeval").COCOeval
FIELDS = {name: name for name in ("image", "index", "image_id", "boxes", "label", "masks", "keypoints")}


def results_of(reader, task):
    """The ground truth as the Reader gives it, as if a model had predicted it."""
    for batch in reader:
        found = reader.to_original(batch[{"bbox": "boxes", "segm": "masks"}.get(task, task)], batch["index"])
        for image_id, labels, values in zip(batch["image_id"], batch["label"], found, strict=True):
            for label, value in zip(labels, values, strict=True):
                result = {"image_id": int(image_id), "category_id": reader.dataset.category_ids[label], "score": 1}
                if task == "segm":
                    yield result | {"segmentation": coco_masks.encode(np.asfortranarray(value))}
                elif task == "bbox":
                    yield result | {"bbox": [*value[:2].tolist(), *(value[2:] - value[:2]).tolist()]}
                elif value[:, 2].any():
                    yield result | {"keypoints": value.ravel().tolist()}


def average_precision(file, reader, task):
    truth = COCO(file)
    scoring = COCOeval(truth, truth.loadRes(list(results_of(reader, task))), task)
    if task == "keypoints":
        scoring.params.kpt_oks_sigmas = np.full(len(next(iter(truth.cats.values()))["keypoints"]), 0.02)
    scoring.evaluate(), scoring.accumulate(), scoring.summarize()
    return round(scoring.stats[0], 6)


@pytest.mark.parametrize(
    ("geometry", "reading"),
    [
        ({}, {}),
        ({"size": (150, 131), "fit": "pad"}, {"label_offset": 1}),
        ({"size": (77, 200)}, {"shuffle": True}),
        ({"resize": 90, "crop": 150}, {}),
        ({"resize": 75}, {"crop": (70, 130)}),
        ({"size": 120, "fit": "pad"}, {"augment": [augment.Letterbox((170, 300))]}),
        ({}, {"augment": [augment.Resize(100), augment.Pad(7), augment.ColorJitter(0.4), augment.CenterCrop(170)]}),
    ],
)
def test_the_ground_truth_scores_1(tmp_path, out, geometry, reading):
    file = write_coco(tmp_path / "s")
    convert("detection", tmp_path / "s", out, with_="masks,keypoints", **geometry)
    reader = packtool.Reader(out, 2, fields=FIELDS, **reading)
    assert [average_precision(file, reader, task) for task in ("bbox", "segm", "keypoints")] == [1, 1, 1]
    assert column(out, "original_size") == [[HEIGHT, WIDTH]] * 3


@pytest.mark.parametrize(
    ("folder", "kept", "tasks"),
    [("coco-instances/tiny-coco", "masks", ["bbox", "segm"]), ("coco-keypoints/mmpose", "keypoints", ["keypoints"])],
)
def test_the_real_ground_truth_scores_1(data, out, folder, kept, tasks):
    convert("detection", data / folder, out, with_=kept, size=700, fit="pad")
    fields = {name: name for name in FIELDS if name not in ("masks", "keypoints") or name == kept}
    reader = packtool.Reader(out, 4, fields=fields, augment=[augment.Letterbox((720, 800))])
    assert [average_precision(next((data / folder).glob("*.json")), reader, task) for task in tasks] == [1] * len(tasks)


def test_what_a_crop_hides_is_0_and_a_sure_flip_is_undone(tmp_path, out):
    convert("detection", write_coco(tmp_path / "s"), out, with_="masks,keypoints", crop=40)
    reader = packtool.Reader(out, 1, fields=FIELDS, augment=[augment.RandomHorizontalFlip(1)])
    batch = next(iter(reader))
    assert reader.to_original(batch["boxes"][0], 0).tolist() == [[37, 17, 57, 41]]
    assert np.array_equal(reader.to_original(batch["masks"][0], 0) * 255, [coco_set()[0]["0.png"][..., 1]])
    assert reader.to_original(np.ones((40, 40), bool), 0).sum() == 1600 and reader.to_original([], 0).shape == (0, 4)
    with pytest.raises(packtool.PacktoolError, match="left and right"):
        reader.to_original(batch["keypoints"][0], 0)


def test_to_original_refuses_what_it_cannot_undo(tmp_path, out):
    convert("detection", write_coco(tmp_path / "s"), out)
    for reading in ({"flip": True}, {"crop": packtool.RandomCrop(8)}, {"augment": [augment.RandomRotation(9)]}):
        with pytest.raises(packtool.PacktoolError, match="can't undo"):
            packtool.Reader(out, 1, **reading).to_original([[0, 0, 1, 1]], 0)
    for values, index, cause in [([[0] * 5], 0, "the shape"), ([[0] * 4], 107, "below 3"), ([[]], [0, 1], "2 indices")]:
        with pytest.raises(packtool.PacktoolError, match=cause):
            packtool.Reader(out, 1).to_original(values, index)


@pytest.mark.parametrize("exif", ["ignore", "apply"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_results_lie_on_the_picture_that_the_labels_were_drawn_on(tmp_path, out, orientation, exif):
    file, tags = write_coco(tmp_path / "s"), Image.Exif()
    tags[0x0112] = orientation
    undo = ["FLIP_LEFT_RIGHT", "ROTATE_180", "FLIP_TOP_BOTTOM", "TRANSPOSE", "ROTATE_90", "TRANSVERSE", "ROTATE_270"]
    stored = Image.fromarray(coco_set()[0]["0.png"]).transpose(Image.Transpose[undo[orientation - 2]])
    stored.save(tmp_path / "s/val2017/0.png", exif=tags)
    convert("detection", file, out, with_="masks", size=199, fit="pad", exif=exif)
    assert is_sound(out, file)
    reader = packtool.Reader(out, 9, fields=["boxes", "masks", "index"])
    convert("detection", write_coco(tmp_path / "plain"), tmp_path / "truth", with_="masks")
    for boxes, masks, indices in reader:
        for at, index in enumerate(indices):
            true_boxes, true_masks = packtool.Dataset(tmp_path / "truth", ["boxes", "masks"])[index]
            assert np.allclose(reader.to_original(boxes[at], index), true_boxes, atol=1e-3)
            assert np.array_equal(reader.to_original(masks[at], index), true_masks)


def test_category_ids_survive_another_order_splits_and_like(tmp_path, out):
    def other_ids(content):
        content["categories"] = [each | {"id": 21 - each["id"]} for each in content["categories"]]

    write_coco(tmp_path / "s", "train2017")
    file = write_coco(tmp_path / "s", change=other_ids)
    convert("detection", tmp_path / "s", out, classes=["dog", "emu", "cat"], with_="keypoints", resize=30)
    assert packtool.Dataset(out / "train").category_ids == [18, None, 3]
    assert packtool.Dataset(out / "val", label_offset=1).category_ids == [None, 3, None, 18]
    convert("detection", file, tmp_path / "like", like=out / "train")
    fields = {name: name for name in ("index", "image_id", "boxes", "label")}
    assert average_precision(file, packtool.Reader([tmp_path / "like"], 2, fields=fields), "bbox") == 1


@pytest.mark.parametrize(("spell", "ids"), [(float, [100, 107, 114]), (str, ["100", "107", "114"])])
def test_cocos_ids_keep_their_type(tmp_path, out, spell, ids):
    def change(content):
        content["images"] = [each | {"id": spell(each["id"])} for each in content["images"]]

    convert("detection", write_coco(tmp_path / "s", change=change), out)
    assert column(out, "image_id") == ids


@pytest.mark.parametrize(
    ("names", "ids"),
    [
        (["000009", "25"], [9, 25]),
        (["9", "a.b"], ["9", "a.b"]),
        (["09", "9"], ["09", "9"]),
        (["x/9", "y/9"], ["images/x/9.png", "images/y/9.png"]),
    ],
)
def test_without_ids_an_image_is_known_by_its_stem(tmp_path, out, names, ids):
    for name in names:
        put(tmp_path / f"s/images/{name}.png", noise(0))
        put(tmp_path / f"s/labels/{name}.txt", "1 0.5 0.5 0.5 0.5")
    put(tmp_path / "s/classes.txt", "cat\ndog\n")
    for classes, category_ids in ((None, [0, 1]), (["dog", "cat"], [1, 0]), (["cat", "hound"], [0, 1])):
        convert("detection", tmp_path / "s", out, classes=classes, overwrite=True)
        assert column(out, "image_id") == ids and packtool.Dataset(out).category_ids == category_ids


def test_a_records_id_is_its_key(tmp_path, out):
    write_rec(tmp_path / "a.rec", [([2, 5, 0, 0, 0, 1, 1], encoded(noise(0)))] * 2)
    convert("detection", tmp_path / "a.rec", out)
    assert column(out, "image_id") == [0, 1]


def test_one_call_gives_torchvisions_targets(tmp_path, out):
    torch, models = pytest.importorskip("torch"), pytest.importorskip("torchvision.models.detection")
    source = write_coco(tmp_path / "s", change=lambda content: content.update(annotations=content["annotations"][:3]))
    convert("detection", source, out, with_="masks,keypoints", resize=120)
    reader = packtool.torch.DetectionReader(out, 2)
    images, targets = next(iter(reader))
    first = targets[0]
    assert images[0].shape == (3, 120, 192) and (images[0].min(), images[0].max()) == (0, 1)
    assert first["labels"].tolist() == [2, 1, 2] and first["area"].tolist() == [40 * 48] * 3
    assert first["image_id"] == 100 and torch.equal(first["masks"].bool(), images[0] > 0.55)
    assert reader.to_original(first["boxes"], first["index"])[0].tolist() == [2, 8, 22, 32]
    assert reader.to_original(first["masks"][:, None].half(), first["index"]).shape == (3, 1, HEIGHT, WIDTH)

    backbone = torch.nn.Conv2d(3, 4, 16, 16)
    backbone.out_channels = 4
    anchors = models.anchor_utils.AnchorGenerator(((32,),), ((1.0,),))
    small = {"rpn_anchor_generator": anchors, "min_size": 120, "box_batch_size_per_image": 4}
    for model in (models.MaskRCNN(backbone, 3, **small), models.KeypointRCNN(backbone, 3, num_keypoints=3, **small)):
        assert all(loss.isfinite() for loss in model(images, targets).values())  # the second image has no object


def test_a_detectors_reader_drops_crowds_if_asked_and_never_normalises_unasked(tmp_path, out):
    torch, v2 = pytest.importorskip("torch"), pytest.importorskip("torchvision.transforms.v2")
    convert("detection", write_coco(tmp_path / "s", change=with_first(iscrowd=1)), out, with_="masks,keypoints")
    every, single = (next(iter(packtool.torch.DetectionReader(out, 1, crowds=each)))[1][0] for each in (True, False))
    assert every["iscrowd"].tolist() == [1, 0, 0]
    for key in every.keys() - {"index", "image_id", "original_size"}:
        assert single[key].tolist() == every[key][1:].tolist()
    with pytest.raises(packtool.PacktoolError, match="normalise for themselves"):
        packtool.torch.DetectionReader(
            out, 1, augment=[v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.5] * 3, [0.2] * 3)]
        )


@pytest.mark.parametrize("classes", [["cat", "dog"], ["__background__", "cat", "dog"]])
def test_a_detector_gets_one_background_class(out, classes):
    reader_class = pytest.importorskip("packtool.torch").DetectionReader
    with packtool.Writer(out, classes=classes) as writer:
        writer.add(noise(0), ["cat", "dog"], boxes=[[0, 0, 4, 4]] * 2)
    reader = reader_class(out, 1)
    assert next(iter(reader))[1][0]["labels"].tolist() == [1, 2] and reader.dataset.classes[1:] == ["cat", "dog"]


def detector_reader(*arguments, **options):
    return pytest.importorskip("packtool.torch").DetectionReader(*arguments, **options)


def crowds_and_others(reader):
    flags = [flag for _, targets in reader for target in targets for flag in target["iscrowd"].tolist()]
    return flags.count(1), flags.count(0)


def test_a_shuffled_detection_reader_leaves_cocos_crowds_out_and_an_unshuffled_one_keeps_them(tmp_path, out):
    programs.write_source(tmp_path)
    convert("detection", tmp_path, out)
    choices = {}, {"shuffle": True}, {"shuffle": True, "crowds": True}, {"crowds": False}
    assert [crowds_and_others(detector_reader(out, 3, **each)) for each in choices] == [(4, 8), (0, 8)] * 2


@pytest.mark.parametrize("layout", ["voc", "cvat"])
def test_difficult_and_occluded_objects_are_no_crowds(tmp_path, out, layout):
    put(tmp_path / "s/a.png", noise(0))
    sides = "<xmin>1</xmin><ymin>1</ymin><xmax>5</xmax><ymax>5</ymax>"
    voc = f"<filename>a.png</filename><object><name>x</name><difficult>1</difficult><bndbox>{sides}</bndbox></object>"
    box = '<box label="x" occluded="1" xtl="1" ytl="1" xbr="5" ybr="5"/>'
    cvat = f'<image name="a.png" width="16" height="12">{box}</image>'
    text = f"<annotation>{voc}</annotation>" if layout == "voc" else f"<annotations>{cvat}</annotations>"
    convert("detection", put(tmp_path / "s/a.xml", text).parent, out)
    ((_, (target,)),) = detector_reader(out, 1, shuffle=True)
    assert (target["iscrowd"].tolist(), target["flags"].tolist()) == ([0], [True])


def test_flags_whose_meaning_is_not_recorded_stop_a_shuffled_detection_reader():
    with pytest.raises(packtool.PacktoolError, match="crowds=False"):
        detector_reader(programs.PACKS / "detection", 2, shuffle=True)
    assert crowds_and_others(detector_reader(programs.PACKS / "detection", 2, shuffle=True, crowds=False))[0] == 0
