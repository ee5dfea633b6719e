"""Faults planted in a network, which is then written in each format: python -m tests.counts.faults"""

import tempfile
from pathlib import Path

import numpy as np

import zoo
from tests import support
from zoo._core.libraries import silenced

# The layer in which each fault lies. Swapped outputs lie in none.
FAULTS = {
    "padding side": "stem",
    "epsilon": "norm",
    "relu for relu6": "norm",
    "lost bias": "biased",
    "swapped channels": "swap",
    "pool counting": "pool",
    "resize mode": "resize",
    "one wrong kernel": "block7",
    "one kernel 1% off": "block4",
    "flatten order": "flatten",
    "swapped outputs": None,
}
TARGETS = [target for target in support.TARGETS if target != "savedmodel"]


def network(fault):
    def define(tf, w):
        x = tf.placeholder(tf.float32, [None, 16, 20, 3], "x")
        with tf.name_scope("stem"):
            x = tf.pad(x, [(0, 0), (1, 0), (1, 0), (0, 0)]) if fault == "padding side" else x
            x = tf.nn.relu(tf.nn.conv2d(x, w(3, 3, 3, 8), 2, "VALID" if fault == "padding side" else "SAME"))
        with tf.name_scope("norm"):
            x = tf.nn.conv2d(x, w(3, 3, 8, 8), 1, "SAME")
            epsilon = 1e-5 if fault == "epsilon" else 1e-3
            x = tf.nn.fused_batch_norm(x, w(8) + 4, w(8), w(8) / 9, w(8) ** 2 / 9 + 0.2, epsilon, is_training=False)[0]
            x = tf.nn.relu(x) if fault == "relu for relu6" else tf.nn.relu6(x)
        with tf.name_scope("biased"):
            x, bias = tf.nn.conv2d(x, w(1, 1, 8, 8), 1, "SAME"), w(8)
            x = tf.nn.relu(x if fault == "lost bias" else tf.nn.bias_add(x, bias))
        with tf.name_scope("swap"):
            kernel = w(3, 3, 8, 8)
            x = tf.nn.relu(tf.nn.conv2d(x, kernel[..., ::-1] if fault == "swapped channels" else kernel, 1, "SAME"))
        with tf.name_scope("pool"):
            counted = fault == "pool counting"
            x = tf.pad(x, [(0, 0), (0, 1), (0, 1), (0, 0)]) if counted else x
            x = tf.nn.avg_pool(x, 3, 2, "VALID" if counted else "SAME")
        with tf.name_scope("resize"):
            x = tf.image.resize_bilinear(x, [8, 10], align_corners=fault == "resize mode")
        for block in range(9):
            with tf.name_scope(f"block{block}"):
                kernel = w(3, 3, 8, 8) * (1.01 if (fault, block) == ("one kernel 1% off", 4) else 1)
                if (fault, block) == ("one wrong kernel", 7):
                    kernel[:, :, 3, 5] = kernel[::-1, :, 3, 5].copy()
                x = x + 0.5 * tf.nn.bias_add(tf.nn.conv2d(tf.nn.relu(x), kernel, 1, "SAME"), w(8))
        with tf.name_scope("flatten"):
            x = tf.reshape(tf.transpose(x, [0, 3, 1, 2]) if fault == "flatten order" else x, [-1, 640])
        for name in ("first", "second")[:: -1 if fault == "swapped outputs" else 1]:
            tf.identity(x @ w(640, 5), name)

    return define


def outcomes(fault, folder):
    """Return (caught, located) for each format."""
    reference = support.frozen(folder / "reference.pb", network(None))
    faulty = support.convert(support.frozen(folder / "faulty.pb", network(fault)), TARGETS, parity=False)
    try:
        report = zoo.verify(reference, *faulty.artifacts.values())
    except zoo.CheckFailed as error:
        report = error.result

    def is_located(result):
        if FAULTS.get(fault) is None:
            return "swapped" in (result["message"] or "")
        return (result["divergence"] or {"tensor": ""})["tensor"].startswith(f"{FAULTS[fault]}/")

    return {result["target"]: (result["status"] != "pass", is_located(result)) for result in report["results"]}


def main(names):
    rows = []
    for name in names:
        with tempfile.TemporaryDirectory() as work, silenced():
            found = outcomes(name, Path(work))
        rows += found.values()
        print(name, {target: row for target, row in found.items() if not all(row)} or "caught and located")
    print("{} planted, {} caught, {} located".format(len(rows), *np.sum(rows, axis=0)))


if __name__ == "__main__":
    main(FAULTS)
