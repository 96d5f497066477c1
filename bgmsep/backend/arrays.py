"""Helpers over the array API standard, so that one implementation serves NumPy and CuPy."""

import sys
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, TypeAlias, TypeVar, cast

import array_api_compat
import numpy as np

Array: TypeAlias = Any  # no static type covers NumPy, CuPy and torch
Namespace: TypeAlias = Any
Elementwise = TypeVar("Elementwise", bound=Callable)

TINY = 1e-20  # guards divisions; far below any audio scaled to a peak near 1
HUGE = 3e38  # stands in for infinity, which CuPy cannot write into a fused kernel


def is_on_host(array: Array) -> bool:
    return isinstance(array, np.ndarray | np.generic)


def namespace(array: Array) -> Namespace:
    """The module whose functions work on `array`."""
    if is_on_host(array):
        return np  # it follows the standard by itself, and its wrapper is slow to import
    if type(array).__module__.startswith("cupy._core."):
        return sys.modules["cupy"]  # a stand-in for an array, while a `fused` function is traced
    return array_api_compat.array_namespace(array)


def fused(function: Elementwise) -> Elementwise:
    """Run an element-wise function as one kernel on CuPy arrays, and as it stands on any other.

    The first argument is an array, and the rest are arrays or numbers, by position.
    """
    kernel = cache(lambda: sys.modules["cupy"].fuse(function))

    @wraps(function)
    def call(*arguments: Array) -> Any:
        on_gpu = not is_on_host(arguments[0]) and array_api_compat.is_cupy_array(arguments[0])
        return (kernel() if on_gpu else function)(*arguments)

    return cast(Elementwise, call)


def any_or_on_gpu(flags: Array) -> bool:
    """`flags.any()`, to skip needless work. On a GPU it is always true, as reading the flags would synchronise."""
    return not is_on_host(flags) or bool(flags.any())


def zeros(shape: tuple[int, ...], array: Array) -> Array:
    """Zeros with the dtype and device of `array`."""
    return namespace(array).zeros(shape, dtype=array.dtype, device=array.device)


def arange_like(size: int, array: Array) -> Array:
    """0, 1, ... with the dtype and device of `array`."""
    return namespace(array).arange(size, dtype=array.dtype, device=array.device)


def as_float(array: Array) -> Array:
    xp = namespace(array)
    return xp.astype(array, xp.float32, copy=False)


def as_index(array: Array) -> Array:
    """Rounded towards zero."""
    xp = namespace(array)
    return xp.astype(array, xp.int64, copy=False)


def pad(array: Array, before: int, after: int, *, axis: int = -1) -> Array:
    """Add zeros at both ends of one axis."""
    if before == after == 0:
        return array
    axis %= array.ndim
    head, tail = (zeros((*array.shape[:axis], n, *array.shape[axis + 1 :]), array) for n in (before, after))
    return namespace(array).concat([head, array, tail], axis=axis)


def for_products(array: Array) -> Array:
    """An operand of many batched products. CuPy would copy it for each one, unless its rows are contiguous."""
    xp = namespace(array)
    return array if is_on_host(array) else xp.reshape(xp.reshape(array, (-1,)), array.shape)


def clip(array: Array, low: float, high: float) -> Array:
    """Limit each element. The standard's wrapper for CuPy waits for the GPU; the array's own method does not."""
    return array.clip(low, high) if hasattr(array, "clip") else namespace(array).clip(array, low, high)


def at_least(array: Array, floor: float) -> Array:
    """Element-wise maximum with a number. NumPy's `clip` is several times faster than its `maximum`."""
    return clip(array, floor, HUGE)


def squared_norm(array: Array) -> Array:
    """The sum of squares along the last axis. CuPy has no `vecdot`, and its stand-in is a tiny product for each row."""
    return np.vecdot(array, array) if is_on_host(array) else namespace(array).sum(array * array, axis=-1)


@fused
def power(spectrum: Array) -> Array:
    """Squared magnitude."""
    magnitude = namespace(spectrum).abs(spectrum)
    magnitude *= magnitude
    return magnitude


def sum_channels(array: Array) -> Array:
    """(..., channels, rows, frames) to (..., rows, frames)."""
    return sum((array[..., c, :, :] for c in range(1, array.shape[-3])), start=array[..., 0, :, :])


@fused
def sigmoid(logits: Array) -> Array:
    return 0.5 + 0.5 * namespace(logits).tanh(0.5 * logits)
