import gzip
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import packtool
from packtool.errors import SampleError
from packtool.sources.formats.tfrecord.example import parse_example
from packtool.sources.formats.tfrecord.objects import label_map
from tests.making import cli, column, convert, decoded, flip_bit, left_out, named_labels, noise, put
from tests.sources.making import png, refusal, write_examples

tfrecord = pytest.importorskip("tfrecord")
SIDES = ("xmin", "ymin", "xmax", "ymax")


def imagenet(index, label, synset):
    return {
        "image/encoded": (png(index), "byte"),
        "image/filename": (f"{index}.JPEG".encode(), "byte"),
        "image/height": (12, "int"),
        "image/class/label": (label, "int"),
        "image/class/synset": (synset.encode(), "byte"),
        "image/class/text": (b"crane", "byte"),
        "image/object/bbox/label": ([label] * index, "int"),
        **{f"image/object/bbox/{side}": ([0.5] * index, "float") for side in SIDES},
    }


def objects(index, boxes, ids, names):
    sides = {f"image/object/bbox/{side}": ([box[at] for box in boxes], "float") for at, side in enumerate(SIDES)}
    return {
        "image/encoded": (png(index), "byte"),
        "image/object/class/label": (ids, "int"),
        "image/object/class/text": ([name.encode() for name in names], "byte"),
        "image/object/difficult": ([1] * len(ids), "int"),
        **sides,
    }


VALUES = st.one_of(
    st.tuples(st.lists(st.integers(-(2**63), 2**63 - 1), max_size=4), st.just("int")),
    st.tuples(st.lists(st.floats(width=32, allow_nan=False), max_size=4), st.just("float")),
    st.tuples(st.lists(st.binary(max_size=200), max_size=3), st.just("byte")),
)


@given(st.dictionaries(st.text(max_size=8), VALUES, max_size=5))
def test_an_example_is_read_as_protobuf_wrote_it(example):
    def listed(value):
        return [
            each.encode() if isinstance(each, str) else each for each in (value if isinstance(value, list) else [value])
        ]

    found = parse_example(tfrecord.TFRecordWriter.serialize_tf_example(example))
    assert {key: listed(value) for key, value in found.items()} == {key: values for key, (values, _) in example.items()}


@settings(max_examples=400)
@given(st.lists(st.tuples(st.integers(0, 150), st.integers(0, 255)), min_size=1, max_size=4), st.integers(1, 400))
def test_a_damaged_example_is_a_samples_fault_or_none(changes, length):
    data = bytearray(
        tfrecord.TFRecordWriter.serialize_tf_example(
            {**objects(0, [[0, 0, 1, 1]], [300], ["a"]), "image/encoded": (b"x", "byte")}
        )
    )
    for at, byte in changes:
        data[at] = byte
    try:
        assert isinstance(parse_example(bytes(data[:length])), dict)
    except SampleError as error:
        assert "not a tf.Example" in str(error)


@pytest.mark.parametrize("is_gzipped", [False, True])
def test_imagenets_layout_gives_the_indices_of_the_sorted_wnids(tmp_path, out, is_gzipped):
    splits = {"train": [(0, 3, "n03"), (1, 1, "n01"), (2, 2, "n02")], "validation": [(3, 3, "n03")]}
    for split, samples in splits.items():
        file = write_examples(tmp_path / f"s/{split}-00000-of-00001", [imagenet(*each) for each in samples])
        put(file, gzip.compress(file.read_bytes()) if is_gzipped else file.read_bytes())
    assert convert("auto", tmp_path / "s", out) == ""
    assert (column(out / "train", "label"), named_labels(out / "validation")) == ([2, 0, 1], {"3.JPEG": "n03"})
    assert np.array_equal(column(out / "train", "image"), list(map(noise, range(3))))
    assert column(out / "train", "image_class_text") == ["crane"] * 3 and left_out(out / "train") == {"columns": 6}
    convert("tfrecord", tmp_path / "s", out, label_column="image/class/label", overwrite=True)
    assert column(out / "train", "label") == [3, 1, 2]


def test_gaps_and_namesakes_among_the_class_numbers_are_told(tmp_path, out):
    source = write_examples(tmp_path / "a.tfrecord", [imagenet(0, 5, "a"), imagenet(1, 9, "b"), imagenet(2, 10, "b")])
    assert "b has several class numbers" in refusal("tfrecord", source, out)
    assert "class numbers are 5, 9, 10" in convert("tfrecord", source, out, infer="none")


def test_slims_list_of_classes(tmp_path, out):
    write_examples(
        tmp_path / "s/flowers_train_00000-of-00001.tfrecord",
        [{"image/encoded": (png(0), "byte"), "image/class/label": (1, "int")}],
    )
    put(tmp_path / "s/labels.txt", "0:rose\n1:daisy\n")
    convert("tfrecord", tmp_path / "s", out)
    assert list(named_labels(out).values()) == ["daisy"]


def tfds_folder(folder, lengths):
    splits = [{"name": name, "shardLengths": [str(length)]} for name, length in lengths.items()]
    put(folder / "dataset_info.json", json.dumps({"splits": splits}))
    put(folder / "features.json", "{}")
    return folder


def test_the_tfds_layout_with_its_names_and_counts(tmp_path, out):
    folder = tfds_folder(tmp_path / "s/pets/1.0.0", {"train": 2, "extra": 2})
    examples = [{"image": (png(at), "byte"), "label": (1 - at, "int"), "id": (b"x", "byte")} for at in range(2)]
    for split in ("train", "extra"):
        write_examples(folder / f"pets-{split}.tfrecord-00000-of-00001", examples)
    put(folder / "label.labels.txt", "dog\ncat\n")
    assert convert("auto", tmp_path / "s", out) == "" and not left_out(out / "train")
    assert list(named_labels(out / "extra").values()) == ["cat", "dog"] and column(out / "train", "id") == ["x", "x"]
    write_examples(folder / "pets-extra.tfrecord-00000-of-00001", examples[:1])
    assert "says that it has 2 records" in refusal("tfrecord", folder, tmp_path / "other")


def test_tfds_boxes_have_y_first(tmp_path, out):
    example = {"image": (png(0), "byte"), "objects/bbox": ([0.25, 0.5, 0.75, 1], "float"), "objects/label": (1, "int")}
    example["labels"] = [0, 1], "int"  # those of the whole image, as TFDS gives Pascal VOC
    write_examples(tmp_path / "s/voc-train.tfrecord-00000-of-00001", [example])
    put(tmp_path / "s/objects-label.labels.txt", "dog\ncat\n")
    convert("tfrecord", tmp_path / "s", out)
    assert column(out, "boxes") == [[[8, 3, 16, 9]]] and list(named_labels(out).values()) == [["cat"]]


@pytest.mark.parametrize("has_a_map", [False, True])
def test_object_detections_layout(tmp_path, out, has_a_map):
    examples = [objects(0, [], [], []), objects(1, [[0, 0.25, 0.5, 1], [0.5, 0, 1, 0.5]], [2, 1], ["ant", "bee"])]
    examples = [each | {"image/source_id": (b"%d" % (7 + at), "byte")} for at, each in enumerate(examples)]
    write_examples(tmp_path / "s/a.record", examples)
    if has_a_map:
        put(
            tmp_path / "s/map.pbtxt", "item { id: 3 name: 'cat' } item { id: 1 name: 'bee' } item { id: 2 name: 'ant' }"
        )
    assert convert("tfrecord", tmp_path / "s", out, resize=24) == ""
    assert column(out, "boxes") == [[], [[0, 6, 16, 24], [16, 0, 32, 12]]]
    assert column(out, "label") == [[], [1, 0]] and column(out, "flags") == [[], [True, True]]
    assert packtool.Dataset(out).classes == ["bee", "ant", "cat"][: 2 + has_a_map]
    assert column(out, "image_id") == ["7", "8"]
    assert packtool.Dataset(out).category_ids == [1, 2, 3][: 2 + has_a_map]
    assert cli("verify", out, "--source", tmp_path / "s").status == 0


def test_a_label_map_that_contradicts_the_records(tmp_path, out):
    source = write_examples(tmp_path / "a.record", [objects(0, [[0, 0, 1, 1]], [1], ["ant"])])
    labels = put(tmp_path / "maps/a.pbtxt", "item { id: 1 name: 'bee' } item { id: 2 name: 'ant' }")
    assert "the id that the label map gives bee" in refusal("tfrecord", source, out, labels=labels)


def test_label_maps_as_people_write_them():
    text = """# item { id: 9 }
    item { name: "/m/01" id: 2 display_name: "caf\\303\\251 #1" keypoints { id: 7 label: "nose" } }
    item: {\r\n id:1,\r\n name:'a } b',\r\n }"""
    assert label_map(text) == {1: "a } b", 2: "café #1"}


def test_the_real_detection_records(data, out):
    assert convert("auto", data / "tfrecord/shapes", out) == ""
    expected = list(tfrecord.tfrecord_loader(str(data / "tfrecord/shapes/test.record"), None))
    pack = packtool.Dataset(out, ["image", "boxes", "label"])
    assert len(pack) == len(expected) == 169 and pack.classes[0] == "redsquare"
    for (image, boxes, labels), example in zip(pack, expected, strict=True):
        assert np.array_equal(image, decoded(bytes(example["image/encoded"])))
        sides = np.stack([example[f"image/object/bbox/{side}"] for side in SIDES], axis=1).clip(0, 1)
        assert np.allclose(boxes, sides * (image.shape[1::-1] * 2), atol=1e-3)
        assert np.array_equal(labels, example["image/object/class/label"] - 1)


@pytest.mark.parametrize(
    ("offset", "cause", "left"), [(100, "it fails its CRC", 2), (1, "its length fails its CRC", 1)]
)
def test_a_failed_crc(tmp_path, out, offset, cause, left):
    source = write_examples(tmp_path / "a.tfrecord", [{"image": (png(at), "byte")} for at in range(3)])
    flip_bit(source, int.from_bytes(source.read_bytes()[:8], "little") + 16 + offset)
    error = refusal("tfrecord", source, out)
    assert "a.tfrecord, record 1" in error and cause in error
    convert("tfrecord", source, out, on_error="skip")
    assert len(packtool.Dataset(out)) == left


def test_a_record_whose_length_looks_like_gzips_magic(tmp_path, out):
    examples = ({"image": (png(0) + bytes(padding), "byte")} for padding in range(34_800, 35_100))
    example = next(each for each in examples if len(tfrecord.TFRecordWriter.serialize_tf_example(each)) == 0x8B1F)
    convert("auto", write_examples(tmp_path / "a.tfrecord", [example]), out)
    assert np.array_equal(column(out, "image"), [noise(0)])


def test_a_record_past_the_limit(tmp_path, out):
    source = write_examples(
        tmp_path / "a.tfrecord", [{"image": (png(0) + bytes(9000 * (at == 1)), "byte")} for at in range(3)]
    )
    convert("tfrecord", source, out, max_record_size="5kB", on_error="skip")
    assert column(out, "name") == ["a.tfrecord/0", "a.tfrecord/2"]
    packed = put(tmp_path / "b.tfrecord.gz", gzip.compress(source.read_bytes()))
    assert "above the limit" in refusal("tfrecord", packed, tmp_path / "other", max_record_size="5kB", on_error="skip")


def test_raw_pixels_are_refused_with_the_keys(tmp_path, out):
    source = write_examples(tmp_path / "a.tfrecord", [{"image_raw": (bytes(784), "byte"), "label": (1, "int")}])
    assert "no encoded images, such as JPEG or PNG. It has image_raw, label" in refusal("tfrecord", source, out)


def test_lists_of_labels_may_begin_with_many_of_one(tmp_path, out):
    labels = [[1]] * 300 + [[0, 2], []]
    convert(
        "tfrecord",
        write_examples(tmp_path / "a.tfrec", [{"image": (png(0), "byte"), "label": (each, "int")} for each in labels]),
        out,
    )
    assert column(out, "label") == labels


def test_a_gap_among_kaggles_files(tmp_path, out):
    for name in ("train00-1", "train01-12", "train03-7"):
        write_examples(tmp_path / f"s/{name}.tfrec", [{"image": (png(0), "byte")}])
    assert "lacks 1 (number 2)" in refusal("tfrecord", tmp_path / "s", out)
