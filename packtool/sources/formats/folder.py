"""Images in a folder or an archive: in class folders as torchvision's ImageFolder has them, or with a label file."""

import collections
import importlib.util
import posixpath
import re
from collections.abc import Sequence

import numpy as np

from packtool.amounts import counted
from packtool.errors import SourceError, printable, some, warn
from packtool.images.decode import NO_HEIC, describe
from packtool.sources.archives.opening import archives_at, as_source, warn_of_gaps
from packtool.sources.archives.tar_headers import is_tar
from packtool.sources.archives.zip import is_zip
from packtool.sources.files import patterns
from packtool.sources.files.blocks import is_compressed
from packtool.sources.files.listing import (
    IMAGE_EXTENSIONS,
    TORCHVISION_EXTENSIONS,
    Files,
    FileSource,
    with_extensions,
)
from packtool.sources.files.text import listed_classes
from packtool.sources.layout import captions, mask_folders
from packtool.sources.names import MOST_SPLITS, is_split, split_in, training_first
from packtool.sources.options import SourceOptions
from packtool.sources.report import Report
from packtool.sources.splits import Splits, share_out
from packtool.sources.subset import Subset
from packtool.sources.tables.joining import JoinedTable
from packtool.sources.tables.reading import read_tables
from packtool.sources.tars import TarFiles
from packtool.storage.place import Place


def splits(place: Place, options: SourceOptions, report: Report) -> Splits:
    if archives := archives_at(place, options):
        return in_archives(archives, options, report)
    if patterns.is_pattern(place):
        raise SourceError(f"{place} stands for no zip or tar archive. For images, name their folder.")
    if not place.is_dir():
        return in_archives([place], options, report)
    return _in_listing(report.add_listing(Files(place, options)), options, report)


def are_plain_tars(archives: Sequence[Place]) -> bool:
    """And not of several splits, or each of a class, which a `TarFiles` would mix."""
    starts = [archive.head(512) for archive in archives]
    for archive, start in zip(archives, starts, strict=True):
        if not (is_tar(start) or is_zip(start) or is_compressed(start)):
            raise SourceError(f"{archive} is not a folder, or a zip or tar archive of images: it is {describe(start)}.")
    homes = {(archive.parent, split_in(archive.name)) for archive in archives}
    are_pieces = all(split_in(archive.name) or re.search(r"\d", archive.name) for archive in archives)
    return all(map(is_tar, starts)) and len(homes) == 1 and (are_pieces or len(archives) == 1)


def in_archives(archives: Sequence[Place], options: SourceOptions, report: Report) -> Splits:
    """Several count as one."""
    if not are_plain_tars(archives):
        return splits(as_source(archives, options, report), options, report)
    warn_of_gaps(archives)
    for archive in archives:
        report.use(archive)
    report.add_listing(files := TarFiles(archives, options))
    if files.copies:
        warn(
            f"{files.root.parent}: {counted(len(files.copies), 'image')} in more than one tar, by name and size "
            f"({some(files.copies, 3)}). Each copy is a sample. If one tar repeats another, move it away."
        )
    report.leave_out("older version(s) of a file in the archive", files.replaced)
    return _in_listing(files, options, report)


def _in_listing(files: Files, options: SourceOptions, report: Report) -> Splits:
    if not len(files.names):
        others = f" It has {some([files.others[0]])}." if len(files.others) else ""
        remedy = "See --extensions, or leave the kind out to have it recognised."
        raise SourceError(
            f"{files.root} holds no image: no file ends in {', '.join(IMAGE_EXTENSIONS[:3])} or the like.{others} "
            f"{remedy}"
        )
    wrappers = set() if options.labels else mask_folders.drop_folders(files, listed_classes(options), report)
    folders = _split_folders(files, wrappers, report)
    tables = read_tables(files, folders, options, report)
    found: Splits = {}
    if any(table.has_splits for table in tables):
        found = _by_column(files, folders, tables, options, report)
        folders = {split: base for split, base in folders.items() if not tables[0].covers(files.tree(base)).any()}
        if twice := sorted(found.keys() & folders.keys()):
            raise SourceError(f"{tables[0].file} has the split {some(twice)}, and no row for the folder of that name.")
    is_alone = len(folders) == 1 and not found
    for split, base in folders.items():
        found[split] = _split(files, base, is_alone, tables, options, report)
    for source in (each for each in found.values() if isinstance(each, FileSource)):
        captions.add_captions(source, options, report)
    faults = [fault for table in tables if table.has_labels or options.labels for fault in table.faults]
    for table in (table for table in tables if not table.has_labels and not options.labels):
        kind = f"row(s) of {printable(table.file.name)} for no one image"
        report.leave_out(kind, [fault.name for fault in table.faults], "If those images are lost, put them back.")
    if not options.labels:  # each split has a table of its own
        share_out(faults, found)
    first = found[min(found, key=training_first)]
    first.faults = [*files.faults, *(faults if options.labels else ()), *first.faults]
    return found


def _by_column(
    files: Files, folders: dict[str, str], tables: list[JoinedTable], options: SourceOptions, report: Report
) -> Splits:
    """A table's splits outrank the folders'. A folder for which it has no row is left to be a split of its own."""
    if len(tables) > 1:
        raise SourceError(
            f"A column of splits needs one table, and {files.root} has several. Name one with --labels, or pass "
            "--split-column none."
        )
    bases = [each for each in folders.values() if tables[0].covers(files.tree(each)).any()] or [*folders.values()]
    base, numbers = bases[0] if len(bases) == 1 else "", np.concatenate([files.tree(each) for each in bases])
    members = tables[0].by_split(numbers)
    without_row = members.pop("", numbers[:0])
    if not 0 < len(members) <= MOST_SPLITS:
        raise SourceError(
            f"{tables[0].file}: its column of splits gives {counted(len(members), 'split')}, "
            f"and there may be 1 to {MOST_SPLITS}. To split by a field's values later, use dataset.split."
        )
    first = min(members, key=training_first)
    members[first] = np.concatenate([members[first], without_row])  # where each becomes a fault
    report.guesses["splits"] = [f"{some(sorted(members, key=training_first))}, by the table's column"]
    if tables[0].has_labels:
        return {split: tables[0].source(own, base and base + "/") for split, own in members.items()}
    if len(without_row):
        raise SourceError(f"{tables[0].file} gives no split for {printable(files.names[int(without_row[0])])}.")
    by_folders = _by_folders(files, base, options, report, warns=True)
    by_folders.fields |= tables[0].fields_for(by_folders.numbers)
    report.know_images(files, by_folders.numbers)
    return {
        split: Subset(by_folders, np.flatnonzero(np.isin(by_folders.numbers, own))) for split, own in members.items()
    }


def _split(
    files: Files, base: str, is_alone: bool, tables: list[JoinedTable], options: SourceOptions, report: Report
) -> FileSource:
    """A table's labels outrank the folders' names."""
    numbers, prefix = files.tree(base), base and base + "/"
    own = [table for table in tables if table.covers(numbers).any() or (is_alone and options.labels)]
    if len(own) > 1:
        raise SourceError(
            f"{files.root / base} has label tables with different columns: {some([table.file for table in own])}. Name "
            "one with --labels."
        )
    if not own:
        return _by_folders(files, base, options, report, warns=not is_alone)
    if options.labels:
        report.guess("layout", "images with a table")
        if not own[0].has_labels and options.columns not in (None, "all", "none"):
            warn(f"--columns names every column of {own[0].file}, so the pack has no labels. See --label-column.")
        return own[0].source(numbers, prefix)
    if own[0].has_labels:
        return _with_folder_names(own[0].source(numbers, prefix), base, own[0].file)
    source = _by_folders(files, base, options, report, warns=False)
    if own[0].has_rows_for(source.numbers):
        source.fields |= own[0].fields_for(source.numbers)
    else:
        bare = [files.names[number] for number in source.numbers[~own[0].covers(source.numbers)].tolist()]
        remedy = f"It has no row for {some(bare, 3) or 'some images'}. Add those, or name it with --labels."
        report.leave_out_file("table(s) of fields", own[0].file, remedy)
    if "label" not in source.fields:
        warn(f"{own[0].file} has no column called label, so its pack has no labels. --label-column names another.")
    return source


def _with_folder_names(source: FileSource, base: str, table: Place) -> FileSource:
    """Where a table's numbers are those of the class folders, the folders give the classes' names."""
    classes = sorted(_below(source.files, base))
    if len(classes) < 2:
        return source
    index_of, labels = {name: index for index, name in enumerate(classes)}, source.fields["label"]
    folders = (index_of.get(source.name(index).partition("/")[0]) for index in range(source.count))
    agrees = all(np.array_equal(folder or 0, labels[index]) for index, folder in enumerate(folders))
    if agrees and (source.numbers_may_be_names or source.classes == classes):
        source.classes, source.is_numbered = classes, False
    else:
        warn(f"{table}'s labels are used, and not the folders {some(classes)}. To use those, move the table away.")
    return source


def _below(files: Files, base: str) -> dict[str, list[str]]:
    """Each folder in `base`, with its own path and those of all the folders under it."""
    prefix, groups = base and base + "/", collections.defaultdict(list)
    for path in sorted(files.folders):
        if path.startswith(prefix) and path != base:
            groups[path.removeprefix(prefix).partition("/")[0]].append(path)
    return groups


def _filled(files: Files, base: str) -> dict[str, list[str]]:
    """Those of `_below` that hold an image."""
    return {name: paths for name, paths in _below(files, base).items() if any(map(files.folders.get, paths))}


def _unwrapped(files: Files, base: str, wrappers: set[str]) -> str:
    """Unzipping leaves a lone folder around classes or splits, and some datasets put an images folder in a split."""
    while not files.folders.get(base):
        filled = _filled(files, base)
        if len(filled) != 1:
            break
        (name,) = filled
        inner = posixpath.join(base, name)
        is_wrapper = name.lower() in ("images", posixpath.basename(base).lower()) or (is_split(name) and not base)
        is_wrapper |= inner in wrappers
        is_wrapper |= not files.folders.get(inner) and (
            len(_below(files, inner)) > 1 or _unwrapped(files, inner, wrappers) != inner
        )
        if not is_wrapper:
            break
        base = inner
    return base


def _split_folders(files: Files, wrappers: set[str], report: Report) -> dict[str, str]:
    """The folder of each split. A class may be called train, so a name alone makes no split."""
    base = _unwrapped(files, "", wrappers)
    below = _filled(files, base)
    named, others = [top for top in below if is_split(top)], [top for top in below if not is_split(top)]
    has_classes = any(files.folders[path] for top in named for path in below[top] if path != posixpath.join(base, top))
    has_training = any(split_in(top) == "train" for top in named)
    if not named or (others and not (has_classes and has_training and len(named) > max(len(others), 1))):
        report.lone_split = next(filter(is_split, reversed(base.split("/"))), "")
        return {"": base}
    outside = [base, *(path for top in others for path in below[top])]
    numbers = files.under(path for path in outside if path in files.folders)
    report.leave_out_images("image(s) outside the splits", files, numbers, "If they are samples, move them into one.")
    if len(named) > 1:
        report.guess("splits", f"the folders {some(sorted(named, key=training_first))}")
    return {top: _unwrapped(files, posixpath.join(base, top), wrappers) for top in named}


def _usual_extensions() -> tuple[str, ...]:
    """torchvision's, and HEIC's for those who have installed its decoder."""
    return (*TORCHVISION_EXTENSIONS, *([".heic"] if importlib.util.find_spec("pillow_heif") else ()))


def _by_folders(files: Files, base: str, options: SourceOptions, report: Report, warns: bool) -> FileSource:
    prefix, where, groups = base and base + "/", files.root / base, _below(files, base)
    classes = sorted(groups)
    numbers = [files.under(groups[name]) for name in classes]
    loose = files.under([base] if base in files.folders else [])
    if not any(map(len, numbers)):
        if "layout" not in report.guesses:
            report.guess("layout", "images without labels")
        if warns or (base and "fields" not in report.guesses):
            warn(f"{where} has no class folders and no labels, so its pack has no labels.")
        _warn_about_masks(where, mask_folders.among([files.names[number] for number in loose.tolist()]))
        return FileSource(files, loose, None, prefix)
    report.guess("layout", "a folder for each class")
    report.guess("classes", "the folders' names, sorted")
    remedy = "torchvision leaves them too. If they are samples, move them into a class."
    report.leave_out_images("image(s) outside the class folders", files, loose, remedy)
    extensions, odd, mask_names = with_extensions(_usual_extensions(), options), list[int](), list[str]()
    for at, group in enumerate(numbers):
        names = [files.names[number] for number in group.tolist()]
        is_taken = np.array([name.lower().endswith(extensions) for name in names], bool)
        odd += group[~is_taken].tolist()
        mask_names += mask_folders.among(names)
        numbers[at] = group[is_taken]
    listed = ",".join(sorted({posixpath.splitext(files.names[number])[1][1:].lower() for number in odd}))
    remedy = f"To take them, pass --extensions {printable(listed)}."
    if "heic" in listed.split(","):
        remedy = f"HEIC needs {NO_HEIC}. " + ("" if listed == "heic" else remedy)
        if not any(map(len, numbers)):
            raise SourceError(f"{where}: {remedy.strip()}")
    report.leave_out_images("image(s) of a kind that torchvision leaves", files, odd, remedy)
    _warn_about_masks(where, mask_names)
    _warn_about_inner_classes(where, groups, prefix)
    if empty := [name for name, group in zip(classes, numbers, strict=True) if not len(group)]:
        warn(f"{where}: no image is in {some(empty)}. Such a folder still counts as a class.")
    labels = np.repeat(np.arange(len(classes)), [len(group) for group in numbers])
    source = FileSource(files, np.concatenate(numbers), {"label": labels}, prefix)
    source.classes, source.is_numbered = classes, False
    return source


def _warn_about_inner_classes(where: Place, groups: dict[str, list[str]], prefix: str) -> None:
    """Splits and folds under names of their own, such as Garbage_Train or fold_0, are classes to torchvision too."""
    inner = {
        name: {path.removeprefix(prefix).split("/")[1] for path in paths if path != prefix + name}
        for name, paths in groups.items()
    }
    uses = collections.Counter(each for names in inner.values() for each in names if not each.isdecimal())
    are_shared = sum(count > 1 for count in uses.values()) > 1
    if suspects := [name for name, names in inner.items() if names and (are_shared or split_in(name))]:
        warn(
            f"{where}: {some(suspects, 3)} count as classes, "
            f"and hold folders such as {some(sorted(inner[suspects[0]]), 3)}. "
            "If those are the classes, convert each by itself, or rename them train, val and test."
        )


def _warn_about_masks(where: Place, found: list[str]) -> None:
    if found:
        warn(
            f"{where}: the samples include {counted(len(found), 'file')} named as another's mask ({some(found, 2)}). "
            "If they are masks, use packtool convert segmentation. To keep them out, list the real images in a table, "
            "and pass it as --labels with --on-error skip."
        )
