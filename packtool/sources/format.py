"""What a format is: a function that recognises a listing, and one that gives its splits."""

import contextlib
import functools
import importlib
import itertools
import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from packtool.errors import SourceError
from packtool.sources import vocabulary
from packtool.sources.archives import tree
from packtool.sources.archives.archive import member_path
from packtool.sources.archives.tar_headers import TarDamageError, is_tar, tar_members
from packtool.sources.buffers.blocks import content_head, inflated
from packtool.sources.files.listing import paths_in, with_extensions
from packtool.sources.options import SourceOptions
from packtool.sources.report import Report
from packtool.sources.splits import Splits
from packtool.storage.place import Place

MANY_IMAGES = 20  # fewer may be a README's figures
_LEAST_BYTES_OF_AN_IMAGE, _PEEKED_MEMBERS, _LISTED_FILES = 700, 200, 200_000


class Sign(NamedTuple):
    """What speaks for a format. One that `is_sure` outranks those that only fit, and one that `is_own` outranks all:
    the files are one dataset's own, whatever else they look like."""

    text: str
    is_sure: bool = False
    is_own: bool = False


@dataclass(frozen=True, eq=False)
class Listing:
    """The paths in `folder` of a source's first files. Where SRC is one file, `others` has just that.

    For the content of archives that lie in a folder, `around` is that folder's listing.
    """

    folder: Place
    images: list[str]
    others: list[str]
    report: Report
    is_one_file: bool = False
    around: "Listing | None" = None

    @property
    def options(self) -> SourceOptions:
        return self.report.options

    @functools.cached_property
    def start(self) -> bytes:
        """Of the one file's content, inflated."""
        with contextlib.suppress(SourceError):  # its format says what is wrong with it
            return content_head(self.folder / self.others[0]) if self.is_one_file else b""
        return b""

    @functools.cached_property
    def archives(self) -> list[str]:
        return [path for path in self.others if tree.EXTENSION.search(path)]

    @functools.cached_property
    def first_tar(self) -> Place | None:
        """If the images are too few to be the data."""
        paths = self.others if self.is_one_file else self.archives if len(self.images) < MANY_IMAGES else []
        with contextlib.suppress(SourceError):
            return next((file for path in paths[:1] if is_tar(content_head(file := self.folder / path))), None)
        return None

    @functools.cached_property
    def first_members(self) -> list[str]:
        """The paths of the first files in `first_tar`."""
        paths: list[str] = []
        if not self.first_tar:
            return paths
        with inflated(self.first_tar) as stream, contextlib.suppress(TarDamageError):
            for member in itertools.islice(tar_members(stream), _PEEKED_MEMBERS):
                paths += [member_path(member.name)] if member.kind == "file" else []
                if member.size > 1 << 24 or (member.offset > 1 << 20 and len(paths) >= 8):  # passing them takes time
                    break
        return paths

    @functools.cached_property
    def has_class_folders(self) -> bool:
        """Whether the images' own folders are named as classes may be."""
        homes = {posixpath.basename(posixpath.dirname(path)) for path in self.images} - {""}
        return sum(map(vocabulary.may_be_a_class, homes)) > 1

    def container(self, name: re.Pattern[str], *magics: bytes, may_hold_labels: bool = False) -> Sign | None:
        """For a format whose files hold many images. One that `may_hold_labels` alone counts for less beside others.

        A file is known by its content, or else by its name, so that a failed download gets its format's own error.
        """
        if self.is_one_file:
            is_sure = bool(magics) and self.start.startswith(magics)
            return Sign(self.others[0], is_sure) if is_sure or name.search(self.others[0]) else None
        # img2dataset writes a table beside each tar, and statistics.
        stems = {tree.EXTENSION.sub("", path) for path in self.archives}
        stems |= {path.removesuffix("_stats.json") for path in self.others if stems and path.endswith("_stats.json")}
        paths = (path for path in self.others if name.search(posixpath.basename(path)))
        if not (path := next((path for path in paths if posixpath.splitext(path)[0] not in stems), None)):
            return None
        least_bytes = _LEAST_BYTES_OF_AN_IMAGE * len(self.images) if len(self.images) >= MANY_IMAGES else 0
        if may_hold_labels and self.archives and not self.images:
            least_bytes = (self.folder / self.archives[0]).size() // 10
        if least_bytes and (self.folder / path).size() < least_bytes:
            return None
        are_figures = len(self.images) < MANY_IMAGES and not (may_hold_labels and self.has_class_folders)
        return Sign(path, is_sure=are_figures and bool(self.images))


def listing_of(folder: Place, report: Report, around: Listing | None = None) -> Listing:
    images, others, extensions = list[str](), list[str](), with_extensions(vocabulary.IMAGE_EXTENSIONS, report.options)
    for path in itertools.islice(paths_in(folder, report.options), _LISTED_FILES):
        (images if path.lower().endswith(extensions) else others).append(path)
    return Listing(folder, images, others, report, around=around)


class Format(NamedTuple):
    recognise: Callable[[Listing], Sign | None]
    splits: Callable[[Place, SourceOptions, Report], Splits]


def format_named(kind: str) -> Format:
    """Formats are loaded only when they are asked, since some take long."""
    found: Format = importlib.import_module(f"packtool.sources.formats.{kind}").FORMAT
    return found
