"""Finds a detection set's label files, and tells their layout from their content."""

import collections
import contextlib
import posixpath
import re
from typing import NamedTuple

from packtool.errors import SourceError
from packtool.images.decode import describe
from packtool.sources.files.listing import paths_in
from packtool.sources.files.text import Malformed, decoded, text_at_start, whole_characters
from packtool.sources.formats.detection import (
    box_lines,
    box_tables,
    coco,
    createml,
    cvat,
    doctr,
    dota,
    funsd,
    icdar,
    labelme,
    objects_column,
    paddleocr,
    via,
    voc,
)
from packtool.sources.formats.detection.annotation import Layout
from packtool.sources.formats.detection.yolo import rows
from packtool.sources.options import SourceOptions
from packtool.sources.vocabulary import IMAGE_EXTENSIONS, stem_of
from packtool.storage.place import MissingFileError, Place, UnreadableFileError

_FOR_TRAINING = (
    doctr.PAGES,
    funsd.FORMS,
    doctr.SET,
    coco.INSTANCES,
    voc.XML,
    dota.TEXT,
    icdar.TEXT,
    icdar.CSV,
    rows.TEXT,
)
# A dataset often keeps these beside the files that were made from them, so they count only where there is no other.
_FROM_TOOLS = (
    labelme.JSON,
    createml.JSON,
    via.JSON,
    objects_column.LINES,
    cvat.XML,
    paddleocr.TEXT,
    box_lines.TEXT,
    via.CSV,
    box_tables.CSV,
)
EXTENSIONS = (".json", ".jsonl", ".xml", ".txt", ".csv")
_SNIFFED_FILES, _SNIFFED_BYTES = 40, 1 << 18
_NAMES = "COCO, Pascal VOC, YOLO or another layout that packtool reads"
_LABEL_STUDIO = r'(?s)\A\s*\[.*"(?:result|rectanglelabels)"'


class LabelFiles(NamedTuple):
    """`names` are paths from `folder`."""

    layout: Layout
    folder: Place
    names: list[str]


def layout_of(file: Place) -> Layout | None:
    return layout_in(file.name, file.head(_SNIFFED_BYTES))


def layout_in(name: str, start: bytes) -> Layout | None:
    try:
        text = decoded(whole_characters(start) if len(start) > 4096 else start)
    except Malformed:
        return None
    layouts = (each for each in (*_FOR_TRAINING, *_FROM_TOOLS) if name.lower().endswith(each.extension))
    return next((each for each in layouts if re.search(each.sign, text)), None)


def in_place(place: Place, options: SourceOptions) -> LabelFiles | None:
    """The label files in a folder, or the one that is named."""
    if place.is_dir():
        return among(place, _paths(place, options), options)
    layout = layout_of(place)
    return LabelFiles(layout, place.parent, [place.name]) if layout else None


def _paths(folder: Place, options: SourceOptions) -> list[str]:
    return [path for path in paths_in(folder, options) if path.lower().endswith(EXTENSIONS)]


def among(folder: Place, paths: list[str], options: SourceOptions) -> LabelFiles | None:
    """The label files of the first layout that these files of a folder have, unless they are only strays."""
    found = _among(folder, paths, _FOR_TRAINING)
    if found and not found.layout.is_per_image:
        return found
    if not found:
        return _among(folder, paths, _FROM_TOOLS)
    with contextlib.suppress(MissingFileError, UnreadableFileError):  # that is then one sample's fault
        other = _among(folder, paths, _FROM_TOOLS)
        if other and not other.layout.is_per_image and _are_strays(found, options):
            return other
    return found


def _are_strays(found: LabelFiles, options: SourceOptions) -> bool:
    """Whether hardly an image has one of these files."""
    stems = {stem_of(name) for name in found.names}
    images = (path for path in paths_in(found.folder, options) if path.lower().endswith(IMAGE_EXTENSIONS))
    have_one = collections.Counter(stem_of(path) in stems or posixpath.basename(path) in stems for path in images)
    return have_one[False] > 20 * have_one[True]


def _among(folder: Place, paths: list[str], layouts: tuple[Layout, ...]) -> LabelFiles | None:
    for extension in (extension for extension in EXTENSIONS if any(each.extension == extension for each in layouts)):
        names = [path for path in paths if path.lower().endswith(extension) and "ImageSets/" not in path]
        step = len(names) // _SNIFFED_FILES + 1
        sniffed = {*names[::step], *sorted(names, key=lambda name: name.count("/"))[:8]}
        if votes := _votes([folder / name for name in sorted(sniffed)], layouts):
            layout = votes.most_common(1)[0][0]
            if not layout.is_per_image:
                usual = {posixpath.basename(name) for name in names if layout_of(folder / name) is layout}
                is_sure = any("instances" in name for name in usual)
                suspects = (name for name in names if "instances" in name or not is_sure)
                failed = {name for name in suspects if extension == ".json" and not _is_json(folder / name)}
                names = [name for name in names if posixpath.basename(name) in usual or name in failed]
            return LabelFiles(layout, folder, names)
    return None


def _votes(files: list[Place], layouts: tuple[Layout, ...]) -> collections.Counter[Layout]:
    """One file that can't be read is reported later, as its sample's fault."""
    votes, of_empty_files, refusal = collections.Counter[Layout](), collections.Counter[Layout](), None
    for file in files:
        try:
            (votes if file.size() else of_empty_files).update(each for each in [layout_of(file)] if each in layouts)
        except (MissingFileError, UnreadableFileError) as error:
            refusal = error
    if refusal and not votes:
        raise refusal
    return votes or (of_empty_files if of_empty_files.total() > 1 or len(files) == 1 else votes)


def _is_json(file: Place) -> bool:
    """A failed download among the label files must be reported, and other JSON passed over."""
    return text_at_start(file, 256).lstrip().startswith(("{", "["))


def for_images(images: Place, source: Place, options: SourceOptions) -> LabelFiles:
    """Those under the images' folder, or else where the layouts put them beside it, or in SRC beside its archives."""
    around_archives = [source] if images.is_in_archive and source.is_dir() else []
    if found := _best_of([images, *_places_beside(images, options.keeps("keypoints")), *around_archives], options):
        return found
    _refuse_foreign(images, options)
    raise SourceError(f"{images} has no labels of {_NAMES} in it or beside it. Name them with --labels.")


def _best_of(places: list[Place], options: SourceOptions) -> LabelFiles | None:
    first = None
    for found in filter(
        None,
        (
            in_place(place, options)
            for place in places
            if (place.is_dir() or place.is_file()) and not options.is_ignored(place)
        ),
    ):
        if found.layout in _FOR_TRAINING:
            return found
        first = first or found
    return first


def beside(images: Place, options: SourceOptions) -> LabelFiles | None:
    return _best_of(_places_beside(images), options)


def _places_beside(images: Place, wants_keypoints: bool = False) -> list[Place]:
    above, name = images.parent, images.name
    places = [above / f"{name}_labels", above / "labels" / name, above.parent / "labels" / name]
    tasks = ("person_keypoints", "instances") if wants_keypoints else ("instances", "person_keypoints")
    places += [above / "annotations" / f"{task}_{name}.json" for task in tasks]
    if name.lower() in ("images", "jpegimages"):
        places += [
            above / each
            for each in ("labels", "labelTxt", "annotations", "Annotations", "labels.json", "annotations.json")
        ]
        places += [above / "annotations.xml"]
    return places


def named(place: Place, options: SourceOptions) -> LabelFiles:
    """Those that --labels names."""
    if found := in_place(place, options):
        return found
    is_a_table = place.is_file() and (
        place.name.lower().endswith((".csv", ".tsv")) or layout_in(".csv", place.head(4096))
    )
    if is_a_table:  # reading it says what it lacks
        return LabelFiles(box_tables.CSV, place.parent, [place.name])
    _refuse_foreign(place, options)
    if place.is_dir():
        raise SourceError(f"{place} holds no label file of {_NAMES}.")
    raise SourceError(f"{place} is not a label file of {_NAMES}: it is {describe(place.head(200))}.")


def _refuse_foreign(place: Place, options: SourceOptions) -> None:
    for file in [place / path for path in _paths(place, options)[:_SNIFFED_FILES]] if place.is_dir() else [place]:
        if file.name.lower().endswith(".json") and re.search(_LABEL_STUDIO, text_at_start(file, _SNIFFED_BYTES)):
            raise SourceError(
                f"{file} is Label Studio's own JSON, which packtool does not read. Export the labels as COCO, Pascal "
                "VOC or YOLO, or pass boxes= to a packtool.Writer."
            )
