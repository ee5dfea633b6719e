"""Any ONNX model in a few plain operators of one opset, with every size that can be known.

TensorFlow, TFLite and Core ML are written from this form. To add an ONNX operator to them all, write it in terms of
plainer ones in the file of its family here, and list it in that file's `REWRITES`. Old opsets' forms end here too.

Tensors keep their names, and each node's name starts with that of the node that it came from.
"""

from __future__ import annotations

import re
from collections.abc import Collection

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes import common

from zoo._core.errors import ZooError
from zoo._core.records import Signature
from zoo.converters.ir.onnx import editing
from zoo.converters.ir.onnx.passes.absorb_pads import absorb_pads
from zoo.converters.ir.onnx.passes.fold_scales import fold_scales
from zoo.converters.ir.onnx.passes.fuse_biases import fuse_biases
from zoo.converters.ir.onnx.passes.merge_clips import merge_clips
from zoo.converters.ir.onnx.passes.sink_transposes import sink_transposes
from zoo.converters.ir.onnx_operators import (
    arithmetic,
    attention,
    control_flow,
    convolution,
    indexing,
    normalization,
    quantization,
    recurrent,
    reshaping,
    resizing,
    sampling,
    suppression,
)
from zoo.converters.ir.onnx_operators.node import Native, Rewrites
from zoo.converters.ir.onnx_operators.split_indices import with_split_indices
from zoo.converters.ir.onnx_operators.walk import Walk
from zoo.converters.refusal import Unsupported, Untranslatable

_PLAIN: Rewrites = {
    **arithmetic.REWRITES,
    **attention.REWRITES,
    **control_flow.REWRITES,
    **convolution.REWRITES,
    **indexing.REWRITES,
    **normalization.REWRITES,
    **recurrent.REWRITES,
    **reshaping.REWRITES,
    **resizing.REWRITES,
    **sampling.REWRITES,
    **suppression.REWRITES,
}
REWRITES = _PLAIN | quantization.rewrites_over(_PLAIN)
_PASSES = (sink_transposes, absorb_pads, fuse_biases, fold_scales, merge_clips)


def simplify(model: onnx.ModelProto, signature: Signature, target: str, native: Collection[Native]) -> onnx.ModelProto:
    """Raises Untranslatable, which names `target`."""
    rewrites = with_split_indices(REWRITES) if "fp16 indices" in native else REWRITES
    walk = Walk(rewrites, editing.opset_of(model), native)
    b, ends = walk.b, {}
    b.reserved = {*signature.input_names, *(name for node in model.graph.node for name in node.output)}
    for spec in (*signature.inputs, *signature.outputs):
        try:
            ends[spec.name] = walk.computed_type(spec.dtype)
        except (Unsupported, TypeError):
            raise ZooError(f"Cannot convert to {target}: '{spec.name}' is of type {spec.dtype}.") from None
    for declared, spec in zip(model.graph.input, signature.inputs, strict=True):
        walk.values[declared.name] = b.cast(b.input(declared.name, spec.shape, np.dtype(spec.dtype)), ends[spec.name])
    if problems := walk.run(model.graph, keep_names=True):
        raise Untranslatable(problems, target)
    for declared in model.graph.output:
        b.output(declared.name, walk.values[declared.name])
    b.describe()
    return _tidied(ir.serde.deserialize_model(b.model), signature, native)


def _tidied(model: ir.Model, signature: Signature, native: Collection[Native]) -> onnx.ModelProto:
    common.RemoveUnusedNodesPass()(model)
    # The lowering places transposes itself, and TensorFlow's graph has passes of its own for the rest.
    for rewrite in (absorb_pads,) if "channels last" in native else _PASSES:
        rewrite(model.graph)
        common.RemoveUnusedNodesPass()(model)
    editing.set_names(model, signature)
    return ir.serde.serialize_model(model)


def source_name(name: str) -> str:
    """Return the node that one of the simplified model came from."""
    return re.sub(r"__\d+$", "", name)
