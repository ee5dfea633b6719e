from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import zoo
from zoo._cli.declaring import cli_command
from zoo._cli.terminal import Terminal
from zoo._options.per_command import EvaluateOptions


@cli_command(EvaluateOptions)
def command(
    screen: Terminal,
    models: Annotated[
        list[Path],
        Argument(metavar="MODEL...", help="Model files, build folders or pipelines; or tracking results."),
    ],
    **options: Any,
) -> None:
    """Measure accuracy against labels, beside speed, or compare tracking results."""
    result = screen.attempt(zoo.evaluate, *models, progress=screen.progress, **options)
    _show(screen, result)
    if report := options["report"]:
        screen.say(f"The report is in {report}.")
    screen.document(result)


def _show(screen: Terminal, result: dict[str, Any]) -> None:
    from zoo.validation.accuracy import tables
    from zoo.validation.accuracy.conclusions import conclusions
    from zoo.validation.accuracy.results import Evaluation

    evaluation = Evaluation.model_validate(result)
    screen.say(tables.title(evaluation), "bold")
    for table in tables.summary(evaluation, with_size=False):
        if not screen.as_json:
            screen.table(*table)
            screen.say()
    for conclusion in conclusions(evaluation):
        screen.say(conclusion)
    for note in tables.notes(evaluation):
        screen.say(note, "yellow")
    for line in tables.note_on_speed(evaluation):
        screen.say(line, "dim")
    for line, loss in zip(tables.losses(evaluation), evaluation.losses, strict=True):
        if loss.passed:  # The others are the error.
            screen.say(line, "green")
