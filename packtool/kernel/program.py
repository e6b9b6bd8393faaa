"""A program says how each sample of a view is augmented: a list of ops, with every random number already drawn."""

import enum
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from packtool.arrays import Array, Doubles, Integers, Records
from packtool.kernel.canvas import PerSample

MOST_TILE_SIDE, MOST_BLUR_RADIUS, NOISE_VALUES = 1 << 15, 127, 4096
INTERPOLATIONS = ("nearest", "bilinear", "bicubic")
BILINEAR = INTERPOLATIONS.index("bilinear")
PADDING_MODES = ("constant", "edge", "reflect", "symmetric")
GAUSSIAN, BOX = 0, 1
NOISE, BEFORE_NORMALIZE = 1, 2  # bits of an erasure's mode: it is filled with noise; its values are in 0..1 units
FILL = slice(6, 9)  # of an op's values: the colour of pixels that nothing covers
MIRRORED_FIRST = 0  # of START's values: a flip came before the resize. That decides between two equally near pixels


class Code(enum.IntEnum):
    """What an op does, and what its `values` are. tile.h has the same list."""

    START = 0  # draws the sample's placement on a tile. The mode is an interpolation. See MIRRORED_FIRST
    PLACE = enum.auto()  # top, left, height and width of a box to resize; then whether to mirror it
    CROP = enum.auto()  # top and left of a window. The mode says what it shows beyond the tile
    WARP = enum.auto()  # two rows of three, which take a point of the result to one of the tile
    BRIGHTNESS = enum.auto()  # a factor
    CONTRAST = enum.auto()  # a factor
    SATURATION = enum.auto()  # a factor
    HUE = enum.auto()  # a turn, in 255ths
    GRAY = enum.auto()
    SHARPNESS = enum.auto()  # a factor
    BLUR = enum.auto()  # sigma or, in the mode BOX, a radius; then how many pixels it reaches across and down
    SOLARIZE = enum.auto()  # the least level that is inverted
    SOLARIZE_ADD = enum.auto()  # what levels below 128 gain
    POSTERIZE = enum.auto()  # the bits to keep
    AUTOCONTRAST = enum.auto()
    EQUALIZE = enum.auto()
    PYTHON = enum.auto()  # the number of a function, and a seed for it
    ERASE = enum.auto()  # a box, a value for each channel, and the key of its noise. See NOISE for its mode


# An op's height and width are the tile's after it. tile.h and program.h declare the same two rows.
OP = np.dtype([("code", "i4"), ("mode", "i4"), ("height", "i4"), ("width", "i4"), ("values", "f8", 9)])
MIX = np.dtype([("partner", "i4"), ("is_written", "i4"), ("box", "i4", 4), ("own_share", "f4")])

Function = Callable[[Array, int], Array]  # is given uint8 H x W x C and a seed


class Program(NamedTuple):
    """`placements` and `ranges` each have a row for each sample, or one row for all.

    A sample whose only op is START is *fused*: the kernel draws it straight onto its canvas, with no tile.
    """

    placements: Integers  # a Placement.table()
    ranges: Integers  # a sample's first op, and the end of its ops
    ops: Records
    functions: tuple[Function, ...] = ()
    point_shifts: Doubles | None = None  # for each sample, the x and y by which its keypoints move at the end

    @property
    def sizes(self) -> Integers:
        """The height and width at the end, for each row of `ranges`."""
        last = self.ranges[:, 1] - 1
        return np.stack([self.ops["height"][last], self.ops["width"][last]], axis=1, dtype=np.int64)

    @property
    def only_places(self) -> bool:
        """Whether the ops are one START, for all the samples."""
        return len(self.ops) == 1

    def of_rows(self, rows: slice | Integers) -> "Program":
        placements, ranges, ops, functions, shifts = self
        if len(placements) == len(ranges) == 1 and shifts is None:
            return self
        return Program(
            placements[rows] if len(placements) > 1 else placements,
            ranges[rows] if len(ranges) > 1 else ranges,
            ops,
            functions,
            None if shifts is None else shifts[rows],
        )

    def for_each(self, count: int) -> "Program":
        """With a row for each of its samples."""
        placements, ranges = (each if len(each) == count else each.repeat(count, 0) for each in self[:2])
        return self._replace(placements=placements, ranges=ranges)


def placing(
    placements: Integers, height: PerSample, width: PerSample, bicubic: PerSample = False, mirrored_first: PerSample = 0
) -> Program:
    """A program that draws each sample on a canvas of this size, and does no more."""
    ops = np.zeros(np.broadcast(height, width, bicubic, mirrored_first).size, OP)
    ops["height"], ops["width"], ops["mode"] = height, width, BILINEAR + bicubic
    ops["values"][:, MIRRORED_FIRST] = mirrored_first
    return Program(placements, np.arange(len(ops))[:, None] + (0, 1), ops)


def joined(programs: Sequence[Program], counts: Sequence[int]) -> Program:
    """Programs for these counts of consecutive samples, as one."""
    first = programs[0]
    if all(each is first for each in programs):  # there is only one, or it has one row for all
        return first
    if all(each.only_places and each.ops.tobytes() == first.ops.tobytes() for each in programs):
        ranges, ops = first.ranges, first.ops
    else:
        pieces, parts, total = [], [], 0
        for each, count in zip(programs, counts, strict=True):
            start, end = each.ranges[0, 0], each.ranges[-1, 1]
            pieces.append(each.for_each(count).ranges + (total - start))
            parts.append(each.ops[start:end])
            total += end - start
        ranges, ops = np.concatenate(pieces), np.concatenate(parts)
    placements = first.placements
    if not all(len(each.placements) == 1 and (each.placements == placements).all() for each in programs):
        tables = zip((each.placements for each in programs), counts, strict=True)
        placements = np.concatenate([np.broadcast_to(table, (count, table.shape[1])) for table, count in tables])
    shifts = None
    if any(each.point_shifts is not None for each in programs):
        own = zip((each.point_shifts for each in programs), counts, strict=True)
        shifts = np.concatenate([np.zeros((count, 2)) if each is None else each for each, count in own])
    return Program(placements, ranges, ops, next(filter(None, (each.functions for each in programs)), ()), shifts)
