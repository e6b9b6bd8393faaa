"""packtool.torch.Reader: where its ranks come from, and which of its work is done where."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import torch
import torch.distributed
import torch.utils.data

from packtool.errors import OptionError
from packtool.pack.place import PathLike
from packtool.read import ranks, reader
from packtool.read.look import Look
from packtool.read.painter import Painter
from packtool.read.pipeline import Finish
from packtool.read.ranks import Ranks
from packtool.torch.resident import Resident
from packtool.torch.tensors import Arrival, Form, Upload, each_array, pinned


class Reader(reader.Reader, torch.utils.data.IterableDataset[Any]):
    """packtool.Reader, giving tensors. It takes all of that one's arguments, and `dtype` may also be bfloat16.

    A shuffled Reader is split among the ranks of torch.distributed; an unshuffled one only with `distributed=True`.
    `resident=True` keeps the whole pack on `device`. docs/pytorch.md has the details.
    """

    _DTYPES = (*reader.Reader._DTYPES, "bfloat16")

    def __init__(
        self,
        path: PathLike,
        batch_size: int,
        *,
        device: torch.device | str | int | None = None,
        memory_format: torch.memory_format | None = None,
        resident: bool = False,
        distributed: bool | None = None,
        **options: Any,
    ) -> None:
        super().__init__(path, batch_size, **options)
        settings, style = self._settings, self._settings.look.style
        if memory_format not in (None, torch.contiguous_format, torch.channels_last):
            raise OptionError(f"memory_format must be torch.channels_last or contiguous_format, not {memory_format}.")
        channels_last = memory_format == torch.channels_last
        if channels_last and not style.planar:
            raise OptionError("torch.channels_last is a way to store NCHW tensors, so it can't go with layout='NHWC'.")
        if distributed is False and settings.ranks:
            raise OptionError("distributed=False contradicts rank= and world_size=.")
        self._device, self._distributed = _device(device), distributed
        self._image_at = settings.fields.index("image") if "image" in settings.fields else None
        self._form = Form(style.dtype, style.planar, channels_last, style.levels)
        self._resident = None
        if resident and self._image_at is not None:
            self._resident = Resident(settings.pack, settings.look, settings.cache)
        self._finishes_on_device = self._device.type != "cpu" or self._resident is not None

    @property
    def sampler(self) -> "Reader":
        """The Reader itself, so that `loader.sampler.set_epoch(epoch)` in scripts and in Lightning reaches it."""
        return self

    def __iter__(self) -> Iterator[Any]:
        if torch.utils.data.get_worker_info() is not None:
            raise OptionError(
                "A Reader in a DataLoader's workers would give every batch once for each worker. It has threads of "
                "its own: loop over it directly, or give the DataLoader a packtool.Dataset."
            )
        self._ranks()
        return super().__iter__()

    def normalize(self, images: Any) -> Any:
        """uint8 images in this Reader's layout and on any device, as the float32 that it would have given for them."""
        if not isinstance(images, torch.Tensor):
            return super().normalize(images)
        scale, bias = torch.from_numpy(self._levels_for(images)).to(images.device)
        return (images * scale).add_(bias)

    def close(self) -> None:
        super().close()
        if self._resident:
            self._resident.release()

    def _ranks(self) -> Ranks:
        settings = self._settings
        if settings.ranks or not (settings.order.shuffle if self._distributed is None else self._distributed):
            return settings.ranks or ranks.ALONE
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            return Ranks(torch.distributed.get_rank(), torch.distributed.get_world_size())
        return ranks.from_launcher() or ranks.ALONE

    def _drawn(self) -> Look:
        """What the kernel makes. For a device, that is the stored dtype: uint8 is a quarter of the bytes to send."""
        look = self._settings.look
        dtype = look.style.dtype
        if self._finishes_on_device and look.style.source_dtype == "uint8":
            dtype = "uint8"
        style = dataclasses.replace(look.style, dtype=dtype, planar=self._form.is_stored_planar)
        return dataclasses.replace(look, style=style)

    def _painter(self) -> Painter:
        if self._resident:
            return self._resident.painter()
        if self._device.type == "cuda":
            return Painter(self._settings.pack, self._drawn(), pinned(self._device))
        return Painter(self._settings.pack, self._drawn())

    def _finisher(self) -> Finish:
        if self._finishes_on_device:
            return Upload(self._device, self._image_at)
        changes = [self._form.view if name == "image" else torch.from_numpy for name in self._settings.fields]
        transform = self._transform

        def finish(batch: tuple[Any, ...]) -> Any:
            tensors = tuple(map(each_array, batch, changes))
            return transform(tensors) if transform else tensors

        return finish

    def _deliverer(self) -> Finish | None:
        if not self._finishes_on_device:
            return None
        return Arrival(self._form, self._image_at, self._resident.draw if self._resident else None, self._transform)


def _device(device: torch.device | str | int | None) -> torch.device:
    try:
        chosen = torch.device("cpu" if device is None else device)
        if chosen.type != "cuda":  # there it would claim a GPU before the caller has chosen one
            torch.empty(0, device=chosen)
    except (RuntimeError, TypeError, AssertionError, ImportError) as error:
        raise OptionError(f"device={device!r} is not a device of this machine: {str(error)[:200]}") from None
    if chosen.type == "cuda" and not torch.cuda.is_available():
        raise OptionError(f"device={device!r}, but PyTorch finds no CUDA device here.")
    return chosen
