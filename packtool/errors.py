"""packtool's errors and warnings, and the wording that they share."""

import numbers
import sys
import warnings
from collections.abc import Collection, Sequence

REPAIR = "Convert again with --repair."
_PASSED_OVER = {
    "packtool", "contextlib", "functools", "weakref", "torch", "torchdata", "tqdm", "accelerate", "transformers",
    "keras", "lightning", "lightning_fabric", "pytorch_lightning",
}  # fmt: skip


class PacktoolError(Exception):
    """The base of every error about data, packs or options."""


class OptionError(PacktoolError, ValueError):
    """A wrong call. The command line exits with status 2."""


class SourceError(PacktoolError):
    """A source that can't be converted, whatever --on-error says."""


class SampleError(SourceError):
    """One sample that can't be read. --on-error skip goes past it."""


class BadImage(PacktoolError):
    """Why some bytes are no usable image. The caller adds whose they are."""


class DamagedSampleError(PacktoolError):
    """From the kernel. Its arguments are the sample's row in the task, and the cause."""


class PackError(PacktoolError):
    """A pack that is missing, unfinished or damaged."""


class NewerFormatError(PackError):
    """A pack that a later packtool wrote. It is not damaged, so nothing may repair it."""


class StorageError(PacktoolError):
    """A file or object that can't be read or written."""


class PacktoolWarning(UserWarning):
    """Something that works, but costs more than it need: a padded crop, a cache that is too small, a slow server."""


def warn(message: str) -> None:
    """Warn from the first line outside packtool and the libraries that stand between, so that users see their own."""
    frame, level = sys._getframe(), 1
    while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] in _PASSED_OVER:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, PacktoolWarning, stacklevel=level)


def printable(text: object) -> str:
    """Users' text with control characters and undecodable bytes spelled out, so that a terminal only shows it."""
    return str(text) if str(text).isprintable() else "".join(map(_spell, str(text)))


def _spell(character: str) -> str:
    if "\udc80" <= character <= "\udcff":
        return f"\\x{ord(character) - 0xDC00:02x}"
    # Joiners and wide spaces are ordinary in Persian, Indic and Japanese names, and in emoji.
    is_ordinary = character.isprintable() or character in "\u200c\u200d\xa0\u202f\u3000"
    return character if is_ordinary else ascii(character)[1:-1]


def some(names: Sequence[object], most: int = 5) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(printable, names[:most])) + more


def whole_number(name: str, value: object, lowest: int, highest: int | None = None) -> int:
    """Check an integer option."""
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        number = int(value)
        if number >= lowest and (highest is None or number <= highest):
            return number
    span = f"of {lowest:,} or more" if highest is None else f"from {lowest:,} to {highest:,}"
    is_endless = isinstance(value, int) and abs(value) > 10**40  # Python refuses to print the longest ones
    raise OptionError(f"{name} must be a whole number {span}, not {'one so long' if is_endless else repr(value)}.")


def one_of(name: str, value: object, choices: Collection[str]) -> str:
    """Check an option that names a choice."""
    if not isinstance(value, str) or value not in choices:
        raise OptionError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
    return value
