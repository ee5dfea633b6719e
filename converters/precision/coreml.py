"""Core ML in fp16, and with int8 weights. Its quantiser of activations has to run the model, which takes a Mac."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import Any

from zoo._libraries import library
from zoo._records import Card
from zoo.converters.coreml import mlmodel, mlpackage
from zoo.converters.coreml.writer import identifier
from zoo.converters.precision import Reducer

_WEIGHTS_ONLY = "Core ML's int8 stores the weights in 8 bits, per channel. The arithmetic stays in float."


class NetworkReducer(Reducer):
    weights_only = ("int8",)
    notes = {"int8": _WEIGHTS_ONLY, "fp16": "An .mlmodel cannot keep a layer's arithmetic in fp32. An .mlpackage can."}

    def write(self, path: Path, card: Card, kept: Collection[str]) -> None:
        utilities = library("coremltools.models.neural_network.quantization_utils")
        spec, spared = mlmodel.specify(self.proto, self.signature, card), set(map(identifier, kept))
        selector = utilities.QuantizedLayerSelector()
        selector.do_quantize = lambda layer, weight_param=None, **_: (
            layer.WhichOneof("layer") in ("convolution", "innerProduct", "batchedMatmul")
            and weight_param != "bias"
            and layer.name not in spared
        )
        bits = 16 if self.precision == "fp16" else 8
        # The public quantize_weights is this, wrapped in two copies and on macOS two compilations.
        spec = utilities._quantize_spec_weights(spec, bits, "_linear_quantization", selector=selector)
        path.write_bytes(spec.SerializeToString(deterministic=True))


class ProgramReducer(Reducer):
    weights_only = ("int8",)
    notes = {"int8": _WEIGHTS_ONLY}

    def write(self, path: Path, card: Card, kept: Collection[str]) -> None:
        spared = set(map(identifier, kept))
        if self.precision == "fp16":
            model = mlpackage.convert(self.proto, self.signature, card, lambda op: not _is_part_of(op, spared))
        else:
            optimize = library("coremltools.optimize.coreml")
            weights = optimize.OpLinearQuantizerConfig(mode="linear_symmetric", weight_threshold=64)
            config = optimize.OptimizationConfig(
                op_type_configs=dict.fromkeys(("conv", "conv_transpose", "linear", "matmul"), weights),
                op_name_configs=dict.fromkeys(spared),
            )
            model = optimize.linear_quantize_weights(mlpackage.convert(self.proto, self.signature, card), config)
        mlpackage.save(model, path)


def _is_part_of(op: Any, names: Collection[str]) -> bool:
    """One ONNX node can become several operators, of which the last has its name."""
    while not op.name.startswith("t_") and op.outputs and op.outputs[0].child_ops:
        op = op.outputs[0].child_ops[0]
    return op.name in names or op.op_type in ("identity", "cast")
