import collections
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import packtool
from packtool import Dataset, PacktoolError, Reader
from tests.making import ROOT, column, noise

KEYS = {"pixel_values": "image", "labels": "label"}


def test_a_dict_of_fields_gives_dicts_everywhere(numbered):
    images, labels = next(iter(Reader(numbered, 5)))
    reader = Reader(numbered, 5, fields=KEYS)
    batch = next(iter(reader))
    assert list(batch) == list(KEYS) and np.array_equal(batch["pixel_values"], images)
    assert reader.batch_size == 5 and reader.dataset[3]["labels"] == Dataset(numbered, KEYS)[3]["labels"] == 3
    doubled = Reader(numbered, 5, fields=KEYS, transform=lambda batch: 2 * batch["labels"])
    assert np.array_equal(next(iter(doubled)), 2 * labels)
    with pytest.raises(PacktoolError, match="they are the values"):
        Reader(numbered, 5, fields={"image": "pixel_values"})


@pytest.mark.parametrize(
    ("name", "advice"),
    [("num_workers", "threads="), ("pin_memory", "device="), ("collate_fn", "transform="), ("sampler", "weights="),
     ("shufle", "Did you mean shuffle=")],
)  # fmt: skip
def test_a_dataloaders_argument_is_told_what_to_write(numbered, name, advice):
    with pytest.raises(TypeError, match=advice) as caught:
        Reader(numbered, 5, **{name: 1})
    assert isinstance(caught.value, PacktoolError)


def test_an_assigned_transform_is_applied_once_also_in_a_subclass_that_applies_its_own(numbered):
    class Own(Dataset):
        def __init__(self, path):
            super().__init__(path)
            self.transform, self.targets = np.invert, "its own"

        def __getitem__(self, index):
            return (self.transform(super().__getitem__(index)[0]),)

    dataset, image = Dataset(numbered), column(numbered, "image")[0]
    dataset.transform = np.invert
    for each in (dataset, pickle.loads(pickle.dumps(dataset)), Own(numbered)):
        assert each.transform is np.invert and np.array_equal(each[0][0], 255 - image)
    with pytest.raises(packtool.PacktoolError, match="set_augment"):
        Reader(numbered, 5).dataset.transform = np.invert


def test_it_stands_in_for_torchvisions_image_folder(pictures, mixed):
    torchvision = pytest.importorskip("torchvision")
    from torchvision.transforms import v2

    folder, dataset = torchvision.datasets.ImageFolder(pictures), Dataset(mixed, image="pil")
    assert (dataset.targets, dataset.class_to_idx) == (folder.targets, folder.class_to_idx)
    assert isinstance(dataset[7][0], Image.Image) and dataset[7][0].tobytes() == folder[7][0].tobytes()
    assert Dataset(mixed, image="tensor")[7][0].equal(torchvision.io.decode_image(folder.samples[7][0]))
    for steps in ([v2.CenterCrop(9), v2.ToImage()], [v2.ToImage(), v2.CenterCrop(9)]):  # v2 passes an array by
        folder.transform = v2.Compose(steps)
        assert Dataset(mixed, transform=folder.transform)[7][0].equal(folder[7][0])


def test_a_transform_that_leaves_boxes_behind_stops():
    v2 = pytest.importorskip("torchvision.transforms.v2")
    with pytest.raises(packtool.PacktoolError, match="boxes would not follow"):
        Dataset(ROOT / "tests/packs/version-1/detection", transform=v2.RandomHorizontalFlip())


def test_a_mask_that_is_empty_or_of_numbers_is_named(numbered):
    with pytest.raises(PacktoolError, match="selects no sample"):
        Reader(numbered, 5, indices=np.zeros(1003, bool))
    with pytest.raises(packtool.PacktoolError, match="must be of bools"):
        Reader(numbered, 5, indices=np.arange(1003) % 2)


@pytest.mark.parametrize("use_prefetcher", [False, True])
def test_timms_loader_gives_what_it_gives_for_the_files(pictures, mixed, use_prefetcher):
    timm, torch = pytest.importorskip("timm"), pytest.importorskip("torch")
    found = []
    for dataset in (timm.data.create_dataset("", str(pictures)), Dataset(mixed)):
        options = {"num_workers": 0, "persistent_workers": False, "device": torch.device("cpu")}
        found.append(
            next(iter(timm.data.create_loader(dataset, (3, 32, 32), 8, use_prefetcher=use_prefetcher, **options)))
        )
    assert found[1][0].dtype == torch.float32 and all(map(torch.equal, *found))


@pytest.mark.parametrize("options", [{"image": "PIL"}, {"image": "pil", "normalized": True}, {"transform": [abs]}])
def test_wrong_arguments_are_refused(numbered, options):
    with pytest.raises(PacktoolError, match=r"image|transform"):
        Dataset(numbered, **options)


@pytest.fixture(scope="module")
def patients(tmp_path_factory):
    """600 images of 150 patients. A tenth of the patients have the rare class, on most of their images."""
    rng, out = np.random.default_rng(0), tmp_path_factory.mktemp("patients")
    with packtool.Writer(out) as writer:
        for index, patient in enumerate(rng.integers(0, 150, 600).tolist()):
            label = 2 if patient % 10 == 0 and rng.random() < 0.8 else index % 2
            tags = rng.choice(6, index % 3, replace=False)
            writer.add(noise(index, 2, 2), label, patient=f"p{patient}", age=rng.normal(50, 15), tags=tags)
    return Dataset(out)


def test_a_column_is_in_the_packs_order(patients):
    samples = list(Dataset(patients._pack, ["patient", "age"]))
    assert list(zip(patients.column("patient"), patients.column("age"), strict=True)) == samples
    assert (patients.column("patient") == "p3").sum() == sum(name == "p3" for name, _ in samples) > 0
    for name in ("fold", "image", ["age"]):
        with pytest.raises(PacktoolError, match="field"):
            patients.column(name)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("group", [None, "patient"])
def test_a_split_is_seeded_stratified_and_grouped(patients, group, seed):
    train, val = patients.split(0.2, group=group, seed=seed)
    assert sorted([*train, *val]) == list(range(600))
    assert np.abs(np.bincount(patients.labels[val]) - 0.2 * np.bincount(patients.labels)).max() < (3 if group else 1)
    assert bool(set(patients.column("patient")[train]) & set(patients.column("patient")[val])) == (group is None)
    assert np.array_equal(val, patients.split(0.2, group=group, seed=seed)[1])
    assert len(set(val) & set(patients.split(0.2, group=group, seed=seed + 1)[1])) < len(val) / 2


def test_a_seed_gives_the_split_that_it_first_gave(numbered):
    found = [Dataset(numbered).split(0.006, group=group)[1].tolist() for group in (None, np.arange(1003) // 2)]
    assert found == [[59, 114, 342, 548, 940, 941], [402, 403, 494, 495, 620, 621]]


def test_a_measurement_and_lists_of_labels_can_stratify(patients):
    ages, (_, val) = patients.column("age"), patients.split(0.5, stratify="age")
    assert abs((ages[val] < np.quantile(ages, 0.3)).sum() - 90) <= 2
    tags, (_, val) = patients.column("tags"), patients.split(0.25, stratify="tags")
    held, every = (collections.Counter(np.concatenate([tags[at] for at in part])) for part in (val, range(600)))
    assert all(abs(held[tag] - every[tag] / 4) <= 1.5 for tag in every) and abs(len(val) - 150) <= 3


@given(st.integers(2, 600), st.floats(0.001, 0.999), st.integers(0, 99))
def test_no_group_is_ever_on_both_sides_and_no_side_is_empty(patients, count, fraction, seed):
    groups = np.r_[0, 1, np.random.default_rng(seed).zipf(1.3, 598) % count]
    try:
        train, val = patients.split(fraction, group=groups, seed=seed)
    except PacktoolError as error:
        assert "so few or so uneven" in str(error) and np.bincount(groups).max() > 300 * min(fraction, 1 - fraction)
        return
    assert len(train) and len(val) and len(train) + len(val) == 600 and not set(groups[train]) & set(groups[val])


@pytest.mark.parametrize(
    ("fraction", "options", "message"),
    [(20, {}, "between 0 and 1"), ("0.2", {}, "between 0 and 1"), (0.2, {"group": "id"}, "patient"),
     (0.2, {"group": "tags"}, "one value"), (0.2, {"stratify": [1, 2]}, "each of 600"), (0.2, {"seed": -1}, "seed"),
     (0.2, {"group": np.zeros(600)}, "only one group")],
)  # fmt: skip
def test_a_wrong_split_is_refused(patients, fraction, options, message):
    with pytest.raises(PacktoolError, match=message):
        patients.split(fraction, **options)


def test_many_tiny_classes_still_give_the_fraction(patients):
    assert abs(len(patients.split(0.2, stratify=np.arange(600) // 2, group=np.arange(600))[1]) - 120) <= 3


def test_groups_that_cannot_come_near_the_fraction_stop(patients):
    with pytest.raises(packtool.PacktoolError, match="50% would be held out, and not 10%"):
        patients.split(0.1, group=np.arange(600) % 2)
