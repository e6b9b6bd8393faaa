"""Joins a detection set's annotations to its images, split by split."""

import posixpath
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from packtool.errors import SourceError, StorageError, counted, printable, some, warn
from packtool.pack.place import Place, place_of
from packtool.sources import matching, recordio
from packtool.sources.base import Fault, Sample, Splits
from packtool.sources.detection import recognise, yolo
from packtool.sources.detection.annotation import Annotation, Reading
from packtool.sources.detection.mxnet import DetectionRecords
from packtool.sources.detection.recognise import LabelFiles
from packtool.sources.detection.splitting import by_split
from packtool.sources.files import Files, FileSource
from packtool.sources.names import composed, is_split, split_in
from packtool.sources.options import SourceOptions
from packtool.sources.text import Malformed

_IMAGE_FOLDERS = {"images", "jpegimages"}


class Annotated(FileSource):
    detection = True

    def __init__(self, files: Files, annotations: dict[int, Annotation], declared: list[str]) -> None:
        super().__init__(files, np.array(list(annotations), np.int64))
        self._annotations = list(annotations.values())
        names = {
            composed(label).strip() for each in self._annotations for label in each.labels if isinstance(label, str)
        }
        declared = list(dict.fromkeys(composed(name).strip() for name in declared)) if names else declared
        self.classes = [*declared, *sorted(names - set(declared))] or None
        self._index_of = {name: index for index, name in enumerate(self.classes or ())}

    def _fields(self, index: int) -> dict[str, Any]:
        each = self._annotations[index]
        labels = [self._index_of[composed(label).strip()] if isinstance(label, str) else label for label in each.labels]
        fields = {
            "boxes": each.boxes,
            "label": np.array(labels, np.int64),
            "polygons": each.polygons,
            "flags": each.flags,
        }
        return {name: values for name, values in fields.items() if values is not None}

    def stamps(self, indices: Iterable[int]) -> Iterator[str]:
        for index in indices:
            yield from (*super().stamps([index]), str(self._annotations[index].stated_size))

    def load(self, index: int) -> Sample:
        return super().load(index)._replace(stated_size=self._annotations[index].stated_size)


def splits(place: Place, options: SourceOptions) -> Splits:
    name, labels = place.name.lower(), place_of(options.labels) if options.labels else None
    named = [place] if name.endswith((".yaml", ".yml")) else []
    if not place.is_dir() and name.endswith((*recognise.EXTENSIONS, ".yaml", ".yml")):
        place.size()
        labels = labels or (place if name.endswith(".json") else None)
        place = place.parent.parent if place.parent.name.lower() == "annotations" else place.parent
    elif not place.is_dir() or (not labels and recordio.record_files(place)):
        return recordio.splits(place, options, DetectionRecords)
    found = recognise.in_place(labels) if labels else recognise.for_images(place)
    if found is None:
        raise SourceError(f"{labels} holds no label file of COCO, Pascal VOC, YOLO, docTR or FUNSD.")
    files = Files(place, options)
    folders = [path for path, span in files.folders.items() if span]
    folders = [path for path in folders if _IMAGE_FOLDERS & set(path.lower().split("/"))] or folders  # and no masks
    if not folders:
        raise SourceError(f"{place} holds no image. Name the folder of images, and its labels with --labels.")
    declared = yolo.class_names(named, _around(found, place)) if found.layout is yolo.TEXT else []
    groups = by_split(found)
    sources: Splits = {}
    unused = set(folders)
    for split, names in groups.items():
        own = [path for path in folders if split and split_in(path)[:3] == split[:3]]
        unused -= set(own or folders)
        is_shared = not own and len(groups) > 1
        sources[split] = _join(found._replace(names=names), files, own or folders, is_shared, declared, options)
    if unused:
        warn(f"{place}: no label file is for the images in {some(sorted(unused))}, so they are left out.")
    return sources


def _around(found: LabelFiles, images: Place) -> list[Place]:
    """Where YOLO's list of classes may be."""
    labels = found.folder
    near = [images, labels, labels / "labels", (labels / found.names[-1]).parent]
    if not images.contains(labels):
        near += [labels.parent, *([labels.parent.parent] if labels.parent.name == "labels" else [])]
    near += [images.parent] * is_split(images.name)
    return [folder for folder in near if folder.is_dir()]


def _read(found: LabelFiles, declared: list[str], limit_bytes: int) -> Iterator[tuple[Place, Annotation | Fault]]:
    for name in found.names:
        stem = name[: -len(found.layout.extension)]
        reading = Reading(found.folder / name, stem, limit_bytes, declared)
        try:
            for item in found.layout.read(reading):
                yield reading.file, item
        except Malformed as error:
            if not found.layout.is_per_image:
                raise error.fatal(reading.file) from None
            yield reading.file, reading.fault(stem, error)
        except StorageError as error:
            if not found.layout.is_per_image or reading.file.is_remote:
                raise
            yield reading.file, Fault(reading.file, "", stem, reading.file.cause_of(error))


def _join(
    found: LabelFiles, files: Files, folders: list[str], is_shared: bool, declared: list[str], options: SourceOptions
) -> Annotated:
    """With `is_shared`, other splits have images in these folders too."""
    layout, declared, numbers = found.layout, list(declared), files.under(folders).tolist()
    items = list(_read(found, declared, options.max_label_bytes))
    choices = [_references(item, file, files.root, layout.is_per_image) for file, item in items]
    fits = matching.match((reference for each in choices for reference in each), files, numbers)
    annotations: dict[int, Annotation] = {}
    faults, refused = [], set()
    for (file, item), references in zip(items, choices, strict=True):
        fitting = next((fits[each] for each in references if len(fits.get(each, ())) == 1), None)
        fitting = fitting or next((fits[each] for each in references if each in fits), [])
        name = item.name if isinstance(item, Fault) else item.references[0]
        if layout.is_per_image and not fitting and (not file.size() or recognise.layout_of(file) is not layout):
            continue  # a README, or a list of classes
        if isinstance(item, Fault):
            faults.append(item)
        elif len(fitting) == 1 and fitting[0] not in annotations:
            annotations[fitting[0]] = item
        elif len(fitting) == 1:
            faults.append(
                Fault(file, item.spot, name, f"the image {printable(name)} has been given its objects already")
            )
        else:
            doubt = f"{printable(name)} could be {some([files.names[each] for each in fitting], 3)}"
            shown = printable(posixpath.basename(name) if layout.is_per_image else name)
            faults.append(Fault(file, item.spot, name, doubt if fitting else f"there is no image {shown}"))
        refused.update(fitting)
    bare = [files.names[number] for number in numbers if number not in refused and not is_shared]
    if bare and not layout.lists_every_image:
        warn(f"{found.folder / found.names[0]} does not list {counted(len(bare), 'image')}, left out: {some(bare, 3)}.")
    elif bare:
        cause = "the image has no label" + " (an empty .txt file would say that it has no objects)" * (
            layout is yolo.TEXT
        )
        faults += [Fault(files.root / name, "", name, cause) for name in bare]
    source = Annotated(files, dict(sorted(annotations.items())) if layout.is_per_image else annotations, declared)
    source.faults, source.boxes_on, source.boxes_are_relative = faults, layout.boxes_on, layout.is_relative
    source.is_numbered = layout is yolo.TEXT
    return source


def _references(item: Annotation | Fault, file: Place, root: Place, is_per_image: bool) -> list[str]:
    """What an annotation's image may be called, the most exact first."""
    first, *others = (item.name,) if isinstance(item, Fault) else item.references
    if not is_per_image:
        beside = file.parent.resolved().removeprefix(root.resolved()) if root.contains(file) else ""
        return [f"{beside}/{first}", f"{beside}/images/{first}", first] if beside else [first]
    parts = first.split("/")
    mirrored = ["images" if part.lower() in ("labels", "annotations") else part for part in parts[:-1]]
    return list(
        dict.fromkeys(
            [first, "/".join([*mirrored, parts[-1]]), *("/".join(parts[at:]) for at in range(1, len(parts))), *others]
        )
    )
