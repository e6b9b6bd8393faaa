import json
import struct
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import packtool
from packtool.sources.formats import recordio
from packtool.sources.options import SourceOptions
from packtool.sources.report import Report
from packtool.storage.place import Place
from scripts.sample import MAGIC, frames, write_rec
from tests.making import class_folders, cli, column, content, convert, decoded, encoded, flip_bit, noise, put

IMAGES = [encoded(noise(seed)) for seed in range(8)]


@pytest.fixture
def rec(tmp_path):
    write_rec(tmp_path / "val.rec", [(number % 3, image) for number, image in enumerate(IMAGES)])
    return tmp_path / "val.rec"


def offsets(rec):
    return [int(line.split()[1]) for line in rec.with_suffix(".idx").read_text().splitlines()]


def mxnet(python, code, *arguments):
    start = "import json, sys, cv2, numpy as np, mxnet as mx\nfrom mxnet import recordio as r\n"
    return subprocess.run(
        [python, "-c", start + code, *map(str, arguments)], check=True, capture_output=True, text=True
    ).stdout


@pytest.mark.parametrize("flags", [[], ["--pass-through"], ["--encoding", ".png", "--quality", "3"]])
def test_im2rec_gives_mxnets_own_labels_order_and_colours(mxnet_python, tmp_path, out, flags):
    class_folders(tmp_path / "images", each=4)
    tool = mxnet(mxnet_python, "print(mx.__path__[0])").strip() + "/tools/im2rec.py"
    for more in (["--list", "--recursive"], flags):
        subprocess.run(
            [mxnet_python, tool, tmp_path / "set", tmp_path / "images", *more], check=True, capture_output=True
        )
    read = """
file, found = r.MXIndexedRecordIO(sys.argv[1] + ".idx", sys.argv[1] + ".rec", "r"), []
for key in file.keys:
    header, image = r.unpack_img(file.read_idx(key))
    found.append([str(key), header.label, image[:, :, ::-1].tolist()])
print(json.dumps(found))"""
    expected = json.loads(mxnet(mxnet_python, read, tmp_path / "set"))
    convert("recordio", tmp_path / "set.rec", out)
    assert [
        [name, label, image.tolist()] for name, label, image in packtool.Dataset(out, ["name", "label", "image"])
    ] == expected
    assert column(out, "name") != sorted(column(out, "name"), key=int)


def test_records_that_mxnet_splits_at_the_magic_are_joined(mxnet_python, tmp_path, out):
    write = """
file = r.MXIndexedRecordIO(sys.argv[1] + ".idx", sys.argv[1] + ".rec", "w")
image = np.frombuffer(bytes.fromhex("00000a23d7ce0a23d7ce0000") * 16, np.uint8).reshape(8, 8, 3)
for key in range(3):
    file.write_idx(key, r.pack(r.IRHeader(0, [key, 0.5], key, 0), cv2.imencode(".bmp", image)[1].tobytes()))
file.close()
print(json.dumps(image[:, :, ::-1].tolist()))"""
    expected = json.loads(mxnet(mxnet_python, write, tmp_path / "split"))
    assert (tmp_path / "split.rec").read_bytes().count(MAGIC + struct.pack("<I", 2 << 29)) > 10
    convert("recordio", tmp_path / "split.rec", out)
    assert [(image.tolist(), label.tolist()) for image, label in packtool.Dataset(out)] == [
        (expected, [key, 0.5]) for key in range(3)
    ]
    (tmp_path / "split.idx").unlink()
    convert("recordio", tmp_path / "split.rec", tmp_path / "scanned")
    assert content(tmp_path / "scanned") == content(out)


def test_the_sample_writer_makes_mxnets_bytes(mxnet_python, tmp_path):
    payloads = [b"", MAGIC, b"abcde", b"a" + MAGIC, MAGIC * 3 + b"xy", b"1234" + MAGIC]
    write = (
        'file = r.MXRecordIO(sys.argv[1], "w")\nfor each in sys.argv[2:]: file.write(bytes.fromhex(each))\nfile.close()'
    )
    mxnet(mxnet_python, write, tmp_path / "a.rec", *(each.hex() for each in payloads))
    assert (tmp_path / "a.rec").read_bytes() == b"".join(map(frames, payloads))


def test_a_rec_gives_the_same_pack_without_its_idx(rec, tmp_path, out):
    convert("recordio", rec, out)
    assert column(out, "label") == [0, 1, 2, 0, 1, 2, 0, 1]
    assert all(np.array_equal(image, decoded(data)) for image, data in zip(column(out, "image"), IMAGES, strict=True))
    rec.with_suffix(".idx").unlink()
    convert("recordio", rec, tmp_path / "scanned")
    assert content(tmp_path / "scanned") == content(out)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([1, 2.5], [1.0, 2.5]),
        ([[1.0], [3.0]], [1, 3]),
        ([[1, 2], [3, 4]], [[1, 2], [3, 4]]),
        ([7, [3, 4]], [[7], [3, 4]]),
    ],
)
def test_labels_may_be_fractions_or_vectors(tmp_path, out, labels, expected):
    write_rec(tmp_path / "a.rec", zip(labels, IMAGES, strict=False))
    convert("recordio", tmp_path / "a.rec", out, shard_size=1)
    assert column(out, "label") == expected


def test_parts_join_in_their_natural_order_and_splits_stay_apart(tmp_path, out):
    source = tmp_path / "source"
    source.mkdir()
    for name, label in (("train-10.rec", 2), ("train-2.rec", 1), ("val.rec", 0)):
        write_rec(source / name, [(label, IMAGES[0])])
    convert("recordio", source, out)
    assert (column(out / "train", "label"), column(out / "val", "label")) == ([1, 2], [0])
    assert packtool.Dataset(out / "val").classes == ["0", "1", "2"]
    for number, name in enumerate(("val.rec", "train-2.rec")):
        (source / name).rename(source / f"all.rec.part00{number}")
    convert("recordio", source / "all.rec", tmp_path / "parts")
    assert column(tmp_path / "parts", "label") == [0, 1]


@pytest.mark.parametrize("has_index", [True, False])
def test_insightfaces_records_without_images_are_left_out(tmp_path, out, has_index):
    records = [(key, [key // 3, 1], IMAGES[key]) for key in (1, 2, 3)] + [
        (0, [4, 6], b""),
        (4, [1, 3], b""),
        (5, [3, 4], b""),
    ]
    data, index = b"", ""
    for key, labels, image in records:
        index += f"{key}\t{len(data)}\n"
        data += frames(struct.pack("<IfQQ2f", 2, 0, key, 0, *labels) + image)
    put(tmp_path / "train.rec", data)
    if has_index:
        put(tmp_path / "train.idx", index)
    convert("recordio", tmp_path / "train.rec", out)
    assert (column(out, "name"), column(out, "label")) == (["1", "2", "3"], [0, 0, 1])


@pytest.mark.parametrize(("at_edge", "has_index"), [(True, True), (False, True), (False, False)])
def test_a_cut_off_rec_names_its_record(rec, out, at_edge, has_index):
    rec.write_bytes(rec.read_bytes()[: offsets(rec)[6] + (0 if at_edge else 100)])
    if not has_index:
        rec.with_suffix(".idx").unlink()
    status, _, error = cli("convert", "imagenet", rec, out, "--quiet")
    assert status == 1 and "val.rec, record 6: the file is cut off" in error and not out.exists()
    convert("recordio", rec, out, on_error="skip")
    assert column(out, "label") == [0, 1, 2, 0, 1, 2]


@pytest.mark.parametrize(
    "change",
    [
        lambda lines: lines[:-1],
        lambda lines: lines[1:],
        lambda lines: lines[:3] + lines[4:],
        lambda lines: [*lines, lines[2]],
        lambda lines: [*lines[:3], "3\t2000", *lines[4:]],
        lambda lines: [*lines, "<html>"],
        lambda lines: [],
    ],
)
def test_an_idx_that_disagrees_is_refused_even_when_skipping(rec, out, change):
    index = rec.with_suffix(".idx")
    index.write_text("\n".join(change(index.read_text().splitlines())))
    status, _, error = cli("convert", "recordio", rec, out, "--on-error", "skip")
    assert status == 1 and "val.idx does not belong to" in error and not out.exists()


@pytest.mark.parametrize("has_index", [True, False])
@pytest.mark.parametrize("byte", [0, 5, 6, 60])
def test_damage_in_one_record_costs_that_record_alone(rec, out, has_index, byte):
    flip_bit(rec, offsets(rec)[4] + byte, 3)
    if not has_index:
        rec.with_suffix(".idx").unlink()
    with pytest.raises(packtool.PacktoolError, match=r"val\.rec, record 4: .*--on-error skip"):
        convert("recordio", rec, out)
    assert "1 skipped (4)" in convert("recordio", rec, out, on_error="skip")
    assert column(out, "label") == [0, 1, 2, 0, 2, 0, 1]


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"", "empty"), (b"%rec: Book\n", "text that begins"), (frames(b"\x0a\x0b\x06\x06" * 9), "other than images")],
)
def test_other_files_called_rec_are_refused_with_what_they_are(tmp_path, out, data, cause):
    with pytest.raises(packtool.PacktoolError, match=cause):
        convert("recordio", put(tmp_path / "a.rec", data), out)


payloads = st.lists(
    st.lists(st.sampled_from([MAGIC, b"\0", b"abcd", b"xy"]), max_size=8).map(b"".join), min_size=1, max_size=6
)


@given(payloads)
def test_any_payloads_come_back(tmp_path, payloads):
    place = Place(str(put(tmp_path / "a.rec", b"".join(map(frames, payloads)))))
    part = recordio.Part(place, SourceOptions(), Report(place, SourceOptions()))
    assert [bytes(part.payload(number)) for number in range(len(part.keys))] == payloads


@given(
    st.lists(st.tuples(st.integers(0, 5000), st.binary(max_size=8), st.integers(0, 12)), min_size=1, max_size=3),
    st.booleans(),
)
def test_any_damage_raises_nothing_but_packtools_error(tmp_path, edits, has_index):
    write_rec(rec := tmp_path / "a.rec", enumerate([b"first", MAGIC * 2, b"third image"]))
    data = bytearray(rec.read_bytes())
    for at, inserted, removed in edits:
        data[at % 140 : at % 140 + removed] = inserted
    rec.write_bytes(data)
    if not has_index:
        rec.with_suffix(".idx").unlink()
    try:
        source = recordio.splits(Place(str(rec)), SourceOptions(), Report(Place(str(rec)), SourceOptions()))[""].samples
        assert sum(len(source.load(index).image) for index in range(source.count)) <= len(data)
    except packtool.PacktoolError as error:
        assert str(error)
