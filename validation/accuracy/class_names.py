"""Which of a classifier's outputs each folder of pictures stands for."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from importlib import resources
from typing import NamedTuple

from zoo._core.errors import ZooError, abridge
from zoo.validation.accuracy.scoring import Model
from zoo.validation.labelled.poses import spelling_key

_IMAGENET = 1000
_WORDNET_ID = re.compile(r"n\d{8}(?!\d)")
_BACKGROUND_FIRST = (
    "Its output 0 is taken for a background, and the others for ImageNet's classes in their usual order."
)


class Reading(NamedTuple):
    """One way to take the folders' names."""

    outputs: list[int]
    """For each folder."""
    note: str | None = None


@functools.cache
def _imagenet(table: str) -> list[str]:
    return resources.files("zoo.manifests").joinpath("labels", f"{table}.txt").read_text("utf-8").splitlines()


def names_of(model: Model) -> Sequence[str]:
    """The model's own labels, or else ImageNet's if it has as many classes."""
    if model.names or model.count not in (_IMAGENET, _IMAGENET + 1):
        return model.names
    return ["background"] * (model.count - _IMAGENET) + _imagenet("imagenet")


def readings(folders: Sequence[str], model: Model) -> list[Reading]:
    """Mostly there is one. Numbers may count ImageNet's classes from 0 or from 1, which only the pictures can tell."""
    names, count = names_of(model), model.count or len(model.names)
    places = _places(names)
    if all(len(places.get(spelling_key(folder), ())) == 1 for folder in folders):
        return [Reading([places[spelling_key(folder)][0] for folder in folders], _assumed_order(model))]
    if all(_WORDNET_ID.match(folder) for folder in folders) and names:
        return [Reading(_by_wordnet_id(folders, names, model), _assumed_order(model))]
    if all(folder.isdecimal() for folder in folders):
        return _by_number([int(folder) for folder in folders], count, model)
    if names:
        raise _unmatched([(folder, places.get(spelling_key(folder), [])) for folder in folders], names, model)
    if len(folders) != count:
        raise ZooError(
            f"{model.name} has {count} classes without names, and there are {len(folders)} folders. Give their names "
            "with --labels FILE, or name each folder by its class's number."
        )
    note = "It has no labels, so its classes are taken to be the folders in sorted order, as Keras and PyTorch do."
    return [Reading([sorted(folders).index(folder) for folder in folders], note)]


def _assumed_order(model: Model) -> str | None:
    if model.names:
        return None
    if model.count == _IMAGENET:
        return "It has no labels, so its 1000 outputs are taken for ImageNet's classes in their usual order."
    return f"It has no labels. {_BACKGROUND_FIRST}"


def _synonyms(name: str) -> list[str]:
    return [spelling_key(each) for each in name.split(",")]


def _places(names: Sequence[str]) -> dict[str, list[int]]:
    """The outputs of each name. A whole label comes before the first of its synonyms, and that before the others."""
    ranks: list[dict[str, list[int]]] = [{}, {}, {}]
    for output, name in enumerate(names):
        first, *others = _synonyms(name)
        for rank, keys in zip(ranks, ({spelling_key(name)}, {first}, set(others)), strict=True):
            for key in keys:
                rank.setdefault(key, []).append(output)
    places = ranks[2] | ranks[1] | ranks[0]
    # "crane" is one class's whole label, and the first word of another's: the folder could be either.
    return places | {key: outputs for key, outputs in ranks[1].items() if len(outputs) > 1}


def _by_wordnet_id(folders: Sequence[str], names: Sequence[str], model: Model) -> list[int]:
    classes = {key: number for number, key in enumerate(_imagenet("imagenet_wordnet_ids"))}
    if strange := [folder for folder in folders if folder[:9] not in classes]:
        raise ZooError(
            f"The folders {abridge(strange)} are not among ImageNet's 1000 classes or the labels of {model.name}. "
            "Remove them, or name them as the model's labels do."
        )
    usual = [spelling_key(name) for name in _imagenet("imagenet")]
    for background in (0, 1):  # Lists of ImageNet's names differ in some words, so most must agree and not all.
        agreeing = sum(key in _synonyms(name) for key, name in zip(usual, names[background:], strict=False))
        if agreeing > _IMAGENET / 2 and len(names) >= background + _IMAGENET:
            return [classes[folder[:9]] + background for folder in folders]
    places = _places(names)
    found = [(folder, places.get(folder[:9]) or places.get(usual[classes[folder[:9]]], [])) for folder in folders]
    if any(len(outputs) != 1 for _, outputs in found):
        raise _unmatched(found, names, model)
    return [outputs[0] for _, outputs in found]


def _by_number(numbers: list[int], count: int, model: Model) -> list[Reading]:
    shifts = {0: "The folders' numbers are taken for the numbers of its outputs, from 0."}
    if count == _IMAGENET + 1:
        shifts[1] = f"The folders are taken to count the classes from 0. {_BACKGROUND_FIRST}"
    elif count == _IMAGENET or max(numbers) == count:
        shifts[-1] = "The folders are taken to count its outputs from 1."
    possible = [
        Reading([number + shift for number in numbers], note)
        for shift, note in shifts.items()
        if min(numbers) + shift >= 0 and max(numbers) + shift < count
    ]
    if not possible:
        raise ZooError(
            f"The folders are numbered {min(numbers)} to {max(numbers)}, and {model.name} has {count} classes. "
            f"Number them from 0 to {count - 1}, or give the model those names with --labels FILE."
        )
    return possible


def _unmatched(found: Sequence[tuple[str, Sequence[int]]], names: Sequence[str], model: Model) -> ZooError:
    if unknown := [folder for folder, outputs in found if not outputs]:
        return ZooError(
            f"{model.name} has no class for the folders {abridge(unknown)}. Its classes are {abridge(names)}. "
            "Name each folder by a label, a number or a WordNet id, or give other names with --labels FILE."
        )
    folder, outputs = next((folder, outputs) for folder, outputs in found if len(outputs) > 1)
    return ZooError(
        f"The folder '{folder}' may be class {' or '.join(map(str, outputs))} of {model.name}. "
        "Name the folders by number or by WordNet id, or give distinct names with --labels FILE."
    )
