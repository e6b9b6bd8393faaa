"""What a few of a source's pictures show, where names leave doubt: masks, the same scenes, or two halves."""

import contextlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np
from PIL import Image

from packtool.arrays import Array
from packtool.errors import BadImage, SampleError
from packtool.images import decode, traits

T = TypeVar("T")
_TRIED_PAIRS, _TRIED_WHOLES, _THUMBNAIL_SIDE, _MOST_IDS = 6, 16, 24, 32
_LEAST_SIDE = 256  # of what is looked at
_LEAST_WHOLES = 3  # the seam of fewer may be a lamp post


class Glance(NamedTuple):
    """`shades` and `edges` are small gray copies, with a mean of 0 and a length of 1."""

    shades: Array
    edges: Array
    flatness: float  # 1 for what looks like a mask or a depth map, 0.5 for a drawing, 0 for a photograph
    is_gray: bool
    is_deep: bool


def _unit(values: Array) -> Array:
    centred: Array = (values - values.mean()).ravel()
    return centred / max(float(np.linalg.norm(centred)), 1e-9)


def _glance(image: Array, found: Sequence[str] = ()) -> Glance:
    step = min(image.shape[:2]) // _LEAST_SIDE or 1
    picture, size = Image.fromarray(image := image[::step, ::step]), (_THUMBNAIL_SIDE,) * 2
    gray = np.asarray(picture.convert("L"), np.float32)
    across = np.abs(np.diff(gray, axis=1, prepend=gray[:, :1]))  # a horizon runs through any two halves
    shades, edges = (np.asarray(Image.fromarray(each).resize(size, Image.Resampling.BOX)) for each in (gray, across))
    is_a_map = picture.getcolors(_MOST_IDS) is not None or {traits.SIXTEEN_BIT, traits.GRAY} <= {*found}
    counts = sorted(count for count, _ in picture.getcolors(256) or ())
    is_a_drawing = sum(counts[-4:]) > 0.98 * picture.width * picture.height  # only its soft edges have more colours
    return Glance(
        _unit(shades),
        _unit(edges - edges.mean(axis=1, keepdims=True)),
        1 if is_a_map else 0.5 if is_a_drawing else 0,
        bool(np.quantile(np.ptp(image, axis=2), 0.99) < 12),  # JPEG tints a little
        traits.SIXTEEN_BIT in found,
    )


def _pixels(data: bytes, max_pixels: int) -> tuple[Array, list[str]]:
    image, _, found = decode.decode(data, max_pixels, None)
    assert isinstance(image, np.ndarray)
    return image, found


def glances(pairs: Sequence[Sequence[T]], read: Callable[[T], bytes], max_pixels: int) -> list[list[Glance]]:
    """Of a few of these pairs of files."""
    found = []
    with ThreadPoolExecutor(1) as thread:  # a thread keeps its decoder's buffer until it ends
        for pair in pairs[:: -(-len(pairs) // _TRIED_PAIRS) or 1]:
            with contextlib.suppress(SampleError, BadImage):
                found.append(list(thread.map(lambda file: _glance(*_pixels(read(file), max_pixels)), pair)))
    return found


def flatness(pairs: Sequence[Sequence[Glance]], side: int) -> float:
    return sum(pair[side].flatness for pair in pairs) / max(len(pairs), 1)


def likeness(pairs: Sequence[Sequence[Glance]], of_edges: bool = False) -> tuple[float, float]:
    """How alike the two pictures of a pair are, from -1 to 1, and how alike those of different pairs are."""
    one, other = (np.array([pair[at].edges if of_edges else pair[at].shades for pair in pairs]) for at in (0, 1))
    table = one @ other.T
    by_chance = table[~np.eye(len(pairs), dtype=bool)].mean() if len(pairs) > 1 else 0.3
    return float(np.diag(table).mean()), float(by_chance)


def show_the_same_scenes(pairs: Sequence[Sequence[Glance]]) -> bool:
    """Frames of one video are all alike, but those of a pair still differ far less."""
    alike, by_chance = likeness(pairs)
    return alike > 0.7 and (alike - by_chance > 0.3 or 4 * (1 - alike) < 1 - by_chance - 1e-3)


def have_the_same_outlines(pairs: Sequence[Sequence[Glance]]) -> bool:
    """As a photograph and its map or its sketch have."""
    alike, by_chance = likeness(pairs, of_edges=True)
    return len(pairs) >= _LEAST_WHOLES and alike - by_chance > 0.2


class Halves(NamedTuple):
    """`evidence` says why files seem to hold two pictures side by side."""

    evidence: str
    is_sure: bool


def _halves_of(data: bytes, max_pixels: int) -> tuple[list[Glance], float] | None:
    """And how many times greater the step between the halves is than the greatest ones near it."""
    height, width = decode.size_of(data, max_pixels)
    if width % 2 or width < 1.9 * height or height < 8:
        return None
    image = _pixels(data, max_pixels)[0][:: height // _LEAST_SIDE or 1]
    near = image[:, width // 2 - height // 2 : width // 2 + height // 2].astype(np.int16)
    steps = np.abs(np.diff(near, axis=1)).mean(axis=(0, 2))
    middle = len(steps) // 2
    others = np.delete(steps, [middle - 1, middle, middle + 1])
    seam = float(steps[middle] / (np.quantile(others, 0.9) + 1))
    return [_glance(half) for half in np.hsplit(image, 2)], seam


def halves_in(files: Sequence[T], read: Callable[[T], bytes], max_pixels: int) -> Halves | None:
    """For files that are about twice as wide as high, or wider. So is a panorama, so the pictures must show it."""
    found: list[tuple[list[Glance], float]] = []
    tried, narrow = files[:: len(files) // _TRIED_WHOLES + 1], 0
    with ThreadPoolExecutor(1) as thread:
        for file in tried:
            with contextlib.suppress(SampleError, BadImage):
                own = thread.submit(_halves_of, read(file), max_pixels).result()
                found, narrow = [*found, own] if own else found, narrow + (not own)
            if 4 * narrow > len(tried):
                return None
    if not found:
        return None
    pairs, has_seam = [pair for pair, _ in found], np.mean([seam > 1.5 for _, seam in found])
    is_enough = len(found) >= _LEAST_WHOLES
    if has_seam >= 0.75:
        return Halves("a seam runs down the middle", is_enough)
    if abs(np.mean([left.is_gray - right.is_gray for left, right in pairs])) >= 0.75:
        return Halves("only one half has colour", is_enough)
    if have_the_same_outlines(pairs):
        return Halves("the two halves have the same outlines", False)
    return Halves("many have a seam down the middle", False) if has_seam >= 0.3 else None
