"""YOLO's text: `class x y width height` in 0..1 on each line.

A longer row is an outline, for which the box around it is stored, or else a box followed by keypoints.
"""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from packtool.errors import PacktoolError, SourceError, printable, warn
from packtool.sources.account import Account
from packtool.sources.detection.annotation import Annotation, Layout, Reading, corners, numbers
from packtool.sources.detection.yolo import long_rows
from packtool.sources.detection.yolo.config import Config
from packtool.sources.options import SourceOptions
from packtool.sources.text import Malformed, lines_of, read_text
from packtool.storage.place import Place

_SNIFFED_ROWS = 500
# What a row may hold beside its box, and the remedy where that deserves a warning.
_OUTLINE = "object(s) of which the outline is not kept", ""
_CONFIDENCE = "object(s) of which the confidence is not kept", ""
_KEYPOINTS = "object(s) of which the keypoints are not kept", "Only their boxes are stored."
_FIFTH_NUMBER = (
    "number(s) after a box",
    "If they are angles, the boxes are stored unturned. Write four corners instead.",
)


def _rows(file: Place, limit_bytes: int) -> Iterator[tuple[str, int, list[float]]]:
    """Each row's spot, its class and its other numbers."""
    for number, line in enumerate(lines_of(read_text(file, limit_bytes)), 1):
        if words := line.partition("#")[0].split():
            spot = f"line {number:,}"
            label, *values = numbers(words, (), spot, "a class and four numbers").tolist()
            if not label.is_integer() or not 0 <= label < 2**31:
                raise Malformed(spot, f"the class should be a whole number, and is {printable(words[0])}")
            yield spot, int(label), values


def _read(reading: Reading, has_keypoints: Callable[[int], bool] = lambda length: False) -> Iterator[Annotation]:
    """`has_keypoints` is asked of each long row, by the count of its numbers."""
    boxes, labels, unread = [], [], []
    for spot, label, values in _rows(reading.file, reading.limit_bytes):
        is_pose = len(values) > 5 and has_keypoints(len(values))
        if is_pose or len(values) in (4, 5):
            x, y, width, height = values[:4]
            boxes.append([x - width / 2, y - height / 2, x + width / 2, y + height / 2])
        elif len(values) >= 6 and len(values) % 2 == 0:
            boxes.append([min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])])
        else:
            raise Malformed(spot, f"it should have a class and four numbers, and has {len(values) + 1} values")
        if max(map(abs, boxes[-1])) > 2:
            raise Malformed(spot, "its numbers should be in 0..1, and look like pixels")
        labels.append(label)
        if len(values) == 5:
            unread.append(_CONFIDENCE if 0 <= values[4] <= 1 else _FIFTH_NUMBER)
        elif len(values) > 5:
            unread.append(_KEYPOINTS if is_pose else _OUTLINE)
    for kind, remedy in dict.fromkeys(unread):
        reading.account.leave_out(kind, remedy=remedy, count=unread.count((kind, remedy)))
    yield Annotation((reading.reference,), "", corners(np.array(boxes).reshape(-1, 4)), labels)


def layout_for(files: Iterable[Place], config: Config | None, options: SourceOptions, account: Account) -> Layout:
    """TEXT, with a reader that knows what the long rows of these label files are."""

    @functools.cache
    def lengths_with_keypoints() -> Callable[[int], bool]:
        if options.yolo_rows:
            return lambda length: options.yolo_rows == "keypoints"
        if config and config.keypoint_numbers:
            return functools.partial(_check_length, config)
        is_pose = long_rows.are_keypoints(_some_long_rows(files, options.max_label_bytes))
        if is_pose is None:
            doubt = f"{account.source}: its long rows may be outlines, or boxes with keypoints."
            if config is None:
                raise SourceError(f"{doubt} Pass --yolo-rows outlines or --yolo-rows keypoints.")
            warn(f"{doubt} With no kpt_shape, they are outlines to Ultralytics and here. --yolo-rows settles it.")
        account.guess("labels", f"long rows are {'a box and keypoints' if is_pose else 'outlines'}, by their numbers")
        return lambda length: bool(is_pose)

    return TEXT._replace(read=functools.partial(_read, has_keypoints=lambda length: lengths_with_keypoints()(length)))


def _check_length(config: Config, length: int) -> bool:
    if length not in (4 + config.keypoint_numbers, 5 + config.keypoint_numbers):  # the second has a confidence
        raise Malformed(
            "",
            f"a row has {length + 1} values, and kpt_shape in {config.file} makes that {5 + config.keypoint_numbers}",
        )
    return True


def _some_long_rows(files: Iterable[Place], limit_bytes: int) -> list[list[float]]:
    found: list[list[float]] = []
    for file in files:
        with contextlib.suppress(PacktoolError):  # reading it for its boxes will report that
            found += [values for _, _, values in _rows(file, limit_bytes) if len(values) > 5]
        if len(found) >= _SNIFFED_ROWS:
            break
    return found[:_SNIFFED_ROWS]


_SIGN = r"(?m)\A\s*\Z|^[ \t]*\d+(?:\.0*)?(?:[ \t]+[-+.\deE]+){4}"
TEXT = Layout("YOLO", ".txt", _SIGN, _read, is_per_image=True, boxes_on="upright", is_relative=True)
