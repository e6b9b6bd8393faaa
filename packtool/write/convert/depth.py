"""Depth maps: one channel in its own units, in which 0 is a hole."""

import collections

import numpy as np

from packtool.arrays import Array
from packtool.errors import SampleError
from packtool.images import decode, traits
from packtool.images.bands import Bands
from packtool.pack import Recipe
from packtool.write.convert.bands import missing_in

_OWN_DTYPES = {"uint8": "uint16", "uint16": "uint16", "int8": "int16", "int16": "int16"}  # any other is float32
_FORMS, _TOP = {"0-255": "of 8 bits", "0-65535": "of 16 bits or more", "0-1": "floats"}, 65535


def _form_of(values: Array) -> str:
    """As a recipe's `input_range`. Depths of two forms are hardly in the same units."""
    return "0-1" if values.dtype.kind == "f" else "0-255" if values.dtype.itemsize == 1 else "0-65535"


def form_and_dtype(images: list[Bands]) -> tuple[str, str]:
    """Those of most of these."""
    form = collections.Counter(_form_of(each.values) for each in images).most_common(1)[0][0]
    dtypes = (each.values.dtype for each in images if _form_of(each.values) == form)
    return form, _OWN_DTYPES.get(np.result_type(*dtypes).name, "float32")


def stored_depth(image: Bands, recipe: Recipe, is_nodata_stated: bool) -> decode.Decoded:
    """Raises SampleError."""
    values, found, dtype = _one_channel(image.values), image.traits, recipe.dtype
    if (form := _form_of(values)) != recipe.input_range and values.any():
        raise SampleError(
            f"its depths are {_FORMS[form]}, and the other samples' are {_FORMS[recipe.input_range]}. Save them all in "
            "one form, and in the same units"
        )
    if (is_missing := missing_in(values, image.nodata)) is not None:
        values, found = np.where(is_missing, values.dtype.type(0), values), [*found, traits.HOLES]
    if not is_nodata_stated and values.max() == _TOP and values[values != _TOP].max(initial=0) < _TOP // 2:
        found = [*found, traits.LONE_TOP_DEPTH]
    with np.errstate(invalid="ignore"):
        stored = values.astype(dtype)
    if dtype != "float32" and (stored != values).any():
        raise SampleError(
            f"its depths are {values.dtype} from {values.min():.6g} to {values.max():.6g}, which the other samples' "
            f"{dtype} can't hold. Save them all in one form, and in the same units"
        )
    return decode.Decoded(stored, image.orientation, found)


def _one_channel(values: Array) -> Array:
    """Many programs save gray as three equal channels, or with an alpha that is opaque."""
    count = values.shape[2]
    if count in (2, 4) and values.dtype.kind == "u" and values[:, :, -1].min() == np.iinfo(values.dtype).max:
        values = values[:, :, :-1]
    if not all(np.array_equal(values[:, :, 0], each, equal_nan=True) for each in np.moveaxis(values, 2, 0)[1:]):
        raise SampleError(
            f"it has {count} channels that differ, and depth has one. If it is a coloured picture of the depth, give "
            "the role a name that does not say depth or disparity"
        )
    return values[:, :, :1]
