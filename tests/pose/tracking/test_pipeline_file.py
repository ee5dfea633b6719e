"""`zoo track --pipeline`, on networks made by hand whose answers follow from the images."""

import json
import shutil
from fractions import Fraction

import av
import numpy as np
import onnx
import pytest
from PIL import Image

import zoo
from tests import support
from tests.nets import Net
from tests.pose.tracking import mice
from tests.pose.tracking.mice import assert_stored
from tests.pose.tracking.spots import GREEN, HEADER, RED, image, spots, tracked
from zoo._media.video import Video
from zoo._media.video.writing import write_video
from zoo._pose.pipeline.loading import open_pipeline
from zoo._pose.pipeline.pipeline_file import read_pipeline


@pytest.mark.parametrize("every", [1, 3])
def test_peaks_are_found_to_a_fraction_of_a_cell_also_at_the_edge(every, pipeline):
    scenes = np.array(
        [[(0, 12.3 + 2.7 * n, 40.6 + 1.3 * n), (1, 170.5 - 1.9 * n, 137.2 - n)] for n in range(10)], object
    )
    rows = tracked(pipeline(HEADER + RED + GREEN), scenes, detect_every=every)
    assert np.abs(spots(rows) - scenes[..., 1:]).max() < 0.2  # A cell is 3.75 pixels.
    assert all(0 <= corner <= 1 for row in rows for box in row["bbox"] for corner in box)


def test_animals_that_look_alike_each_keep_their_track(pipeline):
    scenes = np.array([[(0, 60, 30 + 10 * n), (0, 140, 120 - 10 * n)] for n in range(10)])
    folder = pipeline(HEADER + RED + RED.replace('"red"', '"other"'))
    found = spots(tracked(folder, [*scenes, scenes[-1, 1:]]))
    order = np.argsort(found[0, :, 0])
    assert np.abs(found[:-1, order] - scenes[..., 1:]).max() < 0.2
    alone = tracked(folder, [*scenes, scenes[-1, 1:]])[-1]
    assert (np.array(alone["bscores"])[order] > 0).tolist() == [False, True]
    with pytest.raises(zoo.ZooError, match="Leave out --detect-every"):
        tracked(folder, scenes, detect_every=2)


def test_an_animal_without_a_detector_takes_the_whole_frame(pipeline):
    (row,) = tracked(pipeline(HEADER + '[[animals]]\nname = "head"'), [[(0, 80, 56)]])
    assert row["bbox"] == [[0, 0, 1, 1]] and spots([row])[0, 0] == pytest.approx((80, 56), abs=2)


def test_maps_whose_layout_is_not_the_inputs(pipeline, tmp_path):
    net = Net(("N", 64, 64, 3))
    net.add("Transpose", perm=[0, 3, 1, 2])
    net.add("Conv", np.eye(3)[[0], :, None, None] * np.ones((4, 4)) / 32, [0.5], strides=[4, 4])
    net.save(tmp_path / "blue.onnx")
    (row,) = tracked(pipeline(HEADER + '[[animals]]\nname = "head"'), [[(0, 80, 56)]])
    assert spots([row])[0, 0] == pytest.approx((80, 56), abs=2)


def test_a_pipeline_file_does_not_speak_for_another_pose_model(pipeline, tmp_path):
    other = shutil.copy(tmp_path / "blue.onnx", tmp_path / "other.onnx")
    with pytest.raises(zoo.ZooError, match=r"other\.onnx does not say"):
        tracked(pipeline(HEADER + RED), [[(0, 80, 56)]], pose=other)


def test_a_image_does_not_depend_on_the_one_before(pipeline):
    found = open_pipeline(pipeline(HEADER + RED)).estimate([image((0, 90, 70)), image(), image((0, 30, 40))[:99]])
    assert found.keypoints[::2, 0, 0] == pytest.approx(np.array([(90, 70), (30, 40)]), abs=0.2)
    assert found.box_scores[1] == 0 and found.boxes[1].max() < 10


def test_the_labs_models_give_the_same_through_a_file(tmp_path):
    lab = (
        mice.write_video(tmp_path / "mice.mkv"),
        [mice.detector(tmp_path / f"{n}.onnx", n) for n in (0, 1)],
        mice.pose(tmp_path / "pose.onnx"),
    )
    text = 'format_version = 1\nparts = ["nose", "body"]\nskeleton = [["nose", "body"]]\n[pose]\nmodel = "pose.onnx"\n'
    text += "".join(f"[[animals]]\nname = 'M{n}'\ndetector = '.\\{n}.onnx'\n" for n in (0, 1))
    (tmp_path / "lab.toml").write_text(text, "utf-8-sig", newline="\r\n")
    done = support.cli("track", lab[0], "--pipeline", tmp_path / "lab.toml", "--annotate", "--out", tmp_path)
    assert done.returncode == 0
    stored, rows = json.loads((tmp_path / "mice_pose.json").read_text()), list(zoo.track(*lab))
    assert_stored(stored, rows)
    assert [animal["name"] for animal in stored["zoo"]["pipeline"]["animals"]] == ["M0", "M1"]
    assert ",nose," in (tmp_path / "mice_pose.csv").read_text()


def test_a_detector_of_many_classes_finds_the_labelled_one(shared, pipeline):
    model = shared / "ssd_mobilenet_v1_coco_uint8.tflite"
    photo = np.asarray(Image.open(shared / "photos" / "astronaut.png").convert("RGB"))
    boxes = zoo.load(model).predict(photo, threshold=0.01)[0]["boxes"]
    other = next(box for box in boxes if box["index"] != boxes[0]["index"])
    text = HEADER.replace("centred", "mars")
    text += f"[[animals]]\nname = 'thing'\ndetector = '{model}'\nlabel = {other['index']}"
    found = open_pipeline(pipeline(text)).estimate([photo])
    assert found.boxes[0, 0].reshape(2, 2).mean(axis=0) == pytest.approx(
        [(other["xmin"] + other["xmax"]) / 2, (other["ymin"] + other["ymax"]) / 2], abs=20
    )


@pytest.mark.parametrize(
    ("right", "wrong", "said"),
    [
        ("format_version = 1", "format_version = 3", "Upgrade zoo"),
        ("format_version = 1", "", "has no format_version"),
        ("margin", "margn", "Did you mean 'margin'"),
        ("model =", "modl =", "Did you mean 'model'"),
        ('"centred"', "centred", r"not valid TOML.*line 5"),
        ('"blue.onnx"', '"gone.onnx"', r"gone\.onnx, which does not exist"),
        ('["spot"]', '["spot", "tail"]', "lists 2 parts, and .* gives 1"),
        ('["spot"]', '["spot"]\nskeleton = [["spot", "spit"]]', "Unknown part 'spit'"),
        ('"green"', '"red"', "'red' is there twice"),
        ("channel = 1", "channel = 2", "has channels 0 to 1"),
        ("channel = 1", "", "needs both `channel` and `size`"),
        ("size = 0.2", "size = 40", "animals number 1 size"),
        ('detector = "colours.onnx"', "", "needs a detector"),
    ],
)
def test_a_faulty_file_names_its_fault(right, wrong, said, pipeline):
    with pytest.raises(zoo.ZooError, match=said):
        open_pipeline(pipeline((HEADER + RED + GREEN).replace(right, wrong)))


def test_a_pipeline_and_detectors_exclude_each_other(pipeline):
    folder = pipeline(HEADER + RED)
    with pytest.raises(zoo.ZooError, match="names its own detectors"):
        zoo.track(folder, folder / "colours.onnx", pipeline=folder)
    with pytest.raises(zoo.ZooError, match="needs a --pipeline"):
        zoo.track(folder)


@pytest.mark.parametrize("is_grey", [True, False])
def test_frames_are_what_ffmpeg_makes_of_them(is_grey, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (3, 50, 70, 1 if is_grey else 3), np.uint8)
    write_video((Image.fromarray(x.squeeze()).convert("RGB") for x in pixels), tmp_path / "noise.mp4", Fraction(10))
    with av.open(str(tmp_path / "noise.mp4")) as container:
        expected = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    frames = list(Video(tmp_path / "noise.mp4").frames())
    assert np.array_equal(frames, expected) and (frames[0].strides[2] == 0) == is_grey


@pytest.mark.parametrize("most_stride", [20, 5])
def test_sampled_frames_carry_their_numbers(most_stride, tmp_path, monkeypatch):
    monkeypatch.setattr("zoo._media.video.containers._MOST_STRIDE", most_stride)
    with av.open(str(tmp_path / "ramp.mkv"), "w") as container:
        stream = container.add_stream("ffv1", rate=25, width=32, height=32, options={"g": "7"})
        stream.pix_fmt = "bgr0"
        for number in range(60):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((32, 32, 3), 4 * number, "u1"), "rgb24")))
        container.mux(stream.encode())
    sampled = dict(Video(tmp_path / "ramp.mkv").sampled(6))
    assert len(sampled) == 6 and max(sampled) > 40
    assert [pixels.mean() / 4 for pixels in sampled.values()] == list(sampled)


def test_the_files_of_every_released_version_open(tmp_path):
    (tmp_path / "pose").mkdir(), (tmp_path / "locator").mkdir()
    paths = list((support.ROOT / "tests" / "stored").glob("*/pipeline.toml"))
    assert paths
    for path in paths:
        (animal,) = read_pipeline(shutil.copyfile(path, tmp_path / path.name)).animals
        assert (animal.detector, animal.channel, animal.size_channel) == (tmp_path / "locator", 0, 1)


@pytest.mark.parametrize(("bgr", "spot"), [(False, (40, 56)), (True, (120, 56))])
def test_a_model_of_bytes_gets_the_pixels_in_the_order_given(bgr, spot, pipeline, tmp_path):
    net = Net(("N", 64, 64, 3))
    net.add("Cast", to=onnx.TensorProto.FLOAT)
    net.add("Transpose", perm=[0, 3, 1, 2])
    net.add("Conv", np.eye(3)[[0], :, None, None] * np.ones((4, 4)) / 16 / 255, strides=[4, 4])
    model = onnx.load(net.save(tmp_path / "bytes.onnx"))
    model.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.UINT8
    onnx.save(model, tmp_path / "bytes.onnx")
    file = pipeline(HEADER + '[[animals]]\nname = "head"')
    (row,) = tracked(file, [[(0, 40, 56), (2, 120, 56)]], pose=tmp_path / "bytes.onnx", bgr=bgr)
    assert spots([row])[0, 0] == pytest.approx(spot, abs=2)
