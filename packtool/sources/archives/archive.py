"""What a zip and a tar have in common: a list of members, at a few bytes each, and a way to read one."""

import abc
import array
import collections
import functools
import posixpath
from collections.abc import Iterator
from typing import NamedTuple

from packtool.sources.names import Names
from packtool.sources.splits import Fault
from packtool.storage.place import Place


class Member(NamedTuple):
    """A file in an archive. `offset` is where it begins. The last three are a zip's."""

    path: str
    offset: int
    size: int
    stored_size: int = 0
    method: int = 0
    crc: int = 0


def member_path(name: str) -> str:
    """Without a leading slash or dots, which unpacking would drop too."""
    return "/".join(part for part in name.split("/") if part not in ("", ".", ".."))


class Folder:
    """The members in one folder, in the archive's order. Each has equally many `numbers`."""

    def __init__(self) -> None:
        self.names, self.numbers = Names(), array.array("q")

    def numbers_of(self, at: int) -> "array.array[int]":
        width = len(self.numbers) // len(self.names)
        return self.numbers[at * width : (at + 1) * width]


class Archive(abc.ABC):
    """`links` are the names of members that are neither files nor folders. `cuts` are where members were lost.

    It must survive pickling.
    """

    is_sequential = False

    def __init__(self, place: Place) -> None:
        self.place = place
        self.size, self.stamp = place.stat()
        self.folders = collections.defaultdict[str, Folder](Folder)
        self.links, self.cuts = list[str](), list[Fault]()

    @functools.cached_property
    def changed_at(self) -> float:
        return self.place.changed_at()

    def add(self, path: str, *numbers: int) -> None:
        """`numbers` are those of a Member."""
        home, _, name = path.rpartition("/")
        if name:
            self.folders[home].names.append(name)
            self.folders[home].numbers.extend(numbers)

    def add_folder(self, path: str) -> None:
        self.folders.setdefault(path, Folder())

    def member(self, home: str, at: int) -> Member:
        folder = self.folders[home]
        return Member(posixpath.join(home, folder.names[at]), *folder.numbers_of(at))

    def paths(self) -> Iterator[str]:
        return (posixpath.join(home, name) for home, folder in self.folders.items() for name in folder.names)

    def expect_any_order(self) -> None:  # noqa: B027
        """Members will be read in another order than their own."""

    @abc.abstractmethod
    def read(self, member: Member, start: int, length: int) -> bytes:
        """The span must lie within the member. Damage to that member alone is an UnreadableFileError."""
