"""What a separation used and found."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

Span: TypeAlias = tuple[float, float]  # (start_s, end_s)

SHARED_METHOD, SHARED_PREFIX = "shared-track", "shared-"  # the latter starts the name of a learned track
_JOIN_S = 0.5  # stretches closer than this are reported as one


@dataclass(frozen=True)
class TrackMatch:
    """A known track that plays from `start_s` to `end_s` of the audio."""

    name: str
    start_s: float
    end_s: float
    offset_s: float  # the time in the track that is heard at `start_s`
    speed: float  # above 1 where the track was sped up

    def __str__(self) -> str:
        speed = f" at {self.speed:.3f}x" if abs(self.speed - 1) > 0.001 else ""
        return f'"{self.name}" from {self.offset_s:.2f} s{speed}, heard {self.start_s:.1f}-{self.end_s:.1f} s'


@dataclass(frozen=True)
class Findings:
    methods: tuple[str, ...] = ()  # those that removed something
    music_spans: tuple[Span, ...] = ()
    music_share: float = 0.0  # of the audio's energy, at full strength
    labels: tuple[str, ...] = ()  # the bank's classes that were used
    tracks: tuple[TrackMatch, ...] = ()
    notes: tuple[str, ...] = ()
    other_music_spans: tuple[Span, ...] = ()  # music that no reference names, and that was left in
    used_network: bool = False  # whether the network's mask guided the methods

    def __str__(self) -> str:
        parts = ["nothing removed" if self.other_music_spans else "no music found"]
        if self.music_spans:
            workers = ["the network"] * self.used_network + [name for name in self.methods if name != "neural"]
            parts = [f"{' and '.join(workers)} found music ({self.music_share:.0%} of the energy)"]
        if self.labels:
            parts.append(f"event templates: {', '.join(self.labels)}")
        parts += [f"track {track}" for track in self.tracks[:3]]
        if len(self.tracks) > 3:
            parts.append(f"{len(self.tracks) - 3} more stretches of known tracks")
        if others := self.other_music_spans:
            times = ", ".join(f"{start:.1f}-{end:.1f} s" for start, end in others[:3])
            more = f" and {len(others) - 3} more stretches" if len(others) > 3 else ""
            parts.append(f"other music still plays at {times}{more} (--all-music removes it)")
        return "; ".join([*parts, *self.notes])

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Findings":
        """The inverse of `dataclasses.asdict`, after a trip through JSON."""
        return cls(
            tuple(fields["methods"]),
            tuple(map(tuple, fields["music_spans"])),
            fields["music_share"],
            tuple(fields["labels"]),
            tuple(TrackMatch(**track) for track in fields["tracks"]),
            tuple(fields["notes"]),
            tuple(map(tuple, fields.get("other_music_spans", ()))),
            fields.get("used_network", False),
        )

    def shifted(self, by_s: float) -> "Findings":
        return replace(
            self,
            music_spans=tuple((start + by_s, end + by_s) for start, end in self.music_spans),
            other_music_spans=tuple((start + by_s, end + by_s) for start, end in self.other_music_spans),
            tracks=tuple(replace(t, start_s=t.start_s + by_s, end_s=t.end_s + by_s) for t in self.tracks),
        )

    def within(self, start_s: float, end_s: float) -> "Findings":
        """Only what falls between these times."""

        def cut(spans: tuple[Span, ...]) -> tuple[Span, ...]:
            return tuple((max(on, start_s), min(off, end_s)) for on, off in spans if on < end_s and off > start_s)

        tracks = tuple(
            replace(track, start_s=on, end_s=off, offset_s=track.offset_s + (on - track.start_s) * track.speed)
            for track in self.tracks
            for on, off in cut(((track.start_s, track.end_s),))
        )
        return replace(
            self, music_spans=cut(self.music_spans), other_music_spans=cut(self.other_music_spans), tracks=tracks
        )

    @classmethod
    def merge(cls, parts: Sequence["Findings"]) -> "Findings":
        """Combine the findings of overlapping pieces of one recording."""
        return cls(
            methods=_unique(part.methods for part in parts),
            music_spans=_join_spans(span for part in parts for span in part.music_spans),
            other_music_spans=_join_spans(span for part in parts for span in part.other_music_spans),
            used_network=any(part.used_network for part in parts),
            labels=_unique(part.labels for part in parts),
            tracks=_join_tracks(track for part in parts for track in part.tracks),
            notes=_unique(part.notes for part in parts),
        )


def shared_tracks(files: Iterable[tuple[str, Findings]]) -> dict[str, list[str]]:
    """The files in which each track learned from them was cancelled; the commonest track first."""
    by_track: dict[str, list[str]] = {}
    for file, found in files:
        for name in {track.name for track in found.tracks if SHARED_METHOD in found.methods}:
            if name.startswith(SHARED_PREFIX):
                by_track.setdefault(name, []).append(file)
    return dict(sorted(by_track.items(), key=lambda item: (-len(item[1]), item[0])))


def _unique(groups: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for group in groups for name in group))


def _join_spans(spans: Iterable[Span]) -> tuple[Span, ...]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1] + _JOIN_S:
            start, end = joined[-1][0], max(end, joined.pop()[1])
        joined.append((round(start, 3), round(end, 3)))
    return tuple(joined)


def _join_tracks(tracks: Iterable[TrackMatch]) -> tuple[TrackMatch, ...]:
    joined: list[TrackMatch] = []
    for track in sorted(tracks, key=lambda t: t.start_s):
        if joined and _continues(joined[-1], track):
            joined[-1] = replace(joined[-1], end_s=max(joined[-1].end_s, track.end_s))
        else:
            joined.append(track)
    return tuple(joined)


def _continues(first: TrackMatch, second: TrackMatch) -> bool:
    expected_s = first.offset_s + (second.start_s - first.start_s) * first.speed
    touching = second.start_s <= first.end_s + _JOIN_S
    return first.name == second.name and touching and abs(second.offset_s - expected_s) < 0.05
