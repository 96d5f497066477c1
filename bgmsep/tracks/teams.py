"""Divide each group into teams: a few stretches with the same part of the track, which one estimate serves together.

So the work for a stretch is that of about one clip, however many share its track.
"""

import hashlib
import heapq
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bgmsep.support.findings import Span
from bgmsep.tracks.grouping import Neighbours, Place, groups, neighbours_of
from bgmsep.tracks.partners import SHORTEST_S, Link, Stretch
from bgmsep.tracks.survey import Clip

_MOST_SERVED, _MOST_SEATS = 12, 16
_LONGEST_S = 20.0  # of a team's timeline
_MOST_VISITS, _MOST_NEIGHBOURS = 48, 24  # in the search for one team
_DEEP = 6  # clips at each moment, from which no further helper is seated
_SAME_S = 0.25  # a file at offsets this near is in one seat


class Seat(NamedTuple):
    """A file on a team's timeline."""

    clip: Clip
    offset_s: float  # the time in the file at the timeline's start
    speed: float  # seconds of the file for each of the timeline
    served: tuple[Stretch, ...] = ()  # none if it only helps


class Team(NamedTuple):
    seats: tuple[Seat, ...]  # each overlaps an earlier one
    duration_s: float
    track: str
    place: Place  # of its timeline in the track

    def name_of(self, stretch: Stretch) -> str:
        """Changes whenever the stretch's result would. It does not depend on where the files are."""
        seats = [(seat.clip.key, round(seat.offset_s, 3) + 0.0) for seat in self.seats]
        own = stretch.clip.key, stretch.start_s, self.track, round(self.place.start_s, 3) + 0.0
        return hashlib.sha256(repr((own, seats)).encode()).hexdigest()[:16]


class Sharing(NamedTuple):
    """A stretch whose music others hold too."""

    stretch: Stretch
    seat: Seat
    team: Team

    @property
    def name(self) -> str:
        return self.team.name_of(self.stretch)

    @property
    def place(self) -> Place:
        """In the track."""
        start_s = (self.stretch.start_s - self.seat.offset_s) / self.seat.speed
        return Place(self.team.place.at(start_s), self.team.place.speed / self.seat.speed)


class _Found(NamedTuple):
    """A stretch on the timeline of a team's first."""

    stretch: Stretch
    place: Place
    heard_s: Span

    @property
    def span(self) -> Span:
        return self.place.start_s, self.place.at(self.stretch.end_s - self.stretch.start_s)

    def seat(self, start_s: float = 0.0) -> Seat:
        offset_s = self.stretch.start_s + (start_s - self.place.start_s) / self.place.speed
        return Seat(self.stretch.clip, offset_s, 1 / self.place.speed)

    def sits_with(self, other: "_Found") -> bool:
        is_same_file = self.stretch.clip.key == other.stretch.clip.key
        return is_same_file and abs(self.seat().offset_s - other.seat().offset_s) < _SAME_S

    def follow(self, link: Link, other: Stretch) -> "_Found":
        return _Found(
            other, self.place.of(link, other), (self.place.at(link.heard_s[0]), self.place.at(link.heard_s[1]))
        )


def form_teams(links: Mapping[Stretch, Sequence[Link]]) -> Iterator[Team]:
    """Teams that serve each linked stretch once. Every stretch of every linked file must be a key."""
    stretches = sorted(links, key=lambda s: (s.clip.key, s.start_s))
    neighbours = neighbours_of(stretches, links)
    for track, places in groups(stretches, neighbours):
        waiting = set(places)
        # The first of a team sets its speed and bandwidth.
        for *_, first in sorted(
            (abs(p.speed - 1) > 1e-4, -stretches[n].clip.sample_rate, n) for n, p in places.items()
        ):
            if first in waiting:
                served, others = _search(first, stretches, neighbours, waiting)
                (start_s, end_s), seats = _extent(served), []
                for found in (members := _with_helpers(served, others)):
                    if found is next(member for member in members if member.sits_with(found)):
                        own = tuple(member.stretch for member in served if member.sits_with(found))
                        seats.append(found.seat(start_s)._replace(served=own))
                place = Place(places[first].at(start_s), places[first].speed)
                yield Team(tuple(seats), end_s - start_s, track, place)


def _search(
    first: int, stretches: Sequence[Stretch], neighbours: Neighbours, waiting: set[int]
) -> tuple[list[_Found], list[_Found]]:
    """Waiting stretches that share music with the first, which then wait no more; and others that could help them.

    It follows the strongest links, as far as some of the first's music is heard all along the way.
    """
    served, others, seen = list[_Found](), list[_Found](), set[int]()
    queue = [(False, 0.0, first, _Found(stretches[first], Place(), (0.0, _LONGEST_S)), 0.0, _LONGEST_S)]
    while queue and len(served) < _MOST_SERVED and len(seen) < _MOST_VISITS:
        *_, number, found, from_s, to_s = heapq.heappop(queue)
        if number in seen:
            continue
        seen.add(number)
        start_s, end_s = _extent([*served, found])
        if number in waiting and end_s - start_s <= _LONGEST_S:
            waiting.remove(number)
            served.append(found)
        unserved = itertools.islice((pair for pair in neighbours[number] if pair[0] in waiting), _MOST_NEIGHBOURS)
        for other, link in dict.fromkeys([*neighbours[number][:_MOST_NEIGHBOURS], *unserved]):
            others.append(beyond := found.follow(link, stretches[other]))
            common = max(from_s, beyond.heard_s[0], beyond.span[0]), min(to_s, beyond.heard_s[1], beyond.span[1])
            if other not in seen and common[1] - common[0] >= SHORTEST_S:
                heapq.heappush(queue, (other not in waiting, -link.score, other, beyond, *common))
    return served, others


def _with_helpers(served: list[_Found], others: list[_Found]) -> list[_Found]:
    """`served`, then greedily those that add most where fewest clips are."""
    times_s = np.arange(*_extent(served), 0.25)

    def flags(spans: list[Span]) -> np.ndarray:
        starts, ends = np.reshape(spans, (-1, 2)).T[..., None]
        return (times_s >= starts) & (times_s < ends)

    members, wanted = list(served), flags([found.span for found in served]).sum(0)
    depth, heard = wanted.clip(1), flags([found.heard_s for found in others])
    while len(members) < _MOST_SEATS and len(others):
        gains = heard @ (wanted / depth**2) / wanted.sum()
        for best in np.argsort(-gains, kind="stable"):
            if gains[best] <= _DEEP**-2:
                return members
            covered, heard[best] = heard[best].copy(), False
            if not any(others[best].sits_with(member) for member in members):
                members.append(others[best])
                depth = depth + covered
                break
    return members


def _extent(members: list[_Found]) -> Span:
    return min(found.span[0] for found in members), max(found.span[1] for found in members)
