"""Finding the first layer whose output differs.

Tensors are paired by value, since names seldom survive a conversion. Rounding makes their error grow slowly with
depth, and a fault makes it jump: in fp32 from 1e-7 to 1e-4, in int8 from 5% to 40%. A tensor that a writer fused away
has no twin, yet is innocent if anything computed from it comes before the jump.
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
from zoo.validation.parity.results import Divergence, LayerError

_GLANCE = 64
_LONGEST_FUSION = 6
_ALIKE = 0.8
_SURE_JUMP = 50
_FUSED_AWAY = 4
"""A tensor whose error is this many times that of what directly follows it has only a chance likeness to its twin."""
_WEIGHTED = re.compile(r"conv(?!ert)|matmul|gemm|fully_connected", re.IGNORECASE)
_ORDERS: dict[int, list[tuple[int, ...]]] = {3: [(1, 2, 0), (2, 0, 1)], 4: [(0, 2, 3, 1), (0, 3, 1, 2)]}


class _Noise(NamedTuple):
    per_layer: float
    """The rms error that a faithful layer may add."""
    least_jump: float


_NOISE: dict[Precision, _Noise] = {"fp32": _Noise(1e-6, 5), "fp16": _Noise(1e-3, 2), "int8": _Noise(0.08, 1)}


class Twin(NamedTuple):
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


def _is_telling(x: Array) -> bool:
    """Shapes, dead layers and saturated ones agree whatever went before."""
    if x.dtype.kind != "f" or not x.size:
        return False
    low, high = x.min(), x.max()
    margin = 1e-3 * (high - low)
    return bool(not np.isfinite(margin) or ((x > low + margin) & (x < high - margin)).any() or (x.size < 3 and low < 0))


class _Side:
    def __init__(self, probes: Sequence[Probe]) -> None:
        arrays = (probe for probe in probes if isinstance(probe.value, np.ndarray))
        self.probes = [probe._replace(value=real_values(probe.value, probe.scale)) for probe in arrays]
        self.by_name = {probe.name: probe for probe in self.probes}
        self.readers = defaultdict(list)
        for probe in self.probes:
            for name in dict.fromkeys(probe.inputs):
                self.readers[name].append(probe)
        self.telling = [probe for probe in self.probes if _is_telling(probe.value)]

    def innocent(self, agreeing: set[str]) -> set[str]:
        found = set(agreeing)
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
        """Return the guilty tensors that are computed from no other guilty one."""
        innocent, guilty, first = self.innocent(agreeing), set[str](), []
        for probe in self.probes:
            if probe.name not in innocent and probe.value.dtype.kind == "f" and probe.value.size:
                if guilty.isdisjoint(probe.inputs):
                    first.append(probe)
                guilty.add(probe.name)
        return first

    def fusible_with(self, probe: Probe) -> list[Probe]:
        """Return the tensor and those that follow it alone, up to the next layer."""
        chain = [probe]
        while len(chain) < _LONGEST_FUSION and len(readers := self.readers[chain[-1].name]) == 1:
            if _WEIGHTED.search(readers[0].operator) and any(_WEIGHTED.search(link.operator) for link in chain):
                break
            chain.append(readers[0])
        return chain


def _closest(wanted: Probe, candidates: Sequence[Probe], within: float = np.inf) -> Twin | None:
    """A glance at a few values picks the likeliest, and only those are compared in full."""
    theirs = np.atleast_1d(wanted.value.squeeze())
    spots = np.unravel_index(np.random.default_rng(0).integers(theirs.size, size=_GLANCE), theirs.shape)
    seen, scale = theirs[spots].astype(np.float64), float(np.sqrt(np.square(theirs, dtype=np.float64).mean())) or 1.0
    options = [(np.atleast_1d(x), probe) for probe in candidates for x in _layouts(probe.value, wanted.value)]
    gaps = np.array([x[spots] for x, _ in options], np.float64).reshape(-1, _GLANCE) - seen
    glances = np.nan_to_num(np.sqrt(np.square(gaps).mean(axis=1)) / scale, nan=1e30, posinf=1e30)
    likely = [options[index] for index in np.argsort(glances, kind="stable")[:3] if glances[index] <= 2 * within]
    twins = (Twin(min(rms_error([x], [theirs]), 1e30), probe, x) for x, probe in likely)
    return min((twin for twin in twins if twin.error <= within), key=lambda twin: twin.error, default=None)


def _twins(theirs: _Side, candidates: Sequence[Probe]) -> dict[str, Twin]:
    """Return the counterpart of each of the reference's tensors that has one."""
    by_size = defaultdict(list)
    for probe in candidates:
        by_size[probe.value.size].append(probe)
    nearest = {p.name: twin for p in theirs.telling if (twin := _closest(p, by_size[p.value.size], _ALIKE))}
    # Several of the reference's tensors can resemble one of the artifact's. It is the twin of the closest.
    least: dict[str, float] = {}
    for twin in nearest.values():
        least[twin.probe.name] = min(twin.error, least.get(twin.probe.name, np.inf))
    twins = {}
    for name, twin in nearest.items():
        chain = itertools.takewhile(
            lambda link: len(set(link.inputs)) < 2, theirs.fusible_with(theirs.by_name[name])[1:]
        )
        after = min((nearest[link.name].error for link in chain if link.name in nearest), default=np.inf)
        if twin.error <= min(1.01 * least[twin.probe.name], _FUSED_AWAY * after + 1e-6):
            twins[name] = twin
    return twins


def _jump(theirs: _Side, twins: dict[str, Twin], noise: _Noise) -> tuple[str, float] | None:
    """Return the tensor whose error is most out of proportion to that of the tensors it is computed from.

    With it comes the largest error that rounding explains there.
    """
    errors: dict[str, float] = {}
    explained, jumps, unmatched = {}, {}, {probe.name for probe in theirs.telling} - set(twins)
    for probe in theirs.probes:
        errors[probe.name] = inherited = max((errors.get(name, 0.0) for name in probe.inputs), default=0.0)
        if probe.name not in twins and not unmatched.isdisjoint(probe.inputs):
            unmatched.add(probe.name)
        is_lost_output = probe.name in unmatched and not theirs.readers[probe.name]
        if probe.name in twins or is_lost_output:
            error = twins[probe.name].error if probe.name in twins else 1.0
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
    theirs, ours = _Side(reference), _Side(candidate)
    # So that a transpose of the input has a twin in a model that needs none.
    fed = [Probe("the input", "input", x) for x in inputs]

    def error_of(name: str, twin: Twin) -> float:
        wanted = np.atleast_1d(theirs.by_name[name].value.squeeze())
        return twin.error if in_rms else min(relative_error(twin.values, wanted), 1e30)

    twins, divergence = _twins(theirs, [*ours.telling, *fed]), None
    errors = {name: error_of(name, twin) for name, twin in twins.items()}
    if worst := _jump(theirs, twins, _NOISE[precision]):
        jump, explained = worst
        spoilt, causes = theirs.computed_from(jump), theirs.innocent({jump})
        agreeing = {name: twin for name, twin in twins.items() if name not in spoilt and twin.error <= explained}
        our_frontier = ours.frontier({twin.probe.name for twin in agreeing.values()})
        suspects = [link for probe in our_frontier for link in ours.fusible_with(probe)]
        frontier = [probe for probe in theirs.frontier(set(agreeing)) if probe.name in causes]
        found = [(probe, _measure(theirs.fusible_with(probe), suspects)) for probe in frontier]
        # A constant tensor has no twin, and may well agree.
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


def _measure(chain: Sequence[Probe], suspects: Sequence[Probe]) -> tuple[Probe, Twin] | None:
    """Return the first tensor of the chain that has a counterpart: by name, else about as close as any."""
    for probe in chain:
        namesakes = [other for other in suspects if _plain_name(other.name) == _plain_name(probe.name)]
        if twin := _closest(probe, namesakes):
            return probe, twin
    pairs = [(probe, twin) for probe in chain if (twin := _closest(probe, suspects))]
    least = min((twin.error for _, twin in pairs), default=0.0)
    return next(((probe, twin) for probe, twin in pairs if twin.error <= 2 * least), None)


def _last_agreeing(side: _Side, probe: Probe, agreeing: dict[str, Twin]) -> str:
    """Return the nearest ancestor that agrees, or else the model's input."""
    pending = list(probe.inputs)
    for name in pending:
        if name in agreeing or name not in side.by_name:
            return name
        pending += [source for source in side.by_name[name].inputs if source not in pending]
    return "the input"
