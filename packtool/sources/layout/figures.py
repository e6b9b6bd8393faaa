"""Pictures that a project keeps beside its data: a README's figures, examples and results."""

import collections
import posixpath
import statistics
from collections.abc import Sequence

from packtool.sources import vocabulary
from packtool.sources.files.listing import Files
from packtool.sources.layout.class_folders import filled_folders, image_count
from packtool.sources.report import Report

BESIDE_THE_DATA = "image(s) beside the data"


def among(paths: Sequence[str]) -> set[int]:
    """The places of the few that lie above all the others, or in a folder such as docs/."""
    homes = collections.defaultdict(list)
    for at, path in enumerate(paths):
        homes[posixpath.dirname(path)].append(at)
    around, few = posixpath.commonpath(list(homes)) if homes else "", len(paths) // 20
    odd = (
        own
        for home, own in homes.items()
        if len(own) <= few and (home == around or vocabulary.holds_illustrations(home.removeprefix(around)))
    )
    return found if len(found := {at for own in odd for at in own}) <= 2 * few else set()


def drop(files: Files, base: str, report: Report) -> None:
    """A project's folder has figures and results beside its data. They would be classes, and hide the true ones."""
    while filled := filled_folders(files, base):
        counts = {name: image_count(files, paths) for name, paths in filled.items()}
        largest, usual = max(counts, key=counts.__getitem__), statistics.median(counts.values())
        outputs = (name for name in counts.keys() - report.known_classes if vocabulary.holds_outputs(name))
        _leave_out([posixpath.join(base, name) for name in outputs if 5 * counts[name] < usual], files, report)
        filled = filled_folders(files, base)
        is_deep = sum(bool(files.folders[path]) for path in filled[largest]) > 1
        is_named_so = vocabulary.is_container(largest) or vocabulary.split_in(largest, loosely=True)
        if largest in report.known_classes or not (
            is_named_so or (is_deep and 5 * counts[largest] > 4 * sum(counts.values()))
        ):
            return
        few = max(counts[largest] // 50, min(counts[largest] // 10, 10))
        strays = [
            posixpath.join(base, name)
            for name in filled.keys() - {largest, *report.known_classes}
            if not vocabulary.split_in(name, loosely=True)
            and (vocabulary.holds_illustrations(name) or (is_named_so and is_deep and counts[name] <= few))
        ]
        _leave_out(strays, files, report)
        if 0 < len(loose := files.folders.get(base, range(0))) <= max(few, min(counts[largest] // 2, 3)):
            report.leave_out_images(BESIDE_THE_DATA, files, loose)
            files.folders[base] = range(0)
        if len(filled) - len(strays) > 1:
            return
        base = posixpath.join(base, largest)


def _leave_out(folders: list[str], files: Files, report: Report) -> None:
    for path in sorted(folders):
        report.leave_out_images(BESIDE_THE_DATA, files, files.tree(path))
    files.forget(folders)
