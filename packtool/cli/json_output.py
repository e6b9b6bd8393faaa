"""Prints JSON as json.dumps(value, indent=1) would, without ever holding a long list or its text."""

import json
import sys
from collections.abc import Iterator
from typing import Any

from packtool.audit.duplicates import LazyList


def print_json(value: Any) -> None:
    sys.stdout.writelines(_pieces(value, "\n"))
    print()


def _pieces(value: Any, newline: str) -> Iterator[str]:
    if isinstance(value, dict) and any(isinstance(each, dict | LazyList) for each in value.values()):
        yield from _members("{}", ((json.dumps(key) + ": ", each) for key, each in value.items()), newline)
    elif isinstance(value, LazyList):
        yield from _members("[]", (("", each) for each in value), newline) if value else ["[]"]
    else:
        yield json.dumps(value, indent=1).replace("\n", newline)


def _members(brackets: str, members: Iterator[tuple[str, Any]], newline: str) -> Iterator[str]:
    for at, (key, value) in enumerate(members):
        yield f"{',' if at else brackets[0]}{newline} {key}"
        yield from _pieces(value, newline + " ")
    yield newline + brackets[1]
