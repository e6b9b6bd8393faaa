"""`packtool verify --source`: a pack against its source, decoded and resized again by Pillow and not by the kernel."""

import functools
import io
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from packtool.errors import OptionError, SampleError, SourceError, printable
from packtool.machine import usable_cores
from packtool.pack.opened import Pack
from packtool.pack.place import Place
from packtool.pack.recipe import Recipe
from packtool.pixels import draws
from packtool.pixels.arrays import Array
from packtool.pixels.decode import FORMATS
from packtool.progress import bar
from packtool.sources.base import Source
from packtool.sources.kinds import KINDS, open_splits
from packtool.write import classes
from packtool.write.arrays import WHITE
from packtool.write.options import checked
from packtool.write.plan import RECORDED, shuffled_order
from packtool.write.shards import in_order

_SLACK = 2  # the levels by which a resize may differ from Pillow's, and CMYK too


def differences(
    pack: Pack, place: Place, labels: str | None, count: int | None, seed: int, quiet: bool
) -> tuple[int, list[str]]:
    """How many samples were compared, and a line for each that differs. A `count` of None means all."""
    origin = pack.manifest.origin
    source = _source(pack, place, labels)
    skipped = [each.position for each in pack.manifest.skipped if each.position is not None]
    if source.count != pack.samples + len(skipped):
        return 0, [
            f"{place} has {source.count:,} samples, and {pack.place} was made from {pack.samples + len(skipped):,}."
        ]
    positions = np.setdiff1d(np.arange(source.count), skipped)
    order = shuffled_order(origin.shuffle, source.count)
    chosen = np.sort(draws.permutation(draws.key_of(seed), pack.samples)[:count])
    indices = positions[chosen] if order is None else order[positions[chosen]]
    known = classes.Classes(pack.manifest.classes, pack.manifest.class_count or None, "the pack", renames=True)
    compare = functools.partial(_compare, pack, source, classes.fitted(known, source, place))
    pairs = sorted(zip(indices.tolist(), chosen.tolist(), strict=True))
    Image.init()
    lines = []
    with bar("comparing", len(pairs), is_shown=not quiet) as progress, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Pillow's, about odd files
        results = in_order((functools.partial(compare, *pair) for pair in pairs), usable_cores())
        for (index, sample), faults in zip(pairs, results, strict=True):
            lines += [f"Sample {sample:,} ({source.where(index)}): {fault}." for fault in faults]
            progress(1)
    return len(pairs), lines


def _source(pack: Pack, place: Place, labels: str | None) -> Source:
    origin = pack.manifest.origin
    if origin.kind not in KINDS:
        raise OptionError(f"{pack.place} was written by a program, so it has no source that packtool can read again.")
    if origin.options.get("labels") == "" and not labels:
        raise OptionError(f"{pack.place} was converted with --labels. Pass that here too.")
    recorded = {name: value for name, value in origin.options.items() if name in RECORDED}
    options = checked(origin.kind, {**recorded, "labels": labels or origin.options.get("labels")})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the conversion gave them
        splits = open_splits(origin.kind, place, options)
    if origin.split not in splits and len(splits) > 1:
        raise SourceError(
            f"{place} has the splits {', '.join(map(printable, splits))}. Name the one that {pack.place} was made from."
        )
    return splits.get(origin.split) or splits[""]


def _compare(pack: Pack, source: Source, known: classes.Classes, index: int, sample: int) -> list[str]:
    try:
        found = source.load(index)
        fields = {**found.fields, **({"label": known.apply(found.fields["label"])} if "label" in found.fields else {})}
        expected, slack = _expected(found.image, pack.recipe)
    except (SampleError, OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        return [f"the source can't be read: {printable(error)}"]
    faults = list(_other_fields(pack, sample, fields))
    recipe, stored = pack.recipe, pack.image(sample).astype(np.float32)
    if stored.shape != expected.shape:
        return [*faults, f"it has the shape {stored.shape}, and the source gives {expected.shape}"]
    most, mean = 0.51 + slack, 0.51 + slack / 4
    if recipe.input_range == "normalized":
        stored, expected = (each * 64 for each in (stored, expected))  # about what a level is in ImageNet's units
    elif recipe.normalized:
        scale, bias = recipe.statistics.levels()
        stored = (stored - bias) / scale
    distance = np.abs(stored - expected)
    if recipe.quality:  # it should be about as far from the source as Pillow's own JPEG is
        most, mean = 255, 1 + 1.2 * _jpeg_loss(expected, recipe.quality)
    if not (distance.max() <= most and distance.mean() <= mean):
        faults.append(
            f"its pixels differ from the source's by up to {distance.max():.0f} levels, and "
            f"{distance.mean():.1f} on average"
        )
    return faults


def _jpeg_loss(image: Array, quality: int) -> float:
    levels = np.rint(image).astype(np.uint8)
    Image.fromarray(levels[:, :, 0] if image.shape[2] == 1 else levels).save(
        buffer := io.BytesIO(), "JPEG", quality=quality
    )
    return float(np.abs(np.asarray(Image.open(buffer)).reshape(image.shape) - image).mean())


def _other_fields(pack: Pack, sample: int, fields: dict[str, Any]) -> Iterator[str]:
    for name in pack.manifest.fields.keys() - {"name", "boxes", "polygons", "flags"}:
        stored, wanted = (np.ravel(each).tolist() for each in (pack.column(name)[sample], fields.get(name, [])))
        rest = iter(wanted)  # boxes that were cut away took their labels with them
        if not (
            all(each in rest for each in stored)
            if name in pack.object_fields
            else str(stored) == str(wanted) or stored == wanted
        ):
            yield f"its {printable(name)} is {printable(stored)[:80]}, and the source's is {printable(wanted)[:80]}"


def _expected(image: bytes | Array, recipe: Recipe) -> tuple[Array, int]:
    """H x W x C values in levels of 0..255, or as they came if normalised; and by how many the pack's may differ."""
    if isinstance(image, bytes):
        picture: Any = Image.open(
            io.BytesIO(image), formats=[name for name in ("JPEG", *FORMATS) if name in Image.OPEN]
        )
        slack = _SLACK * (picture.mode == "CMYK")
        planes = _decoded(picture, recipe)
    else:
        slack, values = 0, image.astype(np.float32) * (255 / WHITE.get(recipe.input_range, 255))
        if image.shape[2] == 4 or (
            recipe.input_range != "normalized" and (image.dtype == np.uint8 or not recipe.normalized)
        ):
            levels = np.clip(np.rint(values), 0, 255).astype(np.uint8)
            planes = _decoded(Image.fromarray(levels[:, :, 0] if image.shape[2] == 1 else levels), recipe)
        else:
            values = (
                values @ np.array([[0.299], [0.587], [0.114]], np.float32)
                if image.shape[2] > recipe.channels
                else values
            )
            planes = [
                Image.fromarray(np.ascontiguousarray(values[:, :, at % values.shape[2]]))
                for at in range(recipe.channels)
            ]
    placement, size = recipe.place(planes[0].height, planes[0].width)
    placed, canvas = (placement.placed_width, placement.placed_height), []
    black = recipe.statistics.levels()[1] if recipe.input_range == "normalized" else [0] * 3
    for plane, fill in zip(planes, black, strict=False):
        sheet = Image.new(plane.mode, size[::-1], float(fill) if plane.mode == "F" else 0)
        sheet.paste(
            plane.resize(placed, Image.Resampling[recipe.interpolation.upper()]), (placement.left, placement.top)
        )
        canvas.append(np.asarray(sheet, np.float32))
    whole = np.dstack(canvas)
    slack += _SLACK * (placed != planes[0].size)
    return whole if recipe.input_range == "normalized" else whole.clip(0, 255), slack


def _decoded(picture: Any, recipe: Recipe) -> list[Any]:
    is_deep = picture.mode.startswith("I")
    bits = picture.tag_v2.get(258, (16,))[0] if picture.format == "TIFF" else 16
    if recipe.exif == "apply":
        picture = ImageOps.exif_transpose(picture)
    if is_deep:
        values = np.asarray(picture)
        alpha = np.where(values == picture.info.get("transparency", -1), 0, 255)
        picture = Image.fromarray(np.dstack([values >> (bits - 8), alpha]).astype(np.uint8))
    if recipe.background and picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, recipe.background), picture.convert("RGBA"))
    picture = picture.convert("RGB")
    return list((picture if recipe.channels == 3 else picture.convert("L")).split())
