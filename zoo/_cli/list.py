import zoo
from zoo._cli import options
from zoo._cli.terminal import terminal


def command(as_json: options.Json = False, debug: options.Debug = False) -> None:
    """List the models."""
    with terminal(as_json, debug) as screen:
        models = zoo.list_models()
        rows = [(m["name"], m["title"], ", ".join(dict.fromkeys(w["tag"] for w in m["weights"]))) for m in models]
        screen.table(("model", "what it is", "published weights"), rows)
        screen.document(models)
