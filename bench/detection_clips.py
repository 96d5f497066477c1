"""Recordings like those that `detect` is given, with the truth about their music."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.random import Generator, default_rng

from bench.mixtures import RATE, WHOLE, Clip, Corpus, as_aac, mono, ratio_db, stereo

LEVELS_DB = (-30, 10)  # of the music against the rest, while it plays
LONG_S = 60
_STEP = RATE // 20


@dataclass(frozen=True)
class Truth:
    music: np.ndarray  # its energy in each step; 0 where none plays
    rest: np.ndarray
    is_speech: bool

    @property
    def duration_s(self) -> float:
        return len(self.rest) * _STEP / RATE

    def during(self, start_s: float, end_s: float) -> "Truth":
        first = min(int(start_s * RATE / _STEP), len(self.rest) - 1)
        steps = slice(first, max(round(end_s * RATE / _STEP), first + 1))
        return Truth(self.music[steps], self.rest[steps], self.is_speech)

    def while_playing(self) -> "Truth":
        return Truth(self.music[self.music > 0], self.rest[self.music > 0], self.is_speech)

    @property
    def music_share(self) -> float:
        """Of the time."""
        return float(np.mean(self.music > 0))

    @property
    def level_db(self) -> float:
        return ratio_db(np.sqrt(self.music), np.sqrt(self.rest))


def detection_clips(corpus: Corpus, half: int, count: int) -> Iterator[tuple[np.ndarray, int, Truth]]:
    """Audio, its rate and its truth. Every second one has music. Halves 0 and 1 share no recording or class of sound.

    Nine in ten last 2 to 20 s, and the rest one or two minutes. Half are speech. A third of the music plays for only
    a part of the time. Two in five are stereo, one in five is at 16 kHz, and three in ten have been MP3 or AAC.
    """
    rng, speech = default_rng(half), corpus.speech()[half::2]
    classes = {label: paths for label, paths in (corpus.everyday() | corpus.events()).items() if label != "speech"}
    sounds = [classes[label] for label in sorted(classes)[half::2]]
    tracks = [corpus.music(sung=sung)[half::2] for sung in (False, True)]
    for number in range(count):
        duration_s = rng.uniform(LONG_S, 2 * LONG_S) if number // 2 % 10 == 9 else 2 * 10 ** rng.random()
        samples = _STEP * round(duration_s * RATE / _STEP)
        rest = _strung(sounds[rng.integers(len(sounds))], samples, rng)
        if is_speech := rng.random() < 0.5:
            voice = _strung(speech, samples, rng)
            rest = voice + _at_level(rest, voice, rng.uniform(-50, -10))
        rest = rest * np.float32([[1], [rng.uniform(0.5, 1)]] if rng.random() < 0.4 else [[1]])
        music = _music(tracks[number // 2 % 2], rest, rng) if number % 2 else np.zeros_like(rest)
        energies = (np.square(part).sum(0).reshape(-1, _STEP).sum(1) for part in (music, rest))
        yield *_as_saved(rest + music, rng), Truth(*energies, is_speech)


def _strung(paths: Sequence[Path], samples: int, rng: Generator) -> np.ndarray:
    """Recordings at random, end to end, each at a peak of 1."""
    pieces: list[np.ndarray] = []
    while sum(map(len, pieces)) < samples:
        sound = mono(paths[rng.integers(len(paths))])
        pieces.append(sound[0 if pieces else rng.integers(len(sound) // 2) :] / abs(sound).max())
    return np.hstack(pieces)[:samples] + 1e-4 * rng.standard_normal(samples, np.float32)  # a microphone's floor


def _at_level(sound: np.ndarray, beside: np.ndarray, level_db: float) -> np.ndarray:
    return sound * np.float32(10 ** ((level_db - ratio_db(sound, beside)) / 20))


def _music(tracks: Sequence[Path], rest: np.ndarray, rng: Generator) -> np.ndarray:
    total, track = rest.shape[1], stereo(tracks[rng.integers(len(tracks))])
    length = round(rng.uniform(2 * RATE, min(total, 20 * RATE))) if rng.random() < 1 / 3 else total
    start, music = rng.integers(total - length + 1), np.zeros_like(rest)
    song = track.take(rng.integers(max(track.shape[1] - length, 1)) + np.arange(length), axis=1, mode="wrap")
    song, playing = song if len(rest) == 2 else song.mean(0), np.s_[:, start : start + length]
    music[playing] = _at_level(song, rest[playing], rng.uniform(*LEVELS_DB))
    return music


def _as_saved(audio: np.ndarray, rng: Generator) -> tuple[np.ndarray, int]:
    audio, draw = 0.9 * audio / abs(audio).max(), rng.random()
    if draw < 0.2:
        return soxr.resample(audio.T, RATE, 16_000).T, 16_000
    if draw < 0.3:
        return as_aac(Clip(audio, audio, WHOLE)).mixture, RATE
    if draw < 0.5:
        soundfile.write(file := io.BytesIO(), audio.T, RATE, format="MP3")
        return soundfile.read(io.BytesIO(file.getvalue()), dtype="float32", always_2d=True)[0].T, RATE
    return audio, RATE
