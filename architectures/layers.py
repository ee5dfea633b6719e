"""Layers that the families share."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from zoo._core.libraries import library
from zoo.architectures.definition import Kernels, Tensor, Tensors, tf
from zoo.architectures.options import Options

slim = library("tf_slim")


def batch_norm(net: Tensor, epsilon: float, gamma: bool, measured: Tensors | None = None) -> Tensor:
    """Batch norm under slim's variable names. `slim.batch_norm` needs the retired tf.layers.

    With `measured` it takes the batch's own mean and variance, and puts them there under their variables' names.
    """
    shape = [net.shape[-1]]
    with tf.variable_scope("BatchNorm") as scope:
        beta = tf.get_variable("beta", shape)
        scale = tf.get_variable("gamma", shape) if gamma else tf.constant(1.0, shape=shape)
        if measured is not None:
            net, mean, variance = tf.nn.fused_batch_norm(net, scale, beta, epsilon=epsilon, is_training=True)
            measured.update({f"{scope.name}/moving_mean": mean, f"{scope.name}/moving_variance": variance})
            return net
        mean = tf.get_variable("moving_mean", shape)
        variance = tf.get_variable("moving_variance", shape)
        return tf.nn.fused_batch_norm(net, scale, beta, mean, variance, epsilon, is_training=False)[0]


_scoped_batch_norm = slim.add_arg_scope(batch_norm)


def batch_statistics(measured: Tensors) -> Any:
    """Return the scope in which a definition is traced for training. See `batch_norm`."""
    return slim.arg_scope([_scoped_batch_norm], measured=measured)


def normalized(activation: Callable[[Tensor], Tensor], *, gamma: bool, epsilon: float = 1e-3) -> Any:
    """Return the scope in which every convolution is followed by batch norm and `activation`."""
    return slim.arg_scope(
        [slim.conv2d, slim.separable_conv2d],
        activation_fn=activation,
        normalizer_fn=functools.partial(_scoped_batch_norm, epsilon=epsilon, gamma=gamma),
    )


def plain_conv(net: Tensor, channels: int, scope: str | None = None, *, bias: bool = True) -> Tensor:
    """A 1x1 convolution without batch norm or activation."""
    biases = tf.zeros_initializer() if bias else None
    return slim.conv2d(net, channels, 1, activation_fn=None, normalizer_fn=None, biases_initializer=biases, scope=scope)


def global_pool(net: Tensor) -> Tensor:
    return tf.reduce_mean(net, [1, 2], keepdims=True, name="global_pool")


def conv_classifier(pooled: Tensor, classes: int, scope: str) -> Tensors:
    return classifier_outputs(flatten(plain_conv(pooled, classes, scope)))


def dense_classifier(pooled: Tensor, classes: int, scope: str) -> Tensors:
    return classifier_outputs(slim.fully_connected(flatten(pooled), classes, activation_fn=None, scope=scope))


def flatten(pooled: Tensor) -> Tensor:
    return tf.reshape(pooled, [-1, pooled.shape[-1]])


def classifier_outputs(logits: Tensor) -> Tensors:
    return {"logits": logits, "predictions": tf.nn.softmax(logits)}


def classes_from(scope: str) -> Callable[[Kernels], Options]:
    """Return the inference of `classes` from the last layer."""
    return lambda kernels: Options(classes=max(kernels.head_channels(scope), default=0))


def rows(net: Tensor, length: int) -> Tensor:
    """Flatten a map of predictions to [N, row * column * box, length]."""
    _, height, width, channels = net.shape
    return tf.reshape(net, [-1, height * width * channels // length, length])
