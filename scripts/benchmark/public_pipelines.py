"""Public training scripts' pipelines, unchanged, against their own library."""

import statistics
import sys
from pathlib import Path

from scripts.benchmark.setting import table
from scripts.benchmark.unchanged import Recipe, both_rates, foreign_steps, pack_of

# Those that were written for CIFAR. The others get images of 384 x 512.
_TINY = "nanekja/", "tamilselvan-rs/", "pratikiiitb2013/", "teamrubicks/", "kuangliu/"


def report(work: Path) -> str:
    from scripts.benchmark.public_scripts import PIPELINES  # after `unchanged` has kept Albumentations off the network

    rows, ratios = [], []
    for name, (task, steps) in PIPELINES.items():
        recipe = Recipe(steps(), pack_of(work, (32, 32) if name.startswith(_TINY) else (384, 512)), task)
        (ours, theirs), foreign = both_rates(recipe, 1, seconds=1), ", ".join(foreign_steps(recipe))
        ratios.append(ours / theirs)
        rows.append([name.partition(":")[0], task, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.1f} x", foreign])
        print(rows[-1], file=sys.stderr, flush=True)
    native, median = sum(not row[-1] for row in rows), statistics.median(ratios)
    summary = f"{native} of {len(rows)} are wholly native. The median is {median:.1f} x."
    return (
        table(["repository", "task", "packtool", "its own library", "ratio", "foreign steps"], rows) + f"\n\n{summary}"
    )
