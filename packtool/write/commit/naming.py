"""Classes whose names show only as the samples are read. Until the commit, such a label is its name's digest."""

import dataclasses
import functools

import numpy as np

from packtool.amounts import counted
from packtool.arrays import Array
from packtool.errors import SourceError, some, warn
from packtool.pack import categories
from packtool.sources.splits import ClassName, in_class_order
from packtool.write.classes import Classes, provisional_label, warn_of_odd_names
from packtool.write.commit.draft import Draft

_FEW_CLASSES = 20


def with_named_classes(drafts: list[Draft], source: object) -> list[Draft]:
    """The first is the training split's, which gives its classes to the others."""
    names: list[str] | None = None
    named = []
    for draft in drafts:
        found, samples = set[ClassName](), 0
        for receipt in draft.saved_receipts() if draft.has_class_names and draft.classes.names is None else ():
            found |= receipt.class_names
            samples += receipt.samples
        if not found:
            named.append(draft)
            continue
        if names is None:
            names = in_class_order(found)
            warn_of_odd_names(found, source)
            if len(names) >= max(0.9 * samples, _FEW_CLASSES):
                warn(
                    f"{source}: nearly every sample has a class of its own, such as {some(names[:1])}. If those are "
                    "captions or ids, pass --label-column none."
                )
        elif unknown := sorted({each.name for each in found} - set(names)):
            raise SourceError(
                f"{source}, split {draft.folder.name}: it has {counted(len(unknown), 'class')} that the training split "
                f"lacks: {some(unknown)}. List every class with --classes, or if they are no classes, pass "
                "--label-column none."
            )
        relabel = functools.partial(_indices, {provisional_label(name): index for index, name in enumerate(names)})
        ids = {each.name: each.number for each in sorted(found, reverse=True) if each.number >= 0}
        origin = categories.with_ids(draft.origin, ids) if draft.detection else draft.origin
        classes = Classes(tuple(names), len(names))
        named.append(dataclasses.replace(draft, classes=classes, relabel=relabel, origin=origin))
    return named


def _indices(index_of: dict[int, int], labels: Array) -> Array:
    """-1, for a sample without a label, stays."""
    return np.array([index_of.get(label, -1) for label in labels.tolist()], np.int64)
