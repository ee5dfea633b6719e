"""Every model on WASM beside native ONNX Runtime: milliseconds at batch 1, as rows of a Markdown table.

Both have a thread for each core, and take turns. Each is loaded twice. The range is that of the turns' medians.
"""

import time

import numpy as np

from benchmarks.common import CATALOGUE, built, spread
from tests.quick import scaled
from zoo._core.libraries import usable_cores
from zoo._inference.browser.driving import shared_browser
from zoo._inference.opening import open_runner
from zoo._inference.runner import Settings
from zoo.validation.inputs.seeded import seeded_inputs

LOADS, TURNS, TURN_SECONDS = scaled((2, 2, 0.3), (1, 1, 0.01))


def native_turn(call):
    times, end = [], time.perf_counter() + TURN_SECONDS
    while (start := time.perf_counter()) < end:
        call()
        times.append(1000 * (time.perf_counter() - start))
    return times


def turns_of(path, threads):
    """Return each turn's median, natively and on WASM, and the time that the browser took to load the model."""
    native, wasm = (open_runner(path, settings=Settings(threads, runtime=name)) for name in ("onnxruntime", "browser"))
    assert wasm.threads == threads
    inputs = seeded_inputs(np.random.default_rng(0), native.signature, native.card.preprocessing, 1)
    call = native.bind(inputs)
    wasm.run(inputs)
    wasm.bind(inputs)
    if wasm.start_times["first_call"] < 1000:  # A longer one has warmed it up.
        wasm.time_calls(2 * TURN_SECONDS)
    turns = [(np.median(native_turn(call)), np.median(wasm.time_calls(TURN_SECONDS))) for _ in range(TURNS)]
    return turns, wasm.start_times["load_time"]


def cell(times):
    return spread(times, 1 if np.median(times) < 100 else 0)


def run(work):
    browser, threads = shared_browser(), usable_cores()
    yield f"{browser.facts['name']}, {threads} threads on each side"
    yield "| model | ONNX Runtime | WASM | ratio | load on WASM |"
    for name in CATALOGUE:
        path = built(work / "onnx", name, name, "--targets", "onnx") / f"{name}.onnx"
        loads = [turns_of(path, threads) for _ in range(LOADS)]
        native, wasm = np.concatenate([turns for turns, _ in loads]).T
        loading = np.median([load_time for _, load_time in loads])
        yield f"| {name} | {cell(native)} | {cell(wasm)} | {np.median(wasm / native):.1f} | {loading:.0f} |"
