"""packtool convert SRC OUT. Each kind's own tests have more of its forms."""

import h5py
import numpy as np
import pytest

import packtool
from scripts.sample import write_rec
from tests.making import cli, column, idx, noise, put
from tests.sources.making import png, tar

YOLO = "0 0.5 0.5 0.5 0.5"
FOLDERS = [
    ("folder", {"ant/1.png": png(0), "bee/1.png": png(1), "notes.txt": "", "mean.txt": "1 2 3"}),
    ("folder", {"1.png": png(0), "1.txt": "a cat on a mat", "0.png": png(1), "0.txt": ""}),
    ("folder", {"train/1.png": png(0), "train.csv": "id,label\n1,cat"}),
    ("folder", {**{f"jpg/{at}.png": png(at) for at in range(30)}, "imagelabels.mat": "MATLAB 5.0"}),
    ("folder", {"a.tar": tar({"ant/1.png": png(0), "bee/1.png": png(1)})}),
    ("folder", {"a.tar": tar({"ant/1.png": png(0), "ant/1.txt": "an ant", "bee/1.png": png(1), "bee/1.txt": "a bee"})}),
    ("detection", {"1.png": png(0), "1.txt": YOLO}),
    ("detection", {"a.tar": tar({"1.png": png(0), "1.txt": YOLO})}),
    ("webdataset", {"a.tar": tar({"1.png": png(0), "1.txt": "a cat"}), "preview.png": png(0)}),
    ("imagenet", {"ILSVRC2012_img_train.tar": tar({"n01440764.tar": tar({"1.JPEG": png(0)})})}),
    ("mnist", {"t10k-images-idx3-ubyte": idx(noise(0, 2, 5, 5)), "t10k-labels-idx1-ubyte": idx(np.uint8([0, 1]))}),
    ("cifar", {"data_batch_1.bin": bytes(3073)}),
    ("cifar", {"cifar-10-binary.tar.gz": tar({"cifar-10-batches-bin/data_batch_1.bin": bytes(3073)}, "w:gz")}),
]


@pytest.mark.parametrize(("kind", "files"), FOLDERS, ids=[f"{kind} {next(iter(files))}" for kind, files in FOLDERS])
def test_the_kind_is_recognised_and_printed(tmp_path, out, kind, files):
    for name, data in files.items():
        put(tmp_path / "s" / name, data)
    status, printed, error = cli("convert", "--resize", 8, tmp_path / "s", out)
    assert (status, printed.partition("\n")[0]) == (0, f"The kind of source is {kind}."), error
    assert cli("verify", out, "--source", tmp_path / "s").status == 0


def test_a_file_is_known_by_its_content(tmp_path, out):
    write_rec(tmp_path / "a.bin", [(1, png(0))])
    with h5py.File(tmp_path / "b.dat", "w") as file:
        file["x"], file["y"] = noise(0)[None], [1]
    for name in ("a.bin", "b.dat"):
        packtool.convert(tmp_path / name, out, quiet=True, overwrite=True)
        assert np.array_equal(column(out, "image"), [noise(0)]) and column(out, "label") == [1]


def test_in_doubt_the_candidates_are_named_and_an_option_may_settle_it(tmp_path, out):
    for name in ("ant", "bee"):
        put(tmp_path / f"s/{name}/{name}.png", noise(0))
        put(tmp_path / f"s/{name}/{name}.txt", YOLO)
    status, _, error = cli("convert", tmp_path / "s", out)
    assert status == 1 and "packtool convert detection " in error and "packtool convert folder " in error
    assert not out.exists() and "is detection" in cli("convert", tmp_path / "s", out, "--boxes-on", "stored").out


def test_wrong_calls(tmp_path, out):
    first, second = (put(tmp_path / name, tar({"1.png": png(0)})) for name in ("0.tar", "1.tar"))
    for words in ([first, second, out], ["webdataset", first, second, out]):
        status, _, error = cli("convert", *words)
        assert status == 2 and "pattern in quotes" in error
    assert cli("convert", "webdataset", first).status == cli("convert", "dataset", first, out).status == 2
    assert "not for webdataset" in cli("convert", first, out, "--axes", "NHWC").err
    with pytest.raises(packtool.PacktoolError, match="OUT is missing"):
        packtool.convert("folder", tmp_path)
