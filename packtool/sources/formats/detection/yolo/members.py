"""Which images each split of a YOLO set has, by its data.yaml or by lists such as train.txt."""

import itertools
import posixpath

import numpy as np

from packtool.amounts import counted
from packtool.arrays import Array
from packtool.errors import printable, some
from packtool.sources.files.listing import Files, listing
from packtool.sources.formats.detection.yolo.config import Config
from packtool.sources.formats.detection.yolo.locating import ImageList, Located, read_list
from packtool.sources.layout import matching
from packtool.sources.report import Report
from packtool.sources.splits import Fault
from packtool.sources.vocabulary import is_same_split, split_in

Members = dict[str, Array]  # the sorted numbers of each split's images
_LISTS = {
    "train": ("train", "training"), "val": ("val", "valid", "validation"), "test": ("test", "testing"),
    "trainval": ("trainval",),
}  # fmt: skip


def _listed(images: ImageList, files: Files, faults: list[Fault]) -> Array:
    fits = matching.match(len(images.paths), lambda at: [images.paths[at][1]], files, files.tree(""), is_loose=True)
    for at in np.flatnonzero(fits.numbers < 0).tolist():
        line, path = images.paths[at]
        doubt = f"{printable(path)} could be {some([files.names[each] for each in fits[at]], 3)}"
        name = posixpath.basename(path.replace("\\", "/"))
        faults.append(
            Fault(
                images.file,
                f"line {line:,}",
                name,
                doubt if fits[at] else f"there is no image {printable(name)}",
                not fits[at],
            )
        )
    numbers: Array = fits.numbers[fits.numbers >= 0]
    return numbers


def by_config(config: Config, located: Located, files: Files, faults: list[Fault], report: Report) -> Members:
    """A listed image that is missing is added to `faults`."""
    members = {}
    for split, parts in located.splits.items():
        found = [_listed(each, files, faults) if isinstance(each, ImageList) else files.tree(each) for each in parts]
        members[split] = np.unique(np.concatenate([np.zeros(0, np.int64), *found]))
        if len(members[split]):
            shown = [each.file.name if isinstance(each, ImageList) else each or "." for each in parts]
            report.read_as("splits", f"{split} is {some(shown)}, as {printable(config.file.name)} says")
    undeclared = np.setdiff1d(files.tree(""), np.concatenate(list(members.values())))
    for split in [split for split, numbers in members.items() if not len(numbers)]:
        paths = [path for path, span in files.folders.items() if span and is_same_split(path, split)]
        members[split] = np.intersect1d(files.under(paths), undeclared)
        cause = f"{printable(config.file.name)} has {some(config.splits[split])} as {split}, and no image is there."
        (report.note if len(members[split]) or (split == "test" and config.is_roboflows) else report.lacks)(
            cause + (f" {some(paths)} is taken for it." if len(members[split]) else "")
        )
    return _tidied(members, files, report)


def by_lists(files: Files, limit_bytes: int, report: Report) -> Members:
    """Darknet keeps them at the top. Tools leave old ones behind, so a missing image is only noted."""
    members: Members = {}
    for name in listing(files.root, report.options)[1]:
        stem, extension = posixpath.splitext(name.lower())
        split = next((split for split, stems in _LISTS.items() if stem.removeprefix("autosplit_") in stems), None)
        if split is None or extension != ".txt":
            continue
        file, faults = files.root / name, list[Fault]()
        stamp = file.stat()[1]
        numbers = _listed(ImageList(file, read_list(file, limit_bytes)), files, faults)
        if len(numbers):
            report.use(file, stamp)
            report.read_as("splits", f"{split} is {printable(name)}")
            members[split] = np.union1d(members.get(split, numbers), numbers)
            missing = [fault.name for fault in faults]
            report.leave_out(
                f"line(s) of {printable(name)} that name no one image",
                missing,
                "Put those images back, or mend the list.",
            )
    if "trainval" in members:
        members.setdefault("train", np.setdiff1d(members["trainval"], members.get("val", [])))
        del members["trainval"]
    return _tidied(members, files, report)


def _tidied(members: Members, files: Files, report: Report) -> Members:
    """Ultralytics demands a val split, so sets without one name their training images twice."""
    kept = {split: numbers for split, numbers in members.items() if len(numbers)}
    report.has_declared_splits |= len(kept) > 1
    for one, other in itertools.combinations(sorted(kept, key=lambda split: (split != "train", split != "val")), 2):
        if one not in kept or other not in kept:
            continue
        shared = np.intersect1d(kept[one], kept[other])
        if one == "train" and len(shared) == len(kept[one]) == len(kept[other]):
            report.read_as("splits", f"{other} has the same images as {one}, so it gets no pack of its own")
            del kept[other]
        elif len(shared):
            report.note(
                f"{files.root}: {one} and {other} share {counted(len(shared), 'image')}, and both packs have them."
            )
    return {_name(split, numbers, files): numbers for split, numbers in kept.items()}


def _name(split: str, numbers: Array, files: Files) -> str:
    """A split that lies in valid/ keeps that spelling."""
    words = {split_in(posixpath.dirname(files.names[number])) for number in numbers.tolist()}
    return words.pop() if len(words) == 1 and is_same_split(split, *words) else split
