"""Pass a known track through the room in which it was played.

Reverberation outlasts a frame, so each bin gets a filter over past frames of the track R (a convolutive transfer
function; Avargel and Cohen, 2007): X(f, t) ≈ Σₖ Hₖ(f) R(f, t − k). H is fitted by weighted least squares, with a
Gaussian prior whose variance for each lag k is estimated again after each pass, and so follows the room's decay.
"""

from bgmsep.backend.arrays import (
    TINY,
    Array,
    arange_like,
    as_float,
    at_least,
    clip,
    for_products,
    namespace,
    pad,
    power,
)
from bgmsep.dsp.smoothing import blur
from bgmsep.dsp.stft import Stft

PAST_S = 0.45
_EARLY, _LAGS = 2, 20  # frames of 23 ms before the direct sound, and in all
_BLOCK, _TOP = 64, 1024  # bins fitted at once, and in all: up to 11 kHz
_PASSES = 4
_CODEC_NOISE = 1e-3  # the least residual assumed in a cell, as a share of its power
_REDUNDANCY = 2.0  # frames overlap so far that this many count as one observation


def reverberate(audio: Array, track: Array, allowed: Array, sample_rate: int) -> Array:
    """The aligned `track` as it sounds in `audio` (channels, samples), and in that shape.

    `track` (inputs, samples) starts PAST_S earlier, as that much of it may still ring. Only the samples where
    `allowed` (samples,) is 1 teach the filter.
    """
    xp, stft = namespace(audio), Stft.for_rate(sample_rate, overlap=4)
    (channels, samples), hop, past = audio.shape, stft.hop_samples, track.shape[-1] - audio.shape[-1]
    observed, source = stft.forward(pad(audio * allowed, past, 0)), stft.forward(pad(track[:, past:], past, 0))
    earlier, frames = stft.forward(pad(track[:, :past], 0, past)), source.shape[-1]
    # Whether the song played before the clip is not yet known, so the frames that it would reach do not count.
    counts = pad(pad(allowed, past, 0)[::hop], 0, frames)[:frames]
    counts = counts * as_float(arange_like(frames, counts) * hop >= past + min(past // 2, samples // 4))
    wet, ringing, top = [], [], min(_TOP, stft.bins)
    for start in range(0, top, _BLOCK):
        block = (slice(None), slice(start, min(start + _BLOCK, top)), slice(None))
        response, predicted = _fit_block(observed[block], source[block], counts)
        wet.append(predicted)
        ringing.append(_lagged(earlier[block]).mT @ response)
    if top < stft.bins:  # above that the track stays dry, and cancelling fits its level
        wet.append(xp.broadcast_to(source[0, top:, :, None], (stft.bins - top, frames, channels)))
    within, before = (xp.permute_dims(xp.concat(blocks), (2, 0, 1)) for blocks in (wet, ringing))
    within = stft.inverse(within, past + samples)[:, past:]
    before = pad(stft.inverse(pad(before, 0, stft.bins - top, axis=1), 2 * past)[:, past:], 0, samples)[:, :samples]
    share = xp.sum((audio - within) * before) / (xp.sum(before * before) + TINY)  # 1 if it did, and 0 if not
    return within + clip(2 * share - 0.5, 0.0, 1.0) * before


def _lagged(source: Array) -> Array:
    """(inputs, bins, frames) to (bins, inputs · _LAGS, frames): each input at each lag."""
    (inputs, _, frames), padded = source.shape, pad(source, _LAGS - 1 - _EARLY, _EARLY)
    rows = [padded[i, :, _LAGS - 1 - k : _LAGS - 1 - k + frames] for i in range(inputs) for k in range(_LAGS)]
    return namespace(source).stack(rows, axis=1)


def _fit_block(observed: Array, source: Array, counts: Array) -> tuple[Array, Array]:
    """H (bins, taps, channels) and its prediction (bins, frames, channels), for bins that share their prior."""
    xp = namespace(observed)
    X, R = for_products(xp.permute_dims(observed, (1, 2, 0))), _lagged(source)
    Rt = for_products(R.mT)
    conjugate, identity = xp.conj(R), xp.eye(R.shape[1], dtype=R.dtype, device=R.device)
    cell_power = xp.mean(power(X), axis=-1)
    floor, track_power = _CODEC_NOISE * cell_power + 1e-6 * xp.mean(cell_power) + TINY, power(source[0, ...])
    level = 0.3 * xp.mean(cell_power) / (xp.mean(track_power) + TINY)
    residual = cell_power + level * track_power  # or silence where the song has stopped would outweigh all else
    lag = arange_like(R.shape[1], cell_power) % _LAGS - _EARLY
    variance = level * 0.7 ** xp.abs(lag) + TINY
    for _ in range(_PASSES):
        around = blur(blur(residual, 0.0, 0.3), 0.2, 0.25)  # so that no cell sets its weight alone
        weighted = conjugate * (counts / (_REDUNDANCY * (around + floor)))[:, None, :]
        scale = xp.sqrt(variance)[:, None]  # solving for H / √variance keeps the system well conditioned
        covariance = xp.linalg.inv(scale * (weighted @ Rt) * scale.mT + identity)
        whitened = covariance @ (scale * (weighted @ X))
        response = scale * whitened
        predicted = Rt @ response
        residual = xp.mean(power(X - predicted), axis=-1)
        # MacKay's update: each lag's energy, over how many of its coefficients the data decided.
        decided = xp.sum(1 - xp.real(xp.linalg.diagonal(covariance)), axis=0)
        variance = variance * xp.sum(xp.mean(power(whitened), axis=-1), axis=0) / at_least(decided, 1e-3) + TINY
    return response, predicted
