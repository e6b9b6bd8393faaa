"""Which objects are crowds, which a detector would learn as single objects."""

import numpy as np

from packtool.arrays import Bools, Integers
from packtool.errors import OptionError
from packtool.pack import CROWD, FLAGS_MEAN
from packtool.pack.field_types import BOXES_FIELD
from packtool.read.data import Data
from packtool.read.joined_packs import JoinedPacks, packs_of


def may_have_crowds(data: Data) -> bool:
    return any(name in data.manifest.fields and data.column(name).values.any() for name in ("iscrowd", "flags"))


def crowd_field(data: Data, index: int) -> str | None:
    """The field that marks this sample's crowds, if one does. A Writer may have been given iscrowd."""
    if "iscrowd" in data.manifest.fields:
        return "iscrowd"
    pack = data.owner_of(index)[0] if isinstance(data, JoinedPacks) else data
    is_known = "flags" in data.manifest.fields and pack.manifest.origin.options.get(FLAGS_MEAN, CROWD) == CROWD
    return "flags" if is_known else None


def crowds_of(data: Data, indices: Integers) -> Bools:
    """For each stored object of these samples in turn."""
    counts = data.column(BOXES_FIELD).sample_shapes[indices, 0]
    are_crowds = np.zeros(counts.sum(), bool)
    owners = data.by_pack(indices) if isinstance(data, JoinedPacks) else [(data, np.ones(len(indices), bool), indices)]
    for _, are_its, _ in owners:
        if name := crowd_field(data, int(indices[are_its][0])):
            are_crowds[are_its.repeat(counts)] = data.column(name).take_rows(indices[are_its])[0] != 0
    return are_crowds


def check_flags_are_known(data: Data) -> None:
    for pack in packs_of(data) if "flags" in data.manifest.fields and "iscrowd" not in data.manifest.fields else ():
        if FLAGS_MEAN not in pack.manifest.origin.options and pack.column("flags").values.any():
            raise OptionError(
                f"{pack} does not say whether its flags mark crowds, which a detector should not be trained on, or "
                "objects that are only difficult or occluded. Pass crowds=False to leave them out, or crowds=True."
            )
