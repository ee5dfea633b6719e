import csv
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import zoo
from tests import support
from tests.nets import classifier
from zoo._core.records import TensorSpec
from zoo._media.images.arrays import as_batch


def scores(results):
    return np.array(
        [[label["score"] for label in sorted(r["labels"], key=lambda label: label["index"])] for r in results]
    )


@pytest.mark.parametrize("target", support.TARGETS)
def test_a_bare_artifact_knows_its_preprocessing_and_labels(target, small_build, images, tmp_path):
    bare = shutil.copytree(small_build.folder, tmp_path / "bare", ignore=shutil.ignore_patterns("manifest.json"))
    results = zoo.load(bare / small_build.artifacts[target].name, parallel=True).predict(images, top=6)
    pixels = [
        np.asarray(Image.open(path).resize((32, 24), Image.Resampling.BILINEAR)) for path in sorted(images.iterdir())
    ]
    expected = zoo.load(small_build.artifacts["onnx"]).run(np.transpose(pixels, (0, 3, 1, 2)) / 127.5 - 1)[
        "predictions"
    ]
    np.testing.assert_allclose(scores(results), expected, atol=1e-4)
    assert "dog" in [label["label"] for label in results[0]["labels"]]


def test_every_kind_of_input_gives_the_same(small_build, images, tmp_path):
    path = images / "image0.png"
    pixels = np.asarray(Image.open(path))
    fitted = np.asarray(Image.open(path).resize((32, 24), Image.Resampling.BILINEAR)).transpose(2, 0, 1) / 127.5 - 1
    np.save(tmp_path / "pixels.npy", [pixels, pixels])
    found = scores(
        zoo.load(small_build.folder).predict([path, Image.open(path), pixels, fitted, tmp_path / "*.npy"], top=6)
    )
    np.testing.assert_allclose(found, [found[0]] * 6, atol=1e-5)


def test_a_fixed_batch_is_filled(images, tmp_path):
    free, fixed = (zoo.load(classifier((n, 3, 24, 32)).save(tmp_path / f"{n}.onnx"), mean=9) for n in ("N", 4))
    np.testing.assert_allclose(scores(fixed.predict(images)), scores(free.predict(images)), atol=1e-5)
    with pytest.raises(zoo.ZooError, match="--mean and --std"):
        zoo.load(tmp_path / "N.onnx").predict(images)


def test_one_bad_image_loses_no_other(small_build, images, tmp_path):
    folder = shutil.copytree(images, tmp_path / "images")
    (folder / "image3.png").write_bytes((folder / "image3.png").read_bytes()[:200])
    before = (folder / "image0.png").read_bytes()
    done = support.cli("run", small_build.artifacts["onnx"], folder, "missing.jpg", "--json", "--draw", folder)
    assert done.returncode == 2 and ["error" in result for result in done.json] == [n in (3, 9) for n in range(10)]
    assert (folder / "image0.png").read_bytes() == before and Image.open(done.json[0]["drawn"]).size == (80, 60)


def test_csv_holds_no_formula_and_the_table_reads(small_build, images):
    arguments = ("run", small_build.folder, images / "image0.png", "--top", 6)
    assert "'=cat" in [row["label"] for row in csv.DictReader(support.cli(*arguments, "--csv").stdout.splitlines())]
    assert "shrew" in support.cli(*arguments).stdout


def test_skipped_images_are_counted_and_named(small_build, images, tmp_path):
    Image.open(images / "image0.png").save(tmp_path / "a.jfif")
    (tmp_path / "b.heic").write_bytes(b"\0\0\0\x18ftypheic")
    done = support.cli("run", small_build.artifacts["onnx"], tmp_path, "--json")
    assert done.returncode == 0 and "Skipped 1 image" in done.stderr and "b.heic" in done.stderr
    for read, skipped in (done.json, zoo.load(small_build.artifacts["onnx"]).predict(tmp_path)):
        assert read["labels"] and skipped["skipped"] and skipped["input"] == str(tmp_path / "b.heic")


def test_bit_depth_reaches_every_kind_of_input(small_build, images, tmp_path):
    grey = np.asarray(Image.open(images / "image0.png").convert("L"))
    twelve = np.rint(grey * (4095 / 255)).astype(np.uint16)
    Image.fromarray(twelve).save(tmp_path / "a.tif")
    np.save(tmp_path / "a.npy", twelve)
    model, inputs = small_build.artifacts["onnx"], [tmp_path, twelve, Image.fromarray(twelve)]
    right = scores(zoo.load(model).predict(grey, top=6))
    np.testing.assert_allclose(scores(zoo.load(model, bit_depth=12).predict(inputs, top=6)), [right[0]] * 4, atol=1e-5)
    assert ["--bit-depth" in result["error"] for result in zoo.load(model).predict(inputs)] == [True] * 4
    assert ["at least 12" in result["error"] for result in zoo.load(model, bit_depth=9).predict(inputs)] == [True] * 4
    with pytest.raises(zoo.ZooError, match="8 to 32"):
        zoo.load(model, bit_depth=4095)
    assert "--bit-depth" in support.cli("run", model, tmp_path / "a.tif").stderr
    done = support.cli("run", model, tmp_path / "a.tif", "--bit-depth", 12, "--draw", tmp_path, "--json")
    assert not done.stderr and np.array_equal(np.asarray(Image.open(tmp_path / "a.png"))[:, -1, 0], grey[:, -1])


def test_a_deep_array_is_not_cast_to_a_model_of_bytes():
    spec = TensorSpec(name="x", shape=(None, 4, 4, 3), dtype="uint8")
    assert as_batch(np.full((4, 4, 3), 4095, np.uint16), spec) is None


def test_no_drawing_replaces_another_images(small_build, images, tmp_path):
    sources = [tmp_path / name for name in ("a/x.png", "b/x.png", "a/x.jpg")]
    for number, source in enumerate(sources):
        source.parent.mkdir(exist_ok=True)
        Image.open(images / f"image{number}.png").save(source)

    def drawn(*inputs):
        done = support.cli("run", small_build.artifacts["onnx"], *inputs, "--draw", tmp_path / "out", "--json")
        return [Path(result["drawn"]).name for result in done.json]

    assert drawn(sources[0]) == ["x.png"]
    first = (tmp_path / "out" / "x.png").read_bytes()
    assert drawn(*sources[1:]) == ["x-2.png", "x-3.png"] and (tmp_path / "out" / "x.png").read_bytes() == first
    assert drawn(*reversed(sources)) == ["x-3.png", "x-2.png", "x.png"]


@pytest.mark.skipif(sys.platform == "win32", reason="no file has such a name")
@pytest.mark.parametrize("options", [[], ["--csv"], ["--debug"]])
def test_names_and_labels_do_not_steer_the_terminal(options, images, tmp_path):
    name = "a\x1b]0;title\x07\x9b\u202e\r\nb"
    shutil.copy(images / "image0.png", tmp_path / f"{name}.png")
    for suffix in ("jpg", "heic"):
        (tmp_path / f"{name}.{suffix}").touch()
    (tmp_path / "labels.txt").write_text("".join(f"\x1b[31mkind{letter}\n" for letter in "abcdef"))
    model = classifier().save(tmp_path / "net.onnx")
    if "--debug" in options:  # A traceback.
        model = tmp_path / f"{name}.onnx"
    arguments = ["run", model, tmp_path, "--mean", "9", "--labels", tmp_path / "labels.txt", *options]
    done = subprocess.run([*support.ZOO, *arguments], capture_output=True, check=False)
    shown = (done.stdout + done.stderr).decode()
    assert shown.replace("\n", "").isprintable() and r"a\x1b]0;title\x07\x9b\u202e\r" in shown
    assert "--debug" in options or (r"\x1b[31mkind" in shown and "\nb" not in shown)
