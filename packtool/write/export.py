"""A pack as one HDF5 file, which `packtool convert hdf5` turns back into the same samples."""

import functools
import json
import os
import secrets
import urllib.parse
from collections.abc import Callable
from typing import Any

import h5py
import numpy as np

from packtool.errors import REPAIR, OptionError, PackError, PacktoolError, StorageError, printable
from packtool.pack import IMAGE, Recipe, damage
from packtool.pack.categories import ids_by_name
from packtool.pack.encoding import encode_text
from packtool.pack.field_types import PLAIN, InDoubt, Runs
from packtool.pack.pack import Pack
from packtool.pack.samples import image_of, value_of
from packtool.pack.usual_fields import DETECTION_TYPES, is_segmentation, is_surely_plain
from packtool.progress import bar
from packtool.sources.formats.hdf5 import ATTRIBUTE, SHAPES
from packtool.storage.paths import place_of
from packtool.storage.place import PARTIAL, Place

_BLOCK_BYTES = 32 << 20


def export_hdf5(pack: Pack, file: Place, overwrite: bool, quiet: bool) -> None:
    if file.is_remote:
        raise OptionError(f"{file} is in object storage, and HDF5 is written to a local file.")
    if file.is_dir() or place_of(pack.folder.path).contains(file):
        raise PacktoolError(f"{file} is a folder, or is inside the pack. Name a file outside it.")
    if file.is_file() and not overwrite:
        raise PacktoolError(f"{file} exists. Pass --overwrite to replace it.")
    _check_sound(pack, quiet)
    partial = Place(f"{file.path}.{secrets.token_hex(4)}{PARTIAL}")
    try:
        images = pack.samples * len(pack.manifest.all_roles)
        with h5py.File(partial.path, "x") as out, bar("exporting", images, is_shown=not quiet) as progress:
            _write(pack, out, progress)
        file.receive(partial.path)
    except (OSError, RuntimeError) as error:
        number = getattr(error, "errno", None)
        raise StorageError(f"{file} can't be written: {os.strerror(number) if number else printable(error)}.") from None
    finally:
        partial.remove()


def _check_sound(pack: Pack, quiet: bool) -> None:
    """The new file has no checksums, so damage must not get into it. Downloads are checked as they come."""
    files = [] if pack.is_remote else pack.manifest.files()
    with bar("checking", sum(file.bytes for file in files), is_shown=bool(files) and not quiet) as progress:
        for file, fault in damage.of_files(place_of(pack.folder.path), files, progress):
            raise PackError(f"{place_of(pack.folder.path) / file.name} {fault}, so nothing was exported. {REPAIR}")


def _key_of(field: str, group: str = "fields") -> str:
    """A name that HDF5 would take for a path, or can't hold, is spelled as in a URL. The attribute has the true one."""
    if field.strip(".") and field.isprintable() and not {"/", "%"} & set(field):
        return {"label": "labels", "name": "names"}.get(field, f"{group}/{field}")
    return f"{group}/" + (urllib.parse.quote(field, safe="", errors="surrogatepass").replace(".", "%2E") or "%")


def _write(pack: Pack, out: Any, progress: Callable[[int], object]) -> None:
    manifest = pack.manifest
    keys = {name: _key_of(name) for name in manifest.fields}
    role_keys = {name: "images" if name == IMAGE else _key_of(name, "roles") for name in manifest.all_roles}
    for name, role in manifest.all_roles.items():
        sides = map(role.scaled, manifest.image.size) if manifest.image.size else (None, None)
        form, images = (role.recipe.dtype, (*sides, role.recipe.channels)), functools.partial(image_of, pack, role=name)
        _column(out, role_keys[name], *form, pack.samples, images, progress)
    for name, field in manifest.fields.items():
        if isinstance(field.kind, Runs):
            dtype, shape = field.kind.given_form(field, manifest.image.size)
            dtype = dtype if field.kind.is_per_object else field.dtype  # which holds its ids, in less room than int64
            _column(out, keys[name], dtype, shape, pack.samples, functools.partial(_mask, pack, name, dtype), int)
        else:
            _column(out, keys[name], field.dtype, field.shape, pack.samples, pack.column(name).__getitem__, int)
    if manifest.classes:
        out.create_dataset("classes", data=_texts(manifest.classes), dtype=h5py.string_dtype())
    label, usual = manifest.fields.get("label"), DETECTION_TYPES if manifest.detection else {}
    arrays = {
        name: field
        for name, field in manifest.fields.items()
        if name not in usual
        and field.dtype != "text"
        and (field.kind != PLAIN or not is_surely_plain(name, len(field.shape), manifest.detection))
    }
    about = {
        **_of_pixels(manifest.recipe),
        "detection": manifest.detection,
        "multi_label": bool(label and label.shape == (None,)),
        "fields": keys,
        "kinds": {name: field.kind.name for name, field in arrays.items() if not isinstance(field.kind, InDoubt)},
    }
    roles = {name: {"key": role_keys[name], **_of_pixels(role.recipe)} for name, role in manifest.roles.items()}
    later: dict[str, Any] = {"ignore_index": manifest.recipe.ignore_index, "roles": roles or None}
    later |= {"segmentation": is_segmentation(manifest) or None, "category_ids": ids_by_name(manifest.origin) or None}
    about |= {name: value for name, value in later.items() if value is not None}
    out["images"].attrs[ATTRIBUTE] = json.dumps(about)
    pack.check_intact()


def _of_pixels(recipe: Recipe) -> dict[str, Any]:
    later = {"value_range": recipe.value_range, "nodata": recipe.nodata, "depth": recipe.depth or None}
    return {
        "input_range": "normalized" if recipe.normalized else "0-255",
        "mean": recipe.mean,
        "std": recipe.std,
        "default_crop": recipe.default_crop,
        **{name: value for name, value in later.items() if value is not None},
    }


def _mask(pack: Pack, name: str, dtype: str, index: int) -> Any:
    return value_of(pack, name, index).astype(dtype, copy=False)


def _texts(texts: Any) -> Any:
    return np.array([encode_text(text).replace(b"\0", b"\\x00") for text in texts], object)  # HDF5 ends text at a NUL


def _column(
    out: Any, key: str, dtype: str, shape: tuple[int | None, ...], count: int, value: Callable[[int], Any],
    progress: Callable[[int], object],
) -> None:  # fmt: skip
    """Arrays whose shape varies become flat rows, with their shapes in a dataset beside them."""
    is_ragged = dtype != "text" and None in shape
    if dtype == "text":
        dataset = out.create_dataset(key, (count,), h5py.string_dtype())
    else:
        dataset = (
            out.create_dataset(key, (count,), h5py.vlen_dtype(np.dtype(dtype)))
            if is_ragged
            else out.create_dataset(key, (count, *shape), dtype)
        )
    if is_ragged:
        shapes = out.create_dataset(f"shapes/{key}", (count, len(shape)), "int32")
        dataset.attrs[SHAPES] = shapes.name
    step = max(
        min(_BLOCK_BYTES // max(np.asarray(value(0)).nbytes, 1), 16 if len(shape) > 2 and is_ragged else 4096), 1
    )
    for first in range(0, count, step):
        rows = [value(index) for index in range(first, min(first + step, count))]
        span = slice(first, first + len(rows))
        if is_ragged:
            shapes[span] = [row.shape for row in rows]
            for index, row in enumerate(rows, first):
                if row.size:
                    dataset[index] = row.ravel()
        else:
            dataset[span] = _texts(rows) if dtype == "text" else np.array(rows, dtype)
        progress(len(rows))
