"""A manifest in plain words."""

from packtool.errors import counted, printable
from packtool.machine import format_bytes
from packtool.pack.manifest import Manifest
from packtool.pack.place import Place
from packtool.pack.recipe import Recipe

Rows = list[tuple[str, str]]
_LISTED_SKIPS = 20


def table(rows: Rows) -> list[str]:
    return [f"  {heading:<11}{text}" for heading, text in rows]


def headline(folder: Place, manifest: Manifest) -> str:
    classes = counted(manifest.class_count, "class") if manifest.class_count else "no classes"
    size = format_bytes(sum(file.bytes for file in manifest.files()))
    labels = classes if "label" in manifest.fields else "no labels"
    return (
        f"{folder}: {counted(manifest.samples, 'sample')}, {labels}, {size} in "
        f"{counted(len(manifest.image.shards), 'shard')}"
    )


def steps(recipe: Recipe) -> str:
    """What conversion did to the pictures."""
    height, width = recipe.size or (0, 0)
    done = {
        "turned upright by their EXIF": recipe.exif == "apply",
        f"laid on the colour {recipe.background}": recipe.background,
        f"short side resized to {recipe.resize} ({recipe.interpolation})": recipe.resize,
        (
            f"{'stretched' if recipe.fit == 'stretch' else 'fitted and padded'} to {height} high and {width} wide "
            f"({recipe.interpolation})"
        ): recipe.size,
        f"cut to the centre {recipe.crop} x {recipe.crop}": recipe.crop,
        f"compressed as JPEG of quality {recipe.quality}": recipe.quality,
    }
    return ", ".join(step for step, happened in done.items() if happened) or "kept at their own size"


def normalisation(recipe: Recipe) -> str:
    mean, std = (", ".join(f"{value:g}" for value in values or ()) for values in (recipe.mean, recipe.std))
    figures = f"mean {mean}; std {std}" if recipe.mean else "by statistics that it does not state"
    if recipe.input_range == "normalized":
        return (
            f"The source was normalised already ({figures}), and its values are kept: do not divide or "
            "normalise them again."
        )
    when = "when the pack was converted" if recipe.normalized else "by the Reader"
    if recipe.input_range == "0-1":
        done = "kept in 0..1" if recipe.statistics.is_unit else f"normalised {when} ({figures})"
        return (
            f"The source was in 0..1 already, so it is not divided by 255 a second time. It is {done}: do "
            "not do it again."
        )
    if recipe.statistics.is_unit:
        return f"The pixels are divided by 255 {when}, into 0..1, with no mean or std: do not do it again."
    return f"The pixels are divided by 255 and normalised {when}: do not do it again ({figures})."


def findings(manifest: Manifest) -> Rows:
    """The kinds of image that the source held, and what was skipped."""
    rows = []
    if manifest.counts:
        kinds = sorted(manifest.counts.items(), key=lambda item: -item[1])
        rows.append(("source", ", ".join(f"{count:,} {printable(kind)}" for kind, count in kinds)))
    if manifest.skipped:
        rows.append(("skipped", f"{len(manifest.skipped):,}"))
        rows += [("", f"{printable(each.name)}: {printable(each.reason)}") for each in manifest.skipped[:_LISTED_SKIPS]]
        if len(manifest.skipped) > _LISTED_SKIPS:
            rows.append(
                ("", f"and {len(manifest.skipped) - _LISTED_SKIPS:,} more, which packtool inspect --json lists")
            )
    return rows


def reader_line(folder: Place, manifest: Manifest) -> str:
    """A line of Python that reads this pack."""
    names = ["images", *["boxes"] * manifest.detection, *["labels"] * ("label" in manifest.fields)]
    is_mixed = manifest.image.size is None and manifest.recipe.default_crop is None
    crop = (
        ""
        if not is_mixed
        else ", crop=None"
        if manifest.detection
        else f", crop={min(manifest.recipe.resize or 224, 224)}"
    )
    path = repr(str(folder) if folder.is_remote else folder.path)
    path = f'"{path[1:-1]}"' if '"' not in path else path
    batch_size = 8 if manifest.detection else 256
    return (
        f"for {', '.join(names)}{',' * (len(names) == 1)} in packtool.Reader({path}, "
        f"batch_size={batch_size}{crop}): ..."
    )
