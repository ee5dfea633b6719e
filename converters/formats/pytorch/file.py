"""Reading a .pt2 file."""

from __future__ import annotations

from pathlib import Path

import onnx_ir as ir

from zoo._core.libraries import is_installed, library, silenced
from zoo.converters.formats.onnx.structure import structure_of
from zoo.converters.formats.pytorch import archive, graphs, to_onnx
from zoo.converters.formats.pytorch.runnable import Runnable, torch
from zoo.converters.ir.model import OnnxModel
from zoo.converters.selection import Selection
from zoo.converters.structure import Structure


def load(path: Path, selection: Selection) -> Runnable:
    copy, output_names = archive.safe_copy(path)
    if b"torch.ops.torchvision." in copy.getbuffer().tobytes() and is_installed("torchvision"):
        library("torchvision")  # It registers its operators.
    with silenced():
        program = torch.export.load(copy)
    return to_onnx.selected(graphs.from_program(program, output_names, selection, archive.guards_in(path)), selection)


def read(path: Path, selection: Selection) -> OnnxModel:
    return to_onnx.translate(load(path, selection))


def describe(path: Path) -> Structure:
    structure = structure_of(ir.serde.deserialize_model(read(path, Selection()).onnx), None)
    structure.notes.append("These are the operators of its ONNX form.")
    return structure
