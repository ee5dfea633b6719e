"""Choosing the networks and the augmentation, from the labels and the budget alone."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from zoo._core.records import Array
from zoo._pose.training import anatomy
from zoo._pose.training.folder import NetworkPlan, Plan
from zoo.architectures.options import Options
from zoo.validation.accuracy.labelled import LabelledPoses

STRIDE = 4
"""Input pixels to a heatmap's cell."""
SIDE_STEP = 64
"""The stride, halved four more times."""
_MARGIN = 1.4
_FILLS_THE_FRAME = 0.75
"""A crop with this share of the frame's side, or more, would gain too little to be worth a locator."""
_LEAST_LENGTH = 0.04
"""Of the frame's longer side. One part has no length, and a crop still needs the animal around it."""
_CELLS_BETWEEN_PARTS, _MOST_SHRINKING = 2.0, 2.0
_LOCATOR_PIXELS = 20
"""The length that an animal should have in the locator's input."""
_LEAST_SIDE = 2 * SIDE_STEP
"""Below it the innermost map is one cell, too little for batch norm to learn from."""
_MOST_POSE_SIDE, _MOST_LOCATOR_SIDE = 512, 384
_CAPACITIES = ((0.25, 1), (0.5, 1), (0.5, 2))
_EXAMPLES_A_MINUTE = 6000
"""Of cost 1, on one core. Nominal, so that a busy machine makes the same plan."""
_GPU_CORES = 16
_LEAST_EXAMPLES, _AMPLE_EXAMPLES = 12_000, 40_000
_POINTS_FOR_CAPACITY = 1500
"""Labelled points that it takes for each larger network to be worth its slower tracking."""
_MOST_THREADS, _CPU_BATCH, _GPU_BATCH = 8, 4, 16


class Resources(NamedTuple):
    minutes: float
    threads: int
    has_gpu: bool


def animal_lengths(labels: LabelledPoses) -> Array:
    """Return [frames, animals]: the side in pixels of the box that each animal should get. NaN for an absent one.

    None is less than is usual for that animal in images of that size, since a pose that is curled up or partly
    labelled looks smaller than the animal is.
    """
    lengths = np.full((len(labels.frames), len(labels.animals)), np.nan)
    by_size = defaultdict(list)
    for index, frame in enumerate(labels.frames):
        by_size[frame.size].append(index)
        for animal in np.flatnonzero(anatomy.is_labelled(frame.points)):
            lengths[index, animal] = max(anatomy.length(frame.points[animal]), _LEAST_LENGTH * max(frame.size))
    for rows in by_size.values():
        for animal in np.flatnonzero(~np.isnan(lengths[rows]).all(axis=0)):
            lengths[rows, animal] = np.maximum(lengths[rows, animal], np.nanpercentile(lengths[rows, animal], 70))
    return lengths


def pose_maps(labels: LabelledPoses) -> int:
    """Animals with identities each get maps of their own, so that their looks keep them apart where they touch."""
    return len(labels.parts) * (len(labels.animals) if labels.has_identities else 1)


def cost(network: NetworkPlan) -> float:
    """Of training on one example. It is 1 for one stack of width 0.25 on 128x128, as measured on a CPU."""
    by_width: float = max((network.width / 0.25) ** 1.5, 0.8)
    return math.prod(network.size) / 128**2 * by_width * (0.35 + 0.65 * network.stacks)


def make_plan(
    labels: LabelledPoses, resources: Resources, asked: Options, rotation: float | None, mirror: bool
) -> Plan:
    """`asked` holds the pose model's options that the user, or the weights to start from, have set."""
    points = np.concatenate([frame.points for frame in labels.frames])
    poses, lengths = points[anatomy.is_labelled(points)], animal_lengths(labels)
    sizes = np.array([frame.size for frame in labels.frames])
    frame_size, shares = np.median(sizes, axis=0), lengths / sizes.max(axis=1, keepdims=True)
    examples = (
        _EXAMPLES_A_MINUTE
        * resources.minutes
        * (_GPU_CORES if resources.has_gpu else min(resources.threads, _MOST_THREADS))
    )
    crop_side = _MARGIN * float(np.nanmedian(lengths))
    locator, animal_sizes, share, seen = None, np.array([]), 0.0, frame_size
    if len(labels.animals) > 1 or crop_side < _FILLS_THE_FRAME * math.sqrt(frame_size.prod()):
        animal_sizes = np.nanmedian(shares, axis=0) if labels.has_identities else np.nanmedian(shares)[None]
        locator = _locator(frame_size, animal_sizes, examples / 2)
        # Small animals need a large locator, and several need one that has learned to tell them apart.
        share = min(max(cost(locator) * len(animal_sizes) * _LEAST_EXAMPLES / examples, 0.25), 0.5)
        seen = np.array([crop_side, crop_side])
    lanes = min(resources.threads, _MOST_THREADS)
    pose = _pose(poses, seen, examples * (1 - share), asked)
    return Plan(
        pose=pose.model_copy(update={"parts": pose_maps(labels)}),
        locator=locator,
        animal_sizes=tuple(animal_sizes.round(5).tolist()),
        margin=_MARGIN,
        rotation=anatomy.rotation(poses) if rotation is None else rotation,
        mirror=anatomy.mirror_order(labels.parts, poses) if mirror else None,
        locator_share=round(share, 3),
        lanes=min(lanes, 2) if resources.has_gpu else lanes,
        batch=_GPU_BATCH if resources.has_gpu else _CPU_BATCH,
    )


def _input_size(seen: Array, longer: int) -> tuple[int, int]:
    """Height and width, in about the proportions of what is `seen` (width, height)."""
    width, height = (max(round(longer * side / seen.max() / SIDE_STEP) * SIDE_STEP, _LEAST_SIDE) for side in seen)
    return height, width


def _affordable(network: NetworkPlan, seen: Array, wanted: float, examples: float) -> NetworkPlan:
    """Give the network the wanted longer side, or the largest at which it still sees enough examples."""
    for longer in range(math.ceil(wanted / SIDE_STEP) * SIDE_STEP, 0, -SIDE_STEP):
        network = network.model_copy(update={"size": _input_size(seen, longer)})
        if longer <= _LEAST_SIDE or examples / cost(network) >= _LEAST_EXAMPLES:
            break
    return network


def _locator(frame_size: Array, animal_sizes: Array, examples: float) -> NetworkPlan:
    width = 0.125 if len(animal_sizes) == 1 else 0.25
    network = NetworkPlan(size=(0, 0), width=width, stacks=1, parts=2 * len(animal_sizes))
    wanted = min(_LOCATOR_PIXELS / animal_sizes.min(), _MOST_LOCATOR_SIDE)
    return _affordable(network, frame_size, wanted, examples)


def _pose(poses: Array, seen: Array, examples: float, asked: Options) -> NetworkPlan:
    """`seen` is the usual width and height, in the frame's pixels, of what the pose model is shown."""
    side, spacing = float(seen.max()), anatomy.spacing(poses)
    wanted = max(side / _MOST_SHRINKING, STRIDE * _CELLS_BETWEEN_PARTS * side / spacing if spacing else 0)
    # More pixels than the image has would show nothing new.
    wanted = min(wanted, side, _MOST_POSE_SIDE)
    width, stacks = _CAPACITIES[0]
    network = NetworkPlan(size=(0, 0), width=asked.width or width, stacks=asked.stacks or stacks, parts=poses.shape[1])
    network = _affordable(network, seen, wanted, examples)
    if asked.size:
        network = network.model_copy(update={"size": asked.size})
    labelled = int((~np.isnan(poses[..., 0])).sum())
    for width, stacks in _CAPACITIES[1 : 1 + labelled // _POINTS_FOR_CAPACITY]:
        larger = network.model_copy(update={"width": asked.width or width, "stacks": asked.stacks or stacks})
        if examples / cost(larger) >= _AMPLE_EXAMPLES:
            network = larger
    return network
