import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import zoo
from zoo._core.text import decode_text, escape_formula, unescape_formula
from zoo._media.labels import read_listing


@settings(derandomize=True, deadline=None)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff")))
@example("Maus,€5,écureuil\n")
@example("# coding: cp1252\nRücken")
def test_unicode_comes_back_as_it_was_saved(text):
    assert {decode_text(text.encode(encoding)) for encoding in ("utf-8", "utf-8-sig", "utf-16")} == {text}


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("кошка, собака, мышь", "cp1251"),
        ("id,name\n0,cat\n1,ёж", "cp1251"),
        ('["ж", "д", "я"]', "cp1251"),
        ("γάτα, σκύλος", "cp1253"),
        ("kočka\npes", "cp1250"),
        ("kuş\nkedi", "cp1254"),
        ("chèvre\nchat", "cp1252"),
        ("鼻\n首\n尾、耳\n", "shift_jis"),
        ("猫\n狗", "gbk"),
        ("고양이\n개", "cp949"),
    ],
)
def test_labels_in_another_encoding_are_refused(text, encoding, tmp_path):
    (tmp_path / "labels.txt").write_bytes(text.encode(encoding))
    with pytest.raises(zoo.ZooError, match=r"labels\.txt .* encoding that zoo does not read.* UTF-8"):
        read_listing(tmp_path / "labels.txt")


def test_two_encodings_in_one_file_are_refused():
    with pytest.raises(zoo.ZooError, match=r"near .*Fu\\xdf"):
        decode_text("ear\ncafé\n".encode() + "Fuß\n".encode("cp1252"))


@settings(derandomize=True, deadline=None)
@given(st.text("'=+-@ \ta1"))
def test_a_formula_becomes_text_and_comes_back(name):
    assert not escape_formula(name).lstrip().startswith(tuple("=+-@"))
    assert unescape_formula(escape_formula(name)) == name
