"""COCO's average precision of boxes or keypoints. pycocotools gives the figures, and its matches give the intervals."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from zoo._core.libraries import library
from zoo._core.records import Array
from zoo.validation.accuracy.intervals import Resampled, Share, resample

_SUMMARY = {
    "bbox": (
        *("ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large"),
        *("ar1", "ar10", "ar100", "ar_small", "ar_medium", "ar_large"),
    ),
    "keypoints": ("ap", "ap50", "ap75", "ap_medium", "ap_large", "ar", "ar50", "ar75", "ar_medium", "ar_large"),
}
_AT_50, _AT_75 = 0, 5  # Among the thresholds 0.5, 0.55, ... 0.95.

Entry = dict[str, Any]
"""An annotation or a result in COCO's format, whose `image_id` is the image's place, from 0."""


class _Matches(NamedTuple):
    """Of one category, with its detections best first."""

    images: Array
    is_right: Array
    """[thresholds, detections]"""
    is_ignored: Array
    labelled: Array
    """The image of each label that counts."""


class AveragePrecision:
    def __init__(
        self, labels: list[Entry], found: list[Entry], images: int, categories: Sequence[int], sigmas: Array | None
    ) -> None:
        """With `sigmas`, it is of keypoints."""
        kind, self._images = "bbox" if sigmas is None else "keypoints", images
        frame = {"images": [{"id": n} for n in range(images)], "categories": [{"id": n} for n in categories]}
        evaluator = library("pycocotools.cocoeval").COCOeval
        with contextlib.redirect_stdout(io.StringIO()):
            # From 1, since pycocotools takes a match with the id 0 for none.
            truth = _indexed(frame, [label | {"id": number} for number, label in enumerate(labels, 1)])
            self._coco = evaluator(truth, truth.loadRes(found) if found else _indexed(frame, []), kind)
            if sigmas is not None:
                self._coco.params.kpt_oks_sigmas = sigmas
            self._coco.evaluate()
            self._coco.accumulate()
            self._coco.summarize()
        self.summary = {
            name: None if value < 0 else float(value)
            for name, value in zip(_SUMMARY[kind], self._coco.stats, strict=True)
        }
        precisions = self._coco.eval["precision"][:, :, :, 0, -1].mean(axis=(0, 1))
        self.by_category = {
            int(key): float(value)
            for key, value in zip(self._coco.params.catIds, precisions, strict=True)
            if value >= 0
        }
        self._entries: dict[int, list[Entry]] = {}
        for each in self._coco.evalImgs:
            if each and each["aRng"] == self._coco.params.areaRng[0]:
                self._entries.setdefault(int(each["category_id"]), []).append(each)
        self._matches = [_matches(self._entries[category]) for category in self.by_category]

    def figures(self) -> dict[str, Share | Resampled]:
        draws = resample(self.weighted, self._images)
        by_name = {"ap": draws.mean(axis=1), "ap50": draws[:, _AT_50], "ap75": draws[:, _AT_75]}
        return {
            name: Resampled(self.summary[name], each, self._images, most=1, is_biased=True)
            for name, each in by_name.items()
        }

    def weighted(self, weights: Array) -> Array:
        """AP [draws, thresholds], where each image counts as often as `weights` [draws, images] says."""
        total, categories = np.zeros((len(weights), len(self._coco.params.iouThrs))), np.zeros(len(weights))
        for matches in self._matches:
            labelled = weights[:, matches.labelled].sum(axis=1)
            categories += labelled > 0
            if matches.is_right.any():
                total += _weighted(matches, weights, np.maximum(labelled, 1), self._coco.params.recThrs)
        return np.asarray(total / categories[:, None])

    def mistakes(self, confident: float) -> tuple[Array, Array]:
        """For each image, at an overlap of 0.5: the labels that no confident detection matches, and the reverse."""
        missed, false = np.zeros(self._images, int), np.zeros(self._images, int)
        for each in (each for entries in self._entries.values() for each in entries):
            counts = (np.array(each["dtScores"]) >= confident) & ~each["dtIgnore"][_AT_50].astype(bool)
            right = int(np.sum(counts & (each["dtMatches"][_AT_50] > 0)))
            missed[each["image_id"]] += np.sum(each["gtIgnore"] == 0) - right
            false[each["image_id"]] += counts.sum() - right
        return missed, false


def _indexed(frame: dict[str, Any], entries: list[Entry]) -> Any:
    coco = library("pycocotools.coco").COCO()
    coco.dataset = frame | {"info": {}, "annotations": entries}
    coco.createIndex()
    return coco


def _matches(entries: Sequence[Entry]) -> _Matches:
    order = np.argsort(-np.concatenate([each["dtScores"] for each in entries]), kind="stable")
    images = [each["image_id"] for each in entries]
    is_matched, is_ignored = (
        np.concatenate([each[key] for each in entries], axis=1)[:, order] > 0 for key in ("dtMatches", "dtIgnore")
    )
    return _Matches(
        images=np.repeat(images, [len(each["dtScores"]) for each in entries])[order],
        is_right=is_matched & ~is_ignored,
        is_ignored=is_ignored,
        labelled=np.repeat(images, [np.sum(each["gtIgnore"] == 0) for each in entries]),
    )


def _weighted(matches: _Matches, weights: Array, labelled: Array, recalls: Array) -> Array:
    """As COCOeval.accumulate. The curve rises only at right detections, which are few, so only they are visited."""
    ranks = weights[:, matches.images].cumsum(axis=1)
    areas = np.zeros((len(weights), len(matches.is_right)))
    for threshold, (is_right, is_ignored) in enumerate(zip(matches.is_right, matches.is_ignored, strict=True)):
        right, ignored = np.flatnonzero(is_right), np.flatnonzero(is_ignored)
        hits = weights[:, matches.images[right]].cumsum(axis=1)
        skipped = np.zeros((len(weights), len(ignored) + 1), int)
        skipped[:, 1:] = weights[:, matches.images[ignored]].cumsum(axis=1)
        precision = hits / np.maximum(ranks[:, right] - skipped[:, np.searchsorted(ignored, right)], 1)
        best_from_here = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
        reached = np.searchsorted(recalls, hits / labelled[:, None], side="right")
        areas[:, threshold] = (best_from_here * np.diff(reached, prepend=0)).sum(axis=1) / len(recalls)
    return areas
