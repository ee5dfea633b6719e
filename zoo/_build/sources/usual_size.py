"""The size at which a model of free height and width is fed images when it is checked, calibrated and timed."""

from __future__ import annotations

from zoo._core.records import FreeSizes, Preprocessing, Signature, filled
from zoo._inference.runner import Runner
from zoo.validation.inputs.free_sizes import sizes_to_check


def at_usual_size(
    preprocessing: Preprocessing, source: Runner, signature: Signature, asked: FreeSizes | None = None
) -> Preprocessing:
    """Return it with a size at which the source runs."""
    shape = filled(signature.inputs[0].shape, 1, sizes_to_check(source, signature, asked)[0])
    return preprocessing.model_copy(update={"size": preprocessing.sides_of(tuple(shape))})
