"""How often two equally good models are called different: python -m tests.counts.intervals

Both models of a pair make errors of the same kind, drawn apart. A 95% interval should call at most about 5% different.
"""

import collections

import numpy as np

from zoo.validation.accuracy.average_precision import AveragePrecision
from zoo.validation.accuracy.intervals import Share
from zoo.validation.accuracy.keypoint_figures import keypoint_figures
from zoo.validation.accuracy.pixel_error import pixel_error

PAIRS, CATEGORIES = 200, 5


def classifiers(random, images=250):
    ease = random.normal(0.5, 1, images)
    return [{"top1": Share(ease + random.normal(0, 0.2, images) > 0)} for _ in range(2)]


def pose_models(random, frames=23):
    shared = random.normal(0, 1, (frames, 1, 4, 2)) * random.lognormal(0.3, 0.6, (frames, 1, 1, 1))
    errors = (np.linalg.norm(shared + random.normal(0, 0.5, shared.shape), axis=3) for _ in range(2))
    return [keypoint_figures([apart], pixel_error([apart], "abcd"), frames) for apart in errors]


def detectors(random, images=50):
    places = [(image, int(random.integers(CATEGORIES))) for image in range(images) for _ in range(2)]
    labels = [
        {"image_id": image, "category_id": category, "bbox": [*random.uniform(0, 400, 2), 80, 80]}
        for image, category in places
    ]
    truth = [label | {"area": 6400, "iscrowd": 0} for label in labels]

    def detector():
        found = [x | {"bbox": list(x["bbox"] + random.normal(0, 6, 4)), "score": random.uniform()} for x in labels]
        return AveragePrecision(truth, found, images, range(CATEGORIES), None).figures()

    return detector(), detector()


def main(pairs):
    random, different = np.random.default_rng(0), collections.Counter()
    for kind in (classifiers, pose_models, detectors):
        for _ in range(pairs):
            ours, theirs = kind(random)
            for name in ours.keys() - {"share_missed"}:
                interval = ours[name].minus(theirs[name])
                different[name] += not interval.low <= 0 <= interval.high
    for name, count in sorted(different.items()):
        print(f"{name}: {count} of {pairs} pairs")


if __name__ == "__main__":
    main(PAIRS)
