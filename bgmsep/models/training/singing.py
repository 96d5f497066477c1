"""Synthetic singing and rap, because openly licensed songs are scarce.

A speaker's syllables are stretched over a melody, by pitch-synchronous overlap-add (PSOLA; Moulines and
Charpentier, 1990) or by a source-filter vocoder. Real singers are moved to other pitches by the same PSOLA.
"""

from typing import NamedTuple

import numpy as np
import soxr
from scipy import fft, ndimage, signal

from bgmsep.dsp.stft import Stft
from bgmsep.synthetic.sounds import RATE, Rng, harmonics, log_uniform, unit, wander

_HOP = RATE // 100  # between the frames of an analysis
_SCALES = ((0, 2, 4, 5, 7, 9, 11), (0, 2, 4, 7, 9))
_VOCODER = Stft(512)


class Analysis(NamedTuple):
    audio: np.ndarray  # (samples,) at RATE
    pitch_hz: np.ndarray  # (frames,); interpolated where there is none
    voiced: np.ndarray  # (frames,) bool
    loudness: np.ndarray  # (frames,)


def sing(rng: Rng, speech: np.ndarray, samples: int) -> np.ndarray:
    """`samples` of a dry voice that sings the syllables of `speech`."""
    voice = analyse(speech)
    beats = rng.choice([1, 2, 3, 4, 6, 8], 200, p=rng.dirichlet([10, 6, 1.6, 2, 1, 0.4]))
    starts = _note_starts(beats, rng.uniform(0.14, 0.36), samples)
    scale = (rng.integers(12) + 12 * np.arange(11)[:, None] + _SCALES[rng.integers(2)]).ravel()
    centre = np.clip(_midi(np.median(voice.pitch_hz)) + rng.uniform(2, 14), 48, 73)
    walk = np.clip(np.rint(signal.lfilter([1], [1, -0.8], rng.normal(0, rng.uniform(0.6, 1.5), len(starts)))), -5, 5)
    pitch_hz = _glide(rng, scale[np.abs(scale - centre).argmin() + walk.astype(int)], starts, samples)
    melisma = rng.random(len(starts)) < rng.uniform(0, 0.4)
    positions = _syllable_map(rng, voice, starts[~melisma | (starts == 0)], samples)
    render = _psola if rng.random() < 0.75 else _vocode
    return render(rng, voice, positions, pitch_hz) * _phrases(rng, starts, samples, 0.12)


def rap(rng: Rng, speech: np.ndarray, samples: int) -> np.ndarray:
    """The syllables of `speech` on a strict beat, at a raised and flattened pitch."""
    voice = analyse(speech)
    starts = _note_starts(rng.choice([1, 2], 200, p=[0.8, 0.2]), rng.uniform(0.13, 0.21), samples)
    positions = _syllable_map(rng, voice, starts, samples)
    middle = np.median(voice.pitch_hz)
    pitch_hz = middle * rng.uniform(1, 1.5) * (_at(voice.pitch_hz, positions) / middle) ** rng.uniform(0.2, 0.8)
    return _psola(rng, voice, positions, pitch_hz) * _phrases(rng, starts, samples, 0.05)


def transpose(rng: Rng, sound: np.ndarray, semitones: float) -> np.ndarray:
    """The same voice and timing at another pitch, with its formants kept."""
    voice, positions = analyse(sound), np.arange(len(sound), dtype=np.float64)
    return _psola(rng, voice, positions, _at(voice.pitch_hz, positions) * 2 ** (semitones / 12))


def analyse(audio: np.ndarray) -> Analysis:
    """Pitch from 70 to 800 Hz, by the autocorrelation divided by the window's own (Boersma, 1993)."""
    low, window = np.pad(soxr.resample(audio, RATE, 8000, "LQ"), 160), signal.get_window("hann", 320)
    frames = np.lib.stride_tricks.sliding_window_view(low, 320)[::80] * window.astype(np.float32)
    of_window, correlation = (fft.irfft(np.abs(fft.rfft(x, 512)) ** 2)[..., :117] for x in (window, frames))
    loudness = np.sqrt(correlation[:, 0] + 1e-12)
    correlation = correlation / of_window * of_window[0] / loudness[:, None] ** 2
    before, here, after = correlation[:, 9:-2], correlation[:, 10:-1], correlation[:, 11:]
    lags = np.arange(10, 116)
    best = np.arange(len(frames)), ((here - 0.04 * np.log2(lags)) * (here > before) * (here >= after)).argmax(1)
    shift = 0.5 * (after - before)[best] / np.maximum((2 * here - before - after)[best], 1e-6)
    pitch_hz = ndimage.median_filter(8000 / (lags[best[1]] + shift.clip(-1, 1)), 5)
    voiced = ndimage.median_filter((here[best] > 0.55) & (loudness > 0.04 * loudness.max()), 3)
    known = np.flatnonzero(voiced) if voiced.any() else np.arange(len(voiced))
    return Analysis(audio, np.interp(np.arange(len(voiced)), known, pitch_hz[known]), voiced, loudness)


def _midi(frequency_hz: float) -> float:
    return 69 + 12 * np.log2(frequency_hz / 440)


def _at(values: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Values of analysis frames at these sample positions."""
    return np.interp(positions / _HOP, np.arange(len(values)), values)


def _note_starts(beats: np.ndarray, beat_s: float, samples: int) -> np.ndarray:
    starts = (np.cumsum(beats) - beats) * int(beat_s * RATE)
    return starts[starts < samples - 1000]


def _phrases(rng: Rng, starts: np.ndarray, samples: int, rest_share: float) -> np.ndarray:
    """A gain for each sample: notes of slightly unequal strength, and rests."""
    gains = (rng.random(len(starts)) > rest_share) * np.exp(rng.normal(0, 0.2, len(starts)))
    return ndimage.uniform_filter1d(np.repeat(gains, np.diff(starts, append=samples)).astype(np.float32), 2000)


def _glide(rng: Rng, midi: np.ndarray, starts: np.ndarray, samples: int) -> np.ndarray:
    """Each sample's pitch in Hz. It slides between notes, scoops in and out, and has vibrato on long ones."""
    step = 20  # the contour is slow, so it is made at a twentieth of the rate
    size, rate = samples // step + 1, RATE / step
    lengths, looseness = np.diff(starts // step, append=size), log_uniform(rng, 0.25, 2.5)
    age_s = (np.arange(size) - np.repeat(starts // step, lengths)) / rate
    left_s = np.repeat(lengths / rate, lengths) - age_s
    semitones = np.repeat(midi + rng.normal(0, 0.15 * looseness, len(midi)), lengths)
    semitones -= np.repeat(rng.exponential(0.9 * looseness, len(midi)), lengths) * np.exp(-age_s / 0.07)
    semitones -= np.repeat(rng.exponential(0.6 * looseness, len(midi)), lengths) * np.exp(-left_s / 0.06)
    vibrato = np.sin(2 * np.pi * np.cumsum(rng.uniform(4.6, 6.8) + 0.3 * wander(rng, size, 2 * step)) / rate)
    semitones += rng.random() ** 2 * vibrato * np.clip((age_s - 0.15) / 0.3, 0, 1)
    semitones = ndimage.uniform_filter1d(semitones, int(rng.uniform(0.02, 0.12) * rate))
    semitones += looseness * (0.14 * wander(rng, size, 5 * step) + 0.06 * wander(rng, size, 40 * step))
    return np.interp(np.arange(samples) / step, np.arange(size), 440 * 2 ** ((semitones - 69) / 12))


def _syllable_map(rng: Rng, voice: Analysis, starts: np.ndarray, samples: int) -> np.ndarray:
    """For each sample, its position in the speech: a syllable from each start, with only its vowel stretched."""
    strength = ndimage.gaussian_filter1d(voice.loudness * voice.voiced, 2)
    vowels = signal.find_peaks(strength, height=0.25 * strength.max(), distance=11)[0] * _HOP
    vowels = vowels if len(vowels) else np.array([len(voice.audio) // 2])
    onsets = np.minimum(np.diff(vowels, prepend=0) * 0.6, 0.13 * RATE)
    codas = np.minimum(np.diff(vowels, append=len(voice.audio)) * 0.4, 0.1 * RATE)
    order = (np.arange(len(starts)) + rng.integers(len(vowels))) % len(vowels)
    vowels, onsets, codas = vowels[order], onsets[order], codas[order]
    lengths, held = np.diff(starts, append=samples), 0.022 * RATE
    knots = [0, np.minimum(onsets - held, 0.35 * lengths), lengths - np.minimum(codas - held, 0.3 * lengths), lengths]
    times = np.stack([starts + np.clip(time, knot, lengths - 4 + knot) for knot, time in enumerate(knots)], 1)
    places = np.stack([vowels - onsets, vowels - held, vowels + held, vowels + codas], 1)
    return np.interp(np.arange(samples), times.ravel(), places.ravel()).clip(0, len(voice.audio) - 1)


def _pitch_marks(voice: Analysis) -> np.ndarray:
    """One sample of each period: the peak of the low-passed wave."""
    low = signal.sosfiltfilt(signal.butter(2, [60, 1100], "band", fs=RATE, output="sos"), voice.audio)
    low *= np.sign(np.sum(low**3))
    marks, periods = [0], RATE / voice.pitch_hz
    while (last := marks[-1]) < len(low) - RATE // 50:
        period = periods[min(last // _HOP, len(periods) - 1)]
        first = last + int(0.8 * period)
        marks.append(first + int(low[first : last + int(1.2 * period)].argmax()))
    return np.array(marks)


def _psola(rng: Rng, voice: Analysis, positions: np.ndarray, pitch_hz: np.ndarray) -> np.ndarray:
    """A grain of two periods for each new pulse, mixed from the two nearest pitch marks. Consonants are copied."""
    reach, samples = RATE // 60, len(positions)
    marks, audio = _pitch_marks(voice), np.pad(voice.audio, reach)
    pulses = np.flatnonzero(np.diff(np.floor(np.cumsum(pitch_hz / RATE))))
    places = positions[pulses]
    between = np.interp(places, marks, np.arange(len(marks)))
    lower, weight = between.astype(int), (between % 1).astype(np.float32)[:, None]
    is_voiced = _at(voice.voiced, places) > 0.5
    centres = np.where(is_voiced, marks[[lower, np.minimum(lower + 1, len(marks) - 1)]], places.astype(int))
    width = RATE / np.where(
        is_voiced, np.maximum(_at(voice.pitch_hz, places), pitch_hz[pulses] / 1.5), pitch_hz[pulses]
    )
    half = min(int(width.max()) + 1, reach)
    offsets = np.arange(-half, half)
    windows = np.lib.stride_tricks.sliding_window_view(audio, 2 * half)
    first, second = windows[centres + reach - half]
    taper = np.cos(np.minimum(np.abs(offsets) / width[:, None], 1).astype(np.float32) * np.float32(np.pi / 2)) ** 2
    grains = (first + (second - first) * weight) * taper
    out = np.bincount((pulses[:, None] + offsets + half).ravel(), grains.ravel(), samples + 2 * half)
    return _even_out(rng, out[half : half + samples].astype(np.float32))


def _vocode(rng: Rng, voice: Analysis, positions: np.ndarray, pitch_hz: np.ndarray) -> np.ndarray:
    """A pulse train and breath, under the speech's smoothed spectrum."""
    samples, hop = len(positions), _VOCODER.hop_samples
    places = positions[np.minimum(np.arange(_VOCODER.frame_count(samples)) * hop, samples - 1)]
    power = ndimage.uniform_filter(np.abs(_VOCODER.forward(voice.audio)) ** 2, (7, 3)).clip(1e-12)
    envelope = ndimage.uniform_filter1d(np.sqrt(power[:, np.rint(places / hop).astype(int)]), 3)
    voicing = _at(voice.voiced, places).astype(np.float32)
    pulses = _VOCODER.forward(unit(harmonics(pitch_hz, 14000)).astype(np.float32))
    breath = _VOCODER.forward(rng.standard_normal(samples, dtype=np.float32))
    breathiness = log_uniform(rng, 0.02, 0.3) * np.linspace(0.3, 6, _VOCODER.bins, dtype=np.float32)[:, None]
    return _even_out(
        rng, _VOCODER.inverse((pulses * voicing + breath * (1 - voicing + breathiness)) * envelope, samples)
    )


def _even_out(rng: Rng, sound: np.ndarray) -> np.ndarray:
    """Singers hold their level better than speakers."""
    power = ndimage.uniform_filter1d(sound**2, RATE // 12).clip(0)
    return sound * (power + 0.05 * power.mean() + 1e-12) ** np.float32(-rng.uniform(0.1, 0.35))
