"""With the same arguments to `split` or `folds`, a sample keeps its *side* through every append, relabel and drop.

A new sample goes to the side of an identical image, even a dropped one; else of the sample that it replaces; else of
its group; else to the side that most lacks its value of `stratify`. If that would put identical images or a group on
two sides, the call raises and names two of the samples. Drop the wrong one.

Sides are not kept in these cases, for which a column or a split of its own is safer:

- `stratify` or `group` is an array that is no field's values, and samples were dropped or replaced, or their values
  changed.
- The pack is converted again, or a pack is added to a list. Each pack of a list may be edited, but if two of them gain
  the same new group or image, the call may raise.
"""

# Sides are given again at every call, generation by generation, as the samples came in. So no edit changes one.

import functools
import numbers
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from packtool.amounts import counted
from packtool.arrays import Array
from packtool.errors import OptionError, some, whole_number
from packtool.kernel.draws import Purpose, key_of
from packtool.pack import history
from packtool.pack.samples import picture_keys
from packtool.read.joined_packs import packs_of
from packtool.read.sides import first_sides
from packtool.read.sides.balance import Balance, is_parted, units_of
from packtool.read.sides.lineage import Arrival, Field, Lineage, joined_keys, lineage_of
from packtool.read.sides.strata import Strata, codes_of, one_for_each, strata_of

FirstSides = Callable[[int, Strata, Array | None], Array]


class Request(NamedTuple):
    """`column` gives a field of every sample of `data`. The others are the caller's arguments."""

    data: Any
    column: Callable[[str], Any]
    stratify: Any
    group: Any
    seed: Any

    @property
    def key(self) -> int:
        return key_of(whole_number("seed", self.seed, 0), Purpose.SPLIT)


def split(request: Request, fraction: Any) -> tuple[Array, Array]:
    if not isinstance(fraction, numbers.Real) or not 0 < float(fraction) < 1:
        raise OptionError(f"split takes the part to hold out, between 0 and 1, such as 0.2, not {fraction!r}.")
    fraction = float(fraction)
    start = functools.partial(first_sides.of_split, fraction=fraction, key=request.key)
    sides = _sides(request, [1 - fraction, fraction], start)
    count, held = len(sides), int(sides.sum())
    # An edit changes no sample's side, so after one there is no better answer than the one that is left.
    is_edited = any(pack.manifest.history for pack in packs_of(request.data))
    is_far = any(
        not share / 2 * count - 1 <= found <= share * 2 * count + 1
        for share, found in ((fraction, held), (1 - fraction, count - held))
    )
    if held in (0, count) or (is_far and not is_edited):
        raise OptionError(
            "The groups are so few or so uneven, or so many samples are twins or were dropped, that "
            f"{held / count:.0%} would be held out, and not {fraction:.0%}. Ask for a part near that, or try another "
            "seed or other groups."
        )
    return np.flatnonzero(sides == 0), np.flatnonzero(sides == 1)


def folds(request: Request, count: Any) -> list[tuple[Array, Array]]:
    count = whole_number("The count of folds", count, 2, max(request.data.samples, 2))
    sides = _sides(request, [1 / count] * count, functools.partial(first_sides.of_folds, folds=count, key=request.key))
    return [(np.flatnonzero(sides != fold), np.flatnonzero(sides == fold)) for fold in range(count)]


def _sides(request: Request, shares: Sequence[float], start: FirstSides) -> Array:
    packs, count = list(packs_of(request.data)), request.data.samples
    stratify, group = (request.column(each) if isinstance(each, str) else each for each in request[2:4])
    strata_of(stratify, count)  # so that a wrong argument is named as it was given
    ties = {"the same pixels": units_of(*joined_keys(list(map(picture_keys, packs))).T)}
    if group is not None:
        ties["one group"] = codes_of(one_for_each("group", group, count))
    _require_enough_units(ties, len(shares))
    wanted = [_field_or_values(request, *each) for each in ((request.stratify, stratify), (request.group, group))]
    lineage = lineage_of(packs, wanted)
    sides: Array = _replayed(lineage, shares, start, request.key)[lineage.rows]
    for tie, values in ties.items():
        if (parted := np.flatnonzero(is_parted(values, sides))).size:
            own = parted[values[parted] == values[parted[-1]]]
            pair = np.array([own[sides[own] != sides[own[-1]]][0], own[-1]])
            raise OptionError(
                f"{request.data}: the samples {some(request.data.column('name').take(pair))} have {tie}, and since the "
                "pack was changed they belong to different sides. A new sample takes the side of its twin and of its "
                "group, and those may differ. Take the wrong one out with packtool relabel --drop."
            )
    return sides


def _require_enough_units(ties: dict[str, Array], needed: int) -> None:
    if (found := len(np.unique(units_of(*ties.values())))) < needed:
        noun = "group" if len(ties) > 1 else "sample"
        raise OptionError(
            f"There {f'is only one {noun}' if found == 1 else f'are only {counted(found, noun)}'}, where identical "
            f"images count as one, and {needed:,} parts are wanted."
        )


def _field_or_values(request: Request, given: Any, values: Any) -> Any:
    """Values that are a field's, as `dataset.labels` are, stand for that field: only a field has a history."""
    packs = packs_of(request.data)
    fields = [name for name in history.recorded_fields(packs[0]) if name in request.data.manifest.fields]
    if isinstance(given, str):
        return Field(given) if given in fields else values
    if values is None or not any(pack.manifest.history for pack in packs):
        return values
    return next((Field(name) for name in fields if _are_equal(request.column(name), values)), values)


def _are_equal(column: Any, values: Any) -> bool:
    if isinstance(column, list):
        return isinstance(values, list) and all(map(np.array_equal, column, values))
    try:
        return np.array_equal(column, values, equal_nan=column.dtype.kind == "f")
    except (TypeError, ValueError):  # text beside numbers, or lists of several lengths
        return False


def _replayed(lineage: Lineage, shares: Sequence[float], start: FirstSides, key: int) -> Array:
    """The side of each row. Which of two packs was appended to first is not known, so neither bears on the other."""
    first, sides, balance = lineage.first, np.full(lineage.row_count, -1), Balance(shares)
    strata, count = strata_of(first.values[0], len(first.rows)), len(first.rows)
    groups = None if first.values[1] is None else codes_of(np.asarray(first.values[1]))
    units = units_of(*first.keys.T, *([] if groups is None else [groups]))
    own = start(count, strata, groups)
    own[is_parted(units, own)] = -1
    balance.fill(own, units, strata, key_of(key, Purpose.SPLIT))
    sides[first.rows] = own
    for appends in filter(None, lineage.later):
        _add([first, *appends], sides, balance.copy(), key)
    return sides


def _add(arrivals: list[Arrival], sides: Array, balance: Balance, key: int) -> None:
    """All but the first get their `sides`: an earlier twin's, that of the one they replace, or else their group's."""
    rows = np.concatenate([each.rows for each in arrivals])
    ties = list(joined_keys([each.keys for each in arrivals]).T)
    if arrivals[0].values[1] is not None:
        ties.append(codes_of(*(np.asarray(each.values[1]) for each in arrivals)))
    found = (np.unique(each, return_index=True, return_inverse=True) for each in ties)
    first_twins, *first_members = (rows[firsts][codes] for _, firsts, codes in found)
    end = len(arrivals[0].rows)
    for number, arrival in enumerate(arrivals[1:], 1):
        span, end = slice(end, end + len(arrival.rows)), end + len(arrival.rows)
        own = np.full(len(arrival.rows), -1)
        for earlier in (first_twins[span], arrival.replaces, *(each[span] for each in first_members)):
            own = np.where((own < 0) & (earlier >= 0), sides[earlier], own)
        units, side_of = units_of(*(each[span] for each in ties)), np.full(len(own), -1)
        np.maximum.at(side_of, units, own)
        own = np.where(own < 0, side_of[units], own)
        balance.fill(own, units, strata_of(arrival.values[0], len(own)), key_of(key, Purpose.SPLIT, number))
        sides[arrival.rows] = own
