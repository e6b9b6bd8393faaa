"""--repair. A file's name carries its checksum, so a rebuilt one is the very file that was lost, or of no use."""

import dataclasses
import re
from dataclasses import dataclass

from packtool.errors import SourceError
from packtool.pack import Manifest, Shard, damage
from packtool.pack.manifest import DATA_FILE, MANIFEST
from packtool.storage import File
from packtool.write.commit.draft import commit
from packtool.write.commit.target import Target, sound_manifest
from packtool.write.convert.shards import Task, number_of
from packtool.write.plan.jobs import Bar, Split


class NotTheSameError(SourceError):
    """What was rebuilt is not what was lost."""


def manifests_in(target: Target) -> dict[str, Manifest]:
    """The sound manifests at OUT, by split."""
    found = {"" if folder == target.out else folder.name: sound_manifest(folder) for folder in target.found}
    return {name: manifest for name, manifest in found.items() if manifest}


def data_files(names: list[str]) -> list[str]:
    return list(filter(DATA_FILE.fullmatch, names))


@dataclass(frozen=True)
class Repair:
    """`is_whole` says that a column or the manifest is lost, and only reading the whole split brings those back."""

    split: Split
    manifest: Manifest | None
    damaged: list[File]
    is_whole: bool
    survivors: list[str]  # with no manifest, their names are all that a rebuilt pack can be checked against

    def _shards(self) -> tuple[Shard, ...]:
        return self.manifest.image.shards if self.manifest else ()

    def tasks(self) -> list[Task]:
        numbers = (
            range(self.split.job.shard_count)
            if self.is_whole
            else sorted({number_of(shard) for shard in self._shards() if shard.file in self.damaged})
        )
        return [(self.split.job, number) for number in numbers if number < self.split.job.shard_count]

    def rebuilt(self) -> Manifest:
        """The pack's manifest, once the tasks have run."""
        if self.manifest and not self.is_whole:
            return self.manifest
        rebuilt = commit(self.split.draft)
        # Counts and reasons only describe the source. A new README there, or a new wording here, is no other pack.
        if self.manifest and _skipped_names(self.manifest) == _skipped_names(rebuilt):
            return dataclasses.replace(rebuilt, counts=self.manifest.counts, skipped=self.manifest.skipped)
        return rebuilt

    def check(self, rebuilt: Manifest) -> None:
        folder = self.split.job.folder
        is_same = (
            rebuilt == self.manifest if self.manifest else {*self.survivors} <= {file.name for file in rebuilt.files()}
        )
        if not is_same or any(damage.of_file(folder, file) for file in self.damaged):
            raise NotTheSameError(
                f"{folder} can't be repaired: the source or the options are not the ones that it was made from. "
                "Repeat the first command with --repair, or convert anew with --overwrite."
            )


def _skipped_names(manifest: Manifest) -> list[str]:
    return [each.name for each in manifest.skipped]


def survey(split: Split, manifest: Manifest | None, names: list[str], bar: Bar) -> Repair:
    if manifest is None:
        if not any(re.match(r"image-\d{5,}-[a-z]+-", name) for name in names):  # no shard of it was cut up
            whole = {number: [split.job.samples_per_shard] for number in range(split.job.shard_count)}
            split = dataclasses.replace(split, job=dataclasses.replace(split.job, cuts=whole))
        return Repair(split, None, [], True, data_files(names))
    with bar("checking", sum(file.bytes for file in manifest.files())) as progress:
        damaged = [file for file, _ in damage.of_files(split.job.folder, manifest.files(), progress)]
    return Repair(split, manifest, damaged, any(file in damaged for file in manifest.column_files()), [])


def told(repair: Repair) -> str:
    names = [file.name for file in repair.damaged] if repair.manifest else [MANIFEST]
    return f"{repair.split.job.folder}: " + (f"rebuilt {', '.join(names)}." if names else "nothing was damaged.")
