"""A whole pack as one tensor on a device, batched, cropped and flipped there."""

import itertools

import numpy as np
import torch

from packtool import augment, kernel
from packtool.amounts import format_bytes
from packtool.arrays import Array, Integers
from packtool.errors import OptionError, PacktoolError
from packtool.kernel.band_formats import is_of_bands
from packtool.kernel.canvas import DTYPES, OutputFormat, Placement, whole
from packtool.kernel.program import placing
from packtool.pack import IMAGE
from packtool.pack.samples import cause_of, check_digests
from packtool.read.augmentation import Augmentation
from packtool.read.schedule import Schedule
from packtool.read.settings import Batch, Settings
from packtool.read.whole_shards import fetch

_LOADED_BYTES = 64 << 20  # at a time, on their way to the device


def check_can_be_resident(augmentation: Augmentation) -> None:
    data, steps = augmentation.data, list(augmentation.leaves)
    if augmentation.others or augmentation.format.is_depth:
        raise OptionError("resident=True is for one picture to a sample, and no depth. Leave resident out.")
    if data.size is None:
        raise OptionError(
            f"resident=True needs images of one size, and those of {data} differ. "
            "Convert the source with --crop or --size, or leave resident out."
        )
    if is_of_bands(augmentation.format):
        raise OptionError(
            f"resident=True is for gray or RGB of 8 bits or floats, and {data} has other bands. Leave resident out."
        )
    if steps and isinstance(crop := steps[0], augment.RandomResizedCrop):
        steps = steps[crop.interpolation in ("bilinear", "bicubic") :]
    elif steps and isinstance(crop, augment.CenterCrop | augment.RandomCrop):
        steps = steps[not any(crop.fill) and getattr(crop, "padding_mode", "constant") == "constant" :]
    if augmentation.are_views_listed or not all(isinstance(step, augment.RandomHorizontalFlip) for step in steps):
        raise OptionError(
            "resident=True draws images on the device, where it can crop them once, with black padding, and then flip "
            "them. Leave resident out for other steps, and for views."
        )


class Resident:
    """`loaded` has the pack on its device, once any loop has put it there."""

    def __init__(self, settings: Settings, loaded: dict[torch.device, torch.Tensor]) -> None:
        augmentation, self._loaded = settings.augmentation, loaded
        self._data, self._format, self._cache = settings.data, augmentation.format, settings.cache
        assert self._data.size and augmentation.sizes[0]
        self._stored_size, self._size, self._steps = self._data.size, augmentation.sizes[0], augmentation.leaves
        self._interpolation = getattr(self._steps[0], "interpolation", None) if self._steps else None
        self._scale_and_bias = torch.from_numpy(self._format.scale_and_bias)

    def with_requests(self, batch: Batch, schedule: Schedule, step: int) -> Batch:
        """In place of each image, a row with its index and its placement, so that the crops are the kernel's."""
        run = schedule.run(schedule.samples_before(step), schedule.samples_before(step + 1))
        requests = np.empty((len(run.indices), 1 + len(Placement._fields)), np.int64)
        requests[:, 0], requests[:, 1:] = run.indices, run.programs[IMAGE][0].placements
        return tuple(requests if value is None else value for value in batch)

    def draw(self, requests: torch.Tensor) -> torch.Tensor:
        """N x H x W x C images, in the pack's dtype or as float32."""
        if requests.device not in self._loaded:
            self._loaded.clear()
            self._loaded[requests.device] = self._load(requests.device)
        stored = self._loaded[requests.device]
        self._scale_and_bias = self._scale_and_bias.to(requests.device)
        indices, placement = requests[:, 0], Placement(*requests[:, 1:, None].unbind(1))
        if self._interpolation:
            return self._resized(stored.index_select(0, indices), placement)
        if not self._steps:
            return stored.index_select(0, indices)
        rows, columns = self._canvas_positions(placement)
        rows, columns = (rows - placement.top)[:, :, None], (columns - placement.left)[:, None, :]
        height, width = self._stored_size
        pixels = (indices[:, None, None] * height + rows.clamp(0, height - 1)) * width + columns.clamp(0, width - 1)
        images = stored.flatten(0, 2).index_select(0, pixels.flatten()).view(*pixels.shape, -1)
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
        return images

    def _as_stored(self, shard: kernel.Buffers, indices: Integers) -> Array:
        """Whole images of one shard, decoded."""
        dtype, locations = self._data.recipe.dtype, self._data.locate(indices)
        locations[:, 0] = 0
        if self._data.verify:
            check_digests(self._data, indices, shard, locations)
        plain = OutputFormat(self._format.scale_and_bias, dtype, dtype)
        images = np.empty((len(indices), *plain.shape(*self._stored_size)), DTYPES[dtype])
        view = kernel.View(placing(whole(*self._stored_size).table(), *self._stored_size), self._stored_size, (images,))
        try:
            kernel.render(shard, self._data.locate_role(IMAGE, indices, locations), (view,), plain)
        except PacktoolError as error:
            raise cause_of(error, self._data, indices) from error.__cause__
        return images

    def _canvas_positions(self, placement: Placement) -> tuple[torch.Tensor, torch.Tensor]:
        """Each canvas's rows and columns as they were before its flip."""
        rows, columns = (torch.arange(side, device=placement.flip.device)[None] for side in self._size)
        return rows, torch.where(placement.flip != 0, self._size[1] - 1 - columns, columns)

    def _resized(self, images: torch.Tensor, p: Placement) -> torch.Tensor:
        """The kernel's two passes as matrix products. Rounding can move a value by a level from the kernel's."""
        rows, columns = self._canvas_positions(p)
        bicubic, (height, width) = self._interpolation == "bicubic", self._stored_size
        down = _weights(rows, p.box_top, p.box_height, self._size[0], height, bicubic)
        across = _weights(columns, p.box_left, p.box_width, self._size[1], width, bicubic)

        def blend(values: torch.Tensor, weights: torch.Tensor, equation: str) -> torch.Tensor:
            with torch.autocast(images.device.type, enabled=False):
                values = torch.einsum(equation, weights, values.float())
            if images.dtype == torch.uint8:
                return (values + 0.5).clamp_(0, 255).to(torch.uint8)
            scale, black = self._scale_and_bias
            return values.clamp(black, 255 * scale + black) if bicubic and self._format.clip else values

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
    scale = (length.float() / count)[:, :, None]
    within = torch.arange(inputs, device=start.device) - start[:, :, None]
    x = ((within.float() + 0.5 - (outputs.float()[:, :, None] + 0.5) * scale) / scale.clamp(min=1)).abs()
    if bicubic:
        weights = torch.where(x < 1, (1.5 * x - 2.5) * x * x + 1, (((x - 5) * x + 8) * x - 4) * -0.5 * (x < 2))
    else:
        weights = (1 - x).clamp(min=0)
    weights = weights * ((within >= 0) & (within < length[:, :, None]))
    return weights / weights.sum(dim=2, keepdim=True)
