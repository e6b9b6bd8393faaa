"""Checks of what decoding and placing did to the samples, from the counts of their traits. They know no format.

`of_samples` runs on a few samples before the work, and `of_pack` on all of them before a manifest is published.
"""

from collections.abc import Collection, Mapping

from packtool.amounts import counted
from packtool.errors import SourceError, printable, some, warn
from packtool.images import traits
from packtool.pack import IMAGE, Manifest, Recipe
from packtool.pack.description import source_range
from packtool.pack.field_types import BOXES_FIELD, IGNORE_INDEX, how_to_state
from packtool.pack.pack import value_count
from packtool.pack.roles import as_role, counts_of
from packtool.pack.usual_fields import is_segmentation
from packtool.sources.report import Choices, Report
from packtool.sources.vocabulary import is_called_train, is_unscored
from packtool.storage.place import Place
from packtool.stores import store_named
from packtool.write.options import Options

_LOW_PSNR = 32  # dB. Sets of photographs are about 10 above it
_AS_PIXELS = "Its boxes are all under a pixel in size, so their numbers seem to be in 0..1."
_UNITS: Choices = {"If they are": ["--box-units", "fraction"], "If they are pixels": ["--box-units", "pixels"]}


def dark_bits(counts: Mapping[str, int], samples: int) -> int:
    """The bits that hold the brightest value, if most 16-bit images use only the low ones, and otherwise 0."""
    dark = {bits: counts[name] for bits, name in traits.DARK.items() if name in counts}
    return max(dark) if 2 * sum(dark.values()) > max(counts.get(traits.SIXTEEN_BIT, samples), samples // 10) else 0


def of_samples(
    samples: int, counts: Mapping[str, int], roles: Collection[str], options: Options, report: Report
) -> None:
    """Whether decoding lost most of what the files held, or a field was stored where it does not belong."""
    for name in (IMAGE, *roles):
        _of_one_role(samples, counts_of(counts, name, roles), options, report)


def _of_one_role(samples: int, counts: Mapping[str, int], options: Options, report: Report) -> None:
    def are_most(trait: str) -> bool:
        return 2 * counts.get(trait, 0) > samples

    is_rescaled = options.normalize == "measured" and str(options.dtype).startswith("float")
    if (bits := dark_bits(counts, samples)) and not is_rescaled:
        white = (1 << bits) - 1
        are_alike = counts.get(traits.SIXTEEN_BIT, samples) == samples
        may_be_whole = are_alike and options.store in (None, "raw") and not options.dtype
        choices = {"To keep every level": ["--dtype", "uint16"]} if may_be_whole else {}
        choices[f"If {white} is white"] = ["--input-range", f"0-{white}"]
        report.doubt(
            f"Its 16-bit images have no value above {white}. With 65535 as white, they would be nearly black.", choices
        )
    if (
        traits.WIDENED in counts
        and "pixels" in report.readings
        and options.dtype == "uint16"
        and not options.input_range
    ):
        report.doubt(
            "Its 16-bit images use only their low bits, and others have 8 bits, which would be far brighter.",
            {"To keep every image's numbers as they are": ["--dtype", "uint16", "--input-range", "0-255"]},
        )
    if are_most(traits.ZERO_AND_ONE):
        choices = {"If 1 is white": ["--input-range", "0-1"], "If 255 is": ["--input-range", "0-255"]}
        report.doubt("Its images have no values but 0 and 1, so they would be black.", choices)
    if 20 * sum(counts.get(each, 0) for each in traits.INK.values()) > samples:
        choices = {f"To draw them on {colour}": ["--background", colour] for colour in traits.INK}
        report.doubt("Some of its pictures are all in their alpha channel, so they would be blank.", choices)
    if (are_most(traits.MORE_PAGES) or are_most(traits.LOST_BANDS)) and not options.color:
        what = "pages or frames" if are_most(traits.MORE_PAGES) else "bands"
        choices = {"To keep them as bands": ["--color", "all"], "For the first picture alone": ["--color", "rgb"]}
        report.doubt(f"Its images have further {what}, which would be left out.", choices)
    for value in (value for value, name in traits.UNDECLARED_NO_DATA.items() if name in counts):
        choices = {"If it stands for no data": ["--nodata", str(value)], "If it is a measurement": ["--nodata", "none"]}
        report.doubt(f"Some images have the value {value}, which would count in the statistics.", choices)
    if traits.LONE_TOP_DEPTH in counts:
        choices = {"If it marks a hole": ["--nodata", "65535"], "If it is a measurement": ["--nodata", "none"]}
        report.doubt("Some depth maps have the value 65535, far beyond all their others.", choices)
    if are_most(traits.TINY_BOXES) and not options.box_units:
        report.doubt(_AS_PIXELS, _UNITS)
    for name in (key.removeprefix(traits.NOT_MOVED) for key in counts if key.startswith(traits.NOT_MOVED)):
        cause = (
            f"The field {printable(name)} would not be resized or cropped with its image. A mask must have its image's "
            "size."
        )
        report.doubt(f"{cause} {how_to_state(name)}", {})
    if traits.ODD_MASK_IDS in counts:
        cause = (
            "A mask has a value that is negative or beyond the classes. If it means unlabelled, pass it as "
            "ignore_index=."
        )
        report.doubt(f"{cause} {how_to_state('mask')}", {})


def of_pack(folder: Place, manifest: Manifest, options: Options, report: Report) -> None:
    counts, split, boxes = manifest.counts, manifest.origin.split, _box_count(manifest)
    of_samples(manifest.samples, counts, manifest.roles, options, report)
    for name in manifest.all_roles:
        _of_pixels(folder, as_role(manifest, name), name if manifest.roles else "", options, report)
    if 0 < boxes <= 1.1 * counts.get(traits.TINY_BOXES, 0) and not options.box_units:
        report.doubt(_AS_PIXELS, _UNITS)
    if (empty := counts.get(traits.EMPTY_BOXES, 0)) > boxes + counts.get(traits.CROPPED_BOXES, 0):
        cause = (
            f"{counted(empty, 'box')} had no area inside the image. Check that the labels are these images', and in "
            "their layout's units."
        )
        if not boxes and not is_unscored(split):
            raise SourceError(f"{report.source}: no box is left, since {cause}")
        report.doubt(f"Most boxes would be lost, since {cause}")
    if (cropped := counts.get(traits.CROPPED_BOXES, 0)) > boxes:
        report.note(
            f"The crop cut away {counted(cropped, 'box')}, which is most of them. Use --resize or --size alone."
        )
    elif (
        manifest.detection
        and not boxes
        and (is_called_train(split) or not (split or report.stated_split))
        and not options.append
        and report.listings
    ):
        report.doubt(
            f"{folder} would be a detection pack without any box. If its labels are of whole images, put them in a "
            "table."
        )
    if is_segmentation(manifest):
        _of_masks(manifest, options, report)
    if manifest.skipped and options.quiet:  # so that there is no summary to list them
        warn(
            f"{folder}: {len(manifest.skipped):,} skipped ({some([each.name for each in manifest.skipped])}). packtool "
            "inspect says why."
        )


def _of_pixels(folder: Place, manifest: Manifest, role: str, options: Options, report: Report) -> None:
    """Of one role, which is named if there are several."""
    where = ", ".join(printable(each) for each in (manifest.origin.split, role) if each)
    for text in notes_on(manifest.samples, manifest.counts, manifest.recipe, options, source_range(manifest)):
        report.note(f"{where}: {text}" if where else text)
    if manifest.psnr and manifest.psnr[0] < _LOW_PSNR:
        warn(
            f"{folder}{f', {printable(role)}' if role else ''}: the {manifest.recipe.store} store changes these images "
            f"visibly, to a PSNR of {manifest.psnr[0]:.1f} dB. It suits photographs. To keep the pixels exact, use "
            "--store raw."
        )


def _of_masks(manifest: Manifest, options: Options, report: Report) -> None:
    ignore_index, top_id = manifest.recipe.ignore_index or 0, manifest.class_count - 1
    if top_id in (255, 65535) and top_id != ignore_index and options.mask_values is None and not manifest.classes:
        choices = {
            "If it means unlabelled": ["--ignore-index", str(top_id)],
            "If it is a class": ["--mask-values", "ids"],
        }
        report.doubt(f"Its masks have the value {top_id}, which would be a class.", choices)
    elif options.ignore_index is None and not options.like and 0 < ignore_index < manifest.class_count:
        choices = {
            "To keep them apart": ["--ignore-index", "-1"],
            f"If {IGNORE_INDEX} is no class": ["--ignore-index", str(IGNORE_INDEX)],
        }
        report.doubt(
            f"Its masks have ids up to {top_id:,}, so {ignore_index} may be a class, and it is also the value of "
            "padding.",
            choices,
        )


def notes_on(samples: int, counts: Mapping[str, int], recipe: Recipe, options: Options, input_range: str) -> list[str]:
    """What a user may want otherwise, each with its flag."""
    to_keep = (
        "pass --dtype uint16" if options.keeps_bands else "pass --dtype float32, or for whole numbers --dtype uint16"
    )
    texts = {
        traits.ROTATED: recipe.exif == "ignore"
        and "with an EXIF rotation, stored unturned as torchvision reads them. To turn them upright, pass --exif apply",
        traits.GUESSED_UPRIGHT: "with an EXIF rotation, whose labels are taken as drawn on the upright picture, as "
        "labelling tools show it. If they were not, pass --boxes-on stored",
        traits.TURNED_TO_FIT: "with another EXIF rotation than the first image, lined up with it by their sizes, or "
        f"else as they are {'stored' if options.boxes_on == 'stored' else 'shown upright'}",
        traits.EXCESS: f"cut by up to {counted(recipe.grid - 1, 'pixel')} at the bottom and the right, to exactly "
        f"{recipe.grid} times the smallest image",
        traits.HOLES: "with NaN, infinity or no-data values, which are stored as holes, of the value 0",
        traits.ROUNDED: not options.dtype
        and store_named(recipe.store).is_plain
        and f"of the range {input_range} rounded to 256 levels. To keep their values, {to_keep}",
        traits.CLIPPED: f"with values outside {input_range}, which became 0 or 255. To keep them, widen --input-range, "
        "or leave out --dtype uint8",
        traits.WIDENED: "of 8 bits scaled up, so that 255 is the pack's white. To keep their numbers as they are, pass "
        f"--dtype {recipe.dtype} --input-range 0-255",
        traits.RESIZED_MASK: "with a mask of another size and the same aspect, which was resized by nearest neighbour",
        traits.MORE_PAGES: "with further pages or frames. A TIFF's pages of one size are bands with --color all",
        traits.LOST_PAGES: options.color == "all"
        and "of another size or type than a TIFF's first page, which are no bands",
        traits.UNLABELLED: counts.get(traits.UNLABELLED, 0) < samples
        and "without a label, stored with the label -1. A loss needs ignore_index=-1 for those, or leave them out with "
        "the Reader's indices=",
    }
    notes = [f"{counted(counts[trait], 'image')} {text}." for trait, text in texts.items() if text and trait in counts]
    if names := [key.removeprefix(traits.NUMBER_AS_TEXT) for key in counts if key.startswith(traits.NUMBER_AS_TEXT)]:
        notes.append(f"The numbers in {some(names)} are kept as text, since the first records have no value there.")
    if keys := [key.removeprefix(traits.LOST_VALUES) for key in counts if key.startswith(traits.LOST_VALUES)]:
        notes.append(f"{some(keys)} is left out, since the first records lack it. To keep one, name it in --columns.")
    return notes


def _box_count(manifest: Manifest) -> int:
    boxes = manifest.fields.get(BOXES_FIELD)
    return value_count(boxes.values, boxes.dtype) // 4 if boxes and manifest.detection else 0
