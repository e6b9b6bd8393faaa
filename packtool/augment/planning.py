"""Steps draw their random numbers for many samples at once, and so write a program for the kernel."""

from typing import Any

import numpy as np

from packtool.augment.draws import Draws
from packtool.errors import OptionError
from packtool.pixels import Array, program
from packtool.pixels.band_formats import has_float_tiles
from packtool.pixels.canvas import OutputFormat, Placement
from packtool.pixels.program import Code, Function, Program

Fill = tuple[int, ...]  # one level for all the channels, or one for each
BILINEAR = program.INTERPOLATIONS.index("bilinear")


class NeedsBytes(Exception):
    """A step asked for an op that the pack's values don't allow. Its argument goes on from the step's name."""


def needs_a_picture(channels: int) -> str:
    return f"changes colours, which needs 1 or 3 channels, and the images have {channels} bands. Leave it out."


def _check_allowed(code: Any, format: OutputFormat) -> None:
    """Any values can be moved and erased."""
    if not has_float_tiles(format) or np.isin(code, (Code.PLACE, Code.CROP, Code.WARP, Code.ERASE)).all():
        return
    is_python = np.all(code == Code.PYTHON)
    if not is_python and format.channels not in (1, 3):
        raise NeedsBytes(needs_a_picture(format.channels))
    if format.source_dtype.startswith("float"):
        raise NeedsBytes(
            "needs uint8 pixels here, and the pack holds normalised floats. These allow steps that move pixels, "
            "erasing and mixing. Convert the source with --dtype uint8."
        )
    if is_python and format.source_dtype != "uint8":
        raise NeedsBytes("needs uint8 pixels, and the pack holds 16 bits. Use transform=, which gets each batch.")


class Plan:
    """A program in the making. Crops, a resize and a flip that come before any op only change a sample's placement."""

    def __init__(self, placements: Array, sizes: Array, format: OutputFormat) -> None:
        self.format = format
        self.placements, self.sizes = placements.copy(), sizes.astype(np.int64, order="C")
        self.starts = np.zeros(len(sizes), program.OP)
        self.starts["mode"] = program.INTERPOLATIONS.index("bicubic" if format.bicubic else "bilinear")
        self.starts["height"], self.starts["width"] = sizes.T
        self.op_counts = np.ones(len(sizes), np.int64)
        self.functions: list[Function] = []
        self._added: list[tuple[Array, Array, Array]] = []

    def add(self, rows: Array, ops: Array) -> None:
        self._added.append((rows, self.op_counts[rows], ops))
        self.op_counts[rows] += 1

    def program(self) -> Program:
        ends = np.cumsum(self.op_counts)
        firsts, ops = ends - self.op_counts, np.empty(ends[-1], program.OP)
        as_bytes = f"V{ops.itemsize}"  # NumPy would copy the members one by one
        ops.view(as_bytes)[firsts] = self.starts.view(as_bytes)
        for rows, turns, added in self._added:
            ops.view(as_bytes)[firsts[rows] + turns] = added.view(as_bytes)
        if (side := max(ops["height"].max(), ops["width"].max())) > program.MOST_TILE_SIDE:
            raise OptionError(
                f"The steps make or start from an image with a side of {side:,} pixels, and the most is "
                f"{program.MOST_TILE_SIDE:,}. Begin with a crop or a resize."
            )
        return Program(self.placements, np.stack([firsts, ends], axis=1), ops, tuple(self.functions))


class Samples(Draws):
    """The samples that a step applies to, and what it can do to them. An argument is one number, or one for each."""

    def __init__(self, plan: Plan, key: int, positions: Array) -> None:
        super().__init__(key, positions)
        self.plan = plan

    @property
    def size(self) -> tuple[Array, Array]:
        """The heights and the widths that they have now."""
        return self.plan.sizes[self.rows, 0], self.plan.sizes[self.rows, 1]

    def add(
        self, code: Any, *values: Any, mode: Any = 0, size: Any = None, fill: Fill = (0,), only: Any = None
    ) -> None:
        """An op for each sample, or for those where `only` is true."""
        rows = self.rows if only is None else self.rows[only]
        if not len(rows):
            return
        _check_allowed(code, self.plan.format)
        ops = np.zeros(len(self), program.OP)
        ops["code"], ops["mode"] = code, mode
        ops["height"], ops["width"] = self.size if size is None else size
        if any(fill):
            low, high = self.plan.format.value_range
            ops["values"][:, program.FILL] = np.multiply(fill, (high - low) / 255) + low
        for at, value in enumerate(values):
            ops["values"][:, at] = value
        ops = ops if only is None else ops[only]
        self.plan.add(rows, ops)
        if size is not None:
            self.plan.sizes[rows, 0], self.plan.sizes[rows, 1] = ops["height"], ops["width"]

    def resize(self, box: tuple[Any, ...], size: tuple[Any, Any], interpolation: str) -> None:
        """The box is top, left, height and width."""
        top, left, height, width = box
        if interpolation == "nearest":
            self.crop(top, left, (height, width))
            self.warp((width / size[1], 0, 0, 0, height / size[0], 0), interpolation, (0,), size)
            return
        mode = self._mode_of(interpolation)
        p, (heights, widths) = self._placement(), self.size
        is_plain_crop = (p.placed_height == p.box_height) & (p.placed_width == p.box_width)
        is_covered = (p.top <= 0) & (p.left <= 0) & (p.top + p.box_height >= heights) & (p.left + p.box_width >= widths)
        merges = self._have_no_op() & is_plain_crop & is_covered
        box_left = p.box_left - p.left + np.where(p.flip, widths - left - width, left)
        resized = Placement(p.height, p.width, p.box_top - p.top + top, box_left, height, width, *size, 0, 0, p.flip)
        self._place(resized, size, merges)
        self.plan.starts["mode"][self.rows[merges]] = np.broadcast_to(mode, len(self))[merges]
        self.plan.starts["values"][self.rows[merges], program.MIRRORED_FIRST] = p.flip[merges]
        self.add(Code.PLACE, *box, mode=mode, size=size, only=~merges)

    def crop(
        self, top: Any, left: Any, size: tuple[Any, Any], padding_mode: str = "constant", fill: Fill = (0,)
    ) -> None:
        """The window may reach past the image."""
        p, (heights, widths) = self._placement(), self.size
        merges = (top >= 0) & (left >= 0) & (top + size[0] <= heights) & (left + size[1] <= widths)
        # A placement pads with black too, but it would uncover whatever an earlier crop has cut off.
        if padding_mode == "constant" and not any(fill):
            bottoms, rights = p.top + p.placed_height, p.left + p.placed_width
            merges |= (p.top >= 0) & (p.left >= 0) & (bottoms <= heights) & (rights <= widths)
        merges &= self._have_no_op()
        moved = p._replace(top=p.top - top, left=p.left - np.where(p.flip, widths - left - size[1], left))
        self._place(moved, size, merges)
        self.add(
            Code.CROP, top, left, mode=program.PADDING_MODES.index(padding_mode), size=size, fill=fill, only=~merges
        )

    def mirror(self) -> None:
        merges = self._have_no_op()
        self.plan.placements[self.rows[merges], Placement._fields.index("flip")] ^= 1
        self.add(Code.PLACE, 0, 0, *self.size, 1, mode=BILINEAR, only=~merges)

    def warp(self, matrix: tuple[Any, ...], interpolation: str, fill: Fill, size: Any = None) -> None:
        """The matrix is Pillow's: two rows of three that take a point of the result to one of the image."""
        mode = self._mode_of(interpolation)
        self.add(Code.WARP, *matrix, mode=mode, size=size, fill=fill)

    def _mode_of(self, interpolation: str) -> Any:
        """With "random", it is bilinear or bicubic, by chance."""
        return BILINEAR + self.below(2) if interpolation == "random" else program.INTERPOLATIONS.index(interpolation)

    def _have_no_op(self) -> Array:
        found: Array = self.plan.op_counts[self.rows] == 1
        return found

    def _placement(self) -> Placement:
        return Placement(*self.plan.placements[self.rows].T)

    def _place(self, placement: Placement, size: tuple[Any, Any], only: Array) -> None:
        plan, rows = self.plan, self.rows[only]
        plan.placements[rows] = placement.table()[only]
        for axis, name in enumerate(("height", "width")):
            plan.starts[name][rows] = plan.sizes[rows, axis] = np.broadcast_to(size[axis], len(self))[only]
