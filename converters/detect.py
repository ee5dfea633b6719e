"""Recognising a model's format by its content."""

from __future__ import annotations

import mmap
import zipfile
from pathlib import Path

from zoo import _limits
from zoo import _wire as wire
from zoo._errors import ZooError

_ONNX_GRAPH, _FIRST_COREML_TYPE = 7, 200
_KNOWN = "a frozen .pb, SavedModel, Keras, ONNX, TFLite, Core ML or OpenVINO model"


def detect(path: Path) -> tuple[str, Path]:
    """Return the format's name and the artifact's own path, which for saved_model.pb is its folder."""
    if path.is_dir():
        return _folder_format(path), path
    if not path.exists():
        raise ZooError(f"{path} does not exist.")
    head = check_not_a_stub(path)
    if path.stat().st_size > _limits.MODEL_BYTES:
        raise ZooError(f"{path} is over 2 GiB, the limit for one model file.")
    if head[4:8] == b"TFL3":
        return "tflite", path
    if head.startswith(b"\x89HDF\r\n"):
        return "keras", path
    if head.startswith(b"PK"):
        return _archive_format(path), path
    if head.lstrip().startswith(b"<") and b"<net " in head:
        return "openvino", path
    name = _protobuf_format(path)
    if name == "savedmodel" and path.name != "saved_model.pb":
        raise ZooError(f"{path} is a SavedModel's saved_model.pb. Give the folder that holds it under that name.")
    return name, path.parent if name == "savedmodel" else path


def check_not_a_stub(path: Path) -> bytes:
    """Refuse what a failed download or checkout leaves in a file's place. Return the file's first bytes."""
    with path.open("rb") as file:
        head = file.read(512)
    if not head:
        raise ZooError(f"{path} is empty. Copy or download it again.")
    if head.startswith(b"version https://git-lfs"):
        raise ZooError(f"{path} is a Git LFS pointer, not the file itself. Run: git lfs pull")
    if head.lstrip(b"\xef\xbb\xbf \t\r\n").lower().startswith((b"<!doctype html", b"<html")):
        raise ZooError(f"{path} is a web page. Download the raw file that the page links to.")
    return head


def _folder_format(path: Path) -> str:
    if (path / "saved_model.pb").is_file():
        check_not_a_stub(path / "saved_model.pb")
        return "savedmodel"
    if (path / "Data").is_dir() and (path / "Manifest.json").is_file():
        return "mlpackage"
    raise ZooError(f"The folder {path} is neither a SavedModel nor an .mlpackage. Name the model inside it.")


def _archive_format(path: Path) -> str:
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except zipfile.BadZipFile:
        raise ZooError(f"{path} is a truncated or damaged archive. Copy or download it again.") from None
    if "config.json" in names:
        _limits.check_zip(path)
        return "keras"
    if any(name.endswith("data.pkl") for name in names):
        raise ZooError(f"{path} is a PyTorch file, which runs code when loaded. Export it to ONNX first.")
    raise ZooError(f"{path} is a zip archive. Unpack it and name the model inside.")


def _protobuf_format(path: Path) -> str:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
        starts_like_a_model = mapped[0] in (0x08, 0x0A)
        with memoryview(mapped) as data:
            keys = _top_level_keys(data)
    if keys is None and starts_like_a_model:
        raise ZooError(f"{path} is truncated or damaged: it ends in the middle of a field. Copy or download it again.")
    if keys and (1, wire.BYTES) in keys and keys <= {(n, wire.BYTES) for n in (1, 2, 4, 5)} | {(3, wire.VARINT)}:
        return "pb"
    if keys and (1, wire.VARINT) in keys:
        if (_ONNX_GRAPH, wire.BYTES) in keys:
            return "onnx"
        if any(number >= _FIRST_COREML_TYPE for number, _ in keys):
            return "mlmodel"
        if keys == {(1, wire.VARINT), (2, wire.BYTES)}:
            return "savedmodel"
    raise ZooError(f"{path} is not {_KNOWN}. A checkpoint goes to `zoo build MODEL --weights`.")


def external_data(path: Path) -> list[Path]:
    """Return the files beside an ONNX model that hold its weights."""
    model = memoryview(path.read_bytes())
    try:
        # graph > initializer > external_data, and graph > node > attribute > t > external_data
        entries = [*wire.nested(model, 7, 5, 13), *wire.nested(model, 7, 1, 5, 5, 13)]
        pairs = [[bytes(field.content).decode() for field in wire.fields(entry)] for entry in entries]
    except ValueError:
        return []  # Its reader will say what is wrong.
    names = {Path(pair[-1]) for pair in pairs if pair[:1] == ["location"]}
    files = [path.parent / name for name in sorted(names) if not name.is_absolute() and ".." not in name.parts]
    return [file for file in files if file.is_file()]


def _top_level_keys(data: memoryview) -> set[tuple[int, int]] | None:
    """None means cut short."""
    keys: set[tuple[int, int]] = set()
    try:
        for number, kind, _ in wire.fields(data):
            if not number or len(keys) > 32:
                return set()
            keys.add((number, kind))
    except wire.Truncated:
        return None
    except ValueError:
        return set()
    return keys
