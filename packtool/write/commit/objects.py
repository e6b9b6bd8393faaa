"""Fields of no stated kind that turn out to have a row for each box. Rows of boxes that were lost go only now."""

from collections.abc import Iterable

import numpy as np

from packtool.arrays import Array
from packtool.errors import printable
from packtool.pack.field_types import BOXES_FIELD, how_to_state
from packtool.pack.usual_fields import ORIGINAL_SIZE, may_match_by_chance
from packtool.sources.report import Report
from packtool.write.convert.chunks import KEPT, ColumnChunk
from packtool.write.convert.receipt import Receipt


def find_object_fields(receipts: Iterable[Receipt], stated: Iterable[str], report: Report) -> tuple[set[str], set[str]]:
    """The fields that have a row for each of the source's boxes, and those that only fit the boxes that are left.

    Where no box was lost there is nothing to do, and both are empty.
    """
    of_source: set[str] | None = None
    of_kept, counts, has_losses = set[str](), set[int](), False
    for columns in (receipt.columns for receipt in receipts if receipt.samples):
        if KEPT not in columns:
            return set(), set()
        if of_source is None:
            of_source = {name for name, each in columns.items() if not each.is_text and "/" not in name} - {*stated}
            of_source.discard(ORIGINAL_SIZE)
            of_kept = set(of_source)
        given, kept = columns[KEPT].shapes[:, 0], columns[BOXES_FIELD].shapes[:, 0]
        of_source = {name for name in of_source if _has_rows(columns[name], given)}
        of_kept = {name for name in of_kept if _has_rows(columns[name], kept)}
        counts.update(given.tolist())
        has_losses |= bool((given != kept).any())
    for name in sorted(of_source or ()) if has_losses else ():
        if may_match_by_chance(name, counts):
            report.doubt(
                f"The field {printable(name)} has as many values as there are boxes, so a value would be dropped with "
                f"its box. {how_to_state(name)}",
                {},
            )
    return (of_source, of_kept - of_source) if has_losses and of_source is not None else (set(), set())


def _has_rows(column: ColumnChunk, counts: Array) -> bool:
    return column.shapes.shape[1] > 0 and np.array_equal(column.shapes[:, 0], counts)


def without_lost_objects(receipt: Receipt, names: Iterable[str]) -> Receipt:
    if (kept := receipt.columns.pop(KEPT, None)) is None:
        return receipt
    for name in names:
        column = receipt.columns[name]
        values_of_row = np.repeat(column.shapes[:, 1:].prod(axis=1), column.shapes[:, 0])
        shapes = column.shapes.copy()
        shapes[:, 0] = receipt.columns[BOXES_FIELD].shapes[:, 0]
        receipt.columns[name] = ColumnChunk(column.values[np.repeat(kept.values, values_of_row)], shapes)
    return receipt
