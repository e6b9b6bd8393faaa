"""A doubt stops the run and names a flag for each choice. Each of those is run here, and must give its result."""

import json

import numpy as np
import pytest

import packtool
from tests.making import cli, column, encoded, is_sound, noise, put, scene
from tests.sources.layouts import (
    YOLO_ROW,
    boxed,
    choices_in,
    coco,
    each,
    images,
    labelme,
    outcome,
    pages,
    via,
    voc,
    written,
)
from tests.sources.making import png, write_parquet, zipped

CLASSES, FLAT = images("{elm,oak}/{a,b,c}{1,2}.png"), images("{a,b,c,d}.png")
NAMED = images("elm/e{1,2,3}.png", "oak/o{1,2,3}.png")
PHOTOS = images("images/{a,b}.png")
SCENES = {f"{key}.png": scene(at, 48, 64) for at, key in enumerate("abc")}
TWO_MASKS = "2 with masks: background foreground"


def table(heading, *rows):
    return heading + "".join(f"\n{key}.png,{row}" for key, row in zip("abcd", rows, strict=False))


def parquet(**columns):
    return {"a.parquet": lambda path: write_parquet(path, {"image": [png(at) for at in range(4)], **columns})}


# The source, a part of the cause, and the result of each choice in turn. FILE lists the classes of that result.
DOUBTS = {
    "splits of two sets": (
        images("{train,test}{Day,Night}/1.png"),
        "splits of several sets",
        ["4: testDay testNight trainDay trainNight"] * 2,
    ),
    "a split among classes": (
        images("{elm,oak,val}/1.png"),
        "named as splits",
        ["2: elm oak", "3: elm oak val", "3: elm oak val"],
    ),
    "folds as classes": (images("fold_{1,2}/1.png"), "is not named as one", ["2: fold_1 fold_2"] * 2),
    "days as classes": (images("{20190121,2019-12-18}/1.png"), "is not named as one", ["2: 2019-12-18 20190121"] * 2),
    "images without a LabelMe file": (
        images("{a,b,c,d,e}.png") | {"a.json": labelme("a.png")},
        "4 images without a label file",
        ["5 with 1 boxes: tile", "1 with 1 boxes: tile"],
    ),
    "the same scenes": (
        {
            f"{side}/{name}": image[::step, ::step]
            for name, image in SCENES.items()
            for side, step in (("big", 1), ("wee", 2))
        },
        "the same scenes",
        ["3 unlabelled"] * 2 + ["6: big wee"] * 2,
    ),
    "a class of depth maps": (
        images("day/{a,b}.png") | each("range/{}.png", "ab", boxed(40000, 9000, np.uint16)),
        "masks or depth maps",
        ["2 unlabelled"] + ["4: day range"] * 2,
    ),
    "pairs in one folder": (
        images("{1,2}_{temp,test}.png"),
        "belong together",
        ["2 unlabelled"] * 2 + ["4 unlabelled"],
    ),
    "classes that are named as pairs": (
        images("{A,B}/{1,2}.png"),
        "as pairs do",
        ["2 unlabelled"] * 2 + ["4: A B"] * 2,
    ),
    "the same scenes in one folder": (
        {
            f"{name[0]}_{ending}.png": image // dimmed
            for name, image in SCENES.items()
            for ending, dimmed in (("mean", 1), ("real", 2))
        },
        "the same scenes",
        ["3 unlabelled"] * 2 + ["6 unlabelled"],
    ),
    "masks of two observers": (
        images("{a,b}.jpg") | each("{}.png", ["a_1st", "a_2nd", "b_1st", "b_2nd"], boxed()),
        "look like the masks",
        [TWO_MASKS, TWO_MASKS, "2 unlabelled"],
    ),
    "classes inside classes": (
        images("{train,val}/{fruit/pear,fruit/plum,nut/pecan}/1.png"),
        "or the folders in them",
        ["train 3, val 3: fruit nut", "train 3, val 3: fruit/pear fruit/plum nut/pecan"],
    ),
    "letters inside alphabets": (
        images("{Greek,Latin}/{first,last}/1.png"),
        "folders of the same names",
        ["4: Greek Latin", "4: Greek/first Greek/last Latin/first Latin/last"],
    ),
    "classes in the names": (images("{cat,dog}.{1,2,3}.jpg"), "begin with cat, dog", ["6: cat dog", "6 unlabelled"]),
    "class numbers in the names": (images("{0,1}_7_{1,2,3}.jpg"), "begin with 0, 1", ["6", "6 unlabelled"]),
    "text in the names": (
        each("{}.png", ["2b8k7", "7xd5m", "c43b4", "gw53m", "pm363"], lambda key: noise(ord(key[0]), 20, 80)),
        "seem to show text",
        ["5 unlabelled"] * 2,
    ),
    "labels under a tool's own extension": (
        FLAT | {"run.catalog": "".join(json.dumps({"image": name, "angle": 0.5}) + "\n" for name in FLAT)},
        "run.catalog says something of them",
        ["4 unlabelled"],
    ),
    "labels in a file that is named as output": (
        FLAT | {"results.csv": table("file,label", *"ppqq")},
        "results.csv says something of them",
        ["4 unlabelled"],
    ),
    "a record for each image, under another name": (
        FLAT | each("record_{}.json", "1234", {"angle": 0.5}),
        "4 files such as record_1.json",
        ["4 unlabelled"],
    ),
    "captions beside class folders": (
        NAMED | {"captions.txt": "".join(f"{name}\ta tall tree, number {at}\n" for at, name in enumerate(NAMED))},
        "the captions in captions.txt",
        ["6 unlabelled", "6: elm oak"],
    ),
    "nested labels beside another column": (
        FLAT | {"poses.json": [{"path": name, "origin": "hive", "points": {"0": [1, 2]}} for name in FLAT]},
        "may be in points",
        ["4: hive", "4 unlabelled"],
    ),
    "a list whose names fit several images": (
        images("{elm,oak}/{a,b,c}.png") | {"test.txt": "a\nb"},
        "a could be elm/a.png, oak/a.png",
        ["6: elm oak"],
    ),
    "labels beside a table of pixels": (
        {"trainImages.csv": "\n".join([",".join(map(str, range(64)))] * 4), "trainLabel.csv": "0\n1\n0\n1"},
        "trainLabel.csv may hold them",
        ["4 unlabelled"],
    ),
    "words that repeat by chance": (
        each("{}.png", range(200), png(0)) | {"gt.txt": "".join(f"{at}.png w{at % 140}x\n" for at in range(200))},
        "200 rows have 140",
        ["200: " + " ".join(sorted(f"w{at}x" for at in range(140))), "200 unlabelled"],
    ),
    "text in the names, in one folder": (
        each("samples/{}.png", ["2b8k7", "7xd5m", "c43b4", "gw53m", "pm363"], lambda key: noise(ord(key[0]), 20, 80)),
        "seem to show text",
        ["5: samples"] * 2,
    ),
    "an empty list of a split": (
        NAMED | {"train.txt": "e1.png\no1.png", "test.txt": ""},
        "test.txt is empty",
        ["6: elm oak"],
    ),
    "an empty export": (FLAT | {"via_region_data.json": ""}, "is empty", ["4 unlabelled"]),
    "a slip in a class's name": (
        FLAT | {"t.csv": table("file,label", "elm", "Elm", "oak", "oak")},
        "letter case",
        ["4: Elm elm oak"],
    ),
    "a word among measurements": (
        FLAT | {"t.csv": table("file,label", 1.5, 2.5, 3.5, "low")},
        "not numbers",
        ["4: 1.5 2.5 3.5 low"],
    ),
    "two columns of numbers": (
        FLAT | {"t.csv": table("file,age,mass", "3,4", "5,6", "7,8", "9,10")},
        "any of age, mass",
        ["4", "4", "4: age mass", "4 unlabelled"],
    ),
    "objects in a JSON array": (
        FLAT
        | {
            "metadata.jsonl": json.dumps(
                [{"file_name": name, "objects": {"bbox": [[1, 2, 3, 4]]}} for name in FLAT], indent=1
            )
        },
        "column objects",
        ["4 unlabelled"],
    ),
    "copies of a VOC set's images": (
        images("{JPEGImages,filtered/x,filtered/y,filtered/z}/{a,b}.jpg")
        | each("Annotations/{}.xml", "ab", lambda key: voc(f"{key}.jpg")),
        "would be left out",
        ["2 with 2 boxes: tile"],
    ),
    "no extension": (images("{elm,oak}/1.happy"), "no image's extension", ["2: elm oak"]),
    "an odd extension": (NAMED | images("elm/x.img"), "though they are images", ["7: elm oak", "6: elm oak"]),
    "an unknown format": (FLAT | each("{}.dcm", "xy", "DICM"), "that format is not read", ["4 unlabelled"]),
    "an unfinished download": (NAMED | {"more.zip.part": "x"}, "unfinished download", ["6: elm oak"]),
    "an archive of a split": (
        images("{train,test}/{elm,oak}/1.png") | {"val.7z": "x"},
        "may hold samples",
        ["train 2, test 2: elm oak"],
    ),
    "images outside the splits": (
        images("{train,val}/{elm,oak}/1.png", "extra/{1,2,3,4}.png"),
        "would be left out",
        ["train 2, val 2: elm oak"],
    ),
    "a file for each image": (FLAT | each("{}.pts", "abcd", "x"), "named after them", ["4 unlabelled"]),
    "a file for each image of a class": (
        NAMED | each("{}.pts", ["elm/e1", "elm/e2", "oak/o1"], "1 2"),
        "but their folders' names",
        ["6: elm oak"],
    ),
    "labels in a workbook": (FLAT | {"labels.xlsx": "x"}, "may hold them", ["4 unlabelled"]),
    "splits in an unread file": (NAMED | {"split.yaml": "train: [1]"}, "may give their splits", ["6: elm oak"]),
    "lists of other names": (
        NAMED | {"train.txt": "x/1.jpg\n", "test.txt": "x/2.jpg\n"},
        "may give their splits",
        ["6: elm oak"],
    ),
    "a table against the folders": (
        NAMED
        | {"labels.csv": "file,label\n" + "".join(f"{k}{n}.png,{'xy'[n % 2]}\n" for k in "eo" for n in (1, 2, 3))},
        "contradicts the class folders",
        ["6: x y", "6: elm oak"],
    ),
    "a list with a missing image": (
        NAMED
        | {
            "train.txt": "elm/e1.png\nelm/e2.png\noak/o1.png\noak/o2.png\noak/o9.png",
            "val.txt": "elm/e3.png\noak/o3.png",
        },
        "1 missing image",
        ["train 4, val 2: elm oak"],
    ),
    "lists of two folds": (
        NAMED
        | {"train1.txt": "e1.png\ne2.png\no1.png\no2.png", "test1.txt": "e3.png\no3.png"}
        | {"train2.txt": "e3.png\ne2.png\no3.png\no2.png", "test2.txt": "e1.png\no1.png"},
        "list different images",
        ["train 4, test 2: elm oak"],
    ),
    "a list against the folders": (
        images("train/{elm/e1,elm/e2,oak/o1}.png", "val/elm/e3.png") | {"val.txt": "train/elm/e1.png\n"},
        "holds out images",
        ["train 3, val 1: elm oak"],
    ),
    "a table that lacks some folders": (
        NAMED
        | images("raw2/x.png")
        | {"labels.csv": "file,label\n" + "".join(f"{name},{name[0]}\n" for name in NAMED)},
        "no image of raw2",
        ["6: e o", "7: elm oak raw2"],
    ),
    "a held-out folder beside the rest": (
        images("{images,en_val/images}/{a,b,c,d}.png")
        | each("{}/labels.csv", ["images", "en_val/images"], table("file,label", *"ppqq")),
        "en_val/ seem to be held out",
        ["4: p q", "8: p q"],
    ),
    "held-out boxes beside the rest": (
        images("{all,night_test}/{a,b}.png")
        | each("{}.txt", ["all/a", "all/b", "night_test/a", "night_test/b"], YOLO_ROW),
        "night_test/ seem to be held out",
        ["2 with 2 boxes", "4 with 4 boxes"],
    ),
    "boxes in a cell": (
        FLAT | {"t.csv": table("id,PredictionString", *["p 1 2 30 40 q 5 6 7 8", "q 1 2 30 40"] * 2)},
        "seem to hold boxes",
        ["4: p q"],
    ),
    "numbers of boxes in a cell": (
        FLAT | {"t.csv": table("id,labels", *["0 30 20 50 40"] * 4)},
        "seem to hold boxes",
        ["4"],
    ),
    "thousands": (FLAT | {"t.csv": table("id,price", *['"1,200"', '"2,500"'] * 2)}, "comma in 1,200", ["4"]),
    "one image with two labels": (
        each("{}.png", range(20), None)
        | {"t.csv": "file,label\n0.png,q\n" + "".join(f"{at}.png,{'pq'[at % 2]}\n" for at in range(20))},
        "several to 0.png",
        ["20: p q"],
    ),
    "lists with other labels than the folders": (
        NAMED
        | {
            "train.txt": "elm/e1.png 0\nelm/e2.png 1\noak/o1.png 2\noak/o2.png 2",
            "val.txt": "elm/e3.png 0\noak/o3.png 2",
        },
        "train.txt contradicts",
        ["train 4, val 2: elm oak"],
    ),
    "a table for each folder": (
        NAMED
        | {f"{name}.csv": "file,litres\n@1.png,7\n@2.png,7\n@3.png,9".replace("@", name[0]) for name in ("elm", "oak")},
        "give each image its litres",
        ["6: elm oak"],
    ),
    "a zip of further images": (
        NAMED | {"more.zip": zipped(each("elm/e{}.png", "1234", lambda key: png(int(key))))},
        "more.zip may hold samples",
        ["6: elm oak"],
    ),
    "labels in Parquet": (
        each("{}.png", range(20), None)
        | {"train.parquet": lambda path: write_parquet(path, {"file": ["a.png"], "label": [1]})},
        "train.parquet may hold them",
        ["20 unlabelled"],
    ),
    "plots among the samples": (
        NAMED | images("elm/e1_histogram.png", "oak/o1_histogram.png"),
        "drawn from the others",
        ["6: elm oak", "8: elm oak"],
    ),
    "12 bits among 8": (
        images("elm/{a,b}.png") | {"oak/d.png": boxed(4000, 9, np.uint16)},
        "nearly black",
        ["3: elm oak"],
    ),
    "8 bits among 12": (
        each("elm/{}.png", "abc", lambda key: boxed(4000, ord(key), np.uint16)) | {"oak/d.png": boxed()},
        "far brighter",
        ["4: elm oak"],
    ),
    "a folder for each sample": (
        images("{a,b}/x_RAW.jpg") | each("{}_LANE.png", ["a/x", "b/x"], boxed()),
        "look like the masks",
        [TWO_MASKS, "2: a b"],
    ),
    "digits that were read off": (
        FLAT | {"t.csv": table("", "0103", "77", "77", "5")},
        "0103 would be the number 103",
        ["4 unlabelled", "4"],
    ),
    "two tables": (
        FLAT | {"x.csv": table("file,label", *"ppqq"), "y.csv": table("file,label", *"rsrs")},
        "Several tables",
        ["4: p q", "4: r s"],
    ),
    "two columns": (
        FLAT | {"t.csv": table("file,colour,shape", "p,r", "p,s", "q,r", "q,s")},
        "any of colour, shape",
        ["4: p q", "4: r s", "4 unlabelled"],
    ),
    "two columns without headings": (
        FLAT | {"t.csv": table("", "0,r", "0,s", "1,r", "1,s")},
        "either of two columns",
        ["4", "4: r s"],
    ),
    "a missing value": (
        FLAT | {"t.csv": table("file,label", "elm", "NA", "oak", "oak")},
        "marks a missing value",
        ["3: elm oak", "4: NA elm oak"],
    ),
    "rows that differ": (
        FLAT | {"t.csv": table("file,label,seen", "p,1", "p,1", "q,1", "q,1") + "\na.png,p,2"},
        "rows differ in seen",
        ["4: p q"] * 2,
    ),
    "a comma that may be decimal": (
        FLAT | {"t.csv": "file;label\na.png;1,5\nb.png;2,5\nc.png;1\nd.png;2"},
        "one number or two labels",
        ["4", "4"],
    ),
    "a column that is not read": (parquet(annotations=[{"x": [[1]]}] * 4), "without labels", ["4 unlabelled"]),
    "boxes of either form": (
        parquet(objects=[{"bbox": [[1.0, 2.0, 8.0, 9.0]], "category": [0]}] * 4),
        "could be corners",
        ["4 with 4 boxes"] * 2,
    ),
    "a gap among archives": (
        {f"images_00{at}.zip": zipped({f"elm/{at}.png": png(at), f"oak/{at}.png": png(9 + at)}) for at in (1, 2, 4)},
        "lacks 1",
        ["6: elm oak"],
    ),
    "a split that a YAML file declares": (
        images("images/train/a.png")
        | {"labels/train/a.txt": YOLO_ROW}
        | {"data.yaml": "train: images/train\nval: images/val\nnames: [tile]"},
        "val",
        ["1 with 1 boxes: tile"],
    ),
    "a score and a track": (
        PHOTOS | each("labels/{}.txt", "ab", "0 0.5 0.5 0.5 0.5 0.9 1\n"),
        "7 numbers",
        ["2 with 2 boxes"] * 2,
    ),
    "images without a label file": (
        images("images/{a,b,c}.png") | {"labels/a.txt": YOLO_ROW},
        "without a label file",
        ["3 with 1 boxes", "1 with 1 boxes"],
    ),
    "two layouts of boxes": (
        images("{a,b,c,d,e,f}.png")
        | each("{}.txt", "abcde", YOLO_ROW)
        | each("{}.json", "abcdef", lambda key: labelme(f"{key}.png")),
        "both YOLO and LabelMe",
        ["6 with 6 boxes: tile", "6 with 5 boxes"],
    ),
    "boxes under a pixel": (
        PHOTOS | {"all.json": coco(["a.png", "b.png"], (0.2, 0.2, 0.5, 0.5))},
        "pixel",
        ["2 with 2 boxes: tile"] * 2,
    ),
    "two attributes of regions": (
        PHOTOS | {"via.json": via(["a.png", "b.png"], {"stone": "tile", "shade": "red"})},
        "any of stone, shade",
        ["2 with 2 boxes: tile", "2 with 2 boxes: red"],
    ),
    "masks of three grays": (
        PHOTOS | {"masks/a.png": boxed(128), "masks/b.png": boxed(255)},
        "0, 128, 255",
        ["2 with masks: 0 128 255", "2 with masks"],
    ),
    "masks of 1 and of 255": (
        PHOTOS | {"masks/a.png": boxed(1), "masks/b.png": boxed(255)},
        "others 0 and 255",
        [TWO_MASKS, "2 with masks"],
    ),
    "pages": (
        each("{}.tif", "ab", pages(*(boxed(9 * at) for at in (1, 2, 3, 4)))),
        "further pages",
        ["2 unlabelled"] * 2,
    ),
}


@pytest.mark.parametrize("name", DOUBTS)
def test_every_remedy_that_a_doubt_names_works(tmp_path, out, name):
    files, cause, results = DOUBTS[name]
    source = written(tmp_path / "s", files)
    status, _, error = cli("convert", source, out)
    assert status == 1 and cause in error and not list(out.rglob("manifest.json")), error
    choices = choices_in(error.partition("error: ")[2])
    assert len(choices) == len(results), error
    for number, (flags, wanted) in enumerate(zip(choices, results, strict=True)):
        classes = put(tmp_path / "classes.txt", "\n".join(wanted.partition(": ")[2].split()))
        done = cli("convert", source, tmp_path / str(number), *(classes if each == "FILE" else each for each in flags))
        assert done.status == 0, (flags, done.err)
        assert outcome(tmp_path / str(number)) == wanted, flags


def test_a_rerun_with_the_remedy_needs_no_overwrite(tmp_path, out):
    source = written(tmp_path / "s", images("{train,val}/elm/1.png") | each("{}/oak/1.png", ("train", "val"), png(99)))
    assert "--duplicates drop" in cli("convert", source, out).err
    assert cli("convert", source, out, "--duplicates", "drop").status == 0
    assert outcome(out) == "train 1, val 2: elm oak"


@pytest.mark.parametrize(
    ("pattern", "kept"),
    [("oak", 3), ("o1.png", 5), ("*1.png", 4), ("oak/o[12].png", 4), ("s/elm/e1.png", 5), ("k", 6), ("*.xml", 6)],
)
def test_ignore_fits_the_end_of_a_path(tmp_path, out, pattern, kept):
    assert cli("convert", "folder", written(tmp_path / "s", NAMED), out, "--ignore", pattern).status == 0
    assert len(packtool.Dataset(out, ["name"])) == kept


@pytest.mark.parametrize(
    ("labels", "pattern", "wanted"),
    [
        ({"t.csv": "id,label\ne1,p\ne2,p\ne3,p\no1,q\no2,q\no3,q"}, "e1.png", "5: p q"),
        ({"train.txt": "elm/e1\nelm/e2\noak/o1\noak/o2", "val.txt": "elm/e3\noak/o3"}, "oak", "train 2, val 1: elm"),
    ],
)
def test_an_ignored_image_takes_its_row_with_it(tmp_path, out, labels, pattern, wanted):
    source = written(tmp_path / "s", NAMED | labels)
    named = ["--labels", source / "t.csv"] if "t.csv" in labels else []
    assert cli("convert", source, out, "--ignore", pattern, *named).status == 0
    assert outcome(out) == wanted


@pytest.mark.parametrize(
    ("row", "flags", "wanted"),
    [
        ("0.75,0.75,0.5,0.5", [], [32, 24, 64, 48]),
        ("0,0,0.5,0.5", [], [0, 0, 32, 24]),
        ("0.25,0.25,0.5,0.5", ["--box-format", "xywh"], [16, 12, 48, 36]),
        ("0.5,0.5,0.5,0.5", ["--box-format", "cxcywh"], [16, 12, 48, 36]),
    ],
)
def test_fractions_under_x_and_y_may_be_centres(tmp_path, out, row, flags, wanted):
    source = written(tmp_path / "s", images("a.png") | {"t.csv": f"file,x,y,w,h\na.png,{row}"})
    assert ("--box-format xywh or cxcywh" in cli("convert", source, out, "--dry-run").err) == bool(flags)
    assert cli("convert", source, out, *flags).status == 0 and column(out, "boxes") == [[wanted]]


def test_an_append_ignores_what_its_pack_ignored(tmp_path, out):
    source = written(tmp_path / "s", NAMED | images("elm/bad.png"))
    assert cli("convert", source, out, "--ignore", "bad.png").status == 0
    put(source / "oak/o4.png", encoded(noise(50)))
    assert cli("convert", source, out, "--append").status == 0
    assert sorted(column(out, "name")) == [*NAMED, "oak/o4.png"]


def test_no_data_that_nobody_stated_is_missing(tmp_path, out):
    tifffile = pytest.importorskip("tifffile")
    bands = np.stack([boxed(-9999, 100, np.int16), boxed(-9999, 300, np.int16)])
    bands[:, 0] += 50
    source = written(tmp_path / "s", {"a.tif": lambda path: tifffile.imwrite(path, bands, planarconfig="separate")})
    status, printed, _ = cli("convert", source, out, "--color", "all")
    assert status == 0 and "-9999" in printed
    assert np.abs(next(iter(packtool.Reader(out, 1)))[0][..., 12:36, 16:48]).max() == 0


def test_an_image_without_a_row_of_metadata_is_a_bad_sample(tmp_path, out):
    source = written(tmp_path / "s", NAMED | {"metadata.csv": "file_name,age\nelm/e1.png,3\noak/o1.png,4\n"})
    status, _, error = cli("convert", source, out)
    assert status == 1 and "--ignore" in error and "--on-error skip" in error
    assert cli("convert", source, out, "--on-error", "skip").status == 0
    assert outcome(out) == "2: elm oak" and column(out, "age") == [3, 4] and is_sound(out, source)
    assert cli("convert", source, tmp_path / "all", "--ignore", "metadata.csv").status == 0
    assert outcome(tmp_path / "all") == "6: elm oak"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", json.dumps(labelme("a.png")).replace("rectangle", "cuboid")),
        ("via.json", json.dumps(via(["a.png"], {})).replace("rect", "cuboid")),
    ],
)
def test_a_shape_of_an_unknown_kind_is_not_passed_over(tmp_path, out, name, content):
    status, _, error = cli("convert", written(tmp_path / "s", {"a.png": None, name: content}), out)
    assert status == 1 and "cuboid" in error


def test_a_broken_yaml_file_of_masks_is_not_passed_over(tmp_path, out):
    files = PHOTOS | each("masks/{}.png", "ab", boxed(1)) | {"data.yaml": "```\nmasks_dir: masks\nnames: [a, b]\n```"}
    status, _, error = cli("convert", written(tmp_path / "s", files), out)
    assert status == 1 and "data.yaml is not YAML" in error


def test_folders_that_each_have_a_table_are_sets_and_no_classes(tmp_path, out):
    files = images("{tune,judge}/images/{a,b,c,d}.png") | each(
        "{}/labels.csv", ["tune", "judge"], table("file,words", *"pqrs")
    )
    source = written(tmp_path / "s", files)
    assert "convert that by itself" in cli("convert", source, out).err
    assert cli("convert", source / "tune", out).status == 0 and column(out, "words") == list("pqrs")


def test_a_slip_in_a_table_of_splits_is_named(tmp_path, out):
    rows = "".join(
        f"{name},{'train.' if name == 'elm/e1.png' else 'val' if '3' in name else 'train'}\n" for name in NAMED
    )
    files = NAMED | {"splits.csv": "file,split\n" + rows}
    status, _, error = cli("convert", written(tmp_path / "s", files), out)
    assert status == 1 and "splits.csv, line 2" in error and "train." in error
