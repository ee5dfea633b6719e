"""What transformers add: Attention, RotaryEmbedding and Einsum."""

from __future__ import annotations

import functools
import string

import numpy as np

from zoo.converters.ir.geometry import fixed
from zoo.converters.ir.onnx.builder import Builder, Tensor
from zoo.converters.ir.onnx_operators.node import Node, Rewrites, positions, where
from zoo.converters.refusal import require

# Far enough below any score to give it no weight, and within fp16's range.
_MASKED = -30000.0
_SETTINGS = {"is_causal", "kv_num_heads", "q_num_heads", "qk_matmul_output_mode", "scale", "softcap"}


def _split_heads(b: Builder, x: Tensor, heads: int | None) -> Tensor:
    return b.reshape(x, [b.size(x, 0), b.size(x, 1), heads, fixed(x.shape[2:])[0] // (heads or 1)])


def _by_head(b: Builder, x: Tensor, heads: int | None) -> Tensor:
    """[batch, tokens, heads * size] becomes [batch, heads, tokens, size]."""
    return x if x.rank == 4 else b.transpose(_split_heads(b, x, heads), [0, 2, 1, 3])


def _joined(b: Builder, x: Tensor) -> Tensor:
    return b.reshape(b.transpose(x, [0, 2, 1, 3]), [b.size(x, 0), b.size(x, 2), b.size(x, 1) * b.size(x, 3)])


def attention(node: Node) -> list[Tensor]:
    b, attrs = node.b, node.attrs
    unknown = attrs.keys() - _SETTINGS - {"softmax_precision"}
    require(not unknown and not node.optional(6), f"{', '.join(sorted(unknown)) or 'nonpad_kv_seqlen'}")
    require(not node.wants(3), "its scores as an output")
    queries = _by_head(b, node.x, attrs.get("q_num_heads"))
    keys, values = (_by_head(b, x, attrs.get("kv_num_heads")) for x in node.given[1:3])
    past_keys, past_values = node.optional(4), node.optional(5)
    if past_keys and past_values:
        keys, values = b("Concat", past_keys, keys, axis=2), b("Concat", past_values, values, axis=2)
    present = [keys, values]
    heads, shared, size = fixed([queries.shape[1], keys.shape[1], queries.shape[3]])
    keys = b.transpose(keys, [0, 1, 3, 2])
    if heads != shared:
        keys, values = (b("Gather", x, np.arange(heads) // (heads // shared), axis=1) for x in (keys, values))
    scores = b("MatMul", queries * attrs.get("scale", size**-0.5), keys)
    if cap := attrs.get("softcap"):
        scores = (scores / cap).apply("Tanh") * cap
    allowed = None
    if mask := node.optional(3):
        require(None in (mask.shape[-1], keys.shape[3]) or mask.shape[-1] == keys.shape[3], "a short mask")
        allowed = mask > -np.inf if mask.is_float else mask
        scores = scores + where(allowed, mask, 0) if mask.is_float else scores
    if attrs.get("is_causal"):
        earlier = positions(b, scores, 3) < positions(b, scores, 2) + (b.size(past_keys, 2) if past_keys else 0) + 1
        allowed = allowed & earlier if allowed else earlier
    weights = b("Softmax", where(allowed, scores, _MASKED) if allowed else scores, axis=3)
    result = b("MatMul", where(allowed, weights, 0) if allowed else weights, values)
    return [_joined(b, result) if node.x.rank == 3 else result, *present]


def rotary_embedding(node: Node) -> Tensor:
    b, (given, *tables), ids = node.b, node.given[:3], node.optional(3)
    x, head_axis = (given, 1) if given.rank == 4 else (_split_heads(b, given, node.attrs.get("num_heads")), 2)
    (size,) = fixed(x.shape[3:])
    half = (node.attrs.get("rotary_embedding_dim") or size) // 2
    cos, sin = (b("Unsqueeze", b.cut(b("Gather", t, ids) if ids else t, 2, 0, half), [head_axis]) for t in tables)
    turned = np.arange(2 * half)
    pairs = turned.reshape(half, 2).T if node.attrs.get("interleaved") else turned.reshape(2, half)
    real, imaginary = (b("Gather", x, indices, axis=3) for indices in pairs)
    parts = [real * cos - imaginary * sin, real * sin + imaginary * cos, b.cut(x, 3, 2 * half)]
    order = np.r_[np.argsort(pairs.ravel()), 2 * half : size]
    result = b("Gather", node.rewritten("Concat", *parts, axis=3), order, axis=3)
    return b.reshape(result, b.shape(given))


def _letters(equation: str, ranks: list[int]) -> tuple[list[str], str]:
    """Return the axes of each input and of the result, with letters for those of an ellipsis."""
    left, arrow, result = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    counts = [rank - len(term) + 3 if "..." in term else 0 for term, rank in zip(terms, ranks, strict=True)]
    spare = "".join(letter for letter in string.ascii_letters if letter not in equation)[: max(counts)]
    if not arrow:
        result = "..." + "".join(sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1))
    terms = [term.replace("...", spare[len(spare) - count :]) for term, count in zip(terms, counts, strict=True)]
    return terms, result.replace("...", spare)


def _arranged(b: Builder, x: Tensor, axes: str, wanted: str) -> Tensor:
    """Sum over the axes that are not wanted, and order the others."""
    if summed := [index for index, letter in enumerate(axes) if letter not in wanted]:
        x, axes = b.reduce("ReduceSum", x, summed, keep=False), "".join(n for n in axes if n in wanted)
    return b.transpose(x, [axes.index(letter) for letter in wanted])


def _contracted(b: Builder, left: tuple[Tensor, str], right: tuple[Tensor, str], needed: str) -> tuple[Tensor, str]:
    both = [letter for letter in left[1] if letter in right[1]]
    batch, inner = "".join(n for n in both if n in needed), "".join(n for n in both if n not in needed)
    rows, columns = ("".join(n for n in axes if n in needed and n not in both) for _, axes in (left, right))
    sizes = {letter: b.size(x, index) for x, axes in (left, right) for index, letter in enumerate(axes)}

    def stack(x: Tensor, axes: str, *groups: str) -> Tensor:
        lengths = [functools.reduce(Tensor.__mul__, (sizes[n] for n in group), b.vector([1])) for group in groups]
        return b.reshape(_arranged(b, x, axes, "".join(groups)), lengths)

    product = b("MatMul", stack(*left, batch, rows, inner), stack(*right, batch, inner, columns))
    return b.reshape(product, [sizes[letter] for letter in batch + rows + columns]), batch + rows + columns


def einsum(node: Node) -> Tensor:
    terms, result = _letters(node.attrs["equation"], [x.rank for x in node.given])
    require(all(len(set(term)) == len(term) for term in terms), "a diagonal")
    total = node.x, terms[0]
    for index in range(1, len(terms)):
        total = _contracted(node.b, total, (node.given[index], terms[index]), result + "".join(terms[index + 1 :]))
    return _arranged(node.b, *total, result)


REWRITES: Rewrites = {"Attention": attention, "Einsum": einsum, "RotaryEmbedding": rotary_embedding}
