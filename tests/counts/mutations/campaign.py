"""Which faults are planted where, and the counts."""

import functools
import itertools
import json
import multiprocessing
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import zoo
from tests import support
from tests.counts.mutations import oracle
from tests.counts.mutations.planting import TOLERANCES, planted
from tests.counts.mutations.subjects import CONVERTED, MODELS, SAMPLES, subject
from tests.quick import QUICK, scaled
from zoo._build.verifying import check
from zoo._core.libraries import claim_process, silenced, usable_cores
from zoo._inference.runtimes import litert, onnx_providers

REDUCIBLE = ("onnx", "mlmodel", "mlpackage", "tflite", "openvino")
# More where a file is quick to write and to run.
FP32_FAULTS = {"onnx": 250, "openvino": 110, "pb": 80, "savedmodel": 60, "mlmodel": 90, "mlpackage": 60, "tflite": 60}
SMALL = ("mobilenet", "person", "faces", "face_maps", "digits", "squeezenet")
SUBJECTS = scaled((*SMALL, "pose", "mice"), ["digits"])
REDUCED_SUBJECTS = {"fp16": ("mobilenet", "person", "faces"), "int8": ("person", "faces", "digits")}
KINDS = ("weights", "weights", "attributes", "weights", "wiring", "attributes", "weights")
PAIRS = scaled(200, 0)


def cases():
    def some(count, subjects, kinds, targets, precision="fp32"):
        for _ in range(count):
            chosen = {"subject": subjects, "kind": kinds, "target": targets}
            yield {name: str(random.choice(among)) for name, among in chosen.items()} | {"precision": precision}

    random, found = np.random.default_rng(0), []
    for target, count in FP32_FAULTS.items():
        found += some(count, (*SMALL, "pose") if target in ("onnx", "openvino") else SMALL, KINDS, [target])
    found += some(10, ["mice"], KINDS, ["onnx", "mlmodel"])
    for precision, target in itertools.product(REDUCED_SUBJECTS, REDUCIBLE):
        found += some(18, REDUCED_SUBJECTS[precision], KINDS, [target], precision)
    found += some(50, SMALL, ["image input"], ["mlmodel", "mlpackage"])
    found += some(35, SMALL, ["card"], support.TARGETS)
    found += some(15, ["mobilenet", "squeezenet"], ["labels"], support.TARGETS)
    # It has no branches and no two tensors of one shape to confuse.
    found = [
        case | {"kind": "weights"} if (case["subject"], case["kind"]) == ("digits", "wiring") else case
        for case in found
    ]
    if QUICK:  # One of each kind and precision.
        found = {(case["kind"], case["precision"]): case for case in found if case["subject"] in SUBJECTS}.values()
    return [case | {"seed": seed} for seed, case in enumerate(found)]


def verify(reference, candidate, precision, **options):
    try:
        report = zoo.verify(reference, candidate, samples=None if precision == "fp32" else SAMPLES, **options)
    except zoo.ZooError as error:
        if error.result is None:
            raise
        report = error.result
    return report["results"][0]


def try_fault(case, work):
    with silenced():
        case = planted(case, work)
        result = verify(subject(case["subject"], work).path, case.pop("path"), case["precision"])
    blamed = (result["divergence"] or {}).get("tensor")
    is_located = case["named_as"] in (result["message"] or "") if "named_as" in case else blamed in case["places"]
    return case | {"status": result["status"], "blamed": blamed, "located": is_located}


def make_faithful_pairs(name, work):
    """Return (reference, candidate, precision, options): first those that are always checked, then more."""
    with silenced():
        model = subject(name, work)
        targets = ("onnx", "mlmodel") if name == "mice" else support.TARGETS
        files = [model.faithful(target)[0] for target in targets]
        first = [(model.path, file, "fp32", {}) for file in files]
        if name in SMALL:
            first += [
                (model.path, model.faithful(t, image_input=True)[0], "fp32", {}) for t in ("mlmodel", "mlpackage")
            ]
        for precision, names in REDUCED_SUBJECTS.items():
            first += [(model.path, model.faithful(t, precision)[0], precision, {}) for t in REDUCIBLE if name in names]
    if name in CONVERTED:  # The other party's own file, with and without its scaling.
        original, usage = MODELS / CONVERTED[name][0], {k: v for k, v in CONVERTED[name][1].items() if k != "labels"}
        first += [(original, files[2], "fp32", {}), (original, files[-1], "fp32", usage)]
    return first, [(*pair, "fp32", {}) for pair in itertools.permutations(files, 2)]


def try_pair(pair):
    with silenced():
        return verify(*pair[:3], **pair[3])


def show(results):
    print("| Precision | Format | Planted | Beyond the tolerance | Caught | Located |\n|" + " --- |" * 6)
    cells = sorted({(result["precision"], result["target"]) for result in results})
    for cell in [*cells, ("all", "all")]:
        rows = [r for r in results if cell in ((r["precision"], r["target"]), ("all", "all"))]
        matter = [r for r in rows if r["matters"]]
        caught = [r for r in matter if r["status"] in ("fail", "error")]
        counts = (len(rows), len(matter), len(caught), sum(r["located"] for r in caught))
        print("|", " | ".join(map(str, (*cell, *counts))), "|")
    print("\nBy kind:", dict(Counter(result["kind"] for result in results)))
    for precision in REDUCED_SUBJECTS:
        rows = [r for r in results if r["precision"] == precision and r["rms_on_one_photo"] > TOLERANCES[precision]]
        caught = sum(row["status"] != "pass" for row in rows)
        print(f"{precision}: {len(rows)} faults move some single photo beyond the rms limit, and {caught} are caught.")
    for result in results:
        if result["matters"] and result["status"] not in ("fail", "error"):
            print("Not caught:", json.dumps(result))


def start_worker():
    """Each worker has one core, and draws a model's seeded images once."""
    claim_process()
    create = onnx_providers.create_session

    def on_one_thread(model, options, settings):
        options.intra_op_num_threads = 1
        return create(model, options, settings)

    onnx_providers.create_session, litert.usable_cores = on_one_thread, lambda: 1
    check.seeded_samples = functools.lru_cache(16)(check.seeded_samples)


def main(work):
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(scaled(usable_cores(), 1), spawn, start_worker) as pool:
        made = list(pool.map(functools.partial(make_faithful_pairs, work=work), SUBJECTS))
        pairs, more = ([pair for lists in made for pair in lists[side]] for side in (0, 1))
        pairs += [
            more[index] for index in np.random.default_rng(0).permutation(len(more))[: max(PAIRS - len(pairs), 0)]
        ]
        results = list(pool.map(functools.partial(try_fault, work=work), cases()))
        (work / "results.json").write_text(json.dumps(results))
        print(f"{len(oracle.PHOTOS)} photos.\n")
        show(results)
        alarms = [(pair, r) for pair, r in zip(pairs, pool.map(try_pair, pairs), strict=True) if r["status"] != "pass"]
    print(f"\n{len(pairs)} faithful pairs, {len(alarms)} alarms.")
    for pair, result in alarms:
        print("Alarm:", *pair, result["status"], result["message"], [o for o in result["outputs"] if not o["passed"]])
