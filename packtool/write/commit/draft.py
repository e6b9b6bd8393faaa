"""Joins the shards' receipts into pack-wide columns, and gives the manifest that will make them a pack."""

import collections
import contextlib
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from packtool.arrays import Array
from packtool.errors import SourceError, StorageError, printable
from packtool.pack import IMAGE, Field, Images, Manifest, Origin, Recipe, Role, Skipped
from packtool.pack.field_types import BOXES_FIELD, MASK_RUNS, PER_OBJECT, PLAIN, FieldType, Shapes
from packtool.pack.manifest import MAX_CLASSES
from packtool.pack.usual_fields import (
    DETECTION_TYPES,
    LABEL_ORIENTATION,
    is_segmentation,
    is_surely_plain,
    type_by_shapes,
)
from packtool.sources.report import Report
from packtool.storage.place import Place
from packtool.write.classes import Classes
from packtool.write.commit import objects
from packtool.write.commit.mask_classes import MaskIds
from packtool.write.convert import chunks
from packtool.write.convert.chunks import ColumnChunk
from packtool.write.convert.receipt import Receipt, load_receipt, place_of_receipt
from packtool.write.convert.spool import Spool

_STEMS = {
    chunks.SIZES: "image-0-shapes",
    chunks.LENGTHS: "image-0-lengths",
    chunks.DIGESTS: "image-0-digests",
    chunks.ROLE_DIGESTS: "image-0-roles",
}


@dataclass(frozen=True)
class Draft:
    """What is known of a pack before its receipts are read. `relabel` gives the final indices of stored labels."""

    folder: Place
    shard_count: int
    recipe: Recipe
    classes: Classes
    origin: Origin
    detection: bool
    is_multi_label: bool = False
    skipped: tuple[Skipped, ...] = ()
    relabel: Callable[[Array], Array] | None = None
    only_fields: frozenset[str] | None = None  # for a repair: the source may give more fields than the pack has
    left_out: dict[str, int] = field(default_factory=dict)
    kinds: dict[str, FieldType] = field(default_factory=dict)  # of the fields for which one is stated
    object_fields: frozenset[str] = frozenset()  # others, that have lost the rows of boxes that were lost
    has_class_names: bool = False  # the receipts have them
    label_key: str = ""  # in records: what --label-column would call the label
    is_streamed: bool = False  # each receipt counts its positions from 0
    roles: dict[str, Role] = field(default_factory=dict)

    def is_segmentation(self, names: Container[str]) -> bool:
        """With fields of these names."""
        return self.kinds.get("mask") == MASK_RUNS and "label" not in names and not self.detection

    def receipts(self) -> Iterator[Receipt]:
        return (objects.without_lost_objects(each, self.object_fields) for each in self.saved_receipts())

    def saved_receipts(self) -> Iterator[Receipt]:
        for number in range(self.shard_count):
            if (receipt := load_receipt(self.folder, number)) is None:
                raise StorageError(
                    f"{place_of_receipt(self.folder, number)} is gone or damaged. Run the command again."
                )
            yield receipt


def commit(draft: Draft, report: Report) -> Manifest:
    """Receipts are read again for each step, one at a time, so that memory does not grow with the pack."""
    if draft.detection:
        kinds = draft.kinds | DETECTION_TYPES
        found, lookalikes = objects.find_object_fields(draft.saved_receipts(), kinds, report)
        draft = replace(draft, kinds=dict.fromkeys(lookalikes, PLAIN) | kinds, object_fields=frozenset(found))
    shards, skipped, counts = [], list(draft.skipped), collections.Counter(draft.left_out)
    ranges: dict[str, ColumnChunk] = {}
    extreme_sizes: set[tuple[int, int]] = set()
    psnrs = {name: list[tuple[int, int]]() for name in (IMAGE, *draft.roles)}  # each shard's sum, and its least
    first_position, mask_ids = (
        0,
        MaskIds(draft.recipe.ignore_index, bool(draft.recipe.crop) or draft.recipe.fit == "pad"),
    )
    for receipt in draft.receipts():
        for role, of_role in psnrs.items():
            if own_psnrs := receipt.columns.pop(chunks.PSNRS + role, None):
                of_role.append((int(own_psnrs.values.sum()), int(own_psnrs.values.min())))
        shards += receipt.shards
        skipped += [replace(each, position=first_position + (each.position or 0)) for each in receipt.skipped]
        first_position += receipt.samples + len(receipt.skipped) if draft.is_streamed else 0
        counts.update(receipt.counts)
        if receipt.samples:
            own = receipt.columns[chunks.SIZES].values.reshape(-1, 2)
            extreme_sizes |= {tuple(own.min(axis=0).tolist()), tuple(own.max(axis=0).tolist())}
            if draft.is_segmentation(receipt.columns):
                mask_ids.add(receipt.columns["mask"].values)
        for name, column in receipt.columns.items():
            if draft.only_fields is not None and name not in draft.only_fields and name not in _STEMS:
                continue
            ranges[name] = chunks.extremes(chunks.joined([ranges[name], column]) if name in ranges else column)
    if not shards:
        first = f" The first is {printable(skipped[0].name)}: {printable(skipped[0].reason)}." if skipped else ""
        raise SourceError(f"No sample could be read, so there is no pack for {draft.folder}.{first}")
    samples = sum(shard.samples for shard in shards)
    sizes = extreme_sizes.pop() if len(extreme_sizes) == 1 else None
    if sizes is not None:
        del ranges[chunks.SIZES]
    if draft.only_fields is None and LABEL_ORIENTATION in ranges and (ranges[LABEL_ORIENTATION].values == 1).all():
        del ranges[LABEL_ORIENTATION]
    fields = _write_columns(draft, ranges, samples)
    sides, lengths, digests, role_digests = (fields.pop(name).values if name in fields else None for name in _STEMS)
    assert digests
    if draft.is_segmentation(fields):
        classes = mask_ids.classes(draft.classes, report)
    else:
        names = draft.classes.names if "label" in fields else None
        classes = Classes(names, _class_count(draft.classes, ranges.get("label")))
    return Manifest(
        samples=samples,
        detection=draft.detection,
        class_count=classes.count or 0,
        classes=classes.names,
        recipe=draft.recipe,
        psnr=_mean_and_least(psnrs[IMAGE], samples),
        origin=draft.origin,
        counts=dict(sorted(counts.items())),
        skipped=tuple(skipped),
        fields=fields,
        image=Images(
            size=sizes, shapes=sides, lengths=lengths, digests=digests, role_digests=role_digests, shards=tuple(shards)
        ),
        roles={name: replace(each, psnr=_mean_and_least(psnrs[name], samples)) for name, each in draft.roles.items()},
    )


def with_shared_count(manifests: dict[str, Manifest], source: Place) -> list[Manifest]:
    """Where labels are bare numbers, only now is it known how many classes the first split, for training, has."""
    count, shared = next(iter(manifests.values())).class_count, []
    if all(map(is_segmentation, manifests.values())):  # a rare class may be in no mask of the training split
        count = max(manifest.class_count for manifest in manifests.values())
    for split, manifest in manifests.items():
        has_numbers = count and manifest.class_count and manifest.classes is None
        if has_numbers and manifest.class_count > count:
            raise SourceError(
                f"{source}, split {printable(split)}: it has the label {manifest.class_count - 1}, and the "
                f"training split's go up to {count - 1}. Remove those samples, or list every class with --classes."
            )
        shared.append(replace(manifest, class_count=count) if has_numbers else manifest)
    return shared


def _mean_and_least(psnrs: list[tuple[int, int]], samples: int) -> tuple[float, float] | None:
    if not psnrs:
        return None
    sums, leasts = zip(*psnrs, strict=True)
    return round(sum(sums) / samples) / 100, min(leasts) / 100


def _class_count(classes: Classes, labels: ColumnChunk | None) -> int:
    if labels is None or classes.count is not None:
        return 0 if labels is None else classes.count or 0
    is_indices = labels.values.dtype.kind in "iub" and labels.values.size and not labels.is_text
    count = int(labels.values.max()) + 1 if is_indices else 0
    return count if 0 < count <= MAX_CLASSES else 0


def _shape(draft: Draft, name: str, extremes: ColumnChunk) -> tuple[int | None, ...]:
    """A side that could vary in another split of the same source is declared as varying, even where it doesn't here."""
    shape = [low if low == high else None for low, high in extremes.shapes.T.tolist()]
    if extremes.is_text or name in draft.object_fields or (name == "label" and draft.is_multi_label):
        shape[:1] = [None]
    if draft.detection and name == "polygons":
        shape[1] = None
    return draft.kinds.get(name, PLAIN).stored_shape(tuple(shape), draft.detection)


def _type(draft: Draft, name: str, extremes: ColumnChunk) -> FieldType:
    """The one that is stated, or else the one that the shapes of all the samples tell."""
    if name in draft.kinds:
        return draft.kinds[name]
    axes = extremes.shapes.shape[1]
    if name in _STEMS or extremes.is_text or is_surely_plain(name, axes, draft.detection):
        return PLAIN
    blocks = (
        Shapes(
            columns[name].shapes_in(axes),
            columns[chunks.SIZES].values.reshape(-1, 2),
            columns[BOXES_FIELD].shapes[:, 0] if draft.detection else None,
        )
        for columns in (receipt.columns for receipt in draft.receipts() if receipt.samples)
    )
    found = type_by_shapes(name, blocks)
    return found.beside(PER_OBJECT) if name in draft.object_fields else found


def _write_columns(draft: Draft, ranges: dict[str, ColumnChunk], samples: int) -> dict[str, Field]:
    shapes = {name: _shape(draft, name, each) for name, each in ranges.items()}
    with contextlib.ExitStack() as stack:

        def spool(stem: str) -> Spool:
            stack.callback((made := Spool(draft.folder, stem)).discard)
            return made

        stems = {name: _STEMS.get(name, f"field-{number}") for number, name in enumerate(ranges)}
        values = {name: spool(stem) for name, stem in stems.items()}
        sides = {name: spool(f"{stem}-shapes") for name, stem in stems.items() if None in shapes[name]}
        for receipt in draft.receipts():
            for name in ranges.keys() & receipt.columns.keys():
                column = receipt.columns[name]
                flat = column.values.astype(ranges[name].values.dtype)
                values[name].write([draft.relabel(flat) if name == "label" and draft.relabel is not None else flat])
                if name in sides:
                    sides[name].write([np.ascontiguousarray(column.shapes_in(len(shapes[name])))])
        fields = {}
        for name, shape in shapes.items():
            dtype: Any = ranges[name].values.dtype.name
            whole: Any = None if name in sides else (samples, *shape)
            shapes_file = sides[name].finish("int32", (samples, len(shape))) if name in sides else None
            fields[name] = Field(
                "text" if ranges[name].is_text else dtype,
                shape,
                values[name].finish(dtype, whole),
                shapes_file,
                _type(draft, name, ranges[name]),
            )
        return fields
