import contextlib
import inspect
import itertools
import pickle
import pydoc
import threading
import time

import numpy as np
import pytest

import packtool
from packtool import RandomCrop, RandomResizedCrop
from tests.making import convert, python
from tests.sources.test_detection import coco

torch = pytest.importorskip("torch")
Reader, pinned_blocks = packtool.torch.Reader, packtool.torch.tensors.pinned_blocks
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
    plain = packtool.Reader(numbered, 100, seed=0, dtype="uint8" if dtype == torch.uint8 else "float32", **options)
    batches = list(
        Reader(
            numbered, 100, seed=0, dtype=dtype, memory_format=memory_format, device=device, resident=resident, **options
        )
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
        Reader(out, 8, seed=0, resident=True, device=device, **options), Reader(out, 8, seed=0, **options), strict=True
    ):
        difference = (found[0].cpu() - expected[0]).abs()
        assert (
            difference.max() <= (2.01 / 255 / 0.224 if isinstance(crop, RandomResizedCrop) else 0)
            and difference.mean() < 1e-3
        )


@pytest.mark.parametrize("device", DEVICES[1:])
def test_no_pinned_buffer_is_reused_while_its_copy_is_in_flight(numbered, device):
    options = {"shuffle": True, "crop": RandomResizedCrop(224), "threads": 8, "seed": 0}
    sums, reader = [], Reader(numbered, 16, device=device, **options)
    for images, _ in reader:
        sums.append(images.double().sum())
        with torch.cuda.stream(reader._resources.delivery.in_caller._upload._stream):
            torch.cuda._sleep(20_000_000)  # the next copy waits behind this, while the threads fill other batches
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
    assert reader._resources.delivery.formats["image"].dtype == "uint8"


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
    expected = next(iter(Reader(numbered, 10, seed=0, crop=RandomCrop(9, padding=1))))
    torch.set_default_device("meta" if device == "cpu" else device)
    try:
        found = next(
            iter(Reader(numbered, 10, seed=0, crop=RandomCrop(9, padding=1), device=device, resident=resident))
        )
    finally:
        torch.set_default_device(None)
    assert torch.equal(found[0].cpu(), expected[0])


@pytest.mark.parametrize(
    ("size", "count"), [(100, 1), (256 * 150_528, 5), (1 << 20, 7), ((1 << 20) + 1, 9), (784, 600)]
)
def test_pinned_memory_is_asked_of_the_cpu_in_powers_of_two_and_little_is_wasted(monkeypatch, size, count):
    asked, empty = [], torch.empty
    monkeypatch.setattr(torch.cuda, "device", contextlib.nullcontext)
    monkeypatch.setattr(
        torch, "empty", lambda piece, pin_memory, **more: asked.append(pin_memory * piece) or empty(piece, **more)
    )
    with torch.device("meta"):
        blocks = pinned_blocks(torch.device("cuda", 0), size, count)
    starts = sorted(block.ctypes.data for block in blocks)
    assert [block.shape for block in blocks] == [(size,)] * count and (np.diff(starts) >= size).all()
    assert all(piece.bit_count() == 1 for piece in asked) and sum(asked) < 1.4 * size * count + size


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


def test_the_seed_comes_from_torchs_generator(numbered):
    def order(seed):
        torch.manual_seed(seed)
        return [next(iter(Reader(numbered, 50, shuffle=True, fields="index")))[0].tolist() for _ in range(2)]

    assert order(1) == order(1) and len({tuple(each) for each in order(1) + order(2)}) == 4


@pytest.mark.parametrize("default", [torch.float64, torch.bfloat16])
@pytest.mark.parametrize("crop", [RandomCrop(9, padding=1), RandomResizedCrop(12, interpolation="bicubic")])
def test_a_resident_pack_does_not_follow_the_default_dtype(numbered, default, crop):
    expected = next(iter(Reader(numbered, 50, seed=0, crop=crop, resident=True)))[0]
    torch.set_default_dtype(default)
    try:
        found = next(iter(Reader(numbered, 50, seed=0, crop=crop, resident=True)))[0]
    finally:
        torch.set_default_dtype(torch.float32)
    assert found.dtype == torch.float32 and torch.equal(found, expected)


@pytest.mark.parametrize("resident", [False, True])
def test_only_the_callers_thread_touches_a_device(numbered, monkeypatch, resident):
    threads, to = set(), torch.Tensor.to
    monkeypatch.setattr(
        torch.Tensor, "to", lambda *given, **more: threads.add(threading.get_ident()) or to(*given, **more)
    )
    assert len(list(Reader(numbered, 100, device="meta", resident=resident, threads=3))) == 11
    assert threads == {threading.get_ident()}


def test_plain_cuda_is_the_current_device_of_each_loop_and_its_buffers_are_pinned_beforehand(numbered, monkeypatch):
    """With no GPU, the calls that need one are noted, and the CPU stands in for it."""
    current, pinned, sent = [0], [], []

    def pin(device, size, count):
        pinned.append((device.index, threading.get_ident(), [np.zeros(size, np.uint8) for _ in range(count)]))
        return pinned[-1][2]

    def upload(device, image_at):
        def send(batch):
            sent.append((device.index, any(np.shares_memory(batch[0], block) for block in pinned[-1][2])))
            return tuple(map(torch.tensor, batch))

        return send

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: current[0])
    monkeypatch.setattr("packtool.torch.backend.pinned_blocks", pin)
    monkeypatch.setattr("packtool.torch.backend.Upload", upload)
    reader, expected = Reader(numbered, 20, device="cuda", threads=3, prefetch=4), list(Reader(numbered, 20))
    for current[0] in (0, 0, 1):
        assert all(torch.equal(one[0], other[0]) for one, other in zip(reader, expected, strict=True))
    assert sent == [(0, True)] * 102 + [(1, True)] * 51
    assert [each[:2] for each in pinned] == [(0, threading.get_ident()), (1, threading.get_ident())]


@pytest.mark.parametrize("device", DEVICES[1:])
def test_a_cuda_graph_can_be_captured_while_a_reader_works_ahead(numbered, device):
    for images, _ in itertools.islice(Reader(numbered, 16, crop=RandomResizedCrop(224), device=device), 20):
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            doubled = images * 2
            time.sleep(0.02)
        graph.replay()
        assert torch.equal(doubled, images * 2)


@pytest.mark.parametrize("kind", [packtool.Reader, Reader, packtool.torch.DetectionReader])
def test_help_shows_and_describes_every_argument(kind):
    text, names = pydoc.plain(pydoc.render_doc(kind)), set(inspect.signature(packtool.Reader).parameters) - {"unknown"}
    names |= set() if kind is packtool.Reader else {"device", "memory_format", "resident", "device_mesh"}
    if kind is packtool.torch.DetectionReader:
        names = names - {"fields", "views", "transform", "check_transform"} | {"crowds"}
        names -= {"box_format", "box_units", "pad_to_multiple", "together"}
    assert set(inspect.signature(kind).parameters) - {"unknown"} == names
    assert [name for name in names if f"     {name}: " not in text] == []
