import numpy as np
import pytest

from tests.augment.making import pack_of, photo


@pytest.fixture(scope="session", params=[3, 1], ids=["rgb", "gray"])
def samples(request, tmp_path_factory):
    """Some images of several sizes, and their pack."""
    sizes = [(64, 64), (45, 71), (90, 37), (33, 130)]
    images = [photo(seed, *size)[:, :, : request.param] for seed, size in enumerate(sizes)]
    images.append(np.full((40, 41, request.param), 201, np.uint8))
    return images, pack_of(images, tmp_path_factory.mktemp("samples"))


@pytest.fixture(scope="session")
def squares(tmp_path_factory):
    """53 images of 24 x 24, and their pack of several shards. Sample i has the label i % 7."""
    images = np.stack([photo(seed, 24, 24) for seed in range(53)])
    return images, pack_of(images, tmp_path_factory.mktemp("squares"), shard_size="20kB")
