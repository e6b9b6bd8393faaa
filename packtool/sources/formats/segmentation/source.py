"""Images with a mask for each, as a source."""

from collections.abc import Iterable, Iterator

import numpy as np

from packtool.arrays import Array
from packtool.errors import SampleError, printable
from packtool.pack.field_types import MASK_RUNS
from packtool.sources.archives.opening import in_archive_order
from packtool.sources.files.listing import Files, FileSource
from packtool.sources.formats.segmentation import mask_files
from packtool.sources.formats.segmentation.mask_files import Mask
from packtool.sources.formats.segmentation.values import MaskValues
from packtool.sources.splits import Sample


class MaskReader:
    """Reads the masks among `files`. Those in a compressed tar are held, since its order is not the images'."""

    def __init__(self, files: Files, numbers: list[int], max_pixels: int) -> None:
        self.files, self._max_pixels, self._held = files, max_pixels, dict[int, bytes]()
        ordered = in_archive_order(FileSource(files, np.array(numbers), {"label": numbers}))
        for index in range(ordered.count) if ordered.is_sequential else ():
            number = (ordered.listed_fields(index) or {})["label"]
            try:
                self._held[number] = files.read(number)
            except SampleError:
                continue  # it is reported with its image

    def read(self, number: int) -> Mask:
        try:
            data = self._held.get(number) or self.files.read(number)
        except SampleError as error:
            raise SampleError(f"its mask can't be used: {error}") from None
        return mask_files.read(data, self._max_pixels)


class ImagesWithMasks(FileSource):
    segmentation = True

    def __init__(
        self, files: Files, numbers: Array, masks: MaskReader, mask_numbers: Array, values: MaskValues
    ) -> None:
        super().__init__(files, numbers)
        self.masks, self.mask_numbers, self.values = masks, mask_numbers, values
        self.field_kinds, self.settled = {"mask": MASK_RUNS}, {"mask_values": values.rule}

    def where(self, index: int) -> str:
        return f"{super().where(index)} (with {printable(self.masks.files.names[int(self.mask_numbers[index])])})"

    def stamps(self, indices: Iterable[int]) -> Iterator[str]:
        indices = list(indices)
        for index, stamp in zip(indices, super().stamps(indices), strict=True):
            number, files = int(self.mask_numbers[index]), self.masks.files
            yield f"{stamp} {files.names[number]} {files.stamp(number)} {self.values.rule}"

    def changed_at(self, index: int) -> float:
        return max(super().changed_at(index), self.masks.files.changed_at(int(self.mask_numbers[index])))

    def load(self, index: int) -> Sample:
        mask = self.values.ids_of(self.masks.read(int(self.mask_numbers[index])))
        return super().load(index)._replace(fields={"mask": mask})
