"""A synthetic scene for the demo and for checks that must run without recordings."""

import numpy as np

RATE = 44100
_CHORDS = ((0, 4, 7), (7, 11, 14), (9, 12, 16), (5, 9, 12))  # semitones above the key note
_LOUDNESS = 0.05  # root mean square


def music(seconds: float = 10, seed: int = 0, rate: int = RATE) -> np.ndarray:
    """Chords, a bass and a tune on plucked strings. Each seed is another piece."""
    rng, out = np.random.default_rng(seed), np.zeros(round(seconds * rate), np.float32)
    key_hz, beat_s = 130.81 * 2 ** (rng.integers(8) / 12), rng.uniform(0.24, 0.34)
    for beat in range(int(seconds / beat_s) + 1):
        chord = _CHORDS[beat // 8 % 4]
        notes = [(rng.choice(chord) + rng.choice([12, 24]), 0.7, 0.8)]
        if beat % 2 == 0:
            notes.append((chord[0] - 12, 0.7, 0.9))
        if beat % 4 == 0:
            notes += [(semitones, 1.5, 0.5) for semitones in chord]
        for semitones, length_s, level in notes:
            pitch_hz = key_hz * 2 ** (semitones / 12)
            _add(out, level * rng.uniform(0.7, 1) * _pluck(pitch_hz, length_s, rate, rng), round(beat * beat_s * rate))
    return _level(out)


def event(seconds: float = 10, seed: int = 0, rate: int = RATE) -> np.ndarray:
    """Something like a dog's barks, then a saw, in turn."""
    rng, out = np.random.default_rng(seed), np.zeros(round(seconds * rate), np.float32)
    for start_s in np.arange(0.3, seconds, 5):
        for delay_s in np.cumsum(rng.uniform(0.35, 0.7, 4)) - 0.35:
            arch = np.sin(np.pi * np.linspace(0, 1, int(rng.uniform(0.18, 0.26) * rate)) ** 0.6)
            bark = _rasp(rng.uniform(260, 330) * (1 + 0.7 * arch), 0.5, 900, rate, rng) * arch**2
            _add(out, 2.5 * bark, round((start_s + delay_s) * rate))
        rev = np.sin(np.pi * np.linspace(0, 1, 2 * rate)) ** 0.5
        saw = _rasp(60 + 110 * rev + 6 * np.sin(np.linspace(0, rng.uniform(20, 30), len(rev))), 1.0, 1800, rate, rng)
        _add(out, 0.8 * saw * rev, round((start_s + 2.5) * rate))
    return _level(out)


def _pluck(pitch_hz: float, length_s: float, rate: int, rng: np.random.Generator) -> np.ndarray:
    time = np.arange(int(length_s * rate), dtype=np.float32) / rate
    partials = np.arange(1, min(9, rate / 2 / pitch_hz), dtype=np.float32)[:, None]
    phases = 2 * np.pi * (float(pitch_hz) * partials * time + rng.random(partials.shape, np.float32))
    tone = (np.sin(phases) * np.exp(-time * (1.5 + partials) / length_s) / partials**1.3).sum(0)
    return tone * np.minimum(1, np.minimum(time / 0.004, time[::-1] / 0.05))


def _rasp(pitch_hz: np.ndarray, breath: float, formant_hz: float, rate: int, rng: np.random.Generator) -> np.ndarray:
    """A jittery sawtooth and noise, through one broad resonance."""
    phase = np.cumsum(pitch_hz * (1 + 0.15 * rng.normal(size=len(pitch_hz))) / rate)
    source = np.diff(phase % 1, prepend=0) + 0.1 * breath * rng.normal(size=len(phase)) * (1 - phase % 1) ** 2
    octaves = np.log2((np.fft.rfftfreq(len(source), 1 / rate) + 1) / formant_hz)
    sound = np.fft.irfft(np.fft.rfft(source) * np.exp(-(octaves**2) / 2.5), len(source))
    return sound / sound.std()


def _add(out: np.ndarray, sound: np.ndarray, start: int) -> None:
    room = out[start : start + len(sound)]
    room += sound[: len(room)]


def _level(sound: np.ndarray) -> np.ndarray:
    return sound * np.float32(_LOUDNESS / (sound.std() + 1e-9))
