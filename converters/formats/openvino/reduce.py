"""OpenVINO in fp16 and int8. It reads the rounding from ONNX, and runs that as fast as its own quantiser's."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from zoo._core.records import Card
from zoo.converters.formats.onnx import reduce as onnx_reduce
from zoo.converters.formats.openvino import file as openvino

_IN_FP32 = "OpenVINO's CPU computes this in fp32. `zoo verify --device gpu` checks a GPU's fp16 arithmetic."


class Reducer(onnx_reduce.Reducer):
    notes = {"fp16": _IN_FP32}

    def write(self, path: Path, card: Card, kept: Collection[str]) -> None:
        openvino.save(openvino.from_onnx(self.reduced(card, kept)), path, card)
