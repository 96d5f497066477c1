"""The two factors: where they start, and how well they fit."""

from typing import Literal, NamedTuple

import numpy as np

from bgmsep.backend.arrays import TINY, Array, arange_like, as_float, at_least, namespace, transpose
from bgmsep.backend.transfers import constant
from bgmsep.dsp.lengths import UNPADDED, Lengths

Divergence = Literal["euclidean", "kl", "itakura-saito"]

FLOOR = 1e-9  # of the mean of V


class Factors(NamedTuple):
    templates: Array  # (..., bins, components)
    activations: Array  # (..., components, frames)

    def model(self, components: slice = slice(None)) -> Array:
        """The spectrogram (..., bins, frames) that these components explain."""
        return self.templates[..., components] @ self.activations[..., components, :]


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
    H = transpose(_jitter(V, size, W.shape[-1], seed, 1))
    level = xp.sum(V, axis=-2, keepdims=True) / (xp.sum(W, axis=(-2, -1), keepdims=True) + TINY)
    return Factors(W, H * level + FLOOR)


@constant
def _jitter(frames: int, components: int, *seed: int) -> np.ndarray:
    """Drawn frame by frame, so that padding changes nothing before it."""
    return np.random.default_rng(seed).uniform(0.5, 1.5, (frames, components)).astype(np.float32)


def normalise(W: Array, H: Array, fixed: int) -> Factors:
    xp = namespace(W)
    is_free = arange_like(W.shape[-1], W) >= fixed
    totals = xp.sum(W, axis=-2, keepdims=True)
    totals = xp.where(is_free, totals, xp.ones_like(totals))
    return Factors(W / totals, H * transpose(totals))


def beta_divergence(spectrogram: Array, model: Array, divergence: Divergence = "kl") -> Array:
    """The loss of each (bins, frames) model."""
    xp = namespace(spectrogram)
    if divergence == "euclidean":
        return 0.5 * xp.sum((spectrogram - model) ** 2, axis=(-2, -1))
    ratio = at_least(spectrogram, FLOOR) / (model + FLOOR)
    cells = spectrogram * (xp.log(ratio) - 1) + model if divergence == "kl" else ratio - xp.log(ratio) - 1
    return xp.sum(cells, axis=(-2, -1))
