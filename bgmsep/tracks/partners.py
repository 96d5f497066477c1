"""Find the other files that hold the same music as a stretch of one: fingerprints propose, and the phase confirms."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import soxr

from bgmsep.bank import fingerprint
from bgmsep.bank.fingerprint import FRAME_S, MONO_RATE
from bgmsep.bank.lookup import look_up
from bgmsep.bank.tracks import Candidate, Track, Tracks
from bgmsep.errors import InputError
from bgmsep.tracks import alignment, joint
from bgmsep.tracks.alignment import Aligner
from bgmsep.tracks.survey import Clip, Surveys

MOST_PARTNERS = 10  # of one stretch
SAME_FOREGROUND = 0.5  # the `common_foreground` from which two clips are copies, and no evidence for each other
_MOST_CANDIDATES = 16
_FEWEST_VOTES = 5
_SHARP = 9.0  # unrelated recordings reach about 5
_SHORTEST_S = 1.5  # of shared music
_GAP_FRAMES = 1000  # between files in the index, so that votes never mix two


class Stretch(NamedTuple):
    """A chunk of a file."""

    clip: Clip
    start_s: float
    end_s: float


class Link(NamedTuple):
    """Another file that holds a stretch's music."""

    clip: Clip
    offset_s: float  # the time in that file at the stretch's first sample
    speed: float  # seconds of that file for each of the stretch
    heard_s: tuple[float, float] = (0.0, 0.0)  # where the two agree, from the stretch's start
    score: float = 0.0  # the phase agreement, summed over seconds


def build_index(surveys: Surveys, clips: Sequence[Clip]) -> tuple[np.ndarray, np.ndarray]:
    """Every clip's fingerprints, sorted, with the clips laid end to end; and each clip's first frame."""
    starts = np.cumsum([0, *(int(clip.duration_s / FRAME_S) + _GAP_FRAMES for clip in clips)])
    if starts[-1] >= fingerprint.MOST_FRAMES:
        raise InputError("there is too much audio to learn tracks from at once; split the folder")
    ends = np.cumsum([0, *(len(surveys.load(f"{clip.key}.prints")) for clip in clips)])
    index = np.empty(ends[-1], np.uint64)
    for number, clip in enumerate(clips):
        index[ends[number] : ends[number + 1]] = surveys.load(f"{clip.key}.prints") + np.uint64(starts[number])
    index.sort()
    return index, starts


def propose(
    surveys: Surveys, stretch: Stretch, index: np.ndarray, starts: np.ndarray
) -> list[tuple[int, float, float]]:
    """Where the stretch's music may be, best first: a clip's number in the index, an offset and a speed."""
    music = _read(surveys, stretch, "music")
    if not music.any():
        return []
    prints, middle = fingerprint.fingerprint(music[None], fingerprint.CLIP), len(music) / MONO_RATE / FRAME_S / 2
    (hits,) = look_up(index, prints, np.array([middle], np.float32), 2 * _MOST_CANDIDATES)
    numbers = np.searchsorted(starts, [hit.anchor for hit in hits], side="right") - 1
    return [
        (int(number), float(hit.frame - starts[number]) * FRAME_S, hit.speed)
        for number, hit in zip(numbers, hits, strict=True)
        if hit.votes >= _FEWEST_VOTES
    ]


def confirm(surveys: Surveys, stretch: Stretch, proposed: Iterable[Link]) -> list[Link]:
    """The proposals that hold the stretch's music under another foreground, aligned to the sample."""
    mono = _read(surveys, stretch, "mono")
    aligner, spectrum, links = Aligner(mono), alignment.STFT.forward(mono).T[:, joint.TELLING], []
    times_s = np.arange(len(spectrum)) * alignment.FRAME_S
    hz = np.arange(alignment.STFT.bins)[joint.TELLING] * MONO_RATE / alignment.STFT.window_samples
    foreground = np.abs(spectrum) * surveys.kept(stretch.clip, stretch.start_s + times_s, hz) ** 2
    copies = {stretch.clip.key}
    for link in proposed:
        if link.clip.key in copies:
            continue
        other = _Surveyed(surveys, link.clip)
        found = aligner.check(other, Candidate(other.tracks[0], link.offset_s, link.speed, 0))
        frames = joint.agreeing_frames(found.agreement[:, None], found.agreement != 0)
        if found.sharpness < _SHARP or frames.sum() * alignment.FRAME_S < _SHORTEST_S:
            continue
        found = aligner.refine(found, frames)
        part = other.mono_8k(found.track, round(found.offset_s * MONO_RATE), int(len(mono) * found.speed) + 64)
        part = part if found.speed == 1 else soxr.resample(part, MONO_RATE * found.speed, MONO_RATE, "MQ")
        theirs = alignment.STFT.forward(part[: len(mono)]).T[frames, joint.TELLING]
        kept = surveys.kept(link.clip, found.offset_s + times_s[frames] * found.speed, hz / found.speed)
        cosines = joint.agreement(spectrum[frames], theirs)
        if joint.common_foreground(cosines, foreground[frames], np.abs(theirs) * kept**2) > SAME_FOREGROUND:
            copies.add(link.clip.key)
            continue
        heard_s = float(times_s[frames][0]), float(times_s[frames][-1])
        score = float(found.agreement[frames].sum()) * alignment.FRAME_S
        links.append(Link(link.clip, float(found.offset_s), float(found.speed), heard_s, score))
    return [link for link in links if link.clip.key not in copies]


def choose(links: Iterable[Link], most: int = MOST_PARTNERS) -> list[Link]:
    """One link to each file, and at most `most`: greedily, those that add most where there are fewest."""
    best = {link.clip.key: link for link in sorted(links, key=lambda link: (link.score, link.clip.key))}
    remaining, chosen = list(best.values()), list[Link]()
    times_s = np.arange(0, max((link.heard_s[1] for link in remaining), default=0), 0.25)
    depth = np.ones(len(times_s))

    def covers(link: Link) -> np.ndarray:
        return (times_s >= link.heard_s[0]) & (times_s <= link.heard_s[1])

    while remaining and len(chosen) < most:
        chosen.append(max(remaining, key=lambda link: link.score * np.mean(depth[covers(link)] ** -2.0)))
        remaining.remove(chosen[-1])
        depth += covers(chosen[-1])
    return chosen


def _read(surveys: Surveys, stretch: Stretch, part: str) -> np.ndarray:
    start, end = round(stretch.start_s * MONO_RATE), round(stretch.end_s * MONO_RATE)
    return surveys.at_8k(stretch.clip, part, start, end - start)


class _Surveyed(Tracks):
    """A clip as a track, for the aligner."""

    def __init__(self, surveys: Surveys, clip: Clip) -> None:
        self._surveys, self._clip = surveys, clip
        self.tracks = [Track(0, clip.key, clip.sample_rate, clip.channels, clip.samples)]

    def mono_8k(self, track: Track, start: int, samples: int) -> np.ndarray:
        return self._surveys.at_8k(self._clip, "mono", start, samples)
