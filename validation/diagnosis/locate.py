"""Finding the first layer whose output differs.

Tensors are paired by value, since names seldom survive a conversion. Rounding makes their error grow slowly with
depth, and a fault makes it jump: in fp32 from 1e-7 to 1e-4, in int8 from 5% to 40%. A tensor that a writer fused away
has no match, yet is taken as correct if anything computed from it comes before the jump.
"""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from zoo._core.records import Array, Precision
from zoo._inference.quantization import real_values
from zoo._inference.runner import Probe
from zoo.validation.diagnosis.distance import relative_error, rms_error
from zoo.validation.diagnosis.results import Divergence, LayerError

_SAMPLED = 64
_LONGEST_FUSION = 6
_ALIKE = 0.8
_SURE_JUMP = 50
_FUSED_AWAY = 4
"""A tensor whose error is this many times that of what directly follows it has only a chance likeness to its match."""
_WEIGHTED = re.compile(r"conv(?!ert)|matmul|gemm|fully_connected", re.IGNORECASE)
_ORDERS: dict[int, list[tuple[int, ...]]] = {3: [(1, 2, 0), (2, 0, 1)], 4: [(0, 2, 3, 1), (0, 3, 1, 2)]}


class _Noise(NamedTuple):
    per_layer: float
    """The rms error that a faithful layer may add."""
    least_jump: float


_NOISE: dict[Precision, _Noise] = {"fp32": _Noise(1e-6, 5), "fp16": _Noise(1e-3, 2), "int8": _Noise(0.08, 1)}


class Match(NamedTuple):
    error: float
    """The rms error, which noise moves less than the largest one."""
    probe: Probe
    values: Array
    """The probe's, in the layout of the reference's tensor."""


def _squeezed(x: Array) -> tuple[int, ...]:
    return tuple(size for size in x.shape if size != 1)


def _layouts(ours: Array, theirs: Array) -> Iterator[Array]:
    for x in (ours, *(ours.transpose(order) for order in _ORDERS.get(ours.ndim, []))):
        if _squeezed(x) == _squeezed(theirs):
            yield x.squeeze()


def _plain_name(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", re.sub(r"^t_|(:|__)0$", "", name).lower())


def _is_informative(x: Array) -> bool:
    """Shapes, dead layers and saturated ones agree whatever went before."""
    if x.dtype.kind != "f" or not x.size:
        return False
    low, high = x.min(), x.max()
    margin = 1e-3 * (high - low)
    return bool(not np.isfinite(margin) or ((x > low + margin) & (x < high - margin)).any() or (x.size < 3 and low < 0))


class _Trace:
    def __init__(self, probes: Sequence[Probe]) -> None:
        arrays = (probe for probe in probes if isinstance(probe.value, np.ndarray))
        self.probes = [probe._replace(value=real_values(probe.value, probe.scale)) for probe in arrays]
        self.by_name = {probe.name: probe for probe in self.probes}
        self.readers = defaultdict(list)
        for probe in self.probes:
            for name in dict.fromkeys(probe.inputs):
                self.readers[name].append(probe)
        self.informative = [probe for probe in self.probes if _is_informative(probe.value)]

    def with_ancestors(self, names: set[str]) -> set[str]:
        found = set(names)
        for probe in reversed(self.probes):
            if probe.name in found:
                found.update(probe.inputs)
        return found

    def computed_from(self, name: str) -> set[str]:
        found = {name}
        for probe in self.probes:
            if not found.isdisjoint(probe.inputs):
                found.add(probe.name)
        return found

    def frontier(self, agreeing: set[str]) -> list[Probe]:
        """Return the diverged tensors that are computed from no other diverged one."""
        correct, diverged, first = self.with_ancestors(agreeing), set[str](), []
        for probe in self.probes:
            if probe.name not in correct and probe.value.dtype.kind == "f" and probe.value.size:
                if diverged.isdisjoint(probe.inputs):
                    first.append(probe)
                diverged.add(probe.name)
        return first

    def fusible_with(self, probe: Probe) -> list[Probe]:
        """Return the tensor and those that follow it alone, up to the next layer."""
        chain = [probe]
        while len(chain) < _LONGEST_FUSION and len(readers := self.readers[chain[-1].name]) == 1:
            if _WEIGHTED.search(readers[0].operator) and any(_WEIGHTED.search(link.operator) for link in chain):
                break
            chain.append(readers[0])
        return chain


def _closest(wanted: Probe, candidates: Sequence[Probe], within: float = np.inf) -> Match | None:
    """Return the closest candidate. A few sampled values pick the likeliest, and only those are compared in full."""
    theirs = np.atleast_1d(wanted.value.squeeze())
    spots = np.unravel_index(np.random.default_rng(0).integers(theirs.size, size=_SAMPLED), theirs.shape)
    seen, scale = theirs[spots].astype(np.float64), float(np.sqrt(np.square(theirs, dtype=np.float64).mean())) or 1.0
    options = [(np.atleast_1d(x), probe) for probe in candidates for x in _layouts(probe.value, wanted.value)]
    gaps = np.array([x[spots] for x, _ in options], np.float64).reshape(-1, _SAMPLED) - seen
    estimates = np.nan_to_num(np.sqrt(np.square(gaps).mean(axis=1)) / scale, nan=1e30, posinf=1e30)
    likely = [options[index] for index in np.argsort(estimates, kind="stable")[:3] if estimates[index] <= 2 * within]
    matches = (Match(min(rms_error([x], [theirs]), 1e30), probe, x) for x, probe in likely)
    return min((match for match in matches if match.error <= within), key=lambda match: match.error, default=None)


def _matches(theirs: _Trace, candidates: Sequence[Probe]) -> dict[str, Match]:
    """Return the counterpart of each of the reference's tensors that has one."""
    by_size = defaultdict(list)
    for probe in candidates:
        by_size[probe.value.size].append(probe)
    nearest = {p.name: match for p in theirs.informative if (match := _closest(p, by_size[p.value.size], _ALIKE))}
    # Several of the reference's tensors can resemble one of the artifact's. It is the match of the closest.
    least: dict[str, float] = {}
    for match in nearest.values():
        least[match.probe.name] = min(match.error, least.get(match.probe.name, np.inf))
    matches = {}
    for name, match in nearest.items():
        chain = itertools.takewhile(
            lambda link: len(set(link.inputs)) < 2, theirs.fusible_with(theirs.by_name[name])[1:]
        )
        after = min((nearest[link.name].error for link in chain if link.name in nearest), default=np.inf)
        if match.error <= min(1.01 * least[match.probe.name], _FUSED_AWAY * after + 1e-6):
            matches[name] = match
    return matches


def _jump(theirs: _Trace, matches: dict[str, Match], noise: _Noise) -> tuple[str, float] | None:
    """Return the tensor whose error is most out of proportion to that of the tensors it is computed from.

    With it comes the largest error that rounding explains there.
    """
    errors: dict[str, float] = {}
    explained, jumps, unmatched = {}, {}, {probe.name for probe in theirs.informative} - set(matches)
    for probe in theirs.probes:
        errors[probe.name] = inherited = max((errors.get(name, 0.0) for name in probe.inputs), default=0.0)
        if probe.name not in matches and not unmatched.isdisjoint(probe.inputs):
            unmatched.add(probe.name)
        is_lost_output = probe.name in unmatched and not theirs.readers[probe.name]
        if probe.name in matches or is_lost_output:
            error = matches[probe.name].error if probe.name in matches else 1.0
            explained[probe.name] = inherited + noise.per_layer
            jumps[probe.name] = error / explained[probe.name]
            errors[probe.name] = max(error, inherited)
    # Of several faults, the first is wanted.
    enough = max(min(max(jumps.values(), default=0.0), _SURE_JUMP), noise.least_jump)
    return next(((name, explained[name]) for name, jump in jumps.items() if jump >= enough), None)


def locate(
    reference: Sequence[Probe], candidate: Sequence[Probe], inputs: Sequence[Array], precision: Precision, in_rms: bool
) -> tuple[Divergence | None, tuple[LayerError, ...]]:
    """Return the first divergence, if any, and the error by depth. Both traces are of these inputs."""
    theirs, ours = _Trace(reference), _Trace(candidate)
    # So that a transpose of the input has a match in a model that needs none.
    fed = [Probe("the input", "input", x) for x in inputs]

    def error_of(name: str, match: Match) -> float:
        wanted = np.atleast_1d(theirs.by_name[name].value.squeeze())
        return match.error if in_rms else min(relative_error(match.values, wanted), 1e30)

    matches, divergence = _matches(theirs, [*ours.informative, *fed]), None
    errors = {name: error_of(name, match) for name, match in matches.items()}
    if worst := _jump(theirs, matches, _NOISE[precision]):
        jump, explained = worst
        affected, causes = theirs.computed_from(jump), theirs.with_ancestors({jump})
        agreeing = {name: match for name, match in matches.items() if name not in affected and match.error <= explained}
        our_frontier = ours.frontier({match.probe.name for match in agreeing.values()})
        suspects = [link for probe in our_frontier for link in ours.fusible_with(probe)]
        frontier = [probe for probe in theirs.frontier(set(agreeing)) if probe.name in causes]
        found = [(probe, _measure(theirs.fusible_with(probe), suspects)) for probe in frontier]
        # A constant tensor has no match, and may well agree.
        found = [(probe, measured) for probe, measured in found if not measured or measured[1].error > 0]
        first, measured = next(
            (entry for entry in found if entry[1]), found[0] if found else (theirs.by_name[jump], None)
        )
        if measured:
            errors[measured[0].name] = error_of(measured[0].name, measured[1])
        last = _last_agreeing(theirs, first, agreeing)
        divergence = Divergence(
            tensor=first.name,
            operator=first.operator,
            error=errors[measured[0].name] if measured else None,
            measured_at=measured[0].name if measured else None,
            artifact_tensor=measured[1].probe.name if measured else None,
            artifact_operator=measured[1].probe.operator if measured else None,
            last_agreeing=last,
            last_agreeing_error=errors.get(last, 0.0),
        )
    by_depth = (
        LayerError(name=p.name, error=float(f"{errors[p.name]:.3g}")) for p in theirs.probes if p.name in errors
    )
    return divergence, tuple(by_depth)


def _measure(chain: Sequence[Probe], suspects: Sequence[Probe]) -> tuple[Probe, Match] | None:
    """Return the first tensor of the chain that has a counterpart: by name, else about as close as any."""
    for probe in chain:
        namesakes = [other for other in suspects if _plain_name(other.name) == _plain_name(probe.name)]
        if match := _closest(probe, namesakes):
            return probe, match
    pairs = [(probe, match) for probe in chain if (match := _closest(probe, suspects))]
    least = min((match.error for _, match in pairs), default=0.0)
    return next(((probe, match) for probe, match in pairs if match.error <= 2 * least), None)


def _last_agreeing(trace: _Trace, probe: Probe, agreeing: dict[str, Match]) -> str:
    """Return the nearest ancestor that agrees, or else the model's input."""
    pending = list(probe.inputs)
    for name in pending:
        if name in agreeing or name not in trace.by_name:
            return name
        pending += [source for source in trace.by_name[name].inputs if source not in pending]
    return "the input"
