"""Models that are named rather than given: timm:NAME, torchvision:NAME and hf:OWNER/REPO."""

from __future__ import annotations

import importlib
import os
import re
from pathlib import Path

from zoo._core.errors import ZooError
from zoo._core.libraries import require
from zoo._core.records import Progress
from zoo._core.redaction import redact
from zoo._models.hubs.found import HubModel

_MODULES = {"timm": "timm", "torchvision": "torchvision", "hf": "hugging_face", "huggingface": "hugging_face"}
_NAME = re.compile(rf"({'|'.join(_MODULES)}):(?://)?\s*(.*)", re.IGNORECASE | re.DOTALL)
_PAGE = re.compile(r"https://(?:huggingface\.co|hf\.co)/([\w.-]+/[\w.-]+)/?")


def hub_name(given: object) -> str | None:
    """Return `given` as HUB:NAME, if it is that, a model's page, or a folder that such a library saved."""
    if not isinstance(given, str | os.PathLike):
        return None
    text = os.fspath(given)
    if (folder := Path(text).expanduser()).exists():
        weights = [*folder.glob("*.safetensors"), *folder.glob("pytorch_model.bin")]
        return f"hf:{folder.absolute()}" if weights and (folder / "config.json").is_file() else None
    if page := _PAGE.fullmatch(text.strip()):
        return f"hf:{page[1]}"
    match = _NAME.fullmatch(text.strip())
    if match and redact(match[2]) != match[2]:  # The name becomes a folder's in the cache, and part of a manifest.
        raise ZooError(f"{match[2]} is not a model's name. For a private one, give hf:OWNER/REPO and set HF_TOKEN.")
    return f"{match[1].lower()}:{match[2]}" if match else None


def find(name: str, progress: Progress, download: bool = True) -> HubModel:
    """Fetch what `hub_name` returned into its library's own cache."""
    hub, _, model = name.partition(":")
    if not model:
        raise ZooError(f"Name a model after '{hub}:', as in timm:resnet18.a1_in1k or hf:microsoft/resnet-50.")
    require("torch", "onnxscript")
    found: HubModel = importlib.import_module(f"{__name__}.{_MODULES[hub]}").find(model, progress, download)
    return found
