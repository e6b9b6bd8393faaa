"""Label files as text, JSON and lists of classes, in the encodings that people's tools save."""

import collections
import contextlib
import io
import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from packtool.errors import SourceError, printable
from packtool.images.decode import describe
from packtool.sources.options import SourceOptions
from packtool.storage.paths import place_of
from packtool.storage.place import Place
from packtool.storage.remote import CHUNK_BYTES

END_MARKS = "\x1a\0"  # what DOS programs and some editors leave at the end
RAISE_LIMIT = " Raise it with --max-label-size."


class Malformed(SourceError):
    """What is wrong in a label file, and at which line or key. Whoever knows what the file covers decides its fate."""

    def __init__(self, spot: str, cause: str) -> None:
        super().__init__(spot, cause)
        self.spot, self.cause = spot, cause

    def fatal(self, place: Place) -> SourceError:
        return SourceError(f"{place}{', ' if self.spot else ''}{self.spot}: {self.cause}.")


def _text_and_encoding(data: bytes) -> tuple[str, str]:
    import ftfy  # late, since it takes as long to load as a small conversion does

    try:
        return ftfy.guess_bytes(data)
    except UnicodeError:
        raise Malformed("", "it begins as UTF-16, and is cut off or damaged") from None


def decoded(data: bytes) -> str:
    """From UTF-8, UTF-16 with its byte order mark, or Windows-1252."""
    return _text_and_encoding(data)[0].removeprefix("\ufeff").rstrip(END_MARKS)


def whole_characters(start: bytes) -> bytes:
    """A file's first bytes, without a character that their end may cut."""
    end = len(start) - len(start) % 2
    while end and start[end - 1] > 127:
        end -= 2
    return start[:end]


def text_at_start(place: Place, length: int) -> str:
    """To tell what a file is. It is empty for one that is no text."""
    start = place.head(length)
    try:
        return decoded(start if len(start) < length else whole_characters(start))
    except Malformed:
        return ""


def _check_is_text(start: bytes, text: str) -> None:
    if "\0" in text or re.match(r"\s*(?:version https://git-lfs|<!doctype html|<html|404: not found)", text, re.I):
        raise Malformed("", f"it is not a label file: it is {describe(start)}")


def read_text(place: Place, limit_bytes: int) -> str:
    data = place.read_small(limit_bytes, RAISE_LIMIT)
    text = decoded(data)
    _check_is_text(data, text[:4096])
    return text


class TextFile:
    """A label file that may be too large to hold in memory. It is decoded as `decoded` would."""

    def __init__(self, place: Place, limit_bytes: int) -> None:
        self.place = place
        place.check_size(limit_bytes, RAISE_LIMIT)
        start = place.head(4096)
        _check_is_text(start, decoded(whole_characters(start)))
        telling = next((chunk for chunk in place.chunks() if not chunk.isascii()), b"")
        encoding = _text_and_encoding(whole_characters(telling) if len(telling) >= CHUNK_BYTES else telling)[1]
        self._encoding = "utf-8-sig" if encoding.startswith("utf-8") else encoding

    @contextlib.contextmanager
    def open(self) -> Iterator[TextIO]:
        try:
            with self.place.faults(), io.TextIOWrapper(self.place.open(), self._encoding) as stream:
                yield stream
        except UnicodeError:
            raise Malformed("", "its parts are in different encodings. Save it as UTF-8") from None

    def lines(self) -> Iterator[str]:
        with self.open() as stream:
            for line in stream:
                yield line.rstrip(END_MARKS)


def lines_of(text: str) -> list[str]:
    """Unlike str.splitlines, it cuts at no character that a name could hold."""
    return re.split(r"\r*\n|\r", text)


@contextlib.contextmanager
def json_faults(lines_before: int = 0) -> Iterator[None]:
    """Turns what the json module raises into Malformed. `lines_before` are those above the text that it was given."""
    try:
        yield
    except json.JSONDecodeError as error:
        spot = f"line {lines_before + error.lineno:,}"
        raise Malformed(spot, f"it is not JSON ({error.msg}, at column {error.colno:,})") from None
    except RecursionError:
        raise Malformed("", "its JSON is nested hundreds of levels deep, and no label file is") from None
    except ValueError as error:
        raise Malformed("", f"it is not JSON ({printable(error)})") from None


def read_json(place: Place, limit_bytes: int) -> Any:
    text = read_text(place, limit_bytes)
    with json_faults():
        return json.loads(text, strict=False)


def read_classes(place: Place, limit_bytes: int) -> list[str]:
    """One name a line, or a JSON list."""
    try:
        if place.name.lower().endswith(".json"):
            names = read_json(place, limit_bytes)
            if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
                raise Malformed("", "it should be a list of class names")
        else:
            names = [line.strip() for line in lines_of(read_text(place, limit_bytes)) if line.strip()]
        if not names:
            raise Malformed("", "it names no class")
    except Malformed as error:
        raise error.fatal(place) from None
    return names


def listed_classes(options: SourceOptions) -> tuple[str, ...]:
    """Those of --classes, which is a file or the names themselves."""
    if options.classes is None or isinstance(options.classes, tuple):
        return options.classes or ()
    return tuple(read_classes(place_of(options.classes), options.max_label_bytes))


def repeated(names: Any) -> list[str]:
    return [name for name, count in collections.Counter(names).items() if count > 1]
