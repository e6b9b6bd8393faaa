"""A Reader's `transform` takes a whole batch, and returns what the loop should get.

It runs ahead of the loop, so it must not read anything that the loop changes. If it has parameters called `epoch` or
`rng` that you have not bound, it gets the epoch's number and a `numpy.random.Generator` that is seeded for this batch.

Its images are normalised already, and the loop stops if one of its first four calls seems to scale, normalise or clamp
them again. So does a random step of torchvision's or timm's as the `transform`, since it would draw once for the whole
batch. One that your function calls does that too, and is not seen.
"""

import functools
import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from packtool.arrays import Floats
from packtool.errors import OptionError
from packtool.kernel.canvas import OutputFormat
from packtool.kernel.draws import Purpose, key_of
from packtool.read.schedule import Schedule
from packtool.read.settings import Batch

_WATCHED_CALLS = 4  # a step that is taken only at times may not show in the first
_REMEDY = "To work on plain pixels, read dtype='uint8' and call reader.normalize."
_IF_MEANT = "If it is meant, pass check_transform=False."


class CheckedTransform:
    """Its first calls are measured. Once one of them has failed, every call does."""

    def __init__(
        self, function: Callable[..., object], fields: tuple[str, ...], keys: tuple[str, ...] | None, is_checked: bool
    ) -> None:
        if not callable(function):
            raise OptionError(f"transform must be a function of one batch, not {function!r}. Steps go in augment=.")
        if is_checked and (step := _step_for_one_image(function)):
            raise OptionError(
                f"transform is called once for each batch, so {step} would draw once for all of its images, and get "
                f"them normalised. For a draw for each image, pass it as augment=. {_IF_MEANT}"
            )
        if step := _step_without_batches(function):
            raise OptionError(
                f"transform is given a whole batch with its labels, and {step} takes one image. Pass the steps as "
                "augment=."
            )
        self.function, self._keys, self._keywords = function, keys, _wanted_keywords(function)
        self._fields = fields if is_checked else ()
        self._calls, self._fault = 0, ""

    def __call__(self, batch: Batch, schedule: Schedule, step: int) -> Batch:
        keywords = {name: _KEYWORDS[name](schedule, step) for name in self._keywords}
        given = dict(zip(self._keys, batch, strict=True)) if self._keys else batch
        roles = schedule.settings.augmentation.roles if self._calls < _WATCHED_CALLS else {}
        formats = {at: roles[name].format for at, name in enumerate(self._fields) if name in roles}
        before = {
            at: _first_images(batch[at]) for at, each in formats.items() if each.dtype != "uint8" and not each.is_depth
        }
        result = self.function(given, **keywords)
        for at, images in before.items():
            if (
                images is not None
                and (after := _first_images(self._part(result, at, is_first=at == min(formats)))) is not None
            ):
                with np.errstate(all="ignore"):
                    self._fault = _suspicion(images, after, formats[at]) or self._fault
        self._calls += 1
        if self._fault:
            raise OptionError(f"{self._fault} {_IF_MEANT}")
        return result

    def _part(self, result: Any, at: int, is_first: bool) -> Any:
        """Where a field's images are in a transform's result. A later role's are found only if it has kept its form."""
        if is_first:
            return result
        if isinstance(result, Mapping):
            return result.get(self._keys[at] if self._keys else self._fields[at])
        return result[at] if isinstance(result, list | tuple) and len(result) == len(self._fields) else None


def _step_for_one_image(function: object) -> str | None:
    """The name of a random step of torchvision's or timm's, if this is one or holds one."""
    if not type(function).__module__.startswith(("torchvision.", "timm.")):
        return None
    if hasattr(function, "transforms"):
        return next(filter(None, map(_step_for_one_image, function.transforms)), None)
    name = type(function).__name__
    return name if re.search("Random|Aug|Jitter|Blur", name) else None


def _step_without_batches(function: object) -> str | None:
    """The name of its first step, if that is of torchvision's first version or timm's. v2 looks inside a tuple."""
    if type(function).__module__ not in ("torchvision.transforms.transforms", "timm.data.transforms"):
        return None
    if hasattr(function, "transforms"):
        return next(map(_step_without_batches, function.transforms), None)
    return None if (name := type(function).__name__) == "Lambda" else name


def _rng(schedule: Schedule, step: int) -> "np.random.Generator":
    position = int(schedule.positions(schedule.samples_before(step), 1)[0])  # of the batch's first sample
    key = key_of(schedule.seed, schedule.epoch, Purpose.TRANSFORM, position)
    return np.random.Generator(np.random.PCG64(key))


_KEYWORDS: dict[str, Callable[[Schedule, int], object]] = {"epoch": lambda schedule, step: schedule.epoch, "rng": _rng}


def _wanted_keywords(function: Callable[..., object]) -> list[str]:
    """A parameter that the caller has bound to a value of their own, by a default or a partial, keeps it."""
    try:
        parameters = list(inspect.signature(getattr(function, "forward", function)).parameters.values())[1:]
    except (TypeError, ValueError):  # a built-in
        return []
    needed = [
        each.name for each in parameters if each.kind == each.POSITIONAL_OR_KEYWORD and each.default is each.empty
    ]
    if others := [name for name in needed if name not in _KEYWORDS]:
        raise OptionError(
            f"transform is given the whole batch as one argument, and this one also wants {others[0]}. Unpack the "
            "batch inside it, as in: images, labels = batch."
        )
    bound = function.keywords if isinstance(function, functools.partial) else {}
    return [
        each.name
        for each in parameters
        if each.name in _KEYWORDS
        and each.name not in bound
        and each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
        and _is_placeholder(each.default)
    ]


def _is_placeholder(default: object) -> bool:
    return default is inspect.Parameter.empty or default is None or (type(default) is int and default <= 0)


def _suspicion(before: Floats, after: Floats, format: OutputFormat) -> str:
    """What a transform seems to have done wrong to these normalised images, if anything."""
    before, after = (_by_channel(images, format) for images in (before, after))
    if len(before) != len(after):
        before, after = before.reshape(1, -1), after.reshape(1, -1)
    shrinkage = before.std(axis=1).mean() / after.std(axis=1).mean()
    if 40 < shrinkage < 400:  # 255 times, or 255 * std times where a second Normalize follows the division
        return (
            f"The transform shrank the images about {shrinkage:.0f} times, so it seems to divide them by 255. The "
            "Reader has done that already, and has normalised them: take the / 255, ToTensor or Normalize out of the "
            f"transform. {_REMEDY}"
        )
    if not format.scale_and_bias[1].any():  # the pixels are only in 0..1, so a Normalize would be the first
        return ""
    std = before.std(axis=1) / after.std(axis=1)  # those of the Normalize that would have done this
    mean = before.mean(axis=1) - after.mean(axis=1) * std
    if ((std > 0.05) & (std < 0.6) & (mean > 0.05) & (mean < 0.95)).all():
        return (
            f"The transform seems to normalise the images a second time, with a mean of about {mean.mean():.2f} and a "
            f"std of about {std.mean():.2f}. The Reader has normalised them: take the Normalize out of the transform."
        )
    lost = _share_at_lowest(after) - _share_at_lowest(before)
    if before.min() < 0 <= after.min() and after.max() <= 1 and lost > 0.1:
        return (
            f"The transform seems to clamp normalised images to 0..1, as colour steps do, and about {lost:.0%} of "
            f"their values were lost. {_REMEDY}"
        )
    return ""


def _by_channel(images: Floats, format: OutputFormat) -> Floats:
    """A row of values for each channel, or just one row if the channels are not where the Reader put them."""
    axis = 1 if format.planar else -1
    if images.ndim != 4 or images.shape[axis] != format.channels:
        return images.reshape(1, -1)
    return np.moveaxis(images, axis, 0).reshape(format.channels, -1)


def _share_at_lowest(channels: Floats) -> float:
    return float((channels == channels.min(axis=1, keepdims=True)).mean())


def _first_images(value: Any, depth: int = 0) -> Floats | None:
    """A float32 copy of the start of the first thing in `value` that could be images."""
    if isinstance(value, Mapping | list | tuple):
        items = list(value.values() if isinstance(value, Mapping) else value)[:8] if depth < 3 else []
        return next((found for item in items if (found := _first_images(item, depth + 1)) is not None), None)
    if not isinstance(value, np.ndarray) and not hasattr(value, "detach"):
        return None
    if value.ndim < 2 or "float" not in str(value.dtype) or 0 in value.shape or getattr(value, "is_meta", False):
        return None
    start = value[None] if value.ndim == 3 else value[:8]
    return np.array(start if isinstance(start, np.ndarray) else start.detach().float().cpu().numpy(), np.float32)
