"""Any Python object with `len` and indexing, such as a torch or Hugging Face dataset, or a dict of them by split.

- A sample is an image; a tuple of the image and a label, a mask or a dict of targets; or a dict. Images are what a
  `Writer` takes. Class names come from `ClassLabel`, or from torchvision's `classes`.
- A dict is read as a record. `images=` names its image, and `boxes`, as corners in pixels or torchvision's
  `BoundingBoxes`, makes a detection pack. A mask is under `mask`, `annotation`, `label` or `segmentation`, and
  `mask_values`, `snap_masks` and `ignore_index` apply. For arrays of images and masks, pass `list(zip(images, masks))`.
- `dataset[i]` runs in forked processes, as in a DataLoader. On macOS and Windows they are new interpreters, so
  cloudpickle must take the dataset. `workers=1` keeps it in this process.
- An exception in `dataset[i]` is a bad sample. A random transform stops the run, since a pack would keep one draw.
- The same call resumes. It compares three samples of each finished shard, so it may miss a small change to the dataset.
  A sample's name is its index, and `verify --source` does not apply.
"""

import contextlib
import dataclasses
import functools
import multiprocessing
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from packtool.errors import OptionError, SampleError, SourceError
from packtool.sources import python_values
from packtool.sources.format import Format
from packtool.sources.formats.dataset_rows import PILLOW, row_of
from packtool.sources.formats.segmentation.written import are_black_and_white, dataset_mask, has_mask_options
from packtool.sources.options import SourceOptions
from packtool.sources.report import Report
from packtool.sources.splits import Indexed, Sample, Samples, Splits
from packtool.sources.tables.objects import KEY
from packtool.sources.tables.records import Declared
from packtool.sources.tables.streams import split_layout
from packtool.sources.vocabulary import training_first
from packtool.storage.checksum import digest
from packtool.storage.place import Place
from packtool.workers import Workers, can_fork, started

_PREVIEWED, _TRIED_TWICE = 32, 12
_OBJECT_KEYS = ("boxes", "polygons", "flags")


class Loaders:
    """Calls `dataset[index]` in processes of its own, as a DataLoader does, since few datasets are safe for threads.

    Without `workers`, and in a pickled copy, it does so in this process, one thread at a time.
    """

    def __init__(self, load: Callable[..., Any], workers: Workers | None = None) -> None:
        self._load, self._workers, self._lock = load, workers, threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Loaders, (self._load,)

    def __call__(self, *arguments: Any) -> Any:
        if self._workers:
            return self._workers(*arguments)
        with self._lock:
            return self._load(*arguments, None)


@dataclass(frozen=True)
class DatasetPlace(Place):
    """Stands for the datasets wherever a conversion names its source. It is no file, and no folder holds it."""

    datasets: dict[str, Any] = field(compare=False, repr=False)
    loaders: Loaders = field(compare=False, repr=False)

    def is_dir(self) -> bool:
        return False

    def is_file(self) -> bool:
        return False

    def absolute(self) -> Place:
        return self

    def resolved(self) -> str:
        return self.path


@contextlib.contextmanager
def opened(given: Any, options: SourceOptions, processes: int) -> Iterator[DatasetPlace]:
    is_split = isinstance(given, Mapping) and given and all(isinstance(key, str) for key in given)
    datasets = dict(given) if is_split else {"": given}
    for each in datasets.values():
        if isinstance(each, str | bytes | os.PathLike) or not (
            hasattr(each, "__len__") and hasattr(each, "__getitem__")
        ):
            raise OptionError(
                f'convert("dataset") takes an object with len() and indexing, and not a {type(each).__name__}. For a '
                "path, leave the kind out. For what can only be looped over, use a packtool.Writer."
            )
    load = functools.partial(row_of, datasets, options)
    count = processes if processes > 1 and not multiprocessing.current_process().daemon else 0
    with started(
        load, count, "Run the call again. With workers=1, the dataset is read in this process.", inherits=can_fork()
    ) as workers:
        yield DatasetPlace(f"the {type(given).__name__}", datasets, Loaders(load, workers if count else None))


def _classes_of(report: Report, dataset: Any) -> dict[str, list[str]]:
    """By key: Hugging Face's ClassLabel names, or torchvision's `classes` where the labels are still its indices."""
    if isinstance(features := getattr(dataset, "features", None), Mapping):
        inner = getattr(features.get(KEY), "feature", features.get(KEY))
        features = {
            **features,
            **{f"{KEY}.{key}": each for key, each in (inner.items() if isinstance(inner, Mapping) else ())},
        }
        names = {key: getattr(getattr(each, "feature", each), "names", None) for key, each in features.items()}
        found = {key: list(map(str, each)) for key, each in names.items() if each}
        return {"labels": found["label"], **found} if "label" in found else found  # a transform often renames it
    if type(dataset).__name__ == "ConcatDataset" and (
        parts := list(map(functools.partial(_classes_of, report), dataset.datasets))
    ):
        if any(part != parts[0] for part in parts):
            report.doubt(
                "The parts of the ConcatDataset have different classes, so one label would mean several. Convert each "
                "by itself."
            )
            return {}
        return parts[0]
    if type(dataset).__name__ == "Subset" and hasattr(dataset, "dataset"):
        return _classes_of(report, dataset.dataset)
    classes = getattr(dataset, "classes", None)
    is_known = isinstance(classes, list | tuple) and classes and getattr(dataset, "target_transform", None) is None
    return {"label": [each if isinstance(each, str) else str(each) for each in classes or ()]} if is_known else {}


def _as_bytes(value: Any) -> bytes:
    if isinstance(value, np.ndarray):
        return value.tobytes()
    return value if isinstance(value, bytes) else ascii(value).encode()


class PythonDataset(Samples):
    """`facts` are what its first samples show of them all."""

    stays_in_process = True

    def __init__(self, place: DatasetPlace, split: str, options: SourceOptions, report: Report, is_first: bool):
        dataset = place.datasets[split]
        self._loaders, self._split, self.count = place.loaders, split, len(dataset)
        self._where = f"dataset[{split!r}]" if split else "dataset"
        self._options = options
        self._digests: dict[int, str] = {}
        rows = self._preview()
        if (
            not has_mask_options(options)
            and not rows[0].keys() & {"label", "boxes"}
            and are_black_and_white(row.get("mask") for row in rows)
        ):
            self._options = dataclasses.replace(options, mask_values="binary")
            rows = self._preview()
        image = next(iter(rows[0]))
        self.detection = "boxes" in rows[0]
        used = [PILLOW, *(_OBJECT_KEYS if self.detection else ())]
        declared = Declared([image], classes=_classes_of(report, dataset), used=used, has_boxes=self.detection)
        self._layout = split_layout(rows, declared, dataclasses.replace(options, images=image), report, place, is_first)
        self.facts = {"detection": self.detection, **self._layout.facts(declared)}
        if self.facts.get("classes"):
            report.read_as("classes", "the dataset's own")
        is_array = isinstance(rows[0][image], np.ndarray) and PILLOW not in rows[0]
        self.facts["channels"] = channels = rows[0][image].shape[2] if is_array else None
        self._must_be_gray = channels == 1 and not (options.color or getattr(options, "like", None))
        with contextlib.suppress(SampleError):  # the conversion reports it
            first = self._sample_of(rows[0]).fields
            self.facts["field_kinds"] = python_values.usual_kinds(first, has_mask_options(self._options), report)
        self._identity = f"{self.count} {getattr(dataset, '_fingerprint', '')} {self._layout}"
        self._is_random = any(self._digest(index, 1) != self._digest(index, 1) for index in self._spread(_TRIED_TWICE))
        if self._is_random:
            report.doubt(
                f"{self._where}[i] gives other values each time, so the pack keeps one draw of its random transform "
                "for every epoch. Take the transform off the dataset, and give it to the Reader as augment=."
            )

    def _row(self, index: int) -> dict[str, Any]:
        row: dict[str, Any] = self._loaders(self._split, index, self._options.color == "all")
        if "mask" in row and not row.keys() & {"label", "boxes"}:
            row["mask"] = dataset_mask(row["mask"], self._options)
        return row

    def _spread(self, count: int) -> range:
        return range(0, self.count, self.count // count + 1)

    def _preview(self) -> list[dict[str, Any]]:
        rows, errors = [], []
        for index in self._spread(_PREVIEWED):
            try:
                rows.append(self._row(index))
            except SampleError as error:
                errors.append(f"{self.where(index)}: {error}. No sample that was tried can be read.")
        if not rows:
            raise SourceError(errors[0] if errors else f"The {self._where} holds no sample.")
        return rows

    def _digest(self, index: int, most: int | None = None) -> str:
        """Of a sample's first values, of which the very first is its image."""
        try:
            row = self._row(index)
        except SampleError as error:
            return str(error)
        return str([digest(_as_bytes(value)) for value in list(row.values())[:most]])

    def where(self, index: int) -> str:
        return f"{self._where}[{index}]"

    def name(self, index: int) -> str:
        return str(index)

    def stamps(self, indices: Iterable[int]) -> list[str]:
        """Nothing says whether a dataset has changed, so three of the samples stand for the rest."""
        own = list(indices)
        tried = [] if self._is_random else [own[0], own[len(own) // 2], own[-1]]
        self._digests |= {index: self._digest(index) for index in tried if index not in self._digests}
        return [self._identity, *(self._digests[index] for index in tried)]

    def load(self, index: int) -> Sample:
        return self._sample_of(self._row(index))

    def _sample_of(self, row: dict[str, Any]) -> Sample:
        sample = self._layout(row)
        if self._must_be_gray and (isinstance(sample.image, bytes) or sample.image.shape[2] > 1):
            raise SampleError("it is in colour, and the first image is gray. Pass color='rgb' or color='gray'")
        if not self.detection:
            return sample
        objects = python_values.fields_of({key: row[key] for key in _OBJECT_KEYS if key in row} or {"boxes": None})
        if len(sample.fields.get("label", objects["boxes"])) != len(objects["boxes"]):
            raise SampleError(f"it has {len(objects['boxes']):,} boxes, and {len(sample.fields['label']):,} labels")
        return sample._replace(fields=sample.fields | objects)


def splits(place: Place, options: SourceOptions, report: Report) -> Splits:
    assert isinstance(place, DatasetPlace)
    names = sorted(place.datasets, key=training_first)
    found = {name: PythonDataset(place, name, options, report, name == names[0]) for name in names}
    return {name: Indexed(samples, **samples.facts) for name, samples in found.items()}


FORMAT = Format(lambda listing: None, splits)
