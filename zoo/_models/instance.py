"""A definition with its options settled and its variables filled."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from zoo._core.errors import ZooError
from zoo._core.files import content_hash
from zoo._core.options import flag
from zoo._core.records import Array, Preprocessing
from zoo._models.network import Filling, architecture_of, graph_of, learned_shapes, trace_model
from zoo._models.options import settle
from zoo._models.spec import ModelSpec
from zoo._models.weights import WeightsRequest
from zoo._store.manifest import Weights
from zoo.architectures import priors
from zoo.architectures.checkpoint_files import find_checkpoint
from zoo.architectures.checkpoints import Stored, open_checkpoint, read_arrays
from zoo.architectures.options import Options
from zoo.architectures.variables import kernels_in, load_variables, seeded_variables
from zoo.converters.formats.tensorflow.frozen import signature_of
from zoo.converters.ir.model import TensorFlowModel


@dataclass(frozen=True)
class Instance:
    model: TensorFlowModel
    options: dict[str, Any]
    """As manifest.json holds them."""
    weights: Weights
    preprocessing: Preprocessing
    classes: int
    """Or parts. 0 where that is no option of the model."""


def instantiate(spec: ModelSpec) -> Instance:
    request = spec.weights
    boxes = priors.read_priors(request.priors) if request.priors else None
    filling = _untrained(spec, boxes) if request.path is None else read_trained(spec, request.path)
    network, options, recorded = filling.network, filling.options, spec.recorded(filling.options)
    if priors.PRIORS in network.variables:
        filling.values[priors.PRIORS] = _priors(filling, boxes, request)
        recorded["priors_sha256"] = hashlib.sha256(filling.values[priors.PRIORS].tobytes()).hexdigest()
    outputs = {name: tensor.name for name, tensor in network.outputs.items()}
    signature = signature_of(network.graph, {network.input.op.name: network.input.name}, outputs)
    model = TensorFlowModel(source=graph_of(network, filling.values), signature=signature, notes=filling.notes)
    if not filling.trained:
        model.notes.append("The weights are untrained: its predictions mean nothing. Give trained ones with --weights.")
    if published := request.published:
        if "checksum" not in published:
            model.notes.append("No checksum is published for these weights: only HTTPS vouches for them.")
        if "note_at_other_sizes" in published and options.size != settle(spec.entry).size:
            model.notes.append(published["note_at_other_sizes"])
    weights = _describe(filling, request)
    return Instance(model, recorded, weights, spec.preprocessing(options), options.classes or options.parts)


def _untrained(spec: ModelSpec, boxes: Array | None) -> Filling:
    from_priors = Options() if boxes is None else Options(boxes_per_cell=priors.boxes_per_cell(len(boxes)))
    options = spec.settled(from_priors)
    network = trace_model(spec.entry, options)
    values = seeded_variables(learned_shapes(network), architecture_of(spec.entry).gain)
    return Filling(network, options, values, trained=False)


def read_trained(spec: ModelSpec, path: Path) -> Filling:
    if prefix := find_checkpoint(path):
        with open_checkpoint(prefix) as checkpoint:
            return _from_arrays(spec, checkpoint)
    if (arrays := read_arrays(path)) is not None:
        return _from_arrays(spec, arrays)
    from zoo._models.transplant import transplant

    return transplant(spec, path)


def _from_arrays(spec: ModelSpec, stored: Stored) -> Filling:
    architecture, implied, raw = architecture_of(spec.entry), Options(), spec.weights.raw
    if architecture.adopt and (adopted := architecture.adopt(stored)):
        stored, implied = Stored.of(stored.path, stored.files, adopted[0]), adopted[1]
        for name, needed in implied.given.items():
            if (fixed := spec.fixed.given.get(name, needed)) != needed:
                right, wrong = ("x".join(map(str, x)) if isinstance(x, tuple) else x for x in (needed, fixed))
                raise ZooError(f"{stored.path} needs {flag(name)} {right}, not {wrong}.")
    inferred = architecture.infer_options(kernels_in(stored)) | implied
    options = spec.settled(inferred)
    network = trace_model(spec.entry, options)
    values, averaged = load_variables(stored, learned_shapes(network), raw)
    if averaged:
        kind = f"moving averages for {'all' if averaged == len(values) else f'{averaged} of'} {len(values)} variables"
    else:
        kind = "the raw values, as asked" if raw else "the raw values: it holds no moving averages"
    filling = Filling(network, options, values, stored.files, averaged)
    filling.notes.append(f"Weights from {stored.path.name}, using {kind}.")
    filling.note_dropped_stacks(inferred)
    return filling


def _priors(filling: Filling, boxes: Array | None, request: WeightsRequest) -> Array:
    per_cell = filling.options.boxes_per_cell
    if boxes is None and request.path is None:
        return priors.grid_priors(per_cell)
    boxes = filling.values.get(priors.PRIORS) if boxes is None else boxes
    if boxes is None:
        raise ZooError(
            f"{request.path} does not hold the detector's priors. Give those it was trained with: --priors FILE"
        )
    if len(boxes) != priors.prior_count(per_cell):
        raise ZooError(
            f"{request.priors} holds {len(boxes)} priors, and a detector with {per_cell} boxes per cell "
            f"needs {priors.prior_count(per_cell)}."
        )
    return np.ascontiguousarray(boxes)


def _describe(filling: Filling, request: WeightsRequest) -> Weights:
    if request.path is None:
        digest = hashlib.sha256()
        for value in filling.values.values():
            digest.update(value.data)
        return Weights(**request.location, trained=False, sha256=digest.hexdigest())
    return Weights(
        **request.location,
        trained=filling.trained,
        sha256=content_hash(filling.files),
        moving_averages=filling.moving_averages,
        licence=request.published.get("licence") if request.published else None,
    )
