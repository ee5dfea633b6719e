"""The ONNX standard's own cases, for each operator that the lowering claims: python -m tests.counts.onnx_standard"""

import functools
import re
import warnings
from collections import Counter

import numpy as np
import onnx
import onnx_ir as ir
from onnx.backend.test.case.node import collect_testcases
from packaging.version import Version

from zoo import ZooError
from zoo._core.libraries import quiet
from zoo.converters.ir.onnx_operators import REWRITES as OPERATORS
from zoo.converters.ir.onnx_source import to_model
from zoo.converters.selection import Selection

# How many leading inputs are data. The rest are weights or settings, which a model file holds as constants.
DATA_INPUTS = dict.fromkeys(
    ("Add", "And", "Concat", "Div", "Equal", "Max", "Min", "Mul", "MatMul", "Or", "Sub", "Sum", "Where"), 9
)
DATA_INPUTS |= {"Attention": 3, "Einsum": 9, "GridSample": 2, "NonMaxSuppression": 2}


@functools.cache
def cases():
    """Return the cases that are one node, whether or not its operator is claimed."""
    with warnings.catch_warnings(action="ignore"):
        found = collect_testcases(None)
    single = [case for case in found if len(case.model.graph.node) == 1 and "_expanded" not in case.name]
    if Version(onnx.__version__) < Version("1.24"):  # Its outputs for these three are not ONNX Runtime's, nor 1.24's.
        corrected = r".*downsample_scales_.*_align_corners|test_maxunpool_export_with_output_shape"
        single = [case for case in single if not re.fullmatch(corrected, case.name)]
    return single


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def outcome(case):
    inputs, expected = ([as_array(x) for x in side] for side in case.data_sets[0])
    proto = onnx.ModelProto.FromString(case.model.SerializeToString())
    count = DATA_INPUTS.get(proto.graph.node[0].op_type, 1)
    for declared, value in zip(proto.graph.input[count:], inputs[count:], strict=True):
        proto.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), declared.name))
    del proto.graph.input[count:]
    try:
        graph = to_model(ir.serde.deserialize_model(proto), Selection(), None).graph
    except ZooError:
        return "refused"
    results = graph.evaluate(graph.outputs, dict(zip(graph.inputs, inputs, strict=False)))
    for ours, theirs in zip(results, map(np.asarray, expected), strict=True):
        if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
            return "wrong"
        if not np.allclose(ours, theirs, case.rtol, max(case.atol, 1e-6), equal_nan=True):
            return "wrong"
    return "right"


def outcomes(operators=OPERATORS):
    results = {}
    with quiet():
        for case in cases():
            if case.model.graph.node[0].op_type not in operators:
                continue
            try:
                results[case.name] = outcome(case)
            except Exception as error:
                results[case.name] = f"crashed: {error!r:.200}"
    return results


def main(operators):
    found = outcomes(operators)
    for name, result in found.items():
        if result != "right":
            print(name, result)
    print(f"{len(operators)} operators, {len(found)} cases: {dict(Counter(found.values()))}")


if __name__ == "__main__":
    main(OPERATORS)
