"""Whether a folder of images is a set of pairs, for a conversion that names no kind."""

import contextlib
import posixpath
import re
import zlib
from collections.abc import Sequence

from packtool.errors import SampleError, StorageError
from packtool.pack import IMAGE
from packtool.sources import vocabulary
from packtool.sources.format import Listing, Sign
from packtool.sources.formats.pairs import grouping, tables
from packtool.sources.formats.pairs.grouping import Grouping
from packtool.sources.layout import figures, likeness, matching
from packtool.sources.layout.likeness import Glance
from packtool.sources.unpacking import labels_place
from packtool.sources.vocabulary import DEPTH, DEPTH_EXTENSIONS, INPUT, TARGET

_COMPARED_NAMES = 5000
Pairs = Sequence[Sequence[str]]  # of paths


def recognise(listing: Listing) -> Sign | None:
    options = listing.options
    if not listing.images or options.masks:
        return None
    if options.role or options.side_by_side:
        return Sign("--role" if options.role else "--side-by-side", is_sure=True)
    if options.is_literal or options.class_folders:
        return None
    paths = [*listing.images, *(path for path in listing.others if path.lower().endswith(DEPTH_EXTENSIONS))]
    return _sign_of_a_table(listing, paths) or _sign_of_names(listing, paths) or _sign_of_halves(listing)


def _read(listing: Listing, path: str) -> bytes:
    with contextlib.suppress(StorageError):
        return (listing.folder / path).read_small(listing.options.max_record_bytes)
    raise SampleError("it can't be read")


def _glances(listing: Listing, pairs: Pairs) -> list[list[Glance]]:
    return likeness.glances(pairs, lambda path: _read(listing, path), listing.options.max_pixels)


def _sign_of_names(listing: Listing, paths: list[str]) -> Sign | None:
    """With --classes and no table, the user has said that the folders are classes."""
    paths = _thinned(paths)
    if (listing.options.classes and not listing.options.labels) or not (found := grouping.found_in(paths)):
        return None
    role = max(found.partners, key=lambda role: len(found.partners[role]))
    smaller, numbers = min(len(found.files[IMAGE]), len(found.files[role])), _some_pairs(found, role)
    if not numbers or 2 * found.score <= smaller or 20 * smaller < len(paths):
        return None
    word_of = {each.number: each.word for own in found.files.values() for each in own}
    pairs, words = [[paths[number] for number in pair] for pair in numbers], [word_of[each] for each in numbers[0]]
    # Other formats would take them for masks, or for arrays of images.
    is_own = any(map(vocabulary.holds_masks, pairs[0][1].split("/"))) or pairs[0][1].lower().endswith(DEPTH_EXTENSIONS)
    are_pairs = _are_depth if role == DEPTH else _are_a_and_b if words[1] == "b" else _are_targets
    text = f"pairs such as {' and '.join(pairs[0])}"
    return Sign(text, is_sure=True, is_own=is_own) if are_pairs(listing, pairs, *words) else None


def _thinned(paths: list[str]) -> list[str]:
    """Enough to tell by. They are chosen by the longest number in their names, so that partners stay together."""
    if (step := len(paths) // _COMPARED_NAMES) < 2:
        return paths
    numbers = (max(re.findall(r"\d+", path.rpartition("/")[2]), key=len, default="") for path in paths)
    return [path for path, own in zip(paths, numbers, strict=True) if not zlib.crc32(own.encode()) % step] or paths


def _some_pairs(found: Grouping, role: str) -> list[tuple[int, int]]:
    """Rivals count too: the conversion will ask which of them it is."""
    pairs = list(found.partners[role].items())
    others = {each.number for each in found.files[role]}
    for each in found.rivals:
        pair = each.files[0].number, each.partner.number
        pair = pair if each.role == IMAGE else pair[::-1]
        pairs += [pair] if pair[1] in others else []
    return pairs


def _are_depth(listing: Listing, pairs: Pairs, word: str, depth_word: str) -> bool:
    """Floats give no picture to look at."""
    return bool(word) or all(other.is_gray or other.flatness for _, other in _glances(listing, pairs))


def _are_a_and_b(listing: Listing, pairs: Pairs, word: str, other_word: str) -> bool:
    """CycleGAN's trainA is unpaired, whatever its files are called, and pix2pixHD's train_A is paired."""
    if domains := [name for name in pairs[0][0].split("/")[:-1] if vocabulary.split_and_domain(name)[0]]:
        return not domains[0].isalpha()
    seen = _glances(listing, pairs)
    return len(seen) > 1 and (likeness.show_the_same_scenes(seen) or likeness.have_the_same_outlines(seen))


def _are_targets(listing: Listing, pairs: Pairs, word: str, other_word: str) -> bool:
    """Classes may be called blur and sharp, and GT may hold masks, so most words need the pictures to agree."""
    may_be_masks = vocabulary.holds_masks(other_word)
    if word and other_word and not may_be_masks and any(map(vocabulary.is_only_said_of_pairs, (word, other_word))):
        return True
    if len(seen := _glances(listing, pairs)) < 2:
        return False
    if may_be_masks and (likeness.flatness(seen, 1) > 0.25 or any(two.is_gray > one.is_gray for one, two in seen)):
        return False
    is_degraded = vocabulary.side_of(word) == INPUT and not vocabulary.role_of_name(word)
    return (may_be_masks and is_degraded) or likeness.show_the_same_scenes(seen)


def _sign_of_a_table(listing: Listing, paths: list[str]) -> Sign | None:
    """For one whose rows each name several of the files."""
    files = [listing.folder / path for path in tables.likely_among(listing.others)]
    for file in [named] if (named := labels_place(listing.options, listing.report)) else files:
        if (pairs := _files_of(tables.pairs_at_the_start(file), paths)) and _are_listed_pairs(listing, pairs):
            return Sign(f"pairs in {file.name}", is_sure=True, is_own=True)
    return None


def _files_of(several: Pairs, paths: list[str]) -> Pairs:
    """For some rows of a table, if most of them name two of the files."""
    if not several:
        return []
    by_name: dict[str, list[str]] = {}
    for path in paths:
        by_name.setdefault(matching.key_of(path), []).append(path)

    def path_of(cell: str) -> str:
        written = matching.parts_of(cell.strip())
        fitting = by_name.get(matching.key_of(written[-1])) or by_name.get(matching.key_of(cell.split()[-1])) or [""]
        tail = "/".join(written[-3:])[::-1]
        return max(fitting, key=lambda path: len(posixpath.commonprefix([path[::-1], tail])))

    pairs = [pair for row in several[:50] if all(pair := list(map(path_of, row))) and pair[0] != pair[1]]
    return pairs if 2 * len(pairs) > len(several[:50]) else []


def _are_listed_pairs(listing: Listing, pairs: Pairs) -> bool:
    """As against images with their masks, or two faces from class folders that are to be compared."""
    kinds = [{(posixpath.dirname(pair[at]), posixpath.splitext(pair[at])[1]) for pair in pairs} for at in (0, 1)]
    sides = [vocabulary.side_of(path) for path in pairs[0]]
    if DEPTH in sides:
        return True
    if TARGET not in sides and any(vocabulary.holds_masks(name) for path in pairs[0] for name in path.split("/")):
        return False
    if {*sides} == {INPUT, TARGET} and not any(map(vocabulary.role_of_name, pairs[0][sides.index(INPUT)].split("/"))):
        return True
    if kinds[0] & kinds[1] and listing.has_class_folders and not any(sides):
        return False
    return not any(each.flatness and not each.is_deep for pair in _glances(listing, pairs) for each in pair[1:])


def _sign_of_halves(listing: Listing) -> Sign | None:
    if listing.has_class_folders or listing.options.labels:
        return None
    strays = figures.among(listing.images)
    wholes = [path for at, path in enumerate(listing.images) if at not in strays]
    halves = likeness.halves_in(wholes, lambda path: _read(listing, path), listing.options.max_pixels)
    return Sign(f"two pictures in each file: {halves.evidence}", is_sure=True) if halves and halves.is_sure else None
