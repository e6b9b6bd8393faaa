"""From the kernel's arrays to tensors, and from there to a device."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from packtool.arrays import Array, Bytes, Floats
from packtool.read.schedule import Schedule
from packtool.read.settings import Batch
from packtool.read.transform import CheckedTransform

_ALIGNMENT = 64


def each_array(value: object, change: Callable[[Any], object]) -> object:
    """A field with `change` applied to its array, or to each of its list of arrays. Text and tuples stay."""
    if isinstance(value, list):
        return [each_array(each, change) for each in value]
    return value if isinstance(value, str | tuple) else change(value)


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
    scale_and_bias: Floats

    @property
    def is_stored_planar(self) -> bool:
        return self.planar and not self.channels_last

    def shaped(self, images: torch.Tensor) -> torch.Tensor:
        return images.movedim(-1, -3) if self.channels_last else images

    @property
    def view(self) -> Callable[[Array], torch.Tensor]:
        """Gives an array of the kernel's as a tensor. With small images, each call on the way there counts."""
        if self.channels_last or self.dtype == "bfloat16":
            return lambda images: self.shaped(image_tensor(images))
        return torch.from_numpy


def pinned_blocks(device: torch.device, size: int, count: int) -> list[Bytes]:
    """PyTorch rounds pinned memory up to a power of two, so the blocks are cut from a few pieces of such sizes."""
    blocks: list[Bytes] = []
    pitch = size + -size % _ALIGNMENT
    while len(blocks) < count:
        largest_within = 1 << ((count - len(blocks)) * pitch).bit_length() - 1
        with torch.cuda.device(device):
            piece = max(largest_within, 1 << (pitch - 1).bit_length())
            memory = torch.empty(piece, dtype=torch.uint8, device="cpu", pin_memory=True).numpy()
        blocks += [memory[start : start + size] for start in range(0, piece - pitch + 1, pitch)]
    return blocks[:count]


class Upload:
    """On CUDA the copy has a stream of its own, so it does not wait for the caller's work, which goes on meanwhile.

    It returns when the copy has ended, so no buffer is used again too soon.
    """

    def __init__(self, device: torch.device, formats: Sequence[TensorFormat | None]) -> None:
        """`formats` has one for each field that is images."""
        self._device, self._formats = device, formats
        self._stream = torch.cuda.Stream(self._device) if device.type == "cuda" else None  # type: ignore[no-untyped-call]

    def __call__(self, batch: Batch) -> Batch:
        with contextlib.ExitStack() as stack:
            if self._stream is not None:
                stack.enter_context(torch.cuda.device(self._device))
                stack.enter_context(torch.cuda.stream(self._stream))
                stack.callback(self._stream.synchronize)
            return tuple(
                each_array(value, self._send_image if format else self._send)
                for value, format in zip(batch, self._formats, strict=True)
            )

    def _send_image(self, images: Array) -> torch.Tensor:
        return image_tensor(images).to(self._device, non_blocking=self._stream is not None)

    def _send(self, values: Array) -> torch.Tensor:
        return torch.from_numpy(values).to(self._device)


class FinishOnDevice:
    """All that touches a device runs in the caller's thread: MPS allows no other, nor does a CUDA graph's capture."""

    def __init__(
        self,
        upload: Upload,
        formats: Sequence[TensorFormat | None],
        transform: CheckedTransform | None,
        draw: Callable[[torch.Tensor], torch.Tensor] | None,
    ) -> None:
        self._upload, self._formats = upload, formats
        self._transform, self._draw = transform, draw
        self._scales_and_biases: dict[TensorFormat, torch.Tensor] = {}

    def __call__(self, batch: Batch, schedule: Schedule, step: int) -> Batch:
        changes = (functools.partial(self._images, format) if format else _adopt for format in self._formats)
        batch = tuple(map(each_array, self._upload(batch), changes))
        return self._transform(batch, schedule, step) if self._transform else batch

    def _images(self, format: TensorFormat, images: torch.Tensor) -> torch.Tensor:
        images = _adopt(images)
        if self._draw:
            images = self._draw(images)
            images = (images.movedim(-1, -3) if format.is_stored_planar else images).contiguous()
        if images.dtype == torch.uint8 and format.dtype != "uint8":
            if format not in self._scales_and_biases:
                rows = format.scale_and_bias[:, :, None, None] if format.is_stored_planar else format.scale_and_bias
                self._scales_and_biases[format] = torch.from_numpy(rows).to(images.device)
            scale, bias = self._scales_and_biases[format]
            images = (images * scale).add_(bias)
        return format.shaped(images.to(getattr(torch, format.dtype)))


def _adopt(tensor: torch.Tensor) -> torch.Tensor:
    """Keep CUDA's allocator from giving this memory to the next upload while the caller's stream still reads it."""
    if tensor.is_cuda:
        tensor.record_stream(torch.cuda.current_stream(tensor.device))
    return tensor
