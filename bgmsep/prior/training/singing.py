"""Synthetic singing, because openly licensed songs are scarce.

A speaker's vowels are stretched over a melody in the backing track's key.
"""

import numpy as np
from scipy import ndimage, signal

from bgmsep.dsp.stft import Stft
from bgmsep.prior.training.sounds import RATE, Rng, harmonics, log_uniform, reverberate, unit, wander

_STFT = Stft(512)
_MAJOR_SCALE = np.array([0, 2, 4, 5, 7, 9, 11])


def add_singer(rng: Rng, backing: np.ndarray, speech: np.ndarray) -> np.ndarray:
    """`backing` with one or two voices singing the sounds of `speech`."""
    samples = len(backing)
    notes = _notes_in_key(backing)
    degrees, starts, sung = _compose(rng, samples, int(np.abs(notes - rng.uniform(50, 70)).argmin()))
    envelope, voicing = _stretch_vowels(rng, speech, starts, _STFT.frame_count(samples))
    source = _voice(rng, notes[degrees], starts, samples)
    if rng.random() < 0.35:  # doubled, or in thirds
        source += rng.uniform(0.3, 1) * _voice(rng, notes[degrees + rng.choice([0, 0, 2, -2])], starts, samples)
    breath = _STFT.forward(rng.standard_normal(samples, dtype=np.float32))
    breathiness = log_uniform(rng, 0.02, 0.3) * np.linspace(0.3, 6, _STFT.bins, dtype=np.float32)[:, None]
    excitation = _STFT.forward(source.astype(np.float32)) * voicing + breath * (1 - voicing + breathiness)
    gate = ndimage.uniform_filter1d(np.repeat(sung, np.diff(starts, append=samples)).astype(np.float32), 3000)
    voice = _STFT.inverse(excitation * envelope, samples) * gate
    voice += log_uniform(rng, 0.1, 4) * np.diff(voice, prepend=0)  # a mixing desk's presence boost
    voice = unit(reverberate(rng, voice, log_uniform(rng, 0.03, 0.6)))
    return unit(backing) + voice * 10 ** (rng.uniform(-6, 5) / 20)


def _notes_in_key(backing: np.ndarray) -> np.ndarray:
    """MIDI numbers of the major scale that holds most of the track's energy."""
    frequency, density = signal.welch(backing, RATE, nperseg=16384, noverlap=0)
    tonal = (frequency > 100) & (frequency < 2000)
    pitch_class = np.rint(69 + 12 * np.log2(frequency[tonal] / 440)).astype(int) % 12
    chroma = np.bincount(pitch_class, np.sqrt(density[tonal]), 12)
    key = max(range(12), key=lambda root: chroma[(root + _MAJOR_SCALE) % 12].sum())
    return (key + 12 * np.arange(1, 9)[:, None] + _MAJOR_SCALE).ravel()


def _compose(rng: Rng, samples: int, centre: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each note's scale degree, first sample, and whether it is sung or a rest."""
    beats = rng.choice([1, 2, 3, 4, 6], 200, p=[0.5, 0.28, 0.08, 0.09, 0.05])
    starts = (np.cumsum(beats) - beats) * int(rng.uniform(0.14, 0.34) * RATE)
    starts = starts[starts < samples - 1000]
    walk = signal.lfilter([1], [1, -0.8], rng.normal(0, 1.2, len(starts)))
    return centre + np.clip(np.rint(walk), -5, 5).astype(int), starts, rng.random(len(starts)) > 0.15


def _voice(rng: Rng, midi: np.ndarray, starts: np.ndarray, samples: int) -> np.ndarray:
    """A flat-spectrum source that slides between notes, scoops in and out, and trembles on long ones."""
    lengths = np.diff(starts, append=samples)
    looseness = log_uniform(rng, 0.5, 2.2)
    age_s = (np.arange(samples) - np.repeat(starts, lengths)) / RATE
    semitones = np.repeat(midi + rng.normal(0, 0.15 * looseness, len(midi)), lengths)
    semitones -= np.repeat(rng.exponential(0.8 * looseness, len(midi)), lengths) * np.exp(-age_s / 0.06)
    left_s = np.repeat(lengths / RATE, lengths) - age_s
    semitones -= np.repeat(rng.exponential(0.5 * looseness, len(midi)), lengths) * np.exp(-left_s / 0.05)
    vibrato = np.sin(2 * np.pi * np.cumsum(rng.uniform(4.8, 6.5) + 0.3 * wander(rng, samples, 2)) / RATE)
    semitones += rng.random() ** 2 * 0.8 * vibrato * np.clip((age_s - 0.15) / 0.3, 0, 1)
    semitones = ndimage.uniform_filter1d(semitones, int(rng.uniform(0.03, 0.11) * RATE))
    semitones += looseness * (0.14 * wander(rng, samples, 5) + 0.06 * wander(rng, samples, 40))
    return unit(harmonics(440 * 2 ** ((semitones - 69) / 12), 14000))


def _stretch_vowels(rng: Rng, speech: np.ndarray, starts: np.ndarray, frames: int) -> tuple[np.ndarray, np.ndarray]:
    """Spectral envelope (bins, frames) and voicing (frames,), with one syllable to a note."""
    power = np.abs(_STFT.forward(speech.astype(np.float32))) ** 2 + 1e-12
    envelope = np.sqrt(ndimage.uniform_filter(power, (7, 3)).clip(1e-12))
    low, total = power[:35].sum(0), power.sum(0)
    loudness = ndimage.gaussian_filter1d(np.sqrt(low), 2)
    vowels = signal.find_peaks(loudness, height=0.25 * loudness.max(), distance=10)[0]
    vowels = np.resize(np.roll(vowels, rng.integers(99)), len(starts)) if len(vowels) else np.zeros(len(starts))
    first = starts // _STFT.hop_samples
    last = np.append(first[1:], frames) - 1
    times = np.stack([first, first + 4, np.maximum(last - 3, first + 4), np.maximum(last, first + 4)], 1).ravel()
    position = np.interp(np.arange(frames), times, (vowels[:, None] + np.array([-7, -2, 2, 6])).ravel())
    position = np.clip(np.rint(position), 0, len(total) - 1).astype(int)
    evened = envelope * (total + 0.02 * total.max()) ** -0.35  # singers and compressors even out the level
    voicing = np.clip(2 * low / total - 0.3, 0, 1)[position]
    return ndimage.uniform_filter1d(evened[:, position], 3), voicing
