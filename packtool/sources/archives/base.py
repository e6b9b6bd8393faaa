"""What a zip and a tar have in common."""

import abc
import functools
from typing import NamedTuple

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


class Archive(abc.ABC):
    """`links` are the names of members that are neither files nor folders. It must survive pickling."""

    is_sequential = False

    def __init__(self, place: Place) -> None:
        self.place = place
        self.size, self.stamp = place.stat()
        self.members, self.folders, self.links = list[Member](), list[str](), list[str]()

    @functools.cached_property
    def changed_at(self) -> float:
        return self.place.changed_at()

    @abc.abstractmethod
    def read(self, member: Member, start: int, length: int) -> bytes:
        """The span must lie within the member. Damage to that member alone is an UnreadableFileError."""
