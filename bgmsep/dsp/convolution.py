"""Fast convolution."""

from bgmsep.backend.arrays import Array, namespace, pad


def convolve(signal: Array, taps: Array, *, advance: int = 0) -> Array:
    """Filter (..., samples) by (..., taps), by overlap-save. Tap number `advance` is the one without delay."""
    xp, samples, length = namespace(signal), signal.shape[-1], taps.shape[-1]
    size = 1 << (4 * length).bit_length()
    step = size - length
    count = max(-(-samples // step), 1)
    padded = pad(signal, length - advance, count * step + advance - samples)
    blocks = xp.stack([padded[..., i * step : i * step + size] for i in range(count)], axis=-2)
    spectra = xp.fft.rfft(blocks, norm="ortho") * xp.fft.rfft(taps, n=size)[..., None, :]
    filtered = xp.fft.irfft(spectra, n=size, norm="ortho")[..., length:]
    return xp.reshape(filtered, (*filtered.shape[:-2], count * step))[..., :samples]
