"""FUNSD's forms. The objects are the words that have text, as in docTR, each with the class of its entity."""

from collections.abc import Iterator

from packtool.sources.files.text import read_json
from packtool.sources.formats.detection.annotation import Annotation, Layout, Reading, corners, member, numbers

_CLASSES = ["answer", "header", "other", "question"]


def _read(reading: Reading) -> Iterator[Annotation]:
    boxes, labels = [], []
    for number, entity in enumerate(member(read_json(reading.file, reading.limit_bytes), "form", list)):
        spot = f"form[{number}]"
        for word in member(entity, "words", list, spot):
            if member(word, "text", str, spot):
                boxes += numbers([word.get("box")], (4,), spot, "a box of four numbers").tolist()
                labels.append(member(entity, "label", str, spot).lower())
            else:
                reading.report.leave_out("word(s) without text", count=1)
    reading.classes[:] = reading.classes or _CLASSES
    yield Annotation((reading.reference,), "", corners(numbers(boxes, (4,), "", "boxes")), labels)


FORMS = Layout("FUNSD", ".json", r'"form"\s*:', _read, is_per_image=True, boxes_on="stored")
