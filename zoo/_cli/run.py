import csv
import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import zoo
from zoo._cli.declaring import cli_command
from zoo._cli.terminal import Terminal, aligned
from zoo._core.text import printable, spreadsheet_cell
from zoo._options.groups import LoadOptions

_MANY = 16
_MOST_WARNINGS = 3


@cli_command(LoadOptions)
def command(
    screen: Terminal,
    artifact: Annotated[
        str, Argument(help="A model file, a build folder, a name from `zoo list`, or timm:NAME and the like.")
    ],
    inputs: Annotated[list[str], Argument(metavar="INPUT...", help="Images, folders, patterns or .npy files.")],
    *,
    top: Annotated[int | None, Option(metavar="N", help="The most labels, boxes, poses or masks.")] = None,
    threshold: Annotated[float, Option(help="The least score of a box or a pose.")] = 0.3,
    draw: Annotated[Path | None, Option(metavar="DIR", help="Write annotated images here.")] = None,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV instead.")] = False,
    batch: Annotated[int | None, Option(metavar="N", help="Images in one run.")] = None,
    **options: Any,
) -> None:
    """Run a model on images, and print its labels, boxes, keypoints or masks."""
    from zoo._inference.results.drawing import DrawingFolder
    from zoo._inference.results.predictions import skipped_result
    from zoo._media.images.image_files import find_inputs

    if screen.as_json and as_csv:
        raise zoo.ZooError("Give --json or --csv, not both.")
    found = find_inputs(inputs)
    predictor = zoo.load(artifact, parallel=len(found.files) >= _MANY, progress=screen.progress, **options)
    info, unread, doubtful = predictor.info, [], []
    if not info["trained"]:
        screen.warn("The weights are untrained: these predictions mean nothing.")
    if info["hardware"] or info["artifact"] != str(Path(artifact)):
        screen.warn(f"Running {info['artifact']} with {info['runtime']} on {info['hardware'] or 'the CPU'}.", "dim")
    album = DrawingFolder(draw, artifact, info["task"], options["bit_depth"]) if draw else None

    def results() -> Iterator[dict[str, Any]]:
        for result in predictor.stream(found.files, top=top, threshold=threshold, batch=batch):
            if "error" in result:
                unread.append(result["input"])
                screen.warn(f"Error: {printable(result['error'])}", "red")
            if "warning" in result:
                doubtful.append(result["input"])
                if len(doubtful) <= _MOST_WARNINGS:
                    screen.warn(printable(result["warning"]))
            drawn = album and album.add(result)
            result.pop("classes", None)  # An array. The masks' run lengths hold the same.
            yield result | ({"drawn": str(drawn)} if drawn else {})
        yield from map(skipped_result, found.skipped)

    # Whatever stops the whole run does so before anything is printed.
    stream = results()
    stream = itertools.chain([next(stream)], stream)
    (_print_json if screen.as_json else _print_csv if as_csv else _print_table)(screen, stream, info["task"])
    if len(doubtful) > _MOST_WARNINGS:
        screen.warn(f"There are warnings about {len(doubtful)} images in all. --json gives each.")
    if found.note:
        screen.warn(printable(found.note))
    raise Exit(zoo.ZooError.exit_status if unread else 0)


def _print_json(screen: Terminal, results: Iterator[dict[str, Any]], _task: str | None) -> None:
    screen.has_document = True
    try:
        for number, result in enumerate(results):
            screen.stream.write((",\n" if number else "[\n") + json.dumps(result, default=_listed))
    finally:
        screen.stream.write("\n]\n")


def _listed(array: Any) -> Any:
    """JSON has no NaN."""
    import numpy as np

    values = np.array(array, object)
    values[~np.isfinite(array)] = None
    return values.tolist()


def _print_csv(screen: Terminal, results: Iterator[dict[str, Any]], task: str | None) -> None:
    from zoo._inference.results.predictions import columns_for, rows_of

    columns = ("input", *columns_for(task), "error")
    table = csv.writer(screen.stream, lineterminator="\n")
    table.writerow(columns)
    for result in results:
        for row in list(rows_of(result)) or [{}]:
            table.writerow(spreadsheet_cell((result | row).get(name)) for name in columns)


def _print_table(screen: Terminal, results: Iterator[dict[str, Any]], task: str | None) -> None:
    """An image at a time, since a long run should show its progress."""
    from zoo._inference.results.predictions import columns_for, rows_of

    columns = [name for name in columns_for(task) if name != "index"]
    for result in results:
        if "error" not in result:
            rows = [
                [f"{v:.4g}" if isinstance(v := row[name], float) else printable(v) for name in columns]
                for row in rows_of(result)
            ]
            lines = aligned([columns, *rows]) if rows else ["nothing found"]
            screen.say("\n  ".join([printable(result["input"]), *lines]))
