"""Reading a PyTorch state dict as slim's variables."""

from __future__ import annotations

import re
from collections.abc import Mapping

import numpy as np

from zoo._core.errors import ZooError, abridge
from zoo._core.records import Array

_BATCH_NORM = {"weight": "gamma", "bias": "beta", "running_mean": "moving_mean", "running_var": "moving_variance"}
_GAMMA = "/BatchNorm/gamma"
# What DataParallel and transformers' classifiers put before every name.
_WRAPPER = re.compile(r"^(module|resnet|mobilenet_v[12])\.")


def normalized_conv_names(conv: str, batch_norm: str, scope: str, kernel: str = "weights") -> dict[str, str]:
    """Return slim's name for each PyTorch name of a convolution and its batch norm."""
    names = {f"{batch_norm}.{theirs}": f"{scope}/BatchNorm/{ours}" for theirs, ours in _BATCH_NORM.items()}
    return {f"{conv}.weight": f"{scope}/{kernel}", **names}


def biased_layer_names(layer: str, scope: str) -> dict[str, str]:
    return {f"{layer}.weight": f"{scope}/weights", f"{layer}.bias": f"{scope}/biases"}


def as_slim_variables(arrays: Mapping[str, Array], names: Mapping[str, str], model: str) -> dict[str, Array]:
    """Rename the arrays and put kernels in TensorFlow's order. Empty if none has one of the names."""
    stored = {_WRAPPER.sub("", name): name for name in arrays}
    if not names.keys() & stored.keys():
        return {}
    # A deeper network can hold every variable of this one, and would load without complaint.
    foreign = [name for name in stored if name not in names and not name.endswith("num_batches_tracked")]
    if foreign:
        raise ZooError(f"These weights are not {model}'s: they also hold {abridge(foreign)}.")
    variables = {}
    for name in names.keys() & stored.keys():
        value = arrays[stored[name]]
        if names[name].endswith("/depthwise_weights") and value.ndim == 4:
            value = value.swapaxes(0, 1)
        if names[name].endswith("_1x1/weights") and value.ndim == 2:  # slim's last layer is a convolution.
            value = value[..., None, None]
        variables[names[name]] = value.transpose(2, 3, 1, 0) if value.ndim == 4 else value.T
    return variables


def without_gammas(variables: dict[str, Array], names: Mapping[str, str]) -> dict[str, Array]:
    """For a definition whose batch norms have none: gamma * (conv(x) - mean) scales the kernel and the mean."""
    for scope in (name.removesuffix(_GAMMA) for name in names.values() if name.endswith(_GAMMA)):
        gamma = variables.pop(scope + _GAMMA, None)
        for name in (f"{scope}/weights", f"{scope}/BatchNorm/moving_mean"):
            if gamma is None or name not in variables or variables[name].shape[-1:] != gamma.shape:
                raise ZooError(f"These weights lack part of the layer {scope}, or its parts differ in their channels.")
            variables[name] = variables[name] * gamma.astype(np.float32)
    return variables
