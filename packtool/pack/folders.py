"""Finds the manifest at a Place. Where there is none, it says what is there instead."""

import contextlib
import json

from packtool.errors import PackError, printable, some
from packtool.pack import Manifest
from packtool.pack.manifest import MANIFEST, MAX_MANIFEST_BYTES, decode
from packtool.storage.place import MissingFileError, Place

UNFINISHED = "unfinished.json"


def manifest_at(folder: Place) -> Manifest:
    file = folder / MANIFEST
    try:
        return decode(file.read_small(MAX_MANIFEST_BYTES), str(file))[0]
    except MissingFileError:
        raise not_a_pack(folder) from None


def packs_at(place: Place) -> dict[str, Place]:
    """The pack itself under "", or one for each split."""
    if place.is_dir() and not (place / MANIFEST).is_file():
        inside = {
            each.name: each.place for each in place.entries() if each.is_dir and (each.place / MANIFEST).is_file()
        }
        if inside:
            return dict(sorted(inside.items(), key=lambda item: not item[0].lower().startswith("train")))
    return {"": place}


def not_a_pack(folder: Place) -> PackError:
    with contextlib.suppress(MissingFileError):  # one that is there and can't be read has its own error
        (folder / MANIFEST).read_small(MAX_MANIFEST_BYTES)
    for marker in (folder / UNFINISHED, folder.parent / UNFINISHED):
        if marker.is_file():
            try:
                command = json.loads(marker.read_small(1 << 20))["command"]
            except (ValueError, KeyError, TypeError, RecursionError):
                command = "the same packtool convert command"
            return PackError(
                f"{folder} is an unfinished pack: its conversion stopped, or still runs. To finish it, run:\n  "
                + printable(command)
            )
    if folder.is_file():
        return PackError(f"{folder} is a file, and a pack is a folder. Make one with packtool convert.")
    if not folder.is_dir():
        is_in_a_pack = (folder.parent / MANIFEST).is_file()
        return PackError(f"{folder} does not exist." + f" {folder.parent} is one pack, without splits." * is_in_a_pack)
    inside = [each.place for each in folder.entries()[:50] if each.is_dir and (each.place / MANIFEST).is_file()]
    if inside:
        return PackError(f"{folder} holds one pack for each split. Open one of them: {some(inside)}.")
    return PackError(f"{folder} is not a pack: it has no {MANIFEST}. Make one with packtool convert.")
