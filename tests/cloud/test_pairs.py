import numpy as np

import packtool
from tests.cloud.test_s3 import objects
from tests.making import content, convert, noise, put


def test_a_bucket_gives_the_local_bytes_and_patches_of_every_role(server, url, tmp_path, out):
    for at in range(9):
        put(tmp_path / f"pairs/rgb/{at}.png", noise(at, 40, 48))
        put(tmp_path / f"pairs/depth/{at}.png", noise(at, 20, 24)[..., 0] * np.uint16(200))
    for folder in out, url:
        convert("pairs", tmp_path / "pairs", folder, store="compact", shard_size="8kB")
    assert objects(server, url) == content(out)
    options = {"shuffle": True, "seed": 0, "crop": packtool.RandomCrop(16), "patches_per_image": 2}
    local, remote = (list(packtool.Reader(each, 4, cache_dir=tmp_path / "cache", **options)) for each in (out, url))
    np.testing.assert_equal(remote, local)
    np.testing.assert_array_equal(packtool.Dataset(url)[3][1][..., 0], noise(3, 20, 24)[..., 0] * np.uint16(200))
