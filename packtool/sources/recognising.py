"""Which kind of source a path is, for `packtool convert SRC OUT`. Every format is asked."""

import itertools
import posixpath
import shlex
from collections.abc import Callable

from packtool.errors import SourceError, printable, some
from packtool.images.decode import describe, looks_like_an_image
from packtool.sources import unpacking
from packtool.sources.archives.tar_headers import is_tar
from packtool.sources.archives.zip import is_zip
from packtool.sources.files import patterns
from packtool.sources.files.listing import paths_in
from packtool.sources.format import Listing, Sign, format_named, listing_of
from packtool.sources.formats import FORMATS
from packtool.sources.options import SourceOptions
from packtool.sources.report import Report
from packtool.sources.vocabulary import IMAGE_EXTENSIONS, is_junk
from packtool.storage.place import Place


def kind_of(place: Place, options: SourceOptions, takes: Callable[[str], bool], usual: str = "") -> tuple[str, Report]:
    """`takes` says whether the given options go with a kind. `usual` is the kind of the pack at OUT, which is taken
    if it fits at all. The report keeps any archive open that was listed."""
    report = Report(place, options)
    found = _signs(unpacking.inside_archive(place, options, report), report)
    fitting = {kind: sign for kind, sign in found.items() if takes(kind)} or found
    best = max((sign[1:] for sign in fitting.values()), default=())
    fitting = {kind: sign for kind, sign in fitting.items() if sign[1:] == best}
    if usual in found or (usual == "pairs" and found):  # which may fit only by the roles that its pack records
        return usual, report
    if len(fitting) == 1:
        return next(iter(fitting)), report
    if not fitting:
        what = _content_of(place, report) if place.is_dir() else f"is {describe(place.head(200))}"
        raise SourceError(f"{place} is no source that packtool knows: it {what}. See packtool convert --help.")
    path = printable(shlex.quote(str(place)))
    choices = "".join(
        f"\n  packtool convert {kind} {path} OUT    ({printable(sign.text)})" for kind, sign in fitting.items()
    )
    raise SourceError(f"{place} could be read in several ways. Name the kind:{choices}")


def _content_of(folder: Place, report: Report) -> str:
    """For a folder that no format knows."""
    paths = itertools.islice(paths_in(folder, report.options), 200)
    others = [path for path in paths if not is_junk(posixpath.basename(path))]
    if images := [path for path in others[:20] if looks_like_an_image((folder / path).head(64))]:
        report.stop(
            f"Its images, such as {printable(images[0])}, have no image's extension.",
            {"To take every file": ["--extensions", "*"]},
        )
    if packed := [path for path in others if path.lower().endswith((".rar", ".7z"))]:
        return f"holds {some(packed, 3)}, and only zip and tar archives are read. Unpack it first"
    return "holds no images, arrays or shards" + (
        f" by the names of its files, such as {some(others, 3)}" * bool(others)
    )


def _asked(listing: Listing) -> dict[str, Sign]:
    return {kind: sign for kind in FORMATS if (sign := format_named(kind).recognise(listing))}


def _signs(place: Place, report: Report) -> dict[str, Sign]:
    """Archives that no format knows as they are, are opened as a folder."""
    options = report.options
    if place.is_dir():
        listing = listing_of(place, report)
        archives = unpacking.archives_at(place, options, report) if listing.archives else []
    else:
        archives = patterns.files_of(place, options) if patterns.is_pattern(place) else [place]
        listing = Listing(archives[0].parent, [], [archives[0].name], report, is_one_file=True)
        if not place.name.endswith(".rec") or place.is_file():  # x.rec may stand for its parts
            archives[0].size()
        archives = archives if is_tar(listing.start) or is_zip(listing.start) else []
    found = _asked(listing)
    if not archives or any(sign.is_sure for sign in found.values()) or (found and not listing.images):
        return found
    try:
        inside = unpacking.unwrapped(unpacking.as_folder(archives, options, report), options)
    except SourceError:  # `folder` says what is wrong with a plain tar too, and can convert it up to its cut
        members = listing.first_members
        if len(archives) > 1 or not members or not all(path.lower().endswith(IMAGE_EXTENSIONS) for path in members):
            raise
        return {"folder": Sign(archives[0].name)}
    return _asked(listing_of(inside, report, None if listing.is_one_file else listing))
