"""Moving arrays between the host and a device, in as few transfers as can be."""

import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache

import array_api_compat
import numpy as np

from bgmsep.backend.arrays import Array, Namespace, is_on_host, namespace


def like(values: np.ndarray, array: Array) -> Array:
    """`values` on the device of `array`."""
    return namespace(array).asarray(values, device=array.device)


def to_numpy(array: Array) -> np.ndarray:
    """`array` in host memory. On a GPU this waits for the device."""
    if is_on_host(array):
        return array
    return array.get() if array_api_compat.is_cupy_array(array) else np.from_dlpack(array)


def upload(arrays: Sequence[np.ndarray], beside: Array) -> list[Array]:
    """Arrays of one type, on the device of `beside`, in one transfer."""
    if is_on_host(beside):
        return list(arrays)
    return split(like(np.concatenate(arrays, axis=None), beside), [array.shape for array in arrays])


def download(arrays: Sequence[Array]) -> list[np.ndarray]:
    """Real arrays of one device in host memory, in one transfer. Integers must be under 2**53."""
    if is_on_host(arrays[0]):
        return list(arrays)
    xp = namespace(arrays[0])
    types = {xp.bool: np.bool_, xp.float32: np.float32, xp.float64: np.float64, xp.int64: np.int64}
    kinds = [next(kind for dtype, kind in types.items() if array.dtype == dtype) for array in arrays]
    common = xp.float32 if set(kinds) <= {np.bool_, np.float32} else xp.float64
    packed = to_numpy(xp.concat([xp.reshape(xp.astype(array, common, copy=False), (-1,)) for array in arrays]))
    parts = split(packed, [array.shape for array in arrays])
    return [part.astype(kind, copy=False) for part, kind in zip(parts, kinds, strict=True)]


def split(flat: Array, shapes: Sequence[tuple[int, ...]]) -> list[Array]:
    """Views of successive parts of a flat array."""
    bounds = itertools.pairwise([0, *itertools.accumulate(map(math.prod, shapes))])
    return [namespace(flat).reshape(flat[start:end], shape) for (start, end), shape in zip(bounds, shapes, strict=True)]


class Resident:
    """A host array that is uploaded only once to each device."""

    def __init__(self, values: np.ndarray) -> None:
        self._values = values
        self._copies: dict[tuple[Namespace, str], Array] = {}

    def beside(self, array: Array) -> Array:
        if is_on_host(array):
            return self._values
        place = namespace(array), str(array.device)
        if place not in self._copies:
            self._copies[place] = like(self._values, array)
        return self._copies[place]


def constant(make: Callable[..., np.ndarray]) -> Callable[..., Array]:
    """Turn `make(*sizes)` into `make(array, *sizes)`, built and uploaded to the device of `array` only once."""

    @lru_cache(maxsize=64)
    def made(*sizes: Hashable) -> Resident:
        return Resident(make(*sizes))

    return lambda array, *sizes: made(*sizes).beside(array)
