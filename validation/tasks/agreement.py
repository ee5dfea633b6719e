"""Whether two models give the same answers, as their task counts them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from zoo._records import Array
from zoo.validation.results import Agreement
from zoo.validation.tasks import Decoder, poses, probabilities
from zoo.validation.tasks.boxes import overlaps
from zoo.validation.tasks.findings import Boxes

Pairs: TypeAlias = Sequence[tuple[Sequence[Array], Sequence[Array]]]
"""(reference, candidate) outputs for each picture."""
Measured: TypeAlias = tuple[Array, dict[str, float]]
"""Whether each thing that counts agrees, and figures for the report."""

_CONFIDENT, _LEAD = 0.5, 0.25
LEAST_CONFIDENT = 8
_MATCHING_OVERLAP = 0.5
_SURE_BOXES = 5
_NEAR_CELLS = 1.5
_PEAK_RADIUS = 0.1
_TIE = 0.05


def measure(decoder: Decoder, reference: Sequence[Sequence[Array]], candidate: Sequence[Sequence[Array]]) -> Agreement:
    """Both hold each run's outputs."""
    sides = ([item for outputs in runs for item in decoder.items(outputs)] for runs in (reference, candidate))
    pairs = list(zip(*sides, strict=True))
    if decoder.task == "classification":
        agrees, metrics = _labels(pairs)
    else:
        agrees, metrics = (_keypoints if decoder.task in ("heatmaps", "posenet") else _boxes)(decoder, pairs)
    score = float(agrees.mean()) if len(agrees) else None
    return Agreement(task=decoder.task, pictures=len(pairs), counted=len(agrees), score=score, metrics=metrics)


def _labels(pairs: Pairs) -> Measured:
    theirs, ours = (np.array([probabilities(pair[side]) for pair in pairs]) for side in (0, 1))
    ranked = np.sort(theirs, axis=1)
    best = theirs.argmax(axis=1)
    same = ours.argmax(axis=1) == best
    rank = (ours > ours[np.arange(len(best)), best][:, None]).sum(axis=1)
    certainty = np.minimum(ranked[:, -1] / _CONFIDENT, (ranked[:, -1] - ranked[:, -2]) / _LEAD)
    # Where the reference is seldom sure, as an untrained one is, its surer half counts.
    sure = certainty >= (1 if (certainty >= 1).sum() >= LEAST_CONFIDENT else min(np.median(certainty), 1))
    return same[sure], {"top1": float(same.mean()), "top5": float((rank < 5).mean())}


def _boxes(decoder: Decoder, pairs: Pairs) -> Measured:
    """Each side's sure boxes must be among the other's. A score near a threshold must not decide."""
    found = [[decoder.decode(item, 0.0, 100) for item in pair] for pair in pairs]
    sides = [(a, b) for a, b in found if isinstance(a, Boxes) and isinstance(b, Boxes)]
    best = np.array([theirs.scores[:1].sum() for theirs, _ in sides])
    bar = min(_CONFIDENT, float(np.median(best)))
    matches = []
    for theirs, ours in sides:
        for sure, others in ((theirs, ours), (ours, theirs)):
            # A box without area overlaps nothing, not even itself, and finds nothing either.
            counts = (sure.scores >= bar) & (sure.corners[:, 2:] > sure.corners[:, :2]).all(axis=1)
            chosen = np.flatnonzero(counts)[: 1 if decoder.task == "multibox" else _SURE_BOXES]
            like = (sure.classes[chosen, None] == others.classes) & (others.scores >= sure.scores[chosen, None] / 2)
            matches += (overlaps(sure.corners[chosen], others.corners) * like).max(1, initial=0).tolist()
    agrees = np.array(matches) >= _MATCHING_OVERLAP
    metrics = {"matched": agrees.mean(), "iou": np.array(matches)[agrees].mean()} if agrees.any() else {"matched": 0}
    return agrees, {name: float(value) for name, value in metrics.items()} if matches else {}


def _keypoints(decoder: Decoder, pairs: Pairs) -> Measured:
    """A keypoint agrees if it lies in a neighbouring cell, or elsewhere on a level top of the reference's peak."""
    agrees, distances, confident = [], [], []
    for theirs, ours in pairs:
        maps = theirs[0]
        (cells, peak), (our_cells, _) = poses.peaks(maps), poses.peaks(ours[0])
        height = peak - np.median(maps, axis=(0, 1))
        ties = peak - maps[*our_cells.T, np.arange(len(cells))] < _TIE * height
        agrees.append((np.linalg.norm(cells - our_cells, axis=1) <= _NEAR_CELLS) | ties)
        (points, scores), (our_points, _) = (decoder.decode(item, 0.0, 1)[:2] for item in (theirs, ours))
        distances.append(np.linalg.norm((points - our_points)[0] * decoder.size[::-1], axis=1))
        grid = np.indices(maps.shape[:2]).transpose(1, 2, 0)[:, :, None]
        far = np.linalg.norm(grid - cells, axis=3) > max(_NEAR_CELLS, _PEAK_RADIUS * max(maps.shape[:2]))
        rival = np.where(far, maps, -np.inf).max(axis=(0, 1))
        confident.append((scores[0] >= _CONFIDENT / 2) & (peak - rival >= _LEAD * height))
    sure, pixels = np.concatenate(confident), np.concatenate(distances)
    pixels = pixels[sure] if sure.any() else pixels
    metrics = {"median_pixels": np.median(pixels), "mean_pixels": pixels.mean(), "max_pixels": pixels.max()}
    return np.concatenate(agrees)[sure], {name: float(value) for name, value in metrics.items()}
