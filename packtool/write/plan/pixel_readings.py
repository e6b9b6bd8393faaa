"""Where a few samples show that the usual decoding would lose the picture, and there is one sensible other reading."""

import collections
from typing import Any

from packtool.errors import printable
from packtool.images import traits
from packtool.pack import IMAGE
from packtool.pack.roles import counts_of
from packtool.sources.report import Report
from packtool.write.commit.checks import dark_bits
from packtool.write.options import Options
from packtool.write.plan.choices import Choices
from packtool.write.plan.probe import Estimate


def settle(tried: Estimate, choices: Choices, report: Report) -> bool:
    """Takes the options that give that reading, if there is one. The pack records them for appends and repairs."""
    has_changed = False
    for name, own in (choices.roles or {IMAGE: choices}).items():
        counts = collections.Counter(counts_of(tried.traits, name, choices.roles.keys() - {IMAGE}))
        prefix = f"{printable(name)}: " if choices.roles else ""
        own.settle(reading := _options_for(counts, tried.tried - tried.bad, own.options, report, prefix))
        has_changed |= bool(reading)
    return has_changed


def _options_for(
    counts: collections.Counter[str], samples: int, options: Options, report: Report, prefix: str
) -> dict[str, Any]:
    if options.is_literal or options.like:
        return {}
    if (
        (bits := dark_bits(counts, samples))
        and 2 * counts.get(traits.SIXTEEN_BIT, samples) > samples
        and not (options.dtype or options.background)
        and options.store in (None, "raw")
    ):
        report.read_as("pixels", f"{prefix}{bits} bits in 16, which are kept whole")
        are_stated = options.mean is not None or options.normalize in ("imagenet", "unit")
        return {"dtype": "uint16", **({"input_range": f"0-{(1 << bits) - 1}"} if are_stated else {})}
    if counts[ink := max(traits.INK.values(), key=counts.__getitem__)] and not options.keeps_bands:
        colour, level = ("white", 255) if ink == traits.INK["white"] else ("black", 0)
        report.read_as("pixels", f"{prefix}the picture is in the alpha channel, so it is drawn on {colour}")
        return {"background": (level,) * 3}
    if 2 * counts[traits.ZERO_AND_ONE] > samples:
        report.read_as("pixels", f"{prefix}the values are 0 and 1, so 1 is white")
        return {"input_range": "0-1"}
    if len(values := [value for value, name in traits.UNDECLARED_NO_DATA.items() if counts[name]]) == 1:
        report.note(
            f"{prefix}The value {values[0]} is taken for no data, so it is missing. If it is a measurement, pass "
            "--nodata none."
        )
        return {"nodata": str(values[0])}
    return {}
