"""Depth maps in files that are no images: NumPy's .npy, and PFM."""

import io
import re

import numpy as np

from packtool.arrays import Array
from packtool.errors import SampleError, printable
from packtool.sources.files.npy_header import read_header

_PFM_HEADER = re.compile(rb"P([fF])\s+(\d{1,9})\s+(\d{1,9})\s+(-?)[\d.eE+-]{1,40}\r?\s")


def image_in(data: bytes) -> bytes | Array:
    """H x W x C values for one of those two. Any other file stays as it is."""
    if data.startswith(b"\x93NUMPY"):
        return _from_npy(data)
    return _from_pfm(header, data) if (header := _PFM_HEADER.match(data)) else data


def _from_npy(data: bytes) -> Array:
    try:
        header = read_header(io.BytesIO(data))
    except ValueError as error:
        raise SampleError(f"its .npy header is damaged ({printable(error)})") from None
    if header.dtype.kind not in "iuf":
        raise SampleError(f"its .npy file holds {printable(header.dtype)}, and not numbers")
    _check_length(data, header.end)
    return as_an_image(np.load(io.BytesIO(data), allow_pickle=False))


def as_an_image(values: Array) -> Array:
    """From H x W, 1 x H x W or H x W x C."""
    values = values[0] if values.ndim == 3 and len(values) == 1 < values.shape[2] else values
    if values.ndim not in (2, 3) or not values.size:
        raise SampleError(f"it has an array of the shape {values.shape}, which is no image")
    return np.atleast_3d(values.astype(values.dtype.newbyteorder("="), copy=False))


def _from_pfm(header: re.Match[bytes], data: bytes) -> Array:
    """Its rows go from the bottom to the top, and the sign of its scale is the byte order."""
    height, width, channels = int(header[3]), int(header[2]), 3 if header[1] == b"F" else 1
    _check_length(data, header.end() + 4 * height * width * channels)
    values = np.frombuffer(data, "<f4" if header[4] else ">f4", height * width * channels, header.end())
    if not values.size:
        raise SampleError("its PFM file has no pixels")
    return values.reshape(height, width, channels)[::-1].astype(np.float32)


def _check_length(data: bytes, wanted: int) -> None:
    if len(data) < wanted:
        raise SampleError(f"its file is cut off: it has {len(data):,} of {wanted:,} bytes")
