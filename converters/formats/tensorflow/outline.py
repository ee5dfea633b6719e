"""The fields of TensorFlow's messages that describe a graph, for reading them without importing TensorFlow."""

from __future__ import annotations

import functools
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {
    "string": _Field.TYPE_STRING,
    "bytes": _Field.TYPE_BYTES,
    "int": _Field.TYPE_INT64,
    "bool": _Field.TYPE_BOOL,
}
# From tensorflow/core/framework and tensorflow/core/protobuf. A map's keys are strings.
_MESSAGES = {
    "SavedModel": {"meta_graphs": (2, "repeated MetaGraphDef")},
    "MetaGraphDef": {
        "meta_info_def": (1, "MetaInfoDef"),
        "graph_def": (2, "GraphDef"),
        "saver_def": (3, "SaverDef"),
        "signature_def": (5, "map SignatureDef"),
    },
    "MetaInfoDef": {"tags": (4, "repeated string")},
    "SaverDef": {"restore_op_name": (3, "string")},
    "SignatureDef": {"inputs": (1, "map Named"), "outputs": (2, "map Named")},
    "Named": {"name": (1, "string")},
    "GraphDef": {"node": (1, "repeated NodeDef"), "library": (2, "Library"), "versions": (4, "Versions")},
    "Versions": {"producer": (1, "int")},
    "Library": {"function": (1, "repeated FunctionDef")},
    "FunctionDef": {"signature": (1, "Named"), "node_def": (3, "repeated NodeDef")},
    "NodeDef": {"name": (1, "string"), "op": (2, "string"), "input": (3, "repeated string"), "attr": (5, "map Value")},
    "Value": {
        "list": (1, "List"),
        "s": (2, "bytes"),
        "shape": (7, "Shape"),
        "tensor": (8, "Tensor"),
        "func": (10, "Callee"),
    },
    "List": {"func": (9, "repeated Callee")},
    "Callee": {"name": (1, "string"), "attr": (2, "map Value")},
    "Tensor": {"tensor_shape": (2, "Shape")},
    "Shape": {"dim": (2, "repeated Dim"), "unknown_rank": (3, "bool")},
    "Dim": {"size": (1, "int")},
}


def parse(message: str, content: bytes) -> Any:
    """Return a GraphDef or a SavedModel, with the same attributes as TensorFlow's own."""
    return message_factory.GetMessageClass(_pool().FindMessageTypeByName(message)).FromString(content)


@functools.cache
def _pool() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="outline.proto", syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field, (number, kind) in fields.items():
            _add_field(message, field, number, kind)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


def _add_field(message: Any, name: str, number: int, declaration: str) -> None:
    container, _, kind = declaration.rpartition(" ")
    if container == "map":  # Protobuf's own spelling of one: repeated entries of a key and a value.
        entry = message.nested_type.add(name=f"{name.title().replace('_', '')}Entry", options={"map_entry": True})
        _add_field(entry, "key", 1, "string")
        _add_field(entry, "value", 2, kind)
        kind = entry.name
    field = message.field.add(name=name, number=number, type=_SCALARS.get(kind, _Field.TYPE_MESSAGE))
    field.label = _Field.LABEL_REPEATED if container else _Field.LABEL_OPTIONAL
    if kind not in _SCALARS:
        field.type_name = kind
