import pytest

from tests.pose.tracking.mice import detector, pose, write_video


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    """A video, a detector for each mouse, and a pose model."""
    folder = tmp_path_factory.mktemp("lab")
    detectors = [detector(folder / f"{mouse}.onnx", mouse) for mouse in (0, 1)]
    return write_video(folder / "mice.mkv"), detectors, pose(folder / "pose.onnx")


@pytest.fixture(scope="session")
def models(lab):
    return lab[1:]
