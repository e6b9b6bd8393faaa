"""Whether some of the samples are the masks of the others, or the other half of a pair."""

import collections
import contextlib
import glob
import itertools
import posixpath
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image

from packtool.amounts import counted
from packtool.arrays import Array
from packtool.errors import BadImage, SampleError, printable, some
from packtool.images import decode, traits
from packtool.sources import vocabulary
from packtool.sources.files.file_samples import ImageFiles
from packtool.sources.files.listing import Files
from packtool.sources.layout import pairing
from packtool.sources.report import AS_IT_IS, Choices, Report, ignoring

_TRIED_PAIRS, COMPARED_NAMES, _THUMBNAIL_SIDE, _MOST_IDS = 6, 20_000, 24, 32
_LEAST_SIDE = 256  # of what is looked at
_COMPARED_ENDINGS = 2000  # names that begin alike lie together
_SCALE = re.compile(r"(?i)[_-]?x\d(?=\.\w+$)")  # as in 0001x4.png
AS_CLASSES: Choices = {"If they are classes, list them all in a file": ["--classes", "FILE"], **AS_IT_IS}
NO_PAIRS = "Sets with several images to a sample can't be converted yet. Convert each kind by itself"


def _picture(files: Files, number: int, report: Report) -> tuple[Array, float]:
    """A small gray copy with a mean of 0 and a length of 1, and how like a mask or a depth map it is, from 0 to 1."""
    image, _, found = decode.decode(files.read(number), report.options.max_pixels, None)
    assert isinstance(image, np.ndarray)
    step = min(image.shape[:2]) // _LEAST_SIDE or 1
    picture = Image.fromarray(image[::step, ::step])
    small = np.asarray(picture.convert("L").resize((_THUMBNAIL_SIDE,) * 2, Image.Resampling.BOX), float).ravel()
    small = small - small.mean()
    is_a_map = picture.getcolors(_MOST_IDS) is not None or {traits.SIXTEEN_BIT, traits.GRAY} <= {*found}
    counts = sorted(count for count, _ in picture.getcolors(256) or ())
    is_a_drawing = sum(counts[-4:]) > 0.98 * picture.width * picture.height  # only its soft edges have more colours
    return small / max(float(np.linalg.norm(small)), 1e-9), 1 if is_a_map else 0.5 if is_a_drawing else 0


def check_folders(paths: dict[str, dict[str, int]], files: Files, report: Report) -> None:
    """Folders that all hold 1.png are usual, so the pictures must show it too."""
    for one, other in itertools.combinations(paths, 2):
        own, theirs = (
            [_SCALE.sub("", f"/{path}".partition(f"/{name}/")[2]) for path in paths[name]] for name in (one, other)
        )
        pairs = list(pairing.pair(own, theirs).mask_of.items())
        if len(pairs) < max(0.8 * min(len(own), len(theirs)), 2):
            continue
        numbers = list(paths[one].values()), list(paths[other].values())
        pictures = _pictures([(numbers[0][at], numbers[1][partner]) for at, partner in pairs], files, report)
        if len(pictures) < 2:
            continue
        both = (
            f"The folders {printable(one)} and {printable(other)} would be classes, and their files have the same names"
        )
        maps = [np.mean([pair[side][1] for pair in pictures]) for side in (0, 1)]
        likeness = np.array([pair[0][0] for pair in pictures]) @ np.array([pair[1][0] for pair in pictures]).T
        alike, by_chance = np.diag(likeness).mean(), likeness[~np.eye(len(pictures), dtype=bool)].mean()
        if abs(maps[0] - maps[1]) > 0.8:
            masks = (one, other)[int(maps[1] > maps[0])]
            cause = (
                f"{both}. Those of {printable(masks)} look like masks or depth maps. For masks, use convert "
                f"segmentation with --masks {printable(masks)}. {NO_PAIRS}."
            )
        elif (alike > 0.7 and alike - by_chance > 0.3) or any(map(vocabulary.is_one_of_a_pair, (one, other))):
            cause = f"{both} and seem to show the same scenes. {NO_PAIRS}."
        else:
            continue
        report.doubt(cause, AS_CLASSES)
        return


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
    if not any(map(vocabulary.without_its_pair_word, names[:: len(names) // _COMPARED_ENDINGS + 1])):
        return False
    groups = collections.defaultdict(list)
    for name in names:
        groups[vocabulary.without_its_pair_word(name)].append(name)
    pairs = [each for rest, each in groups.items() if rest and len(each) > 1]
    if found := 2 * sum(map(len, pairs)) > len(names):
        report.doubt(f"Files such as {some(pairs[0])} belong together, and would be samples of their own. {NO_PAIRS}.")
    return found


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


def _check_namesakes(names: list[str], own: ImageFiles, report: Report) -> None:
    """Files whose names begin as another's, as 01_1stHO.png does beside 01.jpg, and that are its mask or its plot."""
    groups, added = _by_endings(names)
    if drawn := [f"*{glob.escape(each)}" for each in sorted(added) if vocabulary.names_a_rendering(each)]:
        cause = f"The files {some(drawn)} would be samples, and they seem to be drawn from the others."
        report.doubt(cause, {"To leave them out": ignoring(*drawn[:8]), **AS_IT_IS})
    least, endings = max(len(names) / 10, 2), list[str]()
    for one, other in itertools.combinations((each for each in groups if len(groups[each]) >= least), 2):
        pairs = [[at, groups[other][start]] for start, at in groups[one].items() if start in groups[other]]
        pictures = _pictures(own.numbers[pairs].tolist(), own.files, report) if len(pairs) >= least else []
        if pictures and abs(excess := np.mean([second[1] - first[1] for first, second in pictures])) > 0.8:
            ending = f"*{glob.escape(other if excess > 0 else one)}"
            endings += [] if ending in endings else [ending]
    if endings:
        choices = {
            f"To take {printable(each)} as masks": ["--masks", each, *ignoring(*sorted({*endings} - {each}))]
            for each in endings
        }
        cause = f"The files {some(endings)} would be samples, and they look like the masks of the others."
        report.doubt(cause, {**choices, "To leave them out": ignoring(*endings)})


def _pictures(pairs: Sequence[Sequence[int]], files: Files, report: Report) -> list[list[tuple[Array, float]]]:
    """Of a few of these pairs of images' numbers."""
    found = []
    with ThreadPoolExecutor(1) as thread:  # a thread keeps its decoder's buffer until it ends
        for pair in pairs[:: -(-len(pairs) // _TRIED_PAIRS)]:
            with contextlib.suppress(SampleError, BadImage):
                found.append(list(thread.map(lambda number: _picture(files, number, report), pair)))
    return found
