"""A Reader's steps without its threads and batches, for a Dataset and for Preprocess."""

from collections.abc import Callable
from typing import Any

import numpy as np

from packtool.arrays import Integers
from packtool.augment.plan import Company
from packtool.errors import OptionError
from packtool.pack.moved_batch import fresh_memory
from packtool.read.augmentation import ImageOptions
from packtool.read.data import Data
from packtool.read.order import Pool
from packtool.read.stages import InThisProcess, Stored, staged_views
from packtool.read.step_arguments import checked_augmentation, read_steps, reading_of
from packtool.read.targets import checked_targets


class SingleSamples:
    """With no `dtype` among the options, steps that end in plain pixels give those."""

    def __init__(
        self, data: Data, fields: tuple[str, ...], selection: Integers | None, options: ImageOptions, steps: object,
        load: Callable[[Integers], Stored] | None = None,
    ) -> None:  # fmt: skip
        reading = reading_of(data, fields, selection, 1, isolates=False, load=load)
        views = read_steps(reading, options, [steps])
        if any(view.mix for view in views):
            raise OptionError("MixUp and CutMix mix whole batches, which only a Reader has. Leave them out here.")
        if any(step._sizes_batches for view in views for step in view.leaves):
            raise OptionError("BatchResize resizes whole batches, which only a Reader has. Use RandomResize here.")
        joins = [step for view in views for step in view.leaves if step._joins]
        if joins and selection is None and not load:
            raise OptionError(
                f"{type(joins[0]).__name__} draws partners from the whole Dataset, so behind a Subset or a sampler it "
                "would show held-out samples. Give the training samples as indices=, or for all of them, "
                f"indices=range({data.samples})."
            )
        if not options.dtype and options.normalize == "pack" and views[0].dtype == "uint8" and not views[0].statistics:
            options = options._replace(dtype="uint8")
        self.augmentation = checked_augmentation(reading, options._replace(stacks=False), [steps], False, None)
        self._targets, self._call = checked_targets(self.augmentation, fields), InThisProcess()
        self._pool = Pool.of(data, selection)

    def of(self, stored: Stored, seed: int) -> list[dict[str, Any]]:
        """Each sample's image, and the fields that follow it. With several views, each is a list."""
        augmentation, positions, views = self.augmentation, np.arange(len(stored.indices)), []
        company = Company(stored.data, stored.indices, positions, self._pool.drawn)
        found = staged_views(
            augmentation.views, augmentation.keys(seed, 0), stored, positions, self._call, fresh_memory, company
        )
        for number, (drawings, fields, indices, program) in enumerate(found):
            view: dict[str, Any] = {
                role: [augmentation.unstacked(role, each) for each in drawings[role].arrays(own.format, fresh_memory)]
                for role, own in augmentation.roles.items()
            }
            views.append(
                {**view, **(self._targets.of(fields, indices, program, number, fresh_memory) if self._targets else {})}
            )
        stored.data.check_intact()
        if not augmentation.are_views_listed:
            return [{name: values[at] for name, values in views[0].items()} for at in positions]
        return [{name: [view[name][at] for view in views] for name in views[0]} for at in positions]
