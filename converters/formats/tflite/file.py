"""Reading and writing .tflite files."""

from __future__ import annotations

import re
import tempfile
from pathlib import Path

from zoo._core.errors import summary
from zoo._core.records import Card, Signature, TensorSpec, filled
from zoo.converters.formats.onnx.integer_weights import without_overflow
from zoo.converters.formats.savedmodel import file as savedmodel
from zoo.converters.formats.tflite import mediapipe, metadata, to_onnx
from zoo.converters.formats.tflite.flatbuffer import Flatbuffer, schema
from zoo.converters.formats.tflite.narrow_weights import with_integer_weights
from zoo.converters.ir.model import Model, OnnxModel
from zoo.converters.ir.tensorflow.graph import Graph, tf
from zoo.converters.ir.tensorflow.passes import portable
from zoo.converters.ir.tensorflow.passes.enter_constants import enter_constants
from zoo.converters.ir.tensorflow.passes.expand_erf import expand_erf
from zoo.converters.ir.tensorflow.passes.fuse_dilations import fuse_dilations
from zoo.converters.ir.tensorflow.passes.narrow_divisions import narrow_divisions
from zoo.converters.ir.tensorflow.passes.subtract_for_zeros import subtract_for_zeros
from zoo.converters.refusal import Untranslatable
from zoo.converters.selection import Selection


def read(path: Path, selection: Selection) -> Model:
    file = Flatbuffer.load(path)
    file.select(selection)
    whole = file.to_bytes() if any(map(file.quantization, range(len(file.graph.tensors)))) else None
    mediapipe.densify(file)
    mediapipe.replace_custom_operators(file)
    notes = []
    if count := file.expand_hybrid_weights():
        notes.append(
            f"{count} kernels are stored as integers in layers that are otherwise float. LiteRT also rounds their "
            "inputs, and other formats do not, so its results differ: parity gives that error."
        )
    signature, card = file.signature(), None if selection.outputs else file.card
    quantized, edges = file.is_quantized, file.edge_quantization()
    source = to_onnx.translate(file, signature)
    return OnnxModel(
        source=without_overflow(source) if quantized else source,
        signature=signature,
        card=card,
        notes=notes,
        quantized=quantized,
        quantization=edges,
        has_integer_weights=whole is not None,
        originals={"tflite": whole} if whole else {},
    )


def convert(graph: Graph, declared: Signature) -> Flatbuffer:
    """The result's inputs and outputs are in the signature's order."""

    def numbered(specs: tuple[TensorSpec, ...], kind: str) -> tuple[TensorSpec, ...]:
        return tuple(spec.model_copy(update={"name": f"zoo_{kind}_{n:04}"}) for n, spec in enumerate(specs))

    signature = Signature(inputs=numbered(declared.inputs, "input"), outputs=numbered(declared.outputs, "output"))
    graph = portable(graph)
    fuse_dilations(graph, depthwise=True)
    for rewrite in (expand_erf, narrow_divisions, subtract_for_zeros, enter_constants):
        rewrite(graph)
    graph.prune()
    with tempfile.TemporaryDirectory() as folder:
        savedmodel.write(graph, signature, Path(folder, "model"), Card(model="", weights="", signature=signature))
        converter = tf.compat.v2.lite.TFLiteConverter.from_saved_model(str(Path(folder, "model")))
        try:
            content = converter.convert()
        except Exception as error:  # Its own error class is private.
            missing = set(re.findall(r"'tf\.(\w+)' op is neither a custom op nor a flex op", str(error)))
            if problems := {node.name: node.op for node in graph if node.op in missing}:
                raise Untranslatable(problems, "TFLite") from error
            raise RuntimeError(f"TFLite's converter failed: {summary(error)}") from error
    return in_order(Flatbuffer.parse(content))


def in_order(file: Flatbuffer) -> Flatbuffer:
    """The converter reorders inputs and outputs. Their numbered names undo that."""
    (definition,) = file.model.signatureDefs
    for side in ("inputs", "outputs"):
        getattr(definition, side).sort(key=lambda entry: entry.name)
        setattr(file.graph, side, [entry.tensorIndex for entry in getattr(definition, side)])
    return file


def write(graph: Graph | bytes, signature: Signature, path: Path, card: Card) -> None:
    """A quantised .tflite source comes as its own bytes."""
    if isinstance(graph, bytes):
        save(Flatbuffer.parse(graph), path, card)
    else:
        file = convert(graph, signature)
        save(with_integer_weights(file) if card.writing.small else file, path, card)


def save(file: Flatbuffer, path: Path, card: Card) -> None:
    graph = file.graph
    graph.outputs, taken = list(graph.outputs), set(graph.inputs)
    for position, index in enumerate(graph.outputs):
        if index in taken:  # The converter merges equal tensors, and each needs its own name.
            graph.outputs[position] = file.add_copy(index)
        taken.add(graph.outputs[position])
    sides = []
    for indices, names in ((graph.inputs, card.signature.input_names), (graph.outputs, card.signature.output_names)):
        sides.append([schema.TensorMapT(name.encode(), index) for name, index in zip(names, indices, strict=True)])
        for entry in sides[-1]:
            graph.tensors[entry.tensorIndex].name = entry.name
    file.model.signatureDefs = [schema.SignatureDefT(*sides, b"serving_default")]
    for index in graph.inputs:
        # LiteRT starts at the stored size. The converter stores 1 for a free one, on which many networks cannot run.
        graph.tensors[index].shape = filled(file.spec(index).shape, 1, card.writing.sizes.usual)
    file.set_card(card)
    path.write_bytes(file.to_bytes())
    metadata.append_labels(path, card)
