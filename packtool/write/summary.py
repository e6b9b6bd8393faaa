"""What a conversion prints."""

import sys

from packtool.amounts import counted
from packtool.errors import printable
from packtool.images.traits import inflected
from packtool.pack import Manifest, description
from packtool.sources.report import Report
from packtool.write.plan.jobs import Plan

_MOST_NOTES = 20


def say(lines: list[str]) -> None:
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    print("\n".join(lines).encode(encoding, "backslashreplace").decode(encoding))


def report_lines(report: Report) -> list[str]:
    """How the source was read, what was left out of it, and what is worth a note."""
    order = ("layout", "splits", "labels", "fields", "boxes", "masks", "classes", "pixels")
    rows = [
        ("" if at else topic, text) for topic in order for at, text in enumerate(report.readings.get(topic, [])[:12])
    ]
    left_out = [
        (inflected(each.count, each.told(kind)), each) for kind, each in sorted(report.left_out.items()) if each.count
    ]
    for at, (text, each) in enumerate(left_out):
        rows += [
            ("" if at else "left out", f"{each.count:,} {printable(text)}"),
            *[("", f"  {each.hint}")] * bool(each.hint),
        ]
    notes = report.readings.get("note", [])
    rows += [("note", text) for text in notes[:_MOST_NOTES]]
    rows += [("note", f"and {len(notes) - _MOST_NOTES:,} more")] * (len(notes) > _MOST_NOTES)
    return [f"{report.source} is read as:", *description.table(rows)] if rows else []


def of_a_conversion(planned: Plan, manifests: list[Manifest], duplicates: list[str], seconds: float) -> list[str]:
    splits, samples = planned.splits, sum(manifest.samples for manifest in manifests)
    lines = [
        f"Converted {counted(samples, 'sample')} in {seconds:.1f} s ({samples / max(seconds, 1e-3):,.0f} a second).",
        *report_lines(planned.report),
    ]
    for split, manifest in zip(splits, manifests, strict=True):
        rows = [
            *description.role_rows(manifest.all_roles),
            description.reader_size(manifest.recipe, manifest.image.size),
            *description.findings(manifest, with_source=False),
        ]
        lines += [description.headline(split.job.folder, manifest), *description.table(rows)]
    lines += [*duplicates, "", description.normalisation(manifests[0]), "", "Read it with:"]
    return [
        *lines,
        *(
            f"  {description.reader_line(split.job.folder, each)}"
            for split, each in zip(splits, manifests, strict=True)
        ),
    ]
