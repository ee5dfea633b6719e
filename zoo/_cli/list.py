from typing import Any

import zoo
from zoo._cli.declaring import cli_command
from zoo._cli.terminal import Terminal


@cli_command()
def command(screen: Terminal) -> None:
    """List the models."""
    models = zoo.list_models()
    columns = ("model", "what it is", "input", "parameters", "GFLOP", "published weights", "published accuracy")
    screen.table(columns, list(map(_row, models)))
    screen.say("`zoo run MODEL IMAGE` uses the first weights, and the accuracy is theirs.", "dim")
    screen.document(models)


def _row(model: dict[str, Any]) -> tuple[str, ...]:
    weights = sorted(model["weights"], key=lambda entry: entry["tag"] != model.get("default_weights"))
    size = model["options"].get("size") or model["preprocessing"]["size"]
    return (
        model["name"],
        model["title"],
        "x".join(map(str, [size, size] if isinstance(size, int) else size)),
        f"{model['million_parameters']} M",
        f"{model['gflop']:.1f}",
        ", ".join(dict.fromkeys(entry["tag"] for entry in weights)) or "none",
        weights[0].get("accuracy", "") if weights else "",
    )
