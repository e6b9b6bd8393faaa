"""One array in NumPy's .npy or MATLAB's .mat format. Nothing is ever unpickled."""

import abc
import functools
import io
import math
import threading
from collections.abc import Callable
from typing import IO, Any, TypeVar

import numpy as np

from packtool.arrays import Array
from packtool.errors import PacktoolError, SourceError, printable
from packtool.extras import needs_extra
from packtool.images.decode import describe
from packtool.sources.buffers.blocks import Ranges
from packtool.sources.files.npy_header import read_header
from packtool.storage.place import Place

T = TypeVar("T")
_HEADER_BYTES = 1 << 16
_MATLAB_TYPES = {"double": "float64", "single": "float32", "logical": "bool"}


class StoredArray(abc.ABC):
    """Its shape and dtype are known without reading it. `array[()]` reads all of it, as in h5py."""

    shape: tuple[int, ...]
    dtype: Any
    is_matlab = False
    has_rows = False  # they can be read one at a time

    def __init__(self, place: Place) -> None:
        self.place, self.stamp = place, place.stat()[1]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return int(math.prod(self.shape) * self.dtype.itemsize)

    def __len__(self) -> int:
        return self.shape[0] if self.shape else 0

    @abc.abstractmethod
    def __getitem__(self, at: Any) -> Array:
        """Everything for (), or one row by its number."""


class Npy(StoredArray):
    def __init__(self, place: Place, shuffled: bool) -> None:
        super().__init__(place)
        start = place.head(_HEADER_BYTES)
        try:
            self._header = read_header(io.BytesIO(start))
        except ValueError:
            raise SourceError(f"{place} is not a .npy file: it is {describe(start)}.") from None
        self.shape, self.dtype, self.has_rows = self._header.shape, self._header.dtype, not self._header.is_fortran
        self._file = Ranges(place, shuffled)
        if not self.dtype.hasobject and self._file.size != self._header.end:
            state = "is cut off" if self._file.size < self._header.end else "holds more than one array, or is damaged"
            raise SourceError(
                f"{place} {state}: values of the shape {self.shape} end at byte {self._header.end:,}, and it has "
                f"{self._file.size:,}."
            )

    def __getitem__(self, at: Any) -> Array:
        if self.dtype.hasobject:
            raise SourceError(f"{self.place} holds pickled objects, which are never loaded. Save it as plain numbers.")
        shape = self.shape if at == () else self.shape[1:]
        size = math.prod(shape) * self.dtype.itemsize
        data = self._file.read(self._header.start + (0 if at == () else at * size), size)
        if len(data) != size:
            raise SourceError(f"{self.place} changed while it was being read.")
        return np.frombuffer(data, self.dtype).reshape(shape, order="C" if self.has_rows else "F")


def _by_scipy(place: Place, read: Callable[[Any, IO[bytes]], T]) -> T:
    with needs_extra("mat", "scipy", "MATLAB files"):
        import scipy.io
    start = place.head(200)
    if start.startswith(b"MATLAB 7.3"):
        raise SourceError(f"{place} is of MATLAB 7.3, which is HDF5. Use packtool convert hdf5.")
    if not start.startswith(b"MATLAB"):
        raise SourceError(f"{place} is not a MATLAB file: it is {describe(start)}.")
    try:
        with place.open() as file:
            return read(scipy.io, file)
    except (PacktoolError, MemoryError):
        raise
    except Exception as error:  # SciPy raises a dozen kinds on damaged files
        if isinstance(error, OSError) and error.errno:  # the system's, and not the file's
            raise place.fault(error) from None
        raise SourceError(
            f"{place} is cut off or damaged, or holds MATLAB objects such as tables ({printable(error)}). Get it "
            "again, or save it as plain arrays."
        ) from None


class MatVariable(StoredArray):
    is_matlab = True

    def __init__(self, place: Place, name: str, shape: tuple[int, ...], kind: str) -> None:
        super().__init__(place)
        self._name, self.shape = name, shape
        is_numeric = kind in _MATLAB_TYPES or kind.startswith(("int", "uint"))
        self.dtype = np.dtype(_MATLAB_TYPES.get(kind, kind) if is_numeric else "U1" if kind == "char" else object)

    def __getitem__(self, at: Any) -> Array:
        values = _by_scipy(self.place, lambda io, file: io.loadmat(file, variable_names=[self._name])[self._name])
        if not isinstance(values, np.ndarray) or values.dtype.kind not in "biufU":
            raise SourceError(f"{self.place}: {printable(self._name)} is not an array of real numbers or of text.")
        found: Array = np.char.strip(values) if values.dtype.kind == "U" else values
        return np.asarray(found[at])


def mat_variables(place: Place) -> dict[str, StoredArray]:
    listed = _by_scipy(place, lambda io, file: io.whosmat(file))
    return {name: MatVariable(place, name, shape, kind) for name, shape, kind in listed}


class Whole:
    """An array that is read whole at its first use. A pickled copy reads it again."""

    def __init__(self, stored: StoredArray) -> None:
        self._stored, self._lock = stored, threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Whole, (self._stored,)

    @functools.cached_property
    def _values(self) -> Array:
        return self._stored[()]

    def take(self, index: int, axis: int) -> Array:
        with self._lock:
            values = self._values
        found: Array = np.moveaxis(values, axis, 0)[index]
        return found
