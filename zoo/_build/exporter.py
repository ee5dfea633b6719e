"""What is said of an artifact: its card, and the notes beside its result."""

from __future__ import annotations

import numpy as np

from zoo._build.request import Request
from zoo._build.sources.source import LoadedSource
from zoo._core.records import Card, Classifier, Precision, Writing
from zoo._inference.decoding import guess_task
from zoo._inference.quantization import real_values
from zoo._inference.tasks.classification import holds_logits
from zoo.converters.formats.format import Format
from zoo.converters.ir.model import Model
from zoo.validation.inputs.free_sizes import Sizes
from zoo.validation.inputs.seeded import seeded_inputs


def _is_labelled_classifier(loaded_source: LoadedSource) -> bool:
    return (
        bool(loaded_source.labels)
        and (loaded_source.origin.task or guess_task(loaded_source.origin.signature)) == "classification"
    )


def classifier_for(loaded_source: LoadedSource, request: Request) -> Classifier | None:
    """Core ML classifies one image at a time, so a model becomes a classifier together with its image input."""
    if loaded_source.model.classifier or not (request.image_input and _is_labelled_classifier(loaded_source)):
        return loaded_source.model.classifier
    signature = loaded_source.origin.signature
    scale = loaded_source.model.quantization.get(signature.outputs[-1].name)
    answer = loaded_source.open_reference().run(
        seeded_inputs(np.random.default_rng(0), signature, loaded_source.origin.preprocessing, 1)
    )
    added = Classifier.added(loaded_source.labels, holds_logits(real_values(answer[-1][0], scale)), scale)
    is_taken = {added.label_output, added.added_output} & {*signature.input_names, *signature.output_names}
    return None if is_taken else added


def notes_for(loaded_source: LoadedSource, target: Format, request: Request) -> list[str]:
    notes = _quantization_notes(loaded_source.model, target, request)
    if (
        target.takes_images
        and not request.image_input
        and loaded_source.origin.preprocessing
        and _is_labelled_classifier(loaded_source)
    ):
        notes.append("It takes an array. --image-input makes it a classifier for Vision and Xcode's preview.")
    return notes


def precision_of(model: Model, target: Format, request: Request) -> Precision:
    keeps_integers = target.holds_quantized or target.holds_integer_weights
    return "int8" if model.quantized and keeps_integers else request.precision


def _quantization_notes(model: Model, target: Format, request: Request) -> list[str]:
    if not model.has_integer_weights or request.precision != "fp32" or target.name in model.originals:
        return []
    # Only a dynamic-range TFLite file has weights that its ONNX form holds as floats.
    if target.holds_quantized and (model.quantized or not model.originals):
        return []
    weights = "stay 8-bit" if target.holds_integer_weights else "are float"
    return [f"The source is quantised. In {target.name} it computes in float, and its weights {weights}."]


def card_for(
    loaded_source: LoadedSource, target: Format, request: Request, usual_sizes: Sizes, classifier: Classifier | None
) -> Card:
    model, names = loaded_source.model, target.stored_names(loaded_source.origin.signature, request.safe_names)
    card = loaded_source.origin.card(names, request.image_input and target.takes_images)
    writing = Writing(
        sizes=request.sizes.model_copy(update={"usual": usual_sizes}),
        classifier=classifier,
        small=model.has_integer_weights and request.precision == "fp32",
        weight_bits=request.weight_bits,
    )
    return card.model_copy(
        update={
            "labels": loaded_source.labels,
            "precision": precision_of(model, target, request),
            "quantization": {names.get(name, name): scale for name, scale in model.quantization.items()},
            "writing": writing,
        }
    )
