"""From a folder to a segmentation set's splits."""

import collections
import itertools
import posixpath

import numpy as np

from packtool.errors import SourceError, printable, some
from packtool.pack.field_types import MASK_RUNS
from packtool.sources import unpacking, vocabulary
from packtool.sources.files import patterns
from packtool.sources.files.listing import Files
from packtool.sources.format import Format, Listing, Sign
from packtool.sources.formats.segmentation import class_tables, locating, run_lengths, semantic_yaml
from packtool.sources.formats.segmentation.deciding import Decision
from packtool.sources.formats.segmentation.locating import Located
from packtool.sources.formats.segmentation.recognise import a_mask_among
from packtool.sources.formats.segmentation.source import ImagesWithMasks, MaskReader
from packtool.sources.formats.segmentation.splitting import split_names
from packtool.sources.layout import figures, pairing
from packtool.sources.options import SourceOptions, refuse_options
from packtool.sources.report import Report
from packtool.sources.splits import Fault, Indexed, Splits, with_faults
from packtool.sources.vocabulary import IMAGE_EXTENSIONS
from packtool.storage.paths import place_of
from packtool.storage.place import Place
from packtool.storage.system import with_slashes

_NAME_THEM = "Name the masks with --masks: their folder, or a quoted pattern such as '*_gt.png'."
_OTHER_MASKS = "mask(s) of another kind"


def splits(place: Place, options: SourceOptions, report: Report) -> Splits:
    if not place.is_dir():
        place.stat()
        raise SourceError(
            f"{place} is a file. A segmentation set is a folder of images and masks, or an archive of one."
        )
    files = report.add_listing(Files(place, options))
    if not len(files.names):
        raise SourceError(f"{place} holds no image: no file ends in {', '.join(IMAGE_EXTENSIONS[:3])} or the like.")
    if tables := _tables_of_runs(files, options):
        return run_lengths.splits(tables, files, report)
    refuse_options(options, ("split_column",), "a table of run lengths")
    mask_files, located = _masks(files, options, report)
    images = _images(files, [*located.masks, *located.other_masks] if mask_files is files else [], report)
    report.know_images(mask_files, located.masks)
    if mask_files is files and not options.is_literal and (odd := figures.among(list(files.names))):
        report.leave_out_images(figures.BESIDE_THE_DATA, files, sorted(odd.intersection([*images, *located.masks])))
        images = [number for number in images if number not in odd]
        located = located._replace(masks=[number for number in located.masks if number not in odd])
    report.leave_out_images(_OTHER_MASKS, mask_files, located.other_masks)

    paths = [files.names[number] for number in images]
    mask_paths = [mask_files.names[number] for number in located.masks]
    pairs = pairing.pair(paths, mask_paths)
    _check_some_are_paired(place, paths, mask_paths, pairs)
    first, first_mask = next(iter(pairs.mask_of.items()))
    report.read_as("layout", f"the masks are {located.told}")
    report.read_as("layout", printable(f"{paths[first]} goes with {mask_paths[first_mask]}"))

    own_masks = [mask_paths[pairs.mask_of[at]] if at in pairs.mask_of else "" for at in range(len(paths))]
    split_of = split_names(paths, own_masks, place, mask_files.root, report)
    faults = _unpaired_images(files, images, pairs, split_of, report)
    for at in sorted({*range(len(mask_paths))} - {*pairs.mask_of.values()}):
        faults.append(
            Fault(mask_files.root / mask_paths[at], "", mask_paths[at], "this mask has no image of its own", True)
        )

    used = [located.masks[at] for at in pairs.mask_of.values()]
    masks = MaskReader(mask_files, used, options.max_pixels)
    table = class_tables.table_of(files, options, report)
    table, options = semantic_yaml.applied(files, table, report)
    decision = Decision(
        [mask_files.names[each] for each in used], lambda at: masks.read(used[at]), table, options, report
    )

    members, found = collections.defaultdict(list), {}
    for at in pairs.mask_of:
        members[split_of[at] or ""].append(at)
    for split, own in members.items():
        numbers, mask_numbers = np.array([(images[at], located.masks[pairs.mask_of[at]]) for at in own]).T
        found[split] = Indexed(
            ImagesWithMasks(files, numbers, masks, mask_numbers, decision.values, resizes=not options.is_literal),
            classes=decision.names,
            is_numbered=not decision.has_real_names,
            segmentation=True,
            field_kinds={"mask": MASK_RUNS},
            settled={"mask_values": decision.values.rule, **({"snap_masks": True} if decision.values.snaps else {})},
        )
    return with_faults(found, faults)


def _tables_of_runs(files: Files, options: SourceOptions) -> list[Place]:
    """That of --masks, or else those in the source if it has no images of masks."""
    if options.masks:
        return [file] if (file := place_of(options.masks)).is_file() and run_lengths.is_a_table(file) else []
    tables = [
        file
        for path in files.others
        if path.lower().endswith((".csv", ".tsv")) and run_lengths.is_a_table(file := files.root / path)
    ]
    return [] if tables and a_mask_among(files.root, list(files.names), options) else tables


def _masks(files: Files, options: SourceOptions, report: Report) -> tuple[Files, Located]:
    """The listing that has the masks, and which of its files they are."""
    paths, wants_label_ids = list(files.names), options.mask_values == "cityscapes"
    if not options.masks:
        try:
            return files, locating.find_masks(paths, wants_label_ids)
        except locating.NoMasksError as error:
            raise SourceError(f"{files.root}: {error}. {_remedy(files)}") from None
    given = unpacking.inside_archive(place_of(options.masks), options, report)
    if given.is_file() and (packed := unpacking.archives_at(given, options, report)):
        given = unpacking.as_source(packed, options, report)
    if not given.is_dir():
        numbers = patterns.named_by(paths, with_slashes(str(options.masks)).removeprefix(f"{files.root}/"))
    elif inside := _path_inside(files.root, given):
        numbers = files.tree(inside).tolist()
    elif given.resolved() == files.root.resolved():
        raise SourceError(f"--masks is {given}, which is the source itself. Give a quoted pattern, such as '*_gt.png'.")
    else:
        files = report.add_listing(Files(given, options, excluded={files.root.resolved()}))
        paths, numbers = list(files.names), list(range(len(files.names)))
    if not numbers:
        raise SourceError(
            f"--masks is {printable(options.masks)}, which is no folder with images, and no pattern that fits one in "
            f"{report.source}. {_remedy(files)}"
        )
    return files, locating.of_cityscapes(paths, numbers, wants_label_ids) or Located(
        numbers, [], "those that --masks names"
    )


def _remedy(files: Files) -> str:
    """Where no masks were found."""
    extensions = {posixpath.splitext(path)[1].lower() for path in files.others}
    if ".npy" in extensions:
        return "For masks in .npy files, pass --extensions npy."
    has_labels = extensions & {".json", ".txt", ".xml"}
    return _NAME_THEM + (" For polygons, use packtool convert detection --with masks." if has_labels else "")


def _path_inside(root: Place, folder: Place) -> str:
    """By its own path first, since it may be a link that leads out of the source."""
    for outer, inner in ((root.absolute().path, folder.absolute().path), (root.resolved(), folder.resolved())):
        if inner.startswith(start := outer.rstrip("/") + "/"):
            return inner.removeprefix(start).rstrip("/")
    return ""


def _images(files: Files, masks: list[int], report: Report) -> list[int]:
    images, other_masks, strays = locating.find_images(list(files.names), masks)
    if not images:
        raise SourceError(
            f"{files.root} seems to hold masks alone. Name the images' folder as the source. {_NAME_THEM}"
        )
    remedy = "If they are samples, convert their folder, with --masks."
    report.leave_unplaced("image(s) outside the folders of images and masks", files, strays, remedy)
    report.leave_out_images(_OTHER_MASKS, files, other_masks)
    report.know_images(files, images)
    return images


def _check_some_are_paired(place: Place, images: list[str], masks: list[str], pairs: pairing.Pairs) -> None:
    if not pairs.mask_of:
        cause = "each name fits several files" if pairs.doubtful_images else "their names don't agree"
        raise SourceError(
            f"{place}: no image has a mask of its own, since {cause}. The images are {some(images, 2)}, and the masks "
            f"{some(masks, 2)}. {_NAME_THEM}"
        )


def _unpaired_images(
    files: Files, images: list[int], pairs: pairing.Pairs, split_of: list[str | None], report: Report
) -> list[Fault]:
    """Leaves out those that are not meant to have a mask. The others are faults."""
    has_test_masks = any(split_of[at] == "test" for at in pairs.mask_of)
    unlisted, of_the_test, pictures, faults = [], [], [], []
    homes = {posixpath.dirname(files.names[images[at]]) for at in pairs.mask_of}
    for at, number in enumerate(images):
        if at in pairs.mask_of:
            continue
        if split_of[at] is None:
            unlisted.append(number)
        elif split_of[at] == "test" and not has_test_masks:
            of_the_test.append(number)
        elif (home := posixpath.dirname(files.names[number])) not in homes and vocabulary.holds_illustrations(home):
            pictures.append(number)
        else:
            name, cause = files.names[number], "this image has no mask"
            if at in pairs.doubtful_images:
                cause = "several images or masks have this name, so its mask is in doubt"
            faults.append(Fault(files.root / name, "", name, cause, at not in pairs.doubtful_images))
    report.leave_out_images("image(s) without a mask, in no list of ImageSets/Segmentation", files, unlisted)
    report.leave_out_images(figures.BESIDE_THE_DATA, files, pictures)
    remedy = "To pack them for predictions, use packtool convert folder."
    report.leave_out_images("test image(s) without a mask", files, of_the_test, remedy)
    return faults


def _recognise(listing: Listing) -> Sign | None:
    if not listing.images or listing.options.labels:
        return None
    if listing.options.masks:
        return Sign("--masks", is_sure=True, is_own=True)
    if mask := a_mask_among(listing.folder, listing.images, listing.options):
        is_sure = bool(vocabulary.role_of_folder(posixpath.dirname(mask))) or not listing.has_class_folders
        stem = posixpath.splitext(mask)[0] + "."
        is_sure |= sum(path.startswith(stem) for path in listing.images) > 1  # as `folder`, it would be a sample
        return Sign(f"masks such as {mask}", is_sure)
    tables = (path for path in listing.others if path.lower().endswith((".csv", ".tsv")))
    table = next((path for path in itertools.islice(tables, 20) if run_lengths.is_a_table(listing.folder / path)), None)
    return Sign(f"run lengths in {table}", is_sure=True, is_own=True) if table else None


FORMAT = Format(_recognise, splits)
