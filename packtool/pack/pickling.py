"""How an opened pack reaches another process, such as a DataLoader's worker."""

from typing import Any

from packtool.errors import PackError, printable
from packtool.pack import Manifest
from packtool.pack.encoding import encode
from packtool.pack.finding import manifest_at
from packtool.pack.opened import Pack
from packtool.storage.paths import place_of


def reduced(path: str, verify: bool, manifest: Manifest, digest: str) -> tuple[Any, ...]:
    """The manifest goes along, so the same pack is opened even if it has been appended to or relabelled since."""
    return _reopened, (path, verify, manifest, digest)


def _reopened(path: str, verify: bool, manifest: Manifest, digest: str) -> Pack:
    try:
        pack = Pack(path, verify=verify, manifest_bytes=encode(manifest))
    except PackError:
        if manifest_at(place_of(path)) == manifest:
            raise
        raise PackError(f"{printable(path)} has been replaced since it was opened. Open it again.") from None
    pack.digest = digest  # a manifest that was written by hand may leave out keys, and so have another
    return pack
