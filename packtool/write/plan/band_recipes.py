"""The part of a recipe that --color all and --dtype uint16 decide, from some of the source's images."""

import collections
import dataclasses
from typing import Any

import numpy as np

from packtool.errors import OptionError
from packtool.pack import Recipe
from packtool.pixels.bands import Bands
from packtool.write.options import Options, bounds_of


def with_bands(recipe: Recipe, options: Options, like: Recipe | None, images: list[Bands], where: str) -> Recipe:
    """With its channels, dtype, range and no-data value. `recipe` has the channels that it would have otherwise."""
    own = np.result_type(*(each.values.dtype for each in images))
    dtype = _dtype(options, own, images)
    channels = _channels(images) if options.color == "all" and not like else recipe.channels
    if options.store not in (None, "raw") and (dtype != "uint8" or channels not in (1, 3)):
        raise OptionError(
            f"--store {options.store} holds 8-bit gray or RGB, and {where} has {channels} band(s) of {own}. "
            "Use --store raw."
        )
    value_range = (0.0, 255.0) if own.itemsize == 1 else (0.0, 65535.0)
    if dtype.startswith("float") and own.itemsize > (2 if own.kind in "iu" else 0):
        value_range = 0.0, 1.0  # so that the statistics are in the values' own units
    if options.input_range:
        value_range = bounds_of(options.input_range)
    elif like and like.value_range:
        value_range = like.value_range
    return dataclasses.replace(
        recipe,
        channels=channels,
        dtype=dtype,
        normalized=dtype.startswith("float"),
        value_range=None if dtype == "uint8" else value_range,
        nodata=_nodata(options, like, images, dtype) if dtype.endswith("int16") else None,
    )


def _channels(images: list[Bands]) -> int:
    """The most common count. Gray pictures among RGB ones lose nothing as RGB."""
    counts = collections.Counter(each.values.shape[2] for each in images)
    return 3 if counts.keys() == {1, 3} else int(counts.most_common(1)[0][0])


def _dtype(options: Options, own: Any, images: list[Bands]) -> str:
    if options.dtype == "uint16":  # signed files are often without a negative value
        least = min(min(np.nan_to_num(each.values).min(), each.nodata or 0) for each in images)
        return "int16" if -32768 <= least < 0 else "uint16"
    return str(
        options.dtype
        or {"uint8": "uint8", "uint16": "uint16", "int16": "int16", "int8": "int16"}.get(own.name, "float32")
    )


def _nodata(options: Options, like: Recipe | None, images: list[Bands], dtype: str) -> int | None:
    if like and like.dtype == dtype and options.nodata is None:
        return like.nodata
    declared, limits = collections.Counter(each.nodata for each in images if each.nodata is not None), np.iinfo(dtype)
    fitting = [
        int(each) for each, _ in declared.most_common() if each.is_integer() and limits.min <= each <= limits.max
    ]
    if declared and not fitting and options.nodata:
        raise OptionError(f"--nodata {options.nodata} is not a value of {dtype}.")
    return fitting[0] if fitting else None
