"""Sources on HTTP and FTP servers, all on loopback."""

import contextlib
import functools
import http.server
import threading

import pytest

import packtool
from scripts.sample import write_rec
from tests.making import cli, content, convert, encoded, noise, python

pytest.importorskip("fsspec")
pytest.importorskip("aiohttp")


@pytest.fixture
def rec(tmp_path):
    """Larger than one block of reading."""
    (tmp_path / "served").mkdir()
    write_rec(tmp_path / "served/a.rec", ((seed, encoded(noise(seed, 300, 300))) for seed in range(20)))
    convert("recordio", tmp_path / "served/a.rec", tmp_path / "local", size=8)
    return tmp_path / "served/a.rec"


@contextlib.contextmanager
def serving(folder, obeys_range=False, failures=0, status=503):
    """Python's own file server, which ignores Range."""
    left = [failures]

    class Handler(http.server.SimpleHTTPRequestHandler):
        def send_head(self):
            left[0] -= 1
            if left[0] >= 0:
                return self.send_error(status)
            if not obeys_range or "Range" not in self.headers:
                return super().send_head()
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            data = (folder / self.path[1:]).read_bytes()[first : last + 1]
            self.send_response(206)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)
            return None

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder)) as server:
        server.handle_error = lambda *arguments: None  # the client hangs up on a whole file
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("failures", [0, 4])
@pytest.mark.parametrize("obeys_range", [True, False])
def test_an_http_server_gives_the_local_pack(rec, tmp_path, out, obeys_range, failures):
    with serving(rec.parent, obeys_range, failures) as url:
        warnings = convert("recordio", f"{url}/a.rec", out, size=8)
    assert content(out) == content(tmp_path / "local") and ("ignores Range" in warnings) != obeys_range


@pytest.mark.parametrize(
    ("status", "message"), [(503, "503.*after 2 tries"), (404, "does not exist"), (403, "forbidden: 403")]
)
def test_a_servers_answer_is_told(rec, out, monkeypatch, status, message):
    monkeypatch.setenv("PACKTOOL_RETRIES", "1")
    with serving(rec.parent, failures=1000, status=status) as url, pytest.raises(packtool.PacktoolError, match=message):
        convert("recordio", f"{url}/a.rec", out)
    assert cli("inspect", out).status == 1


def test_a_urls_host_port_and_account_reach_the_driver(rec, tmp_path, out):
    servers = pytest.importorskip("pyftpdlib.servers")
    from pyftpdlib import authorizers, handlers

    class Handler(handlers.FTPHandler):
        authorizer = authorizers.DummyAuthorizer()

    Handler.authorizer.add_user("reader", "dummy-password", str(rec.parent))
    server = servers.ThreadedFTPServer(("127.0.0.1", 0), Handler)
    thread = threading.Thread(target=server.serve_forever, kwargs={"timeout": 0.1}, daemon=True)
    thread.start()
    try:
        url = f"ftp://reader:dummy-password@127.0.0.1:{server.address[1]}/a.rec"
        done = python("-m", "packtool", "convert", "recordio", url, out, "--size", 8, "--workers", 2)
    finally:
        server.close_all()
    assert content(out) == content(tmp_path / "local") and "dummy-password" not in done.stdout + done.stderr
