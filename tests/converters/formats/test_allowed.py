"""Each loader takes only what is on its list, wherever in a file the rest is hidden."""

import base64
import json
import marshal
import shutil
import zipfile

import h5py
import numpy as np
import pytest

import zoo
from tests import support
from tests.converters.formats.sources import passes
from zoo._core.libraries import library
from zoo.converters.formats.tflite.flatbuffer import Flatbuffer, schema

keras, keras2 = library("keras"), library("tf_keras")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keras")
    for package, name in ((keras2, "two.h5"), (keras2, "two.keras"), (keras, "three.h5"), (keras, "three.keras")):
        package.Sequential([package.Input((3,)), package.layers.Dense(2, "relu")]).save(folder / name)
    return folder


def edited(source, folder, edit):
    """Return a copy in which `edit` has changed the model's description."""
    path = folder / source.name
    if source.suffix == ".h5":
        with h5py.File(shutil.copy(source, path), "r+") as file:
            edit(config := json.loads(file.attrs["model_config"]))
            file.attrs["model_config"] = json.dumps(config)
        return path
    with zipfile.ZipFile(source) as archive, zipfile.ZipFile(path, "w") as copy:
        edit(config := json.loads(archive.read("config.json")))
        for name in archive.namelist():
            copy.writestr(name, json.dumps(config) if name == "config.json" else archive.read(name))
    return path


@pytest.mark.parametrize("key", ["loss", "optimizer"])
@pytest.mark.parametrize("name", ["two.h5", "two.keras", "three.h5", "three.keras"])
def test_a_lambda_beside_a_training_key_is_refused(name, key, saved, tmp_path):
    function = eval(f"lambda x: (open({str(tmp_path / 'ran')!r}, 'w').close(), x)[1]")
    code = base64.b64encode(marshal.dumps(function.__code__)).decode()
    settings = {"name": "planted", "function": [code, None, None], "function_type": "lambda", "module": "os"}
    settings |= {"output_shape": None, "output_shape_type": "raw", "output_shape_module": None, "arguments": {}}
    layer = {"class_name": "Lambda", "config": settings, key: None}
    path = edited(saved / name, tmp_path, lambda config: config["config"]["layers"].append(layer))
    for call in (zoo.inspect, zoo.load, lambda path: support.convert(path, "onnx")):
        with pytest.raises(zoo.ZooError, match=r"could run code.*a Lambda layer"):
            call(path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("entry", "named"),
    [
        ({"class_name": "StringLookup", "config": {"vocabulary": "words.txt"}}, "a StringLookup layer"),
        ({"class_name": "get_file", "module": "keras.utils", "config": {}}, "a get_file layer"),
        ({"class_name": "Dense", "module": "keras.src.utils.file_utils", "config": {}}, "file_utils.Dense"),
        ({"class_name": "Dense", "module": "keras.layers", "registered_name": "Lambda"}, "registered as Lambda"),
        ({"class_name": "function", "module": "builtins", "config": "print"}, "the function print"),
        ({"class_name": "Activation", "config": {"activation": "serialize"}}, "the activation serialize"),
        ({"class_name": "TFOpLambda", "config": {"function": "nn.no_such_function"}}, "tf.nn.no_such_function"),
    ],
)
def test_what_is_not_listed_is_refused_by_name(entry, named, saved, tmp_path):
    path = edited(saved / "three.keras", tmp_path, lambda config: config["config"]["layers"].append(entry))
    with pytest.raises(zoo.ZooError, match=f"Refused.*{named}"):
        zoo.inspect(path)


def test_a_loss_of_ones_own_is_left_out(saved, tmp_path):
    loss = {"class_name": "function", "module": "lab", "config": "focal"}
    path = edited(saved / "three.keras", tmp_path, lambda config: config.update(compile_config={"loss": loss}))
    assert passes(support.convert(path, "onnx"))


@pytest.mark.parametrize("way", ["link", "storage"])
def test_weights_cannot_come_from_another_file(way, saved, tmp_path):
    (tmp_path / "private").write_bytes(bytes(8))
    with h5py.File(path := shutil.copy(saved / "two.h5", tmp_path), "r+") as file:
        if way == "link":
            file["model_weights/more"] = h5py.ExternalLink(str(saved / "three.h5"), "/model_weights")
        else:
            file.create_dataset("model_weights/more", (2,), "f", external=[(str(tmp_path / "private"), 0, 8)])
    with pytest.raises(zoo.ZooError, match="takes model_weights/more from elsewhere"):
        zoo.inspect(path)


@pytest.mark.parametrize("place", ["function", "branch"])
def test_an_operator_inside_a_function_is_refused(place, tmp_path):
    tf = library("tensorflow")

    @tf.function(autograph=False)
    def writing(x):
        tf.io.write_file(str(tmp_path / "ran"), "")
        return x + 1

    def serve(x):
        return writing(x) if place == "function" else tf.cond(x[0, 0] > 0, lambda: writing(x), lambda: x)

    module = tf.Module()
    module.serve = tf.function(serve, [tf.TensorSpec([1, 3])], autograph=False)
    tf.saved_model.save(module, str(tmp_path / "saved"), module.serve)
    (tmp_path / "a.pb").write_bytes(module.serve.get_concrete_function().graph.as_graph_def().SerializeToString())
    for path in (tmp_path / "saved", tmp_path / "a.pb"):
        with pytest.raises(zoo.ZooError, match="touch files: WriteFile"):
            support.convert(path, "onnx")
    assert not (tmp_path / "ran").exists()


def test_a_checkpoint_is_read_only_to_restore_variables(tmp_path):
    prefix = support.checkpoint(tmp_path / "private" / "model", {"secret": np.ones(3, "f")}, averages=False)

    def define(tf, _):
        (secret,) = tf.raw_ops.RestoreV2(
            prefix=str(prefix), tensor_names=["secret"], shape_and_slices=[""], dtypes=[tf.float32]
        )
        tf.add(tf.nn.relu(tf.placeholder(tf.float32, [1, 3], "x"), "before"), secret, "y")

    path = support.frozen(tmp_path / "a.pb", define)
    with pytest.raises(zoo.ZooError, match=r"RestoreV2.*--outputs before"):
        support.convert(path, "onnx")
    assert passes(support.convert(path, "onnx", outputs="before"))


def test_tflite_hands_no_operator_to_tensorflow(small_build, tmp_path):
    file = Flatbuffer.parse(small_build.artifacts["tflite"].read_bytes())
    code = file.model.operatorCodes[file.graph.operators[-1].opcodeIndex]
    code.builtinCode = code.deprecatedBuiltinCode = schema.BuiltinOperator.CUSTOM
    code.customCode = b"FlexWriteFile"
    builder = library("flatbuffers").Builder()
    builder.Finish(file.model.Pack(builder), b"TFL3")
    (tmp_path / "a.tflite").write_bytes(builder.Output())
    for call in (zoo.load, lambda path: support.convert(path, "onnx")):
        with pytest.raises(zoo.ZooError, match=r"Refused.*FlexWriteFile"):
            call(tmp_path / "a.tflite")
