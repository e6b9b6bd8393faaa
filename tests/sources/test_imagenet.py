import io
import tarfile

import numpy as np
import pytest
from scipy.io import savemat

import packtool
from tests.making import cli, column, content, convert, encoded, named_labels, noise, put, scene
from tests.sources.making import refusal, tar

WNIDS = ["n02000000", "n01000000", "n03000000"]  # in the order of the devkit's ids
TRUTH = [1, 3, 2, 1]
VAL = {f"ILSVRC2012_val_{number:08d}.JPEG": encoded(scene(number, 30, 40), "JPEG") for number in (3, 1, 4, 2)}
TRAIN = {
    wnid: {f"{wnid}_{n}.JPEG": encoded(scene([at, n], 30, 40), "JPEG") for n in (9, 10)}
    for at, wnid in enumerate(WNIDS)
}


def devkit(compressed=True):
    rows = [(number, wnid, "words", 0, np.zeros(0)) for number, wnid in enumerate(WNIDS, 1)] + [
        (4, "n00000001", "root", 3, np.arange(3))
    ]
    synsets = np.array(
        rows, [(name, object) for name in ("ILSVRC2012_ID", "WNID", "words", "num_children", "children")]
    )
    savemat(meta := io.BytesIO(), {"synsets": synsets[:, None]}, do_compression=compressed)
    truth = "".join(f"{number}\n" for number in TRUTH).encode()
    return tar({"kit/data/meta.mat": meta.getvalue(), "kit/data/ILSVRC2012_validation_ground_truth.txt": truth}, "w:gz")


def train_tar():
    return tar({f"{wnid}.tar": tar(files) for wnid, files in TRAIN.items()})


def test_the_tar_of_tars_gives_the_unpacked_folders_pack(tmp_path, out):
    for wnid, files in TRAIN.items():
        for name, data in files.items():
            put(tmp_path / "train" / wnid / name, data)
    convert("imagenet", tmp_path / "train", tmp_path / "unpacked")
    assert "pretrained models" in convert("imagenet", put(tmp_path / "train.tar", train_tar()), out)
    assert content(out) == content(tmp_path / "unpacked") and column(out, "label") == [0, 0, 1, 1, 2, 2]
    assert next(iter(packtool.Reader(out, 6)))[0].shape == (6, 3, 224, 224) and column(out, "image")[0].shape == (
        256,
        341,
        3,
    )


LABEL_FILES = {
    "devkit.tar.gz": devkit(),
    "plain.tar.gz": devkit(compressed=False),
    "list.txt": "".join(f"ILSVRC2012_val_{n:08d}.JPEG {WNIDS[id - 1]}\n" for n, id in enumerate(TRUTH, 1)),
    "LOC_val_solution.csv": "ImageId,PredictionString\n"
    + "".join(
        f"ILSVRC2012_val_{n:08d},{WNIDS[id - 1]} 1 2 3 4 {WNIDS[id - 1]} 5 6 7 8 \n" for n, id in enumerate(TRUTH, 1)
    ),
}


@pytest.mark.parametrize("labels", LABEL_FILES)
@pytest.mark.parametrize("is_tar", [True, False])
def test_validation_labels_are_the_indices_of_sorted_wnids(tmp_path, out, labels, is_tar):
    for name, data in VAL.items():
        put(tmp_path / "val" / name, data)
    source = put(tmp_path / "val.tar", tar(VAL)) if is_tar else tmp_path / "val"
    convert("imagenet", source, out, labels=put(tmp_path / labels, LABEL_FILES[labels]), resize=16)
    assert (column(out, "name"), column(out, "label")) == (sorted(VAL), [1, 2, 0, 1])


def test_the_download_folder_gives_both_splits(tmp_path, out):
    put(tmp_path / "s/ILSVRC2012_img_train.tar", train_tar())
    put(tmp_path / "s/ILSVRC2012_img_val.tar", tar(VAL))
    put(tmp_path / "s/ILSVRC2012_devkit_t12.tar.gz", devkit())
    convert("imagenet", tmp_path / "s", out, resize=16)
    assert (column(out / "train", "label"), column(out / "val", "label")) == ([0, 0, 1, 1, 2, 2], [1, 2, 0, 1])
    assert next(iter(packtool.Reader(out / "val", 1)))[0].shape == (1, 3, 14, 14)


def test_the_real_list_gives_the_pretrained_indices(data, tmp_path, out):
    for name, image in VAL.items():
        put(tmp_path / "val" / name, image)
    convert("imagenet", tmp_path / "val", out, labels=data / "imagenet/val_to_wnid.txt", on_error="skip", resize=16)
    assert packtool.Dataset(out).classes == (data / "imagenet/synsets.txt").read_text().split()
    assert column(out, "label") == [65, 970, 230, 809]


def test_classes_may_be_lines_of_a_wnid_and_its_words(tmp_path, out):
    classes = put(tmp_path / "map.txt", "n00000000 none\nn01000000 tench, Tinca\nn02000000 crane\nn03000000 crane\n")
    convert("imagenet", put(tmp_path / "a.tar", train_tar()), out, classes=classes, resize=16)
    assert column(out, "label") == [1, 1, 2, 2, 3, 3]


@pytest.mark.parametrize("size", [1536, 5000, 10752, 15000])
def test_a_cut_off_tar_is_never_taken_for_a_whole_one(tmp_path, out, size):
    status, _, error = cli("convert", "imagenet", put(tmp_path / "a.tar", train_tar()[:size]), out)
    assert status == 1 and "a.tar" in error and "cut off" in error and not out.exists()


def test_nothing_is_extracted_and_no_member_leads_outside(tmp_path, out):
    image = next(iter(VAL.values()))
    convert(
        "folder",
        put(tmp_path / "s/a.tar", tar({"set/cat/a.jpg": image, "/set/dog/b.jpg": image, "../../c.jpg": image})),
        out,
    )
    assert named_labels(out) == {"cat/a.jpg": "cat", "dog/b.jpg": "dog"}
    assert not list(tmp_path.parent.glob("*.jpg")) and not list(tmp_path.rglob("*.jpg"))


@pytest.mark.parametrize(
    "member",
    ["{label}/{number}.jpg", "{label}/same.jpg", "{split}-{number}/{label}/a.jpg", "{split}/{label}/{number}.jpg"],
)
@pytest.mark.parametrize("classes_in_each", [("ant", "bee"), None])
def test_every_tar_of_a_split_is_read(tmp_path, out, member, classes_in_each):
    image, expected = next(iter(VAL.values())), {}
    for split, count in (("train", 11), ("val", 2)):
        for number in range(count):
            labels = classes_in_each or [("ant", "bee")[number % 2]]
            files = {member.format(split=split, label=label, number=number): image for label in labels}
            put(tmp_path / f"s/{split}-{number}.tar", tar(files))
            expected.setdefault(split, []).extend(("ant", "bee").index(label) for label in labels)
    if are_copies := member.endswith(("same.jpg", "a.jpg")):
        assert "of the same names and sizes" in refusal("imagenet", tmp_path / "s", out)
    convert("imagenet", tmp_path / "s", out, resize=16, infer="none" if are_copies else None)
    assert {split: column(out / split, "label") for split in expected} == {
        split: sorted(labels) for split, labels in expected.items()
    }


def test_a_split_in_a_folder_goes_with_one_in_a_tar(tmp_path, out):
    image = next(iter(VAL.values()))
    for name in ("ant", "bee"):
        put(tmp_path / f"s/train/{name}/1.jpg", image)
    put(tmp_path / "s/val.tar", tar({"ant/2.jpg": image, "bee/2.jpg": image, "bee/3.jpg": image}))
    convert("imagenet", tmp_path / "s", out, resize=16)
    assert (column(out / "train", "label"), column(out / "val", "label")) == ([0, 1], [0, 1, 1])


def test_a_tar_that_is_not_read_is_named(tmp_path, out):
    put(tmp_path / "s/ILSVRC2012_img_train.tar", train_tar())
    put(tmp_path / "s/ILSVRC2012_img_train_t3.tar", train_tar())
    assert "1 .tar file: ILSVRC2012_img_train_t3.tar" in convert("imagenet", tmp_path / "s", out, resize=16)


def test_a_compressed_tar_counts_among_a_splits_others(tmp_path, out):
    put(tmp_path / "s/train-0.tar", tar({"ant/1.png": encoded(noise(0))}))
    put(tmp_path / "s/train-1.tar.gz", tar({"bee/1.png": encoded(noise(1))}, "w:gz"))
    convert("imagenet", tmp_path / "s", out, resize=16)
    assert column(out, "name") == ["ant/1.png", "bee/1.png"] and column(out, "label") == [0, 1]


def test_a_huge_pax_header_is_refused_unread(tmp_path, out):
    header = tarfile.TarInfo("pax")
    header.type, header.size = tarfile.XHDTYPE, 2 << 20
    record = f"{header.size} comment=".encode().ljust(header.size - 1, b"x") + b"\n"
    source = put(tmp_path / "a.tar", header.tobuf(tarfile.USTAR_FORMAT) + record + tar(VAL))
    with tarfile.open(source) as archive:
        assert len(archive.getnames()) == len(VAL)
    with pytest.raises(packtool.PacktoolError, match="cut off or damaged"):
        convert("folder", source, out)


def test_a_folder_of_class_tars_is_read_unless_it_is_half_unpacked(tmp_path, out):
    for wnid, files in TRAIN.items():
        put(tmp_path / f"s/{wnid}.tar", tar(files))
    convert("imagenet", tmp_path / "s", out, resize=16)
    assert packtool.Dataset(out).classes == sorted(WNIDS) and column(out, "label") == [0, 0, 1, 1, 2, 2]
    put(tmp_path / f"s/{WNIDS[0]}/a.JPEG", next(iter(VAL.values())))
    assert "still tars" in cli("convert", "imagenet", tmp_path / "s", tmp_path / "other").err
