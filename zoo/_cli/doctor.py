from pathlib import Path
from typing import Annotated, Any

from typer import Option

import zoo
from zoo._cli.declaring import cli_command
from zoo._cli.terminal import Terminal
from zoo._options.groups import OverwriteOptions


@cli_command(OverwriteOptions)
def command(
    screen: Terminal,
    *,
    gpu_report: Annotated[
        Path | None, Option(metavar="DIR", help="Check and time two full-size networks on each GPU, and report here.")
    ] = None,
    software_adapter: Annotated[bool, Option("--software-adapter", help="Count an emulated GPU as one.")] = False,
    **options: Any,
) -> None:
    """Show what is installed, which devices really work, and what to install for the rest."""
    from zoo._core.machine import Machine

    found = screen.attempt(
        zoo.doctor, gpu_report=gpu_report, software_adapter=software_adapter, progress=screen.progress, **options
    )
    libraries = ", ".join(f"{name} {version}" for name, version in found["libraries"].items())
    rows = [("machine", str(Machine(**found["machine"])))]
    if found["cpu_offers"]:
        rows.append(("CPU offers", ", ".join(found["cpu_offers"])))
    rows += [("cache", found["cache"]), ("installed", libraries)]
    rows += [("missing", f"{m['library']}, for {m['needed_for']}: {m['install']}") for m in found["missing"]]
    rows += [("problem", problem) for problem in found["problems"]]
    screen.table(("", ""), rows)
    screen.say()
    screen.table(("runtime", "device", "status", ""), [list(device.values()) for device in found["devices"]])
    if "gpu_report" in found:
        screen.say(f"\nThe report on the GPU is {Path(gpu_report or '', 'report.html')}.")
    screen.document(found)
