from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import zoo
from zoo._cli import options
from zoo._cli.terminal import terminal
from zoo._commands.options import TuneOptions


@options.flags(TuneOptions)
def command(
    folder: Annotated[Path, Argument(metavar="BUILD_DIR", help="A build folder.")],
    *,
    as_json: options.Json = False,
    debug: options.Debug = False,
    **shared: Any,
) -> None:
    """Find the fastest way to run a build on this machine, for `zoo run`, `zoo track` and `zoo.load`."""
    with terminal(as_json, debug) as screen:
        tuned = zoo.tune(folder, progress=screen.progress, **shared)
        columns = ("artifact", "precision", "runtime", "device", "threads")
        rows = [
            (
                *(trial[name] or "" for name in columns),
                f"{trial['milliseconds']:.3g}" if trial["milliseconds"] else "",
                "chosen" if trial == tuned["choice"] else trial["dropped"] or "",
            )
            for trial in tuned["trials"]
        ]
        screen.table((*columns, "ms", ""), rows)
        if loss := tuned["choice"]["accuracy"]:
            from zoo.validation.accuracy.results import Loss

            screen.say(f"The choice: {Loss.model_validate(loss)}")
        if not any(trial["precision"] == "int8" for trial in tuned["trials"]):
            screen.say("With --calibration IMAGES, int8 is tried too.")
        screen.document(tuned)
