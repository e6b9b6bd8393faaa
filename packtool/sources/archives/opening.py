"""From a path that names archives, or something in one, to a place that a source can read."""

import posixpath
import weakref
from collections.abc import Sequence

import numpy as np

from packtool.errors import SourceError, some, warn
from packtool.images.decode import describe
from packtool.sources.archives.base import Archive, member_path
from packtool.sources.archives.place import EXTENSION, ArchivePlace, Tree
from packtool.sources.archives.tar import Tar
from packtool.sources.archives.tar_headers import is_tar
from packtool.sources.archives.zip import Zip, is_zip
from packtool.sources.files import patterns
from packtool.sources.files.blocks import content_head
from packtool.sources.files.listing import IMAGE_EXTENSIONS, FileSource, is_junk, listing, walk, with_extensions
from packtool.sources.layout import missing_files
from packtool.sources.names import WNID, is_split, natural
from packtool.sources.options import SourceOptions
from packtool.sources.report import Report
from packtool.sources.splits import Source
from packtool.sources.subset import Subset
from packtool.storage.paths import place_of
from packtool.storage.place import Place

# Listing a compressed tar takes a whole pass, and SRC and --labels may lie in the same one.
_open: "weakref.WeakValueDictionary[tuple[object, ...], Archive]" = weakref.WeakValueDictionary()


def _archive(file: Place, options: SourceOptions) -> Archive:
    key = file.resolved(), file.stat()[1], options.shuffle is None, options.max_record_bytes
    if archive := _open.get(key):
        return archive
    if is_zip(file.head(4)):
        archive = Zip(file, options.shuffle is not None)
    elif is_tar(start := content_head(file)):
        archive = Tar(file, options)
    else:
        raise SourceError(f"{file} is not a zip or tar archive: it is {describe(start)}.")
    _open[key] = archive
    return archive


def as_folder(files: Sequence[Place], options: SourceOptions, report: Report) -> ArchivePlace:
    """The folder that unpacking them would give, each where it lies."""
    tree = Tree(
        [_archive(file, options) for file in files], list(map(posixpath.dirname, patterns.by_their_paths(files)))
    )
    root = ArchivePlace(tree.path, tree, "")
    for archive in tree.archives:
        if archive not in report.archives:
            report.archives.append(archive)
            report.use(archive.place, archive.stamp)
            remedy = "Links in an archive are not followed. If they lead to samples, unpack it."
            report.leave_out("link(s) in the archive", archive.links, remedy)
            report.leave_out("older version(s) of a file in the archive", tree.replaced)
            tree.replaced.clear()
    return root


def warn_of_gaps(files: Sequence[Place]) -> None:
    for fault in missing_files.gaps(patterns.by_their_paths(files)) if len(files) > 1 else ():
        warn(f"{fault.told(fault.file)}, so samples may be missing.")


def as_source(files: Sequence[Place], options: SourceOptions, report: Report) -> Place:
    """As `as_folder`, for archives that are SRC: every file in them must be accounted for."""
    warn_of_gaps(files)
    report.other_folders.append(root := as_folder(files, options, report))
    return unwrapped(root)


def unwrapped(folder: Place) -> Place:
    """Most archives have one folder around everything. That of a lone split or ImageNet class is no wrapper."""
    folders, files = listing(folder)
    if len(folders) != 1 or not all(map(is_junk, files)) or is_split(folders[0]) or WNID.fullmatch(folders[0]):
        return folder
    return folder / folders[0]


def inside_archive(place: Place, options: SourceOptions, report: Report) -> Place:
    """For a path such as data.zip/train. Any other place is returned as it is."""
    parts = place.path.split("/")
    for end in (end for end in range(1, len(parts)) if EXTENSION.search(parts[end - 1])):
        if (outer := place_of("/".join(parts[:end]))).is_file():
            return as_folder([outer], options, report) / member_path("/".join(parts[end:]))
    return place


def archives_at(place: Place, options: SourceOptions) -> list[Place]:
    """The archive that it is, those that a pattern stands for, or those in a folder that holds no image."""
    if patterns.is_pattern(place):
        files = patterns.files_of(place)
        archives = [file for file in files if EXTENSION.search(file.name)]
        if archives and (others := [file.name for file in files if not EXTENSION.search(file.name)]):
            warn(f"{place}: only the archives that it matches are read, and not {some(others)}.")
        return archives
    if not place.is_dir():
        is_one = place.is_file() and (EXTENSION.search(place.name) or is_zip(place.head(4)))
        return [place] if is_one and not place.name.lower().endswith(".npz") else []
    found, extensions = [], with_extensions(IMAGE_EXTENSIONS, options)
    for path, listed in walk(place, is_quiet=True):
        if any(name.lower().endswith(extensions) for name in listed.files):
            return []
        found += [posixpath.join(path, name) for name in listed.files if EXTENSION.search(name)]
    return [place / path for path in sorted(found, key=natural)]


def readable(kind: str, place: Place, options: SourceOptions, report: Report) -> Place:
    """SRC as a source of this kind takes it: an archive becomes a folder, or the one file that it holds.

    `folder` and `imagenet` open their own archives, and `webdataset` and `cifar` their own tars.
    """
    place = inside_archive(place, options, report)
    if kind in ("folder", "imagenet") or (kind not in ("detection", "segmentation") and not place.is_file()):
        return place
    if kind == "detection" and place.is_dir() and any(".rec" in name.lower() for name in listing(place)[1]):
        return place
    files = archives_at(place, options)
    if not files or (kind in ("webdataset", "cifar") and not is_zip(place.head(4))):
        return place
    return _lone_file_or_all(as_source(files, options, report))


def _lone_file_or_all(folder: Place) -> Place:
    folders, names = listing(folder)
    names = [name for name in names if not is_junk(name)]
    return folder / names[0] if len(names) == 1 and not folders else folder


def labels_place(options: SourceOptions, report: Report) -> Place | None:
    """What --labels names, which may lie in an archive."""
    if not options.labels:
        return None
    place = inside_archive(place_of(options.labels), options, report)
    if not place.name.lower().endswith(".zip") or not place.is_file():
        return place
    return _lone_file_or_all(as_source([place], options, report))


def in_archive_order(source: Source) -> Source:
    """Images in a compressed tar keep its order, since any other would mean inflating it again and again."""
    if not isinstance(source, FileSource) or not isinstance(root := source.files.root, ArchivePlace):
        return source
    if not any(archive.is_sequential for archive in root.tree.archives):
        return source
    numbers = {archive: number for number, archive in enumerate(root.tree.archives)}
    members = ((root / source.files.names[number]).member() for number in source.numbers.tolist())
    spots = np.array([(member.offset, numbers[archive]) for archive, member in members]).reshape(-1, 2)
    ordered = Subset(source, np.lexsort(spots.T))
    ordered.is_sequential = ordered.stays_in_process = True
    ordered.part_firsts, ordered.longest_run = [0], 8
    return ordered
