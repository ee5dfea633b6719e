"""oneDNN's kernels for training, also on a CPU without AVX-512, where TensorFlow leaves them off.

There they take two thirds of the time for a batch. For a single image they take a hundred times as long, and a process
cannot change its mind, so the networks are then built and checked in another.
"""

from __future__ import annotations

import functools
import os
import platform
import sys
from collections.abc import Callable, Sequence
from typing import Any

from zoo._core.libraries import is_claimed
from zoo._core.workers import borrowed

_SETTINGS = {
    "TF_ENABLE_ONEDNN_OPTS": "1",
    "TF_MKL_OPTIMIZE_PRIMITIVE_MEMUSE": "0",
}  # The second keeps compiled kernels.


def use_training_kernels(build: Callable[..., object]) -> Callable[..., object]:
    """Call it before TensorFlow is loaded. Return what to call in the place of `build`."""
    if not is_claimed() or (sys.platform, platform.machine()) != ("linux", "x86_64") or _SETTINGS.keys() & os.environ:
        return build
    os.environ.update(_SETTINGS)

    def build_in_worker(*arguments: Any, **options: Any) -> None:
        with borrowed() as worker:
            worker.call(_call_without, list(_SETTINGS), functools.partial(build, *arguments, **options))

    return build_in_worker


def _call_without(variables: Sequence[str], function: Callable[[], object]) -> None:
    for variable in variables:
        os.environ.pop(variable, None)
    function()
