"""Whether the classes are classes at all, and not splits, parts or folders around the true ones."""

import collections
import itertools
import posixpath
import unicodedata
from collections.abc import Collection, Sequence

from packtool.errors import some
from packtool.sources import vocabulary
from packtool.sources.checks import pairs
from packtool.sources.checks.pairs import AS_CLASSES, COMPARED_NAMES
from packtool.sources.checks.patterns import leaving_out
from packtool.sources.files.file_samples import ImageFiles, image_files
from packtool.sources.files.listing import Files
from packtool.sources.files.text import repeated
from packtool.sources.layout import class_folders
from packtool.sources.report import AS_IT_IS, Report
from packtool.sources.splits import ClassName, Indexed, Splits, in_class_order
from packtool.sources.tables.sheet import is_number
from packtool.sources.tables.table import MISSING, check_repeats

_MOST_ROLES = 6  # more folders than this are no set of pairs
_OUTER_OR_INNER = {f"For a class for each {each} folder": ["--class-folders", each] for each in ("outer", "inner")}


def check(splits: Splits, report: Report) -> None:
    first = next(iter(splits.values()))
    if not (own := image_files(first)) or not isinstance(first, Indexed) or first.segmentation:
        return
    if first.roles:
        check_typed_names(first.classes or (), report)
        return
    if class_folders.BY_FOLDERS not in report.readings.get("layout", ()):
        check_typed_names(first.classes or (), report)
    elif not {*(first.classes or ())} <= report.known_classes and not report.options.class_folders:
        paths = _paths_by_class(first, own)
        if not _check_names(paths, own.files, report) and len(paths) <= _MOST_ROLES:
            pairs.check_folders(paths, own.files, report)
        if len(splits) > 1:
            _check_for_inner_classes(splits, report)
    if not first.detection and not report.options.labels and "tables" not in report.inferred:
        pairs.check_files(own, report)
    if not own.has_targets and not report.options.is_literal:
        pairs.check_halves(own, report)


def _paths_by_class(source: Indexed, own: ImageFiles) -> dict[str, dict[str, int]]:
    """For each class, some of its images: their numbers, by their paths."""
    found: dict[str, dict[str, int]] = {name: {} for name in source.classes or ()}
    step = 1 if len(found) <= _MOST_ROLES else source.count // (20 * len(found)) + 1
    for index in range(0, source.count, step):
        paths = found[(source.classes or ())[int((source.samples.listed_fields(index) or {})["label"])]]
        if len(paths) < COMPARED_NAMES:
            paths[own.files.names[int(own.numbers[index])]] = int(own.numbers[index])
    return {name: paths for name, paths in found.items() if paths}


def _inner_folders(name: str, paths: Collection[str]) -> set[str]:
    parts = (f"/{path}".partition(f"/{name}/")[2].split("/") for path in paths)
    return {each[0] for each in parts if len(each) > 1}


def _check_names(paths: dict[str, dict[str, int]], files: Files, report: Report) -> bool:
    """A class may be called train, or test_tube. Gives whether there is a doubt."""
    inner = {name: _inner_folders(name, own) for name, own in paths.items()}
    new = [name for name in paths if name not in report.known_classes]
    like_splits = [name for name in new if vocabulary.split_in(name, loosely=True)]
    are_splits = len(like_splits) == len(paths) or any(inner[name] for name in like_splits)
    are_splits |= len({vocabulary.without_role_words(vocabulary.in_words(name)) for name in like_splits}) == 1
    if not are_splits or len(like_splits) < max(len(paths) / 2, 2):
        like_splits = [
            name for name in like_splits if vocabulary.is_split(name) and (name.lower() != "train" or inner[name])
        ]
    uses = collections.Counter(each for names in inner.values() for each in names if not each.isdecimal())
    shared = sorted(each for each, count in uses.items() if count > 1 and vocabulary.may_be_a_class(each))
    no_classes = [
        name for name in new if vocabulary.is_container(name) or vocabulary.is_part(name) or vocabulary.is_fold(name)
    ]
    no_classes += [name for name in new if sum(map(vocabulary.is_split, inner[name])) > 1]
    if len({vocabulary.split_in(name, loosely=True) for name in like_splits}) < len(like_splits):
        cause = (
            f"The folders {some(like_splits)} are named as splits of several sets, and would be classes. Convert "
            "each by itself."
        )
    elif like_splits:
        cause = (
            f"Folders that are named as splits, {some(like_splits)}, would be classes beside "
            f"{some([name for name in paths if name not in like_splits]) or 'no other'}. Put the classes into folders "
            "called train, val and test."
        )
    elif no_classes and len(paths) <= 2 * len(no_classes) + _MOST_ROLES and len(paths) > 1:
        cause = (
            f"The folders {some(list(paths))} would be the classes, and {some(no_classes, 3)} is not named as one. "
            "Name the folder that holds the classes as SRC."
        )
    elif len(shared) >= max(len(paths), 2):
        cause = (
            f"The folders {some(list(paths))} would be the classes, and they hold folders of the same names: "
            f"{some(shared)}. If those are the classes of several sets, convert each by itself."
        )
        report.doubt(cause, _OUTER_OR_INNER)
        return True
    else:
        return False
    odd = like_splits or no_classes
    others = [path for name in paths if name not in odd for path in paths[name]]
    without = (
        leaving_out((next(iter(paths[name])) for name in odd), files, others)
        if odd and len(paths) - len(odd) > 1
        else {}
    )
    report.doubt(cause, {**without, **AS_CLASSES})
    return True


def _check_for_inner_classes(splits: Splits, report: Report) -> None:
    """Folders inside the classes are videos or patients if each is in one split, and classes if they are in all."""
    inner = []
    for source in itertools.islice(splits.values(), 2):
        picks = range(0, source.count, source.count // COMPARED_NAMES + 1) if isinstance(source, Indexed) else ()
        homes = {posixpath.dirname(source.samples.name(at)) for at in picks if isinstance(source, Indexed)}
        inner.append({home for home in homes if "/" in home and vocabulary.may_be_a_class(posixpath.basename(home))})
    shared, classes = sorted(inner[0] & inner[1]), next(iter(splits.values())).classes or ()
    if len({*map(posixpath.basename, shared)}) > len(classes) and 2 * len(shared) > len(inner[1]):
        cause = f"The classes may be {some(classes, 3)}, or the folders in them: {some(shared, 3)}."
        report.doubt(cause, _OUTER_OR_INNER)


def check_typed_names(classes: Sequence[str], report: Report) -> None:
    """For names that people typed. One slip makes a class of its own, or turns measurements into classes."""
    if {*classes} <= report.known_classes:
        return
    spellings = collections.defaultdict(list)
    for name in classes:
        spellings[unicodedata.normalize("NFKC", name).casefold().strip(".,")].append(name)
    if alike := [" and ".join(names) for key, names in spellings.items() if len(names) > 1 and len(key) > 2]:
        cause = (
            f"Some classes differ only in letter case or punctuation: {some(alike)}. If they are one, spell them alike."
        )
        report.doubt(cause, {"To keep them apart": AS_IT_IS["To go on all the same"]})
    if "" in classes:
        report.doubt("A class has no name.")
    if 0 < len(odd := [name for name in classes if not is_number(name)]) < len(classes) / 2:
        cause = f"Some labels are not numbers ({some(odd)}), so the numbers count as class names too."
        are_measures = any(is_number(name) and not float(name).is_integer() for name in classes)
        (report.doubt if are_measures else report.note)(cause)


def check_named(found: Collection[ClassName], samples: int, key: str, report: Report) -> None:
    """For the classes of a stream, which only its records name. `key` is that of the label."""
    names = in_class_order(found)
    check_typed_names(names, report)
    if key and not all(map(vocabulary.WNID.fullmatch, names)):
        check_repeats(len(names), samples, names[0], key, "the records", report)
    if blanks := sorted(MISSING.intersection(names) - report.known_classes):
        cause = f"{some(blanks)} marks a missing value, and would be a class. Make those labels null."
        report.doubt(cause, {"If it is a class, list every class": ["--classes", "FILE"]})
    if twice := repeated(each.name for each in found if each.number >= 0):
        choices = {"To keep the numbers": ["--label-column", key]} if key else {}
        report.doubt(
            f"{some(sorted(twice))} has several class numbers, which would become one class.", {**choices, **AS_IT_IS}
        )
    numbers = sorted({each.number for each in found if each.number >= 0})
    if numbers and (numbers[0] > 1 or numbers[-1] - numbers[0] >= len(numbers)):
        report.note(
            f"The class numbers are {some(numbers, 8)}, and the pack counts those classes from 0 without gaps. To keep "
            "a place for the others, list every class with --classes."
        )
