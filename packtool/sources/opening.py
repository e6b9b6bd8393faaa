"""From a kind and a path to the source's splits, and the account of what they leave out."""

import importlib

from packtool.errors import SourceError, printable, some
from packtool.sources import leftovers
from packtool.sources.account import Account
from packtool.sources.archives import opening as archives
from packtool.sources.base import Splits
from packtool.sources.counted import Counted
from packtool.sources.kinds import DATASET
from packtool.sources.names import training_first
from packtool.sources.options import SourceOptions
from packtool.sources.parts import Stream
from packtool.storage.place import Place


def open_splits(kind: str, place: Place, options: SourceOptions, keeps_streams: bool = False) -> tuple[Splits, Account]:
    """Training comes first, and a lone split is called "". Without `keeps_streams`, every sample has an index."""
    account = Account(place)
    readable = place if kind == DATASET else archives.readable(kind, place, options, account)
    found: Splits = importlib.import_module(f"packtool.sources.{kind}").splits(readable, options, account)
    if len(found) == 1:
        account.lone_split = next(iter(found)) or account.lone_split
        found = {"": next(iter(found.values()))}
    elif odd := [name for name in found if not name.strip(".") or "/" in name or "\\" in name or "\0" in name]:
        raise SourceError(f"{place} has a split called {printable(odd[0])!r}, which can't name a folder.")
    account.lone_split = account.lone_split if len(found) == 1 else ""
    found = {name: found[name] for name in sorted(found, key=training_first)}
    if len(found) > 1 and "splits" not in account.guesses:
        account.guess("splits", f"{some(list(found))}, by the names in the source")
    leftovers.count(account, list(found.values()), options)
    account.give_warnings()
    for name, source in found.items():
        if not isinstance(source, Stream):
            found[name] = archives.in_archive_order(source)
        elif not keeps_streams:
            found[name] = Counted(source, options.shuffle is not None)
    return found, account
