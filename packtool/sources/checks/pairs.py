"""Whether some of the samples are the masks of the others, or the other half of a pair."""

import collections
import glob
import itertools
import posixpath
import re

from packtool.amounts import counted
from packtool.errors import printable, some
from packtool.pack import IMAGE
from packtool.sources import vocabulary
from packtool.sources.files.file_samples import ImageFiles
from packtool.sources.files.listing import Files
from packtool.sources.layout import likeness, marks, pairing, roles
from packtool.sources.report import AS_IT_IS, Choices, Report, ignoring

COMPARED_NAMES = 20_000
_COMPARED_ENDINGS = 2000  # names that begin alike lie together
AS_CLASSES: Choices = {"If they are classes, list them all in a file": ["--classes", "FILE"], **AS_IT_IS}
_OF_TWO_SHOTS = ("temp", "test")  # a circuit board's template, and the board under test


def check_folders(paths: dict[str, dict[str, int]], files: Files, report: Report) -> None:
    """Folders that all hold 1.png are usual, so the pictures or the folders' names must show it too."""
    for one, other in itertools.combinations(paths, 2):
        own, theirs = (
            [marks.bare(f"/{path}".partition(f"/{name}/")[2]) for path in paths[name]] for name in (one, other)
        )
        pairs = list(pairing.pair(own, theirs).mask_of.items())
        if len(pairs) < max(0.8 * min(len(own), len(theirs)), 2):
            if len(paths) == 2 and _are_only_named_as_a_pair(one, other):
                report.doubt(
                    f"The folders {printable(one)} and {printable(other)} would be classes. They are named as pairs "
                    "are, but their files' names don't match. For pairs, list them in a CSV.",
                    AS_CLASSES,
                )
            continue
        numbers = list(paths[one].values()), list(paths[other].values())
        tried = [(numbers[0][at], numbers[1][partner]) for at, partner in pairs]
        if len(seen := likeness.glances(tried, files.read, report.options.max_pixels)) < 2:
            continue
        both = (
            f"The folders {printable(one)} and {printable(other)} would be classes, and their files have the same names"
        )
        maps = [likeness.flatness(seen, side) for side in (0, 1)]
        if abs(maps[0] - maps[1]) > 0.8:
            images, masks = (one, other) if maps[1] > maps[0] else (other, one)
            cause = (
                f"{both}. Those of {printable(masks)} look like masks or depth maps. For masks, use convert "
                f"segmentation with --masks {printable(masks)}."
            )
            choices = {"For depth": roles.role_flags({IMAGE: [images], vocabulary.DEPTH: [masks]})}
        elif likeness.show_the_same_scenes(seen):
            cause, choices = f"{both} and seem to show the same scenes.", roles.either_way(one, other)
        elif _are_named_as_a_pair(one, other) and len(paths) == 2:
            cause, choices = f"{both}, as pairs do.", roles.either_way(one, other)
        else:
            continue
        report.doubt(cause, {**choices, **AS_CLASSES})
        return


def _are_only_named_as_a_pair(one: str, other: str) -> bool:
    """As LR and HR. Classes may well be called blur and sharp."""
    return all(
        (word := vocabulary.pair_word(name)) and vocabulary.is_only_said_of_pairs(word.text) for name in (one, other)
    )


def _are_named_as_a_pair(one: str, other: str) -> bool:
    words = [word for word in map(vocabulary.pair_word, (one, other)) if word]
    if any(vocabulary.is_only_said_of_pairs(word.text) or word.text in ("gt", "groundtruth") for word in words):
        return True
    return {word.side for word in words} == {vocabulary.INPUT, vocabulary.TARGET}


def check_halves(own: ImageFiles, report: Report) -> None:
    """For images that have no labels."""
    if halves := likeness.halves_in(own.numbers.tolist(), own.files.read, report.options.max_pixels):
        report.doubt(
            f"The files may hold two pictures each, since they are wide and {halves.evidence}.",
            {"For pairs": ["--side-by-side"], "For whole pictures": AS_IT_IS["To go on all the same"]},
        )


def check_files(own: ImageFiles, report: Report) -> None:
    names = [own.files.names[number] for number in own.numbers[:COMPARED_NAMES].tolist()]
    if not _has_named_masks(names, report) and not _has_named_partners(names, report):
        _check_namesakes(names[:_COMPARED_ENDINGS], own, report)


def _has_named_masks(names: list[str], report: Report) -> bool:
    marked = {
        name: found for name in names if "mask" in name.lower() and (found := vocabulary.without_its_mask_word(name))
    }
    stems = {posixpath.splitext(name)[0] for name in names} if marked else set()
    if masks := [name for name, stem in marked.items() if stem in stems]:
        cause = (
            f"The samples would include {counted(len(masks), 'file')} named as another's mask: {some(masks, 2)}. To "
            "keep them as masks, use packtool convert segmentation."
        )
        ending = posixpath.splitext(masks[0])[0].removeprefix(marked[masks[0]])[:5]
        report.doubt(cause, {"To leave them out": ignoring(f"*{ending}*.*"), **AS_IT_IS})
    return bool(masks)


def _has_named_partners(names: list[str], report: Report) -> bool:
    """Names that differ only by such words as HR and LR."""
    if not any(map(_marked_by_its_name, names[:: len(names) // _COMPARED_ENDINGS + 1])):
        return False
    groups = collections.defaultdict[str, dict[str, tuple[str, str]]](dict)
    for name in names:
        if own := _marked_by_its_name(name):
            groups[posixpath.splitext(own.rest)[0]][own.word] = name, own.pattern
    pairs = [list(each.values()) for each in groups.values() if len(each) > 1]
    if found := 2 * sum(map(len, pairs)) > len(names):
        examples, patterns = zip(*pairs[0], strict=True)
        cause = f"Files such as {some(examples)} belong together, and would be samples of their own."
        report.doubt(cause, {**roles.either_way(*patterns[:2]), **AS_IT_IS})
    return found


def _marked_by_its_name(path: str) -> marks.Marked | None:
    words = vocabulary.words_with_sides(stem := vocabulary.stem_of(path))
    words = [word for word in words if word.side or word.text in _OF_TWO_SHOTS]
    words = [word for word in words if len(word.text) > 1 or stem[word.start - 1 : word.end] in ("_A", "_B")]
    return marks.marked(0, path, words[-1]) if words else None


def _by_endings(names: list[str]) -> tuple[dict[str, dict[str, int]], set[str]]:
    """For each ending, such as _1stHO.png or .jpg: the places of its names, by their starts. With those endings that
    go on from another file's whole name."""
    stems, added = {posixpath.splitext(name)[0] for name in names}, set[str]()
    found = collections.defaultdict[str, dict[str, int]](dict)
    for at, name in enumerate(names):
        starts = [name[: each.start()] for each in re.finditer(r"[-_. ](?=[^/]*$)", name)]
        if start := next((start for start in starts[:-1] if start in stems), ""):
            added.add(name.removeprefix(start))
        elif len(starts) > 1 and name[len(starts[-2]) + 1].isalpha():
            found[name.removeprefix(starts[-2])][starts[-2]] = at
        start = start or posixpath.splitext(name)[0]
        found[name.removeprefix(start)][start] = at
    return found, added


def _doubt_the_same_scenes(one: str, other: str, seen: list[list[likeness.Glance]], report: Report) -> None:
    """For files with these two endings. A photograph may be there in two formats, which is no pair."""
    if one.rpartition(".")[0] != other.rpartition(".")[0] and likeness.show_the_same_scenes(seen):
        patterns = [f"*{glob.escape(each)}" for each in (one, other)]
        cause = f"The files {some(patterns)} seem to show the same scenes, and would be samples of their own."
        report.doubt(cause, {**roles.either_way(patterns[0], patterns[1]), **AS_IT_IS})


def _check_namesakes(names: list[str], own: ImageFiles, report: Report) -> None:
    """Files whose names begin as another's, as 01_1stHO.png does beside 01.jpg, and that are its mask, plot or pair."""
    groups, added = _by_endings(names)
    if drawn := [f"*{glob.escape(each)}" for each in sorted(added) if vocabulary.names_a_rendering(each)]:
        cause = f"The files {some(drawn)} would be samples, and they seem to be drawn from the others."
        report.doubt(cause, {"To leave them out": ignoring(*drawn[:8]), **AS_IT_IS})
    least, endings = max(len(names) / 10, 2), list[str]()
    for one, other in itertools.combinations((each for each in groups if len(groups[each]) >= least), 2):
        pairs = [[at, groups[other][start]] for start, at in groups[one].items() if start in groups[other]]
        tried = own.numbers[pairs].tolist() if len(pairs) >= least else []
        seen = likeness.glances(tried, own.files.read, report.options.max_pixels) if tried else []
        if abs(excess := likeness.flatness(seen, 1) - likeness.flatness(seen, 0)) > 0.8:
            ending = f"*{glob.escape(other if excess > 0 else one)}"
            endings += [] if ending in endings else [ending]
        elif len(seen) > 1 and 3 * len(pairs) > len(names) and not own.has_targets:
            _doubt_the_same_scenes(one, other, seen, report)
    if endings:
        choices = {
            f"To take {printable(each)} as masks": ["--masks", each, *ignoring(*sorted({*endings} - {each}))]
            for each in endings
        }
        cause = f"The files {some(endings)} would be samples, and they look like the masks of the others."
        report.doubt(cause, {**choices, "To leave them out": ignoring(*endings)})
