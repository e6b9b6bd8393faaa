"""Which text files name a source's images: tables of labels, lists of splits, and whatever else may be either."""

import contextlib
import itertools
import posixpath
import re
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from packtool.errors import StorageError
from packtool.sources.files.listing import Files, listing, path_key
from packtool.sources.files.text import lines_of, text_at_start
from packtool.sources.layout import matching
from packtool.sources.names import NameSet
from packtool.sources.report import Report
from packtool.sources.vocabulary import (
    IMAGE_EXTENSIONS,
    is_junk,
    is_named_as_captions,
    is_named_as_output,
    is_named_as_predictions,
    is_split,
    split_in,
    split_of_list,
    stem_of,
)
from packtool.storage.place import Place

TEXTS = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".lst", ".list", ".xml", ".dat")
_PROSE_OR_CODE = (".md", ".rst", ".tex", ".html", ".htm", ".svg", ".log", ".ini", ".py", ".ipynb", ".js", ".sh", ".bat")
_MOST_FILES, _SNIFFED_BYTES = 200, 1 << 15
_UP_TO_AN_EXTENSION = re.compile(rf"\s*(.*?(?:{'|'.join(map(re.escape, IMAGE_EXTENSIONS))}))(?![\w.])", re.I)


class Mention(NamedTuple):
    """A file of which the start names images."""

    path: str
    file: Place
    has_values: bool  # beside the names
    text: str  # that start


class _ImageNames:
    """Made when it is first asked, since it takes seconds for a million images."""

    def __init__(self, files: Files) -> None:
        self._keys = NameSet(map(matching.key_of, files.names))
        self.found: dict[str, Mention | None] = {}

    def has(self, cell: str) -> bool:
        return bool(cell) and matching.key_of(cell) in self._keys


_of_listing: "weakref.WeakKeyDictionary[Files, _ImageNames]" = weakref.WeakKeyDictionary()
_texts_of_listing: "weakref.WeakKeyDictionary[Files, list[str]]" = weakref.WeakKeyDictionary()


def _names_of(files: Files) -> _ImageNames:
    if files not in _of_listing:
        _of_listing[files] = _ImageNames(files)
    return _of_listing[files]


def image_test(files: Files) -> Callable[[str], bool]:
    """Tells whether a cell could name one of the images."""
    return _names_of(files).has


def ignored_test(report: Report) -> Callable[[str], bool]:
    """Tells whether a label that has no image names one that --ignore has left out."""
    paths = [path for files in report.listings for path in files.ignored]
    keys = {matching.key_of(path) for path in paths if path.lower().endswith(IMAGE_EXTENSIONS)}
    folders = {posixpath.basename(path[:-1]) for path in paths if path.endswith("/")}
    return lambda name: matching.key_of(name) in keys or not folders.isdisjoint(matching.parts_of(name)[:-1])


def is_named_after_an_image(path: str, files: Files) -> bool:
    """As a.txt or a.jpg.txt is. train.txt is a list, even where an image is called train.jpg."""
    stem = stem_of(path)
    return image_test(files)(stem) and not (stem.isalpha() and split_of_list(path) == stem.lower())


def listed_split(path: str, files: Files) -> str:
    """The split that a file would list: by its own name, or as splits/val/ids.txt by a folder without images."""
    home = posixpath.dirname(path)
    is_of_lists = is_split(posixpath.basename(home)) and not len(files.tree(home))
    return split_of_list(path) or (split_in(posixpath.basename(home)) if is_of_lists else "")


def reference_in(line: str, names_an_image: Callable[[str], bool]) -> str:
    """The part of a line that names an image, or "". A bare number does only at its start."""
    cells = [cell.strip(" \"'") for cell in re.split(r"[,;\t|]", line[:4096])]
    up_to = [found[1] for cell in cells if (found := _UP_TO_AN_EXTENSION.match(cell))]
    words = [word.strip("\"'") for word in cells[0].split()]
    candidates = [*up_to, *(each.rpartition(" ")[2] for each in up_to), cells[0], *words[:1]]
    candidates += [cell for cell in (*cells[1:], *words[1:]) if not cell.isdecimal()]
    return next(filter(names_an_image, candidates), "")


def _mention(path: str, folder: Place, files: Files) -> Mention | None:
    file, names_an_image = folder / path, image_test(files)
    text = text_at_start(file, _SNIFFED_BYTES)
    if is_nested := text.lstrip().startswith(("{", "[", "<")):
        pieces = [each for each in re.findall(r'"([^"]*)"|>([^<>]*)<', text) for each in each if each.strip()]
        references = [each for each in pieces if names_an_image(each)]
    else:
        pieces = [line.strip() for line in lines_of(text) if line.strip(" ,;\t")]
        references = list(filter(None, (reference_in(line, names_an_image) for line in pieces)))
    share, count = len(references) / max(len(pieces) - 1, 1), len(set(references)) * file.size() / max(len(text), 1)
    around = len(files.tree(posixpath.dirname(path))) or len(files.names)  # it may speak of its own folder alone
    covers_many = 2 * count >= min(around, 200) or (listed_split(path, files) and (is_nested or share >= 0.5))
    covers_many = covers_many or (is_named_as_captions(path) and share >= 0.5)
    if all(map(str.isdecimal, references)):  # a list of classes has numbers too
        covers_many = (2 * count >= around or listed_split(path, files)) and (is_nested or share >= 0.6)
    if not references or not covers_many:
        return None
    bare = sum(piece.strip("\"',;") in {*references} for piece in pieces[:50])
    return Mention(path, file, is_nested or 2 * bare < min(len(pieces), 50), text)


def mentions(files: Files, report: Report) -> Iterator[Mention]:
    """Among the files that are not used so far, the shallowest first. A model's output is none.

    Where SRC is a folder with archives of the images, its own files follow.
    """
    is_around = files.root.is_in_archive and not report.source.is_in_archive and report.source.is_dir()
    if files not in _texts_of_listing:  # it may have a label file for each image, so this is done once
        _texts_of_listing[files] = _texts_among(files.others, files)
    own = [(files.root, path) for path in _texts_of_listing[files]]
    beside = _texts_among(listing(report.source, report.options)[1], files) if is_around else []
    known = report.known_files() if own or beside else ()
    unused = (
        each for each in (*own, *((report.source, name) for name in beside)) if path_key(each[0] / each[1]) not in known
    )
    for folder, path in itertools.islice(unused, _MOST_FILES):
        found = _names_of(files).found
        if (key := path_key(folder / path)) not in found:
            found[key] = None
            with contextlib.suppress(StorageError):  # it is counted among the unused files
                found[key] = _mention(path, folder, files)
        if mention := found[key]:
            yield mention


def unlikely_mentions(paths: Iterable[str], files: Files) -> Iterator[Mention]:
    """Among those of these files that `mentions` passes over for their names, such as run.catalog or results.csv."""
    for path in paths:
        is_likely = _is_a_text(path) and not is_named_as_output(path)
        if not (is_likely or path.lower().endswith(_PROSE_OR_CODE) or is_named_as_predictions(path)):
            with contextlib.suppress(StorageError):
                if b"\0" not in (files.root / path).head(1024) and (mention := _mention(path, files.root, files)):
                    yield mention


def _is_a_text(path: str) -> bool:
    """A list that is called just train needs no extension."""
    return path.lower().endswith(TEXTS) or is_split(posixpath.basename(path))


def _texts_among(paths: Iterable[str], files: Files) -> list[str]:
    texts = (path for path in paths if _is_a_text(path) and not is_named_after_an_image(path, files))
    kept = (path for path in texts if not is_junk(posixpath.basename(path)) and not is_named_as_output(path))
    return sorted(kept, key=lambda path: (path.count("/"), len(path), path))
