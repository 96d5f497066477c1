"""The network's input planes: each cell's level, its phase cues, its place in stereo, and its fit to an example."""

from bgmsep.backend.arrays import (
    TINY,
    Array,
    at_least,
    clip,
    fused,
    namespace,
    pad,
    power,
    sum_channels,
    zeros,
)
from bgmsep.dsp import bands
from bgmsep.dsp.factorisation import Factors, refine, start
from bgmsep.dsp.lengths import UNPADDED, Lengths

MONO_PLANES, STEREO_PLANES, EXAMPLE_PLANES = 6, 2, 3
PLANES = MONO_PLANES + STEREO_PLANES + EXAMPLE_PLANES

_FLOOR = 1e-6  # of the mean band power
_TONE_BINS = 384  # partials above 4 kHz drift too fast for their phase to tell anything
_ONSET_BINS = 640
_NARROWEST = 3e-4  # a direction with less of a cell's power than this counts as empty
_FREE_TEMPLATES, _FIXED_UPDATES, _JOINT_UPDATES = 16, 4, 12


def input_planes(
    spectrum: Array,
    cell_power: Array,
    band_power: Array,
    frames: Lengths = UNPADDED,
    *,
    templates: Array | None = None,
    count: int = PLANES,
    recentre: bool = False,
) -> Array:
    """The first `count` planes, as (clips, frames, BANDS, count). None of them changes with gain.

    Args:
        spectrum: (clips, channels, bins, frames).
        cell_power: (clips, bins, frames), summed over channels.
        band_power: The same, pooled into (clips, BANDS, frames).
        frames: Each clip's valid frames, in a padded batch.
        templates: (clips, BANDS, n) spectra of a sound to keep. Without them, the example planes are zero.
        count: How many planes the network takes.
        recentre: Take the clip's own balance as the stereo centre. Training never pans a whole mixture, and the
            network would miss the music in a recording with one dead or inverted channel.
    """
    xp = namespace(spectrum)
    mean_power = frames.overall_mean(band_power) + TINY
    floored = band_power + _FLOOR * mean_power
    level = 0.25 * xp.log(floored / mean_power)
    planes = [level + 1, 2 * (level - frames.mean(level)), *_phase_planes(spectrum, cell_power, floored)]
    empty = zeros(level.mT.shape, level).mT
    if count > len(planes):
        is_stereo = spectrum.shape[1] == 2
        planes += _stereo_planes(spectrum, band_power, floored, recentre) if is_stereo else [empty] * STEREO_PLANES
    if count > len(planes):
        planes += [empty] * EXAMPLE_PLANES if templates is None else _example_planes(band_power, templates, frames)
    return xp.stack([plane.mT for plane in planes], axis=-1)


def _phase_planes(spectrum: Array, cell_power: Array, floored: Array) -> list[Array]:
    """Two cues to steady tones, and the group delay as a complex number, which says where in the frame the energy lies.

    They use only products within a channel, so channels in opposite phase do not cancel.
    """
    xp = namespace(spectrum)
    tone_bins, onset_bins = (min(bins, spectrum.shape[-2]) for bins in (_TONE_BINS, _ONSET_BINS + 1))
    steady, recurring = _tone_cues(spectrum[..., :tone_bins, :])
    timing = sum_channels(_phase_step(spectrum[..., : onset_bins - 1, :], spectrum[..., 1:onset_bins, :]))
    tone_power = cell_power[..., :tone_bins, :]
    cues = (steady * tone_power, recurring * tone_power, xp.real(timing), xp.imag(timing))
    return [clip(bands.pool(cue) / floored, -2.0, 2.0) for cue in cues]


def _tone_cues(spectrum: Array) -> tuple[Array, Array]:
    """Per cell, in -1..1: its instantaneous frequency holds over three frames; it recurs in the clip."""
    xp = namespace(spectrum)
    advance = sum_channels(_phase_step(spectrum[..., :-1], spectrum[..., 1:]))
    advance = pad(advance.mT, 1, 1, axis=-2).mT
    size = xp.abs(advance) + TINY
    turn = advance * (1 / size)
    usual = xp.sum(turn * xp.sqrt(size), axis=-1, keepdims=True)
    agreement = xp.real(_phase_step(usual / (xp.abs(usual) + TINY), turn))
    return xp.real(_phase_step(turn[..., :-1], turn[..., 1:])), 0.5 * (agreement[..., 1:] + agreement[..., :-1])


@fused
def _phase_step(start: Array, end: Array) -> Array:
    return end * namespace(start).conj(start)


def _stereo_planes(spectrum: Array, band_power: Array, floored: Array, recentre: bool) -> list[Array]:
    """The log share of each cell's power that lies off the centre, and off its band's dominant direction.

    A cell's 2×2 covariance is set by its power P and its Stokes vector s = (|L|² − |R|², 2 Re LR*, 2 Im LR*) / P.
    Its power orthogonal to a unit direction u is P (1 − s·u) / 2. The centre is u = (0, 1, 0), and the
    dominant direction is that of the sum of P s over the clip. Both planes are 0 for two equal channels.
    """
    xp = namespace(spectrum)
    left, right = spectrum[:, 0, ...], spectrum[:, 1, ...]
    cross = 2 * bands.pool(_phase_step(right, left))
    stokes = [2 * bands.pool(power(left)) - band_power, xp.real(cross), xp.imag(cross)]
    centre = _along_their_sum(stokes[:2], floored, (-2, -1)) if recentre else stokes[1]
    return [_log_share(band_power, along, floored) for along in (centre, _along_their_sum(stokes, floored, (-1,)))]


def _along_their_sum(stokes: list[Array], floored: Array, axes: tuple[int, ...]) -> Array:
    xp = namespace(floored)
    scale = xp.max(floored, axis=axes, keepdims=True)  # keeps the squares below within float32
    totals = [xp.sum(part, axis=axes, keepdims=True) / scale for part in stokes]
    length = xp.sqrt(sum(total * total for total in totals)) + TINY
    return sum(part * (total / length) for part, total in zip(stokes, totals, strict=True))


@fused
def _log_share(band_power: Array, along: Array, floored: Array) -> Array:
    return 0.25 * namespace(along).log1p(at_least(band_power - along, 0.0) / (2 * _NARROWEST * floored))


def _example_planes(band_power: Array, templates: Array, frames: Lengths) -> list[Array]:
    """KL-NMF of the band magnitudes V with the example's templates W held fixed.

    Gives log(V / WH) for those templates alone; then, with free templates beside them, their share of the model
    and the rest.
    """
    xp, held = namespace(band_power), templates.shape[-1]
    V = xp.sqrt(band_power)
    V = V / (frames.overall_mean(V) + TINY)
    both = start(V, _FREE_TEMPLATES, fixed=templates, frames=frames)
    alone = refine(V, Factors(both.templates[..., :held], both.activations[..., :held, :]), _FIXED_UPDATES, fixed=held)
    both = refine(V, both, _JOINT_UPDATES, fixed=held)
    share = both.model(slice(held)) / (both.model() + 1e-6)
    return [clip(0.7 * xp.log((V + 1e-3) / (alone.model() + 1e-3)), -3.0, 3.0), 2 * share, 2 - 2 * share]
