"""python -m scripts.benchmark [PART ...]. `scripts/compare` makes the environments that it needs, and runs it."""

import argparse
import importlib
import json
import os
import tempfile
from pathlib import Path

from scripts.benchmark import compare
from scripts.benchmark.setting import originals
from scripts.sample import write_rec

PARTS = ("compare", "targets", "training", "storage", "scale", "memory", "release")


def main() -> None:
    parser = argparse.ArgumentParser(description="Prints each part's table as Markdown.")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--only", action="append", default=[], help="a contender to compare; may be repeated")
    parser.add_argument("--folder", help="where to put up to 10 GB while it runs")
    parser.add_argument("--save", type=Path, help="a folder for the comparison's figures and chart")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")  # Ray stays on loopback
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        work = Path(folder)
        write_rec(work / "images.rec", ((index % 500, file.read_bytes()) for index, file in enumerate(originals())))
        for part in arguments.parts or PARTS:
            if part != "compare":
                print(importlib.import_module(f"scripts.benchmark.{part}").report(work), end="\n\n", flush=True)
                continue
            found = compare.measure(work, arguments.only)
            print(compare.report(found), end="\n\n", flush=True)
            if arguments.save:
                (arguments.save / "comparison.json").write_text(json.dumps(found, indent=1))
                compare.chart(found, arguments.save / "comparison.svg")


main()
