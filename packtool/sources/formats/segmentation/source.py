"""Images with a mask for each, as a source."""

import contextlib
from collections.abc import Iterable, Iterator

import numpy as np

from packtool.arrays import Array
from packtool.errors import SampleError, printable
from packtool.images import traits
from packtool.sources.files.file_samples import FileSamples
from packtool.sources.files.listing import Files
from packtool.sources.formats.segmentation import mask_files
from packtool.sources.formats.segmentation.mask_files import Mask
from packtool.sources.formats.segmentation.values import MaskValues
from packtool.sources.splits import Sample, size_of


class MaskReader:
    """Reads the masks among `files`. Those in a compressed tar are held, since its order is not the images'."""

    def __init__(self, files: Files, numbers: list[int], max_pixels: int) -> None:
        self.files, self.max_pixels, self._held = files, max_pixels, dict[int, bytes]()
        tree, own = files.tree_of_archives, np.array(numbers, np.int64)
        for number in own[files.archive_order(own)].tolist() if tree and tree.is_sequential else ():
            try:
                self._held[number] = files.read(number)
            except SampleError:
                continue  # it is reported with its image

    def read(self, number: int) -> Mask:
        try:
            data = self._held.get(number) or self.files.read(number)
        except SampleError as error:
            raise SampleError(f"its mask can't be used: {error}") from None
        return mask_files.read(data, self.max_pixels)


def fitted_to(sample: Sample, mask: Array, max_pixels: int) -> Sample:
    """With its mask. One of the image's aspect and another size is resized, by nearest neighbour."""
    size: tuple[int, ...] = mask.shape
    with contextlib.suppress(
        SampleError
    ):  # decoding it will tell what is wrong, or it has bands that Pillow can't read
        size = size_of(sample.image, max_pixels)
    if mask.shape not in (size, size[::-1]) and abs(size[0] * mask.shape[1] - size[1] * mask.shape[0]) <= max(
        *size, *mask.shape
    ):
        rows, columns = (
            ((np.arange(new) + 0.5) * old / new).astype(np.intp) for old, new in zip(mask.shape, size, strict=True)
        )
        return sample._replace(
            fields={**sample.fields, "mask": mask[np.ix_(rows, columns)]}, traits=(traits.RESIZED_MASK,)
        )
    return sample._replace(fields={**sample.fields, "mask": mask})


class ImagesWithMasks(FileSamples):
    def __init__(
        self, files: Files, numbers: Array, masks: MaskReader, mask_numbers: Array, values: MaskValues, resizes: bool
    ) -> None:
        super().__init__(files, numbers)
        self.masks, self.mask_numbers, self.values = masks, mask_numbers, values
        self._resizes = resizes

    def where(self, index: int) -> str:
        return f"{super().where(index)} (with {printable(self.masks.files.names[int(self.mask_numbers[index])])})"

    def stamps(self, indices: Iterable[int]) -> Iterator[str]:
        yield from super().stamps(indices := list(indices))
        yield from (
            *self.masks.files.stamps([int(self.mask_numbers[index]) for index in indices]),
            f"{self.values.rule}",
        )

    def changed_at(self, index: int) -> float:
        return max(super().changed_at(index), self.masks.files.changed_at(int(self.mask_numbers[index])))

    def load(self, index: int) -> Sample:
        mask = self.values.ids_of(self.masks.read(int(self.mask_numbers[index])))
        sample = super().load(index)
        return (
            fitted_to(sample, mask, self.masks.max_pixels) if self._resizes else sample._replace(fields={"mask": mask})
        )
