"""NMF for users: check, scale, and update until done."""

from collections.abc import Iterator

from bgmsep.backend.arrays import Array, namespace
from bgmsep.dsp.factorisation import least_squares, multiplicative
from bgmsep.dsp.factorisation.factors import Divergence, Factors, beta_divergence, normalise, start
from bgmsep.errors import InputError

_CHECK_EVERY = 10  # reading the loss waits for the GPU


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
    steps = updates(V, factors, held, divergence, float(sparsity))
    for done in range(1, iterations + 1):
        factors = next(steps)
        if tolerance and done % _CHECK_EVERY == 0:
            previous, loss = loss, beta_divergence(V, factors.model(), divergence)
            if previous is not None and bool(xp.all(xp.abs(previous - loss) <= tolerance * previous)):
                break
    W, H = normalise(*factors, held)
    return Factors(W, H * scale)


def updates(V: Array, factors: Factors, fixed: int, divergence: Divergence, sparsity: float = 0.0) -> Iterator[Factors]:
    """Endless steps of the quickest solver for this divergence. The first `fixed` templates stay."""
    if divergence == "euclidean":
        return least_squares.updates(V, factors, fixed, sparsity)
    return multiplicative.updates(V, factors, fixed, divergence, sparsity, multiplicative.FAST[divergence])
