"""Segmentation sets and their packs in object storage."""

import io

import numpy as np
import pytest
import tifffile

import packtool
from packtool import augment
from tests.cloud.test_s3 import objects, uploaded
from tests.making import cli, content, convert, put
from tests.segmentation.making import ids


@pytest.mark.parametrize("masks", [None, "inside", "outside"])
def test_a_bucket_gives_the_local_bytes_and_batches(server, url, tmp_path, out, masks):
    for at in range(4):
        values = np.random.default_rng(at).integers(0, 9000, (24, 32, 5), np.uint16)
        tifffile.imwrite(file := io.BytesIO(), values, photometric="minisblack", planarconfig="contig")
        put(tmp_path / f"s/images/{at}.tif", file.getvalue())
        put(tmp_path / f"s/masks/{at}.png", ids(at))
    uploaded(server, tmp_path / "s", url)
    for root, pack in ((tmp_path / "s", out), (url, f"{url}-out")):
        source, options = f"{root}/images" if masks == "outside" else root, {"masks": masks and f"{root}/masks"}
        convert("segmentation", source, pack, color="all", shard_size="16kB", **options)
    assert objects(server, f"{url}-out") == content(out) and cli("verify", f"{url}-out").status == 0
    steps = [augment.ScaleJitter((32, 32)), augment.RandomCrop(32, pad_if_needed=True)]
    if masks == "inside":
        steps.insert(1, augment.Python(lambda image, rng: image // 2, moves_pixels=False))
    local, remote = (next(iter(packtool.Reader(pack, 4, seed=0, augment=steps))) for pack in (out, f"{url}-out"))
    assert all(map(np.array_equal, local, remote)) and local[0].shape == (4, 5, 32, 32)
