"""Which files of a set were not downloaded: by the numbers in their names, or by a list that comes with them."""

import collections
import contextlib
import posixpath
import re
from collections.abc import Collection, Iterator

from packtool.errors import StorageError, printable, some
from packtool.sources.files.text import Malformed, read_json
from packtool.sources.report import Report
from packtool.sources.splits import Fault
from packtool.storage.place import Place

OF_TOTAL = re.compile(r"(\d{1,9})[-_]of[-_](\d{1,9})")
_WITH_ITS_COUNT = re.compile(r"(\D*)(\d{2,9})-(?:\d+x\d+-)?\d+(\.tfrec)")  # Kaggle's train03-2071.tfrec
_NUMBERED = re.compile(r"(.*?)(\d{2,9})(\D*)", re.S)
_LIST_BYTES = 1 << 26


def gaps(files: dict[str, Place], checks_plain_numbers: bool = True) -> Iterator[Fault]:
    """x-00003-of-00042 says how many there are. Among 000.tar, 001.tar and so on, only an inner gap shows."""
    sets: dict[tuple[str, str, int], dict[int, str]] = collections.defaultdict(dict)
    for path in files:
        home, name = posixpath.split(path)
        if found := OF_TOTAL.search(name):
            sets[posixpath.join(home, name[: found.start()]), "", int(found[2])][int(found[1])] = path
        elif (found := _WITH_ITS_COUNT.fullmatch(name) or _NUMBERED.fullmatch(name)) and checks_plain_numbers:
            sets[posixpath.join(home, found[1]), f"{len(found[2])}{found[3]}", 0][int(found[2])] = path
    for (_, _, total), members in sets.items():
        first = int(total in members) if total else min(members)  # some tools count from 1
        expected = total or max(members) + 1 - first
        lost = expected - len(members)
        if lost > 0 and (total or (first <= 1 and 2 * lost < expected)):
            missing = [
                number for number in range(first, first + min(expected, len(members) + 5)) if number not in members
            ]
            numbers = some(missing[:5]) + (", ..." if lost > 5 else "")
            cause = f"its set of {expected:,} files lacks {lost:,} (number {numbers})"
            yield Fault(files[members[min(members)]], "", f"file {missing[0]}", cause)


def _listed_by_split(file: Place) -> dict[str, list[str]]:
    """The splits that such a list names, and for timm's their files."""
    with contextlib.suppress(Malformed, StorageError, KeyError, TypeError):
        splits = read_json(file, _LIST_BYTES)["splits"]
        if isinstance(splits, dict):
            return {name: list(map(str, split["filenames"])) for name, split in splits.items()}
        return {str(split["name"] if isinstance(split, dict) else split): [] for split in splits}
    return {}


def against_lists(folder: Place, paths: Collection[str], others: Collection[str], report: Report) -> Iterator[Fault]:
    """`paths` are the shards in a folder. Among its `others` are timm's _info.json, datasets' dataset_dict.json, TFDS's
    dataset_info.json, and img2dataset's statistics of each shard. A whole split may be left out on purpose."""
    stems, has_tars = {posixpath.splitext(path)[0] for path in paths}, any(path.endswith(".tar") for path in paths)
    for path in others:
        home, name = posixpath.split(path)
        if name.endswith("_stats.json") and has_tars and name[0].isdecimal() and path[:-11] not in stems:
            yield Fault(folder / path, "", path, f"its shard, {printable(name[:-11])}.tar, is missing")
        if name not in ("_info.json", "dataset_dict.json", "dataset_info.json"):
            continue
        own = [each[len(home) :].lstrip("/") for each in paths if each.startswith(home)]
        listed = _listed_by_split(folder / path)
        for split, names in listed.items():
            lost = sorted(set(names) - set(own))
            if len(lost) < len(names):
                yield from (
                    Fault(folder / path, "", each, f"it lists {printable(each)}, which is missing") for each in lost
                )
            elif names or not any(split in each for each in own):
                report.lacks(f"{folder / path} lists the split {printable(split)}, and none of its files is there.")
        if listed:
            report.know(folder / path)
