"""Peers that only store, and leave cropping to the user. Each gets raw pixels and OpenCV, which is their fastest."""

import io
import itertools
import math
import random
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image

from scripts.benchmark.normalising import Normaliser, normalise
from scripts.benchmark.setting import BATCH, IMAGES, SHORT_SIDE, SIDE, THREADS, originals
from scripts.loopback import require_loopback_only

cv2.setNumThreads(1)
torch.set_num_threads(1)
FILES = originals()
FLOATS = {"32": torch.float32, "16": torch.float16}


def stored_shape(width: int, height: int) -> tuple[int, int, int]:
    short = min(width, height)
    return int(SHORT_SIDE * height / short), int(SHORT_SIDE * width / short), 3


def resized(index: int) -> Any:
    """The work that packtool's conversion does: the fastest decoder here, and Pillow's antialiased resize."""
    image = cv2.imread(str(FILES[index]), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)
    height, width, _ = stored_shape(image.shape[1], image.shape[0])
    return np.asarray(Image.fromarray(image).resize((width, height), Image.Resampling.BILINEAR))


def all_resized() -> Iterator[Any]:
    with ProcessPoolExecutor(THREADS) as pool:
        yield from pool.map(resized, range(IMAGES), chunksize=20)


def cropped(image: Any, work: str) -> Any:
    height, width = image.shape[:2]
    if work.startswith("centre"):
        top, left = (height - SIDE) // 2, (width - SIDE) // 2
        return image[top : top + SIDE, left : left + SIDE]
    for _ in range(10):
        area, ratio = height * width * random.uniform(0.08, 1), math.exp(random.uniform(-0.2877, 0.2877))
        tall, wide = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
        if tall <= height and wide <= width:
            top, left = random.randint(0, height - tall), random.randint(0, width - wide)
            image = image[top : top + tall, left : left + wide]
            break
    image = cv2.resize(image, (SIDE, SIDE))
    return cv2.flip(image, 1) if random.random() < 0.5 else image


class Finishing:
    """A loader of uint8 NHWC, as the work wants it. Floats are channels-last, which spares these peers a transpose."""

    def __init__(self, batches: Any, work: str) -> None:
        self.batches, self.normaliser = batches, None if work.endswith("8") else Normaliser(FLOATS[work[-2:]])

    def __iter__(self) -> Iterator[Any]:
        for images, labels in self.batches:
            yield self.normaliser(images).permute(0, 3, 1, 2) if self.normaliser else images, labels


def stacked(samples: list[tuple[Any, int]]) -> tuple[Any, Any]:
    return torch.from_numpy(np.stack([image for image, _ in samples])), torch.tensor([label for _, label in samples])


WORKERS: dict[str, Any] = {"num_workers": THREADS, "persistent_workers": True}


class Memmap:
    """One flat file, and two threads."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def convert(self) -> None:
        with (self.folder / "pixels").open("wb") as file:
            np.save(self.folder / "shapes.npy", [(file.write(image), image.shape)[1] for image in all_resized()])

    def pixels(self) -> Any:
        return np.asarray(np.memmap(self.folder / "pixels", np.uint8, "r"))

    def loader(self, work: str) -> Any:
        self.work, self.shapes, self.values = work, np.load(self.folder / "shapes.npy"), self.pixels()
        self.starts = np.r_[0, np.cumsum(self.shapes.prod(axis=1))]
        self.outs = [torch.empty(BATCH, SIDE, SIDE, 3, dtype=FLOATS.get(work[-2:])) for _ in range(3 * THREADS)]
        return self

    def __len__(self) -> int:
        return IMAGES

    def __getitem__(self, index: int) -> tuple[Any, int]:
        image = self.values[self.starts[index] : self.starts[index + 1]].reshape(self.shapes[index])
        return cropped(image, self.work), index % 500

    def planned_batches(self) -> Iterator[tuple[Any, Any]]:
        """Each batch's samples, and the memory that it reuses."""
        return zip(np.random.permutation(IMAGES).reshape(-1, BATCH), itertools.cycle(self.outs))

    def batch(self, planned: tuple[Any, Any]) -> tuple[Any, Any]:
        indices, out = planned
        images, labels = stacked([self[index] for index in indices])
        if self.work.endswith("8"):
            return images, labels
        normalise(images, out)
        return out.permute(0, 3, 1, 2), labels

    def __iter__(self) -> Iterator[Any]:
        waiting = []
        with ThreadPoolExecutor(THREADS) as pool:
            for planned in self.planned_batches():
                waiting.append(pool.submit(self.batch, planned))
                if len(waiting) > THREADS:
                    yield waiting.pop(0).result()
            yield from (each.result() for each in waiting)


class Spdl(Memmap):
    """It has no format of its own, so its pipeline of threads reads the flat file, a batch to a task."""

    def __iter__(self) -> Iterator[Any]:
        from spdl.pipeline import PipelineBuilder

        steps = PipelineBuilder().add_source(self.planned_batches()).pipe(self.batch, concurrency=THREADS)
        pipeline = steps.add_sink(2).build(num_threads=THREADS)
        with pipeline.auto_stop():
            yield from pipeline


class Hdf5(Memmap):
    """One flat, contiguous dataset. h5py takes one lock for every call, so it gets processes."""

    def convert(self) -> None:
        import h5py

        shapes = np.array([stored_shape(*Image.open(file).size) for file in FILES])  # from the headers alone
        np.save(self.folder / "shapes.npy", shapes)
        ends = np.cumsum(shapes.prod(axis=1))
        with h5py.File(self.folder / "pixels.h5", "w") as file:
            pixels = file.create_dataset("pixels", (ends[-1],), np.uint8, fill_time="never")
            for end, image in zip(ends, all_resized(), strict=True):
                pixels[end - image.size : end] = image.reshape(-1)

    def pixels(self) -> Any:
        import h5py

        return h5py.File(self.folder / "pixels.h5", "r")["pixels"]

    def loader(self, work: str) -> Any:
        return Finishing(
            torch.utils.data.DataLoader(super().loader(work), BATCH, True, collate_fn=stacked, **WORKERS), work
        )


class WebDataset:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def convert(self) -> None:
        import webdataset

        with webdataset.ShardWriter(str(self.folder / "%03d.tar"), maxcount=1000, verbose=0) as writer:
            for index, image in enumerate(all_resized()):
                writer.write({"__key__": f"{index:06d}", "npy": image, "cls": index % 500})

    def loader(self, work: str) -> Any:
        import webdataset

        samples = webdataset.WebDataset(sorted(map(str, self.folder.glob("*.tar"))), shardshuffle=10).shuffle(500)
        samples = samples.map(lambda each: (cropped(np.load(io.BytesIO(each["npy"])), work), int(each["cls"])))
        return Finishing(torch.utils.data.DataLoader(samples.batched(BATCH, stacked), None, **WORKERS), work)


def _lit_sample(index: int) -> tuple[Any, int]:
    return resized(index), index % 500


class LitData:
    """Its default of decoding runs of samples at once would decode each shuffled sample some 40 times."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def convert(self) -> None:
        import litdata

        options = {"chunk_bytes": "64MB", "num_workers": THREADS, "start_method": "fork"}
        litdata.optimize(_lit_sample, list(range(IMAGES)), str(self.folder), **options)

    def loader(self, work: str) -> Any:
        import litdata

        def collate(samples: list[Any]) -> Any:
            return stacked([(cropped(image, work), label) for image, label in samples])

        samples = litdata.StreamingDataset(str(self.folder), shuffle=True, batch_decode=False)
        return Finishing(litdata.StreamingDataLoader(samples, batch_size=BATCH, collate_fn=collate, **WORKERS), work)


class RayData:
    """Parquet without compression, read once into the object store. Blocks are shuffled, and not samples."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def convert(self) -> None:
        import pyarrow.parquet

        rows = []
        for index, image in enumerate(all_resized()):
            rows.append({"pixels": image.tobytes(), "height": len(image), "label": index % 500})
            if len(rows) == 2 * BATCH:
                table, rows = pyarrow.Table.from_pylist(rows), []
                pyarrow.parquet.write_table(
                    table, self.folder / f"{index:06d}.parquet", compression="none", use_dictionary=False
                )

    def loader(self, work: str) -> Any:
        import ray

        require_loopback_only()
        ray.init("local", num_cpus=THREADS, include_dashboard=False, log_to_driver=False)
        ray.data.DataContext.get_current().enable_progress_bars = False
        self.work, self.blocks = work, ray.data.read_parquet(str(self.folder)).materialize()
        return Finishing(self, work)

    def __iter__(self) -> Iterator[Any]:
        work = self.work

        def crop(table: Any) -> dict[str, Any]:
            rows = zip(table["pixels"], table["height"].to_pylist(), strict=True)
            images = [np.frombuffer(data.as_buffer(), np.uint8).reshape(height, -1, 3) for data, height in rows]
            return {"image": np.stack([cropped(each, work) for each in images]), "label": table["label"].to_numpy()}

        blocks = self.blocks.randomize_block_order().map_batches(crop, batch_size=BATCH, batch_format="pyarrow")
        for batch in blocks.iter_torch_batches(batch_size=BATCH, prefetch_batches=2):
            yield batch["image"], batch["label"]


class Torchvision:
    """The original JPEGs, as most people read them, but with decode_image and v2 transforms on uint8."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def convert(self) -> None:
        for index, file in enumerate(FILES):
            (self.folder / f"{index % 500:03d}").mkdir(exist_ok=True)
            (self.folder / f"{index % 500:03d}" / f"{index}.jpg").write_bytes(file.read_bytes())

    def loader(self, work: str) -> Any:
        import torchvision
        from torchvision.transforms import v2

        steps = [v2.Resize(SHORT_SIDE), v2.CenterCrop(SIDE)]
        if work.startswith("random"):
            steps = [v2.RandomResizedCrop(SIDE), v2.RandomHorizontalFlip()]
        transform = v2.Compose([*steps, lambda image: image.permute(1, 2, 0).numpy()])
        samples = torchvision.datasets.ImageFolder(
            self.folder, transform, loader=lambda path: torchvision.io.decode_image(path, "RGB")
        )
        return Finishing(torch.utils.data.DataLoader(samples, BATCH, True, collate_fn=stacked, **WORKERS), work)
