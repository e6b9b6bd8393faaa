"""`packtool inspect --buckets`: the shapes that a Reader with buckets gives, and what it crops away."""

import re
from typing import Any

import numpy as np

from packtool.amounts import counted
from packtool.errors import OptionError
from packtool.pack import description
from packtool.pack.pack import Pack
from packtool.read.buckets import Buckets


def buckets_of(area: str, step: int | None) -> Buckets:
    if not (found := re.fullmatch(r"(\d{1,12})(?:\s*[x*]\s*(\d{1,12}))?", area.strip().lower())):
        raise OptionError(f"--buckets must be a count of pixels, such as 262144 or 512x512, not {area!r}.")
    pixels, step = int(found[1]) * int(found[2] or 1), step or Buckets.step
    if not found[2] and 0 < pixels < 4 * step * step:
        raise OptionError(
            f"--buckets counts pixels, and {pixels:,} leaves no choice of shapes with --bucket-step {step}. For images "
            f"of about that side, pass --buckets {pixels}x{pixels}."
        )
    return Buckets(pixels, step)


def facts(pack: Pack, buckets: Buckets) -> list[dict[str, Any]]:
    """Of those that have a sample, from the widest to the tallest. `cropped` is a mean over its samples."""
    shapes, numbers = buckets.assigned(pack.sizes)
    scales = shapes[numbers] / pack.sizes
    cropped = np.bincount(numbers, 1 - scales.min(axis=1) / scales.max(axis=1))
    return [
        {"height": height, "width": width, "samples": count, "cropped": float(total / count)}
        for (height, width), count, total in zip(shapes.tolist(), np.bincount(numbers).tolist(), cropped, strict=False)
        if count
    ]


def rows(found: list[dict[str, Any]]) -> description.Rows:
    mean = np.average([each["cropped"] for each in found], weights=[each["samples"] for each in found])
    lines = (
        f"{each['height']} x {each['width']}: {counted(each['samples'], 'sample')}, {each['cropped']:.1%} cropped"
        for each in found
    )
    total = f"{counted(len(found), 'shape')} (height x width), with {mean:.1%} of the pixels cropped away"
    return [("buckets", total), *(("", line) for line in lines)]
