"""One TFRecord file. A record is `u64 length, u32 CRC of that, the data, u32 CRC of the data`, little-endian."""

import re
import struct
from collections.abc import Generator, Iterator
from typing import IO, Any

import google_crc32c

from packtool.errors import SampleError, SourceError
from packtool.images.decode import describe
from packtool.sources.buffers.blocks import CutOffError, content_head, inflated, inflation_of
from packtool.sources.formats.tfrecord.example import parse_example
from packtool.sources.options import SourceOptions
from packtool.sources.splits import check_record_size
from packtool.sources.streamed import Part, Row
from packtool.storage.place import Place

# ImageNet's have no extension: train-00017-of-01024.
EXTENSION = re.compile(r"\.(?:tfrecords?|tfrec|records?)(?=[-_.]\d|\.gz|$)(?:\.gz$)?|(?<=\d-of-\d{5})(?:\.gz)?$", re.I)
NAME_KEYS = ("image/filename", "file_name", "filename", "image_name")
_HEADER = struct.Struct("<QI")
_FRAME_BYTES = _HEADER.size + 4


class _LostRestError(Exception):
    """Why nothing more can be read of a file."""


def _masked_crc(data: bytes) -> int:
    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def is_tfrecord(start: bytes) -> bool:
    return len(start) >= _HEADER.size and _HEADER.unpack_from(start)[1] == _masked_crc(start[:8])


class Records(Part):
    """`count` is set where TFDS states it. Nothing else shows a file that was cut between two records."""

    def __init__(self, place: Place, options: SourceOptions) -> None:
        super().__init__(place)
        self._limit_bytes = options.max_record_bytes
        # A record's length may begin with the bytes that gzip's magic has.
        self._is_plain = not self.size or is_tfrecord(place.head(_HEADER.size))
        if not self._is_plain and (start := content_head(place)) and not is_tfrecord(start):
            raise SourceError(f"{place} is not a TFRecord file, plain or gzipped: it is {describe(start)}.")

    def inflation(self) -> float:
        return 1 if self._is_plain else inflation_of(self.place)

    def rows(self) -> Generator[Row, None, None]:
        number = 0
        try:
            with inflated(self.place, is_plain=self._is_plain) as file:
                for data, size in self._frames(file):
                    yield self._row(number, data, size)
                    number += 1
            if number < (self.count or 0):
                raise _LostRestError(f"the file is cut off: dataset_info.json says that it has {self.count:,} records")
        except CutOffError:
            yield Row(self.place.name, SampleError("the file's compressed data is cut off here"), _FRAME_BYTES)
        except _LostRestError as error:
            yield Row(self.place.name, SampleError(str(error)), _FRAME_BYTES)

    def _frames(self, file: IO[bytes]) -> Iterator[tuple[bytes | SampleError, int]]:
        """Each record's data, and its size in the file."""
        cut_off, at = _LostRestError("the file is cut off inside this record"), 0
        while header := file.read(_HEADER.size):
            if len(header) < _HEADER.size:
                raise cut_off
            if not is_tfrecord(header):
                raise _LostRestError("its length fails its CRC, so the rest of the file is lost too")
            length = _HEADER.unpack(header)[0]
            at += length + _FRAME_BYTES
            if self._is_plain and at > self.size:
                raise cut_off
            try:
                check_record_size(
                    length, self._limit_bytes, "" if self._is_plain else f"{self.place}, byte {at - length:,}"
                )
            except SampleError as error:
                file.seek(at)
                yield error, _FRAME_BYTES
                continue
            data, crc = file.read(length), file.read(4)
            if len(crc) < 4:
                raise cut_off
            is_sound = int.from_bytes(crc, "little") == _masked_crc(data)
            yield data if is_sound else SampleError("it fails its CRC"), length + _FRAME_BYTES

    def _row(self, number: int, data: bytes | SampleError, size: int) -> Row:
        try:
            values: Any = data if isinstance(data, SampleError) else parse_example(data)
        except SampleError as error:
            values = error
        names = (values.get(key) for key in NAME_KEYS if isinstance(values, dict))
        return Row(
            next((each for each in names if each and isinstance(each, str)), "") or f"{self.place.name}/{number}",
            values,
            size,
        )
