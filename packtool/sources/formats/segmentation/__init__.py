"""Images with a mask of class ids for each."""

from packtool.sources.formats.segmentation.opening import FORMAT

__all__ = ["FORMAT"]
