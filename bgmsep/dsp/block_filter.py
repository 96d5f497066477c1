"""A block frequency-domain adaptive filter (constrained overlap-save), on NumPy or CuPy."""

from bgmsep.backend.arrays import Array, arange_like, as_float, fused, namespace, pad, zeros
from bgmsep.dsp.convolution import convolve
from bgmsep.errors import InputError


class BlockLms:
    """Normalised LMS that adapts once every `taps` samples, with a step of its own for each frequency.

    Signals are (..., samples); leading axes are independent filters. Calls may be of any length:
    the output does not depend on how the signal is divided. `step` lies between 0 and 1, and
    `memory` is how much of each frequency's past power its step remembers.
    """

    def __init__(self, taps: int, *, step: float = 0.5, memory: float = 0.9) -> None:
        if taps < 1 or not 0 < step <= 1 or not 0 <= memory < 1:
            raise InputError(
                "BlockLms needs at least one tap, a step above 0 and up to 1, and a memory from 0 to below 1"
            )
        self.taps, self.memory = taps, float(memory)
        self.step: Array = float(step)  # may be changed at any time, also to one for each filter: (..., 1)
        self.reset()

    def reset(self) -> None:
        self.weights: Array = None  # (..., taps) once a signal has been seen; the first meets the newest sample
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
        answered = self._desired.shape[-1]
        x, d = xp.concat([self._reference, reference], axis=-1), xp.concat([self._desired, desired], axis=-1)
        outputs, whole = [d[..., :0]], d.shape[-1] // taps * taps
        for start in range(0, d.shape[-1], taps):
            spectrum = xp.fft.rfft(x[..., start : min(start + 2 * taps, x.shape[-1])], n=2 * taps)
            outputs.append(xp.fft.irfft(spectrum * xp.fft.rfft(self.weights, n=2 * taps))[..., taps:])
            if start < whole:
                self._adapt(spectrum, d[..., start : start + taps] - outputs[-1])
        self._reference, self._desired = x[..., whole:], d[..., whole:]
        output = xp.concat(outputs, axis=-1)[..., answered : d.shape[-1]]
        return output, desired - output

    def apply(self, signal: Array) -> Array:
        """Filter a signal with the present weights, without adapting."""
        if self.weights is None:
            raise InputError("the filter has not been trained; call process() first")
        return convolve(signal, self.weights)

    def _adapt(self, spectrum: Array, error: Array) -> None:
        xp = namespace(error)
        # The error is seen through half a block, which spreads it over bins; spread the power alike.
        now = xp.abs(xp.fft.rfft(xp.fft.irfft(spectrum * xp.conj(spectrum)) * self._lag_window))
        self._power = _remember(self._power, now, self.memory, self.step)
        floor = 1e-6 * xp.mean(self._power, axis=-1, keepdims=True) + 1e-20
        gradient = xp.fft.irfft(xp.conj(spectrum) * xp.fft.rfft(pad(error, self.taps, 0)) / (self._power + floor))
        self.weights = self.weights + self.step * gradient[..., : self.taps]


@fused
def _remember(past: Array, now: Array, memory: float, step: Array) -> Array:
    """Never below the present power, so that a sudden loud block cannot overshoot."""
    return namespace(now).maximum(now + memory * (past - now), step * now)
