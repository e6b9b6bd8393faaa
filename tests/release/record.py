"""Writes recorded.json and the packs beside it. It is run with a released packtool first on the path, never with main:

PYTHONPATH=RELEASE python tests/release/record.py
"""

import json
import shutil
import tempfile
from pathlib import Path

import programs

import packtool.torch

with tempfile.TemporaryDirectory() as folder:
    source, many = Path(folder, "source"), Path(folder, "many")
    programs.write_source(source)
    programs.write_pack("many", source, many)
    names = [*programs.CONVERSIONS, "polygons"]
    for name in names:
        shutil.rmtree(programs.PACKS / name, ignore_errors=True)
        programs.write_pack(name, source, programs.PACKS / name)
    recorded = {
        "batches": {name: programs.batches(programs.PACKS / name) for name in names},
        "orders": programs.orders(many),
        "broken loops": programs.broken_loops(programs.PACKS / "resized"),
        "signatures": programs.signatures({name: getattr(packtool, name) for name in packtool.__all__}),
        "torch signatures": programs.signatures({"Reader": packtool.torch.Reader}),
        "flags": programs.flags(),
    }
lines = [
    f' "{part}": ' + "{\n" + ",\n".join(f'  "{key}": {json.dumps(value)}' for key, value in found.items()) + "\n }"
    if isinstance(found, dict)
    else f' "{part}": {json.dumps(found)}'
    for part, found in recorded.items()
]
programs.RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
