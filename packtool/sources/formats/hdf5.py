"""HDF5: a dataset of images and one of labels, which are found as for `arrays`.

A file from `packtool export hdf5` also brings all its other fields. MATLAB's files are turned the right way round. A
virtual dataset needs all its backing files, and filters such as Blosc need the `hdf5plugin` extra.
"""

import contextlib
import json
import math
import posixpath
import re
from collections.abc import Iterable, Iterator
from typing import Any

import h5py

from packtool.arrays import Array
from packtool.errors import OptionError, SourceError, printable, some
from packtool.images.decode import describe
from packtool.pack import IMAGE
from packtool.pack.field_types import FIELD_TYPES
from packtool.sources.buffers.blocks import BLOCK_BYTES, Blocks
from packtool.sources.files.listing import paths_in
from packtool.sources.format import Format, Listing, Sign
from packtool.sources.formats import hdf5_storage
from packtool.sources.formats.arrays.array_keys import (
    CLASS_KEYS,
    is_list_of_classes,
    is_planar,
    keys_of_images,
    labels_for,
    read_labels,
    report_unused,
    splits_of_images,
    text_of,
)
from packtool.sources.formats.arrays.flat_images import shape_of_flat
from packtool.sources.options import SourceOptions
from packtool.sources.report import Report
from packtool.sources.splits import (
    Indexed,
    PixelMetadata,
    Sample,
    Samples,
    Source,
    Splits,
    check_image_size,
    check_record_size,
)
from packtool.sources.vocabulary import splits_of
from packtool.storage.place import Place

ATTRIBUTE = "packtool"  # JSON on the images of an exported pack
SHAPES = "shapes"  # on a dataset of flat rows: the key of the dataset with their shapes
_KEPT_BYTES = 192 << 20
_NAME = re.compile(r"\.(?:h5|hdf5)$", re.I)


@contextlib.contextmanager
def _damage_named(place: Place) -> Iterator[None]:
    try:
        yield
    except OptionError:
        raise
    except (OSError, RuntimeError, KeyError, ValueError, TypeError) as error:
        if isinstance(error, OSError) and error.errno:  # the system's, and not the file's
            raise place.fault(error) from None
        raise SourceError(f"{place} is cut off or damaged: {printable(error)}.") from None


def _open(place: Place) -> Any:
    start = place.head(4096)
    if b"\x89HDF" not in start:
        raise SourceError(f"{place} is not an HDF5 file: it is {describe(start)}.")
    with _damage_named(place):
        return h5py.File(place.path, "r", locking="best-effort") if place.is_on_disk else h5py.File(place.open(), "r")


def _rows(dataset: Any, first: int, end: int) -> Any:
    rows = dataset[first:end]
    if h5py.check_string_dtype(dataset.dtype):
        return [text_of(row) for row in rows.reshape(len(rows))]
    if SHAPES in dataset.attrs:
        return [
            row.reshape(shape) for row, shape in zip(rows, dataset.file[dataset.attrs[SHAPES]][first:end], strict=True)
        ]
    return rows


def _largest_shape(images: Any) -> list[int]:
    """Of one of the first images of an exported pack."""
    return list(
        images.file[images.attrs[SHAPES]][:1000].max(axis=0).tolist() if SHAPES in images.attrs else images.shape[1:]
    )


def _row_bytes(images: Any) -> int:
    return int(math.prod(_largest_shape(images)) * (h5py.check_vlen_dtype(images.dtype) or images.dtype).itemsize)


def _of_exported_pixels(exported: dict[str, Any], channels: int) -> tuple[PixelMetadata, dict[str, Any]]:
    """And the options that keep them as they are."""
    metadata, settled = PixelMetadata(*(exported[name] for name in PixelMetadata._fields[:-1])), dict[str, Any]()
    if exported.get("nodata") is not None:
        settled["nodata"] = str(int(exported["nodata"]))
    if exported.get("value_range"):
        low, high = map(float, exported["value_range"])
        metadata = metadata._replace(value_range=(low, high))
        settled |= {"color": "all", "input_range": f"{low:.12g}-{high:.12g}"}
    elif channels not in (1, 3):
        settled["color"] = "all"
    if "color" in settled and exported["input_range"] == "normalized":
        settled["input_range"] = "normalized"
    return metadata, settled


class Hdf5(Samples):
    """`facts` are what the file says of them."""

    is_sequential = True

    def __init__(
        self, place: Place, file: Any, key: str, labels: str | None, options: SourceOptions, report: Report
    ) -> None:
        self._place, self._stamp, self._file, self._key = place, place.stat()[1], file, key
        images = file[key]
        self.facts: dict[str, Any] = {}
        self.count, exported = len(images), json.loads(images.attrs.get(ATTRIBUTE, "{}"))
        self._field_keys: dict[str, str] = dict(exported.get("fields", {}))
        self._role_keys: dict[str, str] = {name: each["key"] for name, each in exported.get("roles", {}).items()}
        self._shape: tuple[int, ...] | None = None  # of one image, unless each has its own
        if SHAPES in images.attrs:
            self._is_planar, self.facts["channels"] = False, _largest_shape(images)[2]
        else:
            axes, keeps_bands = ("NHWC", True) if exported else (options.axes, options.color == "all")
            self._shape = images.shape[1:]
            if images.ndim == 2:
                self._shape, axes = shape_of_flat(images.shape[1], axes, f"{place}: {printable(key)}"), None
            self._is_planar = is_planar(place, key, (self.count, *self._shape), axes, keeps_bands)
            self.facts["channels"] = 1 if len(self._shape) == 2 else self._shape[0 if self._is_planar else 2]
        row_bytes = sum(_row_bytes(file[each]) for each in (key, *self._role_keys.values()))
        check_record_size(row_bytes, options.max_record_bytes, self.where(0))
        if self._shape:
            height, width = self._shape[1:] if self._is_planar else self._shape[:2]
            check_image_size(height, width, options.max_pixels, self.where(0))
        if not images.is_virtual and not images.external and not images.id.get_storage_size():
            raise SourceError(f"{place}: {printable(key)} has the shape {images.shape}, but nothing was written to it.")
        self.keys = {key, *self._field_keys.values(), *self._role_keys.values(), *([labels] if labels else [])}
        for each in sorted(self.keys):
            self._stamp += "".join(hdf5_storage.check(place, file[each], report))
        self.keys |= {file[each].attrs[SHAPES].strip("/") for each in self.keys if SHAPES in file[each].attrs}
        chunk_rows = images.chunks[0] if images.chunks else 1
        chunks = 1 if options.shuffle is not None else max(BLOCK_BYTES // (chunk_rows * row_bytes), 1)
        self._block_rows = max(min(chunks * chunk_rows, _KEPT_BYTES // 2 // row_bytes), 1)
        kept = _KEPT_BYTES // (self._block_rows * row_bytes + 2000)
        self._blocks = Blocks[Any](max(kept if options.shuffle is not None else min(kept, 16), 2))
        self._labels: Any = None
        self._is_transposed = "MATLAB_class" in images.attrs  # its axes are stored last first
        if exported:
            self._settle_as_exported(exported)
            self.facts["detection"], self.facts["is_multi_label"] = (
                bool(exported["detection"]),
                bool(exported["multi_label"]),
            )
            self.facts["field_kinds"] = {
                name: FIELD_TYPES[kind] for name, kind in exported.get("kinds", {}).items() if kind in FIELD_TYPES
            }
            self.facts["segmentation"] = bool(exported.get("segmentation"))
        if labels and labels not in self._field_keys.values():
            self._field_keys.pop("label", None)
            self._read_labels(labels, options.max_label_bytes)
        self._stamp += f" {key} {labels} {self._is_planar}"
        if self.facts.get("classes") is None:
            self.facts["classes"], origin = _class_names(file, posixpath.dirname(key), self.count)
            if origin:
                self.keys.add(origin)
                report.read_as("classes", f"from {printable(origin)}")

    def _settle_as_exported(self, exported: dict[str, Any]) -> None:
        """The options that give the pack's bands, roles and masks again."""
        self.facts["pixel_metadata"], settled = _of_exported_pixels(exported, self.facts["channels"])
        if exported.get("ignore_index") is not None:
            settled["ignore_index"] = int(exported["ignore_index"])
        self.facts["settled"] = settled
        self.facts["category_ids"] = dict(exported.get("category_ids", {}))
        roles = exported.get("roles", {})
        found = {
            name: _of_exported_pixels(each, _largest_shape(self._file[each["key"]])[2]) for name, each in roles.items()
        }
        self.facts |= {
            "roles": tuple(roles),
            "depth_roles": [name for name, each in {IMAGE: exported, **roles}.items() if each.get("depth")],
            "role_metadata": {name: metadata for name, (metadata, _) in found.items()},
            "role_settled": {name: options for name, (_, options) in found.items()},
        }

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_file": None}

    def _read_labels(self, key: str, limit_bytes: int) -> None:
        where = f"{self._place}: {printable(key)}"
        self._labels, self.facts["classes"] = read_labels(self._file[key], self.count, limit_bytes, where)
        self.facts["is_numbered"] = self.facts["classes"] is None

    def _block(self, number: int) -> tuple[Any, dict[str, Any]]:
        if self._file is None:
            hdf5_storage.load_plugins()
            self._file = _open(self._place)
        span = number * self._block_rows, (number + 1) * self._block_rows
        with _damage_named(self._place):
            fields = {name: _rows(self._file[key], *span) for name, key in (self._field_keys | self._role_keys).items()}
            return _rows(self._file[self._key], *span), fields

    def name(self, index: int) -> str:
        if "name" not in self._field_keys:
            return str(index)
        return str(self._blocks.get(index // self._block_rows, self._block)[1]["name"][index % self._block_rows])

    def where(self, index: int) -> str:
        return f"{self._place}, {printable(self._key)}[{index}]"

    def stamps(self, indices: Iterable[int]) -> list[str]:
        return [self._stamp]

    def load(self, index: int) -> Sample:
        number, row = divmod(index, self._block_rows)
        images, columns = self._blocks.get(number, self._block)
        image: Array = images[row].reshape(self._shape or images[row].shape)
        fields = {name: values[row] for name, values in columns.items() if name != "name"}
        roles = {name: fields.pop(name) for name in self._role_keys}
        if self._labels is not None:
            fields["label"] = self._labels[index]
        image = image[:, :, None] if image.ndim == 2 else image.transpose(1, 2, 0) if self._is_planar else image
        return Sample(image.transpose(1, 0, 2) if self._is_transposed else image, fields, roles=roles)


def _class_names(file: Any, group: str, count: int) -> tuple[list[str] | None, str]:
    """The names, and their key."""
    for name in CLASS_KEYS:
        key = posixpath.join(group, name) if posixpath.join(group, name) in file else name
        names = file.get(key, file.attrs.get(name))
        if is_list_of_classes(names, count):
            return [text_of(each) for each in names[()]], key
    return None, ""


def _of_file(place: Place, options: SourceOptions, report: Report) -> Splits:
    report.use(place)
    file = _open(place)
    datasets: dict[str, Any] = {}
    with _damage_named(place):
        file.visititems(lambda key, item: datasets.update({key: item}) if isinstance(item, h5py.Dataset) else None)
        datasets |= hdf5_storage.linked_datasets(place, file, report)
        images, labels = (None if key is None else str(key).strip("/") for key in (options.images, options.labels))
        for flag, key in (("--images", images), ("--labels", labels)):
            if key is not None and not isinstance(file.get(key), h5py.Dataset):
                raise SourceError(
                    f"{place} has no dataset {key!r} for {flag}. It has {some(list(datasets), 20) or 'none'}."
                )
        exported = [key for key, each in datasets.items() if ATTRIBUTE in each.attrs]
        candidates = exported or keys_of_images(datasets)
        found: dict[str, Source] = {}
        used: set[str] = set()
        for name, key in splits_of_images(place, datasets, candidates, images, labels).items():
            datasets[key] = file[key]
            if not datasets[key].size or (key not in exported and datasets[key].dtype.kind not in "biuf"):
                raise SourceError(f"{place}: {printable(key)} is empty, or does not hold numbers.")
            own = labels or (None if key in exported else labels_for(place, key, datasets, [key, *candidates], report))
            source = Hdf5(place, file, key, own, options, report)
            found[name] = Indexed(source, **source.facts)
            used |= source.keys
            if not images:
                report.read_as("layout", f"images in {printable(key)}")
            if own and not labels:
                report.read_as("labels", printable(own))
        report_unused("dataset(s)", datasets, used, candidates, report)
    return found


def splits(place: Place, options: SourceOptions, report: Report) -> Splits:
    """Of a file, or of a folder with one for each split."""
    if not place.is_dir():
        return _of_file(place, options, report)
    paths, found = (
        [path for path in paths_in(place, options) if _NAME.search(path) and not _is_a_model(place / path)],
        dict[str, Source](),
    )
    for path, named in splits_of(paths, loosely=True).items():
        for split, source in _of_file(place / path, options, report).items():
            if (name := split or named) in found or (not name and len(paths) > 1):
                raise SourceError(f"{place} has several HDF5 files, and not splits: {some(paths)}. Name one.")
            found[name] = source
    if not found:
        raise SourceError(f"{place} holds no HDF5 file of images.")
    return found


def _is_a_model(file: Place) -> bool:
    """Keras keeps a network's weights in this format too."""
    with contextlib.suppress(SourceError), _open(file) as content, _damage_named(file):
        return bool({"model_weights", "layers", "layer_names", "keras_version"} & {*content, *content.attrs})
    return False


def _recognise(listing: Listing) -> Sign | None:
    sign = listing.container(_NAME, b"\x89HDF", b"MATLAB 7.3", may_hold_labels=True)
    files = (listing.folder / path for path in listing.others if _NAME.search(path))
    return sign if sign and (listing.is_one_file or not all(map(_is_a_model, files))) else None


FORMAT = Format(_recognise, splits)
