"""Fast convolution."""

from bgmsep.backend.arrays import Array, namespace, pad
from bgmsep.dsp import fourier


def convolve(signal: Array, taps: Array, *, advance: int = 0) -> Array:
    """Filter (..., samples) by (..., taps), by overlap-save. Tap number `advance` is the one without delay."""
    xp, samples, length = namespace(signal), signal.shape[-1], taps.shape[-1]
    size = 1 << (4 * length).bit_length()
    step = size - length
    count = max(-(-samples // step), 1)
    padded = pad(signal, length - advance, count * step + advance - samples)
    blocks = xp.stack([padded[..., i * step : i * step + size] for i in range(count)], axis=-2)
    scale = size**0.5 * fourier.missing_scale(signal, size) ** 3  # for all three transforms
    response = fourier.forward(pad(taps * scale, 0, size - length))
    filtered = fourier.inverse(fourier.forward(blocks) * response[..., None, :], size)[..., length:]
    return xp.reshape(filtered, (*filtered.shape[:-2], count * step))[..., :samples]
