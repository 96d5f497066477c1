"""One person's answer about one video, and how several answers become one."""

import itertools
import statistics
import unicodedata
from collections.abc import Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from avel.data.dataset import stable_hash
from bgmsep import InputError

DISAGREEMENT_S = 0.5
SHORTEST_EVENT_S = 1.0  # that is exported
WITHDRAWN = "withdrawn"  # the verdict that undoes an annotator's first entry
_LONGEST_NAME = 100


class Entry(NamedTuple):
    annotator: str
    verdict: str  # "event", "none" (there is no event), "skip" (no opinion), or WITHDRAWN
    label: str = ""
    onset_s: float = 0.0
    offset_s: float = 0.0
    has_music: bool = False
    audio_irrelevant: bool = False
    revision: int = 0  # its number in the store

    @classmethod
    def checked(cls, fields: dict[str, Any], duration_s: float) -> "Entry":
        """From what a page sent."""
        annotator, verdict = checked_name(fields.get("annotator"), "your name"), fields.get("verdict")
        if verdict in ("none", "skip", WITHDRAWN):
            return cls(annotator, verdict)
        label = checked_name(fields.get("label"), "the class")
        onset_s, offset_s = fields.get("onset_s"), fields.get("offset_s")
        flags = fields.get("has_music"), fields.get("audio_irrelevant")
        if verdict != "event" or not all(isinstance(flag, bool) for flag in flags):
            raise InputError("the entry is incomplete; reload the page")
        if not isinstance(onset_s, int | float) or not isinstance(offset_s, int | float):
            raise InputError("the event has no boundaries; drag across the waveform, or type its start and end")
        if not 0 <= round(onset_s, 3) < round(offset_s, 3) <= duration_s + 0.01:
            raise InputError(f"the event must start before it ends, within 0 to {duration_s:.2f} s; correct its times")
        return cls(annotator, verdict, label, round(onset_s, 3), round(offset_s, 3), *map(bool, flags))

    @property
    def is_long_enough(self) -> bool:
        return round(self.offset_s - self.onset_s, 3) >= SHORTEST_EVENT_S


def checked_name(text: object, what: str) -> str:
    name = " ".join(unicodedata.normalize("NFC", text).split()) if isinstance(text, str) else ""
    if not 0 < len(name) <= _LONGEST_NAME or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
        raise InputError(f"{what} is missing or unusable; type 1 to {_LONGEST_NAME} printable characters")
    return name


class State(StrEnum):
    UNLABELLED = "unlabelled"
    WANTS_SECOND = "second"
    DISPUTED = "disputed"
    SETTLED = "settled"


class Outcome(NamedTuple):
    state: State
    merged: Entry | None = None


def merge(video: str, entries: Sequence[Entry], second_share: float) -> Outcome:
    """What more than half of the annotators agree on: their median boundaries, and flags by majority."""
    opinions = [entry for entry in entries if entry.verdict != "skip"]
    if not opinions:
        return Outcome(State.UNLABELLED)
    if len(opinions) == 1:
        return Outcome(State.WANTS_SECOND if _rank(video) < second_share else State.SETTLED, opinions[0])
    opinions.sort(key=lambda entry: (entry.onset_s, entry.offset_s))  # so that the order of saving breaks no tie
    groups = ([other for other in opinions if _agree(entry, other)] for entry in opinions)
    majority = max(groups, key=len)
    voters = [entry for entry in opinions if entry.verdict == majority[0].verdict]
    music, irrelevant = (2 * sum(votes) - len(voters) for votes in zip(*map(_flags, voters), strict=True))
    if 2 * len(majority) <= len(opinions) or not music or not irrelevant:
        return Outcome(State.DISPUTED)
    merged = majority[0]._replace(
        onset_s=statistics.median(entry.onset_s for entry in majority),
        offset_s=statistics.median(entry.offset_s for entry in majority),
        has_music=music > 0,
        audio_irrelevant=irrelevant > 0,
    )
    return Outcome(State.SETTLED, merged)


def differences(entries: Sequence[Entry]) -> list[str]:
    """What a dispute is about."""
    events = [entry for entry in entries if entry.verdict == "event"]
    pairs = list(itertools.combinations(events, 2))
    differs = {
        "whether there is an event": events and any(entry.verdict == "none" for entry in entries),
        "the class": any(a.label.casefold() != b.label.casefold() for a, b in pairs),
        "the start": any(_are_apart(a.onset_s, b.onset_s) for a, b in pairs),
        "the end": any(_are_apart(a.offset_s, b.offset_s) for a, b in pairs),
        "whether there is BGM": any(a.has_music != b.has_music for a, b in pairs),
        "whether the audio is relevant": any(a.audio_irrelevant != b.audio_irrelevant for a, b in pairs),
    }
    return [what for what, is_so in differs.items() if is_so]


def _flags(entry: Entry) -> tuple[bool, bool]:
    return entry.has_music, entry.audio_irrelevant


def _agree(first: Entry, second: Entry) -> bool:
    is_apart = _are_apart(first.onset_s, second.onset_s) or _are_apart(first.offset_s, second.offset_s)
    return first.label.casefold() == second.label.casefold() and not is_apart  # "none" has no label


def _are_apart(first_s: float, second_s: float) -> bool:
    return round(abs(first_s - second_s), 3) >= DISAGREEMENT_S


def _rank(video: str) -> float:
    """A fixed number in [0, 1), so that a larger share keeps the videos of a smaller one."""
    return int.from_bytes(stable_hash(video)[:6]) / 2**48
