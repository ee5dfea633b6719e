"""How far apart two tensors are."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from zoo._core.records import Array


def relative_error(candidate: Array, reference: Array) -> float:
    """max|a - b| / max|b|. Infinite if either holds NaN, or they differ where the reference is infinite or all zero."""
    a, b = np.asarray(candidate, np.float64), np.asarray(reference, np.float64)
    finite = np.isfinite(b)
    if not finite.all():
        if not np.array_equal(a[~finite], b[~finite]):
            return float("inf")
        a, b = a[finite], b[finite]
    difference, scale = np.abs(a - b).max(initial=0), np.abs(b).max(initial=0)
    if not difference:
        return 0.0
    return float(difference / scale) if scale and np.isfinite(difference) else float("inf")


def rms_error(candidate: Sequence[Array], reference: Sequence[Array]) -> float:
    """Over all runs together. Infinities that both hold, as in a mask, are left out."""
    a, b = (np.concatenate([np.asarray(x, np.float64).ravel() for x in side]) for side in (candidate, reference))
    if a.shape != b.shape:
        return float("inf")
    if (masked := np.isinf(b) & (a == b)).any():
        a, b = a[~masked], b[~masked]
    difference = np.linalg.norm(a - b)
    return float(difference / max(float(np.linalg.norm(b)), 1e-30)) if np.isfinite(difference) else float("inf")
