"""What PyTorch decides for a Reader: where its ranks come from, and which of its work is done where."""

import dataclasses
from typing import Any

import torch
import torch.distributed

from packtool.errors import OptionError
from packtool.machine import Ranks, ranks_from_torchrun
from packtool.pixels.band_formats import has_float_tiles
from packtool.read import Delivery, Settings
from packtool.read.batches import allocate
from packtool.read.crops import ImageSpec
from packtool.read.reader import Backend
from packtool.read.schedule import Schedule
from packtool.torch.resident import Resident
from packtool.torch.tensors import FinishOnDevice, TensorFormat, Upload, each_array, pinned_allocator


class TorchBackend(Backend):
    """It checks the torch Reader's own arguments. It does not touch CUDA until a loop begins, so a fork is safe."""

    def __init__(
        self,
        settings: Settings,
        dtype: str,
        device: torch.device | str | int | None,
        memory_format: torch.memory_format | None,
        resident: bool,
        distributed: bool | None,
    ) -> None:
        output = settings.spec.format
        if memory_format not in (None, torch.contiguous_format, torch.channels_last):
            raise OptionError(f"memory_format must be torch.channels_last or contiguous_format, not {memory_format}.")
        channels_last = memory_format == torch.channels_last
        if channels_last and not output.planar:
            raise OptionError("torch.channels_last is a way to store NCHW tensors, so it can't go with layout='NHWC'.")
        if distributed is False and settings.ranks:
            raise OptionError("distributed=False contradicts rank= and world_size=.")
        self._device = _checked_device(device)
        self.distributed = distributed
        self._is_split = settings.order.shuffle if distributed is None else distributed
        self._format = TensorFormat(dtype, output.planar, channels_last, output.scale_and_bias)
        self._image_at = settings.fields.index("image") if "image" in settings.fields else None
        self._resident = Resident(settings) if resident and self._image_at is not None else None

    def check_steps(self, steps: Any, views: Any) -> None:
        if self._resident and (steps is not None or views is not None):
            raise OptionError(
                "resident=True draws images on the device, and steps run in the kernel on the CPU. "
                "Leave resident out, or use crop= and flip= in place of augment and views."
            )

    def ranks(self, settings: Settings) -> Ranks:
        if settings.ranks or not self._is_split:
            return settings.ranks or Ranks()
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            return Ranks(torch.distributed.get_rank(), torch.distributed.get_world_size())
        return ranks_from_torchrun() or Ranks()

    @property
    def _is_plain_cpu(self) -> bool:
        return self._device.type == "cpu" and not self._resident

    def delivery(self, settings: Settings) -> Delivery:
        if self._is_plain_cpu:
            return self._on_the_cpu(settings)
        upload, resident = Upload(self._device, self._image_at), self._resident
        format = dataclasses.replace(self._format, scale_and_bias=settings.spec.format.scale_and_bias)  # as steps chose
        finish = FinishOnDevice(format, self._image_at, resident.draw if resident else None, settings.transform)
        if resident:
            return Delivery(None, allocate, lambda *arguments: upload(resident.with_requests(*arguments)), finish)
        # uint8 is a quarter of the bytes to send, so it is normalised on the device.
        needs_floats = settings.augmentation and settings.augmentation.needs_float_canvases
        sends_bytes = not has_float_tiles(settings.spec.format) and not needs_floats
        spec = self._drawn(settings, "uint8" if sends_bytes else self._format.dtype)
        allocator = pinned_allocator(self._device) if self._device.type == "cuda" else allocate
        return Delivery(spec, allocator, lambda batch, schedule, step: upload(batch), finish)

    def close(self) -> None:
        if self._resident:
            self._resident.release()

    def _on_the_cpu(self, settings: Settings) -> Delivery:
        changes = [self._format.view if name == "image" else torch.from_numpy for name in settings.fields]
        transform = settings.transform

        def as_tensors(batch: tuple[Any, ...], schedule: Schedule, step: int) -> Any:
            tensors = tuple(map(each_array, batch, changes))
            return transform(tensors, schedule, step) if transform else tensors

        spec = self._drawn(settings, self._format.dtype)
        return Delivery(spec, allocate, as_tensors, transform and transform.give_warnings)

    def _drawn(self, settings: Settings, dtype: str) -> ImageSpec | None:
        """What the kernel makes."""
        if self._image_at is None:
            return None
        output = dataclasses.replace(settings.spec.format, dtype=dtype, planar=self._format.is_stored_planar)
        return dataclasses.replace(settings.spec, format=output)


def _checked_device(device: torch.device | str | int | None) -> torch.device:
    try:
        chosen = torch.device("cpu" if device is None else device)
        if chosen.type != "cuda":  # there it would claim a GPU before the caller has chosen one
            torch.empty(0, device=chosen)
    except (RuntimeError, TypeError, AssertionError, ImportError) as error:
        raise OptionError(f"device={device!r} is not a device of this machine: {str(error)[:200]}") from None
    # is_available() would start the driver, which a forked child then can't use. The count comes from NVML.
    if chosen.type == "cuda" and not torch.cuda.device_count():
        raise OptionError(f"device={device!r}, but PyTorch finds no CUDA device here.")
    return chosen
