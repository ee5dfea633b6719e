"""Programs that PyTorch has exported: their modules' names, their mode, their batch, and cuts."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Sequence
from typing import Any

from zoo._core.errors import ZooError, abridge, unknown
from zoo._core.limits import INPUT_VALUES, check_tensor
from zoo._core.records import TensorSpec
from zoo.converters.formats.pytorch import HOW_TO_EXPORT
from zoo.converters.formats.pytorch.declared_sizes import guards_to_keep
from zoo.converters.formats.pytorch.runnable import (
    WRAPPED,
    Flat,
    Runnable,
    distinct_names,
    dtype_name,
    named_tensors,
    pytree,
    reshape_inputs,
    seeded_tensor,
    torch,
    with_free_batch,
)
from zoo.converters.selection import Selection

_RESHAPES = ("view", "reshape", "_unsafe_view")
_TOLERANCE = 1e-3


def module_path(path: str) -> str:
    return ".".join(part for part in path.split(".") if part != WRAPPED)


def module_paths(node: Any) -> list[str]:
    """Of the modules that a node lies in, outermost first."""
    paths = (module_path(path) for path, _ in node.meta.get("nn_module_stack", {}).values())
    return [path for path in paths if path and not path.startswith("_empty_nn_module_stack")]


def _operator(node: Any) -> str:
    return str(getattr(node.target, "__name__", "")).partition(".")[0]


def output_names(program: Any) -> list[str]:
    """Return the key or field of each value that it returns, or else an empty string."""
    structure = program.call_spec.out_spec
    returned = pytree.tree_unflatten([torch.empty(0)] * structure.num_leaves, structure)
    return [name for name, _ in named_tensors(returned)]


def from_program(
    program: Any, output_names: Sequence[str], selection: Selection, guards: Sequence[str] = ()
) -> Runnable:
    """`output_names` has an entry for each value that the program returns, also for those that are no tensors.

    `guards` are those that were taken out of its file.
    """
    refuse_training_mode(program)
    graph, arguments, inputs = program.module(), [], []
    nodes = {node.name: node for node in program.graph.nodes}
    for spec in (spec for spec in program.graph_signature.input_specs if spec.kind.name == "USER_INPUT"):
        value = nodes[spec.arg.name].meta.get("val")
        if not torch.is_tensor(value):
            arguments.append(getattr(spec.arg, "value", None))
            continue
        shape = tuple(size if isinstance(size, int) else None for size in value.shape)
        seen = tuple(size if isinstance(size, int) else size.node.hint for size in value.shape)
        check_tensor(spec.arg.name, seen, INPUT_VALUES)
        inputs.append(TensorSpec(name=spec.arg.name, shape=shape, dtype=dtype_name(value)))
        arguments.append(seeded_tensor(seen, dtype_name(value)))
    if not inputs:
        raise ZooError("The program takes no tensor.")
    results = [spec.arg for spec in program.graph_signature.output_specs if spec.kind.name == "USER_OUTPUT"]
    kept = [name for name, arg in zip(output_names, results, strict=True) if type(arg).__name__ == "TensorArgument"]
    call = pytree.tree_unflatten(arguments, program.call_spec.in_spec)
    runnable = Runnable(
        Flat(graph, *call),
        tuple(filter(torch.is_tensor, arguments)),
        tuple(inputs),
        distinct_names(kept, "output", [spec.name for spec in inputs]),
        guards=guards_to_keep(program, guards or program._guards_code, [spec.name for spec in inputs]),
    )
    reshape_inputs(runnable, selection)
    for asked, declared in zip(runnable.inputs, inputs, strict=True):
        if any(size not in (None, new) for size, new in zip(declared.shape[1:], asked.shape[1:], strict=True)):
            raise ZooError(f"The program fixes its input: {declared}. Export it again for another size.")
    runnable.check_sizes(runnable.example)
    runnable.inputs = with_free_batch(runnable.inputs, selection)
    if inputs[0].shape[:1] == (None,) == runnable.inputs[0].shape[:1]:
        small = [[x.shape for x in runnable.example_batch(count)] for count in (1, 2)]
        if broken := next((g for g in runnable.guards or () if not all(map(g.holds, small))), None):
            runnable.fix_batch(f"the program takes only those with {broken}")
        return runnable
    if (batch := inputs[0].shape[:1]) != (None,) and runnable.inputs[0].shape[:1] != batch:
        return _with_any_batch(runnable, graph, call, tuple(inputs))
    return runnable


def refuse_training_mode(program: Any) -> None:
    """Without running statistics a batch norm uses the batch's own, also in evaluation mode."""
    found = []
    for node in program.graph.nodes:
        if schema := getattr(node.target, "_schema", None):
            given = dict(zip((argument.name for argument in schema.arguments), node.args, strict=False)) | node.kwargs
            drops = given.get("train") and given.get("p", given.get("dropout"))
            if drops or (given.get("training") and given.get("running_mean") is not None):
                found.append([node.name, *module_paths(node)][-1])
    if found:
        raise ZooError(
            f"The model is in training mode, in which {abridge(found, 3)} would depend on chance or on the rest of the "
            f"batch. Export it in evaluation mode, and give each dropout `training=self.training`:\n{HOW_TO_EXPORT}"
        )


def _with_any_batch(runnable: Runnable, graph: Any, call: Any, declared: tuple[TensorSpec, ...]) -> Runnable:
    """A program that was exported for one batch size has that number in its reshapes.

    They are rewritten in a copy. It is used only if a batch gives what the original gives for each row alone.
    """
    batch = declared[0].shape[0] or 1
    freed = dataclasses.replace(runnable, exportable=Flat(_without_batch_size(graph, batch), *call), fixed_batch=batch)
    batched = dataclasses.replace(freed, inputs=with_free_batch(declared, Selection()))
    trial = [seeded_tensor(spec.shape, spec.dtype, batch + 2) for spec in batched.inputs]
    try:
        with torch.no_grad():
            ours = freed.exportable(*(x.clone() for x in trial))
        pairs = zip(ours, batched.run(trial), strict=True)
        if all(a.shape == b.shape and (a.double() - b).abs().max() <= _TOLERANCE * b.abs().max() for a, b in pairs):
            return freed
    except (RuntimeError, IndexError, ValueError):
        pass
    note = (
        f"The batch stays {batch}, which is built into the program. To free it, export a batch of 2 with "
        "dynamic_shapes=({0: torch.export.Dim.AUTO},)."
    )
    example = tuple(seeded_tensor(spec.shape, spec.dtype) for spec in declared)
    return dataclasses.replace(runnable, inputs=declared, example=example, notes=[note])


def _copy_of(graph: Any) -> Any:
    """With the same weights, and without the checks of its inputs' sizes."""
    result = torch.fx.GraphModule(graph, copy.deepcopy(graph.graph))
    for node in result.graph.find_nodes(op="call_module"):
        if node.target == "_guards_fn":
            result.graph.erase_node(node)
    return result


def unchecked(graph: Any) -> Any:
    """Return a copy that runs as its ONNX form does: without assertions, and whatever a tensor's strides."""
    result = _copy_of(graph)
    for node in list(result.graph.nodes):
        if _operator(node) == "_assert_scalar":
            result.graph.erase_node(node)
        elif node.target is torch.ops.aten.view.default:
            node.target = torch.ops.aten.reshape.default
    result.recompile()
    return result


def _without_batch_size(graph: Any, batch: int) -> Any:
    result = _copy_of(graph)
    placeholders = result.graph.find_nodes(op="placeholder")
    first = next(node for node in placeholders if torch.is_tensor(node.meta.get("val")))
    with result.graph.inserting_after(placeholders[-1]):
        count = result.graph.call_function(torch.ops.aten.sym_size.int, (first, 0))
    computed = set(placeholders)
    for node in result.graph.nodes:
        if not computed.isdisjoint(node.all_input_nodes):
            computed.add(node)
        shape = list(getattr(node.meta.get("val"), "shape", ()))
        if not shape or not all(isinstance(size, int) for size in shape):
            continue
        if _operator(node) in _RESHAPES and node in computed and isinstance(node.args[1], list | tuple):
            node.update_arg(1, [-1, *shape[1:]])
        elif _operator(node) == "expand" and node.args[1][0] == batch:  # As of a class token.
            node.update_arg(1, [count, *node.args[1][1:]])
            computed.add(node)
    result.recompile()
    return result


def cut(runnable: Runnable, program: Any, outputs: Sequence[str]) -> Runnable:
    """Apply --outputs: each is one of the model's own, or the path of a module, which stands for its last result."""
    graph = _copy_of(program.module())
    end = graph.graph.output_node()
    ends: dict[str, Any] = {}
    for node in graph.graph.nodes:
        if node.op == "call_function" and torch.is_tensor(node.meta.get("val")):
            ends |= dict.fromkeys(module_paths(node), node)
    ends |= dict(zip(runnable.output_names, end.args[0], strict=True))
    for name in outputs:
        if name not in ends:
            raise unknown("module", name, ends)
    flat = torch.fx.Graph()
    copies: dict[Any, Any] = {}
    last = max(ends[name] for name in outputs)
    for node in graph.graph.nodes:
        if node.op != "output" and (node <= last or node.op == "placeholder"):
            copies[node] = flat.node_copy(node, copies.__getitem__)
        if node in (ends[name] for name in outputs):  # A later operator may write to it in place.
            copies[node.name] = flat.call_function(torch.ops.aten.clone.default, (copies[node],))
    flat.output(tuple(copies[ends[name].name] for name in outputs))
    reference = Flat(torch.fx.GraphModule(graph, flat), runnable.example, {})
    return Runnable(
        reference, runnable.example, runnable.inputs, list(outputs), notes=runnable.notes, guards=runnable.guards or ()
    )
