"""What onnxruntime-web cannot give to WebNN or WebGPU."""

from __future__ import annotations

from collections.abc import Iterator

import onnx_ir as ir

# From the operator tables in onnxruntime-web's package, and for WebGPU from a browser: see test_limits.py.
_ON_BOTH = """
    Abs Add ArgMax ArgMin AveragePool BatchNormalization Cast Ceil Clip Concat Conv ConvTranspose Cos CumSum
    DepthToSpace DequantizeLinear Div Einsum Elu Equal Erf Exp Expand Flatten Floor Gather GatherBlockQuantized
    GatherElements GatherND Gelu Gemm GlobalAveragePool GlobalMaxPool Greater GreaterOrEqual GroupQueryAttention GRU
    HardSigmoid HardSwish InstanceNormalization LayerNormalization LeakyRelu Less LessOrEqual Log LSTM MatMul
    MatMulNBits MaxPool Mul MultiHeadAttention Neg Not Pad Pow Reciprocal ReduceL1 ReduceL2 ReduceLogSum
    ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape Resize
    RotaryEmbedding ScatterElements ScatterND Sigmoid SimplifiedLayerNormalization Sin SkipLayerNormalization
    SkipSimplifiedLayerNormalization Slice Softmax Split Sqrt Squeeze Sub Tan Tanh Tile Transpose Trilu Unsqueeze Where
    And CastLike Dropout Identity LpNormalization Max Min Mish PRelu Softplus
"""
_ONLY_ON_WEBNN = """
    ConvInteger DynamicQuantizeLinear GlobalLpPool GroupNorm GroupNormalization IsInf IsNaN LpPool LRN MatMulInteger Or
    QuantizeLinear Round Sign SkipGroupNorm Softsign Xor
"""
_ONLY_ON_WEBGPU = """
    Acos Acosh Asin Asinh Atan Atanh Attention BiasAdd BiasSplitGelu Cosh DFT FastGelu FusedConv GridSample If
    QuickGelu Range Sinh ThresholdedRelu TopK Upsample
"""
_WEBNN = frozenset(f"{_ON_BOTH} {_ONLY_ON_WEBNN}".split())
_WEBGPU = frozenset(f"{_ON_BOTH} {_ONLY_ON_WEBGPU}".split())
_SETTINGS_FROM = {"CumSum": 1, "Expand": 1, "Pad": 1, "Reshape": 1, "Resize": 2, "Slice": 1, "Split": 1, "Tile": 1}
"""The position from which WebNN wants an operator's inputs to be constants."""


def browser_limits(model: ir.Model) -> Iterator[tuple[str, str, str | None]]:
    """Yield what `browser_warnings` takes. Arithmetic on shapes and on constants is left out: it belongs on the CPU."""
    for value in model.graph.inputs:
        for size in value.shape or ():
            if isinstance(size, ir.SymbolicDim) and size.value:
                yield "webnn_free_sizes", f"'{size.value}'", None
            elif not isinstance(size, int) or size < 0:
                yield "webnn_unnamed_sizes", f"'{value.name}'", None
    data = set(model.graph.inputs)
    if any(value.dtype == ir.DataType.FLOAT16 for value in (*data, *model.graph.initializers.values())):
        yield "webgpu_half", "float16", None
    for node in model.graph:
        has_body = any(attribute.type == ir.AttributeType.GRAPH for attribute in node.attributes.values())
        if node.op_type in ("Shape", "Size") or not (has_body or data.intersection(node.inputs)):
            continue
        data.update(node.outputs)
        name = node.name or node.outputs[0].name or ""
        if node.op_type not in _WEBGPU:
            yield "webgpu_operators", node.op_type, name
        if lack := _what_webnn_lacks(node, data, model.opset_imports.get("", 0)):
            yield "webnn_operators", lack, name
        elif node.op_type == "Resize" and node.attributes.get_string("mode") == "linear":
            coordinates = node.attributes.get_string("coordinate_transformation_mode", "half_pixel")
            if coordinates not in ("half_pixel", "pytorch_half_pixel"):
                yield "webnn_resize", coordinates, name


def _what_webnn_lacks(node: ir.Node, data: set[ir.Value], opset: int) -> str | None:
    op, attributes = node.op_type, node.attributes
    if op not in _WEBNN:
        return op
    if op in _SETTINGS_FROM and data.intersection(node.inputs[_SETTINGS_FROM[op] :]):
        return f"{op} with computed settings"
    axes = len(attributes.get_ints("kernel_shape", (0, 0)))
    if axes > 2 or (axes == 1 and op.endswith("Pool")):
        return f"{op} in {axes}-D"
    if op == "Pad" and attributes.get_string("mode") == "wrap":
        return "Pad that wraps"
    if op == "Resize" and opset < 11:
        return "Resize of opset 10"
    if op == "Resize" and (attributes.get_string("mode") == "cubic" or attributes.get_int("antialias")):
        return "cubic or antialiased Resize"
    return None
