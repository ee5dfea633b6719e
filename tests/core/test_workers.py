import contextlib
import os

import pytest

from zoo._core.workers import Crashed, Worker


def test_a_started_call_runs_first_and_its_reply_or_error_is_dropped(tmp_path):
    with contextlib.closing(Worker()) as worker:
        worker.start(os.mkdir, tmp_path / "made")
        worker.start(os.rmdir, tmp_path / "absent")
        assert worker.call(os.listdir, tmp_path) == ["made"]


def test_a_crash_in_a_started_call_is_reported_by_the_next():
    with contextlib.closing(Worker()) as worker:
        worker.start(os._exit, 3)
        with pytest.raises(Crashed, match="exit status 3"):
            worker.call(os.getpid)


def test_the_working_directory_does_not_shadow_a_module(tmp_path, monkeypatch):
    (tmp_path / "queue.py").write_text("raise SystemExit(1)")
    monkeypatch.chdir(tmp_path)
    with contextlib.closing(Worker()) as worker:
        assert worker.call(os.getpid) != os.getpid()
