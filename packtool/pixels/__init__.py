"""Pixels: decoding, geometry, normalisation, and the C kernel."""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
