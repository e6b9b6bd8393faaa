"""What the manual says, against the product."""

import dataclasses
import importlib.util
import inspect
import re
import sys
import types

import numpy as np
import pytest

import packtool
from packtool import tiny
from packtool.extras import FLOORS
from packtool.pack.manifest import SCHEMA
from packtool.sources.formats import FORMATS
from packtool.sources.options import flag_of
from packtool.stores import STORES
from packtool.write.options import Options
from scripts.benchmark.__main__ import PARTS
from tests.docs.running import run_page
from tests.making import ROOT, cli, column, content, convert, noise, put, python
from tests.sources.drawn_objects import write_coco
from tests.stores import nibbles


def text_of(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def test_the_example_source_converts(tmp_path, out, monkeypatch):
    monkeypatch.setitem(
        sys.modules, "packtool.sources.formats.one", types.SimpleNamespace(**run_page(ROOT / "docs/contributing.md"))
    )
    monkeypatch.setitem(FORMATS, "one", "")
    packtool.convert(put(tmp_path / "a.png", noise(0)), out)
    assert np.array_equal(column(out, "image"), [noise(0)])


def test_the_example_store_works_everywhere(pictures, out, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "packtool.stores.nibbles", nibbles)
    monkeypatch.setitem(STORES, "nibbles", "")
    option = next(field for field in dataclasses.fields(Options) if field.name == "store")
    monkeypatch.setattr(option, "metadata", {**option.metadata, "value": tuple(STORES)})  # it was made at import
    convert("folder", pictures, out, store="nibbles", shard_size="20kB")
    convert("folder", pictures, tmp_path / "raw")
    expected = [(image >> 4) * 17 for image in column(tmp_path / "raw", "image")]
    read = [image for images, _ in packtool.Reader(out, 4, crop=None, dtype="uint8", layout="NHWC") for image in images]
    assert len(read) == 30 and all(map(np.array_equal, read + column(out, "image"), expected * 2))
    assert "cut to 4 bits" in cli("inspect", out).out and cli("verify", out, "--source", pictures).status == 0
    monkeypatch.delitem(STORES, "nibbles")
    assert "needs store:nibbles" in cli("inspect", out).err


def test_a_pack_written_from_the_format_page_reads(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    images = run_page(ROOT / "docs/format.md")["images"]
    assert np.array_equal(column("by-hand", "image"), images) and column("by-hand", "name") == ["one", "two"]
    assert np.allclose(next(iter(tiny.Reader("by-hand", 2)))[0], images.transpose(0, 3, 1, 2) / 255)


def test_the_format_page_gives_every_key():
    page = text_of("format.md")
    assert [key for keys in SCHEMA.values() for key in keys if f"`{key}`" not in page and f'"{key}"' not in page] == []


def test_the_reference_has_every_step():
    assert [name for name in packtool.augment.__all__ if f"| `{name}(" not in text_of("reference/steps.md")] == []


def test_the_manual_states_each_floor():
    page = text_of("installing.md")
    assert [name for name, floor in FLOORS.items() if f"`{name.partition('.')[0]}` | {floor} |" not in page] == []


def test_help_lists_each_option_of_convert_once_and_the_kind_as_optional():
    printed = cli("convert", "--help").out
    flags = [flag_of(each.name) for each in dataclasses.fields(Options)]
    assert sorted(re.findall(r"^  (--[\w-]+)", printed, re.M)) == sorted(flags)
    assert printed.startswith("Usage: packtool convert [KIND] SRC OUT [OPTIONS]") and "required" not in printed


def test_every_flag_that_the_manual_names_exists():
    commands = ["convert"], ["inspect"], ["verify"], ["relabel"], ["bench"], ["export", "hdf5"], []
    known = set(re.findall(r"--[a-z-]+", "".join(cli(*command, "--help").out for command in commands)))
    pages = [ROOT / "README.md", *(page for page in ROOT.glob("docs/*/*.md"))]
    named = {flag for page in pages for flag in re.findall(r"`(--[a-z-]+)", page.read_text(encoding="utf-8"))}
    assert len(named) > 50 and named <= known


def test_the_architecture_names_every_part_of_the_tree_and_no_other():
    package, page = ROOT / "packtool", text_of("architecture.md")
    files = [*package.rglob("*"), *ROOT.glob("tests/reference/*"), *ROOT.glob("*.py")]
    paths = [path.as_posix() + "/" * path.is_dir() for path in files]
    named = set(re.findall(r"`([\w/]+(?:/|\.py|\.c|\.h))`", page))
    assert [name for name in named if not any(path.endswith(f"/{name}") for path in paths)] == []
    parts = [*package.glob("[a-z]*.py"), *package.glob("*/__init__.py"), *package.glob("*/*/__init__.py")]
    parts = [f"{path.parent.name}/" if path.name == "__init__.py" else path.name for path in parts]
    assert [part for part in parts if not any(f"/{part}" in f"/{name}" for name in named)] == []


def test_the_benchmarks_give_the_command_of_every_part():
    given = re.findall(r"`scripts/compare (\w+)`", text_of("benchmarks.md") + text_of("contributing.md"))
    assert sorted(set(given)) == sorted(PARTS)


@pytest.mark.slow
def test_the_reference_is_what_the_code_gives(tmp_path):
    for module in ("lightning", "accelerate", "transformers", "keras"):
        if not importlib.util.find_spec(module):
            pytest.skip(f"{module} is not installed")
    python("-m", "scripts.manual", tmp_path)
    assert content(tmp_path) == content(ROOT / "docs/reference"), "Run python -m scripts.manual"


@pytest.mark.slow
def test_the_site_builds_strictly_and_its_search_finds_the_reference(tmp_path):
    """A link or an anchor that leads nowhere, or a page that the navigation lacks, fails the build."""
    if not importlib.util.find_spec("mkdocs"):
        pytest.skip("mkdocs is not installed")
    python("-m", "mkdocs", "build", "--site-dir", tmp_path)
    assert "shuffle_window" in (tmp_path / "search/search_index.json").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["Reader", "DetectionReader"])
def test_the_defaults_that_a_torch_readers_signature_shows_are_the_real_ones(tmp_path, out, name):
    torch = pytest.importorskip("torch")
    kind = getattr(packtool.torch, name)
    convert("detection", write_coco(tmp_path / "coco"), out, normalize="imagenet")
    shown = {key: each.default for key, each in list(inspect.signature(kind).parameters.items())[2:]}
    torch.testing.assert_close(next(iter(kind(out, 3, **shown))), next(iter(kind(out, 3))), rtol=0, atol=0)
