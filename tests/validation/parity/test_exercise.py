"""Rules 1 and 3: the inputs reach the whole model, or the verdict is inconclusive."""

import numpy as np
import onnx
import pytest
from PIL import Image

import zoo
from tests import support
from tests.nets import Net, net_of
from tests.support import FAULTS, verdict

VERDICTS = FAULTS / "verdicts"
FACES = {"mean": 127, "std": 128}
PIXELS = {"mean": 127.5, "std": 127.5}
IMAGE = (1, 3, 8, 8)


@pytest.fixture
def trained(shared):
    return shared.parent / "faults" / "verdicts"


def parsed(path, text):
    onnx.save(onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 17]> {text}'), path)
    return path


@pytest.mark.parametrize(("source", "other"), [("face_strict", "face_strict_yx"), ("face", "face_few_boxes")])
def test_a_detector_finds_several_faces_without_samples(source, other, trained):
    assert verdict(trained / f"{source}.onnx", trained / f"{other}.onnx", **FACES)["status"] == "fail"


def test_scores_beside_coordinates_in_a_padded_table(trained, shared):
    files = trained / "face_fp16.onnx", trained / "face_fp16_wrong_column.onnx"
    with pytest.raises(zoo.CheckFailed) as error:
        zoo.verify(trained / "face.onnx", *files, samples=shared / "photos", **FACES)
    assert [result["status"] for result in error.value.result["results"]] == ["pass", "fail"]


def test_two_quantised_files_in_one_runtime_have_the_same_integers(trained, shared):
    paths = shared / "ssd_mobilenet_v1_coco_uint8.tflite", trained / "ssd_other_overlap.tflite"
    result = verdict(*paths, mean=0, std=1, samples=sorted((shared.parent / "data/coco/val2017").iterdir())[:8])
    assert (result["status"], result["precision"]) == ("fail", "fp32")


def test_samples_add_to_the_seeded_inputs(tmp_path):
    np.save(tmp_path / "squares.npy", np.random.default_rng(0).uniform(-1, 1, (2, 3, 224, 224)))
    paths = VERDICTS / "segmenter.onnx", VERDICTS / "segmenter_baked_size.onnx"
    for precision in (None, "int8"):
        assert verdict(*paths, samples=tmp_path / "squares.npy", precision=precision)["status"] == "fail"


def test_an_index_takes_every_value_that_is_valid(tmp_path):
    source = VERDICTS / "styles.onnx"
    assert verdict(source, source)["status"] == "pass"
    assert verdict(source, wrong := VERDICTS / "styles_misordered.onnx")["status"] == "fail"
    np.savez(tmp_path / "first.npz", x=np.random.default_rng(0).uniform(0, 255, (1, 3, 32, 32)), style=[0])
    assert verdict(source, wrong, precision="fp16", samples=tmp_path / "first.npz")["status"] == "fail"


def test_one_size_is_large(tmp_path):
    def capped(most):
        net = Net((1, 1, "H", "W"))
        net.add("Slice", [0], [most], [3])
        net.add("ReduceMean", axes=[3])
        return net.save(tmp_path / f"{most}.onnx")

    result = verdict(capped(2**30), capped(1024))
    assert result["status"] == "fail" and "large size" in result["said"]


def with_second_output(path, *steps):
    net = net_of(IMAGE, "Tanh")
    first = net.last
    for op, *others in steps:
        net.add(op, *others)
    net.outputs = [first, net.last]
    return net.save(path)


def test_one_idle_output_is_inconclusive_in_every_command(tmp_path):
    source = with_second_output(tmp_path / "net.onnx", ("Sub", 2.0), ("Relu",))
    assert "relu2 is always zero" in verdict(source, source)["message"]
    done = support.cli("convert", source, "--targets", "onnx", "--out", tmp_path / "out", "--jobs", 0)
    assert done.returncode == 2 and done.stderr.count("is always zero") == 1 and "always zero" not in done.stdout
    assert verdict(tmp_path / "out")["status"] == "inconclusive" and (tmp_path / "out" / "net.onnx").exists()


def test_an_output_that_no_input_reaches_is_compared_as_it_is(tmp_path):
    def with_priors(first):
        net = net_of(IMAGE, "Tanh")
        net.outputs = [net.last, net.add("Identity", on=net.constant([first, 0.5, 0.75]), name="priors")]
        return net.save(tmp_path / f"{first}.onnx")

    assert [verdict(with_priors(0.25), with_priors(first))["status"] for first in (0.25, 0.3)] == ["pass", "fail"]
    assert zoo.verify(support.convert(with_priors(0.25), "onnx", tmp_path / "out").folder)["passed"]


def suppressing(path, most=10, overlap=0.5, apart=2.0, suppresses=True):
    """Three boxes in a row, which overlap only if they are less than 1 apart."""
    boxes = ", ".join(str(value) for n in range(3) for value in (0.0, n * apart, 1.0, n * apart + 1))
    kept = """rows = NonMaxSuppression (boxes, scores, most, overlap)
        kept = Gather <axis = 1> (rows, two)"""
    return parsed(
        path,
        f"""g (float[1, 3, 8, 8] x) => (float[?] y)
        <float[1, 3, 4] boxes = {{{boxes}}}, int64[1] most = {{{most}}}, float[1] overlap = {{{overlap}}},
         int64 two = {{2}}, int64[3] shape = {{1, 1, 3}}, int64[1] flat = {{3}}> {{
        means = ReduceMean <axes = [2, 3]> (x)
        scores = Reshape (means, shape)
        list = Reshape (means, flat)
        {kept if suppresses else "best, kept = TopK (list, flat)"}
        y = Gather (list, kept) }}""",
    )


@pytest.mark.parametrize(
    ("apart", "change", "status", "said"),
    [
        (2.0, {}, "pass", ""),
        (2.0, {"most": 1000}, "pass", ""),
        (2.0, {"overlap": 0.6}, "inconclusive", "overlap is 0.6, and the source's is 0.5"),
        (2.0, {"suppresses": False}, "inconclusive", "never had to drop a box"),
        (0.2, {"suppresses": False}, "fail", "shape"),
    ],
)
def test_a_suppression_is_exercised_or_compared_by_its_constants(apart, change, status, said, tmp_path):
    source = suppressing(tmp_path / "a.onnx", apart=apart)
    result = verdict(source, suppressing(tmp_path / "b.onnx", apart=apart, **change))
    assert result["status"] == status and said in result["said"]


def branching(path, limit, gain=2.0):
    return parsed(
        path,
        f"""g (float[1, 3, 8, 8] x) => (float[1, 3, 8, 8] y) <float limit = {{{limit}}}, float gain = {{{gain}}}> {{
        mean = ReduceMean <keepdims = 0> (x)
        is_bright = Greater (mean, limit)
        y = If (is_bright) <then_branch = a () => (float[1, 3, 8, 8] p) {{ p = Mul (x, gain) }},
                            else_branch = b () => (float[1, 3, 8, 8] q) {{ q = Tanh (x) }}> }}""",
    )


def test_both_sides_of_a_branch_are_taken(tmp_path):
    reached, beyond = branching(tmp_path / "a.onnx", 0.0), branching(tmp_path / "b.onnx", 50.0)
    assert verdict(reached, reached, **PIXELS)["status"] == "pass"
    wrong = branching(tmp_path / "c.onnx", 50.0, gain=3.0)
    assert "branches on is_bright" in verdict(beyond, wrong, **PIXELS)["message"]
    assert "It branches" in verdict(net_of(IMAGE, "Tanh").save(tmp_path / "d.onnx"), wrong, **PIXELS)["message"]
    np.save(tmp_path / "x.npy", np.full(IMAGE, 60.0))
    assert verdict(beyond, wrong, samples=tmp_path / "x.npy", **PIXELS)["status"] == "fail"


def test_a_build_gets_the_inputs_that_verify_gets(tmp_path):
    source = net_of(IMAGE, "Tanh").save(tmp_path / "net.onnx")
    build = support.convert(source, "onnx")
    assert build.parity["results"][0]["inputs"] == verdict(source, build.artifacts["onnx"])["inputs"]


@pytest.mark.parametrize(
    ("given", "right", "wrong"),
    [
        ("uint16[1, 1, 24, 24]", "t = Cast <to = 1> (v)", "b = Cast <to = 2> (v) \n t = Cast <to = 1> (b)"),
        ("int16[1, 1, 24, 24]", "t = Cast <to = 1> (v)", "f = Cast <to = 1> (v) \n t = Relu (f)"),
        ("int64[1, 2]", "t = Cast <to = 1> (v)", "f = Cast <to = 1> (v) \n t = Min (f, side)"),
        ("float[1, 2]", "e = Equal (v, two) \n t = Cast <to = 1> (e)", "t = Sub (v, v)"),
        ("float[N, 4]", "t = Identity (v)", "t = Slice (v, first, five)"),
    ],
    ids=["depths", "a scan", "an image's size", "labels as floats", "rows"],
)
def test_a_second_input_enters_its_range(given, right, wrong, tmp_path):
    def model(name, steps):
        constants = "<float side = {640}, float two = {2}, int64[1] first = {0}, int64[1] five = {5}>"
        body = f"{steps} \n s = ReduceSum <keepdims = 0> (t) \n y = Add (x, s)"
        return parsed(
            tmp_path / name, f"g (float[1, 3, 16, 16] x, {given} v) => (float[1, 3, 16, 16] y) {constants} {{ {body} }}"
        )

    source = model("right.onnx", right)
    assert [verdict(source, other)["status"] for other in (source, model("wrong.onnx", wrong))] == ["pass", "fail"]


def test_a_lost_epsilon_shows_on_a_blank_image(tmp_path):
    def stretched(epsilon):
        net = Net(IMAGE)
        above = net.add("Sub", net.add("ReduceMin"), on="x")
        net.add("ReduceMax")
        net.add("Div", net.add("Add", epsilon), on=above)
        return net.save(tmp_path / f"{epsilon}.onnx")

    assert "blank image" in verdict(stretched(1e-8), stretched(0.0), mean=0, std=255)["said"]


def test_a_sample_is_also_run_at_its_own_size(tmp_path):
    def capped(most):
        net = net_of((1, 3, "H", "W"), "Slice", [0], [most], [2])
        net.add("ReduceMean", axes=[2])
        return net.save(tmp_path / f"{most}.onnx")

    Image.fromarray(np.random.default_rng(0).integers(256, size=(900, 40, 3), dtype=np.uint8)).save(tmp_path / "a.png")
    assert "at its own size" in verdict(capped(2**30), capped(800), samples=tmp_path / "a.png", **PIXELS)["said"]
