"""Names under which a conversion counts what is odd about its samples, and what it leaves out of them.

They are keys of a manifest's `counts`. In a name, "(s)" stands for a plural ending.
"""

import re

LEFT_OUT = "left out: "
LEFT_OUT_OF_SOURCE = "left out of the source: "  # of the whole source, so every split's pack has the same

ALPHA = "alpha"
GRAY = "gray"
SIXTEEN_BIT = "16-bit"
NOT_MOVED = "with a field that was not moved: "  # and then its name
NUMBER_AS_TEXT = "with a number kept as text: "  # and then its field
UNLABELLED = "unlabelled (-1)"
ROTATED = "EXIF rotation"
ROUNDED = "rounded to 8 bits"
OWN_RANGE = "8-bit, kept at 0-255"
GUESSED_UPRIGHT = "boxes assumed to fit the upright picture"
ODD_MASK_IDS = "with a mask value that is no class"
TURNED_LABELS = "with labels turned to fit"
NO_DATA = "with NaN or no-data values"
HOLES = "with NaN, infinity or no-data values, stored as holes"
LONE_TOP_DEPTH = "with depths of 65535, far beyond the others"
EXCESS = "cut to a whole multiple of the smallest image"
TURNED_TO_FIT = "with another EXIF rotation than its image"
CLIPPED = "with values outside the input range"
BAND_PAGES = "with pages as bands"
ROW_PAGES = "with a page for each row"
# Values that often stand for no data, in files that do not say so.
UNDECLARED_NO_DATA = {value: f"with {value} as the least value" for value in (-9999, -32767, -32768)}
MORE_PAGES = "with further pages"
ZERO_AND_ONE = "with no values but 0 and 1"
RESIZED_MASK = "with a mask that was resized"
TINY_BOXES = "box(es) under a pixel"
# A picture that is all in its alpha channel, by the background that shows it.
INK = {"white": "with dark ink in alpha", "black": "with light ink in alpha"}
WIDENED = "8-bit, scaled to the range of the others"
# By the bits that the brightest value needs. Cameras and scanners put their 10, 12 or 14 bits in a 16-bit file.
DARK = {bits: f"16-bit with values below {1 << bits}" for bits in (8, 10, 12, 14)}

LOST_PAGES = LEFT_OUT + "page(s) or frame(s) after a file's first"
LOST_OVERVIEWS = LEFT_OUT + "overview(s) or mask page(s) of a TIFF"
LOST_VALUES = LEFT_OUT + "value(s) under a key that the first records lack: "  # and then the key
LOST_BANDS = LEFT_OUT + "band(s) beside gray or RGB"
EMPTY_BOXES = LEFT_OUT + "box(es) with no area inside the image"
CROPPED_BOXES = LEFT_OUT + "box(es) outside the crop"


def darkness(brightest: float) -> list[str]:
    """The trait of a 16-bit image that uses at most a quarter of its range, or none."""
    return [name for bits, name in DARK.items() if brightest < 1 << bits][:1]


def in_role(trait: str, role: str) -> str:
    """Its name for one of a sample's images after the first."""
    return f"{trait} [{role}]"


def inflected(count: int, text: str) -> str:
    """Text in which "(s)" and "(es)" stand for plural endings. What follows a colon is users' text, and is kept."""
    kind, colon, names = text.partition(": ")
    return re.sub(r"\((e?s)\)", "" if count == 1 else r"\1", kind) + colon + names
