"""The path that runs on macOS, through coremltools' own Python and a stand-in for its native half."""

import numpy as np
import pytest

import zoo
from tests import mac, support
from tests.mac import SPACES, ct
from zoo._inference.device_survey import try_device
from zoo._inference.opening import open_runner
from zoo._inference.runner import Settings
from zoo.validation.benchmark.placement import place


def halving(shape, space=None):
    ends = ([(name, ct.models.datatypes.Array(*shape))] for name in "xy")
    builder = ct.models.neural_network.NeuralNetworkBuilder(*ends, disable_rank5_shape_mapping=True)
    builder.add_activation("halve", "LINEAR", "x", "y", [0.5, 0])
    spec = builder.spec
    spec.neuralNetwork.imageInputShapeMapping = ct.proto.NeuralNetwork_pb2.RANK4_IMAGE_MAPPING
    for feature in (*spec.description.input, *spec.description.output) if space else ():
        image = feature.type.imageType
        image.height, image.width, image.colorSpace = *shape[2:], getattr(SPACES, space)
    return spec


def saved(spec, folder):
    (path := folder / "net.mlmodel").write_bytes(spec.SerializeToString())
    return path


@pytest.fixture
def a_mac(monkeypatch):
    return mac.install(monkeypatch, lambda x: {"y": x / 2})


@pytest.mark.parametrize("space", ["RGB", "BGR", "GRAYSCALE", "GRAYSCALE_FLOAT16"])
@pytest.mark.parametrize("size", [(4, 6), (3, 3)])
def test_an_image_comes_back_in_the_models_own_layout(space, size, a_mac, tmp_path):
    x = 2 * np.random.default_rng(0).integers(128, size=(1, 1 if "GRAY" in space else 3, *size)).astype(np.float32)
    x -= 0.25 * ("FLOAT16" in space)
    runner = open_runner(saved(halving(x.shape, space), tmp_path))
    assert runner.runtime == "executed by Core ML" and np.array_equal(runner.run([x])[0], x / 2)


def test_a_model_with_an_image_output_converts(a_mac, tmp_path):
    path = support.convert(saved(halving((1, 3, 8, 8), "RGB"), tmp_path), "onnx").artifacts["onnx"]
    assert (open_runner(path).run([np.full((1, 3, 8, 8), 5.0)])[0] == 2.5).all()


def test_arrays_that_are_read_only_or_reversed(a_mac, tmp_path):
    runner, x = open_runner(saved(halving((1, 3)), tmp_path)), np.float32([[2, 4, 6]])
    assert runner.run([np.broadcast_to(x, (1, 3))])[0].tolist() == [[1, 2, 3]]
    assert runner.run([x[:, ::-1]])[0].tolist() == [[3, 2, 1]]


def test_a_number_as_an_input(monkeypatch, tmp_path):
    mac.install(monkeypatch, lambda x, gain: {"y": x * gain})
    (spec := halving((1, 3))).description.input.add(name="gain").type.doubleType.SetInParent()
    assert open_runner(saved(spec, tmp_path)).run([np.ones((1, 3)), np.float32(3)])[0].tolist() == [[3, 3, 3]]


def test_a_classifier_that_only_core_ml_can_run(monkeypatch, tmp_path):
    """Its layer is unknown to zoo's reader, and as usual in an .mlmodel its array output declares no shape."""
    results = {"y": np.ones((1, 2, 2)), "label": "dog", "scores": {"dog": 0.75, "cat": 0.25}}
    mac.install(monkeypatch, lambda x: results)
    spec = halving((1, 2))
    network, description = spec.neuralNetworkClassifier, spec.description
    network.layers.add(name="own", input=["x"], output=["y"]).custom.className = "Own"
    network.stringClassLabels.vector.extend(["cat", "dog"])
    description.output[0].type.multiArrayType.ClearField("shape")
    description.output.add(name="label").type.stringType.SetInParent()
    description.output.add(name="scores").type.dictionaryType.stringKeyType.SetInParent()
    description.predictedFeatureName, description.predictedProbabilitiesName = "label", "scores"
    y, scores = open_runner(saved(spec, tmp_path)).run([np.ones((1, 2))])
    assert (y.shape, scores.tolist()) == ((1, 2, 2), [[0.25, 0.75]])


@pytest.mark.filterwarnings("ignore:You will not be able")
def test_a_file_that_core_ml_refuses_does_not_open(a_mac, tmp_path):
    a_mac.refusal = "Error compiling model: validator error"
    with pytest.raises(zoo.ZooError, match=r"cannot load.*validator error"):
        open_runner(saved(halving((1, 3)), tmp_path))


def test_the_nodes_of_a_pipeline_are_placed(a_mac, tmp_path):
    stage, a_mac.preferred = halving((1, 3)), mac.GPU
    spec = ct.proto.Model_pb2.Model(specificationVersion=4, description=stage.description)
    spec.pipeline.models.append(stage)
    assert place(open_runner(saved(spec, tmp_path), settings=Settings(device="coreml"))).on_device == {"activation": 1}


@pytest.mark.parametrize(
    ("facts", "factor", "status"),
    [
        ({}, 2, "works"),
        ({"preferred": mac.GPU}, 2, "works"),
        ({"supported": [mac.CPU]}, 2, "broken"),
        ({}, 3, "broken"),
        ({"version": (14, 3)}, 2, "untried"),
    ],
)
def test_doctor_allows_for_a_small_model_that_stays_on_the_cpu(facts, factor, status, monkeypatch):
    vars(mac.install(monkeypatch, lambda x: {"y": factor * x})).update(facts)
    assert try_device("coreml", "coreml")[0] == status
