"""Which keys of the rows are a sample's several images."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from packtool.errors import printable, some
from packtool.sources import vocabulary
from packtool.sources.layout import roles
from packtool.sources.options import SourceOptions
from packtool.sources.report import Report
from packtool.sources.vocabulary import DEPTH, DEPTH_EXTENSIONS, IMAGE_EXTENSIONS, TARGET


def _name_of(key: str) -> str:
    """lr for a WebDataset's lr.png, and nothing for its jpg."""
    return key.rpartition(".")[0] if f".{key}".endswith(IMAGE_EXTENSIONS + DEPTH_EXTENSIONS) else key


def _is_depth(key: str, values: Sequence[Any]) -> bool:
    are_maps = any(isinstance(each, np.ndarray) and each.ndim > 1 for each in values) or key.endswith(".pfm")
    return are_maps and vocabulary.side_of(key) == DEPTH


def _is_a_mask(role: str, key: str, roles_found: Mapping[str, str]) -> bool:
    """Beside a plain image, gt and target may be masks too."""
    is_an_input = vocabulary.side_of(_name_of(next(iter(roles_found.values())))) == vocabulary.INPUT
    return role != DEPTH and vocabulary.holds_masks(_name_of(key)) and not (role == TARGET and is_an_input)


def keys_of_roles(
    seen: Mapping[str, Sequence[Any]], images: Sequence[str], options: SourceOptions, report: Report, where: object
) -> dict[str, str]:
    """Empty where a sample has one image. `seen` has each key's first values, and `images` the keys of image files."""
    if options.role:
        return roles.stated_columns(list(seen), where, report)
    if options.images or not (report.wants_roles or (options.infers("roles") and not options.is_literal)):
        return {}
    keys = [key for key in seen if key in images or _is_depth(key, seen[key])]
    keys = [key for key in keys if 2 * sum(each is not None for each in seen[key]) > len(seen[key])]
    found = roles.roles_of_columns({key: _name_of(key) for key in keys})
    masks = [role for role, key in found.items() if _is_a_mask(role, key, found)]
    found = {role: key for role, key in found.items() if role not in masks or (report.wants_roles and role == TARGET)}
    if len(found) > 1:
        report.inferred.add("roles")
        return found
    if report.wants_roles:
        cause = f"{printable(where)} has images in {some(keys) or 'no column'}, which don't show what a pair is."
        report.stop(cause, roles.either_way(keys[0], keys[1], keys[2:]) if keys[1:] else {})
    return {}
