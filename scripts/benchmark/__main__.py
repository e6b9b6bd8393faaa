"""python -m scripts.benchmark [PART ...]. `scripts/compare` makes the environments that it needs, and runs it."""

import argparse
import importlib
import json
import os
import tempfile
from pathlib import Path

from scripts.benchmark.setting import originals
from scripts.sample import write_rec

PARTS = (
    "recipes", "any_recipe", "public_pipelines", "masks_and_bands", "pairs", "detection", "yolo", "steps",
    "accuracy", "fidelity", "compare", "targets",
    "serial", "converting", "cores", "training", "disk", "storage",
    "scale", "memory", "containers", "changing", "compilers", "release",
)  # fmt: skip


def main() -> None:
    parser = argparse.ArgumentParser(description="Prints each part's table as Markdown.")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument(
        "--only",
        action="append",
        default=[],
        help="a contender of compare, a recipe or a row of masks_and_bands or pairs",
    )
    parser.add_argument("--folder", help="where to put up to 25 GB while it runs")
    parser.add_argument("--save", type=Path, help="a folder for those four parts' figures, and the chart")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")  # Ray stays on loopback
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        work = Path(folder)
        if set(arguments.parts or PARTS) - {
            "masks_and_bands",
            "pairs",
            "detection",
            "yolo",
        }:  # which have their own files
            records = ((index % 500, file.read_bytes()) for index, file in enumerate(originals()))
            write_rec(work / "images.rec", records)
        for part in arguments.parts or PARTS:
            module = importlib.import_module(f"scripts.benchmark.{part}")
            if part not in ("compare", "recipes", "masks_and_bands", "pairs"):
                print(module.report(work), end="\n\n", flush=True)
                continue
            found = module.measure(work, arguments.only)
            print(module.report(found), end="\n\n", flush=True)
            if arguments.save:
                (arguments.save / f"{part}.json").write_text(json.dumps(found, indent=1))
            if arguments.save and part == "recipes":
                module.chart(found, arguments.save / "comparison.svg")


if __name__ == "__main__":
    main()
