"""Where a sample's images lie among its bytes. Each has a *role*, and the first role is `image`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from packtool.arrays import Array, Integers
from packtool.images import traits
from packtool.pack import IMAGE, Manifest, Role
from packtool.stores import store_named

OWN_OPTIONS = ("color", "input_range", "nodata")  # of an origin. For a role after the first, the key is ROLE/OPTION
_ALIGNMENT = 4  # of each image of a sample that has several, so that floats can be read in place


def as_role(manifest: Manifest, name: str) -> Manifest:
    """What the manifest would say if its samples had only this role's image. Its files are still the whole pack's."""
    if not manifest.roles:
        return manifest
    role, options = manifest.all_roles[name], manifest.origin.options
    if name != IMAGE:
        own = {key: options[f"{name}/{key}"] for key in OWN_OPTIONS if f"{name}/{key}" in options}
        options = {key: value for key, value in options.items() if key not in OWN_OPTIONS} | own
    origin, counts = replace(manifest.origin, options=options), counts_of(manifest.counts, name, manifest.roles)
    return replace(manifest, recipe=role.recipe, psnr=role.psnr, origin=origin, counts=counts, roles={})


def counts_of(counts: Mapping[str, int], name: str, later_roles: Collection[str]) -> dict[str, int]:
    """One role's traits. Those of a sample as a whole go with the first."""
    if name == IMAGE:
        marks = tuple(traits.in_role("", each) for each in later_roles)
        return {key: count for key, count in counts.items() if not key.endswith(marks)}
    mark = traits.in_role("", name)
    return {key.removesuffix(mark): count for key, count in counts.items() if key.endswith(mark)}


def padded(lengths: Any) -> Any:
    return lengths + -lengths % _ALIGNMENT


def joined_images(images: Sequence[Array]) -> Array:
    """A sample's bytes, from the stored values of each of its several images."""
    starts = np.cumsum([0, *(padded(each.nbytes) for each in images)])
    joined = np.zeros(starts[-1], np.uint8)
    for start, each in zip(starts, images, strict=False):
        joined[start : start + each.nbytes] = np.ascontiguousarray(each).reshape(-1).view(np.uint8)
    return joined


def image_length(role: Role, heights: Any, widths: Any) -> Any:
    """Its bytes in samples whose `image` has these sides. None if its store can't tell."""
    pixel_bytes = role.recipe.channels * np.dtype(role.recipe.dtype).itemsize
    return store_named(role.recipe.store).length(role.scaled(heights), role.scaled(widths), pixel_bytes)


def lists_lengths(manifest: Manifest) -> bool:
    return any(image_length(role, 1, 1) is None for role in manifest.all_roles.values())


def sample_length(manifest: Manifest, *columns: Any) -> Any:
    """From the columns of the pack's `lengths`, or where it has none, from the heights and the widths."""
    roles = manifest.all_roles.values()
    lengths = columns if manifest.image.lengths else [image_length(role, *columns) for role in roles]
    return sum(map(padded, lengths)) if manifest.roles else lengths[0]


def narrowed(manifest: Manifest, name: str, locations: Integers, rows: Integers) -> Integers:
    """Some samples' locations, cut to one role's bytes. `rows` are theirs in `lengths`, or else their sizes."""
    names, columns = [IMAGE, *manifest.roles], rows.T.astype(np.int64)
    roles = list(manifest.all_roles.values())[: names.index(name) + 1]
    lengths = columns[: len(roles)] if manifest.image.lengths else [image_length(role, *columns) for role in roles]
    return np.stack([locations[:, 0], locations[:, 1] + sum(map(padded, lengths[:-1])), lengths[-1]], axis=1)
