"""`packtool verify --source`: a pack against its source, as `expected.py` reads that."""

import functools
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

from packtool.amounts import counted
from packtool.audit import expected, pairing
from packtool.errors import SampleError, printable
from packtool.machine import usable_cores
from packtool.pack.edits import edits_of, rows_of
from packtool.pack.kinds import BOXES, RULES, stored_kinds
from packtool.pack.opened import Pack
from packtool.pack.samples import image_of
from packtool.pixels import Array, draws
from packtool.progress import bar
from packtool.sources.base import Sample, Source
from packtool.storage.paths import place_of
from packtool.storage.place import Place
from packtool.write import classes
from packtool.write.convert.runs import in_order
from packtool.write.edit.values import differ
from packtool.write.options import bounds_of

_BOX_SLACK = 0.01  # pixels


def differences(
    pack: Pack, place: Place, labels: str | None, count: int | None, seed: int, quiet: bool
) -> tuple[int, list[str]]:
    """How many samples were compared, and a line for each that differs. A `count` of None means all."""
    edits = edits_of(place_of(pack.folder.path), pack.manifest)
    source, candidates, lines = pairing.paired(pack, edits, place, labels)
    if not candidates:
        return 0, lines
    samples = np.array(list(candidates))
    chosen = samples[draws.permutation(draws.key_of(seed), len(samples))[:count]].tolist()
    chosen.sort(key=candidates.__getitem__)
    known = classes.Classes(pack.manifest.classes, pack.manifest.class_count or None, "the pack", renames=True)
    kinds = stored_kinds(pack, [name for name in pack.manifest.fields if name != "name"])
    fitted, is_relabelled = classes.fitted(known, source, place), np.isin(rows_of(pack), edits.relabelled)

    def compare(sample: int) -> list[str]:
        own = {name: kind for name, kind in kinds.items() if not (name == "label" and is_relabelled[sample])}
        faults = {index: _compare(pack, own, source, fitted, index, sample) for index in candidates[sample]}
        index = min(faults, key=lambda index: len(faults[index]))
        return [f"Sample {sample:,} ({source.where(index)}): {fault}." for fault in faults[index]]

    with bar("comparing", len(chosen), is_shown=not quiet) as progress, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Pillow's, about odd files
        for faults in in_order((functools.partial(compare, sample) for sample in chosen), usable_cores()):
            lines += faults
            progress(1)
    return len(chosen), lines


def _compare(
    pack: Pack, kinds: dict[str, str], source: Source, known: classes.Classes, index: int, sample: int
) -> list[str]:
    stated_range = pack.manifest.origin.options.get("input_range")
    try:
        found = source.load(index)
        if "label" in found.fields and "label" in kinds:
            found = found._replace(fields={**found.fields, "label": known.apply(found.fields["label"])})
        picture = expected.picture_of(found.image, pack.recipe, bounds_of(stated_range) if stated_range else None)
    except (SampleError, OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        return [f"the source can't be read: {printable(error)}"]
    kinds = {name: kinds[name] for name in kinds if name in found.fields or name not in ("image_id", "original_size")}
    return [
        *_plain_fields(pack, sample, {name: found.fields.get(name, []) for name in kinds if kinds[name] == "plain"}),
        *_pixels(pack, sample, *expected.pixels(picture, pack.recipe)),
        *_moved_fields(
            pack, sample, {name: kind for name, kind in kinds.items() if kind != "plain"}, source, found, picture
        ),
    ]


def _pixels(pack: Pack, sample: int, wanted: Array, slack: float) -> Iterator[str]:
    recipe, stored = pack.recipe, image_of(pack, sample).astype(np.float32)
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
    if not pack.store.is_plain:
        most, mean = 255, pack.store.expected_error(wanted, recipe)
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
        if is_other and (not pack.manifest.edits or differ(pack.column(name)[sample], fields[name])):
            yield _difference(name, stored, wanted)


def _moved_fields(
    pack: Pack, sample: int, kinds: dict[str, str], source: Source, found: Sample, picture: expected.Picture
) -> Iterator[str]:
    chosen = pack.manifest.origin.options.get("boxes_on")
    stated = found.stated_size[::-1] if found.stated_size and not chosen else None
    are_upright = (chosen or source.boxes_on) == "upright"
    wanted = expected.moved_fields(
        found.fields, kinds, picture, pack.recipe, stated, are_upright, source.boxes_are_relative
    )
    stored = {name: pack.column(name)[sample] for name in wanted}
    if pack.manifest.detection:
        # Whether a sliver is kept depends on rounding, so neither side's slivers are compared.
        for fields in (stored, wanted):
            kept = (fields[BOXES][:, 2:] - fields[BOXES][:, :2]).min(axis=1) > _BOX_SLACK
            for name in fields:
                if RULES[kinds[name]].is_per_object and len(fields[name]) == len(kept):
                    fields[name] = fields[name][kept]
        if len(stored[BOXES]) != len(wanted[BOXES]):
            yield f"it has {counted(len(stored[BOXES]), 'box')}, and the source gives {len(wanted[BOXES]):,}"
            return
    for name in wanted:
        own, other = stored[name].astype(float), wanted[name].astype(float)
        if not own.size and not other.size:
            continue
        if own.shape != other.shape:
            yield _difference(f"{name}'s shape", own.shape, other.shape)
        elif not np.allclose(own, other, 1e-6, _BOX_SLACK, equal_nan=True):
            row = int(np.abs(own - other).reshape(len(own), -1).max(axis=1).argmax())
            noun = {"boxes": "box", "polygons": "polygon", "flags": "flag"}.get(name, name)
            yield _difference(f"{noun} {row}", *(np.round(each[row], 2).tolist() for each in (own, other)))
