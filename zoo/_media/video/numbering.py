"""The numbers of a video's frames, which stay right after frames that damage took.

In a sound video the frames count on, whatever their times: cameras pause, and not every packet is a frame. From a
damaged spot to the next key frame, a packet that gave no frame is a lost one. Where the packets themselves are gone,
the time that passed tells how many there were.
"""

from __future__ import annotations

import heapq
import math
from fractions import Fraction

_MOST_LOST = 2**20


class Numbering:
    """For one pass. It is told of each packet, and then of the frames that the decoder gave for it.

    Times are in the stream's ticks, and None where it stores none.
    """

    def __init__(self, number: int, origin: int | None, period: Fraction, expected: int, hides_losses: bool) -> None:
        """`hides_losses`: whether the container can lose packets without a sign."""
        self.next, self.origin = number, origin
        """The next frame's number, and the time of frame 0."""
        self.is_damaged = False
        """Whether the last frame may rest on damaged data."""
        self.failed = 0
        """The packets that were refused since the last frame."""
        self._period, self._most, self._hides_losses = period, expected or _MOST_LOST, hides_losses
        self._waiting: list[int] = []
        self._last: int | None = None
        self._last_key = -math.inf
        self._until: float | None = None
        """After a damaged spot: the time of the key frame that ends it."""
        self._sound: set[int] = set()
        self._has_damage, self._by_time = False, hides_losses

    @property
    def is_in_doubt(self) -> bool:
        return self._until is not None

    def add_packet(self, time: int | None, *, is_key: bool, is_bad: bool, follows_a_gap: bool) -> None:
        if is_bad or follows_a_gap:
            if self._until is None:
                self._sound = set(self._waiting)
            self._until = self._last_key = math.inf
            self._has_damage |= is_bad
            self._by_time |= follows_a_gap
        if time is not None:
            heapq.heappush(self._waiting, time)
            if is_key and not is_bad:
                self._last_key = time
                if self._until == math.inf:
                    self._until = time

    def add_frame(self, time: int | None, *, is_key: bool, is_bad: bool) -> int | None:
        """Return the frame's number. None for one that damage has put out of its place."""
        if is_bad:
            self._has_damage = True
            if time is None or self._until is None or self._until <= time:
                self._until = self._last_key if time is not None and self._last_key > time else math.inf
        lost = self.failed if time is None else self._lost_before(time, is_key)
        if lost is None:
            return None
        self._has_damage |= lost > 0
        if time is not None and self._until is not None and time >= self._until:
            self._until, self._has_damage, self._by_time, self._sound = None, False, self._hides_losses, set()
        self.is_damaged = is_bad or (self._has_damage and time not in self._sound)
        self.next, self.failed = self.next + lost + 1, 0
        return self.next - 1

    def _lost_before(self, time: int, is_key: bool) -> int | None:
        steps = 1 if self._last is None else round((time - self._last) / self._period)
        is_in_order = self._last is None or (time > self._last and steps <= self._most)
        if self.is_in_doubt and not is_in_order and not is_key:
            return None
        passed = []
        while self._waiting and self._waiting[0] <= time:
            if (earliest := heapq.heappop(self._waiting)) < time:
                passed.append(earliest)
        if not self.is_in_doubt or not is_in_order:
            passed, steps = [], 1
        if self.origin is None:
            self.origin = min(passed, default=time)
        lost = max(steps - 1, 0) if self._by_time and self._last is not None else len(passed)
        self._last = time
        return lost
