"""Converts a source that is read once, in order, and whose count of samples shows only at its end."""

import functools
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

from packtool.sources.splits import LONGEST_RUN
from packtool.sources.streamed import Streamed
from packtool.write.convert import runs
from packtool.write.convert.shards import Job


@dataclass(frozen=True, eq=False)
class StreamJob(Job):
    """A planned shard is one part of the source, or several small ones. Its positions count from its own start."""

    source: Streamed

    @functools.cached_property
    def _groups(self) -> list[range]:
        """The numbers of each shard's parts."""
        groups, first, samples = [], 0, 0
        for number, count in enumerate(self.source.counts):
            if number > first and samples + count > self.samples_per_shard:
                groups.append(range(first, number))
                first, samples = number, 0
            samples += count
        return [*groups, range(first, len(self.source.counts))]

    @property
    def shard_count(self) -> int:
        return len(self._groups)

    def most_file_bytes(self, number: int) -> int:
        """A part that fills several files is cut at the size that was asked for."""
        usual = super().most_file_bytes(number)
        return usual if self.expected_samples(number) <= 1.25 * self.samples_per_shard else self.shard_bytes

    def expected_samples(self, number: int) -> int:
        return sum(self.source.counts[part] for part in self._groups[number])

    def key(self, number: int) -> str:
        stamps = self.source.stamps(self._groups[number])
        return hashlib.sha256(
            ascii((self.preparation, self.source.classes, self.shard_bytes, stamps)).encode()
        ).hexdigest()

    def runs_of(self, number: int, threads: int) -> Iterator[runs.Run]:
        length = runs.run_length(self.expected_samples(number), self.sample_bytes, threads, LONGEST_RUN)
        first = 0
        for records in self.source.runs([self.source.parts[at] for at in self._groups[number]], length, runs.RUN_BYTES):
            work = functools.partial(self.prepare, records, functools.partial(_counted_from, first))
            yield runs.Run(work, range(first, first + records.count), self.sample_bytes)
            first += records.count


def _counted_from(first: int, positions: range) -> range:
    return range(positions.start - first, positions.stop - first)
