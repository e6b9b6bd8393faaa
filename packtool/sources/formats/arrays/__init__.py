"""Images as arrays, in NumPy's or MATLAB's files or as the lines of a CSV. `opening` makes splits of them."""

from packtool.sources.formats.arrays.opening import FORMAT

__all__ = ["FORMAT"]
