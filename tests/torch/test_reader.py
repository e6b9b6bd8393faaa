import contextlib
import itertools
import pickle

import numpy as np
import pytest

import packtool
from packtool import RandomCrop, RandomResizedCrop
from tests.making import convert, python
from tests.sources.test_detection import coco

torch = pytest.importorskip("torch")
Reader, pinned_allocator = packtool.torch.Reader, packtool.torch.tensors.pinned_allocator
DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")),
]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.uint8])
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("resident", [False, True])
def test_tensors_hold_the_numpy_readers_values(numbered, device, dtype, memory_format, resident):
    options = {"shuffle": True, "flip": True, "crop": RandomCrop(7, padding=2)}
    plain = packtool.Reader(numbered, 100, dtype="uint8" if dtype == torch.uint8 else "float32", **options)
    batches = list(
        Reader(numbered, 100, dtype=dtype, memory_format=memory_format, device=device, resident=resident, **options)
    )
    for (images, labels), expected in zip(batches, plain, strict=True):
        assert images.is_contiguous(memory_format=memory_format) and images.device.type == labels.device.type == device
        assert (
            torch.equal(images.cpu(), torch.from_numpy(expected[0]).to(dtype))
            and labels.tolist() == expected[1].tolist()
        )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "crop", ["pack", 20, 40, RandomResizedCrop(16), RandomResizedCrop((40, 12), interpolation="bicubic")]
)
@pytest.mark.parametrize("stored", [{}, {"dtype": "float16"}, {"store": "jpeg", "color": "gray"}, {"store": "compact"}])
def test_a_resident_pack_gives_the_kernels_crops(pictures, out, device, crop, stored):
    convert("folder", pictures, out, size=(28, 32), shard_size="20kB", **stored)
    options = {"shuffle": True, "flip": True, "crop": crop}
    for found, expected in zip(
        Reader(out, 8, resident=True, device=device, **options), Reader(out, 8, **options), strict=True
    ):
        difference = (found[0].cpu() - expected[0]).abs()
        assert (
            difference.max() <= (2.01 / 255 / 0.224 if isinstance(crop, RandomResizedCrop) else 0)
            and difference.mean() < 1e-3
        )


@pytest.mark.parametrize("device", DEVICES[1:])
def test_no_pinned_buffer_is_reused_while_its_copy_is_in_flight(numbered, device):
    options = {"shuffle": True, "crop": RandomResizedCrop(224), "threads": 8}
    sums = []
    for images, _ in Reader(numbered, 16, device=device, **options):
        torch.cuda._sleep(20_000_000)
        sums.append(images.double().sum())
    assert np.allclose(
        torch.stack(sums).cpu(), [images.double().sum() for images, _ in Reader(numbered, 16, **options)]
    )


@pytest.mark.slow
def test_another_device_gets_uint8_and_finishes_it_there(numbered):
    reader = Reader(
        numbered,
        10,
        device="meta",
        dtype="bfloat16",
        memory_format=torch.channels_last,
        transform=lambda batch: batch[0],
    )
    images = next(iter(reader))
    assert (images.device.type, images.dtype, images.shape, images.stride(1)) == (
        "meta",
        torch.bfloat16,
        (10, 3, 8, 8),
        1,
    )
    assert reader._resources.delivery.spec.format.dtype == "uint8"


def test_tensors_share_the_kernels_buffers(numbered):
    reader = Reader(numbered, 20, crop=224, threads=2)
    assert len({images.data_ptr() for images, _ in reader}) <= 8
    assert len({images.data_ptr() for images, _ in list(reader)}) == 51


def test_boxes_come_as_lists_of_tensors_and_names_as_text(tmp_path, out):
    coco(tmp_path / "s")
    convert("detection", tmp_path / "s", out)
    boxes, names = next(iter(Reader(out, 3, fields=["boxes", "name"])))
    assert [tuple(each.shape) for each in boxes] == [(3, 4), (0, 4), (1, 4)] and isinstance(boxes[0], torch.Tensor)
    assert names[0] == "train2017/a.png"


def test_normalize_takes_tensors(numbered):
    reader = Reader(numbered, 10, dtype="uint8")
    assert torch.equal(reader.normalize(next(iter(reader))[0]), next(iter(Reader(numbered, 10)))[0])


def test_ranks_are_looked_up_late_and_split_only_what_is_shuffled(numbered, monkeypatch):
    readers = [
        Reader(numbered, 100, **options)
        for options in ({"shuffle": True}, {}, {"distributed": True}, {"shuffle": True, "distributed": False})
    ]
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert [sum(len(labels) for _, labels in reader) for reader in readers] == [501, 1003, 501, 1003]


@pytest.mark.parametrize("start", ["fork", "spawn"])
@pytest.mark.slow
def test_a_dataset_works_in_a_dataloaders_workers_while_a_reader_lives(numbered, start):
    expected = next(iter(reader := Reader(numbered, 1003, dtype="uint8", layout="NHWC")))
    loader = torch.utils.data.DataLoader(reader.dataset, 100, num_workers=2, multiprocessing_context=start)
    assert all(map(torch.equal, map(torch.cat, zip(*loader, strict=True)), expected))


def test_a_reader_in_a_dataloaders_worker_raises(numbered):
    with pytest.raises(packtool.PacktoolError, match="once for each worker"):
        list(torch.utils.data.DataLoader(Reader(numbered, 100), None, num_workers=2))


@pytest.mark.slow
def test_a_stateful_dataloader_resumes_it(numbered):
    stateful = pytest.importorskip("torchdata.stateful_dataloader")
    first, second = (
        stateful.StatefulDataLoader(Reader(numbered, 100, shuffle=True, fields=["index"]), None) for _ in range(2)
    )
    list(first)
    seen = [index for (indices,) in itertools.islice(first, 4) for index in indices.tolist()]
    second.load_state_dict(pickle.loads(pickle.dumps(first.state_dict())))
    assert sorted(seen + [index for (indices,) in second for index in indices.tolist()]) == list(range(1003))
    assert len(list(second)) == 11


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("resident", [False, True])
@pytest.mark.slow
def test_a_default_device_changes_nothing(numbered, device, resident):
    expected = next(iter(Reader(numbered, 10, crop=RandomCrop(9, padding=1))))
    torch.set_default_device("meta" if device == "cpu" else device)
    try:
        found = next(iter(Reader(numbered, 10, crop=RandomCrop(9, padding=1), device=device, resident=resident)))
    finally:
        torch.set_default_device(None)
    assert torch.equal(found[0].cpu(), expected[0])


def test_pinned_memory_is_asked_of_the_cpu(monkeypatch):
    asked, empty = [], torch.empty
    monkeypatch.setattr(torch.cuda, "device", contextlib.nullcontext)
    monkeypatch.setattr(
        torch, "empty", lambda *size, pin_memory, **more: asked.append(pin_memory) or empty(*size, **more)
    )
    with torch.device("meta"):
        assert pinned_allocator(torch.device("cuda", 0))(100).shape == (100,) and asked == [True]


@pytest.mark.parametrize("resident", [False, True])
def test_building_a_reader_asks_nothing_that_starts_cuda(numbered, monkeypatch, resident):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    for name in ("is_available", "_lazy_init", "current_device", "Stream"):
        monkeypatch.setattr(torch.cuda, name, pytest.fail)
    assert len(Reader(numbered, 100, device="cuda", resident=resident)) == 11


@pytest.mark.parametrize("device", DEVICES[1:])
def test_a_child_forked_after_a_reader_is_built_can_use_cuda(numbered, device):
    code = """
import os, sys, packtool.torch
reader = packtool.torch.Reader(sys.argv[1], 100, device="cuda")
if not os.fork():
    os._exit(0 if next(iter(reader))[0].is_cuda else 1)
assert os.wait()[1] == 0"""
    python("-c", code, numbered)


@pytest.mark.parametrize("options", [{}, {"device": "meta"}, {"resident": True}])
@pytest.mark.slow
def test_a_module_as_the_transform_is_given_its_epoch_wherever_it_runs(numbered, options):
    class Epoch(torch.nn.Module):
        def forward(self, batch, epoch):
            return epoch

    reader = Reader(numbered, 600, transform=Epoch(), **options)
    assert [*reader, *reader] == [0, 0, 1, 1]
