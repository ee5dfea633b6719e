"""Which labels of a recording are worth learning from: not a model's clear mistakes, and not one frame many times."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from zoo._core.counting import ceil_div
from zoo._core.records import Array
from zoo._pose.training import anatomy
from zoo._pose.training.planning import body_of
from zoo.validation.accuracy.labelled import LabelledFrame, LabelledPoses

_LEAST_SCORE = 0.2
"""SLEAP's own threshold for a peak."""
_POSES_TO_JUDGE = 30
_STRETCH = 0.6
"""Of the body's radius: by how much two parts may always be farther apart than is usual."""
_MOST_STRAYS = 0.2
"""Of an animal's points. With more, it is made of two animals, and nothing tells which is meant."""
_SAME_ANIMAL = 0.5
"""Of the body's radius, between two centres."""
_FEW_FRAMES, _MOST_FRAMES = 100, 2000
_LEAST_MOVE = 0.05
"""Of the body's radius: the mean way of an animal's parts since the last frame that was kept."""


def vetted(labels: LabelledPoses, notes: list[str]) -> LabelledPoses:
    """Image files that people labelled are all kept as they are."""
    groups = defaultdict(list)
    for frame in labels.frames:
        if frame.scores is not None or not isinstance(frame.image, Path):
            groups[frame.scores is not None].append(frame)
    kept: dict[LabelledFrame, LabelledFrame | None] = {frame: None for frames in groups.values() for frame in frames}
    repeats = 0
    for is_model_labelled, frames in groups.items():
        sound = _without_mistakes(frames, notes) if is_model_labelled else {frame: frame for frame in frames}
        distinct = _distinct(list(sound.values())) if sound else set()
        if is_model_labelled:  # What a person corrected is what the model got wrong.
            distinct |= {frame for frame in sound.values() if frame.has_persons_label}
        kept |= {old: new for old, new in sound.items() if new in distinct}
        repeats += len(sound) - len(distinct)
    if repeats:
        notes.append(f"{repeats} frames differ little from one before them, and are left out.")
    return replace(labels, frames=tuple(filter(None, (kept.get(frame, frame) for frame in labels.frames))))


def _by_recording(frames: Sequence[LabelledFrame]) -> list[list[LabelledFrame]]:
    return [list(own) for _, own in itertools.groupby(frames, lambda frame: frame.image.parent)]


def _without_mistakes(frames: Sequence[LabelledFrame], notes: list[str]) -> dict[LabelledFrame, LabelledFrame]:
    sound, before, after = dict[LabelledFrame, LabelledFrame](), 0, 0
    for own in _by_recording(frames):
        points, scores = np.array([frame.points for frame in own]), np.array([frame.scores for frame in own])
        is_predicted = ~np.isnan(scores).all(axis=2)
        before += int(anatomy.is_labelled(points)[is_predicted].sum())
        points[scores < _LEAST_SCORE] = np.nan
        if anatomy.is_labelled(points).sum() >= _POSES_TO_JUDGE:
            _remove_implausible(points, is_predicted, np.nan_to_num(scores, nan=np.inf), own[0].size)
        after += int(anatomy.is_labelled(points)[is_predicted].sum())
        sound |= {
            frame: replace(frame, points=x) for frame, x in zip(own, points, strict=True) if not np.isnan(x).all()
        }
    if after < before:
        notes.append(
            f"{before - after} of {before} model-labelled poses are left out: they are unsure, fragments, or span "
            "two animals."
        )
    return sound


def _remove_implausible(points: Array, is_predicted: Array, scores: Array, size: tuple[int, int]) -> None:
    """In `points` [frames, animals, parts, (x, y)], by the distances between parts that are usual in them."""
    poses = points[anatomy.is_labelled(points)]
    body, some = body_of(poses, max(size)), anatomy.sample(poses)
    apart = np.abs(some[:, :, None] - some[:, None, body.parts])
    apart[0, np.isnan(apart).all(axis=0)] = 0  # Two parts that are never labelled together need no limit.
    usual = np.nanmedian(apart, axis=0)
    limits = usual + np.maximum(4 * np.nanmedian(np.abs(apart - usual), axis=0), _STRETCH * body.radius)
    limits[usual == 0] = np.inf
    usual_count = np.median((~np.isnan(some[:, body.parts])).sum(axis=1))
    for frame, own_scores, predicted in zip(points, scores, is_predicted, strict=True):
        for animal in np.flatnonzero(predicted):
            pose = anatomy.as_complex(frame[animal])
            distances = np.abs(pose[:, None] - pose[body.parts])
            is_stray = 3 * (distances > limits).sum(axis=1) > (distances > 0).sum(axis=1)
            is_fragment = (~np.isnan(pose) & ~is_stray)[body.parts].sum() < 0.7 * usual_count
            frame[animal, is_stray | is_fragment | (is_stray.sum() > _MOST_STRAYS * (~np.isnan(pose)).sum())] = np.nan
        present = np.flatnonzero(anatomy.is_labelled(frame)).tolist()
        centres = {animal: body.centre(frame[animal]) for animal in present} if len(present) > 1 else {}
        for pair in itertools.combinations(centres, 2):
            weaker = min(pair, key=lambda animal: own_scores[animal].sum())
            if predicted[weaker] and np.hypot(*(centres[pair[0]] - centres[pair[1]])) < _SAME_ANIMAL * body.radius:
                frame[weaker] = np.nan


def _distinct(frames: Sequence[LabelledFrame]) -> set[LabelledFrame]:
    """An animal that sleeps for half of the video would otherwise be half of all examples."""
    if len(frames) <= _FEW_FRAMES:
        return set(frames)
    points = np.concatenate([frame.points for frame in frames])
    least = _LEAST_MOVE * body_of(points[anatomy.is_labelled(points)], max(frames[0].size)).radius
    moved = []
    for own in _by_recording(frames):
        moved.append(own[0])
        for frame in own[1:]:
            ways = anatomy.mean_of_labelled(np.hypot(*(frame.points - moved[-1].points).T))
            if not (ways[anatomy.is_labelled(frame.points)] <= least).all():
                moved.append(frame)
    spread = frames[:: len(frames) // _FEW_FRAMES] if len(moved) < _FEW_FRAMES else ()
    return {*spread, *moved[:: ceil_div(len(moved), _MOST_FRAMES)]}
