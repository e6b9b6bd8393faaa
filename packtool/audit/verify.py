"""`packtool verify`: every file against its checksum, and each damaged one with the samples that it costs."""

import itertools

import numpy as np

from packtool.amounts import counted
from packtool.arrays import Array
from packtool.errors import PackError, printable, some
from packtool.pack import Manifest, damage, manifest
from packtool.pack.field_types import Runs
from packtool.pack.folders import manifest_at
from packtool.pack.pack import Pack
from packtool.pack.samples import digests_of
from packtool.progress import bar
from packtool.storage import File, checksum
from packtool.storage.place import Place

_SAMPLES_AT_ONCE = 1024


def damage_in(folder: Place, quiet: bool) -> list[str]:
    """One line for each damaged file."""
    about = manifest_at(folder)
    with bar("checking", sum(file.bytes for file in about.files()), is_shown=not quiet) as progress:
        faults = dict(damage.of_files(folder, about.files(), progress))
    lines = []
    if damage.is_manifest_altered(folder):
        lines.append(f"{folder / manifest.MANIFEST} has been reformatted since it was written.")
    if not faults:
        whole = Pack(folder.path)
        for name in about.fields:
            whole.column(name)
        for name, field in about.fields.items():
            if isinstance(field.kind, Runs) and (wrong := _with_wrong_runs(whole, name, field.kind)).size:
                lines.append(
                    f"{folder / about.fields[name].values.name} has masks that do not cover their images, in "
                    f"{counted(len(wrong), 'sample')}: {some(whole.column('name').take(wrong[:5]))}."
                )
        return lines
    pack = None if any(file in faults for file in about.column_files()) else Pack(folder.path, images=False)
    return lines + [
        f"{folder / file.name} {fault}. {_cost(folder, about, pack, file)}" for file, fault in faults.items()
    ]


def _with_wrong_runs(pack: Pack, name: str, kind: Runs) -> Array:
    """The samples whose runs don't add up to their pixels. Another program may have written such a pack."""
    column, pixels = pack.column(name), pack.sizes.prod(axis=1, dtype=np.int64)
    pixels *= kind.planes(pack, np.arange(pack.samples))
    starts, covered = np.append(0, column.sample_shapes[:, 0].cumsum(dtype=np.int64)), []
    for first in range(0, pack.samples, _SAMPLES_AT_ONCE):
        own = starts[first : first + _SAMPLES_AT_ONCE + 1]
        lengths = column.values[2 * own[0] : 2 * own[-1] : 2].clip(0)
        covered.append(np.diff(np.append(0, lengths.cumsum(dtype=np.int64))[own - own[0]]))
    return np.flatnonzero(np.concatenate(covered) != pixels)


def _cost(folder: Place, about: Manifest, pack: Pack | None, file: File) -> str:
    firsts = pack.shard_firsts if pack else np.cumsum([0, *(shard.samples for shard in about.image.shards)])
    for shard, (first, end) in zip(about.image.shards, itertools.pairwise(firsts.tolist()), strict=True):
        if shard.file == file:
            if first == end:
                return "It holds only samples that were dropped."
            indices = np.arange(first, end)
            held = f"It holds samples {first:,} to {end - 1:,}"
            if pack is None:
                return f"It holds {counted(shard.samples, 'image')}." if about.image.kept else f"{held}."
            hit, names = _hit(folder / file.name, pack, indices), pack.column("name")
            listed = some([names[each] for each in hit[:10]], 10) + (" and more" if len(hit) > 10 else "")
            spoiled = f"; {len(hit):,} of them {'is' if len(hit) == 1 else 'are'} damaged: {listed}"
            return (
                f"{held} ({printable(names[first])} to {printable(names[int(indices[-1])])}){spoiled if hit else ''}."
            )
    if file in about.history:
        return "It holds the record by which samples keep their side of a split."
    if file in (about.edits, about.spare):
        return "Only --append, relabel and --repair need it."
    name = next((name for name, field in about.fields.items() if file in (field.values, field.shapes)), None)
    return (
        f"It holds the {f'field {printable(name)}' if name else 'index of the images'} of all "
        f"{counted(about.samples, 'sample')}."
    )


def _hit(place: Place, pack: Pack, indices: np.ndarray[tuple[int], np.dtype[np.int64]]) -> list[int]:
    """The samples of a damaged shard whose own bytes have changed."""
    if not place.is_file():
        return list(indices.tolist())
    hit = []
    try:
        with place.open() as file:
            for index, (_, start, count) in zip(indices.tolist(), pack.locate(indices).tolist(), strict=True):
                file.seek(start)
                if checksum.digest(file.read(count)) != digests_of(pack, index):
                    hit.append(index)
    except (OSError, PackError):
        return list(indices.tolist())
    return hit
