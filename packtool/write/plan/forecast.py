"""Says how large a pack will be before it is made, and refuses one that can't fit its disk."""

import datetime
import os
import shutil
from collections.abc import Iterator

from packtool.amounts import counted, format_bytes
from packtool.errors import StorageError, printable, some
from packtool.machine import memory_bytes
from packtool.pack import IMAGE, Recipe, Role, description
from packtool.pack.pack import HEADER_BYTES
from packtool.pack.roles import counts_of
from packtool.sources.streamed import Streamed
from packtool.storage.place import Place
from packtool.write.commit import checks
from packtool.write.options import Options
from packtool.write.plan import probe, store_choice
from packtool.write.plan.jobs import Split
from packtool.write.plan.probe import Estimate

_BYTES_PER_FILE, _MANIFEST_BYTES = HEADER_BYTES + 150, 900


def _bytes_of(split: Split, found: Estimate) -> float:
    job, names = split.job, split.draft.classes.names or ()
    kept = job.source.count * (1 - found.bad / found.tried)
    fixed = _MANIFEST_BYTES + (job.shard_count + 4) * _BYTES_PER_FILE + sum(len(name) + 6 for name in names)
    return kept * (found.image_bytes + found.field_bytes) + fixed


def _careful(splits: list[Split], threads: int) -> list[Estimate]:
    return [probe.careful_estimate(split.job.source, split.job.preparation, threads) for split in splits]


def _free_bytes(out: Place) -> int | None:
    if out.is_remote:
        return None
    folder = out.absolute()
    while not os.path.exists(folder.path):
        folder = folder.parent
    with folder.faults():
        return shutil.disk_usage(folder.path).free


def _ways_to_shrink(recipe: Recipe) -> str:
    is_picture = recipe.channels in (1, 3) and not recipe.value_range
    ways = {
        "--dtype uint8 (a half or a quarter)": recipe.normalized and is_picture,
        "--dtype float16 (a half)": recipe.dtype == "float32" and not is_picture,
        "a smaller --size" if recipe.size else "a smaller --resize" if recipe.resize else "--resize 256": True,
        "--crop": not recipe.crop and not recipe.size,
        "--store compact (about a third of raw)": recipe.store == "raw" and is_picture,
        "--store jpeg (about a tenth of raw)": recipe.store != "jpeg" and is_picture,
    }
    return "These make it smaller: " + ", ".join(way for way, helps in ways.items() if helps) + "."


def check_disk(splits: list[Split], share_left: list[float], out: Place, threads: int) -> None:
    """`share_left` is how much of each split has yet to be converted."""
    free = _free_bytes(out)

    def needed(estimates: list[Estimate]) -> float:
        return sum(_bytes_of(splits[at], found) * share_left[at] for at, found in enumerate(estimates))

    if free is None or needed([split.estimate for split in splits]) < free / 2:
        return
    if (size := needed(_careful(splits, threads))) > free:
        raise StorageError(
            f"{out} needs about {format_bytes(size)}, and its disk has {format_bytes(free)} free. "
            + _ways_to_shrink(splits[0].draft.recipe)
        )


def _notes(split: Split, found: Estimate, options: Options) -> Iterator[str]:
    for name, each in split.job.preparation.all_roles.items():
        counts, input_range = (
            counts_of(found.traits, name, split.draft.roles),
            each.stated_range or each.recipe.input_range,
        )
        for text in checks.notes_on(found.tried, counts, each.recipe, options, input_range):
            yield f"{printable(name)}: {text}" if split.draft.roles else text


def forecast(splits: list[Split], out: Place, threads: int, options: Options) -> list[str]:
    lines, total, image_bytes, seconds = [], 0.0, 0.0, 0.0
    for split, found in zip(splits, _careful(splits, threads), strict=True):
        source = split.job.source
        count, size, known = source.count, _bytes_of(split, found), split.draft.classes.count
        total, seconds = total + size, seconds + found.seconds * count
        image_bytes += size - _bytes_of(split, found._replace(image_bytes=0))
        at_least = "at least " if known is None and found.tried < count and found.top_label >= 0 else ""
        classes = at_least + counted(known or found.top_label + 1, "class")
        classes = "classes that only its records name" if source.has_class_names and not known else classes
        lines.append(
            f"{split.job.folder}: "
            f"{'about ' if isinstance(source, Streamed) and source.is_estimate else ''}{counted(count, 'sample')}, "
            f"{classes}, about {format_bytes(size)} ({size:,.0f} bytes) in {counted(split.job.shard_count, 'shard')}."
        )
        recipe = split.draft.recipe
        stored = (recipe.crop, recipe.crop) if recipe.crop else recipe.size or found.size
        rows = [
            description.reader_size(recipe, stored),
            *description.left_out_rows(description.left_out_of_samples(found.traits, recipe)),
        ]
        lines += description.table(description.role_rows({IMAGE: Role(recipe), **split.draft.roles}) + rows)
        if found.tried < count and len(rows) > 1:
            lines.append(f"  Those counts are of the {found.tried:,} samples tried.")
        if skipped := split.draft.skipped:
            lines.append(f"  {len(skipped):,} will be skipped: {some([each.name for each in skipped])}.")
        lines += description.table([("note", text) for text in _notes(split, found, options)])
        if found.bad:
            lines.append(f"  {found.bad:,} of the {found.tried:,} samples tried can't be read. See --on-error.")
    lines.append(
        f"Time: about {datetime.timedelta(seconds=round(seconds) or 1)} with {counted(threads, 'worker')}, if "
        "the disk keeps up."
    )
    memory, free = memory_bytes(), _free_bytes(out)
    recipe = splits[0].draft.recipe
    if trials := store_choice.try_stores(splits[0].job, threads):
        lines += [
            "In each store:",
            *store_choice.table(trials, store_choice.store_of(splits[0].job), image_bytes, total - image_bytes, memory),
        ]
    if is_too_large := memory is not None and total > store_choice.MEMORY_SHARE * memory:
        lines.append(
            f"It won't fit this machine's {format_bytes(memory or 0)} of memory, so epochs would be read from the disk."
        )
    if free is not None and total > free:
        lines.append(f"It won't fit the disk, which has {format_bytes(free)} free.")
    if is_too_large or (free is not None and total > free):
        lines.append(_ways_to_shrink(recipe))
    return [*lines, "Nothing was written."]
