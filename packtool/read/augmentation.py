"""All that a Reader does to its images. `crop=` and `flip=` are the first steps of every view."""

import functools
import hashlib
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from packtool.arrays import Array, Integers
from packtool.augment.foreign.step import Foreign
from packtool.augment.pipeline import Pipeline
from packtool.augment.plan import Company, Plan, RoleForm, Sides
from packtool.augment.step import Step
from packtool.errors import OptionError, printable
from packtool.kernel.canvas import OutputFormat, Size
from packtool.kernel.draws import Purpose, key_of
from packtool.kernel.program import Program
from packtool.pack import IMAGE, Role
from packtool.pack.field_types import FieldType
from packtool.read.buckets import Buckets
from packtool.read.data import Data
from packtool.read.normalisation import Normalisation
from packtool.read.soft_labels import SoftLabels

ONE_SIZE = (
    "End with a step that sets the size, such as CenterCrop(224) or RandomResizedCrop(224), or pass crop=None for a "
    "list."
)


class ImageOptions(NamedTuple):
    """The Reader's arguments of these names, which `set_augment` leaves as they are."""

    crop: object
    flip: bool
    dtype: str | None
    planar: bool
    normalize: object
    label_smoothing: float
    stacks: bool = True  # the images make one array, so they need one size unless `crop` is None
    pad_to_multiple: int | None = None
    buckets: Buckets | None = None


class Given(NamedTuple):
    """How the images of one role come."""

    role: Role
    format: OutputFormat
    normalisation: Normalisation

    def __str__(self) -> str:
        return "as plain uint8" if self.format.dtype == "uint8" else str(self.normalisation)


Programs = dict[str, list[Program]]  # for each role, and then each view


@dataclass(frozen=True)
class Augmentation:
    data: Data
    views: tuple[Pipeline, ...]
    as_read: tuple[Pipeline, ...]  # the same, without the Reader's own crop and flip
    are_views_listed: bool  # the image field is a list, even of one view
    sizes: tuple[Size | None, ...]  # of each view's images, or None where they vary
    format: OutputFormat
    normalisation: Normalisation
    labels: SoftLabels | None
    pixels: tuple[int, ...] = ()  # of each view's typical image
    others: Mapping[str, Given] = field(default_factory=dict)  # the roles that are read beside `image`

    @functools.cached_property
    def roles(self) -> dict[str, Given]:
        """`image` is always planned, since sizes are in its pixels. All else here that names no role is of that one."""
        return {IMAGE: Given(Role(self.data.recipe), self.format, self.normalisation), **self.others}

    @functools.cached_property
    def forms(self) -> dict[str, RoleForm]:
        return {name: RoleForm(each.format, each.role.scale) for name, each in self.others.items()}

    def formats(self, fields: Sequence[str]) -> dict[str, OutputFormat]:
        """Of the roles among these."""
        return {name: each.format for name, each in self.roles.items() if name in fields}

    def size_of(self, role: str, view: int) -> Size | None:
        size, scaled = self.sizes[view], self.roles[role].role.scaled
        return size and (scaled(size[0]), scaled(size[1]))

    @functools.cached_property
    def leaves(self) -> list[Step]:
        return [step for view in self.views for step in view.leaves]

    @functools.cached_property
    def foreign(self) -> list[Foreign]:
        return [step for view in self.views for step in view.foreign]

    @property
    def is_random(self) -> bool:
        return any(next(view.steps._random_steps(), None) for view in self.views)

    @functools.cached_property
    def joins(self) -> bool:
        return any(step._joins for step in self.leaves)

    @functools.cached_property
    def plans_by_batch(self) -> bool:
        return any(step._sizes_batches for step in self.leaves)

    @functools.cached_property
    def are_stacked(self) -> tuple[bool, ...]:
        """For each view, whether the images of a batch are one array."""
        return tuple(bool(size) or view.sizes_batches for view, size in zip(self.views, self.sizes, strict=True))

    @property
    def following(self) -> Mapping[str, FieldType]:
        return self.views[0].fields.following

    def unstacked(self, role: str, images: Array) -> Array:
        """Where a foreign step gives a stack of crops, the kernel has taken their planes for those of one image."""
        crops = self.foreign[-1].stacked_crops if self.foreign and role == IMAGE else 0
        return images.reshape(*images.shape[:-3], crops, -1, *images.shape[-2:]) if crops else images

    @property
    def needs_float_canvases(self) -> bool:
        """Erasing and mixing come after the normalising, so a device can't do that later."""
        return any(step._mixes or step._erases for step in self.leaves)

    @functools.cached_property
    def digest(self) -> str:
        """For a saved state. A foreign step counts by its name."""
        statistics = self.normalisation.of_steps
        text = " ".join([*map(str, self.views), str(statistics and (statistics.mean, statistics.std))])
        return hashlib.sha256(text.encode("utf-8", "backslashreplace")).hexdigest()[:16]

    def __str__(self) -> str:
        text = f"steps {self.views[0]}"
        if self.are_views_listed:
            runs = itertools.groupby(map(str, self.views))
            text = "views " + ", ".join(f"{len(list(same))} x {steps}" for steps, same in runs)
        smoothing = f", labels smoothed by {self.labels.smoothing}" if self.labels and self.labels.smoothing else ""
        others = "".join(f", {printable(name)} {each}" for name, each in self.others.items())
        return f"{text}, {self.roles[IMAGE]}{others}{smoothing}"

    def sample_bytes(self, fields: Sequence[str], formats: Mapping[str, OutputFormat]) -> int:
        """What a typical sample takes of a batch's memory: every view's images and masks, and its soft label."""
        stored = self.data.manifest.fields
        of_masks = sum(stored[name].kind.bytes_per_pixel(self.data) for name in fields if name in stored)
        of_images = sum(self.pixels_of(role) * format.pixel_bytes for role, format in formats.items())
        return of_images + sum(self.pixels) * of_masks + (4 * self.labels.classes if self.labels else 0)

    def pixels_of(self, role: str) -> int:
        """In all the views of a typical sample."""
        scaled = self.roles[role].role.scaled
        return int(scaled(scaled(sum(self.pixels))))

    def programs(self, company: Company, positions: Integers, seed: int, epoch: int) -> Programs:
        """For these samples at these positions of an epoch."""
        if self._programs_for_all:
            return self._programs_for_all
        sides = self.data.size or self.data.sizes[company.indices].T.astype(np.int64, order="C")
        return self._planned((sides[0], sides[1]), positions, seed, epoch, company)

    @functools.cached_property
    def _programs_for_all(self) -> Programs | None:
        """With no steps and one size, a single row serves every sample. Tiny images would show its planning's cost."""
        size = self.data.size
        return self._planned(size, np.zeros(1, np.int64), 0, 0) if size and not self.leaves else None

    def _planned(
        self, sides: Sides, positions: Integers, seed: int, epoch: int, company: Company | None = None
    ) -> Programs:
        programs: Programs = {role: [] for role in self.roles}
        for number, (view, key) in enumerate(zip(self.views, self.keys(seed, epoch), strict=True)):
            plan = view.plan(Plan(len(positions), sides, self.format, company, roles=self.forms), key, positions)
            for role, own in programs.items():
                own.append(plan.program(role))
            if not view.foreign:
                self.check_size(number, programs[IMAGE][-1])
        return programs

    def keys(self, seed: int, epoch: int) -> list[int]:
        """Of each view's draws."""
        return [key_of(seed, epoch, Purpose.AUGMENT, at - view.sibling) for at, view in enumerate(self.views)]

    def check_size(self, view: int, program: Program) -> None:
        """Some steps' one size is known only from the samples that they were tried on."""
        if (size := self.sizes[view]) and len(others := program.sizes[(program.sizes != size).any(axis=1)]):
            raise OptionError(
                f"The steps gave images of {size[0]} x {size[1]}, and now one of {others[0, 0]} x {others[0, 1]}. "
                f"{ONE_SIZE}"
            )
