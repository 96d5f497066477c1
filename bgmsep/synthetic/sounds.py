"""Synthetic events that are tonal but not music: calls, sirens, beeps, engines, clanks, and noise."""

import numpy as np
from scipy import signal

RATE = 44100
Rng = np.random.Generator


def log_uniform(rng: Rng, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def wander(rng: Rng, samples: int, rate_hz: float) -> np.ndarray:
    """A random curve of about unit size that turns `rate_hz` times a second."""
    knots = rng.normal(size=int(samples / RATE * rate_hz) + 3)
    position = np.arange(samples) * (rate_hz / RATE) + rng.random()
    index = position.astype(int)
    part = position - index
    return knots[index] + (knots[index + 1] - knots[index]) * part * part * (3 - 2 * part)


def harmonics(pitch_hz: np.ndarray, top_hz: float = 12000) -> np.ndarray:
    """Equal harmonics of a moving pitch, up to `top_hz` at its highest (the Dirichlet kernel)."""
    count = max(1, int(top_hz / pitch_hz.max()))
    half_phase = np.pi * (np.cumsum(pitch_hz / RATE) % 1) + 1e-7
    return np.sin((2 * count + 1) * half_phase) / (2 * np.sin(half_phase)) - 0.5


def colour(rng: Rng, sound: np.ndarray, low_hz: float = 200) -> np.ndarray:
    """Pass through a few random resonances."""
    peaks = [signal.iirpeak(log_uniform(rng, min(low_hz, 4000), 6000), rng.uniform(1.5, 9), RATE) for _ in range(3)]
    return unit(np.sum([signal.lfilter(*peak, sound) * log_uniform(rng, 0.1, 1) for peak in peaks], axis=0))


def reverberate(rng: Rng, sound: np.ndarray, wet: float) -> np.ndarray:
    length = int(log_uniform(rng, 0.1, 1.5) * RATE)
    tail = rng.normal(size=length) * np.exp(-6 * np.arange(length) / length)
    tail *= wet / np.linalg.norm(tail)
    tail[0] = 1
    return signal.oaconvolve(sound.astype(np.float32), tail.astype(np.float32))[: len(sound)]


def unit(sound: np.ndarray) -> np.ndarray:
    return sound / (np.sqrt(np.mean(sound**2)) + 1e-12)


def _fade(rng: Rng, samples: int) -> np.ndarray:
    rise, fall = rng.uniform(0.02, 0.3), rng.uniform(0.4, 0.95)
    return np.interp(np.arange(samples) / samples, [0, rise, fall, 1], [0, 1, rng.uniform(0.4, 1), 0])


def _repeat(rng: Rng, samples: int, takes: list[np.ndarray], gap_s: float, looseness: float) -> np.ndarray:
    out, start = np.zeros(samples), 0
    while start < samples:
        take = takes[rng.integers(len(takes))][: samples - start]
        out[start : start + len(take)] += take * np.exp(0.4 * looseness * rng.normal())
        start += len(take) + int(gap_s * RATE * np.exp(looseness * rng.normal()))
    return out


def call(rng: Rng, samples: int) -> np.ndarray:
    """An animal's cry: an arched, wavering, often rough pitch through resonances."""
    pitch_hz, length_s = log_uniform(rng, 90, 1400), log_uniform(rng, 0.15, 1.8)
    roughness, flutter_hz, flutter = rng.uniform(0, 0.8) ** 2, log_uniform(rng, 6, 70), rng.uniform(0, 1) ** 3
    takes = []
    for _ in range(3):
        length = int(length_s * rng.uniform(0.6, 1.3) * RATE)
        arch = np.sin(np.pi * np.linspace(0.03, 1, length) ** log_uniform(rng, 0.4, 2)) ** rng.uniform(0.3, 1)
        octaves = rng.uniform(0.03, 0.6) * arch + log_uniform(rng, 0.01, 0.15) * wander(rng, length, 3 / length_s)
        octaves += 0.06 * roughness * wander(rng, length, 90) + 0.08 * rng.normal()
        voice = unit(harmonics(pitch_hz * 2**octaves)) + roughness * rng.normal(size=length)
        voice *= 1 + flutter * np.sin(2 * np.pi * flutter_hz / RATE * np.arange(length))
        takes.append(voice * _fade(rng, length))
    return colour(rng, _repeat(rng, samples, takes, log_uniform(rng, 0.05, 0.8), 0.6), pitch_hz)


def whistle(rng: Rng, samples: int) -> np.ndarray:
    """Birds, owls, kettles and squeaks: nearly pure glides."""
    pitch_hz, length_s = log_uniform(rng, 350, 5500), log_uniform(rng, 0.05, 1.2)
    overtone, swing = log_uniform(rng, 0.01, 0.6), log_uniform(rng, 0.015, 0.35)
    takes = []
    for _ in range(rng.integers(1, 6)):
        length = int(length_s * rng.uniform(0.6, 1.4) * RATE)
        octaves = swing * wander(rng, length, log_uniform(rng, 1, 6) / length_s) + 0.005 * wander(rng, length, 60)
        phase = 2 * np.pi * np.cumsum(np.minimum(pitch_hz * 2**octaves, 10000) / RATE)
        takes.append((np.sin(phase) + overtone * np.sin(2 * phase)) * _fade(rng, length))
    return _repeat(rng, samples, takes, length_s * log_uniform(rng, 0.2, 2), 0.7)


def siren(rng: Rng, samples: int) -> np.ndarray:
    cycle = (np.arange(samples) * (log_uniform(rng, 0.15, 6) / RATE) + rng.random()) % 1
    sweep = (np.sin(np.pi * cycle), np.sqrt(cycle), np.abs(2 * cycle - 1), (cycle > 0.5) * 0.5)[rng.integers(4)]
    pitch_hz = log_uniform(rng, 350, 1000)
    octaves = rng.uniform(0.4, 1.2) * sweep + 0.015 * wander(rng, samples, 0.7)
    return colour(rng, harmonics(pitch_hz * 2**octaves, 8000), pitch_hz)


def beep(rng: Rng, samples: int) -> np.ndarray:
    """Alarms, horns and phones: one unchanging sound, repeated."""
    length, pitch_hz = int(log_uniform(rng, 0.06, 1.2) * RATE), log_uniform(rng, 300, 4000)
    time = np.arange(length) / RATE
    ratios = (1, rng.uniform(1.05, 1.4))[: rng.integers(1, 3)]
    tone = sum(harmonics(pitch_hz * r * (1 + 0.002 * wander(rng, length, 20)), rng.choice([1, 9000])) for r in ratios)
    trill = np.sin(2 * np.pi * rng.uniform(12, 30) * time) > rng.choice([-2, -2, 0])
    take = tone * trill * np.minimum(1, np.minimum(time, time[::-1]) / 0.005)
    return colour(rng, _repeat(rng, samples, [take], log_uniform(rng, 0.05, 1), rng.choice([0, 0, 0.5])), pitch_hz)


def engine(rng: Rng, samples: int) -> np.ndarray:
    """Motors, saws, rotors and insects: a drifting pulse train over noise."""
    octaves = log_uniform(rng, 0.004, 0.4) * wander(rng, samples, log_uniform(rng, 0.2, 2))
    pitch_hz = log_uniform(rng, 12, 350) * 2 ** (octaves + log_uniform(rng, 0.002, 0.03) * wander(rng, samples, 40))
    pulses = colour(rng, harmonics(pitch_hz), 60) * (1 + 0.25 * wander(rng, samples, 25))
    throb = 1 + rng.random() * np.cos(2 * np.pi * np.cumsum(pitch_hz / RATE))
    return pulses + log_uniform(rng, 0.1, 2) * noise(rng, samples) * throb


def clank(rng: Rng, samples: int) -> np.ndarray:
    """Knocks, ticks and struck things: inharmonic ringing after a burst."""
    decay_s, lowest_hz = log_uniform(rng, 0.004, 0.25), log_uniform(rng, 150, 3000)
    time = np.arange(int(6 * decay_s * RATE)) / RATE
    modes_hz = lowest_hz * np.exp(rng.uniform(0, 1.9, (rng.integers(3, 12), 1)))
    modes = np.sin(2 * np.pi * modes_hz * time) * np.exp(-time / (decay_s * rng.uniform(0.2, 1, modes_hz.shape)))
    burst = rng.normal(size=len(time)) * np.exp(-time / log_uniform(rng, 0.002, 0.03))
    takes = [rng.uniform(0, 1, len(modes)) ** 2 @ modes + burst for _ in range(3)]
    return _repeat(rng, samples, takes, log_uniform(rng, 0.05, 0.9), rng.choice([0, 0.7, 1]))


def noise(rng: Rng, samples: int) -> np.ndarray:
    """Wind, water, traffic and room tone."""
    white = rng.normal(size=samples)
    rumble = unit(signal.lfilter(*signal.butter(1, log_uniform(rng, 40, 3000), fs=RATE), white))
    swell = np.exp(log_uniform(rng, 0.03, 0.7) * wander(rng, samples, log_uniform(rng, 0.2, 8)))
    return unit((rumble + log_uniform(rng, 0.05, 3) * colour(rng, white, 80)) * swell)


KINDS = (call, call, call, whistle, whistle, siren, beep, engine, engine, clank, noise)


def synthesise_event(rng: Rng, seconds: float) -> np.ndarray:
    """One random event, as if recorded in some place."""
    samples = int(seconds * RATE)
    sound = unit(reverberate(rng, KINDS[rng.integers(len(KINDS))](rng, samples), log_uniform(rng, 0.03, 0.8)))
    return sound + log_uniform(rng, 0.001, 0.1) * noise(rng, samples)
