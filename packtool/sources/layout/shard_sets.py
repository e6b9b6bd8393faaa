"""The files of a Parquet, WebDataset or TFRecord set, and which split each is of.

A file's name, or else its folder's, gives its split: `train-00000-of-00042.parquet`, `validation/0.tar`, or beside
those `extra-00000-of-00002`. Several versions of one split are refused: name one, or join them with a pattern. Outside
Parquet, a key that mixes splits stops the run, unless `--split-column none` keeps it as a field.

A missing file obeys `--on-error`, where something shows it: a name with `-of-00042`, a gap among the numbers, timm's
`_info.json`, or img2dataset's statistics. Naming one file or a `{000..003}` range converts just those. Copies such as
`0 (1).tar`, and Spark's `_temporary`, are left out.
"""

import collections
import posixpath
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from packtool.amounts import counted
from packtool.errors import SourceError, printable, some
from packtool.sources.files import patterns
from packtool.sources.files.listing import REMOTE_THREADS, paths_in
from packtool.sources.layout import missing_files
from packtool.sources.layout.missing_files import OF_TOTAL
from packtool.sources.names import natural
from packtool.sources.report import Report
from packtool.sources.splits import Fault
from packtool.sources.streamed import Part
from packtool.sources.vocabulary import split_in, training_first
from packtool.storage.place import Place

_NO_SPLITS = ("", "data", "part", "shard")
_PARTITION = re.compile(r"(?i)(?:^|/)(?!(?:split|set|subset)=)\w+=[^/]*")  # Spark's label=cat, which names no split


class Shards(NamedTuple):
    """By split: the parts, and a fault for each file that is missing."""

    parts: dict[str, list[Part]]
    faults: dict[str, list[Fault]]


def shards_in(
    place: Place, extension: re.Pattern[str], noun: str, parts_of: Callable[[Place], Sequence[Part]], report: Report
) -> Shards:
    """`place` is a file, a pattern, or a folder, in which the files' names must hold the `extension`."""
    is_folder, is_pattern = place.is_dir(), patterns.is_pattern(place)
    if is_folder:
        files, unlisted = _in_folder(place, extension, report)
    else:
        files, unlisted = (
            patterns.by_their_paths(patterns.files_of(place, report.options) if is_pattern else [place]),
            [],
        )
    if not files:
        raise SourceError(f"{place} holds no {noun}.")
    shards = Shards({}, {})
    for split, paths in _by_split(
        list(files), extension, place if is_folder else None, not report.options.is_literal
    ).items():
        with ThreadPoolExecutor(REMOTE_THREADS if place.is_remote else 1, "packtool") as pool:
            of_files = list(pool.map(parts_of, (files[path] for path in paths)))
        for first, *_ in of_files:
            report.use(first.place, first.stamp)
        shards.parts[split] = [part for parts in of_files for part in parts]
        gaps = list(missing_files.gaps({path: files[path] for path in paths}, checks_plain_numbers=is_folder))
        shards.faults[split] = gaps if is_folder or (is_pattern and not patterns.has_braces(place)) else []
        if gaps and not is_folder and not is_pattern:
            report.note(f"{place} is one shard of several. To convert them all, name their folder.")
        if len(files) > 1:
            report.read_as(
                "splits", f"{printable(split) or 'one'} from {counted(len(paths), 'file')}: {some(paths, 2)}"
            )
    for fault in unlisted:
        split = split_in(fault.name)
        shards.faults[split if split in shards.faults else min(shards.faults, key=training_first)].append(fault)
    return shards


def _in_folder(folder: Place, extension: re.Pattern[str], report: Report) -> tuple[dict[str, Place], list[Fault]]:
    """The shards by their paths, and a fault for each that a list there names in vain."""
    every = list(paths_in(folder, report.options))
    paths = {path for path in every if extension.search(posixpath.basename(path))}
    for path in sorted(paths):
        original = re.sub(r" ?\(\d+\)(?=\.[^/]+$)", "", path)  # as a browser names a second download
        if (original != path and original in paths) or "_temporary" in path.split("/"):  # as a failed Spark job leaves
            report.leave_out_file(
                "stray shard(s)", folder / path, "They look like copies. If they are not, rename them."
            )
            paths.remove(path)
    others = [path for path in every if path.endswith(".json")]
    faults = list(missing_files.against_lists(folder, paths, others, report)) if paths else []
    return {path: folder / path for path in sorted(paths, key=natural)}, faults


class _Set(NamedTuple):
    """What the files of one numbered set share. `total` is the count that their names state, or 0."""

    home: str
    stem: str
    total: int
    is_named_loosely: bool

    @property
    def split(self) -> str:
        """That which its name or its folder names, if any. save_to_disk gives each split a folder of data-0-of-3."""
        own_folder = posixpath.basename(self.home) if self.stem == "data" and self.total else ""
        return (
            own_folder
            or split_in(self.stem)
            or split_in(self.home)
            or split_in(f"{self.stem}/{self.home}", self.is_named_loosely)
        )


def _set_of(path: str, extension: re.Pattern[str], loosely: bool) -> _Set:
    """The stem is train for train-00003-of-00042-8f2c.parquet, and mnist-test for mnist-test.tfrecord-0-of-1."""
    home, name = posixpath.split(path)
    home = _PARTITION.sub("", home).strip("/")
    if found := OF_TOTAL.search(name):
        return _Set(
            home, extension.sub("", name[: found.start()].rstrip("-_. ")).rstrip("-_. "), int(found[2]), loosely
        )
    return _Set(home, re.sub(r"[-_. \d]*$", "", extension.sub("", name)), 0, loosely)


def _by_split(
    paths: list[str], extension: re.Pattern[str], folder: Place | None, loosely: bool
) -> dict[str, list[str]]:
    """`folder` is SRC, unless a pattern chose the files."""
    sets = collections.defaultdict(list)
    for path in paths:
        sets[_set_of(path, extension, loosely)].append(path)
    has_splits = any(each.split for each in sets)
    dataset = posixpath.commonprefix([each.stem for each in sets]).rpartition("-")[0] if len(sets) > 1 else ""
    stems = collections.Counter(
        (home, split) for home, split, _ in {(each.home, each.split, each.stem) for each in sets}
    )
    groups = collections.defaultdict(list)
    for each in sets:
        own_name = each.stem.removeprefix(dataset).strip("-_. ")
        own_name = (posixpath.basename(each.home) if own_name in _NO_SPLITS else own_name) or "other"
        has_a_namesake = each.total and stems[each.home, each.split] > 1  # as test_easy and test_hard
        groups[own_name if has_a_namesake or (has_splits and not each.split) else each.split].append(each)
    for split, own in groups.items() if folder else ():
        homes = {_above_the_split(each.home) for each in own} if split else set()
        if len(homes) > 1 or sum(bool(each.total) for each in own) > 1:
            raise SourceError(
                f"{folder} holds several datasets, or versions of one: {some([sets[each][0] for each in own])}. Name "
                "the folder of one, or to take them together, a quoted pattern with *."
            )
    return {split: [path for each in own for path in sets[each]] for split, own in groups.items()}


def _above_the_split(home: str) -> str:
    """train/a and train/b are one dataset, and small/train and large/train are two."""
    parts = home.split("/")
    return "/".join(parts[: next((at for at, part in enumerate(parts) if split_in(part)), len(parts))])
