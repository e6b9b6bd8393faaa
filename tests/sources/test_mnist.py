import gzip
import lzma
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import packtool
from packtool.sources.formats.mnist import Idx
from packtool.sources.options import SourceOptions
from packtool.sources.report import Report
from packtool.storage.place import Place
from tests.making import cli, column, convert, gunzipped, idx, noise, put

IMAGES, LABELS = noise(0, 6, 5, 7), np.array([3, 1, 4, 1, 5, 2], np.uint8)


def pair(folder, prefix="train", images=IMAGES, labels=LABELS):
    put(folder / f"{prefix}-labels-idx1-ubyte", idx(labels))
    return put(folder / f"{prefix}-images-idx3-ubyte", idx(images))


def pixels(pack):
    return next(iter(packtool.Reader(pack, 100_000, dtype="uint8")))[0][:, 0]


def test_mnists_pixels_and_labels_are_exact(data, out):
    convert("mnist", data / "mnist", out)
    assert np.array_equal(pixels(out).ravel(), gunzipped(data / "mnist/t10k-images-idx3-ubyte.gz", 16))
    assert column(out, "label")[:10] == [7, 2, 1, 0, 4, 1, 4, 9, 5, 9]
    assert next(iter(packtool.Reader(out, 4)))[0].max() == 1


def test_fashion_mnist_gives_two_splits_with_the_training_statistics(fashion, out):
    convert("mnist", fashion, out, normalize="measured", shard_size="10MB")
    train, test = (gunzipped(fashion / f"{name}-images-idx3-ubyte.gz", 16) for name in ("train", "t10k"))
    assert np.array_equal(pixels(out / "train").ravel(), train) and np.array_equal(pixels(out / "test").ravel(), test)
    assert packtool.Dataset(out / "test").mean == pytest.approx([train.mean() / 255], abs=1e-6)
    assert packtool.Dataset(out / "test").std == pytest.approx([train.std() / 255], abs=1e-6)


def test_qmnists_first_column_is_the_label(data, tmp_path, out):
    shutil.copytree(data / "qmnist", tmp_path / "q", copy_function=shutil.copyfile)
    (tmp_path / "q").chmod(0o755)
    put(tmp_path / "q/qmnist-test-images-idx3-ubyte", idx(np.zeros((60000, 1, 1), np.uint8)))
    convert("mnist", tmp_path / "q", out)
    assert (
        packtool.Dataset(out).labels.tolist() == gunzipped(data / "qmnist/qmnist-test-labels-idx1-ubyte.gz", 8).tolist()
    )


def test_emnist_is_turned_upright_and_named(tmp_path, out):
    pair(tmp_path / "e", "emnist-letters-train")
    put(tmp_path / "e/emnist-letters-mapping.txt", "".join(f"{n} {64 + n} {96 + n}\n" for n in range(1, 27)))
    convert("mnist", tmp_path / "e", out)
    assert np.array_equal(pixels(out), IMAGES.transpose(0, 2, 1))
    assert [packtool.Dataset(out).classes[label] for label in column(out, "label")] == list("CADAEB")


@pytest.mark.parametrize(
    ("dtype", "white"), [("i1", 255), ("i2", 255), ("i4", 255), ("f4", 255), ("f8", 255), ("f4", 1), ("f8", 1)]
)
def test_every_dtype_gives_the_same_pixels(tmp_path, out, dtype, white):
    convert(
        "mnist",
        pair(tmp_path / "s", images=(IMAGES // 2 * (white / 255)).astype(dtype), labels=LABELS.astype(dtype)),
        out,
    )
    assert np.array_equal(pixels(out), IMAGES // 2) and column(out, "label") == LABELS.tolist()


def test_plain_beside_packed_dotted_and_xz_files_count_once(tmp_path, out):
    source = tmp_path / "s"
    put(source / "train-images-idx3-ubyte.gz", gzip.compress(pair(source).read_bytes()))
    put(source / "t10k-images.idx3-ubyte.xz", lzma.compress(idx(IMAGES[:2])))
    put(source / "t10k-labels.idx1-ubyte", idx(LABELS[:2]))
    convert("mnist", source, out)
    assert np.array_equal(pixels(out / "train"), IMAGES) and np.array_equal(pixels(out / "test"), IMAGES[:2])


@pytest.mark.parametrize("shuffle", [None, 3])
def test_a_stream_longer_than_what_is_kept_is_read_right(tmp_path, out, monkeypatch, shuffle):
    monkeypatch.setattr("packtool.sources.buffers.blocks.BLOCK_BYTES", 100)
    images = noise(1, 400, 5, 7)
    convert("mnist", put(tmp_path / "a.gz", gzip.compress(idx(images))), out, shuffle=shuffle, shard_size=2000)
    assert np.array_equal(pixels(out), images[list(map(int, column(out, "name")))])


@pytest.mark.parametrize(
    ("folder", "cause"),
    [("truncated", "is cut off"), ("lfs-pointer", "Git LFS pointer"), ("http-404", "404: Not Found")],
)
def test_a_failed_download_is_named_for_what_it_is(data, out, folder, cause):
    file = next((data / "failed-downloads" / folder).glob("*images*"))
    for source in (file, file.parent):
        status, _, error = cli("convert", "mnist", source, out)
        assert status == 1 and file.name in error and cause in error and not out.exists()


def test_counts_that_differ_are_refused(tmp_path, out):
    with pytest.raises(packtool.PacktoolError, match=r"has 6 images, and .*labels-idx1-ubyte has 5 labels"):
        convert("mnist", pair(tmp_path / "s", labels=LABELS[:5]), out)


@given(
    st.binary(max_size=30),
    st.sampled_from([8, 9, 11, 12, 13, 14, 10]),
    st.lists(st.sampled_from([0, 1, 2, 3, 2**32 - 1]), max_size=5),
    st.booleans(),
)
def test_any_header_is_read_in_full_or_refused(tmp_path, values, code, shape, is_packed):
    data = bytes([0, 0, code, len(shape)]) + b"".join(side.to_bytes(4, "big") for side in shape) + values
    try:
        place = Place(str(put(tmp_path / "a", gzip.compress(data) if is_packed else data)))
        file = Idx(place, Report(place, SourceOptions()))
    except packtool.PacktoolError as error:
        assert (tmp_path / "a").as_posix() in str(error)
    else:
        assert file.rows(0, shape[0]).tobytes() == values
