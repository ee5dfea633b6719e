"""Every command that writes is run onto another input's result, an edited result and a user's own files."""

import contextlib
import os
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file

import zoo
from tests import support
from tests.nets import classifier
from tests.pose.training.scenes import FACE, Scene
from tests.validation.accuracy.scenes import RAW, class_folders, colour_classifier
from zoo._cli.commands import HELP
from zoo._store.overwriting import WouldOverwrite

HEAD = Scene(FACE, length=80, sizes=((96, 96),), view="fixed")
TRAINING = {"steps": 2, "size": 64, "width": 0.125, "threads": 1}
USAGE = {"mean": 127.5, "std": 127.5, "task": "classification"}
TRACKING = support.FAULTS / "tracking"


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Two of everything, under the same names."""
    made = []
    for number in range(2):
        folder = tmp_path_factory.mktemp("input")
        model = classifier(channels=16 + 8 * number).save(folder / "model.onnx")
        build = support.convert(model, "onnx", folder / "model", **USAGE).folder
        zoo.release(build, out=folder / "release")
        Image.new("RGB", (32, 24), (200 * number, 90, 90)).save(image := folder / "cat.png")
        data = HEAD.project(folder / "data", 12, seed=number)
        weights = folder / "pose.safetensors"
        if not made:
            zoo.train(data, folder / "trained", **TRAINING)
            variables = load_file(folder / "trained" / weights.name)
        first_layer = variables["HourGlass/Conv/weights"]
        save_file(variables | {"HourGlass/Conv/weights": first_layer * np.float32(1 + number)}, weights)
        colours = class_folders(folder / "colours", {"0": ["red"] * (3 + number), "1": ["green"], "2": ["blue"]})
        video = folder / "dot.seq"
        shutil.copy(TRACKING / ("version5_raw.seq", "version5_jpeg.seq")[number], video)
        files = {"model": model, "build": build, "image": image, "data": data, "weights": weights}
        made.append(SimpleNamespace(folder=folder, colours=colours, video=video, **files))
    return made


def by_command(*arguments, overwrite=False):
    done = support.cli(*arguments, *["--overwrite"] * overwrite)
    if "--overwrite" in done.stderr:
        raise WouldOverwrite(done.stderr)
    assert done.returncode == 0, done.stderr


def build(given, out, **more):
    zoo.build("hourglass", "onnx", weights=given.weights, parity=False, jobs=0, out=out, **more)


def evaluate(given, out, **more):
    model = colour_classifier(given.folder / "colours.onnx")
    zoo.evaluate(model, data=given.colours, report=out, speed=False, **RAW, **more)


def bench(given, out, **more):
    zoo.bench(given.model, out=out / "timings.json", processes=2, seconds=0.02, **more)


def web(given, out, **more):
    if not os.environ.get("ZOO_WEB_PACKAGES"):
        pytest.skip("ZOO_WEB_PACKAGES is not set: see .ci/browser")
    zoo.web(given.build, out=out, **more)


def gpu_report(given, out, **more):
    """The networks that it builds and times are always the same, so two results stand in for two machines'."""
    from zoo._api import gpu_report

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gpu_report, "_results", lambda *_: [zoo.verify(given.build)])
        gpu_report.write_gpu_report([], out, more.get("overwrite", False), print)


WRITERS = {
    "build": build,
    "convert": lambda given, out, **more: support.convert(given.model, "onnx", out, **USAGE, **more),
    "pull": lambda given, out, **more: zoo.pull("model", source=given.folder / "release", out=out, **more),
    "release": lambda given, out, **more: zoo.release(given.build, out=out, **more),
    "report": lambda given, out, **more: zoo.report(given.build, out=out, **more),
    "verify": lambda given, out, **more: by_command("verify", given.build, "--report", out, **more),
    "track": lambda given, out, **more: zoo.track_all(given.video, pipeline=TRACKING / "dot", out=out, **more),
    "train": lambda given, out, **more: zoo.train(given.data, out, **TRAINING, **more),
    "run": lambda given, out, **_: by_command("run", given.build, given.image, "--draw", out),
    "evaluate": evaluate,
    "bench": bench,
    "web": web,
    "doctor": gpu_report,
}
IN_PLACE, READERS = {"tune", "cache"}, {"list", "info", "inspect"}
"""The first have no folder of their own to write, and have their own tests below."""


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def leaves_alone(files, command, *arguments):
    """A command that is refused changes nothing. One that finds a way keeps `files`. Return whether it was refused."""
    folder = arguments[-1]
    before = contents(folder)
    try:
        command(*arguments)
    except zoo.ZooError as error:
        assert "--overwrite" in str(error) and contents(folder) == before
        return True
    assert {file: before[file] for file in files}.items() <= contents(folder).items()
    return False


def edit(file):
    if file.suffix == ".png":
        with Image.open(file) as image:
            image.rotate(180).save(file)
    else:
        file.write_bytes(file.read_bytes() + b"\n")


def test_every_command_is_in_the_table():
    assert {*WRITERS, *IN_PLACE, *READERS} == set(HELP)


@pytest.mark.parametrize("name", WRITERS)
def test_a_command_replaces_only_its_own_unchanged_result_of_the_same_input(name, inputs, tmp_path):
    command, (ours, other), out = WRITERS[name], inputs, tmp_path / "out"
    command(ours, out)
    command(ours, out)
    entries = sorted(out.glob("[!.]*"))
    assert entries

    for entry in entries:
        file = next(path for path in (entry, *sorted(entry.rglob("[!.]*"))) if path.is_file())
        written = file.read_bytes()
        edit(file)
        leaves_alone([file], command, ours, out)
        file.write_bytes(written)

    own = tmp_path / "own"
    for entry in reversed(entries):  # A name that is kept and worked around stays for the next.
        file = own / entry.name / "notes.txt" if entry.is_dir() else own / entry.name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("mine")
        leaves_alone([file], command, ours, own)
        shutil.rmtree(own)

    if leaves_alone(before := contents(out), command, other, out):
        command(other, out, overwrite=True)
        assert contents(out) != before
    else:
        assert name == "run"  # It takes the next free name.


def test_tune_keeps_an_edited_choice_and_another_build_in_its_place(inputs, tmp_path):
    folder, samples = shutil.copytree(inputs[0].build, tmp_path / "build"), tmp_path / "samples.npy"
    np.save(samples, np.random.default_rng(0).uniform(-1, 1, (64, 3, 24, 32)).astype("f"))

    def tune(folder):
        zoo.tune(folder, calibration=samples)

    (folder / "tuning.json").write_text("mine")
    assert leaves_alone([], tune, folder)
    (folder / "tuning.json").unlink()
    shutil.copytree(inputs[1].build, folder / "tuned" / "int8")
    assert leaves_alone([], tune, folder)
    zoo.tune(folder)
    edit(folder / "tuning.json")
    assert leaves_alone([], tune, folder)


def test_the_cache_removes_only_its_own_entries(inputs, cache, monkeypatch, tmp_path):
    kinds = ("builds", "models", "weights", "releases", "web", "engines")
    for file in (cache / kind / name for kind in kinds for name in ("mine.ckpt", "mouse/model.ckpt", "hourglass/x.pb")):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("mine")
    shutil.copytree(inputs[1].build, cache / "builds" / "my-build")
    own = contents(cache)
    support.convert(inputs[0].model, "onnx", tmp_path / "first", cache=True)
    assert len(zoo.list_cache()) == 1
    monkeypatch.setattr("zoo._store.build_cache._LARGEST", 1)
    support.convert(inputs[1].model, "onnx", tmp_path / "second", cache=True)
    assert len(zoo.list_cache()) < 2 and own.items() <= contents(cache).items()
    zoo.clear_cache()
    assert not zoo.list_cache() and contents(cache) == own


def test_a_release_of_one_build_keeps_one_of_two(inputs, tmp_path):
    zoo.release(*(given.build for given in inputs), name=["a", "b"], out=tmp_path)
    assert leaves_alone([], lambda out: zoo.release(inputs[0].build, name="a", out=out), tmp_path)


def test_an_untrained_build_gives_way_to_a_trained_one_and_not_the_reverse(inputs, tmp_path):
    def untrained(out):
        zoo.build("hourglass", "onnx", stacks=1, width=0.125, size=64, parity=False, jobs=0, out=out)

    untrained(tmp_path)
    build(inputs[0], tmp_path)
    assert leaves_alone([], untrained, tmp_path)


def test_a_retrained_source_replaces_its_build_and_a_target_can_be_added(inputs, tmp_path):
    source, out = shutil.copy(inputs[0].model, tmp_path / "model.onnx"), tmp_path / "out"
    support.convert(source, "onnx", out)
    assert set(support.convert(source, "mlmodel", out).artifacts) == {"onnx", "mlmodel"}
    shutil.copy(inputs[1].model, source)
    assert leaves_alone([], lambda out: support.convert(source, "onnx", out), out)  # The .mlmodel would go.
    before = (out / "model.mlmodel").read_bytes()
    assert support.convert(source, "onnx,mlmodel", out).artifacts["mlmodel"].read_bytes() != before


@pytest.mark.parametrize("is_retrained", [False, True])
def test_a_target_that_fails_keeps_its_good_file(is_retrained, inputs, tmp_path, monkeypatch):
    from zoo._build.export import export_targets

    source, out = shutil.copy(inputs[0].model, tmp_path / "model.onnx"), tmp_path / "out"
    good = support.convert(source, "onnx,mlmodel", out).artifacts["mlmodel"].read_bytes()

    def failing(*arguments):
        done = export_targets(*arguments)
        result = done["mlmodel"].result.model_copy(update={"status": "fail", "message": "planted"})
        return done | {"mlmodel": done["mlmodel"].model_copy(update={"result": result, "artifact": None})}

    monkeypatch.setattr("zoo._build.export.export_targets", failing)
    if is_retrained:
        shutil.copy(inputs[1].model, source)
    with pytest.raises(zoo.CheckFailed):
        support.convert(source, "onnx,mlmodel", out)
    assert (out / "model.mlmodel").read_bytes() == good
    assert {result["target"] for result in zoo.verify(out)["results"]} == {"onnx", "mlmodel"}


def test_what_finder_leaves_in_a_folder_artifact_is_no_change(small_build, tmp_path):
    folder = shutil.copytree(small_build.folder, tmp_path / "build")
    for target in {"savedmodel", "mlpackage"} & small_build.artifacts.keys():
        (folder / small_build.artifacts[target].name / ".DS_Store").write_bytes(b"\0\0\0\1Bud1")
    assert support.statuses(zoo.verify(folder)) == {"pass"}


def test_restart_keeps_corrected_labels_and_overwrite_loses_nothing_to_a_refusal(inputs, tmp_path, monkeypatch):
    given, out = inputs[0], shutil.copytree(inputs[0].folder / "trained", tmp_path / "out")
    monkeypatch.setattr("zoo._pose.training.teacher._LEAST_SCORE", 0)  # This teacher has had two steps.
    monkeypatch.setattr("zoo._pose.training.teacher._SURE_SHARE", 0)
    before = contents(out)
    with pytest.raises(zoo.ZooError, match="is part of what would be replaced"):
        zoo.train(given.data, out, weights=out / "pose.safetensors", overwrite=True, **TRAINING)
    with pytest.raises(zoo.ZooError, match="Too few frames"):
        zoo.train(given.image, out, teacher=given.folder / "trained", overwrite=True, **TRAINING)
    assert contents(out) == before

    def student(out):
        with contextlib.suppress(KeyboardInterrupt):
            zoo.train(given.data, out, teacher=given.folder / "trained", restart=True, **TRAINING)

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("zoo._pose.training.run.read_start", interrupt)
    student(out := tmp_path / "student")
    student(out)
    edit(next(out.glob("model-labelled/*/*/*.csv")))
    assert leaves_alone([], student, out)
