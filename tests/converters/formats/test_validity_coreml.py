"""For each of Core ML's rules, a valid file and an edit of it that breaks the rule.

The expected verdicts are those of the validator in coremltools' mlmodel/src/Validation, as read, and for several
flexible inputs those of its guide.
"""

import subprocess
import sys

import numpy as np
import pytest
from google.protobuf import text_format

from tests.converters.formats.coreml_models import (
    ARRAY,
    HALVES,
    RELU,
    TWO,
    assert_caught,
    check,
    convolution,
    ct,
    model,
)
from zoo._core.libraries import library
from zoo.converters.formats import problems_in

VECTOR = "multiArrayType { dataType: FLOAT32 shape: [3] }"
RANGE = "sizeRanges { lowerBound: 2 upperBound: -1 }"
RANGED = model(given=VECTOR.replace("[3]", f"[3] shapeRange {{ {RANGE} }}"))
LISTED = model(given=VECTOR.replace("[3]", "[3] enumeratedShapes { shapes { shape: 3 } }"))
SIZE = "width: 4 height: 6"
IMAGE = model(given=f"imageType {{ {SIZE} colorSpace: RGB }}")
SIZES = IMAGE.replace("RGB", f"RGB enumeratedSizes {{ sizes {{ {SIZE} }} }}")
BOUNDS = "imageSizeRange { widthRange { lowerBound: 1 upperBound: 5 } heightRange { lowerBound: 1 upperBound: -1 } }"
OLD = model(given=VECTOR, exact=False)
OPTIONAL = model().replace("output {", f'input {{ name: "w" type {{ isOptional: true {VECTOR} }} }} output {{')
CLASSIFIER = model(kind="neuralNetworkClassifier", more='labelProbabilityLayerName: "y" int64ClassLabels { vector: 1 }')
CLASSIFIER = CLASSIFIER.replace(
    "output {", 'predictedFeatureName: "n" output { name: "n" type { int64Type {} } } output {'
)
BESIDE = LISTED.replace("shapes { shape: 3 }", "shapes { shape: 3 } shapes { shape: 4 }").replace(
    "output {", f'input {{ name: "w" type {{ {VECTOR.replace("[3]", "[5]")} }} }} output {{'
)
OUTPUT = 'output { name: "y" type { multiArrayType { dataType: DOUBLE } } }'
INPUT = f'input {{ name: "x" type {{ {ARRAY} }} }}'

MODEL_RULES = [
    (model(), "specificationVersion: 4", "", "no specification version"),
    (model(), model()[model().index("neuralNetwork") :], "", "holds no model"),
    (model(), model()[model().index("layers") :], "}", "no layer"),
    (model(), INPUT, "", "no input"),
    (model(), OUTPUT, "", "no output"),
    (model(), OUTPUT, OUTPUT * 2, "Output 'y' is listed twice"),
    (model(), 'name: "y"', 'name: "x"', "Output 'x' is made by no layer"),
    (model(), 'name: "x"', "", "has no name"),
    (model(), ARRAY, "", "Input 'x' has no type"),
    (model(), ARRAY, "stringType {}", "Input 'x' is neither an array nor an image"),
    (model(), "multiArrayType { dataType: DOUBLE }", "doubleType {}", "Output 'y' is neither"),
    (model(), "dataType: FLOAT32", "", "no valid data type"),
    (model(), "FLOAT32", "FLOAT16", "needs specification version 7, not 4"),
    (model(), "shape: [1, 2, 3, 3]", "", "Input 'x' has no shape"),
    (model(), "[1, 2, 3, 3]", "[-1, 2, 3, 3]", "negative size"),
    (model(), ARRAY, f"{ARRAY} isOptional: true", "Every input is optional"),
    (model(), "DOUBLE }", "DOUBLE } isOptional: true", "only an input"),
    (model(), "FLOAT32", "FLOAT32 intDefaultValue: 1", "default value of another type"),
    (OPTIONAL, "[3]", "[3] floatDefaultValue: 1", "needs specification version 5"),
    (RANGED, "upperBound: -1", "upperBound: 1", "ends before it starts"),
    (RANGED, "upperBound: -1", "upperBound: 2", "outside its own ranges"),
    (RANGED, "lowerBound: 2", "lowerBound: 4", "outside its own ranges"),
    (RANGED, RANGE, RANGE * 2, "ranges for 2"),
    (RANGED, "shape: [3]", "", "needs a default shape"),
    (LISTED, "shape: 3", "shape: 4", "not among its listed shapes"),
    (LISTED, "shape: 3", "", "empty shape"),
    (BESIDE, "[5]", f"[5] shapeRange {{ {RANGE} }}", "does not mix the two"),
    (BESIDE, "[5]", "[5] enumeratedShapes { shapes { shape: 5 } shapes { shape: 6 } }", "for iOS 18 or later"),
    (IMAGE, "width: 4", "", "positive height and width"),
    (IMAGE, "colorSpace: RGB", "", "no valid colour space"),
    (IMAGE, "RGB", "GRAYSCALE_FLOAT16", "needs specification version 7"),
    (SIZES, SIZE, "width: 6 height: 4", "not among its listed sizes"),
    (SIZES, f"sizes {{ {SIZE} }}", "", "empty list of sizes"),
    (IMAGE.replace("RGB", f"RGB {BOUNDS}"), "width: 4", "width: 6", "outside its own ranges"),
    (OLD, "[3]", "[1, 3]", "1 or 3 dimensions"),
    (OLD, RELU, "sin {}", "together with layer 'it'"),
    (OLD, RELU, "reorganizeData { mode: PIXEL_SHUFFLE blockSize: 2 }", "together with layer 'it'"),
    (OLD, "layers", "imageInputShapeMapping: RANK4_IMAGE_MAPPING layers", "together with an image"),
    (CLASSIFIER, 'LayerName: "y"', 'LayerName: "z"', "scores from 'z'"),
]


@pytest.mark.parametrize(("valid", "old", "new", "expected"), MODEL_RULES, ids=[row[3] for row in MODEL_RULES])
def test_a_broken_model_is_caught(valid, old, new, expected, tmp_path):
    assert_caught(valid, old, new, expected, tmp_path)


BODY = 'layers { input: "x" output: "y" sin {} }'
BRANCH = f"branch {{ ifBranch {{ {BODY} }} elseBranch {{ {BODY} }} }}"
ALLOWED = {
    "a copy that overwrites": model(more='layers { input: "x" output: "y" copy {} }'),
    "an output made in a branch": model(BRANCH, outputs=""),
    "any rank in an old network": model("pooling { same {} }", VECTOR, exact=False),
    "a layer without rules here": model("gelu {}"),
    "fp16 throughout": convolution(HALVES).replace(TWO, 'float16Value: "aabb"'),
    "an unused bias of another precision": convolution(HALVES).replace("hasBias: true", ""),
    "squeezing rank 1": model("inputTensor { rank: 1 } outputTensor { rank: 1 } squeeze { axes: 0 }", VECTOR),
}


@pytest.mark.parametrize("name", ALLOWED)
def test_what_apple_allows(name, tmp_path):
    assert check(ALLOWED[name], tmp_path) == []


@pytest.mark.parametrize(("bits", "mode"), [(32, ""), (16, "linear"), (8, "linear_symmetric"), (3, "linear_lut")])
def test_apples_own_builder_and_quantiser(bits, mode, tmp_path):
    networks, array = library("coremltools.models.neural_network"), ct.models.datatypes.Array
    builder = networks.NeuralNetworkBuilder([("x", array(3, 8, 8))], [("y", array(2))], mode="classifier")
    kernel = np.random.default_rng(0).random((3, 3, 3, 4))
    builder.add_convolution("conv", 3, 4, 3, 3, 1, 1, "same", 1, kernel, np.ones(4), True, input_name="x")
    builder.add_resize_bilinear("resize", "out", "small", 1, 1)
    builder.add_inner_product("dense", kernel[0, 0, :2], np.ones(2), 4, 2, True, "small", "y")
    builder.set_pre_processing_parameters(["x"], image_scale=1 / 255)
    builder.set_class_labels(["cat", "dog"])
    spec = builder.spec
    if mode:
        spec = networks.quantization_utils.quantize_weights(ct.models.MLModel(spec), bits, mode).get_spec()
    assert check(text_format.MessageToString(spec), tmp_path) == []


def test_other_peoples_files(shared):
    paths = [shared / "hourglass.mlmodel", *(shared.parent / "faults").glob("*.mlmodel")]
    assert [problem for path in paths for problem in problems_in("mlmodel", path)] == []


def test_a_file_that_is_not_a_model(tmp_path):
    (tmp_path / "net.mlmodel").write_bytes(b"\x12\xff\x01 cut short")
    assert "cannot be read" in problems_in("mlmodel", tmp_path / "net.mlmodel")[0]


def test_other_formats_have_no_rules_and_load_no_framework():
    script = (
        "import sys; from zoo.converters.formats import problems_in; "
        "print(problems_in('pb', None), {'numpy', 'onnx', 'coremltools'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-P", "-c", script], text=True) == "[] set()\n"
