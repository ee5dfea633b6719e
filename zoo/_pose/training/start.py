"""The weights that the pose model starts from, if `--weights` names any."""

from __future__ import annotations

from typing import NamedTuple

from zoo._core.errors import ZooError
from zoo._core.records import Array
from zoo._models.catalog import entry_named
from zoo._models.spec import ModelSpec
from zoo._models.weights import WeightsRequest
from zoo.architectures.options import Options

_MOST_STACKS_ON_A_CPU = 2


class Start(NamedTuple):
    options: Options
    """Those of the pose model that are settled before it is planned."""
    variables: dict[str, Array]
    notes: list[str]


def read_start(weights: WeightsRequest, asked: Options, parts: int, has_gpu: bool) -> Start:
    if weights.path is None:
        return Start(asked, {}, [])
    from zoo._models.instance import read_trained

    filling = read_trained(ModelSpec(entry_named("hourglass"), weights=weights), weights.path)
    held, notes = filling.options, filling.notes
    if asked.width and asked.width != held.width:
        raise ZooError(f"{weights.path} has the width {held.width:g}. Leave out --width {asked.width:g}.")
    stacks = asked.stacks or (held.stacks if has_gpu else min(held.stacks, _MOST_STACKS_ON_A_CPU))
    if stacks < held.stacks:
        notes.append(f"The first {stacks} of its {held.stacks} stacks were trained further. --stacks chooses how many.")
    if held.parts != parts:
        notes.append(f"It has {held.parts} heatmaps and the labels need {parts}, so their layers began anew.")
    return Start(Options(stacks=stacks, width=held.width, size=asked.size or held.size), filling.values, notes)
