"""Runs a plan's jobs on the engine that was chosen, and watches that the source stays as it was."""

import contextlib
from collections.abc import Iterator

from packtool.amounts import counted
from packtool.errors import SourceError, StorageError, warn
from packtool.progress import bar
from packtool.sources.splits import SourceChangedError
from packtool.storage.place import Place
from packtool.write.commit.target import Target
from packtool.write.convert import processes
from packtool.write.convert.receipt import RECEIPT_FILE, load_receipt
from packtool.write.convert.shards import Task
from packtool.write.options import Options
from packtool.write.plan import forecast
from packtool.write.plan.jobs import Plan, Split, worker_count


def make_shards(planned: Plan, target: Target, options: Options) -> None:
    with _source_at_rest(planned):
        _convert(planned.splits, target, options, worker_count(options, planned.report.source))


@contextlib.contextmanager
def _source_at_rest(planned: Plan) -> Iterator[None]:
    """Checks the source after the work. If the work fails and the source has changed, that is the cause to report."""
    try:
        yield
    except SourceChangedError:
        raise
    except (SourceError, StorageError):
        with contextlib.suppress(StorageError):
            planned.report.check_unchanged()
        raise
    planned.report.check_unchanged()
    for job in (split.job for split in planned.splits):
        for number in range(job.shard_count):
            if (receipt := load_receipt(job.folder, number)) and receipt.key != job.key(number):
                raise SourceChangedError(f"A file of {planned.report.source}")


def _convert(splits: list[Split], target: Target, options: Options, workers: int) -> None:
    """Make the shards that no earlier run has finished."""
    done, stale = {}, 0
    for job in (split.job for split in splits):
        names = [each.name for each in job.folder.entries()] if job.folder.is_dir() else []
        numbers = [int(name[8:-4]) for name in names if RECEIPT_FILE.fullmatch(name)]
        done[job.folder] = {number for number in numbers if number < job.shard_count and job.is_done(number)}
        stale += len(numbers) - len(done[job.folder])
    if stale:
        warn(
            f"{target.out}: the source or the options have changed since an earlier run, so {counted(stale, 'shard')} "
            "of that run will be made again."
        )
    target.drop_unused(done)
    tasks = [
        (each.job, number)
        for each in splits
        for number in range(each.job.shard_count)
        if number not in done[each.job.folder]
    ]
    forecast.check_disk(
        splits, [1 - len(done[each.job.folder]) / each.job.shard_count for each in splits], target.out, workers
    )
    finished = sum(each.job.expected_samples(number) for each in splits for number in done[each.job.folder])
    run(tasks, finished, options, target.out, workers)


def run(tasks: list[Task], finished: int, options: Options, out: Place, workers: int) -> None:
    if not tasks:
        return
    total = finished + sum(job.expected_samples(number) for job, number in tasks)
    with bar("converting", total, finished, is_shown=not options.quiet) as progress:
        if options.engine == "ray":
            from packtool.write.convert import cluster

            cluster.run(tasks, out, options.address, options.workers, progress)
        else:
            processes.run(tasks, workers, progress)
