"""python -m tests.counts --quick [NAME...]: each count once, on a tiny case and offline. It prints no figures."""

import contextlib
import dataclasses
import functools
import importlib
import io
import pkgutil
import sys
from pathlib import Path

from tests import support
from tests.nets import classifier
from tests.quick import QUICK, needs_shared, needs_variable, run_passes, tiny_timm_model


def assert_prints(expected, main, *arguments):
    """A count reports what goes wrong as a row and goes on, so returning is not enough."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        main(*arguments)
    assert expected in printed.getvalue(), printed.getvalue()


def tiny_model(folder):
    folder.mkdir(parents=True)
    return classifier().save(folder / "model.onnx")


def tiny_build(folder):
    return support.convert(tiny_model(folder), "onnx", folder / "build", mean=127.5, std=127.5).folder


def conversions(count, work):
    assert_prints("| model.onnx | ", count.main, tiny_model(work).parent)


def packages(count, work):
    tiny_model(work / "magika")  # As if that package had been downloaded.
    assert_prints("3 of 3 pass", count.main, work, ["model.onnx"])


def strangers(count, work):
    tiny_model(work / "owner+name")
    model = {"origin": "github:owner/name@0", "path": "model.onnx", "format": "onnx"}
    assert_prints("3 of 3 pass", count.main, work, [model])


def onnx_standard(count, work):
    assert_prints("'right'", count.main, ["Relu"])


def faults(count, work):
    planted = len(count.TARGETS)
    assert_prints(f"{planted} planted, {planted} caught", count.main, ["lost bias"])


def mutations(count, work):
    needs_shared()
    no_alarm = "Faithful pairs that failed: 0. Controls that failed: 0. Crashes: 0."
    assert_prints(no_alarm, importlib.import_module(f"{count.__name__}.campaign").main, work)


def mice(count, work):
    needs_shared()
    assert_prints("| int8 | hourglass.onnx | pass", count.main, work)


def pairs(count, work):
    needs_shared()
    assert_prints("| flies | ", count.main, work, ["flies"])


def int8_gate(count, work):
    needs_shared()
    assert_prints("| Points lost |", count.main, [tiny_timm_model()])


def intervals(count, work):
    assert_prints("top1: ", count.main, 1)


def scenes(count, work):
    scene = dataclasses.replace(count.SCENES["alike"][0], length=56, sizes=((200, 200),))
    assert_prints("| alike | ", count.main, work, {"alike": (scene, 12)})


def webgpu(count, work):
    needs_variable("VK_DRIVER_FILES")
    assert_prints("no compute on the CPU", count.main, tiny_build(work).parent)


def browser_photos(count, work):
    needs_shared()
    needs_variable("ZOO_WEB_PACKAGES")
    assert_prints("model.onnx: the same", count.main, work, [tiny_build(work)])


def torch_models(count, work):
    assert_prints("1 of 1 reach all", count.main, ["test_resnet"])


def hub_models(count, work):
    needs_shared()
    assert_prints("onnx pass", count.main, [f"timm:{tiny_timm_model()}"], support.SHARED / "photos")


def apple_layers(count, work):
    assert_prints("{'right': 1}", count.main, "^test_padding_constant$")


def quick_pass(name, work):
    globals()[name](importlib.import_module(f"tests.counts.{name}"), work / name)


# From the folder, so that a new count fails until it has a pass above. Apple's tests patch libraries, and go last.
NAMES = [module.name for module in pkgutil.iter_modules([Path(__file__).parent]) if module.name != "__main__"]
NAMES.sort(key=lambda name: name == "apple_layers")
chosen = [argument for argument in sys.argv[1:] if argument != "--quick"]
if not QUICK or set(chosen) - set(NAMES):
    sys.exit(f"{__doc__}\nIn full: python -m tests.counts.NAME. The names: {', '.join(NAMES)}.")
sys.exit(run_passes({name: functools.partial(quick_pass, name) for name in chosen or NAMES}))
