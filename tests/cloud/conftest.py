import shutil
import uuid

import pytest

from scripts.s3_server import Server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    pytest.importorskip("s3fs")
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS's weed is not on the PATH")
    with pytest.MonkeyPatch.context() as patch, Server(tmp_path_factory.mktemp("seaweedfs")) as running:
        for name, value in running.environment().items():
            patch.setenv(name, value)
        running.files().mkdir("packs")
        yield running


@pytest.fixture
def url(server):
    return f"s3://packs/{uuid.uuid4().hex}"
