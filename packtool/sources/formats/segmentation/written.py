"""A mask as a Writer is given it: a path, a file's bytes, a Pillow image, an array or a tensor."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np
from PIL import Image

from packtool.arrays import Array
from packtool.errors import OptionError, SampleError
from packtool.images import blur
from packtool.pack.field_types import IGNORE_INDEX
from packtool.sources import python_values
from packtool.sources.formats.segmentation import mask_files
from packtool.sources.formats.segmentation.mask_files import Mask
from packtool.sources.formats.segmentation.values import MaskValues
from packtool.sources.options import SourceOptions
from packtool.storage.paths import place_of
from packtool.storage.place import MissingFileError, UnreadableFileError


def has_mask_options(options: SourceOptions) -> bool:
    return options.ignore_index is not None or options.mask_values is not None


def is_surely_of_classes(value: Any, options: SourceOptions) -> bool:
    """Otherwise a field called mask may be any array, or text."""
    return has_mask_options(options) or isinstance(value, bytes | os.PathLike)


def written_mask(value: Any, options: SourceOptions) -> Array:
    """Its class ids."""
    if options.mask_values == "colors":
        raise OptionError("A Writer sees each mask once, so list the colours: mask_values=['#000000', '#ff0000'].")
    ignore_index = IGNORE_INDEX if options.ignore_index is None else options.ignore_index
    return MaskValues(options.mask_values or "ids", ignore_index, options.snap_masks).ids_of(mask_of(value, options))


def mask_of(value: Any, options: SourceOptions) -> Mask:
    if isinstance(value, str | os.PathLike):
        place = place_of(value)
        try:
            value = place.read_small(options.max_record_bytes)
        except (MissingFileError, UnreadableFileError) as error:
            raise SampleError(f"its mask can't be read: {str(error).removesuffix('.')}") from None
    if isinstance(value, bytes):
        return mask_files.read(value, options.max_pixels)
    if isinstance(value, Image.Image):
        return mask_files.of_picture(value)
    return mask_files.of_array(mask_files.bands_last(python_values.as_array(value), hasattr(value, "detach")))


def dataset_mask(value: Any, options: SourceOptions) -> Any:
    """A Python dataset's mask: as class ids if it holds those in any usual form, and otherwise as it is."""
    if not isinstance(value, np.ndarray):
        return value
    if has_mask_options(options):
        return written_mask(value, options)
    if value.dtype.kind == "f":
        return value
    if value.ndim == 3 and 1 in (value.shape[0], value.shape[2]):
        value = value[0] if value.shape[0] == 1 else value[:, :, 0]
    return value.astype(np.uint8) if value.dtype == bool else value


def are_black_and_white(masks: Iterable[Any]) -> bool:
    """Whether these have 0 and 255 and nothing else, which `convert` reads as background and object."""
    arrays = [each for each in masks if isinstance(each, np.ndarray) and each.ndim == 2 and each.dtype.kind in "iu"]
    return {value for each in arrays for value in blur.values_in(each).tolist()} == {0, 255}
