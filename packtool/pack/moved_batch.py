"""One batch's fields, as they follow the program that draws its images."""

from collections.abc import Callable

from packtool.arrays import Array, Bools, Bytes, Integers
from packtool.images import geometry
from packtool.kernel.program import Program
from packtool.pack.field_types import BOXES_FIELD, HasColumns


class MovedBatch:
    """`keeps` says which of a sample's moved boxes stay, and `borrow` gives a field so many bytes of memory."""

    def __init__(
        self, data: HasColumns, indices: Integers, program: Program, keeps: Callable[[Array], Bools] | None,
        borrow: Callable[[str, int], Bytes],
    ) -> None:  # fmt: skip
        self.data, self.indices, self.program, self.borrow = data, indices, program, borrow
        self._moves: list[geometry.Moves] = []
        self._moved: dict[str, list[Array]] = {}
        self.kept = list(map(keeps, self.moved(BOXES_FIELD))) if keeps else []  # each sample's objects that are left

    def moved(self, name: str) -> list[Array]:
        """Each sample's value, in its stored form. Objects that are cropped away are still there."""
        if name not in self._moved:
            column, kind = self.data.column(name), self.data.manifest.fields[name].kind
            values = self._moved[name] = [column[index] for index in self.indices.tolist()]
            self._moves = self._moves or list(geometry.moves_of(self.program, len(self.indices)))
            for at, moves in enumerate(self._moves if kind.is_placed else ()):
                for move, size in moves:
                    values[at] = kind.moved(values[at], move, size)
        return self._moved[name]
