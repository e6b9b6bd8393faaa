"""The ids by which a detection set's own evaluation knows its images. A split's are all numbers, or all text."""

import posixpath
import re
from collections.abc import Sequence


def is_number(text: str) -> bool:
    return bool(re.fullmatch(r"0*\d{1,18}", text, re.ASCII)) and len(text) < 100


def as_stated(ids: Sequence[int | str]) -> Sequence[int | str]:
    """COCO's keep their type, since pycocotools takes 7 and "7" for different images."""
    return ids if all(isinstance(each, int) and abs(each) < 2**63 for each in ids) else list(map(str, ids))


def by_names(paths: Sequence[str]) -> Sequence[int | str]:
    """The files' stems, as numbers if they all are. Where two files have one stem, their paths."""
    stems = [posixpath.splitext(posixpath.basename(path))[0] for path in paths]
    choices: list[Sequence[int | str]] = [list(map(int, stems))] if all(map(is_number, stems)) else []
    return next((ids for ids in (*choices, stems) if len(set(ids)) == len(set(paths))), paths)
