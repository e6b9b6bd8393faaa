"""Finds the image that a label names, however the path was written."""

import collections
from collections.abc import Iterable, Iterator

from packtool.sources.files import IMAGE_EXTENSIONS, Files
from packtool.sources.names import composed


def _parts(path: str) -> list[str]:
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
    return next(_keys(_parts(reference)[-1:]))


def match(references: Iterable[str], files: Files, numbers: Iterable[int]) -> dict[str, list[int]]:
    """The files that fit each reference best: one, or several where it leaves doubt. One that fits none is left out.

    A reference may lack the extension or leading folders, or have more of those, as an absolute path does.
    """
    wanted = collections.defaultdict(list)
    for reference in dict.fromkeys(references):
        wanted[next(_keys(_parts(reference)))].append(reference)
    best: dict[str, tuple[tuple[bool, ...], list[int]]] = {}
    numbers, root = list(numbers), files.root.name
    for number in numbers:
        parts = [root, *files.names[number].split("/")]
        for dropped, key in enumerate(_keys(parts)):
            for reference in wanted.get(key, ()):
                _offer(best, reference, parts[dropped:], dropped <= 1, number)
    found = {reference: fits for reference, (_, fits) in best.items()}
    longer = collections.defaultdict(list)
    for reference in (each for group in wanted.values() for each in group if each not in found):
        for key in list(_keys(_parts(reference)))[1:]:
            longer[key].append(reference)
    if longer:
        taken, best = {number for fits in found.values() for number in fits}, {}
        for number in (each for each in numbers if each not in taken):
            parts = files.names[number].split("/")
            claims = longer.get(next(_keys(parts)), [])
            if len({tuple(_parts(claim)[:-1]) for claim in claims}) == 1:  # train/1.jpg and test/1.jpg leave doubt
                for reference in claims:
                    _offer(best, reference, parts, len(parts) > 1, number)
        found |= {reference: fits for reference, (_, fits) in best.items()}
    return found


def _offer(
    best: dict[str, tuple[tuple[bool, ...], list[int]]], reference: str, parts: list[str], is_whole: bool, number: int
) -> None:
    written = _parts(reference)
    (stem, extension), (own_stem, own_extension) = _cut(written[-1]), _cut(parts[-1])
    if extension and extension.lower() != own_extension.lower():
        return
    same_folders = written[-len(parts) : -1] == parts[:-1]
    score = is_whole, composed(stem) == composed(own_stem), same_folders, extension == own_extension
    if reference not in best or score > best[reference][0]:
        best[reference] = score, [number]
    elif score == best[reference][0]:
        best[reference][1].append(number)
