"""Who is who: pairing over time, the stretches in doubt, further animals, and SLEAP's file of all that."""

import json
from fractions import Fraction

import numpy as np
import pytest
import sleap_io
from PIL import Image

import zoo
from tests import support
from tests.pose.tracking.spots import GREEN, HEADER, RED, image, spots, tracked
from zoo._media.video.writing import write_video
from zoo._pose.pipeline.assignment import Expected, Sighting, assign
from zoo._pose.pipeline.kinds import Posed
from zoo._pose.pipeline.ownership import kept_apart
from zoo.validation.accuracy.labelled import read_poses

TWINS = HEADER + RED + RED.replace('"red"', '"other"')
# They meet in frame 20, and each goes back the way it came: nothing shows whether they passed instead.
MEETING = [[(0, 100 - 3 * abs(n - 20), 75), (0, 100 + 3 * abs(n - 20), 75)] for n in range(41)]


def finished(folder, scenes, **options):
    tracked(folder, scenes, out=folder / "out", **options)
    return json.loads((folder / "out" / "frames_pose.json").read_text())["zoo"]


def stretches(about):
    return [range(*each["frames"]) for each in about["possible_swaps"]]


def test_animals_that_meet_are_listed_and_those_that_pass_at_a_distance_are_not(pipeline):
    about = finished(folder := pipeline(TWINS), MEETING)
    (unsure,) = stretches(about)
    assert 20 in unsure and unsure.start > 5 and unsure.stop < 36 and about["more_animals"] == []
    assert about["possible_swaps"][0]["animals"] == ["red", "other"] and "may have been exchanged" in about["notes"][-1]
    passing = [[(0, 40 + 3 * n, 40), (0, 160 - 3 * n, 110)] for n in range(41)]
    assert finished(folder, passing, overwrite=True)["possible_swaps"] == []


def test_an_animal_that_hides_far_from_the_other_is_no_doubt_and_both_hiding_is(pipeline):
    both, folder = [(0, 40, 40), (0, 160, 110)], pipeline(TWINS)
    assert finished(folder, [both] * 5 + [both[:1]] * 60 + [both] * 5)["possible_swaps"] == []
    (unsure,) = stretches(finished(folder, [both] * 5 + [[]] * 60 + [both] * 5, overwrite=True))
    assert 5 in unsure and 64 in unsure


def test_one_that_comes_out_as_the_other_hides_is_a_doubt(pipeline):
    first, second = (0, 40, 40), (0, 160, 110)
    scenes = [[first, second]] * 3 + [[first]] * 8 + [[(0, 100, 40)]] * 8
    assert any(11 in unsure for unsure in stretches(finished(pipeline(TWINS), scenes)))


def test_names_that_jump_are_listed_with_all_between(pipeline):
    right, wrong = [(0, 40, 40), (1, 160, 110)], [(1, 40, 40), (0, 160, 110)]
    (unsure,) = stretches(finished(pipeline(HEADER + RED + GREEN), [right] * 8 + [wrong] * 20 + [right] * 8))
    assert set(range(8, 28)) <= set(unsure) and len(unsure) < 28


@pytest.mark.parametrize("text", [HEADER + RED, TWINS])
def test_more_animals_are_named_and_each_track_keeps_to_its_own(text, pipeline):
    count = text.count("[[animals]]")
    scene = [(0, 40, 40), (0, 160, 110), (0, 150, 30)]
    about = finished(folder := pipeline(text), [scene[:count]] * 3 + [scene[: count + 1]] * 6)
    assert about["more_animals"] == [[3, 9]] and "more animals" in about["notes"][-1]
    if count > 1:
        found = spots(list(zoo.track(folder / "frames", pipeline=folder)))
        assert np.abs(found - found[0]).max() < 1


def test_a_resumed_run_lists_the_same(pipeline):
    whole = finished(folder := pipeline(TWINS), MEETING)
    tracking = zoo.track(folder / "frames", pipeline=folder, out=folder / "again", batch=1)
    assert [next(tracking)["frame"] for _ in range(20)][-1] == 19
    tracking.close()
    (summary,) = zoo.track_all(folder / "frames", pipeline=folder, out=folder / "again")["videos"]
    assert summary["possible_swaps"] == whole["possible_swaps"] and "Resumed" in summary["notes"][-1]


def test_poses_and_the_least_cost_in_all_decide_and_not_the_nearest_centre():
    def lying(x, y, way):
        return Sighting(np.array([x, y]), 100, np.array([(x + way * d, y) for d in (-40, -30, 30, 40)]), np.ones(4))

    def paired(before, now):
        return assign([Expected(each, np.zeros(2), 0) for each in before], now)

    assert paired([lying(0, 0, 1), lying(0, 20, -1)], [lying(0, 8, -1), lying(0, 12, 1)]) == {0: 1, 1: 0}
    assert paired([lying(0, 0, 1), lying(0, 30, 1)], [lying(5, 20, 1), lying(0, 55, 1)]) == {0: 0, 1: 1}


def test_a_tail_tip_on_the_neighbour_gives_way_and_noses_that_touch_stay():
    def posed(*peaks):
        """Each part has peaks (x, y, height), in a frame of 200 pixels and 50 cells."""
        rows, columns = np.indices((50, 50)) * 4 + 2
        maps = np.array(
            [sum(h * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 50) for x, y, h in own) for own in peaks]
        )
        points, centre = np.array([own[0][:2] for own in peaks], float), np.array(peaks[1][0][:2])
        shifted = np.roll(maps, tuple((100 - centre[::-1]) // 4), (1, 2))
        return Posed(None, np.concatenate([centre - 100, centre + 100]) / 200, points, maps.max(axis=(1, 2)), shifted)

    left = posed([(98, 100, 0.9)], [(80, 100, 0.9)], [(62, 100, 0.9)], [(158, 102, 0.9), (42, 102, 0.5)])
    right = posed([(102, 100, 0.9)], [(120, 100, 0.9)], [(138, 100, 0.9)], [(158, 102, 0.9)])
    mended, same = kept_apart([left, right], np.zeros((200, 200, 3)))
    assert mended.points[3] == pytest.approx((42, 102), abs=1) and mended.scores[3] == pytest.approx(0.5, abs=0.05)
    assert (mended.points[:3] == left.points[:3]).all() and (same.points == right.points).all()

    # A nose at the base of another's tail, which is far from that one's other parts.
    ahead = posed([(30, 100, 0.9)], [(42, 94, 0.9)], [(42, 106, 0.9)], [(98, 100, 0.9)])
    behind = posed([(102, 100, 0.9)], [(114, 94, 0.9)], [(114, 106, 0.9)], [(170, 100, 0.9)])
    assert (kept_apart([ahead, behind], np.zeros((200, 200, 3)))[0].points == ahead.points).all()


def test_the_slp_starts_new_tracks_and_is_taken_back(pipeline, tmp_path):
    write_video(
        (Image.fromarray(image(*animals)) for animals in MEETING[:1] * 9 + MEETING + MEETING[:1] * 9),
        tmp_path / "meet.mp4",
        Fraction(30),
    )
    arguments = ("track", tmp_path / "meet.mp4", "--pipeline", pipeline(TWINS), "--out", tmp_path / "out")
    assert "possible swaps" in support.cli(*arguments).stdout
    (summary,) = zoo.track_all(tmp_path / "meet.mp4", pipeline=tmp_path, out=tmp_path / "out", slp=True)["videos"]
    (unsure,), labels = stretches(summary), sleap_io.load_slp(summary["files"]["slp"])
    assert summary["status"] == "skipped" and labels.video[3].shape == (150, 200, 3)
    assert [each.frame_idx for each in labels.suggestions] == [unsure.start]
    tracks = [
        {x.track for frame in labels if frame.frame_idx in span for x in frame}
        for span in (range(unsure.start), unsure, range(unsure.stop, 59))
    ]
    assert [len(each) for each in tracks] == [2, 2, 2] and len(set.union(*tracks)) == len(labels.tracks) == 6
    assert sorted(x.numpy()[0, 0] for x in labels[0]) == pytest.approx([40, 160], abs=1)
    taken = read_poses(summary["files"]["slp"])
    assert (len(taken.frames), len(taken.animals), taken.has_identities) == (59, 2, False)
    (result,) = zoo.evaluate(tmp_path / "out", data=summary["files"]["slp"])["results"]
    assert result["figures"]["mean_error"]["value"] < 1e-4 and result["swaps"] == []

    # Joined the other way round, as by someone who saw them pass each other.
    for frame in labels:
        for instance in frame:
            instance.track = labels.tracks[int((instance.numpy()[0, 0] < 100) == (frame.frame_idx < 29))]
    sleap_io.save_slp(labels, str(tmp_path / "joined.slp"))
    (result,) = zoo.evaluate(tmp_path / "out", data=tmp_path / "joined.slp")["results"]
    assert [swap["listed"] for swap in result["swaps"]] == [True]


def test_the_slp_of_a_folder_lists_its_images(pipeline):
    tracked(folder := pipeline(HEADER + RED), [[(0, 40 + 9 * n, 40)] for n in range(6)])
    (folder / "frames" / "0.png").unlink()
    files = zoo.track_all(folder / "frames", pipeline=folder, out=folder / "out", slp=True)["videos"][0]["files"]
    first = sleap_io.load_slp(files["slp"])[0]
    assert first.image[..., 2].argmax() % 200 == pytest.approx(first[0].numpy()[0, 0], abs=1) and first.frame_idx == 0
    assert zoo.evaluate(files["json"], against=files["slp"])["results"][0]["figures"]["mean_error"]["value"] < 1e-4
