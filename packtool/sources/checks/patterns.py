"""The --ignore flags that a message offers."""

import glob
import posixpath
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from packtool.sources.files.listing import Files
from packtool.sources.report import AS_IT_IS, Choices, ignoring

_MOST_PATTERNS = 8


def leaving_out(paths: Iterable[str], files: Files, kept_images: Sequence[str] = ()) -> Choices:
    """The choice to ignore these files or folders, by patterns that fit none of the `kept_images`."""
    kept_folders = {
        str(above)
        for home in {posixpath.dirname(path) for path in kept_images}
        for above in (home, *PurePosixPath(home).parents)
    }
    kept_kinds = {(posixpath.dirname(path), posixpath.splitext(path)[1]) for path in kept_images}
    patterns: dict[str, None] = {}
    for path in paths:
        parts, (home, extension) = path.split("/"), (posixpath.dirname(path), posixpath.splitext(path)[1])
        above = ("/".join(parts[:end]) for end in range(1, len(parts)) if kept_images)
        pattern = glob.escape(next((each for each in above if each not in kept_folders), path))
        if pattern == glob.escape(path) and kept_images and extension and (home, extension) not in kept_kinds:
            pattern = posixpath.join(glob.escape(home), "*" + extension)
        if pattern not in patterns and _fits_any(pattern, kept_folders, kept_images):
            pattern = f"{glob.escape(posixpath.basename(files.root.absolute().path))}/{pattern}"
        patterns[pattern] = None
        if len(patterns) > _MOST_PATTERNS:
            return AS_IT_IS
    return {"To leave that out": ignoring(*patterns)}


def _fits_any(pattern: str, folders: Iterable[str], images: Sequence[str]) -> bool:
    tried = (*folders, *images[:: len(images) // 1000 + 1])
    return any(PurePosixPath(path).match(pattern) for path in tried)
