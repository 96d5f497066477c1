"""Mask a song by its spectrogram, where its waveform cannot be cancelled.

The song's band power R is scaled to the clip's P as exp(a(f) + g(t)) R, by reweighted least squares on log(P / R).
The mask is a logistic regression on how far each cell stands above that model, and on the network's mask. Its
weights were fitted on validation mixtures.
"""

from collections.abc import Sequence

import numpy as np

from bgmsep.backend.arrays import TINY, Array, clip, namespace, sigmoid
from bgmsep.backend.transfers import upload
from bgmsep.dsp.bands import BANDS
from bgmsep.dsp.smoothing import moving_mean
from bgmsep.methods.interface import Clips, Deferred, Estimate, Guide
from bgmsep.methods.masking import mask_music
from bgmsep.methods.prediction import predict
from bgmsep.methods.reporting import report
from bgmsep.support.findings import Findings
from bgmsep.tracks.tempo import Stretch

_PASSES, _NEAR_BANDS, _NEAR_FRAMES = 4, 4, 8
_ABOVE, _BELOW = 1.6, 3.2  # residuals, in nepers, from which a cell counts less; above the model it may be the event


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
        + 0.68 * clip(xp.log(_blur(P, 0.15, 0.15) / _blur(model, 0.15, 0.15)), -1.0, 6.0)
        + 3.65 * _blur(_blur(clip(1 - model / P, 0.0, 1.0), 0.25, 0.15), 0.25, 0.15)
        + 0.97 * xp.log(_blur(kept, 0.2, 0.2) + 0.01)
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
        residual = _blur(ratio - response - gain, 0.15, 0.15)
        above, below = clip(residual, 0.0, 99.0) / _ABOVE, clip(residual, -99.0, 0.0) / _BELOW
        weight = prior / ((1 + above * above) ** 2 * (1 + below * below))
    return R * xp.exp(response + gain)


def _local_mean(values: Array, weight: Array, reach: int) -> Array:
    """The weighted mean over all rows, and over the columns within `reach`: (clips, 1, columns)."""
    total, count = (namespace(values).sum(cells, axis=1, keepdims=True) for cells in (values * weight, weight))
    return moving_mean(total, reach) / (moving_mean(count, reach) + TINY)


def _blur(cells: Array, per_band: float, per_frame: float) -> Array:
    """Mix each cell with its four neighbours, each by this much."""
    bands = namespace(cells).concat([cells[:, :1, :], cells, cells[:, -1:, :]], axis=1)
    frames = namespace(cells).concat([cells[..., :1], cells, cells[..., -1:]], axis=2)
    beside = per_band * (bands[:, 2:, :] + bands[:, :-2, :]) + per_frame * (frames[..., 2:] + frames[..., :-2])
    return (1 - 2 * per_band - 2 * per_frame) * cells + beside
