"""Adapt a filter and a gain curve so that an aligned track matches the music in a clip.

The model is  music = gain(t) · (filter * track).  Filter and gain take turns at a least-mean-squares
fit, in which each cell's error is divided by the power left in it: where the event is loud, the
filter stops learning. Every step is an exact minimisation, so there is no step size to diverge.
"""

from typing import NamedTuple

import numpy as np

from bgmsep.backend.arrays import TINY, Array, as_float, at_least, fused, namespace, pad, power, sum_channels, transpose
from bgmsep.backend.transfers import constant
from bgmsep.dsp import bands
from bgmsep.dsp.convolution import convolve
from bgmsep.dsp.lengths import Lengths
from bgmsep.dsp.smoothing import interpolate, ramp
from bgmsep.dsp.stft import Stft

_PASSES = 6
_CODEC_NOISE = 3e-4  # no cell is trusted beyond this share of its power
_STIFFNESS = 150.0  # of the gain curve, against the evidence of a frame
_RIGID = 60.0  # times stiffer where the gain is level
_LEVEL = 0.015  # a change from frame to frame that still counts as level
_SIGNIFICANT = 7.0  # standard deviations, over half a second


class Cancelled(NamedTuple):
    music: Array  # (clips, channels, samples)
    music_active: Array  # (clips, frames) bool
    leftover: Array  # (clips, frames): the mean log power that remains


def cancel(spectrum: Array, frames: Lengths, tracks: Array, stft: Stft, allowed: Array) -> Cancelled:
    """Predict the music in `spectrum` (clips, channels, bins, frames) from `tracks` (clips, inputs, samples).

    `allowed` (clips, frames) is 1 where the track may play, and 0 elsewhere.
    """
    xp = namespace(spectrum)
    reference = stft.forward(tracks)
    conjugate = xp.conj(reference)
    heard = bands.pool(sum_channels(power(spectrum)))  # (clips, BANDS, frames)
    cross = _band_products(spectrum, conjugate)  # (clips, BANDS, channels, inputs, frames)
    own = _band_products(reference, conjugate)  # (clips, BANDS, inputs, inputs, frames)
    floor = _CODEC_NOISE * heard + (1e-7 * frames.overall_mean(heard) + TINY)
    cells, limit = bands.widths(heard) * spectrum.shape[1], allowed[:, None, :]
    inputs = xp.sum(as_float(xp.any(tracks != 0, axis=-1)), axis=-1)[:, None, None, None]
    gain, left = _first_gain(heard, xp.real(own[:, :, 0, 0, :]), limit), heard
    for turn in range(_PASSES):
        weight = cells / (_blur(left) + floor)
        response = _fit_response(cross, own, weight, gain, inputs)
        shared, predicted = _apply_response(response, cross, own)
        evidence, certainty = xp.sum(weight * shared, axis=1) * allowed, xp.sum(weight * predicted, axis=1)
        gain = _fit_gain(evidence, certainty, gain[:, 0, :] if turn else None, frames)[:, None, :]
        left = _remaining(heard, gain, shared, predicted)
    significance = frames.moving_mean(evidence, 5) * 11**0.5 / xp.sqrt(frames.moving_mean(certainty, 5) + TINY)
    music_active = frames.dilate(frames.close(significance > _SIGNIFICANT, 24), 3) & (
        allowed > 0
    )  # a loud event hides it
    gain = gain * as_float(music_active)[:, None, :]
    music = _filter(tracks, response, stft) * ramp(gain, stft.hop_samples, tracks.shape[-1])
    return Cancelled(music, music_active, xp.mean(xp.log(_remaining(heard, gain, shared, predicted) + floor), axis=1))


def _band_products(left: Array, right: Array) -> Array:
    xp, rows, columns = namespace(left), range(left.shape[1]), range(right.shape[1])
    return xp.stack(
        [xp.stack([bands.pool(left[:, i, ...] * right[:, j, ...]) for j in columns], axis=2) for i in rows], axis=2
    )


def _first_gain(heard: Array, track: Array, limit: Array) -> Array:
    """Where the clip is far quieter than the track, blame the gain; or those frames would teach a filter of zero."""
    xp = namespace(heard)
    heard, track = (xp.sum(band_power, axis=1, keepdims=True) for band_power in (heard, track))
    usual = xp.sum(heard * limit, axis=-1, keepdims=True) / (xp.sum(track * limit, axis=-1, keepdims=True) + TINY)
    return limit * xp.sqrt(heard / (heard + 0.03 * usual * track + TINY))


@fused
def _remaining(heard: Array, gain: Array, shared: Array, predicted: Array) -> Array:
    return at_least(heard - gain * (2 * shared - gain * predicted), 0.0)


def _blur(cells: Array) -> Array:
    """Mix each cell with its four neighbours, so that no cell sets its own weight."""
    edged = pad(pad(cells, 1, 1), 1, 1, axis=-2)
    return 0.4 * cells + 0.15 * (edged[:, :-2, 1:-1] + edged[:, 2:, 1:-1] + edged[:, 1:-1, :-2] + edged[:, 1:-1, 2:])


def _fit_response(cross: Array, own: Array, weight: Array, gain: Array, inputs: Array) -> Array:
    """Each band's filter (clips, BANDS, channels, inputs), shrunk to zero where the track is too faint to tell."""
    xp = namespace(cross)
    target, gram = (
        (products @ xp.astype(w, products.dtype)[:, :, None, :, None])[..., 0]
        for products, w in ((cross, weight * gain), (own, weight * gain * gain))
    )
    identity = xp.eye(own.shape[2], dtype=own.dtype, device=own.device)
    ridge = 1e-5 * xp.sum(gram * identity, axis=(-2, -1), keepdims=True) + 1e-12
    response = transpose(xp.linalg.solve(transpose(gram + ridge * identity), transpose(target)))
    explained = xp.real(xp.sum(response * xp.conj(target), axis=-1, keepdims=True))
    return response * at_least(1 - 1.5 * inputs / at_least(explained, TINY), 0.0)


def _apply_response(response: Array, cross: Array, own: Array) -> tuple[Array, Array]:
    """Per band and frame: the prediction's product with the clip, and its own power."""
    xp, lead, frames = namespace(cross), cross.shape[:2], cross.shape[-1]
    mixes = (xp.conj(response), transpose(response) @ xp.conj(response))
    shared, predicted = (
        xp.real(xp.reshape(mix, (*lead, 1, -1)) @ xp.reshape(products, (*lead, -1, frames)))[..., 0, :]
        for mix, products in zip(mixes, (cross, own), strict=True)
    )
    return shared, predicted


def _fit_gain(evidence: Array, certainty: Array, last: Array | None, frames: Lengths) -> Array:
    """The gain of each frame; where a frame says little, its neighbours decide."""
    xp, size = namespace(evidence), evidence.shape[-1]
    stiffness = _STIFFNESS * as_float(frames.valid(evidence)[:, 1:])
    if last is not None:  # held stiffly where the curve was level last time, and loosely where it ducked or faded
        stiffness = stiffness * _RIGID / (1 + ((last[:, 1:] - last[:, :-1]) / _LEVEL) ** 2)
    earlier, later = pad(stiffness, 1, 0), pad(stiffness, 0, 1)
    same, following = (xp.eye(size, k=k, dtype=xp.float32, device=evidence.device) for k in (0, 1))
    links = following * later[..., None]
    system = same * (certainty + 1e-3 + earlier + later)[..., None] - links - transpose(links)
    return at_least(xp.linalg.solve(system, evidence[..., None])[..., 0], 0.0)


def _filter(tracks: Array, response: Array, stft: Stft) -> Array:
    """Convolve (clips, inputs, samples) with the band responses."""
    xp, reach = namespace(tracks), stft.hop_samples
    per_bin = interpolate(xp.permute_dims(response, (0, 2, 3, 1)), _band_position(tracks, stft.bins))
    taps = xp.roll(xp.fft.irfft(per_bin, n=stft.window_samples), reach, axis=-1)
    return xp.sum(convolve(tracks[:, None, ...], taps, advance=reach), axis=2)


@constant
def _band_position(bins: int) -> np.ndarray:
    centres = (bands.BAND_EDGES[:-1] + bands.BAND_EDGES[1:] - 1) / 2
    return np.interp(np.arange(bins), centres, np.arange(bands.BANDS)).astype(np.float32)
