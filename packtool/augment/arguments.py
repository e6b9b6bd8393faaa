"""Checks of the steps' arguments. Each gives its argument in one plain form, and accepts that form again."""

import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any, TypeGuard

import numpy as np

from packtool.errors import OptionError, one_of, whole_number
from packtool.kernel import program
from packtool.kernel.canvas import MAX_SIDE, Size
from packtool.pack.manifest import MAX_CLASSES

Span = tuple[float, float]
_PILLOW_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box", 5: "hamming"}


def is_sequence(value: object) -> TypeGuard[Sequence[Any]]:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)


def number(name: str, value: object, lowest: float = -math.inf, highest: float = math.inf) -> float:
    if isinstance(value, numbers.Real) and math.isfinite(value) and lowest <= float(value) <= highest:
        return float(value)
    limits = f" from {lowest:g} to {highest:g}" if highest < math.inf else f" of {lowest:g} or more"
    raise OptionError(f"{name} must be a number{limits if lowest > -math.inf else ''}, not {value!r}.")


def several(
    name: str, value: object, counts: tuple[int, ...], lowest: float = -math.inf, highest: float = math.inf
) -> tuple[float, ...]:
    if not is_sequence(value) or len(value) not in counts:
        raise OptionError(f"{name} must be {' or '.join(map(str, counts))} numbers, not {value!r}.")
    return tuple(number(f"each of {name}", each, lowest, highest) for each in value)


def span(name: str, value: object, lowest: float = -math.inf, highest: float = math.inf) -> Span:
    low, high = several(name, value, (2,), lowest, highest)
    if low > high:
        raise OptionError(f"{name} must have the smaller number first, not {value!r}.")
    return low, high


def span_around(name: str, value: object, middle: float, lowest: float = -math.inf, highest: float = math.inf) -> Span:
    """One number is how far the span reaches to each side."""
    if is_sequence(value):
        return span(name, value, lowest, highest)
    reach = number(name, value, 0, highest - middle)
    return max(middle - reach, lowest), middle + reach


def probability(name: str, value: object) -> float:
    return number(name, value, 0, 1)


def weights(name: str, value: object, count: int) -> tuple[float, ...]:
    checked = several(name, value, (count,), 0)
    if not any(checked):
        raise OptionError(f"{name} must not all be 0.")
    return checked


def sides(name: str, value: object, counts: tuple[int, ...], lowest: int, highest: int) -> tuple[int, ...]:
    given = tuple(value) if is_sequence(value) else (value,)
    if len(given) not in counts:
        raise OptionError(f"{name} must be {' or '.join(map(str, counts))} whole numbers, not {value!r}.")
    return tuple(whole_number(name, each, lowest, highest) for each in given)


def size(name: str, value: object) -> Size:
    given = sides(name, value, (1, 2), 1, MAX_SIDE)
    return given[0], given[-1]


def padding(name: str, value: object) -> tuple[int, ...]:
    """Left, top, right and bottom."""
    given = sides(name, 0 if value is None else value, (1, 2, 4), 0, program.MOST_TILE_SIDE)
    return given * (4 // len(given))


def fill(name: str, value: object) -> tuple[int, ...]:
    """One level, or three."""
    given = value if is_sequence(value) else [0 if value is None else value]
    levels = tuple(map(int, several(name, given, (1, 3), 0, 255)))
    return levels[:1] if len(set(levels)) == 1 else levels


def interpolation(name: str, value: object) -> str:
    """A name, torchvision's InterpolationMode, Pillow's number, or timm's pair to choose from."""
    if is_sequence(value) and sorted(interpolation(name, each) for each in value) == ["bicubic", "bilinear"]:
        return "random"
    value = getattr(value, "value", value)
    value = _PILLOW_FILTERS.get(value, value) if isinstance(value, int) else value
    return one_of(name, "nearest" if value == "nearest-exact" else value, (*program.PILLOWS_INTERPOLATIONS, "random"))


def antialias(name: str, value: object) -> bool:
    if value is not True and value is not None:
        raise OptionError(
            f"{name}={value!r} can't be honoured: packtool always antialiases, as Pillow does. Leave it out."
        )
    return True


def center(name: str, value: object) -> tuple[float, ...] | None:
    return None if value is None else several(name, value, (2,), -program.MOST_TILE_SIDE, program.MOST_TILE_SIDE)


# These names mean the same in every step that has them.
SHARED: dict[str, Callable[[str, object], object]] = {
    "p": probability,
    "size": size,
    "fill": fill,
    "padding": padding,
    "padding_mode": lambda name, value: one_of(name, value, program.PADDING_MODES),
    "interpolation": interpolation,
    "antialias": antialias,
    "center": center,
    "degrees": lambda name, value: span_around(name, value, 0, -1e6, 1e6),
    "num_classes": lambda name, value: None if value is None else whole_number(name, value, 1, MAX_CLASSES),
    "num_magnitude_bins": lambda name, value: whole_number(name, value, 2, 10_000),
}
