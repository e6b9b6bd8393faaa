"""Puts the classes and the columns of several packs together. Reading a list of packs and --append both do that."""

import dataclasses
import functools
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from packtool.pack import Field
from packtool.pack.columns import Column, RaggedColumn
from packtool.pack.field_types import FieldType


class JoinedClasses:
    """The first list, and then the names that only later ones have. A letter's two spellings in Unicode are one."""

    def __init__(self, lists: Iterable[Sequence[str]]) -> None:
        self.names: list[str] = []
        self._index_of: dict[str, int] = {}
        self._twice: set[str] = set()
        for later in lists:
            # Where a list goes on from the others, a name that is there twice, as ImageNet's crane is, stays so.
            goes_on = len(later) >= len(self.names) and list(later[: len(self.names)]) == self.names
            for name in later[len(self.names) :] if goes_on else later:
                if (key := _composed(name)) in self._index_of and not goes_on:
                    continue
                self._twice.update([key] if key in self._index_of else [])
                self._index_of[key] = len(self.names)
                self.names.append(name)

    def indices_of(self, names: Sequence[str]) -> list[int] | None:
        """Where each of the names is among these. None if one is there twice, so that its place is in doubt."""
        if list(names) == self.names[: len(names)]:
            return list(range(len(names)))
        own = list(map(_composed, names))
        is_in_doubt = not self._twice.isdisjoint(own) or len(set(own)) < len(own)
        return None if is_in_doubt else [self._index_of[name] for name in own]


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def forms_of(name: str, fields: Sequence[Field]) -> list[str]:
    """In words. Fields can be joined if these are all the same."""
    kind = _joined_type(fields)
    return [field.kind.beside(kind).form(name, field) for field in fields]


def _joined_type(fields: Sequence[Field]) -> FieldType:
    return functools.reduce(lambda kind, field: kind.beside(field.kind), fields, fields[0].kind)


def joined_field(fields: Sequence[Field]) -> Field:
    """They must be of one form. The result's files are still the first one's, and mean nothing."""
    shape = tuple(sides[0] if len(set(sides)) == 1 else None for sides in zip(*(f.shape for f in fields), strict=True))
    dtype = "text" if fields[0].dtype == "text" else np.result_type(*(field.dtype for field in fields)).name
    return dataclasses.replace(fields[0], dtype=dtype, shape=shape, kind=_joined_type(fields))


def joined_column(columns: Sequence[Column], where: str) -> Column:
    field = joined_field([column.field for column in columns])
    if None not in field.shape:
        return Column(field, np.concatenate([column.values for column in columns]))
    values = np.concatenate([column.values.ravel() for column in columns])
    shapes = np.concatenate([column.sample_shapes for column in columns])
    return RaggedColumn(field, values, shapes.astype(np.int32), where)


def renumbered(labels: Column, indices: list[int] | None, offset: int, where: str) -> Column:
    """`indices` are those of the pack's own classes among the joined ones. A negative label, for none, stays."""
    values = labels.values
    if indices and indices != list(range(len(indices))):
        if values.dtype.kind == "f":  # a value for each class
            return Column(labels.field, values[:, np.argsort(indices)])
        values = np.where(values < 0, values, np.array(indices).take(values, mode="clip"))
    if offset:
        values = np.where(values < 0, values, values.astype(np.int64) + offset)
    if labels.shapes is None:
        return Column(labels.field, values)
    return RaggedColumn(labels.field, values, labels.shapes, where)
