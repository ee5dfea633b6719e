"""Builds and parity results, for a reader."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from zoo._cli.terminal import Terminal

if TYPE_CHECKING:
    from zoo import Build


def megabytes(size: int) -> str:
    return f"{size / 1e6:.1f} MB"


def worst_error(result: dict[str, Any]) -> str:
    outputs = result["outputs"]
    if problems := [output["problem"] for output in outputs if output["problem"]]:
        return str(problems[0])
    if not outputs:
        return ""
    worst = max(outputs, key=lambda output: output["error"] / output["tolerance"])
    if worst["unit"] == "steps":
        return f"{worst['error']:.0f} of {worst['tolerance']:.0f} steps"
    return f"{worst['error']:.1e} of {worst['tolerance']:.0e}"


def show_build(screen: Terminal, build: Build) -> None:
    manifest = build.manifest
    options = ", ".join(f"{name} {value}" for name, value in manifest["options"].items() if not name.endswith("sha256"))
    screen.say(f"{manifest['model']}{f' ({options})' if options else ''} in {build.folder}", "bold")
    rows = []
    for result in build.parity["results"]:
        artifact = manifest["artifacts"].get(result["target"])
        where = (artifact["path"], megabytes(artifact["size"])) if artifact else ("", "")
        rows.append((result["target"], *where, result["status"], worst_error(result), result["runtime"] or ""))
    screen.table(("target", "artifact", "size", "parity", "error", "checked"), rows)
    messages = [result["message"] for result in build.parity["results"] if result["status"] not in ("fail", "error")]
    for note in dict.fromkeys([*manifest["notes"], *filter(None, messages)]):
        screen.say(note, "yellow")


def build_document(build: Build) -> dict[str, Any]:
    return {"folder": build.folder, "artifacts": build.artifacts, "manifest": build.manifest, "parity": build.parity}
