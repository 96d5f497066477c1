"""Sliding windows and interpolation along the last axis."""

import numpy as np

from bgmsep.dsp.arrays import Array, constant, like, namespace


def moving_mean(array: Array, reach: int) -> Array:
    """The mean of the values within `reach` of each one; fewer of them near the ends. For up to a chunk's frames."""
    return array @ _mean_weights(array, array.shape[-1], reach)


@constant
def _mean_weights(size: int, reach: int) -> np.ndarray:
    near = np.abs(np.arange(size)[:, None] - np.arange(size)) <= reach
    return (near / near.sum(0)).astype(np.float32)


def widen(flags: Array, reach: int) -> Array:
    """Set every flag within `reach` of a set one, along the last axis."""
    xp = namespace(flags)
    return moving_mean(xp.astype(flags, xp.float32), reach) > 0


def bridge(flags: Array, reach: int) -> Array:
    """Fill gaps of up to twice `reach` between set flags."""
    return ~widen(~widen(flags, reach), reach)


def interpolate(values: Array, positions: np.ndarray) -> Array:
    """Read the last axis at fractional positions, linearly, holding the end values."""
    xp, last = namespace(values), values.shape[-1] - 1
    positions = positions.clip(0, last)
    below = positions.astype(np.int64)
    low, high = (xp.take(values, like(index, values), axis=-1) for index in (below, np.minimum(below + 1, last)))
    return low + (high - low) * like((positions - below).astype(np.float32), values)


def ramp(values: Array, hop: int, samples: int) -> Array:
    """One value a frame to one a sample, joined by straight lines."""
    xp = namespace(values)
    rise = like(np.arange(hop, dtype=np.float32) / hop, values)
    lines = values[:-1, None] + (values[1:] - values[:-1])[:, None] * rise
    return xp.reshape(lines, (-1,))[:samples]
