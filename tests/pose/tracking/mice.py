"""A drawn video of two mice, and small networks that find them. Like MARS's, those take blue first."""

import json

import av
import numpy as np
import onnx

from tests.nets import Net

HEIGHT, WIDTH, FRAMES, GRID = 120, 160, 14, 23
HIDDEN = (0, 6)  # The frames without the second mouse.


def nose(frame, mouse):
    return (30 + 3 * frame, 35 + frame) if mouse == 0 else (130 - 2 * frame, 90)


def image(frame):
    pixels = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    for mouse in (0, 1)[: 1 if frame in HIDDEN else 2]:
        x, y = nose(frame, mouse)
        pixels[y - 8 : y + 9, x - 8 : x + 9, mouse] = 255
        pixels[y - 2 : y + 3, x - 2 : x + 3, 2] = 255
    return pixels


def with_card(path, size, layout="NHWC"):
    """Make an ONNX file say that it is scaled as MARS's models are."""
    model = onnx.load(path)

    def specs(values):
        shapes = ([side.dim_value or None for side in value.type.tensor_type.shape.dim] for value in values)
        return [{"name": value.name, "shape": shape} for value, shape in zip(values, shapes, strict=True)]

    signature = {"inputs": specs(model.graph.input), "outputs": specs(model.graph.output)}
    preprocessing = {"size": [size, size], "layout": layout, "channels": "BGR", "mean": [128], "std": [128]}
    card = {"model": path.stem, "weights": "drawn", "signature": signature, "preprocessing": preprocessing}
    onnx.helper.set_model_props(model, {"zoo": json.dumps(card)})
    onnx.save(model, path)
    return path


def detector(path, channel):
    """Each cell's confidence is how much of the colour lies around it."""
    net = Net(("N", 299 * 299 * 3))
    net.add("Reshape", [-1, 299, 299, 3])
    net.add("Transpose", perm=[0, 3, 1, 2])
    net.add(
        "Conv",
        np.eye(3)[channel, ::-1].reshape(1, 3, 1, 1) * np.ones((39, 39)) / 39**2,
        [1.0],
        strides=[13, 13],
        pads=[0] * 4,
    )
    net.add("Reshape", [0, -1, 1])
    scores = net.add("Mul", 0.45, name="Multibox/Sigmoid")
    centres = (np.indices((GRID - 2, GRID - 2)).reshape(2, -1).T[:, ::-1] + 1.5) / GRID
    net.add("Mul", 0.0)
    net.outputs = [net.add("Add", np.hstack([centres - 0.13, centres + 0.13]), name="predicted_locations"), scores]
    return with_card(net.save(path), 299, "flat")


def pose(path):
    net = Net(("N", 256, 256, 3))
    net.add("Transpose", perm=[0, 3, 1, 2])
    bump = np.outer(*[np.hanning(40)] * 2)
    net.add(
        "Conv",
        0.5 * np.array([[0, 0, 1], [0.3, 0.3, 0.4]])[:, ::-1, None, None] * bump / bump.sum(),
        [0.5, 0.5],
        strides=[4, 4],
        pads=[18] * 4,
    )
    net.add("Transpose", perm=[0, 2, 3, 1], name="output_heatmaps")
    return with_card(net.save(path), 256)


def write_video(path, **options):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream("png" if path.suffix == ".mov" else "ffv1", rate=10, width=WIDTH, height=HEIGHT)
        stream.pix_fmt = "rgb24" if path.suffix == ".mov" else "bgr0"
        for frame in range(FRAMES):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image(frame), "rgb24")))
        container.mux(stream.encode())
    return path


def assert_stored(stored, rows):
    """What is NaN in Python is null in the JSON."""
    for key in ("keypoints", "scores", "bbox", "bscores"):
        np.testing.assert_array_equal(np.array(stored[key], float), [row[key] for row in rows])


def assert_same(ours, theirs):
    for a, b in zip(ours, theirs, strict=True):
        for key in ("keypoints", "scores", "bbox", "bscores"):
            np.testing.assert_allclose(a[key], b[key], atol=1e-4)
