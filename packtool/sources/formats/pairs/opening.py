"""From a folder, an archive or shards of pairs to splits."""

import collections
import posixpath
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from packtool.arrays import Array
from packtool.errors import OptionError, SourceError, printable, some
from packtool.pack import IMAGE
from packtool.sources import unpacking, vocabulary
from packtool.sources.files import patterns
from packtool.sources.files.file_samples import FileSamples
from packtool.sources.files.listing import Files
from packtool.sources.format import MANY_IMAGES, Listing, format_named, listing_of
from packtool.sources.formats.pairs import members, tables
from packtool.sources.formats.pairs.members import Members
from packtool.sources.formats.pairs.samples import Groups, Halved
from packtool.sources.formats.webdataset import key_and_extension
from packtool.sources.layout import captions, marks, roles
from packtool.sources.options import SourceOptions, refuse_options
from packtool.sources.report import Report
from packtool.sources.splits import Fault, Indexed, Splits, with_faults
from packtool.sources.tables.joining import JoinedTable
from packtool.sources.tables.reading import tables_of_pairs
from packtool.sources.vocabulary import DEPTH_EXTENSIONS, REST, training_first
from packtool.storage.place import Place


def splits(place: Place, options: SourceOptions, report: Report) -> Splits:
    if kind := _kind_of_shards(place, report):
        return _in_shards(kind, place, report)
    archives = unpacking.archives_at(place, options, report)
    root = unpacking.as_source(archives, options, report) if archives else place
    if not root.is_dir():
        raise SourceError(f"{place} is no folder, archive or shard. For a table of pairs, name its images' folder.")
    extensions = ",".join([options.extensions or "", *DEPTH_EXTENSIONS])
    files = report.add_listing(Files(root, replace(options, extensions=extensions)))
    if not len(files.names):
        raise SourceError(f"{root} holds no image. See --extensions.")
    found = tables.tables_of(files, report)
    sheets, named, lists_pairs = [each.sheet for each in found], IMAGE, False
    if options.side_by_side:
        own = members.by_halves(files, report)
    elif lists_pairs := bool(found) and len(found[0].columns) > 1:
        own, named, sheets = tables.by_rows(found, files, report)
    else:
        own = members.by_paths(files, report)
    roles.tell_of_roles(own.where, report)
    if not len(own.numbers[IMAGE]):
        raise own.faults[0].fatal()
    _account_for_arrays(files, own, report)
    files.names.expect_any_order()
    report.sample_of_image = np.arange(len(files.names))
    for numbers in (*own.numbers.values(), own.numbers[named]):
        report.know_images(files, numbers)
        report.sample_of_image[numbers] = own.numbers[named]
    joined = tables_of_pairs(sheets, files, bool(options.labels) and not lists_pairs, report)
    sources = _sources(files, own, named, joined, report)
    _tell_of_scenes(next(iter(sources.values())), report)
    return with_faults(sources, own.faults)


def _kind_of_shards(place: Place, report: Report) -> str:
    """For records with several images. In a tar, those of one sample share their key, as 1.lr.png and 1.hr.png do."""
    if place.is_dir():
        listing = listing_of(place, report)
    else:
        first = patterns.files_of(place, report.options)[0] if patterns.is_pattern(place) else place
        listing = Listing(first.parent, [], [first.name], report, is_one_file=True)
    if len(listing.images) >= MANY_IMAGES or report.options.labels:
        return ""
    named = filter(None, map(key_and_extension, filter(tables.is_a_path, listing.first_members)))
    counts = collections.Counter(key for key, _ in named)
    if 2 * sum(count > 1 for count in counts.values()) > len(counts) and format_named("webdataset").recognise(listing):
        return "webdataset"
    signs = ((kind, format_named(kind).recognise(listing)) for kind in ("parquet", "tfrecord"))
    return next((kind for kind, sign in signs if sign and (sign.is_sure or not listing.images)), "")


def _in_shards(kind: str, place: Place, report: Report) -> Splits:
    if report.options.side_by_side:
        raise OptionError(f"--side-by-side is for image files, and {place} holds {kind} records.")
    refuse_options(report.options, ("label_separator", "extensions"), "image files")
    report.wants_roles = True
    return format_named(kind).splits(place, report.options, report)


def _account_for_arrays(files: Files, own: Members, report: Report) -> None:
    """They were listed as images in case they held depth."""
    rest = np.setdiff1d(np.flatnonzero(~report.listings[files]), np.concatenate(list(own.numbers.values()))).tolist()
    arrays = [number for number in rest if files.names[number].lower().endswith(DEPTH_EXTENSIONS)]
    report.leave_out_images(".npy or .pfm file(s)", files, arrays, "If they are depth, name them with --role.")


def _tell_of_scenes(source: Indexed, report: Report) -> None:
    """Folders that another kind of source would make classes of."""
    samples = source.samples
    assert isinstance(samples, FileSamples)
    homes = {posixpath.dirname(samples.name(index)) for index in range(source.count)}
    names = {name for home in homes for name in home.split("/") if name}
    scenes = sorted(name for name in names if not all(name in home.split("/") for home in homes))
    if (scenes := list(filter(vocabulary.may_be_a_class, scenes))) and "label" not in samples.fields:
        report.note(f"The folders {some(scenes, 3)} are taken as scenes. If they are classes, give a table of labels.")


def _sources(files: Files, own: Members, named: str, joined: list[JoinedTable], report: Report) -> dict[str, Indexed]:
    """`named` is the role whose files name the samples."""
    place_of = np.zeros(len(files.names), np.int64)
    place_of[own.numbers[named]] = np.arange(len(own.numbers[named]))
    found = {}
    for split, source in _of_one_role(files, own.numbers[named], joined, report).items():
        assert isinstance(source.samples, FileSamples)
        numbers = {role: every[place_of[source.samples.numbers]] for role, every in own.numbers.items()}
        found[split] = _with_roles(source, numbers, own, report)
    return found


def _with_roles(source: Indexed, numbers: dict[str, Array], found: Members, report: Report) -> Indexed:
    """A caption may lie beside any of a sample's files."""
    samples, options = source.samples, report.options
    assert isinstance(samples, FileSamples)
    for own in numbers.values():
        beside = source.with_samples(FileSamples(samples.files, own, samples.fields, samples.prefix))
        captioned = captions.with_captions(beside, report).samples
        assert isinstance(captioned, FileSamples)
        samples = samples.with_fields(captioned.fields)
    if taken := sorted(samples.fields.keys() & numbers.keys()):
        fields = {f"source_{name}" if name in taken else name: values for name, values in samples.fields.items()}
        samples = FileSamples(samples.files, samples.numbers, fields, samples.prefix)
        report.note(f"{some(taken)} is a role, so the column of that name is the field source_{taken[0]}.")
    halves = found.halves
    return replace(
        source.with_samples(Halved(samples, halves, options.max_pixels) if halves else Groups(samples, numbers)),
        roles=list(numbers)[1:],
        depth_roles=roles.depth_among(found.where),
        settled={"side_by_side": True} if halves else {},
    )


def _of_one_role(files: Files, numbers: Array, joined: Sequence[JoinedTable], report: Report) -> dict[str, Indexed]:
    """These images in their splits, with what the tables say of them."""
    if not joined:
        by_folders = _by_folders(files, numbers, report)
        return {split: Indexed(FileSamples(files, own, None, _prefix(files, own))) for split, own in by_folders.items()}
    found: dict[str, Indexed] = {}
    has_no_row = ~np.any([table.covers(numbers) for table in joined], axis=0)
    for table in joined:
        own = numbers[table.covers(numbers)]
        report.has_declared_splits |= table.has_splits
        for split, each in (table.by_split(own) if table.has_splits else _by_folders(files, own, report)).items():
            if split in found:
                choices = {f"To use {printable(one.file.name)}": ["--labels", one.file] for one in joined[:5]}
                report.stop("Several tables name the images of one split, in different columns.", choices)
            if split or not table.has_splits:  # the others' rows are faults
                found[split] = table.source(each, _prefix(files, each))
        if table.has_splits:
            report.read_as("splits", f"{some(sorted(found, key=training_first))}, by {table.told}")
        report.faults += table.faults
    lost = [files.names[number] for number in numbers[has_no_row].tolist()]
    cause = f"{printable(joined[0].file.name)} has no row for it. To do without that table, pass it to --ignore"
    if not found:
        raise report.faults[0].fatal() if report.faults else SourceError(f"{joined[0].file} names none of the pairs.")
    return with_faults(found, [Fault(files.root / name, "", name, cause, True) for name in lost])


def _split_of_folder(names: Sequence[str]) -> str:
    """The outermost, but a folder that is called val or test is held out wherever it lies."""
    found = [split for name in names if (split := vocabulary.split_in(name, loosely=True))]
    exact = [vocabulary.split_in(name, loosely=True) for name in names if vocabulary.is_split(name)]
    return next((split for split in reversed(exact) if split != "train"), found[0] if found else "")


def _by_folders(files: Files, numbers: Array, report: Report) -> dict[str, Array]:
    """Images in no split's folder are for training, unless that has one."""
    homes = [posixpath.dirname(files.names[number]) for number in numbers.tolist()]
    shared = marks.shared_depth([f"{home}/" for home in {*homes}])
    split_of = {home: _split_of_folder(home.split("/")[shared:]) for home in {*homes}}
    if not any(split_of.values()):
        return {_split_of_folder(homes[0].split("/")[:shared]): numbers}
    rest = REST if any(map(vocabulary.is_called_train, split_of.values())) else "train"
    if unnamed := sorted(home for home, split in split_of.items() if not split):
        report.note(f"No split is named for {some([home or '.' for home in unnamed], 3)}, so that goes into {rest}.")
    splits = np.array([split_of[home] or rest for home in homes])
    return {split: numbers[splits == split] for split in dict.fromkeys(splits.tolist())}


def _prefix(files: Files, numbers: Array) -> str:
    """The split's own folder, after which its samples' names start."""
    around = posixpath.commonpath(list({posixpath.dirname(files.names[each]) for each in numbers.tolist()}) or [""])
    while around and not vocabulary.is_split(posixpath.basename(around)):
        around = posixpath.dirname(around)
    return around and around + "/"
