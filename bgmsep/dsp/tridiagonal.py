"""Smooth a batch of curves, by solving their tridiagonal systems with parallel cyclic reduction."""

from bgmsep.backend.arrays import Array, namespace, pad


def solve_tridiagonal(weight: Array, links: Array, target: Array) -> Array:
    """The x (..., n) that minimises Σ weight · x² − 2 target · x + links · (Δx)², for weight > 0 and links ≥ 0.

    Row i is (weightᵢ + leftᵢ + rightᵢ) xᵢ − leftᵢ xᵢ₋ₛ − rightᵢ xᵢ₊ₛ = targetᵢ, where s starts at 1. Adding its two
    neighbours to it doubles s. Nothing is subtracted, so a weight far below its links survives single precision.
    """
    xp, size = namespace(target), target.shape[-1]
    rows, reach = xp.stack([weight, target, pad(links, 1, 0), pad(links, 0, 1)]), 1
    while reach < size:
        left, right = rows[2, ...], rows[3, ...]
        unit = pad(rows / (rows[0, ...] + left + right), reach, reach)
        earlier, later = left * unit[..., :size], right * unit[..., 2 * reach :]
        sums = rows[:2, ...] + earlier[:2, ...] + later[:2, ...]
        rows, reach = xp.concat([sums, earlier[2:3, ...], later[3:, ...]]), 2 * reach
    return rows[1, ...] / rows[0, ...]
