"""packtool.Preprocess: for serving, a new image as a validation Reader would have given it."""

from __future__ import annotations  # help() then shows them as they are written

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from PIL import Image

from packtool.arrays import Array, Integers
from packtool.augment.foreign.step import Foreign
from packtool.errors import OptionError, SampleError, one_of, printable
from packtool.pack import IMAGE, Manifest
from packtool.pack.folders import manifest_at
from packtool.pack.pack import Doubts
from packtool.pack.placement import placement_for
from packtool.read import arguments
from packtool.read.augmentation import ImageOptions
from packtool.read.data import Data
from packtool.read.original import check_unrandom, undone
from packtool.read.single_samples import SingleSamples
from packtool.read.stages import Stored
from packtool.sources import python_values
from packtool.sources.splits import Sample
from packtool.storage import PathLike
from packtool.storage.paths import place_of
from packtool.write.classes import Classes
from packtool.write.convert.prepare import Prepared
from packtool.write.options import Options
from packtool.write.plan.choices import Choices

_TRIED_SIDE = 1024  # of the blank image that the steps are checked on, unless the pack has one size


class _NoSamples:
    """What the steps need to know of a pack, from its manifest alone."""

    doubts, samples, size = Doubts(), 1, None

    def __init__(self, manifest: Manifest, where: str) -> None:
        self.manifest, self.recipe, self._where = manifest, manifest.recipe, where
        self.sizes = np.array([manifest.image.size or placement_for(self.recipe, _TRIED_SIDE, _TRIED_SIDE)[1]])

    def __str__(self) -> str:
        return self._where

    def check_intact(self) -> None:
        pass

    def blank(self, indices: Integers) -> Stored:
        image = np.zeros((*self.sizes[0], self.recipe.channels), self.recipe.dtype)
        return Stored(cast(Data, self), indices, {IMAGE: [(image, None)] * len(indices)}, self.sizes[indices])


class Preprocess:
    """For serving: `preprocess(image)` repeats the pack's conversion and then the steps, and gives one NumPy array.

    The image is a path, a file's bytes, a Pillow image or an RGB array. It gets the conversion's resize and any loss of
    its store, and is turned upright only if the pack was converted with `--exif apply`. Of the pack, only
    `manifest.json` is read, and only the role `image` is made. The other arguments are those of the validation Reader.
    A random native step is refused, and a foreign one gets the same seed for every image.
    """

    def __init__(
        self,
        path: PathLike,
        *,
        augment: object = None,
        crop: str | int | tuple[int, int] | None = "pack",
        dtype: object = None,
        layout: str = "NCHW",
        normalize: str | tuple[Sequence[float] | float, Sequence[float] | float] = "pack",
        box_format: str | None = None,
        box_units: str | None = None,
    ) -> None:
        self._box_form = arguments.checked_box_form(box_format, box_units)
        manifest = manifest_at(place := place_of(path))
        pack, self._options = _NoSamples(manifest, str(place)), Options()
        self._data = cast(Data, pack)
        self._preparation = Choices("python", self._options, manifest).preparation(manifest.recipe, Classes(), None, {})
        dtype = None if dtype is None else one_of("dtype", arguments.dtype_name(dtype), ("float32", "float16", "uint8"))
        options = ImageOptions(crop, False, dtype, one_of("layout", layout, ("NCHW", "NHWC")) == "NCHW", normalize, 0.0)
        self._steps = SingleSamples(self._data, ("image",), None, options, augment, pack.blank)
        for view in self._steps.augmentation.views:
            if random := [each for each in view.steps._random_steps() if not isinstance(each, Foreign)]:
                raise OptionError(f"{random[0]!r} is random, and Preprocess is for the steps of validation.")

    def __call__(self, image: Any) -> Array | list[Array]:
        """After a step that makes several pictures, such as FiveCrop, it gives a list."""
        prepared, store = self._prepared(image), self._preparation.store
        images = [(np.ascontiguousarray(prepared.values), None if store.is_plain else store)]
        stored = Stored(self._data, np.zeros(1, np.int64), {IMAGE: images}, np.array([prepared.size]))
        found: Array | list[Array] = self._steps.of(stored, seed=0)[0]["image"]
        return found

    def to_original(self, values: Any, image: Any) -> Any:
        """Boxes, points or masks on what this gave for `image`, in that image's own pixels.

        Boxes are in `box_format` and `box_units`, by default corners in pixels, and come back in that format in pixels.
        The image's (height, width) may stand for it, so that it need not be decoded again.
        """
        check_unrandom(self._steps.augmentation)
        is_size = isinstance(image, tuple | list) and len(image) == 2 and np.ndim(image) == 1
        height, width = map(int, image) if is_size else self._prepared(image).original_size
        augmentation, placed = self._steps.augmentation, placement_for(self._data.recipe, height, width)
        return undone(augmentation, values, *placed, 1, augmentation.views[0].box_form(self._box_form))

    def _prepared(self, image: Any) -> Prepared:
        """As the pack would have stored it."""
        preparation = self._preparation
        try:
            pixels = python_values.image_of(image, self._options.max_record_bytes, preparation.bands is not None)
            return preparation(
                Sample(preparation.from_pillow(pixels)[0] if isinstance(pixels, Image.Image) else pixels, {})
            )
        except SampleError as error:
            where = printable(str(image)) if hasattr(image, "__fspath__") or isinstance(image, str) else "The image"
            raise SampleError(f"{where} can't be used: {error}.") from None

    def __repr__(self) -> str:
        return f"<packtool.Preprocess for {self._data}, {self._steps.augmentation}>"
