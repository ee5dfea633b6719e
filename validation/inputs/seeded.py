"""Seeded inputs for a comparison, chosen so that a fault has nowhere to hide."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from zoo._core.limits import INPUT_VALUES, check_tensor
from zoo._core.records import Array, Preprocessing, Signature, TensorSpec, filled, format_shape, image_geometry
from zoo.validation.inputs.free_sizes import USUAL, Sizes, has_free_sizes
from zoo.validation.inputs.samples import Sample
from zoo.validation.inputs.scenes import portrait, scene, texture


class _Recipe(NamedTuple):
    name: str
    is_scene: bool = True
    batch: int = 1
    free_sizes: Sizes = ()
    """Without them: the usual ones, and in a batch the others."""
    tones: tuple[float, float] = (-1, 1)
    """The darkest and the brightest, where -1 is black and 1 is white."""
    guessed_range: tuple[float, float] = (-1, 1)
    """What black and white become where the model's scaling is not known."""
    has_face: bool = False
    integers: int = 0
    gain: float = 1
    """Applied to the finished input."""
    is_optional: bool = False


_TEXTURE = _Recipe("seeded texture", is_scene=False)
_ALWAYS = (
    _TEXTURE,
    _Recipe("seeded scenes", batch=2),
    # With little variance, an epsilon or a small bias decides the result.
    _Recipe("seeded dark image", tones=(-1, -0.88), is_optional=True),
    _Recipe("seeded low-contrast image", is_scene=False, tones=(-0.02, 0.03), is_optional=True),
)
OF_BYTES = " of 0 to 255"
"""How the name of that sample ends, in the expected.npz of any release."""
_BYTES = _Recipe(f"seeded image{OF_BYTES}", guessed_range=(0, 255), is_optional=True)
# For pixels in a wide type, or indices into a table whose size is not known.
_INTEGERS = tuple(
    _Recipe(f"seeded integers under {n}", integers=n, is_optional=True) for n in (10, 100, 256, 1000, 30000)
)
# A rare photo drives a layer further than any scene does, and only there does a lost upper limit show.
_OVERDRIVEN = tuple(_Recipe(f"seeded scene {n} at 3 times the range", gain=3, is_optional=True) for n in range(1, 5))
_USUAL_RANGES = ((-1.0, 1.0), (0.0, 255.0), (0.0, 1.0), (-2.1, 2.6), (-120.0, 140.0))
_TONES = ((-1, 1), (-1, 1), (-1, 1), (-1, 0), (-1, 1), (-1, 1), (0.2, 1))
_MOST_VALUES = 2**24
"""Of all further scenes together, so that a model of very large images gets fewer."""

GATE_SCENES = 16
SEARCH_SCENES = 48
"""For another tool's file, where a fault may lie in one channel."""
QUANTIZED_SCENES = 110
"""For a source whose rounding must be lived with. Its gate needs confident predictions, which few scenes give."""


def _at_other_sizes(sizes: Sequence[Sizes]) -> list[_Recipe]:
    # Halved again and again, 257 stays odd where sizes are rounded up, and 223 where they are rounded down.
    steps = [(-1, 33), (33, -1)] if sizes[0][0] != sizes[1][0] else [(0, 33), (0, -1)]
    odd = [tuple(max(size + step, 1) for size, step in zip(sizes[0], pair, strict=False)) for pair in steps]
    recipes = [_Recipe("seeded odd size", not n, free_sizes=size, is_optional=True) for n, size in enumerate(odd)]
    # One at a time too, since a Core ML model that lists its sizes takes no batch.
    return recipes + [_Recipe("seeded scene", free_sizes=size) for size in sizes[1:] if sizes != USUAL]


def _shape_for(spec: TensorSpec, recipe: _Recipe) -> list[int]:
    shape = filled(spec.shape, recipe.batch, recipe.free_sizes)
    check_tensor(spec.name, shape, INPUT_VALUES)
    return shape


def _item(random: np.random.Generator, shape: Sequence[int], recipe: _Recipe) -> Array:
    geometry = image_geometry([(1, *shape)]) if recipe.is_scene else None
    if geometry is None:
        return texture(random, shape)
    image = (portrait if recipe.has_face else scene)(random, *geometry["size"])
    image = image[..., :1] if "channels" in geometry else image
    return image.transpose(2, 0, 1) if geometry["layout"] == "NCHW" else image.reshape(shape)


def _stretched(values: Array, ends: tuple[float, float]) -> Array:
    low, high = ends
    return values if ends == (-1, 1) else low + (values + 1) * ((high - low) / 2)


def _holds_wide_integers(spec: TensorSpec) -> bool:
    """A few integers are more likely a size or a limit, where a large one would cost memory."""
    is_many = len(spec.shape) > 1 and (None in spec.shape[1:] or math.prod(filter(None, spec.shape[1:])) > 4)
    return is_many and np.dtype(spec.dtype).kind in "iu" and np.dtype(spec.dtype).itemsize > 1


def _array(random: np.random.Generator, spec: TensorSpec, recipe: _Recipe) -> Array:
    shape, dtype = _shape_for(spec, recipe), np.dtype(spec.dtype)
    if len(shape) < 2:  # A threshold or the like, not an image.
        values = texture(random, shape)
    elif recipe.has_face and len(shape) == 3 and 3 in (spec.shape[0], spec.shape[2]):  # An image without a batch.
        shape = filled((1, *spec.shape), 1, recipe.free_sizes)[1:]
        values = _item(random, shape, recipe)
    else:
        values = _stretched(np.stack([_item(random, shape[1:], recipe) for _ in range(shape[0])]), recipe.tones)
    if dtype.kind in "iu" and dtype.itemsize == 1:
        return np.ascontiguousarray(np.rint(_stretched(values, (0, 255))) + np.iinfo(dtype).min, dtype).reshape(shape)
    if recipe.integers and _holds_wide_integers(spec):
        return random.integers(recipe.integers, size=shape).astype(dtype)
    if dtype.kind != "f":
        return np.asarray(values > 0, dtype, order="C")
    return np.asarray(_stretched(values, recipe.guessed_range) if len(shape) > 1 else values, dtype, order="C")


def _inputs(
    random: np.random.Generator, signature: Signature, preprocessing: Preprocessing | None, recipe: _Recipe
) -> list[Array]:
    if preprocessing is None or len(signature.inputs) != 1:
        return [_array(random, spec, recipe) for spec in signature.inputs]
    spec = signature.inputs[0]
    pixels = TensorSpec(name=spec.name, shape=(spec.shape[0], *preprocessing.size, preprocessing.depth), dtype="uint8")
    return [preprocessing.apply(_array(random, pixels, recipe), spec.dtype)]


def seeded_inputs(
    random: np.random.Generator, signature: Signature, preprocessing: Preprocessing | None, batch: int
) -> list[Array]:
    """For timing, and for a run that only has to happen."""
    return _inputs(random, signature, preprocessing, _TEXTURE._replace(batch=batch, free_sizes=USUAL[0]))


def _may_be_a_whole_detector(signature: Signature) -> bool:
    """It takes an image, and gives a table of as many rows as it likes."""
    takes_image = any(len(spec.shape) > 2 for spec in signature.inputs)
    return takes_image and any(None in spec.shape[-2:] and 1 < len(spec.shape) < 4 for spec in signature.outputs)


def seeded_samples(
    signature: Signature,
    preprocessing: Preprocessing | None,
    scenes: int = 0,
    other_ranges: bool = True,
    sizes: Sequence[Sizes] = USUAL,
) -> list[Sample]:
    """Return the few inputs that every check gets, and `scenes` more.

    Where the scaling is not known, `other_ranges` also tries those that models usually take. That suits fp32 alone:
    fp16 and int8 hold only the range that they were made for.
    """
    recipes = list(_ALWAYS)
    if has_free_size := has_free_sizes(signature):
        recipes += _at_other_sizes(sizes)
    if preprocessing is None and any(map(_holds_wide_integers, signature.inputs)):
        recipes += _INTEGERS
    takes_floats = any(spec.dtype == "float32" and len(spec.shape) > 1 for spec in signature.inputs)
    ranges = _USUAL_RANGES if preprocessing is None and other_ranges and takes_floats else _USUAL_RANGES[:1]
    if len(ranges) > 1:
        recipes.append(_BYTES)
    values = sum(math.prod(filled(spec.shape, 1, sizes[0])) for spec in signature.inputs)
    for number in range(min(scenes, _MOST_VALUES // max(values, 1))):
        tones, guess = _TONES[number % len(_TONES)], ranges[number % len(ranges)]
        recipes.append(_Recipe(f"seeded scene {number + 1}", tones=tones, guessed_range=guess, is_optional=True))
    if scenes and preprocessing and other_ranges and takes_floats:
        recipes += _OVERDRIVEN
    if _may_be_a_whole_detector(signature):
        for low, high in ranges[:3]:
            name = f"seeded face from {low:g} to {high:g}" if len(ranges) > 1 else "seeded face"
            recipes.append(_Recipe(name, guessed_range=(low, high), has_face=True, is_optional=True))
    random, samples = np.random.default_rng(0), []
    for recipe in recipes:
        recipe = recipe._replace(free_sizes=recipe.free_sizes or sizes[1 if recipe.batch > 1 else 0])
        inputs = _inputs(random, signature, preprocessing, recipe)
        if recipe.gain != 1:
            inputs = [recipe.gain * x for x in inputs]
        name = f"{recipe.name} {format_shape(inputs[0].shape)}" if has_free_size else recipe.name
        flags = {"is_optional": recipe.is_optional, "is_guess": preprocessing is None, "is_reserve": recipe.has_face}
        samples.append(Sample(name, inputs, is_seeded=True, **flags))
    return samples
