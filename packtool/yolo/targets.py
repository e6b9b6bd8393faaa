"""A batch's objects as YOLO's trainers take them: those of all its images, in one array for each field."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from packtool.arrays import Array, Bools, Floats, Integers
from packtool.augment.batch_sizes import fitted
from packtool.errors import DamagedSampleError
from packtool.images.geometry import CORNERS, BoxForm, has_area
from packtool.kernel.canvas import Size
from packtool.kernel.program import Code, Program, with_resize
from packtool.pack.field_types import BOXES_FIELD, HasColumns, between
from packtool.pack.moved_batch import MovedBatch, joined_objects
from packtool.pack.samples import cause_of
from packtool.pack.usual_fields import ORIGINAL_SIZE
from packtool.read.augmentation import Augmentation
from packtool.read.crowds import crowds_of, may_have_crowds
from packtool.read.data import Data
from packtool.read.stages import Borrow
from packtool.read.targets import of_batches

TASK_FIELDS = {"detect": None, "segment": "masks", "pose": "keypoints", "obb": "rotated_boxes"}
CENTRED = BoxForm("cxcywh", "fraction")
_LEAST_SHARE = 0.1  # of a turned box that a cut must leave


@dataclass(frozen=True)
class TargetOptions:
    task: str
    mask_ratio: int
    overlap_mask: bool
    single_cls: bool
    crowds: bool

    @property
    def made_fields(self) -> tuple[str, ...]:
        """Those that no pack has."""
        return (
            "batch_idx",
            "im_file",
            "ori_shape",
            "resized_shape",
            "ratio_pad",
            *["sem_masks"] * (self.task == "segment"),
        )


class YoloTargets:
    def __init__(self, augmentation: Augmentation, options: TargetOptions, size: int, is_for_training: bool) -> None:
        self._size, self._is_for_training = size, is_for_training
        self._view, self._data, self._options = augmentation.views[0], augmentation.data, options
        self._drops_crowds = not options.crowds and may_have_crowds(self._data)
        self.draws_pixels, self.can_leave_undrawn = options.task == "segment", False

    def of(
        self, fields: HasColumns, indices: Integers, program: Program, view: int, borrow: Borrow,
        undrawn: object = None,
    ) -> dict[str, object]:  # fmt: skip
        return {**self._objects(fields, indices, program, borrow), **self._described(indices, program.sizes[0])}

    def split(self, found: Mapping[str, Any], batches: list[slice]) -> dict[str, list[Any]]:
        edges = found["batch_idx"].searchsorted([*(each.start for each in batches), batches[-1].stop])
        firsts = np.array([each.start for each in batches], np.float32).repeat(np.diff(edges))
        return {
            name: of_batches(values, batches) if isinstance(values, tuple) else between(values, edges)
            for name, values in {**found, "batch_idx": found["batch_idx"] - firsts}.items()
        }

    def _described(self, indices: Integers, shape: Integers) -> dict[str, tuple[object, ...]]:
        """What a validator needs to take its boxes back to the source's pixels."""
        data = self._data
        originals, resized = original_sizes(data, indices), fitted(data.sizes[indices].astype(np.int64), self._size)
        ratios = list(map(tuple, (resized / originals).tolist()))
        pads = map(tuple, ((shape - resized) // 2)[:, ::-1].tolist())
        return {
            "im_file": tuple(names_of(data, indices)),
            "ori_shape": tuple(map(tuple, originals.tolist())),
            "resized_shape": (tuple(shape.tolist()),) * len(indices),
            "ratio_pad": tuple(ratios if self._is_for_training else zip(ratios, pads, strict=True)),
        }

    def _objects(self, fields: HasColumns, indices: Integers, program: Program, borrow: Borrow) -> dict[str, Array]:
        batch, options = self._view.moved(fields, indices, program, borrow, sanitizes=True), self._options
        if self._drops_crowds and batch.are_kept is not None:
            batch.are_kept &= ~crowds_of(self._data, batch.pieces.indices)
        (boxes, edges), labels = batch.objects(BOXES_FIELD), batch.objects("label")[0]
        owners, (height, width) = np.arange(len(indices)).repeat(np.diff(edges)), program.sizes[0].tolist()
        found = {
            "batch_idx": owners.astype(np.float32),
            "label": labels.astype(np.float32).reshape(-1, 1) * (not options.single_cls),
            BOXES_FIELD: CENTRED.of(boxes, (height, width)),
        }
        name = TASK_FIELDS[options.task]
        if name == "masks":
            try:
                return self._with_masks(found, boxes, batch, indices, (height, width))
            except DamagedSampleError as error:
                raise cause_of(error, self._data, batch.pieces.indices) from None
        if name:
            values = joined_objects(name, batch.kinds[name].of_pieces(name, batch))
            found[name] = values / np.array([width, height, 1], np.float32) if name == "keypoints" else values
        if name == "rotated_boxes":
            turned, is_left = _turned(found[name], boxes)
            found[BOXES_FIELD] = turned / np.array([width, height, width, height, 1], np.float32)
            return {key: each[is_left] for key, each in found.items()}
        return found

    def _with_masks(
        self, found: dict[str, Array], boxes: Floats, batch: MovedBatch, indices: Integers, size: Size
    ) -> dict[str, Array]:
        """Each image's objects are put in order from large to small, so that a small one shows on a large one."""
        height, width = (max(side // self._options.mask_ratio, 1) for side in size)
        program = with_resize(batch.program.for_each(len(indices)), height, width)
        small = MovedBatch(batch.data, indices, program, batch.kinds, borrow=batch.borrow)
        small.kept = batch.kept
        of_images = small.kinds["masks"].batch("masks", small, False)
        is_left = np.ones(len(boxes), bool)
        if self._is_for_training:
            is_loose = (boxes[:, :2] <= 0).any(axis=1) | (boxes[:, 2:] >= size[::-1]).any(axis=1)
            is_loose |= np.isin(found["batch_idx"], program.places_of(Code.PROJECT)[0])
            planes, loose = list(itertools.chain(*of_images)), np.flatnonzero(is_loose)
            if len(loose):
                boxes[loose], is_left[loose] = _tightened(boxes[loose], np.array([planes[at] for at in loose]), size)
            found[BOXES_FIELD] = CENTRED.of(boxes, size)
        maps = np.zeros((len(indices), height, width), np.uint8 if max(map(len, of_images)) < 256 else np.int32)
        classes, orders, first = np.empty(maps.shape, np.float32), [], 0
        for at, own in enumerate(of_images):
            order, numbers = (
                np.argsort([-np.count_nonzero(each) for each in own], kind="stable"),
                np.zeros(len(own), maps.dtype),
            )
            order = order[is_left[first + order]]
            numbers[order] = np.arange(1, len(order) + 1)
            np.max(own * numbers[:, None, None], axis=0, initial=0, out=maps[at])
            orders.append(first + order)
            np.append(np.float32(0), found["label"][orders[-1], 0]).take(maps[at], out=classes[at], mode="clip")
            first += len(own)
        order = np.concatenate(orders)
        masks = maps if self._options.overlap_mask else np.concatenate(list(of_images))[order]
        return {key: each[order] for key, each in found.items()} | {"masks": masks, "sem_masks": classes}


def _tightened(boxes: Floats, planes: Array, size: Size) -> tuple[Floats, Bools]:
    """Boxes that were cut or turned, brought to within a cell of their masks, and whether each object still shows.

    An empty mask tells nothing of a box that may lie between the centres of the cells.
    """
    cells = np.divide(size, planes.shape[1:])[::-1]
    columns, rows = planes.max(axis=1) > 0, planes.max(axis=2) > 0
    low = np.column_stack([each.argmax(axis=1) - 0.5 for each in (columns, rows)]) * cells
    high = np.column_stack([each.shape[1] - each[:, ::-1].argmax(axis=1) + 0.5 for each in (columns, rows)]) * cells
    tight = np.hstack([np.maximum(boxes[:, :2], low), np.minimum(boxes[:, 2:], high)]).astype(np.float32)
    is_thin = (boxes[:, 2:] - boxes[:, :2] < cells).any(axis=1)
    return tight, has_area(tight) & (rows.any(axis=1) | is_thin)


def _turned(corners: Floats, boxes: Floats) -> tuple[Floats, Bools]:
    """The least turned box around the part of each that its upright box has kept, and whether enough of it is left.

    A box is its centre, its long side, its short side, and the long side's angle, from -pi / 4 up to 3 pi / 4.
    """
    import cv2

    found, is_left = np.zeros((len(boxes), 5), np.float32), np.ones(len(boxes), bool)
    is_cut = ((corners.min(axis=1) < boxes[:, :2] - 0.5) | (corners.max(axis=1) > boxes[:, 2:] + 0.5)).any(axis=1)
    for at, points in enumerate(corners):
        if is_cut[at]:
            area, shown = cv2.intersectConvexConvex(points, boxes[at, CORNERS])
            is_left[at] = shown is not None and area >= _LEAST_SHARE * cv2.contourArea(points)
            points = shown if is_left[at] else points
        centre, sides, degrees = cv2.minAreaRect(points)
        angle = math.radians((degrees + 90 * (sides[0] < sides[1]) + 45) % 180 - 45)
        found[at] = *itertools.chain(centre, sorted(sides, reverse=True)), angle
    return found, is_left


def names_of(data: Data, indices: Integers) -> list[str]:
    has_names = "name" in data.manifest.fields and data.manifest.fields["name"].dtype == "text"
    return list(data.column("name").take(indices) if has_names else map(str, indices.tolist()))


def original_sizes(data: Data, indices: Integers) -> Integers:
    """The stored ones, where the conversion may have done more than resize."""
    is_known = ORIGINAL_SIZE in data.manifest.fields and not (data.recipe.size or data.recipe.crop)
    return np.asarray(data.column(ORIGINAL_SIZE).take(indices) if is_known else data.sizes[indices])
