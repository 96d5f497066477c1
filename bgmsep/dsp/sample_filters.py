"""Time-domain LMS and NLMS, compiled by Numba."""

from collections.abc import Callable
from functools import cache

import numpy as np

from bgmsep.errors import InputError
from bgmsep.support.extras import require_extra


def _adapt(x: np.ndarray, d: np.ndarray, w: np.ndarray, step: float, guard: float, normalised: bool) -> np.ndarray:
    """The plain recursion. `x` starts with `len(w) - 1` past samples, and `w` is oldest first."""
    y = np.empty(len(d))
    for n in range(len(d)):
        window = x[n : n + len(w)]
        output = energy = 0.0
        for k in range(len(w)):
            output += w[k] * window[k]
            energy += window[k] * window[k]
        y[n] = output
        change = step * (d[n] - output) / (guard + energy if normalised else 1.0)
        for k in range(len(w)):
            w[k] += change * window[k]
    return y


@cache
def _compiled() -> Callable[..., np.ndarray]:
    import numba

    return numba.njit(nogil=True, fastmath={"reassoc", "contract"})(_adapt)


class Lms:
    """Least mean squares with `taps` weights: w ← w + step · error · x, after every sample. Needs the `filters` extra.

    >>> adaptive, noise = bgmsep.Lms(2, step=0.01), np.random.default_rng(0).standard_normal(4000)
    >>> output, error = adaptive.process(noise, np.convolve(noise, [0.5, 0.2])[:4000])  # further calls continue it
    >>> adaptive.weights.round(3)
    array([0.5, 0.2])
    """

    _normalised = False
    _guard = 0.0

    def __init__(self, taps: int, *, step: float = 0.01) -> None:
        require_extra("filters", f"bgmsep.{type(self).__name__}", "numba")
        if taps < 1 or not step > 0:
            raise InputError("an adaptive filter needs at least one tap, and a step above 0")
        self.taps, self.step = taps, step
        self.reset()

    def reset(self) -> None:
        self._weights, self._past = np.zeros(self.taps), np.zeros(self.taps - 1)

    @property
    def weights(self) -> np.ndarray:
        """The impulse response: the first weight multiplies the newest sample."""
        return self._weights[::-1].copy()

    def process(self, reference: np.ndarray, desired: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Filter (samples,) `reference` towards `desired`. Returns the output, and `desired` less that, in float64."""
        reference, desired = (np.ascontiguousarray(signal, np.float64) for signal in (reference, desired))
        if reference.ndim != 1 or reference.shape != desired.shape:
            raise InputError(f"the signals are shaped {reference.shape} and {desired.shape}; both must be (samples,)")
        x, weights = np.concatenate([self._past, reference]), self._weights.copy()
        output = _compiled()(x, desired, weights, float(self.step), self._guard, self._normalised)
        if not np.isfinite(weights).all():
            raise InputError(f"the filter diverged; check the signals for NaN, and lower the step from {self.step}")
        self._weights, self._past = weights, x[len(reference) :].copy()
        return output, desired - output


class Nlms(Lms):
    """Normalised `Lms` with `taps` weights: w ← w + step · error · x / (guard + ‖x‖²). Any step below 2 is stable.

    >>> output, error = bgmsep.Nlms(2, step=1.0).process(np.full(50, 100.0), np.full(50, 30.0))
    >>> print(output[-1].round(3))
    30.0
    """

    _normalised = True

    def __init__(self, taps: int, *, step: float = 0.1, guard: float = 1e-3) -> None:
        super().__init__(taps, step=step)
        if step >= 2 or not guard > 0:
            raise InputError("NLMS needs a step below 2 and a guard above 0")
        self._guard = float(guard)
