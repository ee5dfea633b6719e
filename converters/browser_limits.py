"""What keeps a model off WebNN or WebGPU in a browser, for the versions that `zoo web` uses."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from zoo._core.errors import abridge

LITERT_DTYPES = ("float32", "int32", "uint8")
"""Of the inputs and outputs that LiteRT.js takes."""
_FIX_SIZES = "`zoo convert --inputs NAME:SHAPE` fixes them."
_MESSAGES = {
    "webnn_free_sizes": "WebNN takes no node that has a free size, so in silence all runs on WASM. Give the session "
    "freeDimensionOverrides for {}, as `zoo web` does.",
    "webnn_unnamed_sizes": "WebNN takes no node that has a free size, and those of {} have no name to override. "
    + _FIX_SIZES,
    "webnn_resize": "WebNN resizes only with half_pixel coordinates. In silence it computes a wrong Resize for {}. "
    "Use WebGPU or WASM, or export the model with half-pixel centres.",
    "webnn_operators": "WebNN lacks {}, so these nodes fall back to WASM.",
    "webgpu_operators": "In a browser WebGPU lacks {}, so these nodes fall back to WASM.",
    "webgpu_half": "In a browser WebGPU computes {} only on an adapter with shader-f16.",
    "litert_types": "LiteRT.js takes and gives only float32, int32 and uint8, so {} keeps it off WASM, WebGPU and "
    "WebNN. Convert it with --targets onnx.",
    "litert_free_sizes": "LiteRT.js refuses the free sizes of {} on WASM, WebGPU and WebNN, unless a page sets them in "
    "the file, as `zoo web` does. " + _FIX_SIZES,
    "litert_operators": "In LiteRT.js, neither WebGPU nor WebNN has {}. Such a node runs on WASM, or not at all.",
}


def browser_warnings(limits: Iterable[tuple[str, str, str | None]]) -> list[dict[str, Any]]:
    """Each limit is its kind, what meets it, and the node where that is one. Return a warning for each kind."""
    limits, warnings = list(limits), []
    for kind, message in _MESSAGES.items():
        if causes := list(dict.fromkeys(cause for each, cause, _ in limits if each == kind)):
            nodes = [node for each, _, node in limits if each == kind and node is not None]
            warnings.append({"kind": kind, "nodes": nodes, "message": message.format(abridge(causes))})
    return warnings
