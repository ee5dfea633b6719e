import json
import subprocess
import sys

import numpy as np
import pytest

import zoo
from tests import support
from tests.nets import Net
from tests.validation.accuracy import scenes
from tests.validation.accuracy.scenes import RAW, class_folders, colour_classifier, save, values
from zoo._core.machine import this_machine
from zoo._store.tuned_choice import Trial, Tuned, Tuning

COLOURS = {"0": ["red"] * 10, "1": ["green"] * 10, "2": ["blue"] * 20}


@pytest.fixture
def colours(tmp_path):
    """Labels, a model that is always right, and one that takes red for green."""
    good, bad = colour_classifier(tmp_path / "good.onnx"), colour_classifier(tmp_path / "<b>bad.onnx", 3, (1, 1, 2))
    return class_folders(tmp_path / "data", COLOURS), good, bad


def test_the_command_compares_times_reports_and_fails_on_a_loss(colours, tmp_path):
    data, good, bad = colours
    arguments = ("--data", data, "--mean", 0, "--std", 255, "--max-loss", "20%", "--report", tmp_path / "report")
    done = support.cli("evaluate", bad, "--against", good, *arguments, "--json")
    assert done.returncode == 1 and "from 100.0% to 75.0%" in done.stderr
    assert [values(result)["top1"] for result in done.json["results"]] == [1, 0.75]
    assert done.json["differences"][0]["value"] == -0.25 and done.json["differences"][0]["high"] < 0
    assert json.loads((tmp_path / "report/evaluation.json").read_text("utf-8")) == done.json
    page = (tmp_path / "report/evaluation.html").read_text("utf-8")
    assert (page.count("data:image/jpeg"), page.count('class="number"')) == (6, 2)
    assert "<b>bad" not in page + (tmp_path / "report/evaluation.md").read_text("utf-8") and "&lt;b&gt;bad" in page
    assert zoo.evaluate(good, bad, data=data, max_loss=0.25, speed=False, **RAW)["losses"][0]["passed"]


def test_an_onnx_file_is_evaluated_without_tensorflow(tmp_path):
    scenes.project(tmp_path, (3, 4))
    script = (
        "import sys, zoo._cli\ntry: zoo._cli.main()\nfinally: print(sorted({'tensorflow', 'onnx'} & set(sys.modules)))"
    )
    options = ("--task", "heatmaps", "--mean", "0", "--std", "1", "--margin", "none", "--report", tmp_path)
    options += ("--labels", scenes.named(tmp_path))
    command = ("evaluate", scenes.dot_finder(tmp_path / "model.onnx"), "--data", tmp_path, *options)
    printed = subprocess.check_output([sys.executable, "-P", "-c", script, *command], text=True)
    assert "whole images  5.00 px (5.00 to 5.00)" in printed and "tensorflow" not in printed.splitlines()[-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_loss": 1}, "give --max-loss 1% or 0.01"),
        ({"max_loss": "100%"}, "the loss of all of it"),
        ({"max_loss": "nan"}, "takes an amount"),
        ({"max_loss": 0, "mean": 0, "std": 1e9}, "about what guessing gives"),
        ({"frames": "30:50"}, "some of the 40"),
        ({"margin": 20}, "--margin is for pose models"),
        ({"data": None}, "Give labelled images"),
    ],
)
def test_a_request_that_could_mislead_is_refused(colours, options, message):
    data, *models = colours
    with pytest.raises(zoo.ZooError, match=message) as refusal:
        zoo.evaluate(*models, **{"data": data, "speed": False} | RAW | options)
    assert refusal.value.exit_status == 2


def test_a_report_replaces_only_one_of_the_same_models_and_labels(colours, tmp_path):
    data, good, bad = colours
    options = {"data": data, "speed": False, "report": tmp_path / "report"} | RAW
    zoo.evaluate(good, **options)
    zoo.evaluate(good, bad, **options)
    for models, frames in (([good], None), ([good, bad], "0:20")):
        with pytest.raises(zoo.ZooError, match="would be lost"):
            zoo.evaluate(*models, frames=frames, **options)


def test_a_report_with_another_margin_is_kept(tmp_path):
    scenes.project(tmp_path, (3, 4))
    options = {"data": tmp_path, "task": "heatmaps", "mean": 0, "std": 1, "speed": False, "report": tmp_path / "report"}
    options["labels"] = scenes.named(tmp_path)
    zoo.evaluate(model := scenes.dot_finder(tmp_path / "model.onnx"), margin=20, **options)
    with pytest.raises(zoo.ZooError, match="another --margin"):
        zoo.evaluate(model, margin="none", **options)


def test_a_report_and_a_builds_figures_name_no_person_and_no_folder_above(tmp_path, monkeypatch):
    home = tmp_path / "alice"
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("USERPROFILE", str(home))
    monkeypatch.chdir(tmp_path)
    table, _ = scenes.project(home, (3, 4))
    table = table.rename(table.with_name("CollectedData_alice.csv"))
    scenes.write(table, table.read_text() + "labeled-data/day1/img9.png\n")
    usage = {"task": "heatmaps", "labels": scenes.named(home)} | RAW
    models = [scenes.dot_finder(home / folder / "model.onnx") for folder in (".", "labeled-data")]
    build = support.convert(models[0], "onnx", home / "pose", **usage).folder
    options = {"margin": "none", "speed": False} | usage
    for data, name in ((table, "CollectedData.csv"), (home, "~")):
        document = zoo.evaluate(build, *models, data=data, report=tmp_path / "reports" / name[-1], **options)
        assert document["data"]["name"] == name
        assert [each["model"] for each in document["results"]] == ["pose/model.onnx", "model.onnx", "model.onnx (2)"]
    results = [scenes.write(home / f"{name}.json", {"keypoints": [[[[1], [2]]]]}) for name in "ab"]
    zoo.evaluate(results[0], against=results[1], report=tmp_path / "reports" / "tracks")
    files = [build / "accuracy.json", *tmp_path.glob("reports/*/evaluation.*")]
    assert len(files) == 10
    assert not [file for file in files for word in ("alice", tmp_path.name) if word in file.read_text("utf-8")]
    monkeypatch.chdir(home)
    assert zoo.evaluate(models[1], data=home, **options)["results"][0]["model"] == "labeled-data/model.onnx"


def test_scaling_is_for_the_models_that_have_none(colours, tmp_path):
    data, good, _ = colours
    build = support.convert(good, "onnx", **RAW)
    results = zoo.evaluate(build.folder, good, data=data, mean=255, std=-255, speed=False)["results"]
    assert [values(result)["top1"] for result in results] == [1, 0]


def test_a_release_carries_the_figures_of_its_own_bytes(colours, tmp_path):
    data, good, bad = colours
    folder = support.convert(good, "onnx", **RAW).folder
    for frames in (None, "0:20", None):
        zoo.evaluate(folder, data=data, frames=frames, speed=False)
    zoo.evaluate(folder, data=data, mean=255, std=-255, speed=False)  # Not the model that the build describes.
    (build,) = zoo.release(folder, out=tmp_path / "release")["builds"]
    figures = [(x["data"]["pictures"], values(*x["results"])["top1"]) for x in build["accuracy"]["evaluations"]]
    assert figures == [(20, 1), (40, 1)] and tmp_path.name not in json.dumps(build["accuracy"])
    assert "## Accuracy on 40 images of data" in (tmp_path / "release/good.md").read_text("utf-8")
    (pulled,) = zoo.pull("good", source=tmp_path / "release", out=tmp_path / "pulled")
    assert json.loads((pulled.folder / "accuracy.json").read_text("utf-8")) == build["accuracy"]
    users_own = scenes.write(pulled.folder / "accuracy.json", {"top1": 0.9})
    zoo.evaluate(pulled.folder, data=data, speed=False)
    assert users_own.read_text("utf-8") == '{"top1": 0.9}'
    support.convert(bad.replace(good), "onnx", **RAW)
    assert zoo.release(folder, out=tmp_path / "release")["builds"][0]["accuracy"] is None


def test_a_build_folder_includes_the_variant_that_tuning_chose(colours):
    data, good, bad = colours
    build = support.convert(good, "onnx", **RAW)
    variant = support.convert(bad.replace(good), "onnx", build.folder / "tuned" / "int8", **RAW)
    ours, theirs = (each.manifest["artifacts"]["onnx"]["sha256"] for each in (build, variant))
    way = {"runtime": "onnxruntime", "device": "cpu", "threads": 1}
    choice = Trial(artifact=good.name, precision="int8", is_variant=True, sha256=theirs, **way)
    tuned = Tuned(machine=this_machine(), artifacts={"onnx": ours}, choice=choice, trials=())
    scenes.write(build.folder / "tuning.json", Tuning(machines={this_machine().key: tuned}).model_dump_json())
    results = zoo.evaluate(build.folder, data=data, speed=False)["results"]
    assert [values(result)["top1"] for result in results] == [1, 0.75]


@pytest.fixture(scope="module")
def close_calls(tmp_path_factory):
    """A model that tells redder from greener. In half of the labelled images, it is by less than int8 can hold."""
    root, random = tmp_path_factory.mktemp("close"), np.random.default_rng(0)
    net = Net(("N", 3, 8, 8))
    net.add("Conv", np.eye(3).reshape(3, 3, 1, 1), np.zeros(3))
    net.add("GlobalAveragePool")
    net.add("Conv", 20 * np.eye(3)[:2].reshape(2, 3, 1, 1), np.zeros(2))
    net.add("Flatten")
    net.add("Softmax")
    for number in range(24):
        save(root / "typical" / f"{number}.png", random.integers(0, 30, (8, 8, 3)) + random.integers(0, 226, 3))
        pixels = np.full((8, 8, 3), 40 + 5 * number)
        pixels[(0, 0) if number < 12 else ...][..., number % 2] += 1 if number < 12 else 60
        save(root / "data" / str(number % 2) / f"{number}.png", pixels)
    return net.save(root / "model.onnx"), {"calibration": root / "typical", "data": root / "data"}


def test_int8_that_agrees_but_loses_too_much_keeps_layers_in_float_or_fails(close_calls, tmp_path):
    source, images = close_calls
    options = {"precision": "int8", "cache": True} | images | RAW
    build = support.convert(source, "onnx", tmp_path / "loose", max_loss="30%", **options)
    (result,) = build.parity["results"]
    assert (result["status"], result["accuracy"]["baseline_value"], result["accuracy"]["value"]) == ("pass", 1, 0.25)
    assert values(*zoo.evaluate(build.folder, data=images["data"], speed=False)["results"])["top1"] == 0.75
    zoo.release(build.folder, out=tmp_path / "release")
    assert "top-1 goes from 100.0% to 75.0%" in (tmp_path / "release/model.md").read_text("utf-8")
    (result,) = support.convert(source, "onnx", tmp_path / "strict", max_loss="10%", **options).parity["results"]
    assert result["kept_in_float"] and result["accuracy"]["value"] == 0

    one_layer, kernel = Net(("N", 3, 8, 8)), np.full((8, 8), 0.1)
    kernel[0, 0] /= 150  # The pixel that decides the close calls, under half a step of 7 bits.
    one_layer.add("Conv", np.eye(3)[:2, :, None, None] * kernel, np.zeros(2))
    one_layer.add("Softmax", axis=1)
    with pytest.raises(zoo.CheckFailed, match=r"a loss of 25.0% .* where 10.0% is allowed"):
        support.convert(one_layer.save(tmp_path / "one.onnx"), "onnx", max_loss="10%", **options)
    assert not (tmp_path / "one-out/one.onnx").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_loss": "1%"}, "needs labelled"),
        ({"data": "."}, "needs --max-loss"),
        ({"data": ".", "max_loss": 0}, "fp16 or"),
    ],
)
def test_labels_that_would_check_nothing_are_refused(options, message, tmp_path):
    with pytest.raises(zoo.ZooError, match=message):
        zoo.convert(tmp_path / "model.onnx", "onnx", **options)


def test_tuning_drops_what_loses_too_much(close_calls, tmp_path, monkeypatch):
    # The timings only choose among what is left.
    monkeypatch.setattr("zoo._tuning.screening._SECONDS", 0.01)
    monkeypatch.setattr("zoo._tuning.search._FINALISTS", 1)
    source, images = close_calls
    support.convert(source, "tflite", tmp_path, **RAW)
    support.convert(source, "onnx", tmp_path, precision="int8", calibration=images["calibration"], **RAW)
    tuned = zoo.tune(tmp_path, data=images["data"], max_loss="10%")
    (reduced,) = [x for x in tuned["trials"] if (x["precision"], x["runtime"]) == ("int8", "onnxruntime")]
    assert "where 10.0% is allowed" in reduced["dropped"]
    assert (tuned["choice"]["precision"], tuned["choice"]["accuracy"]["value"]) == ("fp32", 0)
