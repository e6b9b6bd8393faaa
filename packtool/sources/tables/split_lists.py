"""Text, CSV or JSON files that name the images, and have a split in their own names, divide any set of image files.

Food-101's `meta/train.txt` is one. So are `splits/val/ids.txt`, a JSON object with a list for each split, and CUB's
`train_test_split.txt`. An image that no list names goes to training, or if training has a list, to a split called
`other`. `trainval.txt` is training, less the images of `val.txt`. Lists of several folds stop the run, and `--ignore`
chooses.
"""

import collections
import contextlib
import itertools
import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from packtool.amounts import counted
from packtool.arrays import Array
from packtool.errors import printable, some
from packtool.sources import vocabulary
from packtool.sources.files.file_samples import image_files, picked
from packtool.sources.files.listing import Files
from packtool.sources.files.text import Malformed, TextFile, read_json
from packtool.sources.layout import matching
from packtool.sources.layout.mentions import Mention, ignored_test, image_test, listed_split, mentions, reference_in
from packtool.sources.report import Report, ignoring
from packtool.sources.splits import Indexed, Source, Splits
from packtool.sources.tables import columns
from packtool.sources.tables.sheets import sheet_of
from packtool.sources.vocabulary import (
    IMAGE_EXTENSIONS,
    REST,
    SPLIT_NAME,
    is_called_train,
    is_same_split,
    is_split,
    names_a_split,
    split_in,
    stem_of,
    training_first,
)
from packtool.storage.place import Place

_CUBS_FLAGS, _CUBS_NAMES = "train_test_split.txt", "images.txt"
Members = dict[str, Array]  # the numbers of each split's images


class SplitList(NamedTuple):
    path: str
    file: Place
    split: str
    references: list[str]


def _strings_in(value: object) -> Iterator[str]:
    waiting = [value]
    while waiting:
        if isinstance(each := waiting.pop(), dict):
            waiting += [part for pair in reversed(each.items()) for part in reversed(pair)]
        elif isinstance(each, list):
            waiting += reversed(each)
        elif isinstance(each, str):
            yield each


def _lines(file: Place, report: Report) -> list[str]:
    lines = TextFile(file, report.options.max_label_bytes).lines()
    return [line.strip() for line in lines if line.strip(" ,;\t\r\n") and not line.startswith("#")]


def _lists_in(mention: Mention, files: Files, report: Report) -> Iterator[SplitList]:
    path, file, names_an_image, split = mention.path, mention.file, image_test(files), listed_split(mention.path, files)
    if path.lower().endswith(".json") and (split or re.search(r'(?i)"train(?:ing)?"\s*:\s*[\[{]', mention.text)):
        content = read_json(file, report.options.max_label_bytes)
        keys = [key for key in content if names_a_split(key)] if isinstance(content, dict) else []
        for name, part in ({key.lower(): content[key] for key in keys} if len(keys) > 1 else {split: content}).items():
            strings = _strings_in(part)
            own = [each for each in strings if names_an_image(each) or each.lower().endswith(IMAGE_EXTENSIONS)]
            yield SplitList(path, file, name, own)
    elif mention.has_values and (by_column := _by_a_column(file, files, report)):
        yield from (SplitList(path, file, name, references) for name, references in by_column.items())
    elif split and not path.lower().endswith(".xml"):
        lines = _lines(file, report)
        references = [reference_in(line, names_an_image) for line in lines]
        own = [reference or re.split(r"[,;\t]", line)[0] for reference, line in zip(references, lines, strict=True)]
        yield SplitList(path, file, split, own if references[0] else own[1:])  # without its heading


def _by_a_column(file: Place, files: Files, report: Report) -> dict[str, list[str]]:
    found = collections.defaultdict(list)
    with contextlib.suppress(Malformed):
        sheet = sheet_of(file, image_test(files), report.options)
        options = replace(report.options, label_column=None, split_column=None)
        if report.options.split_column != "none" and (
            split_of := columns.split_of_sheet(sheet, Report(sheet.file, options))
        ):
            for line, cells in sheet.rows():
                if (split := split_of(cells)) and not SPLIT_NAME.fullmatch(split):
                    cause = f"its split is {split[:40]!r}, which can't name a folder"
                    raise Malformed(f"line {line:,}", cause).fatal(file)
                if split and sheet.image_column < len(cells):
                    found[split].append(cells[sheet.image_column])
    return found


def _cubs_lists(files: Files, report: Report) -> Iterator[SplitList]:
    """CUB-200 and NABirds give each image an id in one file, and each id 1 for training or 0 in another."""
    for path in (path for path in files.others if posixpath.basename(path) == _CUBS_FLAGS):
        if (files.root / (of_names := posixpath.join(posixpath.dirname(path), _CUBS_NAMES))).is_file():
            report.use(files.root / of_names)
            name_of, flags = (
                dict(line.partition(" ")[::2] for line in _lines(files.root / each, report))
                for each in (of_names, path)
            )
            for split, flag in (("train", "1"), ("test", "0")):
                yield SplitList(
                    path, files.root / path, split, [name_of.get(id, id) for id in flags if flags[id].strip() == flag]
                )


def unused_lists(files: Files, report: Report) -> list[SplitList]:
    """Where some are called just train.txt and the like, others, as VOC's aeroplane_train.txt, have other uses."""
    found = list(_cubs_lists(files, report))
    mentioning = [] if found else list(mentions(files, report))
    plain = [
        each for each in mentioning if names_a_split(stem_of(each.path)) and not stem_of(each.path)[-1].isdecimal()
    ]
    for mention in plain if len(plain) > 1 else mentioning:
        try:
            found += (each for each in _lists_in(mention, files, report) if each.split and each.references)
        except Malformed as error:
            raise error.fatal(mention.file) from None
    return found


def images_of(
    listed: SplitList, files: Files, samples: Array, sample_of_image: Array | None = None
) -> tuple[Array, matching.Matches]:
    """The numbers of those that it names, in its order, and what fits each of its lines.

    A name means one of `samples` rather than its mask, or another file that is no sample. `sample_of_image` is the
    report's: any image of a pair stands for it.
    """
    fits = matching.match(
        len(listed.references), lambda at: [listed.references[at]], files, files.tree(""), is_loose=True
    )
    if sample_of_image is not None:
        fits.move_to(sample_of_image)
    is_a_sample = np.isin(np.arange(len(files.names)), samples)
    for at, fitting in list(fits.several.items()):  # val.txt means val/1.png, and not train/1.png
        own = [each for each in fitting if is_same_split(listed.split, files.names[each])] or fitting
        fits[at] = [each for each in own if is_a_sample[each]] or own
    numbers = fits.numbers[fits.numbers >= 0]
    return numbers[np.sort(np.unique(numbers, return_index=True)[1])], fits


def _members(found: list[tuple[SplitList, Array]]) -> tuple[Members, tuple[str, str] | None]:
    """From each list's images. With them, the paths of two lists of one split that differ, as those of folds do."""
    members: Members = {}
    paths, rivals = dict[str, str](), None
    for listed, numbers in found:
        split = next((each for each in members if each[:3] == listed.split[:3] == "val"), listed.split)
        known = members.setdefault(split, numbers)
        if paths.setdefault(split, listed.path) == listed.path or set(known.tolist()) == set(numbers.tolist()):
            continue
        if posixpath.basename(paths[split]) == posixpath.basename(listed.path) and not np.isin(numbers, known).any():
            members[split] = np.concatenate([known, numbers])  # each class has lists of its own
        else:
            rivals = rivals or (paths[split], listed.path)
    if "trainval" in members:
        held_out = [numbers for split, numbers in members.items() if split.startswith("val")]
        numbers = members.pop("trainval")
        members.setdefault("train", numbers[~np.isin(numbers, np.concatenate([numbers[:0], *held_out]))])
    return members, rivals


def _doubt_the_version(one: str, other: str, lists: list[SplitList], report: Report) -> None:
    def version(path: str) -> str:
        return vocabulary.without_role_words(vocabulary.in_words(path))

    rest = list(dict.fromkeys(each.path for each in lists if version(each.path) != version(one))) or [other]
    cause = f"{printable(one)} and {printable(other)} list different images for one split."
    report.doubt(cause, {f"To go by {printable(one)}": ignoring(*rest)})


def _report_list(listed: SplitList, fits: matching.Matches, files: Files, report: Report) -> None:
    report.use(listed.file)
    report.split_lists.append(listed.file)
    report.read_as("splits", f"{printable(listed.split)} is listed in {printable(listed.path)}")
    unmatched = (listed.references[at] for at in np.flatnonzero(fits.numbers == matching.NONE).tolist())
    if lost := list(itertools.filterfalse(ignored_test(report), unmatched)):
        report.lacks(f"{printable(listed.path)} lists {counted(len(lost), 'missing image')}: {some(lost, 3)}.")
    _doubt_unclear_names(listed, fits, files, report)


def _doubt_unclear_names(listed: SplitList, fits: matching.Matches, files: Files, report: Report) -> None:
    for at, fitting in list(fits.several.items())[:1]:
        options = some([files.names[each] for each in fitting], 3)
        cause = f"In {printable(listed.path)}, {printable(listed.references[at])} could be {options}."
        report.doubt(cause, {"To leave the list out": ignoring(listed.path)})


def _divided(source: Indexed, numbers: Array, members: Members, report: Report) -> dict[str, Source]:
    """`numbers` are the source's images. One that no list names is for training, or else goes to a split of its own."""
    order = np.argsort(numbers, kind="stable")
    indices = {split: order[numbers[order].searchsorted(own[np.isin(own, numbers)])] for split, own in members.items()}
    for split in [split for split in indices if split != "train"]:
        if len(indices[split]) and np.array_equal(np.sort(indices[split]), np.sort(indices.get("train", order[:0]))):
            report.note(f"The list of {printable(split)} has just the training images, so it gets no pack.")
            del indices[split]
    if len(rest := np.setdiff1d(order, np.concatenate(list(indices.values())))):
        name = REST if any(map(is_called_train, indices)) else "train"
        indices[name] = rest
        report.read_as("splits", f"{name} has the {counted(len(rest), 'image')} that no list names")
    names = sorted((split for split in indices if len(indices[split])), key=training_first)
    return {
        split: replace(picked(source, indices[split]), faults=source.faults if split == names[0] else ())
        for split in names
    }


def _by_lists(splits: Splits, files: Files, report: Report) -> Splits:
    if not (lists := unused_lists(files, report)):
        return splits
    samples = np.concatenate([own.numbers for own in map(image_files, splits.values()) if own])
    found = [(listed, *images_of(listed, files, samples, report.sample_of_image)) for listed in lists]
    members, rivals = _members([(listed, numbers) for listed, numbers, _ in found])
    home = min(splits, key=training_first)
    source, own = splits[home], image_files(splits[home])
    assert isinstance(source, Indexed) and own
    inside = {split: numbers for split, numbers in members.items() if np.isin(numbers, own.numbers).any()}
    held_out = [split for split in inside if not is_called_train(split)]
    for listed, _, fits in found if len(splits) == 1 and not held_out else ():
        if not is_called_train(listed.split):
            _doubt_unclear_names(listed, fits, files, report)
    if not held_out or all(len(np.intersect1d(inside[split], own.numbers)) == source.count for split in held_out):
        return splits
    if clashing := [split for split in held_out for other in splits if other != home and is_same_split(split, other)]:
        path = next(each.path for each in lists if is_same_split(each.split, clashing[0]))
        cause = f"{printable(path)} holds out images that lie in the folder of {printable(home)}."
        report.doubt(cause, {"To go by the folders": ignoring(*dict.fromkeys(each.path for each in lists))})
        return splits
    for listed, _, fits in found:
        _report_list(listed, fits, files, report)
    if rivals:
        _doubt_the_version(*rivals, lists, report)
    report.inferred.add("lists")
    return {
        **{split: each for split, each in splits.items() if split != home},
        **_divided(source, own.numbers, inside, report),
    }


def _by_paths(source: Source, report: Report) -> Splits | None:
    """Where each class has its own train/ and test/, or the files are called train_1.png and test_1.png."""
    own = image_files(source)
    assert isinstance(source, Indexed) and own

    def of_folder(path: str) -> str:
        return next((split_in(name) for name in reversed(path.split("/")[:-1]) if is_split(name)), "")

    for what, split_of in (("folders", of_folder), ("files", lambda path: split_in(stem_of(path)))):
        groups = collections.defaultdict(list)
        for number in own.numbers.data:
            if not (split := split_of(own.files.names[number])):
                break
            groups[split].append(number)
        else:
            if len(groups) > 1 and "train" in groups:
                report.read_as("splits", f"{some(sorted(groups, key=training_first))}, by the names of the {what}")
                return _divided(source, own.numbers, {split: np.array(each) for split, each in groups.items()}, report)
    return None


def with_listed_splits(splits: Splits, report: Report) -> Splits:
    """What a dataset declares outranks what its folders suggest, so lists may divide a folder called train."""
    first = splits[min(splits, key=training_first)]
    if report.options.is_literal or report.has_declared_splits or not first.count or not (own := image_files(first)):
        return splits
    if report.options.infers("lists"):
        splits = _by_lists(splits, own.files, report)
    is_one = len(splits) == 1 and report.options.split_column != "none"
    return (is_one and _by_paths(first, report)) or splits
