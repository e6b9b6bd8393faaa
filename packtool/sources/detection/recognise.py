"""Finds a detection set's label files, and tells their layout from their content."""

import collections
import posixpath
import re
from typing import NamedTuple

from packtool.errors import SourceError
from packtool.pack.place import Place
from packtool.pixels.decode import describe
from packtool.sources.detection import coco, doctr, funsd, voc, yolo
from packtool.sources.detection.annotation import Layout
from packtool.sources.files import walk
from packtool.sources.text import decoded

LAYOUTS = (doctr.PAGES, funsd.FORMS, doctr.SET, coco.INSTANCES, voc.XML, yolo.TEXT)
EXTENSIONS = (".json", ".xml", ".txt")
_SNIFFED_FILES, _SNIFFED_BYTES = 40, 1 << 18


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
    if not place.is_dir():
        if (layout := layout_of(place)) is None:
            start = place.head(200)
            raise SourceError(
                f"{place} is not a label file of COCO, VOC, YOLO, docTR or FUNSD: it is {describe(start)}."
            )
        return LabelFiles(layout, place.parent, [place.name])
    paths = [
        posixpath.join(path, name)
        for path, files, _ in walk(place)
        for name in files
        if name.lower().endswith(EXTENSIONS)
    ]
    for extension in EXTENSIONS:
        names = [path for path in paths if path.lower().endswith(extension) and "ImageSets/" not in path]
        step = len(names) // _SNIFFED_FILES + 1
        sniffed = {*names[::step], *sorted(names, key=lambda name: name.count("/"))[:8]}
        votes = collections.Counter(filter(None, (layout_of(place / name) for name in sorted(sniffed))))
        if votes:
            layout = votes.most_common(1)[0][0]
            if not layout.is_per_image:  # COCO keeps captions and keypoints beside its instances
                names = [name for name in names if "instances" in name] or names
                usual = {posixpath.basename(name) for name in names if layout_of(place / name) is layout}
                names = [name for name in names if posixpath.basename(name) in usual or not _is_json(place / name)]
            return LabelFiles(layout, place, names)
    return None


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
    raise SourceError(
        f"{images} has no labels of COCO, Pascal VOC, YOLO, docTR or FUNSD in it or beside it. Name them with --labels."
    )
