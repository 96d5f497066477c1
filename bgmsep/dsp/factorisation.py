"""Non-negative matrix factorisation, V (..., bins, frames) ≈ WH, for a batch on any device."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from bgmsep.backend.arrays import TINY, Array, arange_like, as_float, at_least, clip, for_products, fused, namespace
from bgmsep.backend.transfers import constant, like, to_numpy
from bgmsep.dsp.lengths import UNPADDED, Lengths
from bgmsep.errors import InputError

Divergence = Literal["euclidean", "kl", "itakura-saito"]

FLOOR = 1e-9  # of the mean of V
_LEAST = FLOOR**1.5  # keeps entries from sinking into slow subnormal numbers
_FASTEST = 4.0  # the most that momentum may multiply or divide an entry by at once
_SWEEPS = 2  # over the components, for each costly product with V
_MOST_MOMENTUM = 0.9
_CHECK_EVERY = 10  # reading the loss waits for the GPU


class _StepSize(NamedTuple):
    exponent: float  # γ; with a momentum of 0.85, over 1.37 would diverge
    momentum: float = 0.0


_PLAIN = {"kl": _StepSize(1.0), "itakura-saito": _StepSize(0.5)}
_FAST = {"kl": _StepSize(1.25, 0.85), "itakura-saito": _StepSize(0.8, 0.8)}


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
    """Factorise a spectrogram into templates and activations, in float32, on the device that holds it.

    Args:
        spectrogram: Non-negative (..., bins, frames). Leading axes are a batch.
        components: How many templates to fit. Each sums to 1.
        fixed: Templates (..., bins, n) to hold unchanged, on any device. They come first in the result.
        divergence: "euclidean", "kl" or "itakura-saito".
        sparsity: The weight of an L1 penalty on the activations, for a spectrogram scaled to a mean of 1.
        iterations: The most updates to make.
        tolerance: Stop once ten updates change every clip's loss by less than this share.
        seed: Of the random start.

    >>> templates, activations = bgmsep.nmf(np.random.default_rng(0).random((64, 100)), 8, iterations=20)
    >>> templates.shape, activations.shape
    ((64, 8), (8, 100))
    """
    xp = namespace(spectrogram)
    if spectrogram.ndim < 2 or 0 in spectrogram.shape or xp.isdtype(spectrogram.dtype, "complex floating"):
        raise InputError("NMF needs real values shaped (..., bins, frames); pass abs(spectrum)")
    if fixed is not None and str(fixed.device) != str(spectrogram.device):
        fixed = like(to_numpy(fixed), spectrogram)
    given = [values for values in (spectrogram, fixed) if values is not None and values.size]
    if not all(bool((xp.min(values) >= 0) & xp.isfinite(xp.max(values))) for values in given):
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
    steps = updates(V, factors, held, divergence, float(sparsity))
    for done in range(1, iterations + 1):
        factors = next(steps)
        if tolerance and done % _CHECK_EVERY == 0:
            previous, loss = loss, beta_divergence(V, factors.model(), divergence)
            if previous is not None and bool(xp.all(xp.abs(previous - loss) <= tolerance * previous)):
                break
    W, H = _normalise(*factors, held)
    return Factors(W, H * scale)


def updates(V: Array, factors: Factors, fixed: int, divergence: Divergence, sparsity: float = 0.0) -> Iterator[Factors]:
    """Endless steps of the quickest solver for this divergence. The first `fixed` templates stay."""
    if divergence == "euclidean":
        return _hals_updates(V, factors, fixed, sparsity)
    return _multiplicative_updates(V, factors, fixed, divergence, sparsity, _FAST[divergence])


def start(
    V: Array, components: int, *, fixed: Array | None = None, frames: Lengths = UNPADDED, seed: int = 0
) -> Factors:
    """A seeded starting point, the same on every device: free templates are blurred frames of V."""
    xp, (*batch, bins, size) = namespace(V), V.shape
    stretch = xp.floor(arange_like(size, V)[:, None] * components / frames.count(V)) == arange_like(components, V)
    W = V @ ((as_float(stretch) + 0.02) * _jitter(V, size, components, seed, 0)) + FLOOR
    W = W / xp.sum(W, axis=-2, keepdims=True)
    if fixed is not None:
        W = xp.concat([xp.broadcast_to(xp.astype(fixed, xp.float32), (*batch, bins, fixed.shape[-1])), W], axis=-1)
    H = _jitter(V, size, W.shape[-1], seed, 1).mT
    level = xp.sum(V, axis=-2, keepdims=True) / (xp.sum(W, axis=(-2, -1), keepdims=True) + TINY)
    return Factors(W, H * level + FLOOR)


@constant
def _jitter(frames: int, components: int, *seed: int) -> np.ndarray:
    """Drawn frame by frame, so that padding changes nothing before it."""
    return np.random.default_rng(seed).uniform(0.5, 1.5, (frames, components)).astype(np.float32)


def _normalise(W: Array, H: Array, fixed: int) -> Factors:
    xp = namespace(W)
    is_free = arange_like(W.shape[-1], W) >= fixed
    totals = xp.sum(W, axis=-2, keepdims=True)
    totals = xp.where(is_free, totals, xp.ones_like(totals))
    return Factors(W / totals, H * totals.mT)


def beta_divergence(spectrogram: Array, model: Array, divergence: Divergence = "kl") -> Array:
    """The loss of each (bins, frames) model."""
    xp = namespace(spectrogram)
    if divergence == "euclidean":
        return 0.5 * xp.sum((spectrogram - model) ** 2, axis=(-2, -1))
    ratio = at_least(spectrogram, FLOOR) / (model + FLOOR)
    cells = spectrogram * (xp.log(ratio) - 1) + model if divergence == "kl" else ratio - xp.log(ratio) - 1
    return xp.sum(cells, axis=(-2, -1))


def refine(V: Array, factors: Factors, iterations: int, *, fixed: int = 0, divergence: Divergence = "kl") -> Factors:
    """Plain updates, under which the loss never rises. V should have a mean near 1."""
    steps = _multiplicative_updates(V, factors, fixed, divergence, 0.0, _PLAIN[divergence])
    for _ in range(iterations):
        factors = next(steps)
    return factors


def _multiplicative_updates(
    V: Array, factors: Factors, fixed: int, divergence: Divergence, sparsity: float, step: _StepSize
) -> Iterator[Factors]:
    """H ← H · (Wᵀ(V · (WH)^(β−2)) / Wᵀ(WH)^(β−1))^γ (Févotte and Idier, 2011), with Nesterov's momentum on log H."""

    def update(V: Array, W: Array, H: Array, held: int, last: Array | None, penalty: float) -> tuple[Array, Array]:
        """H with all but its first `held` rows updated, and the factor by which they changed."""

        def changed_by(factor: Array) -> Array:
            free = _scaled(H[..., held:, :], factor)
            return namespace(H).concat([H[..., :held, :], free], axis=-2) if held else free

        if last is None or not step.momentum:
            change = _change(*_gradient_parts(V, W, H, held, divergence), penalty, step.exponent)
        else:  # take the gradient at the extrapolated point
            ahead = last**step.momentum
            change = ahead * _change(
                *_gradient_parts(V, W, changed_by(ahead), held, divergence), penalty, step.exponent
            )
        change = clip(change, 1 / _FASTEST, _FASTEST) if step.momentum else change
        return changed_by(change), change

    (W, H), last_H, last_W = factors, None, None
    V, Vt = for_products(V), for_products(V.mT) if fixed < W.shape[-1] else None
    while True:
        H, last_H = update(V, W, H, 0, last_H, sparsity)
        if Vt is not None:
            # Vᵀ ≈ HᵀWᵀ, so the same rule serves the templates.
            Wt, last_W = update(Vt, H.mT, W.mT, fixed, last_W, 0.0)
            W = Wt.mT
            if sparsity:  # or W would grow to evade the penalty on H
                W, H = _normalise(W, H, fixed)
        yield Factors(W, H)


def _gradient_parts(V: Array, W: Array, H: Array, held: int, divergence: Divergence) -> tuple[Array, Array]:
    """The update's numerator and denominator for H's free rows. β is 1 for KL, and 0 for Itakura-Saito."""
    Wt = W[..., held:].mT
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
def _change(numerator: Array, denominator: Array, sparsity: float, exponent: float) -> Array:
    return (numerator / (denominator + TINY + sparsity)) ** exponent


@fused
def _scaled(values: Array, factor: Array) -> Array:
    return at_least(values * factor, _LEAST)


def _product_like(V: Array, W: Array, H: Array) -> Array:
    """WH, laid out in memory as V is, so that element-wise work on the two runs at full speed."""
    strides = getattr(V, "strides", (1, 0))
    return W @ H if strides[-2] >= strides[-1] else (H.mT @ W.mT).mT


def _hals_updates(V: Array, factors: Factors, fixed: int, sparsity: float) -> Iterator[Factors]:
    """Hierarchical alternating least squares, with momentum that restarts if the loss rises (Ang and Gillis, 2019)."""
    xp, Wt, H = namespace(V), factors.templates.mT, factors.activations
    V, Vt, Wt_ahead, H_ahead = for_products(V), for_products(V.mT), Wt, H
    loss = streak = xp.zeros_like(V[..., :1, :1])  # ‖V − WH‖² − ‖V‖²; the steps since it last rose
    while True:
        new_H = _sweep(Wt_ahead @ V - sparsity, Wt_ahead @ Wt_ahead.mT, H_ahead, 0)
        target, gram = new_H @ Vt, new_H @ new_H.mT
        new_Wt = _sweep(target, gram, Wt_ahead, fixed)
        last, loss = loss, xp.sum(new_Wt * (gram @ new_Wt - 2 * target), axis=(-2, -1), keepdims=True)
        streak = (streak + 1) * as_float(loss < last)
        if sparsity:  # or W would grow to evade the penalty on H; rescaling also restarts the momentum
            W, new_H = _normalise(new_Wt.mT, new_H, fixed)
            new_Wt, streak = W.mT, 0 * streak
        momentum = clip(streak / (streak + 3), 0.0, _MOST_MOMENTUM)
        Wt_ahead, H_ahead = _extrapolate(Wt, new_Wt, momentum), _extrapolate(H, new_H, momentum)
        Wt, H = new_Wt, new_H
        yield Factors(Wt.mT, H)


def _sweep(target: Array, gram: Array, rows: Array, held: int) -> Array:
    """Bring `gram @ rows` nearer to `target`, by setting each row after the first `held` to its best value."""
    xp, size = namespace(rows), rows.shape[-2]
    identity = xp.eye(size, dtype=rows.dtype, device=rows.device)
    scale = 1 / (xp.sum(gram * identity, axis=-1, keepdims=True) + TINY)
    target, others, rows = target * scale, gram * scale * (1 - identity), 1 * rows
    for row in [slice(k, k + 1) for k in range(held, size)] * _SWEEPS:
        rows[..., row, :] = _remainder(target[..., row, :], others[..., row, :] @ rows)
    return rows


@fused
def _remainder(target: Array, explained: Array) -> Array:
    return at_least(target - explained, FLOOR)


@fused
def _extrapolate(old: Array, new: Array, momentum: Array) -> Array:
    return at_least(new + momentum * (new - old), 0.0)
