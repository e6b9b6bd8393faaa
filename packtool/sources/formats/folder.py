"""Images in class folders, or with a table of labels, or with captions, or alone.

Classes, indices and order are those of torchvision's `ImageFolder`, so folders named `0` to `10` sort as text.
`--classes` sets another order. Links are followed, and a loop is left out. These are read otherwise:

- Folders such as `train`, `val`, `valid`, `test`, `dev` or `eval` are splits, in any letter case, also as `seg_train`,
  `val2017` or `test_set`. They may lie inside each class.
- A lone folder around the classes, and parts such as `part_000`, are no classes. Nor are figures beside the data, such
  as `docs/`, or a folder with no image. Those are counted as left out.
- In `fruit/apple/`, the outer folders are the classes. If the inner ones recur, `--class-folders` is asked for.
- For names such as `cat.7.jpg`, `--name-labels` is asked for, since the start may as well be a camera's. So it is for
  low, wide images such as captchas, where `--name-labels text` makes each name the field `text`.
- Captions in `x.txt`, `x.jpg.txt` or `x.gt.txt`, for at least half the images, are the field `text`, which is empty for
  the rest. `--columns none` leaves them out.
- `masks/` beside `images/` is a segmentation set. This kind leaves the masks out, unless `--classes` lists them.
"""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from packtool.amounts import counted
from packtool.arrays import Array
from packtool.errors import SourceError, printable, some
from packtool.images.decode import describe
from packtool.sources.archives.tar_headers import is_tar
from packtool.sources.archives.zip import is_zip
from packtool.sources.buffers.blocks import is_compressed
from packtool.sources.files import patterns
from packtool.sources.files.file_samples import FileSamples, picked
from packtool.sources.files.listing import Files
from packtool.sources.format import Format, Listing, Sign
from packtool.sources.layout import captions, class_folders, figures, mask_folders, name_labels
from packtool.sources.options import SourceOptions
from packtool.sources.report import Report, ignoring
from packtool.sources.splits import Fault, Indexed, Splits, with_faults
from packtool.sources.tables import split_lists
from packtool.sources.tables.joining import JoinedTable
from packtool.sources.tables.reading import read_tables
from packtool.sources.unpacking import archives_at, as_source
from packtool.sources.vocabulary import (
    IMAGE_EXTENSIONS,
    MOST_SPLITS,
    WNID,
    is_called_train,
    is_split,
    split_in,
    training_first,
)
from packtool.storage.place import Place


def splits(place: Place, options: SourceOptions, report: Report) -> Splits:
    if archives := archives_at(place, options, report):
        return in_archives(archives, options, report)
    if patterns.is_pattern(place):
        raise SourceError(f"{place} stands for no zip or tar archive. For images, name their folder.")
    if not place.is_dir():
        return in_archives([place], options, report)
    return _in_listing(report.add_listing(Files(place, options)), options, report)


def _are_pieces(archives: Sequence[Place]) -> bool:
    """Whether they are plain tars, and not of several splits or each of a class."""
    starts = [archive.head(512) for archive in archives]
    for archive, start in zip(archives, starts, strict=True):
        if not (is_tar(start) or is_zip(start) or is_compressed(start)):
            raise SourceError(f"{archive} is not a folder, or a zip or tar archive of images: it is {describe(start)}.")
    homes = {(archive.parent, split_in(archive.name)) for archive in archives}
    are_numbered = all(split_in(archive.name) or re.search(r"\d", archive.name) for archive in archives)
    return all(map(is_tar, starts)) and len(homes) == 1 and (are_numbered or len(archives) == 1)


def in_archives(archives: Sequence[Place], options: SourceOptions, report: Report) -> Splits:
    """Several count as one."""
    are_pieces = _are_pieces(archives)
    if not options.is_literal and len({split_in(archive.name, loosely=True) for archive in archives}) > 1:
        are_pieces = False
    root = as_source(archives, options, report, are_pieces)
    return (
        _in_listing(report.add_listing(Files(root, options)), options, report)
        if are_pieces
        else splits(root, options, report)
    )


def _in_listing(files: Files, options: SourceOptions, report: Report) -> Splits:
    if not len(files.names):
        others = f" It has {some([files.others[0]])}." if len(files.others) else ""
        remedy = "See --extensions, or leave the kind out to have it recognised."
        raise SourceError(
            f"{files.root} holds no image: no file ends in {', '.join(IMAGE_EXTENSIONS[:3])} or the like.{others} "
            f"{remedy}"
        )
    wrappers = set() if options.labels else mask_folders.drop_folders(files, report)
    if not options.labels and not options.is_literal:
        figures.drop(files, "", report)
        for name in filter(is_split, class_folders.filled_folders(files, "")):
            if name in class_folders.filled_folders(files, name):  # train/train/, as archives unpack
                figures.drop(files, name, report)
    folders = class_folders.split_folders(files, wrappers, report)
    has_classes = class_folders.has_classes(files, folders[min(folders, key=training_first)], report)
    tables, found = read_tables(files, folders, has_classes, report), dict[str, Indexed]()
    if any(table.has_splits for table in tables):
        bases = [base for base in folders.values() if _covered(tables, files.tree(base)).any()] or [*folders.values()]
        found = _by_column(files, bases, tables, report)
        folders = {split: base for split, base in folders.items() if base not in bases}
        if twice := sorted(found.keys() & folders.keys()):
            raise SourceError(f"{tables[0].file} has the split {some(twice)}, and no row for the folder of that name.")
    is_alone = len(folders) == 1 and not found
    for split, base in folders.items():
        found[split] = _split(files, base, is_alone, tables, report)
    found = {
        split: captions.with_captions(name_labels.with_texts(source, report), report) for split, source in found.items()
    }
    for table in (table for table in tables if not table.has_labels and not table.is_named):
        kind = f"row(s) of {printable(table.file.name)} for no one image"
        report.leave_out(kind, [fault.name for fault in table.faults], "If those images are lost, put them back.")
    report.faults += [fault for table in tables if options.labels for fault in table.faults]
    are_faults = [table for table in tables if (table.has_labels or table.is_named) and not options.labels]
    return with_faults(found, [fault for table in are_faults for fault in table.faults])


def _covered(tables: list[JoinedTable], numbers: Array) -> Array:
    covered: Array = np.any([table.covers(numbers) for table in tables], axis=0)
    return covered


def _by_column(files: Files, bases: list[str], tables: list[JoinedTable], report: Report) -> dict[str, Indexed]:
    """A table's splits outrank the folders'. `bases` are the folders for which it has rows."""
    if not all(table.has_splits for table in tables):
        raise SourceError(
            f"{files.root} has several tables, and only some have a column of splits. Name one with --labels, or pass "
            "--split-column none."
        )
    base, numbers = bases[0] if len(bases) == 1 else "", np.concatenate([files.tree(each) for each in bases])
    unlabelled = _listed_without_labels(files, numbers[~_covered(tables, numbers)], report)
    numbers = np.setdiff1d(numbers, np.concatenate([numbers[:0], *unlabelled.values()]), assume_unique=True)
    found = {split: Indexed(FileSamples(files, own, None, base and base + "/")) for split, own in unlabelled.items()}
    for table in tables:
        is_own = table.covers(numbers) | (~_covered(tables, numbers) & (table is tables[0]))
        own = _splits_of(table, files, numbers[is_own], base, report)
        if twice := sorted(own.keys() & found.keys()):
            raise SourceError(
                f"{table.file} and another table both have the split {some(twice)}. Name one with --labels."
            )
        found |= own
    report.readings["splits"] = [
        f"{some(sorted(found, key=training_first))}, by {some([each.told for each in tables])}"
    ]
    report.has_declared_splits = True
    return found


def _listed_without_labels(files: Files, numbers: Array, report: Report) -> dict[str, Array]:
    """Of these images, which have no row: those that a list such as Kaggle's test.csv holds out."""
    found = {}
    for listed in split_lists.unused_lists(files, report) if len(numbers) and report.options.infers("lists") else ():
        own = split_lists.images_of(listed, files, numbers)[0]
        if len(own) and np.isin(own, numbers).all() and not is_called_train(listed.split):
            found[listed.split] = own
            report.use(listed.file)
            report.inferred.add("lists")
    return found


def _splits_of(table: JoinedTable, files: Files, numbers: Array, base: str, report: Report) -> dict[str, Indexed]:
    members = table.by_split(numbers)
    without_row = members.pop("", numbers[:0])
    if not 0 < len(members) <= MOST_SPLITS:
        raise SourceError(
            f"{table.file}: its column of splits gives {counted(len(members), 'split')}, "
            f"and there may be 1 to {MOST_SPLITS}. To split by a field's values later, use dataset.split."
        )
    first = min(members, key=training_first)
    members[first] = np.concatenate([members[first], without_row])  # where each becomes a fault
    if table.has_labels or table.is_of_one_split:
        return {split: table.source(own, base and base + "/") for split, own in members.items()}
    if len(without_row):
        raise SourceError(f"{table.file} gives no split for {printable(files.names[int(without_row[0])])}.")
    whole = class_folders.by_folders(files, base, report)
    samples = whole.samples
    assert isinstance(samples, FileSamples)
    whole = whole.with_samples(samples.with_fields(table.fields_for(samples.numbers)))
    indices = {split: np.flatnonzero(np.isin(samples.numbers, own)) for split, own in members.items()}
    return {split: picked(whole, own[table.order_of(samples.numbers[own])]) for split, own in indices.items()}


def _split(files: Files, base: str, is_alone: bool, tables: list[JoinedTable], report: Report) -> Indexed:
    """A table's labels outrank the folders' names."""
    numbers, prefix = files.tree(base), base and base + "/"
    own = [table for table in tables if table.covers(numbers).any() or (is_alone and table.is_named)]
    if len(own) > 1:
        raise SourceError(
            f"{files.root / base} has label tables with different columns: {some([table.file for table in own])}. Name "
            "one with --labels."
        )
    if not own:
        return class_folders.by_folders(files, base, report)
    if own[0].is_named:
        report.read_as("layout", "images with a table")
        return own[0].source(numbers, prefix)
    if own[0].has_labels:
        return _with_folder_names(own[0].source(numbers, prefix), files, base, own[0].file, report)
    source = class_folders.by_folders(files, base, report)
    return _with_metadata(source, own[0], report)


def _with_metadata(source: Indexed, table: JoinedTable, report: Report) -> Indexed:
    """For a table that has only fields. An image without a row is a bad sample."""
    samples = source.samples
    assert isinstance(samples, FileSamples)
    if not table.has_rows_for(samples.numbers):
        files, has_row = samples.files, table.covers(samples.numbers)
        bare = [files.names[number] for number in samples.numbers[~has_row].tolist()]
        if report.options.is_literal or not bare:
            cause = f"{table.file} has no row for {some(bare, 3) or 'some images'}, so it is not used."
            report.doubt(cause, {"To leave the table out": ignoring(table.file.name)})
            return source
        cause = f"{printable(table.file.name)} has no row for it. To do without that table, pass it to --ignore"
        report.know_images(files, samples.numbers[~has_row])
        fields = {name: values[has_row] for name, values in samples.fields.items()}
        samples = FileSamples(files, samples.numbers[has_row], fields, samples.prefix)
        source = replace(source, faults=[Fault(files.root / name, "", name, cause, True) for name in bare])
    source = source.with_samples(samples.with_fields(table.fields_for(samples.numbers)))
    return source if source.classes else picked(source, table.order_of(samples.numbers))


def _with_folder_names(source: Indexed, files: Files, base: str, table: Place, report: Report) -> Indexed:
    """Where a table's numbers are those of the class folders, the folders give the classes' names."""
    classes = sorted(class_folders.below(files, base))
    if len(classes) < 2:
        return source
    samples = source.samples
    assert isinstance(samples, FileSamples)
    index_of, labels = {name: index for index, name in enumerate(classes)}, samples.fields["label"]
    folders = (index_of.get(samples.name(index).partition("/")[0]) for index in range(source.count))
    agrees = all(np.array_equal(folder or 0, labels[index]) for index, folder in enumerate(folders))
    if agrees and (source.numbers_may_be_names or source.classes == classes):
        return replace(source, classes=classes, is_numbered=False)
    report.note(f"The labels of {printable(table.name)} are used, and not the folders {some(classes)}.")
    return source


def _recognise(listing: Listing) -> Sign | None:
    """Any images fit. ImageNet's class folders are classes, whatever boxes come with them, and a tar of those is too
    large to list twice."""
    members = listing.first_members
    if members and all(map(_is_imagenets, members)):
        return Sign(members[0], is_sure=True)
    tried = listing.images[:: len(listing.images) // 1000 + 1]
    is_sure = 2 * sum(map(_is_imagenets, tried)) > len(tried) and listing.has_class_folders
    return Sign(f"images such as {listing.images[0]}", is_sure) if listing.images else None


def _is_imagenets(path: str) -> bool:
    return bool(WNID.fullmatch(posixpath.basename(posixpath.dirname(path))))


FORMAT = Format(_recognise, splits)
