"""Decides a pack's recipe from the options, the preset, --like and the source."""

import dataclasses
from typing import Any

from packtool.arrays import Array
from packtool.errors import OptionError, SourceError
from packtool.images import statistics
from packtool.images.bands import MOST_BANDS, Bands
from packtool.images.statistics import Statistics
from packtool.images.tiff import BANDS_REMEDY
from packtool.pack import Recipe
from packtool.pack.manifest import NAMED_RANGES
from packtool.pack.normalisation import statistics_of, with_statistics
from packtool.sources.splits import PixelMetadata
from packtool.stores import store_named
from packtool.write.convert import arrays
from packtool.write.options import Options
from packtool.write.plan.band_recipes import with_bands

_PLAIN = Recipe(channels=3, dtype="uint8", normalized=False, mean=None, std=None)


def choose_recipe(
    kind: str,
    options: Options,
    like: Recipe | None,
    detection: bool,
    metadata: PixelMetadata,
    images: list[Array],
    where: str,
    bands: list[Bands],
) -> Recipe:
    """`images` are some of the source's if it holds arrays, and `bands` are if its bands are kept.

    For --normalize measured, the statistics are unit.
    """
    recipe = _geometry(
        kind, options, like or dataclasses.replace(_PLAIN, default_crop=metadata.default_crop), like is None
    )
    if options.shrink_only:
        recipe = _shrinking_only(recipe)
    if options.fast_decode:
        if not (recipe.resize or recipe.size):
            raise OptionError("--fast-decode is for images that are made smaller, so it needs --resize or --size.")
        if bands or options.input_range:
            raise OptionError(
                "--fast-decode is for 8-bit gray or RGB, so it can't go with --color all, 16 bits or --input-range."
            )
        recipe = dataclasses.replace(recipe, fast_decode=True)
    sides = recipe.size or (recipe.crop or recipe.resize or 1,) * 2
    if sides[0] * sides[1] > options.max_pixels:
        raise OptionError(
            f"{sides[1]:,} x {sides[0]:,} is above the limit of {options.max_pixels:,} pixels (--max-pixels)."
        )
    channels = _channels(options, like, images, where)
    if bands:
        recipe = with_bands(dataclasses.replace(recipe, channels=channels), options, like, bands, where)
        stated = _statistics(options, like, metadata, recipe)
        recipe = with_statistics(recipe, stated or statistics.unit(recipe.channels))
    else:
        recipe = _for_pictures(dataclasses.replace(recipe, channels=channels), options, metadata, images, where)
        usual = statistics.unit(channels) if detection or channels == 1 else statistics.IMAGENET
        chosen = _statistics(options, like, metadata, recipe) or (None if recipe.input_range == "normalized" else usual)
        recipe = dataclasses.replace(recipe, mean=chosen.mean if chosen else None, std=chosen.std if chosen else None)
    return in_store(recipe, options.store or "raw", options.quality, options.subsampling)


def _for_pictures(recipe: Recipe, options: Options, metadata: PixelMetadata, images: list[Array], where: str) -> Recipe:
    """With its dtype and input range."""
    input_range: Any = (
        options.input_range or metadata.input_range or (arrays.guess_range(images, where) if images else "0-255")
    )
    dtype: Any = options.dtype or "uint8"
    store = store_named(options.store or "raw")
    if input_range == "normalized" and (
        options.dtype == "uint8" or not store.is_plain or options.normalize == "measured"
    ):
        raise OptionError(
            f"{where} is normalised already, so it can't go with --dtype uint8, --normalize measured or any "
            "--store but raw. If it isn't, say what it is with --input-range."
        )
    if not options.dtype and store.is_plain and not all(arrays.fits_uint8(image, input_range) for image in images):
        dtype = "float16" if input_range == "normalized" and images[0].dtype.name == "float16" else "float32"
    return dataclasses.replace(
        recipe,
        dtype=dtype,
        normalized=dtype != "uint8",
        input_range=input_range if input_range in NAMED_RANGES else "0-255",
        value_range=metadata.value_range if input_range == "normalized" else None,
        nodata=None,
    )


def _channels(options: Options, like: Recipe | None, images: list[Array], where: str) -> int:
    own = images[0].shape[2] if images else 3
    if own > MOST_BANDS:
        raise SourceError(f"{where} has {own:,} bands, and a pack holds at most {MOST_BANDS}.")
    if options.color == "all":
        return like.channels if like else own
    if own not in (1, 3, 4):
        raise SourceError(f"{where} has {own} bands. {BANDS_REMEDY}.")
    return {"rgb": 3, "gray": 1}[options.color] if options.color else like.channels if like else min(own, 3)


def in_store(recipe: Recipe, name: str, quality: int | None = None, subsampling: str | None = None) -> Recipe:
    """The usual subsampling is not recorded, and means nothing for gray images."""
    return dataclasses.replace(
        recipe,
        store=name,
        quality=quality or store_named(name).default_quality,
        subsampling=subsampling if subsampling == "444" and recipe.channels == 3 else None,
    )


def _shrinking_only(recipe: Recipe) -> Recipe:
    """It has no default crop, since that would pad the smaller images with black."""
    if not recipe.resize:
        raise OptionError("--shrink-only needs --resize.")
    if recipe.crop:
        raise OptionError("--shrink-only can't go with the --like pack's --crop, which would pad the smaller images.")
    return dataclasses.replace(recipe, shrink_only=True, default_crop=None)


def _geometry(kind: str, options: Options, base: Recipe, uses_preset: bool) -> Recipe:
    names = ("resize", "crop", "size", "fit", "interpolation", "exif", "background")
    changes = {name: value for name in names if (value := getattr(options, name)) is not None}
    if options.size or options.resize or options.crop:
        changes["shrink_only"] = False
    if options.size:
        changes |= {"resize": None, "crop": None}
    elif options.resize or options.crop:
        changes |= {"size": None, "fit": "stretch"}
    elif kind == "imagenet" and base.size:
        return dataclasses.replace(base, **changes)
    recipe = dataclasses.replace(base, **changes)
    if kind == "imagenet" and uses_preset and not recipe.size:
        recipe = dataclasses.replace(recipe, resize=recipe.resize or 256)
    elif all(getattr(recipe, name) == getattr(base, name) for name in ("resize", "shrink_only", "crop", "size")):
        return recipe
    # A --crop is the user's own centre crop, and needs no second one.
    has_default_crop = kind == "imagenet" or base.default_crop is not None
    if not has_default_crop or not recipe.resize or recipe.crop:
        return dataclasses.replace(recipe, default_crop=None)
    return dataclasses.replace(recipe, default_crop=max(recipe.resize * 7 // 8, 1))


def _statistics(options: Options, like: Recipe | None, metadata: PixelMetadata, recipe: Recipe) -> Statistics | None:
    """Those that someone has stated. For input that is normalised already, they only record how."""
    channels, is_normalized = recipe.channels, recipe.input_range == "normalized"
    given = None
    if options.mean is not None:
        given = statistics.given(options.mean, options.std, channels, recipe.value_range)
    elif options.normalize:
        given = statistics.named("imagenet" if options.normalize == "imagenet" else "unit", channels)
    elif like and like.mean is not None and (not is_normalized or like.input_range == "normalized" or metadata.mean):
        if like.channels != channels:
            raise OptionError(
                "--color differs from the --like pack's, so its statistics don't fit. Give --normalize too."
            )
        given = statistics_of(like)
    elif like and like.mean is None and not is_normalized:
        raise OptionError("The --like pack came normalised by statistics that nobody stated. Give --mean and --std.")
    own = (
        statistics.given(metadata.mean, metadata.std, channels, recipe.value_range and (0, 1))
        if metadata.mean and len(metadata.mean) == channels
        else None
    )
    if is_normalized and given and own and given != own:
        raise OptionError(
            f"The source is normalised already, with mean {own.mean} and std {own.std}. It can't take others."
        )
    return given or own
