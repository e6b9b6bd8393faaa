"""Pixels: decoding, geometry, normalisation, the C kernel and its NumPy twin."""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
