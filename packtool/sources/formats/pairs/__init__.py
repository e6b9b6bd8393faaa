"""Several aligned images to a sample, as for super-resolution, restoration, depth and translation."""

from packtool.sources.format import Format
from packtool.sources.formats.pairs.opening import splits
from packtool.sources.formats.pairs.recognise import recognise

FORMAT = Format(recognise, splits)
