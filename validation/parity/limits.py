"""Rule 4. fp32 agrees within 1e-4, each part of an output on its own scale, or within the source's rounding noise.

That noise has one definition and never counts beyond 1e-3. fp16 and int8 are held to the gate. Integers differ by at
most one step, rarely. Which of these holds for an output follows from what rounds on the way to it, in either file.
"""

from __future__ import annotations

from collections.abc import Sequence

from zoo._core.records import Precision
from zoo._inference.rounding import Rounding
from zoo._inference.runner import Runner
from zoo.validation.parity.reference import Reference
from zoo.validation.parity.rules.gate import LIMITS, Limits

_PER_FP16_ROUNDING = Limits(1e-3, 2e-3)
"""Half precision keeps 11 bits, so one rounding is 5e-4. A file with a single cast does not get the whole gate."""


def has(roundings: Sequence[Rounding], precision: str) -> bool:
    return any(rounding.includes(precision) for rounding in roundings)


def _repeats_integer_arithmetic(reference: Reference, loaded: Runner) -> bool:
    """Two quantised files in one runtime round alike, unless one says that it was quantised anew."""
    source = reference.runner
    if source is None or not (reference.is_quantized and loaded.is_quantized and source.origin and loaded.origin):
        return False
    card = loaded.card
    is_quantized_anew = card is not None and card.precision == "int8" and card.weights != source.origin[1].name
    alike = (source.origin[0], source.runtime, "cpu") == (loaded.origin[0], loaded.runtime, loaded.settings.device)
    return alike and not is_quantized_anew


def gated_outputs(
    reference: Reference, loaded: Runner, candidate: Runner, asked: Precision | None, is_own: bool
) -> tuple[Precision, dict[int, Limits]]:
    """Return the precision to report, and the limits of each output that is held to the gate. The others are exact.

    `candidate` is `loaded` with the reference's outputs. A card's claim counts only where the file bears it out.
    """
    if asked in ("fp16", "int8"):
        precision: Precision = "int8" if reference.is_quantized else asked
        return precision, dict.fromkeys(range(len(reference.rounding)), LIMITS[precision])
    if _repeats_integer_arithmetic(reference, loaded):
        return "fp32", {}
    gated: dict[int, Limits] = {}
    precision = "fp32"
    for index, (theirs, ours) in enumerate(zip(reference.rounding, candidate.rounding, strict=True)):
        # Weights that the source holds as narrow lose nothing.
        adds_int8 = ours.int8_results or (ours.int8_kernels and not theirs.int8_kernels)
        adds_fp16 = ours.fp16_results + (0 if theirs.fp16_kernels else ours.fp16_kernels)
        if asked and not theirs.includes("fp16") and loaded.settings.device == "cpu":
            adds_fp16 = 0  # Where fp32 was asked for, it is a fault.
        if (theirs.int8_results and (is_own or not asked)) or (adds_int8 and not asked):
            gated[index], precision = LIMITS["int8"], "int8"
        elif roundings := theirs.fp16_results + adds_fp16:
            is_claimed = adds_fp16 and loaded.card is not None and loaded.card.precision == "fp16"
            few = Limits(*(min(roundings * a, b) for a, b in zip(_PER_FP16_ROUNDING, LIMITS["fp16"], strict=True)))
            gated[index] = LIMITS["fp16"] if is_claimed else few
            precision = "fp16" if adds_fp16 and not asked and precision == "fp32" else precision
    return precision, gated
