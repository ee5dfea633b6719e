"""One layer of a neural network specification, as its translation sees it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from zoo._core import wire
from zoo._core.records import Array
from zoo.converters.formats.coreml.reader.common import Choice, choose, unpack_bits
from zoo.converters.formats.coreml.specification import enum_name
from zoo.converters.ir.onnx.builder import Builder, Tensor
from zoo.converters.refusal import require


@dataclass
class Layer:
    b: Builder
    params: Any
    inputs: list[Tensor]
    output_count: int
    is_old: bool

    @property
    def x(self) -> Tensor:
        return self.inputs[0]

    def choice(self, field: str, choices: Mapping[str, Choice], message: Any = None) -> Choice:
        return choose(field, enum_name(self.params if message is None else message, field), choices)

    def on_maps(self, apply: Callable[[Tensor], Tensor]) -> Tensor:
        """Apply a function of [N, C, H, W], treating every axis before C as the batch."""
        require(self.x.rank >= 3, "fewer than three dimensions")
        if self.x.rank == 4:
            return apply(self.x)
        b, x = self.b, self.x
        result = apply(b.reshape(x, [-1, *(b.size(x, axis) for axis in (-3, -2, -1))]))
        return b.reshape(result, [b.cut(b.shape(x), 0, 0, -3), b.cut(b.shape(result), 0, 1)])


Translations: TypeAlias = dict[str, Callable[[Layer], Tensor | list[Tensor]]]


def weights(params: Any, shape: Sequence[int], channel_axis: int = 0) -> Array:
    """Decode WeightParams: single or half precision, or n-bit codes with a scale or a table. -1 takes what is there."""
    if params.floatValue:
        # Through the packed bytes, since protobuf hands over floats one Python object at a time.
        content = next(wire.fields(memoryview(params.SerializeToString()))).content
        values = np.frombuffer(content, "<f4")
    elif params.float16Value:
        values = np.frombuffer(params.float16Value, "<f2")
    else:
        require(params.HasField("quantization") and -1 not in shape, "weights that are missing or in a custom encoding")
        return _dequantize(params, shape, channel_axis)
    require(-1 in shape or values.size == math.prod(shape), f"{values.size} weights for the shape {list(shape)}")
    return values.astype(np.float32, copy=False).reshape(shape)


def _dequantize(params: Any, shape: Sequence[int], channel_axis: int) -> Array:
    quantization = params.quantization
    if params.int8RawValue:
        codes = np.frombuffer(params.int8RawValue, np.int8).reshape(shape)
    else:
        codes = unpack_bits(params.rawValue, quantization.numberOfBits, math.prod(shape), "big").reshape(shape)
    if quantization.HasField("lookupTableQuantization"):
        return np.array(quantization.lookupTableQuantization.floatValue, np.float32)[codes]
    per_channel = [-1 if axis == channel_axis else 1 for axis in range(len(shape))]
    linear = quantization.linearQuantization
    scale, bias = (np.array(values or [0], np.float32).reshape(per_channel) for values in (linear.scale, linear.bias))
    return np.asarray(codes * scale + bias, np.float32)
