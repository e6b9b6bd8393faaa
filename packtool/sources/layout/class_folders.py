"""Which folders are splits, which are classes, and which are neither. Classes are as in torchvision's ImageFolder."""

import collections
import importlib.util
import posixpath

import numpy as np

from packtool.errors import SourceError, printable, some
from packtool.images.decode import NO_HEIC
from packtool.sources import vocabulary
from packtool.sources.files.file_samples import FileSamples
from packtool.sources.files.listing import Files, with_extensions
from packtool.sources.layout import name_labels
from packtool.sources.report import Report
from packtool.sources.splits import Indexed
from packtool.sources.vocabulary import IMAGE_EXTENSIONS, TORCHVISION_EXTENSIONS, is_split, split_in, training_first

Groups = dict[str, list[str]]  # for each folder's name: its own path, and those of all the folders under it
BY_FOLDERS = "a folder for each class"


def below(files: Files, base: str) -> Groups:
    prefix, groups = base and base + "/", collections.defaultdict(list)
    for path in files.paths_under(base):
        if path != base:
            groups[path.removeprefix(prefix).partition("/")[0]].append(path)
    return groups


def image_count(files: Files, paths: list[str]) -> int:
    return sum(len(files.folders[path]) for path in paths)


def filled_folders(files: Files, base: str) -> Groups:
    """Those of `below` that hold an image."""
    return {name: paths for name, paths in below(files, base).items() if any(map(files.folders.get, paths))}


def _unwrapped(files: Files, base: str, wrappers: set[str], report: Report) -> str:
    """Unzipping leaves a lone folder around classes or splits, and some datasets put an images folder in a split."""
    while not files.folders.get(base) and len(filled := filled_folders(files, base)) == 1:
        (name,) = filled
        inner = posixpath.join(base, name)
        is_wrapper = name.lower() in ("images", posixpath.basename(base).lower()) or (is_split(name) and not base)
        is_wrapper |= inner in wrappers
        if not report.options.is_literal and name not in report.known_classes:
            is_wrapper |= vocabulary.is_container(name) or vocabulary.role_of_name(name) == vocabulary.IMAGES
            is_wrapper |= vocabulary.is_unscored(name) and vocabulary.is_unscored(base)
        is_wrapper |= not files.folders.get(inner) and (
            len(below(files, inner)) > 1 or _unwrapped(files, inner, wrappers, report) != inner
        )
        if not is_wrapper:
            break
        base = inner
    return base


def _loosely_named(files: Files, base: str, filled: Groups, report: Report) -> dict[str, str]:
    """The split of each folder such as Waste_Train, where a name alone would be too little."""
    words = {top: word for top in filled.keys() - report.known_classes if (word := split_in(top, loosely=True))}
    inner = {frozenset(filled_folders(files, posixpath.join(base, top))) for top in filled} if len(filled) < 4 else ()
    if not words and len(inner) == 1 and min(map(len, inner)) > 1:  # they hold the same classes
        words = {top: word for top in filled if (word := vocabulary.split_within(top))}
    rests = {" ".join(each for each in vocabulary.words_of(top) if not split_in(each, loosely=True)) for top in words}
    has_classes = any(filled_folders(files, posixpath.join(base, top)) for top in words)
    are_apart = len({word[:3] for word in words.values()}) == len(words) > 1 and "train" in words.values()
    fits = (
        are_apart and (has_classes or (len(rests) == 1 and len(words) == len(filled))) and len(filled) <= 2 * len(words)
    )
    return {top: top if is_split(top) else words[top] for top in sorted(words)} if fits else {}


def split_folders(files: Files, wrappers: set[str], report: Report) -> dict[str, str]:
    """The folder of each split. A class may be called train, so a name alone makes no split."""
    base = _unwrapped(files, "", wrappers, report)
    filled = filled_folders(files, base)
    named = {top: top for top in filled if is_split(top)}
    has_classes = any(files.folders[path] for top in named for path in filled[top] if path != posixpath.join(base, top))
    has_training, other_count = any(split_in(top) == "train" for top in named), len(filled) - len(named)
    are_plain = has_classes or (len(named) > 2 and not report.options.is_literal)
    if other_count and not (are_plain and has_training and len(named) > max(other_count, 1)):
        named = {}
    if not report.options.is_literal and len(loose := _loosely_named(files, base, filled, report)) > len(named):
        named = loose
    if not named:
        report.lone_split = next(filter(is_split, reversed(base.split("/"))), "")
        return {"": base}
    outside = [base, *(path for top in filled if top not in named for path in filled[top])]
    numbers = files.under(path for path in outside if path in files.folders)
    report.leave_unplaced("image(s) outside the splits", files, numbers, "If they are samples, move them into one.")
    if len(named) > 1:
        report.read_as("splits", f"the folders {some(sorted(named, key=training_first))}")
    return {split: _unwrapped(files, posixpath.join(base, top), wrappers, report) for top, split in named.items()}


def _class_groups(files: Files, base: str, report: Report) -> tuple[Groups, list[str], list[str]]:
    """The classes' folders, the folders whose own images are in no class, and the parts that were looked through."""
    groups, filled, homes = below(files, base), filled_folders(files, base), [base] if base in files.folders else []
    if report.options.class_folders == "inner":
        inner = (path for paths in filled.values() for path in paths if files.folders[path])
        return {path.removeprefix(base).lstrip("/"): [path] for path in inner}, homes, []
    if report.options.is_literal:
        return groups, homes, []
    if not filled or not all(vocabulary.is_part(name) and name not in report.known_classes for name in filled):
        with_files = {
            path.removeprefix(base).lstrip("/").partition("/")[0] for path in files.others if path.startswith(base)
        }
        return (
            {name: groups[name] for name in groups if name in filled or name not in with_files - report.known_classes},
            homes,
            [],
        )
    groups = collections.defaultdict(list)
    for part in filled:
        homes.append(home := _unwrapped(files, posixpath.join(base, part), set(), report))
        for name, paths in filled_folders(files, home).items():
            groups[name] += paths
    return groups, homes, list(filled)


def has_classes(files: Files, base: str, report: Report) -> bool:
    """As against folders that only hold the images, so that a table must say what they are."""
    names = [name for name, paths in _class_groups(files, base, report)[0].items() if image_count(files, paths)]
    return len(names) > 1 and not any(vocabulary.is_container(name) or is_split(name) for name in {*names} - {"train"})


def _taken_extensions(report: Report) -> tuple[str, ...]:
    """Literally they are torchvision's. HEIC is for those who have installed its decoder."""
    usual = TORCHVISION_EXTENSIONS if report.options.is_literal else tuple(set(IMAGE_EXTENSIONS) - {".heic"})
    return with_extensions((*usual, *([".heic"] if importlib.util.find_spec("pillow_heif") else ())), report.options)


def by_folders(files: Files, base: str, report: Report) -> Indexed:
    prefix, (groups, homes, parts) = base and base + "/", _class_groups(files, base, report)
    classes = sorted(groups)
    numbers, loose = [files.under(groups[name]) for name in classes], files.under(homes)
    if parts:
        report.read_as("layout", f"{some(parts, 3)} are parts of one set")
    if not any(map(len, numbers)):
        return name_labels.without_folders(FileSamples(files, loose, None, prefix), report)
    report.read_as("layout", BY_FOLDERS)
    report.read_as("classes", "the folders' names, sorted")
    report.leave_unplaced(
        "image(s) outside the class folders", files, loose, "If they are samples, move them into one."
    )
    extensions, odd = _taken_extensions(report), list[int]()
    for at, group in enumerate(numbers):
        is_taken = np.array([name.lower().endswith(extensions) for name in files.names.take(group.tolist())], bool)
        odd += group[~is_taken].tolist()
        numbers[at] = group[is_taken]
    listed = ",".join(sorted({posixpath.splitext(files.names[number])[1][1:].lower() for number in odd}))
    if "heic" in listed.split(",") and not (report.options.is_literal and any(map(len, numbers))):
        raise SourceError(f"{files.root / base} has HEIC images, which need {NO_HEIC}. Or pass --ignore '*.heic'.")
    hint = f"To take them, pass --extensions {printable(listed)}."
    report.leave_out_images("image(s) of a kind that torchvision leaves", files, odd, hint)
    if empty := [name for name, group in zip(classes, numbers, strict=True) if not len(group)]:
        report.note(f"No image is in {some([prefix + name for name in empty])}. Such a folder still counts as a class.")
    labels = np.repeat(np.arange(len(classes)), [len(group) for group in numbers])
    return Indexed(
        FileSamples(files, np.concatenate(numbers), {"label": labels}, prefix), classes=classes, is_numbered=False
    )
