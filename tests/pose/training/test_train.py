"""`zoo train` from end to end, on drawn animals. One run learns; the others take a few steps."""

import csv
import json
import shutil
import subprocess
import time

import numpy as np
import pytest
import yaml
from PIL import Image
from safetensors.numpy import load_file

import zoo
from tests import support
from tests.pose.training.scenes import BLACK_AND_WHITE, FACE, Scene
from zoo._inference.runner import Settings
from zoo._pose.pipeline.pipeline_file import read_pipeline, write_pipeline
from zoo._pose.training.dataset import Dataset
from zoo._pose.training.folder import TrainingFolder
from zoo._store.staging import staged

PAIR = Scene(coats=BLACK_AND_WHITE, length=56, sizes=((200, 200),), missing=0.03)
HEAD = Scene(FACE, length=80, sizes=((100, 96), (96, 96)), view="fixed")
BRIEF = {"steps": 6, "size": 64, "width": 0.125, "threads": 2}


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pair")
    data, test = PAIR.project(folder / "data", 60), PAIR.project(folder / "test", 12, seed=1)
    arguments = ("train", data, "--test", test, "--out", folder / "out", "--steps", 160, "--size", 64, "--threads", 2)
    done = support.cli(*arguments, "--json")
    assert done.returncode == 0, done.stderr
    return folder, arguments, done


@pytest.fixture(scope="module")
def head(tmp_path_factory):
    folder = tmp_path_factory.mktemp("head")
    return folder, zoo.train(HEAD.project(folder / "data", 20), folder / "out", **BRIEF)


def tracked_pair(folder):
    """Return the distances [frames, answer, animal] of the poses in a video, and how far apart the animals are."""
    truth = PAIR.video(folder / "film.mp4", 60)
    tracking = zoo.track(folder / "film.mp4", pipeline=folder / "out")
    found = np.array([row["keypoints"] for row in tracking]).swapaxes(2, 3)
    assert tracking.animals == ["black", "white"]
    between = np.linalg.norm(truth[:, 0].mean(axis=1) - truth[:, 1].mean(axis=1), axis=1)
    return np.linalg.norm(found[:, :, None] - truth[:, None], axis=-1).mean(axis=-1), between


def test_seconds_of_training_tell_two_unlike_animals_apart_where_they_do_not_touch(pair):
    apart, between = tracked_pair(pair[0])
    assert (between > PAIR.length).sum() > 40 and (apart[between > PAIR.length].argmin(axis=2) == (0, 1)).all()
    assert np.median(apart.min(axis=2)) < 0.15 * PAIR.length


@pytest.mark.matrix
def test_two_unlike_animals_are_never_swapped_even_where_they_touch(tmp_path):
    zoo.train(PAIR.project(tmp_path / "data", 60), tmp_path / "out", steps=600, threads=2)
    apart, between = tracked_pair(tmp_path)
    assert between.min() < 0.6 * PAIR.length and (apart.argmin(axis=2) == (0, 1)).all()
    assert apart.min(axis=2).mean() < 0.03 * PAIR.length


@pytest.mark.parametrize(("key", "said"), [("", "give --identity"), ("identity: true", "count as looking alike")])
def test_names_are_kept_only_where_looks_tell(key, said, tmp_path):
    twins = Scene(coats={"female": (25, 25, 25), "male": (25, 25, 25)}, length=56, sizes=((200, 200),))
    data, test = twins.project(tmp_path / "data", 12), twins.project(tmp_path / "test", 12, seed=1)
    (data / "config.yaml").write_text(key)
    done = zoo.train(data, tmp_path / "out", test=test, **BRIEF | {"steps": 30 if key else 6})
    pipeline = read_pipeline(tmp_path / "out")
    assert [animal.name for animal in pipeline.animals] == ["animal 1", "animal 2"] and not pipeline.has_identities
    assert any(said in note for note in done["notes"]) and done["held_out"][0]["swapped_frames"] is None


def test_the_reported_error_is_that_of_the_written_pipeline(pair):
    folder, _, done = pair
    images = folder / "test" / "labeled-data" / "session"
    rows = list(csv.reader((images / "CollectedData_drawn.csv").read_text().splitlines()))[4:]
    labels = np.array([[float(cell or "nan") for cell in row[1:]] for row in rows]).reshape(12, 2, 4, 2)
    found = np.array([row["keypoints"] for row in zoo.track(images, pipeline=folder / "out")]).swapaxes(2, 3)
    (held,) = done.json["held_out"]
    assert held["error"]["mean"] == pytest.approx(np.nanmean(np.linalg.norm(found - labels, axis=-1)), abs=1e-3)
    assert (held["against"], held["frames"], done.json["frames"]) == ("labels", 12, 60)
    assert "Training the pose network" in done.stderr and "tensorflow" not in done.stderr.lower()


def test_a_finished_run_is_found_again_and_never_replaced(pair):
    folder, arguments, done = pair
    assert support.cli(*arguments, "--json").json == done.json
    before = (folder / "out" / "pose.safetensors").read_bytes()
    with pytest.raises(zoo.ZooError, match="holds another pipeline"):
        zoo.train(folder / "data", folder / "out", restart=True)
    assert (folder / "out" / "pose.safetensors").read_bytes() == before


def test_a_teacher_labels_frames_that_it_is_sure_of(pair, tmp_path):
    """The video's frames are known, and the empty arena after them must teach nothing."""
    truth = PAIR.video(tmp_path / "film.mp4", 40)
    (tmp_path / "empty").mkdir()
    for number in range(3):
        Scene(coats={}).draw(np.random.default_rng(number), np.array([200, 200]), np.zeros((0, 4, 2))).save(
            tmp_path / "empty" / f"{number}.png"
        )
    dataset = Dataset([tmp_path], [], pair[0] / "out", tmp_path / "out", None)
    with staged(tmp_path / "out") as staging:
        folder = TrainingFolder(staging)
        folder.begin({}, False, [])
        splits = dataset.splits(folder, Settings(), lambda: True, print)
    frames = [*splits.training.frames, *splits.held.frames]
    numbers = [int(frame.image.stem[3:]) for frame in frames]
    assert {frame.image.parent.name for frame in frames} == {"001-film"} and len(frames) > 30
    assert (
        np.nanmedian(np.linalg.norm([frame.points for frame in frames] - truth[numbers], axis=-1)) < 0.15 * PAIR.length
    )
    assert numbers == sorted(numbers) and splits.training.animals == ("black", "white")


def test_a_student_says_that_its_labels_are_a_models(head, tmp_path, monkeypatch):
    monkeypatch.setattr("zoo._pose.training.teacher._LEAST_SCORE", 0)  # This teacher has had six steps.
    monkeypatch.setattr("zoo._pose.training.teacher._SURE_SHARE", 0)
    test = HEAD.project(tmp_path / "test", 3, seed=1)
    weights = head[0] / "out" / "pose.safetensors"
    done = zoo.train(
        [head[0] / "data", test], tmp_path / "out", teacher=head[0] / "out", test=test, weights=weights, steps=1
    )
    assert [(held["against"], held["frames"]) for held in done["held_out"]] == [("teacher", 2), ("labels", 3)]
    assert done["frames"] == 18 and "model_labelled = true" in (tmp_path / "out" / "pipeline.toml").read_text()
    # It began from the weights: one small step leaves it far nearer to them than a fresh start would be.
    began, ended = (load_file(path)["HourGlass/Conv/weights"] for path in (weights, tmp_path / "out" / weights.name))
    assert 0 < support.relative(ended, began) < 0.01


def test_an_animal_that_fills_the_frame_gets_no_locator(head):
    folder, done = head
    assert done["plan"]["locator"] is None and not (folder / "out" / "locator").exists()
    assert [path[-11:] for path in done["held_out_pictures"]] == ["img0018.png", "img0019.png"] and done["frames"] == 18
    assert any("too few to learn well" in note for note in done["notes"])


def test_the_checkpoint_tells_its_own_options(head):
    built = json.loads((head[0] / "out" / "pose" / "manifest.json").read_text())
    assert built["options"] == {"stacks": 1, "parts": len(FACE), "width": 0.125, "size": [64, 64]}
    with pytest.raises(zoo.ZooError, match="needs --size 64x64, not 256x256"):
        zoo.build("hourglass", "onnx", weights=head[0] / "out" / "pose.safetensors", size=256, out=head[0] / "wrong")


def test_an_interrupted_run_ends_with_the_very_same_weights(head, tmp_path, monkeypatch):
    save = TrainingFolder.save_state

    def save_and_stop(self, network, state):
        save(self, network, state)
        if state["steps"] == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr("zoo._pose.training.fitting._SAVE_SECONDS", -1)
    monkeypatch.setattr(TrainingFolder, "save_state", save_and_stop)
    with pytest.raises(KeyboardInterrupt):
        zoo.train(head[0] / "data", tmp_path, **BRIEF)
    with pytest.raises(zoo.ZooError, match="repeat that command"):
        zoo.track(tmp_path, pipeline=tmp_path)
    with pytest.raises(zoo.ZooError, match=r"differs in: seed\..*--restart"):
        zoo.train(head[0] / "data", tmp_path, seed=1, **BRIEF)
    zoo.train(head[0] / "data", tmp_path, **BRIEF)  # From the start, it would be stopped again.
    assert (tmp_path / "pose.safetensors").read_bytes() == (head[0] / "out" / "pose.safetensors").read_bytes()
    assert not (tmp_path / "unfinished").exists()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"minutes": 0}, "--minutes must be above 0"),
        ({"minutes": float("nan")}, "--minutes must be above 0"),
        ({"size": 100}, "multiples of 64"),
        ({"rotation": 400}, "from 0 to 180"),
        ({"targets": "onx"}, "Did you mean 'onnx'"),
        ({"weights": "gone.ckpt"}, "no such file"),
    ],
)
def test_bad_options_are_refused_and_leave_nothing(options, said, tmp_path):
    with pytest.raises(zoo.ZooError, match=said):
        zoo.train(tmp_path, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_bad_data_is_refused_by_its_row(head, tmp_path):
    with pytest.raises(zoo.ZooError, match=r"Too few frames: 9 .*row 13.*takes 10"):
        zoo.train(HEAD.project(tmp_path / "few", 9), tmp_path / "out")
    with pytest.raises(zoo.ZooError, match="Too few frames: 0"):
        zoo.train(head[0] / "data", tmp_path / "out", test=head[0] / "data")
    with pytest.raises(zoo.ZooError, match="--test has the part 'left ear'"):
        zoo.train(head[0] / "data", tmp_path / "out", test=Scene().project(tmp_path / "other", 1))
    with pytest.raises(zoo.ZooError, match="give --teacher"):
        zoo.train(tmp_path / "session.mp4", tmp_path / "out")
    image = shutil.copytree(head[0] / "data", tmp_path / "cut") / "labeled-data" / "session" / "img0019.png"
    image.write_bytes(image.read_bytes()[:500])
    with pytest.raises(zoo.ZooError, match=r"row 24: Cannot read .*img0019"):
        zoo.train(tmp_path / "cut", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_other_peoples_files_stay(head, tmp_path):
    (tmp_path / "pose").mkdir()
    with pytest.raises(zoo.ZooError, match="would be replaced"):
        zoo.train(head[0] / "data", tmp_path, restart=True)
    assert [path.name for path in tmp_path.iterdir()] == ["pose"]


@pytest.mark.matrix
def test_a_killed_run_goes_on_within_its_budget(tmp_path):
    arguments = ["train", str(HEAD.project(tmp_path / "data", 20)), "--out", str(tmp_path / "out"), "--minutes", "0.8"]
    with subprocess.Popen([*support.ZOO, *arguments], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (tmp_path / "out" / "unfinished" / "pose.npz").exists():
            time.sleep(0.1)
        process.kill()
    saved = int(np.load(tmp_path / "out" / "unfinished" / "pose.npz")["steps"])
    done = support.cli(*arguments, "--json").json
    assert done["steps"]["pose"] > saved and any(note.startswith("Resumed after") for note in done["notes"])
    assert not list((tmp_path / "out").rglob(".zoo-[lw]o*"))


def test_a_pipeline_and_its_parts_are_not_taken_for_each_other(head):
    with pytest.raises(zoo.ZooError, match=r"is a pipeline.*zoo track"):
        zoo.load(head[0] / "out")
    with pytest.raises(zoo.ZooError, match="folder above it has one"):
        zoo.track(head[0] / "data", pipeline=head[0] / "out" / "pose")


def test_twelve_bit_frames_need_their_depth(head, tmp_path):
    data, frames = shutil.copytree(head[0] / "data", tmp_path / "data"), []
    for path in sorted(data.rglob("*.png")):
        frames.append(Image.fromarray(np.asarray(Image.open(path).convert("L"), np.uint16) * 16))
        frames[-1].copy().save(path)  # Pillow keeps PNG's options on the image, and TIFF fails on them.
    frames[0].save(tmp_path / "stack.tif", save_all=True, append_images=frames[2::2])
    for given, teacher in ((data, None), (data, head[0] / "out"), (tmp_path / "stack.tif", head[0] / "out")):
        with pytest.raises(zoo.ZooError, match="--bit-depth 12"):
            zoo.train(given, tmp_path / "out", teacher=teacher, **BRIEF)
        assert not (tmp_path / "out" / "unfinished").exists()


def test_a_change_anywhere_in_a_video_or_the_teacher_is_noticed(head, tmp_path):
    teacher, video = shutil.copytree(head[0] / "out", tmp_path / "teacher"), tmp_path / "video.tif"

    def identity(last):
        first, *others = (Image.new("L", (1500, 1500), value) for value in (1, 2, last))
        first.save(video, save_all=True, append_images=others)
        return Dataset([video], [], teacher, tmp_path / "out", None).identity

    before = identity(3)
    assert identity(4)["data"] != before["data"]
    (teacher / "pose" / "benchmark.json").write_text("{}")
    assert identity(3) == before
    (artifact,) = (teacher / "pose").glob("*.onnx")
    artifact.write_bytes(artifact.read_bytes()[:-1] + b"!")
    assert identity(3)["teacher"] != before["teacher"]


@pytest.fixture
def oddly_named(head, tmp_path, monkeypatch):
    """The teacher's labels for a part and an animal with odd names."""
    monkeypatch.setattr("zoo._pose.training.teacher._LEAST_SCORE", 0)
    monkeypatch.setattr("zoo._pose.training.teacher._SURE_SHARE", 0)
    plain = read_pipeline(head[0] / "out")
    parts = ("=1+1", "a\x7fb", "c\x1b\x85\u2028d", 'e"\\f\U0001f42d', "'-g", *plain.parts[5:])
    animals = (plain.animals[0].model_copy(update={"name": "@mouse"}),)
    odd = plain.model_copy(update={"parts": parts, "animals": animals, "skeleton": (parts[:2], parts[2:4])})
    write_pipeline(odd, tmp_path / "odd.toml")
    dataset = Dataset([head[0] / "data"], [], tmp_path / "odd.toml", tmp_path / "out", None)
    with staged(tmp_path / "out") as staging:
        (folder := TrainingFolder(staging)).begin({}, False, [])
        return odd, folder, dataset.splits(folder, Settings(), lambda: True, print).training


def test_odd_names_stay_text_in_every_file(oddly_named, tmp_path):
    odd, folder, labels = oddly_named
    assert labels.parts == odd.parts
    assert read_pipeline(tmp_path / "odd.toml") == odd
    with next(folder.model_labelled.rglob("*.csv")).open(encoding="utf-8", newline="") as file:
        _, animals, parts, *_ = csv.reader(file)
    assert (animals[1], parts[1]) == ("'@mouse", "'=1+1")
    skeleton = yaml.safe_load((folder.model_labelled / "config.yaml").read_text("utf-8"))["skeleton"]
    assert skeleton == [list(odd.parts[:2]), list(odd.parts[2:4])]
