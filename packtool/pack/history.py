"""An edited pack's samples as they were when they came in, by which `split` gives each the side that it first had.

A *generation* is the samples that the pack had before its first edit, or those of one append. Each is one file, which
never changes: an .npz archive of its arrays.
"""

import dataclasses
import io
import json
import zipfile
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from packtool.arrays import Array
from packtool.errors import PackError
from packtool.pack.columns import Column, RaggedColumn, only
from packtool.pack.edits import rows_of
from packtool.pack.pack import Pack
from packtool.pack.samples import picture_keys
from packtool.storage import File


class Generation(NamedTuple):
    rows: Array
    keys: Array  # see samples.picture_keys
    replaces: Array  # for each sample, the row whose place it took, or -1
    class_count: int
    columns: dict[str, Column]

    def encoded(self) -> bytes:
        fields = {name: (column.field.dtype, column.field.shape) for name, column in self.columns.items()}
        arrays = {"about": np.frombuffer(json.dumps([self.class_count, fields]).encode(), np.uint8)}
        arrays |= {
            "rows": self.rows,
            "keys": self.keys if self.keys.shape[1] > 1 else self.keys[:, 0],
            "replaces": self.replaces,
        }
        for number, column in enumerate(self.columns.values()):
            arrays[f"values{number}"] = column.values
            if column.shapes is not None:
                arrays[f"shapes{number}"] = column.shapes
        np.savez(buffer := io.BytesIO(), **arrays)  # type: ignore[arg-type]
        return buffer.getvalue()


def recorded_fields(pack: Pack) -> list[str]:
    """Those that can stratify or group: one value for each sample, or one list."""
    return [name for name, field in pack.manifest.fields.items() if len(field.shape) <= 1]


def generation_of(pack: Pack, names: Collection[str], first_row: int = 0) -> Generation:
    """The samples from a row on, as they are now, with these fields."""
    is_new = rows_of(pack) >= first_row
    columns = {name: only(pack.column(name), is_new) if first_row else pack.column(name) for name in names}
    rows = rows_of(pack)[is_new]
    return Generation(rows, picture_keys(pack)[is_new], np.full(len(rows), -1), pack.manifest.class_count, columns)


def generations(pack: Pack, names: Collection[str]) -> list[Generation]:
    """With these fields. A pack without a history is its own first generation."""
    return [_read(pack, file, names) for file in pack.manifest.history] or [generation_of(pack, names)]


def _read(pack: Pack, file: File, names: Collection[str]) -> Generation:
    where, columns = pack.folder.where(file.name), dict[str, Column]()
    try:
        with np.load(io.BytesIO(pack.array(file).data), allow_pickle=False) as arrays:
            class_count, fields = json.loads(arrays["about"].tobytes())
            for name in names:
                number, (dtype, shape) = list(fields).index(name), fields[name]
                field = dataclasses.replace(pack.manifest.fields[name], dtype=dtype, shape=tuple(shape))
                values, shapes = arrays[f"values{number}"], arrays.get(f"shapes{number}")
                columns[name] = Column(field, values) if shapes is None else RaggedColumn(field, values, shapes, where)
            keys = arrays["keys"][:, None] if arrays["keys"].ndim == 1 else arrays["keys"]
            return Generation(arrays["rows"], keys, arrays["replaces"], class_count, columns)
    except (zipfile.BadZipFile, ValueError, KeyError, TypeError, EOFError, RecursionError):
        raise PackError(f"{where} is not a record of the pack's history.") from None
