from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import zoo
from zoo._cli import options
from zoo._cli.summaries import megabytes, save_report
from zoo._cli.terminal import Terminal, outcome, terminal
from zoo._inference.runtimes import RUNTIMES
from zoo._options.groups import BenchOptions


@options.flags(BenchOptions)
def command(
    artifacts: Annotated[
        list[Path], Argument(metavar="ARTIFACT...", help="Model files, build folders, or a page's result.")
    ],
    *,
    runtime: Annotated[str | None, Option(metavar="NAMES", help=f"Any of {', '.join(RUNTIMES)}.")] = None,
    batch: Annotated[str | None, Option(metavar="N,...", help="One batch size, or several to sweep.")] = None,
    threads: Annotated[str | None, Option(metavar="N,...", help="One thread count, or several to sweep.")] = None,
    in_flight: Annotated[int, Option(metavar="N", help="Pipelined: this many requests at once.")] = 1,
    against: Annotated[
        Path | None, Option(metavar="ARTIFACT|RESULT", help="Exit 1 if significantly slower than this.")
    ] = None,
    threshold: Annotated[float, Option(metavar="PERCENT", help="The least slowdown that counts.")] = 5.0,
    processes: Annotated[int, Option(metavar="N", help="Fresh processes for each artifact.")] = 6,
    seconds: Annotated[float, Option(help="Steady-state time for each artifact.")] = 3.0,
    profile: Annotated[bool, Option("--profile", help="Also give the time of each operator.")] = False,
    out: Annotated[Path | None, Option(metavar="FILE", help="Save the result, for --against and `zoo report`.")] = None,
    report: options.Report = None,
    as_json: options.Json = False,
    debug: options.Debug = False,
    **shared: Any,
) -> None:
    """Time artifacts on this machine, interleaved and in fresh processes."""
    with terminal(as_json, debug) as screen, outcome() as attempt:
        result = attempt(
            zoo.bench,
            *artifacts,
            runtime=runtime,
            batch=batch,
            threads=threads,
            in_flight=in_flight,
            against=against,
            threshold=threshold,
            processes=processes,
            seconds=seconds,
            profile=profile,
            out=out,
            progress=screen.progress,
            **shared,
        )
        _show(screen, result)
        if report:
            save_report(result, report, shared["overwrite"])
        screen.document(result)


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.0f}" if value >= 1000 else f"{value:.3g}"


def _show(screen: Terminal, result: dict[str, Any]) -> None:
    from zoo.validation.benchmark.results import BenchmarkReport

    report = BenchmarkReport.model_validate(result)
    screen.say(str(report.machine))
    for m in report.measurements:
        t = m.latency
        spread = ", ".join(f"{name} {_figure(getattr(t, name))}" for name in ("mean", "deviation", "p90", "p99"))
        screen.say(f"\n{m.artifact}: {m.setting}", "bold")
        memory = f", at most {megabytes(m.peak_memory)}" if m.peak_memory else ""
        rows = [
            ("steady", f"median {t} ms, from {t.count} calls in {len(m.samples)} processes"),
            (
                "spread",
                f"{spread} ms",
            ),
            (
                "rate",
                f"{_figure(m.throughput)} inputs/s, {_figure(m.gflops)} GFLOP/s{memory}",
            ),
            (
                "start",
                f"import {_figure(m.import_time)}, load {_figure(m.load_time)}, first call {_figure(m.first_call)} ms",
            ),
            ("around", f"preprocessing {_figure(m.preprocessing)}, decoding {_figure(m.decoding)} ms"),
        ]
        if m.placement:
            counts = f"{sum(m.placement.on_device.values())} nodes on it and {len(m.placement.on_cpu)} on the CPU"
            rows.append(("device", f"{m.hardware}: {counts}. Times include the copies."))
        if m.with_inputs_on_device:
            rows.append(("", f"{_figure(m.with_inputs_on_device)} ms with the inputs kept on it"))
        if m.profile:
            times = m.profile.operators | {"(layout changes)": m.profile.layout_changes, "(copies)": m.profile.copies}
            rows += [
                ("" if n else "profile", f"{time:8.3f} ms  {name}") for n, (name, time) in enumerate(times.items())
            ]
        screen.table(("", ""), rows)
        for warning in m.warnings:
            screen.say(warning, "yellow")
    for comparison in report.comparisons:
        screen.say(" ".join([f"\n{comparison}", *comparison.warnings]), "bold")
