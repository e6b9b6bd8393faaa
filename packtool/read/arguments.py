"""A Reader's arguments: how it tells them, and what to write in place of those that a DataLoader has."""

import difflib
from collections.abc import Callable, Collection
from typing import Any, Generic, TypeVar, overload

from packtool.errors import OptionError, one_of, whole_number
from packtool.images.geometry import BOX_FORMATS, BOX_UNITS
from packtool.read.buckets import Buckets

T = TypeVar("T")
_THREADS = "Leave it out: a Reader has threads of its own, one for each core. threads= sets another count."
_SAMPLER = (
    "Use shuffle=True, indices= for a subset, or weights=. A Reader finds its rank itself. For any other order, pass "
    "batch_sampler=torch.utils.data.BatchSampler(sampler, batch_size, False)."
)
_PINNING = 'Leave it out. packtool.torch.Reader(..., device="cuda") pins the memory, and gives batches on the GPU.'
_TORCH = "It belongs to packtool.torch.Reader, which gives tensors."
_INSTEAD = {
    "num_workers": _THREADS,
    "workers": _THREADS,
    "persistent_workers": _THREADS,
    "worker_init_fn": _THREADS,
    "multiprocessing_context": _THREADS,
    "pin_memory": _PINNING,
    "pin_memory_device": _PINNING,
    "collate_fn": 'Batches come collated. For dicts, pass fields={"pixel_values": "image", "labels": "label"}; for '
    "MixUp or CutMix, augment=; and for any other function of a batch, transform=.",
    "sampler": _SAMPLER,
    "prefetch_factor": "Leave it out, or pass prefetch= for the count of batches that are made ahead.",
    "generator": "Pass seed=.",
    "timeout": "Leave it out.",
    "in_order": "Leave it out: batches always come in order.",
    "target_transform": "Pass transform=, a function of the whole batch.",
    "transforms": "Pass the steps as augment=.",
    "device": _TORCH,
    "memory_format": _TORCH,
    "resident": _TORCH,
    "device_mesh": f"{_TORCH} This one takes rank= and world_size=.",
}


class UnknownArgumentError(OptionError, TypeError):
    """A TypeError too, as for any other function."""


def unknown_argument(name: str, arguments: Collection[str], of: str = "Reader") -> UnknownArgumentError:
    near = difflib.get_close_matches(name, arguments, 1)
    advice = _INSTEAD.get(name) or (
        f"Did you mean {near[0]}=?" if near else f"It takes {', '.join(sorted(arguments))}."
    )
    return UnknownArgumentError(f"A {of} has no {name}=. {advice}")


def assignment_error(name: str) -> OptionError:
    remedy = f"Make a new Reader with {name}=, and call its set_epoch"
    if name in ("augment", "views"):
        remedy = "Call set_augment"
    elif name == "transform":
        remedy += ". For steps on each image call set_augment, and give timm's create_loader a packtool.Dataset"
    return OptionError(f"Assigning reader.{name} would change nothing. {remedy}.")


def checked_batch_size(batch_size: object, is_sampled: bool, drop_last: bool) -> int:
    """With a batch_sampler it is 1, the least that a batch may have."""
    if is_sampled and (batch_size is not None or drop_last):
        name = "drop_last" if drop_last else "batch_size"
        raise OptionError(f"batch_sampler says which samples each batch has, so it can't go with {name}=.")
    if not is_sampled and batch_size is None:
        raise UnknownArgumentError("A Reader needs a batch_size, or a batch_sampler.")
    return 1 if is_sampled else whole_number("batch_size", batch_size, 1)


def check_buckets(buckets: object, crop: object) -> None:
    if buckets is not None and not (isinstance(buckets, Buckets) and (crop is None or crop == "pack")):
        raise OptionError("buckets takes a packtool.Buckets(area=1024 * 1024), which stands in place of crop=.")


def checked_flip(flip: object) -> bool:
    if flip not in (None, False, True, 0.5):
        raise OptionError(
            f"flip must be True, which mirrors half of the images, or False, not {flip!r}. For another chance, put "
            "RandomHorizontalFlip(p) in augment=."
        )
    return bool(flip)


def dtype_name(dtype: object) -> str:
    """Of a name, a NumPy type or a torch dtype."""
    return str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")


class Told(Generic[T]):
    """A property that gives way to an attribute of its name."""

    def __init__(self, getter: Callable[[Any], T]) -> None:
        self._getter, self.__doc__ = getter, getter.__doc__

    def __repr__(self) -> str:
        return "<read-only attribute>"

    @overload
    def __get__(self, instance: None, owner: type) -> "Told[T]": ...
    @overload
    def __get__(self, instance: object, owner: type) -> T: ...
    def __get__(self, instance: object, owner: type) -> "T | Told[T]":
        return self if instance is None else self._getter(instance)


def checked_box_form(format: object, units: object) -> dict[str, str]:
    """Those members of a BoxForm that are stated."""
    given = {"format": (format, BOX_FORMATS), "units": (units, BOX_UNITS)}
    return {name: one_of(f"box_{name}", value, known) for name, (value, known) in given.items() if value is not None}
