import re

import numpy as np
import pytest

from tests.validation.accuracy.scenes import HEIGHT, PARTS, WIDTH, project, save, table, write
from zoo import ZooError
from zoo.validation.accuracy.labelled import read_poses


def points(poses):
    return np.stack([frame.points for frame in poses.frames])


def with_semicolons(text):
    return re.sub(r"(\d)\.(\d)", r"\1,\2", text.replace(",", ";"))


def in_three_columns(text):
    return re.sub(r"^(scorer|bodyparts|coords),", r"\1,,,", text, flags=re.M).replace("/", ",")


RESAVED = {
    "semicolons and decimal commas": lambda text: with_semicolons(text).encode("cp1252"),
    "quoted decimal commas": lambda text: re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', text).encode(),
    "a mark and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16 with tabs": lambda text: text.replace(",", "\t").encode("utf-16"),
    "a title and empty rows": lambda text: ("sep=,\nMice, day 1\n\n" + text.replace("\n", ",,\n,,,\n")).encode(),
    "Windows paths": lambda text: text.replace("/", "\\").encode(),
    "another machine's paths": lambda text: text.replace("labeled-data/", "D:\\me\\mice\\labeled-data\\").encode(),
    "three path columns": lambda text: in_three_columns(text).encode(),
}


@pytest.mark.parametrize("resaving", RESAVED)
def test_a_table_that_was_saved_again_gives_the_same_points(resaving, tmp_path):
    path, labels = project(tmp_path)
    path.write_bytes(RESAVED[resaving](path.read_text()))
    poses = read_poses([tmp_path])
    assert (poses.parts, poses.frames[0].size) == (PARTS, (WIDTH, HEIGHT))
    assert [frame.image.name for frame in poses.frames] == [f"img{n}.png" for n in range(8)]
    np.testing.assert_array_equal(points(poses)[:, 0], labels)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("img2.png", "img99.png", r"row 6: the image .*img99.png is missing"),
        ("day1/img2", "day2/img2", r"row 6: the image 'labeled-data/day2/img2.png' is missing"),
        ("img2.png", "img1.png", r"row 6: img1.png is already labelled in .*row 5"),
        ("img2.png,12.5", "img2.png,125", r"row 6: 'nose' is at \(125, 8.5\), outside img2.png, which is 64x48"),
        ("img2.png,12.5", "img2.png,", r"row 6: 'nose' has only one of x and y"),
        ("img2.png,12.5", "img2.png,12.May", r"row 6: '12.May' is not a number"),
        ("img2.png,12.5", "img2.png,12,5", r"row 6 has 8 cells, and the header has 7"),
        ("tail,tail", "Left_Ear,Left_Ear", r"row 2: 'left ear' and 'Left_Ear' are two spellings"),
        ("tail,tail", "tail,tial", r"row 2: .*'tail' and 'tial'"),
        ("tail,tail", "nose,nose", r"row 2: 'nose' has two columns"),
    ],
)
def test_a_bad_label_is_refused_by_its_row(old, new, message, tmp_path):
    path, _ = project(tmp_path)
    write(path, path.read_text().replace(old, new))
    with pytest.raises(ZooError, match=message):
        read_poses([tmp_path])


def test_a_separator_of_thousands_is_read_as_the_other_numbers_say(tmp_path):
    save(tmp_path / "wide.png", np.zeros((4, 1300)))
    rows = "bodyparts;a;a\ncoords;x;y\nwide.png;"
    assert points(read_poses([write(tmp_path / "a.csv", rows + "1.234;2,5")])).ravel().tolist() == [1234, 2.5]
    assert points(read_poses([write(tmp_path / "a.csv", rows + "1,234;2,5")])).ravel().tolist() == [1.234, 2.5]
    with pytest.raises(ZooError, match="row 3: '1,234' may be about 1 or about 1000"):
        read_poses([write(tmp_path / "a.csv", rows + "1,234;2")])


def test_the_tables_of_a_project_are_joined_by_name(tmp_path):
    project(tmp_path, frames=2)
    write(tmp_path / "config.yaml", "scorer: me\nskeleton:\n- - nose\n  - tail\n- [objectA, nose]\n")
    write(tmp_path / "labeled-data/day1/CollectedData_other.csv", "not read")
    save(tmp_path / "labeled-data/day2/img0.png", np.zeros((20, 30)))
    rows = {"labeled-data/day2/img0.png": [1, 2, 3, 4], "labeled-data/day2/gone.png": [np.nan] * 4}
    second = write(tmp_path / "labeled-data/day2/CollectedData_me.csv", table(rows, ("tail", "nose")))
    poses = read_poses([tmp_path / "config.yaml"])
    assert (len(poses.frames), poses.frames[2].size, poses.skeleton) == (3, (30, 20), (("nose", "tail"),))
    np.testing.assert_array_equal(poses.frames[2].points, [[[3, 4], [np.nan, np.nan], [1, 2]]])
    assert poses.notes == ("Frames without any labelled point are left out: 1 of 4.",)
    write(second, table(rows, ("Tail", "nose")))
    with pytest.raises(ZooError, match=r"day2.*row 2 has the part 'Tail' where .*day1.*row 2 has 'tail'"):
        read_poses([tmp_path])


def test_several_animals_in_lightning_poses_place(tmp_path):
    save(tmp_path / "labeled-data/v/0.png", np.zeros((20, 30)))
    rows = {"labeled-data/v/0.png": [1, 2, np.nan, np.nan, 5, 6]}
    write(tmp_path / "CollectedData.csv", table(rows, ["nose"], ["black", "white", "single"]))
    poses = read_poses([tmp_path])
    assert (poses.animals, poses.has_identities) == (("black", "white"), None)
    np.testing.assert_array_equal(points(poses), [[[[1, 2]], [[np.nan, np.nan]]]])


def test_mars_has_y_first_and_shares_of_the_image(tmp_path):
    frames = []
    for name, parts in (("a.png", ["nose", "tail"]), ("b.png", ["tail", "nose"])):
        save(tmp_path / "annotation_data/raw_images" / name, np.zeros((100, 200)))
        animals = {"ann_black": {"med": [[0.1, 0.2], [0.3, 0.4]]}, "ann_white": {"med": [[0.5, None], [0.75, None]]}}
        frames.append({"image": f"C:\\lab\\{name}", "height": 100, "width": 200, "ann_label": parts, **animals})
    path = write(tmp_path / "annotation_data/processed_keypoints.json", frames)
    poses = read_poses([tmp_path])
    assert (poses.parts, poses.animals) == (("nose", "tail"), ("black", "white"))
    np.testing.assert_allclose(points(poses)[0], [[[60, 10], [80, 20]], [[150, 50], [np.nan, np.nan]]])
    np.testing.assert_array_equal(points(poses)[1], points(poses)[0][:, ::-1])
    frames[1]["ann_label"] = ["Tail", "nose"]
    with pytest.raises(ZooError, match="entry 2: 'tail' and 'Tail' are two spellings"):
        read_poses([write(path, frames)])


def test_coco_keypoints_leave_out_what_is_not_labelled(tmp_path):
    save(tmp_path / "val/a.png", np.zeros((20, 30)))
    document = {
        "images": [{"id": 7, "file_name": "a.png", "width": "30", "height": 20}],
        "categories": [{"id": 1, "name": "fly", "keypoints": ["head", "wing"], "skeleton": [[1, 2]]}],
        "annotations": [
            {"id": number, "image_id": 7, "category_id": 1, "keypoints": keypoints}
            for number, keypoints in enumerate([[1, 2, 2, 0, 0, 0], [3, 4, 1, 5, 6, 2]])
        ],
    }
    path = write(tmp_path / "annotations/keypoints_val.json", document)
    poses = read_poses([tmp_path])
    assert (poses.animals, poses.has_identities, poses.skeleton) == (("fly 1", "fly 2"), False, (("head", "wing"),))
    np.testing.assert_array_equal(points(poses), [[[[1, 2], [np.nan, np.nan]], [[3, 4], [5, 6]]]])
    document["annotations"][1]["image_id"] = 8
    with pytest.raises(ZooError, match=r"entry 2 of 'annotations' \(id 1\).*image_id, 8"):
        read_poses([write(path, document)])
    document["images"][0]["width"] = 60
    with pytest.raises(ZooError, match=r"entry 1 of 'images' \(id 7\): .* 60x20, and .* is 30x20"):
        read_poses([write(path, document)])


def test_the_open_field_project_equals_its_own_hdf5_copy(shared):
    import h5py

    root = shared.parent / "data" / "openfield"
    with h5py.File(root / "labeled-data/m4s1/CollectedData_Pranav.h5") as file:
        group = next(iter(file.values()))
        expected = group["table"]["values_block_0"] if "table" in group else group["block0_values"][()]
    np.testing.assert_allclose(points(read_poses([root])).reshape(116, 8), expected)
