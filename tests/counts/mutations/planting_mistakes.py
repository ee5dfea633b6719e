"""A mistake in a whole model: write the source and the faulty file, and ask the oracle whether it matters."""

import itertools

import onnx

from tests import support
from tests.counts.mutations import detectors, oracle, planting
from tests.counts.mutations.mistakes import KINDS, MODELS
from zoo._core.files import remove
from zoo.converters.formats import FORMATS
from zoo.converters.selection import Selection


def save(built, folder, name):
    folder.mkdir(parents=True, exist_ok=True)
    is_tflite = isinstance(built, bytes)
    path = folder / f"{name}.{'tflite' if is_tflite else 'onnx'}"
    path.write_bytes(built if is_tflite else built.SerializeToString())
    return path


def _names(proto):
    return [{value.name for value in side} for side in (proto.graph.input, proto.graph.output)]


def _first_difference(right, wrong):
    """Return the outputs of the first node that differs, on both sides."""

    def nodes(proto):
        constants = {tensor.name: tensor.raw_data for tensor in proto.graph.initializer}
        for node in proto.graph.node:
            yield (node.op_type, list(node.attribute), [constants.get(name, name) for name in node.input]), node.output

    pairs = zip(nodes(right), nodes(wrong), strict=False)
    return next(([*ours, *theirs] for (a, ours), (b, theirs) in pairs if a != b or ours != theirs), [])


def _as_zoo_writes(case, source, mutant, folder):
    """Return the mutant in the case's format, with the card that the source gets."""
    options, target = MODELS[case["subject"]].options, case["target"]
    if source.suffix == ".tflite":
        return support.convert(mutant, target, folder / "own", parity=False, **options).artifacts[target]
    carded = support.convert(source, "onnx", folder / "carded", parity=False, **options).artifacts["onnx"]
    card = FORMATS["onnx"].read(carded, Selection()).card.model_copy(update={"precision": case["precision"]})
    remove(carded.parent)
    if target != "onnx":
        return planting.write(mutant, target, "fp32", folder, card=card)[0]
    FORMATS["onnx"].package.write(onnx.load(mutant), card.signature, folder / "faulty.onnx", card)
    return folder / "faulty.onnx"


def plant(case, random, folder, _):
    """Return what was planted. "file" is as another tool leaves it, and "own_file" as zoo would."""
    name, model, seed = case["subject"], MODELS[case["subject"]], int(random.integers(2**32))
    mistake = {} if case.get("is_control") else KINDS[case["kind"]][2](random)[name][case["fault"]]
    right = model.build(seed)
    source = compared = save(right, folder / "source", name)
    if case["kind"] == "fp16 detector":
        # Rounding alone can move a score past the threshold, so the mistake counts against the right fp16 file.
        right, wrong = model.build(seed, half=True), model.build(seed, half=True, **mistake)
        compared = save(right, folder / "right", name)
    else:
        wrong = model.build(seed, **mistake)
    places = [] if isinstance(right, bytes) else _first_difference(right, wrong)
    if case["kind"] == "overflow":
        wrong, places = detectors.in_half(wrong), ["squares", "energy"]
    file, own_file = save(wrong, folder / "mutant", name), None
    if isinstance(right, bytes) or _names(right) == _names(wrong):
        own_file = _as_zoo_writes(case, source, file, folder)
    # The mutant stands in for Core ML. ONNX Runtime computes fp16 in fp32 on a CPU, and ONNX's evaluator does not.
    runs = own_file if case["target"] in ("openvino", "tflite") else file
    run = oracle.evaluated(runs) if case["kind"] == "overflow" else oracle.by_name(runs)
    inputs = itertools.islice(model.inputs(), 8 if case["kind"] == "overflow" or case.get("is_control") else None)
    tolerance = planting.TOLERANCES[case["precision"]]
    matters = oracle.differs_in_use(oracle.by_name(compared), run, inputs, tolerance, model.size is None)
    files = {"source": source, "file": file if file.suffix == FORMATS[case["target"]].suffix else own_file}
    files = {key: path and str(path.relative_to(folder)) for key, path in (files | {"own_file": own_file}).items()}
    named = {"named_as": "swap|cross|exchang"} if case["kind"] == "crossed" else {}
    return files | named | {"matters": matters, "places": places, "options": model.options}
