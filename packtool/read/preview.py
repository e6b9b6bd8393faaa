"""`reader.preview`: a sheet of some samples as the Reader's steps leave them."""

import dataclasses
import itertools
from collections.abc import Iterator

import numpy as np

from packtool.errors import OptionError
from packtool.images.geometry import BoxForm
from packtool.machine import Ranks
from packtool.preview.samples import Sample, shown_fields, spread
from packtool.preview.sheet import write_preview
from packtool.read.joined_packs import packs_of
from packtool.read.order import checked_order
from packtool.read.prefetch import EpochQueue, Resources
from packtool.read.schedule import Schedule
from packtool.read.settings import Delivery, Settings
from packtool.read.targets import checked_targets
from packtool.storage.place import Place


def write(settings: Settings, seed: int, file: Place) -> list[str]:
    """Gives the sheet's notes."""
    if "image" not in settings.fields:
        raise OptionError("This Reader reads no images, so it has nothing to show.")
    shown = {key: name for key, name in shown_fields(settings.data.manifest).items() if name in settings.fields}
    folders, recipe = [pack.folder.path for pack in packs_of(settings.data)], settings.augmentation.normalisation.recipe
    return write_preview(
        settings.data, folders, file, shown, lambda most: _samples(settings, seed, shown, most), recipe
    )


def _samples(settings: Settings, seed: int, shown: dict[str, str], most: int) -> Iterator[Sample]:
    """A sample's views follow one another. Batches are of two, so that they show many ways to mix."""
    augmentation, views = settings.augmentation, len(settings.augmentation.views)
    format = dataclasses.replace(
        augmentation.format, dtype="uint8" if augmentation.format.dtype == "uint8" else "float32"
    )
    indices = settings.order.indices_at(np.array(spread(settings.order.count, max(most // views, 1))))
    own = dataclasses.replace(
        settings, batch_size=2 if settings.order.bucket_numbers is None else 1, drop_last=False, pad_last=False,
        fields=("index", "image", *shown.values()), keys=None,
        order=checked_order(settings.data, True, indices, None, None, None, 1), transform=None, prefetch=None,
        targets=checked_targets(augmentation, settings.fields, BoxForm()._asdict()),
    )  # fmt: skip
    schedule = Schedule(own, seed, 0, 0, Ranks())
    resources = Resources(schedule, Delivery({"image": format}, None, None), None)
    try:
        batches = list(EpochQueue(resources, schedule))
    finally:
        resources.close()
    is_listed = [
        augmentation.are_views_listed and (name == "image" or name in augmentation.following) for name in own.fields
    ]
    for batch in batches:
        numbers, images, *others = (
            each if listed else [each] * views for each, listed in zip(batch, is_listed, strict=True)
        )
        for (at, index), view in itertools.product(enumerate(numbers[0].tolist()), range(views)):
            values = {key: column[view][at] for key, column in zip(shown, others, strict=True)}
            image = images[view][at].reshape(-1, *images[view][at].shape[-3:])[0]  # the first of any stacked crops
            yield Sample(index, image.transpose(1, 2, 0) if format.planar else image, values)
