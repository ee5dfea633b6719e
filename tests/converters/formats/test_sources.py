import shutil

import numpy as np
import onnx
import pytest

import zoo
from tests import support
from tests.converters.formats.sources import passes
from tests.nets import Net, classifier
from zoo._core.libraries import library

X = np.random.default_rng(0).uniform(-1, 1, (3, 3, 24, 32)).astype("f")


@pytest.mark.parametrize("target", [target for target in support.TARGETS if target != "openvino"])
def test_each_of_our_files_is_a_source_whatever_its_name(target, small_build, tmp_path):
    path = small_build.artifacts[target]
    copy = tmp_path / ("mon modèle" + (path.suffix if path.is_dir() else ".DATA"))
    shutil.copytree(path, copy) if path.is_dir() else shutil.copy(path, copy)
    build = support.convert(copy, "ONNX, CoreML, tflite", tmp_path / "out")
    assert passes(build) and build.manifest["signature"] == small_build.manifest["signature"]
    assert build.manifest["preprocessing"] == small_build.manifest["preprocessing"]


def test_tensorflow_2_loads_our_saved_model(small_build):
    tf = library("tensorflow")
    outputs = tf.saved_model.load(str(small_build.artifacts["savedmodel"])).signatures["serving_default"](
        x=tf.constant(X)
    )
    assert support.relative(outputs["logits"].numpy(), zoo.load(small_build.artifacts["onnx"]).run(X)["logits"]) < 1e-5


def keras_model(keras):
    keras.utils.set_random_seed(0)
    layers, x = keras.layers, keras.Input((9, 12, 3), name="picture")
    y = layers.BatchNormalization(moving_mean_initializer="ones")(layers.SeparableConv2D(4, 3, 2, "same")(x))
    y = layers.Conv2DTranspose(3, 3, 2, "same", activation="relu")(layers.Dropout(0.5)(y))
    return keras.Model(x, [layers.Dense(2, name="zebra")(layers.Flatten()(y)), layers.UpSampling2D(name="apple")(y)])


@pytest.mark.parametrize("version", ["keras", "tf_keras"])
@pytest.mark.parametrize("suffix", [".h5", ".keras"])
def test_keras(version, suffix, tmp_path):
    keras_model(library(version)).save(path := tmp_path / f"net{suffix}")
    build = support.convert(path, "onnx,mlmodel")
    assert passes(build) and [spec["name"] for spec in build.manifest["signature"]["outputs"]] == ["zebra", "apple"]


def test_keras_and_core_ml_in_one_process_of_the_command_line(tmp_path):
    """Keras imports a part of SciPy, and coremltools the rest while its unused front ends are hidden."""
    keras_model(library("tf_keras")).save(tmp_path / "net.h5")
    done = support.cli("convert", tmp_path / "net.h5", "--targets", "mlmodel", "--jobs", 0, "--out", tmp_path / "out")
    assert done.returncode == 0, done.stderr


def test_saved_model_with_variables(tmp_path):
    keras_model(library("keras")).export(tmp_path / "two", verbose=False)
    tf = support.tensorflow()
    with tf.Graph().as_default(), tf.Session() as session:
        x = tf.placeholder(tf.float32, [None, 5, 6, 3])
        y = tf.nn.conv2d(x, tf.get_variable("w", [3, 3, 3, 2], use_resource=False), 1, "SAME")
        session.run(tf.global_variables_initializer())
        tf.saved_model.simple_save(session, str(tmp_path / "one"), {"picture": x}, {"maps": y})
    assert all(passes(support.convert(tmp_path / name, "onnx")) for name in ("one", "two"))


def test_external_data(tmp_path, cache):
    path = tmp_path / "net.onnx"
    onnx.save(classifier().proto(), path, save_as_external_data=True, location="net.data", size_threshold=64)
    first = support.convert(path, "onnx", cache=True)
    (tmp_path / "net.data").write_bytes((np.fromfile(tmp_path / "net.data", "f") * 0.9).tobytes())
    second = support.convert(path, "onnx", cache=True)
    assert passes(second) and first.manifest["artifacts"] != second.manifest["artifacts"]
    (tmp_path / "net.data").unlink()
    with pytest.raises(zoo.ZooError, match=r"net\.data, which is missing"):
        support.convert(path, "onnx")
    path.write_bytes(path.read_bytes().replace(b"net.data", b"../n.dat"))
    with pytest.raises(zoo.ZooError, match="outside its own folder"):
        zoo.load(path)


@pytest.mark.parametrize("opset", [7, onnx.defs.onnx_opset_version()])
def test_oldest_and_newest_opset(opset, tmp_path):
    net = Net((1, 3, 6, 7), opset)
    net.conv(3, 2)
    net.add("Flatten")
    net.add("Gemm", net.weights(84, 3), np.ones(3))
    assert passes(support.convert(net.save(tmp_path / "net.onnx"), "all"))


def test_nhwc_leaves_no_transpose(tmp_path):
    build = support.convert(classifier().save(tmp_path / "net.onnx"), "pb,onnx", nhwc=True)
    assert passes(build) and build.manifest["signature"]["inputs"][0]["shape"] == [None, 24, 32, 3]
    assert "Transpose" not in zoo.inspect(build.artifacts["pb"])["operators"]
    assert zoo.verify(build.folder, layers=True)["passed"]


def test_image_input_has_the_scaling_built_in(small_build, images, tmp_path):
    targets = sorted({"mlmodel", "mlpackage"} & set(support.TARGETS))
    build = support.convert(small_build.artifacts["onnx"], targets, tmp_path, image_input=True)
    assert (
        library("coremltools")
        .utils.load_spec(str(build.artifacts["mlmodel"]))
        .description.input[0]
        .type.HasField("imageType")
    )
    ours, theirs = (zoo.load(b.artifacts["mlmodel"]).predict(images)[0]["labels"][0] for b in (build, small_build))
    assert ours == pytest.approx(theirs, abs=1e-4) and passes(build) and zoo.verify(tmp_path)["passed"]


def test_tflite_with_a_dilated_layer_spelt_out(tmp_path):
    def define(tf, w):
        x = tf.space_to_batch_nd(tf.placeholder(tf.float32, [1, 7, 9, 3], "x"), [2, 2], [[2, 3], [2, 3]])
        tf.batch_to_space_nd(tf.tanh(tf.nn.conv2d(x, w(3, 3, 3, 4), 1, "VALID")), [2, 2], [[0, 1], [0, 1]])

    source = support.convert(support.frozen(tmp_path / "net.pb", define), "tflite").artifacts["tflite"]
    assert passes(support.convert(source, "onnx,pb,openvino", tmp_path / "back"))


def test_free_sizes_and_cuts(tmp_path):
    source = classifier(("N", 3, "H", "W")).save(tmp_path / "net.onnx")
    assert passes(support.convert(source, "pb,onnx,mlmodel,tflite,openvino"))
    build = support.convert(source, "mlmodel", tmp_path / "cut", inputs="x:1x3x10x14", outputs="project")
    assert passes(build) and build.manifest["signature"]["outputs"][0]["shape"] == [1, 16, 5, 7]
    with pytest.raises(zoo.ZooError, match="Did you mean 'project'"):
        support.convert(source, "pb", outputs="projct")
