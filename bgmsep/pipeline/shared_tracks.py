"""Clean a file with the help of others that hold the same music."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from bgmsep.dsp.stft import Stft
from bgmsep.pipeline.engine import Result
from bgmsep.pipeline.packing import ChunkRequest
from bgmsep.support.findings import SHARED_METHOD, Findings, Span, TrackMatch
from bgmsep.tracks.grouping import Sharing
from bgmsep.tracks.joint import over_frames
from bgmsep.tracks.sharing import Common, find_common, to_mid_side, to_waveform
from bgmsep.tracks.survey import Surveys

Blind: TypeAlias = Callable[[Iterable[ChunkRequest]], Iterator[Result]]

_MOST_FOREGROUND = 0.15  # of the common sound's power; with more, it is not only music
_REACH, _MARGIN = 3, 6  # frames on each side: over which that is judged, and which are spared with it
_LEAST_EXPLAINED = 0.5  # of the power of the blind music; with less, the clip has other music than the shared track
_EXPLAINED_REACH = 10  # frames on each side


@dataclass(frozen=True)
class SharingEngine:
    """Takes the place of a `Separator`'s engine for one file. Where no partner helps, the result is that engine's."""

    blind: Blind
    surveys: Surveys
    sharings: Sequence[Sharing]

    def __call__(self, requests: Iterable[ChunkRequest]) -> Iterator[Result]:
        by_start = {round(sharing.stretch.start_s, 3): sharing for sharing in self.sharings}
        for request in requests:
            (result,) = self.blind([request])
            sharing = by_start.get(round(request.start_s, 3))
            # A track that the bank has is known better than any that can be learned.
            can_help = result.is_finite and not result.findings.tracks and len(request.audio) <= 2
            yield self._improve(request, result, sharing) if sharing and can_help else result

    def _improve(self, request: ChunkRequest, blind: Result, sharing: Sharing) -> Result:
        audio, rate = request.audio.astype(np.float32), request.sample_rate
        stft, samples = Stft.for_rate(rate), audio.shape[1]
        common = find_common(self.surveys, sharing.stretch, audio, rate, sharing.links)
        shared, trusted, is_spared = shared_music(self.blind, common, rate, samples)
        masked = stft.forward(to_mid_side(blind.music.astype(np.float32))).mT[..., : shared.shape[-1]]
        by_partners, alone = (
            over_frames(_energy(part * trusted[..., None]), _EXPLAINED_REACH) for part in (shared, masked)
        )
        trusted &= (by_partners > _LEAST_EXPLAINED * alone) & (by_partners > 0)
        if not trusted.any():
            return blind
        # Where a mask has a part in both estimates neither is always the better, so their mean is taken.
        change = (shared - masked) * (trusted * np.where(is_spared, 0.5, 1).astype(np.float32))[..., None]
        music = blind.music + to_waveform(change, stft, samples)
        spans = _spans(trusted[0], stft.hop_samples / rate, samples / rate)
        (start_s, _), (_, end_s) = spans[0], spans[-1]
        offset_s, speed = round(sharing.offset_s + start_s * sharing.speed, 5), round(sharing.speed, 6)
        match = TrackMatch(sharing.track, round(start_s, 5), round(end_s, 5), max(offset_s, 0.0), speed)
        findings = Findings.merge([blind.findings, Findings((SHARED_METHOD,), spans, tracks=(match,))])
        return blind._replace(music=music, findings=findings, music_energy=float(np.square(music, dtype=float).sum()))


def shared_music(blind: Blind, common: Common, rate: int, samples: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The music (channels, frames, bins) in the common sound, the frames in which it is known, and those spared.

    Clips may also share a voice-over or an effect. So the common sound, which is free of the clips' own events, is
    itself separated blind. Where much of it is foreground, that foreground is spared; where it has no music, nothing
    is known.
    """
    stft, is_known = Stft.for_rate(rate), (common.partners > 0) & (common.partners[0] > 0)
    spectrum = common.track * (common.gain * is_known)[..., None]
    sound = to_waveform(spectrum, stft, samples)
    (result,) = blind([ChunkRequest(sound, rate)])
    foreground = stft.forward(to_mid_side(sound - result.music)).mT[..., : spectrum.shape[-1]]
    whole, kept = (over_frames(_energy(part), _REACH) for part in (spectrum, foreground))
    is_spared = over_frames(kept > _MOST_FOREGROUND * whole, _MARGIN) > 0
    has_music, times_s = np.zeros(len(whole), bool), np.arange(len(whole)) * stft.hop_samples / rate
    for start_s, end_s in result.findings.music_spans:
        has_music |= (times_s >= start_s) & (np.minimum(times_s, samples / rate - 1e-3) <= end_s)
    return spectrum - foreground * is_spared[:, None], is_known & has_music, is_spared


def _energy(spectrum: np.ndarray) -> np.ndarray:
    return np.sum(np.abs(spectrum) ** 2, axis=(0, 2))


def _spans(flags: np.ndarray, hop_s: float, end_s: float) -> tuple[Span, ...]:
    edges = (np.flatnonzero(np.diff(flags, prepend=False, append=False)) - 0.5) * hop_s
    return tuple((start, end) for start, end in edges.clip(0, end_s).reshape(-1, 2).tolist())
