"""Every peer on the same images and the same work, each task in a fresh process."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from scripts.benchmark import limits
from scripts.benchmark.contender import CONTENDERS
from scripts.benchmark.setting import IMAGES, WORKS, bytes_in, drop_from_cache, load_into_cache, table
from scripts.loopback import loopback_only, why_no_namespace

RAY = "Ray Data"


def _family(root: int) -> list[Path]:
    """The /proc folders of a process and of all its descendants."""
    found = [Path(f"/proc/{root}")]
    for folder in found:
        for file in folder.glob("task/*/children"):
            try:
                found += [Path(f"/proc/{child}") for child in file.read_text().split()]
            except OSError:
                continue
    return found


def run_watched(command: list[str], log: Path, watches_memory: bool = True) -> int:
    """Run a command, and give the peak of its processes' PSS, which counts a shared page once. Files are left out."""
    peak = 0
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
        while watches_memory and process.poll() is None:
            total = 0
            for folder in _family(process.pid):
                try:
                    lines = (folder / "smaps_rollup").read_text().splitlines()
                except OSError:
                    continue
                total += sum(
                    int(line.split()[1]) * 1024 for line in lines if line.startswith(("Pss_Anon", "Pss_Shmem"))
                )
            peak = max(peak, total)
            time.sleep(0.2)
    if process.returncode:
        print(f"{' '.join(command)} failed:\n{log.read_text()[-1500:]}", file=sys.stderr)
    return peak


def _task(name: str, task: str, folder: Path) -> dict[str, float]:
    python = os.environ.get("PACKTOOL_MXNET_PYTHON", sys.executable) if name.startswith("MXNet") else sys.executable
    result = folder.parent / "result.json"
    result.unlink(missing_ok=True)
    command = [python, "-m", "scripts.benchmark.contender", name, task, str(folder), str(result)]
    if name == RAY:
        command = loopback_only(command)
    peak = run_watched(command, folder.parent / "log.txt", task == "memory")  # measuring PSS slows what it watches
    figures = json.loads(result.read_text()) if result.exists() else {}
    return figures and {**figures, "memory": peak}


def measure(work: Path, names: list[str]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name in names or CONTENDERS:
        if name == RAY and (reason := why_no_namespace()):
            print(f"{name} is skipped: {reason}.", file=sys.stderr)
            continue
        folder = work / "stored"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        os.sync()
        own: dict[str, Any] = {"convert": _task(name, "convert", folder)}
        own["bytes"], colds = bytes_in(folder), []
        for _ in range(3):
            drop_from_cache(folder)
            colds.append(_task(name, "cold", folder))
        own["cold"] = sorted(colds, key=lambda figures: figures.get("rate", 0))[1]
        load_into_cache(folder)
        found[name] = own | {each: _task(name, each, folder) for each in (*WORKS, "memory")}
        print(name, json.dumps(found[name]), file=sys.stderr, flush=True)
        shutil.rmtree(folder)
    return {"contenders": found, "limits": limits.measure()}


def report(found: dict[str, Any]) -> str:
    def shown(figures: dict[str, float], key: str, form: str, unit: float = 1) -> str:
        return format(figures[key] / unit, form) if figures else "none"

    rows = []
    for name, own in found["contenders"].items():
        converts = not name.startswith("torchvision")
        rows.append([
            name, *(shown(own[each], "rate", ",.0f") for each in (*WORKS, "cold")),
            shown(own["random32"], "first", ".2f"), shown(own["random32"], "cpu", ".2f"),
            shown(own["memory"], "memory", ",.0f", 1e6), shown(own["convert"] if converts else {}, "seconds", ".1f"),
            f"{own['bytes'] / 1e6:,.0f}",
        ])  # fmt: skip
    bounds = found["limits"]
    fills = [f"{bounds['fill' + each.removeprefix('random').removeprefix('centre')]:,.0f}" for each in WORKS]
    rows.append(["*filling the buffer*", *fills, *[""] * 6])
    rows.append(["*decoding alone*", *[""] * 8, f"{IMAGES / bounds['decode']:.1f}", ""])
    headings = ["images a second", *WORKS.values(), "cold disk", "first batch, s", "CPU s per 1,000", "memory, MB"]
    return table([*headings, "convert, s", "disk, MB"], rows)
