"""Reading and writing .tflite files."""

from __future__ import annotations

import re
import tempfile
from pathlib import Path

from zoo._errors import ZooError, summary
from zoo._records import Card, Signature, TensorSpec
from zoo.converters.graph import tf
from zoo.converters.model import Model, OnnxModel
from zoo.converters.selection import Selection
from zoo.converters.tensorflow import savedmodel
from zoo.converters.tflite import to_onnx
from zoo.converters.tflite.flatbuffer import Flatbuffer, schema


def read(path: Path, selection: Selection) -> Model:
    file = Flatbuffer.load(path)
    file.select(selection)
    notes = []
    if count := file.expand_hybrid_weights():
        notes.append(
            f"{count} kernels are stored as integers in layers that are otherwise float. They are converted, and "
            "checked, in float arithmetic; LiteRT also rounds their inputs, so its results differ slightly."
        )
    signature, card = file.signature(), None if selection.outputs else file.card
    quantized = any(file.quantization(index) for operator in file.graph.operators for index in operator.outputs)
    return OnnxModel(
        source=to_onnx.translate(file, signature), signature=signature, card=card, notes=notes, quantized=quantized
    )


def check(model: Model) -> None:
    # Only the converter knows what it supports, so the file is made now and kept for `write`.
    model.prepared["tflite"] = _convert(model)


def _convert(model: Model) -> Flatbuffer:
    def numbered(specs: tuple[TensorSpec, ...], kind: str) -> tuple[TensorSpec, ...]:
        return tuple(spec.model_copy(update={"name": f"zoo_{kind}_{n:04}"}) for n, spec in enumerate(specs))

    signature = Signature(
        inputs=numbered(model.signature.inputs, "input"), outputs=numbered(model.signature.outputs, "output")
    )
    with tempfile.TemporaryDirectory() as folder:
        savedmodel.save(model.graph, Path(folder, "model"), Card(model="", weights="", signature=signature))
        converter = tf.compat.v2.lite.TFLiteConverter.from_saved_model(str(Path(folder, "model")))
        try:
            content = converter.convert()
        except Exception as error:  # Its own error class is private.
            missing = set(re.findall(r"'tf\.(\w+)' op is neither a custom op nor a flex op", str(error)))
            if problems := {node.name: node.op for node in model.graph if node.op in missing}:
                raise model.refusal(problems, "TFLite") from error
            raise ZooError(f"Cannot convert to TFLite. Its converter says: {summary(error)}") from error
    return Flatbuffer(schema.ModelT.InitFromPackedBuf(content, 0))


def write(model: Model, path: Path, card: Card) -> None:
    file = model.prepared.pop("tflite")
    graph, (definition,) = file.graph, file.model.signatureDefs
    ends = (("inputs", card.signature.inputs), ("outputs", card.signature.outputs))
    for side, specs in ends:
        # The converter renames and reorders both.
        entries = sorted(getattr(definition, side), key=lambda entry: entry.name)
        for entry, spec in zip(entries, specs, strict=True):
            entry.name = graph.tensors[entry.tensorIndex].name = spec.name.encode()
        setattr(definition, side, entries)
        setattr(graph, side, [entry.tensorIndex for entry in entries])
    file.set_card(card)
    path.write_bytes(file.to_bytes())
