"""Lines a sample's other images up with its first. Each has a *grid*: its size, in that of the smallest of them."""

from fractions import Fraction
from typing import NamedTuple

from packtool.arrays import Array
from packtool.errors import SampleError, printable
from packtool.images import geometry, traits
from packtool.kernel.canvas import Size
from packtool.pack.description import scale_in_words


class Frame(NamedTuple):
    """An image as its file has it."""

    size: Size
    orientation: int
    grid: int

    def cells(self, is_upright: bool) -> Size:
        """The size of the smallest image that goes with it."""
        height, width = self.size[::-1] if is_upright and self.orientation >= 5 else self.size
        return height // self.grid, width // self.grid

    @property
    def has_excess(self) -> bool:
        return bool(self.size[0] % self.grid or self.size[1] % self.grid)


def aligned(
    name: str, values: Array, own: Frame, first: Frame, is_turned: bool, lines_up: str | None, found: list[str]
) -> Array:
    """A role's values, cut to its grid and turned as the first image is kept. Their traits are added to `found`.

    `lines_up` is "stored" or "upright", if the user has said in which form the images do.
    """
    is_upright = _line_up_upright(name, own, first, is_turned, lines_up, found)
    if first.has_excess and first.orientation != 1 and is_upright != is_turned:
        raise SampleError(
            f"it has an EXIF rotation, and is no exact multiple of its smallest image. Pass --exif "
            f"{'apply' if is_upright else 'ignore'}, so that the right edges are cut"
        )
    height, width = (own.grid * side for side in own.cells(is_upright))
    values = geometry.upright(values, own.orientation if is_upright else 1)[:height, :width]
    if is_upright == is_turned:
        return values
    return geometry.upright(values, first.orientation if is_turned else geometry.undoing(first.orientation))


def _line_up_upright(
    name: str, own: Frame, first: Frame, is_turned: bool, lines_up: str | None, found: list[str]
) -> bool:
    fitting = [is_upright for is_upright in (False, True) if own.cells(is_upright) == first.cells(is_upright)]
    if not fitting:
        scale = Fraction(own.grid, first.grid)
        raise SampleError(
            f"its image is {first.size[1]} x {first.size[0]} and its {printable(name)} is {own.size[1]} x "
            f"{own.size[0]}. In this pack, {printable(name)} has {scale_in_words(scale)} image"
        )
    if own.orientation == first.orientation:
        return False
    found.append(traits.TURNED_TO_FIT)
    if len(fitting) == 1:
        return fitting[0]
    if not lines_up and not is_turned:
        raise SampleError(
            f"its image and its {printable(name)} have different EXIF rotations, and their sizes don't tell how they "
            "line up. If they do as a viewer shows them, pass --exif apply, or if as they are stored, --boxes-on stored"
        )
    return lines_up != "stored"
