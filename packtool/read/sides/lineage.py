"""Every sample that a dataset has ever had, in the order in which they were given their sides."""

from typing import Any, NamedTuple

import numpy as np

from packtool.arrays import Array
from packtool.pack import history, joins
from packtool.pack.columns import Column
from packtool.pack.description import class_names
from packtool.pack.edits import rows_of, stored_count
from packtool.pack.history import Generation
from packtool.pack.pack import Pack


class Arrival(NamedTuple):
    """Samples that came together. Their `rows` go on from pack to pack. `values` are `stratify` and `group`."""

    rows: Array
    keys: Array
    replaces: Array
    values: list[Any]


class Lineage(NamedTuple):
    first: Arrival  # every pack's first generation
    later: list[list[Arrival]]  # for each pack, its appends
    rows: Array  # of the samples that it has now
    row_count: int


class Field(NamedTuple):
    """As against values that the caller gave."""

    name: str


def joined_keys(tables: list[Array]) -> Array:
    """A column for each picture of a sample. Where some packs have fewer, their last stands for the others."""
    columns = np.arange(max(each.shape[1] for each in tables))
    return np.concatenate([each.take(columns, axis=1, mode="clip") for each in tables])


def lineage_of(packs: list[Pack], wanted: list[Any]) -> Lineage:
    """Each of `wanted` is a Field, or a value for each of today's samples, or None.

    Nobody knows such given values for a sample that is gone. Where one is, today's samples count as the first.
    """
    names = {each.name for each in wanted if isinstance(each, Field)}
    pasts = [history.generations(pack, names) for pack in packs]
    firsts = np.cumsum([0, *map(stored_count, packs)]).tolist()
    rows = np.concatenate([rows_of(pack) + first for pack, first in zip(packs, firsts, strict=False)])
    has_lost_samples = sum(len(each.rows) for past in pasts for each in past) > len(rows)
    if has_lost_samples and any(each is not None and not isinstance(each, Field) for each in wanted):
        pasts = [[history.generation_of(pack, names)] for pack in packs]
    if "label" in names and len(packs) > 1 and any(pack.manifest.classes for pack in packs):
        pasts = _with_joined_classes(packs, pasts)

    def arrival(parts: list[tuple[Generation, int]]) -> Arrival:
        own = np.concatenate([each.rows + first for each, first in parts])
        replaces = np.concatenate([np.where(each.replaces < 0, -1, each.replaces + first) for each, first in parts])
        values = [
            _values([part.columns[each.name] for part, _ in parts], len(own))
            if isinstance(each, Field)
            else _given(each, rows.searchsorted(own))
            for each in wanted
        ]
        return Arrival(own, joined_keys([each.keys for each, _ in parts]), replaces, values)

    of_packs = list(zip(pasts, firsts, strict=False))
    later = [[arrival([(each, first)]) for each in past[1:]] for past, first in of_packs]
    return Lineage(arrival([(past[0], first) for past, first in of_packs]), later, rows, firsts[-1])


def _with_joined_classes(packs: list[Pack], pasts: list[list[Generation]]) -> list[list[Generation]]:
    """The classes are joined as they first were, so that one pack's new class moves no number in another."""
    own = [class_names(pack.manifest) for pack in packs]
    first = joins.JoinedClasses(each[: past[0].class_count] for each, past in zip(own, pasts, strict=True))
    known = set(first.names)

    def joined(generation: Generation, names: list[str], where: str) -> Generation:
        names = names[: generation.class_count]
        classes = first if known.issuperset(names) else joins.JoinedClasses([first.names, names])
        labels = joins.renumbered(generation.columns["label"], classes.indices_of(names), 0, where)
        return generation._replace(columns=generation.columns | {"label": labels})

    return [
        [joined(each, names, str(pack)) for each in past] for pack, names, past in zip(packs, own, pasts, strict=True)
    ]


def _values(columns: list[Column], count: int) -> Any:
    """As `dataset.column` gives them."""
    column = joins.joined_column(columns, "the history") if len(columns) > 1 else columns[0]
    values = column.take(np.arange(count))
    return np.array(values, object) if column.field.dtype == "text" else values


def _given(values: Any, indices: Array) -> Any:
    if values is None:
        return None
    return [values[index] for index in indices.tolist()] if isinstance(values, list) else np.asarray(values)[indices]
