import numpy as np
import pytest

from zoo._inference.results.decoding import Decoder
from zoo._inference.tasks import posenet as poses
from zoo.validation.parity.rules import agreement


def measure(task, reference, candidate, size=(64, 64)):
    return agreement.measure(Decoder(task, size, False, [None] * len(reference)), [reference], [candidate])


def test_top_1_and_top_5_where_the_reference_is_confident():
    theirs = 9 * np.eye(10)
    theirs[9] = np.linspace(0, 0.1, 10)  # Unsure.
    ours = theirs.copy()
    ours[0, 1], ours[9] = 10, -theirs[9]
    found = measure("classification", [theirs], [ours])
    assert (found.counted, found.score, found.metrics) == (9, pytest.approx(8 / 9), {"top1": 0.8, "top5": 0.9})


def test_keypoint_distance_in_pixels():
    theirs, ours = np.zeros((2, 1, 16, 16, 2))
    theirs[0, 4, 4], ours[0, 4, 5, 0], ours[0, 12, 4, 1] = 1, 1, 1
    found = measure("heatmaps", [theirs], [ours])
    assert (found.score, found.metrics["max_pixels"], found.metrics["mean_pixels"]) == (0.5, 32, 18)


def test_a_map_without_a_peak_has_no_keypoint_to_agree_on():
    found = measure("heatmaps", *([maps] for maps in np.random.default_rng(0).random((2, 1, 16, 16, 3))))
    assert (found.counted, found.score) == (0, None) and found.metrics["mean_pixels"] > 4


def test_boxes_are_matched_by_overlap():
    theirs = np.array([[[0, 0, 0.4, 0.4]], [[0, 0, 0.4, 0.4]]])
    ours = np.array([[[0, 0, 0.4, 0.3]], [[0.5, 0.5, 1, 1]]])
    found = measure("multibox", [theirs, np.full((2, 1, 1), 0.9)], [ours, np.full((2, 1, 1), 0.9)])
    assert found.metrics == pytest.approx({"matched": 0.5, "iou": 0.75})


def test_a_box_without_area_is_no_detection():
    theirs, scores = np.array([[[0.6, 0.2, 0.1, 0.7], [0, 0, 0.4, 0.4]]]), np.array([[[0.9], [0.8]]])
    assert measure("multibox", [theirs, scores], [theirs + 0.001, scores]).score == 1
    assert measure("multibox", [theirs, scores], [theirs + 0.3, scores]).score == 0


def test_posenet_finds_each_person_once():
    heatmaps, offsets, displacements = np.full((20, 24, 17), -9.0), np.zeros((20, 24, 34)), np.zeros((20, 24, 64))
    people = [np.column_stack([np.arange(17) + 1, column + np.arange(17) % 3]) for column in (2, 15)]
    for cells, logit in zip(people, (2, 4), strict=True):
        for part, (row, column) in enumerate(cells):
            heatmaps[row, column, part], offsets[row, column, [part, part + 17]] = logit + part % 5 / 10, (3, -2)
        for edge, (parent, child) in enumerate(poses.EDGES):
            displacements[*cells[parent], [edge, edge + 16]] = 16 * (cells[child] - cells[parent])
            displacements[*cells[child], [edge + 32, edge + 48]] = 16 * (cells[parent] - cells[child])
    size = (305, 369)
    expected = (16 * np.array(people[::-1]) + (3, -2))[..., ::-1]
    np.testing.assert_allclose(
        poses.decode_poses(heatmaps, offsets, displacements, size, 0.5, 10).points * size[::-1], expected
    )
    np.testing.assert_allclose(poses.decode_single_pose(heatmaps, offsets, size).points * size[::-1], expected[:1])


def test_posenet_at_stride_32():
    heatmaps, offsets = np.full((9, 9, 17), -9.0), np.zeros((9, 9, 34))
    heatmaps[2, 7], offsets[2, 7] = 4, np.repeat([3, -2], 17)
    single = poses.decode_single_pose(heatmaps, offsets, (257, 257))
    several = poses.decode_poses(heatmaps, offsets, np.zeros((9, 9, 64)), (257, 257), 0.5, 10)
    for found in (single, several):
        np.testing.assert_allclose(found.points * 257, np.full((1, 17, 2), (7 * 32 - 2, 2 * 32 + 3)))
