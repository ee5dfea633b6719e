"""For quick passes: running a Python command in a fork of a process that has imported the frameworks already.

On a tiny model, importing them is most of a command's time.
"""

import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

FRAMEWORKS = ["tensorflow", "tf_slim", "tf2onnx", "coremltools", "zoo._api.build", "zoo._api.convert"]


def _as_python(arguments, folder):
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        os.dup2(os.open(folder / name, os.O_WRONLY), descriptor)
    if arguments[0] == "-m":
        sys.argv = arguments[1:]
        runpy.run_module(arguments[1], run_name="__main__")
    else:
        sys.argv = arguments
        runpy.run_path(arguments[0], run_name="__main__")


def run(command):
    """Do what `subprocess.run` does with `python -P -m MODULE ...` or `python -P FILE ...`, and capture its output."""
    arguments = command[2:]
    if arguments[:3] in (["-m", "zoo", "build"], ["-m", "zoo", "convert"]):
        arguments += ["--jobs", "0"]  # A worker would import the frameworks again.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(FRAMEWORKS)
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("stdout", "stderr")]
        for stream in streams:
            stream.touch()
        process = context.Process(target=_as_python, args=(arguments, Path(folder)))
        process.start()
        process.join()
        return subprocess.CompletedProcess(command, process.exitcode, *(s.read_text("utf-8") for s in streams))
