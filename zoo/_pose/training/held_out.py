"""The frames that training never sees, and the finished pipeline's error on them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from zoo._core.errors import ZooError, abridge
from zoo._pose.pipeline.loading import LoadedPipeline
from zoo._pose.training.examples import frame_pixels
from zoo._pose.training.folder import Against, HeldOut
from zoo.validation.accuracy.labelled import LabelledFrame, LabelledPoses
from zoo.validation.accuracy.labelled.poses import rearranged
from zoo.validation.accuracy.pairing import by_nearness
from zoo.validation.accuracy.pixel_error import distances, pixel_error

_SHARE, _LEAST, _MOST = 0.1, 2, 200


def split(labels: LabelledPoses) -> tuple[LabelledPoses, LabelledPoses]:
    """Hold out the end of each folder or video. Frames picked at random would each have a near twin in training."""
    folders = defaultdict(list)
    for frame in labels.frames:
        folders[frame.image.parent, frame.has_persons_label].append(frame)
    share = min(_SHARE, _MOST / len(labels.frames))
    held = [frame for frames in folders.values() for frame in frames[len(frames) - round(share * len(frames)) :]]
    if len(held) < (least := max(_LEAST, int(share * len(labels.frames) / 2))):  # Many folders of a few frames.
        held = list(labels.frames[-least:])
    chosen = set(held)
    kept = tuple(frame for frame in labels.frames if frame not in chosen)
    return replace(labels, frames=kept), replace(labels, frames=tuple(held))


def in_order_of(
    test: LabelledPoses, animals: Sequence[str], parts: Sequence[str], has_identities: bool
) -> LabelledPoses:
    """Give the test labels the pipeline's animals and parts."""
    own = list(test.animals)
    is_named = has_identities and test.has_identities is not False
    if len(own) <= len(animals) and (len(animals) == 1 or not is_named):
        own = list(animals[: len(own)])
    for kind, theirs, ours in (("animal", own, animals), ("part", test.parts, parts)):
        if strange := [name for name in theirs if name not in ours]:
            raise ZooError(
                f"--test has the {kind} '{strange[0]}', and what is trained has {abridge(ours, 20)}. "
                f"Give the {kind}s the same names in both."
            )
    places = np.ix_([animals.index(name) for name in own], [parts.index(name) for name in test.parts])
    frames = tuple(rearranged(frame, (len(animals), len(parts)), places) for frame in test.frames)
    return replace(test, animals=tuple(animals), parts=tuple(parts), frames=frames, has_identities=is_named)


def by_labeller(labels: LabelledPoses) -> dict[Against, LabelledPoses]:
    """An error against people's labels and an agreement with a model's are two figures."""
    frames: dict[Against, list[LabelledFrame]] = defaultdict(list)
    for frame in labels.frames:
        frames["labels" if frame.scores is None else "teacher"].append(frame)
    return {against: replace(labels, frames=tuple(own)) for against, own in frames.items()}


def measure(pipeline: LoadedPipeline, labels: LabelledPoses, against: Against, bit_depth: int | None) -> HeldOut:
    apart, swapped, is_named = [], 0, labels.has_identities and pipeline.description.has_identities
    for frame in labels.frames:
        found = pipeline.estimate([frame_pixels(frame, bit_depth)])
        points = np.where(found.box_scores[0, :, None, None] > 0, found.keypoints[0], np.nan)
        named, matched = distances(points, frame.points), distances(by_nearness(points, frame.points), frame.points)
        swapped += bool(np.nansum(matched) < np.nansum(named))
        apart.append(named if is_named else matched)
    return HeldOut(
        against=against,
        frames=len(labels.frames),
        error=pixel_error([np.array(apart)], labels.parts),
        swapped_frames=swapped if is_named and len(labels.animals) > 1 else None,
    )
