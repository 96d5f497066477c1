"""Helpers over the array API standard, so that one implementation serves NumPy and CuPy."""

import math
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, TypeAlias

import array_api_compat
import numpy as np

Array: TypeAlias = Any  # no static type covers NumPy, CuPy and torch
Namespace: TypeAlias = Any

TINY = 1e-20  # guards divisions; far below any audio scaled to a peak near 1


def namespace(array: Array) -> Namespace:
    """The module whose functions work on `array`."""
    # NumPy follows the standard by itself, and its wrapper is slow to import.
    return np if isinstance(array, np.ndarray) else array_api_compat.array_namespace(array)


def like(values: Any, array: Array) -> Array:
    """`values` on the device of `array`."""
    return namespace(array).asarray(values, device=array.device)


def constant(make: Callable[..., np.ndarray]) -> Callable[..., Array]:
    """Turn `make(*sizes)` into `make(array, *sizes)`, built and uploaded to the device of `array` only once."""

    @lru_cache(maxsize=64)
    def stored(xp: Namespace, place: str, *sizes: Hashable) -> list[Array]:
        return []

    def on_device_of(array: Array, *sizes: Hashable) -> Array:
        slot = stored(namespace(array), str(array.device), *sizes)
        if not slot:
            slot.append(like(make(*sizes), array))
        return slot[0]

    return on_device_of


def zeros(shape: tuple[int, ...], array: Array) -> Array:
    """Zeros with the dtype and device of `array`."""
    return namespace(array).zeros(shape, dtype=array.dtype, device=array.device)


def to_numpy(array: Array) -> np.ndarray:
    """`array` in host memory. On a GPU this waits for the device."""
    if array_api_compat.is_cupy_array(array):
        return array.get()
    return array if isinstance(array, np.ndarray) else np.from_dlpack(array)


def pad(array: Array, before: int, after: int, *, axis: int = -1) -> Array:
    """Add zeros at both ends of one axis."""
    if before == after == 0:
        return array
    axis %= array.ndim
    head, tail = (zeros((*array.shape[:axis], n, *array.shape[axis + 1 :]), array) for n in (before, after))
    return namespace(array).concat([head, array, tail], axis=axis)


def clip(array: Array, low: float, high: float) -> Array:
    """Limit each element. The standard's wrapper for CuPy waits for the GPU; the array's own method does not."""
    return array.clip(low, high) if hasattr(array, "clip") else namespace(array).clip(array, low, high)


def at_least(array: Array, floor: float) -> Array:
    """Element-wise maximum with a number. NumPy's `clip` is several times faster than its `maximum`."""
    return clip(array, floor, math.inf)


def transpose(array: Array) -> Array:
    """Swap the last two axes without copying."""
    return array.mT


def power(spectrum: Array) -> Array:
    """Squared magnitude."""
    magnitude = namespace(spectrum).abs(spectrum)
    magnitude *= magnitude
    return magnitude


def sum_channels(array: Array) -> Array:
    """(..., channels, rows, frames) to (..., rows, frames)."""
    return sum((array[..., c, :, :] for c in range(1, array.shape[-3])), start=array[..., 0, :, :])


def sigmoid(logits: Array) -> Array:
    return 0.5 + 0.5 * namespace(logits).tanh(0.5 * logits)
