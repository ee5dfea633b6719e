"""Whole-number arithmetic that Python lacks a name for."""

from typing import Any


def ceil_div(dividend: Any, divisor: Any) -> Any:
    """For integers, or arrays of them."""
    return (dividend + divisor - 1) // divisor
