"""A model's answers on some samples: all that a comparison needs of it, and small enough to store or send."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from zoo._errors import ZooError, blamed_on
from zoo._limits import check_zip
from zoo._records import Array, Signature, format_shape
from zoo.validation.runners.base import Runner
from zoo.validation.samples import Sample

_JITTERED_RUNS = 5
_FORMAT_VERSION = 1


def _all_finite(arrays: Sequence[Array]) -> bool:
    return all(np.isfinite(x).all() for x in arrays)


@dataclass
class Recording:
    signature: Signature
    runtime: str
    half_precision: bool
    answers: list[list[Array]]
    """For each sample, each output."""

    @classmethod
    def of(cls, runner: Runner, samples: Sequence[Sample]) -> Recording:
        answers = [runner.run(sample.inputs) for sample in samples]
        return cls(runner.signature, runner.runtime, runner.half_precision, answers)

    def output(self, index: int) -> list[Array]:
        return [answer[index] for answer in self.answers]


@dataclass
class Reference(Recording):
    samples: list[Sample]
    title: str
    runner: Runner | None = None
    """None where only the answers were stored."""
    jittered: dict[int, list[list[Array]]] = field(default_factory=dict)

    @classmethod
    def record(cls, runner: Runner, samples: Sequence[Sample], title: str) -> Reference:
        reference = cls(runner.signature, runner.runtime, runner.half_precision, [], [], title, runner)
        for sample in samples:
            shapes = " ".join(format_shape(x.shape) for x in sample.inputs)
            with blamed_on(f"The source does not run on inputs of shape {shapes} (--inputs NAME:SHAPE sets them)"):
                answer = runner.run(sample.inputs)
                if sample.guess == "usual" and not _all_finite(answer):
                    sample = sample._replace(inputs=[np.abs(x) if x.dtype.kind == "f" else x for x in sample.inputs])
                    answer = runner.run(sample.inputs)
            if sample.guess != "wide" or (not runner.half_precision and _all_finite(answer)):
                reference.samples.append(sample)
                reference.answers.append(answer)
        return reference

    @property
    def inputs_described(self) -> str:
        names = [sample.name for sample in self.samples]
        pictures = sum(len(sample.inputs[0]) if sample.inputs[0].ndim else 1 for sample in self.samples)
        kind = "seeded image-like data" if names[0].startswith("seeded") else f"files, from {names[0]} on"
        return f"{pictures} inputs in {len(names)} runs: {kind}"

    def rounded_otherwise(self, run: int) -> list[list[Array]]:
        """Return answers to inputs moved by one unit in the last place, which changes every rounding that follows."""
        if run not in self.jittered and self.runner is not None:
            random = np.random.default_rng(run)

            def jitter(x: Array) -> Array:
                if x.dtype.kind != "f":
                    return x
                return np.asarray(x + np.spacing(x) * random.integers(-1, 2, x.shape) * (x != 0), x.dtype)

            inputs = self.samples[run].inputs
            self.jittered[run] = [self.runner.run(list(map(jitter, inputs))) for _ in range(_JITTERED_RUNS)]
        return self.jittered.get(run, [])

    def save(self, path: Path) -> None:
        header = {
            "format_version": _FORMAT_VERSION,
            "signature": self.signature.model_dump(mode="json"),
            "runtime": self.runtime,
            "half_precision": self.half_precision,
            "samples": [sample.name for sample in self.samples],
            "jittered": {run: len(answers) for run, answers in sorted(self.jittered.items())},
        }
        groups = {f"input_{run}": sample.inputs for run, sample in enumerate(self.samples)}
        groups |= {f"output_{run}": answer for run, answer in enumerate(self.answers)}
        groups |= {f"jittered_{run}_{n}": a for run in sorted(self.jittered) for n, a in enumerate(self.jittered[run])}
        arrays = {f"{name}_{index}": x for name, group in groups.items() for index, x in enumerate(group)}
        with path.open("wb") as file:
            np.savez(file, allow_pickle=False, header=np.array(json.dumps(header)), **arrays)

    @classmethod
    def load(cls, path: Path) -> Reference:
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

            samples = [Sample(name, group(f"input_{run}")) for run, name in enumerate(header["samples"])]
            answers = [group(f"output_{run}") for run in range(len(samples))]
            jittered = {int(r): [group(f"jittered_{r}_{n}") for n in range(k)] for r, k in header["jittered"].items()}
            runtime, half = header["runtime"], header["half_precision"]
            return cls(signature, runtime, half, answers, samples, "the source's stored answers", None, jittered)
