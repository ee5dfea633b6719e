"""Changes made to an ONNX model for one runtime, as it is loaded there."""

from __future__ import annotations

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from zoo.converters.ir.geometry import Window, onnx_order, split_padding
from zoo.converters.ir.onnx.editing import FIRST_OPSET_WITH_ONE_SOFTMAX_AXIS, attributes_of, opset_of


def _types(model: onnx.ModelProto) -> dict[str, onnx.TypeProto.Tensor]:
    graph = onnx.shape_inference.infer_shapes(model).graph
    return {value.name: value.type.tensor_type for value in (*graph.input, *graph.value_info, *graph.output)}


def _replace_nodes(graph: onnx.GraphProto, nodes: list[onnx.NodeProto]) -> None:
    copies = onnx.GraphProto(node=nodes)
    del graph.node[:]
    graph.node.extend(copies.node)


def expand_lrn(model: onnx.ModelProto) -> None:
    """LRN(x) = x * conv(x * x, band) ^ -beta, with a 1x1 kernel that sums neighbouring channels. WebGPU has no LRN."""
    types, nodes = _types(model), []
    for node in model.graph.node:
        source = types.get(node.input[0]) if node.op_type == "LRN" else None
        if source is None or len(source.shape.dim) != 4 or not source.shape.dim[1].dim_value:
            nodes.append(node)
            continue
        settings = {"alpha": 1e-4, "beta": 0.75, "bias": 1.0} | attributes_of(node)
        size, channels = int(settings["size"]), np.arange(source.shape.dim[1].dim_value)
        distance = channels[None] - channels[:, None]
        band = ((distance >= -((size - 1) // 2)) & (distance <= size // 2)) * settings["alpha"] / size
        constants = {
            "band": band[:, :, None, None],
            "bias": np.full(len(channels), settings["bias"]),
            "power": np.array(-settings["beta"]),
        }
        x, y, dtype = node.input[0], node.output[0], helper.tensor_dtype_to_np_dtype(source.elem_type)
        model.graph.initializer.extend(
            numpy_helper.from_array(v.astype(dtype), f"{y}/{k}") for k, v in constants.items()
        )
        for op, inputs, output in (
            ("Mul", [x, x], f"{y}/squares"),
            ("Conv", [f"{y}/squares", f"{y}/band", f"{y}/bias"], f"{y}/sums"),
            ("Pow", [f"{y}/sums", f"{y}/power"], f"{y}/factors"),
            ("Mul", [x, f"{y}/factors"], y),
        ):
            nodes.append(helper.make_node(op, inputs, [output], f"{output}/node"))
    _replace_nodes(model.graph, nodes)
    model.ir_version = max(model.ir_version, 4)


def spell_out_deconvolution_pads(model: onnx.ModelProto) -> None:
    """OpenVINO ignores `auto_pad` in a ConvTranspose."""
    kernels = {tensor.name: tensor.dims[2:] for tensor in model.graph.initializer}
    for node in model.graph.node:
        settings = attributes_of(node) if node.op_type == "ConvTranspose" else {}
        kernel = settings.get("kernel_shape") or (settings and kernels.get(node.input[1]))
        if not kernel or "output_shape" in settings or not settings.get("auto_pad", "").startswith("SAME"):
            continue
        window = Window.of(settings, kernel)
        totals = np.subtract(window.reach, window.strides) + settings.get("output_padding", 0)
        lower = settings.pop("auto_pad") == "SAME_LOWER"
        settings["pads"] = onnx_order([split_padding(max(total, 0), lower) for total in totals.tolist()])
        del node.attribute[:]
        node.attribute.extend(helper.make_attribute(name, value) for name, value in settings.items())


def old_softmaxes(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    """Before opset 13, a softmax is over its axis and all that follow. Return those for which that matters."""
    if opset_of(model) >= FIRST_OPSET_WITH_ONE_SOFTMAX_AXIS:
        return []
    found = [node for node in model.graph.node if node.op_type in ("Softmax", "LogSoftmax")]
    ranks = {name: len(kind.shape.dim) for name, kind in _types(model).items()} if found else {}
    last_axes = [max(ranks.get(name, 0) for name in (node.input[0], node.output[0])) - 1 for node in found]
    pairs = zip(found, last_axes, strict=True)
    return [node for node, last in pairs if attributes_of(node).get("axis", 1) not in (-1, last)]


def flatten_old_softmaxes(model: onnx.ModelProto, old: list[onnx.NodeProto]) -> None:
    """OpenVINO before 2026.5 takes such a softmax over its axis alone."""
    nodes = []
    for node in model.graph.node:
        if node not in old:
            nodes.append(node)
            continue
        x, y = node.input[0], node.output[0]
        nodes += [
            helper.make_node("Flatten", [x], [f"{y}/rows"], axis=attributes_of(node).get("axis", 1)),
            helper.make_node(node.op_type, [f"{y}/rows"], [f"{y}/flat"], axis=1),
            helper.make_node("Shape", [x], [f"{y}/shape"]),
            helper.make_node("Reshape", [f"{y}/flat", f"{y}/shape"], [y], node.name),
        ]
    _replace_nodes(model.graph, nodes)


def round_like_half(model: onnx.ModelProto) -> None:
    """Compute in fp32 and round each fp16 result. A CPU without fp16 kernels skips that rounding, and its overflow."""
    _round_like_half(model.graph, onnx.shape_inference.infer_shapes(model).graph)


def _round_like_half(graph: onnx.GraphProto, typed: onnx.GraphProto) -> None:
    """`typed` is the same graph with the types of its tensors."""
    declared = (*typed.input, *typed.value_info, *typed.output)
    half = {value.name for value in declared if value.type.tensor_type.elem_type == TensorProto.FLOAT16}
    nodes = []
    constants = [*graph.initializer, *(attribute.t for node in graph.node for attribute in node.attribute)]
    for tensor in constants:
        if tensor.data_type == TensorProto.FLOAT16:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float32), tensor.name))
    for value in (*graph.input, *graph.output):
        if value.name in half:
            value.type.tensor_type.elem_type = TensorProto.FLOAT
    del graph.value_info[:]
    for node, twin in zip(graph.node, typed.node, strict=True):
        nodes.append(node)
        for attribute, typed_attribute in zip(node.attribute, twin.attribute, strict=True):
            if attribute.HasField("g"):
                _round_like_half(attribute.g, typed_attribute.g)
            if node.op_type == "Cast" and attribute.name == "to" and attribute.i == TensorProto.FLOAT16:
                attribute.i = TensorProto.FLOAT
        for index, name in enumerate(node.output):
            if name in half:
                node.output[index] = f"{name}/exact"
                nodes.append(helper.make_node("Cast", [f"{name}/exact"], [f"{name}/half"], to=TensorProto.FLOAT16))
                nodes.append(helper.make_node("Cast", [f"{name}/half"], [name], to=TensorProto.FLOAT))
    _replace_nodes(graph, nodes)
