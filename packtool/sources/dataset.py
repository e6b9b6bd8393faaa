"""Any Python object with `len` and indexing, such as a torch or Hugging Face dataset, or a dict of them by split."""

import contextlib
import dataclasses
import errno
import functools
import io
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import Image

from packtool.errors import OptionError, PacktoolError, SampleError, SourceError, printable, some, warn
from packtool.pixels import decode
from packtool.sources import python_values
from packtool.sources.account import Account
from packtool.sources.base import Sample, Source, Splits
from packtool.sources.dataset_loaders import Loaders
from packtool.sources.files import IMAGE_EXTENSIONS
from packtool.sources.names import training_first
from packtool.sources.options import SourceOptions
from packtool.sources.rows.layout import Declared
from packtool.sources.rows.streams import split_layout
from packtool.storage.checksum import digest
from packtool.storage.place import Place

_PREVIEWED, _TRIED_TWICE = 32, 12
_IMAGE_KEYS = ("image", "img", "pixel_values", "jpg", "x")
_OBJECT_KEYS = ("boxes", "polygons", "flags")
_PILLOW = "pillow image"  # a key that marks the rows whose image was one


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
    loaders = Loaders(functools.partial(_row, datasets, options))
    with loaders.started(processes):
        yield DatasetPlace(f"the {type(given).__name__}", datasets, loaders)


def _row(datasets: dict[str, Any], options: SourceOptions, split: str, index: int) -> dict[str, Any]:
    """A sample's values by their keys, as arrays, bytes and plain Python."""
    try:
        values = _by_keys(datasets[split][index])
        key = _image_key(values, options)
        image = python_values.image_of(values.pop(key), options.max_record_bytes)
        row = {name: _plain(value) for name, value in values.items()}
        if isinstance(image, Image.Image):
            return {key: _from_pillow(image), _PILLOW: True, **row}
        return {key: image, **row}
    except PacktoolError:
        raise
    except Exception as error:  # the user's code may raise anything
        cause = f"it raised {type(error).__name__}: {printable(error).rstrip('.')}"
        is_the_systems = isinstance(error, OSError) and error.errno not in (None, errno.ENOENT, errno.EACCES)
        if is_the_systems or isinstance(error, MemoryError | ConnectionError | TimeoutError | ImportError):
            raise SourceError(f"dataset[{index}]: {cause}.") from error
        raise SampleError(cause) from error


def _by_keys(item: Any) -> dict[str, Any]:
    """A tuple is the image, then a label, a mask or a dict of targets, then whatever else."""
    if hasattr(item, "_asdict"):
        item = item._asdict()
    if isinstance(item, Mapping) and item.keys() != {"bytes", "path"}:
        values = {str(key): value for key, value in item.items()}
    elif isinstance(item, tuple | list) and item:
        values = {"image": item[0]}
        for at, value in enumerate(item[1:], 1):
            if isinstance(value, Mapping):
                values = {str(key): each for key, each in value.items()} | values
            else:
                is_mask = isinstance(value, Image.Image) or getattr(value, "ndim", 0) >= 2
                values[f"field_{at}" if at > 1 else "mask" if is_mask else "label"] = value
    else:
        values = {"image": item}
    return values


def _image_key(values: dict[str, Any], options: SourceOptions) -> str:
    def is_image(value: Any) -> bool:
        if isinstance(value, str | os.PathLike):
            return os.fspath(value).lower().endswith(IMAGE_EXTENSIONS)
        return isinstance(value, Image.Image | bytes) or getattr(value, "ndim", 0) == 3 or _is_undecoded(value)

    named = [key for key in ([options.images] if options.images else _IMAGE_KEYS) if key in values][:1]
    found = named or ([] if options.images else [key for key, value in values.items() if is_image(value)])
    if len(found) != 1:
        raise OptionError(f"The dataset's samples have {some(list(values), 20)}. Say which is the image, with images=.")
    return found[0]


def _is_undecoded(value: Any) -> bool:
    return isinstance(value, Mapping) and "bytes" in value


def _from_pillow(picture: Any) -> Any:
    """Its pixels, or a file that keeps whatever else the options may act on: alpha, depth and EXIF orientation."""
    orientation = decode.orientation_of(picture)
    if picture.mode in ("RGB", "L") and orientation == 1 and not picture.has_transparency_data:
        return np.atleast_3d(np.asarray(picture))
    if picture.mode in ("I", "F"):
        picture.save(file := io.BytesIO(), "TIFF")
        return file.getvalue()
    fits_png = picture.mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16", "I;16B")
    exif = Image.Exif()
    exif[0x0112] = orientation
    (picture if fits_png else picture.convert("RGB")).save(file := io.BytesIO(), "PNG", compress_level=0, exif=exif)
    return file.getvalue()


def _plain(value: Any) -> Any:
    """What no field can hold becomes an empty dict, and is reported as left out."""
    if value is None or isinstance(value, str | os.PathLike):
        return value if value is None else str(value)
    if type(value) in (int, float, bool):
        return value
    if names := python_values.names_in(value):
        return names
    if isinstance(value, list) and not value:
        return value
    try:
        array = python_values.as_array(value)
    except SampleError:
        return {}
    return array.item() if not array.ndim and array.dtype.kind in "iu" else array


def _classes_of(dataset: Any) -> dict[str, list[str]]:
    """By key: Hugging Face's ClassLabel names, or torchvision's `classes` where the labels are still its indices."""
    if isinstance(features := getattr(dataset, "features", None), Mapping):
        names = {key: getattr(getattr(each, "feature", each), "names", None) for key, each in features.items()}
        return {key: list(map(str, each)) for key, each in names.items() if each}
    if type(dataset).__name__ == "Subset" and hasattr(dataset, "dataset"):
        return _classes_of(dataset.dataset)
    classes = getattr(dataset, "classes", None)
    is_known = isinstance(classes, list | tuple) and classes and getattr(dataset, "target_transform", None) is None
    return {"label": [each if isinstance(each, str) else str(each) for each in classes or ()]} if is_known else {}


class PythonDataset(Source):
    stays_in_process = True

    def __init__(self, place: DatasetPlace, split: str, options: SourceOptions, account: Account, is_first: bool):
        dataset = place.datasets[split]
        self._loaders, self._split, self.count = place.loaders, split, len(dataset)
        self._where = f"dataset[{split!r}]" if split else "dataset"
        self._digests: dict[int, str] = {}
        rows = self._preview()
        image = next(iter(rows[0]))
        self.detection = "boxes" in rows[0]
        used = [
            _PILLOW,
            *(_OBJECT_KEYS if self.detection else ()),
        ]
        declared = Declared([image], classes=_classes_of(dataset), used=used, has_boxes=self.detection)
        self._layout = split_layout(
            rows, declared, dataclasses.replace(options, images=image), account, place, is_first
        )
        self._layout.describe(self, declared)
        if self.classes:
            account.guess("classes", "the dataset's own")
        is_array = isinstance(rows[0][image], np.ndarray) and _PILLOW not in rows[0]
        self.channels = rows[0][image].shape[2] if is_array else None
        self._must_be_gray = self.channels == 1 and not (
            getattr(options, "color", None) or getattr(options, "like", None)
        )
        self._identity = f"{self.count} {getattr(dataset, '_fingerprint', '')} {self._layout}"
        self._is_random = any(self._digest(index) != self._digest(index) for index in self._spread(_TRIED_TWICE))
        if self._is_random:
            warn(
                f"{self._where}[i] gives other values each time, so the pack keeps one draw of its random transform "
                "for every epoch. Take the transform off the dataset, and give it to the Reader as augment=."
            )

    def _spread(self, count: int) -> range:
        return range(0, self.count, self.count // count + 1)

    def _preview(self) -> list[dict[str, Any]]:
        rows, errors = [], []
        for index in self._spread(_PREVIEWED):
            try:
                rows.append(self._loaders(self._split, index))
            except SampleError as error:
                errors.append(f"{self.where(index)}: {error}. No sample that was tried can be read.")
        if not rows:
            raise SourceError(errors[0] if errors else f"The {self._where} holds no sample.")
        return rows

    def _digest(self, index: int) -> str:
        try:
            row = self._loaders(self._split, index)
        except SampleError as error:
            return str(error)
        return str(
            [
                digest(
                    each.tobytes()
                    if isinstance(each, np.ndarray)
                    else each
                    if isinstance(each, bytes)
                    else ascii(each).encode()
                )
                for each in row.values()
            ]
        )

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
        row = self._loaders(self._split, index)
        sample = self._layout(row)
        if self._must_be_gray and (isinstance(sample.image, bytes) or sample.image.shape[2] > 1):
            raise SampleError("it is in colour, and the first image is gray. Pass color='rgb' or color='gray'")
        if not self.detection:
            return sample
        objects = python_values.fields_of({key: row[key] for key in _OBJECT_KEYS if key in row} or {"boxes": None})
        if len(sample.fields.get("label", objects["boxes"])) != len(objects["boxes"]):
            raise SampleError(f"it has {len(objects['boxes']):,} boxes, and {len(sample.fields['label']):,} labels")
        return sample._replace(fields=sample.fields | objects)


def splits(place: Place, options: SourceOptions, account: Account) -> Splits:
    assert isinstance(place, DatasetPlace)
    names = sorted(place.datasets, key=training_first)
    return {name: PythonDataset(place, name, options, account, name == names[0]) for name in names}
