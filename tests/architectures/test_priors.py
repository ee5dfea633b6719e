import json
import pickle

import numpy as np
import pytest

import zoo
from zoo.architectures.priors import read_priors

BOXES = [[0.0, 0.25, 0.5, 0.75], [0.125, 0.5, 1.0, 1.0]]
TABLE = "0,0.25,0.5,0.75\n0.125,0.5,1,1\n"
# numpy.array(BOXES, "f2") as Python 2 pickled it.
PYTHON_2 = (
    b"\x80\x02cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R(K\x01K\x02K\x04\x86cnumpy\ndtype\n"
    b"U\x02f2K\x00K\x01\x87R(K\x03U\x01<NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89U\x10"
    + np.array(BOXES, "<f2").tobytes()
    + b"tb."
)
FORMS = {
    **{f"list {n}": pickle.dumps(BOXES, n) for n in range(6)},
    **{f"array {n}": pickle.dumps(np.array(BOXES), n) for n in range(6)},
    "rows": pickle.dumps([np.array(box) for box in BOXES], 2),
    "scalars": pickle.dumps([list(box) for box in np.array(BOXES)], 0),
    "python 2": PYTHON_2,
    "json": json.dumps(BOXES).encode("utf-8-sig"),
    "csv": TABLE.encode(),
    "excel": ("xmin;ymin;xmax;ymax\n\n" + TABLE.replace(",", ";").replace(".", ","))
    .replace("\n", "\r\n")
    .encode("utf-8-sig"),
    "unicode text": TABLE.replace(",", "\t").encode("utf-16"),
    "other order": b"id,ymin,xmin,ymax,xmax\n0,0.25,0,0.75,0.5\n1,0.5,0.125,1,1\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_the_same(form, tmp_path):
    (tmp_path / "priors").write_bytes(FORMS[form])
    assert read_priors(tmp_path / "priors").tolist() == BOXES


def test_a_pickle_that_would_run_code_is_refused(tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    (tmp_path / "priors.pkl").write_bytes(pickle.dumps([Payload()]))
    with pytest.raises(zoo.ZooError, match="would run code"):
        read_priors(tmp_path / "priors.pkl")
    assert not (tmp_path / "ran").exists()


def test_a_pickle_that_would_fill_the_memory(tmp_path):
    nested = [0.5] * 9
    for _ in range(12):
        nested = [nested] * 9
    (tmp_path / "priors.pkl").write_bytes(pickle.dumps(nested))
    with pytest.raises(zoo.ZooError, match="limit"):
        read_priors(tmp_path / "priors.pkl")


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "empty"), (TABLE + "1,2,x,4", "line 3"), ("10,20,200,250", "normalised"), ("[[0, 1]]", "shape")],
)
def test_bad_priors_name_their_cause(text, message, tmp_path):
    (tmp_path / "priors.csv").write_text(text)
    with pytest.raises(zoo.ZooError, match=message):
        read_priors(tmp_path / "priors.csv")
