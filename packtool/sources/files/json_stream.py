"""Reads the members of a large JSON file one at a time.

Each is parsed by Python's own decoder. ijson would do the same job, but it refuses NaN and raw control characters,
which label files written by Python and by hand do hold.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from packtool.sources.files.text import END_MARKS, Malformed, json_faults

_PIECE = 1 << 20
_LONGEST_TOKEN = 64  # a fault this near the window's end may only be a number or a word that the window cuts
_CONTENT = re.compile(f"[^ \t\r\n{END_MARKS}]")
_DECODER = json.JSONDecoder(strict=False)


class JsonStream:
    """A cursor in the text. Faults are raised as Malformed."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._window, self._at = stream, "", 0
        self._line, self._counted = 1, 0

    @property
    def line(self) -> int:
        self._line += self._window.count("\n", self._counted, self._at)
        self._counted = self._at
        return self._line

    def _read_more(self) -> bool:
        """Drops what has been read. The window doubles while one value fills it."""
        piece = self._stream.read(max(_PIECE, len(self._window) - self._at))
        if piece:
            self._line = self.line
            self._window, self._at, self._counted = self._window[self._at :] + piece, 0, 0
        return bool(piece)

    def peek(self) -> str:
        """The next character that is not white space, or "" at the end."""
        while not (found := _CONTENT.search(self._window, self._at)):
            self._at = len(self._window)
            if not self._read_more():
                return ""
        self._at = found.start()
        return found[0]

    def _expect(self, marks: str) -> str:
        if not (mark := self.peek()) or mark not in marks:
            cause = f"{' or '.join(marks)} should come here" if mark else "it is cut off"
            raise Malformed(f"line {self.line:,}", f"it is not JSON ({cause})")
        self._at += 1
        return mark

    def value(self) -> Any:
        """The next value, whole."""
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._window, self._at)
            except json.JSONDecodeError as error:
                is_cut = error.pos > len(self._window) - _LONGEST_TOKEN or error.msg.startswith("Unterminated")
                if not (is_cut and self._read_more()):
                    self._at = error.pos
                    raise Malformed(
                        f"line {self.line:,}", f"it is not JSON ({error.msg.removesuffix(' at')})"
                    ) from None
            except (RecursionError, ValueError):
                with json_faults():
                    raise
            else:
                if end < len(self._window) - _LONGEST_TOKEN or not self._read_more():
                    self._at = end
                    return value

    def _members(self, opening: str, closing: str) -> Iterator[None]:
        self._expect(opening)
        if self.peek() == closing:
            self._expect(closing)
            return
        yield
        while self._expect("," + closing) == ",":
            yield

    def items(self) -> Iterator[Any]:
        """The members of the list that comes next."""
        return (self.value() for _ in self._members("[", "]"))

    def keys(self) -> Iterator[str]:
        """The keys of the object that comes next. The caller reads each one's value."""
        for _ in self._members("{", "}"):
            if self.peek() != '"':
                raise Malformed(f"line {self.line:,}", "it is not JSON (a key in double quotes should come here)")
            key = self.value()
            self._expect(":")
            yield key

    def end(self) -> None:
        if self.peek():
            raise Malformed(f"line {self.line:,}", "it is not JSON (more follows its end)")
