"""From what a user writes to a Place."""

from packtool.storage import PathLike, checked_path, is_url
from packtool.storage.place import Place


def place_of(path: PathLike) -> Place:
    text = checked_path(path)
    if is_url(text):
        from packtool.storage.remote import RemotePlace

        return RemotePlace(text.rstrip("/"))
    return Place(text)
