"""The part of a recipe that --color all and --dtype uint16 decide, from some of the source's images."""

import collections
import dataclasses
from typing import Any

import numpy as np

from packtool.amounts import counted
from packtool.errors import OptionError
from packtool.images import traits
from packtool.images.bands import Bands
from packtool.pack import Recipe
from packtool.write.convert.bands import missing_in
from packtool.write.options import Options, bounds_of

_OWN_DTYPES = {"uint8": "uint8", "uint16": "uint16", "int8": "int16", "int16": "int16"}  # any other is float32


def with_bands(recipe: Recipe, options: Options, like: Recipe | None, images: list[Bands], where: str) -> Recipe:
    """With its channels, dtype, range and no-data value. `recipe` has the channels that it would have otherwise."""
    own = np.result_type(*(each.values.dtype for each in images))
    dtype = _dtype(options, like, own, images)
    channels = _channels(images) if options.color == "all" and not like else recipe.channels
    if options.store not in (None, "raw") and (dtype != "uint8" or channels not in (1, 3)):
        raise OptionError(
            f"--store {options.store} holds 8-bit gray or RGB, and {where} has {counted(channels, 'band')} of {own}. "
            "Use --store raw."
        )
    if options.background:
        raise OptionError("--background can't go with --color all or 16 bits, which keep values as they are.")
    return dataclasses.replace(
        recipe,
        channels=channels,
        dtype=dtype,
        normalized=dtype.startswith("float"),
        input_range="0-255",
        background=None,
        value_range=None if dtype == "uint8" else _value_range(options, like, own, dtype),
        nodata=_nodata(options, like, images, dtype) if dtype.endswith("int16") else None,
    )


def is_negative(image: Bands) -> bool:
    """Whether it takes a signed dtype to hold its values, or the value that marks its missing ones."""
    if image.nodata is not None and np.iinfo(np.int16).min <= image.nodata < 0:
        return True
    if image.values.dtype.kind == "u":
        return False
    is_missing = missing_in(image.values, image.nodata)
    return bool((image.values if is_missing is None else image.values[~is_missing]).min(initial=0) < 0)


def leaves_the_sign_open(options: Options, images: list[Bands]) -> bool:
    """Whether uint16 was asked of signed 16-bit images, of which these have no negative value."""
    is_signed = any(each.values.dtype in (np.int8, np.int16) for each in images)
    return options.dtype == "uint16" and is_signed and not any(map(is_negative, images))


def _channels(images: list[Bands]) -> int:
    """The most common count. Gray pictures among RGB ones lose nothing as RGB."""
    counts = collections.Counter(each.values.shape[2] for each in images)
    are_pictures = all(traits.GRAY in each.traits for each in images if each.values.shape[2] == 1)
    return 3 if counts.keys() == {1, 3} and are_pictures else int(counts.most_common(1)[0][0])


def _dtype(options: Options, like: Recipe | None, own: np.dtype[Any], images: list[Bands]) -> str:
    """--dtype uint16 means 16 bits, with a sign if the values need one."""
    if options.dtype == "uint16" and ((like and like.dtype == "int16") or any(map(is_negative, images))):
        return "int16"
    return str(options.dtype or _OWN_DTYPES.get(own.name, "float32"))


def _value_range(options: Options, like: Recipe | None, own: np.dtype[Any], dtype: str) -> tuple[float, float]:
    """The values that the statistics call 0 and 1."""
    if options.input_range:
        return bounds_of(options.input_range)
    if like and like.value_range:
        return like.value_range
    if own.itemsize == 1:
        return 0.0, 255.0
    if dtype.endswith("int16") or own.name.endswith("int16"):
        return 0.0, 65535.0
    return 0.0, 1.0  # floats and wider integers have no usual range, so their statistics are in their own units


def _nodata(options: Options, like: Recipe | None, images: list[Bands], dtype: str) -> int | None:
    """The most common of the declared values that the dtype holds. Other files' missing values are changed to it."""
    if like and like.dtype == dtype and like.nodata is not None and options.nodata is None:
        return like.nodata
    declared, limits = collections.Counter(each.nodata for each in images if each.nodata is not None), np.iinfo(dtype)
    for value, _ in declared.most_common():
        if value.is_integer() and limits.min <= value <= limits.max:
            return int(value)
    if declared and options.nodata:
        raise OptionError(f"--nodata {options.nodata} is not a value of {dtype}.")
    return None
