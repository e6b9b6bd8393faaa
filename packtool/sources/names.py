"""Names of files, records and splits."""

import bisect
import itertools
import re
import unicodedata
import zlib
from collections.abc import Collection, Iterable, Iterator

import numpy as np

_BLOCK = 128
ROBOFLOW_TABLE = "_classes.csv"  # a column of 0 and 1 for each class
WNID = re.compile(r"n\d{8}")  # an ImageNet class
MOST_SPLITS = 100  # that a column may make
SPLIT_NAME = re.compile(r"[^\W_][\w -]{0,99}")  # what a table may call a split, since it names a folder
_SPLIT = r"train(?:ing)?|val(?:id(?:ation)?)?|test(?:ing)?|dev|eval"


class Names:
    """A list of text that takes a few bytes an item, so that listing 14 million files costs little memory."""

    def __init__(self) -> None:
        self._blocks: list[bytes] = []
        self._open: list[str] = []
        self._last: tuple[int, list[str]] = -1, []

    def append(self, name: str) -> None:
        self._open.append(name.replace("\0", "\\x00"))
        if len(self._open) == _BLOCK:
            self._blocks.append(zlib.compress("\0".join(self._open).encode("utf-8", "surrogatepass"), 1))
            self._open = []

    def __len__(self) -> int:
        return len(self._blocks) * _BLOCK + len(self._open)

    def __getitem__(self, index: int) -> str:
        number, at = divmod(index, _BLOCK)
        if number == len(self._blocks):
            return self._open[at]
        last = self._last
        if last[0] != number:
            self._last = last = (
                number,
                zlib.decompress(self._blocks[number]).decode("utf-8", "surrogatepass").split("\0"),
            )
        return last[1][at]

    def __iter__(self) -> Iterator[str]:
        return map(self.__getitem__, range(len(self)))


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


def is_split(name: str) -> bool:
    """Whether a folder's whole name is that of a split, such as train, Testing, val2017 or training_set."""
    return bool(re.fullmatch(rf"(?:seg_)?(?:{_SPLIT})(?:[ _-]?(?:\d+|set|data|images))?", name.lower()))


def split_in(path: str) -> str:
    """The first word of a path that names a split, or "" if there is none."""
    match = re.search(rf"(?<![a-z])(?:trainval|{_SPLIT})(?![a-z])", path.lower())
    return match[0].removesuffix("ing") if match else ""


def splits_of(paths: Collection[str]) -> dict[str, str]:
    """The split that each path names. A folder around them all, like test_data/, counts if nothing else does."""
    named = [path.split("/") for path in paths if split_in(path)]
    shared = sum(1 for _ in itertools.takewhile(lambda parts: len(set(parts)) == 1, zip(*named, strict=False)))
    below = {path: split_in("/".join(path.split("/")[shared:])) if split_in(path) else "" for path in paths}
    return below if len(set(below.values()) - {""}) > 1 else {path: split_in(path) for path in paths}


def is_same_split(one: str, other: str) -> bool:
    """Whether two paths name one split, as valid/ and val.json do."""
    return bool(split_in(one)) and split_in(one)[:3] == split_in(other)[:3]


def is_declared_table(name: str) -> bool:
    """The label tables that Hugging Face and Roboflow put beside the images."""
    return name.lower() in ("metadata.jsonl", "metadata.csv", ROBOFLOW_TABLE)


def is_called_train(name: str) -> bool:
    return split_in(name).startswith("train")


def training_first(name: str) -> tuple[bool, str]:
    """A sort key for splits. The first gives its classes and statistics to the others."""
    return not is_called_train(name), name
