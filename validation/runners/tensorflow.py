"""TensorFlow on the CPU: frozen graphs, SavedModels and Keras models."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo._records import Array, Card, Signature
from zoo.converters.graph import Graph, full_name, import_graph, session, tf
from zoo.converters.selection import Selection
from zoo.converters.tensorflow import keras, pb, savedmodel
from zoo.converters.tensorflow.frozen import Frozen, signature_of
from zoo.validation.runners.base import Probe, Runner, Settings


class SessionRunner(Runner):
    runtime = f"TensorFlow {tf.__version__}"
    thread_safe = True

    def __init__(
        self,
        opened: Any,
        inputs: Mapping[str, str],
        outputs: Mapping[str, str],
        card: Card | None = None,
        weights: Mapping[str, Array] | None = None,
    ) -> None:
        self.session, self.card = opened, card
        self.signature = signature_of(opened.graph, inputs, outputs)
        self._inputs, self._outputs = ([full_name(name) for name in names.values()] for names in (inputs, outputs))
        self._weights = {full_name(name): value for name, value in (weights or {}).items()}
        self.half_precision = any(out.dtype == tf.float16 for op in opened.graph.get_operations() for out in op.outputs)

    def _fetch(self, names: Sequence[str], inputs: Sequence[Array]) -> list[Array]:
        feeds = self._weights | dict(zip(self._inputs, inputs, strict=True))
        return [np.asarray(value) for value in self.session.run(list(names), feeds)]

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        return self._fetch(self._outputs, inputs)

    def trace(self, inputs: Sequence[Array]) -> list[Probe]:
        graph = self.session.graph
        computed, found = set(self._inputs), []
        for op in _needed(graph, self._outputs):
            sources = [tensor.name for tensor in op.inputs if tensor.name in computed]
            # Inside a branch a tensor may not exist, so the trace resumes at the Merge.
            if sources and op.outputs:
                results = op.outputs if op.type in ("Split", "SplitV", "Unpack") else op.outputs[:1]
                computed.update(tensor.name for tensor in op.outputs)
                found += [(tensor, op.type, sources) for tensor in results]
        found = _outside_branches(found)
        values = self._fetch([tensor.name for tensor, _, _ in found], inputs)
        return [
            Probe(tensor.name.removesuffix(":0"), kind, value, [name.removesuffix(":0") for name in sources])
            for (tensor, kind, sources), value in zip(found, values, strict=True)
        ]


def _needed(graph: Any, outputs: Sequence[str]) -> list[Any]:
    pending, needed = [graph.get_tensor_by_name(name).op for name in outputs], set()
    while pending:
        if (op := pending.pop()) not in needed:
            needed.add(op)
            pending += [tensor.op for tensor in op.inputs]
    return [op for op in graph.get_operations() if op in needed]


def _outside_branches(found: list[tuple[Any, str, list[str]]]) -> list[tuple[Any, str, list[str]]]:
    inside: set[Any] = set()
    for tensor, kind, _ in found:
        if kind in ("Switch", "Enter") or (kind != "Merge" and any(source.op in inside for source in tensor.op.inputs)):
            inside.add(tensor.op)
    return [entry for entry in found if entry[0].op not in inside]


def open_graph(graph: Graph, signature: Signature) -> Runner:
    """Run a definition exactly as it was traced."""
    inputs = dict(zip(signature.input_names, graph.inputs, strict=True))
    outputs = dict(zip(signature.output_names, graph.outputs, strict=True))
    return SessionRunner(session(graph.skeleton()), inputs, outputs, weights=graph.weights())


def _open_frozen(frozen: Frozen, selection: Selection, settings: Settings) -> Runner:
    frozen = frozen.select(selection)
    opened = session(import_graph(frozen.graph_def), optimize=settings.optimize, threads=settings.threads)
    return SessionRunner(opened, frozen.inputs, frozen.outputs, frozen.card)


def open_pb(path: Path, selection: Selection, settings: Settings) -> Runner:
    return _open_frozen(pb.load(path), selection, settings)


class SavedModelRunner(SessionRunner):
    def __init__(self, path: Path, settings: Settings) -> None:
        restored = savedmodel.restore(path, optimize=settings.optimize, threads=settings.threads)
        super().__init__(restored.session, restored.inputs, restored.outputs, restored.card)
        self._path = path

    def trace(self, inputs: Sequence[Array]) -> list[Probe]:
        """TensorFlow 2 hides the layers inside one function call, which freezing opens."""
        return _open_frozen(savedmodel.load(self._path), Selection(), Settings(optimize=False)).trace(inputs)


def open_saved_model(path: Path, selection: Selection, settings: Settings) -> Runner:
    return _open_frozen(savedmodel.load(path), selection, settings) if selection else SavedModelRunner(path, settings)


class KerasRunner(Runner):
    runtime = f"Keras on TensorFlow {tf.__version__}"

    def __init__(self, path: Path, selection: Selection) -> None:
        self._path, self._selection, self._model = path, selection, keras.open_model(path)
        self._function, input_names, output_names = keras.trace(self._model, selection)
        ends = [
            {name: tensor.name for name, tensor in zip(names, tensors, strict=False)}
            for names, tensors in ((input_names, self._function.inputs), (output_names, self._function.outputs))
        ]
        self.signature = signature_of(self._function.graph, *ends)

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        return [tensor.numpy() for tensor in self._function(*map(tf.constant, inputs))]

    def trace(self, inputs: Sequence[Array]) -> list[Probe]:
        frozen = keras.load(self._path, self._selection)
        return _open_frozen(frozen, self._selection, Settings(optimize=False)).trace(inputs)


def open_keras(path: Path, selection: Selection, settings: Settings) -> Runner:
    runner = KerasRunner(path, selection)
    if selection.outputs or selection.constants or not set(selection.inputs) <= set(runner.signature.input_names):
        return _open_frozen(keras.load(path, selection), selection, settings)
    return runner
