import collections
import pickle

import numpy as np
import pytest

import packtool
from packtool import Dataset, PacktoolError, RandomResizedCrop, Reader, augment
from tests.making import class_folders, column, convert, flip_bit, named_labels, noise


def written(path, labels, size=(8, 8), fields=None, **options):
    with packtool.Writer(path, **options) as writer:
        for index, label in enumerate(labels):
            own = {name: values[index] for name, values in (fields or {}).items()}
            writer.add(noise([len(labels), index], *size), label, name=f"{path.name}/{index}", **own)
    return path


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    """In each store, with classes that overlap, in several shards."""
    root, lists = tmp_path_factory.mktemp("three"), [("ant", "cat"), ("bee", "cat"), ("ant", "dog", "eel")]
    for store, classes in zip(("raw", "compact", "jpeg"), lists, strict=True):
        convert(
            "folder", class_folders(root / f"{store}-files", classes, 7), root / store, store=store, shard_size="20kB"
        )
    return [root / store for store in ("raw", "compact", "jpeg")]


def indices_of(reader):
    return np.concatenate([batch[-1] for batch in reader]).tolist()


@pytest.mark.parametrize("options", [{}, {"verify": True}, {"shuffle_window": 1000}])
def test_any_stores_are_shuffled_as_one_with_their_classes_joined_by_name(three, decoder, options):
    images = [image for pack in three for image in column(pack, "image")]
    labels = [label for pack in three for label in named_labels(pack).values()]
    fields = ["image", "label", "index"]
    reader = Reader(three, 49, seed=0, shuffle=True, crop=None, dtype="uint8", layout="NHWC", fields=fields, **options)
    assert reader.dataset.classes == ["ant", "cat", "bee", "dog", "eel"]
    (batch,) = reader
    assert sorted(batch[2]) == list(range(49)) != batch[2].tolist()
    for image, label, index in zip(*batch, strict=True):
        assert np.array_equal(image, images[index]) and reader.dataset.classes[label] == labels[index]
    dataset = pickle.loads(pickle.dumps(Dataset(three)))
    assert all(np.array_equal(one, other) for (one, _), other in zip(dataset, images, strict=True))
    assert [dataset.classes[label] for label in dataset.targets] == labels


@pytest.mark.parametrize(
    "options",
    [
        {"crop": RandomResizedCrop(6), "flip": True},
        {"augment": [augment.RandomResizedCrop(6), augment.RandAugment(), augment.MixUp()]},
        {"crop": 6, "rank": 1, "world_size": 3},
    ],
)
def test_two_halves_give_the_batches_of_the_whole(tmp_path, options):
    for name, part in {"whole": range(40), "a": range(13), "b": range(13, 40)}.items():
        with packtool.Writer(tmp_path / name, shard_size="2kB") as writer:
            for index in part:
                writer.add(noise(index, 8 + index % 3, 9), index % 4)
    whole, halves = (
        Reader(each, 7, seed=0, shuffle=True, **options)
        for each in (tmp_path / "whole", [tmp_path / "a", tmp_path / "b"])
    )
    for one, other in zip([*whole, *whole], [*halves, *halves], strict=True):
        assert all(map(np.array_equal, one, other))


@pytest.mark.parametrize("options", [{"shuffle": True}, {"shares": [1, 2, 1]}])
def test_a_state_resumes_on_other_ranks_and_fits_no_other_list(three, options):
    expected = indices_of(Reader(three, 4, seed=0, fields="index", **options))
    batches = iter(first := Reader(three, 4, seed=0, fields="index", **options))
    taken = [index for _ in range(3) for index in next(batches)[0].tolist()]
    rests = [Reader(three, 3, seed=0, fields="index", rank=rank, world_size=2, **options) for rank in range(2)]
    for rank, rest in enumerate(rests):
        rest.load_state_dict(first.state_dict())
        assert taken == expected[:12] and indices_of(rest) == expected[12 + rank :: 2]
    for other in (
        Reader(three[::-1], 4, seed=0, fields="index", **options),
        Reader(three, 4, seed=0, fields="index", shares=[1, 1, 1]),
    ):
        with pytest.raises(PacktoolError, match="This state was saved"):
            other.load_state_dict(first.state_dict())


def test_shares_are_exact_in_each_epoch_and_go_through_each_pack_in_turn(tmp_path):
    packs = [written(tmp_path / "large", [0] * 90), written(tmp_path / "small", [1] * 10)]
    reader, total = Reader(packs, 16, shares=[0.75, 0.25], fields="index"), collections.Counter()
    for _ in range(6):
        epoch = indices_of(reader)
        large, small = ([index for index in epoch if (index < 90) == is_large] for is_large in (True, False))
        assert len(large) == len(set(large)) == 75 and set(collections.Counter(small).values()) == {2, 3}
        assert min(epoch[:50]) < 90 <= max(epoch[:50])
        total.update(epoch)
    assert [total[index] for index in range(100)] == [5] * 90 + [15] * 10
    chosen = indices_of(Reader(packs, 16, shares=[1, 1], indices=[3, 4, 5, 95], fields="index"))
    assert chosen.count(95) == 2 and set(chosen) < {3, 4, 5, 95}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shares": [1]}, "are 2 packs"),
        ({"shares": [1, -1]}, "none negative"),
        ({"shares": [0, 0]}, "not all zero"),
        ({"shares": [1, float("nan")]}, "a number for each pack"),
        ({"shares": "half"}, "a number for each pack"),
        ({"shares": [1, 1e-9]}, "less than one"),
        ({"shares": [1, 1], "weights": [1] * 5}, "Give one of them"),
        ({"shares": [1, 1], "indices": [0, 1]}, "selects none of its samples"),
    ],
)
def test_wrong_shares_are_refused(tmp_path, options, message):
    with pytest.raises(PacktoolError, match=message):
        Reader([written(tmp_path / "a", [0] * 3), written(tmp_path / "b", [0] * 2)], 2, **options)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({}, {"color": "gray"}, r"a has 3 channels \(RGB\), and .*b has 1 channel"),
        ({}, {"dtype": "float16"}, "plain uint8 pixels, and .* float16 that is normalised already"),
        ({"dtype": "float32"}, {"dtype": "float32", "normalize": "unit"}, r"mean \(0.485.* mean \(0.0"),
        ({}, {"labels": [None] * 2}, "label .* one whole number for each sample, and .*b has no such field"),
        ({}, {"labels": [[0], [0, 1]]}, "one whole number .* N whole numbers"),
        ({}, {"labels": [0.5, 1.5]}, "one whole number .* one float"),
        ({}, {"labels": ["cat", "dog"]}, r"names \(cat, dog\), and the labels of .*a are bare numbers"),
        ({}, {"labels": [[0]] * 2, "fields": {"boxes": [[[0, 0, 4, 4]]] * 2}}, "has no boxes, and .* has boxes"),
    ],
)
def test_packs_that_cannot_be_joined_are_refused_with_the_difference(tmp_path, first, second, message):
    packs = [written(tmp_path / name, **{"labels": [0, 1], **each}) for name, each in (("a", first), ("b", second))]
    for make in (lambda: Reader(packs, 2), lambda: Dataset(packs, normalized=True)):
        with pytest.raises(PacktoolError, match=message):
            make()


def test_a_field_that_only_one_has_is_refused_only_when_it_is_asked_for(tmp_path):
    a = written(tmp_path / "a", [0, 1], fields={"age": [3, 4], "site": ["x", "y"], "tags": [[1], [2]]})
    b = written(tmp_path / "b", [0, 1], fields={"age": [5.5, 6.0], "tags": [[1, 2], []]})
    dataset = Dataset([a, b])
    assert dataset.column("age").tolist() == [3, 4, 5.5, 6]
    assert [each.tolist() for each in dataset.column("tags")] == [[1], [2], [1, 2], []]
    with pytest.raises(PacktoolError, match=r"site .*a has text for each sample, and .*b has no such field"):
        Reader([a, b], 2, fields=["image", "site"])


def test_lists_of_classes_boxes_and_vectors_follow_the_joined_classes(tmp_path):
    boxes = {"boxes": [[[0, 0, 2, 2], [4, 4, 8, 8]]]}
    a, b = (written(tmp_path / name, [labels], fields=boxes) for name, labels in (("a", ["x", "y"]), ("b", ["y", "w"])))
    ((_, found, labels),) = Reader([a, b], 2, crop=2)
    assert [each.tolist() for each in labels] == [[1], [2]] and found[1].tolist() == [[1, 1, 2, 2]]
    vector = [np.array([0.25, 1], np.float32)]
    c, d, e = (written(tmp_path / name, vector, classes=list(name)) for name in ("xy", "yx", "xz"))
    assert Dataset([c, d]).labels.tolist() == [[0.25, 1], [1, 0.25]]
    with pytest.raises(PacktoolError, match="xy has no value for the classes z"):
        Dataset([c, e])


def test_packs_with_other_statistics_stop_until_some_are_chosen(tmp_path):
    a, b = written(tmp_path / "a", [0], normalize="unit"), written(tmp_path / "b", [0, 0])
    with pytest.raises(packtool.PacktoolError, match="Choose with normalize="):
        Reader([a, b], 3)
    with pytest.raises(packtool.PacktoolError, match="Choose with normalize="):
        (plain := Reader([a, b], 3, dtype="uint8")).normalize(next(iter(plain))[0])
    ((images, _),) = Reader([a, b], 3, layout="NHWC", normalize="unit")
    assert np.allclose(images[1:], np.array(column(b, "image")) / 255)


def test_damage_is_named_by_its_own_pack(tmp_path):
    a, b = written(tmp_path / "a", [0, 0]), written(tmp_path / "b", [0, 0, 0])
    flip_bit(next(b.glob("image-00000-*")), -1)
    with pytest.raises(PacktoolError, match=r"b/image-00000.* sample 2 fails its checksum"):
        list(Reader([a, b], 5, verify=True))


@pytest.mark.parametrize("path", [[], {"a"}, 3, [["a"]]])
def test_what_is_no_list_of_paths_is_refused(path):
    with pytest.raises(PacktoolError, match="Expected a path"):
        Reader(path, 1)


def test_a_local_pack_beside_a_remote_one_takes_no_room_in_the_cache(mixed, pictures, url, tmp_path):
    convert("folder", pictures, url, store="jpeg", resize=16)
    options = {"crop": None, "dtype": "uint8", "layout": "NHWC", "fields": ["image", "index"], "shuffle": True}
    expected = column(mixed, "image") + column(url, "image")
    reader = Reader([mixed, url], 7, cache_dir=tmp_path / "cache", cache_size="50kB", **options)
    found = {index: image for images, indices in reader for image, index in zip(images, indices, strict=True)}
    assert len(found) == 60 and all(np.array_equal(found[index], expected[index]) for index in found)
    assert len(list((tmp_path / "cache").iterdir())) == 1
