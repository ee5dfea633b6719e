"""JSON with arrays in it, as bytes: the JSON's length, the JSON, then the arrays. tensors.js is the other side."""

from __future__ import annotations

import json
import struct
from typing import Any

import numpy as np


def pack(message: Any) -> bytes:
    contents: list[bytes] = []

    def set_aside(value: Any) -> dict[str, Any]:
        array = np.asarray(value)
        contents.append(array.tobytes())
        return {"dtype": array.dtype.name, "shape": array.shape, "byteCount": array.nbytes}

    text = json.dumps(message, default=set_aside).encode()
    return b"".join([struct.pack("<I", len(text)), text, *contents])


def unpack(packed: bytes) -> Any:
    end = 4 + struct.unpack_from("<I", packed)[0]
    text, view = packed[4:end], memoryview(packed)

    def take(entry: dict[str, Any]) -> Any:
        nonlocal end
        if "byteCount" not in entry:
            return entry
        start, end = end, end + entry["byteCount"]
        return np.frombuffer(view[start:end], entry["dtype"]).reshape(entry["shape"]).copy()

    return json.loads(text, object_hook=take)
