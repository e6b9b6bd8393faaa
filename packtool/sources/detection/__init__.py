"""Detection sets. Each layout is one file here; `recognise` finds which one a folder has, and `joining` its images."""

from packtool.sources.detection.joining import splits

__all__ = ["splits"]
