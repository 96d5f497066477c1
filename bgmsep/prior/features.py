"""What the prior sees of a spectrogram: level, and how tone-like and how steady each cell is."""

from bgmsep.dsp import bands
from bgmsep.dsp.arrays import TINY, Array, clip, fused, namespace, pad, sum_channels, transpose
from bgmsep.dsp.extent import FULL, Extent

PLANES = 6
_FLOOR = 1e-6  # of the mean band power
_TONE_BINS = 384  # partials above 4 kHz drift too fast for their phase to tell anything
_ONSET_BINS = 640


def describe(spectrum: Array, cell_power: Array, band_power: Array, frames: Extent = FULL) -> Array:
    """Input planes (clips, frames, BANDS, PLANES).

    `spectrum` is (clips, channels, bins, frames); its power is summed over channels, then pooled.
    The planes do not change with gain, and use only products within a channel, so channels in
    opposite phase do not cancel.
    """
    xp = namespace(spectrum)
    mean_power = frames.overall_mean(band_power) + TINY
    floored = band_power + _FLOOR * mean_power
    level = 0.25 * xp.log(floored / mean_power)
    contrast = level - frames.mean(level)
    tone_bins, onset_bins = (min(bins, spectrum.shape[-2]) for bins in (_TONE_BINS, _ONSET_BINS + 1))
    steady, recurring = _tone_cues(spectrum[..., :tone_bins, :])
    # The phase step from bin to bin says where in the frame the energy lies.
    timing = sum_channels(_turn(spectrum[..., : onset_bins - 1, :], spectrum[..., 1:onset_bins, :]))
    tone_power = cell_power[..., :tone_bins, :]
    cues = (steady * tone_power, recurring * tone_power, xp.real(timing), xp.imag(timing))
    planes = [level + 1, 2 * contrast, *(clip(bands.pool(cue) / floored, -2.0, 2.0) for cue in cues)]
    return xp.stack([transpose(plane) for plane in planes], axis=-1)


def _tone_cues(spectrum: Array) -> tuple[Array, Array]:
    """Per cell, in -1..1: its exact frequency holds over three frames; it recurs in the clip."""
    xp = namespace(spectrum)
    advance = sum_channels(_turn(spectrum[..., :-1], spectrum[..., 1:]))
    advance = transpose(pad(transpose(advance), 1, 1, axis=-2))
    size = xp.abs(advance) + TINY
    turn = advance * (1 / size)
    usual = xp.sum(turn * xp.sqrt(size), axis=-1, keepdims=True)
    agreement = xp.real(_turn(usual / (xp.abs(usual) + TINY), turn))
    return xp.real(_turn(turn[..., :-1], turn[..., 1:])), 0.5 * (agreement[..., 1:] + agreement[..., :-1])


@fused
def _turn(start: Array, end: Array) -> Array:
    """Its phase is the step from one to the other."""
    return end * namespace(start).conj(start)
