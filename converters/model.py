"""A model as read, with the two forms that writers take: a TensorFlow graph and an ONNX model.

Each form is made on first use, so a conversion takes the shortest way.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from zoo._records import Card, Signature

if TYPE_CHECKING:
    from onnx import ModelProto

    from zoo.converters.graph import Graph


@dataclass(kw_only=True)
class Model(ABC):
    signature: Signature
    card: Card | None = None
    notes: list[str] = field(default_factory=list)
    """What the user should know about how the source was read."""
    quantized: bool = False
    prepared: dict[str, Any] = field(default_factory=dict)
    """What a writer's check had to make already, by format."""

    @property
    @abstractmethod
    def graph(self) -> Graph:
        """The frozen graph after our passes. Inputs and outputs are in the signature's order."""

    @property
    @abstractmethod
    def onnx(self) -> ModelProto:
        """Inputs and outputs have the signature's names."""

    @cached_property
    def translated(self) -> ModelProto:
        """`graph` in the one dialect of ONNX that our own export speaks."""
        from zoo.converters.onnx import from_tensorflow

        if problems := from_tensorflow.unsupported(self.graph):
            raise self.refusal(problems, "ONNX")
        return from_tensorflow.translate(self.graph, self.signature)

    @abstractmethod
    def refusal(self, problems: Mapping[str, str], target: str) -> Exception:
        """Return the error for nodes of `graph` that cannot be written, in the source's own terms."""


@dataclass(kw_only=True)
class TensorFlowModel(Model):
    source: Graph

    @cached_property
    def graph(self) -> Graph:
        from zoo.converters.passes import optimize

        return optimize(self.source)

    @property
    def onnx(self) -> ModelProto:
        return self.translated

    def refusal(self, problems: Mapping[str, str], target: str) -> Exception:
        from zoo.converters.graph import refuse_nodes

        return refuse_nodes(self.source, problems, target)


@dataclass(kw_only=True)
class OnnxModel(Model):
    source: ModelProto

    @cached_property
    def lowered(self) -> tuple[Graph, dict[str, str]]:
        from zoo.converters.lowering import lower

        return lower(self.source, self.signature)

    @cached_property
    def graph(self) -> Graph:
        from zoo.converters.passes import optimize

        return optimize(self.lowered[0])

    @property
    def onnx(self) -> ModelProto:
        return self.source

    def refusal(self, problems: Mapping[str, str], target: str) -> Exception:
        from zoo.converters.onnx.editing import refuse_nodes

        origins = self.lowered[1]
        named = {origins.get(name.partition("/")[0], name): reason for name, reason in problems.items()}
        return refuse_nodes(self.source, named, target)
