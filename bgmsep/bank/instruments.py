"""Classes whose events are themselves music: how a bank knows them, and their templates at other pitches."""

import sqlite3
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bgmsep.backend.transfers import Resident
from bgmsep.bank import database
from bgmsep.dsp.bands import BANDS
from bgmsep.dsp.templates import MOST_TEMPLATES, RATE, partials, transposed
from bgmsep.models.prior import Prior

_MOST_JUDGED, _JUDGED_S = 8, 5  # recordings of a class, and the seconds of each
_MUSICAL = 0.6  # the mean share of them that the network would remove
_SEMITONES = sorted(range(-6, 7), key=abs)  # other players play other notes


def record(connection: sqlite3.Connection, label: str, sound: np.ndarray) -> None:
    """Note how much of a class's recording, around its peak, is taken for music."""
    (judged,) = connection.execute("SELECT count(*) FROM music_shares WHERE label = ?", (label,)).fetchone()
    if judged < _MOST_JUDGED:
        length = _JUDGED_S * RATE
        start = max(min(int(np.abs(sound).argmax()) - length // 2, len(sound) - length), 0)
        share = Prior.shipped("small").music_share(sound[start : start + length])
        connection.execute("INSERT INTO music_shares VALUES (?, ?)", (label, round(share, 2)))


def musical(connection: sqlite3.Connection, labels: Sequence[str]) -> list[str]:
    """Those of the classes that are music. One with no record is not."""
    shares: dict[str, list[float]] = {}
    for label, share in database.optional_rows(connection, "music_shares"):
        shares.setdefault(label, []).append(share)
    return [label for label in labels if np.mean(shares.get(label, 0.0)) >= _MUSICAL]


class Notes(NamedTuple):
    """The musical classes' templates at every pitch, class after class."""

    templates: Resident  # (notes, BANDS)
    partials: Resident  # the same shape; each of unit length
    places: Resident  # (classes,): each class's place in the bank

    @classmethod
    def of(cls, classes: Sequence[np.ndarray], places: Sequence[int]) -> "Notes":
        filled = [np.resize(spectra, (MOST_TEMPLATES, BANDS)) for spectra in classes]
        notes = np.concatenate([transposed(spectra, step) for spectra in filled for step in _SEMITONES])
        shapes = partials(notes)
        shapes /= np.linalg.norm(shapes, axis=1, keepdims=True) + 1e-9
        return cls(Resident(notes), Resident(shapes), Resident(np.array(places, np.float32)))
