"""Cut a recording of any length into overlapping chunks, and join what comes of them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bgmsep.backend.arrays import Array, namespace
from bgmsep.backend.transfers import constant

CHUNK_S = 10.0  # what the prior was trained on
OVERLAP_S = 1.0
LONGEST_S = 15.0  # the last chunk takes what is left, so that none is too short to learn from


class Chunk(NamedTuple):
    audio: Array  # (channels, samples)
    start: int  # in samples
    overlap: int  # samples shared with the next chunk; 0 for the last
    context: int = 0  # samples at its start that are already final, and are only there to be heard


class Chunking(NamedTuple):
    """How to cut, in seconds."""

    length_s: float = CHUNK_S  # after the context
    overlap_s: float = OVERLAP_S
    longest_s: float = LONGEST_S  # a chunk is cut once more than this has come
    context_s: float = 0.0


class Cutter:
    """Makes the same chunks, however the (channels, samples) blocks are sized."""

    def __init__(self, sample_rate: int, chunking: Chunking = Chunking()) -> None:  # noqa: B008
        self._length, self._overlap, self._longest, self._most_context = (round(s * sample_rate) for s in chunking)
        self._held: list[Array] = []
        self._start = self._context = self._pending = 0  # the held samples are the context, then the pending

    def push(self, block: Array) -> Iterator[Chunk]:
        self._held.append(block)
        self._pending += block.shape[-1]
        while self._pending > self._longest:
            audio, hop = join(self._held), self._length - self._overlap
            chunk = Chunk(audio[:, : self._context + self._length], self._start, self._overlap, self._context)
            self._context = min(chunk.context + hop, self._most_context)
            dropped = chunk.context + hop - self._context
            self._held, self._start, self._pending = [audio[:, dropped:]], self._start + dropped, self._pending - hop
            yield chunk

    def flush(self) -> Iterator[Chunk]:
        if self._pending:
            yield Chunk(join(self._held), self._start, 0, self._context)


def cut(blocks: Iterable[Array], sample_rate: int) -> Iterator[Chunk]:
    cutter = Cutter(sample_rate)
    for block in blocks:
        yield from cutter.push(block)
    yield from cutter.flush()


def bounds(samples: int, sample_rate: int) -> Iterator[tuple[int, int]]:
    """Where the chunks of so many samples start and end."""
    return ((chunk.start, chunk.start + chunk.audio.shape[-1]) for chunk in cut([np.empty((0, samples))], sample_rate))


def join(pieces: Sequence[Array]) -> Array:
    return pieces[0] if len(pieces) == 1 else namespace(pieces[0]).concat(pieces, axis=-1)


class Crossfader:
    """Joins the music estimates of successive chunks."""

    def __init__(self) -> None:
        self._tail: Array | None = None

    def push(self, chunk: Chunk, music: Array) -> tuple[Array, Array]:
        """The audio and the music that are now final. `music` is written to."""
        audio, music = chunk.audio[:, chunk.context :], music[:, chunk.context :]
        if self._tail is not None:
            shared = self._tail.shape[-1]
            music[:, :shared] += (self._tail - music[:, :shared]) * _fall(music, shared)
        final = music.shape[-1] - chunk.overlap
        self._tail = music[:, final:] if chunk.overlap else None
        return audio[:, :final], music[:, :final]


@constant
def _fall(samples: int) -> np.ndarray:
    return np.cos(np.linspace(0, np.pi / 2, samples, dtype=np.float32)) ** 2
