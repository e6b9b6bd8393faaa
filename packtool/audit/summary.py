"""What `packtool inspect` finds, as JSON-able values and as text."""

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from packtool.amounts import counted
from packtool.audit import bucket_shares, duplicates, mask_shares
from packtool.errors import printable, some
from packtool.pack import Manifest, Role, description
from packtool.pack.edits import edits_of, gone_rows
from packtool.pack.field_types import FIELD_TYPES, PLAIN
from packtool.pack.pack import Pack
from packtool.pack.roles import as_role
from packtool.pack.usual_fields import is_segmentation
from packtool.storage.paths import place_of

_LISTED = 10
_MOST_UNUSED_CLASSES = 100_000


def _classes(pack: Pack, masks: dict[str, Any]) -> tuple[list[str], list[int] | None]:
    """The classes' names, and each one's count. Of a great many bare numbers, only those that occur are given."""
    about, count = pack.manifest, pack.manifest.class_count
    is_sparse = about.classes is None and count > _MOST_UNUSED_CLASSES
    if is_segmentation(about):
        pixels = {each["id"]: each["pixels"] for each in masks["mask"]["classes"]}
        if is_sparse:
            return list(map(str, pixels)), list(pixels.values())
        return description.class_names(about), [pixels.get(id, 0) for id in range(count)]
    labels = pack.column("label").values if count and "label" in about.fields else None
    if labels is None or labels.dtype.kind not in "iub":
        is_vector = labels is not None and labels.shape[1:] == (count,)
        counts = (labels > 0).sum(axis=0).tolist() if labels is not None and is_vector else None
        return [] if is_sparse and not is_vector else description.class_names(about), counts
    known = labels[(labels >= 0) & (labels < count)].astype(np.int64)
    if is_sparse:
        present, tally = np.unique(known, return_counts=True)
        return list(map(str, present.tolist())), tally.tolist()
    return description.class_names(about), np.bincount(known, minlength=count).tolist()


def _as_given(pack: Pack, name: str) -> dict[str, Any]:
    field = pack.manifest.fields[name]
    if field.kind != PLAIN:
        pack.column(name)  # which checks its shapes
    dtype, shape = field.kind.given_form(field, pack.size)
    return {"dtype": dtype, "shape": list(shape), "kind": field.kind.name}


def _as_an_image(about: Manifest, role: Role) -> dict[str, Any]:
    sides = map(role.scaled, about.image.size) if about.image.size else (None, None)
    return {"dtype": role.recipe.dtype, "shape": [*sides, role.recipe.channels], "kind": "image"}


def _of_pixels(about: Manifest) -> dict[str, Any]:
    return {
        "recipe": dataclasses.asdict(about.recipe) | {"input_range": description.source_range(about)},
        "pixels": description.normalisation(about),
        "psnr": dict(zip(("mean", "least"), about.psnr, strict=True)) if about.psnr else None,
    }


def facts(pack: Pack, against: Pack | None) -> dict[str, Any]:
    about, (low, high) = pack.manifest, (pack.sizes.min(axis=0).tolist(), pack.sizes.max(axis=0).tolist())
    masks = mask_shares.facts(pack)
    class_names, class_counts = _classes(pack, masks)
    edits = edits_of(place_of(pack.folder.path), about)
    replaced = set(edits.replaced)
    dropped = [name for row, name in zip(gone_rows(pack).tolist(), edits.dropped, strict=False) if row not in replaced]
    found = {
        "samples": about.samples,
        "classes": about.class_count,
        "class_names": class_names,
        "class_counts": class_counts,
        **({"mask_shares": masks} if masks else {}),
        "bytes": sum(file.bytes for file in about.files()),
        "shards": len(about.image.shards),
        "height": [low[0], high[0]],
        "width": [low[1], high[1]],
        "fields": {
            **{name: _as_an_image(about, role) for name, role in about.all_roles.items()},
            "index": {"dtype": "int64", "shape": [], "kind": "plain"},
            **{name: _as_given(pack, name) for name in about.fields},
        },
        **_of_pixels(about),
        "roles": {
            name: {"scale": list(role.scale), **_of_pixels(as_role(about, name))}
            for name, role in about.all_roles.items()
        },
        "source": description.image_kinds(about.counts),
        "left_out": description.left_out_of_source(about.counts)
        | description.left_out_of_samples(about.counts, about.recipe),
        "skipped": [dataclasses.asdict(each) for each in about.skipped],
        "duplicates": duplicates.within(pack),
        "edits": {"appended": edits.appended, "relabelled": len(edits.relabelled), "dropped": dropped},
        "format_version": about.version,
        "digest": pack.digest,
    }
    return found | {"leaks": duplicates.leaks(pack, against)} if against else found


def _balance(names: list[str], counts: list[int], noun: str) -> description.Rows:
    if len(names) <= 2 * _LISTED:
        return [
            ("classes", ", ".join(f"{printable(name)} ({count:,})" for name, count in zip(names, counts, strict=True)))
        ]
    rows = [("classes", some(names))]
    least, most = int(np.argmin(counts)), int(np.argmax(counts))
    if counts[least] == counts[most]:
        return [*rows, ("balance", f"{counted(counts[most], noun)} in every class")]
    empty = f"; {counted(counts.count(0), 'class')} with none" if 0 in counts else ""
    span = (
        f"from {counts[least]:,} ({printable(names[least])}) to {counted(counts[most], noun)} "
        f"({printable(names[most])})"
    )
    return [*rows, ("balance", f"{span}, median {np.median(counts):g}{empty}")]


def _field(name: str, field: dict[str, Any]) -> str:
    shape = " x ".join("any" if side is None else str(side) for side in field["shape"])
    words = [field["dtype"]]
    if shape and field["dtype"] != "text":
        words.append(shape)
    if field["kind"] not in ("plain", "image", name):
        words.append(FIELD_TYPES[field["kind"]].label or field["kind"])
    return f"{printable(name)} ({', '.join(words)})"


def _listed(heading: str, total: str, items: duplicates.LazyList, line_of: Callable[[Any], str]) -> description.Rows:
    more = [f"and {len(items) - _LISTED:,} more, which --json lists"] if len(items) > _LISTED else []
    return [(heading, total), *(("", line) for line in (*map(line_of, itertools.islice(items, _LISTED)), *more))]


def _group(group: dict[str, Any]) -> str:
    members = itertools.islice(zip(group["names"], group["labels"], strict=True), 5)
    shown = some([f"{name} ({label})" if group["labels_differ"] else name for name, label in members])
    return shown + (f" and {len(group['names']) - 5:,} more" if len(group["names"]) > 5 else "")


def _leak(leak: dict[str, Any]) -> str:
    return f"{printable(leak['name'])} = {printable(leak['other_name'])}"


def text(pack: Pack, found: dict[str, Any], against: Pack | None) -> list[str]:
    recipe, groups = pack.recipe, found["duplicates"]
    height, width = (f"{low}" if low == high else f"{low} to {high}" for low, high in (found["height"], found["width"]))
    rows = [
        ("images", f"{height} high, {width} wide, {description.channels(recipe)}, {recipe.dtype}"),
        *description.role_rows(pack.manifest.all_roles),
        *description.value_rows(pack.manifest),
        description.reader_size(recipe, pack.manifest.image.size),
        ("done", description.steps(recipe)),
        ("fields", ", ".join(_field(name, field) for name, field in found["fields"].items())),
    ]
    has_mask_classes = is_segmentation(pack.manifest)
    if found["class_counts"] and not has_mask_classes:
        rows += _balance(found["class_names"], found["class_counts"], "box" if pack.manifest.detection else "sample")
    for name, shares in found.get("mask_shares", {}).items():
        are_listed = has_mask_classes and name == "mask" and len(found["class_names"]) == found["classes"]
        rows += mask_shares.rows(name, shares, found["class_names"] if are_listed else [])
    rows += description.findings(pack.manifest)
    if pack.manifest.edits:
        edits = found["edits"] | {"dropped": len(found["edits"]["dropped"])}
        rows.append(("edits", ", ".join(f"{count:,} {word}" for word, count in edits.items())))
    conflicts = sum(group["labels_differ"] for group in groups)
    total = f"{counted(len(groups), 'group')} of equal images, {conflicts:,} with different labels"
    rows += _listed("duplicates", total if groups else "none", groups, _group)
    if against:
        rows += _listed("leaks", f"{counted(len(found['leaks']), 'sample')} also in {against}", found["leaks"], _leak)
    if "buckets" in found:
        rows += bucket_shares.rows(found["buckets"])
    ending = [
        "",
        found["pixels"],
        "",
        "Read it with:",
        f"  {description.reader_line(place_of(pack.folder.path), pack.manifest)}",
    ]
    return [description.headline(place_of(pack.folder.path), pack.manifest), *description.table(rows), *ending]
