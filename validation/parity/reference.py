"""The source's outputs on some samples: all that a comparison needs of it, and small enough to store or send."""

from __future__ import annotations

import dataclasses
import functools
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from zoo._core.errors import ZooError, abridge, blamed_on
from zoo._core.limits import check_zip
from zoo._core.records import Array, Preprocessing, Signature, format_shape
from zoo._inference.rounding import ALL_IN_FP16, Rounding
from zoo._inference.runner import Runner
from zoo.validation.diagnosis.distance import relative_error, rms_error
from zoo.validation.inputs.samples import Sample
from zoo.validation.inputs.seeded import OF_BYTES

Outputs = list[list[Array]]
"""For each sample, each output tensor."""

_JITTERED_RUNS = 5
_STEPS, _MOST_GROWTH, _MOST_SUMMING_NOISE = (1e-4, 1e-3), 2, 1e-4
_MOST_FROM_OPTIMIZING = 2e-3
_FORMAT_VERSION = 1


def _has_nan(arrays: Sequence[Array]) -> bool:
    return any(np.isnan(x).any() for x in arrays)


def _is_finite(arrays: Sequence[Array]) -> bool:
    return all(np.isfinite(x).all() for x in arrays)


def _found_nothing(outputs: Outputs) -> bool:
    return any(not any(x.any() for x in output) for output in zip(*outputs, strict=True))


def _outputs_of(runner: Runner, sample: Sample) -> list[Array]:
    shapes = " ".join(format_shape(x.shape) for x in sample.inputs)
    with blamed_on(f"The source does not run on inputs of shape {shapes} (--inputs NAME:SHAPE sets them)"):
        outputs = runner.run(sample.inputs)
    if not all(isinstance(x, np.ndarray | np.generic) and x.dtype.kind in "biuf" for x in outputs):
        raise ZooError("The source has an output that is not an array of numbers. Leave it out with --outputs.")
    return outputs


def _run(runner: Runner, sample: Sample) -> tuple[Sample, list[Array]]:
    """A guess that the source cannot take is tried again without its signs, as a threshold or a logarithm needs."""
    try:
        outputs = _outputs_of(runner, sample)
        if not sample.is_guess or _is_finite(outputs):
            return sample, outputs
    except ZooError:
        if not sample.is_guess or all(x.ndim > 1 for x in sample.inputs):
            raise
    sample = sample._replace(inputs=[np.asarray(np.abs(x)) if x.dtype.kind == "f" else x for x in sample.inputs])
    return sample, _outputs_of(runner, sample)


def _first_item(sample: Sample, signature: Signature) -> Sample | None:
    """Exporters often declare a free batch, and then write a Reshape that takes only one item."""
    pairs = list(zip(sample.inputs, (spec.shape[:1] == (None,) for spec in signature.inputs), strict=True))
    if not any(is_free and len(x) > 1 for x, is_free in pairs):
        return None
    return sample._replace(name=f"the first of {sample.name}", inputs=[x[:1] if is_free else x for x, is_free in pairs])


def _jitter(x: Array, random: np.random.Generator) -> Array:
    if x.dtype.kind != "f":
        return x
    return np.asarray(x + np.spacing(x) * random.integers(-1, 2, x.shape) * (x != 0), x.dtype)


def _if_only_rounding(centre: Array, near: Array, far: Array) -> Array:
    """Return `near` or else `centre`. Rounding is alike at both steps, a ReLU's bend grows, and a jump is large."""
    if centre.dtype != np.float32 or not centre.shape == near.shape == far.shape or not _is_finite([near, far]):
        return centre
    grows = rms_error([far], [centre]) > _MOST_GROWTH * rms_error([near], [centre])
    return centre if grows or relative_error(near, centre) > _MOST_SUMMING_NOISE else near


@dataclass
class Reference:
    signature: Signature
    runtime: str
    rounding: list[Rounding]
    title: str
    preprocessing: Preprocessing | None
    """How an image becomes its input, where that is known."""
    samples: list[Sample] = field(default_factory=list)
    outputs: Outputs = field(default_factory=list)
    quantization: dict[str, tuple[float, int]] = field(default_factory=dict)
    runner: Runner | None = None
    """None where only the outputs were stored."""
    jittered: dict[int, Outputs] = field(default_factory=dict)
    optimized: dict[int, list[Array]] = field(default_factory=dict)
    """For some runs: the outputs with the runtime's own optimisations on."""
    notes: list[str] = field(default_factory=list)
    """Which samples were left out, and why."""

    @classmethod
    def record(
        cls, runner: Runner, samples: Iterable[Sample], title: str, preprocessing: Preprocessing | None
    ) -> Reference:
        """Samples on which the source gives NaN are left out, unless that is all of them."""
        reference = cls(runner.signature, runner.runtime, runner.rounding, title, preprocessing)
        reference.runner, reference.quantization = runner, runner.quantization
        runs: list[tuple[Sample, list[Array]]] = []
        refused = []
        for sample in samples:
            if sample.is_reserve and not _found_nothing([outputs for other, outputs in runs if not other.is_reserve]):
                continue
            try:
                runs.append(_run(runner, sample))
            except ZooError:
                if sample.is_seeded and runs and (single := _first_item(sample, runner.signature)):
                    runs.append(_run(runner, single))
                elif not sample.is_optional:
                    raise
                refused.append(sample.name)
        if refused:
            reference.notes.append(f"Left out, since the source does not run on them: {abridge(refused, 3)}.")
        # An overflow means that the range was guessed wrongly.
        runs = [(s, outputs) for s, outputs in runs if not (s.is_optional and s.is_guess) or _is_finite(outputs)]
        usable = [(sample, outputs) for sample, outputs in runs if not _has_nan(outputs)]
        if usable and (with_nan := [sample.name for sample, outputs in runs if _has_nan(outputs)]):
            reference.notes.append(f"Left out, since the source itself gives NaN on them: {abridge(with_nan, 3)}.")
        for sample, outputs in usable or runs:
            reference.samples.append(sample)
            reference.outputs.append(outputs)
        return reference

    def in_usual_range(self) -> Reference:
        """Without the guess of 0 to 255, which fp16 and int8 need not hold."""
        return self._only([not sample.name.partition(" [")[0].endswith(OF_BYTES) for sample in self.samples])

    def taken_by(self, runner: Runner) -> Reference:
        """Without the samples whose sizes a Core ML model does not allow."""
        taken = [runner.takes(sample.inputs) for sample in self.samples]
        return self if all(taken) else self._only(taken)

    def _only(self, kept: Sequence[bool]) -> Reference:
        runs = [run for run, is_kept in enumerate(kept) if is_kept]
        samples, outputs = [self.samples[run] for run in runs], [self.outputs[run] for run in runs]
        jittered = {index: self.jittered[run] for index, run in enumerate(runs) if run in self.jittered}
        optimized = {index: self.optimized[run] for index, run in enumerate(runs) if run in self.optimized}
        return dataclasses.replace(self, samples=samples, outputs=outputs, jittered=jittered, optimized=optimized)

    def output(self, index: int) -> list[Array]:
        return [outputs[index] for outputs in self.outputs]

    @property
    def is_seeded(self) -> bool:
        return self.samples[0].is_seeded

    @property
    def is_quantized(self) -> bool:
        return any(rounding.int8_results for rounding in self.rounding)

    @property
    def nan_problem(self) -> str | None:
        names = [name for index, name in enumerate(self.signature.output_names) if _has_nan(self.output(index))]
        if not names:
            return None
        return (
            f"The source itself gives NaN in {abridge(names, 3)}, so nothing can be compared with it. Check its "
            "weights, or give inputs like those that it is made for: --samples IMAGES or .npy files."
        )

    @property
    def inputs_described(self) -> str:
        images = sum(len(sample.inputs[0]) if sample.inputs[0].ndim else 1 for sample in self.samples)
        kind = "seeded image-like data" if self.is_seeded else f"files, from {self.samples[0].name} on"
        return f"{images} inputs in {len(self.samples)} runs: {kind}"

    def _with_jittered_inputs(self, run: int) -> Outputs:
        """Return the outputs for inputs moved by 1 ulp, which changes most roundings that follow."""
        assert self.runner
        random, inputs = np.random.default_rng(run), self.samples[run].inputs
        return [self.runner.run([_jitter(x, random) for x in inputs]) for _ in range(_JITTERED_RUNS)]

    def _summed_otherwise(self, run: int) -> list[Array]:
        """A 1-ulp change is lost in a long sum, which rounds as before, so its error needs a larger step."""
        near, far = (self._mean_of_opposite_steps(run, step) for step in _STEPS)
        return [_if_only_rounding(*values) for values in zip(self.outputs[run], near, far, strict=True)]

    def _mean_of_opposite_steps(self, run: int, size: float) -> list[Array]:
        """In that mean the model's own response cancels, where it is linear."""
        assert self.runner
        random, inputs = np.random.default_rng(run), self.samples[run].inputs
        steps = [x * random.uniform(-size, size, x.shape) if x.dtype.kind == "f" else 0 for x in inputs]
        up, down = (
            self.runner.run([np.asarray(x + sign * step, x.dtype) for x, step in zip(inputs, steps, strict=True)])
            for sign in (1, -1)
        )
        return [np.asarray(a / 2 + b / 2) if a.shape == b.shape else a for a, b in zip(up, down, strict=True)]

    def _in_fp64(self, run: int) -> Outputs:
        """A 1-ulp change of a small input is lost when the bias is added, so also compare with fp64."""
        assert self.runner
        return self._if_near(run, self.runner.in_double)

    def _with_jittered_weights(self, run: int) -> Outputs:
        """In a flat part of an image every pixel rounds alike, whatever its jitter, so also jitter the weights."""
        assert self.runner
        jitter = functools.partial(_jitter, random=np.random.default_rng(run))
        open_variant = functools.partial(self.runner.with_weights, jitter)
        return [each for _ in range(_JITTERED_RUNS) for each in self._if_near(run, open_variant)]

    def _if_near(self, run: int, open_variant: Callable[[], Runner | None]) -> Outputs:
        """Return the variant's outputs, unless they are too far from the recorded ones to be put down to rounding."""
        try:
            variant = open_variant()
            pairs = (
                list(zip(_outputs_of(variant, self.samples[run]), self.outputs[run], strict=True)) if variant else []
            )
        except ZooError:  # As where the model insists on fp32, or cannot be frozen.
            return []
        is_rounding = all(a.shape == b.shape and relative_error(a, b) <= _MOST_SUMMING_NOISE for a, b in pairs)
        return [[a.astype(b.dtype) for a, b in pairs]] if pairs and is_rounding else []

    def rounded_with_same_weights(self, run: int) -> Outputs:
        return [*self._with_jittered_inputs(run), self._summed_otherwise(run), *self._in_fp64(run)]

    def rounded_otherwise(self, run: int) -> Outputs:
        """Return outputs that differ from the recorded ones by rounding alone."""
        if run not in self.jittered and self.runner is not None:
            self.jittered[run] = [*self.rounded_with_same_weights(run), *self._with_jittered_weights(run)]
        return self.jittered.get(run, [])

    def as_users_run_it(self, run: int, index: int) -> Array | None:
        """Return an output with the runtime's optimisations on, unless they change it by more than rounding can."""
        if run not in self.optimized and self.runner and self.runner.open_optimized:
            self.optimized[run] = self.runner.open_optimized().run(self.samples[run].inputs)
        if run not in self.optimized:
            return None
        found, plain = self.optimized[run][index], self.outputs[run][index]
        return found if found.shape == plain.shape and relative_error(found, plain) <= _MOST_FROM_OPTIMIZING else None

    def save(self, path: Path) -> None:
        header = {
            "format_version": _FORMAT_VERSION,
            "signature": self.signature.model_dump(mode="json"),
            "runtime": self.runtime,
            "half_precision": any(rounding.fp16_results for rounding in self.rounding),
            "rounding": [rounding._asdict() for rounding in self.rounding],
            "samples": [sample.name for sample in self.samples],
            "jittered": {run: len(variants) for run, variants in sorted(self.jittered.items())},
            "optimized": sorted(self.optimized),
        }
        groups = {f"input_{run}": sample.inputs for run, sample in enumerate(self.samples)}
        groups |= {f"output_{run}": outputs for run, outputs in enumerate(self.outputs)}
        groups |= {f"jittered_{run}_{n}": a for run in sorted(self.jittered) for n, a in enumerate(self.jittered[run])}
        groups |= {f"optimized_{run}": self.optimized[run] for run in sorted(self.optimized)}
        arrays = {f"{name}_{index}": x for name, group in groups.items() for index, x in enumerate(group)}
        with path.open("wb") as file:
            np.savez(file, allow_pickle=False, header=np.array(json.dumps(header)), **arrays)

    @classmethod
    def load(cls, path: Path, preprocessing: Preprocessing | None) -> Reference:
        with blamed_on(f"Cannot read {path}"):
            check_zip(path)
            with np.load(path, allow_pickle=False) as stored:
                arrays = dict(stored)
            header = json.loads(str(arrays["header"]))
            if header["format_version"] > _FORMAT_VERSION:
                raise ZooError(f"{path} comes from a newer zoo. Upgrade zoo.")
            signature = Signature.model_validate(header["signature"])

            def group(name: str) -> list[Array]:
                specs = signature.inputs if name.startswith("input") else signature.outputs
                return [arrays[f"{name}_{index}"] for index in range(len(specs))]

            if "rounding" in header:
                rounding = [Rounding(**counts) for counts in header["rounding"]]
            else:
                rounding = [ALL_IN_FP16 if header["half_precision"] else Rounding()] * len(signature.outputs)
            names, jittered = header["samples"], header["jittered"]
            return cls(
                signature,
                header["runtime"],
                rounding,
                "the source's stored outputs",
                preprocessing,
                samples=[Sample(name, group(f"input_{run}"), is_seeded=True) for run, name in enumerate(names)],
                outputs=[group(f"output_{run}") for run in range(len(names))],
                jittered={int(r): [group(f"jittered_{r}_{n}") for n in range(k)] for r, k in jittered.items()},
                optimized={run: group(f"optimized_{run}") for run in header.get("optimized", [])},
            )
