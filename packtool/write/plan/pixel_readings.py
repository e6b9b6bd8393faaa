"""Where a few samples show that the usual decoding would lose the picture, and there is one sensible other reading."""

from typing import Any

from packtool.images import traits
from packtool.sources.report import Report
from packtool.write.commit.checks import dark_bits
from packtool.write.options import Options
from packtool.write.plan.probe import Estimate


def options_for(tried: Estimate, options: Options, report: Report) -> dict[str, Any]:
    """The options that give that reading. The pack records them, so appends and repairs keep it."""
    counts, samples = tried.traits, tried.tried - tried.bad
    if options.is_literal or options.like:
        return {}
    if (
        (bits := dark_bits(counts, samples))
        and 2 * counts.get(traits.SIXTEEN_BIT, samples) > samples
        and not (options.dtype or options.background)
        and options.store in (None, "raw")
    ):
        report.read_as("pixels", f"{bits} bits in 16, which are kept whole")
        are_stated = options.mean is not None or options.normalize in ("imagenet", "unit")
        return {"dtype": "uint16", **({"input_range": f"0-{(1 << bits) - 1}"} if are_stated else {})}
    if counts[ink := max(traits.INK.values(), key=counts.__getitem__)] and not options.keeps_bands:
        colour, level = ("white", 255) if ink == traits.INK["white"] else ("black", 0)
        report.read_as("pixels", f"the picture is in the alpha channel, so it is drawn on {colour}")
        return {"background": (level,) * 3}
    if 2 * counts[traits.ZERO_AND_ONE] > samples:
        report.read_as("pixels", "the values are 0 and 1, so 1 is white")
        return {"input_range": "0-1"}
    if len(values := [value for value, name in traits.UNDECLARED_NO_DATA.items() if counts[name]]) == 1:
        report.note(
            f"The value {values[0]} is taken for no data, so it is missing. If it is a measurement, pass --nodata none."
        )
        return {"nodata": str(values[0])}
    return {}
