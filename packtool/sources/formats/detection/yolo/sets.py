"""A whole YOLO set. An image without a label file is a background: it has no objects."""

import posixpath
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from packtool.amounts import counted
from packtool.arrays import Array
from packtool.errors import SourceError, printable, some
from packtool.sources.files.listing import Files, listing, path_key
from packtool.sources.files.text import listed_classes, repeated
from packtool.sources.formats.detection import joining, splitting
from packtool.sources.formats.detection.annotation import Annotation
from packtool.sources.formats.detection.joining import Annotated, Joined
from packtool.sources.formats.detection.label_files import LabelFiles
from packtool.sources.formats.detection.yolo import members, rows
from packtool.sources.formats.detection.yolo.class_lists import ClassLists
from packtool.sources.formats.detection.yolo.config import Config
from packtool.sources.formats.detection.yolo.locating import Located
from packtool.sources.formats.detection.yolo.members import Members
from packtool.sources.names import composed
from packtool.sources.options import SourceOptions
from packtool.sources.report import Report
from packtool.sources.splits import Fault, Splits, with_faults
from packtool.sources.vocabulary import is_same_split, is_unscored
from packtool.storage.place import Place

_BACKGROUND = Annotation((), "", np.zeros((0, 4)), [])


def label_paths(files: Files, options: SourceOptions) -> dict[int, Place]:
    """Where Ultralytics looks for each image's labels, if a file is there: in labels/ for images/, or beside it."""
    found = {}
    for path, span in files.folders.items():
        folder = (files.root / path).absolute()
        before, is_in_images, after = (folder.path + "/").rpartition("/images/")
        mirrored = [folder.with_path(f"{before}/labels/{after}".rstrip("/"))] if is_in_images else []
        for each in [folder, *mirrored] if span else ():
            names = set(listing(each, options)[1]) if each.is_dir() else set()
            wanted = {
                number: posixpath.splitext(posixpath.basename(files.names[number]))[0] + ".txt" for number in span
            }
            # Windows and macOS ignore letter case and how an accent is spelled, so a set from there may mix them.
            alike = {composed(name).casefold(): name for name in sorted(names - set(wanted.values()))}
            for number, name in wanted.items():
                if own := name if name in names else alike.get(composed(name).casefold()):
                    found[number] = each / own
    return found


def declared(
    config: Config, located: Located, files: Files, found: LabelFiles | None, options: SourceOptions, report: Report
) -> Splits:
    """The splits of a data.yaml. `found` has the set's YOLO files, for a split whose labels lie in an unusual place."""
    result = Joined()
    by_split = members.by_config(config, located, files, result.faults, report)
    paths = {} if options.labels else label_paths(files, options)
    wanted = np.unique(np.concatenate([np.zeros(0, np.int64), *by_split.values()])).tolist()
    own = {number: paths[number] for number in wanted if number in paths}
    every = [*own.values(), *(found.folder / name for name in found.names)] if found else list(own.values())
    layout = rows.layout_for(every, config, options, report)
    if twice := repeated(file.path for file in own.values()):
        report.note(
            f"Images that differ only in their extension share the labels of {some(twice, 3)}, as in Ultralytics."
        )
    for number, file in own.items():
        for item in joining.read_file(file, files.names[number], layout, [], options, report):
            result.add(number, item, report)
    bare = {split: numbers for split, numbers in by_split.items() if not own.keys() & set(numbers.tolist())}
    if found and bare:
        taken = set(map(path_key, paths.values()))
        names = [name for name in found.names if path_key(found.folder / name) not in taken]
        result.update(_from_elsewhere(found._replace(layout=layout, names=names), bare, files, options, report))
    if not result.named:
        raise SourceError(
            f"{config.file}: no image of its splits has a YOLO label file. Name their folder with --labels."
        )
    _leave_out_the_rest(config, files, paths, own, wanted, report)
    lists = ClassLists(files.root, found.folder if found else files.root, config, options, report)
    return _sources(by_split, result, files, lists, options, report)


def _from_elsewhere(found: LabelFiles, bare: Members, files: Files, options: SourceOptions, report: Report) -> Joined:
    """Labels for splits that have none where Ultralytics looks. A label file in no split's folder may be for any."""
    result = Joined()
    for word, names in splitting.by_folders(found, report).items():
        fitting = [
            numbers
            for split, numbers in bare.items()
            if not word or is_same_split(word, split) or is_same_split(word, posixpath.dirname(files.names[numbers[0]]))
        ]
        if fitting:
            numbers = np.unique(np.concatenate(fitting))
            result.update(
                joining.join(found._replace(names=names), files, numbers, [], options, report, is_partial=True)
            )
    return result


def _leave_out_the_rest(
    config: Config, files: Files, paths: dict[int, Place], own: dict[int, Place], wanted: list[int], report: Report
) -> None:
    rest = np.setdiff1d(files.tree(""), wanted)
    remedy = "If they are samples, add their folder to a split there."
    report.leave_out_images(f"image(s) in no split of {printable(config.file.name)}", files, rest, remedy)
    for number in sorted(paths.keys() - own.keys()):
        report.leave_out_file("label file(s) of those images", paths[number])
    taken = set(paths.values())
    for folder in dict.fromkeys(file.parent for file in own.values()):
        for file in (folder / name for name in listing(folder, report.options)[1] if name.endswith(".txt")):
            if file not in taken and joining.is_label_file(file, rows.TEXT):
                report.leave_out_file(
                    "label file(s) without an image", file, "If those images are lost, put them back."
                )


def undeclared(
    found: LabelFiles, config: Config | None, files: Files, options: SourceOptions, report: Report
) -> Splits:
    """The splits of lists such as train.txt, or else of folders."""
    lists = ClassLists(files.root, found.folder, config, options, report)
    config = lists.config_for((found.folder / found.names[-1]).parent)
    found = found._replace(
        layout=rows.layout_for((found.folder / name for name in found.names), config, options, report)
    )
    groups, folders = splitting.by_folders(found, report), splitting.image_folders(files)
    result, by_folders = Joined(), {}
    for split, names in groups.items():
        numbers = files.under(splitting.folders_of(split, folders) or folders)
        joined = joining.join(found._replace(names=names), files, numbers, [], options, report)
        by_folders[split] = np.array(sorted(joined.named), np.int64)
        result.update(joined)
    by_lists = members.by_lists(files, options.max_label_bytes, report)
    listed = np.concatenate([np.zeros(0, np.int64), *by_lists.values()])
    by_split, has_lists = dict(by_lists), bool(by_lists)
    for split, labelled in by_folders.items():
        is_shared = len(groups) > 1 and not splitting.folders_of(split, folders)
        rest = np.setdiff1d(labelled if is_shared or has_lists else _with_neighbours(labelled, files), listed)
        if len(rest) or not has_lists:
            is_listed = any(is_same_split(split, each) for each in by_lists)
            name = "other" if is_listed or (by_lists and not split) else split
            by_split[name] = np.union1d(by_split.get(name, rest), rest)
            if has_lists:
                report.note(
                    f"{files.root}: no list names {counted(len(rest), 'labelled image')}. They go to the split {name}."
                )
    return _sources(by_split, result, files, lists, options, report)


def _with_neighbours(numbers: Array, files: Files) -> Array:
    """Every image in the folders of these."""
    return files.under(dict.fromkeys(posixpath.dirname(files.names[number]) for number in numbers.tolist()))


def _sources(
    by_split: Members, result: Joined, files: Files, lists: ClassLists, options: SourceOptions, report: Report,
) -> Splits:  # fmt: skip
    sources = {}
    for split, numbers in by_split.items():
        if (
            not (kept := _with_its_backgrounds(split, numbers, result, files, report))
            and len(by_split) > 1
            and not result.named & {*numbers.tolist()}
        ):
            continue
        annotations = {number: result.annotations.get(number, _BACKGROUND) for number in kept}
        folders = {number: result.files[number].parent for number in kept if number in result.annotations}
        names = {folder: lists.names_for(folder) for folder in dict.fromkeys(folders.values())}
        if len(set(names.values())) > 1:  # each label is known by its name in its own folder's list
            for number, folder in folders.items():
                annotations[number] = _with_names(annotations[number], names[folder], result.files[number])
        classes = _joined(names.values()) if names else list(lists.names_for(files.root))
        is_numbered, source = len(set(names.values())) <= 1, Annotated(files, annotations, classes, rows.TEXT).split()
        sources[split] = replace(
            source, is_numbered=is_numbered, category_ids=_numbers_of(classes, options) if is_numbered else {}
        )
    lists.report_the_rest()
    report.know_images(files, sorted(result.named))
    if not sources:
        raise SourceError(f"{files.root} has no image in any split.")
    return with_faults(sources, result.faults)


def _numbers_of(classes: list[str], options: SourceOptions) -> dict[str, int]:
    """They outlast another order. Where --classes gives the numbers other names, the labels are those numbers."""
    is_renamed = options.classes is not None and not set(classes) <= set(listed_classes(options))
    return {} if is_renamed or repeated(classes) else {name: number for number, name in enumerate(classes)}


def _joined(lists: Iterable[tuple[str, ...]]) -> list[str]:
    first, *others = dict.fromkeys(lists)
    return [*first, *dict.fromkeys(name for names in others for name in names if name not in first)]


def _with_names(annotation: Annotation, names: tuple[str, ...], file: Place) -> Annotation:
    if (top := max(annotation.labels, default=-1)) >= len(names):
        cause = f"it has the class {top}, and its folder's own list names {counted(len(names), 'class')}"
        raise Fault(file, "", file.name, cause).fatal()
    return annotation._replace(labels=[names[label] for label in annotation.labels])


def _with_its_backgrounds(split: str, numbers: Array, result: Joined, files: Files, report: Report) -> list[int]:
    """A split's samples. Where most have no label file, they may be unlabelled and not empty."""
    kept = [number for number in numbers.tolist() if number in result.annotations or number not in result.named]
    bare, choice = [number for number in kept if number not in result.named], report.options.unlabelled
    text = f"{len(bare):,} of {counted(len(kept), f'{split} image'.strip())} without a label file"
    is_unlabelled_test = len(bare) == len(kept) and is_unscored(split) and not report.options.is_literal
    if choice == "drop" or (is_unlabelled_test and not choice):
        report.leave_out_images("image(s) without a label file", files, bare)
        return [number for number in kept if number in result.named]
    if bare:
        report.read_as("labels", f"{text}, kept as backgrounds")
    if 2 * len(bare) > len(kept) and not choice:
        report.doubt(f"It has {text}: {some([files.names[number] for number in bare[:3]])}.", joining.KEEP_OR_DROP)
    return kept
