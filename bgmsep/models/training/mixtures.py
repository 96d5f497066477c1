"""Training mixtures like real videos, made in the STFT domain. Each is a function of the seed and its step alone."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from bgmsep.backend.arrays import TINY, power, sum_channels
from bgmsep.dsp import bands
from bgmsep.models.features import input_planes
from bgmsep.models.training.sources import BINS, FRAMES, Libraries, Source, Studio
from bgmsep.synthetic.sounds import Rng, log_uniform

# Sources are costly, so each is reused. For each method of `Studio`: new sources a step, and the size of their pool.
_POOLS = {
    "event": (2.2, 64),
    "speech": (1.0, 32),
    "instrument": (0.25, 12),
    "music": (2.0, 56),
    "song": (0.3, 12),
    "vocal": (0.8, 32),
}
_NO_MUSIC_SHARE, _NO_EVENT_SHARE, _STEREO_SHARE = 0.14, 0.04, 0.35
_SPEECH_SHARE, _INSTRUMENT_SHARE = 0.33, 0.07
_SONG_SHARE, _ADDED_VOCAL_SHARE = 0.06, 0.46


class Example(NamedTuple):
    """Band sums (frames, BANDS) that give any mask's exact error, scaled so that the mixture's mean is 1."""

    planes: np.ndarray  # (frames, BANDS, PLANES)
    mixture: np.ndarray  # |X|²
    cross: np.ndarray  # Re(X S*)
    event: np.ndarray  # |S|²
    music_active: np.ndarray  # (frames / 2,)


class Mixer:
    def __init__(self, libraries: Libraries, seed: int) -> None:
        def pool(number: int, kind: str) -> Callable[[int], Source]:
            @lru_cache(maxsize=_POOLS[kind][1] + 24)
            def source(serial: int) -> Source:
                return getattr(Studio(libraries, np.random.default_rng([seed, number + 1, serial])), kind)()

            return source

        self.seed, self.has_vocals = seed, bool(libraries.vocals)
        self._pools = {kind: pool(number, kind) for number, kind in enumerate(_POOLS)}

    def batch(self, step: int, clips: int, frames: int) -> list[np.ndarray]:
        """The fields of `clips` examples, stacked."""
        rng = np.random.default_rng([self.seed, 0, step])
        examples = [_Scene(self, rng, step, frames, rng.random() < _STEREO_SHARE).example() for _ in range(clips)]
        return [np.stack(field) for field in zip(*examples, strict=True)]

    def source(self, kind: str, step: int, rng: Rng) -> Source:
        renewal, size = _POOLS[kind]
        return self._pools[kind](int(step * renewal) + int(rng.integers(size)))


class _Scene:
    """One mixture. Spectra are (channels, frames, BINS), with the mid first and then, in stereo, the side."""

    def __init__(self, mixer: Mixer, rng: Rng, step: int, frames: int, stereo: bool) -> None:
        self.mixer, self.rng, self.step, self.frames, self.stereo = mixer, rng, step, frames, stereo

    def example(self) -> Example:
        rng, frames = self.rng, self.frames
        event_active = self._stretch() if rng.random() < 0.3 else np.ones(frames, np.float32)
        event, templates = self._event(event_active)
        music = self._music()
        event_power, music_power = _frame_power(event), _frame_power(music)
        level_db = rng.uniform(*((-7, 7), (7, 24), (-10, 30))[rng.choice(3, p=[0.47, 0.41, 0.12])])
        balance = (event_power @ event_active + 1e-3) / (music_power @ event_active + 1e-3)
        music_gain = self._music_gain(event_power) * np.float32(np.sqrt(balance) * 10 ** (-level_db / 20))
        event_gain, kind = np.ones(frames, np.float32), rng.random()
        if kind < _NO_MUSIC_SHARE:
            music_gain *= 0
        elif kind > 1 - _NO_EVENT_SHARE:
            event_gain *= 0
        if rng.random() < 0.1:  # sound that starts late or ends early, in digital silence
            count = int(rng.uniform(0.15, 0.7) ** 2 * frames) + 1
            silent = slice(count) if rng.random() < 0.6 else slice(-count, None)
            event_gain[silent], music_gain[silent] = 0, 0
        if rng.random() < 0.15:  # a limiter, or a phone's automatic gain
            total = ndimage.gaussian_filter1d(event_power * event_gain**2 + music_power * music_gain**2, 1.5)
            squeeze = (1 + total / (log_uniform(rng, 0.2, 2) * total.mean() + TINY)) ** -rng.uniform(0.2, 0.5)
            event_gain, music_gain = event_gain * squeeze, music_gain * squeeze
        if (event_gain != 1).any():
            event *= event_gain.astype(np.complex64)[:, None]
        mixture = music * music_gain.astype(np.complex64)[:, None]
        mixture += event
        if rng.random() < 0.2:  # a low sample rate, or a codec's cut-off
            top = rng.choice([372, 512, 744, 744, 1024, 1400, 1500, 1500, 1700])
            mixture[..., top:], event[..., top:] = 0, 0
        if rng.random() < 0.2:
            encoded = self._quantise(mixture)
            mixture, event = encoded, event if music_gain.any() else encoded
        return _measure(mixture, event, templates, music_gain[::2] > 0)

    def _event(self, event_active: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """What is to be kept, and the templates of an example: right, wrong or absent."""
        rng, draw = self.rng, self.rng.random()
        kind = "speech" if draw < _SPEECH_SHARE else "instrument" if draw > 1 - _INSTRUMENT_SHARE else "event"
        source = self._draw(kind)
        event = self._place(self._crop(source)[0], diffuse_share=0.3 if kind == "event" else 0.08)
        event *= event_active.astype(np.complex64)[:, None]
        if rng.random() < (0.6 if kind == "speech" else 0.2):  # ambience, or a second sound
            other = self._draw("speech" if rng.random() < 0.12 else "event")
            gain = np.float32(log_uniform(rng, 0.02, 0.5 if kind == "speech" else 1))
            event += self._place(self._crop(other)[0] * gain, diffuse_share=0.5)
        if kind == "instrument" or (source.templates is not None and rng.random() < 0.35):
            return event, source.templates
        wrong = self._draw("instrument" if rng.random() < 0.25 else "event") if rng.random() < 0.08 else source
        return event, None if wrong is source else wrong.templates

    def _music(self) -> np.ndarray:
        rng, draw = self.rng, self.rng.random()
        backing = self._draw("song" if draw < _SONG_SHARE else "music")
        music = self._widen(self._crop(backing))
        if draw > 1 - _ADDED_VOCAL_SHARE and self.mixer.has_vocals:
            voices = sorted((self._draw("vocal") for _ in range(5)), key=lambda voice: -voice.chroma @ backing.chroma)
            gain = np.float32(10 ** (rng.normal(-1, 3.5) / 20))
            music = music + self._widen(self._crop(voices[0])) * gain
            if rng.random() < 0.15:  # backing vocals
                music += self._widen(self._crop(voices[1])) * (gain * np.float32(rng.uniform(0.2, 0.7)))
        if self.stereo and rng.random() < 0.12:  # a loudspeaker somewhere in the room
            return self._place(music[0], diffuse_share=0.5)
        return music

    def _music_gain(self, event_power: np.ndarray) -> np.ndarray:
        """Steady, or starting and stopping, or ducked under the event, or fading."""
        rng, frames, kind = self.rng, self.frames, self.rng.random()
        if kind < 0.1:
            return self._stretch(reach=0.5)
        if kind < 0.18:
            loud = ndimage.maximum_filter1d(event_power > 0.2 * event_power.mean(), rng.integers(3, 25))
            return 1 - np.float32(rng.uniform(0.3, 0.8)) * ndimage.uniform_filter1d(loud.astype(np.float32), 5)
        if kind < 0.24:
            return np.interp(np.arange(frames), np.linspace(0, frames, 4), rng.uniform(0.2, 1.3, 4)).astype(np.float32)
        return np.ones(frames, np.float32)

    def _place(self, cells: np.ndarray, diffuse_share: float) -> np.ndarray:
        """A new array with a mono source in the centre, at a point to one side, or all around."""
        rng, kind = self.rng, self.rng.random()
        if not self.stereo:
            return cells[None].copy()
        if kind > 0.7:
            return np.stack([cells, np.zeros_like(cells)])
        delay = np.exp(-2j * np.pi * np.arange(BINS) / (2 * BINS) * rng.uniform(-22, 22) * (rng.random() < 0.75))
        right = 2 ** rng.normal(0, 0.6) * delay + log_uniform(rng, 0.02, 0.4) * self._ripple()
        placed = cells * (np.stack([1 + right, 1 - right]) / 2).astype(np.complex64)[:, None, :]
        # Reflections that come later than a frame, which no fixed direction explains.
        spread = log_uniform(rng, 0.2, 1) if kind < 0.7 * diffuse_share else log_uniform(rng, 0.01, 0.1)
        for lag in (1, 2):
            placed[1, lag:] += cells[:-lag] * (spread / lag * self._ripple()).astype(np.complex64)
        return placed

    def _ripple(self) -> np.ndarray:
        """The frequency response, of unit power, of a few milliseconds of reflections."""
        taps = self.rng.normal(size=2 * BINS) * np.exp(-np.arange(2 * BINS) / log_uniform(self.rng, 60, 700))
        return np.fft.rfft(taps / np.linalg.norm(taps))[:BINS]

    def _widen(self, cells: np.ndarray) -> np.ndarray:
        if not self.stereo:
            return cells[:1]
        width = np.float32(log_uniform(self.rng, 0.5, 1.4) if len(cells) == 2 else 0)
        return np.stack([cells[0], cells[-1] * width])

    def _quantise(self, cells: np.ndarray) -> np.ndarray:
        """As a transform codec does: round each coefficient to a step that follows its band's level."""
        parts = cells.view(np.float32).reshape(*cells.shape[:2], -1, 32)
        level = np.sqrt(np.vecdot(parts, parts) / 32) + 1e-12
        level += 10 ** (-self.rng.uniform(40, 70) / 20) * level.max(axis=(0, 2), keepdims=True)
        snr_db = self.rng.uniform(16, 34) - np.linspace(0, 1, parts.shape[2]) ** 0.5 * self.rng.uniform(4, 14)
        step = (level * (np.sqrt(12) * 10 ** (-snr_db / 20)).astype(np.float32))[..., None]
        return (np.rint(parts / step) * step).reshape(*cells.shape[:2], -1).view(np.complex64)

    def _stretch(self, reach: float = 0.1) -> np.ndarray:
        """Ones over part of the clip, which may run `reach` of its length past either end."""
        length = self.rng.uniform(0.3, 0.8)
        start = self.rng.uniform(-reach * length, 1 - length + reach * length)
        position = np.arange(self.frames) / self.frames
        return ((position >= start) & (position < start + length)).astype(np.float32)

    def _draw(self, kind: str) -> Source:
        return self.mixer.source(kind, self.step, self.rng)

    def _crop(self, source: Source) -> np.ndarray:
        """Of three stretches, the loudest, so that short ones are seldom silent."""
        starts = self.rng.integers(FRAMES - self.frames + 1, size=3)
        start = max(starts, key=lambda first: source.frame_power[first : first + self.frames].sum())
        return source.spectrum[:, start : start + self.frames]


def _frame_power(cells: np.ndarray) -> np.ndarray:
    return np.vecdot(cells, cells).real.sum(0)


def _measure(mixture: np.ndarray, event: np.ndarray, templates: np.ndarray | None, active: np.ndarray) -> Example:
    cross, clean = (_pooled_product(cells, event) for cells in (mixture, event))
    if len(mixture) == 2:
        mixture, cross, clean = np.stack([mixture[0] + mixture[1], mixture[0] - mixture[1]]), 2 * cross, 2 * clean
    spectrum = mixture.mT[None]
    cell_power = sum_channels(power(spectrum))
    band_power = bands.pool(cell_power)
    planes = input_planes(spectrum, cell_power, band_power, templates=None if templates is None else templates[None])
    scale = 1 / (band_power.mean() + TINY)
    return Example(planes[0], band_power[0].T * scale, cross * scale, clean * scale, active.astype(np.float32))


def _pooled_product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Re(first · conj(second)), summed over channels and each band's bins: (frames, BANDS)."""
    products = sum_channels(first.view(np.float32) * second.view(np.float32))
    return bands.pool((products[:, ::2] + products[:, 1::2]).T).T
