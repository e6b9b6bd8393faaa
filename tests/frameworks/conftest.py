import numpy as np
import pytest

import packtool


@pytest.fixture(scope="session")
def packs(tmp_path_factory):
    """203 and 101 samples, which no batch size or count of ranks here divides. Each of 3 classes has its own colour."""
    folder, rng = tmp_path_factory.mktemp("packs"), np.random.default_rng(0)
    for split, count in (("train", 203), ("val", 101)):
        with packtool.Writer(folder / split, classes=["red", "green", "blue"]) as writer:
            for index in range(count):
                image = rng.integers(0, 60, (16, 16, 3), np.uint8)
                image[:, :, index % 3] += 150
                writer.add(image, index % 3)
    return folder


@pytest.fixture(autouse=True)
def _offline(monkeypatch):
    for name, value in {"HF_HUB_DISABLE_TELEMETRY": "1", "JAX_PLATFORMS": "cpu", "OMP_NUM_THREADS": "1"}.items():
        monkeypatch.setenv(name, value)
