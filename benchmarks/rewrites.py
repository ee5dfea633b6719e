"""Exact rewrites that remove work, and are not among the passes: each model with and without one, interleaved."""

import time

import numpy as np

import zoo
from benchmarks.common import ROUNDS, spread
from zoo._core.libraries import library
from zoo._inference.runner import Settings
from zoo._inference.runtimes.onnxruntime import OnnxRunner
from zoo._models.instance import instantiate
from zoo._models.spec import ModelSpec
from zoo.architectures.options import Options
from zoo.converters.ir.tensorflow.graph import import_graph, session, tf
from zoo.converters.ir.tensorflow_to_onnx import translate


def is_pointwise(graph, node):
    kernel = graph.constant(node.inputs[1]) if node and node.op == "Conv2D" and not node.channels_first else None
    if node is None or kernel is None or node.attr("padding").s == b"EXPLICIT":
        return False
    return kernel.shape[:2] == (1, 1) and set(node.attr("strides").list.i) == {1}


def exchange_pools(graph):
    """conv1x1(average(x)) + b = average(conv1x1(x) + b), which pools fewer channels where the layer narrows them."""
    consumers = graph.consumers()
    for pool in graph:
        # Only where the map keeps its size: otherwise the layer would do more work than it does now.
        keeps_size = (
            pool.op == "AvgPool" and pool.attr("padding").s == b"SAME" and {*pool.attr("strides").list.i} == {1}
        )
        conv = consumers[pool.name][0] if keeps_size and len(consumers[pool.name]) == 1 else None
        if conv is None or pool.channels_first or not is_pointwise(graph, conv):
            continue
        kernel = graph.constant(conv.inputs[1])
        if kernel is None or kernel.shape[3] >= kernel.shape[2]:
            continue
        result, last = graph.add(f"{conv.name}/unpooled", conv.op, [pool.inputs[0], conv.inputs[1]], **conv.attrs), conv
        if len(readers := consumers[conv.name]) == 1 and (bias := readers[0]) and bias.op == "BiasAdd":
            result, last = graph.add(f"{bias.name}/unpooled", bias.op, [result, bias.inputs[1]], **bias.attrs), bias
        last.become(pool.op, [result], **pool.attrs)


def pointwise_layer(graph, tensor):
    """Return (source, kernel, bias) if the tensor is a 1x1 convolution with a bias."""
    node = graph.producer(tensor)
    if node.op == "BiasAdd" and is_pointwise(graph, conv := graph.producer(node.inputs[0])):
        return conv.inputs[0], graph.constant(conv.inputs[1]), graph.constant(node.inputs[1])
    return None


def add_layer(graph, name, source, kernel, bias):
    attributes = {"T": tf.float32, "strides": [1] * 4, "padding": "SAME"}
    conv = graph.add(f"{name}/conv", "Conv2D", [source, graph.add_constant(f"{name}/kernel", kernel)], **attributes)
    return graph.add(f"{name}/biased", "BiasAdd", [conv, graph.add_constant(f"{name}/bias", bias)], T=tf.float32)


def merge_siblings(graph):
    """1x1 convolutions of one map, each with a ReLU, become one convolution, one ReLU and a split."""
    siblings = {}
    for node in graph:
        if node.op == "Relu" and (layer := pointwise_layer(graph, node.inputs[0])):
            siblings.setdefault(layer[0], []).append((node.name, *layer[1:]))
    replacements = {}
    for source, group in siblings.items():
        if len(group) > 1:
            names, kernels, biases = zip(*group, strict=True)
            merged = add_layer(graph, source, source, np.concatenate(kernels, 3), np.concatenate(biases))
            inputs = [graph.add(f"{source}/relu", "Relu", [merged], T=tf.float32)]
            inputs += [graph.add_constant(f"{source}/split", x, np.int32) for x in (list(map(len, biases)), 3)]
            split = graph.add(f"{source}/parts", "SplitV", inputs, T=tf.float32, Tlen=tf.int32, num_split=len(group))
            replacements |= {name: f"{split}:{n}" if n else split for n, name in enumerate(names)}
    graph.redirect(replacements)


def compose_linear(graph):
    """(x + A f) + B (C f) = x + (A + B C) f: how a hourglass feeds its heatmaps back."""
    for node in graph:
        inner = graph.producer(node.inputs[0]) if node.op == "AddV2" else None
        if inner and inner.op == "AddV2":
            a, b = (pointwise_layer(graph, add.inputs[1]) for add in (inner, node))
            if a and b and (c := pointwise_layer(graph, b[0])) and c[0] == a[0]:
                kernel, bias = a[1] + c[1] @ b[1], a[2] + b[2] + c[2] @ b[1][0, 0]
                node.inputs = [inner.inputs[0], add_layer(graph, node.name, a[0], kernel, bias)]


def calls(graph, signature, x):
    proto = translate(graph, signature).SerializeToString()
    openvino = library("openvino").Core()
    compiled = openvino.compile_model(openvino.read_model(proto, b""), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    opened = session(import_graph(graph.to_graph_def()), optimize=True)
    run = opened.make_callable([f"{name}:0" for name in graph.outputs], [f"{graph.inputs[0]}:0"])
    return {
        "ONNX Runtime": OnnxRunner(proto, Settings()).bind([x]),
        "OpenVINO": lambda: compiled([x]),
        "TensorFlow": lambda: run(x),
    }


def ratio(first, second):
    times = np.zeros((2 + 10 * ROUNDS, 2))
    for turn in range(len(times)):
        for side in (0, 1)[:: -1 if turn % 2 else 1]:
            start = time.perf_counter()
            (first, second)[side]()
            times[turn, side] = time.perf_counter() - start
    return spread(np.median((times[2:, 0] / times[2:, 1]).reshape(ROUNDS, -1), axis=1))


def run(_work):
    trials = [(exchange_pools, "inception_v2", {}), (exchange_pools, "inception_v3", {})]
    trials += [(merge_siblings, "googlenet", {}), (compose_linear, "hourglass", {"stacks": 2})]
    for rewrite, name, options in trials:
        model = instantiate(ModelSpec(zoo.info(name), Options(**options))).model
        plain, changed = model.graph, model.graph.copy()
        rewrite(changed)
        changed.prune()
        x = np.random.default_rng(0).standard_normal((1, *model.signature.inputs[0].shape[1:]), np.float32)
        ours, theirs = (calls(graph, model.signature, x) for graph in (changed, plain))
        np.testing.assert_allclose(ours["TensorFlow"]()[0], theirs["TensorFlow"]()[0], atol=1e-4)
        yield f"{rewrite.__name__} on {name}: " + ", ".join(f"{key} {ratio(ours[key], theirs[key])}" for key in ours)
