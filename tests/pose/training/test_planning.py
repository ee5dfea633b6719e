"""What is derived from the labels, and the examples that follow. Nothing is trained here."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.pose.training.scenes import BLACK_AND_WHITE, FACE, FLY, MOUSE, WALKER, Scene
from zoo._pose.pipeline.centred_geometry import is_peak
from zoo._pose.training import held_out
from zoo._pose.training.examples import examples_for
from zoo._pose.training.planning import Resources, animal_boxes, make_plan
from zoo._pose.training.symmetry import find_symmetry
from zoo._pose.training.vetting import vetted
from zoo.architectures.options import Options
from zoo.validation.accuracy.labelled import LabelledFrame, LabelledPoses


def labels_of(scene, count=40):
    random, frames = np.random.default_rng(0), []
    for number in range(count):
        size = scene.sizes[number % len(scene.sizes)]
        points = np.array([scene.pose(random, np.divide(size, 2), random.uniform(0, 7)) for _ in scene.coats])
        points[random.random(points.shape[:2]) < scene.missing] = np.nan
        frames.append(LabelledFrame(Path(f"video{number // 20}/{number}.png"), size, points, f"row {number}"))
    return LabelledPoses(tuple(scene.parts), tuple(scene.coats), (), tuple(frames))


def plan_of(labels, minutes=10, has_gpu=False):
    return make_plan(labels, Resources(minutes, 2, has_gpu), Options(), None, True)


def mirror_of(names, scene=None):
    poses = np.concatenate([frame.points for frame in labels_of(scene or Scene(missing=0.1)).frames])
    return find_symmetry(names, poses).order


@pytest.mark.parametrize(
    "pair", ["leftear rightear", "Left_Ear right_ear", "ear_L ear_R", "earL earR", "Lear Rear", "l-ear r-ear", "FL FR"]
)
def test_a_named_pair_is_exchanged(pair):
    assert mirror_of(["nose", *pair.split(), "tail"]) == (0, 2, 1, 3)


@pytest.mark.parametrize("names", ["nose ear1 ear2 tail", "nose left_ear ear tail", "left_ear nose right_ear tail"])
def test_no_mirror_for_an_unnamed_pair_a_lone_side_or_names_on_the_wrong_parts(names):
    assert mirror_of(names.split()) is None


def test_no_mirror_where_one_pair_is_named_and_another_is_not():
    hips = {"hip1": (-0.2, -0.15), "hip2": (-0.2, 0.15)}
    assert mirror_of([*MOUSE, *hips], Scene(MOUSE | hips)) is None
    assert mirror_of([*MOUSE, "hip left", "hip right"], Scene(MOUSE | hips)) == (0, 2, 1, 3, 5, 4)


def test_the_plan_follows_the_view():
    top, side, fixed, fly = (
        plan_of(labels_of(scene))
        for scene in (
            Scene(),
            Scene(WALKER, length=160, sizes=((800, 300),), view="side", missing=0.2),
            Scene(FACE, length=330, sizes=((400, 400),), view="fixed"),
            Scene(FLY, length=70, sizes=((1024, 1024),)),
        )
    )
    assert [plan.rotation for plan in (top, side, fixed, fly)] == [180, 20, 20, 180]
    assert [plan.mirror is not None for plan in (top, side, fixed, fly)] == [True, False, False, True]
    assert fixed.locator is None and min(fixed.pose.size) > min(top.pose.size)
    assert min(fly.locator.size) > min(top.locator.size)


def one_way(labels, heading=0.0):
    """The same animals, all facing along x or back."""
    random, scene = np.random.default_rng(1), Scene(dict(zip(labels.parts, MOUSE.values(), strict=True)))
    poses = [scene.pose(random, (120, 90), heading * random.integers(2))[None] for _ in labels.frames]
    return replace(labels, frames=tuple(replace(f, points=x) for f, x in zip(labels.frames, poses, strict=True)))


def test_animals_from_above_are_turned_by_any_angle_also_if_they_face_one_way():
    named, unnamed = labels_of(Scene()), replace(labels_of(Scene()), parts=tuple("abcd"))
    plans = [plan_of(one_way(labels, heading)) for labels in (named, unnamed) for heading in (0, np.pi)]
    assert [(plan.rotation, plan.upright_share) for plan in plans] == [(180, 0), (180, 0), (180, 0.5), (180, 0.5)]


@pytest.mark.parametrize(
    ("names", "said"),
    [("a b c d", "no two parts"), ("nose left_ear ear tail", "'left_ear' names a side"), ("l_a a r_a b", "one side")],
)
def test_mirroring_that_is_off_says_why(names, said):
    assert said in plan_of(replace(labels_of(Scene()), parts=tuple(names.split()))).mirror_obstacle


def test_a_leg_that_stays_forward_leaves_the_mirror_on():
    legs = {"left leg": (0.1, -0.3), "right leg": (-0.15, 0.25)}
    assert mirror_of([*MOUSE, *legs], Scene(MOUSE | legs, bend=0.002)) == (0, 2, 1, 3, 5, 4)


def test_a_models_mistakes_and_repeats_are_left_out_and_a_correction_is_not():
    random, scene = np.random.default_rng(0), Scene(FLY, length=80)
    points = np.array([[scene.pose(random, (100 + 5 * n, y), 0) for y in (100, 300)] for n in range(150)])
    points[120:] = points[119]
    scores = np.full(points.shape[:3], 0.9)
    points[3, 0, 10:], points[5, 1, 0], scores[7, 0, 2], scores[140, 1] = points[3, 1, 10:], (900, 900), 0.1, np.nan
    frames = [LabelledFrame(Path(f"v/{n}.png"), (1000, 1000), points[n], str(n), scores[n]) for n in range(150)]
    kept = vetted(LabelledPoses(tuple(FLY), ("a", "b"), (), tuple(frames)), notes := []).frames
    assert [int(frame.origin) for frame in kept] == [*range(120), 140]
    missing = np.isnan([frame.points[..., 0] for frame in kept])
    assert missing[3, 0].all() and missing[5, 1, 0] and missing[7, 0, 2] and missing.sum() == len(FLY) + 2
    assert [note.split()[0] for note in notes] == ["1", "29"]


def test_an_added_animal_gets_a_peak_of_the_locator_and_none_of_the_pose_model(tmp_path):
    scene, random = (
        Scene(coats={"a": (20, 20, 20), "b": (20, 20, 20)}, length=40, sizes=((256, 256),)),
        np.random.default_rng(0),
    )
    points = np.array([scene.pose(random, (x, 128), 1) for x in (108, 148)])
    scene.draw(random, np.array([256, 256]), points).save(tmp_path / "pair.png")
    frame = LabelledFrame(tmp_path / "pair.png", (256, 256), points, "row 1")
    labels = LabelledPoses(tuple(MOUSE), ("a", "b"), (), (frame,), False)
    plan = plan_of(labels).model_copy(update={"batch": 80})
    batch, counts = examples_for("locator", labels, plan, None).batch(random), []
    for image, targets in zip(batch.images, batch.targets[..., 0], strict=True):
        peaks = np.argwhere(is_peak(targets[None])[0] & (targets > 0.85))
        counts.append(len(peaks))
        floor = np.percentile(image, 90)
        assert all(
            image[4 * row : 4 * row + 4, 4 * column : 4 * column + 4].min() < floor - 0.3 for row, column in peaks
        )
    assert max(counts) == 3
    targets = examples_for("pose", labels, plan, None).batch(random).targets
    assert ((is_peak(targets[..., 0]) & (targets[..., 0] > 0.5)).sum(axis=(1, 2)) <= 1).all()


def test_a_larger_network_needs_both_time_and_labels():
    few, many = labels_of(Scene()), labels_of(Scene(), 1000)
    widths = [plan_of(*case).pose.width for case in ((few, 600), (many, 2), (many, 600), (many, 2, True))]
    assert widths == [0.25, 0.25, 0.5, 0.5]


def test_the_body_ends_at_the_base_of_the_tail():
    tail = {"tail middle": (-0.9, 0), "tail tip": (-1.4, 0)}
    assert animal_boxes(labels_of(Scene())).body.parts.all()
    longer = Scene(MOUSE | {"neck": (0.2, 0)} | tail)
    assert animal_boxes(labels_of(longer)).body.parts.tolist() == [True] * 5 + [False] * 2


def test_one_part_is_enough():
    plan = plan_of(labels_of(Scene({"spot": (0, 0)})))
    assert plan.pose.parts == 1 and plan.animal_sizes[0] > 0 and plan.mirror is None


def test_the_end_of_each_folder_is_held_out():
    training, held = held_out.split(labels_of(Scene()))
    assert [frame.image.stem for frame in held.frames] == ["18", "19", "38", "39"]
    assert len(training.frames) == 36 and not set(training.frames) & set(held.frames)


def centre_of_mass(plane):
    rows, columns = np.indices(plane.shape)
    return np.array([(plane * columns).sum(), (plane * rows).sum()]) / plane.sum() + 0.5


@pytest.mark.parametrize(("size", "fills_the_frame"), [((640, 400), False), ((150, 110), True)])
def test_targets_lie_on_the_parts_however_an_example_is_turned_or_mirrored(size, fills_the_frame, tmp_path):
    """Each part is a spot of its own colour, and a mirror image is known by the order of the three."""
    points, (rows, columns) = (
        np.divide(size, 2) + np.array([[0.3, -22], [-20.6, 14], [21, 14.4]]),
        np.indices(size[::-1]),
    )
    spots = [255 * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 12) for x, y in points]
    Image.fromarray(np.dstack(spots).round().astype(np.uint8)).save(tmp_path / "spots.png")
    frame = LabelledFrame(tmp_path / "spots.png", size, points[None], "row 1")
    labels = LabelledPoses(("nose", "left", "right"), ("animal",), (), (frame,))
    changes = {"rotation": 180, "mirror": (0, 2, 1), "batch": 24, "margin": 2.2}
    plan = plan_of(labels).model_copy(update=changes | ({"locator": None} if fills_the_frame else {}))
    batch, mirrored = examples_for("pose", labels, plan, None).batch(np.random.default_rng(0)), []
    for image, targets in zip(batch.images, batch.targets, strict=True):
        bright = (image - image.max(axis=(0, 1)) / 2 - np.median(image) / 2).clip(0)
        seen = np.array([centre_of_mass(bright[..., colour]) for colour in (2, 1, 0)])  # Blue comes first.
        mirrored.append(np.linalg.det(seen[1:] - seen[0]) * np.linalg.det(points[1:] - points[0]) < 0)
        taught = [4 * centre_of_mass(targets[..., part]) for part in range(3)]
        assert np.abs(seen[[0, 2, 1] if mirrored[-1] else [0, 1, 2]] - taught).max() < 0.45
    assert 4 < sum(mirrored) < 20


def test_a_point_without_a_label_and_an_absent_animal_get_empty_maps(tmp_path):
    image, points = Scene(coats=BLACK_AND_WHITE).still(np.random.default_rng(0), 0)
    image.save(tmp_path / "pair.png")
    whole = LabelledFrame(tmp_path / "pair.png", image.size, points.copy(), "row 1")
    labels = LabelledPoses(tuple(MOUSE), tuple(BLACK_AND_WHITE), (), (whole,))
    plan = plan_of(labels).model_copy(update={"mirror": None, "batch": 8})
    points[1], points[0, 1] = np.nan, np.nan
    labels = replace(labels, frames=(replace(whole, points=points),))
    for name, channels, has_peak in (
        ("pose", [0, 1, 2, 3], [True, False, True, True]),
        ("locator", [2, 3], [True, False]),
    ):
        targets = examples_for(name, labels, plan, None).batch(np.random.default_rng(0)).targets
        assert np.isfinite(targets).all()
        assert (targets.max(axis=(0, 1, 2))[channels] > 0.5).tolist() == has_peak
