"""Every example of the manual runs, on drawn inputs."""

import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from packtool.sources.formats import FORMATS
from scripts.loopback import loopback_only, why_no_namespace
from tests.docs.inputs import make_inputs
from tests.docs.running import blocks, run_command, run_page
from tests.making import ROOT, cli

pytestmark = pytest.mark.slow
PAGES = {
    page.relative_to(ROOT).as_posix().removeprefix("docs/"): page
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
}
CHECKED_BELOW = "tutorial.md", "guides/competition.md", "reference/sources.md"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def printed_by(name, need="", launcher=list, path=()):
    """In a process of its own, since frameworks keep state."""
    own = [block for block in blocks(PAGES[name]) if block.need == need]
    for module in re.findall(r"^(?:import|from) (?:packtool\.(?=torch))?(\w+)", "".join(b.code for b in own), re.M):
        if module != need and not importlib.util.find_spec(module):
            pytest.skip(f"{module} is not installed")
    make_inputs("".join(block.code for block in own if block.language == "sh"))
    settings = {"KERAS_BACKEND": "torch", "HF_HUB_DISABLE_TELEMETRY": "1", "YOLO_CONFIG_DIR": os.getcwd()}
    # Ultralytics keeps its results elsewhere if it sees this.
    settings = {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"} | settings
    done = subprocess.run(
        launcher([sys.executable, "-m", "tests.docs.running", str(PAGES[name]), need]),
        env=settings | {"PYTHONPATH": os.pathsep.join([str(ROOT), *path])},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-4000:]
    return done.stdout


def test_every_block_is_one_that_a_test_runs():
    found = {(name, block.need, block.language) for name, page in PAGES.items() for block in blocks(page)}
    assert {language for _, _, language in found} == {"sh", "python", "text"}
    assert {(name, need) for name, need, _ in found if need} == {
        ("guides/many-gpus.md", "s3"),
        ("guides/many-gpus.md", "ray"),  # by tests/cloud/ray_cases.py
        ("guides/yolo.md", "ultralytics"),
    }


@pytest.mark.parametrize(
    "name",
    [
        name
        for name, page in PAGES.items()
        if name not in CHECKED_BELOW and any(block.language != "text" for block in blocks(page))
    ],
)
def test_a_pages_examples_run(name):
    assert not re.search(r"\bnan\b", printed_by(name))


def test_the_tutorial_learns_the_shapes_and_serves_the_right_one():
    lines = printed_by("tutorial.md").splitlines()
    assert lines[-1] == "triangle" and int(re.fullmatch(r"epoch 19: (\d+) of 180 right", lines[-2])[1]) > 165


def test_the_competitions_submission_has_the_rows_that_it_asks_for():
    printed_by("guides/competition.md")
    ours, asked = (
        Path(name).read_text().splitlines() for name in ("submission.csv", "competition/sample_submission.csv")
    )
    assert [row.split(",")[0] for row in ours] == [row.split(",")[0] for row in asked]


@pytest.mark.parametrize("kind", FORMATS)
def test_each_kinds_example_converts(kind):
    command = FORMATS[kind].command(kind)
    assert command in cli("convert", "--help").out
    make_inputs(command)
    run_command(command)
    assert cli("verify", "out").status == 0


def test_the_object_storage_example(server):
    make_inputs(" val.rec")
    assert "s3://" in repr(run_page(PAGES["guides/many-gpus.md"], "s3")["reader"])


def test_ultralytics_trains_from_the_packs_alone():
    if not (folder := os.environ.get("PACKTOOL_ULTRALYTICS_PATH")) or why_no_namespace():
        pytest.skip("it needs Ultralytics in PACKTOOL_ULTRALYTICS_PATH, and a network namespace")
    printed_by("guides/yolo.md")
    for file in Path("cells/images").rglob("*.jpg"):
        file.unlink()
    printed_by("guides/yolo.md", "ultralytics", loopback_only, [folder])
    assert list(Path().rglob("best.pt"))
