"""The step that stands for some foreign ones. Where it is planned, the samples so far are drawn and handed over."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from packtool.arrays import Array
from packtool.augment.foreign import conventions
from packtool.augment.foreign.function import Python, Sample
from packtool.augment.foreign.generators import Generators
from packtool.augment.foreign.image_types import IMAGE_TYPES, image_type_of
from packtool.augment.origins import name_of
from packtool.augment.plan import Samples
from packtool.augment.step import Step
from packtool.augment.translators.albumentations import other_images, unwrapped
from packtool.errors import OptionError, printable
from packtool.images.statistics import Statistics
from packtool.kernel.canvas import Size
from packtool.pack import Recipe
from packtool.pack.field_types import BOXES_FIELD

_PLAIN_MODES = ("L", "RGB", "RGBA", "I;16", "I", "F")  # any other would be lost on its way through the kernel


class Form(NamedTuple):
    """What kind of image a step gives."""

    image_type: str
    dtype: str  # float32 stands for any floats
    channels: int
    is_planar: bool
    crops: int = 0  # where it stacks several, as after FiveCrop

    def __str__(self) -> str:
        return f"{self.dtype} with {self.channels} channel(s)"


class Findings(NamedTuple):
    """What some foreign steps were seen to do, on a few samples."""

    takes: str  # the image type that they worked with
    gives: Form | None  # None for what is no image
    resizes: bool = False
    moves_pixels: bool = False
    hides_targets: bool = False  # it moves the image without them
    instead: str = ""  # what it gave, where that is no image
    pictures: int = 0  # where it gives a list of them. Each makes a view
    result_bytes: int = 0  # the most for one sample


def list_length(given: Any) -> int:
    """0 for what is no list."""
    return len(given) if isinstance(given, list | tuple) else 0


def pictures_in(given: Any) -> list[Any]:
    return list(given) if list_length(given) else [given]


def form_of(image: Any, values: Array, channels: int) -> Form | None:
    """`values` is it `as_array`. Tensors have their channels first and arrays last, unless only the other end fits."""
    if not (image_type := image_type_of(image)) or (image_type == "pil" and image.mode not in _PLAIN_MODES):
        return None
    if values.ndim not in (2, 3, 4) or values.dtype.kind not in "uif" or not values.size:
        return None
    dtype, shape = "float32" if values.dtype.kind == "f" else values.dtype.name, values.shape
    if values.ndim != 3:
        return (
            Form(image_type, dtype, 1, False) if values.ndim == 2 else Form(image_type, dtype, shape[1], True, shape[0])
        )
    first, last = (side in (1, 3, channels) for side in shape[::2])
    is_planar = first if first != last else image_type.endswith("tensor")
    return Form(image_type, dtype, shape[0] if is_planar else shape[2], is_planar)


def described(given: Any) -> str:
    if image_type_of(given) == "pil":
        return f"a Pillow image of the mode {given.mode}"
    details = f" of {given.dtype} in the shape {tuple(given.shape)}" if image_type_of(given) else ""
    if list_length(given):
        details = f" of {len(given)} ({'; '.join(dict.fromkeys(map(described, given)))})"
    return f"a {type(given).__name__}{details}"


def as_array(image: Any) -> Array:
    """What is no image gives no values."""
    is_float_tensor = hasattr(image, "detach") and image.is_floating_point()
    return np.asarray(image.detach().float() if is_float_tensor else image if image_type_of(image) else ())


@dataclass(frozen=True)
class Foreign(Step):
    """Its members run one after another, as themselves."""

    members: tuple[Any, ...]
    recipe: Recipe = field(compare=False)  # of the pixels that it is given
    statistics: Statistics | None  # with which those have been made floats, if they have
    findings: Findings
    kinds: conventions.Kinds  # of the fields that it is given with the image
    after: Recipe = field(compare=False)  # of the pixels that it gives
    picture: int = 0  # which one its view takes, where it gives several
    roles: Mapping[str, conventions.HandedRole] = field(default_factory=dict)  # that it is given with the image

    @property
    def _python(self) -> Python | None:
        return self.members[0] if isinstance(self.members[0], Python) else None

    @property
    def _sets_size(self) -> bool:  # type: ignore[override]
        return self.findings.resizes

    @property
    def _moves_pixels(self) -> bool:  # type: ignore[override]
        return self.findings.moves_pixels

    @property
    def _hides_targets(self) -> bool:  # type: ignore[override]
        return self.findings.hides_targets

    @property
    def _changes_targets(self) -> bool:  # type: ignore[override]
        return bool(self.kinds)

    def __repr__(self) -> str:
        own = map(unwrapped, self.members)
        return repr(self._python) if self._python else f"Foreign({', '.join(map(name_of, own))})"

    def _size_after(self, size: Size | None) -> Size | None:
        python = self._python
        return None if python is None else python.size or (None if python.targets else size)

    def _plan(self, samples: Samples) -> None:
        if samples.plan.run_foreign:  # without it, the plan is only asked where pixels go
            samples.plan.run_foreign(self, samples)

    @property
    def takes_planes(self) -> bool:
        """Whether it is to be given C x H x W, and not H x W x C."""
        return self.findings.takes.endswith("tensor")

    @property
    def other_images(self) -> set[str]:
        """The fields that it treats as it does the image."""
        return {name for each in self.members for name in other_images(each)} & self.kinds.keys()

    @property
    def takes_every_field(self) -> bool:
        return bool(self._python and self._python.targets)

    def runner(self) -> Callable[[Sample, int], Sample]:
        """A function of one sample and its seed, for this process. It gives the image as its members leave it."""
        return functools.partial(
            self._run, Generators(self.members), list(map(conventions.takes_targets, self.members))
        )

    def _run(self, generators: Generators, take_targets: Sequence[bool], sample: Sample, seed: int) -> Sample:
        generators.seed(seed)
        image = sample["image"].transpose(1, 2, 0) if self.takes_planes else sample["image"]
        found = {**sample, "image": IMAGE_TYPES[self.findings.takes](image)}
        changing = {"image", *self.kinds, *self.roles}
        plain = {name: np.copy(value) for name, value in sample.items() if name not in changing}
        for member, takes_targets in zip(self.members, take_targets, strict=True):
            if takes_targets and self.kinds and not image_type_of(found["image"]):
                raise OptionError(
                    f"{name_of(unwrapped(member))} takes one image with its targets, and the step before it gives "
                    f"{described(found['image'])}. Move it before that step, or inside it."
                )
            try:
                found = conventions.call(member, found, self.kinds if takes_targets else {}, self.roles, seed)
            except Exception as error:
                given = described(found["image"])
                error.__notes__ = [*getattr(error, "__notes__", ()), f"In the step {self}, which was given {given}."]
                raise
        for name, value in plain.items():
            if not np.array_equal(found.pop(name), value, equal_nan=value.dtype.kind == "f"):
                raise OptionError(
                    f"{self} has changed the field {printable(name)}, which does not belong to the image's pixels or "
                    "objects. Change that in a transform=."
                )
        return found

    def checked(self, sample: Sample) -> Sample:
        """With arrays for the kernel. Its image is a list of them, even of one."""
        if list_length(sample["image"]) != (count := self.findings.pictures):
            expected = f"a list of {count}" if count else "one picture"
            raise OptionError(
                f"{self} gave {described(sample['image'])} for one sample, and {expected} for those that it was "
                "tried on. It must give as many every time."
            )
        images = list(map(self._for_the_kernel, pictures_in(sample["image"])))
        size = self.size_of(images[0])
        others = {name: self._target(sample, name, size) for name in self.kinds}
        return {"image": images, **others, **{name: self._role(sample, name, size) for name in self.roles}}

    def _role(self, sample: Sample, name: str, size: tuple[int, ...]) -> Array:
        role, values = self.roles[name].role, np.atleast_3d(sample[name])
        shape = *map(role.scaled, size), role.recipe.channels
        if values.shape != shape or values.dtype != role.recipe.dtype:
            raise OptionError(
                f"{self} gave an image of {size[0]} x {size[1]}, so {printable(name)} must be {role.recipe.dtype} of "
                f"the shape {shape}, and it is {values.dtype} of {values.shape}."
            )
        return np.ascontiguousarray(values)

    def size_of(self, image: Array) -> tuple[int, ...]:
        """Of one that is `checked`."""
        return image.shape[1:] if self.gives_planes else image.shape[:2]

    def _for_the_kernel(self, image: Any) -> Array:
        """Stored values are H x W x C, and floats stay as they are laid out."""
        values, expected = as_array(image), self.findings.gives
        form = form_of(image, values, self.recipe.channels)
        if (
            not form
            or not expected
            or form._replace(image_type=expected.image_type, is_planar=expected.is_planar) != expected
        ):
            raise OptionError(
                f"{self} gave {form or described(image)} for one sample, and {expected} for those that it was "
                "tried on. It must give one kind of image every time."
            )
        values = values.astype(form.dtype, copy=False)
        planes = values.reshape(-1, *values.shape[-2:]) if form.is_planar else np.atleast_3d(values).transpose(2, 0, 1)
        return np.ascontiguousarray(planes if self.gives_planes else planes.transpose(1, 2, 0))

    @property
    def stacked_crops(self) -> int:
        """How many it gives in one array, or 0 for a plain image."""
        return self.findings.gives.crops if self.findings.gives else 0

    @property
    def gives_planes(self) -> bool:
        return self.after.normalized and bool(self.findings.gives and self.findings.gives.is_planar)

    def _target(self, sample: Sample, name: str, size: tuple[int, ...]) -> Array:
        value, kind = np.asarray(sample[name]), self.kinds[name]
        if kind.target == "masks" and not len(value):
            value = np.zeros((0, *size), value.dtype)
        is_apart = kind.target in ("mask", "masks") and size not in (value.shape[:2], value.shape[-2:])
        if is_apart or (kind.is_per_object and BOXES_FIELD in self.kinds and len(value) != len(sample[BOXES_FIELD])):
            what = f"an image of {size[0]} x {size[1]}" if is_apart else f"{len(sample[BOXES_FIELD])} boxes"
            raise OptionError(f"{self} gave {what}, and the field {printable(name)} in the shape {value.shape}.")
        if kind.target == "boxes" and ((value := value.reshape(-1, 4))[:, 2:] < value[:, :2] - 1).any():
            raise OptionError(
                f"{self} gave a box that ends before it begins. The Reader takes corners in pixels from a step. For "
                "another format, end with ConvertBoundingBoxFormat, or convert the boxes in a transform=."
            )
        if kind.is_encoded and kind.target != "keypoints" and value.dtype.kind == "f" and (value % 1).any():
            raise OptionError(
                f"{self} gave the field {printable(name)} values that are not whole, as ToTensor does to a mask. The "
                "Reader takes ids from a step, so make floats of them in a transform=."
            )
        return value
