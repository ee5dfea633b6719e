"""What MediaPipe's files use and only LiteRT's default delegate executes, rewritten with the plain operators."""

from __future__ import annotations

import copy
import struct
from typing import Any

import numpy as np

from zoo._core.libraries import library
from zoo.converters.formats.tflite.flatbuffer import TRANSPOSED_CONVOLUTION, Flatbuffer, schema
from zoo.converters.refusal import Operator

# Its options are the start of TfLiteTransposeConvParams: the padding, then the strides in width and in height.
_OPTIONS, _PADDINGS = struct.Struct("<iii"), {1: schema.Padding.SAME, 2: schema.Padding.VALID}


def densify(file: Flatbuffer) -> None:
    """Store sparse weights in full. LiteRT's own operator unpacks them."""
    sparse = [operator.source for operator in file.operators() if operator.kind == "DENSIFY"]
    if not sparse:
        return
    unpacking = Flatbuffer(copy.deepcopy(file.model))
    unpacking.cut([file.name(operator.outputs[0]) for operator in sparse])
    litert = library("ai_edge_litert.interpreter")
    plain = litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = litert.Interpreter(model_content=unpacking.to_bytes(), experimental_op_resolver_type=plain)
    interpreter.allocate_tensors()
    interpreter.invoke()
    for operator in sparse:
        packed, dense = (file.graph.tensors[indices[0]] for indices in (operator.inputs, operator.outputs))
        packed.buffer = dense.buffer = file.add_buffer(interpreter.get_tensor(int(operator.outputs[0])).tobytes())
        packed.sparsity = None
    file.graph.operators = [operator for operator in file.graph.operators if operator not in sparse]


def replace_custom_operators(file: Flatbuffer) -> None:
    operators = file.operators()
    if any(map(_is_replaced, operators)):
        file.graph.operators = [
            new for old in operators for new in (_transposed(file, old.source) if _is_replaced(old) else [old.source])
        ]
        file.forget_unused_operators()


def _is_replaced(operator: Operator) -> bool:
    return operator.kind == TRANSPOSED_CONVOLUTION and len(operator.inputs) == 3


def _transposed(file: Flatbuffer, custom: Any) -> list[Any]:
    x, kernel, bias = custom.inputs
    padding, across, down = _OPTIONS.unpack_from(bytes(custom.customOptions))
    result = file.graph.tensors[custom.outputs[0]]
    sizes, unbiased = schema.TensorT(), copy.copy(result)
    sizes.shape, sizes.type, sizes.name = [4], schema.TensorType.INT32, result.name + b"/sizes"
    sizes.buffer, unbiased.name = file.add_buffer(np.array(result.shape, "<i4").tobytes()), result.name + b"/unbiased"
    file.graph.tensors += [sizes, unbiased]
    last = len(file.graph.tensors) - 1
    layer = file.new_operator(schema.BuiltinOperator.TRANSPOSE_CONV, [last - 1, kernel, x], [last])
    layer.builtinOptionsType = schema.BuiltinOptions.TransposeConvOptions
    layer.builtinOptions = schema.TransposeConvOptionsT(_PADDINGS[padding], across, down)
    addition = file.new_operator(schema.BuiltinOperator.ADD, [last, bias], list(custom.outputs))
    addition.builtinOptionsType, addition.builtinOptions = schema.BuiltinOptions.AddOptions, schema.AddOptionsT()
    return [layer, addition]
