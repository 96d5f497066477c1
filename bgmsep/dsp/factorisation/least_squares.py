"""The Euclidean divergence, by exact steps on one component at a time (hierarchical alternating least squares).

Each step starts beyond the last, and falls back when the loss rises, after Ang and Gillis (2019).
"""

from collections.abc import Iterator

from bgmsep.backend.arrays import TINY, Array, as_float, at_least, clip, fused, namespace, transpose
from bgmsep.dsp.factorisation.factors import FLOOR, Factors, normalise

_SWEEPS = 2  # over the components, for each costly product with V
_MOST_MOMENTUM = 0.9


def updates(V: Array, factors: Factors, fixed: int, sparsity: float) -> Iterator[Factors]:
    """Update the activations, then all but the first `fixed` templates, for ever."""
    xp, Wt, H = namespace(V), transpose(factors.templates), factors.activations
    Wt_ahead, H_ahead = Wt, H
    loss = streak = xp.zeros_like(V[..., :1, :1])  # the loss less that of no model; the steps since it last rose
    while True:
        new_H = _sweep(Wt_ahead @ V - sparsity, Wt_ahead @ transpose(Wt_ahead), H_ahead, 0)
        target, gram = new_H @ transpose(V), new_H @ transpose(new_H)
        new_Wt = _sweep(target, gram, Wt_ahead, fixed)
        last, loss = loss, xp.sum(new_Wt * (gram @ new_Wt - 2 * target), axis=(-2, -1), keepdims=True)
        streak = (streak + 1) * as_float(loss < last)
        if sparsity:  # or the templates would grow to dodge the penalty; rescaled, they have no last step to go by
            W, new_H = normalise(transpose(new_Wt), new_H, fixed)
            new_Wt, streak = transpose(W), 0 * streak
        momentum = clip(streak / (streak + 3), 0.0, _MOST_MOMENTUM)
        Wt_ahead, H_ahead = _beyond(Wt, new_Wt, momentum), _beyond(H, new_H, momentum)
        Wt, H = new_Wt, new_H
        yield Factors(transpose(Wt), H)


def _sweep(target: Array, gram: Array, rows: Array, held: int) -> Array:
    """Bring `gram @ rows` nearer to `target`, by setting each row after the first `held` to its best value."""
    xp, size = namespace(rows), rows.shape[-2]
    own = xp.eye(size, dtype=rows.dtype, device=rows.device)
    scale = 1 / (xp.sum(gram * own, axis=-1, keepdims=True) + TINY)
    target, others, rows = target * scale, gram * scale * (1 - own), 1 * rows
    for row in [slice(k, k + 1) for k in range(held, size)] * _SWEEPS:
        rows[..., row, :] = _rest(target[..., row, :], others[..., row, :] @ rows)
    return rows


@fused
def _rest(target: Array, explained: Array) -> Array:
    return at_least(target - explained, FLOOR)


@fused
def _beyond(old: Array, new: Array, momentum: Array) -> Array:
    return at_least(new + momentum * (new - old), 0.0)
