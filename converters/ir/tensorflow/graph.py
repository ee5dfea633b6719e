"""A frozen TensorFlow graph that is cheap to edit: weights are NumPy arrays beside the nodes, not bytes in them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from zoo._core.errors import ZooError
from zoo._core.libraries import library
from zoo._core.limits import check_tensor
from zoo._core.records import Array, Shape
from zoo.converters.ir.tensorflow.topology import node_name as node_name
from zoo.converters.refusal import Operator, refuse

tf = library("tensorflow").compat.v1
_registry = library("tensorflow.python.framework.op_def_registry")

# Smaller constants may be shapes, axes or scalars, which shape inference and translators must see.
_SMALLEST_WEIGHT = 16
# A few bytes of settings can make the result of these as large as they like.
_GROWING = frozenset(
    {"BroadcastTo", "Fill", "Pad", "PadV2", "Range", "ResizeBilinear", "ResizeNearestNeighbor", "Tile", "VariableV2"}
)
# What lies in a loop or a branch cannot be an output, and neither can an array's handle.
_NO_CUT_PAST = ("Enter", "Switch", "TensorArrayV3")


def full_name(tensor: str) -> str:
    return tensor if ":" in tensor else f"{tensor}:0"


def static_shape(tensor: Any) -> Shape | None:
    return None if tensor.shape.rank is None else tuple(tensor.shape.as_list())


def session(graph: Any, *, optimize: bool = False, threads: int = 0, gpu: bool = False) -> Any:
    """Without `optimize`, TensorFlow runs the nodes as they stand."""
    config = tf.ConfigProto(device_count={"GPU": int(gpu)}, allow_soft_placement=True)
    if threads:
        config.intra_op_parallelism_threads = config.inter_op_parallelism_threads = threads
        config.use_per_session_threads = True
    if not optimize:
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    return tf.Session(graph=graph, config=config)


def import_graph(graph_def: Any) -> Any:
    for function in graph_def.library.function:
        # With it, TensorFlow may run another function of the library in this one's place, which nothing has checked.
        function.attr.pop("api_implements", None)
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")
    for operation in graph.get_operations():
        if operation.type in _GROWING:
            check_tensor(operation.name, static_shape(operation.outputs[0]) or ())
    return graph


def attribute(value: Any) -> Any:
    if isinstance(value, tf.AttrValue):
        return value
    if isinstance(value, bool):
        return tf.AttrValue(b=value)
    if isinstance(value, int):
        return tf.AttrValue(i=value)
    if isinstance(value, str):
        return tf.AttrValue(s=value.encode())
    if isinstance(value, list):
        return tf.AttrValue(list=tf.AttrValue.ListValue(i=value))
    if isinstance(value, tuple):
        return tf.AttrValue(shape=tf.TensorShape(value).as_proto())
    return tf.AttrValue(type=tf.as_dtype(value).as_datatype_enum)


@dataclass
class Node:
    name: str
    op: str
    inputs: list[str] = field(default_factory=list)
    attrs: dict[str, Any] = field(default_factory=dict)
    value: Array | None = None

    def attr(self, name: str) -> Any:
        """Return an attribute's message, or the operator's default for it."""
        if name in self.attrs:
            return self.attrs[name]
        defaults = (spec.default_value for spec in _registry.get(self.op).attr if spec.name == name)
        return next(defaults, tf.AttrValue())

    @property
    def channels_first(self) -> bool:
        return bool(self.attr("data_format").s.startswith(b"NC"))

    @property
    def is_weight(self) -> bool:
        if self.value is None or self.inputs:
            return False
        return self.value.dtype.kind == "f" and self.value.size >= _SMALLEST_WEIGHT

    @property
    def is_stateful(self) -> bool:
        definition = _registry.get(self.op)
        return definition is None or bool(definition.is_stateful)

    def become(self, op: str, inputs: Sequence[str], **attrs: Any) -> None:
        self.op, self.inputs, self.value = op, list(inputs), None
        self.attrs = {key: attribute(value) for key, value in attrs.items()}

    def become_constant(self, value: Array) -> None:
        self.op, self.inputs, self.attrs, self.value = "Const", [], {}, np.asarray(value)


@dataclass
class Graph:
    nodes: dict[str, Node]
    """Producers come before consumers after `prune`, except in a loop."""
    inputs: list[str]
    outputs: list[str]
    functions: Any = None

    @classmethod
    def from_graph_def(
        cls, graph_def: Any, inputs: Iterable[str], outputs: Iterable[str], weights: Mapping[str, Array] | None = None
    ) -> Graph:
        """`weights` are the values of those constants that do not hold their own."""
        nodes, weights = {}, weights or {}
        for proto in graph_def.node:
            node = nodes[proto.name] = Node(proto.name, proto.op, [name.removesuffix(":0") for name in proto.input])
            if proto.op == "Const":
                check_tensor(proto.name, (dim.size for dim in proto.attr["value"].tensor.tensor_shape.dim))
                node.value = weights[node.name] if node.name in weights else tf.make_ndarray(proto.attr["value"].tensor)
            else:
                # Copies, since a reference would keep the whole GraphDef alive. Private ones go stale.
                node.attrs = {
                    key: tf.AttrValue.FromString(value.SerializeToString())
                    for key, value in proto.attr.items()
                    if not key.startswith("_")
                }
        functions = type(graph_def.library).FromString(graph_def.library.SerializeToString())
        graph = cls(
            nodes, [node_name(name) for name in inputs], [name.removesuffix(":0") for name in outputs], functions
        )
        graph.prune()
        return graph

    def copy(self) -> Graph:
        nodes = {
            name: replace(node, inputs=list(node.inputs), attrs=dict(node.attrs)) for name, node in self.nodes.items()
        }
        return Graph(nodes, list(self.inputs), list(self.outputs), self.functions)

    def __iter__(self) -> Iterator[Node]:
        return iter(list(self.nodes.values()))

    def producer(self, tensor: str) -> Node:
        return self.nodes[node_name(tensor)]

    def constant(self, tensor: str) -> Array | None:
        """One with a control input does not count: that is what makes it part of a branch or a loop."""
        node = self.producer(tensor)
        return None if node.inputs else node.value

    @property
    def has_control_flow(self) -> bool:
        """Of TensorFlow 1's kind, whose branches and loops are nodes like any other."""
        return any(node.op in ("Switch", "Merge") for node in self.nodes.values())

    def consumers(self) -> dict[str, list[Node | None]]:
        """Return each tensor's readers, with None for its use as an output of the graph."""
        readers: dict[str, list[Node | None]] = defaultdict(list)
        for node in self:
            for tensor in node.inputs:
                readers[tensor].append(node)
        for tensor in self.outputs:
            readers[tensor].append(None)
        return readers

    def unused_name(self, wish: str) -> str:
        while wish in self.nodes:
            wish += "_"
        return wish

    def add(self, name: str, op: str, inputs: Sequence[str], **attrs: Any) -> str:
        node = Node(self.unused_name(name), op)
        node.become(op, inputs, **attrs)
        self.nodes[node.name] = node
        return node.name

    def add_constant(self, name: str, value: Any, dtype: Any = None) -> str:
        name = self.unused_name(name)
        self.nodes[name] = Node(name, "Const", value=np.asarray(value, dtype))
        return name

    def redirect(self, replacements: Mapping[str, str]) -> None:
        """Make the readers of each key read its value, following chains."""

        def resolve(tensor: str) -> str:
            while tensor in replacements:
                tensor = replacements[tensor]
            return tensor

        for node in self:
            node.inputs = [resolve(tensor) for tensor in node.inputs]
        self.outputs = [resolve(tensor) for tensor in self.outputs]

    def prune(self) -> None:
        """Drop the nodes that no output needs, and put producers first."""
        ordered: dict[str, Node] = {name: self.nodes[name] for name in self.inputs}
        entered = set(ordered)
        pending = [(node_name(tensor), False) for tensor in reversed(self.outputs)]
        while pending:
            name, ready = pending.pop()
            if ready:
                ordered[name] = self.nodes[name]
            elif name not in entered:
                entered.add(name)
                pending.append((name, True))
                pending.extend((node_name(tensor), False) for tensor in reversed(self.nodes[name].inputs))
        self.nodes = ordered

    def with_names(self, input_names: Sequence[str], output_names: Sequence[str]) -> Graph:
        """Return a copy whose inputs and outputs are nodes with exactly these names."""
        graph = self.copy()
        public = {*input_names, *output_names}
        renames = {name: graph.unused_name(f"{name}/inner") for name in public if name in graph.nodes}
        renames |= dict(zip(self.inputs, input_names, strict=True))

        def rename(tensor: str) -> str:
            return tensor.replace(node_name(tensor), renames.get(node_name(tensor), node_name(tensor)), 1)

        for node in graph:
            node.name, node.inputs = rename(node.name), [rename(tensor) for tensor in node.inputs]
        graph.nodes = {node.name: node for node in graph}
        skeleton = self.skeleton()
        for name, tensor in zip(output_names, self.outputs, strict=True):
            if name not in input_names:
                graph.add(name, "Identity", [rename(tensor)], T=skeleton.get_tensor_by_name(full_name(tensor)).dtype)
        graph.inputs, graph.outputs = list(input_names), list(output_names)
        return graph

    def to_graph_def(self, *, weights: bool = True, into: Any = None) -> Any:
        """Without `weights`, each weight is a placeholder of its shape."""
        graph_def = tf.GraphDef() if into is None else into
        graph_def.versions.producer = tf.GRAPH_DEF_VERSION
        if self.functions is not None and self.functions.function:
            graph_def.library.CopyFrom(self.functions)
        for node in self:
            proto = graph_def.node.add(name=node.name, op=node.op, input=node.inputs)
            for key, value in node.attrs.items():
                proto.attr[key].CopyFrom(value)
            if node.value is None:
                continue
            proto.attr["dtype"].CopyFrom(attribute(node.value.dtype))
            if node.is_weight and not weights:
                proto.op = "Placeholder"
                proto.attr["shape"].CopyFrom(attribute(node.value.shape))
            else:
                proto.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(node.value))
        return graph_def

    def skeleton(self) -> Any:
        """Return the tf.Graph without weights, which knows every tensor's shape and type."""
        return import_graph(self.to_graph_def(weights=False))

    def shapes(self) -> dict[str, Shape | None]:
        operations = self.skeleton().get_operations()
        return {out.name.removesuffix(":0"): static_shape(out) for op in operations for out in op.outputs}

    def weights(self) -> dict[str, Array]:
        return {node.name: node.value for node in self if node.is_weight and node.value is not None}

    def evaluate(self, tensors: Sequence[str], feeds: Mapping[str, Array] | None = None) -> list[Array]:
        values = {full_name(name): value for name, value in {**self.weights(), **(feeds or {})}.items()}
        with session(self.skeleton()) as runner:
            return [np.asarray(value) for value in runner.run([full_name(name) for name in tensors], values)]


def refuse_nodes(graph: Graph, problems: Mapping[str, str], target: str) -> ZooError:
    def original(name: str) -> str:
        """Passes name their nodes after the one that they replace."""
        while name not in graph.nodes and "/" in name:
            name = name.rpartition("/")[0]
        return name

    operators = [
        Operator(node.name, [] if node.op in _NO_CUT_PAST else list(map(node_name, node.inputs)), [node.name])
        for node in graph
    ]
    named = {original(name): reason for name, reason in problems.items()}
    error = refuse(named, operators, graph.inputs, [node_name(name) for name in graph.outputs], target)
    flags = [n.name for n in graph if n.op.startswith("Placeholder") and n.attr("dtype").type == tf.bool]
    if flags and any(reason.startswith("Random") for reason in problems.values()):
        return ZooError(f"{error}\nIf they are dropout, switch training off: --inputs {flags[0]}=false")
    return error
