"""What a set's masks hold, which decides how their values are read."""

import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from packtool.errors import SampleError
from packtool.images import blur
from packtool.machine import usable_cores
from packtool.sources.formats.segmentation import values
from packtool.sources.formats.segmentation.mask_files import WHITE, Mask, gray_color

_FIRST_LOOK = 256  # masks
MOST_COLORS = 100  # that are numbered without a table
_NEAR = 48  # black or white, in each channel


class Content(NamedTuple):
    """Of one mask. For a blurred one, only the values that are surely classes are listed."""

    values: frozenset[int]
    colors: frozenset[int]
    palette: dict[int, int]  # the colours of the indices that it uses
    has_colors: bool  # of its own, as against gray levels or a palette
    is_blurred: bool
    is_black_and_white: bool
    is_shown_inverted: bool


def content_of(mask: Mask) -> Content:
    is_blurred = values.is_blurred(mask)
    if not is_blurred:
        present = blur.values_in(mask.values)
    else:
        present = mask.values[:0, 0] if mask.is_jpeg else blur.solid_values(mask.values)
    present = present[:4096]
    colors = mask._replace(values=present).as_colors().tolist() if len(present) else []
    is_deep = not mask.are_colors and len(present) and not {*present.tolist()} <= {*range(256)}
    if is_blurred:
        is_black_and_white = _is_nearly_black_and_white(mask)
    else:
        is_black_and_white = {*present.tolist()} <= {0, 65535} if is_deep else {*colors} <= {0, WHITE}
    palette = dict(zip(present.tolist(), colors, strict=True)) if mask.palette is not None else {}
    return Content(
        frozenset(present.tolist()), frozenset(colors), palette, mask.are_colors, is_blurred, is_black_and_white,
        mask.is_shown_inverted,
    )  # fmt: skip


def _is_nearly_black_and_white(mask: Mask) -> bool:
    if not mask.are_colors and mask.palette is None and blur.is_soft_black_and_white(mask.values):
        return True
    channels = blur.channels_of(mask.as_colors())
    is_black, is_white = channels.max(axis=-1) <= _NEAR, channels.min(axis=-1) >= 255 - _NEAR
    between = np.where(is_black | is_white, -1, mask.values.astype(np.int32))
    most_between = 0.1 if mask.is_jpeg else 0.4  # in a JPEG, a third class is too noisy to be solid
    has_a_third_class = (
        np.count_nonzero(between >= 0) > most_between * between.size or blur.solid_values(between).max(initial=-1) >= 0
    )
    has_white = is_white.any() or (not mask.is_jpeg and channels.min(axis=-1).max() > 127)  # a speck never reaches it
    return bool(has_white) and not has_a_third_class


class Survey:
    """It looks at some of the masks, or on request at all. One that can't be read is reported by the conversion."""

    def __init__(self, read: Callable[[int], Mask], numbers: Sequence[int]) -> None:
        self._read, self._numbers = read, numbers
        self._contents: dict[int, Content | None] = {}
        self._look_at(numbers[:: -(-len(numbers) // _FIRST_LOOK)])
        if self.values <= {0} and not any(
            each.is_blurred for each in self.contents
        ):  # objects are rare, so those few say nothing of them
            self.look_at_all()

    def _content(self, number: int) -> Content | None:
        try:
            return content_of(self._read(number))
        except SampleError:
            return None

    def _look_at(self, numbers: Sequence[int]) -> None:
        new = [number for number in numbers if number not in self._contents]
        with ThreadPoolExecutor(usable_cores()) as pool:
            self._contents |= zip(new, pool.map(self._content, new), strict=True)

    def look_at_all(self) -> None:
        """Stops early if there are too many colours to number."""
        for first in range(0, len(self._numbers), _FIRST_LOOK):
            if first and len(self.colors) > MOST_COLORS:
                break
            self._look_at(self._numbers[first : first + _FIRST_LOOK])

    @property
    def contents(self) -> list[Content]:
        return [each for each in self._contents.values() if each]

    @property
    def values(self) -> set[int]:
        return set().union(*(each.values for each in self.contents))

    @property
    def colors(self) -> set[int]:
        return set().union(*(each.colors for each in self.contents))

    @property
    def is_binary(self) -> bool:
        has_white = WHITE in self.colors or any(each.is_blurred for each in self.contents)
        return has_white and all(each.is_black_and_white for each in self.contents)

    @property
    def needs_colors(self) -> bool:
        """An editor that saves a palette numbers the colours anew in each file. Then the indices are no ids."""
        entries = {entry for each in self.contents for entry in each.palette.items()}
        return len(dict(entries)) < len(entries) or any(each.has_colors for each in self.contents)

    @property
    def palette_grays(self) -> list[int]:
        """The levels, if the masks have only grays, and palettes whose indices are not those levels."""
        levels = sorted(color & 255 for color in self.colors)
        is_renumbered = any(color != gray_color(at) for each in self.contents for at, color in each.palette.items())
        return levels if is_renumbered and self.colors == set(map(gray_color, levels)) else []

    @property
    def has_ids_as_palette_grays(self) -> bool:
        """Saving gray ids as a GIF, or optimising a PNG, gives a palette of the levels that occur. Nobody would choose
        levels that are so close to look at, so those are the ids, and the indices are not."""
        return any(high - low <= 2 for low, high in itertools.pairwise(self.palette_grays))
