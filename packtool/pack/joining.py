"""Puts the classes and the columns of several packs together. Reading a list of packs and --append both do that."""

import dataclasses
import unicodedata
from collections.abc import Sequence

import numpy as np

from packtool.pack import Field
from packtool.pack.kinds import KEYPOINTS, MASK_RUNS, RUN_KINDS, shapes_of
from packtool.pack.opened import Column
from packtool.pack.ragged import RaggedColumn


def joined_classes(lists: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """The first list, and then the names that only later ones have. A letter's two spellings in Unicode are one."""
    names = list(lists[0])
    for later in lists[1:]:
        if list(later[: len(names)]) == names:  # so a name that is there twice, as ImageNet's crane is, stays so
            names = list(later)
        known = set(map(_composed, names))
        names += [name for name in dict.fromkeys(later) if _composed(name) not in known]
    return tuple(names)


def indices_in(classes: Sequence[str], names: Sequence[str]) -> list[int] | None:
    """Where each of the names is among the classes. None if one is there twice, so that its place is in doubt."""
    if tuple(names) == tuple(classes[: len(names)]):
        return list(range(len(names)))
    index_of = {_composed(name): index for index, name in enumerate(classes)}
    twice = {_composed(name) for index, name in enumerate(classes) if index_of[_composed(name)] != index}
    own = list(map(_composed, names))
    return None if twice.intersection(own) or len(set(own)) < len(own) else [index_of[name] for name in own]


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def form_of(name: str, field: Field) -> str:
    """In words. Two fields can be joined if these are the same."""
    if field.dtype == "text":
        return "text"
    if field.kind == KEYPOINTS:
        return f"{field.shape[-2] or 'N'} keypoints{' for each object' if len(field.shape) > 2 else ''}"
    if field.kind in RUN_KINDS:
        return "a class mask" if field.kind == MASK_RUNS else "a mask for each object"
    sides = " x ".join(str(side) if side is not None and name == "label" else "N" for side in field.shape)
    noun = "number" if name != "label" else "float" if field.dtype.startswith("float") else "whole number"
    kind = f" of the kind {field.kind}" if field.kind not in (None, "plain") else ""
    return (f"{sides} {noun}s" if sides else f"one {noun}") + kind


def joined_field(fields: Sequence[Field]) -> Field:
    """They must be of one form. The result's files are still the first one's, and mean nothing."""
    shape = tuple(sides[0] if len(set(sides)) == 1 else None for sides in zip(*(f.shape for f in fields), strict=True))
    dtype = "text" if fields[0].dtype == "text" else np.result_type(*(field.dtype for field in fields)).name
    return dataclasses.replace(fields[0], dtype=dtype, shape=shape)


def joined_column(columns: Sequence[Column], where: str) -> Column:
    field = joined_field([column.field for column in columns])
    if None not in field.shape:
        return Column(field, np.concatenate([column.values for column in columns]))
    values = np.concatenate([column.values.ravel() for column in columns])
    shapes = np.concatenate([shapes_of(column, len(column.values)) for column in columns])
    return RaggedColumn(field, values, shapes.astype(np.int32), where)


def renumbered(labels: Column, own: Sequence[str], classes: Sequence[str], offset: int, where: str) -> Column:
    """From the indices of a pack's `own` classes to those of the joined ones. A negative label, for none, stays."""
    values, indices = labels.values, indices_in(classes, own)
    if indices and indices != list(range(len(own))):
        if values.dtype.kind == "f":  # a value for each class
            return Column(labels.field, values[:, np.argsort(indices)])
        values = np.where(values < 0, values, np.array(indices).take(values, mode="clip"))
    if offset:
        values = np.where(values < 0, values, values.astype(np.int64) + offset)
    if labels.shapes is None:
        return Column(labels.field, values)
    return RaggedColumn(labels.field, values, labels.shapes, where)
