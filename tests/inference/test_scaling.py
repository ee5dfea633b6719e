import re

import numpy as np
import pytest
from onnx import TensorProto

import zoo
from tests import support
from tests.nets import net_of
from zoo._inference.scaling import parse_scaling

MODEL = support.ROOT / "tests" / "faults" / "exact.onnx"


@pytest.mark.parametrize(
    ("mean", "std", "right"),
    [
        ("0.485,0.456,0.406", "0.229,0.224,0.225", "--mean 123.675,116.28,103.53 --std 58.395,57.12,57.375"),
        (0.5, 0.5, "--mean 127.5 --std 127.5"),
        ("0.1307", "0.3081", "--mean 33.3285 --std 78.5655"),
        (0.5, None, "--mean 127.5 --std 255"),
        (None, 0.5, "--mean 0 --std 127.5"),
        (0.5, 58, "--mean 127.5 --std 58"),
        (127.5, 0.5, "--mean 127.5 --std 127.5"),
        (127.5, 0.0078125, "--mean 127.5 --std 128"),
    ],
)
def test_numbers_for_another_scale_get_the_right_ones(mean, std, right):
    with pytest.raises(zoo.ZooError, match=f"0 to 255. Give {re.escape(right)}$"):
        parse_scaling(mean, std)


def test_every_function_refuses_them(tmp_path):
    for call in (
        lambda **scaling: zoo.convert(MODEL, "onnx", out=tmp_path, **scaling),
        lambda **scaling: zoo.verify(MODEL, MODEL, **scaling),
        lambda **scaling: zoo.load(MODEL, **scaling),
    ):
        with pytest.raises(zoo.ZooError, match="these numbers are for pixels of 0 to 1"):
            call(mean=0.5, std=0.5)


@pytest.mark.parametrize(("mean", "std"), [((0,), (1,)), ((0,), (255,)), ((103.939, 116.779, 123.68), (1,))])
def test_usual_scalings_stay(mean, std):
    assert parse_scaling(mean, std) == {"mean": mean, "std": std}


@pytest.mark.parametrize("typed", ["104,117,123", "[104, 117, 123]", " (104.0 117 123) ", "104; 117; 123"])
def test_numbers_as_people_type_them(typed):
    assert parse_scaling(typed, None) == {"mean": (104, 117, 123)}


@pytest.mark.parametrize("typed", ["127,5", "104,", "104,,123", "", "nan", "grey"])
def test_what_is_not_one_number_or_three(typed):
    with pytest.raises(zoo.ZooError, match="one number or three"):
        parse_scaling(typed, None)


def test_a_list_that_the_shell_has_split(tmp_path):
    np.save(image := tmp_path / "image.npy", np.full((1, 16, 16, 3), 200, np.uint8))
    model = MODEL.with_name("three_classes.onnx")
    split = support.cli("run", model, "--mean", "[104,", "117,", "123]", "--std", 58, 57, 59, image, "--json")
    whole = support.cli("run", model, "--mean", "104,117,123", "--std", "58,57,59", image, "--json")
    assert split.returncode == 0 and split.json == whole.json


def test_a_float_models_scaling_is_refused_for_one_that_takes_bytes(tmp_path):
    net = net_of([1, 8, 8, 3], "Cast", to=TensorProto.FLOAT)
    net.inputs[0].type.tensor_type.elem_type = TensorProto.UINT8
    with pytest.raises(zoo.ZooError, match=r"takes uint8 pixels.*Leave out --mean"):
        zoo.load(net.save(tmp_path / "bytes.onnx"), mean=127.5, std=127.5)


def test_the_channel_order_alone_gives_no_scaling():
    with pytest.raises(zoo.ZooError, match="Give --mean and --std"):
        zoo.load(MODEL.with_name("three_classes.onnx"), bgr=True)


def passing_on(element, tmp_path):
    """A model that returns its input."""
    net = net_of([1, 2, 2, 3], "Cast", to=TensorProto.FLOAT)
    net.inputs[0].type.tensor_type.elem_type = element
    return net.save(tmp_path / "same.onnx")


@pytest.mark.parametrize(
    ("element", "dtype", "options", "seen"),
    [
        (TensorProto.UINT8, "uint8", {"bgr": True}, [250, 130, 10]),
        (TensorProto.INT8, "uint8", {}, [-118, 2, 122]),
        (TensorProto.FLOAT, "int16", {"std": 10, "bit_depth": 8}, [1, 13, 25]),
    ],
)
def test_pixels_of_the_inputs_very_shape_are_preprocessed_too(element, dtype, options, seen, tmp_path):
    model = zoo.load(passing_on(element, tmp_path), **options)
    (result,) = model.predict(np.full((2, 2, 3), (10, 130, 250), dtype))
    assert [output[0, 0].tolist() for output in result["outputs"].values()] == [seen]


@pytest.mark.parametrize(
    ("element", "array"), [(TensorProto.UINT8, np.full((2, 2, 3), 0.5)), (TensorProto.FLOAT, np.full((2, 2, 3), 200))]
)
def test_an_array_that_is_neither_pixels_nor_the_input_is_refused(element, array, tmp_path):
    with pytest.raises(zoo.ZooError, match="neither images"):
        zoo.load(passing_on(element, tmp_path), std=1).predict(array)
