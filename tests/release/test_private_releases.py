"""A server on loopback that answers as GitHub documents for a private repository."""

import http.server
import json
import threading

import pytest

import zoo

TOKEN = "ghp_secret"


@pytest.fixture
def github(small_build, tmp_path, cache, monkeypatch):
    zoo.release(small_build.folder, out=tmp_path / "release", licence="CC0")
    files, tokens_at_storage = sorted((tmp_path / "release").iterdir()), []
    listing = json.dumps({"assets": [{"id": n, "name": file.name} for n, file in enumerate(files)]}).encode()

    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self, status, content=b"", location=None):
            self.send_response(status)
            if location:
                self.send_header("Location", location)
            self.end_headers()
            self.wfile.write(content)

        def do_GET(self):
            folder, _, name = self.path.removeprefix("/api/v3/repos/lab/mice/releases/").rpartition("/")
            if folder == "/storage":
                tokens_at_storage.append(self.headers["Authorization"])
                self.answer(200, files[int(name)].read_bytes())
            elif self.headers["Authorization"] != f"Bearer {TOKEN}":
                self.answer(404)
            elif (folder, name) in (("tags", "v1"), ("", "latest")):
                self.answer(200, listing)
            elif folder == "assets" and self.headers["Accept"] == "application/octet-stream":
                self.answer(302, location=f"http://localhost:{server.server_port}/storage/{name}")
            else:
                self.answer(404)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        monkeypatch.setenv("GITHUB_SERVER_URL", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield tokens_at_storage
        server.shutdown()


@pytest.mark.parametrize(("variable", "tag"), [("GH_TOKEN", "@v1"), ("GITHUB_TOKEN", "")])
def test_a_token_opens_it_and_goes_no_further(variable, tag, github, small_build, tmp_path, monkeypatch):
    monkeypatch.setenv(variable, TOKEN)
    (build,) = zoo.pull("small", source=f"github:lab/mice{tag}", targets="onnx", out=tmp_path / "out")
    assert build.artifacts["onnx"].read_bytes() == small_build.artifacts["onnx"].read_bytes()
    assert set(github) == {None}
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and TOKEN.encode() in path.read_bytes()]


def test_without_the_right_token_the_cause_is_named(github, tmp_path, monkeypatch):
    with pytest.raises(zoo.ZooError, match="set GH_TOKEN"):
        zoo.pull(source="github:lab/mice@v1", out=tmp_path / "out")
    monkeypatch.setenv("GH_TOKEN", "ghp_expired")
    with pytest.raises(zoo.ZooError, match="that the token may read") as error:
        zoo.pull(source="github:lab/mice@v1", out=tmp_path / "out")
    assert "ghp_expired" not in str(error.value)
