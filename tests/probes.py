"""The tiny models that `zoo doctor` runs. `python -m tests.probes` writes them anew, with each format's own library."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tests import support
from zoo._core.libraries import library

FOLDER = support.ROOT / "zoo" / "_inference" / "probes"
SHAPE = (1, 1, 4, 4)


def as_onnx():
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, SHAPE) for name in "xy")
    kernel = numpy_helper.from_array(np.full((1, 1, 1, 1), 2, np.float32), "w")
    graph = helper.make_graph([helper.make_node("Conv", ["x", "w"], ["y"])], "doubling", [x], [y], [kernel])
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)]).SerializeToString()


def as_pb_and_tflite():
    tf = support.tensorflow()
    with tf.Graph().as_default() as graph, tf.Session() as session:
        x = tf.placeholder(tf.float32, SHAPE, "x")
        y = tf.nn.conv2d(x, 2 * np.eye(4, dtype=np.float32)[None, None], 1, "VALID", name="y")
        return graph.as_graph_def().SerializeToString(), tf.lite.TFLiteConverter.from_session(
            session, [x], [y]
        ).convert()


def as_mlmodel():
    models = library("coremltools").models
    ends = ([(name, models.datatypes.Array(*SHAPE))] for name in "xy")
    builder = models.neural_network.NeuralNetworkBuilder(
        *ends, disable_rank5_shape_mapping=True, use_float_arraytype=True
    )
    kernel = np.full((1, 1, 1, 1), 2.0)
    builder.add_convolution("y", 1, 1, 1, 1, 1, 1, "valid", 1, kernel, None, False, input_name="x", output_name="y")
    return builder.spec.SerializeToString()


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    contents = (as_onnx(), *as_pb_and_tflite(), as_mlmodel())
    for suffix, content in zip(("onnx", "pb", "tflite", "mlmodel"), contents, strict=True):
        (FOLDER / f"doubling.{suffix}").write_bytes(content)
