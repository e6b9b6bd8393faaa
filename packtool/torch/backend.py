"""What PyTorch decides for a Reader: where its seed comes from, and which of its work is done where."""

import dataclasses
import functools

import torch

from packtool.errors import OptionError
from packtool.kernel.band_formats import has_float_tiles
from packtool.read.backend import SEED_BITS, Backend
from packtool.read.schedule import Schedule
from packtool.read.settings import Batch, Delivery, Settings
from packtool.torch.resident import Resident, check_can_be_resident
from packtool.torch.tensors import FinishOnDevice, TensorFormat, Upload, each_array, pinned_blocks


class TorchBackend(Backend):
    """It does not touch CUDA until a loop begins, so a fork is safe, and then only from the caller's thread."""

    dtypes = (*Backend.dtypes, "bfloat16")

    def __init__(
        self, device: torch.device | str | int | None, memory_format: torch.memory_format | None, resident: bool
    ) -> None:
        if memory_format not in (None, torch.contiguous_format, torch.channels_last):
            raise OptionError(f"memory_format must be torch.channels_last or contiguous_format, not {memory_format}.")
        self._device, self._channels_last = _checked_device(device), memory_format == torch.channels_last
        self._is_resident, self._resident_images = resident, dict[torch.device, torch.Tensor]()

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_resident_images": {}}

    def draw_seed(self) -> int:
        return int(torch.randint(1 << SEED_BITS, (), device="cpu"))

    def check(self, settings: Settings) -> None:
        if self._channels_last and not settings.augmentation.format.planar:
            raise OptionError("torch.channels_last is a way to store NCHW tensors, so it can't go with layout='NHWC'.")
        if self._channels_last and any(each.stacked_crops for each in settings.augmentation.foreign):
            raise OptionError("A stack of crops has its channels first, so it can't go with torch.channels_last.")
        if self._is_resident and settings.augmentation.formats(settings.fields):
            check_can_be_resident(settings.augmentation)

    def destination(self) -> torch.device:
        """Plain "cuda" is the caller's current device."""
        is_open = self._device.type == "cuda" and self._device.index is None
        return torch.device("cuda", torch.cuda.current_device()) if is_open else self._device

    @property
    def _is_plain_cpu(self) -> bool:
        return self._device.type == "cpu" and not self._is_resident

    def delivery(self, settings: Settings) -> Delivery:
        augmentation, device, outputs = (
            settings.augmentation,
            self.destination(),
            settings.augmentation.formats(settings.fields),
        )
        formats = {
            role: TensorFormat(each.dtype, each.planar, self._channels_last, each.scale_and_bias)
            for role, each in outputs.items()
        }
        of_fields = [formats.get(name) for name in settings.fields]
        drawn = {
            role: dataclasses.replace(each, planar=formats[role].is_stored_planar) for role, each in outputs.items()
        }
        if self._is_plain_cpu:
            changes = [format.view if format else torch.from_numpy for format in of_fields]
            transform = settings.transform

            def as_tensors(batch: Batch, schedule: Schedule, step: int) -> Batch:
                tensors = tuple(map(each_array, batch, changes))
                return transform(tensors, schedule, step) if transform else tensors

            return Delivery(drawn, as_tensors, None)
        finish = functools.partial(FinishOnDevice, Upload(device, of_fields), of_fields, settings.transform)
        if self._is_resident and outputs:
            resident = Resident(settings, self._resident_images)
            return Delivery({}, resident.with_requests, finish(resident.draw))
        for role, each in drawn.items():  # uint8 is a quarter of the bytes to send, so it is normalised on the device
            if not has_float_tiles(each) and not augmentation.needs_float_canvases:
                drawn[role] = dataclasses.replace(each, dtype="uint8")
        return Delivery(
            drawn, None, finish(None), functools.partial(pinned_blocks, device) if device.type == "cuda" else None
        )

    def close(self) -> None:
        self._resident_images.clear()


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
