"""--animals: what the labels, or the result that is compared with, call a pipeline's or a result's animals."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from zoo._core.errors import ZooError, unknown
from zoo.validation.accuracy.labelled.poses import spelling_key


@dataclass(frozen=True)
class AnimalNames:
    pairs: Sequence[Sequence[str]]
    """Each has an animal's own name, and the other side's."""

    @classmethod
    def parse(cls, given: str | Mapping[str, str] | None) -> AnimalNames:
        listed = [each.split("=") for each in given.split(",")] if isinstance(given, str) else (given or {}).items()
        pairs = [[name.strip() for name in pair] for pair in listed]
        if not all(len(pair) == 2 and all(pair) for pair in pairs):
            raise ZooError(f"--animals takes pairs of names, such as \"left=black,right=white\", and not '{given}'.")
        if len({spelling_key(own) for own, _ in pairs}) < len(pairs):
            raise ZooError("--animals names an animal twice. Give each one name.")
        return cls(pairs)

    def applied(self, groups: Sequence[Sequence[str]]) -> list[tuple[str, ...]]:
        """Return the animals of each pipeline or result, by the other side's names."""
        known = {spelling_key(name): name for animals in groups for name in animals}
        if self.pairs and not known:
            raise ZooError("--animals is for pipelines and tracking results. A model alone names no animals.")
        if strange := [own for own, _ in self.pairs if spelling_key(own) not in known]:
            raise unknown("animal", strange[0], known.values())
        renamed = [tuple(map(self._new_name, animals)) for animals in groups]
        for old, new in zip(groups, renamed, strict=True):
            if len(set(map(spelling_key, new))) < len(set(map(spelling_key, old))):
                raise ZooError(f"With --animals, two animals have one name: {', '.join(new)}. Give each its own.")
        return renamed

    def pairs_any(self, animals: Sequence[str]) -> bool:
        return not {spelling_key(own) for own, _ in self.pairs}.isdisjoint(map(spelling_key, animals))

    def notes(self, animals: Sequence[str]) -> list[str]:
        pairs = [f"{name} as {new}" for name in animals if (new := self._new_name(name)) != name]
        return [f"Its animals are compared as --animals says: {', '.join(pairs)}."] if pairs else []

    def _new_name(self, name: str) -> str:
        return next((theirs for own, theirs in self.pairs if spelling_key(own) == spelling_key(name)), name)
