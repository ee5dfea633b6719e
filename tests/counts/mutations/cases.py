"""Which faults are planted where. The seed decides each of them."""

import itertools
import json

import numpy as np

from tests import support
from tests.counts.mutations import mistakes, planting, planting_mistakes
from zoo._core.files import remove

REDUCIBLE = ("onnx", "mlmodel", "mlpackage", "tflite", "openvino")
# Of 1,000 faults in layers and cards. More where a file is quick to write and to run.
FP32_FAULTS = {"onnx": 250, "openvino": 110, "pb": 80, "savedmodel": 60, "mlmodel": 90, "mlpackage": 60, "tflite": 60}
SMALL = ("mobilenet", "person", "faces", "face_maps", "digits", "squeezenet")
REDUCED_SUBJECTS = {"fp16": ("mobilenet", "person", "faces"), "int8": ("person", "faces", "digits")}
KINDS = ("weights", "weights", "attributes", "weights", "wiring", "attributes", "weights")


def in_layers_and_cards(seed, total):
    def some(share, subjects, kinds, targets, precision="fp32"):
        for _ in range(round(share * total / 1000)):
            kind = str(random.choice(kinds))
            # It has no branches and no two tensors of one shape to confuse.
            fitting = [name for name in subjects if (name, kind) != ("digits", "wiring")]
            subject, target = str(random.choice(fitting)), str(random.choice(targets))
            yield {"subject": subject, "kind": kind, "target": target, "precision": precision}

    random, found = np.random.default_rng([seed, 0]), []
    mostly_quick = (*SMALL, "mobilenet", "person", "person", "digits")
    for target, share in FP32_FAULTS.items():
        subjects = (*mostly_quick, "pose") if target in ("onnx", "openvino") else mostly_quick
        found += some(share, subjects, KINDS, [target])
    found += some(10, ["mice"], KINDS, ["onnx", "mlmodel"])
    for precision, target in itertools.product(REDUCED_SUBJECTS, REDUCIBLE):
        found += some(18, REDUCED_SUBJECTS[precision], KINDS, [target], precision)
    found += some(50, mostly_quick, ["image input"], ["mlmodel", "mlpackage"])
    found += some(35, mostly_quick, ["card"], support.TARGETS)
    found += some(15, ["mobilenet", "squeezenet"], ["labels"], support.TARGETS)
    return [case | {"id": f"layer-{index}", "seed": [seed, 1, index]} for index, case in enumerate(found)]


def in_whole_models(seed, total):
    """Each kind goes through its mistakes in a seeded order, so that none repeats before all have come."""
    random, found = np.random.default_rng([seed, 2]), []
    for kind, (share, precision, draw) in mistakes.KINDS.items():
        choices = [(subject, fault) for subject, faults in draw(random).items() for fault in faults]
        for index in np.resize(random.permutation(len(choices)), round(share * total / 140)):
            subject, fault = choices[index]
            is_onnx_only = precision == "fp16" or "renamed" in fault or "numbered" in fault
            targets = ["onnx"] if is_onnx_only else _targets(subject)
            target = targets[0] if random.random() < 0.4 else str(random.choice(targets))
            found.append({"subject": subject, "kind": kind, "fault": fault, "target": target, "precision": precision})
    return [case | {"id": f"model-{index}", "seed": [seed, 3, index]} for index, case in enumerate(found)]


def _targets(subject):
    return [target for target in mistakes.MODELS[subject].targets if target in support.TARGETS]


def controls_for(faults):
    """Files without a fault, written as the faulty ones are: one for each way of writing.

    If these failed in `zoo convert`, its catches would say nothing. An overflow has no such twin.
    """
    ways = {}
    for case in faults:
        if case["kind"] in mistakes.KINDS:
            way = case["kind"] if case["target"] == "onnx" else case["target"]
        elif case["subject"] in ("digits", "person"):
            way = (case["kind"] == "image input", case["target"], case["precision"])
        else:
            continue
        if case["kind"] != "overflow":
            ways.setdefault(way, case)
    return [case | {"id": f"control-{case['id']}", "is_control": True, "fault": None} for case in ways.values()]


def all_faults(seed, total):
    """Two thirds are in layers and cards."""
    return in_layers_and_cards(seed, total * 2 / 3) + in_whole_models(seed, total / 3)


def planted(case, work):
    """The case's folder keeps the files and the oracle's answer, so that another run only has to judge."""
    folder = work / str(case["seed"][0]) / case["id"]
    record = folder / "case.json"
    if not record.exists() or not case.items() <= json.loads(record.read_text()).items():
        remove(folder)
        folder.mkdir(parents=True)
        plant = (planting_mistakes if case["kind"] in mistakes.KINDS else planting).plant
        found = plant(case, np.random.default_rng(case["seed"]), folder, work)
        record.write_text(json.dumps(case | found))
    found = json.loads(record.read_text())
    return found | {name: (folder / found[name]).resolve() for name in ("source", "file", "own_file") if found[name]}
