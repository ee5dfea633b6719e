"""The trained two-stack hourglass: the time to make it int8, to rank its layers, and what `zoo tune` gains."""

import time

import numpy as np
import onnx

import zoo
from benchmarks.common import ROUNDS, ZOO, built, cost, spread, summed_up
from benchmarks.conversion import STOCK
from tests.counts.mice import HELD_OUT, NETWORK, SIDE, calibration_folder, labelled_crops, pixel_error
from tests.quick import scaled
from zoo._core.files import remove
from zoo._inference.opening import open_runner
from zoo._options.parsing import files_of
from zoo._quantize.sensitivity import rank_layers
from zoo._store.build_folder import BuildFolder
from zoo._store.tuned_choice import tuned_here
from zoo.validation.inputs.samples import calibration_split

MODEL = ("hourglass", *(f"--{name}={value}" for name, value in NETWORK.items()))


def making(work, source, crops):
    """The peer writes one of the two files, from the same calibration inputs, and checks nothing."""
    runner = open_runner(source)
    calibration, _ = calibration_split(files_of(crops, None), runner.signature, runner.card.preprocessing)
    np.save(inputs := work / "crops.npy", np.concatenate([sample.inputs[0] for sample in calibration]))
    options = ("--targets", "onnx,openvino", "--precision", "int8", "--calibration", crops, "--no-cache")
    commands = (
        (*ZOO, "build", *MODEL, *options, "--out", work / "mice-int8"),
        (*STOCK, "int8", source, work / "int8.onnx", inputs),
    )
    ours, theirs = np.array([[cost(*command) for command in commands] for _ in range(ROUNDS)]).swapaxes(0, 1)
    yield f"int8 ONNX and OpenVINO, gated: {summed_up(ours)}; quantize_static {summed_up(theirs)}"
    yield f"time over quantize_static's: {spread(ours[:, 0] / theirs[:, 0])}"
    proto, seconds = onnx.load(source), []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        groups = rank_layers(proto, calibration, "int8", weights_only=False)
        seconds.append(time.perf_counter() - start)
    yield f"ranking {len(groups)} groups of layers: {spread(seconds, 1)} s"


def tuning(source, crops):
    for images in scaled([None, crops], [None]):
        start = time.perf_counter()
        zoo.tune(source.parent, calibration=images)
        seconds, choice = time.perf_counter() - start, tuned_here(BuildFolder.open(source.parent)).choice
        yield f"tuned in {seconds:.0f} s to {choice.arithmetic} in {choice.runtime}: {gain(source)}"


def gain(source):
    """Each as `zoo.load` gives it, in turns."""
    models, x = (zoo.load(source), zoo.load(source.parent)), np.random.default_rng(0).random((1, SIDE, SIDE, 3), "f")

    def median_seconds(model):
        moments = [time.perf_counter() for _ in range(12) if model.run(x)]
        return np.median(np.diff(moments))

    plain, tuned = np.transpose([list(map(median_seconds, models)) for _ in range(2 * ROUNDS)])
    errors = [pixel_error(path, list(labelled_crops())[-HELD_OUT:]) for path in (source, source.parent)]
    return "{} times as fast as {:.0f} ms; error {:.2f} pixels, and then {:.2f}".format(
        spread(plain / tuned), 1000 * np.median(plain), *errors
    )


def run(work):
    source, crops = built(work, "mice", *MODEL, "--targets", "onnx") / "hourglass.onnx", calibration_folder(work)
    yield from making(work, source, crops)
    yield from tuning(source, crops)
    for name in ("tuning.json", "tuned"):
        remove(source.parent / name)
