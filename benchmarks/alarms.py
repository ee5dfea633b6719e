"""The benchmark of the benchmark: false alarms and missed slowdowns of `zoo bench --against`, at its defaults."""

import time

import zoo
from benchmarks.common import bench
from tests.nets import Net
from tests.quick import scaled

LAYERS = scaled(40, 7)  # About 20 ms here. Six more equal layers are 15% more work.


def model(path, layers):
    net = Net((1, 64, 32, 32))
    for _ in range(layers):
        net.conv(64, 64, gain=1)
        net.add("Relu")
    return net.save(path)


def compare(artifact, baseline):
    start = time.perf_counter()
    try:
        report = bench(artifact, against=baseline)
    except zoo.CheckFailed as error:
        report = error.result
    return report["comparisons"][0] | {
        "seconds": time.perf_counter() - start,
        "ms": report["measurements"][1]["latency"]["median"],
    }


def run(work):
    baseline = model(work / "baseline.onnx", LAYERS)
    for title, artifact, count in (
        ("itself", baseline, scaled(40, 1)),
        ("15% more work", model(work / "slower.onnx", LAYERS * 115 // 100), scaled(20, 1)),
    ):
        found = [compare(artifact, baseline) for _ in range(count)]
        span = {
            key: "{:.3f} to {:.3f}".format(*(end(f[key] for f in found) for end in (min, max)))
            for key in ("ratio", "seconds", "ms")
        }
        yield f"{title}: {sum(f['regression'] for f in found)} alarms in {count}; {span}"
