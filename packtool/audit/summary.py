"""What `packtool inspect` finds, as JSON-able values and as text."""

import dataclasses
from typing import Any

import numpy as np

from packtool.audit import duplicates
from packtool.errors import counted, printable, some
from packtool.pack import describe, manifest
from packtool.pack.opened import Pack
from packtool.pack.place import Place

_LISTED = 10


def packs_at(place: Place) -> dict[str, Place]:
    """The pack itself under "", or one for each split."""
    if place.is_dir() and not (place / manifest.MANIFEST).is_file():
        inside = {
            each.name: each.place
            for each in place.entries()
            if each.is_dir and (each.place / manifest.MANIFEST).is_file()
        }
        if inside:
            return dict(sorted(inside.items(), key=lambda item: not item[0].lower().startswith("train")))
    return {"": place}


def _class_counts(pack: Pack) -> list[int] | None:
    count = pack.manifest.class_count
    if not count or "label" not in pack.manifest.fields:
        return None
    labels = pack.column("label").values
    if labels.dtype.kind not in "iub":
        return list((labels > 0).sum(axis=0).tolist()) if labels.shape[1:] == (count,) else None
    return list(np.bincount(labels[(labels >= 0) & (labels < count)].astype(np.int64), minlength=count).tolist())


def facts(pack: Pack, against: Pack | None) -> dict[str, Any]:
    about, (low, high) = pack.manifest, (pack.shapes.min(axis=0).tolist(), pack.shapes.max(axis=0).tolist())
    found = {
        "samples": about.samples,
        "classes": about.class_count,
        "class_names": about.class_names(),
        "class_counts": _class_counts(pack),
        "bytes": sum(file.bytes for file in about.files()),
        "shards": len(about.image.shards),
        "height": [low[0], high[0]],
        "width": [low[1], high[1]],
        "fields": {
            "image": {
                "dtype": about.recipe.dtype,
                "shape": [*(about.image.size or (None, None)), about.recipe.channels],
            },
            "index": {"dtype": "int64", "shape": []},
            **{name: {"dtype": field.dtype, "shape": list(field.shape)} for name, field in about.fields.items()},
        },
        "recipe": dataclasses.asdict(about.recipe),
        "pixels": describe.normalisation(about.recipe),
        "source": about.counts,
        "skipped": [dataclasses.asdict(each) for each in about.skipped],
        "duplicates": duplicates.within(pack),
        "format_version": manifest.VERSION,
        "digest": pack.digest,
    }
    return found | {"leaks": duplicates.leaks(pack, against)} if against else found


def _balance(names: list[str], counts: list[int], noun: str) -> describe.Rows:
    if len(names) <= 2 * _LISTED:
        return [
            ("classes", ", ".join(f"{printable(name)} ({count:,})" for name, count in zip(names, counts, strict=True)))
        ]
    rows = [("classes", some(names))]
    least, most = int(np.argmin(counts)), int(np.argmax(counts))
    if counts[least] == counts[most]:
        return [*rows, ("balance", f"{counted(counts[most], noun)} in every class")]
    empty = f"; {counted(counts.count(0), 'class')} with none" * (0 in counts)
    span = (
        f"from {counts[least]:,} ({printable(names[least])}) to {counted(counts[most], noun)} "
        f"({printable(names[most])})"
    )
    return [*rows, ("balance", f"{span}, median {np.median(counts):g}{empty}")]


def _field(name: str, field: dict[str, Any]) -> str:
    shape = " x ".join("any" if side is None else str(side) for side in field["shape"])
    return f"{printable(name)} ({field['dtype']}{f', {shape}' if shape and field['dtype'] != 'text' else ''})"


def _listed(heading: str, total: str, lines: list[str]) -> describe.Rows:
    more = [f"and {len(lines) - _LISTED:,} more, which --json lists"] * (len(lines) > _LISTED)
    return [(heading, total), *(("", line) for line in (*lines[:_LISTED], *more))]


def text(pack: Pack, found: dict[str, Any], against: Pack | None) -> list[str]:
    recipe, groups = pack.recipe, found["duplicates"]
    height, width = (f"{low}" if low == high else f"{low} to {high}" for low, high in (found["height"], found["width"]))
    crop = f"; the Reader's default crop is {recipe.default_crop} x {recipe.default_crop}" * bool(recipe.default_crop)
    rows = [
        ("images", f"{height} high, {width} wide, {'RGB' if recipe.channels == 3 else 'gray'}, {recipe.dtype}{crop}"),
        ("done", describe.steps(recipe)),
        ("fields", ", ".join(_field(name, field) for name, field in found["fields"].items())),
    ]
    if found["class_counts"]:
        rows += _balance(found["class_names"], found["class_counts"], "box" if pack.manifest.detection else "sample")
    rows += describe.findings(pack.manifest)
    conflicts = sum(group["labels_differ"] for group in groups)
    lines = [
        some(
            [
                f"{name} ({label})" if group["labels_differ"] else name
                for name, label in zip(group["names"], group["labels"], strict=True)
            ]
        )
        for group in groups
    ]
    rows += _listed(
        "duplicates",
        f"{counted(len(groups), 'group')} of equal images, {conflicts:,} with different labels" if groups else "none",
        lines,
    )
    if against:
        lines = [f"{printable(each['name'])} = {printable(each['other_name'])}" for each in found["leaks"]]
        rows += _listed("leaks", f"{counted(len(lines), 'sample')} also in {against.place}", lines)
    ending = ["", found["pixels"], "", "Read it with:", f"  {describe.reader_line(pack.place, pack.manifest)}"]
    return [describe.headline(pack.place, pack.manifest), *describe.table(rows), *ending]
