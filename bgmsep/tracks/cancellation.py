"""Adapt a filter and a gain curve so that an aligned track matches the music in a clip.

The model is  music = gain(t) · (filter * track).  Filter and gain take turns at a least-mean-squares
fit, in which each cell's error is divided by the power left in it: where the event is loud, the
filter stops learning. Every step is an exact minimisation, so there is no step size to diverge.
"""

from typing import NamedTuple

import numpy as np

from bgmsep.dsp import bands
from bgmsep.dsp.arrays import TINY, Array, at_least, like, namespace, pad, power, sum_channels, transpose
from bgmsep.dsp.convolution import convolve
from bgmsep.dsp.smoothing import bridge, interpolate, moving_mean, ramp, widen
from bgmsep.dsp.stft import Stft

_PASSES = 6
_CODEC_NOISE = 3e-4  # no cell is trusted beyond this share of its power
_STIFFNESS = 150.0  # of the gain curve, against the evidence of a frame
_RIGID = 60.0  # times stiffer where the gain is level
_LEVEL = 0.015  # a change from frame to frame that still counts as level
_SIGNIFICANT = 7.0  # standard deviations, over half a second
_WIDTHS = bands.BAND_WIDTHS.astype(np.float32)[:, None]


class Cancelled(NamedTuple):
    music: Array  # (channels, samples)
    playing: Array  # (frames,) bool
    leftover: Array  # (frames,): the mean log power that remains


def cancel(spectrum: Array, track: Array, stft: Stft, allowed: Array) -> Cancelled:
    """Predict the music in `spectrum` (channels, bins, frames) from `track` (inputs, samples), in `allowed` frames."""
    xp = namespace(spectrum)
    reference = stft.forward(track)
    conjugate = xp.conj(reference)
    heard = bands.pool(sum_channels(power(spectrum)))  # (BANDS, frames)
    cross = _band_products(spectrum, conjugate)  # (BANDS, channels, inputs, frames)
    own = _band_products(reference, conjugate)  # (BANDS, inputs, inputs, frames)
    floor = _CODEC_NOISE * heard + 1e-7 * xp.mean(heard) + TINY
    cells = like(_WIDTHS * spectrum.shape[0], heard)
    limit = xp.astype(allowed, xp.float32)
    # Where the clip is far quieter than the track, blame the gain; or those frames would teach a filter of zero.
    clip_energy, track_energy = xp.sum(heard, axis=0), xp.sum(xp.real(own[:, 0, 0, :]), axis=0)
    usual = xp.sum(clip_energy * limit) / (xp.sum(track_energy * limit) + TINY)
    gain = limit * xp.sqrt(clip_energy / (clip_energy + 0.03 * usual * track_energy + TINY))
    left = heard
    for turn in range(_PASSES):
        weight = cells / (_blur(left) + floor)
        response = _fit_response(cross, own, weight, gain)
        shared, predicted = _apply_response(response, cross, own)
        evidence, certainty = xp.sum(weight * shared, axis=0) * limit, xp.sum(weight * predicted, axis=0)
        gain = _fit_gain(evidence, certainty, gain if turn else None)
        left = at_least(heard - gain * (2 * shared - gain * predicted), 0.0)
    significance = moving_mean(evidence, 5) * 11**0.5 / xp.sqrt(moving_mean(certainty, 5) + TINY)
    playing = widen(bridge(significance > _SIGNIFICANT, 24), 3) & allowed  # a loud event hides the track
    gain = gain * xp.astype(playing, xp.float32)
    left = at_least(heard - gain * (2 * shared - gain * predicted), 0.0)
    music = _filter(track, response, stft) * ramp(gain, stft.hop_samples, track.shape[-1])
    return Cancelled(music, playing, xp.mean(xp.log(left + floor), axis=0))


def _band_products(left: Array, right: Array) -> Array:
    xp = namespace(left)
    rows = [[bands.pool(left[i, ...] * right[j, ...]) for j in range(right.shape[0])] for i in range(left.shape[0])]
    return xp.stack([xp.stack(row, axis=1) for row in rows], axis=1)


def _blur(cells: Array) -> Array:
    """Mix each cell with its four neighbours, so that no cell sets its own weight."""
    edged = pad(pad(cells, 1, 1), 1, 1, axis=-2)
    return 0.4 * cells + 0.15 * (edged[:-2, 1:-1] + edged[2:, 1:-1] + edged[1:-1, :-2] + edged[1:-1, 2:])


def _fit_response(cross: Array, own: Array, weight: Array, gain: Array) -> Array:
    """Each band's filter (BANDS, channels, inputs), shrunk to zero where the track is too faint to tell."""
    xp = namespace(cross)
    target, gram = (
        (products @ xp.astype(w, products.dtype)[:, None, :, None])[..., 0]
        for products, w in ((cross, weight * gain), (own, weight * gain * gain))
    )
    identity = like(np.eye(own.shape[1], dtype=np.complex64), own)
    ridge = 1e-5 * xp.sum(gram * identity, axis=(1, 2), keepdims=True) + 1e-12
    response = transpose(xp.linalg.solve(transpose(gram + ridge * identity), transpose(target)))
    explained = xp.real(xp.sum(response * xp.conj(target), axis=-1, keepdims=True))
    return response * at_least(1 - 1.5 * own.shape[1] / at_least(explained, TINY), 0.0)


def _apply_response(response: Array, cross: Array, own: Array) -> tuple[Array, Array]:
    """Per band and frame: the prediction's product with the clip, and its own power."""
    xp, count, frames = namespace(cross), cross.shape[0], cross.shape[-1]
    mixes = (xp.conj(response), transpose(response) @ xp.conj(response))
    shared, predicted = (
        xp.real(xp.reshape(mix, (count, 1, -1)) @ xp.reshape(products, (count, -1, frames)))[:, 0, :]
        for mix, products in zip(mixes, (cross, own), strict=True)
    )
    return shared, predicted


def _fit_gain(evidence: Array, certainty: Array, last: Array | None) -> Array:
    """The gain of each frame; where a frame says little, its neighbours decide."""
    xp, frames = namespace(evidence), evidence.shape[0]
    identity = like(np.eye(frames, dtype=np.float32), evidence)
    steps = identity[1:, :] - identity[:-1, :]
    # The curve is held stiffly where it was level last time, and loosely where it ducked or faded.
    stiffness = _STIFFNESS if last is None else _STIFFNESS * _RIGID / (1 + ((steps @ last) / _LEVEL) ** 2)
    system = (transpose(steps) * stiffness) @ steps + identity * (certainty + 1e-3)
    return at_least(xp.linalg.solve(system, evidence[:, None])[:, 0], 0.0)


def _filter(track: Array, response: Array, stft: Stft) -> Array:
    """Convolve (inputs, samples) with the band responses."""
    xp, reach = namespace(track), stft.hop_samples
    centres = (bands.BAND_EDGES[:-1] + bands.BAND_EDGES[1:] - 1) / 2
    band_of_bin = np.interp(np.arange(stft.bins), centres, np.arange(bands.BANDS))
    taps = xp.fft.irfft(interpolate(xp.permute_dims(response, (1, 2, 0)), band_of_bin), n=stft.window_samples)
    return xp.sum(convolve(track, xp.roll(taps, reach, axis=-1), advance=reach), axis=1)
