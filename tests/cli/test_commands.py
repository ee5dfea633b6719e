import pytest

import zoo
from tests import support
from zoo._media.labels import read_labels
from zoo._models.catalog import shard_of


def test_list_info_and_version():
    assert len(support.cli("list", "--json").json) == 15
    assert support.cli("info", "Inception-V1", "--json").json["name"] == "googlenet"
    assert "--stacks 8" in support.cli("info", "hourglass").stdout
    assert support.cli("--version").stdout == f"zoo {zoo.__version__}\n"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("build hourglas --targets onnx", "Did you mean 'hourglass'"),
        ("build hourglass --targets onx", "Did you mean 'onnx'"),
        ("build hourglass --targets onnx --stacks 0", "--stacks must be"),
        ("build googlenet --targets onnx --stacks 2", "no option --stacks"),
        ("build hourglass --targets onnx --weights nowhere", "no such file"),
        ("build --all --targets onnx --shard 3/2", "I/N"),
        ("convert nowhere.pb --targets onnx", "does not exist"),
        ("verify .", "not a build folder"),
        ("pull", "--from"),
        ("run . x.png --device gpuu", "Did you mean 'gpu'"),
    ],
)
def test_bad_requests(arguments, said, tmp_path):
    done = support.cli(*arguments.split(), "--json", cwd=tmp_path)
    assert done.returncode == 2 and said in done.stderr and said in done.json["error"] and not list(tmp_path.iterdir())


def test_shards_hold_every_model_once():
    models = zoo.list_models()
    shards = [[model["name"] for model in shard_of(models, f"{number}/4")] for number in range(1, 5)]
    assert all(shards) and sorted(name for shard in shards for name in shard) == [model["name"] for model in models]


@pytest.mark.parametrize(
    "content",
    [
        "nose\nleft ear, tip\nqueue é\n".encode(),
        "\r\nnose\r\n\r\nleft ear, tip\r\nqueue é".encode("utf-8-sig"),
        "id;name\r\n0;nose\r\n1;left ear, tip\r\n2;queue é\r\n".encode("utf-8-sig"),
        '1,nose\n2,"left ear, tip"\n3,queue é\n'.encode("utf-16"),
        '{"0": "nose", "2": "queue é", "1": "left ear, tip"}'.encode(),
    ],
)
def test_labels_as_people_save_them(content, tmp_path):
    (tmp_path / "labels").write_bytes(content)
    assert read_labels(tmp_path / "labels", 3) == ("nose", "left ear, tip", "queue é")
