"""A manifest in plain words."""

import json
import keyword
import re
from collections.abc import Mapping
from fractions import Fraction

from packtool.amounts import counted, format_bytes
from packtool.errors import printable
from packtool.images import traits
from packtool.images.traits import inflected
from packtool.kernel.canvas import Size
from packtool.pack import IMAGE, LONE_SPLIT, Manifest, Recipe, Role
from packtool.pack.manifest import NAMED_RANGES
from packtool.pack.normalisation import statistics_of
from packtool.pack.roles import as_role
from packtool.pack.usual_fields import fields_with_shapes, is_segmentation
from packtool.storage.place import Place
from packtool.stores import store_named

Rows = list[tuple[str, str]]
_LISTED_SKIPS, _LISTED_BANDS = 20, 16
_HELD_OUT = re.compile(r"(?i)(?:val|valid|validation|test|testing|eval|dev|holdout|t10k)(?:set)?(?![a-z])")


def table(rows: Rows) -> list[str]:
    return [f"  {heading:<11}{text}" for heading, text in rows]


def headline(folder: Place, manifest: Manifest) -> str:
    classes = counted(manifest.class_count, "class") if manifest.class_count else "no classes"
    size = format_bytes(sum(file.bytes for file in manifest.files()))
    labels = classes if "label" in manifest.fields or is_segmentation(manifest) else "no labels"
    return (
        f"{folder}: {counted(manifest.samples, 'sample')}, {labels}, {size} in "
        f"{counted(len(manifest.image.shards), 'shard')}"
    )


def steps(recipe: Recipe) -> str:
    """What conversion did to the pictures."""
    (height, width), store = recipe.size or (0, 0), store_named(recipe.store)
    resized = "shrunk to at most" if recipe.shrink_only else "resized to"
    done = {
        "large JPEGs decoded at a reduced scale": recipe.fast_decode,
        "turned upright by their EXIF": recipe.exif == "apply",
        f"laid on the colour {recipe.background}": recipe.background,
        f"short side {resized} {recipe.resize} ({recipe.interpolation})": recipe.resize,
        (
            f"{'stretched' if recipe.fit == 'stretch' else 'fitted and padded'} to {height} high and {width} wide "
            f"({recipe.interpolation})"
        ): recipe.size,
        f"cut to the centre {recipe.crop} x {recipe.crop}": recipe.crop,
        store.description.format(recipe=recipe): store.description,
        "with chroma at full size (4:4:4)": recipe.subsampling,
    }
    return ", ".join(step for step, happened in done.items() if happened) or "kept at their own size"


def reader_size(recipe: Recipe, stored: Size | None) -> tuple[str, str]:
    """The row that says what the Reader gives by default. `stored` is the images' one size, if they have one."""
    if crop := recipe.default_crop:
        return "reader", f"gives {crop} x {crop}, the centre of each image, unless crop= says otherwise"
    if stored:
        return "reader", f"gives {stored[0]} x {stored[1]} (height x width), the whole stored image"
    return "reader", "needs crop= or a step that resizes, since the images differ in size"


def channels(recipe: Recipe) -> str:
    return "depth" if recipe.depth else {1: "gray", 3: "RGB"}.get(recipe.channels, f"{recipe.channels} bands")


def scale_in_words(scale: Fraction) -> str:
    """It goes before the name of the other role."""
    return "the size of" if scale == 1 else f"{scale}{' times' if scale > 1 else ' of'} the size of"


def role_rows(roles: Mapping[str, Role]) -> Rows:
    """For a pack whose samples have several images. `roles` begin with the first."""
    rows, has_a_store = [], any(role.recipe.store != "raw" for role in roles.values())
    for name, role in roles.items() if len(roles) > 1 else ():
        words = [channels(role.recipe), role.recipe.dtype]
        words += [] if name == IMAGE else [f"{scale_in_words(Fraction(*role.scale))} image"]
        if has_a_store:
            words.append("stays raw" if role.recipe.store == "raw" else f"in the {role.recipe.store} store")
        rows.append(("roles" if name == IMAGE else "", f"{printable(name)}: {', '.join(words)}"))
    return rows


def short_name(name: str) -> str:
    """The first of a class's synonyms, as in "car, auto, automobile"."""
    return name.partition(", ")[0][:30]


def value_rows(manifest: Manifest) -> Rows:
    """For a pack of 16-bit or float bands: the range that counts as 0..1, and what marks a missing value."""
    recipe = manifest.recipe
    if not recipe.value_range or recipe.depth:
        return []
    low, high = recipe.value_range
    span = "in their own units" if (low, high) == (0, 1) else f"{low:g} to {high:g} counts as 0 to 1"
    nodata = "no no-data value" if recipe.nodata is None else f"the no-data value is {recipe.nodata}"
    return [("values", f"{span}; {'missing values are stored as 0' if recipe.normalized else nodata}")]


def class_names(manifest: Manifest) -> list[str]:
    return list(manifest.classes or map(str, range(manifest.class_count)))


def source_range(manifest: Manifest) -> str:
    """What black and white were in the source."""
    return manifest.origin.options.get("input_range", manifest.recipe.input_range)


def normalisation(manifest: Manifest) -> str:
    """Where a sample has several images, it has a line for each way in which they are treated."""
    if not manifest.roles:
        return _normalisation(manifest)
    names: dict[str, list[str]] = {}
    for name in manifest.all_roles:
        names.setdefault(_normalisation(as_role(manifest, name)), []).append(printable(name))
    return "\n".join(f"{', '.join(roles)}: {text}" for text, roles in names.items())


def _normalisation(manifest: Manifest) -> str:
    recipe = manifest.recipe
    if recipe.depth:
        return "The depth stays in its own units, and is not normalised. A hole is 0."
    mean, std = (", ".join(f"{value:g}" for value in values or ()) for values in (recipe.mean, recipe.std))
    figures = f"mean {mean}; std {std}" if recipe.mean else "by statistics that it does not state"
    if recipe.mean and recipe.channels > _LISTED_BANDS:
        figures = "by a mean and std for each band, which packtool inspect --json lists"
    if recipe.input_range == "normalized":
        return (
            f"The source was normalised already ({figures}), and its values are kept: do not divide or "
            "normalise them again."
        )
    when = "when the pack was converted" if recipe.normalized else "by the Reader"
    if recipe.value_range:
        low, high = recipe.value_range
        scaled = "" if (low, high) == (0, 1) else f" scaled from {low:g}..{high:g} to 0..1 and"
        empty = "" if recipe.nodata is None else f" The no-data value {recipe.nodata} becomes 0."
        return f"The values are{scaled} normalised {when}: do not do it again ({figures}).{empty}"
    if source_range(manifest) not in NAMED_RANGES:
        done = "" if statistics_of(recipe).is_unit else f", and normalised {when} ({figures})"
        return f"The source's range {printable(source_range(manifest))} is scaled to 0..1{done}: do not do it again."
    if recipe.input_range == "0-1":
        done = "kept in 0..1" if statistics_of(recipe).is_unit else f"normalised {when} ({figures})"
        return (
            f"The source was in 0..1 already, so it is not divided by 255 a second time. It is {done}: do "
            "not do it again."
        )
    if statistics_of(recipe).is_unit:
        return f"The pixels are divided by 255 {when}, into 0..1, with no mean or std: do not do it again."
    return f"The pixels are divided by 255 and normalised {when}: do not do it again ({figures})."


def _marked(counts: Mapping[str, int], mark: str) -> dict[str, int]:
    return {inflected(count, key.removeprefix(mark)): count for key, count in counts.items() if key.startswith(mark)}


def left_out_of_source(counts: Mapping[str, int]) -> dict[str, int]:
    return _marked(counts, traits.LEFT_OUT_OF_SOURCE)


def left_out_of_samples(counts: Mapping[str, int], recipe: Recipe) -> dict[str, int]:
    found = _marked(counts, traits.LEFT_OUT)
    for key in (key for key in counts if key.partition(" [")[0] == traits.ALPHA and not recipe.background):
        if traits.LOST_BANDS + (role := key.removeprefix(traits.ALPHA)) not in counts:
            found[inflected(counts[key], "alpha band(s)") + role] = counts[key]
    return found


def left_out_rows(left_out: Mapping[str, int]) -> Rows:
    kinds = sorted(left_out.items())
    return [("" if at else "left out", f"{count:,} {printable(kind)}") for at, (kind, count) in enumerate(kinds)]


def image_kinds(counts: Mapping[str, int]) -> dict[str, int]:
    return {
        key: count for key, count in counts.items() if not key.startswith((traits.LEFT_OUT, traits.LEFT_OUT_OF_SOURCE))
    }


def findings(manifest: Manifest, with_source: bool = True) -> Rows:
    """What the store lost, the kinds of image that the source held, what was left out, and what was skipped."""
    rows = []
    for name, role in manifest.all_roles.items():
        if role.psnr:
            figures = "{:.1f} dB on average, and {:.1f} dB in the worst image".format(*role.psnr)
            rows.append(("PSNR", f"{printable(name)}: {figures}" if manifest.roles else figures))
    if kinds := sorted(image_kinds(manifest.counts).items(), key=lambda item: -item[1]):
        rows.append(("source", ", ".join(f"{count:,} {printable(inflected(count, kind))}" for kind, count in kinds)))
    of_source = left_out_of_source(manifest.counts) if with_source else {}
    rows += left_out_rows(of_source | left_out_of_samples(manifest.counts, manifest.recipe))
    if manifest.skipped:
        rows.append(("skipped", f"{len(manifest.skipped):,}"))
        rows += [("", f"{printable(each.name)}: {printable(each.reason)}") for each in manifest.skipped[:_LISTED_SKIPS]]
        if len(manifest.skipped) > _LISTED_SKIPS:
            rows.append(
                ("", f"and {len(manifest.skipped) - _LISTED_SKIPS:,} more, which packtool inspect --json lists")
            )
    return rows


def _crop_argument(manifest: Manifest, is_for_training: bool) -> str:
    """Images that differ in size need one."""
    recipe, side = manifest.recipe, min(manifest.recipe.resize or 224, 224)
    if manifest.image.size or recipe.default_crop:
        return ""
    if manifest.detection or is_segmentation(manifest) or (manifest.roles and not is_for_training):
        return ", crop=None"
    if manifest.roles:  # so that the largest role's patch is of a usual size
        largest = max(role.recipe.grid for role in manifest.all_roles.values())
        return f", crop=packtool.RandomCrop({max(min(side // recipe.grid, 192 // largest), 1) * recipe.grid})"
    if recipe.shrink_only:  # a crop alone would show each image at another scale
        return f", augment=[packtool.augment.Resize({side * 8 // 7}), packtool.augment.CenterCrop({side})]"
    return f", crop={side}"


def _is_for_training(folder: Place, manifest: Manifest) -> bool:
    """Any pack may be, unless it is named as a split that is held out."""
    split = manifest.origin.split or manifest.origin.options.get(LONE_SPLIT) or folder.name
    return not _HELD_OUT.match(split)


def reader_line(folder: Place, manifest: Manifest) -> str:
    """A line of Python that reads this pack."""
    is_given = {"images": True, "boxes": manifest.detection, "labels": "label" in manifest.fields}
    is_given["masks"] = is_segmentation(manifest)
    names = [name for name in is_given if is_given[name]]
    names[1:1] = [name if name.isidentifier() and not keyword.iskeyword(name) else "_" for name in manifest.roles]
    crop, fields = _crop_argument(manifest, _is_for_training(folder, manifest)), ""
    if listed := fields_with_shapes(manifest):
        names, fields = names + listed[len(names) :], f", fields={json.dumps(listed)}"
    path = repr(str(folder) if folder.is_remote else folder.path)
    path = f'"{path[1:-1]}"' if '"' not in path else path
    shuffle = ", shuffle=True" if _is_for_training(folder, manifest) else ""
    batch_size = 8 if manifest.detection or is_given["masks"] or manifest.roles else 256
    return (
        f"for {', '.join(names)}{',' if len(names) == 1 else ''} in packtool.Reader({path}, "
        f"batch_size={batch_size}{shuffle}{crop}{fields}): ..."
    )
