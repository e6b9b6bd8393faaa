"""A program says how each sample of a view is augmented: a list of ops, with every random number already drawn."""

import enum
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from packtool.arrays import Doubles, Integers, Records
from packtool.kernel.canvas import PerSample, whole

MOST_UPPER_TILES = 4
MOST_TILE_SIDE, MOST_BLUR_RADIUS, MOST_GRID_CELLS, NOISE_VALUES = 1 << 15, 127, 255, 4096
PILLOWS_INTERPOLATIONS = ("nearest", "bilinear", "bicubic", "lanczos")
INTERPOLATIONS = (
    *PILLOWS_INTERPOLATIONS,
    "opencv-linear",
    "opencv-cubic",
    "opencv-area",
    "opencv-lanczos",
    "opencv-nearest",
)
NEAREST, BILINEAR, FIRST_CALLED = map(INTERPOLATIONS.index, ("nearest", "bilinear", "opencv-cubic"))  # see called.py
PADDING_MODES = ("constant", "edge", "reflect", "symmetric")
BORDERS = (
    *PADDING_MODES,
    "cut",
)  # OpenCV blends a constant with the image's edge, and Pillow cuts from one to the other
GAUSSIAN, BOX, REFLECTED_BOX = range(3)
APART, STACKED, SAME = range(3)  # an ELASTIC's two shifts: of their own noise; of two halves of one; or equal
NO_MEAN, WHOLE_MEAN, GRAY_MEAN = range(3)
TRUNK, BRANCH, LAST_BRANCH = range(3)
PILLOW_JPEG, JPEG, WEBP = range(3)
SHARED, ROUNDED = 1, 2  # bits of ADD_NOISE's mode: the channels get the same; it is rounded, and not cut
IN_MASKS = 1  # a HOLE's mode, where masks get their fill there too
CUT_OUT = 1  # a JOIN's mode, where only one object of the upper tile is laid, by its mask
CENTRES = 1  # a LIMIT_BOXES's mode, where its values are the corners of a window that must hold each box's centre
WITH_TARGETS = 1  # a FOREIGN's mode, where the step was given the targets and has moved them
NOISE, BEFORE_NORMALIZE = 1, 2  # bits of an erasure's mode: it is filled with noise; its values are in 0..1 units
# Places among an op's values: the key of its random numbers, the colour of pixels that nothing covers, and its border.
KEY, FILL, BORDER_MODE = 7, slice(8, 11), 11
PARTNER_INDEX, CUT_OBJECT = 11, 3  # of a PARTNER's values, and of a JOIN's
PADS_BATCH = 2  # of a CROP's values: it pads an image to the size of its batch
MIRRORED_FIRST = 0  # of START's values: a flip came before the resize. That decides between two equally near pixels


class Code(enum.IntEnum):
    """What an op does, and what its `values` are. tile.h has the same list."""

    START = 0  # draws the sample's placement on a tile. The mode is an interpolation. See MIRRORED_FIRST
    PLACE = enum.auto()  # top, left, height and width of a box to resize
    CROP = enum.auto()  # top and left of a window. The mode says what it shows beyond the tile
    WARP = enum.auto()  # two rows of three, which take a point of the result to one of the tile
    TURN = enum.auto()  # the same, for a flip, a transposition or a quarter turn
    PROJECT = enum.auto()  # three rows of three, but for the last 1. This and the next three have a border
    LENS = enum.auto()  # the weights of a radius's 2nd and 4th powers, its units across and down, and an offset
    GRID = enum.auto()  # the count of cells, the least and the most that one stretches, and whether they fill the side
    ELASTIC = enum.auto()  # the sigma and reach of the noise's blur, its gains across and down, and APART or the like
    BRIGHTNESS = enum.auto()  # a factor
    CONTRAST = enum.auto()  # a factor
    SATURATION = enum.auto()  # a factor
    HUE = enum.auto()  # a turn, in 255ths
    GRAY = enum.auto()
    SHARPNESS = enum.auto()  # a factor
    BLUR = enum.auto()  # sigma or, for a box, a radius; then how many pixels it reaches across and down
    SOLARIZE = enum.auto()  # the least level that is inverted
    SOLARIZE_ADD = enum.auto()  # what levels below 128 gain
    POSTERIZE = enum.auto()  # the bits to keep
    AUTOCONTRAST = enum.auto()
    EQUALIZE = enum.auto()
    SCALE = enum.auto()  # a gain and then an offset for each channel, and the weight of the mean that the mode names
    GAMMA = enum.auto()  # an exponent
    CURVE = enum.auto()  # the lower and then the upper control point of each channel's Bezier curve
    SHIFT_HSV = enum.auto()  # whole steps of OpenCV's hue, saturation and value
    SCALE_HSV = enum.auto()  # a turn of the hue, in circles, and factors of up to 2 for the saturation and the value
    MIX_CHANNELS = enum.auto()  # three rows of three
    ADD_NOISE = enum.auto()  # a mean and a sigma, in levels
    ADD_BRANCH = enum.auto()  # the tile's weight in a sum. A BRANCH goes back to the TRUNK, and the last gives the sum
    HOLE = enum.auto()  # a box that gets the fill
    MOTION_BLUR = enum.auto()  # the kernel's side, and its line's angle, two ends and shift. called.py runs these seven
    FILTER = enum.auto()  # three rows of three weights
    MEDIAN = enum.auto()  # the window's side
    CLAHE = enum.auto()  # the limit, and the counts of cells across and down
    EQUALIZE_HISTOGRAM = enum.auto()
    COMPRESS = enum.auto()  # the quality. The mode is the codec
    DOWNSCALE = enum.auto()  # the scale, and OpenCV's interpolations down and up
    LIMIT_BOXES = enum.auto()  # changes no pixel: a moves.BoxLimits, or see CENTRES
    FOREIGN = enum.auto()  # changes no pixel: a foreign step has made the tile. See `after_foreign`
    # A START for another sample, on a new tile above this one: its placement, with twice MIRRORED_FIRST added to the
    # flip, and its index. The ops up to the JOIN change that tile.
    PARTNER = enum.auto()
    JOIN = enum.auto()  # lays the upper tile on the lower: its top and left there, its share of each pixel, its object
    ERASE = enum.auto()  # a box, a value for each channel, and the key of its noise. See NOISE for its mode


# An op's height and width are the tile's after it. tile.h and program.h declare the same two rows.
OP = np.dtype([("code", "i4"), ("mode", "i4"), ("height", "i4"), ("width", "i4"), ("values", "f8", 12)])
MIX = np.dtype([("partner", "i4"), ("canvas", "i4"), ("box", "i4", 4), ("own_share", "f4")])


class Program(NamedTuple):
    """`placements` and `ranges` each have a row for each sample, or one row for all.

    A sample whose only op is START is *fused*: the kernel draws it straight onto its canvas, with no tile.
    """

    placements: Integers  # a Placement.table()
    ranges: Integers  # a sample's first op, and the end of its ops
    ops: Records
    point_shifts: Doubles | None = None  # for each sample, the x and y by which its keypoints move at the end
    has_partners: bool = False  # some sample may have a PARTNER op. See pieces.py

    @property
    def sizes(self) -> Integers:
        """The height and width at the end, for each row of `ranges`."""
        last = self.ranges[:, 1] - 1
        return np.stack([self.ops["height"][last], self.ops["width"][last]], axis=1, dtype=np.int64)

    @property
    def unpadded_sizes(self) -> Integers:
        """The same, but for any padding to the size of a batch."""
        rows, at = self.places_of(Code.CROP)
        pads, sizes = self.ops["values"][at, PADS_BATCH] != 0, self.sizes
        sizes[rows[pads]] = np.stack([self.ops[side][at[pads] - 1] for side in ("height", "width")], axis=1)
        return sizes

    def places_of(self, code: Code) -> tuple[Integers, Integers]:
        """The row in `ranges` and the place in `ops` of each such op, row by row."""
        rows, at = spelled_out(*self.ranges.T)
        is_one = self.ops["code"][at] == code
        return rows[is_one], at[is_one]

    @property
    def tables(self) -> tuple[Integers, Integers, Records]:
        """As the kernel takes it for masks, boxes and points."""
        return np.ascontiguousarray(self.placements), np.ascontiguousarray(self.ranges), self.ops

    @property
    def only_places(self) -> bool:
        """Whether the ops are one START, for all the samples."""
        return len(self.ops) == 1

    def of_rows(self, rows: slice | Integers) -> "Program":
        placements, ranges, ops, shifts, has_partners = self
        if len(placements) == len(ranges) == 1 and shifts is None:
            return self
        return Program(
            placements[rows] if len(placements) > 1 else placements,
            ranges[rows] if len(ranges) > 1 else ranges,
            ops,
            None if shifts is None else shifts[rows],
            has_partners,
        )

    def for_each(self, count: int) -> "Program":
        """With a row for each of its samples."""
        placements, ranges = (each if len(each) == count else each.repeat(count, 0) for each in self[:2])
        return self._replace(placements=placements, ranges=ranges)

    def after_foreign(self, least_mode: int = 0) -> "Program":
        """What is left to do for each sample after its last FOREIGN op, to the image that the step gave.

        With WITH_TARGETS it is what is left for the targets, which only some of those steps have moved.
        """
        marks = np.flatnonzero((self.ops["code"] == Code.FOREIGN) & (self.ops["mode"] >= least_mode))
        if not len(marks):
            return self
        last = np.append(marks, -1)[marks.searchsorted(self.ranges[:, 1]) - 1]
        rows = np.flatnonzero(last >= self.ranges[:, 0])
        placements, ranges, ops, last = self.placements.copy(), self.ranges.copy(), self.ops.copy(), last[rows]
        placements[rows], ranges[rows, 0] = whole(ops["height"][last], ops["width"][last]).table(), last
        ops["code"][last], ops["mode"][last] = Code.START, BILINEAR
        return self._replace(placements=placements, ranges=ranges, ops=ops)


def spelled_out(firsts: Integers, ends: Integers) -> tuple[Integers, Integers]:
    """Every number in these ranges, one range after another, and which range each is of."""
    counts = ends - firsts
    rows = np.arange(len(counts)).repeat(counts)
    return rows, np.arange(len(rows)) + (ends - counts.cumsum())[rows]


def taken(ops: Records, at: Integers) -> Records:
    """ops[at], which NumPy would copy member by member."""
    return ops.view(f"V{ops.itemsize}")[at].view(OP)


def without(program: Program, at: Integers) -> Program:
    """With the ops at these rising places left out."""
    ops = np.delete(program.ops.view(f"V{OP.itemsize}"), at).view(OP)
    return program._replace(ranges=program.ranges - at.searchsorted(program.ranges), ops=ops)


def placing(
    placements: Integers, height: PerSample, width: PerSample, mode: PerSample = BILINEAR, mirrored_first: PerSample = 0
) -> Program:
    """A program that draws each sample on a canvas of this size, and does no more."""
    ops = np.zeros(np.broadcast(height, width, mode, mirrored_first).size, OP)
    ops["height"], ops["width"], ops["mode"] = height, width, mode
    ops["values"][:, MIRRORED_FIRST] = mirrored_first
    return Program(placements, np.arange(len(ops))[:, None] + (0, 1), ops)


def with_resize(program: Program, height: int, width: int) -> Program:
    """With one more op for each row, which resizes its whole picture."""
    firsts, ends = program.ranges.T
    rows, at = spelled_out(firsts, ends + 1)
    edges = rows.searchsorted(np.arange(len(firsts) + 1))
    ops, resizes = taken(program.ops, np.minimum(at, ends[rows] - 1)), np.zeros(len(firsts), OP)
    resizes["code"], resizes["mode"], resizes["height"], resizes["width"] = Code.PLACE, BILINEAR, height, width
    resizes["values"][:, 2:4] = program.sizes
    ops[edges[1:] - 1] = resizes
    return program._replace(ranges=np.stack([edges[:-1], edges[1:]], axis=1), ops=ops)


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
    return Program(placements, ranges, ops, shifts, any(each.has_partners for each in programs))
