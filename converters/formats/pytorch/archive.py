"""Making a .pt2 file safe to load. Nothing here imports PyTorch.

`torch.export.load` runs code from a file in many ways. It unpickles the sample inputs, some weights and constants;
loads compiled libraries; evaluates sizes and guards as Python; imports modules that the call signature names; calls any
function that a node names; and pastes names into the source of `forward`. So it never sees the user's file, only a copy
that holds raw tensors and a graph in which every string is of a known, harmless form.
"""

from __future__ import annotations

import ast
import io
import json
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from zoo._core import limits
from zoo._core.errors import ZooError
from zoo._core.libraries import require
from zoo.converters.formats.pytorch import HOW_TO_EXPORT
from zoo.converters.formats.pytorch.allowed import OPERATORS
from zoo.converters.selection import Selection

_GRAPH = "models/model.json"
_PAYLOADS = ("data/weights/model_weights_config.json", "data/constants/model_constants_config.json")
_MARKS = ("archive_format", "archive_version", ".data/version", "byteorder")

_OPERATOR = re.compile(
    r"torch\.ops\.(aten|prims|torchvision|quantized_decomposed)\.(?P<name>\w+)\.\w+"
    r"|torch\.ops\.higher_order\.(cond|while_loop|map_impl|scan|wrap_with_set_grad_enabled|wrap_with_autocast)"
    r"|_operator\.(add|sub|mul|truediv|floordiv|mod|pow|neg|pos|abs|eq|ne|lt|le|gt|ge|and_|or_|getitem)"
    r"|math\.(ceil|floor|trunc)|torch\._?sym_(float|int|ite|max|min|not|sqrt|sum)",
    re.ASCII,
)
_SIZE_FUNCTIONS = re.compile(
    r"Symbol|Integer|Float|Rational|Add|Mul|Pow|PowByNatural|FloatPow|Max|Min|Mod|PythonMod|FloorDiv|CeilDiv|CleanDiv"
    r"|(Int|Float)TrueDiv|(Floor|Ceil|Trunc|Round)ToInt|(Trunc)?ToFloat|Identity|floor|ceiling|And|Or|Not|true|false|oo"
    r"|Equality|Unequality|(Strict)?(Less|Greater)Than"
)
_IDENTIFIER = re.compile(r"\w*", re.ASCII)
_WORDS = re.compile(r"[\w.,+:>@ -]*")
"""Paths of modules, versions, and settings such as einsum's. None can close a quote or a bracket."""
_HOLD_WORDS = re.compile(r"as_strings?|fqn|torch_version|(parameter|buffer|tensor_constant)_name|as_floats?")
_LEAF: dict[str, Any] = {"type": None, "context": None, "children_spec": []}


def screen(path: Path, selection: Selection) -> None:
    with zipfile.ZipFile(path) as archive:
        _clean(path, archive)
    require("torch", "onnxscript")


def safe_copy(path: Path) -> tuple[io.BytesIO, list[str]]:
    """Return an archive for `torch.export.load`, and each output's key or field, or else an empty string."""
    copy = io.BytesIO()
    with zipfile.ZipFile(path) as archive, zipfile.ZipFile(copy, "w") as written:
        members, output_names = _clean(path, archive)
        for name, content in members.items():
            written.writestr(f"model/{name}", content if isinstance(content, bytes) else archive.read(content))
    copy.seek(0)
    return copy, output_names


def guards_in(path: Path) -> list[str]:
    """Return the source of the program's guards, which the safe copy leaves out. It must never be executed."""
    with zipfile.ZipFile(path) as archive:
        stored = {member.filename.partition("/")[2]: member for member in archive.infolist()}
        return [str(code) for code in json.loads(archive.read(stored[_GRAPH])).get("guards_code") or ()]


def _clean(path: Path, archive: zipfile.ZipFile) -> tuple[dict[str, bytes | zipfile.ZipInfo], list[str]]:
    """Return what the copy holds, as new content or as a member that is raw numbers, and the names of the outputs."""
    if sum(member.file_size for member in archive.infolist()) > limits.MODEL_BYTES:
        raise ZooError(f"{path} unpacks to over 2 GiB, the limit for one model.")
    stored = {member.filename.partition("/")[2]: member for member in archive.infolist()}
    if _GRAPH not in stored and any(name.startswith("data/aotinductor/") for name in stored):
        raise ZooError(f"{path} holds compiled code, and no graph. Save the program itself:\n{HOW_TO_EXPORT}")
    if not stored.keys() >= {_GRAPH, *_PAYLOADS}:
        raise ZooError(
            f"{path} is not one exported program of PyTorch 2.9 or later. Earlier ones pickle their weights, which "
            f"can run code when loaded. Export it again, with a newer PyTorch:\n{HOW_TO_EXPORT}"
        )
    members: dict[str, bytes | zipfile.ZipInfo] = {name: stored[name] for name in _MARKS if name in stored}
    try:
        for name in _PAYLOADS:
            listing = json.loads(archive.read(stored[name]))
            members |= {file: stored[file] for file in _tensor_files(listing, name.rpartition("/")[0])}
            members[name] = json.dumps(_checked(listing, "")).encode()
        program, output_names = _checked_program(json.loads(archive.read(stored[_GRAPH])))
        members[_GRAPH] = json.dumps(program).encode()
    except _Unsafe as error:
        raise ZooError(
            f"Refused: loading {path} could run code from the file, through {error}. If you trust it, load it "
            "yourself: zoo.convert(torch.export.load(PATH), TARGETS)"
        ) from None
    return members | {"data/sample_inputs/model.pt": b""}, output_names


class _Unsafe(Exception):
    """With what was found."""


def _tensor_files(listing: dict[str, Any], folder: str) -> Iterator[str]:
    for name, entry in listing["config"].items():
        if entry["use_pickle"] is not False or not re.fullmatch(r"(weight|tensor)_\d+", entry["path_name"]):
            raise _Unsafe(f"the pickled object {name[:80]!r}")
        limits.check_tensor(name, [size.get("as_int") for size in entry["tensor_meta"]["sizes"]])
        yield f"{folder}/{entry['path_name']}"


def _checked(value: Any, key: str) -> Any:
    """Return a part of the JSON without what is not needed, and on the CPU."""
    if key == "metadata":
        return {name: text for name, text in value.items() if name == "nn_module_stack"}
    if key in ("device", "as_device"):
        return {"type": "cpu", "index": None}
    if isinstance(value, list):
        return [_checked(item, key) for item in value]
    if isinstance(value, dict):
        for name in value:
            _check_text(name, "fqn" if key == "config" else "expr_str" if key == "range_constraints" else "name")
        return {name: _checked(item, "" if key == "config" else name) for name, item in value.items()}
    if isinstance(value, str):
        _check_text(value, key)
    return value


def _check_text(text: str, key: str) -> None:
    if key in ("target", "as_operator"):
        call = _OPERATOR.fullmatch(text)
        is_safe, what = call is not None and (call["name"] is None or call["name"] in OPERATORS), "the call of"
    elif key == "expr_str":
        is_safe, what = _is_arithmetic(text), "the size"
    else:
        is_safe, what = bool((_WORDS if _HOLD_WORDS.fullmatch(key) else _IDENTIFIER).fullmatch(text)), "the name"
    if not is_safe:
        raise _Unsafe(f"{what} {text[:80]!r}")


def _is_arithmetic(text: str) -> bool:
    """SymPy evaluates the text, and again any string inside it."""
    try:
        nodes = list(ast.walk(ast.parse(text, mode="eval")))
    except SyntaxError:
        return False
    plain = (ast.Expression, ast.Call, ast.keyword, ast.Load, ast.BinOp, ast.UnaryOp, ast.operator, ast.unaryop)
    for node in nodes:
        if isinstance(node, ast.Name):
            is_safe = bool(_SIZE_FUNCTIONS.fullmatch(node.id) or re.fullmatch(r"[a-z]{1,3}\d+", node.id))
        elif isinstance(node, ast.Constant):
            is_safe = bool(re.fullmatch(r"[a-z]{1,3}\d+|[-+.\de]+|True|False", str(node.value)))
        else:
            is_safe = isinstance(node, plain)
        if not is_safe:
            return False
    return True


def _checked_program(program: dict[str, Any]) -> tuple[Any, list[str]]:
    """Return it with flat tuples in and out, so that no container class is imported, and the names of its outputs."""
    module = program["graph_module"]
    root, *inner = module["module_call_graph"]
    call, fields = root["signature"], module.get("treespec_namedtuple_fields") or {}
    inputs, outputs = (list(_leaf_names(json.loads(call.pop(key))[1], "", fields)) for key in ("in_spec", "out_spec"))
    call["forward_arg_names"] = None
    module["treespec_namedtuple_fields"] = {}
    for entry in inner:
        entry["signature"] = None
    checked = _checked(program | {"guards_code": []}, "")
    call = checked["graph_module"]["module_call_graph"][0]["signature"]  # What zoo writes there needs no check.
    no_keywords = {"type": "builtins.dict", "context": "[]", "children_spec": []}
    call["in_spec"] = json.dumps([1, _tuple_of([_tuple_of([_LEAF] * len(inputs)), no_keywords])])
    call["out_spec"] = json.dumps([1, _tuple_of([_LEAF] * len(outputs))])
    return checked, outputs


def _tuple_of(children: list[dict[str, Any]]) -> dict[str, Any]:
    return {"type": "builtins.tuple", "context": "null", "children_spec": children}


def _leaf_names(tree: dict[str, Any], name: str, fields: dict[str, Any]) -> Iterator[str]:
    if tree["type"] is None:
        yield name
        return
    keys: Any = None
    if tree["type"] == "collections.namedtuple":
        keys = fields.get(tree["context"], {}).get("field_names")
    elif isinstance(tree["context"], str):
        keys = json.loads(tree["context"])
    children = tree["children_spec"]
    has_keys = isinstance(keys, list) and len(keys) == len(children)
    for index, child in enumerate(children):
        yield from _leaf_names(child, str(keys[index]) if has_keys else name, fields)
