"""What a conversion prints."""

import sys

from packtool.amounts import counted
from packtool.pack import Manifest, description
from packtool.sources.report import Report
from packtool.write.plan.jobs import Plan


def say(lines: list[str]) -> None:
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    print("\n".join(lines).encode(encoding, "backslashreplace").decode(encoding))


def report_lines(report: Report) -> list[str]:
    """What was guessed of the source, and left out of it."""
    order = ("layout", "splits", "labels", "fields", "boxes", "masks", "classes")
    rows = [
        ("" if at else topic, text) for topic in order for at, text in enumerate(report.guesses.get(topic, [])[:12])
    ]
    rows += description.left_out_rows(description.left_out_of_source(report.counts()))
    return [f"{report.source} is read as:", *description.table(rows)] if rows else []


def summary(planned: Plan, manifests: list[Manifest], duplicates: list[str], seconds: float) -> list[str]:
    splits, samples = planned.splits, sum(manifest.samples for manifest in manifests)
    lines = [
        f"Converted {counted(samples, 'sample')} in {seconds:.1f} s ({samples / max(seconds, 1e-3):,.0f} a second).",
        *report_lines(planned.report),
    ]
    for split, manifest in zip(splits, manifests, strict=True):
        rows = [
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
