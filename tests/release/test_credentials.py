"""A password or a token in a URL reaches its server, and no error, log or file."""

import base64
import logging
import subprocess
import traceback

import pytest

import zoo
from tests import support
from zoo._core.redaction import redact

SECRET = "s3cret"


@pytest.fixture
def server(small_build, tmp_path, cache):
    zoo.release(small_build.folder, out=tmp_path / "release", licence="CC0")
    with support.serving(tmp_path / "release") as server:
        server.host = server.url.removeprefix("http://")
        yield server


def test_a_password_is_sent_and_not_kept(server, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    said, source = [], f"http://ann:{SECRET}@{server.host}"
    zoo.pull("small", source=source, targets="onnx", out=tmp_path / "out", progress=said.append)
    assert {headers["Authorization"] for _, headers in server.log} == {
        f"Basic {base64.b64encode(f'ann:{SECRET}'.encode()).decode()}"
    }
    server.faults["index.json"] = [503] * 20
    said.append(repr(zoo.list_release(source=source, progress=said.append)))
    assert any("from the cache" in line for line in said) and SECRET not in f"{said}{caplog.text}"
    for path in tmp_path.rglob("*"):
        assert SECRET not in path.name and not (path.is_file() and SECRET.encode() in path.read_bytes())


@pytest.mark.parametrize(
    "source",
    [
        "http://ann:{secret}@{host}",
        "http://{secret}@{host}",
        "http://ann:a@{secret} x@{host}",
        "http://{host}/?token={secret}",
        "ftp://ann:{secret}@{host}",
        "ann:{secret}@{host}/release",
    ],
)
@pytest.mark.parametrize("fault", [401, 503])
def test_no_error_or_log_holds_it(source, fault, server, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    server.faults |= {"index.json": [fault] * 20, f"index.json?token={SECRET}": [fault] * 20}
    with pytest.raises(zoo.ZooError, match=server.host) as error:
        zoo.pull(source=source.format(secret=SECRET, host=server.host), out=tmp_path / "out")
    assert SECRET not in "".join(traceback.format_exception(error.value)) + caplog.text


def test_the_command_line_hides_it_from_json_and_tracebacks(server, tmp_path):
    server.faults["index.json"] = [403]
    command = [*support.ZOO, "pull", "--from", f"http://ann:{SECRET}@{server.host}", "--json", "--debug"]
    done = subprocess.run(command, capture_output=True, text=True, check=False, cwd=tmp_path)
    assert done.returncode == 2 and "answered 403" in done.stdout and SECRET not in done.stdout + done.stderr


@pytest.mark.parametrize("password", ["a/b", "a?b", "a#b", "a@b", "a:b"])
def test_a_password_that_was_not_escaped(password):
    assert redact(f"Cannot get https://ann:{password}@lab.example/x.") == "Cannot get https://***@lab.example/x."


@pytest.mark.parametrize(
    "text",
    ["hf:lab/mice@v1.2", "github:lab/mice@v1.2", "http://127.0.0.1:8000/index.html", "Did you mean 'a'?", "frame?.png"],
)
def test_other_text_stays(text):
    assert redact(text) == text
