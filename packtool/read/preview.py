"""`reader.preview`: a sheet of some samples as the Reader's steps leave them."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator

import numpy as np

from packtool.arrays import Array
from packtool.errors import OptionError
from packtool.images.geometry import BoxForm
from packtool.machine import Ranks
from packtool.pack import IMAGE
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
    folders, roles = [pack.folder.path for pack in packs_of(settings.data)], settings.augmentation.roles
    recipes = {name: each.normalisation.recipe for name, each in roles.items()}
    choose = functools.partial(_samples, settings, seed, shown)
    return write_preview(settings.data, folders, file, shown, choose, recipes.pop(IMAGE), recipes)


def _samples(settings: Settings, seed: int, shown: dict[str, str], most: int) -> Iterator[Sample]:
    """A sample's views follow one another. Batches are of two, so that they show many ways to mix."""
    augmentation, views = settings.augmentation, len(settings.augmentation.views)
    formats = {
        name: dataclasses.replace(each.format, dtype="uint8" if each.format.dtype == "uint8" else "float32")
        for name, each in augmentation.roles.items()
    }
    indices = settings.order.indices_at(np.array(spread(settings.order.count, max(most // views, 1))))
    own = dataclasses.replace(
        settings, batch_size=2 if settings.order.bucket_numbers is None else 1, drop_last=False, pad_last=False,
        fields=("index", *formats, *shown.values()), keys=None, transform=None, prefetch=None,
        order=checked_order(settings.data, True, indices, None, None, None, 1),
        targets=checked_targets(augmentation, settings.fields, BoxForm()._asdict()),
    )  # fmt: skip
    schedule = Schedule(own, seed, 0, 0, Ranks())
    resources = Resources(schedule, Delivery(formats, None, None), None)
    try:
        batches = list(EpochQueue(resources, schedule))
    finally:
        resources.close()
    listed = {*formats, *augmentation.following} if augmentation.are_views_listed else ()
    for batch in batches:
        columns = {
            name: each if name in listed else [each] * views for name, each in zip(own.fields, batch, strict=True)
        }
        for (at, index), view in itertools.product(enumerate(columns["index"][0].tolist()), range(views)):
            images = {name: _as_shown(columns[name][view][at], format.planar) for name, format in formats.items()}
            yield Sample(
                index, images.pop(IMAGE), {key: columns[name][view][at] for key, name in shown.items()}, images
            )


def _as_shown(image: Array, is_planar: bool) -> Array:
    first: Array = image.reshape(-1, *image.shape[-3:])[0]  # of any stacked crops
    return first.transpose(1, 2, 0) if is_planar else first
