"""LMDB, as text recognition keeps it: the keys `num-samples`, `image-000000001`, `label-000000001` and so on.

The label is a transcription, so it becomes the field `text`. Several databases make splits by their folders' names. It
needs the `lmdb` extra, and a local disk.
"""

import bisect
import collections
import contextlib
import itertools
import posixpath
import re
import threading
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

from packtool.errors import SampleError, SourceError, printable, some
from packtool.extras import needs_extra
from packtool.sources.files.listing import paths_in
from packtool.sources.format import Format, Listing, Sign
from packtool.sources.options import SourceOptions
from packtool.sources.report import Report
from packtool.sources.splits import Indexed, Sample, Samples, Splits, check_record_size
from packtool.sources.vocabulary import REST, splits_of
from packtool.storage.place import Place

_DATA, _COUNT, _MAGIC = "data.mdb", b"num-samples", b"\xde\xc0\xef\xbe"
_opening = threading.Lock()
_open: "weakref.WeakValueDictionary[tuple[str, str], Any]" = weakref.WeakValueDictionary()  # LMDB allows it only once


class _Database:
    def __init__(self, file: Place, name: str, report: Report) -> None:
        if not file.is_on_disk:
            raise SourceError(f"{file} is an LMDB, which is read only from a disk. Download or unpack it.")
        if _MAGIC not in file.head(32):
            raise SourceError(f"{file} is not an LMDB database, or its download failed.")
        report.use(file)
        report.know(file.parent / "lock.mdb")
        self.file, self.name, self.stamp = file, name, file.stat()[1]
        self._environment: Any = None
        with self._reading() as transaction:
            stated, count = transaction.get(_COUNT), transaction.stat()["entries"]
            self.first = 0 if transaction.get(b"image-000000000") else 1
        if not stated or not stated.strip().isdigit() or int(stated) > count:
            raise SourceError(
                f"{file} has no sound key num-samples, so it is no set for text recognition. Read it in Python, and "
                "use "
                'packtool.convert("dataset", ...).'
            )
        self.count = int(stated)
        report.leave_out("other key(s) of the database", count=max(count - 2 * self.count - 1, 0))

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_environment": None}

    @contextlib.contextmanager
    def _reading(self) -> Iterator[Any]:
        with needs_extra("lmdb", "lmdb", "LMDB databases"):
            import lmdb
        try:
            with _opening:
                if (environment := self._environment or _open.get(key := (self.file.resolved(), self.stamp))) is None:
                    _open[key] = environment = lmdb.open(self.file.path, subdir=False, readonly=True, lock=False)
                self._environment = environment
                if self.file.size() < (environment.info()["last_pgno"] + 1) * environment.stat()["psize"]:
                    raise SourceError(f"{self.file} is cut off. Get it again.")  # reading it would be a bus error
            with environment.begin() as transaction:
                yield transaction
        except lmdb.Error as error:
            raise SourceError(f"{self.file} is damaged ({printable(error)}). Get it again.") from None

    def sample(self, at: int, limit_bytes: int) -> Sample:
        with self._reading() as transaction:
            image, text = (transaction.get(b"%s-%09d" % (kind, self.first + at)) for kind in (b"image", b"label"))
        if image is None or text is None:
            raise SampleError(f"it has no {'image' if image is None else 'label'}")
        check_record_size(len(image), limit_bytes)
        return Sample(image, {"text": text.decode("utf-8", "surrogateescape")})


class _Words(Samples):
    def __init__(self, databases: list[_Database], limit_bytes: int) -> None:
        self._databases, self._limit_bytes = databases, limit_bytes
        self._firsts = [0, *itertools.accumulate(each.count for each in databases)]
        self.count = self._firsts[-1]

    def _find(self, index: int) -> tuple[_Database, int]:
        at = bisect.bisect_right(self._firsts, index) - 1
        return self._databases[at], index - self._firsts[at]

    def load(self, index: int) -> Sample:
        database, at = self._find(index)
        return database.sample(at, self._limit_bytes)

    def name(self, index: int) -> str:
        database, at = self._find(index)
        return posixpath.join(database.name, str(database.first + at))

    def where(self, index: int) -> str:
        database, at = self._find(index)
        return f"{database.file}, image-{database.first + at:09d}"

    def stamps(self, indices: Iterable[int]) -> list[str]:
        return [each.stamp for each in self._databases]


def splits(place: Place, options: SourceOptions, report: Report) -> Splits:
    paths = [path for path in paths_in(place, options) if posixpath.basename(path) == _DATA] if place.is_dir() else [""]
    if not paths:
        raise SourceError(f"{place} holds no {_DATA}.")
    split_of, groups = splits_of(list(map(posixpath.dirname, paths)), loosely=True), collections.defaultdict(list)
    for path in paths:
        home = posixpath.dirname(path)
        groups[split_of[home] or (REST if any(split_of.values()) else "")].append(_Database(place / path, home, report))
    for split, databases in groups.items() if len(paths) > 1 else ():
        report.read_as("splits", f"{printable(split) or 'one'} from {some([each.name for each in databases])}")
    report.read_as("fields", "text, from each image's label")
    return {split: Indexed(_Words(databases, options.max_record_bytes)) for split, databases in groups.items()}


def _recognise(listing: Listing) -> Sign | None:
    return listing.container(re.compile(r"^data\.mdb$"))


FORMAT = Format(_recognise, splits)
