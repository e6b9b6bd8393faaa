"""These fields can be read from any pack. If a pack stores a field of the same name, that is given instead.

- `index` is the sample's position in the whole pack.
- `size` is the stored height and width, and `original_size` those in the source.
- `crop_top_left`, from a Reader, is the crop's corner in the stored image as it was resized and flipped.
- `pixel_mask`, with `pad_to_multiple`, is bool N x H x W: true on the image and false on its padding, which is 0 after
  normalising. Masks are padded too.
"""

from collections.abc import Callable

import numpy as np

from packtool.arrays import Integers
from packtool.pack.pack import Pack
from packtool.pack.usual_fields import ORIGINAL_SIZE
from packtool.read.joined_packs import JoinedPacks, packs_of

PIXEL_MASK, CROP_TOP_LEFT = "pixel_mask", "crop_top_left"  # these two come of a Reader's steps


def _sizes(data: Pack | JoinedPacks, indices: Integers) -> Integers:
    return data.sizes[indices].astype(np.int64)


def _original_sizes(data: Pack | JoinedPacks, indices: Integers) -> Integers:
    sizes = _sizes(data, indices)
    for pack, are_its, own in data.by_pack(indices) if isinstance(data, JoinedPacks) else ():
        if ORIGINAL_SIZE in pack.manifest.fields:
            sizes[are_its] = pack.column(ORIGINAL_SIZE).take(own)
    return sizes


BUILT_IN: dict[str, Callable[[Pack | JoinedPacks, Integers], Integers]] = {
    "index": lambda data, indices: indices.copy(),
    "size": _sizes,
    ORIGINAL_SIZE: _original_sizes,
}


def without_original_sizes(data: Pack | JoinedPacks) -> Pack | None:
    """A pack whose images were resized, and that does not record from what."""
    for pack in packs_of(data):
        field, recipe = pack.manifest.fields.get(ORIGINAL_SIZE), pack.recipe
        if field.shape != (2,) if field else recipe.changes_sizes:
            return pack
    return None
