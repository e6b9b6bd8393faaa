"""Runs each page's snippets in order, in a folder that has the inputs that they name."""

import dataclasses
import importlib.util
import re
import shlex
import shutil
import sys
import types
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

import packtool
from packtool import tiny
from packtool.augment.translators.albumentations import STEPS
from packtool.pack.field_types import FIELD_TYPES
from packtool.pack.manifest import SCHEMA
from packtool.sources.formats import FORMATS
from packtool.stores import STORES
from packtool.write.options import Options
from scripts.sample import drawn_jpeg, write_rec
from tests.making import ROOT, class_folders, cli, column, convert, noise, put, python
from tests.segmentation.making import ids, simple_set
from tests.sources.drawn_objects import write_coco
from tests.stores import nibbles

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
NEEDS = {
    "pytorch.md": ["timm"], "augmenting.md": ["timm"], "reading.md": ["torchvision"],
    "albumentations.md": ["albumentations", "torch"], "foreign-steps.md": ["torchvision"],
    "frameworks.md": ["timm", "accelerate", "transformers", "keras"], "objects.md": ["torch", "pycocotools"],
    "detection.md": ["torchvision", "pycocotools"],
}  # fmt: skip


def run_page(page, needs=""):
    """Runs the snippets whose language is followed by the word `needs`, or by none if that is empty."""
    names = {}
    for language, word, code in re.findall(r"```(\w+) ?(\w*)\n(.*?)```", page.read_text(), re.S):
        if word == needs and language == "python":
            exec(code, names)
        elif word == needs:
            for line in code.splitlines():
                words = shlex.split(line, comments=True)
                if words[-2:-1] == [">"]:
                    Path(words[-1]).write_text(python("-m", *words[:-2], cwd=None).stdout)
                elif words[0] == "packtool":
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


def make_packs_for(name):
    if name in ("reading.md", "augmenting.md", "albumentations.md", "foreign-steps.md", "batches.md"):
        put(Path("train.py"), "import packtool\ntrain_transform = [packtool.augment.RandomResizedCrop(64)]")
        convert("imagenet", "val.rec", "out")
        shutil.copytree(ROOT / "tests/packs/version-1/detection", "objects")
    for number in range(6) if name in ("pairs.md", "batches.md") else ():
        small = np.random.default_rng(number).integers(0, 256, (50 + 10 * number, 80, 3), np.uint8)
        large = small.repeat(4, 0).repeat(4, 1)
        put(Path(f"restoration/LR/{number}x4.png"), small), put(Path(f"restoration/HR/{number}.png"), large)
        (
            put(Path(f"rooms/rgb/{number}.png"), small),
            put(Path(f"rooms/depth/{number}.png"), small[..., 0] * np.uint16(40)),
        )
        put(Path(f"captioned/{number}.png"), large), put(Path(f"captioned/{number}.txt"), f"noise number {number}")
    if name == "segmentation.md":
        for split in ("train", "val"):
            simple_set(Path("streets", split), map(ids, range(3)))
    if name in ("objects.md", "detection.md"):
        for split in ("train2017", "val2017"):
            write_coco(Path("coco"), split)
    for file in [*Path().glob("streets/val/images/*"), *Path().glob("coco/val2017/*")]:  # or they are training's
        ImageOps.invert(Image.open(file)).save(file)
    if name == "frameworks.md":
        for split in ("train", "val"):
            convert("folder", "photos", f"packs/{split}", size=32)
    if name == "changing.md":
        put(Path("new-photos/dog/0.png"), noise(1))
        for source, out in (("photos", "base"), ("new-photos", "week2")):
            convert("folder", source, out, size=8)
        put(Path("second-camera/cat/0.png"), noise(2))
        put(Path("fixes.csv"), "cat/7.png,dog\n")
        put(Path("blurred.txt"), "ant/0.png\n")
        rows = [f"{kind}/{n}.png,{kind},{n % 5},p{n}\n" for kind in ("ant", "bee", "cat") for n in range(10)]
        convert(
            "folder",
            "photos",
            "scans",
            size=8,
            labels=put(Path("scans.csv"), "file,label,fold,patient_id\n" + "".join(rows)),
        )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.slow
def test_every_snippet_runs_and_every_link_leads_somewhere(inputs, page):
    for module in NEEDS.get(page.name, ()):
        if not importlib.util.find_spec(module):
            pytest.skip(f"{module} is not installed")
    make_packs_for(page.name)
    if page.name == "frameworks.md":  # they keep state, which other tests must not inherit
        code = f"from tests.test_docs import *; run_page(Path({str(page)!r}))"
        python("-c", code, cwd=None, env={"PYTHONPATH": str(ROOT), "KERAS_BACKEND": "torch"})
    else:
        run_page(page)
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / (target or page.name)).read_text(), re.M)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_the_object_storage_snippets(inputs, server):
    assert "s3://" in repr(run_page(ROOT / "docs/large-datasets.md", "s3")["reader"])


def test_the_example_source_converts(tmp_path, out, monkeypatch):
    monkeypatch.setitem(
        sys.modules, "packtool.sources.formats.one", types.SimpleNamespace(**run_page(ROOT / "docs/architecture.md"))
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


def test_a_pack_written_from_the_format_page_reads(inputs):
    images = run_page(ROOT / "docs/format.md")["images"]
    assert np.array_equal(column("by-hand", "image"), images) and column("by-hand", "name") == ["one", "two"]
    assert np.allclose(next(iter(tiny.Reader("by-hand", 2)))[0], images.transpose(0, 3, 1, 2) / 255)


def test_the_format_page_gives_every_key_and_the_manual_every_kind():
    page, manual = ((ROOT / "docs" / name).read_text() for name in ("format.md", "converting.md"))
    assert [key for keys in SCHEMA.values() for key in keys if f"`{key}`" not in page and f'"{key}"' not in page] == []
    assert all(f"| `{kind}` |" in manual for kind in FIELD_TYPES)


def test_the_manual_names_every_step():
    page = (ROOT / "docs/augmenting.md").read_text()
    assert [name for name in packtool.augment.__all__ if f"`{name}" not in page] == []
    page = (ROOT / "docs/albumentations.md").read_text()
    assert [name for name in STEPS if f"`{name}`" not in page] == []
