"""Lay a stretch's partners on its timeline, and work out the sound that they have in common."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import soxr

from bgmsep import media
from bgmsep.bank.fingerprint import MONO_RATE, step_to_8k
from bgmsep.dsp.stft import Stft
from bgmsep.tracks import joint
from bgmsep.tracks.partners import SAME_FOREGROUND, Link, Stretch
from bgmsep.tracks.survey import Surveys, excerpt

_MOST_BINS = 1536  # 16.5 kHz, where codecs stop
_MARGIN = 512  # samples, for the resampler to settle
_SILENT = 1e-6  # of the mid channel's power


class Common(NamedTuple):
    """What a stretch has in common with its partners, in mid and side."""

    track: np.ndarray  # (channels, frames, bins): the lower bins of its spectrum, before ducking
    gain: np.ndarray  # (channels, frames): the stretch's ducking
    partners: np.ndarray  # (channels, frames): how many others hold it; where none does, the rest means nothing


def find_common(surveys: Surveys, stretch: Stretch, audio: np.ndarray, rate: int, links: Sequence[Link]) -> Common:
    """`audio` is the stretch's, as (1 or 2, samples). Mid and side are estimated apart, so a mono partner helps too."""
    stft, samples = Stft.for_rate(rate), audio.shape[1]
    frames, bins = stft.frame_count(samples), min(stft.bins, _MOST_BINS)
    times_s, hz = np.arange(frames) * stft.hop_samples / rate, np.arange(bins) * rate / stft.window_samples
    links = [Link(stretch.clip, stretch.start_s, 1.0), *links]
    sounds = [to_mid_side(audio), *(to_mid_side(aligned(link, rate, samples)) for link in links[1:])]
    kept = [surveys.kept(link.clip, link.offset_s + times_s * link.speed, hz / link.speed) for link in links]
    inside = np.stack([_inside(link, times_s, stft.hop_samples / rate) for link in links])
    inside[0] = True
    shape = len(audio), frames
    common = Common(np.zeros((*shape, bins), np.complex64), np.zeros(shape, np.float32), np.zeros(shape, int))
    members = list(range(len(links)))
    for channel in range(len(audio)):
        members = [n for n in members if len(sounds[n]) > channel and _is_audible(sounds[n], channel)]
        if 0 not in members:
            break
        scales = {n: np.float32(sounds[n][channel].std()) for n in members}
        spectra = {n: np.ascontiguousarray(stft.forward(sounds[n][channel] / scales[n]).T[:, :bins]) for n in members}
        present = _witnesses(spectra, kept, inside)
        if len(members := list(present)) < 2:
            break
        stacks = (np.stack([values[n] for n in members]) for values in (spectra, kept, present))
        track, common.gain[channel] = joint.estimate(*stacks)
        common.track[channel] = track * scales[0]
        common.partners[channel] = sum(present[n].astype(int) for n in members[1:])
    return common


def to_mid_side(audio: np.ndarray) -> np.ndarray:
    return audio if len(audio) == 1 else np.stack([audio[0] + audio[1], audio[0] - audio[1]]) / 2


def from_mid_side(audio: np.ndarray) -> np.ndarray:
    return audio if len(audio) == 1 else np.stack([audio[0] + audio[1], audio[0] - audio[1]])


def to_waveform(spectrum: np.ndarray, stft: Stft, samples: int) -> np.ndarray:
    """Mid and side (channels, frames, lower bins) to audio (channels, samples)."""
    whole = np.pad(spectrum, [(0, 0), (0, 0), (0, stft.bins - spectrum.shape[-1])])
    return from_mid_side(stft.inverse(whole.mT, samples))


def _witnesses(spectra: dict[int, np.ndarray], kept: list[np.ndarray], inside: np.ndarray) -> dict[int, np.ndarray]:
    """The clips that are independent evidence, each with the frames in which it holds clip 0's music.

    Two clips with one foreground would outvote the others, and put it in the track. So the later is left out.
    """
    low = {n: spectrum[:, joint.TELLING] for n, spectrum in spectra.items()}
    foreground = {n: np.abs(low[n]) * kept[n][:, joint.TELLING] ** 2 for n in spectra}
    present = {0: inside[0]}

    def is_copy(n: int, other: int, frames: np.ndarray) -> bool:
        if not frames.any():
            return False
        cosines = joint.agreement(low[n][frames], low[other][frames])
        return joint.common_foreground(cosines, foreground[n][frames], foreground[other][frames]) > SAME_FOREGROUND

    for n in list(spectra)[1:]:
        frames = joint.agreeing_frames(joint.agreement(low[0], low[n]), inside[n])
        if frames.any() and not any(is_copy(n, other, frames & flags) for other, flags in present.items()):
            present[n] = frames
    return present


def _inside(link: Link, times_s: np.ndarray, hop_s: float) -> np.ndarray:
    """The frames whose part of the stretch lies wholly within the partner."""
    first, last = (link.offset_s + (times_s + side * hop_s).clip(0, times_s[-2]) * link.speed for side in (-0.7, 0.7))
    return (first >= -1e-3) & (last <= link.clip.duration_s + 1e-3)


def _is_audible(sound: np.ndarray, channel: int) -> bool:
    return bool(sound[channel].var() > _SILENT * sound[0].var() + 1e-20)


def aligned(link: Link, rate: int, samples: int) -> np.ndarray:
    """The partner's audio on the stretch's timeline, as (channels, samples)."""
    clip = link.clip
    step = float(link.speed * step_to_8k(clip.sample_rate) / step_to_8k(rate))
    margin = 0 if step == 1 else _MARGIN
    start = round(link.offset_s * MONO_RATE * step_to_8k(clip.sample_rate) - margin * step)
    length, first = int((samples + 2 * margin) * step), min(max(start, 0), clip.samples - 1)
    stream = media.AudioStream.open(clip.path, salvage=True)
    blocks = stream.blocks(first / clip.sample_rate, max(start + length, first + 1) / clip.sample_rate)
    audio = excerpt(np.concatenate([np.zeros((clip.channels, 0)), *blocks], axis=1), start - first, length)
    if step != 1:
        audio = excerpt(soxr.resample(audio.T, rate * step, rate).T, margin, samples)
    return audio
