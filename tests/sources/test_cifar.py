import os
import pickle

import numpy as np
import pytest

import packtool
from tests.making import column, convert, named_labels, noise, put
from tests.sources.test_imagenet import tar

IMAGES = np.stack([noise(seed, 32, 32) for seed in range(6)])
ROWS = IMAGES.transpose(0, 3, 1, 2).reshape(6, -1)
SPANS = {"data_batch_1": [0, 1], "data_batch_2": [2, 3], "test_batch": [4, 5]}


def python2(rows, labels):
    """The opcodes that Python 2 wrote: its strings are bytes, and name numpy.core."""

    def text(data):
        return b"T" + len(data).to_bytes(4, "little") + data

    dtype = (
        b"cnumpy\ndtype\n"
        + text(b"u1")
        + b"K\0K\1\x87R(K\3"
        + text(b"|")
        + b"NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\0tb"
    )
    array = (
        b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\0\x85"
        + text(b"b")
        + b"\x87R(K\1K"
        + bytes([len(rows)])
    )
    array += b"M\0\x0c\x86" + dtype + b"\x89" + text(rows.tobytes()) + b"tb"
    return (
        b"\x80\2}("
        + text(b"data")
        + array
        + text(b"labels")
        + b"]("
        + b"".join(b"K" + bytes([n]) for n in labels)
        + b"eu."
    )


def cifar10(form):
    if form == "binary":
        files = {
            f"{name}.bin": np.c_[np.array(span, np.uint8) % 3, ROWS[span]].tobytes() for name, span in SPANS.items()
        }
        return files | {"batches.meta.txt": b"ant\nbee\ncat\n\n"}
    files = {
        name: python2(ROWS[span], [n % 3 for n in span])
        if form == "python2"
        else pickle.dumps({"data": ROWS[span], "labels": [n % 3 for n in span]}, form)
        for name, span in SPANS.items()
    }
    return files | {"batches.meta": pickle.dumps({b"label_names": [b"ant", b"bee", b"cat"]}, 2)}


@pytest.mark.filterwarnings("ignore")
def test_the_drawn_python2_batch_is_one_that_numpy_reads():
    assert np.array_equal(pickle.loads(python2(ROWS[:2], [0, 1]), encoding="latin1")["data"], ROWS[:2])


@pytest.mark.parametrize("form", ["binary", "python2", 2, 4, 5])
@pytest.mark.parametrize("is_packed", [True, False])
def test_cifar10_in_every_form(tmp_path, out, form, is_packed):
    files = {f"cifar-10-batches/{name}": data for name, data in cifar10(form).items()}
    for name, data in ({"cifar-10.tar.gz": tar(files, "w:gz")} if is_packed else files).items():
        put(tmp_path / "s" / name, data)
    convert("cifar", tmp_path / "s/cifar-10.tar.gz" if is_packed else tmp_path / "s", out)
    assert np.array_equal(column(out / "train", "image") + column(out / "test", "image"), IMAGES)
    assert list(named_labels(out / "test").values()) == ["bee", "cat"] and column(out / "train", "label") == [
        0,
        1,
        2,
        0,
    ]


@pytest.mark.parametrize("is_binary", [True, False])
def test_cifar100_has_fine_labels_and_keeps_the_coarse_ones(tmp_path, out, is_binary):
    coarse, fine = np.arange(6, dtype=np.uint8), np.arange(90, 96, dtype=np.uint8)
    batch = {"data": ROWS, "fine_labels": fine.tolist(), "coarse_labels": coarse.tolist()}
    put(
        tmp_path / "s" / ("train.bin" if is_binary else "train"),
        np.c_[coarse, fine, ROWS].tobytes() if is_binary else pickle.dumps(batch),
    )
    convert("cifar", tmp_path / "s", out)
    assert (column(out, "label"), column(out, "coarse_label")) == (fine.tolist(), coarse.tolist())
    assert np.array_equal(column(out, "image"), IMAGES)


def test_a_pickle_runs_nothing(tmp_path, out):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(packtool.PacktoolError, match=r"data_batch_1 .* would run \w+\.mkdir"):
        convert("cifar", put(tmp_path / "s/data_batch_1", pickle.dumps(MakesAFolder())).parent, out)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["data_batch_1.bin", "data_batch_1", "cifar.tar.gz"])
def test_a_cut_off_file_is_refused(tmp_path, out, name):
    files = cifar10("binary") | cifar10(4) | {"cifar.tar.gz": tar(cifar10("binary"), "w:gz")}
    with pytest.raises(packtool.PacktoolError, match=f"{name}.* is cut off"):
        convert("cifar", put(tmp_path / "s" / name, files[name][:-2000]), out)
