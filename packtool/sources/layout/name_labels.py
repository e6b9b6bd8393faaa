"""Classes that only the files' names give, as in cat.7.jpg and Abyssinian_12.jpg."""

import collections
import re

import numpy as np

from packtool.errors import some
from packtool.sources import vocabulary
from packtool.sources.files.file_samples import FileSamples
from packtool.sources.report import Report
from packtool.sources.splits import Indexed

_PREFIX = re.compile(r"(\d+)[\W_]+\d.*|(.*?[^\W\d_])[\W_]*\d.*", re.S)
_OF_A_CAMERA = re.compile(r"dscf?n?|pxl|mvimg|frame|screen ?shot.*|whatsapp.*|untitled|download|pic|picture|scan|")
_A_DATE = re.compile(r"(?:19|20)\d\d|\d{5,}")  # or a long id
_LEAST_OF_A_CLASS, _SNIFFED_NAMES = 3, 100_000


def _prefix(path: str) -> str:
    found = _PREFIX.fullmatch(vocabulary.stem_of(path))
    return (found[1] or found[2]) if found else ""


def without_folders(samples: FileSamples, report: Report) -> Indexed:
    """Such a start may as well name a camera or a video, so it is a class only if --name-labels says so."""
    paths, choice = (samples.files.names[number] for number in samples.numbers.data), report.options.name_labels
    if choice == "prefix":
        prefixes = list(map(_prefix, paths))
        if sum(map(bool, prefixes)) * 2 > len(prefixes):
            classes = sorted(set(prefixes) - {""})
            index_of = {name: index for index, name in enumerate(classes)}
            report.read_as("layout", "each file's name begins with its class")
            labels = np.array([index_of.get(prefix, -1) for prefix in prefixes])
            return Indexed(samples.with_fields({"label": labels}), classes=classes, is_numbered=False)
    if not report.readings.keys() & {"layout", "labels", "fields"}:
        report.read_as("layout", "images without labels")
    return Indexed(samples)


def check(samples: FileSamples, report: Report) -> None:
    """For a result that has no labels."""
    numbers = samples.numbers[:: len(samples.numbers) // _SNIFFED_NAMES + 1].tolist()
    counts = collections.Counter(_prefix(samples.files.names[number]) for number in numbers)
    names = [
        name
        for name, count in sorted(counts.items())
        if count >= _LEAST_OF_A_CLASS
        and not _A_DATE.fullmatch(name)
        and not _OF_A_CAMERA.fullmatch(vocabulary.without_role_words(name))
    ]
    if len(names) > 1 and sum(counts[name] for name in names) >= 0.9 * len(numbers) and not report.options.name_labels:
        choices = {"If those are the classes": ["--name-labels", "prefix"], "For no labels": ["--name-labels", "none"]}
        report.doubt(f"The images have no labels, and their names begin with {some(names)}.", choices)
