"""A Dataset and Preprocess give what a Reader gives, and a Reader shows and undoes its own work."""

import json
import pickle
import shutil
import time

import numpy as np
import pytest
from PIL import Image, ImageOps

import packtool
from packtool import Dataset, PacktoolError, Preprocess, Reader, augment
from packtool.workers import can_fork
from tests.augment.making import pack_of, photo, same
from tests.making import cli

STEPS = [augment.Resize(30), ImageOps.invert, augment.CenterCrop((24, 28)), augment.RandomHorizontalFlip(1)]


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    out = tmp_path_factory.mktemp("objects")
    with packtool.Writer(out, ignore_index=255, resize=40) as writer:
        for at in range(4):
            boxes, mask = np.float32([[20, 10, 40 + at, 50], [0, 0, 3, 3]]), np.indices((60, 80 + at)).sum(axis=0) // 30
            writer.add(photo(at, 60, 80 + at), [0, 1], boxes=boxes, mask=mask)
    return out


def test_a_datasets_sample_is_the_readers(objects):
    options = {"augment": STEPS, "fields": ["image", "boxes", "label", "mask", "index"], "indices": [3, 1]}
    (batch,), dataset = Reader(objects, 2, **options), pickle.loads(pickle.dumps(Dataset(objects, **options)))
    expected = list(zip(*batch, strict=True))
    assert same([dataset[0], dataset[-1]], expected) and same(dataset.__getitems__([0, 1]), expected)
    assert expected[0][2].tolist() == [0]


@pytest.mark.parametrize("workers", [0, 2])
def test_a_dataloader_draws_anew_in_each_worker_and_epoch_and_repeats_with_its_seed(squares, workers):
    torch, v2 = pytest.importorskip("torch"), pytest.importorskip("torchvision.transforms.v2")
    steps = [
        v2.RandomResizedCrop(8),
        v2.Lambda(v2.RandomPhotometricDistort()),
        v2.ToImage(),
        v2.ToDtype(torch.float32, True),
    ]
    dataset = Dataset(squares[1], augment=steps, indices=[0] * 12)
    loader = torch.utils.data.DataLoader(dataset, 3, num_workers=workers)

    def two_epochs():
        torch.manual_seed(0)
        return torch.cat([images for _ in range(2) for images, _ in loader])

    found = two_epochs()
    assert len(found.unique(dim=0)) == 24 and torch.equal(found, two_epochs()) and found.shape[1:] == (3, 8, 8)
    assert isinstance(dataset[0][0], torch.Tensor) and 0 <= found.min() < found.max() <= 1


def test_what_only_a_reader_can_do_is_refused(squares):
    for call, message in [
        (lambda: Dataset(squares[1], augment=augment.MixUp()), "only a Reader"),
        (lambda: Dataset(squares[1], augment=[], transform=abs), "not both"),
        (lambda: Preprocess(squares[1], augment=[augment.RandomHorizontalFlip()]), "RandomHorizontalFlip.* is random"),
        (lambda: Preprocess(squares[1])(b"no image"), "The image can't be used"),
        (lambda: Preprocess(squares[1])("nowhere.png"), "nowhere.png can't be used"),
    ]:
        with pytest.raises(PacktoolError, match=message):
            call()


@pytest.mark.parametrize(
    ("stored", "options"),
    [
        ({}, {"augment": STEPS}), ({"resize": 36, "crop": 32}, {}), ({"resize": 36, "store": "jpeg"}, {"crop": 20}),
        ({"size": (30, 30), "fit": "pad", "store": "compact"}, {"layout": "NHWC", "dtype": "uint8"}),
        ({"resize": 33, "crop": 30, "dtype": "float16", "interpolation": "bicubic"}, {"dtype": "float16"}),
        ({"size": (20, 24), "color": "gray", "exif": "apply"}, {"normalize": (0.5, 0.2)}),
        ({"size": (20, 24), "color": "all", "dtype": "uint16"}, {}),
    ],
)  # fmt: skip
def test_preprocess_gives_a_new_image_what_validation_got_from_the_manifest_alone(tmp_path, out, stored, options):
    (folder := tmp_path / "source/a").mkdir(parents=True)
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(photo(0, 50, 71)).save(folder / "0.png")
    Image.fromarray(photo(1, 90, 64)).save(folder / "1.jpg", exif=exif)
    with packtool.Writer(out, **stored) as writer:
        for file in sorted(folder.iterdir()):
            writer.add(file, 0)
    ((expected, _),) = Reader(out, 2, **options)
    (alone := tmp_path / "alone").mkdir()
    shutil.copy(out / "manifest.json", alone)
    preprocess, (png, jpeg) = Preprocess(alone, **options), sorted(folder.iterdir())
    for image in (png, str(png), png.read_bytes(), Image.open(png), np.asarray(Image.open(png))):
        assert same(preprocess(image), expected[0]) and preprocess(image).dtype == expected.dtype
    assert same(preprocess(jpeg), expected[1])


def test_preprocess_takes_boxes_and_masks_back_to_the_image(objects):
    steps, image = [lambda image: image.convert("RGB"), augment.Letterbox((32, 32))], photo(2, 60, 82)
    reader = Reader(objects, 4, augment=steps, fields=["boxes", "mask"])
    boxes, masks = (each[2] for each in next(iter(reader)))
    preprocess = Preprocess(objects, augment=steps)
    assert np.allclose(preprocess.to_original(boxes, image), [[20, 10, 42, 50], [0, 0, 3, 3]], atol=1e-3)
    assert np.array_equal(preprocess.to_original(masks, (60, 82)), reader.to_original(masks, 2))


@pytest.mark.parametrize("options", [{}, {"layout": "NHWC", "normalize": "imagenet"}, {"dtype": "float16"}])
def test_denormalize_gives_the_plain_pixels_back(squares, options):
    plain = next(iter(Reader(squares[1], 9, dtype="uint8", layout=options.get("layout", "NCHW"))))[0]
    for kind in Reader, pytest.importorskip("packtool.torch").Reader:
        images = next(iter(reader := kind(squares[1], 9, **options)))[0]
        found = reader.denormalize(images)
        assert type(found) is type(images) and np.asarray(found).dtype == np.uint8 and np.array_equal(found, plain)
        with pytest.raises(PacktoolError, match="plain already"):
            reader.denormalize(found)


def test_waited_seconds_counts_the_steps_time_and_not_the_loops(squares):
    reader = Reader(squares[1], 2, indices=range(4), threads=1, transform=lambda batch: time.sleep(0.05) or batch)
    assert reader.waited_seconds == 0
    start = time.perf_counter()
    for _ in reader:
        time.sleep(0.3)
    assert 0.05 <= reader.waited_seconds <= time.perf_counter() - start - 0.6


def test_a_preview_shows_the_readers_own_steps_and_leaves_its_place(out, tmp_path):
    pack = pack_of([np.full((30, 30, 3), (255 - at, 255, 0), np.uint8) for at in range(5)], out)
    reader = Reader(pack, 2, indices=[1, 3], augment=[ImageOps.invert], normalize="imagenet", shuffle=True)
    state = reader.state_dict()
    reader.preview(tmp_path / "sheet.png")
    colours = {colour for count, colour in Image.open(tmp_path / "sheet.png").getcolors(1 << 20) if count == 160 * 160}
    assert colours == {(1, 0, 255), (3, 0, 255)} and reader.state_dict() == state


RECIPE = """
import time
from packtool import augment
def slow(image, rng):
    time.sleep(0.002)
    return 255 - image
steps = [augment.RandomResizedCrop(16), augment.RandomApply([slow], 1), augment.RandomErasing()]
def make():
    return steps
if __name__ == "__main__":
    raise SystemExit("it trains")"""


@pytest.mark.parametrize("forks", sorted({can_fork(), False}))
def test_the_commands_take_the_users_own_steps(squares, tmp_path, monkeypatch, forks):
    monkeypatch.setattr("packtool.workers.can_fork", lambda: forks)
    (file := tmp_path / "train.py").write_text(RECIPE)
    words = "bench", squares[1], "--epochs", 1, "--warmup", 0, "--augment"
    crop, slow, rest = json.loads(cli(*words, f"{file}:steps", "--json").out)["steps"]
    assert [each["foreign"] for each in (crop, slow, rest)] == [False, True, False]
    assert slow["seconds"] > 0.0015 and "RandomResizedCrop" in crop["step"] and "erasing" in rest["step"]
    assert "foreign  RandomApply(transforms=[Python(slow)]" in cli(*words, f"{file}:make").out
    assert cli("inspect", squares[1], "--preview", tmp_path / "sheet.png", "--augment", f"{file}:steps").status == 0
    for given, status, message in [
        (file, 2, "FILE.py:NAME"),
        (f"{file}:other", 1, "'other'"),
        ("no.py:a", 1, "not exist"),
    ]:
        done = cli(*words, given)
        assert done.status == status and message in done.err


def test_preprocess_takes_a_detectors_boxes_back_from_their_own_form(objects):
    steps, size = [augment.Resize((40, 40))], (300, 500)
    preprocess = Preprocess(objects, augment=steps, box_format="cxcywh", box_units="fraction")
    assert np.allclose(preprocess.to_original([[0.5, 0.5, 0.2, 0.4]], size), [[250, 150, 100, 120]], atol=0.01)
    assert np.allclose(Preprocess(objects, augment=steps).to_original([[16, 12, 24, 28]], size), [[200, 90, 300, 210]])
