"""OUT: who may write there, what may be deleted there, and the one step that makes a pack of its files."""

import contextlib
import json
import secrets
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from packtool.errors import NewerFormatError, PackError, PacktoolError, StorageError, printable, some
from packtool.pack import Manifest, manifest
from packtool.pack.edits import edits_of
from packtool.pack.encoding import encode
from packtool.pack.finding import UNFINISHED, manifest_at
from packtool.pack.manifest import DATA_FILE, MANIFEST
from packtool.sources.files import is_litter
from packtool.sources.names import split_in
from packtool.storage.locks import LOCK_FILE, folder_lock
from packtool.storage.place import PARTIAL, Place
from packtool.write.convert.receipt import RECEIPT_FILE, load_receipt, place_of_receipt


def _is_ours(name: str) -> bool:
    name = name.removesuffix(PARTIAL)
    return name in (MANIFEST, UNFINISHED) or bool(DATA_FILE.fullmatch(name) or RECEIPT_FILE.fullmatch(name))


def _json_in(file: Place) -> dict[str, Any]:
    try:
        content = json.loads(file.read_small(manifest.MAX_MANIFEST_BYTES)) if file.is_file() else None
    except (ValueError, RecursionError):
        return {}
    return content if isinstance(content, dict) else {}


def sound_manifest(folder: Place) -> Manifest | None:
    try:
        return manifest_at(folder) if (folder / MANIFEST).is_file() else None
    except NewerFormatError:
        raise
    except PackError:
        return None


def _files_to_keep(folder: Place, pack: Manifest) -> set[str]:
    names = {MANIFEST, *(file.name for file in pack.files())}
    with contextlib.suppress(PackError):
        names.update(*edits_of(folder, pack).retired)
    return names


class Target:
    """`identity` is the same for two runs of one conversion, and `command` finishes this one.

    With `edits`, the pack at OUT is changed and not replaced, so the user's own files may lie beside it.
    """

    def __init__(
        self, out: Place, sources: Iterable[Place], may_replace: bool, identity: str, command: str, edits: bool = False
    ) -> None:
        self.out, self._may_replace, self._edits = out, may_replace or edits, edits
        self._marker: dict[str, Any] = {"command": command, "identity": identity, "run": secrets.token_hex(8)}
        self.found: dict[Place, list[str]] = {}
        self._stack, self._made = contextlib.ExitStack(), list[Place]()
        self._claimed: set[str] = set()
        for source in sources:
            if out.contains(source):
                raise PacktoolError(f"{out} is or holds the source, {source}. Give the pack a folder of its own.")
        if out.is_file():
            raise PacktoolError(f"{out} is a file, and a pack is a folder. Choose another place.")

    def __enter__(self) -> "Target":
        try:
            self._claim(self.out)
            self.found, last = dict(self._folders()), _json_in(self.out / UNFINISHED)
            self._refuse_foreign(last)
            self._refuse_to_drop(last)
            self._marker |= {"replaces": self._replaces(last), "splits": last.get("splits", [])}
            self._marker["had"] = [folder.name for folder in self._pack_folders(last)]
            self._mark()
        except BaseException:
            self._release()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        """After a failure, finished shards stay for the next run. If there are none, nothing stays."""
        try:
            with contextlib.suppress(PacktoolError):
                if exception[0] and not self.out.is_remote and self._is_still_ours():
                    names = [name for _, names in self._folders() for name in names]
                    self._delete(lambda folder, name: name.endswith(PARTIAL))
                    is_begun = not self._marker["replaces"] and any(name.endswith(".npy") for name in names)
                    if not is_begun and not any(map(RECEIPT_FILE.fullmatch, names)):
                        (self.out / UNFINISHED).remove()
        finally:
            self._release()

    def _claim(self, folder: Place) -> None:
        missing = folder.absolute()
        while not folder.is_remote and not missing.is_dir() and missing != missing.parent:
            self._made.append(missing)
            missing = missing.parent
        folder.make_dir()
        with folder.faults():
            if not folder.is_remote and not self._stack.enter_context(folder_lock(folder.path)):
                self._made.clear()
                raise PacktoolError(f"Another conversion is writing to {folder}. Wait for it, or choose another place.")

    def _release(self) -> None:
        self._stack.close()
        for folder in sorted(self._made, key=lambda folder: -len(folder.path)):
            folder.remove_if_empty()

    def _folders(self) -> Iterator[tuple[Place, list[str]]]:
        """OUT's folders and then OUT, each with the names of packtool's files in it."""
        entries = self.out.entries() if self.out.is_dir() else []
        for each in entries:
            if each.is_dir and not is_litter(each.name, True):
                yield (
                    each.place,
                    [inner.name for inner in each.place.entries() if not inner.is_dir and _is_ours(inner.name)],
                )
        yield self.out, [each.name for each in entries if not each.is_dir and _is_ours(each.name)]

    def _mark(self) -> None:
        (self.out / UNFINISHED).write(json.dumps(self._marker).encode())

    def _refuse_foreign(self, last: dict[str, Any]) -> None:
        """`last` is the marker that an earlier run left."""
        foreign = [self.out / UNFINISHED] if UNFINISHED in self.found[self.out] and "run" not in last else []
        is_edited = self._edits and any(MANIFEST in names for names in self.found.values())
        for folder, names in self.found.items():
            known = {*names, LOCK_FILE, *(each.name for each in self.found if folder == self.out != each)}
            entries = folder.entries() if folder.is_dir() and not is_edited else []
            foreign += [each.place for each in entries if each.name not in known and not is_litter(each.name, False)]
            own = sound_manifest(folder)
            if MANIFEST in names and not own and not any(map(DATA_FILE.fullmatch, names)):
                foreign.append(folder / MANIFEST)
            if folder != self.out and names:  # one of our splits, and not a pack that was put here by itself
                is_split = (
                    own.origin.split == folder.name
                    if own
                    else split_in(folder.name) or folder.name in last.get("splits", ())
                )
                if not is_split or (UNFINISHED in names and not own) or not self.out.contains(folder):
                    foreign.append(folder)
        if foreign:
            raise PacktoolError(
                f"{self.out} holds things that are no part of its pack: {some(foreign, 3)}. Choose an empty "
                "or a new folder."
            )

    def _refuse_to_drop(self, last: dict[str, Any]) -> None:
        """A Writer has no identity, since it can't resume. It would delete a conversion's finished shards."""
        if last.get("identity") and not self._marker["identity"] and not self._may_replace:
            raise PacktoolError(
                f"{self.out} holds an unfinished conversion. Pass overwrite=True to discard it, or finish it with:\n  "
                + printable(last.get("command"))
            )

    def _replaces(self, last: dict[str, Any]) -> bool:
        """Whether a finished pack is in the way. One that has lost its manifest still counts: it can be repaired."""
        names, was_fresh = [name for each in self.found.values() for name in each], last.get("replaces") is False
        if was_fresh and last.get("identity") == self._marker["identity"]:
            return False  # any manifest is this same conversion's, which was stopped while it published
        has_pack = MANIFEST in names or (not was_fresh and any(map(DATA_FILE.fullmatch, names)))
        if has_pack and not self._may_replace:
            raise PacktoolError(f"{self.out} holds a pack already. Pass --overwrite to replace it.")
        return has_pack

    def _pack_folders(self, marker: dict[str, Any]) -> list[Place]:
        """A folder with data and no manifest is a damaged pack, unless it is a split that an earlier run only began."""
        begun = set(marker.get("splits", ())) - set(marker.get("had", ()))
        return [
            folder
            for folder, names in self.found.items()
            if MANIFEST in names or (any(map(DATA_FILE.fullmatch, names)) and folder.name not in begun)
        ]

    def packs(self) -> dict[Place, Manifest | None]:
        """The packs that were found at OUT, each with its manifest if that is sound."""
        return {folder: sound_manifest(folder) for folder in self._pack_folders(self._marker)}

    @property
    def has_pack(self) -> bool:
        return bool(self._marker["replaces"])

    def open_splits(self, splits: list[str]) -> None:
        if any(splits):
            self._marker["splits"] = sorted({*self._marker["splits"], *splits})
            self._mark()
            for split in (split for split in splits if split not in self._claimed):  # a repair may plan again
                self._claim(self.out / split)
                self._claimed.add(split)

    def drop_new(self, spared: Iterable[str] = ()) -> None:
        """Delete what this run has written."""
        kept = {UNFINISHED, *spared}
        self._delete(lambda folder, name: name not in kept and name not in self.found.get(folder, ()))

    def drop_unused(self, done: dict[Place, set[int]]) -> None:
        """Free the space of what an earlier run left, but for each folder's `done` shards and finished pack."""
        kept = {}
        for folder, names in self._folders():
            receipts = {
                place_of_receipt(folder, number).name: load_receipt(folder, number) for number in done.get(folder, ())
            }
            kept[folder] = {
                MANIFEST,
                UNFINISHED,
                *receipts,
                *(shard.file.name for each in receipts.values() if each for shard in each.shards),
            }
            if MANIFEST in names:
                old = sound_manifest(folder)
                kept[folder] |= _files_to_keep(folder, old) if old else set(filter(DATA_FILE.fullmatch, names))
        self._delete(lambda folder, name: name not in kept[folder])

    def _is_still_ours(self) -> bool:
        return bool(_json_in(self.out / UNFINISHED).get("run") == self._marker["run"])

    def publish(self, manifests: dict[Place, Manifest], untouched: dict[Place, Manifest] | None = None) -> None:
        """Each manifest goes in after its files are safe, and old files go only after that.

        Any other pack at OUT is deleted, unless it is among those that stay `untouched`.
        """
        if not self._is_still_ours():  # object storage has no locks, so there the later conversion wins
            raise StorageError(f"Another conversion has begun in {self.out}, so this one stops.")
        # Every split is made ready first, so that only a few renames lie between the old splits and the new.
        switches = [(folder / MANIFEST).stage(encode(each)) for folder, each in manifests.items()]
        for folder in manifests:
            folder.sync()
        for switch in switches:
            switch()
        for folder in manifests:
            folder.sync()
        self.out.sync()
        self.out.absolute().parent.sync()
        kept = {folder: _files_to_keep(folder, each) for folder, each in ((untouched or {}) | manifests).items()}
        self._delete(lambda folder, name: name == MANIFEST and folder not in kept)
        self._delete(lambda folder, name: (folder, name) != (self.out, UNFINISHED) and name not in kept.get(folder, ()))
        for folder, names in self.found.items():
            if folder != self.out and (names or folder.name in self._marker["splits"]):
                folder.remove_if_empty()
        (self.out / UNFINISHED).remove()

    def _delete(self, is_unwanted: Callable[[Place, str], bool]) -> None:
        for folder, names in list(self._folders()):
            for name in names:
                if is_unwanted(folder, name):
                    (folder / name).remove()
