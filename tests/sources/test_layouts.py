"""Ordinary datasets convert with no flag and no kind. No check may stop one of these."""

import json

import numpy as np
import pytest

import packtool
from tests.making import cli, column, encoded, idx, is_sound, named_labels, noise
from tests.sources.layouts import BOX, YOLO_ROW, boxed, coco, each, images, outcome, packs_in, via, voc, written
from tests.sources.making import png, tar, write_parquet, zipped

FOUR = images("images/{a,b,c,d}.png")
CLASSES = images("{glass,paper}/{1,2,3}.png")
WNIDS = "n01440764", "n01443537"
CREATE_ML = [{"label": "tile", "coordinates": {"x": 32, "y": 24, "width": 32, "height": 24}}]
THIN_CRACK = np.zeros((48, 64), np.uint8)
THIN_CRACK[20, 2:62], THIN_CRACK[21, 2:62], THIN_CRACK[22, 2:62] = np.arange(60), np.arange(196, 256), np.arange(60)

WELL_KNOWN = {
    "ImageNet with its boxes": (
        images("Data/CLS-LOC/{train,val}/{n01440764,n01443537}/{1,2,3}.JPEG")
        | {f"Annotations/CLS-LOC/train/{id}/{at}.xml": "<annotation/>" for id in WNIDS for at in "123"},
        "train 6, val 6: n01440764 n01443537",
    ),
    "COCO with its captions": (
        images("train2017/{1,2,3}.jpg", "val2017/{4,5}.jpg", "test2017/{6,7}.jpg")
        | {
            f"annotations/{task}_{split}2017.json": content
            for split, names in (("train", ["1.jpg", "2.jpg", "3.jpg"]), ("val", ["4.jpg", "5.jpg"]))
            for task, content in (
                ("instances", coco(names)),
                ("captions", {"images": coco(names)["images"], "annotations": [{"image_id": 0, "caption": "A tile"}]}),
            )
        },
        "train 3 with 3 boxes, val 2 with 2 boxes: tile",
    ),
    "VOC with a list for each class": (
        images("JPEGImages/{a,b,c}.jpg")
        | each("Annotations/{}.xml", "abc", lambda key: voc(f"{key}.jpg"))
        | {"ImageSets/Main/train.txt": "a\nb\n", "ImageSets/Main/val.txt": "c\n"}
        | {"ImageSets/Main/trainval.txt": "a\nb\nc\n", "ImageSets/Layout/train.txt": "a 1\n"}
        | {"ImageSets/Main/tile_train.txt": "a 1\nb -1\n", "ImageSets/Main/tile_val.txt": "c 1\n"},
        "train 2 with 2 boxes, val 1 with 1 boxes: tile",
    ),
    "CUB": (
        images("images/001.Auk/{a,b}.jpg", "images/002.Jay/{c,d}.jpg")
        | {"images.txt": "1 001.Auk/a.jpg\n2 001.Auk/b.jpg\n3 002.Jay/c.jpg\n4 002.Jay/d.jpg\n"}
        | {"train_test_split.txt": "1 1\n2 0\n3 1\n4 1\n", "image_class_labels.txt": "1 1\n2 1\n3 2\n4 2\n"}
        | {"classes.txt": "1 001.Auk\n2 002.Jay\n", "bounding_boxes.txt": "1 1.0 2.0 3.0 4.0\n"},
        "train 3, test 1: 001.Auk 002.Jay",
    ),
    "GTSRB": (images("{00000,00001}/{00000_00000,00000_00001,00001_00000}.ppm"), "6: 00000 00001"),
    "a gallery of faces": (images("s{1,2,3}/{1,2,3}.png"), "9: s1 s2 s3"),
    "a gallery with one face each": (images("{Ann_Lee/Ann_Lee,Bo_Chen/Bo_Chen}_0001.jpg"), "2: Ann_Lee Bo_Chen"),
    "folders that all hold 1.png": (CLASSES, "6: glass paper"),
    "classes with and without masks": (images("{with_mask,without_mask}/{1,2}.png"), "4: with_mask without_mask"),
    "left and right eyes": (images("{ill,well}/{1,2}_{left,right}.png"), "8: ill well"),
}

TABLES_AND_FOLDERS = {
    "a column of splits": (
        FOUR | {"labels.csv": "file,label,split\na.png,elm,train\nb.png,oak,train\nc.png,elm,train\nd.png,oak,val\n"},
        "train 3, val 1: elm oak",
    ),
    "fastai's is_valid": (
        FOUR | {"l.csv": "file,label,is_valid\na.png,elm,False\nb.png,oak,False\nc.png,elm,True\nd.png,oak,True\n"},
        "train 2, val 2: elm oak",
    ),
    "Kaggle's train.csv": (
        images("train/{a,b,c}.png", "test/{d,e}.png")
        | {"train.csv": "id,species\na,elm\nb,oak\nc,elm\n", "sample_submission.csv": "id,species\nd,elm\ne,elm\n"},
        "train 3, test 2 unlabelled: elm oak",
    ),
    "a class's number and its name": (
        FOUR | {"labels.txt": "a.png 7 elm\nb.png 3 oak\nc.png 7 elm\nd.png 3 oak\n"},
        "4: elm oak",
    ),
    "splits at the end of names": (images("Waste_{Train,Test}/{glass,paper}/1.png"), "train 2, test 2: glass paper"),
    "Food-101's lists": (
        images("images/{glass,paper}/{1,2,3}.jpg")
        | {"meta/train.txt": "glass/1\nglass/2\npaper/1\npaper/2\n", "meta/test.txt": "glass/3\npaper/3\n"},
        "train 4, test 2: glass paper",
    ),
    "parts": (images("part_00{0,1}/{glass,paper}/1.png"), "4: glass paper"),
    "splits inside the classes": (images("{glass,paper}/{train,test}/1.png"), "train 2, test 2: glass paper"),
    "frames of videos": (
        images("train/{run/anna,run/ben,sit/cy}/{1,2}.png", "val/{run/di,sit/ed}/1.png"),
        "train 6, val 2: run sit",
    ),
    "GIFs among JPEGs": (images("{glass,paper}/1.{jpg,gif}"), "4: glass paper"),
    "a README's figures": (images("data/{glass,paper}/{1,2,3}.png", "docs/a.png", "logo.png"), "6: glass paper"),
    "a script's output among the classes": (images("{a,b,c}/{1,2,3,4,5,6}.png", "output1/x.png"), "18: a b c"),
    "the folder that the splits were copied from": (
        {
            f"{home}/{at}.png": png(at)
            for at in range(8)
            for home in ("pool", f"{'val' if at > 5 else 'train'}/{'ab'[at % 2]}")
        },
        "train 6, val 2: a b",
    ),
    "GTSRB with a table in each class": (
        images("{00000,00001}/{00000_00000,00000_00001}.ppm")
        | each(
            "0000{0}/GT-0000{0}.csv",
            "01",
            lambda id: f"Filename;Width;ClassId\n00000_00000.ppm;9;{id}\n00000_00001.ppm;8;{id}",
        ),
        "4: 00000 00001",
    ),
    "a class with a split's word, in a table": (
        images("{flask,test_tube}/{a,b}.png")
        | {"t.csv": "file,label\nflask/a,flask\nflask/b,flask\ntest_tube/a,test_tube\ntest_tube/b,test_tube"},
        "4: flask test_tube",
    ),
    "lists beside a zip": (
        {"img.zip": zipped(each("img/{}.png", "abc", lambda key: png(ord(key)))), "t.csv": "id,label\na,p\nb,q\nc,p"}
        | {"train.txt": "a\nb", "val.txt": "c"},
        "train 2, val 1: p q",
    ),
    "a table of labels and one of splits": (
        FOUR
        | {"labels.csv": "file,label\na,p\nb,q\nc,p\nd,q", "splits.csv": "file,split\na,train\nb,train\nc,val\nd,val"},
        "train 2, val 2: p q",
    ),
    "lists whose labels agree with the folders": (
        CLASSES
        | {
            "train.txt": "glass/1.png 0\nglass/2.png 0\npaper/1.png 1\npaper/2.png 1",
            "val.txt": "glass/3.png 0\npaper/3.png 1",
        },
        "train 4, val 2: glass paper",
    ),
    "a zip of the same images": (
        each("{}.png", ["p/1", "p/2", "q/3", "q/4"], lambda key: png(int(key[-1])))
        | {"all.zip": zipped(each("{}.png", "1234", lambda key: png(int(key))))},
        "4: p q",
    ),
    "classes such as 1.10": (FOUR | {"t.csv": "file,class\na,1.1\nb,1.10\nc,1.1\nd,2.1"}, "4: 1.1 1.10 2.1"),
    "the classes -1 and 1": (FOUR | {"t.csv": "file,label\na,-1\nb,1\nc,-1\nd,1"}, "4: -1 1"),
    "a colon after each name": (FOUR | {"t.txt": "a.png: p\nb.png: q\nc.png: p\nd.png: q"}, "4: p q"),
    "splits whose names run on": (images("my{train,test}/{glass,paper}/1.png"), "train 2, test 2: glass paper"),
    "a stray folder beside three splits": (
        images("{train,valid,test}/{a,b}.png", "exit/a.png")
        | each("{}/_classes.csv", ["train", "valid", "test"], "filename,p,q\na.png,1,0\nb.png,0,1"),
        "train 2, test 2, valid 2: p q",
    ),
    "a small split with a table of its own": (
        each("train/{}.png", range(100, 130), None)
        | images("val/{a,b}.png")
        | {
            "train/t.csv": "".join(f"{at}.png,{'pq'[at % 2]}\n" for at in range(100, 130)),
            "val/t.csv": "a.png,p\nb.png,q",
        },
        "train 30, val 2: p q",
    ),
    "held-out splits alone": (images("test/{p,q}/1.png", "val/{p,r}/1.png"), "test 2, val 2: p q r"),
    "views of each person": (images("{ann,bo,cy}/{1_front,1_left}.png"), "6: ann bo cy"),
    "a table beside a zip": (
        {"img.zip": zipped(each("img/{}.png", "012", lambda key: png(int(key)))), "t.csv": "id,label\n0,a\n1,b\n2,a"},
        "3: a b",
    ),
    "a PNG named like one of the JPEGs": (
        images("elm/{a,b,c}.jpg", "oak/{d,e,f}.jpg") | {"oak/d.png": boxed()},
        "7: elm oak",
    ),
    "X_ and y_ for IDX files": (
        {"X_a-idx3-ubyte": idx(np.stack([boxed(), boxed(9)])), "y_a-idx1-ubyte": idx(np.uint8([0, 1]))},
        "2",
    ),
    "a tar for each split": (
        {
            f"{name}set-000.tar": tar({f"{at}.png": png(at), f"{at}.cls": "0"})
            for at, name in enumerate(("train", "val"))
        },
        "train 1, val 1",
    ),
    "dots in WebDataset's keys": (
        {"a.tar": tar({f"x.v{at}.{key}": data for at in range(3) for key, data in (("png", png(at)), ("cls", "1"))})},
        "3",
    ),
    "WebDataset's keys with __": (
        {"a.tar": tar({f"__{at}.{key}": data for at in range(3) for key, data in (("png", png(at)), ("cls", "1"))})},
        "3",
    ),
}

BOXES = {
    "the top before the left": (
        images("a.png") | {"t.csv": "Image,Label,Top,Left,Width,Height\na.png,tile,12,16,32,24"},
        "1 with 1 boxes: tile",
    ),
    "a line for each box of an image": (
        images("a.png") | {"_annotations.txt": "a.png 16,12,48,36,0\na.png 16,12,48,36,1"},
        "1 with 2 boxes",
    ),
    "the CSV of the VGG Image Annotator": (
        images("{a,b}.png")
        | {
            "via.csv": "#filename,file_size,file_attributes,region_count,region_id,region_shape_attributes,"
            'region_attributes\na.png,1,{},1,0,"{""name"":""rect"",""x"":16,""y"":12,""width"":32,""height"":24}",'
            '"{""kind"":""tile""}"\nb.png,1,{},0,0,{},{}'
        },
        "2 with 1 boxes: tile",
    ),
    "lists beside images that await their labels": (
        images("{images/a,images/b,todo/1,todo/2,todo/3,todo/4}.png")
        | each("labels/{}.txt", "ab", YOLO_ROW)
        | {"my_train.txt": "images/a.png", "my_test.txt": "images/b.png"},
        "train 1 with 1 boxes, test 1 with 1 boxes",
    ),
    "CreateML": (
        images("train/{a,b}.png", "valid/c.png")
        | {"train/_annotations.createml.json": [{"image": f"{key}.png", "annotations": CREATE_ML} for key in "ab"]}
        | {"valid/_annotations.createml.json": [{"image": "c.png", "annotations": CREATE_ML}]},
        "train 2 with 2 boxes, valid 1 with 1 boxes: tile",
    ),
    "CreateML beside rows of numbers": (
        images("{a,b}.png")
        | {"a.json": [{"image": f"{key}.png", "annotations": CREATE_ML} for key in "ab"]}
        | each("other/{}.txt", "xyz", YOLO_ROW),
        "2 with 2 boxes: tile",
    ),
    "VGG Image Annotator": (
        images("{a,b}.png") | {"via_region_data.json": via(["a.png", "b.png"], {"kind": "tile"})},
        "2 with 2 boxes: tile",
    ),
    "boxes on one line": (
        images("{a,b}.png")
        | {
            "_annotations.txt": "a.png 16,12,48,36,0 16,12,48,36,1\nb.png 16,12,48,36,1\n",
            "_classes.txt": "tile\nslab",
        },
        "2 with 3 boxes: tile slab",
    ),
    "a list of objects in a cell": (
        images("{a,b}.png")
        | {"t.csv": "id,width,height,things\na,64,48,\"[{'x': 16, 'y': 12, 'width': 32, 'height': 24}]\"\nb,64,48,[]"},
        "2 with 1 boxes: object",
    ),
    "DOTA": (
        images("images/{a,b}.png")
        | each("labelTxt/{}.txt", "ab", "imagesource:GoogleEarth\ngsd:0.1\n32 12 48 24 32 36 16 24 tile 0\n"),
        "2 with 2 boxes: tile",
    ),
    "ICDAR": (
        images("images/img_{1,2}.jpg")
        | each("gt/gt_img_{}.txt", "12", "\ufeff16,12,48,12,48,36,16,36,No. 5, Elm St\r\n16,12,48,12,48,36,16,36,###"),
        "2 with 4 boxes: text",
    ),
    "COCO's train and holdout": (
        FOUR | {"train.json": coco(["a.png", "b.png", "c.png"]), "holdout.json": coco(["d.png"])},
        "train 3 with 3 boxes, holdout 1 with 1 boxes: tile",
    ),
    "COCO with folders of any name": (
        images("{beach,street}/a{1,2}.png") | {"all.json": coco(["beach/a1.png", "beach/a2.png", "street/a1.png"])},
        "3 with 3 boxes: tile",
    ),
    "Roboflow's COCO with a stray folder": (
        images("train/{a,b}.png", "valid/c.png", "valid/images/x.png")
        | {"train/_annotations.coco.json": coco(["a.png", "b.png"]), "valid/_annotations.coco.json": coco(["c.png"])},
        "train 2 with 2 boxes, valid 1 with 1 boxes: tile",
    ),
    "VOC with a stray": (
        images("JPEGImages/{a,b,c}.jpg", "stray.jpg")
        | each("Annotations/{}.xml", "abc", lambda key: voc(f"{key}.jpg"))
        | {"ImageSets/Main/train.txt": "a\nb\n", "ImageSets/Main/val.txt": "c\n", "stray.xml": voc("stray.jpg")},
        "train 2 with 2 boxes, val 1 with 1 boxes: tile",
    ),
    "YOLO with a row twice and predictions": (
        images("img/{a,b}.png", "predictions{1,2,3,4}.jpg") | each("img/{}.txt", "ab", YOLO_ROW * 2),
        "2 with 2 boxes",
    ),
}

MASKS = {
    "PNG masks beside BMP images": (
        images("{lab,ward}/{1,2}.bmp") | each("{}.png", ["lab/1", "lab/2", "ward/1", "ward/2"], boxed()),
        "4 with masks: background foreground",
    ),
    "a folder of any name beside its masks": (
        images("bag_data/{a,b}.jpg") | each("bag_data_msk/{}.png", "ab", boxed()),
        "2 with masks: background foreground",
    ),
    "a README's figure in images/": (
        each("last/{}.jpg", range(21), None) | each("last_msk/{}.png", range(21), boxed()) | images("images/task.png"),
        "21 with masks: background foreground",
    ),
    "overlays beside the data": (
        images("{train,visualizations}/{a,b}.jpg") | each("train/{}_mask.png", "ab", boxed()),
        "2 with masks: background foreground",
    ),
    "run lengths": (
        images("train/{a,b}.png")
        | {
            "train.csv": "ImageId,EncodedPixels\n"
            + "".join(f"{key}.png,{' '.join(f'{48 * x + 13} 24' for x in range(16, 48))}\n" for key in "ab")
        },
        "2 with masks: background foreground",
    ),
    "masks of half the size": (
        images("images/{a,b}.png") | each("masks/{}.png", "ab", boxed()[::2, ::2]),
        "2 with masks: background foreground",
    ),
    "a YAML file that maps the values": (
        images("images/train/{a,b}.png")
        | each("masks/train/{}.png", "ab", boxed(7, 3))
        | {"data.yaml": "masks_dir: masks\nnames: {0: floor, 1: tile}\nlabel_mapping: {3: 0, 7: 1}\n"},
        "2 with masks: floor tile",
    ),
}


def converted(tmp_path, out, files):
    status, printed, error = cli("convert", written(tmp_path / "s", files), out)
    assert status == 0 and "warning" not in error.lower(), error
    return printed


@pytest.mark.parametrize("name", [*WELL_KNOWN, *TABLES_AND_FOLDERS])
def test_an_ordinary_layout_needs_no_flag(tmp_path, out, name):
    files, wanted = (WELL_KNOWN | TABLES_AND_FOLDERS)[name]
    converted(tmp_path, out, files)
    assert outcome(out) == wanted and is_sound(out, tmp_path / "s")


@pytest.mark.parametrize("name", BOXES)
def test_each_layout_of_boxes_gives_the_drawn_box(tmp_path, out, name):
    files, wanted = BOXES[name]
    converted(tmp_path, out, files)
    assert outcome(out) == wanted and is_sound(out, tmp_path / "s")
    found = [box for pack in packs_in(out).values() for boxes in column(pack, "boxes") for box in boxes]
    assert np.allclose(found, BOX, atol=1 if "VOC" in name else 0)  # which counts from 1


@pytest.mark.parametrize("name", MASKS)
def test_each_layout_of_masks_gives_the_drawn_mask(tmp_path, out, name):
    files, wanted = MASKS[name]
    converted(tmp_path, out, files)
    assert outcome(out) == wanted and is_sound(out, tmp_path / "s")
    assert all(np.array_equal(mask, boxed(1)) for mask in column(out, "mask"))


def test_a_soft_crack_that_is_nowhere_solid_is_cut_at_the_middle(tmp_path, out):
    converted(tmp_path, out, images("images/{a,b}.png") | {"masks/a.png": boxed(), "masks/b.png": THIN_CRACK})
    assert np.array_equal(column(out, "mask")[1], THIN_CRACK > 127)


def test_a_good_image_of_an_anomaly_set_has_an_empty_mask(tmp_path, out):
    files = images("{train,test}/good/0.png", "test/chip/0.png") | {"ground_truth/chip/0_mask.png": boxed()}
    converted(tmp_path, out, files)
    assert outcome(out) == "train 1 with masks, test 2 with masks: good chip"
    assert np.array_equal(column(out / "test", "mask"), [boxed(0), boxed(1)]) and column(out / "test", "label") == [
        0,
        1,
    ]


def test_a_pack_has_its_tables_order(tmp_path, out):
    numbers = [3, 11, 0, 10, 2, 1]
    table = "file,label\n" + "".join(f"{number}.png,{'ab'[number % 2]}\n" for number in numbers)
    converted(tmp_path, out, each("{}.png", numbers, None) | {"labels.csv": table})
    assert column(out, "name") == [f"{number}.png" for number in numbers]


def test_rows_without_an_image_do_not_hide_the_headings(tmp_path, out):
    table = "number,name,label\n7,lost,elm\n8,gone,elm\n1,a,elm\n2,b,oak\n3,c,oak\n4,d,elm\n"
    assert cli("convert", written(tmp_path / "s", FOUR | {"t.csv": table}), out, "--on-error", "skip").status == 0
    assert list(named_labels(out).values()) == ["elm", "oak", "oak", "elm"]


def test_the_text_of_a_line_is_in_the_file_that_ocr_trainers_name(tmp_path, out):
    converted(tmp_path, out, images("1.nrm.png", "2.png") | {"1.gt.txt": "In alden", "2.gt.txt": "ind in nuwen"})
    assert column(out, "text") == ["In alden", "ind in nuwen"]


@pytest.mark.parametrize("form", ["Parquet", "JSON lines"])
def test_objects_that_cannot_be_corners_have_a_size(tmp_path, out, form):
    objects = {"bbox": [[36.0, 30.0, 20.0, 12.0]], "category": [1]}
    columns = {"image": [encoded(noise(0, 48, 64))], "objects": [objects]}
    files = {"a.png": None, "metadata.jsonl": {"file_name": "a.png", "objects": objects}}
    converted(tmp_path, out, {"a.parquet": lambda path: write_parquet(path, columns)} if form == "Parquet" else files)
    assert (column(out, "boxes"), column(out, "label")) == ([[[36, 30, 56, 42]]], [[1]])


@pytest.mark.parametrize("flags", [(), ("--split-column", "split")])
def test_objects_may_have_a_column_of_splits(tmp_path, out, flags):
    objects = {"bbox": [[36, 30, 20, 12]], "category": [0]}
    rows = ({"file_name": f"{split[1]}.png", "split": split, "objects": objects} for split in ("train", "test"))
    source = written(tmp_path / "s", images("{r,e}.png") | {"metadata.jsonl": "\n".join(map(json.dumps, rows))})
    assert cli("convert", source, out, *flags).status == 0
    assert outcome(out) == "train 1 with 1 boxes, test 1 with 1 boxes"


def test_a_card_names_the_classes_of_parquet_files(tmp_path, out):
    card = "---\ndataset_info:\n  features:\n  - name: label\n    dtype:\n      class_label:\n        names:\n"
    files = {"README.md": card + "          '0': elm\n          '1': oak\n---\n"}
    files["data/train.parquet"] = lambda path: write_parquet(path, {"image": [png(0), png(1)], "label": [1, 0]})
    converted(tmp_path, out, files)
    assert list(named_labels(out).values()) == ["oak", "elm"]


def test_lmdb_gives_images_and_their_text(tmp_path, out):
    lmdb = pytest.importorskip("lmdb")
    for split, words in (("training", ["Straße", "7"]), ("validation", ["x"])):
        (tmp_path / "s" / split).mkdir(parents=True)
        with lmdb.open(str(tmp_path / "s" / split)) as database, database.begin(write=True) as transaction:
            transaction.put(b"num-samples", b"%d" % len(words))
            for at, word in enumerate(words, 1):
                transaction.put(b"image-%09d" % at, png(len(word)))
                transaction.put(b"label-%09d" % at, word.encode())
    converted(tmp_path, out, {})
    assert outcome(out) == "train 2 unlabelled, validation 1 unlabelled"
    assert column(out / "train", "text") == ["Straße", "7"] and np.array_equal(
        column(out / "train", "image")[0], noise(6)
    )


def test_ink_in_the_alpha_channel_is_drawn_on_white(tmp_path, out):
    converted(tmp_path, out, each("{}/1.png", "ab", np.dstack([boxed(0)] * 3 + [boxed()])))
    assert np.array_equal(column(out, "image")[0][..., 0], boxed(0, 255))


def test_twelve_bits_in_sixteen_keep_every_level_and_have_a_usual_spread(tmp_path, out):
    levels = np.arange(4096, dtype=np.uint16).reshape(64, 64)
    converted(tmp_path, out, {"a/1.png": levels, "b/1.png": levels.T.copy()})
    assert np.array_equal(column(out, "image")[0][..., 0], levels)
    assert abs(next(iter(packtool.Reader(out, 2)))[0].std() - 1) < 0.3


def test_in_arrays_of_zero_and_one_white_is_white(tmp_path, out):
    converted(tmp_path, out, {"a.npz": lambda path: np.savez(path, x=np.stack([boxed(1)] * 2), y=[0, 1])})
    assert np.array_equal(column(out, "image")[0][..., 0], boxed())


def test_a_wide_soft_edge_below_full_white_is_cut_at_the_middle(tmp_path, out):
    road = np.tile(np.clip(np.arange(400) * 2 - 200, 0, 237).astype(np.uint8), (48, 1))
    converted(tmp_path, out, {"images/a.png": noise(0, 48, 400), "groundtruth/a.png": road})
    assert np.array_equal(column(out, "mask")[0], road > 127)


def test_captions_that_repeat_are_no_classes(tmp_path, out):
    texts = [f"a photograph of a house with {at % 25} windows" for at in range(50)]
    table = "".join(f"{at}.png|{text}\n" for at, text in enumerate(texts))
    converted(tmp_path, out, each("{}.png", range(50), None) | {"about.txt": table})
    assert outcome(out) == "50 unlabelled" and column(out, "text") == texts


@pytest.mark.parametrize(
    ("table", "wanted"),
    [
        ("file,x,y\na.png,3,4\nb.png,5,6.5\nc.png,7,8", [[3, 4], [5, 6.5], [7, 8]]),
        ("file;label\na.png;1,5\nb.png;2,25\nc.png;0,75", [1.5, 2.25, 0.75]),
        ("file,label,weight\n-,-,kg\na.png,1.5,3\nb.png,2.25,4\nc.png,0.75,5", [1.5, 2.25, 0.75]),
    ],
)
def test_measurements_are_numbers(tmp_path, out, table, wanted):
    converted(tmp_path, out, images("{a,b,c}.png") | {"t.csv": table})
    assert column(out, "label") == wanted


def test_a_name_may_be_the_text_that_its_image_shows(tmp_path, out):
    source = written(tmp_path / "s", images("train/{007,Kö 12}.png", "val/x.y.png"))
    assert cli("convert", source, out, "--name-labels", "text").status == 0
    assert column(out / "train", "text") == ["007", "Kö 12"] and column(out / "val", "text") == ["x.y"]
    written(source, {"val/new.png": noise(9)})
    assert cli("convert", source, out, "--append").status == 0
    assert column(out / "val", "text") == ["x.y", "new"]


@pytest.mark.parametrize(
    ("names", "height"),
    [(range(10, 70), 20), ([f"line_{at}" for at in range(9)], 20), (["elm", "oak", "fir", "ash", "yew"], 60)],
)
def test_counters_and_the_names_of_photographs_are_no_text(tmp_path, out, names, height):
    converted(tmp_path, out, {f"{name}.png": noise(at, height, 80) for at, name in enumerate(names)})
    assert outcome(out) == f"{len(names)} unlabelled"


@pytest.mark.parametrize(("name", "wanted"), [("not_defined", "object"), ("elm", "elm")])
def test_attributes_of_vias_demo_project_are_no_classes(tmp_path, out, name, wanted):
    quality = dict.fromkeys(["good", "frontal", "good_illumination"], True)
    labels = via(["a.png"], {"name": name, "type": "unknown", "image_quality": quality})
    converted(tmp_path, out, {"a.png": None, "via.json": labels})
    assert outcome(out) == f"1 with 1 boxes: {wanted}"


def test_a_second_label_file_of_an_image_may_be_a_copy_and_nothing_else(tmp_path, out):
    files = images("JPEGImages/{a,b}.jpg") | each("Annotations/{}.xml", "ab", lambda key: voc(f"{key}.jpg"))
    converted(tmp_path, out, files | {"JPEGImages/a.xml": voc("a.jpg")})
    assert outcome(out) == "2 with 2 boxes: tile"
    other = written(tmp_path / "other", files | {"JPEGImages/a.xml": voc("a.jpg", "slab")})
    assert "has been given its objects already" in cli("convert", other, tmp_path / "no").err


def test_a_copy_of_a_file_of_many_images_labels_is_left_out(tmp_path, out):
    converted(tmp_path, out, FOUR | each("boxes{}.json", ["", " - Copy"], coco([f"{key}.png" for key in "abcd"])))
    assert outcome(out) == "4 with 4 boxes: tile"


def test_a_page_that_shows_the_images_holds_no_labels(tmp_path, out):
    converted(tmp_path, out, FOUR | {"index.html": "".join(f'<img src="{name}">' for name in FOUR)})
    assert outcome(out) == "4 unlabelled"


def test_drawings_with_soft_edges_are_not_the_photographs_of_those_with_hard_ones(tmp_path, out):
    soft = boxed()
    soft[0, :40] = np.arange(40) + 100
    converted(tmp_path, out, each("cross/{}.png", "123", boxed(0, 255)) | each("ring/{}.png", "123", soft))
    assert outcome(out) == "6: cross ring"


@pytest.mark.parametrize("keys", ["abc", ["000", "001", "002"]])
def test_a_list_of_stems_names_images_and_not_their_masks(tmp_path, out, keys):
    files = each("images/{}.jpg", keys, None) | each("masks/{}.png", keys, boxed())
    converted(tmp_path, out, files | {"sets/train.txt": "\n".join(keys[:2]), "sets/test.txt": keys[2]})
    assert outcome(out) == "train 2 with masks, test 1 with masks: background foreground"


def test_a_driving_log_holds_labels(tmp_path, out):
    rows = "".join(f"/home/pi/IMG0/{key}.jpg,{angle}\n" for key, angle in zip("abc", (0.0, -0.5, 0.25), strict=True))
    converted(tmp_path, out, images("IMG0/{a,b,c}.jpg") | {"log_0.csv": rows})
    assert column(out, "label") == [0, -0.5, 0.25]


def test_captions_of_a_few_images_show_that_the_folders_may_be_no_classes(tmp_path, out):
    files = images("kept/{a,b}.png", "made/{c,d,e,f,g}.png") | {"captions.txt": "a.png: An elm.\nb.png: An oak."}
    status, _, error = cli("convert", written(tmp_path / "s", files), out)
    assert status == 1 and "the captions in captions.txt" in error


def test_paddleocrs_outlines_become_boxes_and_illegible_ones_are_flagged(tmp_path, out):
    points = [[16, 14], [30, 12], [48, 13], [47, 36], [17, 35]]
    texts = [{"transcription": text, "points": points, "difficult": False} for text in ("A 1, [b]", "###")]
    lines = {"train": f"img/a b.png\t{json.dumps(texts)}\nimg/c.png\t[]\n", "test": f"img/d.png\t{json.dumps(texts)}"}
    converted(tmp_path, out, images("img/{a b,c,d}.png") | each("{}_label.txt", lines, lines.get))
    assert outcome(out) == "train 2 with 2 boxes, test 1 with 2 boxes: text"
    assert column(out / "train", "boxes") == [[BOX, BOX], []] and column(out / "train", "flags") == [[False, True], []]


def test_names_become_text_beside_class_folders_too(tmp_path, out):
    assert (
        cli("convert", written(tmp_path / "s", images("eu/AB1.png", "us/7XY.png")), out, "--name-labels", "text").status
        == 0
    )
    assert outcome(out) == "2: eu us" and column(out, "text") == ["AB1", "7XY"]


@pytest.mark.parametrize("has_masks", [False, True])
@pytest.mark.parametrize(
    ("pattern", "names"),
    [("splits/{}/ids.txt", "train val test"), ("splits/{}", "train val test"), ("{}.txt", "trn val tst")],
)
def test_lists_in_rarer_places_keep_the_splits_apart(tmp_path, out, pattern, names, has_masks):
    files = each("images/{}.jpg", "abcde", None) | each("masks/{}.png", "abcde" if has_masks else "", boxed())
    lists = dict(zip(names.split(), ["a\nb\nc", "d", "e"], strict=True))
    converted(tmp_path, out, files | each(pattern, lists, lists.get))
    stems = {split: "".join(name[-5] for name in column(pack, "name")) for split, pack in packs_in(out).items()}
    assert stems == {"train": "abc", "val": "d", "test": "e"}


@pytest.mark.parametrize("name", ["SHA256SUMS", "md5.txt", "checksums.txt", "files.csv"])
def test_checksums_and_sizes_are_no_labels(tmp_path, out, name):
    rows = [f"{path},{at + 900}" if name == "files.csv" else f"{at:032x}  {path}" for at, path in enumerate(FOUR)]
    converted(tmp_path, out, FOUR | {name: "\n".join(["filename,bytes"] * (name == "files.csv") + rows)})
    assert outcome(out) == "4 unlabelled"
