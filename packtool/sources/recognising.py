"""Which kind of source a path is, for `packtool convert SRC OUT`."""

import collections
import contextlib
import itertools
import posixpath
import re
import shlex
import warnings
from collections.abc import Callable

from packtool.errors import SourceError, printable
from packtool.images.decode import describe
from packtool.sources.archives import opening
from packtool.sources.archives import place as archive_place
from packtool.sources.archives.base import member_path
from packtool.sources.archives.tar_headers import TarDamageError, is_tar, tar_members
from packtool.sources.archives.zip import is_zip
from packtool.sources.files import patterns
from packtool.sources.files.blocks import content_head, inflated
from packtool.sources.files.listing import IMAGE_EXTENSIONS, paths_in
from packtool.sources.formats import arrays, mnist, recordio, webdataset
from packtool.sources.formats.arrays import pixel_tables
from packtool.sources.formats.detection import recognise
from packtool.sources.formats.detection.mxnet import DetectionRecords
from packtool.sources.formats.parquet import files as parquet
from packtool.sources.formats.segmentation.recognise import a_mask_among
from packtool.sources.formats.segmentation.roles import role_of_folder
from packtool.sources.formats.tfrecord import frames
from packtool.sources.names import WNID, is_split
from packtool.sources.options import SourceOptions
from packtool.sources.report import Report
from packtool.storage.place import Place

_PEEKED_MEMBERS, _LISTED_FILES = 200, 200_000
_MANY_IMAGES, _LEAST_BYTES_OF_AN_IMAGE = 20, 700
_BY_START = {
    b"\x0a\x23\xd7\xce": "recordio", b"PAR1": "parquet", b"ARROW1": "parquet", b"\xff\xff\xff\xff": "parquet",
    b"\x93NUMPY": "arrays", b"MATLAB 5": "arrays", b"MATLAB 7.3": "hdf5", b"\x89HDF": "hdf5",
}  # fmt: skip
_NO_CLASSES = re.compile(r".*(?:images?|imgs?|masks?|labels?|segmentation\w*|annotations?)|data|obj\w*|\d{4}", re.I)
Evidence = dict[str, str]  # for each kind that the source could be, what speaks for it


def kind_of(place: Place, options: SourceOptions, takes: Callable[[str], bool]) -> tuple[str, Report]:
    """`takes` says whether the given options go with a kind. The account keeps any archive open that was listed."""
    report = Report(place)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the conversion gives them
        found = _evidence(opening.inside_archive(place, options, report), options, report)
    fitting = {kind: sign for kind, sign in found.items() if takes(kind)} or found
    if len(fitting) == 1:
        return next(iter(fitting)), report
    if not fitting:
        what = "holds no images, arrays or shards" if place.is_dir() else f"is {describe(place.head(200))}"
        raise SourceError(f"{place} is no source that packtool knows: it {what}. See packtool convert --help.")
    path = printable(shlex.quote(str(place)))
    choices = "".join(
        f"\n  packtool convert {kind} {path} OUT    ({printable(sign)})" for kind, sign in fitting.items()
    )
    raise SourceError(f"{place} could be read in several ways. Name the kind:{choices}")


def _evidence(place: Place, options: SourceOptions, report: Report) -> Evidence:
    if patterns.is_pattern(place):
        return _of_files(patterns.files_of(place), options, report)
    if place.is_dir():
        return _of_folder(place, options, report)
    if not place.is_file() and place.name.endswith(".rec"):  # for its parts
        return {"recordio": place.name}
    return _of_files([place], options, report)


def _of_files(files: list[Place], options: SourceOptions, report: Report) -> Evidence:
    """By the first one's content, or else by its name, so that a failed download gets its kind's own error."""
    file, name = files[0], files[0].name.lower()
    start = file.head(512)
    if is_zip(start) and not name.endswith(".npz"):
        return _of_folder(opening.unwrapped(opening.as_folder(files, options, report)), options, report)
    if start.startswith(recordio.MAGIC):
        return _of_records(file, options)
    if kind := next((kind for magic, kind in _BY_START.items() if start.startswith(magic)), None):
        return {kind: file.name}
    if frames.is_tfrecord(start) or frames.is_tfrecord(start := content_head(file)):
        return {"tfrecord": file.name}
    if is_tar(start):
        return _of_tars(files, options, report)
    if re.match(rb"\0\0[\x08-\x0e][\x03\x04]", start):
        return {"mnist": file.name}
    if name.endswith((".yaml", ".yml")) or (name.endswith((".json", ".xml", ".csv")) and recognise.layout_of(file)):
        return {"detection": file.name}
    kind = _kind_by_name(file.name) or ("arrays" if pixel_tables.holds_pixels(file) else "")
    return {kind: file.name} if kind else {}


def _kind_by_name(name: str) -> str:
    signs = {
        "recordio": recordio.NAME.fullmatch(name),
        "parquet": parquet.EXTENSION.search(name),
        "tfrecord": frames.EXTENSION.search(name),
        "mnist": mnist.FILE.fullmatch(name),
        "cifar": re.fullmatch(r"(?:data_batch_\d|test_batch)(?:\.bin)?|fine_label_names\.txt|meta", name),
        "hdf5": name.lower().endswith((".h5", ".hdf5")),
        "arrays": name.lower().endswith(arrays.EXTENSIONS),
    }
    return next((kind for kind, holds in signs.items() if holds), "")


def _of_records(file: Place, options: SourceOptions) -> Evidence:
    """Nothing marks a label as one of boxes, but few others have that form."""
    with contextlib.suppress(SourceError):
        records = DetectionRecords([file], options, Report(file))
        if any(len(records.load(index).fields["boxes"]) for index in range(min(records.count, 20))):
            return {"detection": file.name}
    return {"recordio": file.name}


def _first_members(file: Place) -> list[str]:
    with inflated(file) as stream, contextlib.suppress(TarDamageError):
        paths: list[str] = []
        for member in itertools.islice(tar_members(stream), _PEEKED_MEMBERS):
            paths += [member_path(member.name)] if member.kind == "file" else []
            if member.size > 1 << 24 or (member.offset > 1 << 20 and len(paths) >= 8):  # passing them takes time
                break
    return paths


def _of_tars(files: list[Place], options: SourceOptions, report: Report) -> Evidence:
    first, paths = files[0], _first_members(files[0])
    names = list(map(posixpath.basename, paths))
    if "ilsvrc" in first.name.lower() or any(
        WNID.fullmatch(name.removesuffix(".tar")) for name in (first.name, *names)
    ):
        return {"imagenet": first.name}
    if "cifar" in map(_kind_by_name, names):
        return {"cifar": first.name}
    if _look_like_a_shard(paths, bool(options.labels)) and not _holds_boxes(first):
        return {"webdataset": first.name}
    if paths and all(WNID.fullmatch(posixpath.basename(posixpath.dirname(path))) for path in paths):
        return {"folder": first.name}  # too large to list twice
    try:
        return _of_folder(opening.unwrapped(opening.as_folder(files, options, report)), options, report)
    except SourceError:  # `folder` says what is wrong with it too, and can convert a plain one up to its cut
        if len(files) > 1 or not paths or not all(path.lower().endswith(IMAGE_EXTENSIONS) for path in paths):
            raise
        return {"folder": first.name}


def _look_like_a_shard(paths: list[str], has_a_table: bool) -> bool:
    """In a shard, each image has its label or caption next to it, or the images lie in no folder."""
    named = filter(None, map(webdataset.key_and_extension, paths))
    samples = [{extension for _, extension in group} for _, group in itertools.groupby(named, lambda each: each[0])]
    images = [extensions for extensions in samples if any(map(webdataset.is_image, extensions))]
    is_flat = len(images) == len(samples) and not any("/" in path for path in paths)
    is_in_class_folders = any("/" in path for path in paths) and not any(each & {"cls", "json"} for each in images)
    are_paired = 2 * sum(len(extensions) > 1 for extensions in images) > len(samples) and not is_in_class_folders
    return bool(images) and not has_a_table and (is_flat or are_paired)


def _holds_boxes(file: Place) -> bool:
    """Whether a tar's first text files are a detection set's."""
    with inflated(file) as stream, contextlib.suppress(TarDamageError):
        for member in itertools.islice(tar_members(stream), 20):
            is_small = (
                member.kind == "file"
                and 0 < member.size < 1 << 24
                and member.name.lower().endswith(recognise.EXTENSIONS)
            )
            if is_small and recognise.layout_in(member.name, stream.read(min(member.size, 1 << 16))):
                return True
    return False


def _of_folder(folder: Place, options: SourceOptions, report: Report) -> Evidence:
    images, others = list[str](), list[str]()
    for path in itertools.islice(paths_in(folder, is_quiet=True), _LISTED_FILES):
        (images if path.lower().endswith(IMAGE_EXTENSIONS) else others).append(path)
    if (folder / "ILSVRC/Data/CLS-LOC").is_dir() or any(re.match(r"ILSVRC2012_img_\w+\.tar$", path) for path in others):
        return {"imagenet": "ILSVRC's own layout"}
    packed = [path for path in others if archive_place.EXTENSION.search(path)]
    found, rest = _by_names(folder, others, packed, options, report)
    is_beside_shards = not found and 0 < len(images) < _MANY_IMAGES and _has_shards(folder, packed, options)
    if images and not is_beside_shards:
        # Labels and statistics in .mat or .npy often lie beside images, and a few previews beside shards.
        least_bytes = _LEAST_BYTES_OF_AN_IMAGE * len(images) if len(images) >= _MANY_IMAGES else 0
        found = {kind: path for kind, path in found.items() if (folder / path).size() >= least_bytes}
        if not found or len(images) >= _MANY_IMAGES or found.keys() & {"arrays", "hdf5"}:
            return found | _of_images(folder, images, rest, options, report)
    if packed and found.keys() == {"arrays"} and 10 * (folder / found["arrays"]).size() < (folder / packed[0]).size():
        found = {}  # labels again
    if found:
        return found
    tables = [path for path in rest if path.lower().endswith(pixel_tables.EXTENSIONS)]
    if table := next((path for path in tables[:8] if pixel_tables.holds_pixels(folder / path)), None):
        return {"arrays": table}
    found = _of_files([folder / path for path in packed], options, report) if packed else {}
    labels = recognise.among(folder, rest) if found.keys() == {"folder"} else None
    return {"detection": labels.names[0]} if labels and not labels.layout.is_per_image else found


def _by_names(
    folder: Place, paths: list[str], packed: list[str], options: SourceOptions, report: Report
) -> tuple[Evidence, list[str]]:
    """What these files' names show, and the paths of those that show nothing."""
    # img2dataset writes a table beside each tar, and statistics.
    stems = {archive_place.EXTENSION.sub("", path) for path in packed}
    stems |= {path.removesuffix("_stats.json") for path in paths if packed and path.endswith("_stats.json")}
    by_kind = collections.defaultdict(list)
    for path in (path for path in paths if posixpath.splitext(path)[0] not in stems):
        by_kind[_kind_by_name(posixpath.basename(path))].append(path)
    rest = by_kind.pop("", [])
    found = {kind: own[0] for kind, own in by_kind.items()}
    if "recordio" in found:
        found |= _of_files([folder / found.pop("recordio")], options, report)
    return found, rest


def _has_shards(folder: Place, packed: list[str], options: SourceOptions) -> bool:
    tars = [folder / path for path in packed if webdataset.EXTENSION.search(path)]
    return bool(tars) and _look_like_a_shard(_first_members(tars[0]), bool(options.labels))


def _of_images(folder: Place, images: list[str], others: list[str], options: SourceOptions, report: Report) -> Evidence:
    if options.masks:
        return {"segmentation": "--masks"}
    if options.labels:
        labels = recognise.in_place(opening.labels_place(options, report) or folder)
        return {"detection": f"{labels.layout.name}"} if labels else {"folder": images[0]}
    evidence = {}
    labels = recognise.among(folder, others) or recognise.beside(folder)
    if labels and (not labels.layout.is_relative or _are_yolos(labels, images)):
        evidence["detection"] = f"{labels.layout.name}: {labels.names[0]}"
    if mask := a_mask_among(folder, images, options):
        evidence["segmentation"] = f"masks such as {mask}"
    has_folders_of_masks = bool(mask and role_of_folder(posixpath.dirname(mask)))
    homes = {posixpath.basename(posixpath.dirname(path)) for path in images}
    classes = sorted(home for home in homes if home and not is_split(home) and not _NO_CLASSES.fullmatch(home))
    is_declared = any(path.lower().endswith((".yaml", ".yml")) for path in others)
    if evidence and len(classes) > 1 and not is_declared and not has_folders_of_masks:
        evidence["folder"] = f"class folders such as {classes[0]}"
    return evidence or {"folder": images[0]}


def _are_yolos(labels: recognise.LabelFiles, images: list[str]) -> bool:
    """An empty caption looks like YOLO's file for an image without objects, so one of them must have a box."""
    names = map(posixpath.basename, images)
    stems = {stem for name in names for stem in (name, posixpath.splitext(name)[0])}
    own = (labels.folder / path for path in labels.names if posixpath.splitext(posixpath.basename(path))[0] in stems)
    first = next((file for file in own if file.head(64).strip()), None)
    return first is not None and recognise.layout_of(first) is not None
