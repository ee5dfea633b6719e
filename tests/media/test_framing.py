import numpy as np
import pytest
from PIL import Image

import zoo
from tests import support
from tests.nets import classifier
from zoo._core.records import Preprocessing
from zoo._media.images.framing import fit

PIXELS = np.random.default_rng(0).integers(256, size=(30, 50, 3), dtype=np.uint8)


def test_a_letterbox_is_centred_on_grey():
    fitted, region = fit(PIXELS, Preprocessing(size=(25, 25), rule="letterbox"))
    assert (fitted[:5] == 114).all() and (fitted[20:] == 114).all() and region == (0, -10, 50, 50)
    assert (fitted[5:20] == np.asarray(Image.fromarray(PIXELS).resize((25, 15), Image.Resampling.BILINEAR))).all()


def test_opencv_reads_two_pixels_each_way_however_far_it_shrinks():
    """At a fifth, INTER_LINEAR's sample falls on the middle pixel of each five."""
    assert (fit(PIXELS, Preprocessing(size=(6, 10), resize="opencv"))[0] == PIXELS[2::5, 2::5]).all()


def test_a_long_strip_is_not_enlarged_whole():
    strip = np.tile(np.arange(200_000) // 1000, (3, 2, 1)).transpose(1, 2, 0).astype(np.uint8)
    fitted, _ = fit(strip, Preprocessing(size=(224, 224), rule="crop"))  # Whole, it would be 15 GB.
    assert fitted.shape == (224, 224, 3) and set(np.unique(fitted)) == {99, 100}


def test_the_options_reach_the_card_and_override_it(tmp_path):
    source = classifier().save(tmp_path / "a.onnx")
    build = support.convert(source, "onnx", mean=0, std=255, crop=0.8, interpolation="Bicubic")
    resized = np.asarray(Image.fromarray(PIXELS).resize((50, 30), Image.Resampling.BICUBIC))
    padded = np.full((24, 32, 3), 114)
    padded[2:21] = np.asarray(Image.fromarray(PIXELS).resize((32, 19), Image.Resampling.BICUBIC))
    for options, pixels in (({}, resized[3:27, 9:41]), ({"resize": "letterbox"}, padded)):
        model = zoo.load(build.folder, **options)
        expected = model.run((pixels.transpose(2, 0, 1)[None] / 255).astype("f"))["predictions"].max()
        assert model.predict(PIXELS)[0]["labels"][0]["score"] == pytest.approx(expected, rel=1e-5)
    other = support.convert(source, "onnx", tmp_path / "other", mean=0, std=255, crop=0.8, resize="stretch")
    assert "resize rule: stretch, where the reference has crop" in support.verdict(build.folder, other.folder)["said"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"resize": "crops"}, "Did you mean 'crop'"),
        ({"crop": 87.5}, "such as 0.875"),
        ({"crop": 0.9}, "--mean and --std"),
    ],
)
def test_bad_options(options, message, tmp_path):
    with pytest.raises(zoo.ZooError, match=message):
        zoo.load(classifier().save(tmp_path / "a.onnx"), **options)
