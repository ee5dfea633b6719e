"""SLEAP's files as labels, written by sleap-io, and tracking results against them."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
import sleap_io as sio
from PIL import Image

import zoo
from tests import support
from tests.validation.accuracy.scenes import save, write
from zoo._media.video.single_frames import read_still
from zoo._media.video.writing import write_video
from zoo._pose.training.dataset import Dataset
from zoo.validation.accuracy.labelled import read_poses

SKELETON = sio.Skeleton(["nose", "tail"], [("nose", "tail")])
POSE = np.array([[10.0, 10], [20, 14]])


def person(shift=0, **more):
    return sio.Instance.from_numpy(POSE + shift, SKELETON, **more)


def model(shift=0, **more):
    return sio.PredictedInstance.from_numpy(POSE + shift, SKELETON, np.full(2, 0.8), 0.8, **more)


def film(path, count=20):
    """Frame n has the grey 10 n."""
    path.parent.mkdir(parents=True, exist_ok=True)
    write_video((Image.new("RGB", (64, 48), (10 * n,) * 3) for n in range(count)), path, Fraction(10))
    return path


def saved(path, *videos):
    """Each video is its stored path with its frames' instances."""
    frames = []
    for name, instances in videos:
        video = sio.Video(name, backend_metadata={"shape": [20, 48, 64, 3]}, open_backend=False)
        frames += [sio.LabeledFrame(video, number, own) for number, own in instances.items()]
    sio.save_slp(sio.Labels(frames), str(path))
    return path


def numbers_shown(labels):
    return [round(read_still(frame.image, None).mean() / 10) for frame in labels.frames]


@pytest.mark.parametrize("stored", ["D:\\lab\\day 1\\cage.mp4", "/gone/cage.mp4", "http://127.0.0.1:9/cage.mp4"])
def test_a_video_of_another_machine_is_found_beside_the_file(stored, tmp_path):
    file = saved(tmp_path / "a.slp", (stored, {17: [person()], 3: [person(5)]}))
    with pytest.raises(zoo.ZooError, match=r"'cage.mp4', which is neither"):
        read_poses(file)
    film(tmp_path / "cage.mp4")
    labels = read_poses(tmp_path)
    assert numbers_shown(labels) == numbers_shown(pickle.loads(pickle.dumps(labels))) == [3, 17]
    assert labels.skeleton == (("nose", "tail"),) and labels.frames[1].points[0].tolist() == POSE.tolist()


def test_two_videos_of_one_name_are_not_taken_for_each_other(tmp_path):
    file = saved(tmp_path / "a.slp", *((f"D:/{day}/cage.mp4", {1: [person()]}) for day in ("mon", "tue")))
    film(tmp_path / "cage.mp4"), film(tmp_path / "mon" / "cage.mp4")
    with pytest.raises(zoo.ZooError, match=r"tue/cage\.mp4"):
        read_poses(file)
    film(tmp_path / "tue" / "cage.mp4")
    assert [frame.image.parent.parent.name for frame in read_poses(file).frames] == ["mon", "tue"]


def test_another_video_is_refused(tmp_path):
    file = saved(tmp_path / "a.slp", ("cage.mp4", {1: [person()], 15: [person()]}))
    film(tmp_path / "cage.mp4", 9)
    with pytest.raises(zoo.ZooError, match="has 9 frames, and no frame 15"):
        numbers_shown(read_poses(file))
    write_video([Image.new("RGB", (32, 32))] * 20, tmp_path / "cage.mp4", Fraction(10))
    with pytest.raises(zoo.ZooError, match=r"video of 64x48.*is 32x32"):
        read_poses(file)
    file.write_bytes(file.read_bytes()[:900])
    with pytest.raises(zoo.ZooError, match="as a SLEAP file"):
        read_poses(file)


def test_a_package_needs_no_video(tmp_path):
    video = sio.load_video(str(film(tmp_path / "cage.mp4")))
    sio.save_slp(
        sio.Labels([sio.LabeledFrame(video, n, [person()]) for n in (4, 11)]), str(tmp_path / "a.pkg.slp"), embed=True
    )
    (tmp_path / "cage.mp4").unlink()
    assert numbers_shown(read_poses(tmp_path / "a.pkg.slp")) == [4, 11]


def test_a_correction_replaces_its_prediction_and_the_rest_is_model_labelled(tmp_path):
    film(tmp_path / "cage.mp4")
    female, male, wrong = sio.Track("female"), sio.Track("male"), model(9)
    frames = {
        0: [model(25, track=male), model(track=female)],
        1: [model(7, track=female), person(track=female), model(25, track=male)],
        2: [wrong, person(track=female, from_predicted=wrong), person((50, 25), track=male)],
    }
    labels = read_poses(saved(tmp_path / "a.slp", ("cage.mp4", frames)))
    assert sorted(labels.animals) == ["female", "male"] and labels.has_identities is None
    assert all((frame.points[labels.animals.index("female")] == POSE).all() for frame in labels.frames)
    assert [(frame.scores is None, frame.has_persons_label) for frame in labels.frames] == [
        (False, False),
        (False, True),
        (True, True),
    ]
    assert "1 points lie outside" in labels.notes[0]


def result(path, points, **about):
    about |= {"parts": ["nose", "tail"], "animals": ["animal 1", "animal 2"], "look_alikes": True, "video": "cage.mp4"}
    return write(path, {"zoo": about, "keypoints": points.swapaxes(2, 3).tolist()})


@pytest.mark.parametrize("every", [1, 20])
def test_lasting_swaps_are_counted_and_told_from_those_that_are_listed(every, tmp_path):
    tracks = [sio.Track(name) for name in "ab"]
    frames = {n: [person(track=tracks[0]), person(25, track=tracks[1])] for n in range(0, 200, every)}
    labels = saved(tmp_path / "a.slp", ("cage.mp4", frames))
    points = np.tile([POSE, POSE + 25], (200, 1, 1, 1)) + np.array([3, 4])
    points[25:29], points[70:150] = points[25:29, ::-1].copy(), points[70:150, ::-1].copy()
    ours = result(tmp_path / "cage_pose.json", points, possible_swaps=[{"frames": [66, 73]}])
    done = support.cli("evaluate", ours, "--data", labels, "--json") if every == 1 else None
    (found,) = (done.json if done else zoo.evaluate(ours, data=labels))["results"]
    spans = [[69, 71], [149, 151]] if every == 1 else [[60, 81], [140, 161]]
    assert found["swaps"] == [{"frames": spans[0], "listed": True}, {"frames": spans[1], "listed": False}]
    assert found["figures"]["mean_error"]["value"] == 5


def test_a_new_track_in_the_labels_is_no_swap_and_no_tracks_count_none(tmp_path):
    tracks = [sio.Track(f"track_{n}") for n in range(4)]
    frames = {n: [person(track=tracks[2 * (n >= 50)]), person(25, track=tracks[2 * (n >= 50) + 1])] for n in range(100)}
    points = np.tile([POSE, POSE + 25], (100, 1, 1, 1))
    points[50:] = points[50:, ::-1].copy()
    ours = result(tmp_path / "cage_pose.json", points)
    assert zoo.evaluate(ours, data=saved(tmp_path / "a.slp", ("cage.mp4", frames)))["results"][0]["swaps"] == []
    lost = result(tmp_path / "lost_pose.json", points + 500)
    assert zoo.evaluate(lost, data=tmp_path / "a.slp")["results"][0]["swaps"] is None
    untracked = saved(
        tmp_path / "b.slp", ("other.mp4", {0: [person(9)]}), ("cage.mp4", {n: [person(), person(25)] for n in (0, 99)})
    )
    evaluation = zoo.evaluate(ours, data=untracked)
    assert evaluation["results"][0]["swaps"] is None and evaluation["data"]["pictures"] == 2


def test_a_result_that_passes_to_an_animal_without_a_partner_has_swapped(tmp_path):
    tracks = [sio.Track(name) for name in "abc"]
    frames = {n: [person(12 * k, track=track) for k, track in enumerate(tracks)] for n in range(60)}
    points = np.tile([POSE, POSE + 24], (60, 1, 1, 1))
    points[40:, 0] += 12
    evaluation = zoo.evaluate(
        result(tmp_path / "cage_pose.json", points), data=saved(tmp_path / "a.slp", ("cage.mp4", frames))
    )
    assert evaluation["results"][0]["swaps"] == [{"frames": [39, 41], "listed": False}]


def test_corrections_have_an_error_of_their_own(tmp_path):
    frames = {n: [person((3, 4)) if n == 5 else model(), model(25)] for n in range(9)}
    ours = result(tmp_path / "cage_pose.json", np.tile([POSE, POSE + 25], (9, 1, 1, 1)))
    (found,) = zoo.evaluate(ours, data=saved(tmp_path / "a.slp", ("cage.mp4", frames)))["results"]
    assert "On the 2 points that people placed, its mean error is 5.00 pixels." in found["notes"]


def test_a_packages_copies_of_frames_are_not_trained_on(tmp_path):
    video = sio.load_video(str(film(tmp_path / "cage.mp4")))
    whole = saved(tmp_path / "a.slp", ("cage.mp4", {n: [person()] for n in range(20)}))
    some = sio.Labels([sio.LabeledFrame(video, n, [person()]) for n in (4, 11)])
    sio.save_slp(some, str(tmp_path / "test.pkg.slp"), embed=True)
    splits = Dataset([whole], [tmp_path / "test.pkg.slp"], None, tmp_path, None).splits(None, None, None, None)
    assert {*range(20)} - {frame.image.number for frame in splits.training.frames} == {4, 11}


def test_a_result_against_deeplabcuts_frames_and_parts_named_by_numbers(tmp_path):
    def project(parts, skeleton):
        save(tmp_path / "labeled-data" / "cage" / "img007.png", np.zeros((48, 64, 3), np.uint8))
        header = f"scorer,s,s,s,s\nbodyparts,{parts[0]},{parts[0]},{parts[1]},{parts[1]}\ncoords,x,y,x,y\n"
        write(tmp_path / "labeled-data/cage/CollectedData_s.csv", header + "labeled-data/cage/img007.png,10,10,20,14")
        write(tmp_path / "config.yaml", f"skeleton:\n- [{skeleton}]")
        return tmp_path

    for parts in (("toe1_1", "toe11"), ("1", "2"), ("1_1", "11"), ("01", "no")):
        assert read_poses(project(parts, ", ".join(parts))).skeleton == (parts,)
    points = np.tile([POSE, POSE + 25], (9, 1, 1, 1)) + np.arange(9)[:, None, None, None] * (1, 0)
    (found,) = zoo.evaluate(result(tmp_path / "cage_pose.json", points), data=project(("nose", "tail"), ""))["results"]
    assert found["figures"]["mean_error"]["value"] == 7


def test_the_real_mice_are_trained_on_as_model_labelled(shared, tmp_path):
    file = shared.parent / "data" / "mice" / "mice.tracked.slp"
    splits = Dataset([file], [], None, tmp_path, None).splits(None, None, None, None)
    assert splits.model_labelled and splits.training.has_identities is False and len(splits.training.animals) == 2
    frame = splits.held.frames[0]
    assert (
        np.abs(
            read_still(frame.image, None)[..., 0]
            - sio.load_video(str(file.with_name("mice.mp4")))[frame.image.number][..., 0].astype(int)
        ).mean()
        < 2
    )
