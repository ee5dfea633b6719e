"""Choosing the networks and the augmentation, from the labels and the budget alone."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from zoo._core.records import Array
from zoo._pose.training import anatomy
from zoo._pose.training.folder import NetworkPlan, Plan
from zoo._pose.training.symmetry import find_symmetry
from zoo._pose.training.viewpoint import Turning, find_turning
from zoo.architectures.options import Options
from zoo.validation.accuracy.labelled import LabelledPoses

STRIDE = 4
"""Input pixels to a heatmap's cell."""
SIDE_STEP = 64
"""The stride, halved four more times."""
CENTRE_CHANNEL, SIZE_CHANNEL, FIRST_NAMED_CHANNEL = range(3)
"""Of the locator's maps."""
_MARGIN, _MARGIN_AMONG_SEVERAL = 1.4, 1.25
"""The side of a crop over that of the animal's box. Among several, the box has spare room ahead of the body."""
_FILLS_THE_FRAME = 0.75
"""A crop with this share of the frame's side, or more, would gain too little to be worth a locator."""
_LEAST_LENGTH = 0.04
"""Of the frame's longer side. One part has no length, and a crop still needs the animal around it."""
_CELLS_BETWEEN_PARTS, _MOST_SHRINKING = 2.0, 2.0
_LOCATOR_PIXELS = 20
"""The length that an animal should have in the locator's input."""
_CELLS_IN_A_RADIUS = 3.75
"""Of the body, in the locator's maps. The peaks of two animals that lie side by side then stay two."""
LEAST_SIDE = 2 * SIDE_STEP
"""Below it the innermost map is one cell, too little for batch norm to learn from."""
_MOST_POSE_SIDE, _MOST_LOCATOR_SIDE, _MOST_SIDE_AMONG_SEVERAL = 512, 384, 640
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


class Boxes(NamedTuple):
    """The square that each animal should get, in pixels. NaN for an absent one."""

    centres: Array
    """[frames, animals, (x, y)]"""
    sides: Array
    """[frames, animals]"""
    body: anatomy.Body


def body_of(poses: Array, frame_side: float) -> anatomy.Body:
    return anatomy.Body(poses, _LEAST_LENGTH * frame_side / 4)


def animal_boxes(labels: LabelledPoses) -> Boxes:
    """Among several animals a box is centred on the body, which tells the pose model whose parts are wanted.

    No side is less than is usual for that animal in images of that size, since a pose that is curled up or partly
    labelled looks smaller than the animal is.
    """
    points = np.array([frame.points for frame in labels.frames])
    is_labelled = anatomy.is_labelled(points)
    body = body_of(points[is_labelled], min(max(frame.size) for frame in labels.frames))
    centres, sides = np.full((*is_labelled.shape, 2), np.nan), np.full(is_labelled.shape, np.nan)
    by_size = defaultdict(list)
    for index, frame in enumerate(labels.frames):
        by_size[frame.size].append(index)
        for animal in np.flatnonzero(is_labelled[index]):
            pose = frame.points[animal]
            if len(labels.animals) == 1:
                centre, side = anatomy.centre(pose), anatomy.length(pose)
            else:
                centre = body.centre(pose)
                side = 2 * np.nanmax(np.hypot(*(pose - centre).T))
            centres[index, animal], sides[index, animal] = centre, max(side, _LEAST_LENGTH * max(frame.size))
    for rows in by_size.values():
        for animal in np.flatnonzero(is_labelled[rows].any(axis=0)):
            sides[rows, animal] = np.maximum(sides[rows, animal], np.nanpercentile(sides[rows, animal], 70))
    return Boxes(centres, sides, body)


def named_maps(labels: LabelledPoses) -> int:
    """After its map of any animal and that of the size, the locator has one for each animal that its looks name."""
    return len(labels.animals) if labels.has_identities and len(labels.animals) > 1 else 0


def cost(network: NetworkPlan) -> float:
    """Of training on one example. It is 1 for one stack of width 0.25 on 128x128, as measured on a CPU."""
    by_width: float = max((network.width / 0.25) ** 1.5, 0.8)
    return math.prod(network.size) / 128**2 * by_width * (0.35 + 0.65 * network.stacks)


def make_plan(
    labels: LabelledPoses, resources: Resources, asked: Options, rotation: float | None, mirror: bool
) -> Plan:
    """`asked` holds the pose model's options that the user, or the weights to start from, have set."""
    points = np.concatenate([frame.points for frame in labels.frames])
    poses, boxes = points[anatomy.is_labelled(points)], animal_boxes(labels)
    sizes = np.array([frame.size for frame in labels.frames])
    frame_size = np.median(sizes, axis=0)
    examples = (
        _EXAMPLES_A_MINUTE
        * resources.minutes
        * (_GPU_CORES if resources.has_gpu else min(resources.threads, _MOST_THREADS))
    )
    is_alone = len(labels.animals) == 1
    margin = _MARGIN if is_alone else _MARGIN_AMONG_SEVERAL
    crop_side = margin * float(np.nanmedian(boxes.sides))
    locator, animal_sizes, share, seen = None, list[float](), 0.0, frame_size
    if not is_alone or crop_side < _FILLS_THE_FRAME * math.sqrt(frame_size.prod()):
        size = float(np.nanmedian(boxes.sides / sizes.max(axis=1, keepdims=True)))
        if is_alone:
            locator = NetworkPlan(size=(0, 0), width=0.125, stacks=1, parts=FIRST_NAMED_CHANNEL)
            locator = _affordable(locator, frame_size, min(_LOCATOR_PIXELS / size, _MOST_LOCATOR_SIDE), examples / 2)
            share = min(max(cost(locator) * _LEAST_EXAMPLES / examples, 0.25), 0.5)  # Small animals need a large one.
        else:
            locator = _locator_of_several(frame_size, boxes.body.radius, named_maps(labels))
            share = 0.4 if named_maps(labels) else 0.25
        animal_sizes, seen = [round(size, 5)], np.array([crop_side, crop_side])
    lanes = min(resources.threads, _MOST_THREADS)
    symmetry = find_symmetry(labels.parts, poses)
    turning = find_turning(poses, bool(symmetry.order), not locator) if rotation is None else Turning(rotation)
    return Plan(
        pose=_pose(poses, seen, examples * (1 - share), asked, is_alone),
        locator=locator,
        animal_sizes=tuple(animal_sizes),
        margin=margin,
        rotation=turning.degrees,
        upright_share=turning.upright_share,
        mirror=symmetry.order if mirror else None,
        mirror_obstacle=symmetry.obstacle if mirror else None,
        locator_share=round(share, 3),
        lanes=min(lanes, 2) if resources.has_gpu else lanes,
        batch=_GPU_BATCH if resources.has_gpu else _CPU_BATCH,
    )


def _input_size(seen: Array, longer: int) -> tuple[int, int]:
    """Height and width, in about the proportions of what is `seen` (width, height)."""
    width, height = (max(round(longer * side / seen.max() / SIDE_STEP) * SIDE_STEP, LEAST_SIDE) for side in seen)
    return height, width


def _affordable(network: NetworkPlan, seen: Array, wanted: float, examples: float) -> NetworkPlan:
    """Give the network the wanted longer side, or the largest at which it still sees enough examples."""
    for longer in range(math.ceil(wanted / SIDE_STEP) * SIDE_STEP, 0, -SIDE_STEP):
        network = network.model_copy(update={"size": _input_size(seen, longer)})
        if longer <= LEAST_SIDE or examples / cost(network) >= _LEAST_EXAMPLES:
            break
    return network


def _locator_of_several(frame_size: Array, radius: float, named: int) -> NetworkPlan:
    """It learns on small windows, so its size costs no time. Telling animals by their looks takes a wider one."""
    wanted = min(STRIDE * _CELLS_IN_A_RADIUS * frame_size.max() / radius, frame_size.max(), _MOST_SIDE_AMONG_SEVERAL)
    size = _input_size(frame_size, math.ceil(wanted / SIDE_STEP) * SIDE_STEP)
    return NetworkPlan(size=size, width=0.25 if named else 0.125, stacks=1, parts=FIRST_NAMED_CHANNEL + named)


def _pose(poses: Array, seen: Array, examples: float, asked: Options, is_alone: bool) -> NetworkPlan:
    """`seen` is the usual width and height, in the frame's pixels, of what the pose model is shown."""
    side, spacing = float(seen.max()), anatomy.spacing(poses)
    wanted = max(side / _MOST_SHRINKING, STRIDE * _CELLS_BETWEEN_PARTS * side / spacing if spacing else 0)
    # More pixels than the image has would show nothing new.
    wanted = min(wanted, side, _MOST_POSE_SIDE)
    width, stacks = _CAPACITIES[0]
    network = NetworkPlan(size=(0, 0), width=asked.width or width, stacks=asked.stacks or stacks, parts=poses.shape[1])
    # Whose parts are whose is learned from many examples, and not from fine ones.
    network = _affordable(network, seen, wanted, examples if is_alone else examples * _LEAST_EXAMPLES / _AMPLE_EXAMPLES)
    if asked.size:
        network = network.model_copy(update={"size": asked.size})
    labelled = int((~np.isnan(poses[..., 0])).sum())
    for width, stacks in _CAPACITIES[1 : 1 + labelled // _POINTS_FOR_CAPACITY]:
        larger = network.model_copy(update={"width": asked.width or width, "stacks": asked.stacks or stacks})
        if examples / cost(larger) >= _AMPLE_EXAMPLES:
            network = larger
    return network
