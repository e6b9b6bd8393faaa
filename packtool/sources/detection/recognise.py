"""Finds a detection set's label files, and tells their layout from their content."""

import collections
import posixpath
import re
from typing import NamedTuple

from packtool.errors import SourceError
from packtool.pixels.decode import describe
from packtool.sources.detection import coco, doctr, funsd, voc
from packtool.sources.detection.annotation import Layout
from packtool.sources.detection.yolo import rows
from packtool.sources.files import walk
from packtool.sources.text import decoded
from packtool.storage.place import MissingFileError, Place, UnreadableFileError

LAYOUTS = (doctr.PAGES, funsd.FORMS, doctr.SET, coco.INSTANCES, voc.XML, rows.TEXT)
EXTENSIONS = (".json", ".xml", ".txt")
_SNIFFED_FILES, _SNIFFED_BYTES = 40, 1 << 18
_NAMES = "COCO, Pascal VOC, YOLO, docTR or FUNSD"
# Layouts that are not read, by their extension and a pattern that their start holds.
_FOREIGN = {
    "CVAT's XML": (".xml", r"<annotations[\s>]"),
    "LabelMe's JSON": (".json", r'"shapes"\s*:\s*\['),
    "Label Studio's own JSON": (".json", r'(?s)\A\s*\[.*"(?:result|rectanglelabels)"'),
    "a CSV of boxes": (".csv", r"(?im)x_?min|bbox|\bx1\b|\.(?:jpe?g|png)(?:,[\d.]+){4}"),
}


class LabelFiles(NamedTuple):
    """`names` are paths from `folder`."""

    layout: Layout
    folder: Place
    names: list[str]


def layout_of(file: Place) -> Layout | None:
    start = decoded(file.head(_SNIFFED_BYTES))
    fitting = (each for each in LAYOUTS if file.name.lower().endswith(each.extension) and re.search(each.sign, start))
    return next(fitting, None)


def in_place(place: Place) -> LabelFiles | None:
    """The label files in a folder, or the one that is named."""
    if place.is_dir():
        return among(place, _paths(place))
    layout = layout_of(place)
    return LabelFiles(layout, place.parent, [place.name]) if layout else None


def _paths(folder: Place) -> list[str]:
    paths = (posixpath.join(path, name) for path, found in walk(folder, is_quiet=True) for name in found.files)
    return [path for path in paths if path.lower().endswith((*EXTENSIONS, ".csv"))]


def among(folder: Place, paths: list[str]) -> LabelFiles | None:
    """The label files of the first layout that these files of a folder have."""
    for extension in EXTENSIONS:
        names = [path for path in paths if path.lower().endswith(extension) and "ImageSets/" not in path]
        step = len(names) // _SNIFFED_FILES + 1
        sniffed = {*names[::step], *sorted(names, key=lambda name: name.count("/"))[:8]}
        if votes := _votes([folder / name for name in sorted(sniffed)]):
            layout = votes.most_common(1)[0][0]
            if not layout.is_per_image:
                usual = {posixpath.basename(name) for name in names if layout_of(folder / name) is layout}
                is_sure = any("instances" in name for name in usual)
                suspects = (name for name in names if "instances" in name or not is_sure)
                failed = {name for name in suspects if not _is_json(folder / name)}
                names = [name for name in names if posixpath.basename(name) in usual or name in failed]
            return LabelFiles(layout, folder, names)
    return None


def _votes(files: list[Place]) -> collections.Counter[Layout]:
    """One file that can't be read is reported later, as its sample's fault."""
    votes, refusal = collections.Counter[Layout](), None
    for file in files:
        try:
            votes.update(filter(None, [layout_of(file)]))
        except (MissingFileError, UnreadableFileError) as error:
            refusal = error
    if refusal and not votes:
        raise refusal
    return votes


def _is_json(file: Place) -> bool:
    """A failed download among the label files must be reported, and other JSON passed over."""
    return decoded(file.head(256)).lstrip().startswith(("{", "["))


def for_images(images: Place) -> LabelFiles:
    """Those under the images' folder, or else where the layouts put them beside it."""
    above, name = images.parent, images.name
    beside = [above / f"{name}_labels", above / "labels" / name, above.parent / "labels" / name]
    beside += [above / "annotations" / f"instances_{name}.json"]
    if name.lower() in ("images", "jpegimages"):
        beside += [above / each for each in ("labels", "annotations", "Annotations", "labels.json", "annotations.json")]
    for place in (images, *beside):
        if (place.is_dir() or place.is_file()) and (found := in_place(place)):
            return found
    _refuse_foreign(images)
    raise SourceError(f"{images} has no labels of {_NAMES} in it or beside it. Name them with --labels.")


def named(place: Place) -> LabelFiles:
    """Those that --labels names."""
    if found := in_place(place):
        return found
    _refuse_foreign(place)
    if place.is_dir():
        raise SourceError(f"{place} holds no label file of {_NAMES}.")
    raise SourceError(f"{place} is not a label file of {_NAMES}: it is {describe(place.head(200))}.")


def _refuse_foreign(place: Place) -> None:
    for file in [place / path for path in _paths(place)[:_SNIFFED_FILES]] if place.is_dir() else [place]:
        for name, (extension, sign) in _FOREIGN.items():
            if file.name.lower().endswith(extension) and re.search(sign, decoded(file.head(_SNIFFED_BYTES))):
                raise SourceError(
                    f"{file} is {name}, which packtool does not read. Export the labels as COCO, Pascal VOC or YOLO, "
                    "or "
                    "pass boxes= to a packtool.Writer."
                )
