"""One sample at a time, for a DataLoader and any augmentation library."""

from __future__ import annotations  # help() then shows them as they are written

import functools
import importlib
import itertools
import operator
import random
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from packtool.arrays import Array, Integers
from packtool.augment.foreign.image_types import IMAGE_TYPES, takes_no_arrays
from packtool.errors import OptionError, one_of, some
from packtool.kernel import band_formats
from packtool.pack import IMAGE, Recipe
from packtool.pack.categories import ids_by_name
from packtool.pack.description import class_names
from packtool.pack.field_types import MAYBE_PLACED
from packtool.pack.pack import Pack
from packtool.pack.samples import image_of, value_of
from packtool.pack.usual_fields import ORIGINAL_SIZE
from packtool.read import probe, sides
from packtool.read.augmentation import ImageOptions
from packtool.read.built_in import BUILT_IN
from packtool.read.data import Data, checked_fields, opened
from packtool.read.joined_packs import packs_of
from packtool.read.selection import checked_selection
from packtool.read.settings import Settings
from packtool.read.single_samples import SingleSamples
from packtool.read.stages import Stored
from packtool.storage import PathLike

Transform = Callable[[Any], Any]


class Dataset:
    """One sample at a time, for a DataLoader. `dataset[i]` is a tuple in `fields` order, or a dict if `fields` is one.

    With `augment`, a sample is what a Reader would give: C x H x W and normalised once, with its boxes and masks
    following. Draws follow `torch.manual_seed`, and differ in each worker and epoch. Foreign steps run in the
    DataLoader's own workers, and mixing is refused. The steps are planned for a whole batch at once, so `dataset[i]`
    alone, or a subclass with its own `__getitem__`, is several times slower. Without `augment`, it saves only the
    decoding.

    Args:
        path: a pack's folder or URL, or a list of them. Object storage gets one request for each sample.
        fields: as for a Reader.
        transform: a function of one image with plain pixels. It may be assigned later.
        augment: a Reader's steps, in place of a transform.
        indices: the selection, as for a Reader.
        image: `"array"` (writable H x W x C), `"pil"` or `"tensor"` (C x H x W). By default it is an array, a tensor
            where `augment` ends in one, and Pillow for a transform of torchvision's or timm's that takes no arrays. If
            that begins with a `Lambda`, say which.
        normalized: give normalised float32. A float pack has nothing else, so it needs this.
        label_offset: added to every label.
        verify: check each sample against its digest as it is read.
        moves_pixels: boxes and masks can't follow a transform, so with those, one that moves pixels is refused. Any but
            torchvision's and timm's is first run 32 times on a random pattern, which may miss a rare move. `False`
            turns that off.
    """

    _is_a_readers = False
    _steps: SingleSamples | None = None

    def __init__(
        self,
        path: PathLike | Sequence[PathLike] | Data,
        fields: Sequence[str] | Mapping[str, str] | None = None,
        transform: Transform | None = None,
        *,
        augment: object = None,
        indices: ArrayLike | None = None,
        image: str | None = None,
        normalized: bool = False,
        label_offset: int = 0,
        verify: bool = False,
        moves_pixels: bool | None = None,
    ) -> None:
        pack, self.fields = opened(path, fields, bool(verify), label_offset)
        self._pack, self._keys = pack, tuple(fields) if isinstance(fields, Mapping) else None
        self._selection, self._moves_pixels = checked_selection(indices, pack), moves_pixels
        self._normalized, self._given_type = (
            normalized,
            None if image is None else one_of("image", image, ("array", "pil", "tensor")),
        )
        if augment is not None:
            if image == "pil":
                raise OptionError('With augment=, an image is C x H x W for the model, so it can\'t be "pil".')
            options = ImageOptions("pack", False, "float32" if normalized else None, True, "pack", 0.0)
            self._steps = SingleSamples(pack, self.fields, self._selection, options, augment)
            self._use_transform(transform)
            return
        for recipe in (role.recipe for name, role in pack.manifest.all_roles.items() if name in self.fields):
            if recipe.normalized and not recipe.depth and not normalized:
                raise OptionError(
                    f"{pack} holds normalised {recipe.dtype}, and most transforms would normalise it again. "
                    "Pass normalized=True if yours doesn't"
                    + ("." if recipe.input_range == "normalized" else ", or convert the source with --dtype uint8.")
                )
        if normalized and image == "pil":
            raise OptionError('A Pillow image holds plain pixels, so image="pil" can\'t go with normalized=True.')
        if image == "pil" and not self._fits_pillow:
            raise OptionError(
                f'{pack} has bands or 16 bits, which image="pil" can\'t hold. Ask for "array" or "tensor".'
            )
        if normalized and pack.doubts.statistics and "image" in self.fields:
            raise OptionError(f"{pack.doubts.statistics} Read plain pixels, and normalise them in the transform.")
        self._use_transform(transform)

    @property
    def _fits_pillow(self) -> bool:
        return self._pack.recipe.is_8_bit_gray_or_rgb

    def _use_transform(self, transform: Transform | None) -> None:
        if transform and not callable(transform):
            raise OptionError(f"transform must be a function of one image, such as a Compose, not {transform!r}.")
        if transform and self._steps:
            raise OptionError("Give augment or transform, not both. Any function of an image can be among the steps.")
        other_type = "pil" if self._fits_pillow else "tensor"
        image_type = self._given_type or (
            other_type if takes_no_arrays(transform) and not self._normalized else "array"
        )
        if transform and self._placed_fields and self._may_move_pixels(transform, image_type):
            raise self._not_following()
        self._transform, self._image_type = transform, image_type

    @functools.cached_property
    def _placed_fields(self) -> list[str]:
        """Those that a transform must leave right."""
        fields, is_watched = self._pack.manifest.fields, "image" in self.fields and self._moves_pixels is not False
        kinds = {name: fields[name].kind for name in self.fields if name in fields and is_watched}
        roles = [name for name in self.fields if name in self._pack.manifest.roles and is_watched]
        return roles + [name for name, kind in kinds.items() if kind.is_placed or kind == MAYBE_PLACED]

    @functools.cached_property
    def _other_pictures(self) -> list[str]:
        return [
            name for name, role in self._pack.manifest.roles.items() if name in self.fields and not role.recipe.depth
        ]

    def _may_move_pixels(self, transform: Transform, image_type: str) -> bool:
        recipe, (height, width) = self._pack.recipe, self._pack.sizes[self._index_at(0)].tolist()
        shape, dtype = (height, width, recipe.channels), "float32" if self._normalized else recipe.dtype

        def run(image: Array) -> object:
            return transform(IMAGE_TYPES[image_type](image))

        return bool(self._moves_pixels) or probe.moves_pixels(transform, run, shape, dtype)

    def _not_following(self) -> OptionError:
        return OptionError(
            f"This transform moves pixels, and it gets only the image, so {some(self._placed_fields)} would not "
            "follow. A Reader's augment= moves both. If it leaves every pixel in its place, pass moves_pixels=False."
        )

    @property
    def transform(self) -> Any:
        return vars(self).get("_assigned_transform", self._transform)

    @transform.setter
    def transform(self, transform: Any) -> None:
        if self._is_a_readers:
            raise OptionError(
                "Assigning reader.dataset.transform would change no batch of the Reader. For that, call set_augment. "
                "For a DataLoader, make a packtool.Dataset."
            )
        # A subclass with a __getitem__ of its own applies what it keeps under this name, and twice would be wrong.
        if type(self).__getitem__ is Dataset.__getitem__ and hasattr(self, "_transform"):
            self._use_transform(transform)
        self._assigned_transform = transform

    def __len__(self) -> int:
        return self._pack.samples if self._selection is None else len(self._selection)

    def _index_at(self, place: int) -> int:
        return place if self._selection is None else int(self._selection[place])

    def _checked_index(self, index: int) -> int:
        number = operator.index(index)
        if not -len(self) <= number < len(self):
            raise IndexError(
                f"This Dataset of {self._pack} has {len(self):,} samples, so there is no sample {number:,}."
            )
        return self._index_at(number % len(self))

    def __getitem__(self, index: int) -> Any:
        return self._samples([self._checked_index(index)])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        """A DataLoader asks for a whole batch by this name, and steps are planned for it in the time of one sample."""
        if type(self).__getitem__ is not Dataset.__getitem__:
            return [self[index] for index in indices]
        return self._samples(list(map(self._checked_index, indices)))

    def _samples(self, indices: list[int]) -> list[Any]:
        samples = [
            tuple(own[name] if name in own else self._value(name, index) for name in self.fields)
            for index, own in zip(indices, self._augmented(indices), strict=True)
        ]
        self._pack.check_intact()
        return [dict(zip(self._keys, each, strict=True)) for each in samples] if self._keys else samples

    def _augmented(self, indices: list[int]) -> list[dict[str, Any]]:
        """The seed comes from the generator that a DataLoader seeds for each worker and epoch."""
        if not self._steps or not indices:
            return [{}] * len(indices)
        torch, view = sys.modules.get("torch"), self._steps.augmentation.views[0]
        seed = int(torch.randint(1 << 53, (), device="cpu")) if torch else random.getrandbits(53)
        samples = self._steps.of(Stored.of(self._pack, np.array(indices)), seed)
        if (self._given_type or ("tensor" if view.gives_tensors else "array")) == "tensor":
            as_tensor = importlib.import_module("torch").from_numpy
            for sample, role in itertools.product(samples, self._steps.augmentation.roles):
                image = sample[role]
                sample[role] = list(map(as_tensor, image)) if isinstance(image, list) else as_tensor(image)
        return samples

    def _value(self, name: str, index: int) -> Any:
        pack = self._pack
        if name in pack.manifest.fields:
            return value_of(pack, name, index)
        if name in BUILT_IN:
            return index if name == "index" else BUILT_IN[name](pack, np.array([index]))[0]
        recipe = pack.manifest.all_roles[name].recipe
        image = image_of(pack, index, name) if isinstance(pack, Pack) else image_of(*pack.owner_of(index), name)
        if self._normalized:
            image = band_formats.normalized(image, recipe.scale_and_bias(), recipe.nodata)
        if name != IMAGE:
            own_type = self._given_type or "array"
            return IMAGE_TYPES["array" if own_type == "pil" and not recipe.is_8_bit_gray_or_rgb else own_type](image)
        given = IMAGE_TYPES[self._image_type](image)
        if not self._transform:
            return given
        result = self._transform(given)
        if self._other_pictures and "float" in str(getattr(result, "dtype", "")) and image.dtype.kind != "f":
            raise OptionError(
                f"transform gets only the image, and has made floats of it, while {some(self._other_pictures)} would "
                "come as plain pixels. Give the steps as augment=, which holds for every role."
            )
        if self._placed_fields and probe.image_in(result, image.shape[:2]) is None:
            raise self._not_following()
        return result

    def column(self, name: str) -> Any:
        """A field of every sample, in this Dataset's order: one array, or a list of arrays where their lengths vary."""
        if not isinstance(name, str) or name in self._pack.manifest.all_roles:
            raise OptionError(f"column takes the name of one field other than an image, not {name!r}.")
        checked_fields(self._pack, name)
        indices = np.arange(len(self)) if self._selection is None else self._selection.copy()
        if name not in self._pack.manifest.fields:
            return BUILT_IN[name](self._pack, indices)
        if self._pack.manifest.fields[name].kind.is_encoded:
            return [value_of(self._pack, name, index) for index in indices.tolist()]
        values = self._pack.column(name).take(indices)
        self._pack.check_intact()
        return np.array(values, object) if self._pack.manifest.fields[name].dtype == "text" else values

    def split(
        self, fraction: float, *, stratify: object = "label", group: object = None, seed: int = 0
    ) -> tuple[Integers, Integers]:
        """The indices of a training part and of a held-out part, which has about `fraction` of the samples.

        Each value of `stratify` is shared out in that proportion, and a measurement is first cut into tenths. No value
        of `group` is on both sides, and no identical images are. Both arguments are a field's name, a value for each
        sample, or None. If the groups of an unedited pack give under half or over twice the part, it stops. It is for a
        whole pack.
        """
        return sides.split(self._split_request(stratify, group, seed), fraction)

    def folds(
        self, count: int, *, stratify: object = "label", group: object = None, seed: int = 0
    ) -> list[tuple[Integers, Integers]]:
        """For each of `count` folds, the indices to train on and those that it holds out. See `split` for the rest."""
        return sides.folds(self._split_request(stratify, group, seed), count)

    def _split_request(self, stratify: object, group: object, seed: int) -> sides.Request:
        if self._selection is not None:
            raise OptionError(
                "split and folds share out a whole pack, and this Dataset is a selection of one. Call them on "
                "reader.pack, or on a Dataset without indices=."
            )
        lacks_labels = isinstance(stratify, str) and stratify == "label" and self.labels is None
        return sides.Request(self._pack, self.column, None if lacks_labels else stratify, group, seed)

    @property
    def classes(self) -> list[str]:
        """The names in index order. Where the source has only numbers, these are "0", "1" and so on."""
        return class_names(self._pack.manifest)

    @functools.cached_property
    def class_to_idx(self) -> dict[str, int]:
        """Each class's label, by its name."""
        return {name: index for index, name in enumerate(self.classes)}

    @functools.cached_property
    def category_ids(self) -> list[Any]:
        """For each label, the source's id of its class, or None for a class that the source lacks.

        Where the source has no ids of its own, a class's is its label in the pack.
        """
        packs, offset = packs_of(self._pack), getattr(self._pack, "label_offset", 0)
        for manifest in (pack.manifest for pack in packs):
            if manifest.origin.kind == "detection" and ORIGINAL_SIZE not in manifest.fields:
                raise OptionError(f"{self._pack} does not record the ids of its classes. Convert it again.")
        ids = {name: id for pack in reversed(packs) for name, id in ids_by_name(pack.manifest.origin).items()}
        names = self.classes[offset:]
        return [None] * offset + [ids.get(name) if ids else label for label, name in enumerate(names)]

    @property
    def ignore_index(self) -> int:
        """The value of a mask's padding and of its unlabelled pixels, for the loss."""
        return self._pack.manifest.ignore_index

    @property
    def labels(self) -> Any:
        """Every sample's label: one array, a list where their lengths vary, or None for a pack without labels."""
        has_labels = any("label" in pack.manifest.fields for pack in packs_of(self._pack))
        return self.column("label") if has_labels else None

    @functools.cached_property
    def targets(self) -> Any:
        """The labels as a list, as torchvision's datasets have them."""
        labels = self.labels
        return labels.tolist() if isinstance(labels, np.ndarray) else labels

    @property
    def mean(self) -> tuple[float, ...] | None:
        """For each channel, in units of 0..1. None if the source came normalised by statistics that nobody stated."""
        return self._sure_recipe().mean

    @property
    def std(self) -> tuple[float, ...] | None:
        """The standard deviation that goes with `mean`."""
        return self._sure_recipe().std

    def _sure_recipe(self) -> Recipe:
        if self._pack.doubts.statistics:
            raise OptionError(f"{self._pack.doubts.statistics} Ask a Dataset of one of them.")
        return self._pack.recipe

    def __repr__(self) -> str:
        return f"<packtool.Dataset of {len(self):,} samples at {self._pack}>"


def dataset_of(settings: Settings, selection: Integers | None) -> Dataset:
    """With a Reader's packs and fields."""
    given, known = settings.given_fields, {*settings.data.manifest.all_roles, *BUILT_IN, *settings.data.manifest.fields}
    fields: Any = [name for name in given if name in known]
    if isinstance(given, dict):
        fields = {key: name for key, name in given.items() if name in known}
    recipes = settings.data.manifest.recipes.values()
    dataset = Dataset(settings.data, fields, normalized=any(each.normalized and not each.depth for each in recipes))
    dataset._selection, dataset._is_a_readers = selection, True
    return dataset
