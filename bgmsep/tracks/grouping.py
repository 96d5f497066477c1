"""Join linked stretches into groups, and place each stretch on the timeline of its group's track."""

import hashlib
import heapq
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from bgmsep.support.findings import SHARED_PREFIX
from bgmsep.tracks.partners import Link, Stretch

_LEAST_OVERLAP_S = 0.5  # by which a link must reach into a stretch to join it
_SAME_SPEED = 1.5e-5  # what is left of measuring a change of speed and its inverse

Neighbours: TypeAlias = Sequence[Sequence[tuple[int, Link]]]  # for each stretch: others by number, best first


class Place(NamedTuple):
    """Where a stretch lies on a timeline."""

    start_s: float = 0.0
    speed: float = 1.0  # seconds of the timeline for each of the stretch

    def at(self, time_s: float) -> float:
        return self.start_s + self.speed * time_s

    def of(self, link: Link, other: Stretch) -> "Place":
        """The place of a stretch of the linked file."""
        speed = self.speed / link.speed
        return Place(
            self.at((other.start_s - link.offset_s) / link.speed), speed if abs(speed - 1) > _SAME_SPEED else 1.0
        )


def neighbours_of(stretches: Sequence[Stretch], links: Mapping[Stretch, Sequence[Link]]) -> Neighbours:
    """Each link in both directions, between the stretches that it reaches. `stretches` has all of every linked file."""
    of_file, neighbours = defaultdict(list), [list[tuple[int, Link]]() for _ in stretches]
    for number, stretch in enumerate(stretches):
        of_file[stretch.clip.key].append(number)
    for number, stretch in enumerate(stretches):
        for link in links[stretch]:
            first_s, last_s = (link.offset_s + time_s * link.speed for time_s in link.heard_s)
            for other in of_file[link.clip.key]:
                start_s, end_s = stretches[other][1:]
                heard_s = max(first_s, start_s) - start_s, min(last_s, end_s) - start_s
                if heard_s[1] - heard_s[0] > _LEAST_OVERLAP_S:
                    offset_s = stretch.start_s + (start_s - link.offset_s) / link.speed
                    neighbours[number].append((other, link))
                    neighbours[other].append(
                        (number, Link(stretch.clip, offset_s, 1 / link.speed, heard_s, link.score))
                    )
    return [sorted(own, key=lambda pair: -pair[1].score) for own in neighbours]


def groups(stretches: Sequence[Stretch], neighbours: Neighbours) -> Iterator[tuple[str, dict[int, Place]]]:
    """Each track's name, and the places of its stretches in it.

    Places follow the strongest links (a maximum spanning tree), as a song that repeats itself also has weak ones
    that contradict them.
    """
    seen = set()
    for root, stretch in enumerate(stretches):
        if root in seen or not neighbours[root]:
            continue
        places, queue = {}, [(0.0, root, Place())]
        while queue:
            _, number, place = heapq.heappop(queue)
            if number not in seen:
                seen.add(number)
                places[number] = place
                for other, link in neighbours[number]:
                    heapq.heappush(queue, (-link.score, other, place.of(link, stretches[other])))
        first_s = min(place.start_s for place in places.values())
        usual = sorted(place.speed for place in places.values())[len(places) // 2]  # most clips are not sped up
        yield (
            SHARED_PREFIX + hashlib.sha256(f"{stretch.clip.key} {stretch.start_s}".encode()).hexdigest()[:8],
            {n: Place((place.start_s - first_s) / usual, place.speed / usual) for n, place in places.items()},
        )
