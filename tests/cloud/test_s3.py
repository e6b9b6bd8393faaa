import collections
import contextlib
import http.client
import http.server
import itertools
import subprocess
import sys
import threading
import time

import h5py
import numpy as np
import pytest

import packtool
from scripts.sample import write_rec
from tests.making import cli, column, content, convert, encoded, flip_bit, noise, python
from tests.sources.test_detection import coco
from tests.sources.test_imagenet import train_tar
from tests.sources.test_mnist import pair

SHARD_BYTES = 10 * 32 * 32 * 3 + 256


def uploaded(server, folder, url):
    server.files().pipe({f"{url}/{name}": data for name, data in content(folder).items()})
    return url


def objects(server, url):
    files = server.files()
    return {path.removeprefix(url[5:] + "/"): files.cat_file(path) for path in files.find(url)}


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    """240 samples in 24 shards."""
    with packtool.Writer(out := tmp_path_factory.mktemp("local"), shard_size=SHARD_BYTES) as writer:
        for index in range(240):
            writer.add(noise(index, 32, 32), index % 7)
    return out


@pytest.fixture
def remote(server, local, url):
    return uploaded(server, local, url)


class Relay(http.server.BaseHTTPRequestHandler):
    """Stands between a client and the real server, to log requests and to spoil some answers."""

    protocol_version = "HTTP/1.1"

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.server.target)) as connection:
            connection.request(
                self.command, self.path, body, {key: value for key, value in self.headers.items() if key != "Expect"}
            )
            answer = connection.getresponse()
            status, data = self.server.spoil(self.path, answer.status, answer.read())
        self.server.log.append((self.command, self.path.partition("?")[0].rpartition("/")[2]))
        self.send_response(status)
        for key, value in answer.getheaders():
            if not key.lower().startswith(("content-length", "transfer-encoding", "x-amz-checksum")):
                self.send_header(key, value)
        self.send_header(
            "Content-Length", answer.getheader("Content-Length", "0") if self.command == "HEAD" else len(data)
        )
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def log_message(self, *arguments):
        pass


@pytest.fixture
def relay(server, monkeypatch):
    s3fs = pytest.importorskip("s3fs")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Relay) as between:
        between.target, between.log, between.spoil = server.port, [], lambda path, status, data: (status, data)
        threading.Thread(target=between.serve_forever, daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{between.server_port}")
        s3fs.S3FileSystem.clear_instance_cache()
        yield between
        s3fs.S3FileSystem.clear_instance_cache()
        between.shutdown()


def downloads(relay):
    return collections.Counter(name for verb, name in relay.log if verb == "GET" and name.startswith("image-000"))


def epoch(path, **options):
    return [
        (images.tobytes(), labels.tolist())
        for images, labels in packtool.Reader(path, 8, shuffle=True, seed=0, flip=True, **options)
    ]


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("folder", ""),
        ("recordio", "/a.rec"),
        ("imagenet", "/a.tar"),
        ("mnist", ""),
        ("hdf5", "/a.h5"),
        ("detection", ""),
    ],
)
def test_a_remote_source_and_out_give_a_local_packs_bytes(server, pictures, tmp_path, out, url, kind, name):
    source = pictures if kind == "folder" else tmp_path / "s"
    coco(tmp_path / "s")
    pair(tmp_path / "s")
    write_rec(tmp_path / "s/a.rec", [(seed, encoded(noise(seed))) for seed in range(9)] if kind == "recordio" else [])
    if kind != "recordio":
        (tmp_path / "s/a.rec").unlink()
    (tmp_path / "s/a.tar").write_bytes(train_tar())
    with h5py.File(tmp_path / "s/a.h5", "w") as file:
        file["images"] = noise(0, 9, 8, 7)
    convert(kind, f"{source}{name}", out, resize=16, shard_size="3kB")
    convert(kind, uploaded(server, source, url + "-source") + name, url, resize=16, shard_size="3kB")
    assert objects(server, url) == content(out)
    assert cli("verify", url, "--source", url + "-source" + name, "--quiet")[::2] == (0, "")


def test_the_manifest_goes_up_last_and_an_upload_resumes(server, relay, pictures, out, url, monkeypatch):
    monkeypatch.setenv("PACKTOOL_RETRIES", "1")
    relay.spoil = lambda path, status, data: (503, b"") if "image-00004" in path else (status, data)
    assert "after 2 tries" in cli("convert", "folder", pictures, url, "--shard-size", "60kB", "--workers", 1).err
    with pytest.raises(packtool.PacktoolError, match="unfinished"):
        packtool.Dataset(url)
    relay.spoil, relay.log = lambda path, status, data: (status, data), []
    convert("folder", pictures, url, shard_size="60kB")
    sent = [name for verb, name in relay.log if verb == "PUT"]
    assert sent[-1] == "manifest.json" and not any(name.startswith(("image-00000", "image-00003")) for name in sent)
    convert("folder", pictures, out, shard_size="60kB")
    assert objects(server, url) == content(out) and "--overwrite" in cli("convert", "folder", pictures, url).err


def test_every_reader_of_packs_takes_a_url(remote, local, relay, tmp_path):
    assert epoch(remote, cache_dir=tmp_path) == epoch(local) == epoch(remote, cache_dir=tmp_path)
    assert list(downloads(relay).values()) == [1] * 24
    assert np.array_equal(packtool.Dataset(remote)[239][0], column(local, "image")[239])
    assert cli("inspect", remote).out.replace(remote, str(local)) == cli("inspect", local).out


@pytest.mark.parametrize("stored", [{"store": "compact"}, {"store": "jpeg", "subsampling": "444"}])
def test_a_lossy_pack_is_written_and_read_there_as_it_is_here(server, pictures, tmp_path, out, url, stored):
    for place in (out, url):
        convert("folder", pictures, place, shard_size="20kB", shuffle=0, **stored)
    options = {"crop": packtool.RandomResizedCrop(16), "shuffle_window": 2}
    assert objects(server, url) == content(out)
    assert epoch(url, cache_dir=tmp_path / "cache", **options) == epoch(out, **options)
    assert np.array_equal(packtool.Dataset(url)[29][0], column(out, "image")[29])
    assert cli("verify", url, "--source", pictures, "--quiet")[::2] == (0, "")


def cache_bytes(folder):
    sizes = []
    for file in list(folder.iterdir()):
        with contextlib.suppress(FileNotFoundError):
            sizes.append(file.stat().st_size)
    return sum(sizes)


def test_a_quarter_cache_with_a_window_downloads_each_shard_once(remote, local, relay, tmp_path):
    options = {"cache_dir": tmp_path, "cache_size": 6 * SHARD_BYTES}
    with pytest.raises(packtool.PacktoolError, match="shuffle_window"):
        packtool.Reader(remote, 8, shuffle=True, **options)
    found = []
    for images, labels in packtool.Reader(remote, 8, shuffle=True, seed=0, flip=True, shuffle_window=3, **options):
        found.append((images.tobytes(), labels.tolist()))
        assert cache_bytes(tmp_path) <= 6 * SHARD_BYTES
    counts = downloads(relay)
    assert found == epoch(local, shuffle_window=3) and len(counts) == 24
    assert sum(counts.values()) <= 24 + 6  # what is fetched twice is the next epoch's start


def test_ranks_share_a_cache_that_a_killed_process_left(remote, local, relay, tmp_path):
    """The ranks end together. One that left early would drop a download for its next epoch, which another repeats."""
    code = (
        "import packtool, sys\nreader = packtool.Reader(sys.argv[1], 8, shuffle=True, dtype='uint8', "
        "cache_dir=sys.argv[2], rank=int(sys.argv[3]), world_size=3)\n"
        "print(sum(int(x.sum()) for x, _ in reader), flush=True)\nsys.stdin.read()"
    )
    held = threading.Event()
    relay.spoil = lambda path, status, data: ("image-000" in path and held.wait(60), (status, data))[1]
    with subprocess.Popen([sys.executable, "-c", code, remote, tmp_path, "0"], stdin=subprocess.DEVNULL) as doomed:
        while not list(tmp_path.glob("*.partial")) and doomed.poll() is None:
            time.sleep(0.01)
        doomed.kill()
    held.set()
    time.sleep(0.5)
    relay.log.clear()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    ranks = [subprocess.Popen([sys.executable, "-c", code, remote, tmp_path, str(rank)], **pipes) for rank in range(3)]
    total = sum(int(rank.stdout.readline()) for rank in ranks)
    for rank in ranks:
        rank.communicate()
    assert total == np.sum(column(local, "image"))
    assert list(downloads(relay).values()) == [1] * 24 and not list(tmp_path.glob("*.partial"))


def test_a_corrupted_download_or_cached_file_is_fetched_again(remote, local, relay, tmp_path):
    spoiled = set()

    def spoil(path, status, data):
        is_first = path.endswith(".npy") and data and path not in spoiled and not spoiled.add(path)
        return status, data[:-1] + bytes([data[-1] ^ 1]) if is_first else data

    relay.spoil = spoil
    assert epoch(remote, cache_dir=tmp_path) == epoch(local) and set(downloads(relay).values()) == {2}
    flip_bit(next(tmp_path.iterdir()), 1000)
    assert epoch(remote, cache_dir=tmp_path) == epoch(local)


def test_a_damaged_object_is_never_served(server, remote, local, tmp_path):
    shard = next(local.glob("image-00003-*"))
    server.files().pipe(f"{remote}/{shard.name}", shard.read_bytes()[:-4] + b"oops")
    for read in (lambda: epoch(remote, cache_dir=tmp_path), lambda: packtool.Dataset(remote)[39]):
        with pytest.raises(packtool.PacktoolError, match=f"{shard.name}.* checksum"):
            read()
    assert "1 of them is damaged: 39" in cli("verify", remote).err


def test_a_lasting_fault_names_the_url_and_no_secret(server, remote):
    done = python(
        "-m", "packtool", "inspect", remote, check=False, env={"AWS_SECRET_ACCESS_KEY": "a-wrong-dummy-secret"}
    )
    assert (
        done.returncode == 1
        and remote in done.stderr
        and "dummy-secret" not in done.stderr
        and "tries" not in done.stderr
    )


def test_restarting_the_server_mid_epoch_loses_no_sample(server, remote, local, tmp_path):
    batches = iter(
        packtool.Reader(
            remote,
            8,
            shuffle=True,
            seed=0,
            flip=True,
            shuffle_window=2,
            prefetch=1,
            cache_dir=tmp_path,
            cache_size=4 * SHARD_BYTES,
        )
    )
    found = list(itertools.islice(batches, 3))
    server.stop()
    (restart := threading.Timer(2, server.start)).start()
    try:
        found += batches
    finally:
        restart.join()
    assert [(images.tobytes(), labels.tolist()) for images, labels in found] == epoch(local, shuffle_window=2)
