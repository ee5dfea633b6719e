import contextlib
import http.server
import json
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np

import zoo
from zoo._core.libraries import is_installed, library

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared" / "models"
FAULTS = ROOT / "tests" / "faults"
ZOO = [sys.executable, "-P", "-m", "zoo"]
FEWER_INPUTS = {"FURTHER": 10, "_LARGE": (352, 640)}
TARGETS = ["savedmodel", "pb", "onnx", "mlmodel", "mlpackage", "tflite", "openvino"]
if not is_installed("coremltools.libmodelpackage"):
    TARGETS.remove("mlpackage")


def convert(source, targets, out=None, **options):
    """In this process, which has imported every framework already."""
    targets = TARGETS if targets == "all" else targets
    out = out or source.with_name(f"{source.stem}-out")
    return zoo.convert(source, targets, out=out, **{"jobs": 0, "cache": False} | options)


def verdict(reference, *candidates, **options):
    """Return the first result of `zoo.verify`, with the error's text as "said", whether it passes or not."""
    try:
        return zoo.verify(reference, *candidates, **options)["results"][0] | {"said": ""}
    except zoo.ZooError as error:
        if error.result is None:
            raise
        assert isinstance(error, zoo.CheckFailed) == bool({"fail", "error"} & statuses(error.result))
        return error.result["results"][0] | {"said": str(error)}


def statuses(report):
    return {result["status"] for result in report["results"]}


def cli(*arguments, **options):
    done = subprocess.run([*ZOO, *map(str, arguments)], capture_output=True, text=True, check=False, **options)
    assert "Traceback" not in done.stderr and "Unexpected" not in done.stderr, done.stderr
    done.json = json.loads(done.stdout) if "--json" in arguments else None
    return done


def relative(ours, theirs):
    assert ours.shape == theirs.shape
    return np.abs(ours - theirs).max() / np.abs(theirs).max()


def tensorflow():
    return library("tensorflow").compat.v1


def frozen(path, define):
    """Save the graph that `define(tf, weights)` builds."""
    tf, random = tensorflow(), np.random.default_rng(0)

    def weights(*shape):
        return (random.standard_normal(shape) / np.sqrt(np.prod(shape[:-1]))).astype(np.float32)

    with tf.Graph().as_default() as graph:
        define(tf, weights)
    path.write_bytes(graph.as_graph_def().SerializeToString())
    return path


def checkpoint(prefix, values, averages=True):
    """As training leaves it: the wanted values are the moving averages, beside other raw ones and optimiser slots."""
    tensors = {"global_step": np.array(7)}
    for name, value in values.items():
        tensors |= {name: value * 1.5, f"{name}/ExponentialMovingAverage": value} if averages else {name: value}
        tensors[f"{name}/RMSProp"] = np.ones_like(value)
    prefix.parent.mkdir(parents=True, exist_ok=True)
    names = sorted(tensors)
    tensorflow().raw_ops.SaveV2(
        prefix=str(prefix), tensor_names=names, shape_and_slices=[""] * len(names), tensors=[tensors[n] for n in names]
    )
    (prefix.parent / "checkpoint").write_text(f'model_checkpoint_path: "/home/lab/train/{prefix.name}"\n')
    return prefix


@contextlib.contextmanager
def serving(folder):
    """A static server on loopback. `faults[name]` lists what its next requests meet: a status, "drop" or "flip"."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.rpartition("/")[2]
            server.log.append((self.path, dict(self.headers)))
            fault = server.faults[name].pop(0) if server.faults.get(name) else None
            if fault == 302:
                self.send_response(302)
                self.send_header("Location", f"/moved/{name}")
                self.end_headers()
                return
            if isinstance(fault, int) or not (folder / name).is_file():
                self.send_error(fault or 404)
                return
            start = int(self.headers.get("Range", "bytes=0-")[6:-1])
            content = bytearray((folder / name).read_bytes()[start:])
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            if fault == "flip":
                content[len(content) // 2] ^= 1
            self.wfile.write(content[: len(content) // 2] if fault == "drop" else content)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.log, server.faults = f"http://127.0.0.1:{server.server_port}", [], {}
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
