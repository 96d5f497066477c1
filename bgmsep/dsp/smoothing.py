"""Sliding windows and interpolation along the last axis, and a blur over the last two."""

import numpy as np

from bgmsep.backend.arrays import Array, arange_like, as_index, clip, namespace
from bgmsep.backend.transfers import constant


def moving_mean(array: Array, reach: int) -> Array:
    """The mean of the values within `reach` of each one; fewer of them near the ends. For up to a chunk's frames."""
    return array @ _mean_weights(array, array.shape[-1], reach)


@constant
def _mean_weights(size: int, reach: int) -> np.ndarray:
    near = np.abs(np.arange(size)[:, None] - np.arange(size)) <= reach
    return (near / near.sum(0)).astype(np.float32)


def interpolate(values: Array, positions: Array) -> Array:
    """Read the last axis at fractional positions within it, linearly."""
    xp, below = namespace(values), as_index(positions)
    low, high = (xp.take(values, index, axis=-1) for index in (below, clip(below + 1, 0, values.shape[-1] - 1)))
    return low + (high - low) * (positions - xp.floor(positions))


def ramp(values: Array, hop: int, samples: int) -> Array:
    """One value a frame to one a sample, joined by straight lines."""
    lines = (values[..., 1:] - values[..., :-1])[..., None] * (arange_like(hop, values) / hop)
    lines += values[..., :-1, None]
    return namespace(values).reshape(lines, (*values.shape[:-1], -1))[..., :samples]


def blur(cells: Array, per_row: float, per_frame: float) -> Array:
    """Mix each cell of (..., rows, frames) with its four neighbours, each by this much. Edges are repeated."""
    xp = namespace(cells)
    rows = xp.concat([cells[..., :1, :], cells, cells[..., -1:, :]], axis=-2)
    frames = xp.concat([cells[..., :1], cells, cells[..., -1:]], axis=-1)
    beside = per_row * (rows[..., 2:, :] + rows[..., :-2, :]) + per_frame * (frames[..., 2:] + frames[..., :-2])
    return (1 - 2 * per_row - 2 * per_frame) * cells + beside
