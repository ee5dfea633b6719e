from typing import Annotated, Any

from typer import Argument, Option

import zoo
from zoo._cli import options
from zoo._cli.summaries import build_document, show_build
from zoo._cli.terminal import outcome, terminal
from zoo._core.errors import either
from zoo._options.groups import ConvertOptions
from zoo.converters.formats import FORMATS

_FORMATS = either([kind.title for kind in FORMATS.values()])


@options.flags(ConvertOptions)
def command(
    file: Annotated[str, Argument(help=f"A {_FORMATS} model; or timm:NAME, torchvision:NAME or hf:OWNER/REPO.")],
    *,
    targets: options.Targets,
    nhwc: Annotated[bool, Option("--nhwc", help="Move NCHW inputs and outputs to NHWC.")] = False,
    as_json: options.Json = False,
    debug: options.Debug = False,
    **shared: Any,
) -> None:
    """Convert a model file, and check each artifact against it."""
    with terminal(as_json, debug) as screen, outcome() as attempt:
        build = attempt(zoo.convert, file, targets, nhwc=nhwc, progress=screen.progress, **shared)
        show_build(screen, build)
        screen.document(build_document(build))
