"""Real FFTs along the last axis, in the form that is quickest on each device.

NumPy's transforms are quickest in single precision when they are scaled. CuPy links a callback into the plan of every
scaled one, and makes a plan for each shape. So on a device they are unscaled, and their rows are padded to few sizes.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from bgmsep.backend.arrays import Array, is_on_host, namespace, pad

_ROW_BITS = 3  # significant ones: four sizes to each doubling


def forward(signal: Array) -> Array:
    """`rfft`, which is orthonormal once multiplied by `missing_scale`."""
    if is_on_host(signal):
        return np.fft.rfft(signal, norm="ortho")
    return _on_padded_rows(namespace(signal).fft.rfft, signal)


def inverse(spectrum: Array, size: int) -> Array:
    """`irfft`, which is orthonormal once multiplied by `missing_scale`."""
    if is_on_host(spectrum):
        return np.fft.irfft(spectrum, size, norm="ortho")
    return _on_padded_rows(partial(namespace(spectrum).fft.irfft, n=size, norm="forward"), spectrum)


def missing_scale(array: Array, size: int) -> float:
    """For the caller to fold into something small, such as a window."""
    return 1.0 if is_on_host(array) else size**-0.5


def irfft(spectrum: Array, size: int) -> Array:
    """With the usual scale, for small arrays."""
    if is_on_host(spectrum):
        return np.fft.irfft(spectrum, size)
    return namespace(spectrum).fft.irfft(spectrum, n=size, norm="forward") / size


def _on_padded_rows(transform: Callable[[Array], Array], array: Array) -> Array:
    xp, (*batch, size) = namespace(array), array.shape
    rows = math.prod(batch)
    step = 1 << max(rows.bit_length() - _ROW_BITS, 0)
    result = transform(pad(xp.reshape(array, (rows, size)), 0, -rows % step, axis=0))
    return xp.reshape(result[:rows, :], (*batch, result.shape[-1]))
