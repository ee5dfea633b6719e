import re
import shutil
import zipfile

import flatbuffers
import numpy as np
import pytest
from PIL import Image

import zoo
from tests import support
from tests.nets import classifier
from zoo._core.libraries import library
from zoo._inference.runner import Settings
from zoo._inference.runtimes import RUNTIMES
from zoo.converters.formats.coreml import specification
from zoo.converters.formats.tflite.flatbuffer import Flatbuffer

CORE_ML = [target for target in support.TARGETS if target.startswith("ml")]
LABELS = ["crane", 'a "b"', "crane", "rat", "vole", "shrew"]


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    """It ends in logits, as PyTorch's classifiers do."""
    folder, net = tmp_path_factory.mktemp("app"), classifier()
    net.outputs = ["logits"]
    (folder / "labels.txt").write_text("\n".join(LABELS))
    options = {"mean": [120, 110, 100], "std": [60, 50, 40], "labels": folder / "labels.txt", "crop": 0.9}
    return support.convert(net.save(folder / "app.onnx"), [*CORE_ML, "tflite"], image_input=True, nhwc=True, **options)


@pytest.mark.parametrize("target", CORE_ML)
def test_core_ml_is_a_classifier_and_keeps_its_own_outputs(app, target, images):
    spec, _ = specification.load(app.artifacts[target])
    kinds = {feature.name: feature.type.WhichOneof("Type") for feature in spec.description.output}
    assert kinds == {"logits": "multiArrayType", "classLabel": "stringType", "classLabel_probs": "dictionaryType"}
    assert spec.description.predictedFeatureName == "classLabel"
    assert spec.description.predictedProbabilitiesName == "classLabel_probs"
    assert specification.class_labels(spec) == ["crane", 'a "b"', "crane (2)", "rat", "vole", "shrew"]
    assert [output["name"] for output in zoo.load(app.artifacts[target]).info["outputs"]] == ["logits"]


@pytest.mark.parametrize("fault", ["no softmax", "labels exchanged"])
def test_a_wrong_classifier_fails(app, fault, tmp_path):
    spec, _ = specification.load(app.artifacts["mlmodel"])
    network = spec.neuralNetworkClassifier
    if fault == "no softmax":
        network.labelProbabilityLayerName = next(x.input[0] for x in network.layers if x.HasField("softmaxND"))
    else:
        network.stringClassLabels.vector.reverse()
    (tmp_path / "wrong.mlmodel").write_bytes(spec.SerializeToString())
    assert support.verdict(app.artifacts["tflite"], app.artifacts["mlmodel"])["status"] == "pass"
    result = support.verdict(app.artifacts["tflite"], tmp_path / "wrong.mlmodel")
    assert result["status"] == "fail" and re.search("not the probabilities|class labels", result["message"])


def test_probabilities_get_no_second_softmax_and_fp16_keeps_the_classifier(small_build, tmp_path):
    build = support.convert(small_build.artifacts["onnx"], CORE_ML, tmp_path, image_input=True, precision="fp16")
    assert support.statuses(build.parity) == {"pass"}
    assert zoo.inspect(build.artifacts["mlmodel"])["operators"]["softmaxND"] == 1
    assert all(specification.added_probabilities(specification.load(path)[0]) for path in build.artifacts.values())


def follow(table, *steps):
    """Each step is a field's number in metadata_schema.fbs; in a list, it leads to a vector's first table."""
    for step in steps:
        offset = table.Offset(4 + 2 * (step[0] if isinstance(step, list) else step))
        position = table.Vector(offset) if isinstance(step, list) else table.Pos + offset
        table = flatbuffers.Table(table.Bytes, table.Indirect(position))
    return table


def test_tflite_has_the_standard_metadata(app):
    content = app.artifacts["tflite"].read_bytes()
    model = Flatbuffer.parse(content).model
    (stored,) = [
        bytes(model.buffers[entry.buffer].data) for entry in model.metadata if entry.name == b"TFLITE_METADATA"
    ]
    assert stored[4:8] == b"M001"
    graph = follow(flatbuffers.Table(stored, int.from_bytes(stored[:4], "little")), [3])
    scaling, file = follow(graph, [2], [4], 1), follow(graph, [3], [6])
    floats = flatbuffers.number_types.Float32Flags
    assert [scaling.GetVectorAsNumpy(floats, scaling.Offset(n)).tolist() for n in (4, 6)] == [
        [120, 110, 100],
        [60, 50, 40],
    ]
    with zipfile.ZipFile(app.artifacts["tflite"]) as archive:
        assert archive.read(file.String(file.Pos + file.Offset(4)).decode()).decode().splitlines() == LABELS
    assert content.index(stored) % 16 == 0


class AsOnAMac:
    """Stands in for Apple's runtime, so it shows that the lines name the right things, and no more."""

    def __init__(self, path):
        from pathlib import Path

        from zoo.converters.selection import Selection

        self.runner = RUNTIMES["coreml"].module.SpecificationRunner(Path(path), Selection(), Settings())

    def predict(self, feeds):
        (x,) = (feeds[name] for name in self.runner.signature.input_names)
        x = np.asarray(x, "f").transpose(2, 0, 1)[None] if self.runner.image_input else x
        return dict(zip(self.runner.signature.output_names, self.runner.run([x]), strict=True))


def python_in_readme(build, photo, folder, monkeypatch):
    """Run each artifact's lines after those of the input. Yield the variables that they leave."""
    shutil.copytree(build.folder, folder)
    Image.open(photo).resize((83, 50)).save(folder / "photo.jpg")
    monkeypatch.chdir(folder)
    if RUNTIMES["coreml"].is_emulated:
        monkeypatch.setattr(library("coremltools").models, "MLModel", AsOnAMac)
    prepare, *uses = re.findall(r"```python\n(.*?)```", (folder / "README.md").read_text("utf-8"), re.DOTALL)
    assert len(uses) == len(build.artifacts)
    for lines in uses:
        exec(prepare + lines, variables := {})
        yield variables


def test_the_readmes_python_gives_what_zoo_run_does(small_build, app, images, tmp_path, monkeypatch, capsys):
    for number, build in enumerate((small_build, app)):
        for variables in python_in_readme(build, images / "image1.png", tmp_path / str(number), monkeypatch):
            (best,) = zoo.load(build.artifacts["tflite"]).predict("photo.jpg", top=1)[0]["labels"]
            powers = np.exp(variables["outputs"]["logits"])
            assert powers.max() / powers.sum() == pytest.approx(best["score"], rel=1e-4)
            assert capsys.readouterr().out.splitlines()[-1] in (best["label"], str(best["index"]))


@pytest.mark.parametrize(
    "options",
    [
        {"resize": "letterbox", "interpolation": "opencv", "bgr": True},
        {"resize": "stretch", "crop": 0.7, "interpolation": "lanczos"},
        {"resize": "letterbox", "crop": 0.6, "interpolation": "nearest"},
    ],
)
def test_the_readme_prepares_a_image_by_each_rule(options, images, tmp_path, monkeypatch):
    build = support.convert(classifier().save(tmp_path / "a.onnx"), "onnx", mean=[9, 8, 7], std=99, **options)
    for variables in python_in_readme(build, images / "image1.png", tmp_path / "copy", monkeypatch):
        (best,) = zoo.load(build.folder).predict("photo.jpg", top=1)[0]["labels"]
        assert variables["outputs"]["predictions"].max() == pytest.approx(best["score"], rel=1e-5)


def test_a_readme_is_replaced_only_while_it_is_zoos(tmp_path):
    source, readme = classifier().save(tmp_path / "a.onnx"), tmp_path / "out" / "README.md"
    support.convert(source, "onnx", readme.parent)
    support.convert(source, "openvino", readme.parent)
    assert "## a.onnx" in readme.read_text() and "## a.xml" in readme.read_text()
    readme.write_text(edited := "My notes.\n" + readme.read_text())
    support.convert(source, "onnx,openvino", readme.parent, mean=1)
    assert readme.read_text() == edited
