"""Counts, and sizes in bytes, as people write them."""

import re

from packtool.errors import OptionError, whole_number


def parse_bytes(name: str, size: int | str) -> int:
    """A number of bytes, or text such as 256MB or 1.5GiB."""
    if not isinstance(size, str):
        return whole_number(name, size, 1)
    match = re.fullmatch(r"\s*(\d{1,30}(?:\.\d{0,30})?)\s*(?:([kmgt])(i?))?b?\s*", size.lower())
    if not match:
        raise OptionError(f"{name} must be a size such as 256MB or 2GiB, not {size[:40]!r}.")
    unit = (1024 if match[3] else 1000) ** ("kmgt".index(match[2]) + 1) if match[2] else 1
    return whole_number(name, int(float(match[1]) * unit), 1)


def format_bytes(count: float) -> str:
    for power, unit in ((12, "TB"), (9, "GB"), (6, "MB"), (3, "kB")):
        if count >= 10**power:
            return f"{count / 10**power:,.1f} {unit}"
    return f"{count:.0f} bytes"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun[-1] in 'sx' else 's'}"
