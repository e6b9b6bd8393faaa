"""What --append and relabel have done to a pack. It is JSON, kept in a file of the pack that no Reader opens."""

import dataclasses
import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from packtool.arrays import Array
from packtool.errors import REPAIR, PackError
from packtool.pack import Manifest, Origin
from packtool.pack.pack import HEADER_BYTES, Pack
from packtool.storage.checksum import checksum
from packtool.storage.place import MissingFileError, Place

_LISTS = {"relabelled", "dropped", "replaced", "duplicates", "earlier_digests"}
_LISTS_OF_LISTS = {"source_labels", "indexed", "retired"}


@dataclass(frozen=True)
class Edits:
    """A *row* is an image's place among those that the shards hold. Unlike a sample's index, it never changes."""

    appended: int = 0
    origins: tuple[Origin, ...] = ()  # how the appended sources were read
    relabelled: tuple[int, ...] = ()  # rows
    dropped: tuple[str, ...] = ()  # names, in the order of their rows
    replaced: tuple[int, ...] = ()  # among those, the rows whose place another sample has taken
    duplicates: tuple[int, ...] = ()  # and those that --duplicates drop took out
    source_labels: tuple[tuple[int, Any], ...] = ()  # relabelled rows, each with the label that its source gave it
    indexed: tuple[tuple[int, int], ...] = ()  # the indices that relabel's tables have used, each with its row then
    earlier_digests: tuple[str, ...] = ()
    retired: tuple[tuple[str, ...], ...] = ()  # the files that each of the last edits replaced. Readers may want them

    def encoded(self) -> Array:
        return np.frombuffer(json.dumps(vars(self), default=vars).encode(), np.uint8)


def edits_of(folder: Place, manifest: Manifest) -> Edits:
    if not manifest.edits:
        return Edits()
    file = folder / manifest.edits.name
    try:
        data = file.read(0, min(manifest.edits.bytes, file.size()))
        if checksum([data]) != manifest.edits.xxh3:
            raise PackError(f"{file} fails its checksum, so it is damaged. {REPAIR}")
        found = json.loads(data[HEADER_BYTES:])
        known = {each.name for each in dataclasses.fields(Origin)}
        origins = tuple(Origin(**{key: each[key] for key in known & each.keys()}) for each in found["origins"])
        lists: dict[str, Any] = {key: tuple(found[key]) for key in _LISTS & found.keys()}
        lists |= {key: tuple(map(tuple, found[key])) for key in _LISTS_OF_LISTS & found.keys()}
        return Edits(int(found["appended"]), origins, **lists)
    except MissingFileError:
        raise PackError(f"{file} is missing. {REPAIR}") from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise PackError(f"{file} is not a record of edits.") from None


def stored_count(pack: Pack) -> int:
    return sum(shard.samples for shard in pack.manifest.image.shards)


def rows_of(pack: Pack) -> Array:
    """Each sample's row."""
    return np.arange(pack.samples) if pack.rows is None else pack.rows


def gone_rows(pack: Pack) -> Array:
    """Of the stored images that are no samples any more."""
    return np.delete(np.arange(stored_count(pack)), rows_of(pack))


def names_by_row(pack: Pack, edits: Edits) -> list[str]:
    """Of the samples and of those that were dropped."""
    names: list[str] = pack.column("name").take(np.arange(pack.samples))
    if pack.rows is None:
        return names
    is_kept = np.zeros(stored_count(pack), bool)
    is_kept[pack.rows] = True
    if len(edits.dropped) != len(is_kept) - pack.samples:
        raise PackError(f"{pack} has dropped samples, and no record of their names.")
    kept, dropped = iter(names), iter(edits.dropped)
    return [next(kept if each else dropped) for each in is_kept.tolist()]
