"""Whether and where a recording has music, how likely that is, and how loud the music is."""

import os
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bgmsep.backend.arrays import Array, sigmoid
from bgmsep.dsp.channels import as_channels, check_one_recording, checked_rate
from bgmsep.errors import InputError
from bgmsep.models.calibration import Calibration
from bgmsep.pipeline.segments import Segments, find_segments, only_detect
from bgmsep.pipeline.separator import Separator
from bgmsep.support.files import PathLike, Snapshot
from bgmsep.support.findings import Findings, Span

_LEVEL_LIMIT_DB = 60.0
_SHORTEST_SPAN_S = 0.2  # so that its ends differ when they are printed


class MusicSpan(NamedTuple):
    start_s: float
    end_s: float
    music_score: float  # of its surest part
    music_level_db: float  # against the rest of the sound in the span


@dataclass(frozen=True)
class Detection:
    """What `detect` found. The recording's score and level do not depend on the threshold.

    Args:
        duration_s: The recording's length.
        music_spans: The (start_s, end_s) of each span.
        music_score: The probability that music plays anywhere in it.
        music_level_db: The music's energy against the rest's, over the whole recording, from -60 to 60.
        spans: Each span's `start_s`, `end_s`, `music_score` and `music_level_db`.
        notes: On how the input was read, such as the rows of an array that may be a batch.

    Example:
        >>> [span.music_score > 0.9 for span in bgmsep.detect("song.mp3").spans]
        [True]
    """

    duration_s: float
    music_spans: tuple[Span, ...]
    music_score: float
    music_level_db: float
    spans: tuple[MusicSpan, ...]
    notes: tuple[str, ...] = ()

    @property
    def has_music(self) -> bool:
        return bool(self.music_spans)

    @property
    def music_s(self) -> float:
        return sum(end - start for start, end in self.music_spans)


def detect(
    audio: Array | PathLike,
    sample_rate: int | None = None,
    *,
    threshold: float | None = None,
    track: int | None = None,
    **options: Any,
) -> Detection:
    """Find whether and where music plays, with its probability and its level.

    Args:
        audio: A file, or one recording's array as for `separate`; not a batch.
        sample_rate: Of an array, in Hz.
        threshold: Count as music what scores at least this, so that `has_music` is `music_score >= threshold`.
            The default is the decision that cleaning makes.
        track: A file's audio track, from 1. The default is the one a player would choose.
        **options: `prior` and `device`, as in `Options`.

    Example:
        >>> bgmsep.detect("song.mp3", threshold=0.8).has_music
        True
    """
    check_threshold(threshold)
    return detect_with(audio, Separator(only_detect, **options), sample_rate, threshold=threshold, track=track)


def check_threshold(threshold: float | None) -> None:
    if threshold is not None and not (isinstance(threshold, Real) and 0 <= threshold <= 1):
        raise InputError(f"a threshold of {threshold!r} is out of range; give a probability from 0 to 1, such as 0.8")


def detect_with(
    audio: Array | PathLike,
    separator: Separator,
    sample_rate: int | None = None,
    *,
    threshold: float | None = None,
    track: int | None = None,
) -> Detection:
    if isinstance(audio, str | os.PathLike):
        from bgmsep.media import AudioStream

        snapshot, sound = Snapshot.of(Path(audio)), AudioStream.open(audio, track=track, salvage=True)
        segments, duration_s = find_segments(sound.blocks(), sound.sample_rate, separator.sized_for(sound.duration_s))
        snapshot.check()
        notes = tuple(sound.notes.values())
    elif sample_rate is None:
        raise InputError("an array needs its sample rate; call detect(audio, sample_rate)")
    else:
        notes = check_one_recording(audio, "call detect on each clip")
        with separator.device.near(array := separator.device.admit(audio)):
            sized = separator.sized_for((array := as_channels(array)).shape[-1] / checked_rate(sample_rate))
            segments, duration_s = find_segments([array], sample_rate, sized)
    prior = separator.guide.prior
    found = decide(segments, duration_s, (prior and prior.calibration) or Calibration(), threshold)
    return replace(found, notes=notes)


def decide(segments: Segments, duration_s: float, calibration: Calibration, threshold: float | None) -> Detection:
    if not duration_s:
        return Detection(0.0, (), 0.0, -_LEVEL_LIMIT_DB, ())
    chances = sigmoid(segment_log_odds(segments, calibration))
    scores = chances.round(3)  # before the threshold, so that what is printed explains the decision
    music = segments.energy * sigmoid(calibration.level_db(segments.share_db, segments.stem_db) * np.log(10) / 10)

    chosen = np.flatnonzero(segments.is_cleaned if threshold is None else scores >= threshold)
    starts_s, ends_s = segments.start_s[chosen], segments.end_s[chosen]
    times = Findings.merge([Findings(music_spans=tuple(zip(starts_s.tolist(), ends_s.tolist(), strict=True)))])
    owners = np.searchsorted([start_s for start_s, _ in times.music_spans], (starts_s + ends_s) / 2 + 1e-6) - 1
    spans = []
    widened = tuple(_widened(*span, duration_s) for span in times.music_spans)
    for number, span in enumerate(widened):
        own = chosen[owners == number]
        spans.append(MusicSpan(*span, float(scores[own].max()), _level_db(music[own], segments.energy[own])))
    level_db = _level_db(chances * music, segments.energy)
    return Detection(duration_s, widened, float(scores.max()), level_db, tuple(spans))


def _widened(start_s: float, end_s: float, duration_s: float) -> Span:
    end_s = max(end_s, round(min(start_s + _SHORTEST_SPAN_S, duration_s), 3))
    return min(start_s, round(max(end_s - _SHORTEST_SPAN_S, 0.0), 3)), end_s


def segment_log_odds(segments: Segments, calibration: Calibration) -> np.ndarray:
    """Each segment's log-odds of music. The highest is the whole recording's.

    The best of many segments is high by chance. So all are lowered until the best has the root mean square of their
    odds over time, which does not grow with length, and in which a clear jingle still outweighs an hour of talk.
    """
    alone = calibration.log_odds(segments.peak_logit)
    return alone + np.log(np.average(np.exp(2 * (alone - alone.max())), weights=segments.counted_s)) / 2


def _level_db(music: np.ndarray, energy: np.ndarray) -> float:
    share, least = music.sum() / (energy.sum() or 1), 10 ** (-_LEVEL_LIMIT_DB / 10)
    return round(float(10 * np.log10(max(share, least) / max(1 - share, least))), 1)
