"""Change the sample rate of a batch by one matrix product, on any device."""

import math
from fractions import Fraction

import numpy as np

from bgmsep.backend.arrays import Array, namespace, pad
from bgmsep.backend.transfers import constant

_ZERO_CROSSINGS = 20  # of the windowed sinc, on each side
_CUTOFF = 0.975  # of the lower Nyquist frequency
_KAISER_BETA = 7.0  # about 70 dB down
_FEWEST_OUTPUTS = 80  # of each row of the product


def resample(audio: Array, step: Fraction) -> Array:
    """(..., samples) read every `step` samples, with no delay. Keep the step's denominator to a few hundred."""
    xp, (*batch, samples) = namespace(audio), audio.shape
    reach = _reach(step)
    periods = math.ceil(max(_FEWEST_OUTPUTS / step.denominator, 2 * reach / step.numerator))
    inputs, outputs = periods * step.numerator, periods * step.denominator
    rows = math.ceil(samples / inputs)
    blocks = xp.reshape(pad(audio, reach, (rows + 1) * inputs - reach - samples), (*batch, rows + 1, inputs))
    taps = _taps(audio, inputs, outputs)
    result = blocks[..., :-1, :] @ taps[:inputs, :]
    result += blocks[..., 1:, : 2 * reach] @ taps[inputs:, :]
    return xp.reshape(result, (*batch, rows * outputs))[..., : math.ceil(samples / step)]


def _reach(step: Fraction) -> int:
    return math.floor(_ZERO_CROSSINGS * max(float(step), 1))


@constant
def _taps(inputs: int, outputs: int) -> np.ndarray:
    step = Fraction(inputs, outputs)
    reach, width = _reach(step), _CUTOFF / max(float(step), 1)
    lags = np.arange(-reach, inputs + reach)[:, None] - np.arange(outputs) * float(step)
    taps, near = np.zeros(lags.shape, np.float32), np.abs(lags) < reach
    window = np.i0(_KAISER_BETA * np.sqrt(1 - (lags[near] / reach) ** 2)) / np.i0(_KAISER_BETA)
    taps[near] = width * np.sinc(width * lags[near]) * window
    return taps
