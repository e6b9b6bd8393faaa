"""Masks, keypoints and bands through everything else that reading offers."""

import json
import pickle

import numpy as np
import pytest

import packtool
from packtool import Dataset, PacktoolError, Reader
from packtool import augment as A
from packtool.errors import PackError
from tests.augment.making import PLAIN, same
from tests.making import scene

FIELDS = ["index", "image", "mask", "boxes", "label", "masks", "keypoints"]
STEPS = [
    A.ScaleJitter((96, 96), (0.5, 2)), A.RandomCrop(96, pad_if_needed=True), A.RandomHorizontalFlip(),
    A.RandomApply([A.RandomRotation(30)]),
]  # fmt: skip


def sample(seed, bands=False):
    """It has 0 to 3 objects."""
    rng, count = np.random.default_rng(seed), seed % 4
    image = scene(seed, 40, 56)
    corners = np.sort(rng.choice(40, (count, 2, 2)), axis=1) + np.array([[0], [1]])
    masks = np.zeros((count, 40, 56), np.uint8)
    for mask, ((left, top), (right, bottom)) in zip(masks, corners, strict=True):
        mask[top:bottom, left:right] = 1
    return {
        "image": np.dstack([image, image]) * np.uint16(200) if bands else image,
        "mask": image[..., 0].astype(np.int64) // 64,
        "boxes": np.float32(corners.reshape(-1, 4)),
        "label": np.arange(count),
        "masks": masks,
        "keypoints": np.dstack([corners, np.full((count, 2), 2)]).astype(np.float32),
    }


def write(out, seeds=range(22), bands=False, **options):
    options = {"ignore_index": 255, "flip_idx": "1,0", "shard_size": "60kB", **options}
    with packtool.Writer(out, **options, **{"color": "all", "normalize": "unit"} if bands else {}) as writer:
        for seed in seeds:
            writer.add(**sample(seed, bands))
    return out


@pytest.fixture(scope="module", params=[False, True], ids=["rgb", "bands"])
def bands(request):
    return request.param


@pytest.fixture(scope="module")
def pack(bands, tmp_path_factory):
    return write(tmp_path_factory.mktemp("targets"), bands=bands)


def reader_of(pack, batch_size=5, **options):
    return Reader(pack, batch_size, seed=0, **{"fields": FIELDS, "augment": STEPS, "shuffle": True, **options})


def rows(batches):
    """Each sample's values. They are kept, and not copied, so memory that is used again too soon would show."""
    return [row for batch in batches for row in zip(*batch, strict=True)]


def test_a_dataset_and_a_plain_reader_give_what_was_written(pack, bands):
    dataset = pickle.loads(pickle.dumps(Dataset(pack, {name: name for name in FIELDS[1:]})))
    for index, row in enumerate(rows(Reader(pack, 8, fields=FIELDS[2:]))):
        written = sample(index, bands)
        assert same(list(dataset[index].values()), list(written.values())) and same(row, list(written.values())[1:])
        assert [each.dtype for each in row] == [dataset[index][name].dtype for name in FIELDS[2:]]
    assert same(dataset.column("masks"), [sample(index)["masks"] for index in range(22)])
    with pytest.raises(packtool.PacktoolError, match="mask, masks would not follow"):
        Dataset(pack, ["image", "mask", "masks"], np.fliplr)
    if bands:
        with pytest.raises(PacktoolError, match="bands or 16 bits"):
            Dataset(pack, image="pil")
        with pytest.raises(PacktoolError, match="holds uint16, so it has no plain pixels"):
            Reader(pack, 1, dtype="uint8")


def test_a_dataset_gives_the_image_as_a_tensor(pack, bands):
    pytest.importorskip("torch")
    assert np.array_equal(Dataset(pack, image="tensor")[3][0].numpy(), sample(3, bands)["image"].transpose(2, 0, 1))


@pytest.mark.parametrize("options", [{}, {"augment": STEPS[:1], "crop": None}, {"augment": None, "flip": True}])
def test_samples_depend_on_neither_threads_nor_batch_size_nor_ranks_nor_resuming(pack, options, monkeypatch):
    expected = rows(reader_of(pack, threads=1, **options))
    assert same(rows(reader_of(pack, 1, threads=3, prefetch=1, **options)), expected)
    for rank in (0, 1):
        assert same(rows(reader_of(pack, 3, rank=rank, world_size=2, **options)), expected[rank::2])
    first, resumed = reader_of(pack, 7, **options), reader_of(pack, 4, **options)
    begun = next(batches := iter(first))
    resumed.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert same(rows([begun, *resumed]), expected) and same(rows([begun, *batches]), expected)
    monkeypatch.setattr("packtool.read.prefetch._PART_BYTES", 1000)
    assert same(rows(reader_of(pack, 22, threads=3, **options)), expected)


def test_the_memory_of_masks_is_used_again_only_once_they_are_dropped(pack):
    reader = reader_of(pack, 11, fields=["mask"], threads=1)
    kept = next(iter(reader))[0][3]
    before, places = kept.copy(), [mask.ctypes.data for _ in range(20) for (mask,) in reader]
    assert np.array_equal(kept, before) and len(set(places)) < 20


def test_each_field_is_the_same_when_it_is_read_alone(pack):
    expected = rows(reader_of(pack))
    for at, name in enumerate(FIELDS):
        assert same(rows(reader_of(pack, fields=[name])), [row[at : at + 1] for row in expected]), name


@pytest.mark.filterwarnings("ignore:.*without any box")
def test_several_packs_give_what_one_does(pack, bands, tmp_path):
    parts = [write(tmp_path / str(seeds[0]), seeds, bands) for seeds in (range(1), range(1, 9), range(9, 22))]
    assert same(rows(reader_of(parts)), rows(reader_of(pack))) and same(
        Dataset(parts, FIELDS)[14], Dataset(pack, FIELDS)[14]
    )
    with pytest.raises(PacktoolError, match=r"ignore index 255, and .* has -1"):
        Reader([write(tmp_path / "other", [1], bands, ignore_index=-1), pack], 1, fields=["mask"])
    with pytest.raises(PacktoolError, match=r"can't be joined.*6 bands"):
        Reader([write(tmp_path / "unlike", [1], not bands), pack], 1)


@pytest.mark.parametrize("options", [{"store": "jpeg"}, {"store": "compact"}, {"dtype": "float16"}])
def test_every_store_gives_the_exact_targets_and_its_own_pixels(options, tmp_path, path):
    stored = write(tmp_path / "stored", range(6), **options)
    assert same(*(rows(reader_of(each, fields=FIELDS[2:])) for each in (stored, write(tmp_path / "raw", range(6)))))
    if "store" in options:  # only the part that a window shows of a resized image is decoded
        with packtool.Writer(tmp_path / "decoded") as writer:
            for (image,) in Dataset(stored, ["image"]):
                writer.add(image)
        for resize in A.ScaleJitter((90, 90), (0.2, 3), "random"), A.Resize((20, 60), "bicubic"):
            window = {"augment": [resize, A.RandomCrop(9, 5), A.RandomHorizontalFlip()], "indices": [*range(6)] * 8}
            assert same(
                *(
                    list(Reader(each, 48, seed=0, fields=["image"], **window, **PLAIN))
                    for each in (stored, tmp_path / "decoded")
                )
            )


@pytest.mark.parametrize("name", ["mask", "masks"])
def test_damaged_runs_are_named(name, out, path, monkeypatch):
    write(out, range(4))
    file = out / json.loads((out / "manifest.json").read_text())["fields"][name]["values"]["name"]
    runs = np.load(file, mmap_mode="r+")
    runs[-2] += 1
    runs.flush()
    with pytest.raises(PackError, match="checksum"):
        Reader(out, 4, fields=[name])
    monkeypatch.setattr("packtool.pack.pack._CHECKED_COLUMN_BYTES", 0)  # as for a column too large to check at once
    for read in (lambda: list(Reader(out, 4, fields=[name])), lambda: Dataset(out, [name])[3]):
        with pytest.raises(PackError, match="sample 3: its mask does not cover its image"):
            read()


@pytest.mark.parametrize(("ignore_index", "highest"), [(-100, 3), (255, 1000), (65535, 300), (0, 70000)])
def test_ids_and_the_ignore_index_keep_their_values(ignore_index, highest, out, path):
    mask = np.array([[1, 1, highest, highest], [ignore_index, ignore_index, 2, 2]]).repeat(4, 0).repeat(2, 1)
    with packtool.Writer(out, ignore_index=ignore_index) as writer:
        writer.add(scene(0, 8, 8), mask=mask)
    reader = Reader(out, 1, augment=[A.Pad(1), A.RandomRotation((90, 90))])
    assert np.array_equal(next(iter(reader))[1][0], np.rot90(np.pad(mask, 1, constant_values=ignore_index)))
    assert reader.dataset.ignore_index == ignore_index and np.array_equal(reader.dataset[0][1], mask)
