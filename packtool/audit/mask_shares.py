"""How a pack's pixels are shared among the values of its class masks."""

from collections.abc import Mapping
from typing import Any

from packtool.amounts import counted
from packtool.errors import printable, some
from packtool.kernel.masks import pixels_by_value
from packtool.pack import description
from packtool.pack.field_types import MASK_RUNS
from packtool.pack.pack import Pack
from packtool.pack.usual_fields import is_segmentation

_LISTED = 25


def facts(pack: Pack) -> dict[str, Any]:
    """For each field of class masks. Shares are of all the stored pixels, so with the ignored one they add up to 1."""
    about, found = pack.manifest, {}
    for name in (name for name, field in about.fields.items() if field.kind == MASK_RUNS):
        pixels, ignore_index = pixels_by_value(pack.column(name).values), about.ignore_index
        total, ignored = max(sum(pixels.values()), 1), pixels.pop(ignore_index, 0)
        names = dict(enumerate(about.classes or ())) if name == "mask" and is_segmentation(about) else {}
        found[name] = {
            "classes": [
                {"id": id, "name": names.get(id, str(id)), "pixels": count, "share": count / total}
                for id, count in pixels.items()
            ],
            "ignored": {"id": ignore_index, "pixels": ignored, "share": ignored / total},
        }
    return found


def _percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def _line(each: Mapping[str, Any]) -> str:
    name = "" if each["name"] == str(each["id"]) else f" {printable(each['name'])[:60]}"
    return f"{_percent(each['share']):>6}  {each['id']}{name}"


def rows(field: str, shares: Mapping[str, Any], class_names: list[str]) -> description.Rows:
    """The largest classes first. `class_names` are those that the field's ids stand for, if any."""
    classes, ignored = sorted(shares["classes"], key=lambda each: -each["pixels"]), shares["ignored"]
    lines = [f"{counted(len(classes), 'id')} in {printable(field)}, by their share of the pixels:"]
    lines += map(_line, classes[:_LISTED])
    if rest := classes[_LISTED:]:
        share = _percent(sum(each["share"] for each in rest))
        lines.append(f"{share:>6}  in {len(rest):,} more, which --json lists")
    found = [("" if at else "classes", line) for at, line in enumerate(lines)]
    found.append(("ignored", f"{_percent(ignored['share'])} of the pixels have the ignore index, {ignored['id']}"))
    seen = {ignored["id"], *(each["id"] for each in classes)}
    if unseen := [description.short_name(name) for id, name in enumerate(class_names) if id not in seen]:
        found.append(("no pixel", f"{counted(len(unseen), 'class')}: {some(unseen, 10)}"))
    return found
