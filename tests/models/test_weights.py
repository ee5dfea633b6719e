import shutil

import numpy as np
import pytest
import safetensors.numpy

import zoo
from tests import support
from tests.models.loading import KERNEL, kernel, load, variables
from zoo._core import wire


@pytest.mark.parametrize(
    "name", ["model.ckpt-7", "model.ckpt-7.index", "model.ckpt-7.data-00000-of-00001", "checkpoint", ""]
)
def test_checkpoint_is_found_by_any_of_its_names(name, prefix, values):
    instance = load(prefix.parent / name)
    assert np.array_equal(kernel(instance), values[KERNEL])
    assert instance.options["classes"] == 5 and instance.weights.moving_averages == len(values)
    assert "moving averages for all" in instance.model.notes[0]


def test_raw_values_on_request(prefix, values):
    assert np.array_equal(kernel(load(prefix, raw=True)), values[KERNEL] * 1.5)


def test_checkpoint_in_a_folder_with_odd_characters(prefix, values, tmp_path):
    folder = shutil.copytree(prefix.parent, tmp_path / "été [v2]")
    assert np.array_equal(kernel(load(folder)), values[KERNEL])


def test_checkpoint_in_one_file_as_slim_published_them(values, tmp_path):
    support.tensorflow().raw_ops.Save(
        filename=str(tmp_path / "old.ckpt"), tensor_names=list(values), data=list(values.values())
    )
    assert np.array_equal(kernel(load(tmp_path / "old.ckpt")), values[KERNEL])


def test_npz_safetensors_and_caffe(values, tmp_path):
    np.savez(tmp_path / "w.npz", **values, **{"AuxLogits/weights": np.ones((1, 1, 3, 9), "f")})
    safetensors.numpy.save_file(values, tmp_path / "w.safetensors")

    def blob(x):
        sizes = b"".join(wire.varint_field(1, size)[1:] for size in x.shape)
        return wire.bytes_field(7, wire.bytes_field(5, x.tobytes()) + wire.bytes_field(7, wire.bytes_field(1, sizes)))

    layers = [name.removesuffix("/weights") for name in values if name.endswith("weights")]
    messages = [
        wire.bytes_field(1, n.encode())
        + blob(values[f"{n}/weights"].transpose(3, 2, 0, 1))
        + blob(values[f"{n}/biases"])
        for n in layers
    ]
    (tmp_path / "w.caffemodel").write_bytes(
        wire.bytes_field(1, b"net") + b"".join(wire.bytes_field(100, m) for m in messages)
    )
    for path in tmp_path.iterdir():
        assert np.array_equal(kernel(load(path)), values[KERNEL])


@pytest.mark.parametrize(
    ("change", "message"),
    [(None, "lacks 1"), (np.ones((1, 1, 2, 2), "f"), r"\[1, 1, 2, 2\]"), (np.full((1, 1, 128, 16), np.nan), "NaN")],
)
def test_a_bad_variable_is_named(change, message, values, tmp_path):
    np.savez(tmp_path / "w.npz", **{k: v for k, v in (values | {KERNEL: change}).items() if v is not None})
    with pytest.raises(zoo.ZooError, match=message) as error:
        load(tmp_path / "w.npz")
    assert KERNEL in str(error.value)


@pytest.mark.parametrize(("damage", "message"), [("remove", "data file"), ("truncate", "truncated")])
def test_incomplete_checkpoint(damage, message, prefix, tmp_path):
    (data,) = shutil.copytree(prefix.parent, tmp_path / "copy").glob("*.data-*")
    data.unlink() if damage == "remove" else data.write_bytes(data.read_bytes()[:5000])
    with pytest.raises(zoo.ZooError, match=message):
        load(tmp_path / "copy")


def test_more_stacks_than_the_weights_hold(tmp_path):
    np.savez(tmp_path / "w.npz", **variables("hourglass", stacks=1, parts=11))
    assert load(tmp_path / "w.npz", "hourglass").options == {"stacks": 1, "parts": 11, "width": 1, "size": (256, 256)}
    with pytest.raises(zoo.ZooError, match="too few"):
        load(tmp_path / "w.npz", "hourglass", stacks=2)


def test_fewer_stacks_from_a_frozen_graph(tmp_path):
    options = {"parity": False, "jobs": 0, "cache": False, "parts": 3}
    two = zoo.build("hourglass", "pb", stacks=2, out=tmp_path / "two", **options)
    one = zoo.build("hourglass", "pb", stacks=1, out=tmp_path / "one", **options)
    cut = zoo.build("hourglass", "pb", stacks=1, weights=two.artifacts["pb"], out=tmp_path / "cut", **options)
    assert zoo.verify(one.artifacts["pb"], cut.artifacts["pb"])["passed"]
    assert not cut.manifest["weights"]["trained"]


@pytest.mark.parametrize("target", ["onnx", "tflite"])
def test_weights_from_a_model_file(target, tmp_path):
    options = {"parity": False, "jobs": 0, "cache": False}
    first = zoo.build("mobilenet_v2", target, width=0.35, size=64, classes=7, out=tmp_path / "first", **options)
    second = zoo.build("mobilenet_v2", "pb", weights=first.artifacts[target], out=tmp_path / "second", **options)
    assert second.manifest["options"] == first.manifest["options"]
    assert zoo.verify(first.artifacts[target], second.artifacts["pb"])["passed"]
    with pytest.raises(zoo.ZooError, match="does not fit mobilenet_v1"):
        load(first.artifacts[target], "mobilenet_v1")
