"""The files of a sharded dataset: which they are, which split each is of, and which are missing."""

import collections
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from packtool.amounts import counted
from packtool.errors import SourceError, printable, some, warn
from packtool.sources import patterns
from packtool.sources.account import Account
from packtool.sources.base import Fault
from packtool.sources.files import walk
from packtool.sources.names import natural, split_in
from packtool.sources.parts import Part
from packtool.storage.place import Place

_OF_TOTAL = re.compile(r"(\d{1,9})[-_]of[-_](\d{1,9})")
_NUMBERED = re.compile(r"(.*?)(\d{1,9})(\D*)", re.S)
_NO_SPLITS = ("", "data", "part", "shard")
_REMOTE_THREADS = 16


class Shards(NamedTuple):
    """By split: the parts, and a fault for each gap in a numbered set of files."""

    parts: dict[str, list[Part]]
    faults: dict[str, list[Fault]]


def shards_in(
    place: Place, extension: re.Pattern[str], noun: str, parts_of: Callable[[Place], Sequence[Part]], account: Account
) -> Shards:
    """`place` is a file, a pattern, or a folder, in which the files' names must hold the `extension`."""
    is_folder = place.is_dir()
    if is_folder:
        every = (posixpath.join(path, name) for path, found in walk(place) for name in found.files)
        files = {
            path: place / path for path in sorted(every, key=natural) if extension.search(posixpath.basename(path))
        }
    else:
        files = patterns.by_their_paths(patterns.files_of(place) if patterns.is_pattern(place) else [place])
    if not files:
        raise SourceError(f"{place} holds no {noun}.")
    shards = Shards({}, {})
    for split, paths in _by_split(list(files), extension, place if is_folder else None).items():
        with ThreadPoolExecutor(_REMOTE_THREADS if place.is_remote else 1, "packtool") as pool:
            of_files = list(pool.map(parts_of, (files[path] for path in paths)))
        for first, *_ in of_files:
            account.use(first.place, first.stamp)
        shards.parts[split] = [part for parts in of_files for part in parts]
        shards.faults[split] = [] if patterns.has_braces(place) else list(_gaps(paths, files, is_folder))
        if not is_folder and len(files) == 1 and shards.faults.pop(split) and not patterns.is_pattern(place):
            warn(f"{place} is one shard of several. To convert them all, name their folder.")
        if len(files) > 1:
            account.guess("splits", f"{printable(split) or 'one'} from {counted(len(paths), 'file')}: {some(paths, 2)}")
    return shards


def _stem(name: str, extension: re.Pattern[str]) -> str:
    """train for train-00003-of-00042-8f2c.parquet, and mnist-test for mnist-test.tfrecord-00000-of-00001."""
    if found := _OF_TOTAL.search(name):
        return extension.sub("", name[: found.start()].rstrip("-_. ")).rstrip("-_. ")
    return re.sub(r"[-_. \d]*$", "", extension.sub("", name))


def _by_split(paths: list[str], extension: re.Pattern[str], folder: Place | None) -> dict[str, list[str]]:
    """A split is named by the file, or else by its folder. `folder` is SRC, unless a pattern chose the files."""
    sets = collections.defaultdict(list)
    for path in paths:
        home, name = posixpath.split(path)
        numbered = _OF_TOTAL.search(name)
        sets[home, _stem(name, extension), int(numbered[2]) if numbered else 0].append(path)
    words = {key: split_in(key[1]) or split_in(key[0]) for key in sets}
    has_splits = any(words.values())
    shared = posixpath.commonprefix([stem for _, stem, _ in sets]).rpartition("-")[0] if len(sets) > 1 else ""
    groups = collections.defaultdict(list)
    for key in sets:
        home, stem, total = key
        own = stem.removeprefix(shared).strip("-_. ")
        own = posixpath.basename(home) if own in _NO_SPLITS else own
        has_namesake = any(each[0] == home and each[1] != stem and words[each] == words[key] for each in sets if total)
        is_own = has_namesake or (has_splits and not words[key])
        groups[(own or "other") if is_own else words[key]].append(key)
    for split, keys in groups.items() if folder else ():
        homes = {_above_the_split(home) for home, _, _ in keys} if split else set()
        if len(homes) > 1 or sum(bool(total) for _, _, total in keys) > 1:
            raise SourceError(
                f"{folder} holds several datasets, or versions of one: {some([sets[key][0] for key in keys])}. Name "
                "the folder of one, or to take them together, a quoted pattern with *."
            )
    return {split: [path for key in keys for path in sets[key]] for split, keys in groups.items()}


def _above_the_split(home: str) -> str:
    """train/a and train/b are one dataset, and small/train and large/train are two."""
    parts = home.split("/")
    return "/".join(parts[: next((at for at, part in enumerate(parts) if split_in(part)), len(parts))])


def _gaps(paths: list[str], files: dict[str, Place], checks_plain_numbers: bool) -> Iterator[Fault]:
    """x-00003-of-00042 says how many there are. Among 000.tar, 001.tar and so on, only an inner gap shows."""
    sets: dict[tuple[str, str, int], dict[int, str]] = collections.defaultdict(dict)
    for path in paths:
        home, name = posixpath.split(path)
        if found := _OF_TOTAL.search(name):
            sets[posixpath.join(home, name[: found.start()]), "", int(found[2])][int(found[1])] = path
        elif checks_plain_numbers and (found := _NUMBERED.fullmatch(name)) and len(found[2]) > 1:
            sets[posixpath.join(home, found[1]), f"{len(found[2])}{found[3]}", 0][int(found[2])] = path
    for (_, _, total), members in sets.items():
        first = int(total in members) if total else min(members)  # some tools count from 1
        expected = total or max(members) + 1 - first
        if len(members) >= expected or (not total and (first > 1 or 2 * len(members) <= expected)):
            continue
        missing = [number for number in range(first, first + min(expected, len(members) + 5)) if number not in members]
        lost, example = expected - len(members), members[min(members)]
        cause = (
            f"its set of {expected:,} shards lacks {lost:,} (number {some(missing[:5])}{', ...' if lost > 5 else ''})"
        )
        yield Fault(files[example], "", f"shard {missing[0]}", cause)
