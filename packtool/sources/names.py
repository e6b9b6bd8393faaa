"""Many names in little memory, and how names are compared and sorted."""

import bisect
import itertools
import re
import unicodedata
import zlib
from collections.abc import Iterable, Iterator

import numpy as np

_BLOCK = 128


class Names:
    """A list of text that takes a few bytes an item, so that listing 14 million files costs little memory."""

    def __init__(self) -> None:
        self._blocks: list[bytes | str] = []
        self._open: list[str] = []
        self._last: tuple[int, list[str]] = -1, []
        self._before_last = self._last  # an image and its mask lie in different blocks

    def append(self, name: str) -> None:
        self._open.append(name.replace("\0", "\\x00"))
        if len(self._open) == _BLOCK:
            self._blocks.append(zlib.compress("\0".join(self._open).encode("utf-8", "surrogatepass"), 1))
            self._open = []

    def expect_any_order(self) -> None:
        """Trades the compression for a quick jump to any item."""
        for number, block in enumerate(self._blocks):
            self._blocks[number] = _text_of(block)

    def __len__(self) -> int:
        return len(self._blocks) * _BLOCK + len(self._open)

    def __getitem__(self, index: int) -> str:
        number, block = self._last
        return (block if number == index // _BLOCK else self._block(index // _BLOCK))[index % _BLOCK]

    def _block(self, number: int) -> list[str]:
        if number == len(self._blocks):
            return self._open
        last = self._last
        if last[0] != number:
            other, self._before_last = self._before_last, last
            self._last = last = other if other[0] == number else (number, _unpacked(self._blocks[number]))
        return last[1]

    def take(self, indices: Iterable[int]) -> list[str]:
        """Quicker than one by one, where neighbours follow each other."""
        found, number, block = [], -1, self._open
        for index in indices:
            if index // _BLOCK != number:
                number = index // _BLOCK
                block = self._block(number)
            found.append(block[index % _BLOCK])
        return found

    def __iter__(self) -> Iterator[str]:
        return itertools.chain.from_iterable(itertools.chain(map(_unpacked, self._blocks[:]), [self._open[:]]))


def _text_of(block: bytes | str) -> str:
    return block if isinstance(block, str) else zlib.decompress(block).decode("utf-8", "surrogatepass")


def _unpacked(block: bytes | str) -> list[str]:
    return _text_of(block).split("\0")


class NameSet:
    """Tells whether a text is one of many, at 8 bytes each. It holds hashes, so it serves only its own process."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._hashes = np.sort(np.fromiter(map(hash, texts), np.int64)).data

    def __contains__(self, text: str) -> bool:
        at = bisect.bisect_left(self._hashes, hash(text))
        return at < len(self._hashes) and self._hashes[at] == hash(text)


def composed(text: str) -> str:
    """macOS spells an accented letter as two characters, and everyone else as one."""
    return unicodedata.normalize("NFC", text)


def natural(text: str) -> list[tuple[int, str]]:
    """A sort key that puts part2 before part10."""
    return [
        (len(part.lstrip("0")), part.lstrip("0")) if part.isdecimal() else (0, part)
        for part in re.split(r"(\d+)", text)
    ]
