"""`zoo.convert`: anyone's model file in other formats."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from zoo._errors import ZooError, blamed_on
from zoo._files import content_hash
from zoo._libraries import quiet
from zoo._manifest import UNTRAINED, Origin, Weights
from zoo._pipeline import Build, Job, Request, produce
from zoo._records import Progress
from zoo._usage import Usage
from zoo.converters.formats import Format, identify, parse_targets
from zoo.converters.selection import Selection
from zoo.validation.runners import open_runner
from zoo.validation.runners.base import Runner, Settings


def convert(
    file: str | os.PathLike[str],
    targets: str | Iterable[str],
    *,
    inputs: str | Sequence[str] | None = None,
    outputs: str | Sequence[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    nhwc: bool = False,
    mean: str | float | Sequence[float] | None = None,
    std: str | float | Sequence[float] | None = None,
    bgr: bool = False,
    task: str | None = None,
    labels: str | os.PathLike[str] | None = None,
    parity: bool = True,
    safe_names: bool = False,
    image_input: bool = False,
    progress: Progress | None = None,
) -> Build:
    """Convert a model file to each target format and check every artifact against it.

    The arguments are those of `zoo convert`. `progress` is called with a short text at each step. Raises ZooError if
    the request cannot be used, and CheckFailed, with the Build as its `result`, if an artifact fails.
    """
    request = Request(parse_targets(targets), parity, safe_names, image_input, progress or (lambda _: None))
    kind, path = identify(Path(file).expanduser())
    selection, usage = Selection.parse(inputs, outputs), Usage.parse(mean, std, bgr, task, labels)
    whole = path.resolve()
    name = (whole.stem if whole.is_file() or whole.suffix == kind.suffix else whole.name).removesuffix("_savedmodel")
    prepare = functools.partial(_job, name, kind, path, selection, usage, nhwc, request.progress)
    with quiet():
        return produce(prepare, request, Path(out) if out is not None else Path("artifacts", name))


def _job(
    name: str, kind: Format, path: Path, selection: Selection, usage: Usage, nhwc: bool, progress: Progress
) -> Job:
    progress(f"Reading {path.name}")
    with blamed_on(f"Cannot read {path}"):
        model = kind.read(path, selection)
    card, declared = model.card, model.signature
    if nhwc:
        from zoo.converters.channels_last import to_channels_last

        model = to_channels_last(model)
        if model.quantized:
            raise ZooError("--nhwc does not apply to a quantised model.")

    def open_reference() -> Runner:
        from zoo.validation.runners.adapters import Relaid

        runner = open_runner(path, selection, Settings(optimize=False))
        return Relaid.channels_last(runner, declared, model.signature) if nhwc else runner

    trained = card is None or card.weights != UNTRAINED
    if not trained:
        model.notes.append("The weights are untrained: its answers mean nothing.")
    options = {
        "inputs": dict(selection.inputs),
        "outputs": list(selection.outputs),
        "constants": dict(selection.constants),
    }
    origin = Origin(
        model=name,
        source_format=kind.name,
        options={key: value for key, value in (options | {"nhwc": nhwc}).items() if value},
        weights=Weights(origin=str(path.absolute()), trained=trained, sha256=content_hash(kind.files(path))),
        signature=model.signature,
        task=usage.task or (card.task if card else None),
        preprocessing=usage.preprocessing(model.signature, card),
    )
    return Job(model, origin, usage.labels(model.signature, card), open_reference, [path])
