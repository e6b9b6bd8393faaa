import os
import random
import shutil
import sys
import uuid
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import packtool
from packtool import kernel
from packtool.images import jpeg
from scripts.s3_server import Server
from tests.making import ROOT, class_folders

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or importing it asks the network for its latest release
os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", GLOO_SOCKET_IFNAME="lo")
collect_ignore = [] if sys.platform == "win32" else ["test_windows.py"]


def _fail_if_skipped(report):
    """CI provides everything but a GPU, so there any other skip is a hole in the tests."""
    if report.skipped and os.environ.get("PACKTOOL_NO_SKIPS") and "no CUDA device" not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"skipped, with PACKTOOL_NO_SKIPS set: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_skipped((yield))


def pytest_collection_modifyitems(items):
    for item in items:
        if {"server", "mxnet_python", "fashion", "data", "emulated"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def _no_waiting_for_the_disk():
    """Only a power cut could tell, and the waits would double the tests' time. Other processes still sync."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", os.fstat)
        if sys.platform == "darwin":
            import fcntl

            patch.setattr(fcntl, "F_FULLFSYNC", fcntl.F_GETFD)
        yield


@pytest.fixture(autouse=True)
def _same_draws_in_every_run(monkeypatch):
    """Each Reader still draws a seed of its own."""
    monkeypatch.setattr("secrets.randbits", random.Random(0).getrandbits)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(0)


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("PACKTOOL_DATA") or ROOT.parent / "shared" / "data")
    if not (folder / "imagenet").is_dir():
        pytest.skip("the public test data is not in ../shared/data, and PACKTOOL_DATA names no other folder")
    return folder


@pytest.fixture(scope="session")
def fashion():
    folder = Path("/usr/share/datasets/fashion-mnist")
    if not folder.is_dir():
        pytest.skip("Debian's dataset-fashion-mnist is not installed")
    return folder


@pytest.fixture(scope="session")
def mxnet_python():
    if not shutil.which(os.environ.get("PACKTOOL_MXNET_PYTHON", "")):
        pytest.skip("PACKTOOL_MXNET_PYTHON does not name a Python that has MXNet")
    return os.environ["PACKTOOL_MXNET_PYTHON"]


@pytest.fixture(params=kernel.PATHS)
def path(request, monkeypatch):
    """Each of the kernel's paths in turn."""
    monkeypatch.setattr(kernel, "chosen_path", lambda: request.param)
    return request.param


@pytest.fixture(params=["turbojpeg", "opencv"])
def decoder(request, monkeypatch):
    monkeypatch.setenv("PACKTOOL_JPEG", request.param)
    jpeg._turbo.cache_clear()
    if jpeg.decoder_name() != request.param:
        jpeg._turbo.cache_clear()
        pytest.skip("libturbojpeg is not installed")
    yield request.param
    jpeg._turbo.cache_clear()


@pytest.fixture(scope="session")
def pictures(tmp_path_factory):
    """30 PNGs of many sizes in 3 class folders."""
    return class_folders(tmp_path_factory.mktemp("pictures"))


@pytest.fixture(scope="session")
def mixed(pictures, tmp_path_factory):
    """Those, at their own sizes, in several shards."""
    out = tmp_path_factory.mktemp("mixed")
    packtool.convert("folder", pictures, out, shard_size="60kB", quiet=True)
    return out


@pytest.fixture(scope="session")
def numbered(tmp_path_factory):
    """1,003 samples of 8 x 8 noise in one shard. Sample i has the label i % 10."""
    out, images = (
        tmp_path_factory.mktemp("numbered"),
        np.random.default_rng(0).integers(0, 256, (1003, 8, 8, 3), np.uint8),
    )
    with packtool.Writer(out) as writer:
        for index, image in enumerate(images):
            writer.add(image, index % 10)
    return out


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    pytest.importorskip("s3fs")
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS's weed is not on the PATH")
    with pytest.MonkeyPatch.context() as patch, Server(tmp_path_factory.mktemp("seaweedfs")) as running:
        for name, value in running.environment().items():
            patch.setenv(name, value)
        running.files().mkdir("packs")
        # A new server stalls its second write for 15 s. The client tries again, and the stalled one may land later.
        for number in range(3):
            running.files().pipe_file(f"packs/first/{number}", bytes(3000))
        yield running


@pytest.fixture
def url(server):
    return f"s3://packs/{uuid.uuid4().hex}"
