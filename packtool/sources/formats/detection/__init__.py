"""Detection sets. Each layout is one file here, or for YOLO one folder. `opening` finds the labels and makes splits."""

from packtool.sources.formats.detection.opening import FORMAT

__all__ = ["FORMAT"]
