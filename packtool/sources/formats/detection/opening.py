"""From SRC to a detection set's splits. What the set declares outranks what its folders suggest."""

import numpy as np

from packtool.errors import SourceError, printable, some, warn
from packtool.sources.archives.opening import labels_place
from packtool.sources.files.listing import Files, listing
from packtool.sources.formats import recordio
from packtool.sources.formats.detection import box_tables, cvat, joining, keeping, recognise, splitting
from packtool.sources.formats.detection.joining import Annotated
from packtool.sources.formats.detection.mxnet import DetectionRecords
from packtool.sources.formats.detection.recognise import LabelFiles
from packtool.sources.formats.detection.yolo import config, locating, rows, sets
from packtool.sources.formats.detection.yolo.config import Config
from packtool.sources.formats.tfrecord import frames as tfrecord
from packtool.sources.names import is_split, training_first
from packtool.sources.options import SourceOptions, refuse_options
from packtool.sources.report import Report
from packtool.sources.splits import Fault, Splits
from packtool.sources.tables.labels import warn_of_odd_classes
from packtool.storage.place import Place

_FOR_TABLES = ("label_column", "split_column", "box_format")


def splits(place: Place, options: SourceOptions, report: Report) -> Splits:
    found = _splits(place, options, report)
    keeping.settle(found, options, report)
    return found


def _splits(place: Place, options: SourceOptions, report: Report) -> Splits:
    name, labels = place.name.lower(), labels_place(options, report)
    yaml = None
    if not place.is_dir() and name.endswith((*recognise.EXTENSIONS, *config.EXTENSIONS)):
        place.size()
        yaml = config.adopt(config.read(place), options, report) if name.endswith(config.EXTENSIONS) else None
        if yaml and not (yaml.names or yaml.splits):
            warn(f"{place} has neither names nor train, so the folders beside it decide the classes and the splits.")
        is_one_for_many = name.endswith((".json", ".csv")) or recognise.layout_of(place) is cvat.XML
        labels = labels or (place if is_one_for_many else None)
        place = place.parent.parent if place.parent.name.lower() == "annotations" else place.parent
    elif tfrecord.EXTENSION.search(name) and not place.is_dir():
        raise SourceError(f"{place} has the name of TFRecords. Use packtool convert tfrecord, which reads boxes too.")
    elif not place.is_dir() or (not labels and recordio.record_files(place)):
        return recordio.splits(place, options, report, DetectionRecords)
    if labels is None or (labels.is_dir() and not is_split(labels.name)):  # one split's labels mean that split alone
        declaring = yaml or _yaml_of(place)
        if declaring and (found := _as_declared(declaring, None if yaml else place, labels, options, report)):
            refuse_options(options, _FOR_TABLES, "a CSV of boxes, which --labels names")
            return found
    wants_keypoints = options.keeps("keypoints")
    label_files = recognise.named(labels) if labels else recognise.for_images(place, report.source, wants_keypoints)
    if label_files.layout is not box_tables.CSV:
        refuse_options(options, _FOR_TABLES, "a CSV of boxes, which --labels names")
    files = report.add_listing(Files(place, options))
    if not len(files.names):
        raise SourceError(f"{place} holds no image. Name the folder of images, and its labels with --labels.")
    report.guess("layout", label_files.layout.name)
    if label_files.layout.is_per_image or (labels and labels.is_dir()):
        report.other_folders.append(label_files.folder)
    if label_files.layout is rows.TEXT:
        return sets.undeclared(label_files, yaml, files, options, report)
    return _by_label_files(label_files, files, options, report)


def _yaml_of(folder: Place) -> Config | None:
    """That of the folder, or of the lone folder that unzipping left in it."""
    for _ in range(3):
        try:
            found = config.in_folder(folder)
        except config.Conflict:  # it matters only for YOLO, whose class lists will report it
            return None
        inside = listing(folder)[0]
        if found or len(inside) != 1:
            return found
        folder = folder / inside[0]
    return None


def _as_declared(
    yaml: Config, boundary: Place | None, labels: Place | None, options: SourceOptions, report: Report
) -> Splits | None:
    """None if the YAML file's splits are not there, or have no YOLO labels. Then the folders decide."""
    if not yaml.splits:
        return None
    located = locating.locate(yaml, boundary, options.max_label_bytes, report)
    if located is None:
        written = [entry for entries in yaml.splits.values() for entry in entries]
        warn(f"{yaml.file}: none of its splits is there ({some(written)}), so the folders' names decide them.")
        return None
    files = Files(located.root, options, located.tops)
    if labels:
        found = recognise.in_place(labels)
    else:
        found = recognise.among(files.root, [path for path in files.others if path.lower().endswith(".txt")])
    found = found if found and found.layout is rows.TEXT else None
    if found is None and (labels or not sets.label_paths(files)):
        return None
    report.add_listing(files)
    report.guess("layout", "YOLO")
    report.other_folders += [labels] if labels else []
    return sets.declared(config.adopt(yaml, options, report), located, files, found, options, report)


def _by_label_files(found: LabelFiles, files: Files, options: SourceOptions, report: Report) -> Splits:
    groups, folders = splitting.by_split(found, options, report), splitting.image_folders(files)
    sources: Splits = {}
    scopes = []
    for split, names in groups.items():
        own = splitting.folders_of(split, folders)
        numbers, classes = files.under(own or folders), list[str]()
        joined = joining.join(found._replace(names=names), files, numbers, classes, options, report)
        in_order = dict(sorted(joined.annotations.items())) if found.layout.is_per_image else joined.annotations
        source = Annotated(files, in_order, classes, found.layout)
        source.faults = joined.faults
        warn_of_odd_classes(() if source.classes == classes else source.classes or (), found.folder)
        report.know_images(files, sorted(joined.named))
        stated = splitting.as_stated(in_order, found, report) if len(groups) == 1 else {}
        for name, own_annotations in stated.items():
            sources[name] = Annotated(files, own_annotations, list(source.classes or ()), found.layout)
        if stated:
            sources[min(stated, key=training_first)].faults = source.faults
        else:
            sources[split] = source
        scopes.append((source, numbers, names, bool(own) or len(groups) == 1))
        if not found.layout.is_per_image:
            report.guess("labels", f"{some(names)} for {printable(split)}" if len(groups) > 1 else some(names))
        if found.layout is not box_tables.CSV:
            report.guess("classes", "from the label files")
        if not source.boxes_are_relative:
            _warn_if_relative(joined, found)
    for source, numbers, names, is_own in scopes:
        bare = numbers[~report.listings[files][numbers]]
        if found.layout.lists_every_image and is_own:
            report.know_images(files, bare)
            paths = (files.names[number] for number in bare.tolist())
            source.faults = [
                *source.faults,
                *(Fault(files.root / path, "", path, "the image has no label", True) for path in paths),
            ]
        else:
            by_whom = f"{printable(names[0])} does not list" if len(names) == 1 and is_own else "no label file lists"
            report.leave_out_images(f"image(s) that {by_whom}", files, bare, "If they are samples, label them.")
    return sources


def _warn_if_relative(joined: joining.Joined, found: LabelFiles) -> None:
    reach = max((np.abs(each.boxes).max(initial=0) for each in joined.annotations.values()), default=0)
    if 0 < reach <= 2:
        warn(
            f"{found.folder}: no box reaches past 2 pixels, so its numbers seem to be in 0..1. {found.layout.name} has "
            "pixels, and they are stored as such. Multiply them by the images' sizes."
        )
