"""NCHW ONNX to a SavedModel, against onnx-tf and against the native TensorFlow graph."""

import os
import subprocess
import sys
from pathlib import Path

import onnx

import zoo
from benchmarks.common import ZOO, built, cost
from benchmarks.conversion import frozen

# onnx-tf no longer imports beside today's onnx or Keras, so it gets its own environment.
PEER = ("onnx-tf==1.10.0", "tensorflow-cpu==2.15.1", "tensorflow-probability==0.23.0", "onnx==1.18.0", "setuptools<80")
EXPORT = "import sys, onnx, onnx_tf.backend as b; b.prepare(onnx.load(sys.argv[1])).export_graph(sys.argv[2])"


def peer_python(work):
    python = work / "onnx-tf" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", work / "onnx-tf"], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *PEER], check=True)
    return python


def channels_first(source, path):
    """Without our transpose at the input, and at an opset that onnx-tf reads: as PyTorch would have exported it."""
    model = onnx.load(source)
    first, (declared,) = model.graph.node[0], model.graph.input
    assert first.op_type == "Transpose"
    for node in model.graph.node:
        node.input[:] = [declared.name if name == first.output[0] else name for name in node.input]
    declared.CopyFrom(onnx.helper.make_tensor_value_info(declared.name, onnx.TensorProto.FLOAT, ["N", 3, 224, 224]))
    del model.graph.node[0], model.metadata_props[:]
    model.opset_import[0].version = 12
    onnx.save(model, path)
    return path


def run(work):
    for name in ("googlenet", "mobilenet_v2"):
        source = channels_first(
            built(work / "all", name, name, "--targets", "all") / f"{name}.onnx", work / f"{name}_nchw.onnx"
        )
        ours = cost(*ZOO, "convert", source, "--targets", "savedmodel", "--no-cache", "--out", work / f"{name}_lowered")
        peer = cost(peer_python(work), "-c", EXPORT, source, work / f"{name}_onnx_tf")
        yield f"{name} converts in {ours}; onnx-tf {peer}; {ours.seconds / peer.seconds:.2f}x"
        contenders = (work / f"{name}_lowered" / f"{source.stem}_savedmodel", work / f"{name}_onnx_tf")
        report = zoo.bench(*contenders, against=frozen(work, name, name), threshold=1e6, processes=3)
        for found in report["comparisons"]:
            yield (
                f"{Path(found['artifact']).name} to the native graph: "
                + "{ratio:.3f}x ({low:.3f} to {high:.3f})".format(**found)
            )
