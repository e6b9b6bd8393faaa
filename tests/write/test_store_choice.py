"""The table of stores that --dry-run prints."""

import os
import re

import numpy as np
import pytest

from packtool.amounts import format_bytes, parse_bytes
from packtool.machine import memory_bytes
from packtool.write.plan.store_choice import Trial, table
from tests.making import cli, column, content, convert, noise, put
from tests.stores.making import psnr

STORES = ["raw", "compact", "jpeg"]


def rows_in(printed):
    return dict(re.findall(r"^  (raw|compact|jpeg) +(.*)", printed, re.M))


def dry_run(*arguments):
    status, printed, _ = cli("convert", *arguments, "--dry-run")
    assert status == 0
    return printed


@pytest.mark.parametrize(
    ("chosen", "own"), [("raw", {}), ("compact", {}), ("jpeg", {}), ("jpeg", {"quality": 40, "subsampling": "444"})]
)
def test_each_row_foretells_the_pack_in_that_store(pictures, tmp_path, out, chosen, own):
    flags = [word for name, value in own.items() for word in (f"--{name}", value)]
    rows = rows_in(dry_run("folder", pictures, out, "--resize", 44, "--store", chosen, *flags))
    assert list(rows) == STORES and not out.exists()
    for store, row in rows.items():
        convert("folder", pictures, pack := tmp_path / store, resize=44, store=store, **own if store == chosen else {})
        size = parse_bytes("size", re.match(r"[\d.]+ \w+", row)[0])
        assert size == pytest.approx(sum(map(len, content(pack).values())), rel=0.05)
        mean = np.mean(list(map(psnr, column(pack, "image"), column(tmp_path / "raw", "image"))))
        assert ("exact" if store == "raw" else f"PSNR {mean:.1f} dB") in row
        assert row.endswith("(chosen)") == (store == chosen)


@pytest.mark.parametrize(
    ("memory", "fitting"), [(1200, STORES), (1150, STORES[1:]), (400, ["jpeg"]), (160, []), (None, [])]
)
def test_a_pack_fits_if_its_images_and_fields_take_nine_tenths_of_the_memory_at_most(memory, fitting):
    trials = {"raw": Trial(100, 60), "compact": Trial(32, 40), "jpeg": Trial(10, 35)}
    rows = rows_in("\n".join(table(trials, "compact", 320, 50, memory)))
    assert [int(row.split()[0]) for row in list(rows.values())[1:]] == [370, 150]
    assert [store for store, row in rows.items() if "fits" in row] == fitting
    assert all(("does not fit" in row) == bool(memory and store not in fitting) for store, row in rows.items())


@pytest.mark.skipif(not memory_bytes(), reason="the system does not tell its memory")
def test_the_stores_are_held_against_this_machines_memory(tmp_path, out):
    count = memory_bytes() * 2 // (256 * 256 * 3)  # raw takes twice the memory
    sparse = put(tmp_path / "a.idx3", bytes([0, 0, 8, 3]) + count.to_bytes(4, "big") + bytes([0, 0, 0, 1] * 2))
    os.truncate(sparse, 16 + count)
    printed = dry_run("mnist", sparse, out, "--size", 256, "--color", "rgb")
    assert f"in {format_bytes(memory_bytes())} of memory" in printed and "--store compact" in printed
    assert ["does not fit" in row for row in rows_in(printed).values()] == [True, False, False]


def test_a_store_that_cannot_hold_the_images_says_so(tmp_path, out):
    put(tmp_path / "s/a.png", noise(0, 1, 65_501))
    rows = rows_in(dry_run("folder", tmp_path / "s", out))
    assert "can't hold them" in rows["jpeg"] and "PSNR" in rows["compact"]


def test_a_float_pack_has_no_choice(pictures, out):
    printed = dry_run("folder", pictures, out, "--dtype", "float16")
    assert "Nothing was written" in printed and not rows_in(printed)
