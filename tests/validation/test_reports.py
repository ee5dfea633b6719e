import html
import json
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

import zoo
from tests import support
from tests.nets import Net

NAME = '<script>alert(1)</script> | [x](http://a.b) `*"& @all'


def test_names_stay_text_in_every_format(small_build, tmp_path):
    paths = []
    for gain in (1, 2):
        net = Net(("N", 3, 8, 8))
        net.conv(3, 3, gain=gain, name=NAME + "\x01")
        paths.append(net.save(tmp_path / f"{gain}.onnx"))
    with pytest.raises(zoo.CheckFailed) as failure:
        zoo.verify(*paths)
    with pytest.raises(zoo.CheckFailed, match="1 fail"):
        zoo.report(failure.value.result, small_build.folder, out=tmp_path / "out")
    texts = {path.name: path.read_text("utf-8") for path in (tmp_path / "out").iterdir()}
    suites = ElementTree.fromstring(texts["junit.xml"].encode())
    assert (suites.get("tests"), suites.get("failures")) == (str(len(support.TARGETS) + 1), "1")
    assert NAME in suites.find(".//failure").text
    for page in (texts["report.html"], MarkdownIt("commonmark").enable("table").render(texts["summary.md"])):
        assert "<script" not in page and 'href="http' not in page and NAME in html.unescape(page)
    assert "Error against depth" in texts["report.html"] and "data:image/png" in texts["report.html"]
    assert json.loads(texts["report.json"])["passed"] is False


def test_reports_merge_and_spare_other_files(small_build, tmp_path):
    first = zoo.report(small_build.folder, out=tmp_path / "shards" / "1")
    assert zoo.report(tmp_path / "shards", small_build.folder, out=tmp_path / "all") == first
    (tmp_path / "summary.md").write_text("mine")
    assert support.cli("report", small_build.folder, "--out", tmp_path).returncode == 2
    assert (tmp_path / "summary.md").read_text() == "mine"
