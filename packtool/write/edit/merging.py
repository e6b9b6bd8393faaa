"""Puts the shards and the columns that --append has made behind a pack's own."""

import collections
import dataclasses
from collections.abc import Collection

import numpy as np

from packtool.amounts import counted
from packtool.arrays import Array
from packtool.errors import SourceError, printable, some, warn
from packtool.images.traits import LEFT_OUT_OF_SOURCE
from packtool.pack import IMAGE, Images, Manifest, Origin, categories, joins
from packtool.pack.columns import Column, RaggedColumn
from packtool.pack.edits import rows_of, stored_count
from packtool.pack.encoding import encode_text
from packtool.pack.pack import Pack
from packtool.pack.usual_fields import IMAGE_ID
from packtool.pack.values import as_text
from packtool.sources.report import Report
from packtool.storage import File
from packtool.storage.place import Place
from packtool.write.edit.rewriting import with_columns, write_array


def require_fields(old: Manifest, names: set[str], where: object) -> None:
    if lacking := [name for name in old.fields if name not in names]:
        remedy = "Give it class folders or a --labels table, as the first source had, or convert"
        if old.detection:
            remedy = "Keep masks, keypoints and turned boxes with --with, or convert"
        raise SourceError(
            f"{where} lacks {some(lacking)}, which every sample of the pack has. {remedy} it into a pack of its own."
        )


def merged(folder: Place, old: Pack, new: Pack, has_whole_source: bool) -> Manifest:
    """`has_whole_source` says that the source still holds the old samples, so its report replaces the old one."""
    own, added = old.manifest, new.manifest
    require_fields(own, set(added.fields), "The source")
    columns = ((name, _joined(name, old.column(name), new.column(name), folder)) for name in own.fields)
    counts = collections.Counter(
        {
            key: count
            for key, count in own.counts.items()
            if not (has_whole_source and key.startswith(LEFT_OUT_OF_SOURCE))
        }
    )
    counts.update(added.counts)
    tried = {each.name for each in added.skipped}
    tried.update(new.column("name").take(np.arange(new.samples)) if own.skipped else ())
    origin = _with_more_mask_values(own.origin, added.origin)
    classes = own.classes and max(own.classes, added.classes or (), key=len)
    return dataclasses.replace(
        with_columns(folder, own, columns),
        samples=old.samples + new.samples,
        classes=classes,
        class_count=len(classes or ()) or (max(own.class_count, added.class_count) if own.class_count else 0),
        psnr=_psnr(old, new, IMAGE),
        roles={name: dataclasses.replace(role, psnr=_psnr(old, new, name)) for name, role in own.roles.items()},
        origin=categories.with_ids(origin, categories.ids_by_name(added.origin)),
        counts=dict(sorted(counts.items())),
        skipped=(*(each for each in own.skipped if each.name not in tried), *added.skipped),
        image=_images(folder, old, new),
    )


def _with_more_mask_values(own: Origin, added: Origin) -> Origin:
    """A list that goes on from the pack's own reads the old masks and the new ones alike."""
    old_list, new_list = (origin.options.get("mask_values", "") for origin in (own, added))
    if not new_list.startswith(f"{old_list},"):
        return own
    return dataclasses.replace(own, options=own.options | {"mask_values": new_list})


def note_other_ids(old: Pack, new: Pack, replaced: Collection[int], unwanted: Collection[int], report: Report) -> None:
    """Two annotation files may each count from 1, and then scores by those ids would be wrong.

    The `replaced` rows of the old pack, and the `unwanted` ones of the new, are about to go.
    """
    own, added = (categories.ids_by_name(pack.manifest.origin) for pack in (old, new))
    if names := [name for name, id in added.items() if own.get(name, id) != id]:
        report.note(f"{old} keeps its own category_ids, and the source has others for {some(names)}.")
    if old.manifest.detection and IMAGE_ID in old.manifest.fields.keys() & new.manifest.fields.keys():
        ids = [
            [str(id) for id in pack.column(IMAGE_ID).take(np.flatnonzero(~np.isin(rows_of(pack), list(gone))))]
            for pack, gone in ((old, replaced), (new, unwanted))
        ]
        if twice := sorted({*ids[0]} & {*ids[1]}):
            report.note(
                f"{old} gets {counted(len(twice), 'sample')} with an image_id that it has already: {some(twice)}. To "
                "score by those ids, keep each source in a pack of its own."
            )


def _joined(name: str, old: Column, new: Column, folder: Place) -> Column:
    dtype = old.field.dtype
    if (
        name != "label"
        and old.field.shape in ((), (None,))
        and (old.field.dtype == "text") != (new.field.dtype == "text")
    ):
        old, new = _as_text(old), _as_text(new)  # ids that were all numbers may go on with letters
    if name == "label" and old.field.dtype.startswith("float") and old.field.shape == new.field.shape == ():
        new = Column(old.field, new.values.astype(old.field.dtype))  # these scores happen to be whole numbers
    forms = joins.forms_of(name, [old.field, new.field])
    if forms[0] != forms[1]:
        raise SourceError(
            f"The field {printable(name)} is {forms[0]} for each sample of {folder}, and {forms[1]} in the source. "
            "Convert them together with --overwrite."
        )
    joined = joins.joined_column([old, new], str(folder))
    if joined.field.dtype != dtype and not joined.field.kind.is_encoded:
        warn(f"{folder}: to hold the new values, the field {printable(name)} is now {joined.field.dtype}, not {dtype}.")
    return joined


def _as_text(column: Column) -> Column:
    if column.field.shape:
        return column
    texts = [encode_text(as_text(value)) for value in column.values.tolist()]
    field = dataclasses.replace(column.field, dtype="text", shape=(None,))
    lengths = np.array(list(map(len, texts)), np.int32)[:, None]
    return RaggedColumn(field, np.frombuffer(b"".join(texts), np.uint8), lengths, "")


def _psnr(old: Pack, new: Pack, role: str) -> tuple[float, float] | None:
    own, added = (pack.manifest.all_roles[role].psnr for pack in (old, new))
    if not own or not added:
        return own
    (mean, least), (new_mean, new_least), count = own, added, stored_count(old)
    return round((mean * count + new_mean * new.samples) / (count + new.samples), 2), min(least, new_least)


def _images(folder: Place, old: Pack, new: Pack) -> Images:
    own, added, count = old.manifest.image, new.manifest.image, stored_count(old)

    def both(stem: str, first: Array, second: Array) -> File:
        return write_array(folder, f"image-0-{stem}", np.concatenate([first, second.astype(first.dtype)]))

    def if_both_have(stem: str, first: File | None, second: File | None) -> File | None:
        return both(stem, old.array(first), new.array(second)) if first and second else None

    size = own.size if own.size == added.size else None
    sizes = old.array(own.shapes) if own.shapes else np.broadcast_to(np.array(own.size, np.int32), (count, 2))
    return Images(
        size=size,
        shapes=None if size else both("shapes", sizes, new.sizes),
        lengths=if_both_have("lengths", own.lengths, added.lengths),
        role_digests=if_both_have("roles", own.role_digests, added.role_digests),
        digests=both("digests", old.array(own.digests), new.array(added.digests)),
        shards=own.shards + added.shards,
        kept=both("kept", rows_of(old), count + np.arange(new.samples)) if own.kept else None,
    )
