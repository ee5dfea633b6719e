"""A result is read and written a block at a time, so memory does not grow with the video."""

import io
import json
import tracemalloc

import numpy as np
import pytest
import scipy.io

import zoo
from zoo._pose.tracking.outputs import tables
from zoo._pose.tracking.outputs.long_json import LongJson

NAMES = tables.Names(["mouse"], ["nose", "tail"])


def rows_of(count):
    def rows():
        for n in range(count):
            pose = {"keypoints": [[[n / 7, 2.5], [3.5, n / 3]]], "scores": [[0.5, n / count]], "bscores": [0.75]}
            yield pose | {"frame": n, "time": n / 30, "bbox": [[0.0, 0.25, 0.5, 1.0]], "found": [n % 10 > 0]}

    return rows


def peak(work, *arguments):
    tracemalloc.start()
    try:
        work(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_memory_is_the_same_for_a_longer_result(tmp_path, monkeypatch):
    # Files this short would not fill the buffers.
    monkeypatch.setattr("zoo._pose.tracking.outputs.long_json._BLOCK_ITEMS", 64)
    monkeypatch.setattr("zoo._pose.tracking.outputs.long_json._CHUNK_CHARACTERS", 2**10)
    for module in ("_pose.tracking.outputs.reading", "validation.accuracy.spool"):
        monkeypatch.setattr(f"zoo.{module}.BLOCK_ROWS", 64)
    monkeypatch.setattr("zoo._pose.tracking.outputs.mat_file._BLOCK_ROWS", 64)
    monkeypatch.setattr("zoo.validation.accuracy.labelled.keypoint_table._HEAD_CHARACTERS", 2**10)

    def add_tables():
        rows = tables.stored_rows(result)
        tables.write_deeplabcut(rows, table, NAMES)
        tables.write_mat(rows, tmp_path / "a.mat")

    def compare():
        assert zoo.evaluate(table, against=result)["results"][0]["figures"]["share_within"]["value"] == 1

    result, table, peaks = tmp_path / "a.json", tmp_path / "a.dlc.csv", []
    zoo.evaluate  # noqa: B018 - importing it is not to be measured.
    for count in (200, 1_000):
        tables.write_json(rows_of(count), result, {"first_frame": 0, "files": {}, **NAMES._asdict()})
        peaks.append([peak(add_tables), peak(compare)])
    assert np.subtract(peaks[1], peaks[0]).max() < 150_000


@pytest.mark.parametrize("count", [1, 2500])
def test_the_mat_file_equals_scipys(count, tmp_path):
    tables.write_mat(rows_of(count), tmp_path / "a.mat")
    theirs = io.BytesIO()
    scipy.io.savemat(theirs, {key: np.array([row[key] for row in rows_of(count)()]) for key in tables.MARS_KEYS})
    assert (tmp_path / "a.mat").read_bytes()[116:] == theirs.getvalue()[116:]  # Before that is SciPy's date.


@pytest.mark.parametrize(("indent", "encoding"), [(None, "utf-8"), (2, "utf-8-sig"), (1, "utf-16")])
def test_any_layout_of_json_is_read_as_python_reads_it(indent, encoding, tmp_path):
    numbers = np.random.default_rng(0).lognormal(0, 30, 20_000).tolist()
    document = {"long": {"é]": '"[' * 100_000}, "none": [], "numbers": numbers, "odd": [[float("inf"), None]]}
    path = tmp_path / "a.json"
    path.write_text(json.dumps(document, indent=indent, ensure_ascii=False), encoding)
    stream = LongJson(path)
    assert stream.values | {key: list(stream.items(key)) for key in list(document)[1:]} == document


def test_a_videos_name_may_have_any_bytes_and_the_file_must_be_unicode(tmp_path):
    path = tmp_path / "a.json"
    path.write_text(json.dumps({"video": "caf\udce9.mp4", "part": "\U0001f42d"}))
    assert LongJson(path).values == {"video": "caf\ufffd.mp4", "part": "\U0001f42d"}
    path.write_text('{"part": "нос"}', "cp1251")
    with pytest.raises(zoo.ZooError, match="Save it as UTF-8"):
        LongJson(path)


@pytest.mark.parametrize("end", ["", ', "scores": [[1], [', "}{}", "}]", ", x}"])
def test_a_result_that_was_cut_or_joined_is_refused(end, tmp_path):
    (tmp_path / "a.json").write_text('{"keypoints": [[[[1], [2]]]]' + end)
    with pytest.raises(zoo.ZooError, match="not a whole JSON object"):
        zoo.evaluate(tmp_path / "a.json", against=tmp_path / "a.json")
