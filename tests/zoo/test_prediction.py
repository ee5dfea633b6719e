import csv
import shutil

import numpy as np
import pytest
from PIL import Image

import zoo
from tests import support
from tests.nets import classifier


def scores(results):
    return np.array(
        [[label["score"] for label in sorted(r["labels"], key=lambda label: label["index"])] for r in results]
    )


@pytest.mark.parametrize("target", support.TARGETS)
def test_a_bare_artifact_knows_its_preprocessing_and_labels(target, small_build, pictures, tmp_path):
    bare = shutil.copytree(small_build.folder, tmp_path / "bare", ignore=shutil.ignore_patterns("manifest.json"))
    results = zoo.load(bare / small_build.artifacts[target].name, parallel=True).predict(pictures, top=6)
    pixels = [
        np.asarray(Image.open(path).resize((32, 24), Image.Resampling.BILINEAR)) for path in sorted(pictures.iterdir())
    ]
    expected = zoo.load(small_build.artifacts["onnx"]).run(np.transpose(pixels, (0, 3, 1, 2)) / 127.5 - 1)[
        "predictions"
    ]
    np.testing.assert_allclose(scores(results), expected, atol=1e-4)
    assert "dog" in [label["label"] for label in results[0]["labels"]]


def test_every_kind_of_input_gives_the_same(small_build, pictures, tmp_path):
    path = pictures / "picture0.png"
    pixels = np.asarray(Image.open(path))
    fitted = np.asarray(Image.open(path).resize((32, 24), Image.Resampling.BILINEAR)).transpose(2, 0, 1) / 127.5 - 1
    np.save(tmp_path / "pixels.npy", [pixels, pixels])
    found = scores(
        zoo.load(small_build.folder).predict([path, Image.open(path), pixels, fitted, tmp_path / "*.npy"], top=6)
    )
    np.testing.assert_allclose(found, [found[0]] * 6, atol=1e-5)


def test_a_fixed_batch_is_filled(pictures, tmp_path):
    free, fixed = (zoo.load(classifier((n, 3, 24, 32)).save(tmp_path / f"{n}.onnx"), mean=9) for n in ("N", 4))
    np.testing.assert_allclose(scores(fixed.predict(pictures)), scores(free.predict(pictures)), atol=1e-5)
    with pytest.raises(zoo.ZooError, match="--mean and --std"):
        zoo.load(tmp_path / "N.onnx").predict(pictures)


def test_one_bad_picture_loses_no_other(small_build, pictures, tmp_path):
    folder = shutil.copytree(pictures, tmp_path / "pictures")
    (folder / "picture3.png").write_bytes((folder / "picture3.png").read_bytes()[:200])
    before = (folder / "picture0.png").read_bytes()
    done = support.cli("run", small_build.artifacts["onnx"], folder, "missing.jpg", "--json", "--draw", folder)
    assert done.returncode == 2 and ["error" in result for result in done.json] == [n in (3, 9) for n in range(10)]
    assert (folder / "picture0.png").read_bytes() == before and Image.open(done.json[0]["drawn"]).size == (80, 60)


def test_csv_holds_no_formula_and_the_table_reads(small_build, pictures):
    arguments = ("run", small_build.folder, pictures / "picture0.png", "--top", 6)
    assert "'=cat" in [row["label"] for row in csv.DictReader(support.cli(*arguments, "--csv").stdout.splitlines())]
    assert "shrew" in support.cli(*arguments).stdout
