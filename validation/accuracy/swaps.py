"""Lasting swaps: where a result's animals change places against the tracks that it is compared with."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from zoo._core.errors import abridge
from zoo._core.records import Array
from zoo.validation.accuracy import pairing
from zoo.validation.accuracy.results import Swap

Ranges: TypeAlias = Sequence[Sequence[int]]
_LASTING_FRAMES, _LASTING_MATCHES = 15, 10
"""A pairing lasts if it holds for this many frames, with this many clear matches or in half of the labelled frames."""


@dataclass
class _Run:
    """Clear matches in a row of one animal with one of the other side."""

    partner: int
    first: int
    last: int
    """Places among the frames that are compared."""
    matches: int = 0


class SwapCounter:
    def __init__(self) -> None:
        self._runs: dict[int, list[_Run]] = defaultdict(list)
        self._count = self._tracked = self._matched = 0

    def add(self, ours: Array, theirs: Array, is_tracked: Array) -> None:
        """The next frames, as [frames, animals, parts, (x, y)]. Only those of theirs count that are tracked."""
        partners = np.where(is_tracked, pairing.clear_partners(ours, theirs), -1)
        # An animal of ours may also pass to one that had no partner.
        is_ours = partners[:, None] == np.arange(ours.shape[1])[:, None]
        inverse = np.where(is_ours.sum(axis=2) == 1, is_ours.argmax(axis=2), -1)
        for key, own in [*enumerate(partners.T), *((-1 - animal, own) for animal, own in enumerate(inverse.T))]:
            places, runs = np.flatnonzero(own >= 0), self._runs[key]
            for same in np.split(places, np.flatnonzero(np.diff(own[places])) + 1) if len(places) else ():
                if not runs or runs[-1].partner != own[same[0]]:
                    runs.append(_Run(int(own[same[0]]), self._count + int(same[0]), 0))
                runs[-1].last, runs[-1].matches = self._count + int(same[-1]), runs[-1].matches + len(same)
        self._count += len(theirs)
        self._tracked += int((is_tracked & ~np.isnan(theirs).all(axis=(2, 3))).sum())
        self._matched += int((partners >= 0).sum())

    @property
    def can_tell(self) -> bool:
        """Poses that mostly lie on no animal show no swap, and that would be no good news."""
        return 2 * self._matched > self._tracked

    def count(self, frames: Array, listed: Ranges, their_breaks: Ranges) -> tuple[list[Swap], list[str]]:
        """Return the swaps, and notes. `frames` are those that were added. In the ranges identity is not claimed."""

        def is_lasting(run: _Run) -> bool:
            before, after = frames[max(run.first - 1, 0)], frames[min(run.last + 1, len(frames) - 1)]
            needed = min(_LASTING_MATCHES, (run.last + 1 - run.first) / 2)
            return bool(after - before > _LASTING_FRAMES and run.matches >= needed)

        changes = sorted(
            (int(frames[earlier.last]), int(frames[later.first]) + 1)
            for runs in self._runs.values()
            for earlier, later in itertools.pairwise(filter(is_lasting, runs))
            if earlier.partner != later.partner
        )
        merged: list[tuple[int, int]] = []
        for start, stop in changes:  # Each of the two animals shows the same swap.
            if merged and start < merged[-1][1]:
                start, stop = merged[-1][0], max(stop, merged.pop()[1])
            merged.append((start, stop))
        swaps = [Swap(frames=x, listed=overlaps(x, listed)) for x in merged if not overlaps(x, their_breaks)]
        notes = [_note_on(swaps)]
        if len(swaps) < len(merged):
            notes.append(f"{len(merged) - len(swaps)} more changes lie where the other's own tracks end or are unsure.")
        brief = set[int]()
        for runs in self._runs.values():
            partner = next((run.partner for run in runs if is_lasting(run)), None)
            for run in runs:
                partner = run.partner if is_lasting(run) else partner
                brief.update(range(run.first, run.last + 1) if partner not in (None, run.partner) else ())
        if brief:
            notes.append(f"In {len(brief)} frames animals are exchanged for under {_LASTING_FRAMES} frames at a time.")
        return swaps, notes


def overlaps(frames: tuple[int, int], ranges: Iterable[Sequence[int]]) -> bool:
    return any(start < frames[1] and frames[0] < stop for start, stop in ranges)


def _note_on(swaps: Sequence[Swap]) -> str:
    if not swaps:
        return "No lasting swap of animals."

    def told(own: Sequence[Swap]) -> str:
        return f"{len(own)} ({abridge([f'frames {x.frames[0]} to {x.frames[1] - 1}' for x in own], 8)})" if own else "0"

    listed, silent = ([each for each in swaps if each.listed == value] for value in (True, False))
    return (
        f"Lasting swaps of animals: {told(listed)} in stretches that it lists as unsure, and {told(silent)} elsewhere."
    )
