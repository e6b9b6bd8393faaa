"""Steps draw their random numbers for many samples at once, and so write a program for the kernel."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from packtool.arrays import Array, Doubles, Integers, Records
from packtool.augment.draws import Draws
from packtool.errors import OptionError, printable
from packtool.images.geometry import has_area
from packtool.kernel import following, native, program
from packtool.kernel.band_formats import has_float_tiles
from packtool.kernel.canvas import MAX_SIDE, OutputFormat, PerSample, Placement, whole
from packtool.kernel.pieces import as_partners
from packtool.kernel.program import BILINEAR, Code, Program
from packtool.pack import IMAGE
from packtool.pack.field_types import BOXES, BOXES_FIELD, HasColumns
from packtool.pack.moved_batch import MovedBatch

if TYPE_CHECKING:
    from packtool.augment.foreign.step import Foreign
    from packtool.augment.step import Step

Fill = tuple[int, ...]  # one level for all the channels, or one for each
Sides = tuple[PerSample, PerSample]  # heights and widths


NOT_ON_FLOATS = (
    "needs uint8 pixels here, and the pack holds normalised floats. These allow steps that move pixels, erasing and "
    "mixing. Convert the source with --dtype uint8."
)


class NeedsBytes(Exception):
    """A step asked for an op that the pack's values don't allow. Its argument goes on from the step's name."""


def needs_a_picture(channels: int) -> str:
    return f"changes colours, which needs 1 or 3 channels, and the images have {channels} bands. Leave it out."


def _check_allowed(code: PerSample, format: OutputFormat) -> None:
    """Any values can be moved and erased."""
    if not has_float_tiles(format) or np.all((code <= Code.ELASTIC) | (code >= Code.LIMIT_BOXES) | (code == Code.HOLE)):
        return
    if format.is_depth:
        raise NeedsBytes(
            "changes colours, and depth has none. Keep it to the other roles with On, or in additional_targets "
            "call depth a mask."
        )
    if format.channels not in (1, 3):
        raise NeedsBytes(needs_a_picture(format.channels))
    if format.source_dtype.startswith("float"):
        raise NeedsBytes(NOT_ON_FLOATS)
    if np.any((code > Code.EQUALIZE) & (code < Code.LIMIT_BOXES)):
        raise NeedsBytes("needs gray or RGB of 8 bits. Leave it out.")


def _check_sides(sides: Iterable[PerSample], most: int) -> None:
    if (side := max(each.max() if isinstance(each, np.ndarray) else each for each in sides)) > most:
        raise OptionError(
            f"The steps make or start from an image with a side of {int(side):,} pixels, and the most is {most:,}. "
            "Begin with a crop or a resize."
        )


class Start(NamedTuple):
    """The members of a START op."""

    height: PerSample
    width: PerSample
    mode: PerSample = BILINEAR
    mirrored_first: PerSample = 0


class Company(NamedTuple):
    """What a step may ask about a plan's samples, beside their sizes."""

    data: HasColumns
    indices: Integers
    batches: Integers  # for each, a number that the samples of its batch share, and that rises from batch to batch
    partners: Callable[[Doubles, Integers], Integers]  # from a number in 0..1 and a position, a sample's index


class RoleForm(NamedTuple):
    """Of an image beside the first, which a plan's moves take along."""

    format: OutputFormat
    scale: tuple[int, int]


class Columns(NamedTuple):
    """Ops that are still to be written: each of their members in turn, as one float or as an array of float64."""

    members: tuple[PerSample, ...]

    @property
    def codes(self) -> PerSample:
        return self.members[0]


class _Added(NamedTuple):
    rows: Integers
    turns: Integers  # among their samples' ops
    ops: Records | Columns
    roles: Collection[str]  # that get those of the ops which move no pixel
    fill: Fill


class Plan:
    """A program in the making. Crops, a resize and a flip that come before any op only change a sample's placement.

    Whatever is the same for every sample stays one number, so those steps cost next to nothing. Sizes are those of
    the role `image`. Where one of the other `roles` is smaller, they and all crops keep to a `grid` of its pixels.
    """

    def __init__(
        self,
        count: int,
        size: Sides,
        format: OutputFormat,
        company: Company | None = None,
        run_foreign: "Callable[[Foreign, Samples], None] | None" = None,
        roles: Mapping[str, RoleForm] | None = None,
    ) -> None:
        self.count, self.format, self.run_foreign, self.roles = count, format, run_foreign, roles or {}
        self.grid = math.lcm(*(role.scale[1] for role in self.roles.values()))
        self._company, self._has_partners = company, False
        self.placement, self.start, self.size = whole(*size), Start(*size), size
        self.is_uncut = True  # no placement has been cropped or resized yet
        self.op_counts: PerSample = 1
        self.point_shifts: Array | None = None  # see Program
        self._added: list[_Added] = []

    @property
    def company(self) -> Company:
        assert self._company, "only steps that are not random are planned by sizes alone"
        return self._company

    @property
    def may_have_keypoints(self) -> bool:
        fields = self._company.data.manifest.fields.values() if self._company else None
        return fields is None or any(field.kind.target == "keypoints" for field in fields)

    def format_of(self, role: str) -> OutputFormat:
        return self.format if role == IMAGE else self.roles[role].format

    def add(
        self, rows: Integers, ops: Records | Columns, counts: Integers | None = None, roles: Collection[str] = (IMAGE,),
        fill: Fill = (0,),
    ) -> None:  # fmt: skip
        """One op for each row, or else so many, which are a partner's."""
        if not self._added:
            self.op_counts = np.ones(self.count, np.int64)
        turns = self.op_counts[rows]
        self.op_counts[rows] += 1 if counts is None else counts
        if counts is not None:
            numbers, turns = program.spelled_out(turns, turns + counts)
            rows, self._has_partners = rows[numbers], True
        self._added.append(_Added(rows, turns, ops, roles, fill))

    def fields_so_far(self) -> tuple[HasColumns, Integers, Program]:
        """Where the targets start from, their indices there, and the program that they have followed since."""
        return self.company.data, self.company.indices, self.program()

    def program(self, role: str = IMAGE) -> Program:
        _check_sides((*self.start[:2], self.placement.placed_height, self.placement.placed_width), MAX_SIDE)
        height, width, mode, mirrored_first = self.start
        if self._added:
            found = self._with_added_ops(role)
        else:
            found = program.placing(self.placement.table(), height, width, mode, mirrored_first)
        if role != IMAGE:
            found = following.scaled(found, self.roles[role].scale)
        if role != IMAGE or self.format.is_depth:
            found = following.resampled_for(found, self.format_of(role))
        if self._added and role == IMAGE:  # its other ops were checked as they came
            _check_sides((height, width), program.MOST_TILE_SIDE)
        elif self._added:
            _check_sides((found.ops["height"], found.ops["width"]), program.MOST_TILE_SIDE)
        shifts = None if self.point_shifts is None else self.point_shifts.copy()
        return found._replace(point_shifts=shifts, has_partners=self._has_partners)

    def _with_added_ops(self, role: str) -> Program:
        ends = np.cumsum(self.op_counts)
        firsts, ops = ends - self.op_counts, np.empty(ends[-1], program.OP)
        height, width, mode, mirrored_first = self.start
        native.write_ops(
            ops, firsts, _columns((Code.START, mode, height, width), {program.MIRRORED_FIRST: mirrored_first}).members
        )
        format, of_others, has_turns = self.format_of(role), [], False
        for added in self._added:
            places = firsts[added.rows] + added.turns
            if isinstance(added.ops, Columns):
                native.write_ops(ops, places, added.ops.members)
            else:  # as bytes, or NumPy would copy the members one by one
                ops.view(f"V{ops.itemsize}")[places] = added.ops.view(f"V{ops.itemsize}")
            codes = added.ops.codes if isinstance(added.ops, Columns) else added.ops["code"]
            has_turns = has_turns or _any(codes == Code.TURN)
            if any(added.fill) and not format.is_depth:  # whose padding is a hole
                low, high = format.value_range
                ops["values"][places, program.FILL] = np.multiply(added.fill, (high - low) / 255) + low
            if role not in added.roles:
                of_others.append(places[~np.broadcast_to(_are_shared(codes), len(places))])
        planned = Program(self.placement.table(), np.stack([firsts, ends], axis=1), ops).for_each(self.count)
        planned = program.without(planned, np.sort(np.concatenate(of_others))) if of_others else planned
        return _with_turns_joined(planned) if has_turns else planned


def _any(flags: PerSample) -> bool:
    """np.any, which is slow for one number."""
    return bool(flags.any() if isinstance(flags, np.ndarray) else flags)


def _columns(head: Sequence[PerSample], values: Mapping[int, PerSample], rows: Integers | None = None) -> Columns:
    """From an op's code, mode, height and width, and those of its values that are not 0."""
    members: list[PerSample] = [0.0] * (len(head) + program.OP["values"].shape[0])
    for at, each in (*enumerate(head), *((len(head) + at, each) for at, each in values.items())):
        if isinstance(each, np.ndarray) and each.size > 1:
            members[at] = (each if rows is None else each[rows]).astype(np.float64)
        else:
            members[at] = float(each.item() if isinstance(each, np.ndarray) else each)
    return Columns(tuple(members))


def _are_shared(codes: PerSample) -> PerSample:
    """Whether all of a sample's images get these ops. Its boxes follow the program of `image`."""
    return (codes <= Code.ELASTIC) | (codes == Code.LIMIT_BOXES)


def _with_turns_joined(planned: Program) -> Program:
    """A turn only renames pixels, so the turn or the projection after it can read them where they were."""
    while True:
        ops = planned.ops
        is_turn = ops["code"] == Code.TURN
        joins = np.flatnonzero(is_turn[:-1] & (is_turn[1:] | (ops["code"][1:] == Code.PROJECT)))
        if not len(joins := joins[~is_turn[joins - 1]]):
            return planned
        turns, later = (ops["values"][at, :9].reshape(-1, 3, 3) for at in (joins, joins + 1))
        later[:, 2, 2] = 1
        ops["values"][joins + 1, :6] = (turns[:, :2] @ later).reshape(-1, 6)
        planned = program.without(planned, joins)


class Samples(Draws):
    """The samples that a step applies to, and what it can do to them. An argument is one number, or one for each."""

    def __init__(self, plan: Plan, key: int, positions: Integers) -> None:
        super().__init__(key, positions)
        self.plan = plan
        self.earlier: tuple[Step, ...] = ()  # the steps that they have been through
        self.roles: Collection[str] = (IMAGE,)  # whose colours a step changes

    @property
    def sides(self) -> Sides:
        """The heights and the widths that they have now. Each is one number where they have all had the same."""
        height, width = self._own(self.plan.size)
        return height, width

    @property
    def size(self) -> tuple[Integers, Integers]:
        """The same, always as arrays."""
        heights, widths = (each if np.ndim(each) else np.full(len(self), each, np.int64) for each in self.sides)
        return heights, widths

    def add(
        self, code: PerSample, *values: PerSample, mode: PerSample = 0, size: Sides | None = None, fill: Fill = (0,),
        only: PerSample = True, key: PerSample = 0, border: str = "constant",
    ) -> None:  # fmt: skip
        """An op for each sample, or for those where `only` is true."""
        if not len(self) or not _any(only):
            return
        for role in {IMAGE, *self.plan.roles}.intersection(self.roles):
            _check_allowed(code, self.plan.format_of(role))
        _check_sides(size or self.sides, program.MOST_TILE_SIDE)
        chosen = only.nonzero()[0] if np.ndim(only) else None
        own = {program.KEY: key, program.BORDER_MODE: program.BORDERS.index(border), **dict(enumerate(values))}
        ops = _columns((code, mode, *(size or self.sides)), own, chosen)
        self.plan.add(self.rows if chosen is None else self.rows[chosen], ops, roles=self.roles, fill=fill)
        if size:
            self._set_size(size, only)

    def resize(self, box: tuple[PerSample, ...], size: Sides, interpolation: str) -> None:
        """The box is top, left, height and width."""
        if (grid := self.plan.grid) > 1:
            box = *(each - each % grid for each in box[:2]), *(np.maximum(each - each % grid, grid) for each in box[2:])
            heights, widths = (
                np.maximum((each + grid // 2) // grid, 1) * grid if np.ndim(each) else each for each in size
            )
            size = heights, widths
        top, left, height, width = box
        if interpolation == "nearest":
            self.crop(top, left, (height, width))
            self.warp((width / size[1], 0, 0, 0, height / size[0], 0), interpolation, (0,), size)
            return
        mode = self._mode_of(interpolation)
        p, (heights, widths) = self._placement(), self.sides
        merges = self._have_no_op() & (mode < program.FIRST_CALLED)
        if not self.plan.is_uncut:
            is_plain_crop = (p.placed_height == p.box_height) & (p.placed_width == p.box_width)
            is_covered = (p.top <= 0) & (p.left <= 0) & (p.top + p.box_height >= heights)
            merges = merges & is_plain_crop & is_covered & (p.left + p.box_width >= widths)
        box_left = p.box_left - p.left + _mirrored(left, width, widths, p.flip)
        resized = Placement(p.height, p.width, p.box_top - p.top + top, box_left, height, width, *size, 0, 0, p.flip)
        self._place(resized, Start(*size, mode, p.flip), merges)
        self.add(Code.PLACE, *box, mode=mode, size=size, only=np.logical_not(merges))
        self._move_point_shifts(width / size[1], 0, 0, height / size[0])

    def crop(
        self, top: PerSample, left: PerSample, size: Sides, padding_mode: str = "constant", fill: Fill = (0,)
    ) -> None:
        """The window may reach past the image."""
        if (grid := self.plan.grid) > 1:
            top, left = top - top % grid, left - left % grid
        p, (heights, widths) = self._placement(), self.sides
        merges = self._have_no_op()
        # A placement pads with black too, but it would uncover whatever an earlier crop has cut off.
        is_black = padding_mode == "constant" and not any(fill)
        if not (is_black and self.plan.is_uncut):
            is_inside = (top >= 0) & (left >= 0) & (top + size[0] <= heights) & (left + size[1] <= widths)
            bottoms, rights = p.top + p.placed_height, p.left + p.placed_width
            shows_all = (p.top >= 0) & (p.left >= 0) & (bottoms <= heights) & (rights <= widths)
            merges = merges & (is_inside | (is_black & shows_all))
        moved = p._replace(top=p.top - top, left=p.left - _mirrored(left, size[1], widths, p.flip))
        self._place(moved, Start(*size, *self._own(self.plan.start[2:])), merges)
        mode = program.PADDING_MODES.index(padding_mode)
        self.add(Code.CROP, top, left, mode=mode, size=size, fill=fill, only=np.logical_not(merges))

    def mirror(self) -> None:
        merges, plan = self._have_no_op(), self.plan
        (flips,) = self._own([plan.placement.flip])
        plan.placement = plan.placement._replace(flip=self._changed([plan.placement.flip], [flips ^ 1], merges)[0])
        if not np.all(merges):
            self.add(Code.TURN, -1, 0, self.sides[1], 0, 1, 0, only=np.logical_not(merges))
        self._move_point_shifts(-1, 0, 0, 1)

    def turn(self, transposes: PerSample = 0, upwards: PerSample = 0, leftwards: PerSample = 0) -> None:
        """It mirrors the rows' order, or the columns', and then transposes. Each argument is 0 or 1."""
        (heights, widths), across, down = self.sides, 1 - 2 * leftwards, 1 - 2 * upwards
        x = across * (1 - transposes), across * transposes, leftwards * widths
        y = down * transposes, down * (1 - transposes), upwards * heights
        size = heights + (widths - heights) * transposes, widths + (heights - widths) * transposes
        self.add(Code.TURN, *x, *y, size=size, only=(transposes | upwards | leftwards) != 0)
        self._move_point_shifts(*x[:2], *y[:2])

    def project(
        self, matrix: Sequence[PerSample], interpolation: str, border: str, fill: Fill, size: Sides | None = None
    ) -> None:
        """As `warp`, with OpenCV's rounding and borders. Two more numbers in the matrix make it a perspective."""
        self.add(Code.PROJECT, *matrix, mode=self._mode_of(interpolation), border=border, fill=fill, size=size)
        self._move_point_shifts(*matrix[:2], *matrix[3:5])

    def warp(self, matrix: tuple[PerSample, ...], interpolation: str, fill: Fill, size: Sides | None = None) -> None:
        """The matrix is Pillow's: two rows of three that take a point of the result to one of the image."""
        if interpolation == "lanczos":
            raise OptionError("Lanczos is only for resizing. For a step that turns or shears, use bicubic.")
        mode = self._mode_of(interpolation)
        self.add(Code.WARP, *matrix, mode=mode, size=size, fill=fill)
        self._move_point_shifts(*matrix[:2], *matrix[3:5])

    @property
    def batches(self) -> Integers:
        return self.plan.company.batches[self.rows]

    def of_batches(self) -> Draws:
        """Draws that give the samples of a batch the same numbers."""
        return Draws(self.next_key(), self.batches)

    def boxes(self) -> tuple[Array, Integers]:
        """Those that their objects have now, one sample after another, and the number of each one's sample."""
        data, indices, so_far = self.plan.fields_so_far()
        batch = MovedBatch(data, indices[self.rows], so_far.of_rows(self.rows), {BOXES_FIELD: BOXES}, has_area)
        boxes, edges = batch.objects(BOXES_FIELD)
        return boxes, np.arange(len(self)).repeat(np.diff(edges))

    def partners(self) -> "Samples":
        """Draws another sample for each. They are as they are stored, in a plan of their own."""
        indices = self.plan.company.partners(self.uniform(), self.positions)
        company = self.plan.company._replace(indices=indices, batches=self.batches)
        heights, widths = company.data.sizes[indices].T.astype(np.int64, order="C")
        return Samples(Plan(len(self), (heights, widths), self.plan.format, company), self.next_key(), self.positions)

    def join(
        self, partners: "Samples", top: PerSample = 0, left: PerSample = 0, share: PerSample = 1,
        cut_object: Integers | None = None, only: PerSample = True,
    ) -> None:  # fmt: skip
        """Lays its partner's picture on each one's: all of it, or one of its objects."""
        if not (chosen := np.broadcast_to(only, len(self))).any():
            return
        _check_sides(partners.sides, program.MOST_TILE_SIDE)
        upper = partners.plan.program().of_rows(np.flatnonzero(chosen)).for_each(int(chosen.sum()))
        ops = as_partners(upper, partners.plan.company.indices[chosen])
        self.plan.add(self.rows[chosen], ops, np.diff(upper.ranges)[:, 0])
        mode, number = (0, 0) if cut_object is None else (program.CUT_OUT, cut_object)
        self.add(Code.JOIN, top, left, share, number, mode=mode, only=chosen)
        if self.plan.point_shifts is not None:  # the pieces share one shift
            self.plan.point_shifts[self.rows] = 0

    def restart(self, sizes: Integers, with_targets: bool) -> None:
        """From the images that a foreign step has given, which have a row each in `sizes`."""
        self.add(Code.FOREIGN, mode=program.WITH_TARGETS * with_targets, size=(sizes[:, 0], sizes[:, 1]))
        if with_targets and self.plan.point_shifts is not None:
            self.plan.point_shifts[self.rows] = 0

    def shift_keypoints(self, right: PerSample, down: PerSample) -> None:
        """Them alone, by these pixels."""
        if not self.plan.may_have_keypoints:
            return
        if self.plan.point_shifts is None:
            self.plan.point_shifts = np.zeros((self.plan.count, 2))
        self.plan.point_shifts[self.rows] += np.column_stack(np.broadcast_arrays(right, down))

    def _move_point_shifts(self, xx: PerSample, xy: PerSample, yx: PerSample, yy: PerSample) -> None:
        """The matrix takes a step in the result to one in the image."""
        if (shifts := self.plan.point_shifts) is not None:
            x, y = shifts[self.rows].T
            shifts[self.rows] = (np.array([yy * x - xy * y, xx * y - yx * x]) / (xx * yy - xy * yx)).T

    def _mode_of(self, interpolation: str) -> PerSample:
        """With "random", it is bilinear or bicubic, by chance."""
        return BILINEAR + self.below(2) if interpolation == "random" else program.INTERPOLATIONS.index(interpolation)

    def _have_no_op(self) -> PerSample:
        return self._own([self.plan.op_counts])[0] == 1

    def _placement(self) -> Placement:
        return Placement._make(self._own(self.plan.placement))

    def _place(self, placement: Placement, start: Start, only: PerSample) -> None:
        self.plan.placement = Placement._make(self._changed(self.plan.placement, placement, only))
        self.plan.is_uncut = False
        self.plan.start = Start._make(self._changed(self.plan.start, start, only))
        self._set_size((start.height, start.width), only)

    def _set_size(self, size: Sides, only: PerSample) -> None:
        if (grid := self.plan.grid) > 1 and any(np.any(side % grid) for side in size):
            name, role = max(self.plan.roles.items(), key=lambda each: each[1].scale[1])
            height, width = (
                np.ravel(side)[np.argmax(size[0] % grid + size[1] % grid) % np.size(side)] for side in size
            )
            raise OptionError(
                f"The steps make an image of {height} x {width}, and {printable(name)} has {role.scale[0]}/"
                f"{role.scale[1]} of its sides. Sizes are in pixels of image, so make them multiples of {grid}."
            )
        heights, widths = self._changed(self.plan.size, size, only)
        self.plan.size = heights, widths

    def _own(self, columns: Sequence[PerSample]) -> Sequence[PerSample]:
        """Of the plan's numbers, those of these samples."""
        if len(self) == self.plan.count:
            return columns
        return [each[self.rows] if isinstance(each, np.ndarray) and each.ndim else each for each in columns]

    def _changed(self, columns: Sequence[PerSample], new: Sequence[PerSample], only: PerSample) -> Sequence[PerSample]:
        """The plan's numbers, with new ones for those of these samples where `only` is true."""
        is_each = bool(np.all(only))
        if is_each and len(self) == self.plan.count:
            return new
        if not is_each and not np.any(only):
            return columns
        rows, changed = self.rows if is_each else self.rows[only], []
        for column, values in zip(columns, new, strict=True):
            changed.append(np.full(self.plan.count, column, np.int64))
            changed[-1][rows] = values[only] if np.ndim(values) and not is_each else values
        return changed


def _mirrored(left: PerSample, width: PerSample, image_width: PerSample, flip: PerSample) -> PerSample:
    """Where a window on a flipped image begins before the flip."""
    return np.where(flip, image_width - left - width, left)[()] if np.any(flip) else left
