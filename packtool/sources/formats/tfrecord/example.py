"""tf.Example, in protobuf's wire format.

Example {1: Features}   Features {1: many entries}   entry {1: key, 2: Feature}
Feature {1: BytesList | 2: FloatList | 3: Int64List}   each list {1: many values, perhaps packed}
"""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from packtool.errors import SampleError
from packtool.images.decode import looks_like_an_image

_VARINT, _EIGHT_BYTES, _SIZED, _FOUR_BYTES = 0, 1, 2, 5  # wire types
_BYTES_LIST, _FLOAT_LIST, _INT64_LIST = 1, 2, 3


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """The number, and where it ends."""
    if data[at] < 128:
        return data[at], at + 1
    value = 0
    for shift in range(0, 70, 7):
        byte = data[at]
        at += 1
        value |= (byte & 127) << shift
        if byte < 128:
            return value, at
    raise ValueError("a number has more than 10 bytes")


def _fields(data: bytes, at: int, end: int) -> Iterator[tuple[int, int, int]]:
    """Each field's number, and where its value begins and ends."""
    while at < end:
        tag, at = _varint(data, at)
        wire_type = tag & 7
        if wire_type == _SIZED:
            length, at = _varint(data, at)
        elif wire_type == _VARINT:
            length = _varint(data, at)[1] - at
        elif wire_type in (_FOUR_BYTES, _EIGHT_BYTES):
            length = 4 if wire_type == _FOUR_BYTES else 8
        else:
            raise ValueError(f"it has the wire type {wire_type}")
        if at + length > end:
            raise ValueError("a value runs past its end")
        yield tag >> 3, at, at + length
        at += length


def _integers(data: bytes, at: int, end: int) -> Iterator[int]:
    while at < end:
        value, at = _varint(data, at)
        yield (value + 2**63) % 2**64 - 2**63


def _text_or_bytes(data: bytes) -> str | bytes:
    try:
        return data if looks_like_an_image(data) or b"\0" in data else data.decode()
    except UnicodeDecodeError:
        return data


def _feature(data: bytes, start: int, end: int) -> list[Any]:
    values: list[Any] = []
    for kind, list_start, list_end in _fields(data, start, end):
        for _, first, last in _fields(data, list_start, list_end):
            if kind == _BYTES_LIST:
                values.append(_text_or_bytes(data[first:last]))
            elif kind == _FLOAT_LIST:
                values.extend(np.frombuffer(data[first:last], "<f4"))
            elif kind == _INT64_LIST:
                values.extend(_integers(data, first, last))
    return values


def _entry(data: bytes, start: int, end: int) -> tuple[str, Any]:
    spans = {number: span for number, *span in _fields(data, start, end)}
    values = _feature(data, *spans.get(2, (0, 0)))
    return data[slice(*spans.get(1, (0, 0)))].decode(), values[0] if len(values) == 1 else values


@functools.lru_cache(8192)
def _short_entry(data: bytes) -> tuple[str, Any]:
    """Most of them, such as the format and the class, come again and again."""
    return _entry(data, 0, len(data))


def parse_example(data: bytes) -> dict[str, Any]:
    """Its features, sorted by key, since writers differ in their order. A list of one is that value itself."""
    features = {}
    try:
        for start, end in ((start, end) for number, start, end in _fields(data, 0, len(data)) if number == 1):
            for _, first, last in _fields(data, start, end):
                key, value = _short_entry(data[first:last]) if last - first < 128 else _entry(data, first, last)
                features[key] = value
    except (IndexError, ValueError) as error:
        cause = "it ends too soon" if isinstance(error, IndexError) else error
        raise SampleError(f"it is not a tf.Example ({cause})") from None
    return dict(sorted(features.items()))
