"""An evaluation as one HTML page, with no script and nothing to fetch."""

from __future__ import annotations

import base64
import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from zoo._core.text import significant
from zoo._media.video.single_frames import read_still
from zoo.validation.accuracy import tables
from zoo.validation.accuracy.conclusions import conclusions, of_one_model
from zoo.validation.accuracy.results import MEASURES, Evaluation
from zoo.validation.accuracy.scoring import Mistake
from zoo.validation.reports.page import render_template

_TOP, _BOTTOM = 16, 276
_MOST_TICKS = 7
_THUMBNAIL = 340
_LEAST_VIEW = 96
_ORANGE, _TINT = "#ff9d00", 0.7


def _plot(evaluation: Evaluation) -> dict[str, Any] | None:
    """Accuracy against time, on a logarithmic axis, since models differ by factors."""
    shown = [
        (number, result, result.speed, figure)
        for number, result in enumerate(evaluation.results, 1)
        if result.speed and (figure := result.figures[evaluation.headline]).value is not None
    ]
    if not shown:
        return None
    times = [speed.milliseconds for _, _, speed, _ in shown]
    values = [x for *_, figure in shown for x in (figure.value, figure.low, figure.high) if x is not None]
    fastest, slowest = min(times) / 2, max(times) * 2
    steps = _round_steps(min(values), max(values))

    def x(time: float) -> str:
        share = math.log(min(max(time, fastest), slowest) / fastest) / math.log(slowest / fastest)
        return f"{share:.1%}"

    def y(value: float) -> float:
        return round(_BOTTOM - (value - steps[0]) / (steps[-1] - steps[0]) * (_BOTTOM - _TOP), 1)

    measure = MEASURES[evaluation.headline]
    decades = range(math.floor(math.log10(fastest)), math.ceil(math.log10(slowest)) + 1)
    ticks = [digit * 10.0**decade for decade in decades for digit in (1, 2, 5)]
    ticks = [tick for tick in ticks if fastest <= tick <= slowest]
    if len(ticks) > _MOST_TICKS:
        ticks = [10.0**decade for decade in decades if fastest <= 10.0**decade <= slowest]
    points = [
        {
            "number": number,
            "model": result.model,
            "text": f"{figure.text(measure)}, {tables.milliseconds(speed.milliseconds)} ms",
            "x": [x(time) for time in (speed.milliseconds, speed.low, speed.high)],
            "y": [y(figure.value or 0 if end is None else end) for end in (figure.value, figure.low, figure.high)],
        }
        for number, result, speed, figure in shown
    ]
    return {
        "points": points,
        "columns": [(x(tick), significant(tick, 1)) for tick in ticks],
        "rows": [(y(step), measure.amount(step)) for step in steps],
        "title": f"{measure.title}: {'lower' if measure.is_error else 'higher'} is better",
    }


def _round_steps(low: float, high: float) -> list[float]:
    span = max(high - low, 0.04)
    step = min(size for digit in (1, 2, 5, 10) if (size := digit * 10 ** math.floor(math.log10(span / 5))) >= span / 5)
    first = math.floor(low / step)
    return [number * step for number in range(first, max(math.ceil(high / step), first + 1) + 1)]


def _drawing(mistake: Mistake, bit_depth: int | None) -> dict[str, Any] | None:
    """The image, and what lies over it in its own pixels. Keypoints get a close view."""
    if mistake.image is None:
        return None
    image = Image.fromarray(read_still(mistake.image, bit_depth))
    if mistake.wrong:
        opacity = mistake.wrong.convert("L").resize(image.size).point(lambda level: level * _TINT)
        image.paste(_ORANGE, mask=opacity)
    low, high = np.zeros(2), np.array(image.size, float)
    drawing: dict[str, Any] = {}
    if isinstance(mistake.labelled, list):
        drawing = {"labelled": mistake.labelled, "found": mistake.predicted}
    if isinstance(mistake.labelled, np.ndarray):
        pairs = np.stack([mistake.labelled, mistake.predicted], axis=2).reshape(-1, 2, 2)
        pairs = pairs[~np.isnan(pairs[:, 0, 0])]
        drawing["pairs"] = [
            (label, None if np.isnan(found).any() else found) for label, found in pairs.round(1).tolist()
        ]
        least, most = np.nanmin(pairs, axis=(0, 1)), np.nanmax(pairs, axis=(0, 1))
        side = np.minimum(max(1.5 * (most - least).max(), _LEAST_VIEW), high)
        low = ((least + most - side) / 2).clip(0, high - side)
        high = low + side
    left, top, right, bottom = (round(edge) for edge in (*low, *high))
    view, content = image.crop((left, top, right, bottom)), io.BytesIO()
    view.thumbnail((2 * _THUMBNAIL, 2 * _THUMBNAIL))
    view.save(content, "JPEG", quality=75)
    return drawing | {
        "view": (left, top, right - left, bottom - top),
        "unit": round(max(right - left, bottom - top) / _THUMBNAIL, 3),
        "jpeg": base64.b64encode(content.getvalue()).decode(),
    }


def render(evaluation: Evaluation, worst: Sequence[Sequence[Mistake]], bit_depth: int | None) -> str:
    """`worst` has the mistakes of each of the evaluation's results."""
    galleries = [
        (result.model, [(mistake, _drawing(mistake, bit_depth)) for mistake in mistakes])
        for result, mistakes in zip(evaluation.results, worst, strict=True)
    ]
    opening = conclusions(evaluation) or of_one_model(evaluation)
    shown = {"opening": opening, "plot": _plot(evaluation), "galleries": galleries}
    return render_template("evaluation_page.html", evaluation=evaluation, tables=tables, **shown)
