"""A block frequency-domain adaptive filter (constrained overlap-save), on NumPy or CuPy."""

from bgmsep.backend.arrays import Array, arange_like, as_float, fused, namespace, pad, zeros
from bgmsep.dsp.convolution import convolve
from bgmsep.dsp.fourier import irfft
from bgmsep.errors import InputError


class BlockLms:
    """Normalised LMS that adapts once every `taps` samples: W ← W + step · X*E / P, in each frequency bin.

    Signals are (..., samples); leading axes are independent filters. The output does not depend on how the signal is
    divided into calls. `step` lies between 0 and 1, and `memory` is the forgetting factor of the input's power P.

    >>> adaptive, noise = bgmsep.BlockLms(16), np.random.default_rng(0).standard_normal(8000)
    >>> output, error = adaptive.process(noise, 0.5 * noise)
    >>> np.allclose(adaptive.apply(noise), 0.5 * noise, atol=1e-3)
    True
    """

    def __init__(self, taps: int, *, step: float = 0.5, memory: float = 0.9) -> None:
        if taps < 1 or not 0 < step <= 1 or not 0 <= memory < 1:
            raise InputError("BlockLms needs taps >= 1, 0 < step <= 1 and 0 <= memory < 1")
        self.taps, self.memory = taps, float(memory)
        self.step: Array = float(step)  # may be changed at any time, also to one for each filter: (..., 1)
        self.reset()

    def reset(self) -> None:
        self.weights: Array = None  # (..., taps) once a signal has been seen; the first multiplies the newest sample
        self._power: Array = None
        self._reference: Array = None  # the last whole block, then what has come of the next
        self._desired: Array = None

    def process(self, reference: Array, desired: Array) -> tuple[Array, Array]:
        """Filter `reference` towards `desired`. Returns the filter's output, and `desired` less that."""
        xp, taps = namespace(reference), self.taps
        if reference.shape != desired.shape or not reference.ndim:
            raise InputError(f"the signals are shaped {reference.shape} and {desired.shape}; they must be equal")
        reference, desired = as_float(reference), as_float(desired)
        if self.weights is None:
            self.weights, self._reference, self._desired, self._power = (
                zeros((*reference.shape[:-1], size), reference) for size in (taps, taps, 0, taps + 1)
            )
            self._lag_window = xp.abs(arange_like(2 * taps, reference) - taps) / taps
        returned = self._desired.shape[-1]
        x, d = xp.concat([self._reference, reference], axis=-1), xp.concat([self._desired, desired], axis=-1)
        outputs, whole = [d[..., :0]], d.shape[-1] // taps * taps
        for start in range(0, d.shape[-1], taps):
            spectrum = xp.fft.rfft(x[..., start : min(start + 2 * taps, x.shape[-1])], n=2 * taps)
            outputs.append(irfft(spectrum * xp.fft.rfft(self.weights, n=2 * taps), 2 * taps)[..., taps:])
            if start < whole:
                self._adapt(spectrum, d[..., start : start + taps] - outputs[-1])
        self._reference, self._desired = x[..., whole:], d[..., whole:]
        output = xp.concat(outputs, axis=-1)[..., returned : d.shape[-1]]
        return output, desired - output

    def apply(self, signal: Array) -> Array:
        """Filter a signal with the present weights, without adapting."""
        if self.weights is None:
            raise InputError("the filter has not been trained; call process() first")
        return convolve(signal, self.weights)

    def _adapt(self, spectrum: Array, error: Array) -> None:
        xp, size = namespace(error), 2 * self.taps
        # Zero-padding the error smears it across bins; a triangular lag window smears the power to match.
        now = xp.abs(xp.fft.rfft(irfft(spectrum * xp.conj(spectrum), size) * self._lag_window))
        self._power = _smooth_power(self._power, now, self.memory, self.step)
        floor = 1e-6 * xp.mean(self._power, axis=-1, keepdims=True) + 1e-20
        gradient = irfft(xp.conj(spectrum) * xp.fft.rfft(pad(error, self.taps, 0)) / (self._power + floor), size)
        self.weights = self.weights + self.step * gradient[..., : self.taps]


@fused
def _smooth_power(past: Array, now: Array, memory: float, step: Array) -> Array:
    """An exponential average, kept above step · now so that a sudden loud block cannot overshoot."""
    return namespace(now).maximum(now + memory * (past - now), step * now)
