"""Each example checks its own epochs, and says so."""

import importlib.util
import os
import subprocess
import sys

import pytest

from scripts.loopback import loopback_only, why_no_namespace
from tests.making import ROOT, python
from tests.torch.test_training import accuracy, torchrun

pytestmark = pytest.mark.slow


def assert_whole_epochs(output, count):
    for epoch in range(2):
        assert output.count(f"trained in epoch {epoch}: each of 203 samples once") == count
    assert output.count("scored: each of 101 samples once") >= 2 * count


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("framework", ["lightning", "accelerate", "transformers", "timm", "keras"])
def test_an_example_trains_on_each_sample_once_and_scores_each_once(packs, framework, count, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    pytest.importorskip(framework)
    arguments = ["-m", f"examples.with_{framework}", packs]
    done = python(*arguments) if count == 1 else torchrun(count, *arguments)
    assert_whole_epochs(done.stdout, count)
    assert "PacktoolWarning" not in done.stderr
    assert 60 < accuracy(done) <= 100 or framework == "timm"  # whose BatchNorm needs more steps than these


def test_timms_own_loader_takes_a_dataset(packs):
    pytest.importorskip("timm")
    assert python("-m", "examples.with_timm", packs, "--create-loader").stdout.count("scored: each of 101") == 2


@pytest.mark.parametrize("example", ["keras", "jax"])
def test_on_jax(packs, example, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    pytest.importorskip("jax")
    done = python("-m", f"examples.with_{example}", packs)
    assert_whole_epochs(done.stdout, 1)
    assert accuracy(done) > 60


@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_keras_gets_the_readers_epochs_and_the_batch_that_it_names(packs, backend):
    if not importlib.util.find_spec("keras"):
        pytest.skip("keras is not installed")
    python(ROOT / "tests/frameworks/keras_program.py", packs, env={"KERAS_BACKEND": backend})


def test_jax_on_two_processes(packs):
    """JAX's gloo listens on the address of the machine's name, so this runs where there is only loopback."""
    pytest.importorskip("jax")
    if reason := why_no_namespace():
        pytest.skip(reason)
    both = 'RANK=0 "$@" & first=$!; RANK=1 "$@" && wait $first'
    command = loopback_only(["sh", "-c", both, "sh", sys.executable, "-m", "examples.with_jax", str(packs)])
    variables = {**os.environ, "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}
    done = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr[-3000:]
    assert_whole_epochs(done.stdout, 2)
    assert accuracy(done) > 60
