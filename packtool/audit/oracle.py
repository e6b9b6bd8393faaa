"""`packtool verify --source`: a pack against its source, as `expected.py` reads that."""

import dataclasses
import functools
import itertools
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

from packtool.amounts import counted
from packtool.arrays import Array
from packtool.audit import expected, expected_bands, expected_fields, expected_roles, pairing
from packtool.audit.expected import Picture
from packtool.errors import SampleError, printable, some
from packtool.kernel import draws
from packtool.machine import usable_cores
from packtool.pack import IMAGE, Manifest, Recipe
from packtool.pack.categories import ids_by_name
from packtool.pack.edits import edits_of, rows_of
from packtool.pack.field_types import BOXES_FIELD, KEYPOINTS, FieldType, Runs
from packtool.pack.pack import Pack
from packtool.pack.roles import as_role
from packtool.pack.samples import image_of, value_of
from packtool.pack.usual_fields import IMAGE_ID, LABEL_ORIENTATION, ORIGINAL_SIZE
from packtool.pack.values import differ
from packtool.progress import bar
from packtool.sources.splits import Indexed, Sample
from packtool.storage.paths import place_of
from packtool.storage.place import Place
from packtool.stores import store_named
from packtool.write import classes
from packtool.write.convert.runs import in_order
from packtool.write.options import bounds_of

_NOUNS = {
    "boxes": "box", "polygons": "polygon", "flags": "flag", "keypoints": "keypoint", "rotated_boxes": "turned box",
}  # fmt: skip
_BOX_SLACK = 0.01  # pixels
_FAST_DECODE_ERROR = 3  # levels on average, which allows for fine patterns


def differences(
    pack: Pack, place: Place, paths: pairing.Paths, count: int | None, seed: int, quiet: bool
) -> tuple[int, list[str]]:
    """How many samples were compared, and a line for each that differs. A `count` of None means all."""
    edits = edits_of(place_of(pack.folder.path), pack.manifest)
    source, candidates, lines, namesakes = pairing.paired(pack, edits, place, paths)
    if not candidates:
        return 0, lines
    lines += _category_ids(pack, source)
    samples = np.array(list(candidates))
    chosen = samples[draws.permutation(draws.key_of(seed), len(samples))[:count]].tolist()
    chosen.sort(key=candidates.__getitem__)
    known = classes.Classes(pack.manifest.classes, pack.manifest.class_count or None, "the pack", renames=True)
    kinds = {
        name: field.kind for name, field in pack.manifest.fields.items() if name not in ("name", LABEL_ORIENTATION)
    }
    fitted, is_relabelled = classes.fitted(known, source, place), np.isin(rows_of(pack), edits.relabelled)

    def faults_of(sample: int, index: int) -> list[str]:
        own = {name: kind for name, kind in kinds.items() if not (name == "label" and is_relabelled[sample])}
        faults = _compare(pack, own, source, fitted, index, sample)
        return [f"Sample {sample:,} ({source.samples.where(index)}): {fault}." for fault in faults]

    def compare(sample: int) -> list[str]:
        pairs = itertools.product(namesakes.get(sample, [sample]), candidates[sample])
        return min(itertools.starmap(faults_of, pairs), key=len)

    with bar("comparing", len(chosen), is_shown=not quiet) as progress, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Pillow's, about odd files
        for faults in in_order((functools.partial(compare, sample) for sample in chosen), usable_cores()):
            lines += faults
            progress(1)
    return len(chosen), lines


def _category_ids(pack: Pack, source: Indexed) -> Iterator[str]:
    """Of the classes that both have an id for. An appended source may have had others, so they prove nothing there."""
    own = {} if pack.manifest.edits else ids_by_name(pack.manifest.origin)
    for name, id in source.category_ids.items():
        if own.get(name, id) != id:
            yield f"The class {printable(name)} has the id {printable(own[name])}, and the source's is {printable(id)}."


def _compare(
    pack: Pack, kinds: dict[str, FieldType], source: Indexed, known: classes.Classes, index: int, sample: int
) -> list[str]:
    moving = {name: kind for name, kind in kinds.items() if kind.is_placed or kind.is_per_object}
    try:
        found = source.samples.load(index)
        if "label" in found.fields and "label" in kinds:
            found = found._replace(fields={**found.fields, "label": known.apply(found.fields["label"])})
        whole = _picture(found.image, as_role(pack.manifest, IMAGE), pack.recipe)
        pictures = {IMAGE: (picture := expected_roles.cut(whole, pack.recipe.grid))}
        pictures |= {name: _beside(picture, found, name, pack) for name in pack.manifest.roles if name in found.roles}
        moved = expected_fields.moved_fields(found.fields, moving, picture, pack.recipe, _drawing(pack, source, found))
    except (SampleError, OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        return [f"the source can't be read: {printable(error)}"]
    given = {
        IMAGE_ID: "" if found.image_id is None else found.image_id,
        ORIGINAL_SIZE: whole.planes[0].size[::-1],
        **found.fields,
    }
    lacking = [name for name in (*pack.manifest.roles, *moving) if name not in (*pictures, *moved, "label")]
    return [
        *_plain_fields(pack, sample, {name: given.get(name, []) for name in kinds if name not in moving}),
        *(
            f"as for its {printable(name)}, {fault}" if pack.manifest.roles else fault
            for name, each in pictures.items()
            for fault in _values(image_of(pack, sample, name).astype(np.float32), each, as_role(pack.manifest, name))
        ),
        *(f"the source has no {printable(name)}" for name in lacking),
        *(f"the pack has no {printable(name)}" for name in found.roles if name not in pictures),
        *_moved_fields(pack, sample, moving, moved),
    ]


def _picture(image: bytes | Array, role: Manifest, recipe: Recipe) -> Picture:
    options = role.origin.options
    bounds = bounds_of(options["input_range"]) if options.get("input_range", "normalized") != "normalized" else None
    if recipe.depth:
        return expected_bands.depth_of(image, recipe, options)
    if expected_bands.are_kept(recipe, options):
        return expected_bands.picture_of(image, recipe, options, bounds)
    return expected.picture_of(image, recipe, bounds)


def _beside(first: Picture, found: Sample, name: str, pack: Pack) -> Picture:
    role = as_role(pack.manifest, name)
    own = _picture(found.roles[name], role, dataclasses.replace(role.recipe, exif="ignore"))
    return expected_roles.beside(own, role.recipe.grid, first, pack.recipe, role.origin.options.get("boxes_on"))


def _values(stored: Array, picture: Picture, role: Manifest) -> Iterator[str]:
    recipe = role.recipe
    if min(picture.planes[0].size) < 1:
        return iter(["the source's is too small to have been converted"])
    if recipe.depth:
        return _measurements(stored, expected_bands.depth_values(picture, recipe), np.zeros(()))
    if expected_bands.are_kept(recipe, role.origin.options) and recipe.dtype != "uint8":
        return _measurements(stored, *expected_bands.values_and_slack(picture, recipe))
    return _pixels(stored, recipe, *expected.pixels(picture, recipe))


def _drawing(pack: Pack, source: Indexed, found: Sample) -> expected_fields.Drawing:
    origin = pack.manifest.origin
    chosen = origin.options.get("boxes_on")
    return expected_fields.Drawing(
        stated=found.stated_size[::-1] if found.stated_size and not chosen else None,
        are_upright=(chosen or source.boxes_on) == "upright",
        are_relative=origin.options.get("box_units", "fraction" if source.boxes_are_relative else "") == "fraction",
        are_masks_upright=chosen == "upright" if chosen else origin.kind in ("segmentation", "anomaly"),
        flip_idx=origin.options.get("flip_idx"),
    )


def _measurements(stored: Array, wanted: Array, slack: Array) -> Iterator[str]:
    if stored.shape != wanted.shape:
        yield f"it has the shape {stored.shape}, and the source gives {wanted.shape}"
    elif (is_wrong := ~(np.abs(stored - wanted) <= slack)).any():
        bands, most = np.flatnonzero(is_wrong.any(axis=(0, 1))).tolist(), np.abs(stored - wanted)[is_wrong].max()
        yield (
            f"it differs from the source in {counted(int(is_wrong.sum()), 'value')}, by up to {most:.6g}, in "
            f"{'band' if len(bands) == 1 else 'bands'} {some(bands, 16)}"
        )


def _pixels(stored: Array, recipe: Recipe, wanted: Array, slack: float) -> Iterator[str]:
    if stored.shape != wanted.shape:
        yield f"it has the shape {stored.shape}, and the source gives {wanted.shape}"
        return
    most, mean = 0.51 + slack, 0.51 + slack / 4
    if recipe.input_range == "normalized":
        stored, wanted = (each * 64 for each in (stored, wanted))  # about what a level is in ImageNet's units
    elif recipe.normalized:
        scale, bias = recipe.scale_and_bias()
        stored = (stored - bias) / scale
    distance = np.abs(stored - wanted)
    if not (store := store_named(recipe.store)).is_plain:
        most, mean = 255, store.expected_error(wanted, recipe)
    if recipe.fast_decode:
        most, mean = 255, mean + _FAST_DECODE_ERROR
    if not (distance.max() <= most and distance.mean() <= mean):
        yield (
            f"its pixels differ from the source's by up to {distance.max():.0f} levels, "
            f"and {distance.mean():.1f} on average"
        )


def _difference(name: str, stored: Any, wanted: Any) -> str:
    return f"its {printable(name)} is {printable(stored)[:80]}, and the source's is {printable(wanted)[:80]}"


def _plain_fields(pack: Pack, sample: int, fields: dict[str, Any]) -> Iterator[str]:
    for name in sorted(fields):
        stored, wanted = (np.ravel(each).tolist() for each in (pack.column(name)[sample], fields[name]))
        is_other = stored != wanted and str(stored) != str(wanted)  # as text, NaN equals NaN
        may_be_text_now = bool(pack.manifest.edits) or name == IMAGE_ID
        if is_other and (not may_be_text_now or differ(pack.column(name)[sample], fields[name])):
            yield _difference(name, stored, wanted)


def _stored(pack: Pack, name: str, sample: int) -> Array:
    kind = pack.manifest.fields[name].kind
    if isinstance(kind, Runs) and kind.is_per_object:
        return np.array(kind.each_plane(pack, name, sample), object)
    found: Array = value_of(pack, name, sample) if isinstance(kind, Runs) else pack.column(name)[sample]
    return found


def _moved_fields(pack: Pack, sample: int, kinds: dict[str, FieldType], wanted: dict[str, Array]) -> Iterator[str]:
    stored = {name: _stored(pack, name, sample) for name in wanted}
    if pack.manifest.detection:
        # Whether a sliver is kept depends on rounding, so neither side's slivers are compared.
        for fields in (stored, wanted):
            kept = (fields[BOXES_FIELD][:, 2:] - fields[BOXES_FIELD][:, :2]).min(axis=1) > _BOX_SLACK
            for name in fields:
                if kinds[name].is_per_object and len(fields[name]) == len(kept):
                    fields[name] = fields[name][kept]
        if (count := len(stored[BOXES_FIELD])) != len(wanted[BOXES_FIELD]):
            yield f"it has {counted(count, 'box')}, and the source gives {len(wanted[BOXES_FIELD]):,}"
            return
    for name in wanted:
        own, other = stored[name], wanted[name]
        if not own.size and not other.size:
            continue
        if own.shape != other.shape:
            yield _difference(f"{name}'s shape", own.shape, other.shape)
        elif isinstance(kinds[name], Runs):
            yield from _masks(name, own, other)
        else:
            yield from _numbers(name, own.astype(float), other.astype(float), kinds[name] == KEYPOINTS)


def _masks(name: str, own: Array, other: Array) -> Iterator[str]:
    """One class mask, or for each object a function that draws its mask. No pixel may differ."""
    are_objects, count, first_fault = own.dtype == object, 0, ""
    pairs = ((one(), two()) for one, two in zip(own, other, strict=True)) if are_objects else [(own, other)]
    try:
        for at, (stored, wanted) in enumerate(pairs):
            count += int(np.count_nonzero(is_wrong := stored != wanted))
            if count and not first_fault:
                first = np.unravel_index(is_wrong.argmax(), stored.shape)
                where = f"{f'object {at}, ' if are_objects else ''}row {first[0]}, column {first[1]}"
                first_fault = f"at {where} it has {stored[first]}, and the source gives {wanted[first]}"
    except (SampleError, ValueError) as error:
        yield f"the source can't be read: {printable(error)}"
    if count:
        yield f"its field {printable(name)} differs from the source's in {counted(count, 'pixel')}: {first_fault}"


def _numbers(name: str, own: Array, other: Array, are_keypoints: bool) -> Iterator[str]:
    if (is_wrong := ~np.isclose(own, other, 1e-6, _BOX_SLACK, equal_nan=True)).any():
        first = np.unravel_index(is_wrong.argmax(), own.shape)[: -1 if are_keypoints else 1]
        where = " of object ".join(map(str, first[::-1]))
        yield _difference(
            f"{_NOUNS.get(name, name)} {where}", *(np.round(each[first], 2).tolist() for each in (own, other))
        )
