import json

import pytest

from zoo._inference.tasks import TASKS
from zoo._media.labels import read_labels


@pytest.fixture
def read(tmp_path):
    def read(text, count=3, task=None):
        (tmp_path / "labels").write_text(text if isinstance(text, str) else json.dumps(text), "utf-8")
        return read_labels(tmp_path / "labels", count, TASKS.get(task))

    return read
