"""How close an estimate is to the truth, in decibels. Channels are scored together."""

import math

from bgmsep.backend.arrays import Array, namespace
from bgmsep.backend.devices import CPU
from bgmsep.errors import InputError


def sdr(estimate: Array, truth: Array) -> float:
    """Signal-to-distortion ratio of two arrays of one shape: 10 log₁₀(‖truth‖² / ‖estimate − truth‖²).

    >>> round(bgmsep.sdr(np.array([1.1, -1.1]), np.array([1.0, -1.0])), 1)  # a change of gain counts as error
    20.0
    """
    estimate, truth = _checked(estimate, truth)
    return _ratio_db(truth, estimate - truth)


def si_sdr(estimate: Array, truth: Array) -> float:
    """Scale-invariant `sdr` (Le Roux et al., 2019): `truth` is first scaled by ⟨estimate, truth⟩ / ‖truth‖².

    >>> round(bgmsep.si_sdr(np.array([5.0, 0.5]), np.array([1.0, 0.0])), 1)
    20.0
    """
    estimate, truth = _checked(estimate, truth)
    target = truth * (_dot(estimate, truth) / _dot(truth, truth))
    return _ratio_db(target, estimate - target)


def _checked(estimate: Array, truth: Array) -> tuple[Array, Array]:
    places = {(type(array), str(getattr(array, "device", None))) for array in (estimate, truth)}
    if len(places) > 1 or not hasattr(truth, "shape"):
        estimate, truth = CPU.admit(estimate), CPU.admit(truth)
    xp = namespace(truth)
    if estimate.shape != truth.shape:
        raise InputError(f"the estimate is shaped {estimate.shape} and the truth {truth.shape}; they must be equal")
    if not bool(xp.any(truth != 0)):
        raise InputError("the truth is silent, so there is nothing to score against; give the clean recording")
    return xp.astype(estimate, xp.float64), xp.astype(truth, xp.float64)


def _dot(a: Array, b: Array) -> float:
    return float(namespace(a).sum(a * b))


def _ratio_db(signal: Array, error: Array) -> float:
    wanted, unwanted = _dot(signal, signal), _dot(error, error)
    if wanted == 0 or unwanted == 0:
        return math.inf if wanted else -math.inf
    return 10 * math.log10(wanted / unwanted)
