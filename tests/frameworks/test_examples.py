"""Each example checks its own epochs, and says so."""

import importlib.util
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import packtool
from scripts.loopback import loopback_only, why_no_namespace
from tests.making import ROOT, column, convert, normalised, put, python
from tests.torch.test_training import accuracy, torchrun

pytestmark = pytest.mark.slow


def assert_whole_epochs(output, count):
    for epoch in range(2):
        assert output.count(f"trained in epoch {epoch}: each of 203 samples once") == count
    assert output.count("scored: each of 101 samples once") >= 2 * count


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("framework", ["lightning", "accelerate", "transformers", "timm", "keras"])
def test_an_example_trains_on_each_sample_once_and_scores_each_once(packs, framework, count, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    pytest.importorskip(framework)
    arguments = ["-m", f"examples.with_{framework}", packs]
    done = python(*arguments) if count == 1 else torchrun(count, *arguments)
    assert_whole_epochs(done.stdout, count)
    assert "PacktoolWarning" not in done.stderr
    assert 60 < accuracy(done) <= 100 or framework == "timm"  # whose BatchNorm needs more steps than these


def test_timms_own_loader_takes_a_dataset(packs):
    pytest.importorskip("timm")
    assert python("-m", "examples.with_timm", packs, "--create-loader").stdout.count("scored: each of 101") == 2


@pytest.mark.parametrize("example", ["keras", "jax"])
def test_on_jax(packs, example, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    pytest.importorskip("jax")
    done = python("-m", f"examples.with_{example}", packs)
    assert_whole_epochs(done.stdout, 1)
    assert accuracy(done) > 60


@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_keras_gets_the_readers_epochs_and_the_batch_that_it_names(packs, backend):
    if not importlib.util.find_spec("keras"):
        pytest.skip("keras is not installed")
    python(ROOT / "tests/frameworks/keras_program.py", packs, env={"KERAS_BACKEND": backend})


def test_jax_on_two_processes(packs):
    """JAX's gloo listens on the address of the machine's name, so this runs where there is only loopback."""
    pytest.importorskip("jax")
    if reason := why_no_namespace():
        pytest.skip(reason)
    both = 'RANK=0 "$@" & first=$!; RANK=1 "$@" && wait $first'
    command = loopback_only(["sh", "-c", both, "sh", sys.executable, "-m", "examples.with_jax", str(packs)])
    variables = {**os.environ, "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}
    done = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr[-3000:]
    assert_whole_epochs(done.stdout, 2)
    assert accuracy(done) > 60


COCO_FILE = "coco-instances/tiny-coco/instances_train2017_small.json"


def example(name):
    pytest.importorskip("torchvision")
    pytest.importorskip("pycocotools")
    return importlib.import_module(f"examples.with_{name}")


def both_splits(kind, source, folder, **options):
    """There are too few real files to hold any out."""
    for split in ("train", "val"):
        convert(kind, source, folder / split, **options)
    return folder


def run_example(count, name, *arguments):
    """Gives what it printed, and each epoch's loss."""
    example(name)
    words = ["-m", f"examples.with_{name}", *arguments]
    done = python(*words) if count == 1 else torchrun(count, *words)
    assert "PacktoolWarning" not in done.stderr
    return done.stdout, [float(loss) for loss in re.findall(r"loss ([\d.]+|nan)", done.stdout)]


@pytest.mark.parametrize(("count", "source"), [(1, "voc-palette"), (2, "ade20k-gray")])
def test_lraspp_learns_and_scores_every_labelled_pixel_once(data, out, count, source):
    both_splits("segmentation", data / "segmentation" / source, out)
    output, losses = run_example(count, "lraspp", out, "--side", 96, "--batch-size", 3, "--epochs", 12)
    assert output.count("each of 3 samples once") == 13 * count
    assert np.mean(losses[-3 * count :]) < 0.7 * losses[0]

    lraspp = example("lraspp")
    val = lraspp.validation_reader(out / "val", 96, 3)
    labelled = sum(int((masks != 255).sum()) for _, masks, _ in val)
    assert output.count(f"over {labelled:,} pixels") == count and labelled < 3 * 96 * 96


def test_mean_iou_leaves_out_void_and_padding(data, out):
    lraspp, source = example("lraspp"), data / "segmentation/voc-palette"
    convert("segmentation", source, out)
    val = lraspp.validation_reader(out, 500, 3)  # the images' own width, so they are only padded
    _, masks, _ = next(iter(val))
    assert lraspp.mean_iou(lraspp.confusion_of(masks.where(masks != 255, 0), masks, val.dataset)) == 1

    ids = np.concatenate([np.asarray(Image.open(file)).ravel() for file in source.glob("*.png")])
    ids = ids[ids != 255]
    all_background = lraspp.confusion_of(masks * 0, masks, val.dataset)
    assert all_background.sum() == len(ids)
    assert lraspp.mean_iou(all_background) == pytest.approx(np.mean(ids == 0) / len(np.unique(ids)))


@pytest.mark.parametrize("count", [1, 2])
def test_mask_rcnn_learns_and_pycocotools_scores_it(data, out, count):
    both_splits("detection", (data / COCO_FILE).parent, out, with_="masks", resize=96)
    sizes = "--side", 96, "--batch-size", 4 // count, "--epochs", 3
    output, losses = run_example(count, "mask_rcnn", out, data / COCO_FILE, *sizes)
    assert output.count("each of 16 samples once") == 4 * count
    assert losses[-1] < 0.87 * losses[0]
    assert len(re.findall(r"[1-9]\d* detections: box AP 0\.\d+, mask AP 0\.\d+", output)) == 1


@pytest.mark.parametrize("count", [1, 2])
def test_detr_learns_under_the_trainer_from_padded_batches(data, out, count):
    pytest.importorskip("transformers")
    both_splits("detection", (data / COCO_FILE).parent, out, resize=96)
    sizes = "--side", 64, "--batch-size", 4 // count, "--epochs", 8
    output, losses = run_example(count, "detr", out, data / COCO_FILE, *sizes)
    assert len(losses) == 8 and losses[-1] < 0.95 * losses[0]
    assert len(re.findall(r"480 detections: box AP 0\.\d+", output)) == 1


@pytest.mark.parametrize(
    ("options", "side", "kinds"),
    [({"size": "200x300", "fit": "pad"}, 128, ["bbox"]), ({}, 800, ["bbox", "segm"])],  # shrinking loses masks' detail
)
def test_the_ground_truth_scores_an_ap_of_1_and_shifted_it_does_not(data, out, options, side, kinds):
    mask_rcnn = example("mask_rcnn")
    convert("detection", (data / COCO_FILE).parent, out, with_="masks", **options)
    val = mask_rcnn.validation_reader(out, side, 4)

    def results(shift):
        for target in (target for _, targets in val for target in targets):
            moved = {"boxes": target["boxes"] + shift, "masks": target["masks"].roll(shift, -1)[:, None]}
            yield from mask_rcnn.coco_results(target | moved | {"scores": target["labels"] * 0 + 1}, target, val)

    exact, shifted = list(results(0)), list(results(4))
    for kind in kinds:
        assert mask_rcnn.average_precision(exact, data / COCO_FILE, kind) == pytest.approx(1)
        assert mask_rcnn.average_precision(shifted, data / COCO_FILE, kind) < 0.9


@pytest.mark.parametrize("options", [{}, {"normalize": "imagenet"}, {"dtype": "float32"}])
def test_mask_rcnns_backbone_gets_pixels_that_are_normalised_once(data, out, options):
    mask_rcnn = example("mask_rcnn")
    convert("detection", (data / COCO_FILE).parent, out, with_="masks", size=64, **options)
    images, _ = next(iter(mask_rcnn.validation_reader(out, 64, 16)))
    given = mask_rcnn.small_mask_rcnn(81, 64).eval().transform(images)[0].tensors.numpy()
    files = (next((data / COCO_FILE).parent.rglob(name.rpartition("/")[2])) for name in column(out, "name"))
    expected = [Image.open(file).convert("RGB").resize((64, 64), Image.Resampling.BILINEAR) for file in files]
    assert np.abs(given - normalised(np.stack(expected))).max() < 0.05  # under three levels


def test_a_small_network_beats_bicubic_on_held_out_photos(data, tmp_path, out):
    """The pairs are made as DIV2K's and Set5's are, by a bicubic shrinking of real photos."""
    pytest.importorskip("torch")
    photos = (Image.open(file).convert("RGB") for file in sorted((data / "imagenet/images").iterdir()))
    for number, photo in zip(range(100), (each for each in photos if min(each.size) >= 256), strict=False):
        split, large = tmp_path / "pairs" / ("train" if number < 80 else "val"), photo.crop((0, 0, 256, 256))
        put(split / f"HR/{number}.png", np.asarray(large))
        put(split / f"LR/{number}x4.png", np.asarray(large.resize((64, 64), Image.Resampling.BICUBIC)))
    packtool.convert(tmp_path / "pairs", out, quiet=True)
    output = python("-m", "examples.with_super_resolution", out).stdout
    ours, bicubic, wins = map(
        float, re.search(r"PSNR ([\d.]+) dB, bicubic ([\d.]+) dB; better on (\d+) of 20", output).groups()
    )
    assert ours > bicubic + 0.3 and wins >= 18

    def pillows(file):
        enlarged = Image.open(file.parents[1] / f"LR/{file.stem}x4.png").resize((256, 256), Image.Resampling.BICUBIC)
        return 10 * np.log10(255**2 / np.mean((np.asarray(enlarged, float) - np.asarray(Image.open(file))) ** 2))

    assert bicubic == pytest.approx(np.mean(list(map(pillows, (tmp_path / "pairs/val/HR").iterdir()))), abs=0.1)
