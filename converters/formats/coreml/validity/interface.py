"""Core ML's rules for the description of a model's inputs and outputs, whatever kind of model it is."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from zoo.converters.formats.coreml.specification import NETWORK_TYPES, enum_name

# The first specification version that has each.
_FLEXIBLE_SHAPES, _DEFAULT_VALUES, _SEVERAL_LISTS = 3, 5, 9
_ARRAY_TYPES = {"DOUBLE": 1, "FLOAT32": 1, "INT32": 1, "FLOAT16": 7, "INT8": 10}
_COLOUR_SPACES = {"GRAYSCALE": 1, "RGB": 1, "BGR": 1, "GRAYSCALE_FLOAT16": 7}
_DEFAULT_VALUE_TYPES = {
    "doubleDefaultValue": ("DOUBLE",),
    "floatDefaultValue": ("FLOAT32", "FLOAT16"),
    "intDefaultValue": ("INT32", "INT8"),
}


def problems_in(spec: Any) -> Iterator[str]:
    version = spec.specificationVersion
    if not version:
        yield "The model has no specification version."
        return
    for description in spec.description.functions or [spec.description]:
        if not description.output:
            yield "The model has no output."
        for side, features in (("Input", description.input), ("Output", description.output)):
            for feature in features:
                for problem in _feature(feature, version, side == "Input"):
                    yield f"{side} '{feature.name}' {problem}."
        all_optional = description.input and all(feature.type.isOptional for feature in description.input)
        if all_optional and spec.WhichOneof("Type") in (*NETWORK_TYPES, "mlProgram"):
            yield "Every input is optional, and one must be required."
        if version >= _FLEXIBLE_SHAPES:
            yield from _flexible_inputs(description.input, spec.HasField("mlProgram") and version >= _SEVERAL_LISTS)


def _flexible_inputs(features: Sequence[Any], takes_several_lists: bool) -> Iterator[str]:
    """The validator leaves these to the runtime. They are in coremltools' guide, "Flexible Input Shapes"."""
    lengths, ranged = {}, []
    for feature in features:
        array, image = feature.type.multiArrayType, feature.type.imageType
        if (length := len(array.enumeratedShapes.shapes or image.enumeratedSizes.sizes)) > 1:
            lengths[feature.name] = length
        ranges = (*array.shapeRange.sizeRanges, image.imageSizeRange.heightRange, image.imageSizeRange.widthRange)
        if any(bounds.lowerBound != bounds.upperBound for bounds in ranges):
            ranged.append(feature.name)
    listed = " and ".join(f"'{name}'" for name in lengths)
    if lengths and ranged:
        yield f"Input {listed} has a list of shapes and '{ranged[0]}' a range, and Core ML does not mix the two."
    if len(lengths) > 1 and not takes_several_lists:
        yield f"Inputs {listed} each have a list of shapes, which only an ML program for iOS 18 or later may."
    elif len(set(lengths.values())) > 1:
        yield f"Inputs {listed} have lists of shapes that differ in length."


def _feature(feature: Any, version: int, is_input: bool) -> Iterator[str]:
    kind = feature.type.WhichOneof("Type")
    if not feature.name:
        yield "has no name"
    if feature.type.isOptional and not is_input:
        yield "is optional, which only an input can be"
    if kind is None:
        yield "has no type"
    elif kind == "imageType":
        yield from _image(feature.type.imageType, version)
    elif kind == "multiArrayType":
        array = feature.type.multiArrayType
        yield from _array_shape(array, version, is_input)
        yield from _element("data type", enum_name(array, "dataType"), _ARRAY_TYPES, version)
        if default := array.WhichOneof("defaultOptionalValue"):
            if enum_name(array, "dataType") not in _DEFAULT_VALUE_TYPES[default]:
                yield "has a default value of another type than its own"
            if feature.type.isOptional and version < _DEFAULT_VALUES:
                yield f"has a default value, which needs specification version {_DEFAULT_VALUES}, not {version}"


def _element(what: str, name: str, first_versions: dict[str, int], version: int) -> Iterator[str]:
    if name not in first_versions:
        yield f"has no valid {what}"
    elif version < first_versions[name]:
        yield f"is {name}, which needs specification version {first_versions[name]}, not {version}"


def _array_shape(array: Any, version: int, is_input: bool) -> Iterator[str]:
    shape = list(array.shape)
    flexibility = array.WhichOneof("ShapeFlexibility") if version >= _FLEXIBLE_SHAPES else None
    if any(size < 0 for size in shape):
        yield f"has a negative size in its shape {shape}"
    if flexibility == "enumeratedShapes":
        listed = [list(entry.shape) for entry in array.enumeratedShapes.shapes]
        if not listed or [] in listed:
            yield "has an empty list of shapes, or an empty shape in it"
        elif shape and shape not in listed:
            yield f"has the shape {shape}, which is not among its listed shapes"
    elif flexibility == "shapeRange":
        yield from _ranges(shape, list(array.shapeRange.sizeRanges))
    elif is_input and not shape:
        yield "has no shape"


def _image(image: Any, version: int) -> Iterator[str]:
    size = [image.height, image.width] if image.height > 0 and image.width > 0 else []
    flexibility = image.WhichOneof("SizeFlexibility") if version >= _FLEXIBLE_SHAPES else None
    if flexibility == "enumeratedSizes":
        listed = [[entry.height, entry.width] for entry in image.enumeratedSizes.sizes]
        if not listed:
            yield "has an empty list of sizes"
        elif size and size not in listed:
            yield f"has the size {size}, which is not among its listed sizes"
        size = size or next(iter(listed), [])
    elif flexibility == "imageSizeRange":
        ranges = [image.imageSizeRange.heightRange, image.imageSizeRange.widthRange]
        yield from _ranges(size, ranges)
        size = size or [bounds.lowerBound for bounds in ranges]
    if not size or 0 in size:
        yield "is an image without a positive height and width"
    yield from _element("colour space", enum_name(image, "colorSpace"), _COLOUR_SPACES, version)


def _ranges(shape: list[int], ranges: list[Any]) -> Iterator[str]:
    """A negative upper bound means that there is none."""
    if any(0 < bounds.upperBound < bounds.lowerBound for bounds in ranges):
        yield "has a range of sizes that ends before it starts"
    elif shape and len(shape) != len(ranges):
        yield f"has {len(shape)} dimensions, but ranges for {len(ranges)}"
    elif any(size < b.lowerBound or 0 <= b.upperBound < size for size, b in zip(shape, ranges, strict=False)):
        yield f"has the shape {shape}, which is outside its own ranges"
