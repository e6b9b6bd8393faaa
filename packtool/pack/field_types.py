"""A field's type, which the manifest and the manual call its *kind*: how it is checked, stored, joined, moved with its
image and batched. To add one, write its class and list it in FIELD_TYPES."""

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol

import numpy as np

from packtool.arrays import Array, Bools, Bytes, Integers
from packtool.errors import OptionError, PackError, SampleError, printable
from packtool.images import geometry
from packtool.images.geometry import Move
from packtool.images.moves import Moves
from packtool.kernel import masks
from packtool.kernel.canvas import Placement, Size
from packtool.kernel.program import Program

if TYPE_CHECKING:
    from packtool.pack import Field, Manifest
    from packtool.pack.columns import Column
    from packtool.pack.moved_batch import MovedBatch

BOXES_FIELD = "boxes"  # which defines a detection pack's objects
IGNORE_INDEX, _NO_ID = 255, -(2**31)
Shape = tuple[int | None, ...]  # of one sample's value, with None for a side that varies


class HasColumns(Protocol):
    """A pack, or several that are read as one."""

    manifest: "Manifest"
    samples: int
    sizes: Integers

    def column(self, name: str) -> "Column": ...


class Shapes(NamedTuple):
    """Of some samples, with a row for each."""

    values: Integers
    images: Integers
    box_counts: Integers | None  # in a detection pack

    @property
    def axes(self) -> int:
        return int(self.values.shape[1])

    def end_in(self, *sides: int) -> bool:
        return self.axes >= len(sides) and bool((self.values[:, -len(sides) :] == sides).all())

    @property
    def have_image_axes(self) -> bool:
        if self.axes not in (2, 3):
            return False
        return bool(((self.values[:, :2] == self.images).all(1) | (self.values[:, -2:] == self.images).all(1)).all())


class Turn(NamedTuple):
    """From the picture that a source's labels lie on to the one that is kept, where EXIF makes those two."""

    of_points: Callable[[Array], Array]
    of_pixels: int  # an EXIF orientation
    decoded_size: Size
    mirrors: bool


class Motion(NamedTuple):
    """What a Reader's steps may do to an image."""

    cuts: bool  # anything but a flip, so that an object may be lost
    flips: bool


@dataclass(frozen=True)
class FieldType:
    """Its defaults are those of a value that has nothing to do with the image's pixels."""

    name: ClassVar[str]
    shape_in_words: ClassVar[str] = "anything"
    label: ClassVar[str] = ""  # what `inspect` calls it, if not by its name
    usual_field: ClassVar[str] = ""  # beside boxes, a Writer takes the field of this name for one. See `is_usual`
    needs: ClassVar[tuple[str, ...]] = ()  # what the manifest lists, so that no reader misreads it
    can_be_stated: ClassVar[bool] = True  # by a Writer's `kinds`
    is_placed: ClassVar[bool] = False  # it belongs to the image's pixels, and moves with them
    is_per_object: ClassVar[bool] = False  # in a detection pack it has a row for each box, which goes when that does
    target: ClassVar[str] = ""  # what augmentation libraries take it for: boxes, points, keypoints, mask or masks
    is_encoded: ClassVar[bool] = False  # what is stored is not what a caller gets

    # Checked.

    def fits(self, shapes: Shapes) -> bool:
        """Whether stored values of these shapes can be of this type."""
        has_rows = not self.is_per_object or shapes.box_counts is None
        return self._has_shape(shapes) and (has_rows or bool((shapes.values[:, 0] == shapes.box_counts).all()))

    def _has_shape(self, shapes: Shapes) -> bool:
        return True

    def can_hold(self, field: "Field") -> bool:
        return field.dtype != "text"

    def is_usual(self, value: Array) -> bool:
        return True

    def check_can_follow(self, data: HasColumns, name: str, motion: Motion) -> None:
        """Raises if the field would be wrong after this motion."""

    # Stored.

    def as_stored(self, name: str, value: Array, flip_idx: str | None) -> Array:
        """A source's value, before it is moved. Raises SampleError."""
        return value

    def stored_shape(self, shape: Shape, is_detection: bool) -> Shape:
        """A side that could vary in another split is declared as varying, even where it doesn't in this one."""
        return (None, *shape[1:]) if is_detection and self.is_per_object else shape

    def given_form(self, field: "Field", size: Size | None) -> tuple[str, Shape]:
        """The dtype and shape of what `value` gives. `size` is the images' one size, if they have one."""
        return field.dtype, field.shape

    def value(self, data: HasColumns, name: str, index: int) -> Array:
        """One sample's, as a caller gets it."""
        return self._given(data.column(name)[index])

    def _given(self, stored: Array) -> Array:
        return stored

    # Joined.

    def form(self, name: str, field: "Field") -> str:
        """In words. Two fields can be joined if these are the same."""
        sides = " x ".join(str(side) if side is not None and name == "label" else "N" for side in field.shape)
        noun = "number" if name != "label" else "float" if field.dtype.startswith("float") else "whole number"
        return (f"{sides} {noun}s" if sides else f"one {noun}") + self._form_suffix

    @property
    def _form_suffix(self) -> str:
        return f" of the kind {self.name}"

    def beside(self, other: "FieldType") -> "FieldType":
        """Its type where it is joined with a field of another."""
        return self

    # Moved.

    def turned(self, value: Array, turn: Turn) -> Array:
        return value

    def moved(self, value: Array, placement: Placement, canvas: Size) -> Array:
        """By a conversion. Objects that are cropped away are still there."""
        return value

    def after(self, values: list[Array], moves: Moves) -> list[Array]:
        """The same by a Reader, for a value of each of its images."""
        return values

    def stored_again(self, value: Array, before: Array) -> Array:
        """A value as a caller gets it, which a foreign step has made of the stored one `before`."""
        return value

    def padding(self, manifest: "Manifest") -> int | None:
        """For pixels: their value where the image is padded."""
        return None

    # Batched.

    def is_stacked(self, data: HasColumns, name: str, are_images_stacked: bool, motion: Motion) -> bool:
        """Whether a batch of it is one array, and not a list."""
        may_lose_rows = data.manifest.detection and self.is_per_object and motion.cuts
        return None not in data.manifest.fields[name].shape and not may_lose_rows

    def batch(self, name: str, batch: "MovedBatch", is_stacked: bool) -> Array | list[Array]:
        values = batch.of_samples(name, self.of_pieces(name, batch))
        return np.stack(values) if is_stacked else values

    def of_pieces(self, name: str, batch: "MovedBatch") -> list[Array]:
        """As a caller gets it, for each piece of the batch's pictures."""
        values = self._in_batch(name, batch)
        if self.is_per_object and batch.kept:
            values = [each[kept] for each, kept in zip(values, batch.kept, strict=True)]
        return list(map(self._given, values))

    def _in_batch(self, name: str, batch: "MovedBatch") -> list[Array]:
        return batch.moved(name)

    def bytes_per_pixel(self, data: HasColumns) -> int:
        """Of a batch's memory, in a typical sample, where the kernel draws it."""
        return 0


class Plain(FieldType):
    """Anything that has nothing to do with the pixels. Nothing moves it."""

    name, _form_suffix = "plain", ""

    def can_hold(self, field: "Field") -> bool:
        return True

    def form(self, name: str, field: "Field") -> str:
        return "text" if field.dtype == "text" else super().form(name, field)


def between(rows: Array, edges: Integers) -> list[Array]:
    return [rows[first:end] for first, end in itertools.pairwise(edges.tolist())]


def _of_pictures(rows: Array, edges: Integers, is_stacked: bool) -> Array | list[Array]:
    return rows.reshape(len(edges) - 1, edges[1], *rows.shape[1:]) if is_stacked else between(rows, edges)


class PerObject(FieldType):
    """An array with a row for each object, which goes with it unchanged: an `area` is not rescaled.

    Beside `boxes`, a Writer gives this kind to `label`, `flags` and any array with a row for each box in every sample.
    """

    name, shape_in_words, is_per_object = "per_object", "an array", True

    def _has_shape(self, shapes: Shapes) -> bool:
        return shapes.axes > 0 and shapes.box_counts is not None

    def batch(self, name: str, batch: "MovedBatch", is_stacked: bool) -> Array | list[Array]:
        if None in batch.data.manifest.fields[name].shape[1:]:
            return super().batch(name, batch, is_stacked)
        return _of_pictures(*batch.objects(name), is_stacked)


class Boxes(FieldType):
    """N x 4: `xmin, ymin, xmax, ymax` in pixels. A warp gives the upright box around a box's corners.

    Boxes are cut at the picture's edge. An object whose box in the field `boxes` has no area left is dropped, with its
    label, mask, points and other values. The box decides, so an object can stay with an empty mask.
    """

    name, shape_in_words, target = "boxes", "N x 4", "boxes"
    is_placed = is_per_object = True

    def _has_shape(self, shapes: Shapes) -> bool:
        return shapes.axes == 2 and shapes.end_in(4)

    def turned(self, value: Array, turn: Turn) -> Array:
        return geometry.bounding_boxes(turn.of_points(value.reshape(-1, 2, 2)))

    def moved(self, value: Array, placement: Placement, canvas: Size) -> Array:
        return geometry.place_boxes(value, placement, canvas)

    def after(self, values: list[Array], moves: Moves) -> list[Array]:
        return _at_once(values, moves.boxes)

    def batch(self, name: str, batch: "MovedBatch", is_stacked: bool) -> Array | list[Array]:
        boxes, edges = batch.objects(name)
        if name == BOXES_FIELD and batch.box_form != geometry.BoxForm():
            boxes = batch.box_form.of(boxes, batch.program.unpadded_sizes.repeat(np.diff(edges), axis=0))
        return _of_pictures(boxes, edges, is_stacked)


def _at_once(values: list[Array], move: Callable[[Array, Integers], Array]) -> list[Array]:
    """`move` gets the rows of all the values, and the number of each row's value."""
    found = list(values)
    for width in {each.shape[-1] for each in values}:
        numbers = [at for at, each in enumerate(values) if each.shape[-1] == width]
        rows = [values[at].reshape(-1, width) for at in numbers]
        counts = list(map(len, rows))
        moved = move(np.concatenate(rows), np.repeat(numbers, counts))
        for at, count, end in zip(numbers, counts, itertools.accumulate(counts), strict=True):
            found[at] = moved[end - count : end].reshape(values[at].shape)
    return found


class Points(FieldType):
    """N x ... x 2 or 3. `x, y` are moved, also to outside the picture, and a third value is kept.

    A flip swaps no left and right. Beside `boxes`, a Writer gives this kind to `polygons`.
    """

    name = target = "points"
    shape_in_words = "an array whose last axis is x, y and perhaps one more. Reshape a flat list, as to N x 17 x 3"
    is_placed = is_per_object = True

    def _has_shape(self, shapes: Shapes) -> bool:
        return shapes.axes > 0 and bool(np.isin(shapes.values[:, -1], (2, 3)).all())

    def turned(self, value: Array, turn: Turn) -> Array:
        turned = np.concatenate([turn.of_points(value[..., :2]), value[..., 2:]], axis=-1)
        return self.in_a_mirror(turned) if turn.mirrors else turned

    def moved(self, value: Array, placement: Placement, canvas: Size) -> Array:
        moved = geometry.place_points(value, placement, canvas)
        return self.in_a_mirror(moved) if placement.flip else moved

    def after(self, values: list[Array], moves: Moves) -> list[Array]:
        moved = zip(_at_once(values, functools.partial(self._placed, moves)), moves.mirror.tolist(), strict=True)
        return [self.in_a_mirror(points) if is_mirrored else points for points, is_mirrored in moved]

    def _placed(self, moves: Moves, points: Array, images: Integers) -> Array:
        return moves.points(points, images)

    def in_a_mirror(self, points: Array) -> Array:
        """Points that have been mirrored, in the order that they then have."""
        return points


class RotatedBoxes(Points):
    """N x 4 x 2: each box's corners, in order round it. It is the field `rotated_boxes` of a detection pack.

    They are moved, and not cut. After a flip they still go the same way round. Unequal scales make a parallelogram.
    """

    name = usual_field = "rotated_boxes"
    shape_in_words = "N x 4 x 2: each box's corners, in order round it"

    def _has_shape(self, shapes: Shapes) -> bool:
        return shapes.axes == 3 and shapes.end_in(4, 2)

    def as_stored(self, name: str, value: Array, flip_idx: str | None) -> Array:
        return value if value.size else np.zeros((0, 4, 2), np.float32)

    def in_a_mirror(self, points: Array) -> Array:
        """The corners still go the same way round, and the first two are still those of the same side."""
        return points.take([1, 0, 3, 2], axis=-2)


class Keypoints(Points):
    """N x K x 3: `x, y, visibility`. It is the field `keypoints` of a detection pack.

    A point that is unlabelled or leaves the picture is `0, 0, 0`. A flip swaps left and right, for which each point is
    stored with its partner's number. It takes x to W - x, as for a box, but torchvision v2's flip steps give W - 1 - x,
    as they do in torchvision.
    """

    name = usual_field = target = "keypoints"
    shape_in_words, is_encoded = "K x 3 for each object: x, y and visibility", True

    def _has_shape(self, shapes: Shapes) -> bool:
        return shapes.axes > 1 and shapes.end_in(4)

    def is_usual(self, value: Array) -> bool:
        return value.shape[2:] == (3,)

    def check_can_follow(self, data: HasColumns, name: str, motion: Motion) -> None:
        column = data.column(name)
        has_pairs = motion.flips and column.sample_shapes[:, -2].max() > 1
        if has_pairs and (column.values.reshape(-1, 4)[:, 3] < 0).any():
            raise OptionError(
                f"{data} does not say which of its {printable(name)} are left and which are right, so a flip can't "
                "swap them. Leave the flip out, or convert again with --flip-idx: for each point, the number of the "
                "one that takes its place in a mirror. For points without sides that is 0,1,2 and so on."
            )

    def as_stored(self, name: str, value: Array, flip_idx: str | None) -> Array:
        if value.ndim < 2 or value.shape[-1] not in (2, 3, 4) or value.dtype.kind not in "iuf":
            raise SampleError(f"its field {printable(name)} has the shape {value.shape}, and keypoints are N x K x 3")
        stored = np.empty((*value.shape[:-1], 4))
        stored[...] = 0, 0, 2, -1
        stored[..., : value.shape[-1]] = value
        stored[~np.isfinite(stored).all(axis=-1), :3] = 0
        if flip_idx and stored.size:
            if len(partners := flip_idx.split(",")) != stored.shape[-2]:
                raise SampleError(
                    f"it has {stored.shape[-2]} keypoints for an object, and --flip-idx has {len(partners)}"
                )
            stored[..., 3] = list(map(int, partners))
        return stored

    def given_form(self, field: "Field", size: Size | None) -> tuple[str, Shape]:
        return field.dtype, (*field.shape[:-1], 3)

    def _given(self, stored: Array) -> Array:
        return np.ascontiguousarray(stored[..., :3])

    def stored_again(self, value: Array, before: Array) -> Array:
        stored = np.full((*value.shape[:-1], 4), -1, before.dtype)
        stored[..., :3] = value
        if before.size and stored.size:
            stored[..., 3] = before.reshape(-1, *before.shape[-2:])[0, :, 3]
        return stored

    def form(self, name: str, field: "Field") -> str:
        return f"{field.shape[-2] or 'N'} keypoints{' for each object' if len(field.shape) > 2 else ''}"

    def moved(self, value: Array, placement: Placement, canvas: Size) -> Array:
        picture = geometry.place_boxes(np.array([[0, 0, placement.width, placement.height]]), placement, canvas)
        return geometry.cut_keypoints(super().moved(value, placement, canvas), picture[0])

    def _placed(self, moves: Moves, points: Array, images: Integers) -> Array:
        return moves.points(points, images, are_cut=True)

    def in_a_mirror(self, points: Array) -> Array:
        return geometry.with_sides_swapped(points)

    def _in_batch(self, name: str, batch: "MovedBatch") -> list[Array]:
        values, shifts = batch.moved(name), batch.pieces.program.point_shifts
        for points, shift in zip(values, shifts, strict=True) if shifts is not None else ():
            points[points[..., 2] != 0, :2] += shift
        return values


class UncutKeypoints(Keypoints):
    """Keypoints as they are read where the steps keep those that leave the picture."""

    def _placed(self, moves: Moves, points: Array, images: Integers) -> Array:
        moved = moves.points(points, images)
        moved[moved[..., 2] == 0, :2] = 0
        return moved


class Mask(FieldType):
    """H x W, with or without channels, in its own dtype. It is stored whole and moved in NumPy, by nearest neighbour.

    Padding is 255, or 0 for floats and bools. A Writer gives this kind to an array of the image's size with `mask` in
    its name, unless that holds class ids.
    """

    name, shape_in_words, is_placed = "mask", "the image's H x W, with or without channels", True
    target = "mask"

    def _has_shape(self, shapes: Shapes) -> bool:
        return shapes.have_image_axes

    def turned(self, value: Array, turn: Turn) -> Array:
        axes = self._image_axes(value, turn.decoded_size)
        return np.moveaxis(geometry.upright(np.moveaxis(value, axes, (0, 1)), turn.of_pixels), (0, 1), axes)

    def moved(self, value: Array, move: Move, canvas: Size) -> Array:
        axes = self._image_axes(value, move[:2])
        moved = geometry.move_mask(np.moveaxis(value, axes, (0, 1)), move, canvas, self._fill(value))
        return np.ascontiguousarray(np.moveaxis(moved, (0, 1), axes))

    def after(self, values: list[Array], moves: Moves) -> list[Array]:
        return [
            functools.reduce(lambda value, move: self.moved(value, *move), own, value)
            for value, own in zip(values, geometry.moves_of(moves.program, len(values)), strict=True)
        ]

    def _image_axes(self, value: Array, size: Size) -> tuple[int, int]:
        return (0, 1) if value.shape[:2] == size else (-2, -1)

    def _fill(self, value: Array) -> int:
        return IGNORE_INDEX if value.dtype.kind in "iu" else 0

    def padding(self, manifest: "Manifest") -> int:
        return IGNORE_INDEX

    def is_stacked(self, data: HasColumns, name: str, are_images_stacked: bool, motion: Motion) -> bool:
        if not are_images_stacked:
            return not motion.cuts and super().is_stacked(data, name, are_images_stacked, motion)
        shapes = data.column(name).sample_shapes
        if shapes.shape[1] == 2:
            return True
        are_last = (shapes[:, :2] == data.sizes).all(axis=1)
        channels = np.where(are_last, shapes[:, 2], -shapes[:, 0])  # the sign tells their two places apart
        return bool(channels.min() == channels.max())


class ObjectMasks(Mask):
    """N x H x W: a `mask` with a row for each object. Padding is 0."""

    name, shape_in_words, is_per_object = "object_masks", "N x the image's H x W", True
    target = "masks"

    def _has_shape(self, shapes: Shapes) -> bool:
        return shapes.axes == 3 and bool((shapes.values[:, 1:] == shapes.images).all())

    def _image_axes(self, value: Array, size: Size) -> tuple[int, int]:
        return -2, -1

    def _fill(self, value: Array) -> int:
        return 0

    def padding(self, manifest: "Manifest") -> int:
        return 0

    def is_stacked(self, data: HasColumns, name: str, are_images_stacked: bool, motion: Motion) -> bool:
        return FieldType.is_stacked(self, data, name, are_images_stacked, motion)


class Runs(FieldType):
    """Masks as rows of (length, value), which write/convert/targets.py makes and the kernel draws."""

    needs, can_be_stated = ("mask-runs",), False
    is_placed = is_encoded = True
    dtype: ClassVar[str]  # that a caller gets

    def fits(self, shapes: Shapes) -> bool:
        return shapes.axes == 2 and shapes.end_in(2) and (shapes.box_counts is not None or not self.is_per_object)

    def can_hold(self, field: "Field") -> bool:
        return field.dtype in ("uint16", "int32") and bool(field.shapes)

    def stored_shape(self, shape: Shape, is_detection: bool) -> Shape:
        return None, *shape[1:]

    def given_form(self, field: "Field", size: Size | None) -> tuple[str, Shape]:
        return self.dtype, (None,) * self.is_per_object + (size or (None, None))

    def planes(self, data: HasColumns, indices: Integers) -> Integers:
        """How many masks each of these samples has."""
        return data.column(BOXES_FIELD).sample_shapes[indices, 0] if self.is_per_object else np.ones_like(indices)

    def value(self, data: HasColumns, name: str, index: int) -> Array:
        shape = *self.planes(data, np.array([index])).tolist(), *data.sizes[index].tolist()
        if (found := masks.expanded(data.column(name)[index], shape, self.dtype)) is None:
            raise PackError(f"{data}, sample {index:,}: {masks.NOT_COVERED}. Run packtool verify.")
        return found if self.is_per_object else found[0]

    def stored_again(self, value: Array, before: Array) -> Array:
        return masks.runs_of(value if self.is_per_object else [value])

    def each_plane(self, data: HasColumns, name: str, index: int) -> list[Callable[[], Array]]:
        """For each mask, a function that draws it. All of an image's objects at once may take gigabytes."""
        runs, size = data.column(name)[index], tuple(data.sizes[index].tolist())
        ends = runs[:, 0].astype(np.int64).clip(0).cumsum()
        count = int(self.planes(data, np.array([index]))[0])
        cuts = ends.searchsorted(np.arange(count + 1) * size[0] * size[1], "right").tolist()

        def drawn(first: int, end: int) -> Array:
            if (found := masks.expanded(runs[first:end], size, self.dtype)) is None:
                raise PackError(f"{data}, sample {index:,}: {masks.NOT_COVERED}. Run packtool verify.")
            return found

        return [functools.partial(drawn, *each) for each in itertools.pairwise(cuts)]

    def is_stacked(self, data: HasColumns, name: str, are_images_stacked: bool, motion: Motion) -> bool:
        return are_images_stacked and not self.is_per_object

    def drawn(
        self, data: HasColumns, name: str, indices: Integers, program: Program, kept: list[Bools], fill: int,
        borrow: Callable[[str, int], Bytes], undrawn: list[masks.Undrawn] | None = None,
    ) -> tuple[Array, list[Array]]:  # fmt: skip
        """The planes that are kept, one after another: flat, and as an array for each of these samples.

        Given a list, it leaves the drawing there.
        """
        column = data.column(name)
        spans = np.stack([column.starts[indices] // 2, column.starts[indices + 1] // 2, list(map(len, kept))], axis=1)
        shapes = np.column_stack([[np.count_nonzero(each) for each in kept], program.sizes]).astype(np.int64)
        sizes = shapes.prod(axis=1)
        out = borrow(name, int(sizes.sum()) * np.dtype(self.dtype).itemsize).view(self.dtype)
        task = masks.MaskTask(column.values.reshape(-1, 2), spans, program, np.concatenate(kept), fill)
        if undrawn is None:
            masks.draw(task, out)
        else:
            undrawn.append(masks.Undrawn(task, out, indices))
        parts = zip(sizes.tolist(), sizes.cumsum().tolist(), shapes.tolist(), strict=True)
        return out, [out[end - size : end].reshape(shape) for size, end, shape in parts]


class MaskRuns(Runs):
    """H x W class ids, stored as runs and given as int64. It is the field `mask` of a segmentation pack.

    It is resampled by nearest neighbour at pixel centres, as Pillow's `NEAREST` and torchvision's `NEAREST_EXACT`. v2
    resizes a tensor mask by corners instead, so its edges lie up to a pixel from these. Padding is the ignore index.
    Padding that mirrors the image mirrors its masks too, but adds no boxes or points.
    """

    name, shape_in_words, label, dtype = "mask_runs", "the image's H x W, in whole numbers", "class ids", "int64"
    target = "mask"

    def form(self, name: str, field: "Field") -> str:
        return "a class mask"

    def padding(self, manifest: "Manifest") -> int:
        return manifest.ignore_index

    def batch(self, name: str, batch: "MovedBatch", is_stacked: bool) -> Array | list[Array]:
        fill = self.padding(batch.data.manifest) if batch.mask_fill is None else batch.mask_fill
        pieces, count = batch.pieces, len(batch.pieces.edges) - 1
        is_whole = len(pieces.indices) == count
        kept, beyond = [np.ones(1, bool)] * len(pieces.indices), fill if is_whole else _NO_ID
        out, drawn = self.drawn(
            batch.data, name, pieces.indices, pieces.program, kept, beyond, batch.borrow, batch.undrawn
        )
        if is_whole:
            return out.reshape(count, *drawn[0].shape[1:]) if is_stacked else [each[0] for each in drawn]
        joined = [functools.reduce(np.maximum, drawn[first:end])[0] for first, end in itertools.pairwise(pieces.edges)]
        joined = [np.where(each == _NO_ID, fill, each) for each in joined]  # a mosaic's pieces lie side by side
        return np.stack(joined) if is_stacked else joined

    def bytes_per_pixel(self, data: HasColumns) -> int:
        return 8


class ObjectRuns(Runs):
    """N x H x W of uint8, stored as runs. It moves as `mask_runs` does, and padding is 0.

    Beside `boxes`, a Writer gives this kind to `masks` of uint8.
    """

    name, shape_in_words, label, dtype = "object_runs", "N x the image's H x W", "one for each box", "uint8"
    usual_field, target, is_per_object = "masks", "masks", True

    def is_usual(self, value: Array) -> bool:
        return value.ndim == 3 and value.dtype == np.uint8

    def form(self, name: str, field: "Field") -> str:
        return "a mask for each object"

    def padding(self, manifest: "Manifest") -> int:
        return 0

    def batch(self, name: str, batch: "MovedBatch", is_stacked: bool) -> Array | list[Array]:
        pieces, fill = batch.pieces, 0 if batch.program.has_partners else batch.mask_fill or 0
        out, drawn = self.drawn(
            batch.data, name, pieces.indices, pieces.program, batch.kept, fill, batch.borrow, batch.undrawn
        )
        for piece, number, first_under in pieces.cutouts:
            own = slice(piece, piece + 1)
            pasted = self.one_each(
                batch.data, name, pieces.indices[own], pieces.program.of_rows(own), [number], batch.borrow
            )
            for planes in drawn[first_under:piece]:
                planes *= pasted.reshape(planes.shape[1:]) == 0
        of_samples = [drawn[first:end] for first, end in itertools.pairwise(pieces.edges.tolist())]
        shapes = [(sum(map(len, each)), *each[0].shape[1:]) for each in of_samples]
        ends = itertools.accumulate(map(math.prod, shapes))
        return [out[end - math.prod(shape) : end].reshape(shape) for shape, end in zip(shapes, ends, strict=True)]

    def one_each(
        self, data: HasColumns, name: str, indices: Integers, program: Program, numbers: list[int],
        borrow: Callable[[str, int], Bytes],
    ) -> Array:  # fmt: skip
        """The mask of one object of each of these samples, flat."""
        kept = [np.arange(count) == number for count, number in zip(self.planes(data, indices), numbers, strict=True)]
        return self.drawn(data, name, indices, program, kept, 0, borrow)[0]

    def bytes_per_pixel(self, data: HasColumns) -> int:
        return len(data.column(BOXES_FIELD).values) // (4 * data.samples) + 1


class InDoubt(FieldType):
    """Nobody has stated its type, and its shapes allow two. It can be read only where both give the same."""

    can_be_stated = False

    def _refusal(self, name: str, doubt: str) -> OptionError:
        return OptionError(
            f"The field {printable(name)} {doubt}. {how_to_state(name)} Or leave it out of fields=, and look its "
            f"stored values up by the field index, in reader.pack.column({name!r})."
        )


class MaybePlaced(InDoubt):
    """Any other array of the image's size, or with a name such as `bbox`, `obb`, `points` or `landmarks`.

    A Reader that crops, flips or resizes refuses it, until `kinds` says what it is.
    """

    name, label, _form_suffix = "maybe_placed", "may lie on the image", ""

    def check_can_follow(self, data: HasColumns, name: str, motion: Motion) -> None:
        if motion.cuts or motion.flips:
            raise self._refusal(name, "seems to lie on its image, and would not follow a crop, a flip or a resize")

    def beside(self, other: FieldType) -> FieldType:
        return other if other == PLAIN else self


class MaybePerObject(InDoubt, PerObject):
    """An array with a row for each box, where every sample has equally many, so that it may match by chance.

    A Reader that could drop an object refuses it, until `kinds` says what it is.
    """

    name, label = "maybe_per_object", "may be one for each box"

    def check_can_follow(self, data: HasColumns, name: str, motion: Motion) -> None:
        if motion.cuts:
            raise self._refusal(name, "has as many values as there are boxes, which may be by chance or go with them")

    def beside(self, other: FieldType) -> FieldType:
        return other if other in (PLAIN, PER_OBJECT) else self


FIELD_TYPES: dict[str, FieldType] = {
    each.name: each()
    for each in (
        Plain, PerObject, Boxes, RotatedBoxes, Points, Keypoints, Mask, ObjectMasks, MaskRuns, ObjectRuns, MaybePlaced,
        MaybePerObject,
    )
}  # fmt: skip
# Those that other code names.
PLAIN, PER_OBJECT, BOXES, POINTS, KEYPOINTS = Plain(), PerObject(), Boxes(), Points(), Keypoints()
MASK, OBJECT_MASKS, MASK_RUNS, OBJECT_RUNS = Mask(), ObjectMasks(), MaskRuns(), ObjectRuns()
ROTATED_BOXES, MAYBE_PLACED, MAYBE_PER_OBJECT = RotatedBoxes(), MaybePlaced(), MaybePerObject()
STATED_TYPES = {name: each for name, each in FIELD_TYPES.items() if each.can_be_stated}


def how_to_state(name: str) -> str:
    listed = ", ".join(STATED_TYPES)
    return f"To choose, write the pack with Writer(..., kinds={{{name!r}: KIND}}). The kinds are {listed}."
