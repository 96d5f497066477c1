"""Mask a song by its spectrogram, where its waveform cannot be cancelled.

The song's band power R is scaled to the clip's P as exp(a(f) + g(t)) R, by reweighted least squares on log(P / R).
The mask is a logistic regression on how far each cell stands above that model, and on the network's mask. Its
weights were fitted on validation mixtures.
"""

import math
from collections.abc import Sequence

import numpy as np

from bgmsep.backend.arrays import TINY, Array, clip, namespace, sigmoid
from bgmsep.backend.transfers import to_numpy, upload
from bgmsep.bank.fingerprint import step_to_8k, to_mono_8k
from bgmsep.bank.tracks import Tracks
from bgmsep.dsp.bands import BANDS
from bgmsep.dsp.smoothing import blur, moving_mean
from bgmsep.methods.interface import Clips, Deferred, Estimate, Guide
from bgmsep.methods.masking import mask_music
from bgmsep.methods.prediction import predict
from bgmsep.methods.reporting import report
from bgmsep.support.findings import Findings
from bgmsep.support.threads import map_on_cores
from bgmsep.tracks.tempo import Stretch, find_stretch

_PASSES, _NEAR_BANDS, _NEAR_FRAMES = 4, 4, 8
_ABOVE, _BELOW = 1.6, 3.2  # residuals, in nepers, from which a cell counts less; above the model it may be the event
_LEAST_LEFT = 0.1  # of a clip's energy; if cancelling leaves less, it has done well
_STILL_HEARD = 0.5  # of the clip's similarity to the song, in what cancelling leaves


def uncancelled(clips: Clips, music: Array, song: Tracks) -> list[Stretch | None]:
    """For each clip, the song as its spectrogram lies there, if subtracting `music` leaves much of it."""
    both = to_mono_8k(namespace(music).stack([clips.audio, clips.audio - music], axis=1), clips.sample_rate)
    sounds, step = to_numpy(both), step_to_8k(clips.sample_rate)

    def search(number: int) -> Stretch | None:
        whole, rest = sounds[number, :, : math.ceil(clips.lengths[number] / step)]
        if rest.var() <= _LEAST_LEFT * whole.var() or not (left := find_stretch(rest, song)):
            return None
        found = left if np.array_equal(whole, rest) else find_stretch(whole, song)
        return found if found and left.similarity.mean() > _STILL_HEARD * found.similarity.mean() else None

    return map_on_cores(search, range(len(clips)))


def mask_stretches(clips: Clips, guide: Guide, stretches: Sequence[Stretch | None]) -> tuple[Estimate, Array]:
    """The music of each clip's stretched song, and the frames (clips, frames) in which it plays."""
    xp, hop_s = namespace(clips.audio), clips.stft.hop_samples / clips.sample_rate
    song = np.zeros((len(clips), BANDS, clips.band_power.shape[-1]), np.float32)
    active, found = np.zeros_like(song[:, 0]), [Findings()] * len(clips)
    for number, (stretch, length) in enumerate(zip(stretches, clips.lengths, strict=True)):
        if stretch:
            times_s = np.arange(clips.stft.frame_count(length)) * hop_s
            song[number, :, : len(times_s)] = stretch.band_power(times_s)
            active[number, : len(times_s)] = stretch.is_active(times_s)
            found[number] = Findings(tracks=(stretch.match(length / clips.sample_rate),))
    R, flags = upload([song, active], clips.audio)
    P, R = (cells / (clips.frames.overall_mean(cells) + TINY) + 1e-6 for cells in (clips.band_power, R))
    prediction = predict(clips, guide, or_plain=True)
    kept = xp.full_like(P, 0.5) if prediction.mask is None else prediction.mask
    model = _fit(P, R, clips.frames.mean(R), ((1 - kept) ** 4 + 0.01) * flags[:, None, :])
    logits = (
        0.44 * clip(xp.log(P / model), -2.0, 6.0)
        + 0.68 * clip(xp.log(blur(P, 0.15, 0.15) / blur(model, 0.15, 0.15)), -1.0, 6.0)
        + 3.65 * blur(blur(clip(1 - model / P, 0.0, 1.0), 0.25, 0.15), 0.25, 0.15)
        + 0.97 * xp.log(blur(kept, 0.2, 0.2) + 0.01)
        - 3.19
    )
    music_active = flags > 0
    findings = report("track-mask", clips, music_active, Deferred((), lambda: found), network=prediction.by_network)
    return Estimate(mask_music(clips, sigmoid(logits), music_active), findings), music_active


def _fit(P: Array, R: Array, usual: Array, trust: Array) -> Array:
    """The song's power in the clip. `usual` is each band's mean of R, and `trust` is high where a cell is music."""
    xp = namespace(P)
    ratio = xp.log(P / R)
    weight = prior = trust * R / (R + 0.1 * usual) * usual**0.1
    gain: Array = 0.0
    for number in range(_PASSES):
        response = _local_mean((ratio - gain).mT, weight.mT, _NEAR_BANDS).mT
        gain = _local_mean(ratio - response, weight, _NEAR_FRAMES) if number else gain
        residual = blur(ratio - response - gain, 0.15, 0.15)
        above, below = clip(residual, 0.0, 99.0) / _ABOVE, clip(residual, -99.0, 0.0) / _BELOW
        weight = prior / ((1 + above * above) ** 2 * (1 + below * below))
    return R * xp.exp(response + gain)


def _local_mean(values: Array, weight: Array, reach: int) -> Array:
    """The weighted mean over all rows, and over the columns within `reach`: (clips, 1, columns)."""
    total, count = (namespace(values).sum(cells, axis=1, keepdims=True) for cells in (values * weight, weight))
    return moving_mean(total, reach) / (moving_mean(count, reach) + TINY)
