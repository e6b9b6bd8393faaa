"""A real S3 server on loopback, for the tests and the benchmark. It needs SeaweedFS's `weed` on the PATH."""

import contextlib
import json
import socket
import subprocess
import time
from pathlib import Path
from typing import Any

KEY, SECRET = "dummy-key", "dummy-secret"


class Server:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with contextlib.ExitStack() as stack:
            self._ports = [
                stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(8)
            ]
        self.port = self._ports[0]
        identity = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))

    def environment(self) -> dict[str, str]:
        """What makes a client use this server, and look nowhere else for keys."""
        return {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def files(self) -> Any:
        import s3fs

        endpoint = f"http://127.0.0.1:{self.port}"
        return s3fs.S3FileSystem(
            key=KEY, secret=SECRET, endpoint_url=endpoint, use_listings_cache=False, skip_instance_cache=True
        )

    def start(self) -> None:
        names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
        flags = [f"-{name}={port}" for name, port in zip(names, self._ports, strict=True)]
        flags += [
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-s3.ip.bind=127.0.0.1",
            "-master.telemetry=false",
            "-s3.port.iceberg=0",
        ]
        flags += [
            "-s3",
            "-s3.config=s3.json",
            "-dir=.",
            "-volume.max=64",
            "-master.volumeSizeLimitMB=1000",
            "-volume.preStopSeconds=0",
        ]
        with (self.folder / "log.txt").open("a") as log:
            self._process = subprocess.Popen(["weed", "server", *flags], cwd=self.folder, stdout=log, stderr=log)
        deadline = time.monotonic() + 120
        while self._process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return
            time.sleep(0.1)
        self.stop()
        raise RuntimeError(f"weed did not start:\n{(self.folder / 'log.txt').read_text()[-2000:]}")

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()

    def __enter__(self) -> "Server":
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
