"""From SRC to a detection set's splits. What the set declares outranks what its folders suggest."""

import collections
import itertools
import posixpath
from dataclasses import replace

from packtool.arrays import Array
from packtool.errors import SourceError, printable, some
from packtool.sources import vocabulary
from packtool.sources.files.listing import Files, listing, path_key
from packtool.sources.format import Format, Listing, Sign
from packtool.sources.formats import recordio
from packtool.sources.formats.detection import (
    box_lines,
    box_tables,
    cvat,
    joining,
    keeping,
    label_files,
    mxnet,
    splitting,
)
from packtool.sources.formats.detection.joining import Annotated
from packtool.sources.formats.detection.label_files import LabelFiles
from packtool.sources.formats.detection.yolo import config, locating, rows, sets
from packtool.sources.formats.detection.yolo.config import Config
from packtool.sources.formats.tfrecord import frames as tfrecord
from packtool.sources.options import SourceOptions, refuse_options
from packtool.sources.report import AS_IT_IS, Choices, Report, ignoring
from packtool.sources.splits import Fault, Indexed, Source, Splits
from packtool.sources.unpacking import labels_place
from packtool.sources.vocabulary import is_split, training_first
from packtool.storage.place import Place

_FOR_TABLES = ("label_column", "split_column", "box_format")


def splits(place: Place, options: SourceOptions, report: Report) -> Splits:
    found = keeping.settled(_splits(place, options, report), options, report)
    _check_for_rivals(found, report)
    return found


def _check_for_rivals(found: Splits, report: Report) -> None:
    """Label files of a second layout are only a copy, unless they label images that the first leaves bare."""
    own = [each.samples for each in found.values() if isinstance(each, Indexed) and isinstance(each.samples, Annotated)]
    if not own or report.options.labels:
        return
    files, known = own[0].files, report.known_files()
    labelled = {
        vocabulary.stem_of(files.names[number])
        for each in own
        for number, annotation in zip(each.numbers.tolist(), each.annotations, strict=True)
        if annotation.references
    }
    bare = {
        vocabulary.stem_of(files.names[number]) for number in files.under(splitting.image_folders(files)).tolist()
    } - labelled
    unused = (
        path for path in files.others if vocabulary.stem_of(path) in bare and path_key(files.root / path) not in known
    )
    for path in itertools.islice((path for path in unused if path.lower().endswith(label_files.EXTENSIONS)), 20):
        rival, used = label_files.layout_of(files.root / path), own[0].layout
        if rival and rival.is_per_image and rival.name != used.name and (files.root / path).size():
            keeps_bare = ["--unlabelled", "keep"] if used.is_relative else ["--on-error", "skip"]
            choices: Choices = {
                f"For {rival.name}": ignoring(f"*{used.extension}"),
                f"For {used.name}": [*ignoring(f"*{rival.extension}"), *keeps_bare],
            }
            if rival.extension == used.extension:
                choices = {f"For {rival.name}": ["--labels", (files.root / path).parent], **AS_IT_IS}
            report.doubt(
                f"It has labels of both {used.name} and {rival.name}, and they differ: only {printable(path)} labels "
                "its image.",
                choices,
            )
            return


def _splits(place: Place, options: SourceOptions, report: Report) -> Splits:
    name, labels = place.name.lower(), labels_place(options, report)
    yaml = None
    if not place.is_dir() and name.endswith((*label_files.EXTENSIONS, *config.EXTENSIONS)):
        place.size()
        yaml = config.adopt(config.read(place), options, report) if name.endswith(config.EXTENSIONS) else None
        if yaml and not (yaml.names or yaml.splits):
            report.note(
                f"{place} has neither names nor train, so the folders beside it decide the classes and the splits."
            )
        is_one_for_many = name.endswith((".json", ".jsonl", ".csv")) or label_files.layout_of(place) in (
            cvat.XML,
            box_lines.TEXT,
        )
        labels = labels or (place if is_one_for_many else None)
        place = place.parent.parent if place.parent.name.lower() == "annotations" else place.parent
    elif tfrecord.EXTENSION.search(name) and not place.is_dir():
        raise SourceError(f"{place} has the name of TFRecords. Use packtool convert tfrecord, which reads boxes too.")
    elif not place.is_dir() or (not labels and recordio.record_files(place, report)):
        return mxnet.splits(place, options, report)
    if labels is None or (labels.is_dir() and not is_split(labels.name)):  # one split's labels mean that split alone
        declaring = yaml or _yaml_of(place, report)
        if declaring and (found := _as_declared(declaring, None if yaml else place, labels, options, report)):
            refuse_options(options, _FOR_TABLES, "a CSV of boxes, which --labels names")
            return found
    found_files = (
        label_files.named(labels, options) if labels else label_files.for_images(place, report.source, options)
    )
    if not found_files.layout.has_columns:
        refuse_options(options, _FOR_TABLES, "a CSV of boxes, which --labels names")
    files = report.add_listing(Files(place, options))
    if not len(files.names):
        raise SourceError(f"{place} holds no image. Name the folder of images, and its labels with --labels.")
    report.read_as("layout", found_files.layout.name)
    if found_files.layout.is_per_image or (labels and labels.is_dir()):
        report.other_folders.append(found_files.folder)
    if found_files.layout is rows.TEXT:
        return sets.undeclared(found_files, yaml, files, options, report)
    return _by_label_files(found_files, files, options, report)


def _yaml_of(folder: Place, report: Report) -> Config | None:
    """That of the folder, or of the lone folder that unzipping left in it."""
    for _ in range(3):
        try:
            found = config.in_folder(folder, report)
        except config.Conflict:  # it matters only for YOLO, whose class lists will report it
            return None
        inside = listing(folder, report.options)[0]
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
        report.note(f"{yaml.file}: none of its splits is there ({some(written)}), so the folders' names decide them.")
        return None
    files = Files(located.root, options, located.tops)
    if labels:
        found = label_files.in_place(labels, options)
    else:
        found = label_files.among(files.root, [path for path in files.others if path.lower().endswith(".txt")], options)
    found = found if found and found.layout is rows.TEXT else None
    if found is None and (labels or not sets.label_paths(files, options)):
        return None
    report.add_listing(files)
    report.read_as("layout", "YOLO")
    report.other_folders += [labels] if labels else []
    return sets.declared(config.adopt(yaml, options, report), located, files, found, options, report)


def _by_label_files(found: LabelFiles, files: Files, options: SourceOptions, report: Report) -> Splits:
    groups, folders = splitting.by_split(found, options, report), splitting.image_folders(files)
    if not found.layout.is_per_image:
        groups = {split: joining.without_copies(found._replace(names=names), report) for split, names in groups.items()}
    sources, scopes = dict[str, Source](), []
    for split, names in groups.items():
        own = splitting.folders_of(split, folders)
        numbers, classes = files.under(own or folders), list[str]()
        joined = joining.join(found._replace(names=names), files, numbers, classes, options, report)
        if found.layout.is_per_image and not found.layout.lists_every_image:
            joining.add_backgrounds(joined, files, report)
        in_order = dict(sorted(joined.annotations.items())) if found.layout.is_per_image else joined.annotations
        whole = Annotated(files, in_order, classes, found.layout)
        report.know_images(files, sorted(joined.named))
        stated = splitting.as_stated(in_order, found, report) if len(groups) == 1 else {}
        for name, annotations in stated.items():
            sources[name] = Annotated(files, annotations, list(whole.classes or ()), found.layout).split()
        first = min(stated, key=training_first, default=split)
        sources[first] = replace(sources[first], faults=joined.faults) if stated else whole.split(joined.faults)
        scopes.append((first, numbers, names, bool(own) or len(groups) == 1))
        if not found.layout.is_per_image:
            report.read_as("labels", f"{some(names)} for {printable(split)}" if len(groups) > 1 else some(names))
        if found.layout is not box_tables.CSV:
            report.read_as("classes", "from the label files")
    for split, numbers, names, is_own in scopes:
        faults = _unlabelled(numbers, found._replace(names=names), is_own, files, report)
        sources[split] = replace(sources[split], faults=[*sources[split].faults, *faults])
    return sources


def _unlabelled(numbers: Array, found: LabelFiles, is_own: bool, files: Files, report: Report) -> list[Fault]:
    """Those of these images that no label file names are faults, or are left out. `is_own` says that they are one
    split's alone. A folder of which no image is labelled may be a test set, or have lost its labels."""
    is_known, homes = report.listings[files], collections.defaultdict(list)
    for number in numbers[~is_known[numbers]].tolist():
        homes[posixpath.dirname(files.names[number])].append(number)
    by_whom = (
        f"{printable(found.names[0])} does not list" if len(found.names) == 1 and is_own else "no label file lists"
    )
    faults, is_chosen = [], bool(report.options.labels) or not report.source.is_dir()
    for home, bare in homes.items():
        is_apart = len(bare) == len(files.folders[home]) and not report.options.is_literal
        if found.layout.lists_every_image and is_own and not is_apart:
            report.know_images(files, bare)
            faults += [
                Fault(files.root / files.names[each], "", files.names[each], "the image has no label", True)
                for each in bare
            ]
        elif vocabulary.holds_masks(home) and is_apart:
            report.leave_out_images("mask(s)", files, bare)
        else:
            leave_out = report.leave_unplaced if is_apart and not is_chosen else report.leave_out_images
            leave_out(f"image(s) that {by_whom}", files, bare, "If they are samples, label them.")
    return faults


def _are_named_after_images(labels: LabelFiles, images: list[str]) -> bool:
    """An empty caption looks like YOLO's file for an image without objects, so one of them must have a box."""
    stems = {stem for name in map(posixpath.basename, images) for stem in (name, posixpath.splitext(name)[0])}
    own = (labels.folder / path for path in labels.names if vocabulary.stem_of(path) in stems)
    first = next((file for file in own if file.head(64).strip()), None)
    return first is not None and label_files.layout_of(first) is not None


def _recognise(listing: Listing) -> Sign | None:
    options, folder = listing.options, listing.folder
    if (records := recordio.recognise(listing)) and mxnet.has_boxes(folder / records.text, options):
        return Sign(records.text, is_sure=True, is_own=not listing.images)
    if listing.is_one_file:
        name = listing.others[0].lower()
        is_labels = name.endswith(label_files.EXTENSIONS) and (
            layout := label_files.layout_of(folder / listing.others[0])
        )
        return (
            Sign(listing.others[0], is_sure=True)
            if name.endswith(config.EXTENSIONS) or (is_labels and layout and not layout.is_per_image)
            else None
        )
    if not listing.images or options.masks:
        return None
    if options.labels:
        labels = label_files.in_place(labels_place(options, listing.report) or folder, options)
        return Sign(labels.layout.name, is_sure=True) if labels else None
    labels = label_files.among(folder, listing.others, options) or label_files.beside(folder, options)
    if not labels and listing.around:
        labels = label_files.among(listing.around.folder, listing.around.others, options)
    if not labels or (labels.layout.is_relative and not _are_named_after_images(labels, listing.images)):
        return None
    is_declared = any(path.lower().endswith(config.EXTENSIONS) for path in listing.others)
    stems = set(map(vocabulary.stem_of, labels.names))
    homes = {posixpath.dirname(path) for path in listing.images if vocabulary.stem_of(path) in stems}
    is_declared |= any(posixpath.basename(home).lower() in splitting.IMAGE_FOLDERS for home in homes)
    is_declared |= not labels.layout.is_per_image and not labels.layout.has_columns  # class folders may have such
    return Sign(
        f"{labels.layout.name}: {labels.names[len(labels.names) // 2]}",
        is_sure=is_declared or not listing.has_class_folders,
    )


FORMAT = Format(_recognise, splits)
