"""Images in a folder or a tar archive: in class folders as torchvision's ImageFolder has them, or with a label file."""

import collections
import posixpath
from typing import Any

import numpy as np

from packtool.errors import SourceError, counted, printable, some, warn
from packtool.pack.place import Place, place_of
from packtool.pixels.decode import describe
from packtool.sources import devkit, matching
from packtool.sources.base import Fault, Splits
from packtool.sources.blocks import is_compressed
from packtool.sources.files import IMAGE_EXTENSIONS, TORCHVISION_EXTENSIONS, Files, FileSource, with_extensions
from packtool.sources.labels import Label, Labels, interpret
from packtool.sources.names import is_split, split_in, training_first
from packtool.sources.options import SourceOptions
from packtool.sources.tables import read_table
from packtool.sources.tars import TarFiles, is_tar
from packtool.sources.text import Malformed, read_text


def splits(place: Place, options: SourceOptions) -> Splits:
    files = _files(place, options)
    folders = _split_folders(files)
    matched = (
        _Matched(_read_labels(place_of(options.labels), files, options), files, folders) if options.labels else None
    )
    found: Splits = {}
    for split, base in folders.items():
        source = matched.source(base, len(folders) == 1) if matched else None
        found[split] = source or _by_folders(files, base, options, warns=len(folders) > 1)
    first = found[min(found, key=training_first)]
    first.faults = [*files.faults, *(matched.faults if matched else ()), *first.faults]
    return found


def _files(place: Place, options: SourceOptions) -> Files:
    if place.is_dir():
        files = Files(place, options)
    else:
        start = place.head(512)
        if not is_tar(start) and not is_compressed(start):
            raise SourceError(f"{place} is not a folder or a tar archive of images: it is {describe(start)}.")
        files = TarFiles(place, options)
    if not len(files.names):
        raise SourceError(
            f"{place} holds no image: no file ends in {', '.join(IMAGE_EXTENSIONS[:3])} or the like. See --extensions."
        )
    return files


def _below(files: Files, base: str) -> dict[str, list[str]]:
    """Each folder in `base`, with its own path and those of all the folders under it."""
    prefix, groups = base and base + "/", collections.defaultdict(list)
    for path in sorted(files.folders):
        if path.startswith(prefix) and path != base:
            groups[path.removeprefix(prefix).partition("/")[0]].append(path)
    return groups


def _filled(files: Files, base: str) -> dict[str, list[str]]:
    """Those of `_below` that hold an image."""
    return {name: paths for name, paths in _below(files, base).items() if any(map(files.folders.get, paths))}


def _unwrapped(files: Files, base: str) -> str:
    """Unzipping leaves a lone folder around classes or splits, and some datasets put an images folder in a split."""
    while not files.folders.get(base):
        filled = _filled(files, base)
        if len(filled) != 1:
            break
        (name,) = filled
        inner = posixpath.join(base, name)
        is_wrapper = name.lower() in ("images", posixpath.basename(base).lower()) or (is_split(name) and not base)
        is_wrapper |= not files.folders.get(inner) and (
            len(_below(files, inner)) > 1 or _unwrapped(files, inner) != inner
        )
        if not is_wrapper:
            break
        base = inner
    return base


def _split_folders(files: Files) -> dict[str, str]:
    """The folder of each split. A class may be called train, so a name alone makes no split."""
    base = _unwrapped(files, "")
    below = _filled(files, base)
    named, others = [top for top in below if is_split(top)], [top for top in below if not is_split(top)]
    has_classes = any(files.folders[path] for top in named for path in below[top] if path != posixpath.join(base, top))
    has_training = any(split_in(top) == "train" for top in named)
    if not named or (others and not (has_classes and has_training and len(named) > max(len(others), 1))):
        return {"": base}
    if others or files.folders.get(base):
        warn(
            f"{files.root} has splits, so the images outside them are left out: {some(others or ['those at its top'])}."
        )
    return {top: _unwrapped(files, posixpath.join(base, top)) for top in named}


def _by_folders(files: Files, base: str, options: SourceOptions, warns: bool) -> FileSource:
    prefix, where, groups = base and base + "/", files.root / base, _below(files, base)
    classes = sorted(groups)
    numbers = [files.under(groups[name]) for name in classes]
    if not any(map(len, numbers)):
        if warns or base:
            warn(f"{where} has no class folders and no labels, so its pack has no labels.")
        return FileSource(files, files.under([base]), None, prefix)
    if loose := len(files.folders.get(base, ())):
        warn(f"{where} has {counted(loose, 'image')} outside its class folders, left out as torchvision leaves them.")
    extensions, odd = with_extensions(TORCHVISION_EXTENSIONS, options), collections.Counter[str]()
    for at, group in enumerate(numbers):
        names = [files.names[number].lower() for number in group.tolist()]
        odd.update(posixpath.splitext(name)[1][1:] for name in names if not name.endswith(extensions))
        numbers[at] = group[np.array([name.endswith(extensions) for name in names], bool)]
    if odd:
        listed = ",".join(sorted(odd))
        warn(
            f"{where}: {counted(odd.total(), 'file')} left out, as torchvision leaves them. To take them, pass "
            f"--extensions {listed}."
        )
    if empty := [name for name, group in zip(classes, numbers, strict=True) if not len(group)]:
        warn(f"{where}: no image is in {some(empty)}. Such a folder still counts as a class.")
    labels = np.repeat(np.arange(len(classes)), [len(group) for group in numbers])
    source = FileSource(files, np.concatenate(numbers), labels, prefix)
    source.classes, source.is_numbered = classes, False
    return source


def _read_labels(file: Place, files: Files, options: SourceOptions) -> Labels:
    if file.is_dir() or file.name == devkit.TRUTH or file.name.lower().endswith((".tar", ".tar.gz", ".tgz")):
        return devkit.read_devkit(file)
    keys = np.unique(np.fromiter((hash(matching.key_of(name)) for name in files.names), np.int64))

    def names_an_image(cell: str) -> bool:
        key = hash(matching.key_of(cell))
        return bool(cell and keys[min(int(keys.searchsorted(key)), len(keys) - 1)] == key)

    try:
        is_lst = file.name.lower().endswith(".lst")
        table = read_table(read_text(file, options.max_label_bytes), names_an_image, options.label_column, is_lst)
        return interpret(file, table, options.label_separator, is_lst)
    except Malformed as error:
        raise error.fatal(file) from None


class _Matched:
    """Labels joined to files. An image on several rows has several labels."""

    def __init__(self, labels: Labels, files: Files, folders: dict[str, str]) -> None:
        self._labels, self._files = labels, files
        self.faults = list(labels.faults)
        references = [*(label.reference for label in labels.labels), *(fault.name for fault in labels.faults)]
        fits = matching.match(references, files, range(len(files.names)))
        own = tuple(
            base + "/" for split, base in folders.items() if split and split_in(split) == split_in(labels.file.name)
        )
        for reference, found in fits.items():  # train.csv means train/1.png, and not test/1.png
            if len(found) > 1:
                fits[reference] = [number for number in found if files.names[number].startswith(own)] or found
        self._refused = {number for fault in labels.faults for number in fits.get(fault.name, ())}
        self._values: dict[int, Any] = {}
        self._is_multi = labels.is_multi
        for label in labels.labels:
            found, name = fits.get(label.reference, []), printable(label.reference)
            if len(found) == 1:
                self._add(found[0], label)
            elif found:
                self._refused.update(found)
                self._refuse(label, f"{name} could be {some([files.names[number] for number in found], 3)}")
            else:
                self._refuse(label, f"there is no image {name}")
        if self._is_multi and not labels.is_multi:
            warn(f"{labels.file} gives some images several labels, on rows of their own. Every label is a list.")

    def _refuse(self, label: Label, cause: str) -> None:
        self.faults.append(Fault(self._labels.file, f"line {label.line:,}", label.reference, cause))

    def _add(self, number: int, label: Label) -> None:
        known = self._values.setdefault(number, label.value)
        if known is label.value or np.array_equal(known, label.value):
            return
        if isinstance(label.value, int | tuple):
            self._is_multi = True
            self._values[number] = tuple(dict.fromkeys([*_several(known), *_several(label.value)]))
        else:
            self._refuse(label, f"{printable(label.reference)} has other values on an earlier line")

    def source(self, base: str, is_alone: bool) -> FileSource | None:
        """None for a split that the labels don't speak of."""
        files, prefix = self._files, base and base + "/"
        numbers = files.under(sorted(path for path in files.folders if f"{path}/".startswith(prefix))).tolist()
        kept = [number for number in numbers if number in self._values]
        if not kept and not is_alone:
            return None
        values = [self._values[number] for number in kept]
        if self._is_multi:
            values = [np.array(_several(value), np.int64) for value in values]
        source = FileSource(files, np.array(kept, np.int64), values, prefix)
        source.classes, source.is_multi_label = self._labels.classes, self._is_multi
        source.is_numbered = self._labels.classes is None
        source.numbers_may_be_names = source.is_numbered and all(
            isinstance(each, int | tuple) for each in self._values.values()
        )
        missing = [
            files.names[number] for number in numbers if number not in self._values and number not in self._refused
        ]
        source.faults = [
            Fault(self._labels.file, "", name, f"it has no label for the image {printable(name)}") for name in missing
        ]
        return source


def _several(value: Any) -> tuple[int, ...]:
    return value if isinstance(value, tuple) else (value,)
