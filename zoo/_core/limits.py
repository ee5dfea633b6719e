"""The largest inputs that are taken. Each is checked on what a file declares, before memory is spent on it."""

from __future__ import annotations

import math
from collections.abc import Iterable
from pathlib import Path

from zoo._core.errors import ZooError

MODEL_BYTES = 2**31 - 1  # What protobuf and FlatBuffers can hold.
TENSOR_VALUES = 2**29
INPUT_VALUES = 2**28
IMAGE_PIXELS = 150_000_000
UNPACKED_BYTES = 2**33
ARCHIVE_MEMBERS = 100_000
TEXT_BYTES = 2**26
ANNOTATION_BYTES = 2**29  # COCO's training boxes take 448 MiB.
PAGE_RESULT_BYTES = 2**30  # What the page of `zoo web` saves holds tensors.
LABELS = 1_000_000


def check_tensor(name: str, shape: Iterable[int | None], limit: int = TENSOR_VALUES) -> None:
    sizes = [max(size or 1, 1) for size in shape]
    if math.prod(sizes) > limit:
        raise ZooError(f"'{name}' is declared as {sizes}: more than {limit:,} values, the limit for one tensor.")


def check_zip(path: Path) -> None:
    import zipfile  # Not above, where `zoo --help` would pay for it.

    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > UNPACKED_BYTES:
            raise ZooError(f"Refused: {path} unpacks to more than {UNPACKED_BYTES // 2**30} GiB, the limit.")


def read_small(path: Path, limit: int = TEXT_BYTES) -> bytes:
    """Read labels, priors, a manifest or a report."""
    if path.stat().st_size > limit:
        raise ZooError(f"{path} is over {limit // 2**20} MiB, the limit for this kind of file.")
    return path.read_bytes()
