"""Warnings about what a conversion did to its samples, from the counts of their traits."""

from collections.abc import Mapping

from packtool.amounts import counted
from packtool.errors import SourceError, printable, some, warn
from packtool.images import traits
from packtool.images.tiff import BANDS_REMEDY
from packtool.images.traits import inflected
from packtool.pack import Manifest, Recipe
from packtool.pack.description import source_range
from packtool.pack.field_types import BOXES_FIELD, how_to_state
from packtool.pack.pack import value_count
from packtool.pack.usual_fields import is_segmentation
from packtool.storage.place import Place
from packtool.stores import store_named
from packtool.write.options import Options

_LOW_PSNR = 32  # dB. Sets of photographs are about 10 above it
_LOSSES = {
    traits.LOST_PAGES: "If they are samples, save each as a file of its own. They may be bands too. " + BANDS_REMEDY,
    traits.LOST_BANDS: "For transparency, choose what shows through with --background. " + BANDS_REMEDY,
    traits.EMPTY_BOXES: "Their objects are gone with them. Check those boxes in the source",
}
_LOSSES_OF_BANDS = {traits.LOST_PAGES: "Only a TIFF's pages of one size and type are bands. Save the others as files"}


def of_pack(folder: Place, manifest: Manifest, options: Options) -> None:
    of_samples(str(folder), manifest.samples, manifest.counts, manifest.recipe, options, source_range(manifest))
    if (cropped := manifest.counts.get(traits.CROPPED_BOXES, 0)) > _box_count(manifest):
        warn(
            f"{folder}: the crop cut away {counted(cropped, 'box')}, which is most of them. "
            "Use --resize or --size alone."
        )
    if manifest.detection and not _box_count(manifest) and "test" not in manifest.origin.split:
        warn(f"{folder} is a detection pack without any box. If its labels are of whole images, put them in a table.")
    if is_segmentation(manifest):
        _of_masks(folder, manifest, options)
    if manifest.psnr and manifest.psnr[0] < _LOW_PSNR:
        warn(
            f"{folder}: the {manifest.recipe.store} store changes these images visibly, to a PSNR of "
            f"{manifest.psnr[0]:.1f} dB. It suits photographs. To keep the pixels exact, use --store raw."
        )
    if manifest.skipped and options.quiet:
        warn(
            f"{folder}: {len(manifest.skipped):,} skipped ({some([each.name for each in manifest.skipped])}). packtool "
            "inspect says why."
        )


def _of_masks(folder: Place, manifest: Manifest, options: Options) -> None:
    ignore_index = manifest.recipe.ignore_index or 0
    top_id = manifest.class_count - 1
    if top_id in (255, 65535) and top_id != ignore_index and options.mask_values is None and not manifest.classes:
        warn(
            f"{folder}: its masks have the value {top_id}, which is taken as a class. If it means unlabelled, pass "
            f"--ignore-index {top_id}. If it is a class, pass --mask-values ids."
        )
    elif options.ignore_index is None and not options.like and 0 < ignore_index < manifest.class_count:
        warn(
            f"{folder}: its masks have ids up to {top_id:,}, so {ignore_index} may be a class, and "
            "it is also the value of padding. To keep them apart, pass --ignore-index -1."
        )


def of_samples(
    where: str, samples: int, counts: Mapping[str, int], recipe: Recipe, options: Options, input_range: str
) -> None:
    if traits.ROTATED in counts and recipe.exif == "ignore":
        warn(
            f"{where}: {counted(counts[traits.ROTATED], 'image')} with an EXIF rotation, "
            "stored unturned as torchvision reads them. To turn them upright, pass --exif apply."
        )
    if traits.GUESSED_UPRIGHT in counts:
        warn(
            f"{where}: for {counted(counts[traits.GUESSED_UPRIGHT], 'image')} with an EXIF rotation, "
            "the labels are taken as drawn on the upright picture. "
            "Look at packtool inspect --preview, and pass --boxes-on to settle it."
        )
    dark = {bits: counts[name] for bits, name in traits.DARK.items() if name in counts}
    if 2 * sum(dark.values()) > counts.get(traits.SIXTEEN_BIT, samples):
        white = (1 << max(dark)) - 1
        warn(
            f"{where}: {counted(sum(dark.values()), '16-bit image')} with no value above {white}, stored as if 65535 "
            f"were white, so nearly black. If {white} is white, pass --input-range 0-{white}. To keep every level, "
            "pass --dtype uint16."
        )
    if traits.ROUNDED in counts and not options.dtype and options.keeps_bands:
        warn(
            f"{where}: {counted(counts[traits.ROUNDED], 'image')} rounded to 8 bits, like the first ones. To keep "
            "every level, pass --dtype uint16."
        )
    elif traits.ROUNDED in counts and not options.dtype and store_named(recipe.store).is_plain:
        warn(
            f"{where}: {counted(counts[traits.ROUNDED], 'image')} of the range "
            f"{input_range} rounded to 256 levels. To keep their values, "
            "pass --dtype float32, or for whole numbers --dtype uint16."
        )
    _of_bands(where, counts, input_range)
    for name in (key.removeprefix(traits.NOT_MOVED) for key in counts if key.startswith(traits.NOT_MOVED)):
        warn(
            f"{where}: in {counted(counts[traits.NOT_MOVED + name], 'sample')}, the field {printable(name)} was not "
            f"resized or cropped with its image. A mask must have its image's size. {how_to_state(name)}"
        )
    if traits.ODD_MASK_IDS in counts:
        warn(
            f"{where}: {counted(counts[traits.ODD_MASK_IDS], 'sample')} with a mask value that is negative or "
            "beyond the classes, kept as it is. If it means unlabelled, pass it as ignore_index=."
        )
    if 0 < counts.get(traits.UNLABELLED, 0) < samples:
        warn(
            f"{where}: {counted(counts[traits.UNLABELLED], 'sample')} without a label, stored with the label -1. "
            "A loss needs ignore_index=-1 for those, or leave them out with the Reader's indices=."
        )
    if names := [key.removeprefix(traits.NUMBER_AS_TEXT) for key in counts if key.startswith(traits.NUMBER_AS_TEXT)]:
        warn(f"{where}: the numbers in {some(names)} are kept as text, since the first records have no value there.")
    if keys := [key.removeprefix(traits.LOST_VALUES) for key in counts if key.startswith(traits.LOST_VALUES)]:
        warn(f"{where}: left out {some(keys)}, which the first records lack. To keep one, name it in --columns.")
    for name, remedy in (_LOSSES | _LOSSES_OF_BANDS if options.color == "all" else _LOSSES).items():
        if name in counts:
            kind = inflected(counts[name], name.removeprefix(traits.LEFT_OUT))
            warn(f"{where}: left out {counts[name]:,} {kind}. {remedy}.")


def _of_bands(where: str, counts: Mapping[str, int], input_range: str) -> None:
    if traits.CLIPPED in counts:
        warn(
            f"{where}: {counted(counts[traits.CLIPPED], 'image')} with values outside {input_range}, which became 0 or "
            "255. To keep them, widen --input-range, or leave out --dtype uint8."
        )
    if traits.WIDENED in counts:
        warn(
            f"{where}: {counted(counts[traits.WIDENED], '8-bit image')} scaled up, so that 255 is the pack's white. "
            "To keep their numbers as they are, pass --input-range 0-255."
        )
    for value, name in traits.UNDECLARED_NO_DATA.items():
        if name in counts:
            warn(
                f"{where}: {counted(counts[name], 'image')} with the value {value}, which counts in the statistics. If "
                f"it stands for no data, pass --nodata {value}, and otherwise --nodata none."
            )


def _box_count(manifest: Manifest) -> int:
    boxes = manifest.fields.get(BOXES_FIELD)
    return value_count(boxes.values, boxes.dtype) // 4 if boxes and manifest.detection else 0


def require_boxes(source: Place, manifest: Manifest) -> None:
    """A detection set of which every box is lost is no detection set."""
    if (empty := manifest.counts.get(traits.EMPTY_BOXES)) and not _box_count(manifest):
        raise SourceError(
            f"{source}: no box is left, since {counted(empty, 'box')} had no area inside the image. Check that the "
            "labels are these images', and in their layout's units."
        )
