"""Finds the image that a label names, however the path was written."""

import array
import bisect
import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from packtool.amounts import counted
from packtool.arrays import Array
from packtool.errors import printable
from packtool.sources.files.listing import Files
from packtool.sources.names import composed
from packtool.sources.vocabulary import IMAGE_EXTENSIONS, split_in

NONE, SEVERAL = -1, -2
_MOST_CANDIDATES = 64  # a name that more files share says nothing by itself


def parts_of(path: str) -> list[str]:
    return [part for part in path.replace("\\", "/").split("/") if part not in ("", ".")] or [""]


def _cut(name: str) -> tuple[str, str]:
    """A file's stem and its image extension, if it has one."""
    stem, dot, extension = name.rpartition(".")
    return (stem, dot + extension) if dot + extension.lower() in IMAGE_EXTENSIONS else (name, "")


def _keys(parts: list[str]) -> Iterator[str]:
    """Every tail of a path, longest first, without what editors and spreadsheets change: case, and leading zeros."""
    stem = _cut(parts[-1])[0]
    stem = stem.lstrip("0") or "0" if stem.isdecimal() else stem
    key = composed("/".join([*parts[:-1], stem])).casefold()
    while True:
        yield key
        _, slash, key = key.partition("/")
        if not slash:
            return


def key_of(reference: str) -> str:
    """What a reference shares with the file that it names, whichever folder that is in."""
    return next(_keys(parts_of(reference)[-1:]))


class Matches:
    """For each label, `numbers` has the number of its image, or NONE, or SEVERAL."""

    def __init__(self, count: int) -> None:
        self.numbers: Array = np.full(count, NONE, np.int64)
        self.several: dict[int, list[int]] = {}
        self.loosely = ""  # the end of a sentence about the label file, if some of its names fit only loosely

    def __getitem__(self, at: int) -> list[int]:
        """The images that fit a label best."""
        return [int(self.numbers[at])] if self.numbers[at] >= 0 else self.several.get(at, [])

    def __setitem__(self, at: int, fitting: list[int]) -> None:
        self.several.pop(at, None)
        self.numbers[at] = fitting[0] if len(fitting) == 1 else SEVERAL if fitting else NONE
        if len(fitting) > 1:
            self.several[at] = fitting

    def move_to(self, others: Array) -> None:
        """From each image to the one that stands for it, as one image of a pair does for both."""
        self.numbers[self.numbers >= 0] = others[self.numbers[self.numbers >= 0]]
        for at, fitting in list(self.several.items()):
            self[at] = list(dict.fromkeys(others[fitting].tolist()))


def match(
    count: int,
    references: Callable[[int], Sequence[str]],
    files: Files,
    numbers: Array,
    is_loose: bool = False,
    allows_prefix: bool = False,
) -> Matches:
    """Joins `count` labels to these images. `references` gives a label's names for its image, the best first.

    A name may lack the extension or leading folders. If it `is_loose`, a label's last name may also have a foreign
    path or another extension, where that leaves one image that no other label names. The result tells of that, but
    with `allows_prefix` not of a name that only has more folders before the image's whole path.
    """
    index, found = _Index(files, numbers), Matches(count)
    for at in range(count):
        best: list[int] = []
        for reference in references(at):
            fitting = index.ending_in(reference)
            if len(fitting) == 1 or not best:
                best = fitting
            if len(best) == 1:
                break
        found[at] = best
    if is_loose and (found.numbers == NONE).any():
        _match_loosely(found, references, index, allows_prefix)
    return found


def _match_loosely(
    found: Matches, references: Callable[[int], Sequence[str]], index: "_Index", allows_prefix: bool
) -> None:
    names = index.files.names
    is_taken = np.zeros(len(names), bool)
    is_taken[found.numbers[found.numbers >= 0]] = True
    claims, is_contested = np.zeros(len(names), np.int64), np.zeros(len(names), bool)
    open_labels, is_odd = np.flatnonzero(found.numbers == NONE), np.zeros(len(found.numbers), bool)
    for at in open_labels.data:
        written = parts_of(references(at)[-1])
        found[at] = fitting = index.nearest(written, is_taken)
        if len(fitting) == 1:  # a/1.jpg and b/1.jpg are two images, so neither may have the one 1.jpg
            claim = hash((*written[:-1], _cut(written[-1])[1].lower())) or 1
            is_contested[fitting[0]] |= claims[fitting[0]] not in (0, claim)
            claims[fitting[0]] = claim
            own = names[fitting[0]].split("/")
            stated_split, own_split = (
                split_in("/".join(written[-len(own) - 1 : -len(own)])),
                split_in(index.files.root.name),
            )
            is_prefixed = written[-len(own) : -1] == own[:-1] and not (stated_split and own_split)
            is_odd[at] = not (allows_prefix and is_prefixed and has_extension(written[-1], own[-1]))
    matched = open_labels[found.numbers[open_labels] >= 0]
    found.numbers[matched[is_contested[found.numbers[matched]]]] = NONE
    if len(odd := np.flatnonzero(is_odd & (found.numbers >= 0))):
        example = f"{printable(references(int(odd[0]))[-1])} is taken to be {printable(names[found[int(odd[0])][0]])}"
        found.loosely = (
            f"gives another folder or extension for {counted(len(np.unique(found.numbers[odd])), 'image')}. "
            f"Each fits one file by its name: {example}."
        )


def has_extension(written: str, own: str) -> bool:
    return _cut(written)[1].lower() in ("", _cut(own)[1].lower())


class _Index:
    """Images by every tail of their paths. It holds hashes, so that a million images take some 30 MB."""

    def __init__(self, files: Files, numbers: Array) -> None:
        self.files, self._root = files, files.root.name
        files.names.expect_any_order()  # that of the labels, in which the samples are then read
        hashes, owners = array.array("q"), array.array("q")
        self._folder_tails: set[str] = set()
        folder: list[str] = []
        for number in np.ascontiguousarray(numbers, np.int64).data:
            parts = self._path(number)
            for key in _keys(parts):
                hashes.append(hash(key))
                owners.append(number)
            if parts[:-1] != folder:
                folder = parts[:-1]
                self._folder_tails.update(_keys([*folder, ""]))
        order = np.argsort(np.frombuffer(hashes, np.int64), kind="stable")
        self._hashes, self._owners = (np.frombuffer(each, np.int64)[order].data for each in (hashes, owners))
        self.ending_in = functools.lru_cache(1024)(self._ending_in)

    def _path(self, number: int) -> list[str]:
        return [self._root, *self.files.names[number].split("/")]

    def _candidates(self, written: list[str]) -> Sequence[int]:
        wanted = hash(next(_keys(written)))
        first = bisect.bisect_left(self._hashes, wanted)
        return self._owners[first : bisect.bisect_right(self._hashes, wanted, first)]

    def _ending_in(self, reference: str) -> list[int]:
        written = parts_of(reference)
        return self._best(written, self._candidates(written), any_extension=False)

    def nearest(self, written: list[str], is_taken: Array) -> list[int]:
        """The free images of this name, in the folders that share the most with its path."""
        while len(written) > 1 and next(_keys([*written[:-1], ""])) not in self._folder_tails:
            written = written[1:]
        candidates = self._candidates(written)
        free = [number for number in candidates if not is_taken[number]] if len(candidates) <= _MOST_CANDIDATES else []
        return self._best(written, free, any_extension=False) or self._best(written, free, any_extension=True)

    def _best(self, written: list[str], candidates: Sequence[int], any_extension: bool) -> list[int]:
        """Those whose path is spelled most like the written one."""
        stem, extension = _cut(written[-1])
        best: list[int] = []
        top_score: tuple[bool, ...] = ()
        for number in candidates:
            parts = self._path(number)
            if not any_extension and not has_extension(written[-1], parts[-1]):
                continue
            if len(candidates) == 1:
                return [number]
            own_stem, own_extension = _cut(parts[-1])
            is_whole, same_folders = len(parts) - len(written) <= 1, written[:-1] == parts[-len(written) : -1]
            score = is_whole, composed(stem) == composed(own_stem), same_folders, extension == own_extension
            if score > top_score:
                best, top_score = [number], score
            elif score == top_score:
                best.append(number)
        return best
