"""MARS's steps as its description gives them, with OpenCV and ONNX Runtime. It imports nothing of zoo."""

import cv2
import numpy as np
import onnxruntime


def scaled(image, side):
    return (cv2.resize(image, (side, side), interpolation=cv2.INTER_NEAREST).astype(np.float32) - 128) / 128


def run(session, batch):
    return session.run(None, {session.get_inputs()[0].name: batch})


def grown(box):
    box = [min(max(float(corner), 0), 1) for corner in box]
    for low, high in ((0, 2), (1, 3)):
        if box[high] - box[low] < 0.005:
            if box[low] > 0.006:
                box[low] -= 0.005
            else:
                box[high] += 0.005
        margin = min(0.1 * (box[high] - box[low]), box[low], 1 - box[high])
        box[low], box[high] = box[low] - margin, box[high] + margin
    return box


def parts(heatmaps, box, width, height):
    size = round((box[2] - box[0]) * width), round((box[3] - box[1]) * height)
    xs, ys, scores = [], [], []
    for heatmap in heatmaps.clip(0, 1).transpose(2, 0, 1):
        resized = cv2.resize(cv2.resize(heatmap, (256, 256)), size)
        row, column = np.unravel_index(resized.argmax(), resized.shape)
        xs.append(column + box[0] * width), ys.append(row + box[1] * height), scores.append(resized.max())
    return [xs, ys], scores


def track(video, detectors, pose):
    """Return the four arrays."""
    *detectors, pose = (onnxruntime.InferenceSession(str(path)) for path in (*detectors, pose))
    boxes, box_scores = [[0.01, 0.01, 0.02, 0.02] for _ in detectors], [0.0001 for _ in detectors]
    capture, result = cv2.VideoCapture(str(video)), {"keypoints": [], "scores": [], "bbox": [], "bscores": []}
    while (frame := capture.read()[1]) is not None:
        (height, width), crops = frame.shape[:2], []
        for mouse, detector in enumerate(detectors):
            locations, confidences = (output[0] for output in run(detector, scaled(frame, 299).reshape(1, -1)))
            if confidences.max() > 0.005:
                boxes[mouse], box_scores[mouse] = grown(locations[confidences.argmax()]), confidences.max()
            left, top, right, bottom = (round(x * n) for x, n in zip(boxes[mouse], (width, height) * 2, strict=True))
            crops.append(scaled(frame[top:bottom, left:right], 256))
        (heatmaps,) = run(pose, np.stack(crops))
        points, scores = zip(*(parts(*each, width, height) for each in zip(heatmaps, boxes, strict=True)), strict=True)
        for key, value in zip(result, (points, scores, boxes, box_scores), strict=True):
            result[key].append(list(value))
    return {key: np.array(value) for key, value in result.items()}
