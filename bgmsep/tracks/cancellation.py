"""Adapt a filter and a gain curve so that an aligned track matches the music in a clip.

The clip X is modelled from the track R as g(t) H(f) R. H and g take turns to minimise Σ w |X − gHR|², where w is the
inverse of the power that the last pass left in each cell: where the event is loud, the filter stops learning.
Every step is an exact minimisation, so there is no step size to diverge.
"""

from typing import NamedTuple

import numpy as np

from bgmsep.backend.arrays import HUGE, TINY, Array, as_float, at_least, fused, namespace, pad, power, sum_channels
from bgmsep.backend.transfers import constant, like, upload
from bgmsep.dsp import bands
from bgmsep.dsp.convolution import convolve
from bgmsep.dsp.fourier import irfft
from bgmsep.dsp.lengths import UNPADDED, Lengths
from bgmsep.dsp.smoothing import blur, interpolate, ramp
from bgmsep.dsp.stft import Stft
from bgmsep.dsp.tridiagonal import solve_tridiagonal
from bgmsep.tracks.locating import Layers
from bgmsep.tracks.room import PAST_S, reverberate

_PASSES = 6
_CODEC_NOISE = 3e-4  # the least residual assumed in a cell, as a share of its power
_STIFFNESS = 150.0  # of the gain curve, against the evidence of a frame
_RIGID = 60.0  # times stiffer where the gain is level
_LEVEL = 0.015  # a change from frame to frame that still counts as level
_UNSURE_FRAMES = 14
_SIGNIFICANT = 7.0  # standard deviations, over half a second


class Cancelled(NamedTuple):
    music: Array  # (clips, channels, samples)
    music_active: Array  # (clips, frames) bool
    leftover: Array  # (clips, frames): the mean log power that remains


def cancel_layers(audio: Array, spectrum: Array, frames: Lengths, layers: Layers) -> tuple[Array, Array]:
    """The music (clips, channels, samples) of each frame's best layer, and where each is (layers, clips, frames)."""
    xp, stft, results, leftovers = namespace(spectrum), layers.stft, [], []
    for layer in range(layers.count):
        tracks, allowed = upload(layers.read(layer), spectrum)
        if reverberant := layers.in_a_room(layer):
            tracks = _through_rooms(audio, tracks, allowed, layers, layer, reverberant)
        results.append(_cancel(spectrum, frames, tracks, stft, allowed))
        is_absent = 1 - xp.max(allowed, axis=-1, keepdims=True)
        leftovers.append(frames.moving_mean(results[-1].leftover, 1) + HUGE * is_absent)
    if len(results) == 1:
        return results[0].music, results[0].music_active[None, ...]
    best, samples = xp.argmin(xp.stack(leftovers), axis=0), layers.shape[-1]
    gains = (ramp(as_float(best == layer), stft.hop_samples, samples)[:, None, :] for layer in range(layers.count))
    music = sum(result.music * gain for result, gain in zip(results, gains, strict=True))
    return music, xp.stack([result.music_active & (best == layer) for layer, result in enumerate(results)])


def _through_rooms(audio: Array, tracks: Array, allowed: Array, layers: Layers, layer: int, clips: list[int]) -> Array:
    """`tracks`, with those of these clips replaced by the track as each channel picked it up."""
    wet = pad(tracks, 0, audio.shape[1] - tracks.shape[1], axis=1)
    for clip in clips:
        length = layers.lengths[clip]
        # `allowed` reaches past where the song stops, and those frames would teach a filter of zero.
        is_sure = ~UNPADDED.dilate(allowed[clip, : layers.stft.frame_count(length)] == 0, _UNSURE_FRAMES)
        gate = ramp(as_float(is_sure), layers.stft.hop_samples, length)
        track = like(layers.read_with_past(layer, clip, PAST_S), audio)
        wet[clip, :, :length] = reverberate(audio[clip, :, :length], track, gate, layers.sample_rate)
    return wet


def _cancel(spectrum: Array, frames: Lengths, tracks: Array, stft: Stft, allowed: Array) -> Cancelled:
    """Predict the music in `spectrum` (clips, channels, bins, frames) from `tracks` (clips, inputs, samples).

    `allowed` (clips, frames) is 1 where the track may play, and 0 elsewhere.
    """
    xp = namespace(spectrum)
    reference = stft.forward(tracks)
    conjugate = xp.conj(reference)
    observed = bands.pool(sum_channels(power(spectrum)))  # (clips, BANDS, frames)
    cross = _band_products(spectrum, conjugate)  # (clips, BANDS, channels, inputs, frames)
    auto = _band_products(reference, conjugate)  # (clips, BANDS, inputs, inputs, frames)
    floor = _CODEC_NOISE * observed + (1e-7 * frames.overall_mean(observed) + TINY)
    cells, limit = bands.widths(observed) * spectrum.shape[1], allowed[:, None, :]
    inputs = xp.sum(as_float(xp.any(tracks != 0, axis=-1)), axis=-1)[:, None, None, None]
    gain, residual = _first_gain(observed, xp.real(auto[:, :, 0, 0, :]), limit), observed
    for number in range(_PASSES):
        weight = cells / (blur(residual, 0.15, 0.15) + floor)
        response = _fit_response(cross, auto, weight, gain, inputs)
        product, predicted = _apply_response(response, cross, auto)
        evidence, certainty = xp.sum(weight * product, axis=1) * allowed, xp.sum(weight * predicted, axis=1)
        gain = _fit_gain(evidence, certainty, gain[:, 0, :] if number else None, frames)[:, None, :]
        residual = _remaining(observed, gain, product, predicted)
    significance = frames.moving_mean(evidence, 5) * 11**0.5 / xp.sqrt(frames.moving_mean(certainty, 5) + TINY)
    # Close the gaps in which a loud event hides the track.
    music_active = frames.dilate(frames.close(significance > _SIGNIFICANT, 24), 3) & (allowed > 0)
    gain = gain * as_float(music_active)[:, None, :]
    music = _filter(tracks, response, stft) * ramp(gain, stft.hop_samples, tracks.shape[-1])
    return Cancelled(
        music, music_active, xp.mean(xp.log(_remaining(observed, gain, product, predicted) + floor), axis=1)
    )


def _band_products(left: Array, right: Array) -> Array:
    xp, rows, columns = namespace(left), range(left.shape[1]), range(right.shape[1])
    return xp.stack(
        [xp.stack([bands.pool(left[:, i, ...] * right[:, j, ...]) for j in columns], axis=2) for i in rows], axis=2
    )


def _first_gain(observed: Array, track: Array, limit: Array) -> Array:
    """A gain near 1, but low where the clip is far quieter than the track, so that such frames do not zero H."""
    xp = namespace(observed)
    observed, track = (xp.sum(band_power, axis=1, keepdims=True) for band_power in (observed, track))
    usual = xp.sum(observed * limit, axis=-1, keepdims=True) / (xp.sum(track * limit, axis=-1, keepdims=True) + TINY)
    return limit * xp.sqrt(observed / (observed + 0.03 * usual * track + TINY))


@fused
def _remaining(observed: Array, gain: Array, product: Array, predicted: Array) -> Array:
    return at_least(observed - gain * (2 * product - gain * predicted), 0.0)


def _fit_response(cross: Array, auto: Array, weight: Array, gain: Array, inputs: Array) -> Array:
    """Each band's filter (clips, BANDS, channels, inputs), shrunk to zero where the track is too faint to tell."""
    xp = namespace(cross)
    target, gram = (
        (products @ xp.astype(w, products.dtype)[:, :, None, :, None])[..., 0]
        for products, w in ((cross, weight * gain), (auto, weight * gain * gain))
    )
    identity = xp.eye(auto.shape[2], dtype=auto.dtype, device=auto.device)
    ridge = 1e-5 * xp.sum(gram * identity, axis=(-2, -1), keepdims=True) + 1e-12
    response = xp.linalg.solve((gram + ridge * identity).mT, target.mT).mT
    explained = xp.real(xp.sum(response * xp.conj(target), axis=-1, keepdims=True))
    return response * at_least(1 - 1.5 * inputs / at_least(explained, TINY), 0.0)


def _apply_response(response: Array, cross: Array, auto: Array) -> tuple[Array, Array]:
    """Re(X (HR)*) and |HR|², each (clips, BANDS, frames)."""
    xp, batch, frames = namespace(cross), cross.shape[:2], cross.shape[-1]
    mixes = (xp.conj(response), response.mT @ xp.conj(response))
    product, predicted = (
        xp.real(xp.reshape(mix, (*batch, 1, -1)) @ xp.reshape(products, (*batch, -1, frames)))[..., 0, :]
        for mix, products in zip(mixes, (cross, auto), strict=True)
    )
    return product, predicted


def _fit_gain(evidence: Array, certainty: Array, last: Array | None, frames: Lengths) -> Array:
    """The g (clips, frames) that minimises Σ certainty · g² − 2 evidence · g + stiffness · (Δg)²."""
    stiffness = _STIFFNESS * as_float(frames.valid(evidence)[:, 1:])
    if last is not None:  # held stiffly where the curve was level last time, and loosely where it ducked or faded
        stiffness = stiffness * _RIGID / (1 + ((last[:, 1:] - last[:, :-1]) / _LEVEL) ** 2)
    return at_least(solve_tridiagonal(certainty + 1e-3, stiffness, evidence), 0.0)


def _filter(tracks: Array, response: Array, stft: Stft) -> Array:
    """Convolve (clips, inputs, samples) with the band responses."""
    xp, reach = namespace(tracks), stft.hop_samples
    per_bin = interpolate(xp.permute_dims(response, (0, 2, 3, 1)), _band_position(tracks, stft.bins))
    taps = xp.roll(irfft(per_bin, stft.window_samples), reach, axis=-1)
    return xp.sum(convolve(tracks[:, None, ...], taps, advance=reach), axis=2)


@constant
def _band_position(bins: int) -> np.ndarray:
    centres = (bands.BAND_EDGES[:-1] + bands.BAND_EDGES[1:] - 1) / 2
    return np.interp(np.arange(bins), centres, np.arange(bands.BANDS)).astype(np.float32)
