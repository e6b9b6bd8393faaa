"""Which of a detection set's label files belong to which split."""

import collections
import posixpath

from packtool.errors import some, warn
from packtool.pack.place import Place
from packtool.sources.detection import recognise, voc, yolo
from packtool.sources.detection.recognise import LabelFiles
from packtool.sources.files import IMAGE_EXTENSIONS
from packtool.sources.names import split_in
from packtool.sources.text import decoded, lines_of

_LISTS = {"train": ("train", "trainval"), "val": ("val", "valid"), "test": ("test",)}
_MAX_LIST_BYTES = 1 << 28


def by_split(found: LabelFiles) -> dict[str, list[str]]:
    """By the label files' folders, by the names of those that cover many images, or by lists such as train.txt."""
    groups = collections.defaultdict(list)
    for name in found.names:
        groups[split_in(posixpath.dirname(name) if found.layout.is_per_image else name)].append(name)
    rest = groups.pop("", [])
    if len(groups) > 1 and rest and not found.layout.is_per_image:
        warn(f"{found.folder} has a label file for each split, so {some(rest)} is left out.")
        return groups
    if groups and not any(recognise.layout_of(found.folder / name) is found.layout for name in rest[:100]):
        return groups
    return _by_lists(found) if found.layout in (voc.XML, yolo.TEXT) else {"": found.names}


def _by_lists(found: LabelFiles) -> dict[str, list[str]]:
    """VOC keeps them beside each folder of annotations, and Darknet at the top."""
    groups, known = collections.defaultdict(list), dict[Place, dict[str, str]]()
    for name in found.names:
        folder = (found.folder / name).parent.parent / "ImageSets/Main" if found.layout is voc.XML else found.folder
        if folder not in known:
            known[folder] = _read_lists(folder)
        groups[known[folder].get(posixpath.basename(name)[:-4], "other")].append(name)
    if len(groups) > 1 and not any(
        recognise.layout_of(found.folder / name) is found.layout for name in groups["other"][:100]
    ):
        del groups["other"]
    return groups if any(known.values()) else {"": found.names}


def _read_lists(folder: Place) -> dict[str, str]:
    """The split of each image's stem."""
    split_of: dict[str, str] = {}
    for split, stems in _LISTS.items():
        file = next((folder / f"{stem}.txt" for stem in stems if (folder / f"{stem}.txt").is_file()), None)
        for line in lines_of(decoded(file.read_small(_MAX_LIST_BYTES))) if file else ():
            name = line.strip().replace("\\", "/").rpartition("/")[2]
            split_of.setdefault(name.rpartition(".")[0] if name.lower().endswith(IMAGE_EXTENSIONS) else name, split)
    return split_of
