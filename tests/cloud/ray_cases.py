"""Every test that starts Ray. test_ray.py runs them, where loopback is the only network."""

import shutil
import subprocess
import sys
import time

import numpy as np
import pytest

import packtool
from scripts.loopback import require_loopback_only
from scripts.sample import drawn_jpeg, write_rec
from tests.cloud.test_s3 import objects
from tests.docs.running import run_page
from tests.making import ROOT, content, convert, encoded, noise, put, python, scene
from tests.sources.making import WRITERS, write_shards

require_loopback_only()
cluster_utils = pytest.importorskip("ray.cluster_utils")
FLAGS = ["--resize", "32", "--shard-size", "200kB", "--engine", "ray"]


@pytest.fixture(scope="module")
def rec(tmp_path_factory):
    images = [encoded(scene(seed, 600, 800), "JPEG") for seed in range(7)]
    write_rec(
        rec := tmp_path_factory.mktemp("ray") / "a.rec", ((number % 5, images[number % 7]) for number in range(2000))
    )
    convert("recordio", rec, rec.parent / "local", resize=32, shard_size="200kB")
    return rec


@pytest.fixture
def cluster():
    """A head that does no work, so that every shard is made on another node."""
    nodes = cluster_utils.Cluster(
        initialize_head=True,
        head_node_args={"num_cpus": 0, "include_dashboard": False, "object_store_memory": 80 << 20},
    )
    yield nodes
    nodes.shutdown()


def test_killing_a_worker_node_still_gives_the_local_engines_bytes(cluster, rec, out):
    doomed = cluster.add_node(num_cpus=2, object_store_memory=80 << 20)
    command = [sys.executable, "-m", "packtool", "convert", "recordio", rec, out, *FLAGS, "--address", cluster.address]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not (
            len(list(out.glob("receipt-*.npz"))) >= 3 and list(out.glob("image-*.partial"))
        ):
            time.sleep(0.005)
        cluster.remove_node(doomed, allow_graceful=False)
        assert process.poll() is None and not (out / "manifest.json").exists()
        cluster.add_node(num_cpus=2, object_store_memory=80 << 20)
        assert "2000/2000" in process.communicate(timeout=300)[1] and process.returncode == 0
    assert content(out) == content(rec.parent / "local")


def test_a_cluster_writes_to_object_storage(server, cluster, rec, url):
    cluster.add_node(num_cpus=2, object_store_memory=80 << 20)
    python("-m", "packtool", "convert", "recordio", rec, url, *FLAGS, "--address", cluster.address)
    assert objects(server, url) == content(rec.parent / "local")


def test_a_cluster_makes_the_local_engines_compact_pack(cluster, pictures, tmp_path, out):
    cluster.add_node(num_cpus=2, object_store_memory=80 << 20)
    flags = ["--store", "compact", "--shard-size", "20kB", "--engine", "ray", "--address", cluster.address]
    python("-m", "packtool", "convert", "folder", pictures, out, *flags)
    convert("folder", pictures, tmp_path / "local", store="compact", shard_size="20kB")
    assert content(out) == content(tmp_path / "local")


def test_a_local_ray_reports_a_bad_sample_and_either_engine_resumes(pictures, tmp_path, out):
    for name, data in content(pictures).items():
        put(tmp_path / "s" / name, b"broken" if name == "cat/9.png" else data)
    done = python(
        "-m",
        "packtool",
        "convert",
        "folder",
        "s",
        "out",
        "--shard-size",
        "60kB",
        "--engine",
        "ray",
        "--quiet",
        check=False,
        cwd=tmp_path,
    )
    assert done.returncode == 1 and "cat/9.png: it is not an image" in done.stderr and "Traceback" not in done.stderr
    assert list(out.glob("receipt-*")) and "changed" not in convert(
        "folder", tmp_path / "s", out, shard_size="60kB", on_error="skip"
    )
    convert("folder", tmp_path / "s", tmp_path / "local", shard_size="60kB", on_error="skip")
    assert content(out) == content(tmp_path / "local")


def assert_the_local_bytes(cluster, folder, conversions):
    ray = pytest.importorskip("ray")
    ray.init(cluster.address)
    try:
        for number, (kind, source, options) in enumerate(conversions):
            by_ray, local = folder / f"ray-{number}", folder / f"local-{number}"
            convert(kind, source, by_ray, shard_size="20kB", engine="ray", address=cluster.address, **options)
            convert(kind, source, local, shard_size="20kB", **options)
            assert content(by_ray) == content(local), (number, kind)
    finally:
        ray.shutdown()


def test_a_cluster_converts_streams_archives_and_datasets(cluster, pictures, tmp_path):
    cluster.add_node(num_cpus=2, object_store_memory=80 << 20)
    sources = [("folder", shutil.make_archive(tmp_path / "a", form, pictures)) for form in ("zip", "gztar")]
    for kind in WRITERS:
        write_shards(kind, tmp_path / kind, [60, 50, 40], lambda index: "cab"[index // 50])
        sources.append((kind, tmp_path / kind))
    np.savez_compressed(tmp_path / "a.npz", x=list(map(noise, range(90))), y=range(90))
    sources += [("arrays", tmp_path / "a.npz"), ("dataset", [(noise(index), "ba"[index % 2]) for index in range(90)])]
    assert_the_local_bytes(cluster, tmp_path, [(kind, source, {}) for kind, source in sources])


def test_a_cluster_converts_masks_keypoints_and_bands(cluster, data, tmp_path):
    cluster.add_node(num_cpus=2, object_store_memory=80 << 20)
    sources = [
        ("segmentation", "segmentation/dubai-rgb", {"mask_values": "colors", "resize": 64}),
        ("segmentation", "segmentation/ade20k-gray", {"store": "compact"}),
        ("detection", "coco-instances/tiny-coco", {"with_": "masks"}),
        ("detection", "coco-keypoints/mmpose", {"with_": "masks,keypoints"}),
        ("folder", "tiff/sentinel2-12band", {"color": "all", "dtype": "uint16"}),
    ]
    assert_the_local_bytes(cluster, tmp_path, [(kind, data / name, options) for kind, name, options in sources])


def test_the_manuals_snippet(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_rec(tmp_path / "val.rec", ((seed % 3, drawn_jpeg(seed % 3, seed)) for seed in range(24)))
    run_page(ROOT / "docs/guides/many-gpus.md", "ray")
    assert len(packtool.Dataset("by-ray")) == 24
