"""Every model's options. A model has those that its manifest lists. `zoo build` gets its flags from here."""

import dataclasses
from typing import Annotated, Any, Self

from zoo._core.options import Option


@dataclasses.dataclass(frozen=True)
class Options:
    """One that is zero or empty is not set."""

    stacks: Annotated[
        int, Option("hourglass: stacks. Fewer than the weights hold gives the first.", limits=(1, 256))
    ] = 0
    parts: Annotated[int, Option("hourglass: keypoints.", limits=(1, 4096))] = 0
    boxes_per_cell: Annotated[int, Option("multibox: boxes in each cell.", limits=(1, 256))] = 0
    classes: Annotated[int, Option("Classes.", limits=(1, 200_000))] = 0
    width: Annotated[float, Option("hourglass, MobileNet and its kin: the channel multiplier.", limits=(0.01, 8))] = 0.0
    size: Annotated[tuple[int, ...], Option("The input's height and width.", "N|HxW", typed_as=str)] = ()
    variant: Annotated[str, Option("A variant from `zoo info`.", "NAME")] = ""

    @property
    def given(self) -> dict[str, Any]:
        """Those that are set, by name."""
        return {name: value for name, value in vars(self).items() if value}

    def __or__(self, other: Self) -> Self:
        """As with dictionaries, what `other` sets wins."""
        return dataclasses.replace(self, **other.given)
