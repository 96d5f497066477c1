"""Join linked stretches into groups, and place each stretch on the timeline of its group's track."""

import hashlib
import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from bgmsep.support.findings import SHARED_PREFIX
from bgmsep.tracks.partners import Link, Stretch

_LEAST_OVERLAP_S = 0.5  # by which a link must reach into a stretch to join it


class Sharing(NamedTuple):
    """A stretch of a file, its partners, and its place in the track that they share."""

    stretch: Stretch
    links: tuple[Link, ...]
    track: str
    offset_s: float  # the time in the track at the stretch's start
    speed: float  # seconds of the track for each of the stretch

    @property
    def identity(self) -> str:
        """Changes whenever the stretch's result would. It does not depend on where the files are."""
        links = [(link.clip.key, round(link.offset_s, 3)) for link in self.links]
        return hashlib.sha256(repr((self.track, round(self.offset_s, 3) + 0.0, links)).encode()).hexdigest()[:16]


def group(links: Mapping[Stretch, Sequence[Link]]) -> list[Sharing]:
    """A `Sharing` for each stretch that has links. Every stretch of every linked file must be a key.

    Places follow the strongest links (a maximum spanning tree), as a song that repeats itself also has weak ones
    that contradict them.
    """
    stretches = sorted(links, key=lambda stretch: (stretch.clip.key, stretch.start_s))
    of_file = defaultdict(list)
    for number, stretch in enumerate(stretches):
        of_file[stretch.clip.key].append(number)
    edges = defaultdict(list)  # time t of a stretch is time offset_s + speed · t of the other
    for number, stretch in enumerate(stretches):
        for link in links[stretch]:
            first_s, last_s = (link.offset_s + time_s * link.speed for time_s in link.heard_s)
            for other in of_file[link.clip.key]:
                if min(last_s, stretches[other].end_s) - max(first_s, stretches[other].start_s) > _LEAST_OVERLAP_S:
                    offset_s = link.offset_s - stretches[other].start_s
                    edges[number].append((link.score, other, offset_s, link.speed))
                    edges[other].append((link.score, number, -offset_s / link.speed, 1 / link.speed))

    sharings, seen = [], set()
    for root in sorted(edges):
        places, queue = {}, [(0.0, root, 0.0, 1.0)]
        while queue:
            _, number, offset_s, speed = heapq.heappop(queue)
            if number not in seen:
                seen.add(number)
                places[number] = offset_s, speed
                for score, other, shift_s, ratio in edges[number]:
                    heapq.heappush(queue, (-score, other, offset_s - shift_s * speed / ratio, speed / ratio))
        if places:
            name = hashlib.sha256(f"{stretches[root].clip.key} {stretches[root].start_s}".encode()).hexdigest()[:8]
            start_s = min(offset_s for offset_s, _ in places.values())
            usual = sorted(speed for _, speed in places.values())[len(places) // 2]  # most clips are not sped up
            sharings += [
                Sharing(stretches[n], tuple(own), SHARED_PREFIX + name, (offset_s - start_s) / usual, speed / usual)
                for n, (offset_s, speed) in places.items()
                if (own := links[stretches[n]])
            ]
    return sorted(sharings, key=lambda sharing: (sharing.stretch.clip.key, sharing.stretch.start_s))
