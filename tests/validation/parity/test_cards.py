"""Equal tensors under other labels or another scaling are other predictions."""

import zipfile

import pytest

import zoo
from tests import support
from tests.nets import classifier
from tests.support import verdict

USAGE = {"mean": 127.5, "std": 127.5, "labels": "a b c d e f"}


@pytest.fixture
def built(tmp_path):
    def build(name, target="onnx", **changes):
        usage = USAGE | changes
        if usage["labels"]:
            (tmp_path / f"{name}.txt").write_text("\n".join(usage["labels"].split()))
            usage["labels"] = tmp_path / f"{name}.txt"
        return support.convert(classifier().save(tmp_path / "net.onnx"), target, tmp_path / name, **usage)

    return build


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"labels": "a c b d e f"}, "labels: they are in another order, with 'c' for 'b' at index 1"),
        ({"labels": None}, "labels: it has 0"),
        ({"mean": 128}, "scaling (mean, std): --mean 128 --std 127.5"),
        ({"std": 255}, "scaling (mean, std)"),
        ({"bgr": True}, "channel order (channels): BGR"),
        ({"mean": None, "std": None}, "preprocessing: it has none"),
    ],
)
def test_a_difference_fails_and_is_named(change, said, built):
    first, second = built("first"), built("second", **change)
    for reference, candidate in ((first.artifacts["onnx"], second.artifacts["onnx"]), (first.folder, second.folder)):
        result = verdict(reference, candidate)
        assert result["status"] == "fail" and said in result["said"] and result["divergence"] is None


def test_the_same_card_in_other_words_passes(built):
    first, second = built("first", labels=None), built("second", "pb", mean="127.5,127.5,127.5")
    assert verdict(first.folder, second.folder)["status"] == "pass"


def test_a_card_is_held_to_the_scaling_that_the_user_states(built, tmp_path):
    folder = built("first").folder
    assert verdict(tmp_path / "net.onnx", folder, mean=127.5, std=127.5)["status"] == "pass"
    assert "scaling" in verdict(tmp_path / "net.onnx", folder, mean=0, std=255)["said"]


def test_one_folder_never_holds_two_sets_of_labels(built):
    built("out", "onnx")
    assert list(built("out", "openvino").artifacts) == ["onnx", "openvino"]
    build = built("out", "onnx", labels="f e d c b a", overwrite=True)
    assert list(build.artifacts) == ["onnx"] and zoo.verify(build.folder)["passed"]


def test_the_labels_that_an_app_reads_are_the_cards(built, tmp_path):
    content = built("first", "tflite").artifacts["tflite"].read_bytes()
    (path := tmp_path / "other.tflite").write_bytes(content[: content.rindex(b"PK\x03\x04")])
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("labels.txt", "b\na\nc\nd\ne\nf\n")
    assert "labels.txt does not hold" in verdict(tmp_path / "net.onnx", path)["said"]
