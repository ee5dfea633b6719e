"""Faithful pairs: a source and a file that computes the same, by zoo or by another tool."""

import itertools
import subprocess
import sys

from tests import support
from tests.counts.mutations import mistakes, other_tools
from tests.counts.mutations.cases import REDUCED_SUBJECTS, REDUCIBLE, SMALL
from tests.counts.mutations.planting_mistakes import save
from tests.counts.mutations.subjects import CONVERTED, MODELS, SAMPLES, subject

_FURTHER_TARGETS = {
    "whole_faces": ("mlpackage", "tflite", "openvino"),
    "objects": ("mlmodel", "tflite", "openvino"),
    "ssd": ("onnx",),
    "segmenter": ("mlpackage", "tflite"),
    "depth": ("tflite", "mlmodel"),
}
_IN_FP16 = {
    "whole_faces": ("onnx", "mlpackage"),
    "objects": ("onnx", "mlmodel"),
    "by_variance": ("onnx", "mlpackage"),
    **dict.fromkeys(("by_length", "styles", "label_map", "filter", "segmenter"), ("onnx",)),
}
_WILD = {
    "wild/selfie_segmentation.tflite": "onnx",
    "wild/face_detection_full_range_sparse.tflite": "onnx",
    "wild/yunet_n_dynamic.onnx": "openvino",
    "wild/FSRCNN_x3.pb": "onnx",
    "acasxu_matlab_op8.onnx": "tflite",
    "dscnn_kws_savedmodel": "onnx",
}


def _of_trained_models():
    def pair(name, target, precision="fp32", way=None):
        words = filter(None, ("zoo", name, target, precision, way))
        return {"id": "-".join(words), "subject": name, "target": target, "precision": precision, "way": way}

    targets = itertools.cycle(support.TARGETS)
    found = [pair(name, next(targets)) for name in (*SMALL, "pose") for _ in range(5)]
    found += [pair("mice", "onnx"), pair("mice", "mlmodel")]
    found += [pair(name, ("mlmodel", "mlpackage")[n % 2], way="image") for n, name in enumerate(SMALL)]
    found += [pair(name, ("onnx", "openvino")[n % 2], way="original") for n, name in enumerate(CONVERTED)]
    for precision, names in REDUCED_SUBJECTS.items():
        found += [pair(name, target, precision) for name in names for target in REDUCIBLE]
    return found


def _converted_when_judged():
    found, turn = [(name, target, "fp32") for name, target in _WILD.items()], itertools.count()
    for name, model in mistakes.MODELS.items():
        targets = model.targets if len(model.targets) < 5 else [model.targets[next(turn) % 5] for _ in range(2)]
        found += [(name, target, "fp32") for target in (*targets, *_FURTHER_TARGETS.get(name, ()))]
        found += [(name, target, "fp16") for target in _IN_FP16.get(name, ())]
    return [
        {"id": f"zoo-{name.removeprefix('wild/')}-{target}-{precision}", "way": "convert"}
        | {"subject": name, "target": target, "precision": precision}
        for name, target, precision in found
    ]


def _of_other_tools():
    found, turn = [], itertools.count()
    for name, (scaling, tools) in other_tools.SOURCES.items():
        for tool in tools:
            is_told = scaling and next(turn) % 5 in (0, 2, 4)  # With those that have none, that is about half.
            options = dict(zip(("mean", "std"), scaling, strict=True)) if is_told else {}
            found.append(
                {"id": f"{tool}-{name.removeprefix('wild/')}", "subject": name, "tool": tool, "options": options}
            )
    return found


def all_pairs():
    own = [pair for pair in _of_trained_models() + _converted_when_judged() if pair["target"] in support.TARGETS]
    return [pair | {"tool": "zoo"} for pair in own] + _of_other_tools()


def run_other_tools(pairs, work):
    folder = work / "others"
    missing = [
        f"{pair['subject']}:{pair['tool']}"
        for pair in pairs
        if pair["tool"] != "zoo" and not other_tools.file_path(pair["subject"], pair["tool"], folder).parent.exists()
    ]
    if missing:
        command = [sys.executable, "-m", other_tools.__name__, folder, *missing]
        done = subprocess.run(command, cwd=support.ROOT, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr[-3000:]


def made(pair, seed, work):
    """Return the pair with its source, its file and the options of `zoo.verify`.

    A pair whose way is "convert" has no file yet: how zoo writes and gates such a model is part of what is tried.
    """
    name = pair["subject"]
    if pair["tool"] != "zoo":
        folder = work / "others"
        files = {
            "source": other_tools.source_path(name, folder),
            "file": other_tools.file_path(name, pair["tool"], folder),
        }
        return pair | files | {"has_scaling": bool(pair["options"])}
    if pair["way"] == "convert":
        model = mistakes.MODELS.get(name)
        source = save(model.build(seed), work / str(seed) / "sources", name) if model else MODELS / name
        options = model.options if model else {}
        return pair | {"source": source, "options": options, "has_scaling": bool(options)}
    model = subject(name, work)
    file, _ = model.faithful(pair["target"], pair["precision"], image_input=pair["way"] == "image")
    source = MODELS / CONVERTED[name][0] if pair["way"] == "original" else model.path
    options = {} if pair["precision"] == "fp32" else {"samples": SAMPLES}
    return pair | {"source": source, "file": file, "options": options, "has_scaling": True}
