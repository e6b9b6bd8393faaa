"""Writes recorded.json. It is run with the last release first on the path, never with main:

PYTHONPATH=RELEASE python tests/release/record.py

The packs in tests/packs stay as the releases that they are from wrote them.
"""

import json
import re
import tempfile
from pathlib import Path

import programs

import packtool

release = Path(packtool.__file__).parents[1]
manual = "".join(page.read_text() for page in [release / "README.md", *release.glob("docs/**/*.md")])
shown = set(re.findall(r"[\w-]+", " ".join(re.findall(r"```.*?```|`[^`]+`", manual, re.S))))
with tempfile.TemporaryDirectory() as folder:
    programs.write_pack("many", None, many := Path(folder, "many"))
    recorded = {
        "batches": {name: programs.batches(programs.PACKS / name) for name in [*programs.CONVERSIONS, "polygons"]},
        "orders": programs.orders(many),
        "saved state": programs.saved_state(programs.PACKS / "resized"),
        "broken loops": programs.broken_loops(programs.PACKS / "resized"),
        "sides": programs.sides(many),
        "edited sides": packtool.Dataset(programs.PACKS.parent / "version-2/edited").split(0.4)[1].tolist(),
        "names": sorted(name for name in programs.names() if re.split("[ .]", name)[-1] in shown),
        "json keys": programs.json_keys(),
        "exit statuses": programs.exit_statuses(),
    }
lines = [
    f' "{part}": ' + "{\n" + ",\n".join(f'  "{key}": {json.dumps(value)}' for key, value in found.items()) + "\n }"
    if isinstance(found, dict)
    else f' "{part}": {json.dumps(found)}'
    for part, found in recorded.items()
]
programs.RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
