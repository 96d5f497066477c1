"""Single sources for mixtures: a recording at a random speed, in a random room, through random equalisation."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import soxr
from scipy import signal

from bgmsep.backend.arrays import TINY, power
from bgmsep.dsp import bands, templates
from bgmsep.dsp.stft import Stft, fast_length
from bgmsep.models.training.library import Library, Take, join
from bgmsep.synthetic.sounds import RATE, Rng, log_uniform

FRAMES = 216  # 10 s
BINS = int(bands.BAND_EDGES[-1])
_OCTAVE_OF_BIN = np.log2(np.arange(BINS) + 2.0)
_TONAL_BINS = np.arange(14, 200)
_CHROMA_OF_BIN = np.rint(24 * np.log2(_TONAL_BINS)).astype(int) % 24


class Libraries(NamedTuple):
    """Any but the first two may be empty."""

    events: Library
    music: Library
    speech: Library
    vocals: Library  # dry solo singing and rap
    songs: Library
    instruments: Library
    rooms: Library


class Source(NamedTuple):
    spectrum: np.ndarray  # complex64 (1 or 2, FRAMES, BINS): the mid, of unit power, and perhaps the side
    frame_power: np.ndarray  # (FRAMES,), of the mid
    chroma: np.ndarray  # (24,) quarter-tone profile, of zero mean and unit length
    templates: np.ndarray | None = None  # (BANDS, n), learned from another stretch of the same sound


@dataclass(frozen=True)
class Studio:
    """Makes one source, with every choice drawn from `rng`."""

    libraries: Libraries
    rng: Rng

    def event(self) -> Source:
        rng = self.rng
        takes = self.libraries.events.choose(rng, related=rng.choice([1, 4, 12]))
        octaves = rng.choice([0.1, 0.35, 0.8]) * rng.uniform(-1, 1)
        return self._source(takes, octaves, gap_s=rng.choice([0, 0, 0.2, 1]), room_share=0.15, example_share=0.4)

    def speech(self) -> Source:
        rng = self.rng
        if not self.libraries.speech:
            return self.event()
        takes = self.libraries.speech.choose(rng, related=8)
        return self._source(
            takes, rng.normal(0, 0.1), gap_s=rng.choice([0, 0, 0.3]), room_share=0.25, example_share=0.2
        )

    def instrument(self) -> Source:
        """Music that is to be kept, so it always has an example."""
        rng = self.rng
        is_solo = self.libraries.instruments and rng.random() < 0.6
        takes = self.libraries.instruments.choose(rng, related=10) if is_solo else self.libraries.music.choose(rng)
        return self._source(takes, rng.uniform(-0.4, 0.4), room_share=0.3, example_share=1.0)

    def music(self) -> Source:
        """In tune with the vocals: speeds are whole semitones."""
        rng = self.rng
        is_solo = self.libraries.instruments and rng.random() < 0.04
        takes = self.libraries.instruments.choose(rng, related=10) if is_solo else self.libraries.music.choose(rng)
        return self._source(takes, np.rint(rng.normal(0, 2.2)) / 12, room_share=0.1)

    def song(self) -> Source:
        if not self.libraries.songs:
            return self.music()
        return self._source(self.libraries.songs.choose(self.rng), self.rng.normal(0, 0.17), room_share=0.1)

    def vocal(self) -> Source:
        """A lead voice, perhaps doubled, through a mixing desk's presence boost, compressor, delay and reverb."""
        rng = self.rng
        takes = self.libraries.vocals.choose(rng)
        rate, stft = takes[0].rate, _stft_at(takes[0].rate, np.rint(rng.normal(0.5, 1.8)) / 12)
        voice = join(rng, takes, (FRAMES + 1) * stft.hop_samples)[0]
        voice += np.float32(log_uniform(rng, 0.1, 5)) * np.diff(voice, prepend=np.float32(0))
        if rng.random() < 0.15:
            voice = np.tanh(voice * np.float32(rng.uniform(0.2, 1) / (voice.std() + 1e-9)))
        audio = np.stack([voice, np.zeros_like(voice)])
        for _ in range(rng.choice(4, p=[0.55, 0.25, 0.12, 0.08])):  # a second take: the same, with a drifting delay
            knots = np.linspace(0, len(voice), 14)
            times = np.interp(np.arange(len(voice)), knots, knots - rate * rng.uniform(0.005, 0.035, len(knots)))
            double = voice[times.clip(0).astype(int)] * np.float32(rng.uniform(0.3, 0.9))
            audio += double * np.array([[1], [rng.uniform(-1, 1)]], np.float32)
        response = self._reverb(rate, log_uniform(rng, 0.4, 2.5), 2) * np.float32(log_uniform(rng, 0.04, 0.6))
        if rng.random() < 0.3:
            response[:, rng.integers(response.shape[1] // 6, response.shape[1])] += rng.uniform(-0.35, 0.35, 2)
        audio += signal.fftconvolve(voice[None], response, axes=1)[:, : len(voice)]
        return _measured(_spectrum(stft, audio) * self._equaliser(low_cut_share=0.5).astype(np.complex64))

    def _source(
        self, takes: list[Take], octaves: float, *, gap_s: float = 0.0, room_share: float, example_share: float = 0.0
    ) -> Source:
        rng, rate = self.rng, takes[0].rate
        stft, has_example = _stft_at(rate, octaves), rng.random() < example_share
        spare = int(rng.integers(30, 120)) * has_example
        audio = join(rng, takes, (FRAMES + spare + 1) * stft.hop_samples, gap_s)
        in_room = rng.random() < room_share
        if in_room:
            audio = signal.fftconvolve(audio, self._room(rate)[None], axes=1)[:, : audio.shape[1]]
        gains = self._equaliser(low_cut_share=0.6 if in_room else 0.12)
        spectrum = _spectrum(stft, audio)
        source = _measured(spectrum[:, spare:] * gains.astype(np.complex64))
        if not has_example:
            return source
        if rng.random() < 0.3:  # another microphone
            gains = gains * self._equaliser(low_cut_share=0.1)
        band_power = bands.pool((power(spectrum[0, :spare]) * gains**2).T).T
        return source._replace(templates=templates.summarise([templates.loud_frames(band_power + TINY)]).spectra.T)

    def _room(self, rate: int) -> np.ndarray:
        """An impulse response: the direct sound, and a measured or a synthetic tail."""
        rng = self.rng
        if self.libraries.rooms and rng.random() < 0.4:
            samples, room_rate = self.libraries.rooms.choose(rng)[0]
            tail = samples[0, np.abs(samples[0]).argmax() :][: room_rate * 3 // 2].astype(np.float32)
            tail = soxr.resample(np.pad(tail, (0, 100)), room_rate * rng.uniform(0.9, 2), rate, "QQ")
            tail /= np.linalg.norm(tail) + TINY
        else:
            tail = self._reverb(rate, log_uniform(rng, 0.15, 1), 1)[0]
        tail *= log_uniform(rng, 0.1, 1.4)
        tail[0] += 1
        return tail

    def _reverb(self, rate: int, decay_s: float, channels: int) -> np.ndarray:
        """Noise of unit energy that falls by 60 dB in `decay_s`, and its treble faster."""
        rng, time = self.rng, np.arange(int(0.7 * decay_s * rate), dtype=np.float32) / np.float32(decay_s * rate)
        noise = rng.standard_normal((channels, len(time)), dtype=np.float32)
        dull = signal.lfilter(np.array([0.6], np.float32), np.array([1, -0.8], np.float32), noise)
        tail = (dull + noise * np.exp(-4 * time)) * np.exp(-6.9 * time)
        tail[:, : int(rng.uniform(0.02, 0.1) * min(decay_s, 0.5) * rate)] = 0
        return tail / np.linalg.norm(tail, axis=1, keepdims=True)

    def _equaliser(self, low_cut_share: float) -> np.ndarray:
        """A gain for each bin: bumps an octave wide, a tilt, and sometimes the low cut of a phone."""
        rng = self.rng
        gain_db = np.interp(_OCTAVE_OF_BIN, np.arange(1, 12), rng.normal(0, rng.uniform(0, 4), 11))
        gain_db += rng.normal(0.1, 0.8) * _OCTAVE_OF_BIN
        if rng.random() < low_cut_share:
            gain_db -= 15 * np.maximum(rng.uniform(3, 5.3) - _OCTAVE_OF_BIN, 0)
        if rng.random() < 0.1:  # so that bandwidth alone never tells music from an event
            gain_db[rng.choice([372, 744, 744, 1024, 1400]) :] -= 80
        return (10 ** (gain_db / 20)).astype(np.float32)


def _stft_at(rate: int, octaves: float) -> Stft:
    """A longer window, read as the usual one, is the same as playing the sound faster."""
    return Stft(fast_length(BINS * rate / RATE * 2**octaves))


def _spectrum(stft: Stft, audio: np.ndarray) -> np.ndarray:
    cells = stft.forward(audio).mT[:, 1:-1, :BINS]
    return np.pad(cells, ((0, 0), (0, 0), (0, BINS - cells.shape[-1]))) if cells.shape[-1] < BINS else cells


def _measured(spectrum: np.ndarray) -> Source:
    frame_power = np.vecdot(spectrum[0], spectrum[0]).real
    scale = 1 / (frame_power.mean() + 1e-12)
    spectrum *= np.sqrt(scale)
    magnitudes = np.abs(spectrum[0, :, _TONAL_BINS[0] : _TONAL_BINS[-1] + 1]).sum(0)
    chroma = np.bincount(_CHROMA_OF_BIN, magnitudes, 24) / np.bincount(_CHROMA_OF_BIN)
    chroma -= chroma.mean()
    return Source(spectrum, frame_power * scale, chroma / (np.linalg.norm(chroma) + TINY))
