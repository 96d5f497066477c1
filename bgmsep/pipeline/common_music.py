"""Decide how much of the sound that a team has in common is music.

Clips may also share a voice-over or an effect. So the common sound is itself separated blind, and a cell is spared as
far as the network keeps it there and in every clip. It keeps speech wherever it hears it. Singing that it mistakes for
speech is seldom kept in all, as a clip's real foreground makes it sound like music.
"""

from typing import NamedTuple

import numpy as np

from bgmsep.backend.arrays import power
from bgmsep.pipeline.recording import Recording
from bgmsep.pipeline.separator import Separator
from bgmsep.tracks.cells import pool, synthesise
from bgmsep.tracks.sharing import Common
from bgmsep.tracks.survey import kept_share

_UNTOUCHED, _LOW_BANDS = 0.98, 128  # the mean share kept below 1.7 kHz, where no music was found


class Verdict(NamedTuple):
    has_music: np.ndarray  # (frames,)
    power: np.ndarray  # (bands, frames), of the common sound
    spared: np.ndarray  # (bands, frames): the share of each cell's magnitude that is not music


def judge(common: Common, blind: Separator) -> Verdict:
    mid, recording = common.channels[0], Recording(common.rate)
    track = mid.joint.unshrunk() * (mid.depth > 0)
    sound = synthesise(track, common.stft, common.samples)[None]
    foreground = np.concatenate([kept for kept, _ in blind.stream([sound], recording)], axis=1)
    cells = pool(power(track))
    spared = kept_share(sound, foreground, common.stft).T[: len(cells)] / np.float32(255)
    is_seconded = np.zeros(track.shape[1], bool)  # the network also hears music in a clip
    for model in mid.joint.models:
        there = spared[:, model.frames]
        np.minimum(there, model.kept, out=there, where=model.votes > 0)
        is_seconded[model.frames] |= model.kept[:_LOW_BANDS].mean(0) < _UNTOUCHED

    times_s = np.minimum(np.arange(track.shape[1]) * common.stft.hop_samples, common.samples - 64) / common.rate
    has_music = np.zeros(len(times_s), bool)
    for start_s, end_s in recording.merged_findings().music_spans:
        has_music |= (times_s >= start_s) & (times_s <= end_s)
    return Verdict(has_music & is_seconded, cells, spared)
