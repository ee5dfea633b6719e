import pytest

from tests.pose.tracking.mice import detector, pose, write_video
from tests.pose.tracking.spots import brightness


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    """A video, a detector for each mouse, and a pose model."""
    folder = tmp_path_factory.mktemp("lab")
    detectors = [detector(folder / f"{mouse}.onnx", mouse) for mouse in (0, 1)]
    return write_video(folder / "mice.mkv"), detectors, pose(folder / "pose.onnx")


@pytest.fixture(scope="session")
def models(lab):
    return lab[1:]


@pytest.fixture
def pipeline(tmp_path):
    brightness(tmp_path / "colours.onnx", [0, 1]), brightness(tmp_path / "blue.onnx", [2])

    def write(text, **options):
        (tmp_path / "pipeline.toml").write_text(text, **options)
        return tmp_path

    return write
