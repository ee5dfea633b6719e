"""`zoo.convert`: anyone's model file in other formats."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from pathlib import Path
from typing import Unpack

from zoo._commands.arguments import usage_of
from zoo._commands.exporting.pipeline import produce
from zoo._commands.exporting.request import Request, Source
from zoo._commands.loading.model_file import load_model_file, resolve_usage
from zoo._commands.options import (
    ConvertOptions,
    PathLike,
)
from zoo._core.errors import ZooError, blamed_on
from zoo._core.options import takes
from zoo._core.records import Progress
from zoo._inference.usage import Usage
from zoo._store.build_folder import Build
from zoo.converters.formats.detection import identify
from zoo.converters.selection import Selection
from zoo.converters.structure import Outline


@takes(ConvertOptions)
def convert(
    file: PathLike,
    targets: str | Iterable[str],
    *,
    nhwc: bool = False,
    progress: Progress | None = None,
    **options: Unpack[ConvertOptions],
) -> Build:
    """Convert a model file to each target format and check every artifact against it.

    The arguments are those of `zoo convert`. `progress` is called with a short text at each step. Raises ZooError if
    the request cannot be used, and CheckFailed, with the Build as its `result`, if an artifact fails.
    """
    request = Request.parse(targets, options, progress)
    kind, path = identify(Path(file).expanduser())
    selection, usage = Selection.parse(options["inputs"], options["outputs"]), usage_of(options, options["labels"])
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

    source = Source(
        name,
        prepare,
        {
            "selection": repr(selection),
            "preprocessing": usage.scaling | usage.framing,
            "task": usage.task,
            "nhwc": nhwc,
        },
        [*kind.source_files(path), *filter(Path.is_file, [usage.labels_file] if usage.labels_file else [])],
        {"origin": str(path.absolute())},
        screen,
    )
    return produce(source, request, request.folder(name))


def _screen_outline(outline: Outline, usage: Usage, nhwc: bool, request: Request) -> None:
    signature = outline.signature
    if nhwc and outline.is_quantized:
        raise ZooError("--nhwc does not apply to a quantised model.")
    if nhwc:
        from zoo.converters.ir.channels_last import channels_last_signature

        signature = channels_last_signature(signature)
    request.check_model(outline.is_quantized, resolve_usage(usage, signature, outline.card)[1])
