"""Seeded random CNNs: maps that are not square, odd sizes, strides, groups, dilations and pads."""

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from tests import support
from tests.nets import Net

MOST_INCONCLUSIVE = 0.1
"""A share of the graphs. A random graph can have a constant output, which shows nothing."""


def pair(draw, low, high):
    return [draw(st.integers(low, high)) for _ in range(2)]


def window(draw, sizes, dilate):
    """Return settings that fit the map, and the map after them."""
    kernel, strides, dilations = pair(draw, 1, 3), pair(draw, 1, 2), pair(draw, 1, 2 if dilate else 1)
    kernel = [k if (k - 1) * d < size else 1 for k, d, size in zip(kernel, dilations, sizes, strict=True)]
    pads = [draw(st.integers(0, k - 1)) for k in kernel * 2]
    after = [(sizes[a] + pads[a] + pads[a + 2] - (kernel[a] - 1) * dilations[a] - 1) // strides[a] + 1 for a in (0, 1)]
    return {"kernel_shape": kernel, "strides": strides, "pads": pads} | (
        {"dilations": dilations} if dilate else {}
    ), after


@st.composite
def networks(draw):
    channels, sizes = draw(st.sampled_from([2, 3, 4, 6])), pair(draw, 5, 11)
    net = Net(
        [draw(st.sampled_from(["N", 1])), channels, *sizes], draw(st.sampled_from([13, 17])), draw(st.integers(0, 99))
    )
    kinds = ["conv", "conv", "conv", "pool", "activation", "residual", "concat", "resize", "pad", "deconv", "slice"]
    for kind in ["conv", *draw(st.lists(st.sampled_from(kinds), min_size=2, max_size=5))]:
        before = net.last
        if kind == "conv":
            group = draw(st.sampled_from([g for g in (1, 2, channels) if channels % g == 0]))
            (attributes, sizes), after = window(draw, sizes, True), group * draw(st.integers(1, 3))
            kernel = net.weights(after, channels // group, *attributes["kernel_shape"])
            net.add("Conv", kernel, net.weights(after), group=group, **attributes)
            channels = after
        elif kind == "pool":
            attributes, sizes = window(draw, sizes, False)
            count = draw(st.sampled_from([None, 0, 1]))
            net.add("MaxPool", **attributes) if count is None else net.add(
                "AveragePool", count_include_pad=count, **attributes
            )
        elif kind == "activation":
            net.add(draw(st.sampled_from(["LeakyRelu", "Sigmoid", "Tanh", "HardSigmoid", "Elu", "Softplus"])))
        elif kind == "residual":
            net.conv(channels, channels)
            net.add("BatchNormalization", *(0.5 + net.random.random(channels) for _ in range(4)))
            net.add(draw(st.sampled_from(["Add", "Mul", "Max"])), before)
        elif kind == "concat":
            net.add("Relu")
            net.add("Concat", before, axis=1)
            channels *= 2
        elif kind == "resize":
            mode, coordinates = (
                draw(st.sampled_from(["nearest", "linear"])),
                draw(st.sampled_from(["half_pixel", "asymmetric"])),
            )
            net.add("Resize", "", [1, 1, 2, 3.0], mode=mode, coordinate_transformation_mode=coordinates)
            sizes = [sizes[0] * 2, sizes[1] * 3]
        elif kind == "pad":
            rows, columns = pair(draw, 0, min(2, min(sizes) - 1)), pair(draw, 0, min(2, min(sizes) - 1))
            net.add(
                "Pad",
                [0, 0, rows[0], columns[0], 0, 0, rows[1], columns[1]],
                mode=draw(st.sampled_from(["constant", "reflect", "edge"])),
            )
            sizes = [sizes[0] + sum(rows), sizes[1] + sum(columns)]
        elif kind == "deconv":
            size, stride, pad = draw(st.integers(3, 4)), draw(st.integers(1, 2)), draw(st.integers(0, 1))
            net.add("ConvTranspose", net.weights(channels, 2, size, size), strides=[stride] * 2, pads=[pad] * 4)
            channels, sizes = 2, [(n - 1) * stride + size - 2 * pad for n in sizes]
        else:
            net.add("Slice", [-1], [-99], [3], [-2])
            sizes = [sizes[0], (sizes[1] + 1) // 2]
    if draw(st.booleans()):
        net.add("Flatten")
        net.add("MatMul", net.weights(4, channels * int(np.prod(sizes))).T)
    return net


def statuses(net, folder):
    """Convert to every target, and back from those that have a reader of their own. A refusal raises."""
    build = support.convert(net.save(folder / "net.onnx"), "all")
    assert {result["target"] for result in build.parity["results"]} == set(support.TARGETS)
    found = support.statuses(build.parity)
    for target in ("pb", "tflite", "mlmodel"):
        found |= support.statuses(support.convert(build.artifacts[target], "onnx,pb", folder / target).parity)
    return found


# Shrinking a failure would take many minutes.
SEEDED = {
    "phases": [Phase.generate],
    "derandomize": True,
    "deadline": None,
    "database": None,
    "suppress_health_check": list(HealthCheck),
}


@pytest.mark.parametrize("count", [12, pytest.param(200, marks=pytest.mark.matrix)])
def test_none_fails_and_few_are_inconclusive(tmp_path_factory, count):
    inconclusive = []

    @settings(max_examples=count, **SEEDED)
    @given(networks())
    def check(net):
        found = statuses(net, tmp_path_factory.mktemp("random"))
        assert found <= {"pass", "inconclusive"}
        inconclusive.append("inconclusive" in found)

    check()
    assert len(inconclusive) == count and sum(inconclusive) <= MOST_INCONCLUSIVE * count
