"""What a Reader promises with steps: the same draws however it is run, views, mixing, repeats and set_augment."""

import collections
import pickle

import numpy as np
import pytest

import packtool
from packtool import PacktoolError, Reader
from packtool import augment as A
from packtool.read import prefetch, schedule
from packtool.stores.jpeg import JpegStore
from tests.augment.making import PLAIN, augmented, pack_of, same
from tests.making import column, convert, normalised, python

STEPS = [
    A.RandomResizedCrop(16), A.RandomHorizontalFlip(), A.RandAugment(interpolation="bilinear"),
    A.RandomApply([A.ColorJitter(0.4, 0.4, 0.4, 0.1)]), A.RandomErasing(value="random"),
]  # fmt: skip
MIXES = [A.MixUp(), A.CutMix(), A.TimmMixup(0.8, 1.0, prob=0.8), A.TimmMixup(0.8, 1.0, mode="elem")]


def images_of(reader):
    return np.concatenate([batch[0] for batch in reader])


@pytest.fixture
def small_pieces(monkeypatch):
    """Each batch is shared among the threads, and the samples are planned a few at a time."""
    monkeypatch.setattr(prefetch, "_PART_BYTES", 1)
    monkeypatch.setattr(prefetch, "_TASK_BYTES", 1)
    monkeypatch.setattr(prefetch, "_LEAST_PART_BYTES", 1)
    monkeypatch.setattr(schedule, "_BLOCK", 3)
    monkeypatch.setattr(schedule, "_LEAST_BLOCK", 3)


def test_a_sample_is_the_same_whatever_the_batch_size_threads_and_ranks(squares, request):
    options = {"shuffle": True, "seed": 5, "augment": STEPS}
    whole = images_of(Reader(squares[1], 53, threads=1, **options))
    request.getfixturevalue("small_pieces")
    for batch_size, threads in (1, 2), (7, 3), (20, 5):
        assert np.array_equal(images_of(Reader(squares[1], batch_size, threads=threads, **options)), whole)
    for rank in range(3):
        assert np.array_equal(images_of(Reader(squares[1], 4, rank=rank, world_size=3, **options)), whole[rank::3])


def test_each_seed_epoch_position_and_view_draws_anew(squares):
    seen = []
    for seed in (0, 1):
        reader = Reader(squares[1], 9, indices=[0] * 9, seed=seed, views=[STEPS, STEPS])
        seen += [image.tobytes() for _ in range(2) for views, _ in reader for view in views for image in view]
    assert len(set(seen)) == len(seen) == 72


@pytest.mark.parametrize("mix", MIXES, ids=str)
@pytest.mark.parametrize("window", [None, 2])
def test_a_mixed_batch_is_the_same_in_any_number_of_parts(squares, mix, window, request):
    options = {"shuffle": True, "augment": [*STEPS, mix], "shuffle_window": window}
    expected = {size: list(Reader(squares[1], size, seed=0, threads=1, **options)) for size in (1, 2, 13)}
    request.getfixturevalue("small_pieces")
    for size, threads in (1, 2), (2, 2), (13, 2), (13, 5), (13, 13):
        assert same(list(Reader(squares[1], size, seed=0, threads=threads, **options)), expected[size])


@pytest.mark.parametrize("options", [{"augment": [*STEPS, MIXES[2]], "repeats": 3}, {"views": [STEPS, STEPS[:2]]}])
def test_a_saved_state_resumes_exactly_and_a_pickled_reader_too(squares, options):
    reader, resumed = (Reader(squares[1], 5, shuffle=True, seed=seed, **options) for seed in (3, 4))
    list(reader)
    batches = iter(reader)
    for _ in range(4):
        next(batches)
    resumed.load_state_dict(reader.state_dict())
    copied, rest = pickle.loads(pickle.dumps(resumed)), [*batches, *reader]
    assert len(rest) == 18 and same([*resumed, *resumed], rest) and same([*copied, *copied], rest)


@pytest.mark.parametrize("mix", MIXES[:3], ids=str)
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_a_mixed_image_has_as_much_of_its_partner_as_its_label(squares, mix, layout, path):
    options = {"indices": range(7), "shuffle": True, "layout": layout}
    plain, mixed = (Reader(squares[1], 7, seed=0, augment=STEPS + more, **options) for more in ([], [mix]))
    smoothing = getattr(mix, "label_smoothing", 0)
    for _ in range(8):
        ((own, labels),), ((images, soft),) = plain, mixed
        partners = np.arange(7)[::-1] if smoothing else np.roll(np.arange(7), 1)
        share = (soft[0, labels[0]] - smoothing / 7) / (1 - smoothing)
        one_hot = np.eye(7)[labels] * (1 - smoothing) + smoothing / 7
        assert soft.dtype == np.float32 and np.allclose(
            soft, share * one_hot + (1 - share) * one_hot[partners], atol=1e-6
        )
        if not np.allclose(images, share * own + (1 - share) * own[partners], atol=1e-5):
            is_cut = (images != own).any(axis=(0, 1 if layout == "NCHW" else 3), keepdims=True)
            assert np.array_equal(images, np.where(is_cut, own[partners], own))
            assert is_cut.mean() == pytest.approx(1 - share, abs=1e-6)


def test_label_smoothing_changes_only_the_labels(mixed):
    ((images, labels),), ((smoothed, soft),) = (Reader(mixed, 30, crop=None, label_smoothing=each) for each in (0, 0.3))
    assert same(images, smoothed) and soft.dtype == np.float32 and np.allclose(soft, np.eye(3)[labels] * 0.7 + 0.1)


def test_labels_with_a_value_for_each_class_are_mixed_too(out):
    with packtool.Writer(out) as writer:
        writer.add(np.zeros((4, 4, 3), np.uint8), np.float32([1, 0, 1]))
        writer.add(np.full((4, 4, 3), 255, np.uint8), np.float32([1, 1, 0]))
    ((images, labels),) = Reader(out, 2, normalize="unit", augment=[A.TimmMixup(label_smoothing=0.2, multi_label=True)])
    white = images[0, 0, 0, 0]
    assert 0 < white < 1 and np.allclose(labels[0], np.array([1, white, 1 - white]) * 0.8 + 0.1)


def test_views_are_a_list_and_each_sample_is_decoded_once(pictures, out, monkeypatch):
    convert("folder", pictures, out, store="jpeg")
    monkeypatch.setattr(JpegStore, "native_decoder", lambda store: None)
    decode, calls = JpegStore.decode, []
    wholes = column(out, "image")
    monkeypatch.setattr(JpegStore, "decode", lambda *given: calls.append(1) or decode(*given))
    views = [[A.CenterCrop(8)], [A.RandomInvert(1)], [A.CenterCrop((4, 8)), A.RandomInvert(1)]]
    with Reader(out, 30, crop=None, views=views, prefetch=1, **PLAIN) as reader:
        batches = iter(reader)
        (first, second, third), _ = next(batches)
    assert first.shape == (30, 8, 8, 3) and np.array_equal(third, 255 - first[:, 2:6])
    assert same(second, [255 - each for each in wholes]) and 30 <= len(calls) <= 60  # the next epoch may have begun


def test_a_jpeg_pack_is_augmented_as_its_decoded_pixels_are(pictures, tmp_path, decoder):
    convert("folder", pictures, tmp_path / "jpeg", store="jpeg")
    raw = pack_of(column(tmp_path / "jpeg", "image"), tmp_path / "raw")
    options = {"augment": [*STEPS, A.CutMix()], "shuffle": True, "normalize": "imagenet"}
    assert np.array_equal(*(images_of(Reader(pack, 8, seed=0, **options)) for pack in (tmp_path / "jpeg", raw)))


def test_a_pack_in_object_storage_is_augmented_alike(pictures, out, url, tmp_path, small_pieces):
    for place in (out, url):
        convert("folder", pictures, place, shard_size="60kB")
    options = {"augment": [*STEPS, A.MixUp()], "shuffle": True, "threads": 3, "cache_dir": tmp_path / "cache"}
    assert same(list(Reader(url, 8, seed=0, **options)), list(Reader(out, 8, seed=0, **options)))


def test_the_packs_crop_comes_first_unless_a_step_sets_the_size(pictures, out):
    convert("imagenet", pictures, out, resize=32)
    plain = images_of(Reader(out, 30, seed=0, flip=True, **PLAIN))
    assert plain.shape[1:3] == (28, 28)
    assert np.array_equal(augmented(out, A.RandomInvert(1), crop="pack", flip=True), 255 - plain)
    assert np.array_equal(
        augmented(out, A.CenterCrop(32), crop="pack"), images_of(Reader(out, 30, seed=0, crop=32, **PLAIN))
    )
    padded = np.array(augmented(out, A.CenterCrop(32), crop=28, flip=True))
    assert np.array_equal(padded, np.pad(plain, ((0, 0), (2, 2), (2, 2), (0, 0))))
    (((first, second), _),) = Reader(out, 30, seed=0, views=[[], [A.Resize((5, 5))]], **PLAIN)
    assert np.array_equal(first, images_of(Reader(out, 30, seed=0, **PLAIN))) and second.shape == (30, 5, 5, 3)


def test_repeats_keep_the_epochs_length_and_spread_the_copies_over_the_ranks(squares):
    options = {"shuffle": True, "repeats": 3, "fields": ["index", "image"], "augment": STEPS}
    reader = Reader(squares[1], 53, **options)
    ((indices, images),), ((later, _),) = reader, reader
    assert sorted(collections.Counter(indices.tolist()).values()) == [2] + [3] * 17 and set(later) != set(indices)
    assert len({image.tobytes() for image in images}) == 53
    for rank in range(3):
        ((own, _),) = Reader(squares[1], 53, rank=rank, world_size=3, **options)
        assert len(set(own)) == len(own)
    with pytest.raises(PacktoolError, match="repeats"):
        Reader(squares[1], 53, shuffle=True).load_state_dict(reader.state_dict())


def test_set_augment_holds_from_the_next_loop_and_keeps_the_order(squares):
    def reader(**options):
        return Reader(squares[1], 10, seed=0, shuffle=True, **options)

    def epoch(number, **options):
        other = reader(**options)
        other.set_epoch(number)
        return list(other)

    growing, larger, first = reader(augment=STEPS), [A.RandomResizedCrop(20), A.MixUp()], []
    for batch in growing:
        first.append(batch)
        if len(first) == 2:
            state = growing.state_dict()
            growing.set_augment(larger)
            assert growing.state_dict() == state
    assert same(first, epoch(0, augment=STEPS)) and same(list(growing), epoch(1, augment=larger))
    growing.set_augment(views=[STEPS] * 2)
    with pytest.raises(PacktoolError, match="it is a class"):
        growing.set_augment([A.RandomInvert])
    assert same(list(growing), epoch(2, views=[STEPS] * 2))
    growing.set_augment(None)
    assert same(list(growing), epoch(3))


def test_a_python_step_runs_in_its_place_with_its_samples_own_generator(squares, path):
    images, pack = squares

    def halve(image, rng):
        return np.full_like(image[::2, ::2], rng.integers(256)) ^ image[::2, ::2]

    steps = [A.RandomInvert(1), A.Python(halve, size=12), A.RandomVerticalFlip(1)]
    found = np.array(augmented(pack, steps, threads=1))
    drawn = found[:, ::-1] ^ (255 - images[:, ::2, ::2])
    assert (drawn == drawn[:, :1, :1, :1]).all() and len(np.unique(drawn)) > 40
    assert np.array_equal(images_of(Reader(pack, 4, seed=0, augment=steps, threads=3, **PLAIN)), found)


def test_what_a_python_step_does_wrong_reaches_the_loop(squares, path):
    with pytest.raises(ValueError, match=r"^invalid literal"):
        augmented(squares[1], A.Python(lambda image, rng: int("x")))
    with pytest.raises(PacktoolError, match=r"must give uint8 of the shape \(24, 24, 3\), and gave float64"):
        augmented(squares[1], A.Python(lambda image, rng: image / 255))


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_a_float_pack_is_cropped_erased_and_mixed_like_a_uint8_one(pictures, tmp_path, layout, path):
    steps = [
        A.RandomHorizontalFlip(),
        A.RandomResizedCrop(20),
        A.RandomCrop(18, 3, fill=9),
        A.RandomVerticalFlip(),
        A.RandomRotation(30),
        A.RandomErasing(value="random"),
        MIXES[3],
    ]
    for dtype in ("uint8", "float32"):
        convert("folder", pictures, tmp_path / dtype, dtype=dtype, normalize="imagenet")
    one, other = (
        images_of(Reader(tmp_path / dtype, 8, seed=0, augment=steps, layout=layout)) for dtype in ("uint8", "float32")
    )
    assert np.abs(one - other).max() < 1.01 / 255 / 0.224
    for step in (A.ColorJitter(0.1), A.RandAugment(), A.Python(lambda image, rng: image)):
        with pytest.raises(PacktoolError, match=r"needs uint8 pixels here.*--dtype uint8"):
            Reader(tmp_path / "float32", 8, seed=0, crop=None, augment=step)


def test_a_transform_gets_augmented_and_normalised_batches(squares):
    images, pack = squares
    reader = Reader(pack, 53, augment=A.RandomInvert(1), normalize="imagenet", transform=lambda batch: batch[0])
    assert np.allclose(next(iter(reader)), normalised(255 - images), atol=1e-5)


def test_repr_shows_the_steps_and_the_normalisation(squares):
    text = repr(Reader(squares[1], 4, seed=0, views=[[A.RandomInvert(0.2)]] * 2, normalize="unit", label_smoothing=0.1))
    assert "steps [CenterCrop(size=(8, 8), fill=(0,)), RandomHorizontalFlip(p=0.5)]" in repr(
        Reader(squares[1], 4, seed=0, crop=8, flip=True, augment=[])
    )
    assert text.endswith("views 2 x [RandomInvert(p=0.2)], normalised once, to 0..1, labels smoothed by 0.1>")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"augment": [], "views": [[]]}, "not both"),
        ({"views": A.Compose([])}, "views must be a list"),
        ({"augment": [A.Resize(20)]}, "differ in size.*crop=None"),
        ({"augment": [A.RandomCrop(60)]}, "does not fit an image with a side of 4"),
        ({"augment": [A.MixUp()], "crop": None}, "differ in size"),
        ({"augment": [A.MixUp(), A.CenterCrop(8)]}, "must be the last step"),
        ({"augment": [A.CenterCrop(8), A.RandomApply([A.MixUp(), A.CutMix()])]}, "the only one that mixes"),
        ({"augment": [A.CenterCrop(8), A.RandomChoice([A.MixUp(), A.RandomInvert()])]}, "must be the last step"),
        ({"augment": [A.RandomErasing(), A.CenterCrop(8)]}, "CenterCrop.*comes after RandomErasing"),
        ({"views": [[A.CenterCrop(8), A.MixUp()]]}, "can't go with views"),
        ({"augment": A.MixUp(), "crop": 8, "dtype": "uint8"}, "not whole levels"),
        ({"augment": A.MixUp(), "crop": 8, "fields": ["image"]}, "the field label"),
        ({"augment": A.MixUp(num_classes=2), "crop": 8}, "num_classes is 2, and .* has the label 2"),
        ({"augment": A.TimmMixup(), "crop": 8, "label_smoothing": 0.2}, "smoothed twice"),
        ({"label_smoothing": 2, "crop": 8}, "label_smoothing must be a number from 0 to 1"),
        ({"repeats": 3, "crop": 8}, "needs shuffle=True"),
        ({"augment": [A.CenterCrop]}, r"it is a class.*CenterCrop\(...\)"),
        ({"augment": [A.Resize((30_000, 30_000)), A.Pad(5000, 9)]}, "a side of 40,000 pixels"),
    ],
)
def test_a_wrong_call_is_refused_with_its_remedy(mixed, options, message):
    with pytest.raises(PacktoolError, match=message):
        Reader(mixed, 4, **options)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: A.RandomHorizontalFlip(2), "RandomHorizontalFlip: p must be a number from 0 to 1, not 2"),
        (lambda: A.Resize(8, "hamming"), "interpolation must be one of"),
        (lambda: A.GaussianBlur(4), "must be odd"),
        (lambda: A.ColorJitter(hue=0.6), "hue must be a number from 0 to 0.5"),
        (lambda: A.RandAugment(2, 31), "magnitude must be a whole number from 0 to 30"),
        (lambda: A.RandomResizedCrop(8, scale=(1, 0.5)), "smaller number first"),
        (lambda: A.RandomRotation(float("nan")), "degrees must be a number"),
        (lambda: A.RandomChoice([A.RandomInvert()], [1, 2]), "p must be 1 numbers"),
    ],
)
def test_a_step_checks_its_arguments(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_augmenting_imports_nothing_but_numpy(squares):
    code = """
import sys, packtool
steps = [packtool.augment.RandAugment(), packtool.augment.MixUp()]
list(packtool.Reader(sys.argv[1], 8, augment=steps))
print(*{"torch", "torchvision", "timm", "PIL", "cv2"} & sys.modules.keys())"""
    assert python("-c", code, squares[1]).stdout.split() == []


@pytest.mark.parametrize("mix", MIXES[:2], ids=str)
def test_a_repeated_sample_is_not_mixed_with_its_own_copy(squares, mix):
    reader = Reader(squares[1], 6, indices=range(6), shuffle=True, repeats=3, augment=[mix, None])
    labels = np.concatenate([labels for _ in range(20) for _, labels in reader])
    assert ((labels > 0).sum(axis=1) == 2).mean() > 0.9
