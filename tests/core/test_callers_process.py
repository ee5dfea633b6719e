"""The API leaves the logging, warnings and streams of the program that calls it."""

import io
import logging
import warnings

from tests import support
from tests.nets import classifier
from zoo._core.libraries import library, silenced


def test_messages_during_a_call_arrive(tmp_path, caplog):
    steps = []

    def progress(text):
        steps.append(text)
        logging.getLogger("caller").warning(text)

    support.convert(classifier().save(tmp_path / "net.onnx"), "onnx", progress=progress)
    assert steps and sorted(record.message for record in caplog.records if record.name == "caller") == sorted(steps)


def test_other_threads_keep_their_output_while_a_library_is_noisy(capfd):
    with warnings.catch_warnings(record=True, action="always") as caught, silenced():
        print("printed")
        warnings.warn("warned", stacklevel=1)
        warnings.warn_explicit("deprecated", UserWarning, "base_layer.py", 1, "tensorflow.python.keras")
    assert capfd.readouterr().out == "printed\n" and [str(warning.message) for warning in caught] == ["warned"]


def test_logging_can_be_configured_after_a_library_has_logged(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(logging.root, "handlers", [])
        with silenced():
            logging.warning("as ONNX Runtime's quantiser does")
        logging.basicConfig(stream=(mine := io.StringIO()), format="mine: %(message)s")
        logging.getLogger("caller").warning("afterwards")
    assert mine.getvalue() == "mine: afterwards\n"


def test_importing_coremltools_leaves_tensorflows_logger():
    library("coremltools")
    assert logging.getLogger("tensorflow").isEnabledFor(logging.WARNING)
