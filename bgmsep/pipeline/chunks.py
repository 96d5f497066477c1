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


def cut(blocks: Iterable[Array], sample_rate: int) -> Iterator[Chunk]:
    """The same chunks, however the (channels, samples) blocks are sized."""
    length, overlap, longest = (round(seconds * sample_rate) for seconds in (CHUNK_S, OVERLAP_S, LONGEST_S))
    held: list[Array] = []
    start = 0
    for block in blocks:
        held.append(block)
        if sum(piece.shape[-1] for piece in held) > longest:
            audio = join(held)
            while audio.shape[-1] > longest:
                yield Chunk(audio[:, :length], start, overlap)
                audio, start = audio[:, length - overlap :], start + length - overlap
            held = [audio]
    if any(piece.shape[-1] for piece in held):
        yield Chunk(join(held), start, 0)


def bounds(samples: int, sample_rate: int) -> Iterator[tuple[int, int]]:
    """Where the chunks that `cut` makes of so many samples start and end."""
    length, overlap, longest = (round(seconds * sample_rate) for seconds in (CHUNK_S, OVERLAP_S, LONGEST_S))
    start = 0
    while samples - start > longest:
        yield start, start + length
        start += length - overlap
    yield start, samples


def join(pieces: Sequence[Array]) -> Array:
    return pieces[0] if len(pieces) == 1 else namespace(pieces[0]).concat(pieces, axis=-1)


class Crossfader:
    """Joins the music estimates of successive chunks."""

    def __init__(self) -> None:
        self._tail: Array | None = None

    def push(self, chunk: Chunk, music: Array) -> tuple[Array, Array]:
        """The audio and the music that are now final. `music` is written to."""
        if self._tail is not None:
            shared = self._tail.shape[-1]
            music[:, :shared] += (self._tail - music[:, :shared]) * _fall(music, shared)
        final = music.shape[-1] - chunk.overlap
        self._tail = music[:, final:] if chunk.overlap else None
        return chunk.audio[:, :final], music[:, :final]


@constant
def _fall(samples: int) -> np.ndarray:
    return np.cos(np.linspace(0, np.pi / 2, samples, dtype=np.float32)) ** 2
