"""Non-negative matrix factorisation, V ≈ WH, by multiplicative updates.

The updates are the majorisation-minimisation rules of Févotte and Idier (2011), under which the
β-divergence never rises.
"""

from typing import Literal, NamedTuple

import numpy as np

from bgmsep.dsp.arrays import TINY, Array, as_float, at_least, count_up, namespace, transpose
from bgmsep.dsp.extent import FULL, Extent
from bgmsep.dsp.transfers import constant
from bgmsep.errors import InputError

Divergence = Literal["euclidean", "kl", "itakura-saito"]

_FLOOR = 1e-9  # of the mean of V; also keeps entries from sinking into slow subnormal numbers
_CHECK_EVERY = 10  # reading the loss waits for the GPU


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
    scaled to a mean of 1. With a `tolerance`, fitting stops once ten updates lower every clip's
    loss by less than that share.
    """
    xp = namespace(spectrogram)
    if spectrogram.ndim < 2 or 0 in spectrogram.shape or xp.isdtype(spectrogram.dtype, "complex floating"):
        raise InputError("NMF needs real values shaped (..., bins, frames); pass abs(spectrum)")
    if not all(bool(xp.all(xp.isfinite(a) & (a >= 0))) for a in (spectrogram, fixed) if a is not None):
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
    step = _CHECK_EVERY if tolerance else max(iterations, 1)
    for done in range(0, iterations, step):
        updates = min(step, iterations - done)
        factors = refine(V, factors, updates, fixed=held, divergence=divergence, sparsity=sparsity)
        if tolerance:
            previous, loss = loss, beta_divergence(V, factors.model(), divergence)
            if previous is not None and bool(xp.all(previous - loss <= tolerance * previous)):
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


def refine(
    V: Array, factors: Factors, iterations: int, *, fixed: int = 0, divergence: Divergence = "kl", sparsity: float = 0.0
) -> Factors:
    """Update the activations, then all but the first `fixed` templates. V should have a mean near 1."""
    xp, (W, H) = namespace(V), factors
    for _ in range(iterations):
        H = _update(V, W, H, slice(None), divergence, sparsity)
        if fixed < W.shape[-1]:
            # Vᵀ ≈ HᵀWᵀ, so the same rule serves the templates.
            free = transpose(_update(transpose(V), transpose(H), transpose(W), slice(fixed, None), divergence, 0.0))
            W = xp.concat([W[..., :fixed], free], axis=-1) if fixed else free
            if sparsity:  # or the templates would grow to dodge the penalty
                W, H = _normalise(W, H, fixed)
    return Factors(W, H)


def _update(V: Array, W: Array, H: Array, rows: slice, divergence: Divergence, sparsity: float) -> Array:
    """H ← H · [Wᵀ(V · (WH)^(β-2)) / (Wᵀ(WH)^(β-1) + sparsity)]^γ, for some rows of H."""
    xp, Wt = namespace(V), transpose(W[..., rows])
    if divergence == "euclidean":
        rise, fall = Wt @ V, (Wt @ W) @ H
    else:
        model = _product_like(V, W, H)
        model += _FLOOR
        if divergence == "kl":
            rise, fall = Wt @ (V / model), xp.sum(Wt, axis=-1, keepdims=True)
        else:
            inverse = 1 / model
            rise, fall = Wt @ (at_least(V, _FLOOR) * inverse * inverse), Wt @ inverse
    step = rise / (fall + (sparsity + TINY))
    return at_least(H[..., rows, :] * (xp.sqrt(step) if divergence == "itakura-saito" else step), _FLOOR**1.5)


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
