from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import zoo
from zoo._cli import options
from zoo._cli.terminal import Terminal, outcome, terminal
from zoo._options.groups import EvaluateOptions


@options.flags(EvaluateOptions)
def command(
    models: Annotated[
        list[Path],
        Argument(
            metavar="MODEL...", help="Model files, build folders or pipelines; or, without --data, tracking results."
        ),
    ],
    *,
    against: Annotated[
        Path | None,
        Option(metavar="MODEL|RESULT", help="What to compare with: another tracking result, or with --data a model."),
    ] = None,
    animals: Annotated[
        str | None,
        Option(metavar="OWN=THEIRS,...", help="Which animal is which, if the labels or the other result rename them."),
    ] = None,
    within: Annotated[float, Option(metavar="PIXELS", help="Count the keypoints within this distance.")] = 5.0,
    speed: Annotated[bool, Option(help="Also time each model.")] = True,
    report: Annotated[
        Path | None, Option(metavar="DIR", help="Also write JSON, Markdown, and a page that holds the worst images.")
    ] = None,
    as_json: options.Json = False,
    debug: options.Debug = False,
    **shared: Any,
) -> None:
    """Measure accuracy against labels, beside speed, or compare tracking results."""
    with terminal(as_json, debug) as screen, outcome() as attempt:
        result = attempt(
            zoo.evaluate,
            *models,
            against=against,
            animals=animals,
            within=within,
            speed=speed,
            report=report,
            progress=screen.progress,
            **shared,
        )
        _show(screen, result)
        if report:
            screen.say(f"The report is in {report}.")
        screen.document(result)


def _show(screen: Terminal, result: dict[str, Any]) -> None:
    from zoo.validation.accuracy import tables
    from zoo.validation.accuracy.results import Evaluation

    evaluation = Evaluation.model_validate(result)
    screen.say(tables.title(evaluation), "bold")
    for table in (tables.results(evaluation), tables.differences(evaluation), tables.parts(evaluation)):
        if table.rows and not screen.as_json:
            screen.table(*table)
            screen.say()
    for note in tables.notes(evaluation):
        screen.say(note, "yellow")
    for line in tables.note_on_speed(evaluation):
        screen.say(line, "dim")
    for line, loss in zip(tables.losses(evaluation), evaluation.losses, strict=True):
        if loss.passed:  # The others are the error.
            screen.say(line, "green")
