"""What every kind of recording offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

from zoo._core.counting import ceil_div
from zoo._core.records import Array

USUAL_RATE = Fraction(30)
ANCHOR_EVERY = 64


class Frame(NamedTuple):
    number: int
    time: float | None
    """Seconds since the first frame. None where the recording does not say."""
    pixels: Callable[[int | None], Array]
    """Upright RGB, for a bit depth. It costs nothing to skip a frame."""
    is_damaged: bool = False
    """It was decoded from damaged data, or rests on a frame that was."""
    warnings: Sequence[str] = ()
    """What `pixels` found that may not be as it is meant."""


class Anchor(NamedTuple):
    """A frame at which reading can start."""

    number: int
    place: int = 0
    """Where it is in the file, in the reader's own terms."""
    first_place: int = 0


class CutShort(Exception):
    """No further frame can be had. With the cause."""


class Unreadable(Exception):
    """This frame's pixels cannot be had, and those of the next may."""


def unreadable(_bit_depth: int | None) -> Array:
    """The `pixels` of a frame that is known to be lost."""
    raise Unreadable


class NeedsWholePass(Exception):
    """Reading from an anchor met damage. What a decoder makes of that depends on all that it has seen."""


class Reader(ABC):
    """It keeps no state between calls, so threads may share it."""

    files: list[Path]
    rate: Fraction = USUAL_RATE
    declared: int = 0
    """The number after its last frame's, if it says so."""
    note: str | None = None
    """What the user should know before it is read."""
    started: float | None = None
    """The first frame's time, in seconds since 1970."""
    first: int = 0
    """The first frame's number."""
    is_colour_jpeg_seq: bool = False

    @property
    def reading(self) -> int | None:
        """A mark on a recording that releases without this mark misread, so that their results are not resumed."""
        return None

    @property
    def expected(self) -> int:
        """About how many frames there are. 0 if nothing tells."""
        return self.declared

    @abstractmethod
    def read(self, anchor: Anchor | None) -> Iterator[Frame]:
        """From the anchor on, or else from the start. The numbers of lost frames are left out."""

    def index(self) -> tuple[list[Anchor], int]:
        """Return some anchors in order, and the number of the frame up to which they serve, without decoding any."""
        return [Anchor(number) for number in range(self.first, self.declared, ANCHOR_EVERY)], self.declared

    def spread(self, count: int) -> Iterator[Frame]:
        """Yield up to about `count` evenly spaced frames."""
        stride = max(ceil_div(self.declared or self.index()[1], count), 1)
        return (frame for frame in self.read(None) if frame.number % stride == 0)
