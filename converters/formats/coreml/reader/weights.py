"""The weights of a neural network's layers, in each of their encodings."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from zoo._core import wire
from zoo._core.records import Array
from zoo.converters.formats.coreml.reader.common import unpack_bits
from zoo.converters.refusal import require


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
