"""Any Python object with `len` and indexing, such as a torch or Hugging Face dataset, or a dict of them by split."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from packtool.errors import OptionError, SampleError, SourceError, warn
from packtool.sources import python_values
from packtool.sources.formats.dataset_loaders import Loaders
from packtool.sources.formats.dataset_rows import PILLOW, row_of
from packtool.sources.formats.segmentation.written import dataset_mask, has_mask_options
from packtool.sources.names import training_first
from packtool.sources.options import SourceOptions
from packtool.sources.report import Report
from packtool.sources.splits import Sample, Source, Splits
from packtool.sources.tables.records import Declared
from packtool.sources.tables.streams import split_layout
from packtool.storage.checksum import digest
from packtool.storage.place import Place

_PREVIEWED, _TRIED_TWICE = 32, 12
_OBJECT_KEYS = ("boxes", "polygons", "flags")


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
    loaders = Loaders(functools.partial(row_of, datasets, options))
    with loaders.started(processes):
        yield DatasetPlace(f"the {type(given).__name__}", datasets, loaders)


def _classes_of(dataset: Any) -> dict[str, list[str]]:
    """By key: Hugging Face's ClassLabel names, or torchvision's `classes` where the labels are still its indices."""
    if isinstance(features := getattr(dataset, "features", None), Mapping):
        names = {key: getattr(getattr(each, "feature", each), "names", None) for key, each in features.items()}
        found = {key: list(map(str, each)) for key, each in names.items() if each}
        return {"labels": found["label"], **found} if "label" in found else found  # a transform often renames it
    if type(dataset).__name__ == "ConcatDataset" and (parts := list(map(_classes_of, dataset.datasets))):
        if any(part != parts[0] for part in parts):
            warn("The parts of the ConcatDataset have different classes, and their labels are kept as they are.")
            return {}
        return parts[0]
    if type(dataset).__name__ == "Subset" and hasattr(dataset, "dataset"):
        return _classes_of(dataset.dataset)
    classes = getattr(dataset, "classes", None)
    is_known = isinstance(classes, list | tuple) and classes and getattr(dataset, "target_transform", None) is None
    return {"label": [each if isinstance(each, str) else str(each) for each in classes or ()]} if is_known else {}


def _as_bytes(value: Any) -> bytes:
    if isinstance(value, np.ndarray):
        return value.tobytes()
    return value if isinstance(value, bytes) else ascii(value).encode()


def _warn_of_relative_boxes(rows: list[dict[str, Any]], where: str) -> None:
    boxes = [row["boxes"] for row in rows if isinstance(row.get("boxes"), np.ndarray)]
    if 0 < max((each.max(initial=0) for each in boxes), default=0) <= 2:
        warn(
            f"{where}: no box reaches past 2 pixels. Boxes are stored as pixels, so multiply them by the image's size."
        )


class PythonDataset(Source):
    stays_in_process = True

    def __init__(self, place: DatasetPlace, split: str, options: SourceOptions, report: Report, is_first: bool):
        dataset = place.datasets[split]
        self._loaders, self._split, self.count = place.loaders, split, len(dataset)
        self._where = f"dataset[{split!r}]" if split else "dataset"
        self._options = options
        self._digests: dict[int, str] = {}
        rows = self._preview()
        image = next(iter(rows[0]))
        self.detection = "boxes" in rows[0]
        _warn_of_relative_boxes(rows, self._where)
        used = [PILLOW, *(_OBJECT_KEYS if self.detection else ())]
        declared = Declared([image], classes=_classes_of(dataset), used=used, has_boxes=self.detection)
        self._layout = split_layout(rows, declared, dataclasses.replace(options, images=image), report, place, is_first)
        self._layout.describe(self, declared)
        if self.classes:
            report.guess("classes", "the dataset's own")
        is_array = isinstance(rows[0][image], np.ndarray) and PILLOW not in rows[0]
        self.channels = rows[0][image].shape[2] if is_array else None
        self._must_be_gray = self.channels == 1 and not (options.color or getattr(options, "like", None))
        with contextlib.suppress(SampleError):  # the conversion reports it
            first = self._sample_of(rows[0]).fields
            self.field_kinds = {
                **self.field_kinds,
                **python_values.usual_kinds(first, has_mask_options(options)),
            }
        self._identity = f"{self.count} {getattr(dataset, '_fingerprint', '')} {self._layout}"
        self._is_random = any(self._digest(index) != self._digest(index) for index in self._spread(_TRIED_TWICE))
        if self._is_random:
            warn(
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

    def _digest(self, index: int) -> str:
        try:
            row = self._row(index)
        except SampleError as error:
            return str(error)
        return str([digest(_as_bytes(value)) for value in row.values()])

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
    return {name: PythonDataset(place, name, options, report, name == names[0]) for name in names}
