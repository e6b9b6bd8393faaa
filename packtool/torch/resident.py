"""A whole pack as one tensor on a device, batched, cropped and flipped there."""

import itertools
from typing import Any

import numpy as np
import torch

from packtool.amounts import format_bytes
from packtool.errors import OptionError
from packtool.pixels import Array, kernel
from packtool.pixels.band_formats import is_of_bands
from packtool.pixels.canvas import DTYPES, OutputFormat, Placement, whole
from packtool.read import Settings
from packtool.read.batches import render_samples
from packtool.read.crops import RandomResizedCrop
from packtool.read.schedule import Schedule
from packtool.read.whole_shards import fetch

_LOADED_BYTES = 64 << 20  # at a time, on their way to the device


class Resident:
    def __init__(self, settings: Settings) -> None:
        self._data, self._spec, self._cache = settings.data, settings.spec, settings.cache
        if self._data.size is None or self._spec.size is None:
            raise OptionError(
                f"resident=True needs images of one size, and those of {self._data} differ. "
                "Convert the source with --crop or --size, or leave resident out."
            )
        if is_of_bands(self._spec.format):
            raise OptionError(
                f"resident=True is for gray or RGB of 8 bits or floats, and {self._data} has other bands. "
                "Leave resident out."
            )
        self._stored_size, self._size = self._data.size, self._spec.size
        self._images: torch.Tensor | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_images": None}

    def with_requests(self, batch: tuple[Any, ...], schedule: Schedule, step: int) -> tuple[Any, ...]:
        """In place of each image, a row with its index and its placement, so that the crops are the kernel's."""
        run = schedule.run(schedule.samples_before(step), schedule.samples_before(step + 1))
        requests = np.empty((len(run.indices), 1 + len(Placement._fields)), np.int64)
        requests[:, 0], requests[:, 1:] = run.indices, run.placements
        return tuple(requests if value is None else value for value in batch)

    def release(self) -> None:
        self._images = None

    def draw(self, requests: torch.Tensor) -> torch.Tensor:
        """N x H x W x C images, in the pack's dtype or as float32."""
        if self._images is None:
            self._images = self._load(requests.device)
        indices, placement = requests[:, 0], Placement(*requests[:, 1:, None].unbind(1))
        if isinstance(self._spec.crop, RandomResizedCrop):
            return self._resized(self._images.index_select(0, indices), placement)
        if self._spec.crop is None and not self._spec.flip:
            return self._images.index_select(0, indices)
        rows, columns = self._canvas_positions(placement)
        rows, columns = (rows - placement.top)[:, :, None], (columns - placement.left)[:, None, :]
        height, width = self._stored_size
        pixels = (indices[:, None, None] * height + rows.clamp(0, height - 1)) * width + columns.clamp(0, width - 1)
        images = self._images.flatten(0, 2).index_select(0, pixels.flatten()).view(*pixels.shape, -1)
        inside = ((rows >= 0) & (rows < height) & (columns >= 0) & (columns < width))[..., None]
        return images * inside if images.dtype == torch.uint8 else torch.where(inside, images, self._scale_and_bias[1])

    def _load(self, device: torch.device) -> torch.Tensor:
        data, shape = self._data, (self._data.samples, *self._stored_size, self._data.recipe.channels)
        try:
            images = torch.empty(shape, dtype=getattr(torch, data.recipe.dtype), device=device)
        except RuntimeError:
            size = format_bytes(int(np.prod(shape)) * np.dtype(data.recipe.dtype).itemsize)
            raise OptionError(f"resident=True needs {size} on {device}, and that is not free.") from None
        for number, (first, end) in enumerate(itertools.pairwise(data.shard_firsts.tolist())):
            buffers = kernel.Buffers([fetch(data, number, self._cache)])
            step = _LOADED_BYTES // images[0].nbytes + 1
            for indices in (np.arange(start, min(start + step, end)) for start in range(first, end, step)):
                images[indices[0] : indices[-1] + 1] = torch.from_numpy(self._as_stored(buffers, indices))
        data.check_intact()
        self._scale_and_bias = torch.from_numpy(self._spec.format.scale_and_bias).to(device)
        return images

    def _as_stored(self, shard: kernel.Buffers, indices: Array) -> Array:
        """Whole images of one shard, decoded."""
        dtype, locations = self._data.recipe.dtype, self._data.locate(indices)
        locations[:, 0] = 0
        plain = OutputFormat(self._spec.format.scale_and_bias, dtype, dtype)
        images = np.empty((len(indices), *plain.shape(*self._stored_size)), DTYPES[dtype])
        view = kernel.View(whole(*self._stored_size).table(), self._stored_size, (images,))
        render_samples(self._data, indices, shard, locations, (view,), plain)
        return images

    def _canvas_positions(self, placement: Placement) -> tuple[torch.Tensor, torch.Tensor]:
        """Each canvas's rows and columns as they were before its flip."""
        rows, columns = (torch.arange(side, device=placement.flip.device)[None] for side in self._size)
        return rows, torch.where(placement.flip != 0, self._size[1] - 1 - columns, columns)

    def _resized(self, images: torch.Tensor, p: Placement) -> torch.Tensor:
        """The kernel's two passes as matrix products. Rounding can move a value by a level from the kernel's."""
        rows, columns = self._canvas_positions(p)
        bicubic, (height, width) = self._spec.format.bicubic, self._stored_size
        down = _weights(rows, p.box_top, p.box_height, self._size[0], height, bicubic)
        across = _weights(columns, p.box_left, p.box_width, self._size[1], width, bicubic)

        def blend(values: torch.Tensor, weights: torch.Tensor, equation: str) -> torch.Tensor:
            with torch.autocast(images.device.type, enabled=False):
                values = torch.einsum(equation, weights, values.float())
            if images.dtype == torch.uint8:
                return (values + 0.5).clamp_(0, 255).to(torch.uint8)
            scale, black = self._scale_and_bias
            return values.clamp(black, 255 * scale + black) if bicubic and self._spec.format.clip else values

        resized = blend(blend(images, across, "nxw,nhwc->nhxc"), down, "nyh,nhwc->nywc")
        if not bicubic:
            return resized
        rows_lost, columns_lost = p.box_height - p.placed_height, p.box_width - p.placed_width
        height_first = (rows_lost > 0) & (rows_lost > 2 * columns_lost)  # see height_goes_first in image.c
        other = blend(blend(images, down, "nyh,nhwc->nywc"), across, "nxw,nhwc->nhxc")
        return torch.where(height_first[:, :, None, None], other, resized)


def _weights(
    outputs: torch.Tensor, start: torch.Tensor, length: torch.Tensor, count: int, inputs: int, bicubic: bool
) -> torch.Tensor:
    """N x count x inputs: Pillow's antialiased filter from each box to `count` outputs."""
    scale = (length / count)[:, :, None]
    within = torch.arange(inputs, device=start.device) - start[:, :, None]
    x = ((within + 0.5 - (outputs[:, :, None] + 0.5) * scale) / scale.clamp(min=1)).abs()
    if bicubic:
        weights = torch.where(x < 1, (1.5 * x - 2.5) * x * x + 1, (((x - 5) * x + 8) * x - 4) * -0.5 * (x < 2))
    else:
        weights = (1 - x).clamp(min=0)
    weights = weights * ((within >= 0) & (within < length[:, :, None]))
    return weights / weights.sum(dim=2, keepdim=True)
