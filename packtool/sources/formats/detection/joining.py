"""Joins a detection set's annotations to its images."""

import os
import posixpath
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from packtool.amounts import counted
from packtool.arrays import Array
from packtool.errors import SourceError, printable, some
from packtool.pack.field_types import KEYPOINTS, ROTATED_BOXES
from packtool.sources.files.file_samples import FileSamples
from packtool.sources.files.listing import Files
from packtool.sources.files.text import Malformed
from packtool.sources.formats.detection import image_ids, keypoints, label_files, turned_boxes
from packtool.sources.formats.detection.annotation import Annotation, Layout, Reading
from packtool.sources.formats.detection.label_files import LabelFiles
from packtool.sources.formats.detection.shapes import NO_SHAPE, ObjectShapes
from packtool.sources.layout import matching
from packtool.sources.names import composed
from packtool.sources.options import SourceOptions
from packtool.sources.report import Report
from packtool.sources.splits import Fault, Indexed, Sample, SourceChangedError
from packtool.storage.place import MissingFileError, Place, UnreadableFileError

MASKS = "masks"  # the field, and the word of --with
KEEP_OR_DROP = {
    "If nothing is on them": ["--unlabelled", "keep"],
    "If they are only unlabelled": ["--unlabelled", "drop"],
}
_MOST_STRAYS = 3
_COPIES = "label file(s) with the same bytes as one that is used"


class Annotated(FileSamples):
    keeps_masks = keeps_turned_boxes = False
    point_count = 0  # for each object, where keypoints are kept

    def __init__(self, files: Files, annotations: dict[int, Annotation], declared: list[str], layout: Layout) -> None:
        super().__init__(files, np.array(list(annotations), np.int64))
        self.annotations = list(annotations.values())
        self.layout = layout
        written = {label for each in self.annotations for label in each.labels if isinstance(label, str)}
        names = {composed(label).strip() for label in written}
        declared = list(dict.fromkeys(composed(name).strip() for name in declared)) if names else declared
        self.classes = [*declared, *sorted(names - set(declared))] or None
        index_of = {name: index for index, name in enumerate(self.classes or ())}
        self._index_of = {label: index_of[composed(label).strip()] for label in written}
        stated = [each.image_id for each in self.annotations if each.image_id is not None]
        self._image_ids = (
            image_ids.as_stated(stated) if stated else image_ids.by_names(list(map(self.name, range(self.count))))
        )

    def split(self, faults: Sequence[Fault] = ()) -> Indexed:
        of_files = {id(each.category_ids): each.category_ids or {} for each in self.annotations}.values()
        return Indexed(
            self,
            classes=self.classes,
            is_numbered=False,
            faults=faults,
            category_ids={composed(name).strip(): id for ids in reversed(of_files) for name, id in ids.items()},
            detection=True,
            flags_mean=self.layout.flags_mean,
            boxes_are_relative=self.layout.is_relative or any(each.is_relative for each in self.annotations),
            boxes_on=self.layout.boxes_on,
        )

    def _fields(self, index: int) -> dict[str, Any]:
        each = self.annotations[index]
        labels = [self._index_of[label] if isinstance(label, str) else label for label in each.labels]
        fields = {
            "boxes": each.boxes,
            "label": np.array(labels, np.int64),
            "polygons": each.polygons,
            "flags": each.flags,
        }
        return {name: values for name, values in fields.items() if values is not None}

    def _asked_for(self, index: int) -> dict[str, Any]:
        """The fields of --with."""
        each, fields = self.annotations[index], dict[str, Any]()
        if self.keeps_masks:
            fields[MASKS] = each.shapes or ObjectShapes((NO_SHAPE,) * len(each.boxes))
        if self.point_count:
            stack = np.zeros((len(each.boxes), 0, 4)) if each.keypoints is None else each.keypoints
            fields[KEYPOINTS.usual_field] = keypoints.padded(stack, self.point_count)
        if self.keeps_turned_boxes:
            fields[ROTATED_BOXES.usual_field] = (each.turned or turned_boxes.kept(each.boxes, ())).corners
        return fields

    def stamps(self, indices: Iterable[int]) -> Iterator[str]:
        yield from super().stamps(indices := list(indices))
        for index in indices:
            yield f"{self.annotations[index].stated_size} {self._image_ids[index]!r}"
            for value in (self._fields(index) | self._asked_for(index)).values():
                yield value.stamp() if isinstance(value, ObjectShapes) else np.asarray(value).tobytes().hex()

    def load(self, index: int) -> Sample:
        sample = super().load(index)
        fields = sample.fields | self._asked_for(index)
        return Sample(sample.image, fields, self.annotations[index].stated_size, image_id=self._image_ids[index])


class Item(NamedTuple):
    """What a label file says of one image. `stamp` is the file's, from before it was read."""

    file: Place
    stamp: str | None
    content: Annotation | Fault


@dataclass
class Joined:
    """By the images' numbers: their annotations, and the label files that those came from.

    `named` has every image that a label file names, also one whose annotation is among the `faults`.
    """

    annotations: dict[int, Annotation] = field(default_factory=dict)
    files: dict[int, Place] = field(default_factory=dict)
    named: set[int] = field(default_factory=set)
    faults: list[Fault] = field(default_factory=list)

    def add(self, number: int | None, item: Item, report: Report) -> None:
        """With no `number`, the item must be a fault."""
        if item.stamp is not None:
            report.use(item.file, item.stamp)
        if number is not None:
            self.named.add(number)
        if isinstance(item.content, Fault):
            report.know(item.file)
            self.faults.append(item.content)
        elif number is not None:
            self.annotations[number], self.files[number] = item.content, item.file

    def update(self, other: "Joined") -> None:
        self.annotations |= other.annotations
        self.files |= other.files
        self.named |= other.named
        self.faults += other.faults


def read_file(
    file: Place, reference: str, layout: Layout, classes: list[str], options: SourceOptions, report: Report
) -> Iterator[Item]:
    """The classes that the file declares are added to `classes`. Only its first item has the stamp."""
    reading, stamp = Reading(file, reference, options, classes, report), None
    try:
        stamp = file.stat()[1]
        for content in layout.read(reading):
            yield Item(file, stamp, content)
            stamp = None
    except Malformed as error:
        if not layout.is_per_image:
            raise error.fatal(file) from None
        yield Item(file, stamp, reading.fault(reference, error))
    except (MissingFileError, UnreadableFileError) as error:
        if not layout.is_per_image:
            raise
        if isinstance(error, MissingFileError) and not os.path.islink(file.path):
            raise SourceChangedError(file) from None
        yield Item(file, stamp, Fault(file, "", reference, file.cause_of(error)))


def is_label_file(file: Place, layout: Layout) -> bool:
    """As against a README, a list of classes, or an empty file."""
    found = label_files.layout_of(file) if file.is_file() and file.size() else None
    return found is not None and found.name == layout.name


def join(
    found: LabelFiles,
    files: Files,
    numbers: Array,
    classes: list[str],
    options: SourceOptions,
    report: Report,
    is_partial: bool = False,
) -> Joined:
    """To these images. With `is_partial`, the label files may be those of other images too."""
    layout, joined = found.layout, Joined()
    items = [
        item
        for name in found.names
        for item in read_file(found.folder / name, name[: -len(layout.extension)], layout, classes, options, report)
    ]
    shared_files = [] if layout.is_per_image else [found.folder / name for name in found.names]
    beside = {file: _folder_within(files.root, file) for file in shared_files}
    fits = matching.match(
        len(items),
        lambda at: _references(items[at], beside.get(items[at].file)),
        files,
        numbers,
        not layout.is_relative,
    )
    if fits.loosely:
        report.note(f"{printable(found.names[0] if len(found.names) == 1 else found.folder.name)} {fits.loosely}")
    for at, item in enumerate(items):
        content, fitting = item.content, fits[at]
        if layout.is_per_image and not fitting and (is_partial or not is_label_file(item.file, layout)):
            continue
        if layout.is_per_image and len(fitting) == 1 and _is_a_copy(item.file, joined.files.get(fitting[0]), options):
            report.leave_out_file(_COPIES, item.file)
            continue
        joined.named.update(fitting)
        if isinstance(content, Annotation) and (cause := _why_refused(item, fitting, joined, files, layout)):
            item = item._replace(content=Fault(item.file, content.spot, content.references[0], cause, not fitting))
        joined.add(fitting[0] if fitting else None, item, report)
    return joined


def _is_a_copy(file: Place, earlier: Place | None, options: SourceOptions) -> bool:
    if earlier is None or earlier.size() != (size := file.size()) or size > options.max_label_bytes:
        return False
    return file.head(size) == earlier.head(size)


def without_copies(found: LabelFiles, report: Report) -> list[str]:
    """Of files for many images. Only within a folder, since the same names may mean other images in another."""
    kept: dict[str, Place] = {}
    for name in sorted(found.names, key=len):
        file = found.folder / name
        if any(each.parent == file.parent and _is_a_copy(file, each, report.options) for each in kept.values()):
            report.leave_out_file(_COPIES, file)
        else:
            kept[name] = file
    return [name for name in found.names if name in kept]


def add_backgrounds(joined: Joined, files: Files, report: Report) -> None:
    """A labelling tool writes no file for an image on which nothing was drawn, nor for one that nobody has opened."""
    homes = dict.fromkeys(posixpath.dirname(files.names[number]) for number in sorted(joined.named))
    bare, choice = [each for each in files.under(homes).tolist() if each not in joined.named], report.options.unlabelled
    text = f"{counted(len(bare), 'image')} without a label file"
    if bare and choice == "keep":
        report.read_as("labels", f"{text}, kept as backgrounds")
        joined.annotations |= dict.fromkeys(bare, Annotation((), "", np.zeros((0, 4)), []))
        joined.named.update(bare)
    elif len(bare) > _MOST_STRAYS and not choice:
        report.doubt(f"It has {text}: {some([files.names[number] for number in bare[:3]])}.", KEEP_OR_DROP)


def _folder_within(root: Place, file: Place) -> str:
    return file.parent.resolved().removeprefix(root.resolved()) if root.contains(file) else ""


def _why_refused(item: Item, fitting: list[int], joined: Joined, files: Files, layout: Layout) -> str:
    assert isinstance(item.content, Annotation)
    name = item.content.references[0 if layout.is_per_image else -1]
    if not fitting:
        return f"there is no image {printable(posixpath.basename(name) if layout.is_per_image else name)}"
    if len(fitting) > 1:
        return f"{printable(name)} could be {some([files.names[each] for each in fitting], 3)}"
    if (earlier := joined.files.get(fitting[0])) is None:
        return ""
    if earlier != item.file and not layout.is_per_image:
        raise SourceError(f"{earlier} and {item.file} both label the image {printable(name)}. Name one with --labels.")
    by_whom = f", by {printable(earlier.parent.name)}/{printable(earlier.name)}" if earlier != item.file else ""
    return f"the image {printable(name)} has been given its objects already{by_whom}"


def _references(item: Item, beside: str | None) -> list[str]:
    """What an item's image may be called, the most exact first. `beside` is the folder of a file for many images."""
    first, *others = (item.content.name,) if isinstance(item.content, Fault) else item.content.references
    if beside is not None:
        prefixes = [f"{beside}/", f"{beside}/images/", ""] if beside else [""]
        return [prefix + name for name in (first, *others) for prefix in prefixes]
    parts = first.split("/")
    mirrored = ["images" if part.lower() in ("labels", "labeltxt", "annotations") else part for part in parts[:-1]]
    tails = ("/".join(parts[at:]) for at in range(1, len(parts)))
    return list(dict.fromkeys([first, "/".join([*mirrored, parts[-1]]), *tails, *others]))
