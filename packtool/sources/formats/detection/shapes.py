"""`--with masks` keeps a mask of 0 and 1 for each object, exactly, in the field `masks`.

They come from COCO's polygons and RLE, pixel for pixel as pycocotools' `annToMask` draws them; from YOLO's outlines and
turned boxes; from CVAT's polygons, ellipses and masks; and from LabelMe's polygons, circles and masks. Polygons need
the `coco` extra.

An object that has only a box stops the run, and with `--on-doubt note` gets an empty mask. An RLE of another size than
its image, or a polygon with an absurd coordinate, makes a bad sample.
"""

# A shape is drawn only when its image is converted. Until then it is bytes: a letter for its form, NumPy's letter for
# the type of its numbers, and those numbers. A polygon's point takes 4 bytes, where the parsed JSON has 64.

import functools
import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from packtool.arrays import Array
from packtool.errors import SampleError, printable
from packtool.extras import needs_extra
from packtool.kernel.canvas import Size
from packtool.sources.files.text import Malformed

NO_SHAPE = b""
_POLYGONS, _RELATIVE_OUTLINE, _RUNS, _PACKED_RUNS, _PATCH, _PIECES = b"p", b"o", b"r", b"t", b"b", b"j"
_GRID = 5  # pycocotools puts a polygon's points on fifths of a pixel
_FARTHEST = 10**7  # pixels
_LONGEST_OUTLINE = 10**6  # pixels, beyond ten times round the image. pycocotools takes 80 bytes for each


@dataclass(frozen=True, slots=True)
class ObjectShapes:
    """A shape for each of one image's objects."""

    shapes: tuple[bytes, ...]

    def stamp(self) -> str:
        return hashlib.sha256(b"".join(hashlib.sha256(shape).digest() for shape in self.shapes)).hexdigest()

    def drawn(self, at: int, size: Size) -> Array:
        """One object's mask, as uint8 H x W of 0 and 1. Raises SampleError."""
        if not (shape := self.shapes[at]):
            return np.zeros(size, np.uint8)
        try:
            return _drawn(shape, size)
        except Malformed as error:
            raise SampleError(f"the mask of its object {at + 1:,} {error.cause}") from None


def _whole_numbers(form: bytes, values: Array) -> bytes:
    dtype = "h" if np.abs(values).max() < 2**15 else "i"
    return form + dtype.encode() + values.astype(dtype).tobytes()


def of_polygons(polygons: Sequence[Array], spot: str) -> bytes:
    """Each is flat, x and y in turn, in pixels. One of under three points has no area."""
    polygons = [each for each in polygons if len(each) >= 6]
    if not polygons:
        return NO_SHAPE
    values = np.concatenate(polygons)
    if not np.abs(values).max() < _FARTHEST:
        raise Malformed(spot, f"its polygon has the coordinate {values[np.abs(values).argmax()]:g}")
    on_grid = np.trunc(_GRID * values + 0.5)
    return _whole_numbers(_POLYGONS, np.concatenate([[len(polygons), *map(len, polygons)], on_grid]))


def ellipse_outline(x: float, y: float, across: float, down: float, degrees: float = 0) -> Array:
    """As a flat polygon. `across` and `down` are its radii before it is turned."""
    angles = np.linspace(0, 2 * math.pi, 180, endpoint=False)
    points = (across * np.cos(angles) + 1j * down * np.sin(angles)) * np.exp(1j * math.radians(degrees))
    return np.column_stack([x + points.real, y + points.imag]).ravel()


def of_relative_outline(values: Sequence[float]) -> bytes:
    """x and y in turn, in 0..1."""
    return _RELATIVE_OUTLINE + b"f" + np.array(values, np.float32).tobytes()


def of_runs(size: Size, runs: Array | str) -> bytes:
    """COCO's RLE: the lengths of runs down each column in turn, or the text that they are packed in."""
    if isinstance(runs, str):
        return _PACKED_RUNS + b"B" + np.array(size, np.int32).tobytes() + runs.encode(errors="replace")
    return _whole_numbers(_RUNS, np.concatenate([size, runs]))


def of_patch(top: float, left: float, size: Size, runs: Array, spot: str) -> bytes:
    """A mask for a part of the image, as the lengths of runs along each row in turn. Every second is the object."""
    values = np.concatenate([[top, left, *size], runs])
    if not np.abs(values).max() < 2**31 or min(*size, runs.min(initial=0)) < 0 or runs.sum() != size[0] * size[1]:
        raise Malformed(spot, f"the runs of its mask do not add up to its size, {size[1]} x {size[0]}")
    return _whole_numbers(_PATCH, values)


def joined(pieces: Sequence[bytes]) -> bytes:
    """One object of several shapes."""
    pieces = list(filter(None, pieces))
    if len(pieces) < 2:
        return b"".join(pieces)
    return _PIECES + b"B" + np.array([len(pieces), *map(len, pieces)], np.int32).tobytes() + b"".join(pieces)


def _drawn(shape: bytes, size: Size) -> Array:
    return _DRAWERS[shape[:1]](np.frombuffer(shape, chr(shape[1]), offset=2), size)


def _draw_pieces(values: Array, size: Size) -> Array:
    start = 4 + 4 * int(values[:4].view(np.int32)[0])
    pieces = np.split(values[start:], values[4:start].view(np.int32).cumsum()[:-1])
    return functools.reduce(np.maximum, (_drawn(piece.tobytes(), size) for piece in pieces))


def _draw_polygons(values: Array, size: Size) -> Array:
    lengths, on_grid = values[1 : 1 + values[0]], values[1 + values[0] :].astype(np.float64)
    points = (on_grid - (on_grid < 0)) / _GRID  # those that it rounds to the same places, which is towards zero
    return _filled(np.split(points, lengths.cumsum()[:-1]), size)


def _draw_relative_outline(values: Array, size: Size) -> Array:
    return _filled([(values.reshape(-1, 2).astype(np.float64) * size[::-1]).ravel()], size)


def _filled(polygons: list[Array], size: Size) -> Array:
    with needs_extra("coco", "pycocotools", "Masks from polygons"):
        from pycocotools import mask as coco_masks
    length = sum(np.abs(each - np.roll(each, 2)).sum() for each in polygons)
    if length > _LONGEST_OUTLINE + 20 * sum(size):
        raise Malformed("", f"has an outline of {length:,.0f} pixels, on an image of {size[1]} x {size[0]}")
    merged = coco_masks.merge(coco_masks.frPyObjects([each.tolist() for each in polygons], *size))
    return _expanded(np.array(unpacked_runs(merged["counts"].decode())), size, size)


def _draw_runs(values: Array, size: Size) -> Array:
    return _expanded(values[2:], tuple(values[:2].tolist()), size)


def _draw_packed_runs(values: Array, size: Size) -> Array:
    text = values[8:].tobytes().decode()
    try:
        runs = np.array(unpacked_runs(text), np.int64)
    except (ValueError, OverflowError):
        raise Malformed("", f"has counts that are no RLE: {printable(text[:40])}") from None
    return _expanded(runs, tuple(values[:8].view(np.int32).tolist()), size)


def _expanded(runs: Array, own_size: tuple[int, ...], size: Size) -> Array:
    if own_size != size:
        raise Malformed(
            "",
            f"is an RLE of {own_size[1]} x {own_size[0]}, and the image is {size[1]} x {size[0]}. An RLE's size is "
            "[height, width], and it can't outlive a resize",
        )
    if (runs < 0).any() or runs.sum(dtype=np.float64) != size[0] * size[1]:
        raise Malformed("", f"is an RLE whose runs do not add up to its {size[0] * size[1]:,} pixels")
    return _alternating(runs).reshape(size[::-1]).T


def _alternating(runs: Array) -> Array:
    return np.repeat((np.arange(len(runs)) % 2).astype(np.uint8), runs)


def _draw_patch(values: Array, size: Size) -> Array:
    top, left, height, width = values[:4].tolist()
    if height > 2 * size[0] or width > 2 * size[1]:
        raise Malformed("", f"is {width} x {height}, and the image is {size[1]} x {size[0]}")
    patch = _alternating(values[4:]).reshape(height, width)
    shown = patch[max(-top, 0) : max(size[0] - top, 0), max(-left, 0) : max(size[1] - left, 0)]
    mask = np.zeros(size, np.uint8)
    mask[max(top, 0) :, max(left, 0) :][: shown.shape[0], : shown.shape[1]] = shown
    return mask


def unpacked_runs(text: str) -> list[int]:
    """A character holds 5 bits of a signed number, and a sixth that says that more follow. From the fourth run on, the
    number is the difference from the run two before."""
    runs: list[int] = []
    value = bits = 0
    for character in text:
        group = ord(character) - 48
        value, bits = value | (group & 31) << bits, bits + 5
        if bits > 60 or not 0 <= group < 64:
            raise ValueError("it is not an RLE")
        if not group & 32:
            signed = value - (1 << bits) if group & 16 else value
            runs.append(signed + runs[-2] if len(runs) > 2 else signed)
            value = bits = 0
    return runs


_DRAWERS = {
    _POLYGONS: _draw_polygons,
    _RELATIVE_OUTLINE: _draw_relative_outline,
    _RUNS: _draw_runs,
    _PACKED_RUNS: _draw_packed_runs,
    _PATCH: _draw_patch,
    _PIECES: _draw_pieces,
}
