"""`only` and `keep`: how much of the music is removed at each moment."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from bgmsep.errors import InputError
from bgmsep.support.findings import Span

Range: TypeAlias = tuple[float, ...]  # (start_s, end_s), or (start_s, end_s, strength)

FADE_S = 0.05  # from no removal to all of it
_SLACK_S = 1.0  # by which a range may overrun the end unremarked, as players round a length up
_SLIP_FACTOR, _SLIP_S = 10, 500  # an end so many times the length, and so late, was not meant in seconds


def as_ranges(name: str, given: Iterable[Sequence[float | None]] | None) -> tuple[Range, ...] | None:
    """The option `only` or `keep`, checked. An end of None becomes infinite."""
    if given is None:
        return None
    try:
        ranges = tuple(tuple(map(float, (on, math.inf if off is None else off, *rest))) for on, off, *rest in given)  # type: ignore[arg-type]
        if any(len(one) > (3 if name == "only" else 2) or isinstance(given, str) for one in ranges):
            raise ValueError
    except (TypeError, ValueError) as error:
        raise InputError(f"{name}={given!r} is not a list of ranges; write [(start_s, end_s), ...]") from error
    for one in ranges:
        if not 0 <= one[0] < one[1]:
            raise InputError(f"the range {as_text(one)} is empty or negative; give its start, then its end, in seconds")
        if one[2:] and not 0 <= one[2] <= 1:
            raise InputError(f"the range {as_text(one)} has no such strength; use 0 (leave alone) to 1 (remove all)")
    return ranges


def as_text(one: Range) -> str:
    """As on the command line."""
    start, end, *strength = ("" if value == math.inf else f"{value:.12g}" for value in one)
    return "@".join([f"{start}-{end}", *strength])


def check_within(ranges: Sequence[Range], duration_s: float) -> list[str]:
    """Refuse a range that lies past the end, or far overruns it, as milliseconds would. Gives notes on the rest."""
    ends = f"the sound ends at {duration_s:.2f} s"
    for one in ranges:
        if one[0] >= duration_s > 0:
            raise InputError(f"the range {as_text(one)} starts after {ends}; give times in seconds, not milliseconds")
        if max(_SLIP_FACTOR * duration_s, _SLIP_S) <= one[1] < math.inf:
            raise InputError(
                f"the range {as_text(one)} runs on long after {ends}; "
                "give times in seconds, not milliseconds, or leave its end open"
            )
    return [
        f"the range {as_text(one)} stops early, as {ends}"
        for one in ranges
        if duration_s + _SLACK_S < one[1] < math.inf
    ]


@dataclass(frozen=True)
class Envelope:
    """The strength at each sample: steps, joined by ramps that lie on the stronger side of each edge."""

    edges: np.ndarray  # in samples of the file, from 0 to infinity
    strengths: np.ndarray  # between them
    sample_rate: int

    @classmethod
    def of(cls, only: Sequence[Range] | None, keep: Sequence[Range], strength: float, sample_rate: int) -> "Envelope":
        """A later range of `only` covers an earlier one, and `keep` covers both."""
        cleaned = [(0, math.inf)] if only is None else only
        layers = np.reshape([*((*one, strength)[:3] for one in cleaned), *((*one, 0) for one in keep)], (-1, 3))
        bounds = np.round(layers[:, :2] * sample_rate)
        edges = np.union1d(bounds, [0, math.inf])
        strengths = np.zeros(len(edges) - 1)
        for (first, last), own in zip(edges.searchsorted(bounds), layers[:, 2], strict=True):
            strengths[first:last] = own
        return cls(edges, strengths, sample_rate)

    @property
    def spans(self) -> list[Span]:
        """Where anything is removed, in seconds."""
        turns = self.edges[np.flatnonzero(np.diff(self.strengths > 0, prepend=False, append=False))]
        return [(start, end) for start, end in (turns / self.sample_rate).reshape(-1, 2).tolist()]

    def touches(self, start: int, samples: int) -> bool:
        return bool(self.strengths[self._steps(start, start + samples)].any())

    def gains(self, start: int, samples: int) -> np.ndarray:
        """The strengths (samples,) from sample `start`. They are exactly 0 outside `spans`."""
        fade, gains = round(FADE_S * self.sample_rate), np.ones(samples, np.float32)
        for step in self._steps(start - fade, start + samples + fade):
            on, off = self.edges[step : step + 2] - start
            near = np.arange(int(max(on - fade, 0)), int(min(off + fade, samples)))
            distance = np.maximum(on - near, near + 1 - off).clip(0)
            gains[near] = np.minimum(gains[near], self.strengths[step] + distance / fade)
        return gains

    def at_full_strength(self) -> "Envelope":
        return Envelope(self.edges, np.ceil(self.strengths), self.sample_rate)

    def _steps(self, start: int, end: int) -> np.ndarray:
        return np.arange(self.edges.searchsorted(max(start, 0), "right") - 1, self.edges.searchsorted(end))
