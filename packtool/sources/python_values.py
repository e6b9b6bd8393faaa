"""What Python code hands to a Writer, or a dataset gives, as a source's sample."""

import io
import os
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from PIL import Image

from packtool.arrays import Array
from packtool.errors import OptionError, SampleError, one_of, printable
from packtool.images import bands, blur
from packtool.pack import IMAGE
from packtool.pack.field_types import BOXES_FIELD, FIELD_TYPES, MASK_RUNS, STATED_TYPES, FieldType
from packtool.pack.usual_fields import DETECTION_TYPES
from packtool.sources.report import Report
from packtool.sources.tables.boxes import as_corners
from packtool.sources.vocabulary import IMAGE_EXTENSIONS, is_a_role_name
from packtool.storage.paths import place_of
from packtool.storage.place import MissingFileError, UnreadableFileError


def _corners_of(boxes: Any) -> Array:
    """torchvision's BoundingBoxes say what their numbers are."""
    form, values = boxes.format.name, as_array(boxes.as_subclass(sys.modules["torch"].Tensor))
    if form not in ("XYXY", "XYWH", "CXCYWH"):
        raise SampleError(f"has boxes of the format {form}, and not XYXY, XYWH or CXCYWH")
    return as_corners(values, form.lower())


def as_array(value: Any) -> Array:
    if type(value).__name__ == "BoundingBoxes":
        return _corners_of(value)
    if hasattr(value, "detach"):  # a torch tensor
        value = value.detach().cpu()
        value = (value.float() if "bfloat16" in str(value.dtype) else value).numpy()
    try:
        found = np.array(value, np.int64 if type(value) is int else None)
    except (TypeError, ValueError, OverflowError):
        found = np.array(None)
    if found.dtype.kind not in "biuf" or found.dtype.itemsize > 8 or found.ndim > 8:
        raise SampleError(f"is a {type(value).__name__} that is not a number, an array of numbers or text")
    return found


def image_of(value: Any, limit_bytes: int, keeps_bands: bool) -> bytes | Array | Image.Image:
    """An encoded file, H x W x C values, or a Pillow image."""
    if isinstance(value, Mapping) and {"bytes", "path"} <= value.keys():  # Hugging Face's, with decode=False
        value = value["bytes"] or value["path"]
    if isinstance(value, str | os.PathLike):
        try:
            return place_of(value).read_small(limit_bytes, " Raise it with max_record_size.")
        except (MissingFileError, UnreadableFileError) as error:  # any other fault is the system's
            raise SampleError(str(error).removesuffix(".")) from None
    if isinstance(value, bytes | bytearray | memoryview | io.BytesIO):
        return value.getvalue() if isinstance(value, io.BytesIO) else bytes(value)
    if isinstance(value, Image.Image):
        return value
    try:
        image = as_array(value)
    except SampleError:
        raise SampleError(
            f"its image is a {type(value).__name__}, and not an array, a Pillow image, bytes or a path"
        ) from None
    if image.ndim == 2 and image.size:
        return image[:, :, None]
    if image.ndim == 3 and image.size:
        is_first, is_last = image.shape[0] in (1, 3, 4), image.shape[2] in (1, 3, 4)
        if keeps_bands and (axis := bands.channel_axis(image.shape)) is not None:
            is_first, is_last = axis == 0, axis == 2
        elif keeps_bands and not is_first and not is_last:
            is_first, is_last = image.shape[0] <= bands.MOST_BANDS, image.shape[2] <= bands.MOST_BANDS
        if is_first or is_last:  # where both fit, each library's own habit decides
            return image.transpose(1, 2, 0) if is_first and (not is_last or hasattr(value, "detach")) else image
    raise SampleError(
        f"its image has the shape {image.shape}, and not H x W, H x W x C or C x H x W with 1, 3 or 4 channels. "
        f"With color='all' it may have up to {bands.MOST_BANDS}"
    )


def names_in(label: Any) -> list[str] | None:
    """The class names that a label is made of, if it is."""
    if isinstance(label, str):
        return [label]
    is_list = isinstance(label, list | tuple) or (isinstance(label, np.ndarray) and label.ndim == 1)
    return (
        [str(each) for each in label]
        if is_list and len(label) and all(isinstance(each, str) for each in label)
        else None
    )


def fields_of(given: dict[str, Any]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in given.items():
        try:
            fields[name] = str(value) if isinstance(value, str) else as_array(value)
        except SampleError as error:
            raise SampleError(f"its field {name} {error}") from None
    if "label" in fields and fields["label"].dtype.kind in "iub":
        fields["label"] = fields["label"].astype(np.int64)
    if "boxes" in fields:
        count = np.size(fields["boxes"]) // 4
        shapes = {"boxes": "N x 4", "label": "N", "flags": "N", "polygons": "N x P x 2"}
        for name in (name for name in DETECTION_TYPES if name in fields):
            value = np.asarray(fields[name])
            if not value.size and not count:
                fields[name] = value = np.zeros(
                    {"boxes": (0, 4), "polygons": (0, 0, 2)}.get(name, (0,)), bool if name == "flags" else np.int64
                )
            wanted = {"boxes": (count, 4), "polygons": (count, *value.shape[1:2], 2)}.get(name, (count,))
            if (
                value.dtype.kind == "U"
                or value.shape != wanted
                or value.ndim != len(shapes[name].split(" x "))
                or not np.isfinite(value).all()
            ):
                raise SampleError(
                    f"its field {name} has the shape {value.shape}, and should be {shapes[name]} finite "
                    "numbers for N boxes"
                )
        if (fields["boxes"][:, 2:] < fields["boxes"][:, :2]).any():
            raise SampleError("a box ends before it begins. Boxes are xmin, ymin, xmax, ymax, in pixels")
    return fields


def form_of(value: Any) -> str:
    """What must stay the same about a field from one sample to the next."""
    return (
        "text"
        if isinstance(value, str)
        else "a number or a list"
        if value.ndim < 2
        else f"an array of {value.ndim} axes"
    )


def checked_kinds(kinds: Any) -> dict[str, FieldType]:
    if kinds is not None and not isinstance(kinds, Mapping):
        raise OptionError(f"kinds must give a kind for some fields' names, as in {{'depth': 'mask'}}, not {kinds!r}.")
    return {
        name: STATED_TYPES[one_of(f"The kind of {printable(name)}", kind, STATED_TYPES)]
        for name, kind in (kinds or {}).items()
    }


def checked_roles(roles: Any) -> tuple[str, ...]:
    """Those after the first, which may be listed too."""
    names: list[Any] = list(roles) if isinstance(roles, list | tuple) else [None]
    names = names[1:] if names[:1] == [IMAGE] else names
    if not all(isinstance(name, str) and name for name in names) or len(set(names)) < len(names):
        raise OptionError(f"roles must list the names of a sample's further images, as in ['target'], not {roles!r}.")
    if wrong := [name for name in names if not is_a_role_name(name)]:
        raise OptionError(
            f"A role can't be called {wrong[0]!r}. Its name has letters, digits and _, and is none of a pack's own "
            "fields, such as label, name or mask."
        )
    return tuple(names)


def taken_roles(fields: dict[str, Any], roles: Iterable[str], limit_bytes: int) -> dict[str, Any]:
    """Their images, which are taken out of `fields`."""
    images = {}
    for name in roles:
        if (value := fields.pop(name, None)) is None:
            raise SampleError(f"it has no {printable(name)}, which is among the Writer's roles")
        try:
            images[name] = image_of(value, limit_bytes, keeps_bands=True)
        except SampleError as error:
            raise SampleError(f"as for its {printable(name)}, {error}") from None
    return images


def check_kinds_against(kinds: dict[str, FieldType], fields: dict[str, Any]) -> None:
    """`fields` are the first sample's."""
    for name, kind in kinds.items():
        if name not in fields:
            raise OptionError(f"kinds names the field {printable(name)}, which the first sample lacks.")
        if BOXES_FIELD in fields and DETECTION_TYPES.get(name, kind) != kind:
            raise OptionError(
                f"In a pack with boxes, {name} is always of the kind {DETECTION_TYPES[name].name}, not {kind.name}."
            )


def usual_kinds(fields: dict[str, Any], has_mask_options: bool, report: Report) -> dict[str, FieldType]:
    """Those that the names and forms of the first sample's fields stand for."""
    arrays = {name: value for name, value in fields.items() if isinstance(value, np.ndarray)}
    kinds, mask = dict[str, FieldType](), arrays.get("mask")
    is_the_target = mask is not None and not fields.keys() & {"label", BOXES_FIELD}
    if "mask" in fields and (has_mask_options or (is_the_target and _holds_class_ids(arrays["mask"], report))):
        kinds["mask"] = MASK_RUNS
    for kind in FIELD_TYPES.values() if BOXES_FIELD in fields else ():
        if kind.usual_field in arrays and kind.is_usual(arrays[kind.usual_field]):
            kinds[kind.usual_field] = kind
    return kinds


def _holds_class_ids(mask: Array, report: Report) -> bool:
    """If not, a note says how to have it read so."""
    if mask.ndim < 2 or not mask.size:
        return False
    if mask.ndim == 2 and mask.dtype.kind in "iu":
        if not blur.is_blurred(mask):
            return True
        cause, remedy = "has soft edges", "To round them, list the classes' values as mask_values, with snap_masks=True"
    else:
        cause = f"is {mask.dtype} of the shape {mask.shape}"
        remedy = 'For a segmentation pack, pass mask_values="ids", or a list of the classes\' colours'
    report.note(f"The first mask {cause}, so masks are stored as they are, and not as class ids. {remedy}.")
    return False


def refuse_mask_paths(fields: dict[str, Any]) -> None:
    for name, value in fields.items():
        if name in ("mask", "masks") and isinstance(value, str) and value.lower().endswith((*IMAGE_EXTENSIONS, ".npy")):
            raise OptionError(
                f"The field {name} is text. For a file's pixels, pass a pathlib.Path or an array. To store the text, "
                f"pass kinds={{{name!r}: 'plain'}}."
            )
