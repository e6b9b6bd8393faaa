"""A pack's samples one at a time, for everything but the Reader's batches."""

from typing import Any

import numpy as np

from packtool.arrays import Array
from packtool.errors import REPAIR, BadImage, DamagedSampleError, PackError, PacktoolError
from packtool.kernel import Buffers, native
from packtool.pack import IMAGE
from packtool.pack.field_types import HasColumns
from packtool.pack.pack import Pack
from packtool.storage import LocalFolder
from packtool.storage.checksum import digest
from packtool.stores import RAW


def digests_of(pack: Pack, indices: Any = slice(None)) -> Array:
    """Of these samples' stored bytes."""
    digests: Array = pack.array(pack.manifest.image.digests)[indices if pack.rows is None else pack.rows[indices]]
    return digests


def image_key(digests: Any, heights: Any) -> Array:
    """Equal for *twins*, whose stored pixels are the same. A digest alone would take a 2 x 8 image for a 4 x 4 one."""
    spread = np.array(heights, np.uint64, ndmin=1) * np.uint64(0x9E3779B97F4A7C15)
    return np.array(digests, np.uint64, ndmin=1) + spread


def keys_of(pack: Pack) -> Array:
    """Each sample's `image_key`."""
    return image_key(digests_of(pack), pack.sizes[:, 0])


def picture_keys(pack: Pack) -> Array:
    """A row for each sample, with an `image_key` for each role by which it may be a duplicate. The first always counts.

    Another does not where it is depth or blank, and then the first one's key stands in its place.
    """
    if not (file := pack.manifest.image.role_digests):
        return keys_of(pack)[:, None]
    digests, heights = pack.array(file)[slice(None) if pack.rows is None else pack.rows], pack.sizes[:, 0]
    keys = [image_key(digests[:, 0], heights)]
    for own, role in zip(digests.T[1:], pack.manifest.roles.values(), strict=True):
        if not role.recipe.depth:
            keys.append(np.where(own == 0, keys[0], image_key(own, role.scaled(heights))))
    return np.stack(keys, axis=1)


def keys_by_row(pack: Pack) -> Array:
    """Those of the samples that were dropped too."""
    image = pack.manifest.image
    return image_key(pack.array(image.digests), pack.array(image.shapes)[:, 0] if image.shapes else pack.sizes[0, 0])


def _fails_its_checksum(pack: Pack, index: int) -> PackError:
    shard = pack.manifest.image.shards[pack.locate(np.array([index]))[0, 0]]
    return PackError(
        f"{pack.folder.where(shard.file.name)}: sample {index:,} fails its checksum, so it is damaged. {REPAIR}"
    )


def check_digests(data: Any, indices: Array, buffers: Buffers, locations: Array) -> None:
    """For `verify=True`. The samples, of one pack or of several, lie at these locations in the buffers."""
    found = [digest(buffers.each[number][0][start : start + length]) for number, start, length in locations.tolist()]
    for pack, are_its, own in [(data, slice(None), indices)] if isinstance(data, Pack) else data.by_pack(indices):
        if (wrong := own[np.array(found, np.uint64)[are_its] != digests_of(pack, own)]).size:
            pack.check_intact()
            raise _fails_its_checksum(pack, int(wrong[0]))


def cause_of(error: PacktoolError, data: Any, indices: Array) -> PacktoolError:
    """What to report for an error of the kernel's on these samples."""
    data.check_intact()  # a file that was cut short comes first
    if not isinstance(error, DamagedSampleError):
        return error
    return PackError(f"{data}, sample {indices[error.args[0]]:,}: {error.args[1]}. Run packtool verify.")


def stored_bytes(pack: Pack, index: int) -> Array:
    """Read-only. From object storage just these are fetched, and they are always checked."""
    locations = pack.locate(indices := np.array([index]))
    number, start, length = locations[0].tolist()
    file = pack.manifest.image.shards[number].file
    if isinstance(pack.folder, LocalFolder):
        native.watch_mappings()  # a DataLoader's worker has set a handler of its own
        if pack.verify:
            check_digests(pack, indices, pack.buffers, locations)
        return pack.folder.content(file)[start : start + length]
    if (downloaded := pack.folder.part(file, start, length, int(digests_of(pack, index)))) is None:
        raise _fails_its_checksum(pack, index)
    return downloaded


def role_bytes(pack: Pack, index: int, role: str, stored: Array) -> Array:
    """One image's part of a sample's `stored_bytes`."""
    if not pack.manifest.roles:
        return stored
    _, start, length = pack.locate_role(role, np.array([index]), np.zeros((1, 3), np.int64))[0].tolist()
    return stored[start : start + length]


def image_of(pack: Pack, index: int, role: str = IMAGE) -> Array:
    """H x W x C, in the role's dtype. The caller owns it."""
    data, own = role_bytes(pack, index, role, stored_bytes(pack, index)), pack.manifest.all_roles[role]
    height, width = map(own.scaled, pack.sizes[index].tolist())
    try:
        return (
            (pack.decoder_of(role) or RAW).decode(data, (height, width, own.recipe.channels), own.recipe.dtype).copy()
        )
    except BadImage as error:
        raise PackError(f"{pack}, sample {index:,}: {error}. Run packtool verify.") from None
    finally:
        pack.check_intact()


def value_of(data: HasColumns, name: str, index: int) -> Any:
    """One sample's field as a caller gets it: a number, text or an array."""
    return data.manifest.fields[name].kind.value(data, name, index)
