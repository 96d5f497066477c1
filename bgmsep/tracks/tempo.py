"""Find a song whose tempo was changed with its pitch kept. Its waveform is lost, but its spectrogram is only stretched.

Each frame of the clip is compared with each of the song, and a straight line through those similarities gives the
tempo and the offset (a Hough transform).
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from bgmsep.backend.arrays import power
from bgmsep.bank.fingerprint import MONO_RATE
from bgmsep.bank.tracks import Track, Tracks
from bgmsep.dsp import bands
from bgmsep.dsp.lengths import UNPADDED
from bgmsep.dsp.smoothing import moving_mean
from bgmsep.dsp.stft import Stft
from bgmsep.support.findings import TrackMatch
from bgmsep.tracks.alignment import FRAME_S, STFT, TELLING

_TEMPOS = np.exp(np.arange(-32, 36) * 0.008)  # 0.77 to 1.32
_CONTRAST = 6.0  # standard deviations above the best lines at other tempos; unrelated songs reach about 2.5
_ALIKE = 0.07  # the similarity, over 0.6 s, from which the song is taken to play
_FEWEST_FRAMES = 60  # 3 s
_LONGEST_S = 900  # of a song; a longer one is searched only that far

_song_features = WeakKeyDictionary[Tracks, np.ndarray]()  # once for all the chunks of all files


class Stretch(NamedTuple):
    tracks: Tracks
    track: Track
    offset_s: float  # the time in the track at the clip's first sample
    tempo: float  # above 1 where the song was made faster
    similarity: np.ndarray  # (frames,) along the line, from -1 to 1

    def is_active(self, times_s: np.ndarray) -> np.ndarray:
        """Whether the song plays at these times of the clip. Gaps of up to 2 s, where an event hides it, are closed."""
        alike = UNPADDED.close(moving_mean(self.similarity, 6) > _ALIKE, 21)
        return alike.take(np.rint(times_s / FRAME_S).astype(int), mode="clip")

    def match(self, duration_s: float) -> TrackMatch:
        times_s = np.arange(len(self.similarity)) * FRAME_S
        start_s, end_s = (round(min(float(t), duration_s), 3) for t in times_s[self.is_active(times_s)][[0, -1]])
        offset_s = round(self.offset_s + start_s * self.tempo, 3)
        return TrackMatch(self.track.name, start_s, end_s, offset_s, round(self.tempo, 3))

    def band_power(self, times_s: np.ndarray) -> np.ndarray:
        """The song's (BANDS, frames) at these times of the clip."""
        stft, rate = Stft.for_rate(self.track.sample_rate), self.track.sample_rate
        starts = np.rint((self.offset_s + self.tempo * times_s) * rate).astype(int) - stft.hop_samples
        audio = self.tracks.audio(self.track, int(starts[0]), int(starts[-1] - starts[0]) + stft.window_samples).mean(0)
        frames = np.lib.stride_tricks.sliding_window_view(audio, stft.window_samples)[starts - starts[0]]
        return bands.pool(power(stft.forward(frames.ravel())[:, 1::2]))  # end to end, they are the odd frames


def find_stretch(mono_8k: np.ndarray, tracks: Tracks) -> Stretch | None:
    """Where and at what tempo a named song plays in an 8 kHz clip, if it does."""
    clip, (track,) = _features(mono_8k), tracks.tracks
    if min(len(clip), track.duration_s / FRAME_S) < _FEWEST_FRAMES:
        return None
    if (song := _song_features.get(tracks)) is None:
        samples = int(min(track.duration_s, _LONGEST_S) * MONO_RATE)
        song = _song_features[tracks] = _features(tracks.mono_8k(track, 0, samples))
    margin = int(_TEMPOS[-1] * len(clip)) + 2  # the song may start or end within the clip
    similarity, frames = np.pad(clip @ song.T, ((0, 0), (margin, margin))), np.arange(len(clip))
    lines = np.lib.stride_tricks.sliding_window_view(similarity, len(song) + margin, axis=1)
    sums = np.stack([lines[frames[::2], np.rint(tempo * frames[::2]).astype(int)].sum(0) for tempo in _TEMPOS])
    best, start = np.unravel_index(sums.argmax(), sums.shape)
    rivals = sums.max(1)[np.abs(np.arange(len(_TEMPOS)) - best) > 4]
    if sums.max() - np.median(rivals) <= _CONTRAST * sums[:, margin:].std() + 1e-3:
        return None

    # Refine about the clip's middle, between frames.
    tempos, shifts = _TEMPOS[best] + np.linspace(-0.008, 0.008, 17)[:, None, None], np.linspace(-1, 1, 9)[:, None]
    places = start + _TEMPOS[best] * frames.mean() + shifts + tempos * (frames - frames.mean())
    places = places.clip(0, similarity.shape[1] - 2)
    below, part = places.astype(int), places % 1
    along = similarity[frames, below] * (1 - part) + similarity[frames, below + 1] * part
    row, column = np.unravel_index(along.sum(-1).argmax(), along.shape[:2])
    offset_s = float(places[row, column, 0] - margin) * FRAME_S
    stretch = Stretch(tracks, track, offset_s, float(tempos[row, 0, 0]), along[row, column].astype(np.float32))
    return stretch if stretch.is_active(frames * FRAME_S).any() else None


def _features(mono_8k: np.ndarray) -> np.ndarray:
    """Unit vectors (frames, bins) of the log spectrum, less its smooth envelope and what is steady over a second."""
    magnitude = np.abs(STFT.forward(mono_8k).T[:, TELLING])
    level = np.log(magnitude + 0.01 * magnitude.mean() + 1e-20)
    level = _less_local_mean(_less_local_mean(level.T, 6).T, 10)
    return level / (np.linalg.norm(level, axis=1, keepdims=True) + 1e-3)


def _less_local_mean(rows: np.ndarray, reach: int) -> np.ndarray:
    sums = np.cumsum(np.pad(rows, ((reach + 1, reach), (0, 0)), "edge"), axis=0, dtype=np.float64)
    return rows - ((sums[2 * reach + 1 :] - sums[: -2 * reach - 1]) / (2 * reach + 1)).astype(np.float32)
