"""An excerpt of the worst output, small enough to keep in every report."""

from __future__ import annotations

import base64
import io
from collections.abc import Sequence

import numpy as np
from PIL import Image

from zoo._core.records import Array, Signature, image_geometry
from zoo.validation.parity.reference import Outputs, Reference
from zoo.validation.parity.results import OutputResult, Preview

_VALUES = 12
_MAP_SIDE = 48


def preview_of(reference: Reference, outputs: Outputs, results: Sequence[OutputResult]) -> Preview | None:
    own = [result for result in results if result.name in reference.signature.output_names]
    worst = max(own, key=lambda result: result.error_over_limit, default=None)
    if worst is None:
        return None
    index = reference.signature.output_names.index(worst.name)
    found = [each[index] for each in outputs]
    runs = [
        (sample.name, theirs.astype(np.float64), ours.astype(np.float64))
        for sample, theirs, ours in zip(reference.samples, reference.output(index), found, strict=True)
        if theirs.shape == ours.shape and theirs.size and worst.sample in (None, sample.name)
    ]
    if not runs:
        return None
    name, theirs, ours = max(runs, key=lambda run: _gaps(run[1], run[2]).max())
    position = int(_gaps(theirs, ours).argmax())
    first = max(min(position - _VALUES // 2, theirs.size - _VALUES), 0)
    excerpts = [
        tuple(float(f"{value:.7g}") if np.isfinite(value) else None for value in x.ravel()[first : first + _VALUES])
        for x in (theirs, ours)
    ]
    is_map = theirs.ndim == 4 and sorted(theirs.shape[1:])[1] > 3
    maps = _maps(theirs, ours, position, _channel_axis(theirs.shape, reference.signature)) if is_map else ()
    return Preview(
        sample=name, output=worst.name, first_index=first, reference=excerpts[0], artifact=excerpts[1], maps=maps
    )


def _gaps(theirs: Array, ours: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nan_to_num(np.abs(theirs - ours), nan=1e30, posinf=1e30))


def _channel_axis(shape: tuple[int, ...], signature: Signature) -> int:
    """Within one item. Two equal sides are the map's; otherwise it is laid out as the input is."""
    _, first, middle, last = shape
    if (first == middle) != (middle == last):
        return 2 if first == middle else 0
    geometry = image_geometry([spec.shape for spec in signature.inputs]) or {}
    return 0 if geometry.get("layout") == "NCHW" else 2


def _maps(theirs: Array, ours: Array, position: int, axis: int) -> tuple[str, ...]:
    item, *place = np.unravel_index(position, theirs.shape)
    planes = [np.nan_to_num(x[item].take(place[axis], axis), posinf=0, neginf=0) for x in (theirs, ours)]
    gap = np.abs(planes[0] - planes[1])
    low, span = planes[0].min(), np.ptp(planes[0]) or 1
    return tuple(_png(plane) for plane in [*((plane - low) / span for plane in planes), gap / (gap.max() or 1)])


def _png(plane: Array) -> str:
    image, content = Image.fromarray(np.rint(255 * plane.clip(0, 1)).astype(np.uint8)), io.BytesIO()
    image.thumbnail((_MAP_SIDE, _MAP_SIDE))
    image.save(content, "PNG")
    return base64.b64encode(content.getvalue()).decode()
