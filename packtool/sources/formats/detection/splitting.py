"""Which of a detection set's label files, and which folders of images, belong to which split."""

import collections
import posixpath
import re

from packtool.errors import SourceError, some
from packtool.sources.files.listing import Files
from packtool.sources.formats.detection import joining, voc
from packtool.sources.formats.detection.annotation import Annotation
from packtool.sources.formats.detection.label_files import LabelFiles
from packtool.sources.layout.voc_lists import read_lists
from packtool.sources.options import SourceOptions
from packtool.sources.report import Report
from packtool.sources.vocabulary import (
    MOST_SPLITS,
    REST,
    SPLIT_NAME,
    holds_illustrations,
    holds_masks,
    is_same_split,
    is_unscored,
    splits_of,
    stem_of,
    training_first,
)
from packtool.storage.place import Place

IMAGE_FOLDERS = {"images", "jpegimages"}
# What COCO publishes beside its instances.
_OTHER_TASKS = re.compile(r"(?:captions|person_keypoints|stuff|panoptic|image_info)_")


def image_folders(files: Files) -> list[str]:
    """Where some are called images, the others hold masks or the like, unless those few are strays themselves."""
    folders = [path for path, span in files.folders.items() if span]
    named = [path for path in folders if IMAGE_FOLDERS & set(path.lower().split("/"))]
    others = [path for path in folders if not (holds_masks(path) or holds_illustrations(path) or is_unscored(path))]
    are_enough = 3 * len(files.under(named)) > len(files.under({*others} - {*named}))
    return named if named and (are_enough or "jpegimages" in named[0].lower()) else folders


def folders_of(split: str, folders: list[str]) -> list[str]:
    return [path for path, own in splits_of(folders, loosely=True).items() if is_same_split(split, own)]


def by_split(found: LabelFiles, options: SourceOptions, report: Report) -> dict[str, list[str]]:
    if not found.layout.is_per_image:
        return _by_names(found, options.keeps("keypoints"), report)
    groups = by_folders(found, report)
    return _by_voc_lists(found, report) if found.layout is voc.XML and "" in groups else groups


def as_stated(
    annotations: dict[int, Annotation], found: LabelFiles, report: Report
) -> dict[str, dict[int, Annotation]]:
    """The splits that one label file gives its images, if it gives several."""
    groups: dict[str, dict[int, Annotation]] = collections.defaultdict(dict)
    for number, annotation in annotations.items():
        groups[annotation.split.lower()][number] = annotation
    if len(groups) < 2:
        return {}
    for split in (split for split in groups if not SPLIT_NAME.fullmatch(split) or len(groups) > MOST_SPLITS):
        spot = next(iter(groups[split].values())).spot
        raise SourceError(
            f"{found.folder / found.names[0]}, {spot}: its split is {split[:40]!r}, which can't name a folder."
        )
    report.read_as("splits", f"{some(sorted(groups, key=training_first))}, as the labels say")
    report.has_declared_splits = True
    return groups


def by_folders(found: LabelFiles, report: Report) -> dict[str, list[str]]:
    """For a layout with a file for each image. A few label files outside the splits' folders are strays."""
    groups, split_of = (
        collections.defaultdict(list),
        splits_of(set(map(posixpath.dirname, found.names)), not report.options.is_literal),
    )
    for name in found.names:
        groups[split_of[posixpath.dirname(name)]].append(name)
    rest = groups.pop("", [])
    if groups and not any(joining.is_label_file(found.folder / name, found.layout) for name in rest[:100]):
        return groups
    if len(groups) < 2 or report.options.is_literal:
        return {"": found.names}
    if len(rest) > max(len(found.names) // 10, 1):
        return {**groups, REST: rest}
    for name in rest:
        report.leave_out_file("label file(s) outside the splits", found.folder / name)
    return groups


def _by_names(found: LabelFiles, wants_keypoints: bool, report: Report) -> dict[str, list[str]]:
    """For files that cover many images. Within a split, instances_*.json outranks any other, unless keypoints are
    wanted and have files of their own."""
    names = [name for name in found.names if not _OTHER_TASKS.match(posixpath.basename(name))] or found.names
    of_keypoints = [name for name in found.names if "keypoints" in posixpath.basename(name)]
    if wants_keypoints and of_keypoints and any(re.search("person_keypoints|instances", name) for name in found.names):
        names = of_keypoints
    for name in (name for name in found.names if name not in names):
        report.leave_out_file("label file(s) for other tasks", found.folder / name)
    groups = collections.defaultdict(list)
    for name, split in splits_of(names, not report.options.is_literal).items():
        groups[split].append(name)
    groups_kept = {split: [name for name in own if "instances" in name] or own for split, own in groups.items()}
    rest = groups_kept.pop("", [])
    is_outranked = any("instances" in own[0] for own in groups_kept.values()) and not any(
        "instances" in name for name in rest
    )
    if rest and len(groups_kept) == 1 and not is_outranked and not report.options.is_literal and len(rest) < 5:
        groups_kept |= {stem_of(name): [name] for name in rest}
    elif rest and len(groups_kept) <= 1 and not is_outranked:
        groups_kept = {"": sorted([*rest, *(name for own in groups_kept.values() for name in own)], key=names.index)}
    for name in names:
        if not any(name in own for own in groups_kept.values()):
            report.leave_out_file("other label file(s)", found.folder / name, "To use one, name it with --labels.")
    return groups_kept


def _by_voc_lists(found: LabelFiles, report: Report) -> dict[str, list[str]]:
    """VOC keeps them beside each folder of annotations."""
    groups, known = collections.defaultdict(list), dict[Place, dict[str, str]]()
    for name in found.names:
        folder = (found.folder / name).parent.parent / "ImageSets/Main"
        if folder not in known:
            known[folder] = read_lists(folder, report)
        groups[known[folder].get(posixpath.basename(name)[:-4], "other")].append(name)
    if not any(known.values()):
        return {"": found.names}
    homes = {posixpath.dirname(name) for split, own in groups.items() if split != "other" for name in own}
    strays = {name for name in groups.get("other", ()) if posixpath.dirname(name) not in homes}
    if 0 < len(strays) <= max(len(found.names) // 10, 1):
        groups["other"] = [name for name in groups["other"] if name not in strays]
        for name in sorted(strays):
            report.leave_out_file("label file(s) outside the splits", found.folder / name)
    if len(groups) > 1 and not any(
        joining.is_label_file(found.folder / name, voc.XML) for name in groups["other"][:100]
    ):
        del groups["other"]
    if "other" in groups:
        report.read_as("splits", "other has the images that no list names")
    return groups
