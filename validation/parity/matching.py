"""Making a file from another tool take and give what the reference does, and saying what that took."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence

import numpy as np

from zoo._core.errors import summary
from zoo._core.records import Array, Preprocessing, Shape, Signature, TensorSpec, format_shape, image_geometry
from zoo._inference.runner import Runner
from zoo.validation.diagnosis.distance import rms_error
from zoo.validation.inputs.samples import Sample
from zoo.validation.parity.adapters import ImageInputRunner, LayoutAdapter, Route
from zoo.validation.parity.reference import Reference

_ORDERS: dict[int, dict[tuple[int, ...], str]] = {
    3: {(1, 2, 0): "CHW to HWC", (2, 0, 1): "HWC to CHW", (0, 2, 1): "its last two axes exchanged"},
    4: {(0, 2, 3, 1): "NCHW to NHWC", (0, 3, 1, 2): "NHWC to NCHW"},
}
_MOST_TRIALS = 24


class Mismatch(Exception):
    """The two cannot be the same model."""


class DoesNotRun(Exception):
    """The candidate raised an error on inputs that the reference takes."""

    def __init__(self, sample: Sample, error: Exception) -> None:
        super().__init__(f"It does not run on the reference's inputs ({sample.name}): {summary(error)}")


def run_on(candidate: Runner, sample: Sample) -> list[Array]:
    try:
        return candidate.run(sample.inputs)
    except Exception as error:
        raise DoesNotRun(sample, error) from error


def taking_inputs_of(reference: Reference, candidate: Runner) -> Runner:
    """An image input gets the image that the reference's input was made from. Any other is left as it is."""
    image, preprocessing = candidate.image_input, reference.preprocessing
    if image is None:
        return candidate
    if preprocessing is None or (preprocessing.size, preprocessing.depth) != (image.size, image.depth):
        given = "; ".join(map(str, reference.signature.inputs))
        raise Mismatch(f"Its image input {candidate.signature.inputs[0]} fits none of the reference's: {given}.")
    return ImageInputRunner(candidate, preprocessing, reference.samples[0].inputs[0].dtype.name)


def _plain(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", re.sub(r"^serving_default_|(:|__)0$", "", name.lower())).strip("_")


def _same_sizes(found: Sequence[int | None], wanted: Sequence[int | None]) -> bool:
    return len(found) == len(wanted) and all(a == b or None in (a, b) for a, b in zip(found, wanted, strict=True))


def _mirrors_a_square(shape: Shape, order: Sequence[int]) -> bool:
    """A square map of one channel fits again with height and width exchanged, and that is a fault, not a layout."""
    long_axes = [axis for axis in order if shape[axis] not in (1, None)]
    return len(long_axes) == 2 and shape[long_axes[0]] == shape[long_axes[1]] and long_axes[0] > long_axes[1]


def _routes(position: int, found: Shape, wanted: Shape) -> Iterator[Route]:
    """Yield the ways from one shape to the other, plainest first. Axes of size 1 may come and go."""
    orders = [None, *(order for order in _ORDERS.get(len(found), {}) if not _mirrors_a_square(found, order))]
    shapes = [found if order is None else tuple(found[axis] for axis in order) for order in orders]
    yield from (Route(position, o) for o, shape in zip(orders, shapes, strict=True) if _same_sizes(shape, wanted))
    for order, shape in zip(orders, shapes, strict=True):
        long_axes = [[size for size in sizes if size not in (1, None)] for sizes in (shape, wanted)]
        if not _same_sizes(shape, wanted) and long_axes[0] == long_axes[1] and None not in wanted[1:]:
            yield Route(position, order, (*(size or -1 for size in wanted[:1]), *filter(None, wanted[1:])))


def _namesake(spec: TensorSpec, among: Sequence[TensorSpec]) -> int | None:
    for key in (str, _plain):
        found = [index for index, other in enumerate(among) if key(other.name) == key(spec.name)]
        if len(found) == 1:
            return found[0]
    return None


def _batch_free(spec: TensorSpec, example: Array | None = None) -> Shape:
    shape = spec.shape if example is None else example.shape
    return (None, *shape[1:]) if len(shape) > 1 and spec.shape[:1] in ((None,), (1,)) else shape


def with_sizes_of(candidate: Signature, reference: Signature) -> Signature:
    """Return the reference's signature, with the free sizes of its inputs fixed where the candidate fixes them."""

    def fixed(spec: TensorSpec, other: TensorSpec) -> TensorSpec:
        for order in (range(len(other.shape)), *_ORDERS.get(len(other.shape), {})):
            sizes = [other.shape[axis] for axis in order][1:]
            if None in spec.shape[1:] and _same_sizes(sizes, spec.shape[1:]):
                merged = (ours or theirs for ours, theirs in zip(spec.shape[1:], sizes, strict=True))
                return spec.model_copy(update={"shape": (spec.shape[0], *merged)})
        return spec

    if len(candidate.inputs) != len(reference.inputs):
        return reference
    namesakes = [_namesake(spec, candidate.inputs) for spec in reference.inputs]
    others = [candidate.inputs[index if namesake is None else namesake] for index, namesake in enumerate(namesakes)]
    return reference.model_copy(update={"inputs": tuple(map(fixed, reference.inputs, others))})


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


def _input_plans(reference: Reference, inner: Signature) -> Iterator[tuple[Route, ...]]:
    given, options = reference.signature.inputs, []
    if len(given) != len(inner.inputs):
        raise Mismatch(f"It has {len(inner.inputs)} inputs, and the reference has {len(given)}.")
    for spec in inner.inputs:
        namesake = _namesake(spec, given)
        positions = range(len(given)) if namesake is None else [namesake]
        shapes = {p: _batch_free(given[p], reference.samples[0].inputs[p]) for p in positions}
        options.append([route for p, shape in shapes.items() for route in _routes(p, shape, _batch_free(spec))])
        if not options[-1]:
            raise Mismatch(f"Its input {spec} fits none of the reference's: {'; '.join(map(str, given))}.")
    return (plan for plan in itertools.product(*options) if len({route.position for route in plan}) == len(plan))


def _output_plan(
    reference: Reference, inner: Signature, results: Sequence[Array], adapted: bool
) -> tuple[list[Route], float]:
    """Outputs are paired by name. The others go by shape, and among those of one shape by value."""
    specs, expected = reference.signature.outputs, reference.outputs[0]
    named = {
        index: position for index, spec in enumerate(specs) if (position := _namesake(spec, inner.outputs)) is not None
    }
    options = []
    for index, (spec, theirs) in enumerate(zip(specs, expected, strict=True)):
        for position in [named[index]] if index in named else set(range(len(results))) - set(named.values()):
            wanted = _batch_free(spec, theirs)
            routes = list(_routes(position, _batch_free(inner.outputs[position], results[position]), wanted))
            # With inputs of one layout, an output that fits as it is gets no second chance.
            for route in routes if adapted else routes[:1]:
                error = rms_error([route.apply(results)], [theirs])
                options.append((error * (2 if route.order else 1), index, route))
    chosen: dict[int, Route] = {}
    total = 0.0
    for error, index, route in sorted(options, key=lambda option: option[:2]):
        if index not in chosen and all(route.position != other.position for other in chosen.values()):
            chosen[index] = route
            total += min(error, 1e6)
    spare = [position for position in range(len(results)) if all(position != r.position for r in chosen.values())]
    for index, spec in enumerate(specs):
        if index not in chosen:
            if index not in named and not (len(specs) == len(results) == 1):
                rest = "; ".join(f"{inner.outputs[p].name} {format_shape(results[p].shape)}" for p in spare)
                others = f" Its other outputs: {rest}." if rest else ""
                raise Mismatch(f"The output {spec} is missing.{others}")
            chosen[index] = Route(named.get(index, 0))  # The comparison will name the wrong shape.
            total += 1e6
    return [chosen[index] for index in range(len(specs))], total


def match(reference: Reference, loaded: Runner) -> tuple[Runner, list[str]]:
    """Return the candidate with the reference's signature, and notes on how the two differ."""
    candidate = taking_inputs_of(reference, loaded)
    inner, sample, scales = candidate.signature, reference.samples[0], dict(reference.quantization)
    notes = []
    # An image is channels first, whatever the model behind it.
    has_image = loaded.image_input is not None or isinstance(reference.runner, ImageInputRunner)
    if loaded.image_input and reference.preprocessing:
        scales.pop(reference.signature.inputs[0].name, None)
        moved = ", moved NHWC to NCHW" if reference.preprocessing.layout == "NHWC" else ""
        notes.append(f"Input {inner.inputs[0].name} is an image, and was given pixels{moved}.")
    trials, errors = [], []
    for inputs in itertools.islice(_input_plans(reference, inner), _MOST_TRIALS):
        is_layout_changed = any(route.order for route in inputs)
        try:
            results = LayoutAdapter(candidate, reference.signature, inputs, [], scales).inner_results(sample.inputs)
        except Exception as error:  # Where sizes are free, a wrong layout fits the declared shape too.
            errors.append(error)
            continue
        outputs, distance = _output_plan(reference, inner, results, is_layout_changed or has_image)
        trials.append((distance * (2 if is_layout_changed else 1), inputs, outputs))
    if not trials:
        raise DoesNotRun(sample, errors[0]) if errors else Mismatch("Its inputs cannot be paired with the reference's.")
    _, inputs, outputs = min(trials, key=lambda trial: trial[0])
    notes += _differences("Input", reference.signature.inputs, inner.inputs, inputs)
    notes += _differences("Output", inner.outputs, reference.signature.outputs, outputs)
    if extra := [name for n, name in enumerate(inner.output_names) if all(n != route.position for route in outputs)]:
        notes.append(f"Outputs that the reference does not have, and that were not judged: {', '.join(extra)}.")
    return LayoutAdapter(candidate, reference.signature, inputs, outputs, scales), notes


def _differences(
    side: str, sources: Sequence[TensorSpec], targets: Sequence[TensorSpec], routes: Sequence[Route]
) -> Iterator[str]:
    for target, route in zip(targets, routes, strict=True):
        source = sources[route.position]
        if source.name != target.name:
            basis = "name" if _plain(source.name) == _plain(target.name) else "shape and value"
            yield f"{side} {source.name} is paired with {target.name} by {basis}."
        if route.order:
            yield f"{side} {source.name} differs in layout, and was moved {_ORDERS[len(route.order)][route.order]}."
        elif route.shape:
            yield f"{side} {source.name} differs in its axes of size 1."
        if np.dtype(source.dtype).kind != np.dtype(target.dtype).kind:
            yield f"{side} {source.name} is {source.dtype} on one side and {target.dtype} on the other."
