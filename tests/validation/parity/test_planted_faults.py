import pytest

from tests.counts.faults import FAULTS, TARGETS, outcomes


@pytest.mark.parametrize("fault", FAULTS)
def test_fault_is_caught_and_located_in_every_format(fault, tmp_path):
    assert outcomes(fault, tmp_path) == dict.fromkeys(TARGETS, (True, True))


def test_no_fault_no_alarm(tmp_path):
    assert outcomes(None, tmp_path) == dict.fromkeys(TARGETS, (False, False))
