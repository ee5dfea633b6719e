"""Gradient descent on the reference hourglass.

TensorFlow gives the gradient of the very graph that `zoo build` exports, whose variables are placeholders. Their values
and the optimiser's moments are flat NumPy arrays. The hidden kernels are updated by Muon, which in the few thousand
steps that a CPU has time for gets further than AdamW, and the rest by AdamW.

 A small network gains little from sharing one batch between cores, so each
thread takes a batch of its own, and their gradients are averaged.
"""

from __future__ import annotations

import math
import os
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import Executor
from typing import Any

import numpy as np

from zoo._core.errors import ZooError
from zoo._core.machine import has_bf16
from zoo._core.records import Array
from zoo._pose.training.examples import Examples
from zoo._pose.training.folder import NetworkPlan
from zoo.architectures.definition import Dimensions, tf, trace
from zoo.architectures.hourglass import HOURGLASS
from zoo.architectures.layers import batch_statistics
from zoo.architectures.options import Options

_MOMENTUM, _SQUARES_MOMENTUM, _WEIGHT_DECAY = 0.9, 0.99, 0.05
_KERNEL_STEP = 0.5
"""The root mean square of a hidden kernel's update, over the learning rate."""
_STATISTICS_MOMENTUM = 0.98
_PLAIN_GAIN = 0.05
"""The layers without batch norm start small, so that the first heatmaps are nearly empty, as the targets are."""
_BF16 = "bf16 on the CPU"
_OWN_THREADS = "TF_OVERRIDE_GLOBAL_THREADPOOL"
_STATE = ("values", "mean", "squares", "statistics")


def has_gpu() -> bool:
    return bool(tf.config.list_physical_devices("GPU"))


def arithmetic(plan: NetworkPlan, may_use_bf16: bool) -> str:
    if has_gpu():
        return "fp32 on a GPU"
    # With channels that are no multiple of 16, oneDNN's bf16 kernels are slower than fp32.
    return _BF16 if may_use_bf16 and has_bf16() and plan.width % 0.25 == 0 else "fp32 on the CPU"


class Learner:
    def __init__(
        self, plan: NetworkPlan, seed: tuple[int, ...], start: Mapping[str, Array], may_use_bf16: bool
    ) -> None:
        """`start` holds variables to begin with. Those that it lacks, or has in another shape, are drawn."""
        measured: dict[str, Any] = {}
        with batch_statistics(measured):
            network = trace(HOURGLASS, Options(**plan.model_dump()))
        self._seed, self._shapes = seed, network.variable_shapes
        self._statistics_shapes = {name: tuple(tensor.shape.as_list()) for name, tensor in measured.items()}
        with network.graph.as_default():
            targets, weights = (tf.placeholder(tf.float32, [None, None, None, plan.parts]) for _ in range(2))
            # Every stack is taught, so the first ones are a model too.
            errors = [weights * tf.square(network.end_points[f"heatmaps_{k}"] - targets) for k in range(plan.stacks)]
            loss = tf.reduce_mean(tf.reduce_sum(tf.add_n(errors), axis=(1, 2))) / plan.stacks
            variables = list(network.variables.values())
            outputs = [loss, _flat(tf.gradients(loss, variables)), _flat(list(measured.values()))]
        self._session = _session(network.graph, arithmetic(plan, may_use_bf16) == _BF16)
        self._compute = self._session.make_callable(outputs, [network.input, targets, weights, *variables])
        first = self._first_values(start)
        self.values = np.concatenate([value.ravel() for value in first.values()])
        self.mean, self.squares = np.zeros_like(self.values), np.zeros_like(self.values)
        self.statistics = np.zeros(sum(map(math.prod, self._statistics_shapes.values())), np.float32)
        self._decays = np.concatenate([np.full(x.size, _WEIGHT_DECAY * (x.ndim > 1), "f") for x in first.values()])
        self._kernels = _hidden_kernels(self._shapes)
        self.steps = 0

    def _first_values(self, start: Mapping[str, Array]) -> dict[str, Array]:
        random, values = np.random.default_rng(self._seed), {}
        for name, shape in self._shapes.items():
            if name in start and start[name].shape == shape:
                values[name] = np.asarray(start[name], np.float32)
            elif name.endswith("weights"):
                gain = _PLAIN_GAIN if name.replace("/weights", "/biases") in self._shapes else 1.0
                values[name] = random.standard_normal(shape, np.float32) * np.float32(
                    gain / math.prod(shape[:3]) ** 0.5
                )
            else:
                values[name] = np.zeros(shape, np.float32)
        return values

    def step(self, examples: Examples, rate: float, pool: Executor, threads: int) -> float:
        """Return the loss. The examples follow from the seed and the step's number, so a resumed run sees the same."""
        variables = _split(self.values, self._shapes).values()

        def gradients_of_batch(number: int) -> Any:
            return self._compute(*examples.batch(np.random.default_rng((*self._seed, self.steps, number))), *variables)

        others = [pool.submit(gradients_of_batch, number) for number in range(1, threads)]
        results = [gradients_of_batch(0), *(future.result() for future in others)]
        loss, gradient, statistics = (sum(each) / threads for each in zip(*results, strict=True))
        if not np.isfinite(gradient).all():
            raise ZooError("Training diverged. Give --restart with another --seed, or other --weights.")
        self.steps += 1
        self.mean += (1 - _MOMENTUM) * (gradient - self.mean)
        self.squares += (1 - _SQUARES_MOMENTUM) * (gradient * gradient - self.squares)
        unbiased = math.sqrt(1 - _SQUARES_MOMENTUM**self.steps) / (1 - _MOMENTUM**self.steps)
        update = unbiased * self.mean / (np.sqrt(self.squares) + 1e-8)
        ahead = _MOMENTUM * self.mean + (1 - _MOMENTUM) * gradient
        for places in self._kernels:
            update[places] = _KERNEL_STEP * math.sqrt(places.shape[2]) * _orthogonalized(ahead[places])
        self.values -= rate * (update + self._decays * self.values)
        self.statistics += max(1 - _STATISTICS_MOMENTUM, 1 / self.steps) * (statistics - self.statistics)
        return float(loss)

    def variables(self) -> dict[str, Array]:
        """All that the definition needs, by its checkpoint's names."""
        return _split(self.values, self._shapes) | _split(self.statistics, self._statistics_shapes)

    def state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in (*_STATE, "steps")}

    def restore(self, state: Mapping[str, Array]) -> None:
        for name in _STATE:
            getattr(self, name)[:] = state[name]
        self.steps = int(state["steps"])

    def close(self) -> None:
        self._session.close()


def _hidden_kernels(shapes: Mapping[str, Dimensions]) -> list[Array]:
    """Return the places of those before a batch norm, as a stack of wide matrices for each shape."""
    stacks = defaultdict(list)
    for name, places in _split(np.arange(sum(map(math.prod, shapes.values()))), shapes).items():
        if name.endswith("weights") and name.replace("/weights", "/biases") not in shapes:
            matrix = places.reshape(-1, places.shape[-1])
            stacks[tuple(sorted(matrix.shape))].append(matrix.T if len(matrix) > matrix.shape[1] else matrix)
    return [np.array(stack) for stack in stacks.values()]


def _orthogonalized(matrices: Array) -> Array:
    """Bring each singular value near 1, by Muon's Newton-Schulz iteration (Jordan et al., 2024)."""
    matrices = matrices / (np.linalg.norm(matrices, axis=(1, 2), keepdims=True) + 1e-12)
    for _ in range(5):
        gram = matrices @ matrices.transpose(0, 2, 1)
        matrices = 3.4445 * matrices + (2.0315 * gram @ gram - 4.775 * gram) @ matrices
    return np.asarray(matrices)


def _session(graph: Any, in_bf16: bool) -> Any:
    # -1 runs a batch on the thread that asks for it.
    configuration = tf.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=0 if has_gpu() else -1)
    configuration.gpu_options.allow_growth = True
    if in_bf16:
        rewrites = configuration.graph_options.rewrite_options
        rewrites.auto_mixed_precision_onednn_bfloat16 = rewrites.ON
    # Otherwise the first session of a process sets the number of threads for all later ones.
    os.environ.setdefault(_OWN_THREADS, "1")
    return tf.Session(graph=graph, config=configuration)


def _flat(tensors: list[Any]) -> Any:
    return tf.concat([tf.reshape(tensor, [-1]) for tensor in tensors], 0)


def _split(flat: Array, shapes: Mapping[str, Dimensions]) -> dict[str, Array]:
    pieces, start = {}, 0
    for name, shape in shapes.items():
        end = start + math.prod(shape)
        pieces[name], start = flat[start:end].reshape(shape), end
    return pieces
