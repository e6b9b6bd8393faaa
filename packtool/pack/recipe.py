"""The record of what was done to a pack's pixels, and of what is left for the Reader to do."""

from dataclasses import dataclass
from typing import Literal

from packtool.pixels import statistics
from packtool.pixels.geometry import Placement, Size, center_offset, contained_size, short_side_size
from packtool.pixels.statistics import Statistics

# A recipe can name only these. Any other range is in the manifest's origin, and the recipe then says "0-255".
NAMED_RANGES = ("0-255", "0-1", "0-65535", "normalized")


@dataclass(frozen=True)
class Recipe:
    """`normalized` says that mean and std are applied already. They are None for input that came normalised by
    statistics that nobody stated."""

    channels: Literal[1, 3]
    dtype: Literal["uint8", "float16", "float32"]
    normalized: bool
    mean: tuple[float, ...] | None
    std: tuple[float, ...] | None
    input_range: Literal["0-255", "0-1", "0-65535", "normalized"]
    resize: int | None
    crop: int | None
    size: tuple[int, int] | None
    fit: Literal["stretch", "pad"]
    interpolation: Literal["bilinear", "bicubic"]
    exif: Literal["apply", "ignore"]
    background: tuple[int, int, int] | None
    store: Literal["raw", "jpeg"]
    quality: int | None
    default_crop: int | None

    @property
    def statistics(self) -> Statistics:
        if self.mean is None or self.std is None:
            return statistics.unit(self.channels)
        return Statistics(self.mean, self.std)

    @property
    def shard_dtype(self) -> str:
        return "uint8" if self.store == "jpeg" else self.dtype

    def place(self, height: int, width: int) -> tuple[Placement, Size]:
        """Where a decoded image lands, and the size that is stored."""
        placed = canvas = height, width
        if self.resize:
            placed = canvas = short_side_size(height, width, self.resize)
        if self.size:
            canvas = self.size
            placed = contained_size(height, width, canvas) if self.fit == "pad" else canvas
        if self.crop:
            canvas = self.crop, self.crop
        top, left = center_offset(placed[0], canvas[0]), center_offset(placed[1], canvas[1])
        return Placement(height, width, 0, 0, height, width, *placed, top, left), canvas
