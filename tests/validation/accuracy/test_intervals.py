import numpy as np
import pytest
from scipy import stats

from zoo.validation.accuracy.intervals import Share
from zoo.validation.accuracy.keypoint_figures import keypoint_figures
from zoo.validation.accuracy.pixel_error import pixel_error


def figures(apart):
    return keypoint_figures([apart], pixel_error([apart], "abcd"), len(apart))


@pytest.mark.parametrize(("right", "count"), [(20, 20), (0, 9), (136, 250)])
def test_a_share_has_wilsons_interval(right, count):
    figure = Share(np.arange(count) < right).figure()
    expected = stats.binomtest(right, count).proportion_ci(method="wilson")
    assert (figure.low, figure.high) == pytest.approx(tuple(expected), abs=1e-6)


def test_the_paired_interval_of_shares_holds_the_truth_and_is_narrower_than_either():
    random, held = np.random.default_rng(0), []
    for _ in range(1000):
        kind = random.choice(4, 100, p=[0.6, 0.05, 0.01, 0.34])
        ours, theirs = Share((kind == 0) | (kind == 1)), Share((kind == 0) | (kind == 2))
        difference = ours.minus(theirs)
        held.append(difference.low <= 0.04 <= difference.high)
    assert 0.94 < np.mean(held) < 0.995
    assert difference.high - difference.low < ours.figure().high - ours.figure().low
    assert ours.minus(ours).low < 0  # Agreeing on a hundred images does not prove two models equal.


def test_the_paired_interval_of_errors_is_students_on_the_frames():
    """The parts of a frame fail together, so an interval over points would be half as wide."""
    random = np.random.default_rng(0)
    theirs = random.uniform(2, 30, (23, 1, 1)) * np.ones(4)
    ours = theirs + random.normal(0.3, 0.2, (23, 1, 1))
    difference = figures(ours)["mean_error"].minus(figures(theirs)["mean_error"])
    expected = stats.ttest_rel(ours[:, 0, 0], theirs[:, 0, 0]).confidence_interval()
    assert (difference.low, difference.high) == pytest.approx(tuple(expected), abs=0.015)


def test_the_medians_interval_is_the_usual_one():
    apart = np.random.default_rng(0).normal(10, 1, (400, 1, 4))
    figure = figures(apart)["median_error"].figure()
    assert figure.value == np.median(apart)
    assert figure.high - figure.low == pytest.approx(2 * 1.96 * np.sqrt(np.pi / 2 / apart.size), rel=0.25)


def test_a_median_that_one_frame_moves_is_no_clear_difference():
    """Most draws leave the median where it was, whatever all the frames together do."""
    theirs = np.repeat(np.arange(1.0, 24), 4).reshape(23, 1, 4)
    ours = theirs.copy()
    ours[11] += 0.9
    difference = figures(ours)["median_error"].minus(figures(theirs)["median_error"])
    assert difference.value == pytest.approx(0.9) and difference.low <= 0


def test_a_few_frames_get_no_interval():
    assert figures(np.ones((3, 1, 4)))["mean_error"].figure().low is None
