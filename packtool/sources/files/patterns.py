"""Paths that stand for many files: train-*.tar, or train-{000..123}.tar as WebDataset writes it."""

import fnmatch
import posixpath
import re
from collections.abc import Sequence

from packtool.errors import OptionError, SourceError
from packtool.sources.files.listing import listing, path_key
from packtool.sources.names import natural
from packtool.sources.options import SourceOptions
from packtool.storage.place import Place

_BRACES = re.compile(r"\{(?:(\d{1,9})\.\.(\d{1,9})|([^{}]*,[^{}]*))\}")
_MOST_NAMES = 1_000_000


def is_pattern(place: Place) -> bool:
    """A file may have such marks in its own name."""
    has_marks = "*" in place.path or _BRACES.search(place.path)
    return bool(has_marks) and not place.is_file() and not place.is_dir()


def has_braces(place: Place) -> bool:
    return bool(_BRACES.search(place.path))


def _spelled_out(name: str) -> list[str]:
    if not (found := _BRACES.search(name)):
        return [name]
    rests = _spelled_out(name[found.end() :])
    numbers = range(int(found[1]), int(found[2]) + 1) if found[1] else range(0)
    if max(len(numbers), found[0].count(",")) * len(rests) > _MOST_NAMES:
        raise OptionError(f"{name!r} stands for more than {_MOST_NAMES:,} files.")
    choices = [str(number).zfill(len(found[1])) for number in numbers] if found[1] else found[3].split(",")
    return [name[: found.start()] + choice + rest for choice in choices for rest in rests]


def _matches(place: Place, options: SourceOptions) -> list[Place]:
    if not is_pattern(place):
        return [place]
    found = []
    for folder in _matches(place.parent, options):
        for name in _spelled_out(place.name):
            if "*" in name:
                names = [each for group in listing(folder, options) for each in group] if folder.is_dir() else []
                found += [folder / each for each in sorted(fnmatch.filter(names, name), key=natural)]
            elif "*" not in place.parent.path or (folder / name).is_file() or (folder / name).is_dir():
                found.append(folder / name)
    return found


def files_of(pattern: Place, options: SourceOptions) -> list[Place]:
    """Those that braces name need not exist."""
    if found := [each for each in _matches(pattern, options) if "*" not in pattern.name or not each.is_dir()]:
        return found
    raise SourceError(f"No file matches {pattern}. A pattern names files, and not folders.")


def by_their_paths(files: Sequence[Place]) -> dict[str, Place]:
    """From the folder that holds them all."""
    paths = [path_key(file).replace("\\", "/") for file in files]
    shared = posixpath.dirname(posixpath.commonprefix(paths))
    return {path[len(shared) :].lstrip("/"): file for path, file in zip(paths, files, strict=True)}


def named_by(paths: Sequence[str], pattern: str) -> list[int]:
    """The files that a pattern names, by their paths or their names, or by those of a folder that they are in."""
    pattern = pattern.replace("\\", "/").removeprefix("./").rstrip("/")
    spellings = {pattern, re.sub(r"([*?[])", r"[\1]", pattern)}
    forms = (start + each + end for each in spellings for start in ("", "*/") for end in ("", "/*"))
    matches = re.compile("|".join(map(fnmatch.translate, forms))).match
    return [number for number, path in enumerate(paths) if matches(path)]
