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
from bgmsep.tracks import alignment
from bgmsep.tracks.alignment import Aligner, Alignment
from bgmsep.tracks.cells import analyse
from bgmsep.tracks.survey import Clip, Surveys
from bgmsep.tracks.witnesses import Witness, agreeing_frames, compare

SHORTEST_S = 1.5  # of shared music
_ENOUGH_LINKS = 3  # to join a group; its other files are reached through these
_MOST_CANDIDATES, _MOST_MISSES = 24, 4
_MOST_HITS = 60_000
_FEWEST_VOTES = 5
_AGREEING = 0.1  # in phase, over half a second; the same notes in another recording reach about 0.06
_SHARP = 20.0  # above a bank's bar: among thousands of clips, the same notes in another recording reach 14
_GAP_FRAMES = 1000  # between files in the index, so that votes never mix two


class Stretch(NamedTuple):
    """A chunk of a file."""

    clip: Clip
    start_s: float
    end_s: float


class Link(NamedTuple):
    """A file that holds a stretch's music."""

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


def find_links(
    surveys: Surveys, stretch: Stretch, clips: Sequence[Clip], index: np.ndarray, starts: np.ndarray
) -> list[Link]:
    """A few files that hold the stretch's music under another foreground, aligned to the sample.

    Failing those, other places in its own file. `index` and `starts` are from `build_index` of the `clips`.
    """
    if not (music := _read(surveys, stretch, "music")).any():
        return []
    prints, middle = fingerprint.fingerprint(music[None], fingerprint.CLIP), len(music) / MONO_RATE / FRAME_S / 2
    (hits,) = look_up(index, prints, np.array([middle], np.float32), _MOST_CANDIDATES, _MOST_HITS)
    numbers = np.searchsorted(starts, [hit.anchor for hit in hits], side="right") - 1
    others, repeats = list[Link](), list[Link]()
    for number, hit in zip(numbers, hits, strict=True):
        link = Link(clips[number], float(hit.frame - starts[number]) * FRAME_S, hit.speed)
        if hit.votes >= _FEWEST_VOTES and link.clip.key != stretch.clip.key:
            others.append(link)
        elif hit.votes >= _FEWEST_VOTES and _is_loop(stretch, link):
            repeats.append(link)
    return _confirm(surveys, stretch, others) or _confirm(surveys, stretch, repeats)


def _is_loop(stretch: Stretch, link: Link) -> bool:
    """A file of one chunk has too few repeats to gain from them."""
    is_long = stretch.end_s - stretch.start_s < stretch.clip.duration_s - 1
    return is_long and abs(link.offset_s - stretch.start_s) > SHORTEST_S and abs(link.speed - 1) < 0.01


def _confirm(surveys: Surveys, stretch: Stretch, proposed: Iterable[Link]) -> list[Link]:
    """Once there are enough links, only proposals that may add to the time that they cover are tried."""
    aligner, links, settled, misses = Aligner(_read(surveys, stretch, "mono")), list[Link](), set(), 0
    times_s = np.arange(alignment.STFT.frame_count(len(aligner.mono_8k))) * alignment.FRAME_S
    is_heard, own = np.zeros(len(times_s), bool), None
    for link in proposed:
        inside = np.abs(link.offset_s + times_s * link.speed - link.clip.duration_s / 2) < link.clip.duration_s / 2
        wanted = inside & ~is_heard if len(links) >= _ENOUGH_LINKS else inside
        if link.clip.key in settled or wanted.sum() * alignment.FRAME_S < SHORTEST_S or misses == _MOST_MISSES:
            continue
        found, frames = _align(aligner, _Surveyed(surveys, link.clip), link, inside)
        if found is None:
            misses += 1
            continue
        link = Link(link.clip, float(found.offset_s), float(found.speed))
        own = own or _witness(surveys, Link(stretch.clip, stretch.start_s, 1.0), len(aligner.mono_8k))
        is_copy = compare([own, _witness(surveys, link, len(aligner.mono_8k))], len(times_s)).copies.all()
        if is_copy or link.clip.key != stretch.clip.key:
            settled.add(link.clip.key)
        if not is_copy:
            misses += bool(len(links) >= _ENOUGH_LINKS and not np.any(frames & ~is_heard))
            is_heard |= frames
            score = float(found.agreement[frames].sum()) * alignment.FRAME_S
            links.append(link._replace(heard_s=(float(times_s[frames][0]), float(times_s[frames][-1])), score=score))
    return links


def _align(aligner: Aligner, other: Tracks, link: Link, inside: np.ndarray) -> tuple[Alignment | None, np.ndarray]:
    """The exact alignment, if the proposal is right, and the frames in which the two agree."""
    candidate = Candidate(other.tracks[0], link.offset_s, link.speed, 0)
    if (found := aligner.check_unchanged(other, candidate)) and found.sharpness >= _SHARP:
        frames = agreeing_frames(found.agreement, inside, _AGREEING)
        if frames.sum() > 0.8 * inside.sum():  # or else they may drift apart
            return found, frames
    found = aligner.check(other, candidate)
    frames = agreeing_frames(found.agreement, inside, _AGREEING)
    is_right = found.sharpness >= _SHARP and frames.sum() * alignment.FRAME_S >= SHORTEST_S
    return aligner.refine(found, frames) if is_right else None, frames


def _witness(surveys: Surveys, link: Link, samples: int) -> Witness:
    part = surveys.at_8k(link.clip, "mono", round(link.offset_s * MONO_RATE), int(samples * link.speed) + 64)
    part = part if link.speed == 1 else soxr.resample(part, MONO_RATE * link.speed, MONO_RATE, "MQ")
    spectrum = analyse(part[:samples], alignment.STFT)
    kept = surveys.kept(link.clip, link.offset_s, link.speed, alignment.STFT, MONO_RATE, spectrum.shape)
    return Witness(spectrum, kept)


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
