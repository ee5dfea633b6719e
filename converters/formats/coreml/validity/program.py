"""The rules that Core ML's schema states for an ML program: names, order, its edges, and its weight files."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from zoo._core.errors import ZooError
from zoo.converters.formats.coreml import specification

_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_@]*")
_FIRST_VERSION = 6


def problems_in(spec: Any, folder: Path) -> Iterator[str]:
    if spec.specificationVersion < _FIRST_VERSION:
        yield f"An ML program needs specification version {_FIRST_VERSION}, not {spec.specificationVersion}."
    descriptions = {entry.name: entry for entry in spec.description.functions} or {"main": spec.description}
    for name, description in descriptions.items():
        if name not in spec.mlProgram.functions:
            yield f"The program has no function '{name}'."
            continue
        function = spec.mlProgram.functions[name]
        if function.opset not in function.block_specializations:
            yield f"Function '{name}' has no body for its opset '{function.opset}'."
            continue
        block, scope = function.block_specializations[function.opset], set[str]()
        for value in function.inputs:
            yield from _define(f"Function '{name}'", value, scope)
        yield from _edges(description, function, block)
        yield from _block(block, scope, folder)


def _edges(description: Any, function: Any, block: Any) -> Iterator[str]:
    inputs = {value.name: value.type.tensorType for value in function.inputs}
    described = {feature.name for feature in (*description.input, *description.state)}
    for name in sorted(described ^ set(inputs)):
        yield f"Input '{name}' must be in both the model's description and its program."
    for feature in description.output:
        if feature.name not in block.outputs:
            yield f"Output '{feature.name}' is not returned by the program."
    for feature in description.input:
        if feature.type.HasField("imageType") and feature.name in inputs and inputs[feature.name].rank != 4:
            yield f"Input '{feature.name}' is an image, so the program must take it with rank 4."


def _define(owner: str, value: Any, scope: set[str]) -> Iterator[str]:
    if not _IDENTIFIER.fullmatch(value.name):
        yield f"{owner} defines '{value.name}', which is not an identifier."
    if value.name in scope:
        yield f"{owner} defines '{value.name}', which exists already."
    tensor = value.type.tensorType
    if tensor.rank >= 0 and tensor.rank != len(tensor.dimensions):
        yield f"{owner} gives '{value.name}' rank {tensor.rank} but {len(tensor.dimensions)} sizes."
    scope.add(value.name)


def _block(block: Any, scope: set[str], folder: Path, outer: frozenset[str] = frozenset()) -> Iterator[str]:
    for value in block.inputs:
        yield from _define("A block", value, scope)
    for op in block.operations:
        title = f"Operator '{op.outputs[0].name}' ({op.type})" if op.outputs else f"An operator {op.type}"
        bindings = [binding for argument in op.inputs.values() for binding in argument.arguments]
        for binding in bindings:
            if binding.name and binding.name not in scope and binding.name not in outer:
                yield f"{title} reads '{binding.name}', which no input or earlier operator makes."
        for value in (*op.attributes.values(), *(binding.value for binding in bindings)):
            if value.HasField("blobFileValue") and not _is_stored(value.blobFileValue, folder):
                yield f"{title} has weights in {value.blobFileValue.fileName}, which is missing, cut short or damaged."
        for inner in op.blocks:
            yield from _block(inner, set(), folder, outer | scope)
        for value in op.outputs:
            yield from _define(title, value, scope)
    for name in block.outputs:
        if name not in scope and name not in outer:
            yield f"The program returns '{name}', which nothing makes."


def _is_stored(reference: Any, folder: Path) -> bool:
    try:
        specification.find_blob(folder, reference)
    except ZooError:
        return False
    return True
