"""An endless supply of training mixtures, made in the STFT domain."""

from collections import deque
from typing import NamedTuple

import numpy as np

from bgmsep.dsp import bands
from bgmsep.dsp.arrays import TINY, power
from bgmsep.dsp.stft import Stft, fast_length
from bgmsep.prior.features import describe
from bgmsep.prior.training.library import Library
from bgmsep.prior.training.sounds import Rng, log_uniform

LONGEST_FRAMES = 208
_BINS = int(bands.BAND_EDGES[-1])
_OCTAVE_OF_BIN = np.log2(np.arange(_BINS) + 2.0)
_RENEWAL = 0.4  # a source costs as much as a training step, so each serves in a few mixtures
_NO_MUSIC_SHARE, _NO_EVENT_SHARE = 0.15, 0.04


class Example(NamedTuple):
    """Band sums (frames, BANDS) that give any mask's exact error, scaled so that the mixture's mean is 1."""

    planes: np.ndarray
    mixture: np.ndarray  # |X|²
    cross: np.ndarray  # Re(X S*)
    event: np.ndarray  # |S|²
    playing: np.ndarray  # (frames / 2,): whether music plays


class Mixer:
    def __init__(self, events: Library, music: Library, rng: Rng) -> None:
        self._events, self._music, self._rng = events, music, rng
        self._recent_events = deque((self._new_event() for _ in range(48)), maxlen=48)
        self._recent_music = deque((self._new_music() for _ in range(48)), maxlen=48)

    def batch(self, clips: int, frames: int) -> list[np.ndarray]:
        """The fields of `clips` examples, stacked."""
        return [np.stack(field) for field in zip(*(self._example(frames) for _ in range(clips)), strict=True)]

    def _example(self, frames: int) -> Example:
        rng = self._rng
        if rng.random() < _RENEWAL * frames / LONGEST_FRAMES:
            self._recent_events.append(self._new_event())
            self._recent_music.append(self._new_music())
        heard = self._stretch(frames) if rng.random() < 0.4 else np.ones(frames, np.float32)
        event = self._crop(self._recent_events, frames) * heard[:, None]
        if rng.random() < 0.2:  # a second sound, or ambience under the first
            event += self._crop(self._recent_events, frames) * log_uniform(rng, 0.03, 1)
        music = self._crop(self._recent_music, frames)
        event_power = power(event).sum(1)
        level_db = rng.uniform(-8, 8) if rng.random() < 0.8 else rng.uniform(-15, 20)
        balance = (event_power @ heard + 1) / (power(music).sum(1) @ heard + 1)
        gain = self._music_gain(heard) * np.float32(np.sqrt(balance) * 10 ** (-level_db / 20))
        kind = rng.random()
        if kind < _NO_MUSIC_SHARE:
            gain *= 0
        elif kind > 1 - _NO_EVENT_SHARE:
            event *= 0
        if rng.random() < 0.12:  # sound that starts late or ends early, in digital silence
            count = int(rng.uniform(0.15, 0.7) ** 2 * frames) + 1
            silent = slice(count) if rng.random() < 0.6 else slice(-count, None)
            event[silent], gain[silent] = 0, 0
        mixture = event + music * gain[:, None]
        if rng.random() < 0.15:  # a low sample rate or a coarse codec
            top = rng.choice([372, 512, 744, 1024, 1400, 1500])
            mixture[:, top:], event[:, top:] = 0, 0
        cell_power = power(mixture).T[None]
        mixture_power = bands.pool(cell_power)
        planes = describe(mixture.T[None, None], cell_power, mixture_power)
        cross, clean = (bands.pool(cells.T).T for cells in ((mixture * event.conj()).real, power(event)))
        scale = 1 / (mixture_power.mean() + TINY)
        playing = (gain[::2] > 0).astype(np.float32)
        return Example(planes[0], mixture_power[0].T * scale, cross * scale, clean * scale, playing)

    def _music_gain(self, heard: np.ndarray) -> np.ndarray:
        """Steady, or starting and stopping, or ducked under the event, or fading."""
        rng, frames = self._rng, len(heard)
        kind = rng.random()
        if kind < 0.12:
            return self._stretch(frames, reach=0.5)
        if kind < 0.18:
            return 1 - np.float32(rng.uniform(0.3, 0.7)) * heard
        if kind < 0.25:
            return np.interp(np.arange(frames), np.linspace(0, frames, 4), rng.uniform(0.2, 1.3, 4)).astype(np.float32)
        return np.ones(frames, np.float32)

    def _stretch(self, frames: int, reach: float = 0.1) -> np.ndarray:
        """Ones over part of the clip, which may run `reach` of its length past either end."""
        length = self._rng.uniform(0.3, 0.8)
        start = self._rng.uniform(-reach * length, 1 - length + reach * length)
        position = np.arange(frames) / frames
        return ((position >= start) & (position < start + length)).astype(np.float32)

    def _crop(self, sources: deque[np.ndarray], frames: int) -> np.ndarray:
        start = self._rng.integers(LONGEST_FRAMES - frames + 1)
        return sources[self._rng.integers(len(sources))][start : start + frames]

    def _new_event(self) -> np.ndarray:
        return self._source(self._events, octaves=self._rng.choice([0.15, 0.35, 0.7]), gaps=True)

    def _new_music(self) -> np.ndarray:
        return self._source(self._music, octaves=self._rng.choice([0.15, 0.35]), gaps=False)

    def _source(self, library: Library, *, octaves: float, gaps: bool) -> np.ndarray:
        """A (frames, bins) spectrum of unit power at a random speed, equalisation and room."""
        rng = self._rng
        # A longer window read as the usual one is the same as playing the sound faster.
        stft = Stft(fast_length(_BINS * 2 ** rng.uniform(-octaves, octaves)))
        sound = library.draw(rng, (LONGEST_FRAMES + 1) * stft.hop_samples, gaps=gaps)
        spectrum = np.zeros((LONGEST_FRAMES, _BINS), np.complex64)
        spectrum[:, : stft.bins] = stft.forward(sound).T[1:-1, :_BINS]
        if rng.random() < 0.15:
            echo = log_uniform(rng, 0.1, 0.5) * np.exp(2j * np.pi * rng.random(_BINS))
            spectrum[1:] += spectrum[:-1] * echo.astype(np.complex64)
        gain_db = np.interp(_OCTAVE_OF_BIN, np.arange(1, 12), rng.normal(0, rng.uniform(0, 4), 11))
        gain_db += rng.normal(0.1, 0.8) * _OCTAVE_OF_BIN
        if rng.random() < 0.15:  # a phone's microphone or speaker
            gain_db -= 15 * np.maximum(rng.uniform(3, 5.5) - _OCTAVE_OF_BIN, 0)
        gain = 10 ** (gain_db / 20)
        spectrum *= (gain / np.sqrt(np.mean(power(spectrum).mean(0) * gain**2) + TINY)).astype(np.float32)
        return spectrum
