"""Classes whose names show only as the samples are read. Until the commit, such a label is its name's digest."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from packtool.amounts import counted
from packtool.arrays import Array
from packtool.errors import SourceError, some
from packtool.pack import categories
from packtool.sources.checks.classes import check_named
from packtool.sources.report import Report
from packtool.sources.splits import ClassName, in_class_order
from packtool.write.classes import Classes, provisional_label
from packtool.write.commit.draft import Draft


def with_named_classes(drafts: Sequence[Draft], report: Report) -> list[Draft]:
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
            check_named(found, samples, draft.label_key, report)
        elif unknown := sorted({each.name for each in found} - set(names)):
            report.decide()  # if they are no classes at all, that is the cause
            raise SourceError(
                f"{report.source}, split {draft.folder.name}: it has {counted(len(unknown), 'class')} that the "
                f"training split lacks: {some(unknown)}. List every class with --classes, or if they are no classes, "
                "pass "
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
