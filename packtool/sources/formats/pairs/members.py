"""From the files' paths to whole samples. What does not make one is a fault, a note or a stop."""

import collections
import glob
import posixpath
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple, NoReturn

import numpy as np

from packtool.arrays import Array
from packtool.errors import OptionError, printable, some
from packtool.pack import IMAGE
from packtool.sources import vocabulary
from packtool.sources.files.listing import Files
from packtool.sources.formats.pairs import grouping
from packtool.sources.formats.pairs.grouping import Grouping
from packtool.sources.formats.pairs.samples import HALVES
from packtool.sources.layout import figures, likeness, roles
from packtool.sources.report import Choices, Report, ignoring
from packtool.sources.splits import Fault

_MOST_CHOICES = 8
_OF_TILES = re.compile(r"(?i)[_-](?:sub|patch(?:es)?|tiles?|crops?|cropped|multiscale(?:_sub)?)$")


class Members(NamedTuple):
    """`numbers` has the files of each role, in step. `where` has each role's folders, patterns or column."""

    numbers: dict[str, Array]
    where: dict[str, str]
    faults: list[Fault]
    halves: Mapping[str, str] = {}  # where the roles share one file: "left" or "right" for each


def by_paths(files: Files, report: Report) -> Members:
    paths, wanted = list(files.names), report.options.stated_roles
    found = grouping.stated(paths, wanted, files.root) if wanted else grouping.found_in(paths)
    if not wanted and not (found and 4 * found.score > len(paths)):
        halves = likeness.halves_in(_wholes(files).tolist(), files.read, report.options.max_pixels)
        if halves and halves.is_sure:
            return by_halves(files, report)
    if not found or not found.score:
        _stop_for_no_pairs(paths, report)
    _stop_for_scales(found, report)
    _stop_for_rivals(found, paths, report)
    if wanted:
        own = [each.number for marked in found.files.values() for each in marked]
        report.leave_out_images("image(s) that no --role names", files, np.setdiff1d(np.arange(len(paths)), own))
    else:
        found = grouping.with_further_roles(found, paths)
        _doubt_masks(found, report)
        _doubt_tiles(found, paths, report)
    partners = found.partners.items()
    images = [each.number for each in found.files[IMAGE] if all(each.number in own for _, own in partners)]
    numbers = {IMAGE: images, **{role: [own[image] for image in images] for role, own in partners}}
    for marked in found.files.values():
        report.know_images(files, [each.number for each in marked])
    return Members(
        {role: np.array(own, np.int64) for role, own in numbers.items()},
        {role: some(wanted.get(role) or found.patterns(role), 3) for role in found.files},
        _faults(found, files),
    )


def by_halves(files: Files, report: Report) -> Members:
    """For files that hold a pair each."""
    halves = {name: places[0] for name, places in report.options.stated_roles.items() if len(places) == 1}
    if report.options.role and sorted(halves.values()) != list(HALVES):
        raise OptionError("With --side-by-side, one --role is left and one is right, as in --role image=right.")
    if not halves:
        halves = dict(zip((IMAGE, vocabulary.TARGET), HALVES, strict=True))
        report.note("To swap the halves, pass --side-by-side --role image=right --role target=left.")
    report.read_as("layout", "two pictures side by side")
    report.leave_out_images(figures.BESIDE_THE_DATA, files, np.setdiff1d(files.tree(""), numbers := _wholes(files)))
    where = {role: f"the {half} half" for role, half in halves.items()}
    return Members(dict.fromkeys(halves, numbers), where, [], halves)


def _wholes(files: Files) -> Array:
    paths = {path: at for at, path in enumerate(files.names) if not path.lower().endswith(vocabulary.DEPTH_EXTENSIONS)}
    return np.delete(np.array(list(paths.values()), np.int64), sorted(figures.among(list(paths))))


def _faults(found: Grouping, files: Files) -> list[Fault]:
    """One for each sample that lacks a file."""
    lacking = {
        each.number: [role for role, own in found.partners.items() if each.number not in own]
        for each in found.files[IMAGE]
    }
    for role, own in found.partners.items():
        taken = {*own.values()}
        lacking |= {each.number: [IMAGE] for each in found.files[role] if each.number not in taken}
    return [
        Fault(files.root / files.names[number], "", files.names[number], _lack_of(absent[0], found), True)
        for number, absent in lacking.items()
        if absent
    ]


def _lack_of(role: str, found: Grouping) -> str:
    return f"it has no partner: no file in {printable(found.files[role][0].pattern)} has its name, to be its {role}"


def _stop_for_no_pairs(paths: Sequence[str], report: Report) -> NoReturn:
    homes = [home for home, _ in collections.Counter(map(posixpath.dirname, paths)).most_common()]
    if report.options.role:
        report.stop(
            "No file of one role has the name of one of another, and files are never paired by their order. List the "
            "pairs in a CSV, with a column for each role, and name that with --labels.",
            {},
        )
    if any(vocabulary.split_and_domain(posixpath.basename(home))[0] for home in homes):
        report.stop("The names of its A files fit none of its B files. If it is unpaired, use convert unpaired.", {})
    names = sorted({posixpath.basename(home) for home in homes if not vocabulary.is_split(posixpath.basename(home))})
    choices: Choices = roles.either_way(names[0], names[1]) if len(names) == 2 and all(names) else {}
    report.stop(
        f"The names of its files, such as {some(paths, 3)}, don't show which belong together. Say where each image of "
        "a sample is, as in --role image=LR --role target=HR, or list the pairs in a CSV.",
        choices or {"If each file holds two pictures": ["--side-by-side"]},
    )


def _stop_for_scales(found: Grouping, report: Report) -> None:
    scales = {role: {each.scale for each in own} - {""} for role, own in found.files.items()}
    if len(several := max(map(sorted, scales.values()), key=len)) < 2:
        return
    choices = {}
    for scale in several:
        patterns = {
            role: list(dict.fromkeys(each.pattern for each in own if len(scales[role]) < 2 or each.scale == scale))
            for role, own in found.files.items()
        }
        if all(patterns.values()):
            choices[f"For the scale {scale}"] = roles.role_flags(patterns)
    report.stop(f"It has pairs at the scales {some(several)}, and a pack has one.", choices)


def _stop_for_rivals(found: Grouping, paths: Sequence[str], report: Report) -> None:
    if not found.rivals:
        return
    role, rivals, partner = found.rivals[0]
    names = [paths[each.number] for each in rivals]
    cause = f"{printable(names[0])} and {some(names[1:], 3)} would each be the {role} that goes with "
    cause += f"{printable(paths[partner.number])}."
    patterns = [each.pattern for each in rivals]
    endings = [vocabulary.scale_in(vocabulary.stem_of(name), is_a_stem=True) for name in names]
    if len({*patterns}) < len(patterns) and all(endings):
        patterns = [f"{own}/*{ending[0]}.*" for own, ending in zip(patterns, endings, strict=True) if ending]
    if len({*patterns}) < len(patterns):
        cause += " If each is a sample, list the pairs in a CSV."
        report.stop(cause, {f"To leave {printable(name)} out": ignoring(name) for name in names[:_MOST_CHOICES]})
    usual = {name: found.patterns(name) for name in found.files}
    choices = {f"For {printable(each)}": roles.role_flags({**usual, role: [each]}) for each in patterns[:_MOST_CHOICES]}
    report.stop(cause, choices)


def _doubt_masks(found: Grouping, report: Report) -> None:
    """A role is resized and normalised as a picture, which would spoil class ids."""
    every = {role: found.patterns(role) for role in found.files}
    further = [role for role in every if role not in (IMAGE, vocabulary.TARGET, vocabulary.DEPTH)]
    if masks := [role for role in further if vocabulary.holds_masks(role)]:
        report.doubt(
            f"The files in {some([each for role in masks for each in every[role]])} are named as masks, and a pack of "
            "pairs holds only pictures and depth.",
            {
                "To leave them out": roles.role_flags({role: every[role] for role in every if role not in masks}),
                "To keep them as pictures": roles.role_flags(every),
            },
        )


def _doubt_tiles(found: Grouping, paths: Sequence[str], report: Report) -> None:
    """BasicSR's scripts cut HR/ into HR_sub/, and leave both."""
    homes = {posixpath.dirname(paths[each.number]) for own in found.files.values() for each in own}
    if tiles := sorted(home for home in homes if _OF_TILES.search(home) and _OF_TILES.sub("", home) in homes):
        wholes = list(dict.fromkeys(_OF_TILES.sub("", home) for home in tiles))
        report.doubt(
            f"{some(tiles, 3)} seem to be cut from {some(wholes, 3)}, so each picture would be there twice.",
            {
                "For the whole images, from which the Reader cuts patches": ignoring(*map(glob.escape, tiles)),
                "For the tiles": ignoring(*map(glob.escape, wholes)),
            },
        )
