"""A whole pack as one tensor on a device, batched, cropped and flipped there."""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from packtool.errors import OptionError
from packtool.machine import format_bytes
from packtool.pack.opened import Pack
from packtool.pixels.arrays import Array
from packtool.pixels.geometry import Placement
from packtool.read.crops import RandomResizedCrop
from packtool.read.fetch import fetch
from packtool.read.look import Look
from packtool.read.painter import Painter, Supply
from packtool.read.plan import Run

if TYPE_CHECKING:
    from packtool.pack.cache import Cache

_ROW = 1 + len(Placement._fields)


class _Requests(Painter):
    """In place of each image, a row with its index and its placement. The draws are the kernel's, so the crops are."""

    reads_shards = False

    def __init__(self) -> None:
        self.image_bytes = self.work_bytes = 8 * _ROW

    def blank(self, count: int) -> Array:
        return np.empty((count, _ROW), np.int64)

    def reserve(self, most_images: int, most_idle: int) -> None:
        """Rows are too small to be worth reusing."""

    def paint(self, run: Run, supply: Supply, out: Any, at: int) -> None:
        rows = out[at : at + len(run.indices)]
        rows[:, 0], rows[:, 1:] = run.indices, run.placements


class Resident:
    def __init__(self, pack: Pack, look: Look, cache: "Cache | None") -> None:
        if pack.manifest.image.size is None or look.size is None:
            raise OptionError(
                f"resident=True needs images of one size, and those of {pack.place} differ. "
                "Convert the source with --crop or --size, or leave resident out."
            )
        self._pack, self._look, self._cache = pack, look, cache
        self._stored_size, self._size = pack.manifest.image.size, look.size
        self._images: torch.Tensor | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_images": None}

    def painter(self) -> Painter:
        return _Requests()

    def release(self) -> None:
        self._images = None

    def draw(self, requests: torch.Tensor) -> torch.Tensor:
        """N x H x W x C images, in the pack's dtype or as float32."""
        if self._images is None:
            self._images = self._load(requests.device)
        indices, placement = requests[:, 0], Placement(*requests[:, 1:, None].unbind(1))
        if isinstance(self._look.crop, RandomResizedCrop):
            return self._resized(self._images.index_select(0, indices), placement)
        if self._look.crop is None and not self._look.flip:
            return self._images.index_select(0, indices)
        rows, columns = self._canvas_positions(placement)
        rows, columns = (rows - placement.top)[:, :, None], (columns - placement.left)[:, None, :]
        height, width = self._stored_size
        pixels = (indices[:, None, None] * height + rows.clamp(0, height - 1)) * width + columns.clamp(0, width - 1)
        images = self._images.flatten(0, 2).index_select(0, pixels.flatten()).view(*pixels.shape, -1)
        inside = ((rows >= 0) & (rows < height) & (columns >= 0) & (columns < width))[..., None]
        return images * inside if images.dtype == torch.uint8 else torch.where(inside, images, self._levels[1])

    def _load(self, device: torch.device) -> torch.Tensor:
        pack, shape = self._pack, (*self._stored_size, self._pack.recipe.channels)
        try:
            images = torch.empty((pack.samples, *shape), dtype=getattr(torch, pack.recipe.dtype), device=device)
        except RuntimeError:
            size = format_bytes(pack.samples * int(np.prod(shape)) * np.dtype(pack.recipe.dtype).itemsize)
            raise OptionError(f"resident=True needs {size} on {device}, and that is not free.") from None
        for number, shard in enumerate(pack.manifest.image.shards):
            first, values = int(pack.shard_firsts[number]), fetch(pack, self._cache, number)
            if pack.recipe.store == "jpeg":
                indices = np.arange(first, first + shard.samples)
                _, offsets, lengths = pack.locate(indices)
                for index, offset, length in zip(indices.tolist(), offsets, lengths, strict=True):
                    images[index] = torch.tensor(pack.decode(index, values[offset : offset + length]))
            else:
                images[first : first + shard.samples] = torch.tensor(values.reshape(-1, *shape))
        self._levels = torch.tensor(self._look.style.levels, device=device)
        return images

    def _canvas_positions(self, placement: Placement) -> tuple[torch.Tensor, torch.Tensor]:
        """Each canvas's rows and columns as they were before its flip."""
        rows, columns = (torch.arange(side, device=placement.flip.device)[None] for side in self._size)
        return rows, torch.where(placement.flip != 0, self._size[1] - 1 - columns, columns)

    def _resized(self, images: torch.Tensor, p: Placement) -> torch.Tensor:
        """The kernel's two passes as matrix products. Rounding can move a value by a level from the kernel's."""
        rows, columns = self._canvas_positions(p)
        bicubic, (height, width) = self._look.style.bicubic, self._stored_size
        down = _weights(rows, p.box_top, p.box_height, self._size[0], height, bicubic)
        across = _weights(columns, p.box_left, p.box_width, self._size[1], width, bicubic)

        def blend(values: torch.Tensor, weights: torch.Tensor, equation: str) -> torch.Tensor:
            with torch.autocast(images.device.type, enabled=False):
                values = torch.einsum(equation, weights, values.float())
            if images.dtype == torch.uint8:
                return (values + 0.5).clamp_(0, 255).to(torch.uint8)
            scale, black = self._levels
            return values.clamp(black, 255 * scale + black) if bicubic and self._look.style.clip else values

        resized = blend(blend(images, across, "nxw,nhwc->nhxc"), down, "nyh,nhwc->nywc")
        if not bicubic:
            return resized
        rows_lost, columns_lost = p.box_height - p.placed_height, p.box_width - p.placed_width
        height_first = (rows_lost > 0) & (rows_lost > 2 * columns_lost)  # see height_goes_first in render.c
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
