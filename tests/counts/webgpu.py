"""Parity and placement on WebGPU for each build in a folder: python -m tests.counts.webgpu FOLDER

One stored sample each, since a software adapter takes minutes for a large model.
"""

import sys
from pathlib import Path

from zoo._core.libraries import silenced
from zoo._inference.opening import open_runner, parse_settings
from zoo._store.build_folder import BuildFolder
from zoo._web.replaying import stored_reference
from zoo.validation.benchmark.placement import place
from zoo.validation.diagnosis.distance import relative_error
from zoo.validation.parity.rules.parts import FP32_TOLERANCE


def main(folder):
    good = []
    for manifest in sorted(
        folder.glob("*/manifest.json"), key=lambda path: (path.parent / "expected.npz").stat().st_size
    ):
        build = BuildFolder.open(manifest.parent)
        reference = stored_reference(build)
        with silenced():
            runner = open_runner(build.path("onnx"), settings=parse_settings("webgpu", None, None, True))
            error = max(map(relative_error, runner.run(reference.samples[0].inputs), reference.outputs[0]))
            placement = place(runner)
        good.append(error <= FP32_TOLERANCE and not placement.on_cpu)
        print(f"{build.folder.name}: error {error:.1e}, {placement.complaint or 'no compute on the CPU'}", flush=True)
    return not all(good)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
