"""Free sizes, classifiers and pipelines of Core ML models."""

from pathlib import Path

import numpy as np
import pytest

import zoo
from tests import support
from tests.converters.formats.coreml_models import ct
from tests.converters.ir.test_simplify import CORE_ML
from tests.nets import Net
from zoo.converters.formats.coreml import specification

VERDICTS = Path(__file__).parents[2] / "faults" / "verdicts"


@pytest.fixture
def free(tmp_path):
    net = Net(("N", 3, "H", "W"))
    net.conv(3, 4, strides=[2, 2])
    return net.save(tmp_path / "net.onnx")


def arrays_of(build):
    assert support.statuses(build.parity) == {"pass"} and zoo.verify(build.folder)["passed"]
    return [specification.load(path)[0].description.input[0].type.multiArrayType for path in build.artifacts.values()]


def test_listed_sizes(free):
    for array in arrays_of(support.convert(free, CORE_ML, coreml_sizes="40x64, 40 X 96;40x33")):
        assert [list(entry.shape) for entry in array.enumeratedShapes.shapes] == [[1, 3, 40, n] for n in (64, 96, 33)]


def test_inputs_beside_a_list_are_fixed(tmp_path):
    build = support.convert(VERDICTS / "free_and_batch.onnx", CORE_ML, tmp_path, coreml_sizes="32x32,48x64")
    assert all(len(array.enumeratedShapes.shapes) == 2 for array in arrays_of(build))
    for path in build.artifacts.values():
        gain = specification.load(path)[0].description.input[1].type.multiArrayType
        assert list(gain.shape) == [1, 4, 1, 1] and gain.WhichOneof("ShapeFlexibility") is None


def test_a_list_for_two_inputs_is_refused_and_the_range_converts(tmp_path):
    with pytest.raises(zoo.ZooError, match="only one input, and left and right") as caught:
        support.convert(VERDICTS / "two_free.onnx", CORE_ML, tmp_path, coreml_sizes="32x32,48x64")
    build = support.convert(VERDICTS / "two_free.onnx", CORE_ML, tmp_path, coreml_sizes=str(caught.value).split()[-1])
    for array in arrays_of(build):
        assert [(r.lowerBound, r.upperBound) for r in array.shapeRange.sizeRanges][2:] == [(32, 48), (32, 64)]


def test_a_range_of_sizes(free):
    for array in arrays_of(support.convert(free, CORE_ML, coreml_sizes="32x48..100x300")):
        assert [(r.lowerBound, r.upperBound) for r in array.shapeRange.sizeRanges][1:] == [(3, 3), (32, 100), (48, 300)]
        assert list(array.shape) == [1, 3, 100, 224]


@pytest.mark.parametrize(
    ("sizes", "said"),
    [
        ("64x64", "--inputs"),
        ("64,96", "each free size"),
        ("9x9..4x4", "least"),
        ("0x4,8x8", "a list"),
        ("8x8,9", "as many"),
    ],
)
def test_bad_sizes(sizes, said, free):
    with pytest.raises(zoo.ZooError, match=said):
        support.convert(free, "mlmodel", coreml_sizes=sizes)


@pytest.mark.parametrize("labels", [["cat", "dog", "mouse"], [7, 8, 9]])
def test_a_classifier_stays_one(labels, tmp_path):
    features = [("x", ct.models.datatypes.Array(4))], [("scores", None)]
    builder = ct.models.neural_network.NeuralNetworkBuilder(*features, "classifier", disable_rank5_shape_mapping=True)
    builder.add_inner_product("dense", np.random.default_rng(0).normal(size=(3, 4)), None, 4, 3, False, "x", "logits")
    builder.add_softmax_nd("softmax", "logits", "scores", -1)
    builder.set_class_labels(labels, "animal", "scores")
    (source := tmp_path / "net.mlmodel").write_bytes(builder.spec.SerializeToString())
    for step, target in enumerate([*CORE_ML[::-1], *CORE_ML]):
        build = support.convert(source, target, tmp_path / str(step))
        spec, _ = specification.load(source := build.artifacts[target])
        assert support.statuses(build.parity) == {"pass"} and specification.class_labels(spec) == labels
        assert (spec.description.predictedFeatureName, spec.description.predictedProbabilitiesName) == (
            "animal",
            "scores",
        )


def detector(path, per_class):
    """Rows of a box and two scores, split by a network and then suppressed, as Create ML's pipelines do."""
    array = ct.models.datatypes.Array
    raw = [("raw_boxes", array(12, 4)), ("raw_scores", array(12, 2))]
    network = ct.models.neural_network.NeuralNetworkBuilder(
        [("x", array(12, 6))], raw, disable_rank5_shape_mapping=True
    )
    network.add_split_nd("split", "x", ["raw_boxes", "raw_scores"], 1, split_sizes=[4, 2])
    spec = ct.proto.Model_pb2.Model(specificationVersion=4)
    spec.description.input.extend(network.spec.description.input)
    spec.description.input.add(name="overlap").type.doubleType.SetInParent()
    for name in ("confidence", "coordinates"):
        spec.description.output.add(name=name).type.multiArrayType.dataType = 65600
    spec.pipeline.models.append(network.spec)
    stage = spec.pipeline.models.add(specificationVersion=4)
    stage.description.output.extend(spec.description.output)
    p = stage.nonMaximumSuppression
    p.confidenceInputFeatureName, p.coordinatesInputFeatureName = "raw_scores", "raw_boxes"
    p.confidenceOutputFeatureName, p.coordinatesOutputFeatureName = "confidence", "coordinates"
    p.iouThresholdInputFeatureName, p.iouThreshold, p.confidenceThreshold = "overlap", 0.2, 0.4
    p.pickTop.perClass = per_class
    path.write_bytes(spec.SerializeToString())
    return path


def picked_by_hand(rows, overlap, per_class):
    """As NonMaximumSuppression.proto describes it."""
    kept = []
    for row in sorted((row for row in rows if row[4:].max() >= 0.4), key=lambda row: -row[4:].max()):
        rivals = [other for other in kept if not per_class or other[4:].argmax() == row[4:].argmax()]
        sides = [
            np.minimum(row[:2] + row[2:4] / 2, o[:2] + o[2:4] / 2)
            - np.maximum(row[:2] - row[2:4] / 2, o[:2] - o[2:4] / 2)
            for o in rivals
        ]
        shared = [side.clip(0).prod() for side in sides]
        if all(n / (row[2:4].prod() + o[2:4].prod() - n) <= overlap for n, o in zip(shared, rivals, strict=True)):
            kept.append(row)
    return np.array(kept)


@pytest.mark.parametrize(
    ("per_class", "inputs", "overlap"), [(False, None, 0.2), (True, None, 0.2), (True, "overlap=0.05", 0.05)]
)
def test_a_pipeline_with_suppression(per_class, inputs, overlap, tmp_path):
    rows = np.random.default_rng(1).random((3, 12, 6)).astype("f")
    for index, x in enumerate(rows):
        np.savez(tmp_path / f"{index}.npz", x=x)
    source = detector(tmp_path / "net.mlmodel", per_class)
    build = support.convert(source, "onnx,tflite,mlmodel", inputs=inputs, samples=sorted(tmp_path.glob("*.npz")))
    assert support.statuses(build.parity) == {"pass"}
    model = zoo.load(build.artifacts["onnx"])
    assert any(len(picked_by_hand(x, overlap, per_class)) < len(picked_by_hand(x, 1, per_class)) for x in rows)
    for x in rows:
        found, expected = model.run(x), picked_by_hand(x, overlap, per_class)
        np.testing.assert_array_equal(np.hstack([found["coordinates"], found["confidence"]]), expected)
