"""Where the masks are, and which image each belongs to."""

import shutil

import numpy as np
import pytest
from PIL import Image

import packtool
from tests.making import cli, column, content, convert, left_out, names_by_split, put
from tests.segmentation.making import has_masks, ids, photo, simple_set

LAYOUTS = {
    "ADE20K": ("images/{long}/ADE_{s}_{n}.jpg", "annotations/{long}/ADE_{s}_{n}.png"),
    "Cityscapes": ("leftImg8bit/{s}/ulm/ulm_{n}_leftImg8bit.png", "gtFine/{s}/ulm/ulm_{n}_gtFine_labelIds.png"),
    "MMSegmentation": ("img_dir/{s}/{n}.jpg", "ann_dir/{s}/{n}.png"),
    "splits outside": ("{s}/images/{n}.jpg", "{s}/masks/{n}.png"),
    "SegNet's CamVid": ("{s}/{n}.png", "{s}annot/{n}.png"),
    "CamVid": ("{s}/a{n}.png", "{s}_labels/a{n}_L.png"),
    "Carvana": ("{s}/f_{n}.jpg", "{s}_masks/f_{n}_mask.png"),
    "LoveDA": ("{s}/area {n}/images_png/1.png", "{s}/area {n}/masks_png/1.png"),
    "Penn-Fudan": ("{s}/PNGImages/Ped{n}.png", "{s}/PedMasks/Ped{n}_mask.png"),
    "ISIC": ("Task1_{long}_Input/ISIC_{n}.jpg", "Task1_{long}_GroundTruth/ISIC_{n}_segmentation.png"),
    "DRIVE": ("{s}/images/{n}_{long}.png", "{s}/1st_manual/{n}_manual1.png"),
    "DeepGlobe": ("{s}/{n}_sat.jpg", "{s}/{n}_mask.png"),
    "prefixes": ("{s}/image{n}.png", "{s}/mask{n}.png"),
    "nnU-Net": ("{s}/imagesTr/case_00{n}_0000.png", "{s}/labelsTr/case_00{n}.png"),
    "Cell Tracking Challenge": ("{s}/images/t00{n}.png", "{s}/SEG/man_seg00{n}.png"),
    "extensions": ("{s}/{n}.jpg", "{s}/{n}.png"),
    "two extensions": ("{s}/images/{n}.jpg", "{s}/labels/{n}.jpg.png"),
    "words run together": ("{s}Images/{n}.jpg", "{s}Masks/{n}.png"),
    "only the masks are split": ("images/{s}{n}.jpg", "masks/{s}/{s}{n}.png"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_image_gets_its_own_mask(tmp_path, out, layout):
    wanted = {}
    for seed, (split, long, number) in enumerate(
        (*s, n) for s in [("train", "training"), ("val", "val")] for n in "123"
    ):
        image, mask = (path.format(s=split, long=long, n=number) for path in LAYOUTS[layout])
        put(tmp_path / "s" / image, photo(seed, image))
        put(tmp_path / "s" / mask, ids(seed))
        wanted.setdefault(split, {})[image] = ids(seed).tolist()
    status, printed, error = cli("convert", tmp_path / "s", out)
    assert status == 0 and "is segmentation" in printed and "warning" not in error, error
    for split, own in wanted.items():
        assert dict(zip(column(out / split, "name"), column(out / split, "mask"), strict=True)) == own


def test_vocs_lists_make_the_splits_and_its_other_files_are_named(tmp_path, out):
    root = tmp_path / "VOCdevkit/VOC2012"
    for at in range(6):
        put(root / f"JPEGImages/2007_00000{at}.jpg", photo(at))
    for at in range(4):
        put(root / f"SegmentationClass/2007_00000{at}.png", ids(at))
        put(root / f"SegmentationObject/2007_00000{at}.png", ids(9))
    for split, numbers in {"train": "01", "val": "2", "trainval": "012", "test": "4"}.items():
        put(root / f"ImageSets/Segmentation/{split}.txt", "".join(f"2007_00000{at}\r\n" for at in numbers))
    assert "1 test image without a mask" in convert("segmentation", root.parent, out)
    assert {split: [name[-5] for name in names] for split, names in names_by_split(out).items()} == {
        "train": ["0", "1"], "val": ["2"], "other": ["3"]
    }  # fmt: skip
    assert has_masks(out / "val", [ids(2)]) and packtool.Dataset(out / "val").classes[15] == "person"
    counts = left_out(out / "train")
    assert counts["masks of another kind"] == 4 and sum(counts.values()) == 4 + 1 + 1 + 1


def test_lists_beside_the_folders_make_splits(tmp_path, out):
    source = simple_set(tmp_path / "s", map(ids, range(3)))
    put(source / "train.txt", "0\n2\n")
    put(source / "val.txt", "images/1.jpg masks/1.png\n")
    assert convert("segmentation", source, out) == ""
    assert has_masks(out / "train", [ids(0), ids(2)]) and has_masks(out / "val", [ids(1)])


def test_oxford_pets_lists_make_splits(tmp_path, out):
    for at in range(3):
        put(tmp_path / f"s/images/pug_{at}.jpg", photo(at))
        put(tmp_path / f"s/annotations/trimaps/pug_{at}.png", ids(at))
    put(tmp_path / "s/annotations/trainval.txt", "pug_0 26 2 16\npug_2 26 2 16\n")
    put(tmp_path / "s/annotations/test.txt", "pug_1 26 2 16\n")
    convert("segmentation", tmp_path / "s", out)
    assert has_masks(out / "train", [ids(0), ids(2)]) and has_masks(out / "test", [ids(1)])


@pytest.mark.parametrize("axes", [np.s_[:], np.s_[None], np.s_[:, :, None]])
def test_masks_may_be_npy_files(tmp_path, out, axes):
    source = simple_set(tmp_path / "s", [b"", b""], "npy")
    np.save(source / "masks/0.npy", np.asfortranarray(ids(0)[axes], ">i4"))
    np.save(source / "masks/1.npy", np.array([{}]))
    assert "--extensions npy" in cli("convert", "segmentation", source, out).err
    assert "pickled" in cli("convert", "segmentation", source, out, "--extensions", "npy").err
    convert("segmentation", source, out, extensions="npy", on_error="skip")
    assert has_masks(out, [ids(0)])


def test_cityscapes_label_ids_are_kept_or_become_train_ids(tmp_path):
    mask = np.uint8([0, 7, 26, 33])[ids(0)]
    put(tmp_path / "s/leftImg8bit/val/ulm/ulm_1_leftImg8bit.png", photo(0, "png"))
    start = tmp_path / "s/gtFine/val/ulm"
    put(start / "ulm_1_gtFine_instanceIds.png", mask.astype(np.uint16) * 1000)
    with pytest.raises(packtool.PacktoolError, match=r"class ids are in \*_labelIds.png"):
        convert("segmentation", tmp_path / "s", tmp_path / "none")
    put(start / "ulm_1_gtFine_labelIds.png", mask)
    convert("segmentation", tmp_path / "s", tmp_path / "all")
    assert has_masks(tmp_path / "all", [mask]) and packtool.Dataset(tmp_path / "all").classes[26] == "car"
    convert("segmentation", tmp_path / "s", tmp_path / "scored", mask_values="cityscapes")
    put(start / "ulm_1_gtFine_labelTrainIds.png", train_ids := np.uint8([255, 0, 13, 18])[ids(0)])
    convert("segmentation", tmp_path / "s", tmp_path / "made")
    for pack in (tmp_path / "scored", tmp_path / "made"):
        classes = packtool.Dataset(pack).classes
        assert has_masks(pack, [train_ids]) and (len(classes), classes[13]) == (19, "car")


def test_unpaired_files_are_named_and_may_be_skipped(tmp_path, out):
    source = simple_set(tmp_path / "s", map(ids, range(4)))
    (source / "masks/1.png").rename(source / "masks/9.png")
    put(source / "images/2.png", photo(2, "png"))
    status, _, error = cli("convert", "segmentation", source, out)
    assert status == 1 and "1.jpg: this image has no mask" in error and "--on-error skip" in error
    convert("segmentation", source, out, on_error="skip")
    assert has_masks(out, [ids(0), ids(3)])
    told = cli("inspect", out, "--json").out
    assert all(text in told for text in ("9.png: this mask has no image", "2.png: several images or masks have"))


def test_a_mask_of_another_split_is_never_taken(tmp_path, out):
    for split, names in {"train": "12", "val": "34"}.items():
        for name in names:
            put(tmp_path / f"s/{split}/images/{name}.jpg", photo(0))
            put(tmp_path / f"s/{'train' if name == '3' else split}/masks/{name}.png", ids(0))
    with pytest.raises(packtool.PacktoolError, match=r"3\.png: this mask has no image"):
        convert("segmentation", tmp_path / "s", out)


@pytest.mark.parametrize("spelling", ["{root}/s/second", "second", "second/", "sec*/*.png", "{root}/s/second/*.png"])
def test_masks_settles_doubt(tmp_path, out, spelling):
    source = simple_set(tmp_path / "s", [ids(0), ids(1)])
    shutil.copytree(source / "masks", source / "labels")
    status, _, error = cli("convert", source, out)
    assert status == 1 and "labels/, masks/" in error and "--masks" in error
    for at in (0, 1):
        put(source / f"second/{at}.png", ids(at + 5))
    assert cli("convert", source, out, "--masks", spelling.format(root=tmp_path)).status == 0
    assert has_masks(out, [ids(5), ids(6)]) and left_out(out) == {"masks of another kind": 4}


@pytest.mark.parametrize("packing", [None, "zip", "gztar"])
def test_masks_may_lie_outside_the_source(tmp_path, out, packing):
    source = simple_set(tmp_path / "s", [ids(0), ids(1)])
    assert "--masks" in cli("convert", "segmentation", source / "images", out).err
    masks = shutil.make_archive(tmp_path / "m", packing, source, "masks") if packing else source / "masks"
    assert convert("segmentation", source / "images", out, masks=masks) == "" and has_masks(out, [ids(0), ids(1)])


@pytest.mark.parametrize("packing", ["zip", "tar", "gztar"])
def test_an_archive_gives_what_its_folder_gives(tmp_path, out, packing):
    simple_set(tmp_path / "s", map(ids, range(5)))
    assert cli("convert", shutil.make_archive(tmp_path / "a", packing, tmp_path, "s"), out).status == 0
    found = dict(zip(column(out, "name"), column(out, "mask"), strict=True))
    assert found == {f"images/{at}.jpg": ids(at).tolist() for at in range(5)}


def test_one_worker_writes_the_same_files_and_a_repair_too(tmp_path, out):
    source = simple_set(tmp_path / "s", [ids(at, 2) * 255 for at in range(6)])
    convert("segmentation", source, out, shard_size="5kB", size=(30, 30), fit="pad")
    convert("segmentation", source, tmp_path / "b", shard_size="5kB", size=(30, 30), fit="pad", workers=1)
    assert content(out) == content(tmp_path / "b")
    for path in [*out.glob("field-0*"), *out.glob("image-00001*")]:
        path.unlink()
    convert("segmentation", source, out, repair=True)
    assert content(out) == content(tmp_path / "b")


@pytest.mark.parametrize(
    "paths",
    [
        ["face/1.png", "face_mask/1.png"],
        ["with_mask/1.png", "without_mask/1.png"],
        ["a/1.jpg", "a/1.png", "b/2.jpg", "b/2.png"],
        ["label/1.png", "bottle/1.png", "target/1.png"],
    ],
)
def test_class_folders_are_not_taken_for_masks(tmp_path, out, paths):
    for path in paths:
        put(tmp_path / "s" / path, photo(0, path))
    assert "is folder" in cli("convert", tmp_path / "s", out).out


@pytest.mark.parametrize(("kind", "wanted_status"), [(["segmentation"], 2), (["folder"], 1), ([], 1)])
def test_masks_given_as_labels_get_the_flag_for_them(tmp_path, out, kind, wanted_status):
    source = simple_set(tmp_path / "s", [ids(0)])
    status, _, error = cli("convert", *kind, source, out, "--labels", source / "masks")
    assert status == wanted_status and "with --masks" in error


def test_a_mask_of_another_size_is_named(tmp_path, out):
    source = simple_set(tmp_path / "s", [ids(0), ids(1, width=16)])
    status, _, error = cli("convert", source, out, "--size", "24x16")
    assert status == 1 and "masks/1.png" in error and "32 x 24, and its mask is 16 x 24" in error


@pytest.mark.parametrize(
    ("name", "masks", "count"),
    [("voc-palette", "*.png", 21), ("ade20k-gray", "annotations/*", 151), ("membrane-binary", "label/*", 2)],
)
def test_real_sets_keep_their_ids(data, out, name, masks, count):
    source = data / "segmentation" / name
    assert convert("auto", source, out) == "" and len(packtool.Dataset(out).classes) == count
    wanted = [np.asarray(Image.open(path)) for path in sorted(source.glob(masks))]
    assert has_masks(out, [mask // 255 for mask in wanted] if count == 2 else wanted)


def test_a_real_set_of_colours_and_palettes_with_a_table_that_does_not_fit(data, out):
    source = data / "segmentation/dubai-rgb"
    assert "classes.json is not used" in convert("segmentation", source, out)
    colors = np.uint8([list(bytes.fromhex(name[1:])) for name in packtool.Dataset(out).classes])
    for (_, mask), path in zip(packtool.Dataset(out), sorted(source.glob("*/masks/*")), strict=True):
        assert np.array_equal(colors[mask], Image.open(path).convert("RGB"))
