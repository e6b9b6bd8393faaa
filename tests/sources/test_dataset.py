"""packtool.convert("dataset", ...)"""

import os
import threading

import numpy as np
import pytest
from PIL import Image

import packtool
from packtool.write.convert import shards
from tests.making import column, content, convert, encoded, named_labels, noise
from tests.sources.making import png, refusal
from tests.systems import linux_only


class Made:
    def __init__(self, make, count=6):
        self.make, self.count = make, count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return self.make(index)


FORMS = {
    "an array": lambda at: (noise(at), at % 3),
    "a Pillow image": lambda at: [Image.fromarray(noise(at)), np.int32(at % 3)],
    "one with alpha": lambda at: (Image.fromarray(noise(at)).convert("RGBA"), at % 3),
    "bytes": lambda at: {"photo": png(at), "label": at % 3},
    "floats, channels first": lambda at: {"x": noise(at).transpose(2, 0, 1) / 255, "target": at % 3},
    "names": lambda at: (noise(at), "abc"[at % 3]),
}


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("form", FORMS)
def test_a_sample_may_have_any_usual_form(out, form, workers):
    assert convert("dataset", Made(FORMS[form]), out, workers=workers) == ""
    assert np.array_equal(column(out, "image"), list(map(noise, range(6)))) and column(out, "label") == [0, 1, 2] * 2


@linux_only("a fork and /proc")
def test_it_is_read_by_several_processes_and_never_by_two_threads_at_once(out):
    lock = threading.Lock()

    def make(index):
        assert lock.acquire(blocking=False)
        image = np.asarray(Image.fromarray(noise(index)).resize((200, 200)))[:4, :4]
        lock.release()
        return {"image": image, "process": os.getpid()}

    assert "random" not in convert("dataset", Made(lambda index: {"image": make(index)["image"]}, 200), out, workers=3)
    convert("dataset", Made(make, 200), out, workers=3, overwrite=True)
    processes = set(column(out, "process"))
    assert len(processes) == 3 and not any(os.path.exists(f"/proc/{each}") for each in processes)


def test_it_resumes_and_notices_another_dataset(tmp_path, out, monkeypatch):
    read, finish = [], shards.ShardWriter.finish

    def stopped(dataset):
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(
                shards.ShardWriter, "finish", lambda self, *more: finish(self, *more) if self._number < 8 else 1 / 0
            )
            convert("dataset", dataset, out, shard_size="100kB", workers=1, overwrite=True)

    dataset = Made(lambda at: read.append(at) or FORMS["names"](at), 1700)
    convert("dataset", dataset, tmp_path / "whole", shard_size="100kB", workers=2)
    stopped(dataset)
    read.clear()
    convert("dataset", dataset, out, shard_size="100kB", workers=1)
    assert content(out) == content(tmp_path / "whole") and len(read) < 700
    stopped(Made(lambda at: FORMS["names"](at + 3), 1700))
    assert "have changed" in convert("dataset", dataset, out, shard_size="100kB", overwrite=True)
    assert content(out) == content(tmp_path / "whole")


def test_where_there_is_no_fork_a_closure_goes_to_new_interpreters(out, monkeypatch):
    monkeypatch.setattr("packtool.sources.formats.dataset.can_fork", lambda: False)
    here = os.getpid()
    convert("dataset", Made(lambda at: (noise(at), int(os.getpid() != here))), out, workers=2)
    assert np.array_equal(column(out, "image"), list(map(noise, range(6)))) and column(out, "label") == [1] * 6


def test_fields_names_boxes_and_masks(out):
    def make(at):
        target = {
            "boxes": np.float32([[0, 0, 8, 6]] * at),
            "labels": np.ones(at, int),
            "image_id": at,
            "about": {"a": 1},
        }
        return noise(at), target | {"mask": Image.fromarray(noise(at)[:, :, 0]), "name": f"n{at}"}

    assert "about" in convert("dataset", Made(make, 3), out, resize=24)
    assert column(out, "boxes") == [[[0, 0, 16, 12]] * at for at in range(3)] and column(out, "label") == [
        [],
        [1],
        [1, 1],
    ]
    assert np.array_equal(column(out, "mask")[1], noise(1)[:, :, 0].repeat(2, 0).repeat(2, 1))
    assert column(out, "image_id") == [0, 1, 2] and column(out, "source_name") == ["n0", "n1", "n2"]


def test_a_dict_of_datasets_gives_splits_and_needs_no_kind(out):
    packtool.convert({"val": [(noise(0), "b")], "train": [(noise(1), "b"), (noise(2), "a")]}, out, quiet=True)
    assert column(out / "val", "label") == [1] and list(named_labels(out / "train").values()) == ["b", "a"]


def test_an_exception_names_its_sample_and_may_be_skipped(out):
    dataset = Made(lambda at: (noise(at), 6 // (at - 4) % 2))
    assert "dataset[4]: it raised ZeroDivisionError" in refusal("dataset", dataset, out)
    convert("dataset", dataset, out, on_error="skip")
    assert column(out, "name") == list("01235")


def test_a_fault_of_the_system_is_never_skipped(out):
    def make(index):
        if index == 40:
            raise OSError(5, "Input/output error")
        return noise(index) if index != 80 else os._exit(1)

    assert "dataset[40]: it raised OSError" in refusal("dataset", Made(make, 50), out, on_error="skip", workers=2)
    assert "has ended" in refusal("dataset", Made(lambda at: make(at + 41), 50), out, on_error="skip", workers=2)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_random_transform_stops(out, workers):
    assert "random transform" in refusal("dataset", Made(lambda at: noise(np.random.randint(99))), out, workers=workers)


@pytest.mark.slow
def test_torchs_random_draws_and_its_formats_of_box(out):
    torch, tv_tensors = pytest.importorskip("torch"), pytest.importorskip("torchvision.tv_tensors")
    assert "random transform" in refusal("dataset", Made(lambda at: torch.rand(3, 8, 8)), out, workers=2)
    boxes = {"XYXY": [2, 3, 12, 9], "XYWH": [2, 3, 10, 6], "CXCYWH": [7, 6, 10, 6]}
    targets = [
        {"boxes": tv_tensors.BoundingBoxes([box], format=form, canvas_size=(12, 16))} for form, box in boxes.items()
    ]
    convert("dataset", [(noise(0), target) for target in targets], out, overwrite=True)
    assert column(out, "boxes") == [[[2, 3, 12, 9]]] * 3


def test_an_exif_orientation_and_16_bits_reach_the_options(tmp_path, out):
    exif = Image.Exif()
    exif[0x0112] = 3
    (file := tmp_path / "a.png").write_bytes(encoded(noise(0), exif=exif))
    convert("dataset", Made(lambda at: Image.open(file), 1), out, exif="apply")
    assert np.array_equal(column(out, "image"), [noise(0)[::-1, ::-1]])
    deep = np.arange(0, 60000, 5000, np.uint16).reshape(3, 4)
    convert("dataset", [Image.fromarray(deep)], out, color="gray", dtype="float32", overwrite=True)
    assert np.allclose(packtool.Dataset(out, ["image"], normalized=True)[0][0][:, :, 0], deep / 65535)


def test_colour_after_gray_is_not_lost_silently(out):
    assert "color='rgb'" in refusal("dataset", [noise(0)[:, :, 0], noise(1)], out)


@pytest.mark.parametrize(("wrong", "cause"), [("photos/", "len()"), (iter(()), "Writer"), ([], "holds no sample")])
def test_what_is_no_dataset(out, wrong, cause):
    assert cause in refusal("dataset", wrong, out)


@pytest.mark.slow
def test_torchvision_and_hugging_face(pictures, tmp_path, out, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    torch, torchvision, datasets = map(pytest.importorskip, ("torch", "torchvision", "datasets"))
    torch.ones(500, 500) @ torch.ones(500, 500)  # a fork after this hangs, unless the child keeps to one thread
    convert("folder", pictures, tmp_path / "folder")
    expected = [image.tobytes() for image in column(tmp_path / "folder", "image")]
    folder = torchvision.datasets.ImageFolder(pictures, torchvision.transforms.ToTensor())
    columns = {"image": [path for path, _ in folder.samples], "label": folder.targets}
    features = datasets.Features({"image": datasets.Image(), "label": datasets.ClassLabel(names=folder.classes)})
    for dataset in (
        torch.utils.data.ConcatDataset([torch.utils.data.Subset(folder, range(30))]),
        datasets.Dataset.from_dict(columns, features),
    ):
        assert convert("dataset", dataset, out, overwrite=True, workers=2) == ""
        assert [image.tobytes() for image in column(out, "image")] == expected
        assert list(named_labels(out).values()) == list(named_labels(tmp_path / "folder").values())
