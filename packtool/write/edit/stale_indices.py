"""A drop renumbers the later samples, so a table of indices from before it would correct other samples."""

import collections
from typing import Any

import numpy as np

from packtool.errors import SourceError
from packtool.pack.edits import Edits, rows_of
from packtool.pack.pack import Pack
from packtool.storage.place import Place
from packtool.write.edit.corrections import Corrections


def require_current_indices(table: Place, corrections: Corrections, folder: Place, pack: Pack, edits: Edits) -> None:
    """A table is stale if it is older than the last drop, or repeats a correction whose index has moved since."""
    if not (kept := pack.manifest.image.kept):
        return
    rows, labels, earlier_rows = rows_of(pack), pack.column("label"), collections.defaultdict(list)
    for index, row in edits.indexed:
        earlier_rows[index].append(row)

    def may_have_got(row: int, label: Any) -> bool:
        index = min(int(rows.searchsorted(row)), len(rows) - 1)
        return bool(rows[index] != row) or np.array_equal(labels[index], label, equal_nan=True)

    is_older = table.written_at() < (folder / kept.name).written_at()
    for (_, index), label in corrections.labels.items():
        is_repeated = any(row != rows[index] and may_have_got(row, label) for row in earlier_rows[index])
        if rows[index] != index and (is_older or is_repeated):
            raise SourceError(
                f"{table} goes by index, and seems to be from before samples were dropped from {folder}. That moved "
                f"the indices, so {index:,} is now another sample, and nothing was changed. Put the samples' names in "
                "place of their indices."
            )
