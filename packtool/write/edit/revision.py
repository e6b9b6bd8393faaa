"""A pack while it is edited. Each step writes new files beside the old ones, and nothing is published here."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any, Literal

import numpy as np

from packtool.errors import PacktoolError
from packtool.pack import Manifest, history
from packtool.pack.columns import Column, RaggedColumn, only
from packtool.pack.edits import edits_of, gone_rows, names_by_row, rows_of, stored_count
from packtool.pack.encoding import encode
from packtool.pack.pack import Pack
from packtool.storage import File
from packtool.storage.place import Place
from packtool.write.edit import merging, rewriting

_KEPT_VERSIONS = 5  # of the columns, for Readers that were opened before the edits


def unpublished(folder: Place, manifest: Manifest) -> Pack:
    return Pack(folder.path, images=False, manifest_bytes=encode(manifest))


class Revision:
    """`pack` is as the steps so far have left it. One that `is_new` has never been published, so it has no history.

    Samples are named by their rows, which no step changes.
    """

    def __init__(self, folder: Place, pack: Pack, is_new: bool = False) -> None:
        self.folder, self.pack, self._old = folder, pack, None if is_new else pack
        self.edits = self._old_edits = edits_of(folder, pack.manifest)
        self._replaces: dict[int, int] = {}

    @property
    def has_changed(self) -> bool:
        return self.pack is not self._old

    def _become(self, manifest: Manifest, **edits: Any) -> None:
        self.pack.check_intact()
        self.pack, self.edits = unpublished(self.folder, manifest), dataclasses.replace(self.edits, **edits)

    def append(self, new: Pack, count: int, has_whole_source: bool, replaces: Mapping[int, int]) -> None:
        """`count` of the new samples will stay. `replaces` has, by their indices, the rows whose place they take."""
        first_row = stored_count(self.pack)
        self._replaces |= {first_row + index: row for index, row in replaces.items()}
        manifest = merging.merged(self.folder, self.pack, new, has_whole_source)
        new.check_intact()
        self._become(manifest, appended=self.edits.appended + count, origins=(*self.edits.origins, new.manifest.origin))

    def set_classes(self, names: tuple[str, ...] | None, count: int) -> None:
        old = self.pack.manifest
        if old.class_count and (old.classes, old.class_count) != (names, count):
            self._become(dataclasses.replace(old, classes=names, class_count=count))

    def relabel(self, labels: Mapping[int, Any]) -> None:
        if not labels:
            return
        column, edits = self.pack.column("label"), self.edits
        indices = dict(zip(labels, rows_of(self.pack).searchsorted(list(labels)).tolist(), strict=True))
        firsts = sorted(labels.keys() - edits.relabelled)
        corrected = _with_labels(column, {indices[row]: label for row, label in labels.items()}, self.pack.samples)
        self._become(
            rewriting.with_columns(self.folder, self.pack.manifest, [("label", corrected)]),
            relabelled=tuple(sorted([*edits.relabelled, *firsts])),
            source_labels=(*edits.source_labels, *((row, np.asarray(column[indices[row]]).tolist()) for row in firsts)),
        )

    def drop(self, rows: Collection[int], reason: Literal["replaced", "duplicates"] | None = None) -> None:
        """`reason` is for those that the user did not name. One that is gone already may get it too."""
        if not rows:
            return
        pack, is_kept = self.pack, ~np.isin(rows_of(self.pack), list(rows))
        if not is_kept.any():
            raise PacktoolError(f"That would drop every sample of {self.folder}, so nothing was changed.")
        columns = ((name, only(pack.column(name), is_kept)) for name in pack.manifest.fields)
        manifest, names = rewriting.with_columns(self.folder, pack.manifest, columns), names_by_row(pack, self.edits)
        kept = rewriting.write_array(self.folder, "image-0-kept", rows_of(pack)[is_kept])
        image, gone = dataclasses.replace(manifest.image, kept=kept), np.union1d(gone_rows(pack), list(rows))
        edits = {"dropped": tuple(names[row] for row in gone.tolist())}
        if reason:
            edits[reason] = tuple(sorted([*getattr(self.edits, reason), *rows]))
        self._become(dataclasses.replace(manifest, samples=int(is_kept.sum()), image=image), **edits)

    def finished(self) -> Manifest:
        """The manifest to publish. An edited pack's has the record of its edits, its history and its spare file."""
        manifest, edits, old = dataclasses.replace(self.pack.manifest, edits=None, spare=None), self.edits, self._old
        if old is None and edits == self._old_edits:
            return manifest
        if old:
            manifest = dataclasses.replace(manifest, history=self._history(old))
            read_before = dataclasses.replace(old.manifest, edits=None, spare=None).column_files()
            in_use = set(manifest.column_files())
            retired = (*edits.retired, tuple(file.name for file in read_before if file not in in_use))
            digests = (*edits.earlier_digests, old.digest)
            edits = dataclasses.replace(edits, earlier_digests=digests, retired=retired[-_KEPT_VERSIONS:])
            old.check_intact()
        self.pack.check_intact()
        record = rewriting.write_array(self.folder, "field-0-edits", edits.encoded())
        return rewriting.with_spare(self.folder, dataclasses.replace(manifest, edits=record))

    def _history(self, old: Pack) -> tuple[File, ...]:
        names = history.recorded_fields(old)
        new = [] if old.manifest.history else [history.generation_of(old, names)]
        if rows_of(self.pack)[-1] >= stored_count(old):
            added = history.generation_of(self.pack, names, stored_count(old))
            new.append(added._replace(replaces=np.array([self._replaces.get(row, -1) for row in added.rows.tolist()])))
        written = (
            rewriting.write_bytes(self.folder, f"field-{number}-history", [generation.encoded()])
            for number, generation in enumerate(new, len(old.manifest.history))
        )
        return (*old.manifest.history, *written)


def _with_labels(column: Column, labels: dict[int, Any], count: int) -> Column:
    values = column.take(np.arange(count))
    for index, label in labels.items():
        values[index] = label
    if column.shapes is None:
        return Column(column.field, values)
    shapes = np.array([each.shape for each in values], np.int32)
    return RaggedColumn(column.field, np.concatenate(values, None).astype(column.values.dtype), shapes, "the labels")
