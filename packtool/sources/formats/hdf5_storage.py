"""Where an HDF5 dataset's values really lie. For whatever it can't find, HDF5 gives the fill value and no error."""

import contextlib
import math
import os
from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np

from packtool.errors import SourceError, printable, some
from packtool.sources.report import Report
from packtool.storage.place import Place

_MOST_NESTING = 8


def load_plugins() -> None:
    """Importing hdf5plugin registers Blosc, Zstandard, LZ4 and other filters."""
    with contextlib.suppress(ImportError):
        import hdf5plugin  # noqa: F401


def linked_datasets(place: Place, file: Any, report: Report) -> dict[str, Any]:
    """Those that the file's top links to in other files, where it has none of its own."""
    found = {}
    for key in file:
        if isinstance(link := file.get(key, getlink=True), h5py.ExternalLink):
            if file.get(key) is None:
                report.lacks(f"In {place}, {printable(key)} links to {printable(link.filename)}, which is missing.")
            elif isinstance(file[key], h5py.Dataset):
                found[key] = file[key]
    return found


def check(place: Place, dataset: Any, report: Report, depth: int = 0) -> Iterator[str]:
    """Raises unless every value can be read. Yields a stamp for each other file that holds some of them."""
    where = f"{place}: {printable(dataset.name.strip('/'))}"
    _check_filters(where, dataset)
    home = Place(dataset.file.filename) if place.is_on_disk else place
    others = [home] if home.resolved() != place.resolved() else []
    external = [(Place(name), offset, size) for name, offset, size in dataset.external or () if os.path.isfile(name)]
    others += [file for file, _, _ in external]
    stored_bytes = sum(min(size, max(file.size() - offset, 0)) for file, offset, size in external)
    if external and stored_bytes < dataset.nbytes:
        raise SourceError(f"{where} lies in {some([file for file, _, _ in external])}, and that is cut off.")
    for other in others:
        report.use(other)
        yield other.stat()[1]
    if dataset.is_virtual:
        yield from _check_virtual(where, home, dataset, report, depth)
    elif dataset.chunks and dataset.ndim > 2:
        expected = math.prod(-(-side // chunk) for side, chunk in zip(dataset.shape, dataset.chunks, strict=True))
        if unwritten := expected - dataset.id.get_num_chunks():
            report.doubt(
                f"{where}: {unwritten:,} of its {expected:,} chunks were never written, so those pixels are blank."
            )


def _check_filters(where: str, dataset: Any) -> None:
    properties = dataset.id.get_create_plist()
    for code, _, _, name in map(properties.get_filter, range(properties.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            load_plugins()
        if not h5py.h5z.filter_avail(code):
            name = printable(name.decode(errors="replace").split(";")[0])
            raise SourceError(
                f"{where} is compressed with the filter {code}{f' ({name})' if name else ''}, which needs a plugin. "
                "Install packtool's hdf5plugin extra, or name the plugin's folder in HDF5_PLUGIN_PATH."
            )


def _check_virtual(where: str, place: Place, dataset: Any, report: Report, depth: int) -> Iterator[str]:
    if depth > _MOST_NESTING:
        raise SourceError(f"{where} is a virtual dataset whose parts lead back to itself.")
    is_mapped, parts = np.zeros(len(dataset), bool), dict[tuple[str, str], int]()
    for mapping in _mappings(dataset):
        name, key, rows, rows_needed = mapping
        for span in rows:
            is_mapped[span] = True
        parts[name, key] = max(parts.get((name, key), 0), rows_needed)
    for (name, key), rows_needed in parts.items():
        if "%b" in name + key:  # a pattern: the dataset ends where its files do
            continue
        backing = place if name == "." else _backing_file(where, place, name)
        report.use(backing)
        yield backing.stat()[1]
        with contextlib.ExitStack() as stack:
            try:
                file = (
                    dataset.file
                    if name == "."
                    else stack.enter_context(h5py.File(backing.path, "r", locking="best-effort"))
                )
            except OSError as error:
                raise SourceError(
                    f"{where} is a virtual dataset, and {backing} can't be read: {printable(error)}."
                ) from None
            part = file.get(key)
            if not isinstance(part, h5py.Dataset) or (part.shape or (1,))[0] < rows_needed:
                raise SourceError(
                    f"{where} is a virtual dataset, and {backing} lacks all or some of its {printable(key)}."
                )
            yield from check(backing, part, report, depth + 1)
    if not is_mapped.all():
        raise SourceError(
            f"{where} is a virtual dataset, and nothing is mapped to its row {int(is_mapped.argmin()):,}."
        )


def _mappings(dataset: Any) -> Iterator[tuple[str, str, list[slice], int]]:
    """Each part's file and key, the rows that it fills, and how many rows of its own that takes."""
    properties = dataset.id.get_create_plist()
    for at in range(properties.get_virtual_count()):
        rows, rows_needed = [slice(None)], 0
        with contextlib.suppress(RuntimeError, ValueError, TypeError):  # an unlimited selection has no bounds
            if (space := properties.get_virtual_vspace(at)).get_select_type() == h5py.h5s.SEL_HYPERSLABS:
                space.get_select_bounds()
                rows = [slice(int(low[0]), int(high[0]) + 1) for low, high in space.get_select_hyper_blocklist()]
            if (part := properties.get_virtual_srcspace(at)).get_select_type() == h5py.h5s.SEL_HYPERSLABS:
                rows_needed = part.get_select_bounds()[1][0] + 1
        yield properties.get_virtual_filename(at), properties.get_virtual_dsetname(at), rows, rows_needed


def _backing_file(where: str, place: Place, name: str) -> Place:
    """It is looked for where HDF5 looks."""
    if not place.is_on_disk:
        raise SourceError(
            f"{where} is a virtual dataset, which HDF5 reads only from a disk. Download it with its parts."
        )
    home = place.absolute().parent.path
    prefixes = [
        each.replace("${ORIGIN}", home) for each in os.environ.get("HDF5_VDS_PREFIX", "").split(os.pathsep) if each
    ]
    relative = os.path.basename(name) if os.path.isabs(name) else name
    folders = [*prefixes, home, os.curdir, os.path.dirname(place.resolved())]
    paths = [*([name] if os.path.isabs(name) else []), *(os.path.join(folder, relative) for folder in folders)]
    if (found := next(filter(os.path.isfile, paths), None)) is None:
        raise SourceError(
            f"{where} is a virtual dataset, and its backing file {printable(name)} is missing. Put that beside it."
        )
    return Place(found)
