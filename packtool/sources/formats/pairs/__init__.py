"""Several aligned images to a sample, as for super-resolution, restoration, depth and translation."""

from packtool.sources.format import Format
from packtool.sources.formats.pairs import opening, recognise

FORMAT = Format(recognise.recognise, opening.splits)
