"""The `torch` extra is optional, and costs nothing where it is not used."""

import subprocess
import sys

import pytest

from tests.nets import classifier

SCRIPT = """
import importlib.util, sys
find_spec = importlib.util.find_spec
if "{absent}":
    importlib.util.find_spec = lambda name, *more: None if name in ("torch", "onnxscript") else find_spec(name, *more)
from zoo._cli import main
try:
    main()
finally:
    print("imported:", sorted({{"torch", "timm", "transformers"}} & set(sys.modules)))
"""


def run(*arguments, absent=""):
    command = [sys.executable, "-P", "-c", SCRIPT.format(absent=absent), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("name", ["timm:resnet18", "hf:microsoft/resnet-50"])
def test_the_error_gives_the_install_command(name, tmp_path):
    done = run("convert", name, "--targets", "onnx", "--out", tmp_path, absent="yes")
    assert done.returncode == 2 and 'pip install "torch' in done.stderr and "imported: []" in done.stdout


def test_other_work_does_not_import_it(tmp_path):
    done = run(
        "convert", classifier().save(tmp_path / "a.onnx"), "--targets", "mlmodel", "--jobs", 0, "--out", tmp_path
    )
    assert done.returncode == 0 and "imported: []" in done.stdout
