"""Runs each page's snippets in order, in a folder that has the inputs that they name."""

import re
import shlex
import sys
import types

import numpy as np
import pytest

from packtool.sources.kinds import KINDS
from scripts.sample import drawn_jpeg, write_rec
from tests.making import ROOT, class_folders, column, convert, noise, put, python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def run_page(page, needs=""):
    """Runs the snippets whose language is followed by the word `needs`, or by none if that is empty."""
    names = {}
    for language, word, code in re.findall(r"```(\w+) ?(\w*)\n(.*?)```", page.read_text(), re.S):
        if word == needs and language == "python":
            exec(code, names)
        elif word == needs:
            for line in code.splitlines():
                words = shlex.split(line, comments=True)
                if words[0] == "packtool":
                    python("-m", *words, cwd=None)
                else:  # these install, so .ci/run is what runs them
                    assert words[0] == "pip" or (ROOT / words[0]).is_file(), line
    return names


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_rec(tmp_path / "val.rec", ((seed % 3, drawn_jpeg(seed % 3, seed)) for seed in range(24)))
    class_folders(tmp_path / "photos")
    put(tmp_path / "flat/a.png", noise(0))
    put(tmp_path / "labels.csv", "file,label\na.png,cat\n")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_snippet_runs_and_every_link_leads_somewhere(inputs, page):
    if page.name == "pytorch.md":
        pytest.importorskip("torchvision")
    if page.name == "reading.md":
        convert("imagenet", "val.rec", "out")
    run_page(page)
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / (target or page.name)).read_text(), re.M)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_the_object_storage_snippets(inputs, server):
    assert "s3://" in repr(run_page(ROOT / "docs/large-datasets.md", "s3")["reader"])


def test_the_example_source_converts(tmp_path, out, monkeypatch):
    monkeypatch.setitem(
        sys.modules, "packtool.sources.one", types.SimpleNamespace(**run_page(ROOT / "docs/architecture.md"))
    )
    monkeypatch.setitem(KINDS, "one", "")
    convert("one", put(tmp_path / "a.png", noise(0)), out)
    assert np.array_equal(column(out, "image"), [noise(0)])
