"""packtool, and the peers that have a pipeline of their own."""

import io
import tarfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from scripts.benchmark.setting import (
    BATCH,
    IMAGES,
    MEAN,
    QUALITY,
    SHORT_SIDE,
    SIDE,
    STD,
    THREADS,
    drain,
    keep_freed_memory,
    originals,
)


def reader(path: Path | str, work: str, **more: Any) -> Any:
    import packtool

    options: dict[str, Any] = (
        {"dtype": "uint8", "layout": "NHWC"} if work.endswith("8") else {"dtype": f"float{work[-2:]}"}
    )
    if work.startswith("random"):
        options |= {"crop": packtool.RandomResizedCrop(SIDE), "flip": True}
    return packtool.Reader(path, **{"batch_size": BATCH, "shuffle": True, "threads": THREADS, **options, **more})


def first_epoch_seconds(path: Path | str, work: str, **more: Any) -> float:
    """From opening the pack to its last batch."""
    start = time.perf_counter()
    with reader(path, work, **more) as batches:
        drain(batches)
        return time.perf_counter() - start


class Packtool:
    store = "raw"

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def convert(self) -> None:
        import packtool

        packtool.convert(
            "imagenet", self.folder.parent / "images.rec", self.folder, store=self.store, workers=THREADS, quiet=True
        )

    def loader(self, work: str) -> Any:
        return reader(self.folder, work)


class PacktoolCompact(Packtool):
    store = "compact"


class PacktoolJpeg(Packtool):
    store = "jpeg"


class Ffcv:
    mode = "raw"

    def __init__(self, folder: Path) -> None:
        import ffcv  # noqa: F401  (seconds of importing, which are no part of converting)

        from scripts.benchmark.by_hand import resized

        self.file, self.resized = str(folder / "images.beton"), resized

    def __len__(self) -> int:
        return IMAGES

    def __getitem__(self, index: int) -> tuple[Any, int]:
        return self.resized(index), index % 500

    def convert(self) -> None:
        from ffcv.fields import IntField, RGBImageField
        from ffcv.writer import DatasetWriter

        fields = {"image": RGBImageField(write_mode=self.mode, jpeg_quality=QUALITY), "label": IntField()}
        DatasetWriter(self.file, fields, num_workers=THREADS).from_indexed_dataset(self)

    def loader(self, work: str) -> Any:
        from ffcv import transforms
        from ffcv.fields import decoders
        from ffcv.loader import Loader, OrderOption

        steps = [decoders.CenterCropRGBImageDecoder((SIDE, SIDE), SIDE / SHORT_SIDE)]
        if work.startswith("random"):
            steps = [decoders.RandomResizedCropRGBImageDecoder((SIDE, SIDE)), transforms.RandomHorizontalFlip()]
        if not work.endswith("8"):
            dtype = np.float32 if work.endswith("32") else np.float16
            steps.append(transforms.NormalizeImage(np.array(MEAN) * 255, np.array(STD) * 255, dtype))
        pipelines = {"image": [*steps, transforms.ToTensor()], "label": [decoders.IntDecoder(), transforms.ToTensor()]}
        return Loader(self.file, BATCH, THREADS, os_cache=True, order=OrderOption.RANDOM, pipelines=pipelines)


class FfcvJpeg(Ffcv):
    mode = "jpg"


class TurboLoader:
    """Its pre-decoded .tbl file, whose images are square. It has no centre crop."""

    def __init__(self, folder: Path) -> None:
        self.file, self.source = str(folder / "images.tbl"), folder.parent / "originals.tar"
        if not self.source.exists():
            with tarfile.open(self.source, "w") as archive:
                for index, file in enumerate(originals()):
                    archive.addfile(_member(f"{index:06}.jpg", file.stat().st_size), io.BytesIO(file.read_bytes()))

    def convert(self) -> None:
        import turboloader

        turboloader.preprocess_to_tbl(str(self.source), self.file, SHORT_SIDE, num_workers=THREADS)

    def loader(self, work: str) -> Any:
        from turboloader.tbl import TblRawImageLoader

        if not work.startswith("random"):
            return None
        keep_freed_memory()  # each of its batches is a new array
        return TblRawImageLoader(
            self.file, BATCH, image_size=SIDE, train_aug=True, hflip_prob=0.5, dtype=f"float{work[-2:]}"
        )


def _member(name: str, size: int) -> tarfile.TarInfo:
    (member := tarfile.TarInfo(name)).size = size
    return member


class Dali:
    """On the CPU, from raw .npy files."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def convert(self) -> None:
        from scripts.benchmark.by_hand import all_resized

        for index, image in enumerate(all_resized()):
            np.save(self.folder / f"{index:06d}.npy", image)

    def loader(self, work: str) -> Any:
        from nvidia.dali import fn, pipeline_def, types

        def graph() -> Any:
            images = fn.readers.numpy(file_root=str(self.folder), shuffle_after_epoch=True)
            images, mirror = fn.reshape(images, layout="HWC"), 0
            if work.endswith("8"):
                return fn.crop(images, crop=(SIDE, SIDE))
            if work.startswith("random"):
                images, mirror = fn.random_resized_crop(images, size=SIDE), fn.random.coin_flip()
            dtype = types.FLOAT if work.endswith("32") else types.FLOAT16
            mean, std = [255 * each for each in MEAN], [255 * each for each in STD]
            return fn.crop_mirror_normalize(images, crop=(SIDE, SIDE), mean=mean, std=std, mirror=mirror, dtype=dtype)

        self.pipeline = pipeline_def(graph)(batch_size=BATCH, num_threads=THREADS, device_id=None)
        self.pipeline.build()
        return self

    def __iter__(self) -> Iterator[Any]:
        for _ in range(IMAGES // BATCH):
            yield self.pipeline.run()


class Mxnet:
    """ImageRecordIter, on JPEG that is resized already. It runs in MXNet's own environment."""

    def __init__(self, folder: Path) -> None:
        self.stem = str(folder / "images")

    def convert(self) -> None:
        from concurrent.futures import ThreadPoolExecutor

        import cv2
        import mxnet

        def record(index: int) -> bytes:
            image = cv2.imread(str(files[index]))
            scale = SHORT_SIDE / min(image.shape[:2])
            image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            return mxnet.recordio.pack_img(mxnet.recordio.IRHeader(0, index % 500, index, 0), image, QUALITY)

        files, out = originals(), mxnet.recordio.MXIndexedRecordIO(self.stem + ".idx", self.stem + ".rec", "w")
        with ThreadPoolExecutor(THREADS) as pool:
            for index, data in enumerate(pool.map(record, range(IMAGES))):
                out.write_idx(index, data)
        out.close()

    def loader(self, work: str) -> Any:
        import mxnet

        if work.endswith("16"):
            return None
        options: dict[str, Any] = {"dtype": "uint8"}
        if work.endswith("32"):
            options = {
                f"{kind}_{name}": 255 * value
                for kind, values in (("mean", MEAN), ("std", STD))
                for name, value in zip("rgb", values, strict=True)
            }
        if work.startswith("random"):
            options |= {"random_resized_crop": True, "min_random_area": 0.08, "max_random_area": 1, "rand_mirror": True}
            options |= {"min_aspect_ratio": 3 / 4, "max_aspect_ratio": 4 / 3, "inter_method": 1}
        self.batches = mxnet.io.ImageRecordIter(
            path_imgrec=self.stem + ".rec", path_imgidx=self.stem + ".idx", data_shape=(3, SIDE, SIDE),
            batch_size=BATCH, shuffle=True, preprocess_threads=THREADS, ctx="cpu", **options,
        )  # fmt: skip
        return self

    def __iter__(self) -> Iterator[Any]:
        self.batches.reset()
        for batch in self.batches:
            batch.data[0].wait_to_read()
            yield batch.data
