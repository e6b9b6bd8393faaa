"""Label files as text, JSON and lists of classes, in the encodings that people's tools save."""

import codecs
import collections
import json
import re
from collections.abc import Callable
from typing import Any

from packtool.errors import SourceError, printable
from packtool.pack.place import Place
from packtool.pixels.decode import describe

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32", codecs.BOM_UTF32_BE: "utf-32", codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16", codecs.BOM_UTF8: "utf-8-sig",
}  # fmt: skip
RAISE_LIMIT = " Raise it with --max-label-size."


class Malformed(SourceError):
    """What is wrong in a label file, and at which line or key. Whoever knows what the file covers decides its fate."""

    def __init__(self, spot: str, cause: str) -> None:
        super().__init__(spot, cause)
        self.spot, self.cause = spot, cause

    def fatal(self, place: Place) -> SourceError:
        return SourceError(f"{place}{', ' * bool(self.spot)}{self.spot}: {self.cause}.")


def decoded(data: bytes) -> str:
    """By its byte order mark; else as UTF-8; else as Windows saves it."""
    encoding = next((name for mark, name in _MARKS.items() if data.startswith(mark)), None)
    if encoding is None and len(data) >= 4 and (data[0] == data[2] == 0) != (data[1] == data[3] == 0):
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        text = data.decode(encoding or "utf-8")
    except UnicodeDecodeError:
        text = data.decode(encoding, "replace") if encoding else data.decode("cp1252", "surrogateescape")
    return text.rstrip("\x1a\0")


def read_text(place: Place, limit_bytes: int) -> str:
    data = place.read_small(limit_bytes, RAISE_LIMIT)
    text = decoded(data)
    if "\0" in text[:4096] or re.match(
        r"\s*(?:version https://git-lfs|<!doctype html|<html|404: not found)", text, re.I
    ):
        raise Malformed("", f"it is not a label file: it is {describe(data)}")
    return text


def lines_of(text: str) -> list[str]:
    """Unlike str.splitlines, it cuts at no character that a name could hold."""
    return re.split(r"\r*\n|\r", text)


def read_json(place: Place, limit_bytes: int, hook: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    try:
        return json.loads(read_text(place, limit_bytes), object_hook=hook, strict=False)
    except json.JSONDecodeError as error:
        raise Malformed(f"line {error.lineno:,}", f"it is not JSON ({error.msg}, at column {error.colno:,})") from None
    except RecursionError:
        raise Malformed("", "its JSON is nested hundreds of levels deep, and no label file is") from None
    except ValueError as error:
        raise Malformed("", f"it is not JSON ({printable(error)})") from None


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


def repeated(names: Any) -> list[str]:
    return [name for name, count in collections.Counter(names).items() if count > 1]
