"""--repair. A file's name carries its checksum, so a rebuilt one is the very file that was lost, or of no use."""

from dataclasses import dataclass

from packtool.errors import SourceError
from packtool.pack import damage
from packtool.pack.manifest import MANIFEST, File, Manifest
from packtool.pack.place import Place
from packtool.write.commit import commit
from packtool.write.plan import Bar, Split
from packtool.write.shards import Task
from packtool.write.target import sound_manifest


def manifests_at(out: Place) -> dict[str, Manifest]:
    """The sound manifests at OUT, by split."""
    names = ["", *(each.name for each in out.entries() if each.is_dir)] if out.is_dir() else []
    return {name: found for name in names if (found := sound_manifest(out / name))}


@dataclass(frozen=True)
class Repair:
    """`is_whole` says that a column or the manifest is lost, and only reading the whole split brings those back."""

    split: Split
    manifest: Manifest | None
    damaged: list[File]
    is_whole: bool

    def tasks(self) -> list[Task]:
        numbers = (
            range(self.split.job.shard_count)
            if self.is_whole
            else [int(file.name.split("-")[1]) for file in self.damaged]
        )
        return [(self.split.job, number) for number in numbers if number < self.split.job.shard_count]

    def finished(self) -> Manifest:
        """The pack's manifest, once the tasks have run."""
        folder = self.split.job.folder
        rebuilt = self.manifest if self.manifest and not self.is_whole else commit(self.split.draft)
        if self.manifest and (rebuilt != self.manifest or any(damage.of_file(folder, file) for file in self.damaged)):
            raise SourceError(
                f"{folder} can't be repaired: the source or the options are not the ones that it was made from. "
                "Repeat the first command with --repair, or convert anew with --overwrite."
            )
        return rebuilt


def survey(split: Split, manifest: Manifest | None, bar: Bar) -> Repair:
    if manifest is None:
        return Repair(split, None, [], True)
    with bar("checking", sum(file.bytes for file in manifest.files())) as progress:
        damaged = [file for file, _ in damage.of_files(split.job.folder, manifest.files(), progress)]
    return Repair(split, manifest, damaged, any(file in damaged for file in manifest.column_files()))


def told(repair: Repair) -> str:
    names = [file.name for file in repair.damaged] if repair.manifest else [MANIFEST]
    return f"{repair.split.job.folder}: " + (f"rebuilt {', '.join(names)}." if names else "nothing was damaged.")
