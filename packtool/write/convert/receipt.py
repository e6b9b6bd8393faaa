"""What a finished shard leaves beside itself until the commit: proof that it is done, and its samples' fields."""

import collections
import dataclasses
import io
import json
import re
import zipfile
from dataclasses import dataclass, field

import numpy as np

from packtool.pack import Shard, Skipped
from packtool.sources.splits import ClassName
from packtool.storage import File
from packtool.storage.place import MissingFileError, Place
from packtool.write.convert import chunks
from packtool.write.convert.chunks import ColumnChunk
from packtool.write.convert.prepare import Encoded, Preparation, Prepared

RECEIPT_FILE = re.compile(r"receipt-\d{1,9}\.npz", re.ASCII)


@dataclass
class Receipt:
    """Of any run of samples. `key` changes with the options and with those samples. `shards` are its files."""

    samples: int = 0
    columns: dict[str, ColumnChunk] = field(default_factory=dict)
    counts: collections.Counter[str] = field(default_factory=collections.Counter)
    skipped: list[Skipped] = field(default_factory=list)
    key: str = ""
    shards: list[Shard] = field(default_factory=list)
    class_names: set[ClassName] = field(default_factory=set)

    def save(self, folder: Place, number: int) -> None:
        texts = {name: column.is_text for name, column in self.columns.items()}
        skipped = [dataclasses.astuple(each) for each in self.skipped]
        shards = [dataclasses.astuple(each) for each in self.shards]
        about = json.dumps(
            [self.samples, texts, self.counts, skipped, self.key, shards, *sorted(self.class_names)]
        ).encode()
        buffer = io.BytesIO()
        np.savez(
            buffer,
            np.frombuffer(about, np.uint8),
            *(part for each in self.columns.values() for part in (each.values, each.shapes)),
        )
        place_of_receipt(folder, number).write(buffer.getvalue())


def place_of_receipt(folder: Place, number: int) -> Place:
    return folder / f"receipt-{number:05d}.npz"


def load_receipt(folder: Place, number: int) -> Receipt | None:
    """None if it is missing or damaged. The zip's CRC shows damage."""
    try:
        with np.load(io.BytesIO(place_of_receipt(folder, number).read_small(1 << 40)), allow_pickle=False) as arrays:
            samples, texts, counts, skipped, key, shards, *class_names = json.loads(arrays["arr_0"].tobytes())
            columns = {
                name: ColumnChunk(arrays[f"arr_{2 * at + 1}"], arrays[f"arr_{2 * at + 2}"], is_text)
                for at, (name, is_text) in enumerate(texts.items())
            }
        return Receipt(
            samples,
            columns,
            collections.Counter(counts),
            [Skipped(*each) for each in skipped],
            key,
            [Shard(File(*file), count) for file, count in shards],
            {ClassName(*each) for each in class_names},
        )
    except (MissingFileError, zipfile.BadZipFile, ValueError, KeyError, TypeError, EOFError, OSError, RuntimeError):
        return None


def receipt_of(samples: list[Prepared], names: list[str], skipped: list[Skipped], preparation: Preparation) -> Receipt:
    columns = {}
    if samples:
        columns = {name: chunks.chunk_of([each.fields[name] for each in samples]) for name in samples[0].fields}
        columns["name"] = chunks.chunk_of(names)
        for name in samples[0].last_fields:
            columns[name] = chunks.chunk_of([each.last_fields[name] for each in samples])
        columns[chunks.SIZES] = chunks.fixed(np.array([each.size for each in samples], np.int32))
        columns[chunks.DIGESTS] = chunks.fixed(np.array([each.digest for each in samples], np.uint64))
        columns |= _of_images([each.images for each in samples], preparation)
    counts = collections.Counter(trait for each in samples for trait in each.traits)
    class_names = {name for each in samples for name in each.class_names}
    return Receipt(len(samples), columns, counts, skipped, class_names=class_names)


def _of_images(samples: list[dict[str, Encoded]], preparation: Preparation) -> dict[str, ColumnChunk]:
    columns = {}
    for name in preparation.all_roles:
        if psnrs := [round(100 * psnr) for each in samples if (psnr := each[name].psnr) is not None]:
            columns[chunks.PSNRS + name] = np.array(psnrs, np.int64)
    if any(each.store.length(1, 1, 1) is None for each in preparation.all_roles.values()):
        columns[chunks.LENGTHS] = np.array([[one.length for one in each.values()] for each in samples], np.int32)
    if preparation.roles:
        columns[chunks.ROLE_DIGESTS] = np.array([[one.digest for one in each.values()] for each in samples], np.uint64)
    return {name: chunks.fixed(rows) for name, rows in columns.items()}


def merged(parts: list[Receipt]) -> Receipt:
    filled = [part for part in parts if part.samples]
    columns = {
        name: chunks.joined([part.columns[name] for part in filled]) for name in (filled[0].columns if filled else ())
    }
    whole = Receipt(sum(part.samples for part in parts), columns)
    for part in parts:
        whole.counts.update(part.counts)
        whole.skipped += part.skipped
        whole.class_names |= part.class_names
    return whole
