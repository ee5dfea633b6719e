"""Making a file from another tool take and give what the reference does, and saying what that took."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence

import numpy as np

from zoo._records import Array, Shape, Signature, TensorSpec, format_shape
from zoo.validation.parity import rms_error
from zoo.validation.recording import Reference
from zoo.validation.runners.adapters import Relaid, Relay
from zoo.validation.runners.base import Runner

_ORDERS: dict[int, dict[tuple[int, ...], str]] = {
    3: {(1, 2, 0): "CHW to HWC", (2, 0, 1): "HWC to CHW", (0, 2, 1): "its last two axes exchanged"},
    4: {(0, 2, 3, 1): "NCHW to NHWC", (0, 3, 1, 2): "NHWC to NCHW"},
}
_MOST_TRIALS = 24


class Mismatch(Exception):
    """The two cannot be the same model."""


def _plain(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", re.sub(r"^serving_default_|(:|__)0$", "", name.lower())).strip("_")


def _same_sizes(found: Sequence[int | None], wanted: Sequence[int | None]) -> bool:
    return len(found) == len(wanted) and all(a == b or None in (a, b) for a, b in zip(found, wanted, strict=True))


def _relays(position: int, found: Shape, wanted: Shape) -> Iterator[Relay]:
    """Yield the ways from one shape to the other, plainest first. Axes of size 1 may come and go."""
    orders = [None, *_ORDERS.get(len(found), {})]
    shapes = [found if order is None else tuple(found[axis] for axis in order) for order in orders]
    yield from (Relay(position, o) for o, shape in zip(orders, shapes, strict=True) if _same_sizes(shape, wanted))
    for order, shape in zip(orders, shapes, strict=True):
        long_axes = [[size for size in sizes if size not in (1, None)] for sizes in (shape, wanted)]
        if not _same_sizes(shape, wanted) and long_axes[0] == long_axes[1] and None not in wanted[1:]:
            yield Relay(position, order, (*(size or -1 for size in wanted[:1]), *filter(None, wanted[1:])))


def _namesake(spec: TensorSpec, among: Sequence[TensorSpec]) -> int | None:
    for key in (str, _plain):
        found = [index for index, other in enumerate(among) if key(other.name) == key(spec.name)]
        if len(found) == 1:
            return found[0]
    return None


def _batch_free(spec: TensorSpec, example: Array | None = None) -> Shape:
    shape = spec.shape if example is None else example.shape
    return (None, *shape[1:]) if len(shape) > 1 and spec.shape[:1] in ((None,), (1,)) else shape


def _input_plans(reference: Reference, inner: Signature) -> Iterator[tuple[Relay, ...]]:
    given, options = reference.signature.inputs, []
    if len(given) != len(inner.inputs):
        raise Mismatch(f"It has {len(inner.inputs)} inputs, and the reference has {len(given)}.")
    for spec in inner.inputs:
        namesake = _namesake(spec, given)
        positions = range(len(given)) if namesake is None else [namesake]
        options.append([r for p in positions for r in _relays(p, _batch_free(given[p]), _batch_free(spec))])
        if not options[-1]:
            raise Mismatch(f"Its input {spec} fits none of the reference's: {'; '.join(map(str, given))}.")
    return (plan for plan in itertools.product(*options) if len({relay.position for relay in plan}) == len(plan))


def _output_plan(
    reference: Reference, inner: Signature, results: Sequence[Array], relaid: bool
) -> tuple[list[Relay], float]:
    """Outputs are paired by name. The others go by shape, and among those of one shape by value."""
    specs, answers = reference.signature.outputs, reference.answers[0]
    named = {
        index: position for index, spec in enumerate(specs) if (position := _namesake(spec, inner.outputs)) is not None
    }
    options = []
    for index, (spec, answer) in enumerate(zip(specs, answers, strict=True)):
        for position in [named[index]] if index in named else set(range(len(results))) - set(named.values()):
            wanted = _batch_free(spec, answer)
            relays = list(_relays(position, _batch_free(inner.outputs[position], results[position]), wanted))
            # With inputs of one layout, an output that fits as it is gets no second chance.
            for relay in relays if relaid else relays[:1]:
                error = rms_error([relay.apply(results)], [answer])
                options.append((error * (2 if relay.order else 1), index, relay))
    chosen: dict[int, Relay] = {}
    total = 0.0
    for error, index, relay in sorted(options, key=lambda option: option[:2]):
        if index not in chosen and all(relay.position != other.position for other in chosen.values()):
            chosen[index] = relay
            total += min(error, 1e6)
    spare = [position for position in range(len(results)) if all(position != r.position for r in chosen.values())]
    for index, spec in enumerate(specs):
        if index not in chosen:
            if index not in named and not (len(specs) == len(results) == 1):
                rest = "; ".join(f"{inner.outputs[p].name} {format_shape(results[p].shape)}" for p in spare)
                raise Mismatch(f"The output {spec} is missing." + f" Its other outputs: {rest}." * bool(rest))
            chosen[index] = Relay(named.get(index, 0))  # The comparison will name the wrong shape.
            total += 1e6
    return [chosen[index] for index in range(len(specs))], total


def match(reference: Reference, candidate: Runner) -> tuple[Runner, list[str]]:
    """Return the candidate with the reference's signature, and notes on how the two differ."""
    inner, trials = candidate.signature, []
    scales = reference.runner.quantization if reference.runner else {}
    for inputs in itertools.islice(_input_plans(reference, inner), _MOST_TRIALS):
        plain = Relaid(candidate, reference.signature, inputs, [], scales)
        results = plain.inner_results(reference.samples[0].inputs)
        outputs, error = _output_plan(reference, inner, results, any(relay.order for relay in inputs))
        trials.append((error * (2 if any(relay.order for relay in inputs) else 1), inputs, outputs))
    if not trials:
        raise Mismatch("Its inputs cannot be paired with the reference's.")
    _, inputs, outputs = min(trials, key=lambda trial: trial[0])
    notes = [
        *_differences("Input", reference.signature.inputs, inner.inputs, inputs),
        *_differences("Output", inner.outputs, reference.signature.outputs, outputs),
    ]
    if extra := [name for n, name in enumerate(inner.output_names) if all(n != relay.position for relay in outputs)]:
        notes.append(f"Outputs that the reference does not have, and that were not judged: {', '.join(extra)}.")
    return Relaid(candidate, reference.signature, inputs, outputs, scales), notes


def _differences(
    side: str, sources: Sequence[TensorSpec], targets: Sequence[TensorSpec], relays: Sequence[Relay]
) -> Iterator[str]:
    for target, relay in zip(targets, relays, strict=True):
        source = sources[relay.position]
        if source.name != target.name:
            how = "name" if _plain(source.name) == _plain(target.name) else "shape and value"
            yield f"{side} {source.name} is paired with {target.name} by {how}."
        if relay.order:
            yield f"{side} {source.name} differs in layout, and was moved {_ORDERS[len(relay.order)][relay.order]}."
        elif relay.shape:
            yield f"{side} {source.name} differs in its axes of size 1."
        if np.dtype(source.dtype).kind != np.dtype(target.dtype).kind:
            yield f"{side} {source.name} is {source.dtype} on one side and {target.dtype} on the other."
