"""Whether a source's one pack has images from a folder that is named as a held-out split, among others."""

import collections
import posixpath

from packtool.errors import some
from packtool.sources import vocabulary
from packtool.sources.checks.patterns import leaving_out
from packtool.sources.files.file_samples import image_files
from packtool.sources.report import AS_IT_IS, Report
from packtool.sources.splits import Splits

_MOST_SIBLINGS = 6  # among more, it is a person or a thing with such a name


def check(splits: Splits, report: Report) -> None:
    source = next(iter(splits.values()))
    if len(splits) > 1 or report.has_declared_splits or report.options.split_column or not (own := image_files(source)):
        return
    paths = {path.rpartition("/")[0]: path for path in map(own.files.names.__getitem__, own.numbers.tolist())}
    children = collections.defaultdict[str, set[str]](set)
    for home in paths:
        while home:
            home, name = posixpath.split(home)
            children[home].add(name)
    held_out = sorted(
        posixpath.join(home, name)
        for home, names in children.items()
        for name in (names - {*(source.classes or ())} if len(names) <= _MOST_SIBLINGS else ())
        if _is_held_out(name)
    )
    around = posixpath.commonpath(list(paths)) + "/" if paths else ""
    starts = tuple(f"{folder}/" for folder in held_out if not around.startswith(f"{folder}/"))
    inside = [path for path in paths.values() if path.startswith(starts)]
    others = [path for path in paths.values() if not path.startswith(starts)]
    if inside and (
        others or len({vocabulary.split_in(posixpath.basename(each[:-1]), True)[:3] for each in starts}) > 1
    ):
        cause = (
            f"The images in {some(starts, 3)} seem to be held out, and would go into one pack with the others. Put "
            "them into folders called train, val and test, or convert each folder by itself."
        )
        report.doubt(cause, {**(leaving_out(inside, own.files, others) if others else {}), **AS_IT_IS})


def _is_held_out(name: str) -> bool:
    split = vocabulary.split_in(name, loosely=True)
    return bool(split) and not vocabulary.is_called_train(split)
