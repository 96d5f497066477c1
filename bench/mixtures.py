"""Read a corpus folder, and mix its recordings into clips whose truth is known.

Every set of clips comes from a generator seeded with 0. Published figures depend on the order of its draws, so add new
draws only to new sets.
"""

import argparse
import csv
import io
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import av
import numpy as np
import soundfile
from numpy.random import Generator, default_rng
from scipy import signal

RATE = 44100
LENGTH = 10 * RATE
WHOLE = slice(0, LENGTH)
LOUD_DB, QUIET_DB = (-5, 0, 5), (10, 15, 20)  # the event's level above the music's

Classes = dict[str, list[Path]]


@dataclass(frozen=True)
class Clip:
    mixture: np.ndarray  # (samples,) or (2, samples), float32
    event: np.ndarray  # what should be left
    span: slice  # where the event sounds
    label: str = ""
    track: Path | None = None

    @property
    def span_s(self) -> tuple[float, float]:
        return self.span.start / RATE, self.span.stop / RATE


class MissingRecordingsError(Exception):
    """The corpus lacks a part that some clips are made of."""


class Corpus:
    """The recordings that FOLDER/manifest.csv lists, in its order. `split` is "test" or "validation"."""

    def __init__(self, folder: Path, split: str) -> None:
        if not (folder / "manifest.csv").is_file():
            sys.exit(f"error: {folder} has no manifest.csv; pass --corpus, or run `python -m bench.corpus {folder}`")
        with (folder / "manifest.csv").open(newline="", encoding="utf-8") as file:
            self._rows = list(csv.DictReader(file))
        self.folder, self.split = folder, split

    def _find(self, **wanted: str) -> list[dict[str, str]]:
        if rows := [row for row in self._rows if wanted.items() <= row.items()]:
            return rows
        raise MissingRecordingsError(f"{self.folder} has nothing with {', '.join(map('='.join, wanted.items()))}")

    def events(self, split: str = "") -> Classes:
        classes: Classes = {}
        for row in self._find(kind="events", split=split or self.split):
            classes.setdefault(row["label"], []).append(self.folder / row["path"])
        return classes

    def everyday(self) -> Classes:
        return self.events(f"everyday-{self.split}")

    def speech(self) -> list[Path]:
        return [self.folder / row["path"] for row in self._find(kind="events", split=self.split, label="speech")]

    def music(self, split: str = "", *, sung: bool | None = None) -> list[Path]:
        only = {} if sung is None else {"sung": str(int(sung))}
        return [self.folder / row["path"] for row in self._find(kind="music", split=split or self.split, **only)]


def corpus_parser(description: str, *, clips: int | None = None) -> argparse.ArgumentParser:
    """The options that the scorers share."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--corpus", type=Path, default=Path("corpus"), metavar="FOLDER", help="default: corpus")
    parser.add_argument("--split", choices=["test", "validation"], default="test", help="tune only on validation")
    parser.add_argument("--clips", type=_count, default=clips, metavar="N")
    return parser


def _count(text: str) -> int:
    if not text.isdigit() or not int(text):
        raise argparse.ArgumentTypeError(f"{text} is not a whole number above 0")
    return int(text)


# Signals


@cache
def stereo(path: Path) -> np.ndarray:
    """A recording as (2, samples) at RATE."""
    frames, rate = soundfile.read(path, dtype="float32", always_2d=True)
    if rate != RATE:
        frames = signal.resample_poly(frames, RATE, rate)
    return np.ascontiguousarray(frames[:, [0, -1]].T, np.float32)


def mono(path: Path) -> np.ndarray:
    return stereo(path).mean(0)


def energy(audio: np.ndarray) -> float:
    return 1e-20 + float(np.sum(audio.astype(np.float64) ** 2))


def ratio_db(above: np.ndarray, below: np.ndarray) -> float:
    return 10 * np.log10(energy(above) / energy(below))


def mixed(event: np.ndarray, music: np.ndarray, level_db: float, span: slice = WHOLE, **names: object) -> Clip:
    """The event `level_db` above the music within `span`, and the sum at a peak of 0.9."""
    total = event + music * 10 ** ((ratio_db(event[..., span], music[..., span]) - level_db) / 20)
    scale = 0.9 / abs(total).max()
    return Clip(np.float32(scale * total), np.float32(scale * event), span, **names)


def as_aac(clip: Clip) -> Clip:
    """With each channel of the mixture encoded at 128 kbit/s, and decoded."""
    channels = [_aac_round_trip(channel) for channel in np.atleast_2d(clip.mixture)]
    return Clip(np.reshape(channels, clip.mixture.shape), clip.event, clip.span, clip.label, clip.track)


def _aac_round_trip(channel: np.ndarray) -> np.ndarray:
    frame, mp4 = av.AudioFrame.from_ndarray(channel[None], "fltp", "mono"), io.BytesIO()
    frame.pts, frame.sample_rate = 0, RATE
    with av.open(mp4, "w", "mp4") as output:
        encoder = output.add_stream("aac", RATE, layout="mono", bit_rate=128_000)
        for last in (frame, None):
            output.mux(encoder.encode(last))
    with av.open(io.BytesIO(mp4.getvalue())) as encoded:
        return np.hstack([part.to_ndarray() for part in encoded.decode(audio=0)])[0, : len(channel)]


def equalised(music: np.ndarray) -> np.ndarray:
    return signal.lfilter(*signal.butter(1, (120, 9000), "bandpass", fs=RATE), music)


def _ducked(music: np.ndarray, span: slice) -> np.ndarray:
    """8 dB down while the event sounds, with an attack of 0.3 s and a release of 0.5 s; faded over the last second."""
    time_s = np.arange(LENGTH) / RATE
    corners_s = np.repeat([span.start / RATE, span.stop / RATE], 2) + np.array([0, 0.3, 0, 0.5])
    return music * np.interp(time_s, corners_s, (1, 0.4, 0.4, 1)) * (LENGTH / RATE - time_s).clip(max=1)


def panned(event: np.ndarray, rng: Generator) -> np.ndarray:
    """As (2, samples). Two times in three, one side hears it late and quieter, with 45 ms of reflections."""
    sides = np.tile(event, (2, 1))
    if rng.random() < 1 / 3:
        return sides
    response = 0.01 * rng.standard_normal(2000) * np.exp(np.arange(2000) / -400)
    delay = rng.integers(20)
    response[delay] += rng.uniform(0.5, 1)
    sides[1] = signal.fftconvolve(event, response)[:LENGTH]
    return sides[rng.permutation(2)]


def _played_aloud(music: np.ndarray, rng: Generator) -> np.ndarray:
    """A loudspeaker with no bass, in a room whose RT60 is 0.3 to 0.6 s and whose tail is within 3 dB of the source."""
    time_s = np.arange(int(0.6 * RATE)) / RATE
    noise, rt60_s, tail_db = rng.standard_normal(len(time_s)), rng.uniform(0.3, 0.6), rng.uniform(-3, 3)
    tail = np.where(time_s > 0.003, noise * 1e-3 ** (time_s / rt60_s), 0)
    response = signal.unit_impulse(len(tail)) + tail / np.linalg.norm(tail) * 10 ** (tail_db / 20)
    return signal.fftconvolve(signal.lfilter(*signal.butter(2, 180, "highpass", fs=RATE), music), response)[:LENGTH]


# Draws


def _in_turn(classes: Classes, number: int) -> str:
    return sorted(classes)[number % len(classes)]


def _strung(paths: Sequence[Path], rng: Generator) -> np.ndarray:
    """Up to eight of the recordings end to end, each at a peak of 1."""
    recordings = [mono(paths[index]) for index in rng.permutation(len(paths))[:8]]
    return np.hstack([recording / abs(recording).max() for recording in recordings])


def _looped(paths: Sequence[Path], rng: Generator) -> np.ndarray:
    """A clip's worth of those, from a random start."""
    sound = _strung(paths, rng)
    return sound.take(rng.integers(len(sound)) + np.arange(LENGTH), mode="wrap")


def excerpt(tracks: Sequence[Path], rng: Generator) -> tuple[np.ndarray, Path]:
    """A clip's worth of one of the tracks, as (2, samples), and which track."""
    track = tracks[rng.integers(len(tracks))]
    return stereo(track)[:, rng.integers(stereo(track).shape[1] - LENGTH) :][:, :LENGTH], track


def loud_clips(corpus: Corpus, kind: str, count: int) -> list[Clip]:
    """Each class in turn, under loud music.

    "gap" has the event in 5 s of the clip, and "edited" is that with the music equalised, ducked and faded, as AAC.
    "full", "stereo" and "novel" (unfamiliar classes) have it throughout.
    """
    classes, tracks = corpus.events("novel" if kind == "novel" else ""), corpus.music()
    rng, clips = default_rng(0), []
    for number in range(count):
        label, onset = _in_turn(classes, number), int(RATE * rng.uniform(0, 5))
        span = slice(onset, onset + LENGTH // 2) if kind in ("gap", "edited") else WHOLE
        event = np.pad(
            np.resize(_strung(classes[label], rng), span.stop - span.start), (span.start, LENGTH - span.stop)
        )
        music, track = excerpt(tracks, rng)
        event, music = (panned(event, rng), music) if kind == "stereo" else (event, music.mean(0))
        if kind == "edited":
            music = _ducked(equalised(music), span)
        clip = mixed(event, music, LOUD_DB[number // len(classes) % 3], span, label=label, track=track)
        clips.append(as_aac(clip) if kind == "edited" else clip)
    return clips


@dataclass(frozen=True)
class _Draw:
    """The ingredients of one clip. Two clips in a row have the same class; the second one's music is sung."""

    corpus: Corpus
    number: int
    level: int  # an index into LOUD_DB or QUIET_DB
    rng: Generator

    def sound(self, classes: Classes, clips_per_class: int = 2) -> np.ndarray:
        return _looped(classes[_in_turn(classes, self.number // clips_per_class)], self.rng)

    def talk(self) -> np.ndarray:
        """Speech, with an everyday sound 20 dB below it."""
        voice, ambience = _looped(self.corpus.speech(), self.rng), self.sound(self.corpus.everyday())
        return voice + ambience * 10 ** (ratio_db(voice, ambience) / 20 - 1)

    def music(self, *, always_sung: bool = False) -> tuple[np.ndarray, Path]:
        return excerpt(self.corpus.music(sung=always_sung or self.number % 2 == 1), self.rng)

    def over_music(self, event: np.ndarray, levels_db: Sequence[float], *, always_sung: bool = False) -> Clip:
        music, track = self.music(always_sung=always_sung)
        return mixed(event, music if event.ndim == 2 else music.mean(0), levels_db[self.level], track=track)


def _song_alone(draw: _Draw) -> Clip:
    song = draw.music(always_sung=True)[0].mean(0)
    return Clip(song, np.zeros_like(song), WHOLE)


def _everyday_alone(draw: _Draw) -> Clip:
    sound = draw.sound(draw.corpus.everyday(), 1)
    return Clip(sound, sound, WHOLE)


def _named_song(draw: _Draw, *, in_room: bool) -> Clip:
    """Played aloud under familiar sounds; or else stopping half-way under a solo instrument."""
    music, track = draw.music()
    event = draw.sound(draw.corpus.events("" if in_room else "instruments"))
    music = (
        _played_aloud(music.mean(0), draw.rng) if in_room else np.pad(music.mean(0)[: LENGTH // 2], (0, LENGTH // 2))
    )
    return as_aac(mixed(event, music, LOUD_DB[draw.level], track=track))


_SCENES = {
    "sung": lambda draw: draw.over_music(draw.sound(draw.corpus.events(), 1), LOUD_DB, always_sung=True),
    "vlog": lambda draw: as_aac(draw.over_music(draw.talk(), QUIET_DB)),
    "vlog-stereo": lambda draw: draw.over_music(panned(draw.talk(), draw.rng), QUIET_DB),
    "everyday": lambda draw: draw.over_music(draw.sound(draw.corpus.everyday()), LOUD_DB),
    "everyday-quiet": lambda draw: draw.over_music(draw.sound(draw.corpus.everyday()), QUIET_DB),
    "faint-found": lambda draw: draw.over_music(draw.sound(draw.corpus.events()), [22] * 3),
    "sung-only": _song_alone,
    "everyday-alone": _everyday_alone,
    "room": partial(_named_song, in_room=True),
    "reference-spares": partial(_named_song, in_room=False),
}


def field_clips(corpus: Corpus, scene: str, count: int) -> Iterator[Clip]:
    """Clips like those of real videos. bench.score describes each scene."""
    rng = default_rng(0)
    return (_SCENES[scene](_Draw(corpus, number, rng.integers(3), rng)) for number in range(count))
