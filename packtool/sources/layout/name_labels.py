"""Labels that only the files' names give: a class, as in cat.7.jpg, or the text that an image shows."""

import collections
import re

import numpy as np

from packtool.errors import BadImage, OptionError, SampleError, some
from packtool.images.decode import size_of
from packtool.sources import vocabulary
from packtool.sources.files.file_samples import FileSamples
from packtool.sources.files.listing import Files
from packtool.sources.layout import captions
from packtool.sources.names import Names
from packtool.sources.report import Report
from packtool.sources.splits import Indexed

_PREFIX = re.compile(r"(\d+)[\W_]+\d.*|(.*?[^\W\d_])[\W_]*\d.*", re.S)
_OF_A_CAMERA = re.compile(r"dscf?n?|pxl|mvimg|frame|screen ?shot.*|whatsapp.*|untitled|download|pic|picture|scan|")
_A_DATE = re.compile(r"(?:19|20)\d\d|\d{5,}")  # or a long id
_A_WORD = re.compile(r"[^\W_][\w -]{1,15}")
_LEAST_OF_A_CLASS, _SNIFFED_NAMES = 3, 100_000
_NO_LABELS = {"For no labels": ["--name-labels", "none"]}
_LEAST_INITIALS, _TALLEST_LINE, _SNIFFED_IMAGES = 5, 200, 8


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


def with_texts(source: Indexed, report: Report) -> Indexed:
    """Each file's name as a field, if --name-labels says so."""
    samples = source.samples
    if report.options.name_labels != "text":
        return source
    if not isinstance(samples, FileSamples) or captions.FIELD in samples.fields:
        raise OptionError(f"--name-labels text does not go with the table of {report.source}. Pass that to --ignore.")
    texts = Names()
    for number in samples.numbers.data:
        texts.append(vocabulary.stem_of(samples.files.names[number]))
    report.read_as("fields", f"{captions.FIELD}, from each file's name")
    return source.with_samples(samples.with_fields({captions.FIELD: texts}))


def check_text(samples: FileSamples, report: Report) -> None:
    """For a result that has no labels, or one folder as its only class."""
    numbers = samples.numbers[:: len(samples.numbers) // _SNIFFED_NAMES + 1].tolist()
    stems = [vocabulary.stem_of(samples.files.names[each]) for each in numbers]
    if report.options.name_labels or not _are_words(stems):
        return
    tried = numbers[:: len(numbers) // _SNIFFED_IMAGES + 1]
    is_named_so = "captcha" in samples.files.where(numbers[0]).lower()
    if is_named_so or all(_is_a_strip(samples.files, each, report) for each in tried):
        cause = f"The images have no labels, and seem to show text. Their names are {some(stems, 3)}."
        report.doubt(cause, {"If each shows its name": ["--name-labels", "text"], **_NO_LABELS})


def check(samples: FileSamples, report: Report) -> None:
    """For a result that has no labels."""
    if report.options.name_labels:
        return
    numbers = samples.numbers[:: len(samples.numbers) // _SNIFFED_NAMES + 1].tolist()
    counts = collections.Counter(_prefix(samples.files.names[number]) for number in numbers)
    names = [
        name
        for name, count in sorted(counts.items())
        if count >= _LEAST_OF_A_CLASS
        and not _A_DATE.fullmatch(name)
        and not _OF_A_CAMERA.fullmatch(vocabulary.without_role_words(name))
    ]
    if len(names) > 1 and sum(counts[name] for name in names) >= 0.9 * len(numbers):
        cause = f"The images have no labels, and their names begin with {some(names)}."
        report.doubt(cause, {"If those are the classes": ["--name-labels", "prefix"], **_NO_LABELS})
    else:
        check_text(samples, report)


def _are_words(stems: list[str]) -> bool:
    """As against a counter, or names that begin alike."""
    if all(map(str.isdecimal, stems)) and max(map(int, stems)) - min(map(int, stems)) < 10 * len(stems):
        return False
    words = [stem for stem in stems if _A_WORD.fullmatch(stem)]
    return len(words) >= 0.9 * len(stems) and len({word[0] for word in words}) >= _LEAST_INITIALS


def _is_a_strip(files: Files, number: int, report: Report) -> bool:
    try:
        height, width = size_of(files.read(number), report.options.max_pixels)
    except (BadImage, SampleError):
        return False
    return height <= min(_TALLEST_LINE, width / 2)
