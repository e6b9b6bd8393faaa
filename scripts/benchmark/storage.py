"""Reading from an S3 server on loopback."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import packtool
from scripts.benchmark.pipelines import first_epoch_seconds, reader
from scripts.benchmark.setting import epochs_of, load_into_cache, ratio_row, ratio_table, turns
from scripts.s3_server import Server


@contextlib.contextmanager
def serving(work: Path, pack: Path) -> Iterator[Any]:
    """Runs an S3 server that has the pack at s3://packs/images, and gives its file system."""
    (work / "server").mkdir()
    with Server(work / "server") as server:
        os.environ.update(server.environment())
        files = server.files()
        files.mkdir("packs")
        for file in pack.iterdir():
            files.put_file(str(file), f"s3://packs/images/{file.name}")
        yield files
    shutil.rmtree(work / "server")


def _remote(work: Path, pack: Path) -> list[list[str]]:
    with serving(work, pack) as files:
        cache, url = work / "cache", "s3://packs/images"

        def clear() -> None:
            shutil.rmtree(cache, ignore_errors=True)
            cache.mkdir()
            os.sync()

        def download() -> None:
            shards = [file.name for file in pack.glob("image-0????-*")]
            files.get([f"{url}/{name}" for name in shards], [str(cache / name) for name in shards], batch_size=8)

        def first_epoch() -> None:
            first_epoch_seconds(url, "centre32", cache_dir=cache)

        first = turns(3, clear=clear, download=download, again=clear, ours=first_epoch)
        load_into_cache(pack)
        with reader(url, "centre32", cache_dir=cache) as cached, reader(pack, "centre32") as local:
            later = turns(15, cached=epochs_of(cached, 1), local=epochs_of(local, 1))
    shutil.rmtree(cache)
    return [
        ratio_row("S3, first epoch", first["ours"], "downloading alone", first["download"]),
        ratio_row("S3, later epochs", later["cached"], "a local pack", later["local"]),
    ]


def report(work: Path) -> str:
    if not shutil.which("weed"):
        return "S3 is skipped: `weed` is not on the PATH."
    packtool.convert("imagenet", work / "images.rec", pack := work / "pack", shuffle=0, quiet=True)
    rows = _remote(work, pack)
    shutil.rmtree(pack)
    return ratio_table(rows)
