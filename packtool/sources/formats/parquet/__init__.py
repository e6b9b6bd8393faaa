"""Parquet and Arrow files with a column of encoded images. It needs the `parquet` extra.

The image is plain bytes, or Hugging Face's struct of `bytes` and `path`. `ClassLabel` gives the classes, or else the
dataset's card does. Folders such as `label=cat` are columns. A sample's name is its `path`, or `FILE/ROW`. Memory holds
about three times one Parquet page or Arrow batch, which by pyarrow's default has about 1,000 images.
"""

# `files` reads their rows, `schema` what they declare, and `opening` makes splits of them.

from packtool.sources.formats.parquet.opening import FORMAT

__all__ = ["FORMAT"]
