"""From a path that names archives, or something in one, to a place that a source can read."""

import posixpath
import weakref
from collections.abc import Callable, Sequence

from packtool.errors import SourceError, printable
from packtool.images.decode import describe
from packtool.sources.archives.archive import Archive, member_path
from packtool.sources.archives.tar import Tar
from packtool.sources.archives.tar_headers import is_tar
from packtool.sources.archives.tree import EXTENSION, ArchivePlace, Tree
from packtool.sources.archives.zip import Zip, is_zip
from packtool.sources.buffers.blocks import content_head
from packtool.sources.files import patterns
from packtool.sources.files.listing import listing, walk, with_extensions
from packtool.sources.layout import missing_files
from packtool.sources.names import natural
from packtool.sources.options import SourceOptions
from packtool.sources.report import AS_IT_IS, Report, ignoring
from packtool.sources.splits import Fault
from packtool.sources.vocabulary import (
    IMAGE_EXTENSIONS,
    WNID,
    is_declared_table,
    is_junk,
    is_litter,
    is_split,
    may_be_a_class,
)
from packtool.storage.paths import place_of
from packtool.storage.place import Place

_MOST_FIGURES = 12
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


def as_folder(files: Sequence[Place], options: SourceOptions, report: Report, are_pieces: bool = False) -> ArchivePlace:
    """The folder that unpacking them would give, each where it lies.

    Plain tars that `are_pieces` of one set of images may be cut off, and may repeat each other's names.
    """
    homes = list(map(posixpath.dirname, patterns.by_their_paths(files)))
    tree = Tree([_archive(file, options) for file in files], homes, are_pieces, not options.is_literal)
    new = [archive for archive in tree.archives if archive not in report.archives]
    for archive in new:
        report.archives.append(archive)
        report.use(archive.place, archive.stamp)
        if archive.cuts and not (are_pieces and any(archive.paths())):
            raise SourceError(f"{archive.cuts[0].told(archive.place)}. Get it again.")
        report.faults += archive.cuts
        for path in archive.links:
            if path.lower().endswith(IMAGE_EXTENSIONS) and (are_pieces or not options.is_literal):
                report.faults.append(Fault(archive.place, printable(path), path, "it is a link, and not a file"))
            else:
                report.leave_out("link(s) in the archive", [path], "Links in an archive are not followed.")
    for folder in tree.folders if new else ():
        _check_namesakes(tree, folder, are_pieces, report)
    return ArchivePlace(tree.path, tree, "")


def _check_namesakes(tree: Tree, folder: str, are_pieces: bool, report: Report) -> None:
    earlier: dict[str, int] = {}
    for archive, name, key in tree.every_file_in(folder):
        other, earlier[name] = earlier.get(name), key
        if other is None or is_junk(name) or any(is_litter(each, True) for each in folder.split("/")):
            continue
        path, both = posixpath.join(folder, name), f"{tree.archive_of(other).place} and {archive.place}"
        if tree.archive_of(other) is archive:
            report.leave_out("older version(s) of a file in the archive", [path])
        elif not are_pieces:
            raise SourceError(
                f"{both} both hold {printable(path)}, so they can't be one folder. Convert each by itself, or if they "
                "are WebDataset shards, use convert webdataset."
            )
        elif tree.member(other)[1].size == tree.member(key)[1].size:
            choices = {"If one repeats the other": ignoring(archive.place.name), **AS_IT_IS}
            report.doubt(f"{both} hold images of the same names and sizes, and each copy would be a sample.", choices)


def as_source(files: Sequence[Place], options: SourceOptions, report: Report, are_pieces: bool = False) -> Place:
    """As `as_folder`, for archives that are SRC: every file in them must be accounted for."""
    for fault in missing_files.gaps(patterns.by_their_paths(files)) if len(files) > 1 else ():
        report.lacks(f"{fault.told(fault.file.name)}.")
    report.other_folders.append(root := as_folder(files, options, report, are_pieces))
    return _around_the_images(root) if are_pieces else unwrapped(root, options)


def _around_the_images(root: ArchivePlace) -> Place:
    """The innermost folder that holds them all, and their tables. A split's folder or a class's is none."""

    def folders_with(fits: Callable[[str], bool]) -> list[str]:
        folders = (each for each in root.tree.folders if not any(is_litter(name, True) for name in each.split("/")))
        return [each for each in folders if any(fits(name) for _, name, _ in root.tree.every_file_in(each))]

    images = folders_with(lambda name: name.lower().endswith(IMAGE_EXTENSIONS) and not is_litter(name, False))
    top = posixpath.commonpath([*images, *folders_with(is_declared_table)] or [""])
    while top and (top in images or is_split(posixpath.basename(top))) and len(images) > 1:
        top = posixpath.dirname(top)
    return root / (posixpath.dirname(top) if WNID.fullmatch(posixpath.basename(top)) else top)


def unwrapped(folder: Place, options: SourceOptions) -> Place:
    """Most archives have one folder around everything. That of a lone split or ImageNet class is no wrapper."""
    folders, files = listing(folder, options)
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


def archives_at(place: Place, options: SourceOptions, report: Report) -> list[Place]:
    """The archive that it is, those that a pattern stands for, or those in a folder that holds no images of its own."""
    if patterns.is_pattern(place):
        files = patterns.files_of(place, options)
        archives = [file for file in files if EXTENSION.search(file.name)]
        for file in (file for file in files if archives and file not in archives):
            report.leave_out_file("file(s) that the pattern matches, and that are no archives", file)
        return archives
    if not place.is_dir():
        is_one = place.is_file() and (EXTENSION.search(place.name) or is_zip(place.head(4)))
        return [place] if is_one and not place.name.lower().endswith(".npz") else []
    found, images, extensions = [], list[str](), with_extensions(IMAGE_EXTENSIONS, options)
    for path, listed in walk(place, options):
        images += [posixpath.join(path, name) for name in listed.files if name.lower().endswith(extensions)]
        if images and (options.is_literal or len(images) > _MOST_FIGURES):
            return []
        found += [posixpath.join(path, name) for name in listed.files if EXTENSION.search(name)]
    if images and found and not _are_figures(images, found, place):
        return []
    return [place / path for path in sorted(found, key=natural)]


def _are_figures(images: list[str], archives: list[str], folder: Place) -> bool:
    """Whether a few images are only a README's, beside archives that hold the data."""
    homes = {posixpath.dirname(path) for path in images}
    sizes = [sum((folder / path).size() for path in paths) for paths in (images, archives)]
    return (
        not any(is_split(home) or may_be_a_class(home) for home in homes - {""})
        and len(homes) < 3
        and sizes[1] > 3 * sizes[0]
    )


def readable(kind: str, place: Place, options: SourceOptions, report: Report) -> Place:
    """SRC as a source of this kind takes it: an archive becomes a folder, or the one file that it holds.

    `folder`, `imagenet` and `pairs` open their own archives, and `webdataset` and `cifar` their own tars.
    """
    place = inside_archive(place, options, report)
    is_of_files = kind in ("detection", "segmentation", "anomaly", "unpaired")
    if kind in ("folder", "imagenet", "pairs") or not (is_of_files or place.is_file()):
        return place
    if kind == "detection" and place.is_dir() and any(".rec" in name.lower() for name in listing(place, options)[1]):
        return place
    files = archives_at(place, options, report)
    if not files or (kind in ("webdataset", "cifar") and not is_zip(place.head(4))):
        return place
    return _lone_file_or_all(as_source(files, options, report), options)


def _lone_file_or_all(folder: Place, options: SourceOptions) -> Place:
    folders, names = listing(folder, options)
    names = [name for name in names if not is_junk(name)]
    return folder / names[0] if len(names) == 1 and not folders else folder


def labels_place(options: SourceOptions, report: Report) -> Place | None:
    """What --labels names, which may lie in an archive."""
    if not options.labels:
        return None
    place = inside_archive(place_of(options.labels), options, report)
    if not place.name.lower().endswith(".zip") or not place.is_file():
        return place
    return _lone_file_or_all(as_source([place], options, report), options)
