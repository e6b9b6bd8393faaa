"""What a step's translation depends on, beside its own arguments."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from packtool.pack import Role
from packtool.pack.field_types import FieldType

if TYPE_CHECKING:
    from packtool.augment.conversions import Conversions


class Fields(NamedTuple):
    """Those that are read."""

    names: tuple[str, ...] = ()  # but for the roles below
    following: Mapping[str, FieldType] = {}  # that belong to the image's pixels or objects, with the boxes if any does
    mask_fills: tuple[int, ...] = ()  # what its masks are padded with
    roles: Mapping[str, Role] = {}  # of the images beside the first

    def have(self, *targets: str) -> bool:
        return any(kind.target in targets for kind in self.following.values())

    @property
    def have_whole_masks(self) -> bool:
        """Arrays that NumPy moves, where the kernel draws other masks from their runs."""
        return any(kind.target in ("mask", "masks") and not kind.is_encoded for kind in self.following.values())


class Surroundings(NamedTuple):
    before: "Conversions"
    fields: Fields
    has_bytes: bool  # the images are gray or RGB of 8 bits, which is what most ops need
