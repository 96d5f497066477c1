"""A file never cancels itself: notice that a reference or a bank's track is the very recording being cleaned."""

from pathlib import Path

import numpy as np

from bgmsep import media
from bgmsep.backend.arrays import power
from bgmsep.bank.fingerprint import MONO_RATE
from bgmsep.dsp.smoothing import blur
from bgmsep.errors import InputError
from bgmsep.methods import Guide
from bgmsep.support.findings import Findings

_MOSTLY, _WHOLLY = 0.8, 0.995  # shares of the energy that was removed
_SAME_LENGTH = 0.1  # of the file's, and a second more
_MOST_FOREIGN = 1e-3  # of a copy's power


def check_not_own_track(source: Path, duration_s: float, guide: Guide, found: Findings) -> list[str]:
    """Refuse a file that is one of the tracks, however it was encoded. Gives a note if it is just part of one.

    A clip with no sound but a learned track is not refused, as that track is known to be music.
    """
    if not found.tracks or found.music_share < _MOSTLY:
        return []
    match = max(found.tracks, key=lambda heard: heard.end_s - heard.start_s)
    learned = guide.bank.clip_counts() if guide.bank else {}
    known = [(song, song.tracks[0], "its own reference") for song in guide.reference]
    if bank := guide.bank:
        known += [(bank.music, track, "a track of the bank") for track in bank.tracks if track.id not in learned]
    for tracks, track, role in known:
        if track.name == match.name and abs(track.duration_s - duration_s) < 1 + _SAME_LENGTH * duration_s:
            sound = media.read_mono(source, MONO_RATE)
            start = round((match.offset_s - match.start_s) * MONO_RATE)
            if _foreign_share(sound, tracks.mono_8k(track, start, len(sound))) < _MOST_FOREIGN:
                raise InputError(
                    f'{source} is itself {role} ("{track.name}"), and would cancel to silence; give the music alone, '
                    "or get it out of clips with `bgmsep bank learn` or --learn-tracks"
                )
    is_silent = found.music_share > _WHOLLY and any(track.name == match.name for _, track, _ in known)
    return [f'it holds nothing but "{match.name}", so next to nothing is left'] if is_silent else []


def _foreign_share(sound: np.ndarray, track: np.ndarray) -> float:
    """The share of the power that stands out of the equalised track. A codec's noise stays under it."""
    from bgmsep.tracks.alignment import STFT, TELLING

    own, theirs = (STFT.forward(audio)[TELLING] for audio in (sound, track))
    predicted = theirs * (np.sum(own * theirs.conj(), axis=1) / (power(theirs).sum(1) + 1e-20))[:, None]
    rest, music = (blur(power(cells), 0.2, 0.2) for cells in (own - predicted, predicted))
    return float(rest[rest > music].sum() / (power(own).sum() + 1e-20))
