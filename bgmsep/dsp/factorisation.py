"""Non-negative matrix factorisation, V ≈ WH, by multiplicative updates.

The plain updates are the majorisation-minimisation rules of Févotte and Idier (2011), under which the
β-divergence never rises. `nmf` adds Nesterov's momentum to their logarithm, and so needs far fewer.
"""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from bgmsep.dsp.arrays import TINY, Array, as_float, at_least, clip, count_up, fused, namespace, transpose
from bgmsep.dsp.extent import FULL, Extent
from bgmsep.dsp.transfers import constant
from bgmsep.errors import InputError

Divergence = Literal["euclidean", "kl", "itakura-saito"]
Pulls = Callable[[Array], tuple[Array, Array]]

_FLOOR = 1e-9  # of the mean of V
_LEAST = _FLOOR**1.5  # keeps entries from sinking into slow subnormal numbers
_FASTEST = 4.0  # the most that momentum may multiply or divide an entry by at once
_CHECK_EVERY = 10  # reading the loss waits for the GPU


class Pace(NamedTuple):
    exponent: float  # of each update; with this momentum, over 1.37 would diverge
    momentum: float = 0.0
    repeats: int = 1  # of each side's update, where the costly products can be kept


_PLAIN = {"euclidean": Pace(1.0), "kl": Pace(1.0), "itakura-saito": Pace(0.5)}
FAST = {"euclidean": Pace(1.25, 0.85, 2), "kl": Pace(1.25, 0.85), "itakura-saito": Pace(0.8, 0.8)}


class Factors(NamedTuple):
    templates: Array  # (..., bins, components)
    activations: Array  # (..., components, frames)

    def model(self, components: slice = slice(None)) -> Array:
        """The spectrogram (..., bins, frames) that these components explain."""
        return self.templates[..., components] @ self.activations[..., components, :]


def nmf(
    spectrogram: Array,
    components: int = 0,
    *,
    fixed: Array | None = None,
    divergence: Divergence = "kl",
    sparsity: float = 0.0,
    iterations: int = 100,
    tolerance: float = 0.0,
    seed: int = 0,
) -> Factors:
    """Factorise non-negative (..., bins, frames), in float32, on the device that holds it.

    The result has the `fixed` templates (..., bins, n) first, unchanged, then `components` fitted
    ones, each summing to 1. `sparsity` weighs an L1 penalty on the activations, for a spectrogram
    scaled to a mean of 1. With a `tolerance`, fitting stops once ten updates change every clip's
    loss by less than that share.
    """
    xp = namespace(spectrogram)
    if spectrogram.ndim < 2 or 0 in spectrogram.shape or xp.isdtype(spectrogram.dtype, "complex floating"):
        raise InputError("NMF needs real values shaped (..., bins, frames); pass abs(spectrum)")
    if not all(
        bool((xp.min(a) >= 0) & xp.isfinite(xp.max(a))) for a in (spectrogram, fixed) if a is not None and a.size
    ):
        raise InputError("NMF needs finite, non-negative values; pass magnitudes or power, not decibels")
    if divergence not in ("euclidean", "kl", "itakura-saito"):
        raise InputError(f"no divergence is called {divergence!r}; use euclidean, kl or itakura-saito")
    if fixed is not None and (fixed.ndim < 2 or fixed.shape[-2] != spectrogram.shape[-2]):
        raise InputError(f"fixed templates are {fixed.shape}; shape them ({spectrogram.shape[-2]} bins, n)")
    if components < (fixed is None) or sparsity < 0:
        raise InputError("give at least one component or fixed template, and a sparsity of 0 or more")

    V = xp.astype(spectrogram, xp.float32)
    scale = xp.mean(V, axis=(-2, -1), keepdims=True) + 1e-37
    V /= scale
    held = 0 if fixed is None else fixed.shape[-1]
    factors, loss = start(V, components, fixed=fixed, seed=seed), None
    steps = updates(V, factors, held, divergence, float(sparsity), FAST[divergence])
    for done in range(1, iterations + 1):
        factors = next(steps)
        if tolerance and done % _CHECK_EVERY == 0:
            previous, loss = loss, beta_divergence(V, factors.model(), divergence)
            if previous is not None and bool(xp.all(xp.abs(previous - loss) <= tolerance * previous)):
                break
    W, H = _normalise(*factors, held)
    return Factors(W, H * scale)


def start(V: Array, components: int, *, fixed: Array | None = None, frames: Extent = FULL, seed: int = 0) -> Factors:
    """A seeded starting point, the same on every device: free templates are blurred frames of V."""
    xp, (*batch, bins, size) = namespace(V), V.shape
    stretch = xp.floor(count_up(size, V)[:, None] * components / frames.count(V)) == count_up(components, V)
    W = V @ ((as_float(stretch) + 0.02) * _jitter(V, size, components, seed, 0)) + _FLOOR
    W = W / xp.sum(W, axis=-2, keepdims=True)
    if fixed is not None:
        W = xp.concat([xp.broadcast_to(xp.astype(fixed, xp.float32), (*batch, bins, fixed.shape[-1])), W], axis=-1)
    H = transpose(_jitter(V, size, W.shape[-1], seed, 1))
    level = xp.sum(V, axis=-2, keepdims=True) / (xp.sum(W, axis=(-2, -1), keepdims=True) + TINY)
    return Factors(W, H * level + _FLOOR)


@constant
def _jitter(frames: int, components: int, *seed: int) -> np.ndarray:
    """Drawn frame by frame, so that padding changes nothing before it."""
    return np.random.default_rng(seed).uniform(0.5, 1.5, (frames, components)).astype(np.float32)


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
    (W, H), last_H, last_W = factors, None, None
    while True:
        H, last_H = _update(_pulls(V, W, slice(None), divergence), H, 0, last_H, sparsity, pace)
        if fixed < W.shape[-1]:
            # Vᵀ ≈ HᵀWᵀ, so the same rule serves the templates.
            pulls = _pulls(transpose(V), transpose(H), slice(fixed, None), divergence)
            Wt, last_W = _update(pulls, transpose(W), fixed, last_W, 0.0, pace)
            W = transpose(Wt)
            if sparsity:  # or the templates would grow to dodge the penalty
                W, H = _normalise(W, H, fixed)
        yield Factors(W, H)


def _update(pulls: Pulls, H: Array, fixed: int, last: Array | None, sparsity: float, pace: Pace) -> tuple[Array, Array]:
    """H with all but its first `fixed` rows updated, and the factor by which they changed."""

    def with_free(rows: Array) -> Array:
        return namespace(H).concat([H[..., :fixed, :], rows], axis=-2) if fixed else rows

    free = H[..., fixed:, :]
    for _ in range(pace.repeats):
        if last is None or not pace.momentum:
            last = _change(*pulls(with_free(free)), sparsity, pace.exponent)
        else:  # look from where the last change, repeated, would lead
            ahead = last**pace.momentum
            last = ahead * _change(*pulls(with_free(free * ahead)), sparsity, pace.exponent)
        last = clip(last, 1 / _FASTEST, _FASTEST) if pace.momentum else last
        free = _scaled(free, last)
    return with_free(free), last


def _pulls(V: Array, W: Array, rows: slice, divergence: Divergence) -> Pulls:
    """For an H: Wᵀ(V · (WH)^(β-2)), which pulls these rows of it up, and Wᵀ(WH)^(β-1), which pulls them down."""
    Wt = transpose(W[..., rows])
    if divergence == "euclidean":
        rise, gram = Wt @ V, Wt @ W
        return lambda H: (rise, gram @ H)
    if divergence == "kl":
        return lambda H: (Wt @ (V / _product_like(V, W + _LEAST, H)), namespace(V).sum(Wt, axis=-1, keepdims=True))

    def itakura_saito(H: Array) -> tuple[Array, Array]:
        weighted, inverse = _itakura_saito_cells(V, _product_like(V, W, H))
        return Wt @ weighted, Wt @ inverse

    return itakura_saito


@fused
def _itakura_saito_cells(V: Array, model: Array) -> tuple[Array, Array]:
    inverse = 1 / (model + _FLOOR)
    weighted = V + _FLOOR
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


def _normalise(W: Array, H: Array, fixed: int) -> Factors:
    xp = namespace(W)
    is_free = count_up(W.shape[-1], W) >= fixed
    totals = xp.sum(W, axis=-2, keepdims=True)
    totals = xp.where(is_free, totals, xp.ones_like(totals))
    return Factors(W / totals, H * transpose(totals))


def beta_divergence(spectrogram: Array, model: Array, divergence: Divergence = "kl") -> Array:
    """The loss of each (bins, frames) model."""
    xp = namespace(spectrogram)
    if divergence == "euclidean":
        return 0.5 * xp.sum((spectrogram - model) ** 2, axis=(-2, -1))
    ratio = at_least(spectrogram, _FLOOR) / (model + _FLOOR)
    cells = spectrogram * (xp.log(ratio) - 1) + model if divergence == "kl" else ratio - xp.log(ratio) - 1
    return xp.sum(cells, axis=(-2, -1))
