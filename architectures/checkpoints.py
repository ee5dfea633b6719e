"""Reading named arrays: TensorFlow 1 checkpoints, .npz, .safetensors and .caffemodel."""

from __future__ import annotations

import contextlib
import re
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from zoo._core.errors import blamed_on
from zoo._core.files import check_not_a_stub
from zoo._core.libraries import library
from zoo._core.limits import check_zip
from zoo._core.records import Array
from zoo.architectures import caffe
from zoo.architectures.checkpoint_files import checkpoint_files, is_safetensors


@dataclass(frozen=True)
class Stored(Mapping[str, Array]):
    """Arrays that are read on demand: most of a checkpoint is optimiser state."""

    path: Path
    files: list[Path]
    shapes: Mapping[str, tuple[int, ...]]
    read: Callable[[str], Array]

    def __getitem__(self, name: str) -> Array:
        with blamed_on(f"Cannot read '{name}' from {self.path}, which may be truncated"):
            return self.read(name)

    def __contains__(self, name: object) -> bool:
        return name in self.shapes

    def __iter__(self) -> Iterator[str]:
        return iter(self.shapes)

    def __len__(self) -> int:
        return len(self.shapes)

    @classmethod
    def of(cls, path: Path, files: list[Path], arrays: Mapping[str, Array]) -> Stored:
        named = {name.removesuffix(":0"): value for name, value in arrays.items()}
        return cls(path, files, {name: value.shape for name, value in named.items()}, named.__getitem__)


@contextlib.contextmanager
def under_a_plain_name(prefix: Path, files: Sequence[Path]) -> Iterator[Path]:
    """Yield the prefix, or that of a copy: TensorFlow takes it both for a pattern and literally, so escaping fails."""
    if not files or not re.search(r"[*?\[\\]", prefix.as_posix()):
        yield prefix
        return
    with tempfile.TemporaryDirectory() as folder:
        for file in files:
            shutil.copyfile(file, Path(folder, "model" + file.name.removeprefix(prefix.name)))
        yield Path(folder, "model")


@contextlib.contextmanager
def open_checkpoint(prefix: Path) -> Iterator[Stored]:
    files = checkpoint_files(prefix)
    with under_a_plain_name(prefix, files) as readable:
        with blamed_on(f"Cannot read the checkpoint {prefix}"):
            reader = library("tensorflow").compat.v1.train.NewCheckpointReader(str(readable))
            shapes = {name: tuple(shape) for name, shape in reader.get_variable_to_shape_map().items()}
        yield Stored(prefix, files, shapes, reader.get_tensor)


def read_arrays(path: Path) -> Stored | None:
    """Read an .npz, .safetensors or .caffemodel file. None if it is none of them."""
    if not path.is_file():
        return None
    head = check_not_a_stub(path)
    with blamed_on(f"Cannot read {path}"):
        if is_safetensors(head):
            library("ml_dtypes")  # Teaches NumPy bfloat16.
            return Stored.of(path, [path], library("safetensors.numpy").load_file(path))
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if not all(name.endswith(".npy") for name in archive.namelist()):
                    return None
            check_zip(path)
            with np.load(path, allow_pickle=False) as arrays:
                return Stored.of(path, [path], arrays)
        layers = caffe.read_weights(path) if head.startswith((b"\x0a", b"\xa2\x06")) else None
    return Stored.of(path, [path], layers) if layers else None
