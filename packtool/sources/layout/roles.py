"""What each of a sample's several images is called, from the words for its side of the pair."""

import re
from collections.abc import Collection, Mapping, Sequence

from packtool.errors import OptionError, printable, some
from packtool.pack import IMAGE
from packtool.sources import vocabulary
from packtool.sources.report import Report
from packtool.sources.vocabulary import DEPTH, INPUT, PLAIN, TARGET

UNNAMED = ""  # the side of a file or a column whose name says nothing


def roles_of_sides(sides: Collection[str]) -> dict[str, str]:
    """The side that each of image, target and depth is taken from. It is empty unless there are two of them."""
    spare = [side for side in (PLAIN, UNNAMED) if side in sides][:1]
    found = {IMAGE: INPUT} if INPUT in sides else {IMAGE: spare[0]} if spare else {}
    found |= {side: side for side in (TARGET, DEPTH) if side in sides}
    if list(found.values()) == [INPUT] and spare:
        found[TARGET] = spare[0]
    if list(found) == [TARGET, DEPTH]:
        found = {IMAGE: TARGET, DEPTH: DEPTH}
    return found if IMAGE in found and len(found) > 1 else {}


def further_name(text: str, taken: Collection[str]) -> str:
    """For a role that keeps the name of its own folder, suffix or column."""
    name = "_".join(re.findall(r"[a-z\d]+", text.lower()))[:48] or "other"
    while name in taken or not vocabulary.is_a_role_name(name):
        name = f"source_{name}"
    return name


def depth_among(roles: Mapping[str, str]) -> list[str]:
    """By the roles' own names, or by those of the innermost folder, the pattern or the column that they are in."""
    return [
        name
        for name, where in roles.items()
        if re.search("depth|disparity", name.lower())
        or vocabulary.side_of(where.rstrip("/*").rpartition("/")[2]) == DEPTH
    ]


def role_flags(roles: Mapping[str, Sequence[str]]) -> list[str]:
    return [word for name, places in roles.items() for where in places for word in ("--role", f"{name}={where}")]


def either_way(one: str, other: str, more: Sequence[str] = ()) -> dict[str, list[str]]:
    """The choices for two folders, patterns or columns whose names don't say which is the input."""
    further = {further_name(each, (TARGET,)): [each] for each in more}
    return {
        f"For pairs that lead from {printable(first)} to {printable(second)}": role_flags(
            {IMAGE: [first], TARGET: [second], **further}
        )
        for first, second in ((one, other), (other, one))
    }


def roles_of_columns(names: Mapping[str, str]) -> dict[str, str]:
    """The column of each role, or none if their names don't tell. `names` has what speaks for each column."""
    sides = {column: vocabulary.side_of(name) for column, name in names.items()}
    found = {}
    for role, side in roles_of_sides({*sides.values()}).items():
        own = [column for column in sides if sides[column] == side]
        bare = [column for column in own if len(vocabulary.words_of(names[column])) == 1]
        if len(own) > 1 and len(bare) != 1:
            return {}
        found[role] = (bare or own)[0]
    for column in [column for column in sides if found and column not in found.values()]:
        found[further_name(names[column], found)] = column
    return found


def stated_columns(columns: Collection[str], where: object, report: Report) -> dict[str, str]:
    """The column of each role that --role names."""
    for name, places in report.options.stated_roles.items():
        if len(places) > 1 or places[0] not in columns:
            raise OptionError(
                f"--role {name} must name one column, not {some(places)}. {where} has {some(list(columns), 20)}."
            )
    return {name: places[0] for name, places in report.options.stated_roles.items()}


def tell_of_roles(roles: Mapping[str, str], report: Report) -> None:
    report.read_as("layout", "pairs: " + ", ".join(f"{name} in {printable(where)}" for name, where in roles.items()))
