"""A file's sound, separated on demand one piece at a time. The page applies the strengths itself."""

import math
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import soxr

from bgmsep import MediaError, Separation, Separator, downmix, separate
from bgmsep.ui.decoded import Decoded
from bgmsep.ui.edits import Edits, Mark
from bgmsep.ui.opened import Opened, OpenedFiles
from bgmsep.web import draw, drawing_as_json

# The pieces are the chunks that `clean_file` cuts, so that the page plays what it will export.
_STEP_S, _OVERLAP_S, _LONGEST_S = 9, 1, 15
_EXAMPLE_S = 600  # as much of one as a `Separator` uses
_PLAYED_RATE = 48_000
_COLUMN_S = 0.02


class Preview:
    """Its methods take the edits' examples, songs and spans to clean, and are for one thread at a time."""

    def __init__(self, source: Opened, files: OpenedFiles, scratch: Path) -> None:
        self.source, self._files, self._rate = source, files, source.audio.sample_rate
        self.decoded = Decoded(source.audio, scratch)
        is_known = source.stated_s and (source.video or source.audio.is_length_stated)
        self.duration_s = source.stated_s if is_known else self.decoded.length() / self._rate
        if self.duration_s < 0.01:
            raise MediaError(f"{source.path} has no samples; give another file")
        self.pieces = max(math.ceil((self.duration_s - _LONGEST_S) / _STEP_S), 0) + 1
        self._separator = lru_cache(1)(self._load)
        self._separated = lru_cache(3)(self._separate)
        self._drawn = lru_cache(500)(self._draw)  # an hour and a quarter

    def facts(self) -> dict[str, Any]:
        sizes = {"duration_s": self.duration_s, "pieces": self.pieces, "step_s": _STEP_S, "overlap_s": _OVERLAP_S}
        return sizes | {"rate": _PLAYED_RATE, "channels": 2 if self.source.audio.channels == 2 else 1}

    def sound(self, edits: Edits, piece: int) -> np.ndarray:
        """Float32 (the original and its music, channels, samples), faded so that overlapping pieces add up."""
        result = self._separated(self._within(edits, piece), piece)
        stems = np.stack([result.foreground + result.music, result.music])
        stems = stems if stems.shape[1] == 2 else downmix(stems)[:, None]
        played = soxr.resample(stems.reshape(-1, stems.shape[-1]).T, self._rate, _PLAYED_RATE).T
        rise = np.sin(np.linspace(0, np.pi / 2, _OVERLAP_S * _PLAYED_RATE, dtype=np.float32)) ** 2
        if piece > 0:
            played[:, : len(rise)] *= rise
        if piece < self.pieces - 1:
            played[:, -len(rise) :] *= 1 - rise
        return played.reshape(*stems.shape[:2], -1)

    def picture(self, edits: Edits, piece: int) -> dict[str, Any]:
        return self._drawn(self._within(edits, piece), piece)

    def _within(self, edits: Edits, piece: int) -> Edits:
        """Without the marks that lie elsewhere, so that changing those leaves this piece cached."""
        own = Mark(100 * piece * _STEP_S, math.ceil(100 * self._end_s(piece)))
        return replace(edits, marks=tuple(filter(own.overlaps, edits.marks)))

    def _end_s(self, piece: int) -> float:
        return (piece + 1) * _STEP_S + _OVERLAP_S if piece < self.pieces - 1 else self.duration_s

    def _draw(self, edits: Edits, piece: int) -> dict[str, Any]:
        """Before, after and removed up to the next piece's start, and what was found."""
        result, start_s = self._separated(edits, piece), piece * _STEP_S
        end_s = start_s + _STEP_S if piece < self.pieces - 1 else self.duration_s
        stems = np.stack([result.foreground + result.music, result.foreground, result.music])
        shown = downmix(stems[..., : round((end_s - start_s) * self._rate)])
        found = result.findings.shifted(start_s)
        if piece:  # the first sound is under way, so the rest of the file can no longer hold it up
            self.decoded.ask_for(math.inf)
        return {
            "start_s": start_s,
            "end_s": end_s,
            "drawing": drawing_as_json(draw(shown, self._rate, math.ceil((end_s - start_s) / _COLUMN_S))),
            "music": found.music_spans,
            "other_music": found.other_music_spans,
            "heard": [track.name for track in found.tracks],
        }

    def _separate(self, edits: Edits, piece: int) -> Separation:
        """All of the piece, at full strength. Its marks only say that music plays there."""
        start_s, separator = piece * _STEP_S, self._separator(replace(edits, marks=()))
        audio = self._read(start_s, self._end_s(piece))
        spans = np.clip([np.subtract(mark.span, start_s) for mark in edits.marks], 0, audio.shape[1] / self._rate)
        marked = [(on, off) for on, off in spans if on < off]
        return separate(audio, self._rate, separator, only=[(0, None), *marked] if marked else None)

    def _load(self, edits: Edits) -> Separator:
        spans = (mark.span for mark in edits.examples)
        examples = [(self._read(start, min(end, start + _EXAMPLE_S)), self._rate) for start, end in spans]
        songs = [self._files[key].path for key in edits.songs]
        return Separator(examples=examples, reference=songs, all_music=edits.all_music, device="cpu")

    def _read(self, start_s: float, end_s: float) -> np.ndarray:
        return self.decoded.read(round(start_s * self._rate), round(end_s * self._rate))
