"""Parquet and Arrow files with a column of encoded images, as Hugging Face's datasets writes them.

`files` reads their rows, `schema` what they declare, and `opening` makes splits of them.
"""

from packtool.sources.formats.parquet.opening import FORMAT

__all__ = ["FORMAT"]
