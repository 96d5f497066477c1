"""Multiplicative updates, for the Kullback-Leibler and Itakura-Saito divergences.

The plain ones are the majorisation-minimisation rules of Févotte and Idier (2011). The fast ones add
Nesterov's momentum to their logarithm.
"""

from collections.abc import Iterator
from typing import NamedTuple

from bgmsep.backend.arrays import TINY, Array, at_least, clip, fused, namespace, transpose
from bgmsep.dsp.factorisation.factors import FLOOR, Divergence, Factors, normalise

_LEAST = FLOOR**1.5  # keeps entries from sinking into slow subnormal numbers
_FASTEST = 4.0  # the most that momentum may multiply or divide an entry by at once


class Pace(NamedTuple):
    exponent: float  # of each update; with a momentum of 0.85, over 1.37 would diverge
    momentum: float = 0.0


_PLAIN = {"kl": Pace(1.0), "itakura-saito": Pace(0.5)}
FAST = {"kl": Pace(1.25, 0.85), "itakura-saito": Pace(0.8, 0.8)}


def refine(V: Array, factors: Factors, iterations: int, *, fixed: int = 0, divergence: Divergence = "kl") -> Factors:
    """Plain updates, under which the loss never rises. V should have a mean near 1."""
    steps = updates(V, factors, fixed, divergence, 0.0, _PLAIN[divergence])
    for _ in range(iterations):
        factors = next(steps)
    return factors


def updates(
    V: Array, factors: Factors, fixed: int, divergence: Divergence, sparsity: float, pace: Pace
) -> Iterator[Factors]:
    """Update the activations, then all but the first `fixed` templates, for ever."""

    def update(V: Array, W: Array, H: Array, held: int, last: Array | None, penalty: float) -> tuple[Array, Array]:
        """H with all but its first `held` rows updated, and the factor by which they changed."""

        def changed_by(factor: Array) -> Array:
            free = _scaled(H[..., held:, :], factor)
            return namespace(H).concat([H[..., :held, :], free], axis=-2) if held else free

        if last is None or not pace.momentum:
            change = _change(*_pulls(V, W, H, held, divergence), penalty, pace.exponent)
        else:  # look from where the last change, repeated, would lead
            ahead = last**pace.momentum
            change = ahead * _change(*_pulls(V, W, changed_by(ahead), held, divergence), penalty, pace.exponent)
        change = clip(change, 1 / _FASTEST, _FASTEST) if pace.momentum else change
        return changed_by(change), change

    (W, H), last_H, last_W = factors, None, None
    while True:
        H, last_H = update(V, W, H, 0, last_H, sparsity)
        if fixed < W.shape[-1]:
            # Vᵀ ≈ HᵀWᵀ, so the same rule serves the templates.
            Wt, last_W = update(transpose(V), transpose(H), transpose(W), fixed, last_W, 0.0)
            W = transpose(Wt)
            if sparsity:  # or the templates would grow to dodge the penalty
                W, H = normalise(W, H, fixed)
        yield Factors(W, H)


def _pulls(V: Array, W: Array, H: Array, held: int, divergence: Divergence) -> tuple[Array, Array]:
    """Wᵀ(V · (WH)^(β-2)), which pulls the free rows of H up, and Wᵀ(WH)^(β-1), which pulls them down."""
    Wt = transpose(W[..., held:])
    if divergence == "kl":
        return Wt @ (V / _product_like(V, W + _LEAST, H)), namespace(V).sum(Wt, axis=-1, keepdims=True)
    weighted, inverse = _itakura_saito_cells(V, _product_like(V, W, H))
    return Wt @ weighted, Wt @ inverse


@fused
def _itakura_saito_cells(V: Array, model: Array) -> tuple[Array, Array]:
    inverse = 1 / (model + FLOOR)
    weighted = V + FLOOR
    weighted *= inverse
    weighted *= inverse
    return weighted, inverse


@fused
def _change(rise: Array, fall: Array, sparsity: float, exponent: float) -> Array:
    return (rise / (fall + TINY + sparsity)) ** exponent


@fused
def _scaled(values: Array, factor: Array) -> Array:
    return at_least(values * factor, _LEAST)


def _product_like(V: Array, W: Array, H: Array) -> Array:
    """WH, laid out in memory as V is, so that element-wise work on the two runs at full speed."""
    strides = getattr(V, "strides", (1, 0))
    return W @ H if strides[-2] >= strides[-1] else transpose(transpose(H) @ transpose(W))
