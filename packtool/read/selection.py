"""`indices=`: the samples that are read, as positions, a mask or names."""

import collections
import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterable, Set
from typing import Any

import numpy as np

from packtool.amounts import counted
from packtool.arrays import Array, Integers
from packtool.errors import OptionError, printable, some
from packtool.read.data import Data

# A list of names may leave out their extensions, their folders, or both. The fullest form that fits is taken.
_FORMS: tuple[Callable[[str], str], ...] = (
    str,
    lambda name: posixpath.splitext(name)[0],
    posixpath.basename,
    lambda name: posixpath.splitext(posixpath.basename(name))[0],
)
_MARK_OF_AN_INPUT = re.compile(r"(?i)(?:[_-]?x\d|[_-](?:lr|hr|lq|gt))+$")


def as_array(values: object) -> Array:
    try:
        if hasattr(values, "detach"):  # a torch tensor
            tensor = values.detach().cpu()
            values = (tensor.double() if tensor.is_floating_point() else tensor).numpy()
        return np.array(values)
    except (TypeError, ValueError):
        return np.array(None)


def checked_selection(indices: object, data: Data) -> Integers | None:
    if indices is None:
        return None
    given: Any = sorted(indices) if isinstance(indices, Set) else indices
    chosen, samples = as_array(given), data.samples
    if chosen.ndim == 1 and len(chosen) and chosen.dtype.kind in "UO" and _are_names(given):
        return _named(list(map(_spelled, given)), data)
    if chosen.dtype == bool and chosen.shape == (samples,):
        if not chosen.any():
            raise OptionError("indices is a mask that selects no sample.")
        chosen = np.flatnonzero(chosen)
    elif chosen.shape == (samples,) and samples > 2 and chosen.dtype.kind in "iu" and chosen.max() == 1:
        raise OptionError(
            "indices has a 0 or a 1 for each sample, which would select the first two again and again. A mask must "
            "be of bools: pass indices=np.array(mask, bool)."
        )
    if chosen.ndim != 1 or not len(chosen) or chosen.dtype.kind not in "iu":
        raise OptionError(
            f"indices must be a non-empty list of whole numbers or of names, or a mask of {samples:,} booleans."
        )
    if (outside := chosen[(chosen < 0) | (chosen >= samples)]).size:
        raise OptionError(
            f"indices must be from 0 to {samples - 1:,}, and one is {outside[0]}. If they are names, give them as text."
        )
    return chosen.astype(np.int64)


def _are_names(values: Iterable[object]) -> bool:
    return all(isinstance(each, str) or hasattr(each, "__fspath__") for each in values)


def _spelled(name: object) -> str:
    """As a line of a list, or a path on another system, has it."""
    return unicodedata.normalize("NFC", str(name).strip().replace("\\", "/")).removeprefix("./")


def _named(wanted: list[str], data: Data) -> Integers:
    names, found = data.column("name").take(np.arange(data.samples)), dict[str, int]()
    spelled, missing = list(map(_spelled, names)), set(wanted)
    for form in _FORMS:
        matches = collections.defaultdict(list)
        for index, name in enumerate(map(form, spelled if missing else ())):
            if name in missing:
                matches[name].append(index)
        for name, (index, *others) in matches.items():
            if others:
                raise OptionError(
                    f"indices has the name {printable(name)}, which fits {counted(1 + len(others), 'sample')} of "
                    f"{data} ({some([names[each] for each in (index, *others)], 3)}). Give the whole "
                    "name, or a position."
                )
            found[name] = index
        missing -= found.keys()
    if missing and data.manifest.roles and (of_partners := _by_a_partners_name(missing, spelled)):
        found, missing = found | of_partners, missing - of_partners.keys()
    if missing:
        raise OptionError(
            f"{data} has no sample for {counted(len(missing), 'name')} in indices: {some(sorted(missing), 3)}. Its own "
            f"are like {printable(names[0])}."
        )
    return np.array([found[name] for name in wanted], np.int64)


def _by_a_partners_name(wanted: Set[str], names: list[str]) -> dict[str, int]:
    """A pair is named by its first file, LR/0001x4.png, and a list may have its second, 0001.png."""

    def bare(name: str) -> str:
        return _MARK_OF_AN_INPUT.sub("", _FORMS[-1](name))

    keys = list(map(bare, names))
    counts, index_of = collections.Counter(keys), {key: index for index, key in enumerate(keys)}
    return {name: index_of[bare(name)] for name in wanted if "/" not in name and counts[bare(name)] == 1}
