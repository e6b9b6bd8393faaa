"""MVTec AD's layout: one product's `train/good/`, `test/DEFECT/` and `ground_truth/DEFECT/`.

The class 0 is `good`. The field `mask` is 1 on the defect, and empty for a good image.
"""

import collections
import posixpath
from collections.abc import Iterable, Iterator

import numpy as np

from packtool.errors import SourceError, some
from packtool.pack.field_types import IGNORE_INDEX, MASK_RUNS
from packtool.sources import vocabulary
from packtool.sources.files.file_samples import FileSamples
from packtool.sources.files.listing import Files
from packtool.sources.format import Format, Listing, Sign
from packtool.sources.formats.segmentation.source import MaskReader, fitted_to
from packtool.sources.formats.segmentation.values import MaskValues
from packtool.sources.layout import class_folders, pairing
from packtool.sources.options import SourceOptions
from packtool.sources.report import Report
from packtool.sources.splits import Fault, Indexed, Sample, Splits, size_of
from packtool.storage.place import Place

_GOOD = ("good", "ok", "normal")
_VALUES = MaskValues("binary", IGNORE_INDEX, snaps=True)


def _sets(folders: Iterable[str]) -> dict[str, str]:
    """For each folder that has this layout, that of its masks."""
    homes = set(folders)
    of_training = (path.split("/") for path in homes if posixpath.basename(path).lower() in _GOOD)
    tops = {"/".join(parts[:-2]) for parts in of_training if len(parts) > 1 and vocabulary.is_called_train(parts[-2])}
    masks = (posixpath.dirname(path) for path in sorted(homes))
    named = (path for path in masks if vocabulary.holds_masks(posixpath.basename(path)))
    return {posixpath.dirname(path): path for path in named if posixpath.dirname(path) in tops}


class _Images(FileSamples):
    """`mask_of` has the number of each defect's mask, by that of its image."""

    def __init__(self, labelled: FileSamples, masks: MaskReader, mask_of: dict[int, int]) -> None:
        super().__init__(labelled.files, labelled.numbers, labelled.fields, labelled.prefix)
        self._masks, self._mask_of = masks, mask_of

    def _mask_number(self, index: int) -> int:
        """A good image stands in for its own."""
        return self._mask_of.get(number := int(self.numbers[index]), number)

    def stamps(self, indices: Iterable[int]) -> Iterator[str]:
        yield from super().stamps(indices := list(indices))
        yield from self.files.stamps([self._mask_number(index) for index in indices])

    def changed_at(self, index: int) -> float:
        return max(super().changed_at(index), self.files.changed_at(self._mask_number(index)))

    def listed_fields(self, index: int) -> None:
        return None

    def load(self, index: int) -> Sample:
        sample = super().load(index)
        if int(self.numbers[index]) not in self._mask_of:
            return sample._replace(
                fields={**sample.fields, "mask": np.zeros(size_of(sample.image, self._masks.max_pixels), np.uint8)}
            )
        mask = self._masks.read(self._mask_number(index))
        ids = (mask.values > 0).astype(np.uint8) if mask.values.max() < 128 else _VALUES.ids_of(mask)
        return fitted_to(sample, ids, self._masks.max_pixels)


def splits(place: Place, options: SourceOptions, report: Report) -> Splits:
    files = report.add_listing(Files(place, options))
    sets = _sets(path for path, span in files.folders.items() if span)
    if len(sets) != 1:
        cause = (
            f"has a set for each of {some(list(sets))}. Convert each by itself"
            if sets
            else "has no train/good/ beside test/ and ground_truth/"
        )
        raise SourceError(f"{place} {cause}.")
    ((top, masks_home),) = sets.items()
    homes = {name: posixpath.join(top, name) for name in class_folders.below(files, top) if vocabulary.is_split(name)}
    groups = {split: class_folders.below(files, home) for split, home in homes.items()}
    classes = sorted(
        {name for own in groups.values() for name in own}, key=lambda name: (name.lower() not in _GOOD, name)
    )
    mask_of, faults, members = dict[int, int](), collections.defaultdict(list), collections.defaultdict(list)
    for split, name in ((each, name) for each in groups for name in sorted(groups[each], key=classes.index)):
        images, masks = files.under(groups[split][name]).tolist(), files.tree(posixpath.join(masks_home, name)).tolist()
        paths, mask_paths = ([posixpath.basename(files.names[number]) for number in each] for each in (images, masks))
        pairs = {} if name.lower() in _GOOD else pairing.pair(paths, mask_paths).mask_of
        mask_of |= {images[at]: masks[other] for at, other in pairs.items()}
        for number in images:
            if number in mask_of or name.lower() in _GOOD:
                members[split].append((number, classes.index(name)))
            else:
                faults[split].append(
                    Fault(place / files.names[number], "", files.names[number], "this defect has no mask", True)
                )
        report.know_images(files, [*images, *(masks[other] for other in pairs.values())])
    report.read_as("layout", "good images and defects, with a mask of each defect")
    reader, found = MaskReader(files, list(mask_of.values()), options.max_pixels), {}
    for split, home in homes.items():
        numbers, labels = np.array(members[split], np.int64).reshape(-1, 2).T
        samples = _Images(FileSamples(files, numbers, {"label": labels}, home + "/"), reader, mask_of)
        found[split] = Indexed(
            samples, classes=classes, is_numbered=False, faults=faults[split], field_kinds={"mask": MASK_RUNS}
        )
    return found


def _recognise(listing: Listing) -> Sign | None:
    sets = _sets(map(posixpath.dirname, listing.images))
    return Sign(f"masks of defects in {next(iter(sets.values()))}", is_sure=True, is_own=True) if sets else None


FORMAT = Format(_recognise, splits)
