"""Each role's channels and dtype are chosen from up to 64 samples, as a lone image's are, and all share their geometry.

- `--color`, `--dtype` and `--input-range` apply to every role, but a range above 255 leaves 8-bit ones alone. In a role
  that seemed gray, a colour image is a bad sample. `--store` holds the roles of 8-bit gray or RGB, and the others stay
  raw.
- All are read in 0..1, unless `--normalize` says otherwise. Beside depth alone, `image` has its usual default.
- Each role is 1 to 64 whole times the size of the smallest, and a sample that differs is bad. A larger image may have a
  few rows or columns over, fewer than its scale. Those are cut off its bottom and right, and counted.
- `--resize`, `--crop` and `--size` are in pixels of `image`, and must be whole pixels of the smallest role.
- All of a sample's images are turned as `image` is. Where their EXIF rotations differ and their sizes can't tell, pass
  `--exif apply` or `--boxes-on stored`.
- Depth is one raw channel of uint16, int16 or float32, in its own units. NaN, infinity and no-data become 0, which is a
  hole. A lone 65535 stops the run for `--nodata`, and a map of 8 bits or floats among ones of 16 is a bad sample.
- Two samples are duplicates if they share any one image, unless that is depth, or is blank and not the first.
"""

import contextlib
import dataclasses
import itertools
from collections.abc import Collection, Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from packtool.arrays import Array
from packtool.errors import BadImage, OptionError, SourceError, printable, some
from packtool.images import statistics
from packtool.images.bands import Bands
from packtool.pack import IMAGE, Manifest, Recipe
from packtool.pack.description import scale_in_words
from packtool.pack.field_types import FieldType
from packtool.pack.normalisation import with_statistics
from packtool.sources.splits import PixelMetadata, Sample
from packtool.write.convert import depth
from packtool.write.convert.bands import BandReading
from packtool.write.plan import recipes, role_readings
from packtool.write.plan.choices import Choices
from packtool.write.plan.role_readings import Outline

_MOST_DECODED_BYTES = 256 << 20


@dataclasses.dataclass(frozen=True)
class RoleFacts:
    """What a source says of its samples. `names` begin with image."""

    names: Sequence[str]
    depth: Collection[str]
    metadata: Mapping[str, PixelMetadata]
    detection: bool
    kinds: Mapping[str, FieldType]
    where: str
    settled: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)


def recipes_for(facts: RoleFacts, samples: Sequence[Sample], choices: Choices) -> dict[str, Recipe]:
    """From some samples. It settles each role's choices. Raises BadImage or SampleError if none will do."""
    if taken := [name for name in facts.names if name in samples[0].fields]:
        raise OptionError(f"{facts.where} has both a role and a field called {printable(taken[0])}. Rename the role.")
    if choices.options.fast_decode:
        raise OptionError("--fast-decode is for one image to a sample, and these have several. Leave it out.")
    if choices.like:
        _check_like(facts, choices.like)
    samples, outlines = _readable(samples, choices.options.max_pixels)
    sizes = [{name: each[name].size for name in facts.names} for each in outlines]
    grids, found = role_readings.grids_of(sizes), {}
    for name in facts.names:
        images, own = [each.images[name] for each in samples], [each[name] for each in outlines]
        try:
            found[name] = _recipe(name, facts, images, own, choices.of_role(name))
        except OptionError as error:
            raise OptionError(f"For the role {printable(name)}: {error}") from None
    if not choices.options.input_range:
        guessed = [name for name in found if not facts.metadata.get(name, PixelMetadata()).input_range]
        _check_same_units({name: found[name] for name in guessed if outlines[0][name].bits > 16}, facts.where)
    first = _on_the_grid(found[IMAGE], grids)
    found = _in_the_store({name: _scaled(each, first, grids[name]) for name, each in found.items()}, choices)
    if choices.like:
        _check_scales(found, choices.like, facts.where)
    return found


def _check_like(facts: RoleFacts, like: Manifest) -> None:
    for name in facts.names:
        if name not in like.all_roles or like.all_roles[name].recipe.depth != (name in facts.depth):
            raise OptionError(
                f"{facts.where} has the role {printable(name)}{', of depth' * (name in facts.depth)}, and the --like "
                f"pack has no such role among {some(list(like.all_roles))}."
            )


def _check_scales(found: Mapping[str, Recipe], like: Manifest, where: str) -> None:
    for name, recipe in found.items():
        own, other = Fraction(recipe.grid, found[IMAGE].grid), Fraction(*like.all_roles[name].scale)
        if own != other:
            raise SourceError(
                f"In {where}, {printable(name)} has {scale_in_words(own)} image, and in the --like pack it has "
                f"{scale_in_words(other)} image."
            )


def _check_same_units(of_floats: Mapping[str, Recipe], where: str) -> None:
    """A noisy copy of floats in 0..255 goes beyond that range, and would not be divided by 255 as the clean one is."""
    for (one, scaled), (other, kept) in itertools.permutations(of_floats.items(), 2):
        is_kept = (kept.value_range == (0, 1) or kept.input_range == "normalized") and not kept.depth
        if is_kept and scaled.input_range == "0-255" and not scaled.value_range and scaled.channels == kept.channels:
            raise SourceError(
                f"{where}: {printable(one)} seems to be in 0..255, and {printable(other)} has no such range, so they "
                "would get different units. To scale both, pass --input-range 0-255, or to keep both, --color all."
            )


def _readable(samples: Sequence[Sample], max_pixels: int) -> tuple[list[Sample], list[dict[str, Outline]]]:
    """The others are passed over: the conversion reports them."""
    readable, outlines, errors = [], [], []
    for sample in samples:
        try:
            outlines.append({name: role_readings.outline_of(each, max_pixels) for name, each in sample.images.items()})
            readable.append(sample)
        except BadImage as error:
            errors.append(error)
    if not readable:
        raise errors[0]
    return readable, outlines


def _recipe(name: str, facts: RoleFacts, images: list[bytes | Array], outlines: list[Outline], own: Choices) -> Recipe:
    """In the raw store, with the geometry of `image`."""
    metadata, kinds = facts.metadata.get(name, PixelMetadata()), facts.kinds if name == IMAGE else {}
    own.settle(facts.settled.get(name, {}))
    own.change(store=None, quality=None, subsampling=None)
    if name in facts.depth:
        return _of_depth(images, own, facts, kinds)
    if not own.like and not metadata.input_range:
        own.change(**role_readings.options_for(outlines, images, own.options))
    own.has_unit_default = len(facts.names) - len(facts.depth) > 1
    bands = _some_bands(images, reading, own.options.max_pixels) if (reading := own.band_reading) else []
    are_arrays = not any(isinstance(each, bytes) for each in images)
    arrays = [each for each in images if are_arrays and not isinstance(each, bytes) and np.isfinite(each).all()]
    color = None if own.like else "gray" if all(each.is_gray for each in outlines) else "rgb"
    recipe = own.recipe(facts.detection, metadata, arrays, bands, facts.where, kinds, color)
    is_stated = own.options.normalize or own.options.mean is not None or own.like or metadata.mean
    if own.has_unit_default and not is_stated and recipe.mean:
        return with_statistics(recipe, statistics.unit(recipe.channels))
    return recipe


def _of_depth(images: list[bytes | Array], own: Choices, facts: RoleFacts, kinds: Mapping[str, FieldType]) -> Recipe:
    own.change(color=None, dtype=None, input_range=None, normalize=None, mean=None, std=None, background=None)
    form, dtype = depth.form_and_dtype(_some_bands(images, own.depth_reading, own.options.max_pixels))
    dtype = np.result_type(dtype, own.like.recipe.dtype).name if own.like else dtype
    dtype = dtype if dtype.endswith("int16") else "float32"
    return dataclasses.replace(
        own.recipe(facts.detection, PixelMetadata(), [], [], facts.where, kinds),
        channels=1, dtype=dtype, normalized=dtype == "float32", mean=(0.0,), std=(1.0,), value_range=(0.0, 1.0),
        input_range=form, depth=True,
    )  # fmt: skip


def _some_bands(images: list[bytes | Array], reading: BandReading, max_pixels: int) -> list[Bands]:
    found = list[Bands]()
    for image in images[:-1]:
        with contextlib.suppress(BadImage):  # the conversion reports it
            found.append(reading.bands_of(image, max_pixels))
        if sum(each.values.nbytes for each in found) > _MOST_DECODED_BYTES:
            return found
    try:
        return [*found, reading.bands_of(images[-1], max_pixels)]
    except BadImage:
        if not found:
            raise
    return found


def _on_the_grid(first: Recipe, grids: Mapping[str, int]) -> Recipe:
    grid, smallest = grids[IMAGE], min(grids, key=grids.__getitem__)
    for flag, sides in {"--resize": [first.resize], "--crop": [first.crop], "--size": first.size or ()}.items():
        for side in (side for side in sides if side and side % grid):
            raise OptionError(
                f"{flag} must be a multiple of {grid}, such as {side + -side % grid}, and not {side}, since "
                f"{printable(smallest)} has {scale_in_words(Fraction(1, grid))} image."
            )
    return dataclasses.replace(first, grid=grid)


def _scaled(recipe: Recipe, first: Recipe, grid: int) -> Recipe:
    """With the first role's geometry, in its own pixels."""

    def scaled(side: int) -> int:
        return side // first.grid * grid

    return dataclasses.replace(
        recipe,
        grid=grid,
        resize=first.resize and scaled(first.resize),
        crop=first.crop and scaled(first.crop),
        size=first.size and (scaled(first.size[0]), scaled(first.size[1])),
        default_crop=first.default_crop and scaled(first.default_crop),
    )


def _in_the_store(found: dict[str, Recipe], choices: Choices) -> dict[str, Recipe]:
    """Those that it can hold."""
    options, store = choices.options, choices.options.store or "raw"
    held = {name: each for name, each in found.items() if each.is_8_bit_gray_or_rgb}
    if not held and store != "raw":
        raise OptionError(f"--store {store} holds 8-bit gray or RGB, and no role has those. Use --store raw.")
    return found | {
        name: recipes.in_store(each, store, options.quality, options.subsampling) for name, each in held.items()
    }
