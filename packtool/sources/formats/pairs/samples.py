"""Samples of several files, and those of one file's two halves."""

import io
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from packtool.arrays import Array
from packtool.errors import BadImage, SampleError, printable
from packtool.images import decode, traits
from packtool.pack import IMAGE
from packtool.sources.files.depth_files import image_in
from packtool.sources.files.file_samples import FileSamples
from packtool.sources.formats.dataset_rows import pixels_or_file
from packtool.sources.splits import Sample

HALVES = ("left", "right")


class Groups(FileSamples):
    """`members` has the numbers of each role's files. The samples are named after those of `named`."""

    def __init__(self, named: FileSamples, members: Mapping[str, Array]) -> None:
        super().__init__(named.files, named.numbers, named.fields, named.prefix)
        self.members = members

    def _numbers(self, index: int) -> dict[str, int]:
        return {role: int(numbers[index]) for role, numbers in self.members.items()}

    def where(self, index: int) -> str:
        others = (self.files.names[each] for each in self._numbers(index).values() if each != self.numbers[index])
        return f"{super().where(index)} (with {', '.join(map(printable, others))})"

    def stamps(self, indices: Iterable[int]) -> Iterator[str]:
        yield from super().stamps(indices := list(indices))
        for index in indices:
            for role, number in self._numbers(index).items():
                yield f"{role} {self.files.names[number]} {self.files.stamp(number)}"

    def changed_at(self, index: int) -> float:
        return max(map(self.files.changed_at, self._numbers(index).values()))

    def load(self, index: int) -> Sample:
        images = {}
        for role, number in self._numbers(index).items():
            try:
                images[role] = image_in(self.files.read(number))
            except SampleError as error:
                raise SampleError(f"{role}: {error}") from None
        return Sample(images.pop(IMAGE), self._fields(index), roles=images)


class Halved(FileSamples):
    """`halves` has "left" or "right" for each role."""

    def __init__(self, wholes: FileSamples, halves: Mapping[str, str], max_pixels: int) -> None:
        super().__init__(wholes.files, wholes.numbers, wholes.fields, wholes.prefix)
        self._halves, self._max_pixels = halves, max_pixels

    def load(self, index: int) -> Sample:
        try:
            both, found = _halves_of(self.files.read(int(self.numbers[index])), self._max_pixels)
        except BadImage as error:
            raise SampleError(str(error)) from None
        images = {role: both[HALVES.index(half)] for role, half in self._halves.items()}
        return Sample(images.pop(IMAGE), self._fields(index), traits=found, roles=images)


def _halves_of(data: bytes, max_pixels: int) -> tuple[list[bytes | Array], tuple[str, ...]]:
    """And the file's traits. Halves with alpha or 16 bits stay files, so that the options for those act on them."""
    image, orientation, found = decode.decode(data, max_pixels, None, keeps_depth=True)
    height, width = (image if isinstance(image, np.ndarray) else image.values).shape[:2]
    if width % 2:
        raise SampleError(f"it is {width:,} pixels wide, so it has no two equal halves")
    if orientation != 1:
        raise SampleError("its EXIF data turns it, so it is not known where its halves are")
    if isinstance(image, np.ndarray) and traits.ALPHA not in found:
        return [half.copy() for half in np.hsplit(image, 2)], tuple(found)
    picture = decode.opened(io.BytesIO(data), data)
    if not isinstance(image, np.ndarray) and image.values.shape[2] > 1:  # Pillow would keep 8 bits of each
        return list(np.hsplit(image.values, 2)), tuple(found)
    return [pixels_or_file(picture.crop((left, 0, left + width // 2, height))) for left in (0, width // 2)], ()
