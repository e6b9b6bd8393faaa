"""Images as arrays: NumPy's .npy and .npz, MATLAB's .mat, or a folder of those. `pixel_tables.py` reads CSVs."""

import math
import posixpath
import re
from collections.abc import Iterable

from packtool.arrays import Array
from packtool.errors import PacktoolError, SourceError, printable, some
from packtool.sources.archives.zip import is_zip
from packtool.sources.files.listing import listing, paths_in
from packtool.sources.format import MANY_IMAGES, Format, Listing, Sign
from packtool.sources.formats.arrays import array_keys, pixel_tables
from packtool.sources.formats.arrays.flat_images import shape_of_flat, square_side
from packtool.sources.formats.arrays.listed_labels import ListedLabels
from packtool.sources.formats.arrays.npy import Npy, StoredArray, Whole, mat_variables
from packtool.sources.options import LABEL_LISTS, TABLE_OPTIONS, SourceOptions, refuse_options
from packtool.sources.report import Report
from packtool.sources.splits import Indexed, Sample, Samples, Source, Splits, check_image_size, check_record_size
from packtool.sources.unpacking import as_folder, labels_place
from packtool.storage.place import Place

EXTENSIONS = (".npy", ".npz", ".mat")
_IMAGES_WORD = re.compile(r"(?<![a-z])(?:images?|imgs?|data|x)(?![a-z])|^x(?=train|val|test)|(?:(?<=train)|(?<=test))x")


class ArrayImages(Samples):
    """`axis` counts the images: it is the first, or in MATLAB's habit the last."""

    def __init__(self, images: StoredArray, key: str, axis: int, options: SourceOptions) -> None:
        self._images, self._key, self._axis, self.count = images, key, axis, images.shape[axis]
        self._whole = None if images.has_rows and axis == 0 else Whole(images)
        self.labels: Array | None = None
        self.stamp = f"{images.stamp} {key} {axis} {options.axes}"
        self.is_sequential = images.place.is_in_archive
        self._shape = images.shape[1:] if axis == 0 else images.shape[:-1]
        if len(self._shape) == 1:
            self._shape = shape_of_flat(self._shape[0], options.axes, f"{images.place}: {printable(key)}")
        stated = None if images.ndim == 2 else options.axes if axis == 0 else "NHWC"
        self._is_planar = array_keys.is_planar(
            images.place, key, (self.count, *self._shape), stated, options.color == "all"
        )
        self.is_by_columns = images.is_matlab and images.ndim == 2 and not options.axes
        sides = self._shape[1:] if self._is_planar else self._shape[:2]
        self.channels = math.prod(self._shape) // math.prod(sides)
        check_record_size(images.nbytes // self.count, options.max_record_bytes, self.where(0))
        check_image_size(sides[0], sides[1], options.max_pixels, self.where(0))

    def where(self, index: int) -> str:
        return f"{self._images.place}, image {index:,}"

    def stamps(self, indices: Iterable[int]) -> list[str]:
        return [self.stamp]

    def load(self, index: int) -> Sample:
        image = (self._whole.take(index, self._axis) if self._whole else self._images[index]).reshape(self._shape)
        image = image[:, :, None] if image.ndim == 2 else image.transpose(1, 2, 0) if self._is_planar else image
        image = image.transpose(1, 0, 2) if self.is_by_columns else image
        return Sample(image, {} if self.labels is None else {"label": self.labels[index]})


def _arrays_in(file: Place, options: SourceOptions, report: Report) -> dict[str, StoredArray]:
    """By their keys. A .npy file's one array has the key ""."""
    report.use(file)
    if file.name.lower().endswith(LABEL_LISTS):
        return {"": ListedLabels(file, options.max_label_bytes)}
    if file.name.lower().endswith(".mat"):
        return mat_variables(file)
    if not is_zip(file.head(4)) and not file.name.lower().endswith(".npz"):
        return {"": Npy(file, options.shuffle is not None)}
    folder = as_folder([file], options, report)
    return {
        path: Npy(folder / f"{path}.npy", options.shuffle is not None) for path in _stems(folder, (".npy",), options)
    }


def _paths(folder: Place, extensions: tuple[str, ...], options: SourceOptions) -> list[str]:
    return [path for path in paths_in(folder, options) if path.lower().endswith(extensions)]


def _stems(folder: Place, extensions: tuple[str, ...], options: SourceOptions) -> list[str]:
    return [posixpath.splitext(path)[0] for path in _paths(folder, extensions, options)]


def _of_files(folder: Place, paths: list[str], options: SourceOptions, report: Report) -> dict[str, StoredArray]:
    """Among several files, a key begins with its file's name: train/x for the x of train.npz."""
    arrays = {}
    for path in paths:
        for key, array in _arrays_in(folder / path, options, report).items():
            stem = posixpath.splitext(path)[0]
            arrays[key if key and len(paths) == 1 else posixpath.join(stem, key).rstrip("/")] = array
    return arrays


def _labels_beside(file: Place, options: SourceOptions) -> list[str]:
    """y_train.npy for x_train.npy, and train-labels.npz for train-images.npz."""
    stem, extension = posixpath.splitext(file.name.lower())
    wanted = {_IMAGES_WORD.sub(word, stem, 1) + extension for word in ("y", "label", "labels", "targets")}
    return [name for name in listing(file.parent, options)[1] if name.lower() in wanted and name != file.name][:1]


def _named_labels(arrays: dict[str, StoredArray], options: SourceOptions, report: Report) -> str | None:
    """--labels is a key, or a file of one array, which is then added to `arrays`."""
    if not options.labels or str(options.labels) in arrays:
        return str(options.labels) if options.labels else None
    file = labels_place(options, report)
    if not file or not file.is_file():
        raise SourceError(
            f"--labels is {str(options.labels)!r}, which is no file. The keys are {some(list(arrays), 20)}."
        )
    if len(found := _arrays_in(file, options, report)) != 1:
        raise SourceError(f"{file} holds {some(list(found)) or 'nothing'}, and --labels needs one array.")
    (array,) = found.values()
    if isinstance(array, ListedLabels):
        array.drop_heading({each.shape[-1 if each.is_matlab else 0] for each in arrays.values() if each.ndim})
    key = next((key for key, each in arrays.items() if each.place.resolved() == array.place.resolved()), file.name)
    arrays[key] = array
    return key


def _candidates(arrays: dict[str, StoredArray]) -> list[str]:
    filled = {key: each for key, each in arrays.items() if each.nbytes}
    return array_keys.keys_of_images(filled, [key for key, each in filled.items() if each.is_matlab])


def _counting_axis(images: StoredArray, arrays: dict[str, StoredArray], options: SourceOptions) -> int:
    """The last, if --axes says so, or if in a MATLAB file the labels' count or else the shape does."""
    if not images.is_matlab or (options.axes and images.ndim > 2):
        return -1 if options.axes == "HWCN" else 0
    counts = {max(each.shape) for each in arrays.values() if each is not images and each.ndim == 2}
    first, *_, last = images.shape
    if (first in counts) != (last in counts):
        return 0 if first in counts else -1
    if images.ndim == 4:
        return -1 if images.shape[2] in (1, 3, 4) and last not in (1, 3, 4) else 0
    if images.ndim == 2:
        return 0 if square_side(last) else -1
    return 0 if images.shape[1] == last != first else -1


def _source(
    place: Place, key: str, labels: str | None, arrays: dict[str, StoredArray], candidates: list[str],
    options: SourceOptions, report: Report,
) -> tuple[Indexed, set[str]]:  # fmt: skip
    """One split, and the keys that it uses."""
    images = arrays[key]
    if images.dtype.kind not in "biuf" or images.ndim < 2 or not images.nbytes:
        raise SourceError(
            f"{place}: {printable(key)} holds {images.dtype} of the shape {images.shape}, and not images."
        )
    near = {name: each for name, each in arrays.items() if posixpath.dirname(name) == posixpath.dirname(key)}
    near = near if len(near) > 1 else arrays
    axis = _counting_axis(images, near, options)
    source, used, classes = ArrayImages(images, key, axis, options), {key}, None
    report.read_as("layout", f"images in {printable(key)}" + (", counted by its last axis" if axis else ""))
    if source.is_by_columns:
        report.note(
            f"{place}: each image is read column by column, as MATLAB stores one. If inspect --preview shows them "
            "lying on their side, pass --axes NHWC."
        )
    if own := labels or array_keys.labels_for(place, key, near, [key, *candidates], report, axis):
        where = f"{place}: {printable(own)}"
        source.labels, classes = array_keys.read_labels(arrays[own], source.count, options.max_label_bytes, where)
        source.stamp = f"{source.stamp} {own} {arrays[own].stamp}"
        used.add(own)
        report.read_as("labels", printable(own))
        has_svhns_name = bool(re.search(r"svhn|_32x32", images.place.resolved().lower()))
        if _has_svhns_form(key, own, images, source.labels) and (has_svhns_name or not labels):
            source.labels %= 10
            report.read_as("labels", "SVHN's, whose label 10 is the digit 0")
            if not has_svhns_name:
                report.note(
                    f"{images.place} is taken for SVHN, so its label 10 is 0. To keep them as written, pass --labels y."
                )
    elif images.ndim == 3 and not axis and images.shape[2] in (3, 4) and not options.axes:
        raise SourceError(
            f"{place}: {printable(key)} has the shape {images.shape} of one image. If it is many, pass --axes NHWC."
        )
    is_numbered = classes is None
    for name in (name for name in near if posixpath.basename(name) in array_keys.CLASS_KEYS and is_numbered):
        if near[name].dtype.kind in "SU" and array_keys.is_list_of_classes(near[name], source.count):
            classes = list(map(array_keys.text_of, near[name][()]))
            used.add(name)
            report.read_as("classes", f"from {printable(name)}")
    return Indexed(source, classes=classes, is_numbered=is_numbered, channels=source.channels), used


def _has_svhns_form(key: str, labels_key: str, images: StoredArray, labels: Array) -> bool:
    has_its_form = (posixpath.basename(key), posixpath.basename(labels_key), images.shape[:-1]) == (
        "X",
        "y",
        (32, 32, 3),
    )
    return images.is_matlab and has_its_form and labels.dtype.kind == "i" and 1 <= labels.min() <= labels.max() <= 10


def _files(place: Place, options: SourceOptions) -> tuple[Place, list[str]]:
    """A folder, and the paths in it of the files of arrays, or else of the tables."""
    if place.is_dir():
        if paths := _paths(place, EXTENSIONS, options) or pixel_tables.among(
            place, _paths(place, pixel_tables.EXTENSIONS, options)
        ):
            return place, paths
        raise SourceError(f"{place} holds no .npy, .npz or .mat file, and no CSV of pixels.")
    place.size()
    return place.parent, [place.name]


def splits(place: Place, options: SourceOptions, report: Report) -> Splits:
    folder, paths = _files(place, options)
    if paths[0].lower().endswith(pixel_tables.EXTENSIONS):
        return pixel_tables.splits(folder, paths, options, report)
    refuse_options(options, TABLE_OPTIONS, "a CSV of pixels. --labels names the array of labels")
    arrays = _of_files(folder, paths, options, report)
    if len(arrays) == 1 and not options.labels and place.is_file() and (beside := _labels_beside(place, options)):
        arrays = _of_files(folder, [*paths, *beside], options, report)
    if options.images and options.images not in arrays:
        raise SourceError(f"{place} has no array {options.images!r} for --images. It has {some(list(arrays), 20)}.")
    labels, candidates = _named_labels(arrays, options, report), _candidates(arrays)
    for array in arrays.values() if not candidates and not options.images else ():
        if array.dtype.hasobject and not array.is_matlab:
            array[()]  # which says why it is not read
    found: dict[str, Source] = {}
    unused = set(arrays)
    for name, key in array_keys.splits_of_images(place, arrays, candidates, options.images, labels).items():
        found[name], used = _source(place, key, labels, arrays, candidates, options, report)
        unused -= used
    if len(arrays) == 1:
        report.note(f"No array of labels comes with {place}, so its pack has none. Name their file with --labels.")
    array_keys.report_unused("array(s)", arrays, arrays.keys() - unused, candidates, report)
    return found


def _has_images(file: Place, listing: Listing) -> bool:
    """As against features or labels of the images that lie beside it."""
    try:
        arrays = _arrays_in(file, listing.options, Report(file, listing.options))
    except PacktoolError:
        return True
    return any(arrays[key].ndim > 2 or len(listing.images) < MANY_IMAGES for key in _candidates(arrays))


def _recognise(listing: Listing) -> Sign | None:
    name = re.compile(r"\.(?:npy|npz|mat)$", re.I)
    if sign := listing.container(name, b"\x93NUMPY", b"MATLAB 5", may_hold_labels=True):
        files = [listing.folder / path for path in listing.others if name.search(path)]
        if not listing.images or (
            len(files) < len(listing.images) / 2 + 8 and any(_has_images(file, listing) for file in files[:8])
        ):
            return sign
    tables = [path for path in listing.others if path.lower().endswith(pixel_tables.EXTENSIONS)]
    is_alone = len(listing.images) < MANY_IMAGES and not listing.has_class_folders
    table = next((path for path in tables[:8] if is_alone and pixel_tables.holds_pixels(listing.folder / path)), None)
    return Sign(table, is_sure=bool(listing.images)) if table else None


FORMAT = Format(_recognise, splits)
