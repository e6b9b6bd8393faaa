"""What a Reader or a Dataset reads: a pack, or several as one. This checks their `path` and `fields`."""

import os
from collections.abc import Collection, Mapping
from typing import Any

from packtool.errors import OptionError, printable, some, whole_number
from packtool.pack.pack import Pack
from packtool.pack.usual_fields import ORIGINAL_SIZE, is_segmentation
from packtool.read import differences
from packtool.read.built_in import BUILT_IN, CROP_TOP_LEFT, PIXEL_MASK, without_original_sizes
from packtool.read.joined_packs import JoinedPacks, packs_of

Data = Pack | JoinedPacks


def opened(
    path: object, fields: object, verify: bool, label_offset: object = 0, of_steps: Collection[str] = ()
) -> tuple[Data, tuple[str, ...]]:
    """`path` may be open already. `of_steps` are the fields that a Reader's steps give."""
    data = path if isinstance(path, Data) else _open(path, verify)
    if offset := whole_number("label_offset", label_offset, 0, 1 << 16):
        label = data.manifest.fields.get("label")
        if label is None or not label.dtype.startswith(("int", "uint")):
            raise OptionError(f"label_offset is added to class numbers in the field label, and {data} has none.")
        data = JoinedPacks(packs_of(data), offset)
    return data, checked_fields(data, fields, of_steps)


def opened_for_a_detector(path: object, verify: bool) -> Data:
    data = opened(path, ["index"], verify)[0]
    if not data.manifest.detection or "label" not in data.manifest.fields:
        raise OptionError(f"{data} has no boxes with labels, so a detector can't learn from it. Use Reader.")
    return data


def _open(path: object, verify: bool) -> Data:
    """A list of one pack is that pack, so a saved state fits both."""
    paths = [path] if isinstance(path, str | os.PathLike) else path
    if not isinstance(paths, list | tuple) or not paths:
        is_dataset = hasattr(path, "__getitem__") and not isinstance(path, bytes | list | tuple | dict)
        hint = " Give the pack's folder in place of a dataset, and indices= for a subset." if is_dataset else ""
        raise OptionError(f"Expected a path or a URL, or a list of them, not {printable(repr(path)[:80])}.{hint}")
    packs = [Pack(each, verify=verify) for each in paths]
    if len(packs) == 1:
        return packs[0]
    for pack in packs[1:]:
        differences.check_pixels(packs[0], pack)
    return JoinedPacks(packs)


def checked_fields(data: Data, fields: object, of_steps: Collection[str] = ()) -> tuple[str, ...]:
    """The names of the fields, in order. A dict has them as its values, and None means the usual ones."""
    refusals = dict(data.differences) if isinstance(data, JoinedPacks) else {}
    known = list(dict.fromkeys([*data.manifest.all_roles, *data.manifest.fields, *BUILT_IN, *of_steps]))
    if ORIGINAL_SIZE not in data.manifest.fields:
        refusals.pop(ORIGINAL_SIZE, None)
        if pack := without_original_sizes(data):
            refusals[ORIGINAL_SIZE] = f"{pack} was resized, and does not record each {ORIGINAL_SIZE}. Convert it again."
    if fields is None:
        usual = ("boxes", "label") if data.manifest.detection else ("label",)
        usual = ("mask",) if is_segmentation(packs_of(data)[0].manifest) else usual
        roles = dict.fromkeys(name for pack in packs_of(data) for name in pack.manifest.all_roles)
        fields = [name for name in (*roles, *usual) if name in known or name in refusals]
    chosen: tuple[Any, ...] = tuple(fields) if isinstance(fields, list | tuple) else (fields,)
    if isinstance(fields, Mapping):
        chosen = tuple(fields.values())
    for name in chosen:
        if isinstance(name, str) and name in refusals:
            raise OptionError(refusals[name])
    unknown = [name for name in chosen if not isinstance(name, str) or name not in known]
    if unknown or not chosen:
        is_reversed = isinstance(fields, Mapping) and fields and all(key in known for key in fields)
        hint = ' In a dict they are the values, as in {"pixel_values": "image"}.' if is_reversed else ""
        hint += f" A Reader has {PIXEL_MASK} with pad_to_multiple=." * (
            PIXEL_MASK in chosen and PIXEL_MASK not in known
        )
        hint += f" Only a Reader has {CROP_TOP_LEFT}." * (CROP_TOP_LEFT in chosen and CROP_TOP_LEFT not in known)
        raise OptionError(f"fields must be among those of {data} ({some(known, 30)}), not {unknown or fields!r}.{hint}")
    if isinstance(fields, Mapping) and any(chosen.count(role) > 1 for role in data.manifest.all_roles):
        raise OptionError("fields has an image under two keys. Name it once, and add the other key in a transform.")
    for name in data.manifest.fields.keys() & chosen:
        data.column(name)  # so that a fault in it shows now
    return chosen
