"""On recorded samples: nothing here is timed."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from zoo.validation.benchmark import statistics

# Turns of one model against itself on a shared two-core machine: [comparison][side][process][turn], in milliseconds.
RECORDED = np.array(json.loads(Path(__file__).with_name("recorded_turns.json").read_text("utf-8")))


def test_a_model_is_not_slower_than_itself():
    assert not any(statistics.paired_ratio(*pair[::way]).is_regression(0.05) for pair in RECORDED for way in (1, -1))


def test_a_planted_slowdown_is_found_with_its_size():
    for ours, theirs in RECORDED:
        ratio = statistics.paired_ratio(1.15 * ours, theirs)
        assert (
            ratio.is_regression(0.05) and ratio.value == pytest.approx(1.15, abs=0.03) and not ratio.is_regression(0.25)
        )


def test_large_but_unsure_and_sure_but_small_are_no_regression():
    base = np.ones((4, 5))
    assert not statistics.paired_ratio(base * [[2], [0.8], [1.6], [0.9]], base).is_regression(0.05)
    small = statistics.paired_ratio(base * 1.02, base)
    assert small.low > 1 and not small.is_regression(0.05)


def test_a_slowdown_between_12_and_16_ms_does_not_hide():
    jumping = np.random.default_rng(0).choice([12.0, 16.0], (2, 6, 17))
    assert statistics.paired_ratio(1.3 * jumping[0], jumping[1]).is_regression(0.05)
    assert "Two modes, at 12 and 16 ms" in statistics.warnings_for(jumping[0])[0]


def test_one_mode_is_not_two():
    random = np.random.default_rng(0)
    for samples in (
        random.lognormal(3, 0.3, (6, 50)),
        random.uniform(10, 20, (6, 50)),
        10 + random.exponential(2, (6, 50)),
    ):
        assert statistics.two_modes(samples) is None and "Unstable" in statistics.warnings_for(samples)[0]
    assert statistics.warnings_for(random.normal(20, 0.2, (6, 50))) == []


def test_welchs_interval_is_scipys():
    from scipy import stats

    ours, theirs = RECORDED[0, 0], RECORDED[1, 1, :4]
    expected = stats.ttest_ind(
        *(np.log(np.median(x, axis=1)) for x in (ours, theirs)), equal_var=False
    ).confidence_interval()
    assert statistics.unpaired_ratio(ours, theirs)[1:] == pytest.approx(np.exp(expected))


def test_percentiles_only_where_the_samples_allow():
    few, some, many = (statistics.summarize(np.arange(1.0, n + 1).reshape(-1, 2).T) for n in (20, 100, 1000))
    assert (few.p90, some.p99, some.p90, many.p99) == (None, None, pytest.approx(90.1), pytest.approx(990.01))
    assert some.low <= some.median == 50.5 <= some.high


def test_warming_up_ends_when_turns_stop_getting_faster():
    assert [statistics.has_settled([50, 30, 20, 20.1, 19.9][:n]) for n in (2, 3, 4, 5)] == [False, False, False, True]


@pytest.mark.parametrize("freedom", [1, 1.7, 2, 5, 9.3, 30, 1000])
def test_students_t_is_scipys(freedom):
    assert statistics.student_quantile(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=1e-4)
