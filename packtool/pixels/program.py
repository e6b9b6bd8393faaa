"""A program says how each sample of a view is augmented: a list of ops, with every random number already drawn."""

import enum
import functools
import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from packtool.pixels import Array, band_formats, kernel
from packtool.pixels.canvas import OutputFormat, Placement, Size
from packtool.pixels.geometry import Extension, Moves, Warp

MOST_TILE_SIDE, MOST_BLUR_RADIUS, NOISE_VALUES = 1 << 15, 127, 4096
INTERPOLATIONS = ("nearest", "bilinear", "bicubic")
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
    placements: Array  # a Placement.table()
    ranges: Array  # for each sample, its first op and the end of its ops
    ops: Array
    functions: tuple[Function, ...] = ()

    @property
    def sizes(self) -> Array:
        """Each sample's height and width at the end."""
        last = self.ranges[:, 1] - 1
        return np.stack([self.ops["height"][last], self.ops["width"][last]], axis=1)

    def of_rows(self, rows: slice | Array) -> "Program":
        return self._replace(placements=self.placements[rows], ranges=self.ranges[rows])

    def moves(self) -> Iterator[Moves]:
        """For each sample: whatever moves its pixels, in order, and the size after each."""
        for placement, (first, end) in zip(self.placements.tolist(), self.ranges.tolist(), strict=True):
            (_, _, height, width, _), *ops = self.ops[first:end].tolist()
            moves: Moves = [(Placement(*placement), (height, width))]
            for code, mode, height, width, values in ops:
                before, size = moves[-1][1], (height, width)
                if code == Code.PLACE:
                    moves.append((placement_of(values, before, size), size))
                elif code == Code.CROP:
                    window = window_of(values, mode, before)
                    moves.append((window.placement if window.mode == "constant" else window, size))
                elif code == Code.WARP:
                    moves.append((Warp(*before, values[:6].reshape(2, 3)), size))
            yield moves


def only_placing(placements: Array, sizes: Array) -> Program:
    """A program that draws each sample on a canvas of its size, and does no more."""
    ops, firsts = np.zeros(len(sizes), OP), np.arange(len(sizes))
    ops["height"], ops["width"] = sizes.T
    placements = np.ascontiguousarray(np.broadcast_to(placements, (len(sizes), placements.shape[1])))
    return Program(placements, np.stack([firsts, firsts + 1], axis=1), ops)


def placement_of(values: Array, before: Size, after: Size) -> Placement:
    """Of a PLACE op."""
    *box, flip = values[:5].astype(int).tolist()
    return Placement._make([*before, *box, *after, 0, 0, flip])


def window_of(values: Array, mode: int, before: Size) -> Extension:
    """Of a CROP op."""
    return Extension(*before, int(values[0]), int(values[1]), PADDING_MODES[mode])


def joined(programs: Sequence[Program]) -> Program:
    """Programs for consecutive samples, as one."""
    if len(programs) == 1:
        return programs[0]
    ranges, ops, count = [], [], 0
    for each in programs:
        first, end = each.ranges[0, 0], each.ranges[-1, 1]
        ranges.append(each.ranges + (count - first))
        ops.append(each.ops[first:end])
        count += end - first
    placements = np.concatenate([each.placements for each in programs])
    return Program(placements, np.concatenate(ranges), np.concatenate(ops), programs[0].functions)


class AugmentedView(NamedTuple):
    """As kernel.View. With `mixes`, a MIX row for each sample, only those that are written have a canvas."""

    program: Program
    size: Size
    outputs: tuple[Array, ...]
    mixes: Array | None = None

    def for_native(self, format: OutputFormat) -> tuple[Any, ...]:
        program = self.program
        call = functools.partial(_call_function, program.functions) if program.functions else None
        if band_formats.has_float_tiles(format):
            call = functools.partial(_change_floats, program.functions, band_formats.of_float_tiles(format))
        return program.placements, self.size, self.outputs, (program.ops, program.ranges, self.mixes, noise(), call)


@functools.cache
def noise() -> Array:
    """Evenly spread quantiles of the normal distribution. Random bits choose among them."""
    quantile = statistics.NormalDist().inv_cdf
    return np.array([quantile((at + 0.5) / NOISE_VALUES) for at in range(NOISE_VALUES)], np.float32)


class _StepsValueError(Exception):
    """Carries one past kernel.render, which would take it for the kernel's refusal."""


def _call_function(functions: Sequence[Function], op: bytes, planes: bytes, size: Size) -> Array:
    number, seed = np.frombuffer(op, OP)["values"][0, :2].astype(np.int64).tolist()
    image = np.frombuffer(planes, np.uint8).reshape(-1, *size).transpose(1, 2, 0).copy()
    try:
        return np.ascontiguousarray(functions[number](image, seed).transpose(2, 0, 1))
    except ValueError as error:
        raise _StepsValueError(error) from None


def _change_floats(functions: Sequence[Function], format: OutputFormat, op: bytes, planes: bytes, size: Size) -> Array:
    from packtool.pixels import float_color

    tile = np.frombuffer(planes, np.float32).reshape(-1, *size).transpose(1, 2, 0)
    try:
        changed = float_color.changed(tile, np.frombuffer(op, OP)[0], functions, format)
    except ValueError as error:
        raise _StepsValueError(error) from None
    return np.ascontiguousarray(changed.transpose(2, 0, 1))


def render(
    buffers: kernel.Buffers, locations: Array, views: Sequence[AugmentedView], format: OutputFormat, path: str = ""
) -> None:
    """As kernel.render. What a Python step raises comes through as it is."""
    try:
        kernel.render(buffers, locations, tuple(view.for_native(format) for view in views), format, path)
    except _StepsValueError as carrier:
        raise carrier.args[0] from carrier.args[0].__cause__
