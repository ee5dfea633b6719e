import json

import numpy as np
import pytest

import zoo
from tests import support
from zoo._media.labels import read_listing

PARTS = ("nose", "ear", "tail")

FAULTS = support.ROOT / "tests" / "faults"
FILES = sorted(path.name for path in (FAULTS / "labels").iterdir() if path.suffix != ".txt")
IMAGE = np.zeros((16, 16, 3), np.uint8)


def names_from(model):
    (result,) = model.predict(IMAGE)
    found = result["labels"] if "labels" in result else result["poses"][0]["keypoints"]
    return tuple(entry["label"] for entry in sorted(found, key=lambda entry: entry["index"]))


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(("model", "task"), [("three_classes", None), ("three_parts", "heatmaps")])
def test_each_file_names_the_outputs_of_a_model(name, model, task):
    loaded = zoo.load(FAULTS / f"{model}.onnx", mean=127.5, std=127.5, task=task, labels=FAULTS / "labels" / name)
    assert names_from(loaded) == PARTS


def test_convert_and_build_store_the_names(tmp_path):
    source, labels = FAULTS / "three_parts.onnx", FAULTS / "labels" / "label_map.pbtxt"
    converted = support.convert(source, "onnx", tmp_path / "a", mean=127.5, std=127.5, labels=labels)
    assert names_from(zoo.load(converted.folder, task="heatmaps")) == PARTS
    options = {"classes": 3, "size": 32, "width": 0.25, "jobs": 0, "cache": False, "parity": False}
    built = zoo.build("mobilenet_v1", "pb", out=tmp_path / "b", labels=labels, **options)
    assert names_from(zoo.load(built.folder)) == PARTS


@pytest.mark.parametrize(
    "text",
    [
        "Name\nnose\near\ntail",
        "Mouse parts\n\nclass name\nnose\near\ntail",
        "nose, ear, tail",
        "0 nose\n1 ear\n2 tail",
        "1  nose\n2  ear\n3  tail",
        "nose 0\ntail 2\near 1",
        "1. nose\n2. ear\n3. tail",
        "0: 'nose',\n1: 'ear',\n2: 'tail'",
        "3\ttail\n1\tnose\n2\tear",
        "0.000e+00,nose\n1.000e+00,ear\n2.000e+00,tail",
        '```json\n// parts\n["nose", "ear", "tail"]\n```',
        "# parts\rnose\r# and\rear\rtail",
        "0|nose\n1|ear\n2|tail",
        "0,0;nose\n1,0;ear\n2,0;tail",
        "Labels, version 2\nID,Name\n1,nose\n2,ear\n3,tail",
        "Mouse parts;;\n;;\nNummer;Bezeichnung;Anzahl\n1;nose;12\n2;ear;7\n3;tail;30",
        "count, Class Name, Class ID\n12, tail, 2\n7, nose, 0\n30, ear, 1",
        "name,count\nnose,12\near,7\ntail,30",
        ",name,colour\n0,nose,red\n1,ear,blue\n2,tail,red",
        'PARTS = ["nose", "ear", "tail"]',
        '"","x"\n"1","nose"\n"2","ear"\n"3","tail"',
        "label,text\n0,nose\n1,ear\n2,tail",
        "index,mid,display_name\n0,/m/09x0r,nose\n1,/m/0ytgt,ear\n2,/m/01h8n0,tail",
        "0,nose,12\n1,ear,7\n2,tail,30",
        "tail,2\nnose,0\near,1",
        "1,nose\n2,ear\n5,tail",
        "n01440764 nose\nn01443537 ear\nn01484850 tail",
        "n02119789 1 nose\nn02100735 2 ear\nn02110185 3 tail",
        "{0: 'nose',\n 1: \"ear\",\n 2: 'tail'}",
        "['nose', 'ear', 'tail']",
        "path: ../mice\nnames:\n  0: nose  # the tip\n  1: ear\n  2: tail\nnc: 3",
        "nc: 3\nnames: ['nose', 'ear', 'tail']\nval: images",
        "path: mice\rnames:\r  0: nose\r  1: ear\r  2: tail",
        "0E+00,nose\n1E+00,ear\n2E+00,tail",
        "names:\n- nose\n- ear\n- tail",
        '# parts\nitem { name: "/m/01" id: 2 display_name: "ear" }\nitem {id: 1, name: "nose"}\nitem{id:3 name:"tail"}',
        {"architectures": ["ResNet"], "id2label": {"2": "tail", "0": "nose", "1": "ear"}, "label2id": {}},
        {"images": [], "categories": [{"id": n + 1, "name": x, "supercategory": "mouse"} for n, x in enumerate(PARTS)]},
        {"labels": list(PARTS)},
        {"1": {"id": 1, "name": "nose"}, "2": {"id": 2, "name": "ear"}, "3": {"id": 3, "name": "tail"}},
        {"n01": "nose", "n02": "ear", "n03": "tail"},
        [[2, "tail"], [0, "nose"], [1, "ear"]],
    ],
    ids=str,
)
def test_forms_that_people_have(text, read):
    assert read(text) == PARTS


@pytest.mark.parametrize(
    "names",
    [
        ("1 cent", "2 cents", "3 cents"),
        ("10 km", "20 miles", "30 feet"),
        ("1 cent", "2 cents", "1 euro"),
        ("mouse 1", "mouse 2", "mouse 3"),
        ("0", "1", "2"),
        ("4:3", "16:9", "21:9"),
        ("7-Eleven", "3D printer", "4x4"),
        ("tench, Tinca tinca", "goldfish, Carassius auratus", "shark, man-eater"),
        ("index", "middle", "ring"),
        ("name", "date", "total"),
        ("[unknown]", "cat", "dog"),
    ],
)
def test_lines_that_are_names_stay_whole(names, read):
    assert read("\n".join(names)) == names


@pytest.mark.parametrize(
    "text",
    [
        "0,tench, Tinca tinca\n1,2 cents\n2,é",
        '0,"tench, Tinca tinca"\n1,2 cents\n2,é',
        "id,name,count\n0,tench, Tinca tinca,4\n1,2 cents,5\n2,é,6",
        "n01 tench, Tinca tinca\nn02 2 cents\nn03 é",
        r'item {id: 1 name: "tench, Tinca tinca"} item {id: 2 name: "2 cents"} item {id: 3 name: "\303\251"}',
    ],
)
def test_commas_and_digits_in_numbered_names(text, read):
    assert read(text) == ("tench, Tinca tinca", "2 cents", "é")


def test_classes_named_after_numbered_folders(read):
    assert read({"1": 0, "10": 1, "2": 2}) == ("1", "10", "2")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("nose\near", "holds 2 labels, and the model needs 3"),
        ("id name count\n0 nose 12\n1 ear 7\n2 tail 30", "'id name count' lacks the number"),
        ("id,index,name\n0,2,nose\n1,1,ear\n2,0,tail", "index and id number the labels in different orders"),
        (["name", "nose", "ear", "tail"], "holds 4 labels, and the model needs 3"),
        ("1,000 yen\n5,000 yen\n10,000 yen", "may be the label's number, or something else"),
        ("1,nose\n2,ear", "holds 2 labels, numbered 1 to 2, and the model needs 3"),
        ("1 cent\n2 euros\n5 pounds", "'1 cent' may be the label's number or part of its name"),
        ("nose,12\near,7\ntail,30", "'nose,12' may be the label's number, or something else"),
        ("1,head,nose\n2,head,ear\n3,rear,tail", "cannot tell the name and its number"),
        ("name,rank\nnose,2\near,1\ntail,3", "column 2 may hold the labels' numbers"),
        ("0,nose\n1,ear\n1,tail", "number 1 is given to more than one"),
        ("0,nose\n1,ear\ntail", "'tail' lacks the number"),
        ("id,name\n0,nose\n1,\n2,tail", "has no name"),
        ("item { id: 1 name: 'nose' ", 'Expected "}"'),
        ({"0": 1, "1": 2, "2": 0}, "either its keys or its values"),
        ({"model_type": "resnet"}, "neither its keys nor its values"),
        ([{"id": 1, "colour": "red"}], "has no name"),
        ("", "0 labels"),
        ("id,name,count", "0 labels"),
        ("id,count\n0,12\n1,7\n2,30", "cannot tell the name and its number"),
        ("PK\3\4\0\0", "not a text file"),
    ],
    ids=str,
)
def test_a_doubt_is_named(text, said, read):
    with pytest.raises(zoo.ZooError, match=said):
        read(text)


@pytest.mark.parametrize("text", ["x\n" * 1_000_001, json.dumps(["x"] * 1_000_001), "0,a\n1000000,b"], ids=len)
def test_over_a_million(text, read):
    with pytest.raises(zoo.ZooError, match="1,000,000"):
        read(text, None)


@pytest.mark.parametrize("count", [3, None])
@pytest.mark.parametrize(
    "text",
    [
        '["name", "date", "total"]',
        "['name', 'date', 'total']",
        "names: [name, date, total]",
        "- name\n- date\n- total",
        "0 name\n1 date\n2 total",
        "name,0\ndate,1\ntotal,2",
        "id,name\n0,name\n1,date\n2,total",
        '"name"\ndate\ntotal',
    ],
)
def test_a_label_may_be_spelt_like_a_heading(text, count, read):
    assert read(text, count) == ("name", "date", "total")


def test_yaml_is_read_as_yaml_and_its_names_stay_text(read):
    assert read("names: [no, 007, 'a], b']") == read("names: {0: no, 2: 'a], b', 1: 007}") == ("no", "007", "a], b")


@pytest.mark.parametrize(
    ("text", "said", "corrected", "names"),
    [
        ("name\ndate", "may be a heading or a label", '"name"\ndate', ("name", "date")),
        ("O,nose\n1,ear\n2,tail", "or something else", "id,name\n0,nose\n1,ear\n2,tail", PARTS),
        ("nose, ear", "may be one name or several", '"nose, ear"', ("nose, ear",)),
        ("1 cent\n5 euros", "part of its name", '"1 cent"\n"5 euros"', ("1 cent", "5 euros")),
        ("1,000 yen\n5,000 yen", "or something else", '"1,000 yen"\n"5,000 yen"', ("1,000 yen", "5,000 yen")),
        ("1,head,nose\n2,rear,tail", "cannot tell", "id,end,name\n1,head,nose\n2,rear,tail", ("nose", "tail")),
    ],
)
def test_without_a_count_to_settle_a_doubt_the_remedy_works(text, said, corrected, names, read):
    with pytest.raises(zoo.ZooError, match=said):
        read(text, None)
    assert read(corrected, None) == names


def test_broken_json_is_named_with_its_place(tmp_path):
    (tmp_path / "labels.json").write_text('["nose",\n"ear"\n"tail"]')
    with pytest.raises(zoo.ZooError, match=r"not valid JSON.* line 3"):
        read_listing(tmp_path / "labels.json")
