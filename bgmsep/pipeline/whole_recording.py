"""Let each chunk of a long recording learn from the others, in memory that does not grow.

A first pass runs the network a minute ahead. The method then gets that result back, with frames from other chunks.
"""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from bgmsep.methods import Clips, Estimate, Guide, no_music, predict
from bgmsep.methods.interface import Deferred, Frames
from bgmsep.methods.music_alone import own_frames
from bgmsep.models.prior import NetworkOutput
from bgmsep.pipeline.engine import Result
from bgmsep.pipeline.packing import ChunkRequest
from bgmsep.support.findings import Findings

_AHEAD, _NEAR = 6, 3  # chunks: ahead, that are searched for music alone; on each side, that are sampled
_MOST_ALONE, _FRAMES = 128, 384  # that a chunk is given
_LOUDEST = 1e3  # another chunk's power, against this one's


@dataclass(frozen=True)
class _FirstPass(Findings):
    rows: np.ndarray | None = None  # a chunk's `Frames`, stacked
    music_logits: np.ndarray | None = None


def _first_pass(clips: Clips, guide: Guide) -> Estimate:
    prediction = predict(clips, guide, or_plain=True)
    if not prediction.by_network:  # only marked frames are worth passing on, not those that are merely quiet
        prediction = prediction._replace(outside=clips.outside[:, None, :])
    counts = [clips.stft.frame_count(length) for length in clips.lengths]

    def describe(*arrays: np.ndarray) -> list[Findings]:
        rows, logits = np.concatenate(arrays[:4], axis=1), arrays[4:]
        return [
            _FirstPass(rows=rows[n, :, :count], music_logits=logits[0][n, :count] if logits else None)
            for n, count in enumerate(counts)
        ]

    logits = () if prediction.music_logits is None else (prediction.music_logits,)
    return no_music(clips)._replace(findings=Deferred((*own_frames(clips, prediction), *logits), describe))


@dataclass
class _Seen:
    request: ChunkRequest
    rows: np.ndarray  # float64, with the power at its true scale
    music_logits: np.ndarray | None

    @classmethod
    def of(cls, request: ChunkRequest, result: Result) -> "_Seen":
        assert isinstance(result.findings, _FirstPass)
        seen = cls(request, np.array(result.findings.rows, float), result.findings.music_logits)
        power = Frames.split(seen.rows).power
        power *= result.energy / (power.sum() or 1)
        return seen

    @property
    def music_alone(self) -> np.ndarray:
        return self.rows[:, Frames.split(self.rows).music_alone[0] > 0]


def with_other_chunks(
    requests: Iterable[ChunkRequest], engine: Callable[[Iterable[ChunkRequest]], Iterator[Result]]
) -> Iterator[ChunkRequest]:
    """Successive chunks of one recording, each with the network's output and frames from elsewhere."""
    remaining = iter(requests)
    if len(first := list(itertools.islice(remaining, 2))) < 2:
        yield from first
        return
    sent: deque[ChunkRequest] = deque()

    def sending() -> Iterator[ChunkRequest]:
        for request in itertools.chain(first, remaining):
            sent.append(request)
            yield request._replace(method=_first_pass)

    seen = (_Seen.of(sent.popleft(), result) for result in engine(sending()))
    ahead, before = deque(itertools.islice(seen, _AHEAD)), deque[np.ndarray](maxlen=_NEAR)
    alone_before = ahead[0].rows[:, :0]
    while ahead:
        ahead.extend(itertools.islice(seen, 1))
        chunk = ahead.popleft()
        alone_after = np.hstack([alone_before[:, :0], *(later.music_alone for later in ahead)])
        near = np.hstack([*before, *(later.rows for later in itertools.islice(ahead, _NEAR))])
        yield _request(chunk, _nearest(alone_before, alone_after), near)
        before.append(chunk.rows)
        alone_before = np.hstack([alone_before, chunk.music_alone])[:, -_MOST_ALONE:]


def _nearest(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The last frames of `before` and the first of `after`, in equal numbers where both have enough."""
    distances = np.concatenate([np.arange(before.shape[1])[::-1], np.arange(after.shape[1])])
    return np.hstack([before, after])[:, np.argsort(distances, kind="stable")[:_MOST_ALONE]]


def _request(chunk: _Seen, alone: np.ndarray, near: np.ndarray) -> ChunkRequest:
    sampled = near[:, np.linspace(0, near.shape[1] - 1, _FRAMES - alone.shape[1]).astype(int)]
    own, rows = Frames.split(chunk.rows), np.hstack([alone, sampled])
    power = Frames.split(rows).power
    power /= np.maximum(own.power.mean(), power.mean(0) / _LOUDEST) + 1e-300
    output = None if chunk.music_logits is None else NetworkOutput(own.mask, chunk.music_logits)
    return chunk.request._replace(elsewhere=rows, network_output=output)
