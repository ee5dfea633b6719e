"""Prepare the faults and the faithful pairs, then judge them."""

import fnmatch
import json
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor, as_completed
from unittest import mock

from tests.counts.mutations import cases, pairs, routes, tables
from tests.quick import QUICK
from zoo._core.libraries import claim_process, silenced, usable_cores
from zoo._inference.runtimes import litert, onnx_providers

_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"), "1"
)
_QUICK_PAIRS = ("zoo-digits-onnx-int8", "zoo-stereo-onnx-fp32", "openvino-mnist_pytorch_op18.onnx")


def _start_worker(free_cores):
    claim_process()
    if free_cores:  # OpenVINO takes its number of threads from this alone.
        os.sched_setaffinity(0, [free_cores.get()])
    create = onnx_providers.create_session

    def on_one_thread(model, options, *arguments, **keywords):
        options.intra_op_num_threads = 1
        return create(model, options, *arguments, **keywords)

    onnx_providers.create_session, litert.usable_cores = on_one_thread, lambda: 1


def _pool(workers):
    spawn, free_cores = multiprocessing.get_context("spawn"), None
    if workers == usable_cores() and hasattr(os, "sched_setaffinity"):
        free_cores = spawn.SimpleQueue()
        for core in os.sched_getaffinity(0):
            free_cores.put(core)
    return ProcessPoolExecutor(workers, spawn, _start_worker, [free_cores])


def _one_of_each_way(faults):
    """For the quick pass: a few on the smallest models, in ONNX."""
    ways = [("digits", "weights", "fp32"), ("digits", "weights", "int8"), ("digits", "card", "fp32")]
    ways += [("objects", "detector", "fp32"), ("two_heads", "second output", "fp32")]
    wanted = [case for case in faults if case.get("fault") in (None, "x and y exchanged", "all zero")]
    return [
        next(case for case in wanted if (case["subject"], case["kind"], case["precision"]) == way) | {"target": "onnx"}
        for way in ways
    ]


def _chosen(seed, count, only):
    faults, faithful = cases.all_faults(seed, 1500 if QUICK else count), pairs.all_pairs()
    if QUICK:
        faults, faithful = _one_of_each_way(faults), [pair for pair in faithful if pair["id"] in _QUICK_PAIRS]
    return [
        item | {"order": order}
        for order, item in enumerate(faults + cases.controls_for(faults) + faithful)
        if any(fnmatch.fnmatch(name, pattern) for name in (item["id"], item.get("kind", "")) for pattern in only or "*")
    ]


def _prepared(item, seed, work):
    with silenced():
        if "tool" in item:
            return pairs.made(item, seed, work)
        order = item.pop("order")  # It changes with the number of faults, and the case does not.
        return cases.planted(item, work) | {"order": order}


def prepare(items, seed, work):
    """In one worker, since cases share their subjects' files."""
    pairs.run_other_tools([item for item in items if "tool" in item], work)
    with _pool(1) as pool:
        items = [future.result() for future in [pool.submit(_prepared, item, seed, work) for item in items]]
    unwritten = [item for item in items if "file" in item and not item["file"].exists()]
    for item in unwritten:
        print(f"Left out: {item['id']}, which its tool could not convert. See {item['file'].with_name('error.txt')}")
    return [item for item in items if item not in unwritten]


def judge(items, workers, path):
    results = []
    with _pool(workers) as pool:
        futures = [pool.submit(routes.judge_pair if "tool" in item else routes.judge_fault, item) for item in items]
        for future in as_completed(futures):
            results += [{key: row[key] for key in row if key != "options"} for row in future.result()]
            path.write_text(json.dumps(results, default=str))
    return results


def main(work, seed=0, faults=420, only=(), workers=1, prepare_only=False):
    """Return whether no fault passed and no faithful file failed."""
    with mock.patch.dict(os.environ, _ONE_THREAD):
        if not (items := prepare(_chosen(seed, faults, only), seed, work)):
            raise SystemExit(f"No case or pair matches {' '.join(only)}.")
        planted = [item for item in items if "kind" in item and "is_control" not in item]
        print(
            f"Seed {seed}: {len(planted)} faults, {sum(case['matters'] for case in planted)} of them beyond the "
            f"tolerance, and {sum('tool' in item for item in items)} faithful pairs.\n",
            flush=True,
        )
        if prepare_only:
            return True
        (folder := work / str(seed)).mkdir(exist_ok=True)
        return tables.show(judge(items, workers, folder / ("rerun.json" if only else "results.json")))
