"""`zoo.convert`: anyone's model in other formats."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Unpack

from zoo._build.produce import produce
from zoo._build.request import Request, Source
from zoo._build.sources.model_file import load_model_file, resolve_usage
from zoo._build.sources.torch_model import find_torch_model, load_torch_model
from zoo._core.errors import ZooError, blamed_on
from zoo._core.options import takes
from zoo._core.records import Progress
from zoo._inference.usage import Usage
from zoo._options.groups import (
    ConvertOptions,
    PathLike,
)
from zoo._options.parsing import usage_of
from zoo._store.build_folder import Build
from zoo.converters.formats.detection import identify
from zoo.converters.selection import Selection
from zoo.converters.structure import Outline


@takes(ConvertOptions)
def convert(
    file: PathLike | Any,
    targets: str | Iterable[str],
    *,
    example: Any = None,
    nhwc: bool = False,
    progress: Progress | None = None,
    **options: Unpack[ConvertOptions],
) -> Build:
    """Convert a model to each target format and check every artifact against it.

    `file` is a path; timm:NAME, torchvision:NAME or hf:OWNER/REPO; or a PyTorch module or exported program. A module
    needs an `example`: a tensor, an array or a shape, or a tuple or a dictionary of its arguments.

    The other arguments are those of `zoo convert`. `progress` is called with a short text at each step. Raises ZooError
    if the request cannot be used, and CheckFailed, with the Build as its `result`, if an artifact fails.
    """
    request = Request.parse(targets, options, progress)
    selection, usage = Selection.parse(options["inputs"], options["outputs"]), usage_of(options, options["labels"])
    settings: dict[str, Any] = {"selection": repr(selection), "scaling": usage.scaling, "framing": usage.framing}
    settings |= {"task": usage.task, "nhwc": nhwc}
    labels_files = list(filter(Path.is_file, [usage.labels_file] if usage.labels_file else []))
    if found := find_torch_model(file, example, request.progress):
        prepare = functools.partial(load_torch_model, found, example, selection, usage, nhwc, request.progress)
        settings |= {"origin": found.origin, "licence": found.licence}
        files, location = [*found.files, *labels_files], {"origin": found.origin}
        source = Source(found.name, prepare, settings, files, location, given=found.origin if found.files else None)
        if not found.files:  # Nothing tells whether a module's code has changed.
            request = dataclasses.replace(request, cache=False)
    elif isinstance(file, str | os.PathLike):
        source = _file_source(Path(file).expanduser(), settings, labels_files, selection, usage, nhwc, request)
    else:
        advice = " It looks like a state dict: load it into its module." if isinstance(file, Mapping) else ""
        raise ZooError(
            f"Cannot convert a {type(file).__name__}. Give a path, a hub's name or a PyTorch module.{advice}"
        )
    return produce(source, request, request.folder(source.name))


def _file_source(
    file: Path,
    settings: dict[str, Any],
    labels_files: list[Path],
    selection: Selection,
    usage: Usage,
    nhwc: bool,
    request: Request,
) -> Source:
    kind, path = identify(file)
    whole = path.resolve()
    name = (whole.stem if whole.is_file() or whole.suffix == kind.suffix else whole.name).removesuffix("_savedmodel")
    prepare = functools.cache(
        functools.partial(load_model_file, name, kind, path, selection, usage, nhwc, request.progress)
    )

    def screen() -> None:
        kind.screen(path, selection)
        if kind.reads_without_framework:  # It is then not read again.
            job = prepare()
            request.check_model(job.model.quantized, job.origin.preprocessing)
        elif kind.offers("outline"):
            with blamed_on(f"Cannot read {path}"):
                outline = kind.package.outline(path, selection)
            _screen_outline(outline, usage, nhwc, request)
        elif nhwc and "tensorflow" in kind.needs:
            raise ZooError(f"--nhwc is for ONNX, TFLite and Core ML models, and {path} is {kind.name}.")

    files, location = kind.source_files(path), {"origin": str(path.absolute())}
    return Source(name, prepare, settings, [*files, *labels_files], location, screen, path, files)


def _screen_outline(outline: Outline, usage: Usage, nhwc: bool, request: Request) -> None:
    signature = outline.signature
    if nhwc and outline.is_quantized:
        raise ZooError("--nhwc does not apply to a quantised model.")
    if nhwc:
        from zoo.converters.ir.channels_last import channels_last_signature

        signature = channels_last_signature(signature)
    request.check_model(outline.is_quantized, resolve_usage(usage, signature, outline.card)[1])
