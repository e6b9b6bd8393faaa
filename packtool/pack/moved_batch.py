"""One batch's fields, as they follow the program that draws its images."""

from collections.abc import Callable, Mapping

from packtool.arrays import Array, Bools, Bytes, Integers
from packtool.images import geometry
from packtool.kernel.program import Program
from packtool.pack.field_types import BOXES_FIELD, FieldType, HasColumns


class MovedBatch:
    """`keeps` says which of a sample's moved boxes stay, and `borrow` gives a field so many bytes of memory."""

    def __init__(
        self, data: HasColumns, indices: Integers, program: Program, kinds: Mapping[str, FieldType],
        keeps: Callable[[Array], Bools] | None, mask_fill: int | None, borrow: Callable[[str, int], Bytes],
    ) -> None:  # fmt: skip
        self.data, self.indices, self.program, self.mask_fill, self.borrow = data, indices, program, mask_fill, borrow
        self.kinds, self._moves, self._moved = kinds, list[geometry.Moves](), dict[str, list[Array]]()
        self.kept = list(map(keeps, self.moved(BOXES_FIELD))) if keeps else []  # each sample's objects that are left

    def moved(self, name: str) -> list[Array]:
        """Each sample's value, in its stored form. Objects that are cropped away are still there."""
        if name not in self._moved:
            column, kind = self.data.column(name), self.kinds[name]
            self._moved[name] = [column[index] for index in self.indices.tolist()]
            if kind.is_placed:
                self._moves = self._moves or list(geometry.moves_of(self.program, len(self.indices)))
                self._moved[name] = list(map(kind.after, self._moved[name], self._moves))
        return self._moved[name]
