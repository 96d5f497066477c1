"""Estimate the track that aligned clips share, and each one's event, together.

Each cell of clip i is X_i = g_i(t) H_i(f) M + E_i: the track M through the clip's own ducking and equalisation, plus
an event E_i ~ CN(0, v_i) that no other clip has. With A_i = g_i H_i and M ~ CN(0, u), expectation-maximisation repeats

    1/p = 1/u + Σ |A_i|² / v_i        M = p Σ conj(A_i) X_i / v_i        v_i = |X_i − A_i M|² + |A_i|² p

and refits H_i and g_i by weighted least squares. So each cell of the track comes from the clips whose events are
quiet there. Spectra are (clips, frames, bins) on the host, and clip 0 is the one being cleaned.
"""

from typing import NamedTuple

import numpy as np

TELLING = slice(4, 324)  # the bins in which clips are compared: 40 Hz to 3.4 kHz
_PASSES = 5
_FIRST_PASSES = 3  # of the equalisation alone
_CODEC_NOISE = 1e-3  # the least event assumed in a cell, as a share of its power
_DOUBT = 0.03  # the share of a cell that may be of the other kind than blind separation says
_BLUR = 0.12  # the weight of each of a cell's four neighbours
_GAIN_REACH = 2  # frames on each side
_STIFFNESS = 30.0  # draws a frame's gain to that of the seconds around it, against the frame's evidence
_AGREEING = 0.1  # the phase agreement over half a second from which two clips hold the same sound
_HIDDEN_FRAMES = 12  # on each side: a gap in the agreement that a loud event explains
_TINY = np.float32(1e-20)


class Shared(NamedTuple):
    track: np.ndarray  # (frames, bins): with clip 0's equalisation
    gain: np.ndarray  # (frames,): clip 0's ducking


def estimate(spectra: np.ndarray, kept: np.ndarray, present: np.ndarray) -> Shared:
    """The track in `spectra`, each scaled to a mean power near 1.

    `kept` (clips, frames, bins) is the share of each cell's magnitude that blind separation kept as foreground, and
    `present` (clips, frames) flags the frames in which each clip holds the track.
    """
    observed, flags = _power(spectra), present.astype(np.float32)
    around = _blur(observed)
    floor = _CODEC_NOISE * around + np.float32(1e-9)
    blind = _blur(observed * kept**2) + _DOUBT * around
    precision = flags[..., None] / (blind + floor)
    response, gain = _first_response(spectra, observed, kept, flags), flags.copy()
    music = np.sum(observed * ((1 - kept) ** 2 + _DOUBT) * flags[..., None], axis=0)
    track_power = _blur(music / (flags.T @ _power(response) + _TINY))
    for number in range(_PASSES + 1):
        weight = precision * (gain[..., None] ** 2 * _power(response)[:, None, :])
        variance = 1 / (weight.sum(0) + 1 / (track_power + np.float32(1e-12)))
        weighted = spectra * precision
        track = np.sum(weighted * gain[..., None] * response.conj()[:, None, :], axis=0) * variance
        if number == _PASSES:
            break
        track_power = _power(track) + variance
        cross, auto = weighted * track.conj(), precision * track_power
        target, gram = _over_bins(gain[:, None, :] @ cross), _over_bins(gain[:, None, :] ** 2 @ auto)
        response = (target / (gram + 1e-3))[:, 0].astype(np.complex64)
        evidence, certainty = (cross @ response.conj()[..., None]).real, auto @ _power(response)[..., None]
        gain = _fit_gain(evidence[..., 0], certainty[..., 0]) * flags
        mixing = gain[..., None] * response[:, None, :]
        event = _blur(_power(spectra - mixing * track) + _power(mixing) * variance)
        precision = flags[..., None] / (event + floor)
        track_power = _blur(track_power)
    return Shared(track * response[0], gain[0])


def response_between(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The smooth filter (bins,) that takes one spectrum (frames, bins) nearest to another, with the same power."""
    cross, own, other = (_over_bins(x.sum(0)) for x in (target * source.conj(), _power(source), _power(target)))
    return (cross / (np.abs(cross) + _TINY) * np.sqrt(other / (own + _TINY))).astype(np.complex64)


def agreement(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The cosine of each cell's phase difference, after equalisation; it fades to 0 where either is next to silent."""
    cross = first * second.conj()
    magnitude = np.abs(cross)
    cross *= 1 / (magnitude + (1e-4 * magnitude.mean() + _TINY))
    usual = _over_bins(cross.sum(0), least=6)
    return (cross * (usual.conj() / (np.abs(usual) + _TINY)).astype(np.complex64)).real


def agreeing_frames(cosines: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """The frames, of those `inside` both clips, in which they hold the same sound, given their `agreement`."""
    flags = over_frames(cosines.mean(1), 5) > _AGREEING
    bridged = over_frames(over_frames(flags, _HIDDEN_FRAMES) == 0, _HIDDEN_FRAMES) == 0
    return bridged & inside


def common_foreground(cosines: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    """How far two clips' foregrounds are one sound: near 1 for two uploads of a video, and near 0 for two videos.

    It is the mean of their `agreement`, weighted by the magnitudes (frames, bins) that blind separation kept of each.
    """
    return float(np.sum(first * second * cosines) / (np.sqrt(np.sum(first**2) * np.sum(second**2)) + _TINY))


def over_frames(values: np.ndarray, reach: int) -> np.ndarray:
    """The mean of the values within `reach` of each along the last axis."""
    steps = np.arange(values.shape[-1])
    low, high = np.maximum(steps - reach, 0), np.minimum(steps + reach + 1, len(steps))
    return (_window_sums(values.astype(np.float64), low, high) / (high - low)).astype(np.float32)


def _over_bins(values: np.ndarray, least: int = 1) -> np.ndarray:
    """Sums over about a quarter of an octave, and at most 700 Hz, as equalisation is smooth."""
    steps = np.arange(values.shape[-1])
    reach = np.minimum(least + steps // 12, 32)
    wide = values.astype(np.result_type(values, np.float64))
    return _window_sums(wide, np.maximum(steps - reach, 0), np.minimum(steps + reach + 1, len(steps)))


def _window_sums(values: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    sums = np.cumulative_sum(values, axis=-1, include_initial=True)
    return sums[..., high] - sums[..., low]


def _first_response(spectra: np.ndarray, observed: np.ndarray, kept: np.ndarray, flags: np.ndarray) -> np.ndarray:
    """H_i against clip 0: from the cells that blind separation calls music in both, then from those that it cancels.

    Both clips are noisy, so the magnitude is a ratio of powers, which a regression would underestimate.
    """
    responses = np.ones((len(spectra), spectra.shape[-1]), np.complex64)
    for n in range(1, len(spectra)):
        is_music = ((1.05 - kept[n]) * (1.05 - kept[0])) ** 2 * flags[n][:, None]
        cross, left = spectra[n] * spectra[0].conj(), observed[n] + observed[0]
        for number in range(_FIRST_PASSES):
            if number:
                left = _blur(_power(spectra[n] - responses[n] * spectra[0]) + 0.01 * observed[n])
            weight = is_music / (left + np.float32(1e-9))
            both, own, first = (_over_bins(np.sum(weight * cells, 0)) for cells in (cross, observed[n], observed[0]))
            responses[n] = both / (np.abs(both) + _TINY) * np.sqrt(own / (first + 1e-3 * own + _TINY))
    return responses


def _fit_gain(evidence: np.ndarray, certainty: np.ndarray) -> np.ndarray:
    slow = over_frames(evidence, 12) / (over_frames(certainty, 12) + _TINY)
    near, sure = over_frames(evidence, _GAIN_REACH), over_frames(certainty, _GAIN_REACH)
    return ((near + _STIFFNESS * slow) / (sure + _STIFFNESS)).clip(0, 8)


def _power(spectrum: np.ndarray) -> np.ndarray:
    return spectrum.real**2 + spectrum.imag**2


def _blur(cells: np.ndarray) -> np.ndarray:
    """Mix each cell with its four neighbours, so that no cell sets its variance alone."""
    out = cells * np.float32((1 - 4 * _BLUR) / _BLUR)
    out[..., 1:] += cells[..., :-1]
    out[..., :-1] += cells[..., 1:]
    out[..., 1:, :] += cells[..., :-1, :]
    out[..., :-1, :] += cells[..., 1:, :]
    out *= np.float32(_BLUR)
    return out
