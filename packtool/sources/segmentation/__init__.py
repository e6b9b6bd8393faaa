"""Images with a mask of class ids for each."""

from packtool.sources.account import Account
from packtool.sources.base import Splits
from packtool.sources.options import SourceOptions
from packtool.storage.place import Place


def splits(place: Place, options: SourceOptions, account: Account) -> Splits:
    from packtool.sources.segmentation.opening import open_set  # late, since a Writer needs only the masks' modules

    return open_set(place, options, account)
