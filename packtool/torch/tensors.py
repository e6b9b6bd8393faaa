"""From the kernel's arrays to tensors, and from there to a device."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from packtool.pixels import Array
from packtool.read.schedule import Schedule
from packtool.read.transform import CheckedTransform


def each_array(value: Any, change: Callable[[Any], Any]) -> Any:
    """One field of a batch with `change` applied to its array, or to each of its list of arrays. Text stays."""
    if isinstance(value, list):
        return [each_array(each, change) for each in value]
    return value if isinstance(value, str) else change(value)


def image_tensor(images: Array) -> torch.Tensor:
    if images.dtype == np.uint16:
        return torch.from_numpy(images.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(images)


@dataclass(frozen=True, eq=False)
class TensorFormat:
    """What the caller wants images to be. `planar` is their shape, and `channels_last` their order in memory."""

    dtype: str
    planar: bool
    channels_last: bool
    scale_and_bias: Array

    @property
    def is_stored_planar(self) -> bool:
        return self.planar and not self.channels_last

    def shaped(self, images: torch.Tensor) -> torch.Tensor:
        return images.movedim(-1, -3) if self.channels_last else images

    def view(self, images: Array) -> torch.Tensor:
        return self.shaped(image_tensor(images))


def _with_index(device: torch.device) -> torch.device:
    """The current CUDA device is a setting of each thread, so "cuda" is pinned down in the caller's."""
    return (
        torch.device("cuda", torch.cuda.current_device()) if device.type == "cuda" and device.index is None else device
    )


def pinned_allocator(device: torch.device) -> Callable[[int], Array]:
    device = _with_index(device)

    def allocate(size: int) -> Array:
        with torch.cuda.device(device):
            return torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=True).numpy()

    return allocate


class Upload:
    """Runs in the Reader's threads. It holds a batch's buffer until the copy has ended, so none is reused too soon."""

    def __init__(self, device: torch.device, image_at: int | None) -> None:
        self._device, self._image_at = _with_index(device), image_at
        self._stream: Any = torch.cuda.Stream(self._device) if device.type == "cuda" else None  # type: ignore[no-untyped-call]

    def __call__(self, batch: tuple[Any, ...]) -> tuple[Any, ...]:
        with contextlib.ExitStack() as stack:
            if self._stream is not None:
                stack.enter_context(torch.cuda.device(self._device))
                stack.enter_context(torch.cuda.stream(self._stream))
                stack.callback(self._stream.synchronize)
            return tuple(
                each_array(value, self._send_image if at == self._image_at else self._send)
                for at, value in enumerate(batch)
            )

    def _send_image(self, images: Array) -> torch.Tensor:
        return image_tensor(images).to(self._device, non_blocking=self._stream is not None)

    def _send(self, values: Array) -> torch.Tensor:
        return torch.from_numpy(values).to(self._device)


class FinishOnDevice:
    """Runs in the caller's thread, so that on CUDA the normalising and the transform are on the caller's stream."""

    def __init__(
        self,
        format: TensorFormat,
        image_at: int | None,
        draw: Callable[[torch.Tensor], torch.Tensor] | None,
        transform: CheckedTransform | None,
    ) -> None:
        self._format, self._image_at, self._draw, self._transform = format, image_at, draw, transform
        self._scale_and_bias: torch.Tensor | None = None

    def __call__(self, batch: tuple[Any, ...], schedule: Schedule, step: int) -> Any:
        batch = tuple(
            each_array(value, self._images if at == self._image_at else _adopt) for at, value in enumerate(batch)
        )
        if transform := self._transform:
            return transform.give_warnings(transform(batch, schedule, step), schedule, step)
        return batch

    def _images(self, images: torch.Tensor) -> torch.Tensor:
        format, images = self._format, _adopt(images)
        if self._draw:
            images = self._draw(images)
            images = (images.movedim(-1, -3) if format.is_stored_planar else images).contiguous()
        if images.dtype == torch.uint8 and format.dtype != "uint8":
            if self._scale_and_bias is None:
                rows = format.scale_and_bias[:, :, None, None] if format.is_stored_planar else format.scale_and_bias
                self._scale_and_bias = torch.from_numpy(rows).to(images.device)
            images = (images * self._scale_and_bias[0]).add_(self._scale_and_bias[1])
        return format.shaped(images.to(getattr(torch, format.dtype)))


def _adopt(tensor: torch.Tensor) -> torch.Tensor:
    """Keep CUDA's allocator from giving this memory to the next upload while the caller's stream still reads it."""
    if tensor.is_cuda:
        tensor.record_stream(torch.cuda.current_stream(tensor.device))
    return tensor
