"""One item of a Python dataset as a row of named values: arrays, bytes and plain Python."""

import errno
import io
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image

from packtool.errors import OptionError, PacktoolError, SampleError, SourceError, printable, some
from packtool.images import decode
from packtool.sources import python_values
from packtool.sources.options import SourceOptions
from packtool.sources.tables.objects import KEY, lists_in
from packtool.sources.vocabulary import IMAGE_EXTENSIONS

PILLOW = "pillow image"  # a key that marks the rows whose image was one
_IMAGE_KEYS = ("image", "img", "pixel_values", "jpg", "x")
_MASK_KEYS = ("annotation", "label", "labels", "segmentation", "segmentation_mask")


def row_of(
    datasets: dict[str, Any], options: SourceOptions, split: str, index: int, keeps_bands: bool, tell: object
) -> dict[str, Any]:
    """The image comes first. `keeps_bands` is --color all, which --like may settle after the loaders start."""
    try:
        values = _by_keys(datasets[split][index])
        key = _image_key(values, options)
        image = python_values.image_of(values.pop(key), options.max_record_bytes, keeps_bands)
        row = _with_a_mask({name: _objects(value) if name == KEY else _plain(value) for name, value in values.items()})
        if isinstance(image, Image.Image):
            return {key: pixels_or_file(image), PILLOW: True, **row}
        return {key: image, **row}
    except PacktoolError:
        raise
    except Exception as error:  # the user's code may raise anything
        cause = f"it raised {type(error).__name__}: {printable(error).rstrip('.')}"
        is_the_systems = isinstance(error, OSError) and error.errno not in (None, errno.ENOENT, errno.EACCES)
        if is_the_systems or isinstance(error, MemoryError | ConnectionError | TimeoutError | ImportError):
            raise SourceError(f"dataset[{index}]: {cause}.") from error
        raise SampleError(cause) from error


def _by_keys(item: Any) -> dict[str, Any]:
    """A tuple is the image, then a label, a mask or a dict of targets, then whatever else."""
    if hasattr(item, "_asdict"):
        item = item._asdict()
    if isinstance(item, Mapping) and item.keys() != {"bytes", "path"}:
        values = {str(key): value for key, value in item.items()}
    elif isinstance(item, tuple | list) and item:
        values = {"image": item[0]}
        for at, value in enumerate(item[1:], 1):
            if isinstance(value, Mapping):
                values = {str(key): each for key, each in value.items()} | values
            else:
                is_mask = isinstance(value, Image.Image) or getattr(value, "ndim", 0) >= 2
                values[f"field_{at}" if at > 1 else "mask" if is_mask else "label"] = value
    else:
        values = {"image": item}
    return values


def _with_a_mask(row: dict[str, Any]) -> dict[str, Any]:
    """Hugging Face's sets have other names for it."""
    pictures = (key for key in _MASK_KEYS if getattr(row.get(key), "ndim", 0) >= 2 and row[key].dtype.kind != "f")
    key = None if row.keys() & {"mask", "boxes"} else next(pictures, None)
    return {"mask" if name == key else name: value for name, value in row.items()}


def _image_key(values: dict[str, Any], options: SourceOptions) -> str:
    def is_image(value: Any) -> bool:
        if isinstance(value, str | os.PathLike):
            return os.fspath(value).lower().endswith(IMAGE_EXTENSIONS)
        return isinstance(value, Image.Image | bytes) or getattr(value, "ndim", 0) == 3 or _is_undecoded(value)

    named = [key for key in ([options.images] if options.images else _IMAGE_KEYS) if key in values][:1]
    found = named or ([] if options.images else [key for key, value in values.items() if is_image(value)])
    if len(found) != 1:
        raise OptionError(f"The dataset's samples have {some(list(values), 20)}. Say which is the image, with images=.")
    return found[0]


def _is_undecoded(value: Any) -> bool:
    return isinstance(value, Mapping) and "bytes" in value


def pixels_or_file(picture: Any) -> Any:
    """Its pixels, or a file that keeps whatever else the options may act on: alpha, depth and EXIF orientation."""
    orientation = decode.orientation_of(picture)
    if picture.mode in ("RGB", "L") and orientation == 1 and not picture.has_transparency_data:
        return np.atleast_3d(np.asarray(picture))
    if picture.mode in ("I", "F"):
        picture.save(file := io.BytesIO(), "TIFF")
        return file.getvalue()
    fits_png = picture.mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16", "I;16B")
    exif = Image.Exif()
    exif[0x0112] = orientation
    (picture if fits_png else picture.convert("RGB")).save(file := io.BytesIO(), "PNG", compress_level=0, exif=exif)
    return file.getvalue()


def _plain(value: Any) -> Any:
    """What no field can hold becomes an empty dict, and is reported as left out."""
    if value is None or isinstance(value, str | os.PathLike):
        return value if value is None else str(value)
    if type(value) in (int, float, bool):
        return value
    if names := python_values.names_in(value):
        return names
    if isinstance(value, list) and not value:
        return value
    try:
        array = python_values.as_array(value)
    except SampleError:
        return {}
    return array.item() if not array.ndim and array.dtype.kind in "iu" else array


def _objects(value: Any) -> Any:
    """Hugging Face's, in plain lists."""
    lists = lists_in(dict(value) if isinstance(value, Mapping) else value)
    plain = {
        key: [each.tolist() if hasattr(each, "tolist") else each for each in values] for key, values in lists.items()
    }
    return plain or _plain(value)
