"""How a mask's values become class ids. 256 masks decide, or all of them to number colours.

`--mask-values` overrules the choice:

- `ids`: palette indices, gray levels and values of 16 or 32 bits are the ids, exactly. A palette of grays that are too
  close to tell apart gives its gray levels, and one that begins with white stops the run.
- `binary`: black is 0 and white is 1. Soft edges are cut at the middle.
- `colors`: colours have the ids of the class table. Without one, up to 100 are numbered in rising order of `#rrggbb`,
  and VOC's own colours have VOC's ids. That depends on which colours occur, so convert a second set with `--like`.
- A list has a value or a colour for each class in turn, as `0,128,255` or `'#000000,#ff0000'`. It is asked for where a
  few gray levels are far apart. `=` states an id, so `0=255,1=0,2=1,3=1` makes 0 unlabelled and merges two classes.

What is fully transparent counts as black, and a TIFF gives its stored values. `--ignore-index` changes no value, so for
PyTorch's -100 also pass a list such as `0,1,2,255=-100`. A 255 or 65535 that lies far above the other ids, and is not
the ignore index, stops the run.

A value that no class has makes a bad sample. So does a mask of more than black and white that JPEG or antialiasing has
blurred, unless `--snap-masks` gives each such pixel the nearest class. With three or more gray levels, an edge may then
go to a class that lies between. Blur among neighbouring ids can't be seen at all.
"""

import functools
from dataclasses import dataclass

import numpy as np

from packtool.arrays import Array
from packtool.errors import SampleError, some
from packtool.images import blur
from packtool.sources.formats.segmentation import known
from packtool.sources.formats.segmentation.mask_files import WHITE, Mask, gray_color

_FARTHEST_SNAP = 48  # for a value that fills an area. One that is farther from every class is a class of its own


def spelled(value: int, is_color: bool) -> str:
    return f"#{value:06x}" if is_color else str(value)


def listed(ids: dict[int, int], are_colors: bool) -> str:
    """The id of each value, as --mask-values takes it."""
    words = (spelled(value, are_colors) + ("" if id == at else f"={id}") for at, (value, id) in enumerate(ids.items()))
    return ",".join(words)


def is_blurred(mask: Mask) -> bool:
    if mask.is_jpeg and len(blur.values_in(mask.values)) > 2:
        return True
    return blur.is_blurred(mask.values, mask.are_colors)


@dataclass(frozen=True)
class MaskValues:
    """`rule` is ids, binary, cityscapes or a list. `table` names the file that a list came from."""

    rule: str
    ignore_index: int
    snaps: bool = False
    table: str = ""

    @property
    def is_of_colors(self) -> bool:
        return self.rule == "binary" or "#" in self.rule

    @functools.cached_property
    def ids(self) -> dict[int, int]:
        """By value, or by colour. Empty where the values are the ids."""
        if self.rule in ("ids", "binary"):
            return {0: 0, WHITE: 1} if self.rule == "binary" else {}
        if self.rule == "cityscapes":
            return known.cityscapes_train_ids(self.ignore_index)
        ids = {}
        for at, word in enumerate(self.rule.split(",")):
            value, _, id = word.partition("=")
            number = int(value[1:], 16) if value[0] == "#" else int(value)
            ids[gray_color(number) if self.is_of_colors and value[0] != "#" else number] = int(id) if id else at
        return ids

    def ids_of(self, mask: Mask) -> Array:
        """Raises SampleError."""
        if self.rule == "ids":
            return self._as_they_are(mask)
        is_of_colors = self.is_of_colors or mask.are_colors
        if self.rule == "binary" and mask.palette is None and 0 <= mask.values.min() <= mask.values.max() <= 1:
            return mask.values
        if self.rule == "binary" and self.snaps and mask.palette is None and blur.is_soft_black_and_white(mask.values):
            return (mask.values > 127).astype(np.uint8)
        values, ids = mask.as_colors() if is_of_colors else mask.values, self.ids
        if not self.is_of_colors:
            ids = ids if self.snaps or self.ignore_index in ids else ids | {self.ignore_index: self.ignore_index}
            ids = {gray_color(value): id for value, id in ids.items()} if is_of_colors else ids
        flat = values.ravel()
        starts = np.flatnonzero(np.append(True, flat[1:] != flat[:-1]))
        present, numbers = np.unique(flat[starts], return_inverse=True)
        if unlisted := [value for value in present.tolist() if value not in ids]:
            ids = ids | self._snapped(mask._replace(values=values, are_colors=is_of_colors), unlisted, ids)
        own = np.array([ids[value] for value in present.tolist()])
        own = own.astype(np.uint8 if 0 <= own.min() <= own.max() <= 255 else np.int32)
        return np.repeat(own[numbers], np.diff(starts, append=len(flat))).reshape(values.shape)

    def _as_they_are(self, mask: Mask) -> Array:
        if is_blurred(mask):
            raise SampleError(
                f"{_how_blurred(mask)}. Export it again as PNG, and resize it only by nearest neighbour. Or list the "
                "true values, such as --mask-values 0,128,255, and pass --snap-masks. If these are depth maps or "
                "pictures, use convert pairs with --role"
            )
        if mask.are_colors:
            raise SampleError(
                "its mask has colours, and not ids. Give a table of colours with --classes, or list them with "
                "--mask-values"
            )
        return mask.values

    def _snapped(self, mask: Mask, unlisted: list[int], ids: dict[int, int]) -> dict[int, int]:
        """The id of the nearest listed value, for each that is not listed."""
        if not self.snaps:
            raise SampleError(self._why_refused(mask, unlisted))
        own, others = np.array(unlisted, np.int64), np.array(list(ids), np.int64)
        points, targets = (blur.channels_of(each) if mask.are_colors else each[:, None] for each in (own, others))
        nearest, least = np.zeros(len(own), np.int64), np.full(len(own), np.inf)
        for at, target in enumerate(targets):
            distances = np.square(points - target, dtype=np.float64).sum(axis=1)
            nearest[distances < least], least = at, np.minimum(least, distances)
        far = own[np.abs(points - targets[nearest]).max(axis=1) > _FARTHEST_SNAP]
        if strangers := np.intersect1d(far, blur.solid_values(mask.values)).tolist():
            raise SampleError(self._lacking(mask, strangers))
        return dict(zip(unlisted, (ids[value] for value in others[nearest].tolist()), strict=True))

    def _why_refused(self, mask: Mask, unlisted: list[int]) -> str:
        if not is_blurred(mask) and np.isin(unlisted, blur.solid_values(mask.values)).any():
            return self._lacking(mask, unlisted)
        cause = _how_blurred(mask) if is_blurred(mask) else f"its mask has stray pixels of {_named(mask, unlisted)}"
        may_be_ids = self.rule == "binary" and not is_blurred(mask)
        remedy = "If the values are class ids, pass --mask-values ids" if may_be_ids else "Export it again as PNG"
        return f"{cause}. {remedy}, or pass --snap-masks to give such pixels the nearest class"

    def _lacking(self, mask: Mask, values: list[int]) -> str:
        if self.rule == "binary":
            return f"its mask has {_named(mask, values)}, beside black and white. Say what they are with --mask-values"
        if self.table:
            return f"its mask has {_named(mask, values)}, which {self.table} lacks. Add what is missing to that table"
        return f"its mask has {_named(mask, values)}, which no class has. List every class with --mask-values"


def _named(mask: Mask, values: list[int]) -> str:
    noun = ("the colour" if mask.are_colors else "the value") + ("s" if len(values) > 1 else "")
    return f"{noun} {some([spelled(value, mask.are_colors) for value in values])}"


def _how_blurred(mask: Mask) -> str:
    count, cause = len(blur.values_in(mask.values)), "JPEG" if mask.is_jpeg else "JPEG or antialiasing"
    return f"its mask is blurred by {cause}: it has {count:,} different values"
