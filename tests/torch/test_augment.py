import re

import numpy as np
import pytest

import packtool
from packtool import PacktoolError
from packtool import augment as A
from tests.making import convert, python
from tests.torch.test_reader import DEVICES, Reader, torch
from tests.torch.test_training import torchrun

v2 = pytest.importorskip("torchvision.transforms.v2")
STEPS = [A.RandomCrop(8, 2), A.AutoAugment("cifar10"), v2.Normalize([0.4] * 3, [0.3] * 3)]
OPTIONS = [
    {"augment": STEPS},
    {"augment": [*STEPS, A.RandomErasing(value="random"), A.TimmMixup(1, 1)]},
    {"views": [STEPS, [A.RandomResizedCrop(5), *STEPS[1:]]], "label_smoothing": 0.1},
]


@pytest.mark.parametrize("device", [*DEVICES, "as a device"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_augmented_tensors_hold_the_numpy_readers_values(numbered, device, dtype, memory_format, monkeypatch):
    reader = Reader(
        numbered, 300, seed=0, dtype=dtype, memory_format=memory_format, device="cpu" if " " in device else device
    )
    if " " in device:  # the upload and the normalising that a device gets, with values that can be read
        monkeypatch.setattr(type(reader._backend), "_is_plain_cpu", False)
    for options in OPTIONS:
        plain = packtool.Reader(numbered, 300, seed=0, **{**options, "label_smoothing": 0})
        reader.set_augment(options.get("augment"), views=options.get("views"))
        reader.set_epoch(0)
        for (images, labels), expected in zip(reader, plain, strict=True):
            views, wanted = ([each] if "augment" in options else each for each in (images, expected[0]))
            for view, values in zip(views, wanted, strict=True):
                assert view.is_contiguous(memory_format=memory_format) and torch.equal(
                    view.cpu(), torch.from_numpy(values).to(dtype)
                )
            assert np.array_equal(labels.cpu(), expected[1])


def test_a_device_is_sent_uint8_unless_the_steps_erase_or_mix(numbered):
    for options, sent in zip(OPTIONS, ["uint8", "float32", "uint8"], strict=True):
        reader = Reader(numbered, 10, device="meta", **options)
        _, labels = next(iter(reader))
        assert reader._resources.delivery.formats["image"].dtype == sent and labels.is_meta


@pytest.mark.parametrize("device", DEVICES)
def test_a_resident_pack_repeats_and_smooths_but_refuses_steps(numbered, device):
    options = {"shuffle": True, "repeats": 2, "label_smoothing": 0.1, "flip": True}
    reader = Reader(numbered, 500, seed=0, resident=True, device=device, **options)
    for found, expected in zip(reader, Reader(numbered, 500, seed=0, **options), strict=True):
        assert torch.equal(found[0].cpu(), expected[0]) and torch.equal(found[1].cpu(), expected[1])
    for call in (lambda: reader.set_augment(STEPS), lambda: Reader(numbered, 5, seed=0, resident=True, views=[STEPS])):
        with pytest.raises(PacktoolError, match="Leave resident out"):
            call()


@pytest.fixture(scope="module")
def photographs(data, tmp_path_factory):
    """The 500 ImageNet images but one, so that two ranks can't share them evenly. They are animals or things."""
    root = tmp_path_factory.mktemp("photographs")
    synsets = [line.split()[0] for line in (data / "imagenet/synsets.txt").read_text().splitlines()]
    for file in sorted((data / "imagenet/images").iterdir())[1:]:
        folder = root / "source" / ("animal" if synsets.index(file.name[:9]) < 398 else "thing")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / file.name).symlink_to(file)
    convert("imagenet", root / "source", root / "pack")
    return root / "pack"


def printed(done, name):
    return [float(each) for each in re.findall(rf"{name} ([\d.]+)", done.stdout)]


@pytest.mark.parametrize("ranks", [1, 2])
def test_timms_deit_recipe_trains_and_scores_each_image_once(photographs, ranks):
    arguments = ["-m", "scripts.train_deit", photographs, "--size", 64, "--depth", 2, "--epochs", 6]
    done = python(*arguments) if ranks == 1 else torchrun(ranks, *arguments)
    print(done.stdout)
    assert done.stdout.count("on 499 images") == 6
    losses = printed(done, "loss")
    assert min(losses[3:]) < min(losses[0] - 0.03, np.log(2)) and printed(done, "accuracy")[-1] > 55


def test_a_simclr_recipe_trains(photographs):
    done = python("-m", "scripts.train_simclr", photographs, "--size", 32, "--epochs", 5)
    print(done.stdout)
    losses = printed(done, "loss")
    assert len(losses) == 5 and losses[-1] < losses[0] - 0.1
