"""OUT: who may write there, what may be deleted there, and the one step that makes a pack of its files."""

import contextlib
import json
import secrets
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from packtool.errors import NewerFormatError, PackError, PacktoolError, SourceError, StorageError, printable, some
from packtool.pack import Manifest, manifest
from packtool.pack.edits import edits_of
from packtool.pack.encoding import encode
from packtool.pack.folders import UNFINISHED, manifest_at
from packtool.pack.manifest import DATA_FILE, MANIFEST
from packtool.sources.vocabulary import is_litter, split_in
from packtool.storage.locks import LOCK_FILE, folder_lock
from packtool.storage.paths import place_of
from packtool.storage.place import PARTIAL, Place
from packtool.write.convert.receipt import RECEIPT_FILE, load_receipt, place_of_receipt


def _is_ours(name: str) -> bool:
    name = name.removesuffix(PARTIAL)
    return name in (MANIFEST, UNFINISHED) or bool(DATA_FILE.fullmatch(name) or RECEIPT_FILE.fullmatch(name))


def _our_files(folder: Place) -> list[str]:
    entries = folder.entries() if folder.is_dir() else []
    return [each.name for each in entries if not each.is_dir and _is_ours(each.name)]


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

    A run *claims* OUT and each split's folder before it reads a manifest there, and deletes in no other folder. On a
    disk a claim is a lock. Object storage has none, so there it is a marker, and the later of two runs wins.
    """

    def __init__(
        self, out: Place, sources: Iterable[Place], may_replace: bool, identity: str, command: str, edits: bool = False
    ) -> None:
        self.out, self._may_replace, self._edits = out, may_replace or edits, edits
        self._marker: dict[str, Any] = {"command": command, "identity": identity, "run": secrets.token_hex(8)}
        self.found: dict[Place, list[str]] = {}
        self._stack, self._made = contextlib.ExitStack(), list[Place]()
        self._splits: list[Place] = []  # the folders in OUT that are claimed
        for source in sources:
            if out.contains(source):
                raise PacktoolError(f"{out} is or holds the source, {source}. Give the pack a folder of its own.")
        if out.is_file():
            raise PacktoolError(f"{out} is a file, and a pack is a folder. Choose another place.")

    def __enter__(self) -> "Target":
        try:
            self._claim(self.out)
            last, inside = _json_in(self.out / UNFINISHED), self._subfolders()
            self._splits = [each for each in inside if each.name in last.get("splits", ()) or _our_files(each)]
            for folder in self._splits:
                self._claim(folder)
            self.found = dict(self._folders())
            self._refuse_foreign(last, [each for each in inside if each not in self.found])
            self._refuse_to_drop(last)
            self._marker |= {"replaces": self._replaces(last), "splits": last.get("splits", [])}
            self._marker["had"] = [folder.name for folder in self._pack_folders(last)]
            self._mark(self._splits)
        except BaseException:
            self._release()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        """After a failure, finished shards stay for the next run. If there are none, nothing stays."""
        is_out_of_reach = self.out.is_remote and exception[0] not in (PacktoolError, PackError, SourceError)
        try:
            with contextlib.suppress(PacktoolError):
                if exception[0] and not is_out_of_reach and self._is_still_ours():
                    names = [name for _, names in self._folders() for name in names]
                    self._delete(lambda folder, name: name.endswith(PARTIAL))
                    is_begun = not self._marker["replaces"] and any(name.endswith(".npy") for name in names)
                    if not is_begun and not any(map(RECEIPT_FILE.fullmatch, names)):
                        self._unmark()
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

    def lock_parent(self) -> None:
        """Waits for it. Commands on the splits of one folder take turns by this, from their last check to their end."""
        if not self.out.is_remote:
            with (parent := place_of(self.out.resolved()).parent).faults():
                self._stack.enter_context(folder_lock(parent.path, wait=True))

    def _release(self) -> None:
        self._stack.close()
        for folder in sorted(self._made, key=lambda folder: -len(folder.path)):
            folder.remove_if_empty()

    def _subfolders(self) -> list[Place]:
        entries = self.out.entries() if self.out.is_dir() else []
        return [each.place for each in entries if each.is_dir and not is_litter(each.name, True)]

    def _folders(self) -> Iterator[tuple[Place, list[str]]]:
        """The claimed folders, with OUT last, each with the names of packtool's files in it."""
        return ((folder, _our_files(folder)) for folder in [*self._splits, self.out])

    def _mark(self, splits: Iterable[Place]) -> None:
        (self.out / UNFINISHED).write(json.dumps(self._marker).encode())
        for folder in splits if self.out.is_remote else ():
            claim = {"command": self._marker["command"], "run": self._marker["run"], "is_split": True}
            (folder / UNFINISHED).write(json.dumps(claim).encode())

    def _marked(self) -> list[Place]:
        return [*self._splits, self.out] if self.out.is_remote else [self.out]

    def _unmark(self) -> None:
        for folder in self._marked():
            (folder / UNFINISHED).remove()

    def _refuse_foreign(self, last: dict[str, Any], unclaimed: list[Place]) -> None:
        """`last` is the marker that an earlier run left."""
        foreign = [self.out / UNFINISHED] if UNFINISHED in self.found[self.out] and "run" not in last else []
        is_edited = self._edits and any(MANIFEST in names for names in self.found.values())
        found = {folder: list[str]() for folder in unclaimed} | self.found
        for folder, names in found.items():
            known = {*names, LOCK_FILE, *(each.name for each in found if folder == self.out != each)}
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
                is_begun_alone = UNFINISHED in names and not own and not _json_in(folder / UNFINISHED).get("is_split")
                if not is_split or is_begun_alone or not self.out.contains(folder):
                    foreign.append(folder)
        if foreign:
            remedy = "Name one pack's own folder, or move that away" if is_edited else "Choose an empty or a new folder"
            raise PacktoolError(f"{self.out} holds things that are no part of its pack: {some(foreign, 3)}. {remedy}.")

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
            raise PacktoolError(
                f"{self.out} holds a pack already. Pass --overwrite to replace it, or --append to add to it."
            )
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
            new = [self.out / split for split in splits if self.out / split not in self._splits]
            for folder in new:
                self._claim(folder)
                if _our_files(folder):
                    raise PacktoolError(
                        f"Another command has written to {folder} since this one began, and this one would replace "
                        "that. Move it away, or choose another place."
                    )
            self._require_still_ours()
            self._splits += new
            self._marker["splits"] = sorted({*self._marker["splits"], *splits})
            self._mark(new)

    def drop_new(self, spared: Iterable[str] = ()) -> None:
        """Delete what this run has written. If another has taken over, what is new may be that one's."""
        kept = {UNFINISHED, *spared}
        if self._is_still_ours():
            self._delete(lambda folder, name: name not in kept and name not in self.found.get(folder, ()))

    def drop_unused(self, done: dict[Place, set[int]]) -> None:
        """Free the space of what an earlier run left, but for each folder's `done` shards and finished pack."""
        self._require_still_ours()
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
        return all(_json_in(folder / UNFINISHED).get("run") == self._marker["run"] for folder in self._marked())

    def _require_still_ours(self) -> None:
        if not self._is_still_ours():
            raise StorageError(f"Another conversion has begun in {self.out}, so this one stops.")

    def publish(self, manifests: dict[Place, Manifest], untouched: dict[Place, Manifest] | None = None) -> None:
        """Each manifest goes in after its files are safe, and old files go only after that.

        Any other pack that was found at OUT is deleted, unless it is among those that stay `untouched`.
        """
        self._require_still_ours()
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
        markers = {(folder, UNFINISHED) for folder in self._marked()}
        self._delete(lambda folder, name: (folder, name) not in markers and name not in kept.get(folder, ()))
        self._made += self._splits  # so that those which are empty now go too
        self._unmark()

    def _delete(self, is_unwanted: Callable[[Place, str], bool]) -> None:
        for folder, names in list(self._folders()):
            for name in names:
                if is_unwanted(folder, name):
                    (folder / name).remove()
