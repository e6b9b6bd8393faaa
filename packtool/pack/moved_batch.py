"""One batch's fields, as they follow the program that draws its images."""

import functools
import itertools
from collections.abc import Callable, Mapping

import numpy as np

from packtool.arrays import Array, Bools, Bytes, Integers
from packtool.errors import DamagedSampleError, OptionError, printable
from packtool.images.geometry import BoxForm
from packtool.images.moves import Moves
from packtool.kernel.masks import Undrawn
from packtool.kernel.pieces import cut_objects, pieces_of
from packtool.kernel.program import Program
from packtool.pack.field_types import BOXES_FIELD, OBJECT_RUNS, FieldType, HasColumns, between
from packtool.pack.samples import cause_of


def fresh_memory(use: object, size: int) -> Bytes:
    return np.empty(size, np.uint8)


class MovedBatch:
    """`keeps` says which of some moved boxes stay, and `borrow` gives a field so many bytes of memory.

    Values are moved piece by piece. A picture is one piece, unless a step has made it of several samples.
    """

    def __init__(
        self, data: HasColumns, indices: Integers, program: Program, kinds: Mapping[str, FieldType],
        keeps: Callable[[Array], Bools] | None = None, mask_fill: int | None = None,
        borrow: Callable[[str, int], Bytes] = fresh_memory,
    ) -> None:  # fmt: skip
        self.data, self.program, self.mask_fill, self.borrow = data, program, mask_fill, borrow
        self.kinds, self.pieces, self._moved = kinds, pieces_of(program, indices), dict[str, list[Array]]()
        self.box_form, self._rows = BoxForm(), dict[str, tuple[Array, Integers]]()
        self.undrawn: list[Undrawn] | None = None  # for masks that are drawn later. Pictures must then be of one piece
        self.are_kept = self._are_kept(keeps) if keeps else None  # for each object of each piece in turn

    def _are_kept(self, keeps: Callable[[Array], Bools]) -> Bools:
        boxes, edges = self.rows(BOXES_FIELD)
        are_kept = keeps(boxes)
        for piece, number, _ in self.pieces.cutouts:
            are_kept[edges[piece] : edges[piece + 1]] &= np.arange(edges[piece + 1] - edges[piece]) == number
        return are_kept

    @functools.cached_property
    def kept(self) -> list[Bools]:
        """Each piece's objects that are left."""
        return [] if self.are_kept is None else between(self.are_kept, self.rows(BOXES_FIELD)[1])

    def rows(self, name: str) -> tuple[Array, Integers]:
        """`moved` as one array, with the edges of each piece's rows. It is for a field whose rows have one shape."""
        if name not in self._rows:
            rows, counts = self.data.column(name).take_rows(self.pieces.indices)
            if self.kinds[name].is_placed:
                rows = self.moves.boxes(rows, np.arange(len(counts)).repeat(counts))
            self._rows[name] = rows, np.append(0, counts.cumsum())
        return self._rows[name]

    def objects(self, name: str) -> tuple[Array, Integers]:
        """Those of the `rows` that are left, with the edges of each picture's."""
        rows, edges = self.rows(name)
        if self.are_kept is None:
            return rows, edges[self.pieces.edges]
        kept = np.flatnonzero(self.are_kept)
        return rows.take(kept, 0), kept.searchsorted(edges[self.pieces.edges])

    @functools.cached_property
    def moves(self) -> Moves:
        return Moves(self.pieces.program)

    def moved(self, name: str) -> list[Array]:
        """Each piece's value, in its stored form. Objects that are cropped away are still there."""
        if name not in self._moved:
            values, kind = list(self.data.column(name).take(self.pieces.indices)), self.kinds[name]
            self._moved[name] = kind.after(values, self.moves) if kind.is_placed else values
        return self._moved[name]

    def of_samples(self, name: str, of_pieces: list[Array]) -> list[Array]:
        """Each picture's objects, from those of its pieces."""
        if not self.program.has_partners:
            return of_pieces
        groups = (of_pieces[first:end] for first, end in itertools.pairwise(self.pieces.edges.tolist()))
        return [joined_objects(name, each) for each in groups]


def joined_objects(name: str, values: list[Array]) -> Array:
    try:
        return np.concatenate([each for each in values if len(each)] or values[:1])
    except ValueError:
        raise OptionError(
            f"The objects of one picture come from several samples, whose {printable(name)} differ in shape. "
            "Leave that field out."
        ) from None


def masks_to_cut(data: HasColumns) -> str | None:
    """The field whose masks say which pixels belong to an object."""
    return next((name for name, field in data.manifest.fields.items() if field.kind == OBJECT_RUNS), None)


def stencils_of(data: HasColumns, program: Program) -> Bytes:
    """See kernel.Partners."""
    if not (found := cut_objects(program)):
        return np.zeros(0, np.uint8)
    (indices, program, objects), name = found, masks_to_cut(data)
    assert name
    try:
        return OBJECT_RUNS.one_each(data, name, indices, program, objects.tolist(), fresh_memory)
    except DamagedSampleError as error:
        raise cause_of(error, data, indices) from None
