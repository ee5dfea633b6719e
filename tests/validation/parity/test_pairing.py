"""Rule 2: by name, then by position, and a pairing that was found by trying is inconclusive until it is stated."""

import onnx
import pytest

import zoo
from tests import support
from tests.nets import Net, net_of
from tests.support import FAULTS, verdict

VERDICTS = FAULTS / "verdicts"


@pytest.mark.parametrize(
    ("name", "status"), [("inputs_crossed", "fail"), ("outputs_crossed", "fail"), ("renamed", "pass")]
)
def test_renamed_tensors_keep_their_meaning(name, status):
    assert verdict(VERDICTS / "stereo.onnx", VERDICTS / f"stereo_{name}.onnx")["status"] == status


def renamed(name, path, names, reverse=False):
    model = onnx.load(VERDICTS / f"{name}.onnx")
    for value in (*model.graph.input, *model.graph.output):
        value.name = names.get(value.name, value.name)
    for node in model.graph.node:
        node.input[:], node.output[:] = ([names.get(n, n) for n in side] for side in (node.input, node.output))
    if reverse:
        model.graph.input.reverse()
    onnx.save(model, path)
    return path


def test_names_go_before_position(tmp_path):
    right, crossed = (renamed(f"stereo_{n}", tmp_path / f"{n}.onnx", {}, True) for n in ("renamed", "inputs_crossed"))
    assert [verdict(VERDICTS / "stereo.onnx", path)["status"] for path in (right, crossed)] == ["pass", "fail"]


@pytest.mark.parametrize("side", ["inputs", "outputs"])
def test_a_pairing_that_was_found_by_trying_passes_once_it_is_stated(side, tmp_path):
    names = {"left_image": "p", "right_image": "q", "output_size": "r", "output_offset": "s"}
    paths = VERDICTS / "stereo.onnx", renamed(f"stereo_{side}_crossed", tmp_path / "other.onnx", names)
    result = verdict(*paths)
    assert result["status"] == "inconclusive"
    advised = result["message"].partition("If that is meant: ")[2].split()
    assert support.cli("verify", *paths, *advised).returncode == 0
    assert verdict(VERDICTS / "stereo.onnx", renamed("stereo_renamed", tmp_path / "r.onnx", names))["status"] == "pass"


def test_a_transposed_map_is_no_layout():
    assert verdict(VERDICTS / "depth.onnx", VERDICTS / "depth_transposed.onnx")["status"] == "fail"


def test_two_exchanged_axes_have_two_readings(tmp_path):
    def table(order):
        net = net_of((1, 3, 6, 8), "ReduceMean", axes=[1], keepdims=0)
        net.add("Transpose", perm=order, name="y")
        return net.save(tmp_path / f"{order[1]}.onnx")

    paths = table([0, 1, 2]), table([0, 2, 1])
    result = verdict(*paths)
    assert result["status"] == "inconclusive" and "--pair y=y@0,2,1" in result["message"]
    assert verdict(*paths, pair="y=y@0,2,1")["status"] == "pass"


def test_other_tools_names_order_and_layout(tmp_path):
    reference, candidate = Net(("N", 3, 6, 8)), Net((1, 6, 8, 3))
    reference.outputs = [reference.add("Tanh", name="map"), reference.add("ReduceMax", axes=[1, 2, 3], name="peak")]
    whole = candidate.add("Tanh", name="Identity_1:0")
    candidate.outputs = [candidate.add("ReduceMax", axes=[1, 2, 3], name="Identity:0"), whole]
    result = verdict(reference.save(tmp_path / "a.onnx"), candidate.save(tmp_path / "b.onnx"))
    notes = " ".join(result["notes"])
    assert result["status"] == "pass" and "NCHW to NHWC" in notes and "Identity_1:0 is paired with map" in notes


@pytest.mark.parametrize("pair", ["left", "left=nothing", "size=output_size@0,1"])
def test_a_pair_that_cannot_be_meant(pair):
    with pytest.raises(zoo.ZooError, match="--pair"):
        zoo.verify(VERDICTS / "stereo.onnx", VERDICTS / "stereo_renamed.onnx", pair=pair)
