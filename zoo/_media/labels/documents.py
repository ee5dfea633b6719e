"""Label files with a syntax: JSON, Python literals, YAML and label maps. Each is read by its own library."""

from __future__ import annotations

import ast
import json
import re
from typing import Any

from zoo._core.libraries import library
from zoo._media.labels.listing import NAME_KEYS, Listing, check_count, from_records, name_of, plain, whole_numbers

_JSON = re.compile(r"""\s*(\{\s*["'\d}]|\[\s*(["'\[\]{]|\d+\s*,))""")
_PYTHON = re.compile(r"[\s\[{]*('|\d+\s*:)")
_YAML = re.compile(r"^names *:|\A\s*(- |---\s)|^\w+:\s+(- |\[)", re.MULTILINE)
_LABEL_MAP = re.compile(r"^[ \t]*item\s*:?\s*\{", re.MULTILINE)
_LONGEST_SOURCE = 2**22  # All parsers but JSON's take hundreds of bytes for each character.
# What zoo needs of the Object Detection API's string_int_label_map.proto.
_LABEL_MAP_PROTO = """name: "label_map"
message_type { name: "LabelMap" field { name: "item" number: 1 label: LABEL_REPEATED type_name: "Item" } }
message_type { name: "Item"
  field { name: "name" number: 1 type: TYPE_STRING } field { name: "id" number: 2 type: TYPE_INT32 }
  field { name: "display_name" number: 3 type: TYPE_STRING }
  field { name: "keypoints" number: 4 label: LABEL_REPEATED type_name: "Keypoint" } }
message_type { name: "Keypoint"
  field { name: "id" number: 1 type: TYPE_INT32 } field { name: "label" number: 2 type: TYPE_STRING } }"""
# Where a larger document keeps its labels, as `plain` spells it. The earlier wins.
_SECTIONS = ("id2label", "label2id", "classtoidx", "classindices", "labelmap", "item", *NAME_KEYS)
_FORMS = "Give a list of names, an object of numbers and names, or records with 'id' and 'name'."


def parse(text: str, wants_parts: bool) -> Listing | None:
    """None if the text is none of these. With `wants_parts`, a category's keypoints stand for its name."""
    if _JSON.match(text) and not _PYTHON.match(text):
        return _listing(_json(text), wants_parts)
    for syntax, load in ((_JSON.match, _literal), (_LABEL_MAP.search, _label_map), (_YAML.search, _yaml)):
        if syntax(text):
            if len(text) > _LONGEST_SOURCE:
                raise ValueError("it is longer than 4 MiB. Save it as JSON or as CSV.")
            return _listing(load(text), wants_parts)
    return None


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not valid JSON. {error}. Check the commas and quotes there.") from None


def _literal(text: str) -> Any:
    return ast.literal_eval(text.strip())


def _yaml(text: str) -> Any:
    """BaseLoader makes only text, so `no` and `007` stay names."""
    yaml = library("yaml")
    return yaml.load(text, yaml.BaseLoader)


def _label_map(text: str) -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory, text_format

    schema = text_format.Parse(_LABEL_MAP_PROTO, descriptor_pb2.FileDescriptorProto())
    message = message_factory.GetMessages([schema], descriptor_pool.DescriptorPool())["LabelMap"]()
    return json_format.MessageToDict(text_format.Parse(text, message, allow_unknown_field=True))


def _listing(document: Any, wants_parts: bool) -> Listing:
    if not isinstance(document, dict | list | tuple):
        raise ValueError(f"it holds no list of labels. {_FORMS}")
    check_count(len(document))
    if isinstance(document, dict):
        sections = {plain(key): value for key, value in document.items() if value and isinstance(value, dict | list)}
        found = [key for key in (("keypoints", *_SECTIONS) if wants_parts else _SECTIONS) if key in sections]
        return _listing(sections[found[0]], wants_parts) if found else _from_mapping(document)
    if document and all(isinstance(entry, dict) for entry in document):
        parts = [_listing(entry["keypoints"], False) for entry in document if wants_parts and entry.get("keypoints")]
        if any(other != parts[0] for other in parts):
            raise ValueError("its categories have different keypoints. Keep the one that the model finds.")
        return parts[0] if parts else from_records(list(map(_record, document)))
    if document and all(isinstance(entry, list | tuple) and len(entry) == 2 for entry in document):
        for number, name in ((0, 1), (1, 0)):
            if numbers := whole_numbers(entry[number] for entry in document):
                return Listing([name_of(entry[name]) for entry in document], numbers)
    return Listing(list(map(_name_in, document)))


def _from_mapping(mapping: dict[Any, Any]) -> Listing:
    keys, values = whole_numbers(mapping), whole_numbers(mapping.values())
    # Both are numbers where classes are named after folders such as "1", "10" and "2".
    keys_count, values_count = (sorted(each or ()) == list(range(len(mapping))) for each in (keys, values))
    if keys != values and keys_count and values_count:
        raise ValueError("either its keys or its values may be the labels' numbers. Give a list of names, in order.")
    if values and (keys is None or values_count):
        return Listing(list(map(name_of, mapping)), values)
    are_wordnet_ids = all(re.fullmatch(r"n\d+", str(key)) for key in mapping) and list(mapping) == sorted(mapping)
    if keys is None and not are_wordnet_ids:
        raise ValueError(f"neither its keys nor its values are the labels' numbers. {_FORMS}")
    return Listing(list(map(_name_in, mapping.values())), keys)


def _record(entry: dict[Any, Any]) -> dict[str, Any]:
    return {plain(key): value for key, value in entry.items()}


def _name_in(entry: Any) -> str:
    if isinstance(entry, dict):
        return from_records([_record(entry)]).names[0]
    is_of_keras = isinstance(entry, list | tuple) and len(entry) == 2 and re.fullmatch(r"n\d+", name_of(entry[0]))
    return name_of(entry[1] if is_of_keras else entry)
