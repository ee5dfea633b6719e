import pytest

from tests import support
from zoo.validation.inputs import seeded

ALL_INPUTS = {name: getattr(seeded, name) for name in support.FEWER_INPUTS}


@pytest.fixture(autouse=True)
def _all_inputs(monkeypatch):
    for name, value in ALL_INPUTS.items():
        monkeypatch.setattr(seeded, name, value)
