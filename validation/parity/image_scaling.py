"""Naming a fault in what a Core ML image input does to its pixels, which would otherwise be blamed on the first layer.

Each likely scaling and channel order is tried on the source. One that makes the two agree is the cause.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from zoo._core.records import Array, Preprocessing, Signature, image_geometry
from zoo._inference.runner import Probe, Runner
from zoo._inference.scaling import as_flags, same_scaling
from zoo.validation.diagnosis.distance import rms_error
from zoo.validation.parity.reference import Reference

_FIRST_TENSORS = 8
_MUCH_CLOSER = 0.05


def _fitted(probe: Probe, pixels: Array, preprocessing: Preprocessing) -> Preprocessing | None:
    """Return the scaling that makes this tensor of the pixels [H, W, C], if one does."""
    if probe.value.size != pixels.size or probe.value.dtype.kind != "f":
        return None
    given, tensor = pixels.reshape(-1, preprocessing.depth), probe.value.astype(np.float64)
    if not np.isfinite(tensor).all():
        return None
    for values in (tensor.reshape(preprocessing.depth, -1).T, tensor.reshape(-1, preprocessing.depth)):
        slopes, offsets = np.array([np.polyfit(given[:, n], values[:, n], 1) for n in range(preprocessing.depth)]).T
        if slopes.all() and rms_error([given * slopes + offsets], [values]) < 2e-3:
            return preprocessing.model_copy(update={"mean": tuple(-offsets / slopes), "std": tuple(1 / slopes)})
    return None


def _likely(
    preprocessing: Preprocessing, image: Preprocessing, pixels: Array, probes: Sequence[Probe]
) -> Iterator[Preprocessing]:
    in_its_order = pixels[..., ::-1] if image.channels == "BGR" else pixels
    fitted = filter(None, (_fitted(probe, in_its_order, preprocessing) for probe in probes[:_FIRST_TENSORS]))
    declared = preprocessing.model_copy(update={"mean": image.mean, "std": image.std})
    for scaling in (preprocessing, declared, *fitted):
        for channels in ["grey"] if preprocessing.depth == 1 else ["RGB", "BGR"]:
            yield scaling.model_copy(update={"channels": channels})


def real_scaling(reference: Reference, candidate: Runner, image: Preprocessing) -> Preprocessing | None:
    """Return the preprocessing under which the source gives what the candidate gives, if not its own.

    `candidate` takes the source's inputs, and `image` is what its file declares.
    """
    preprocessing, source = reference.preprocessing, reference.runner
    if preprocessing is None or source is None:
        return None
    inputs = reference.samples[0].inputs
    pixels, ours = preprocessing.undo(inputs[0]), candidate.run(inputs)
    options = list(_likely(preprocessing, image, pixels[0], candidate.trace(inputs)))
    errors = [rms_error(source.run([option.apply(pixels, inputs[0].dtype.name)]), ours) for option in options]
    # A fitted scaling can beat the declared one by chance, and is less exact.
    best = next(index for index, error in enumerate(errors) if error <= 2 * min(errors) + 1e-5)
    is_other = options[best].channels != preprocessing.channels or not same_scaling(options[best], preprocessing)
    is_closer = errors[best] < _MUCH_CLOSER * min(rms_error(reference.outputs[0], ours), 1)
    return options[best] if is_other and is_closer else None


def scaling_declared_by(candidate: Runner, reference: Signature) -> Preprocessing | None:
    """Return the preprocessing that a reference would need, if the candidate's image input is right and takes RGB."""
    assert candidate.image_input
    if candidate.card and candidate.card.built_in:
        declared = candidate.card.built_in
    else:
        declared = candidate.image_input
        declared = declared.model_copy(update={"channels": "RGB"}) if declared.channels == "BGR" else declared
    geometry = image_geometry([spec.shape for spec in reference.inputs])
    is_flat = len(reference.inputs[0].shape) == 2
    return declared.model_copy(update=geometry or {"layout": "flat"}) if geometry or is_flat else None


def describe(found: Preprocessing, expected: Preprocessing) -> str:
    causes = []
    if not same_scaling(found, expected):
        is_unscaled = same_scaling(found, expected.of_pixels())
        causes.append(
            "has no scale or bias, so its first layer gets 0 to 255" if is_unscaled else "has another scale or bias"
        )
    if found.channels != expected.channels:
        causes.append(f"has the channel order {found.channels}, not {expected.channels}")
    comparison = f"it acts as {as_flags(found)}, and the source takes {as_flags(expected)}"
    return f"Its image input {' and '.join(causes)}: {comparison}."
