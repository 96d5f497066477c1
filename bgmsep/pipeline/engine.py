"""Run a method over chunks: one at a time, as a chunk then stays in the CPU's cache."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np

from bgmsep.backend.arrays import Array, as_float, is_on_host, namespace, squared_norm
from bgmsep.backend.devices import Device
from bgmsep.backend.transfers import download
from bgmsep.methods import Guide, Method
from bgmsep.pipeline.packing import ChunkRequest, pack
from bgmsep.support.findings import Findings
from bgmsep.support.threads import prefetch, threads_from_blas, usable_cores

_MOST_THREADS = 4  # for one recording; beyond that, decoding and encoding set the pace


class Result(NamedTuple):
    music: Array  # in the chunk's own shape, scale, type and device
    findings: Findings
    energy: float
    music_energy: float
    is_finite: bool  # whether the chunk was; if not, the rest means nothing


AnyEngine: TypeAlias = Callable[[Iterable[ChunkRequest]], Iterator[Result]]


@dataclass(frozen=True)
class Engine:
    method: Method
    guide: Guide
    device: Device
    threads: int | None = None  # by default those that BLAS may use

    @property
    def most_threads(self) -> int:
        return min(self.threads or usable_cores(), _MOST_THREADS)

    def __call__(self, requests: Iterable[ChunkRequest]) -> Iterator[Result]:
        """Each request's result, in turn."""
        remaining = iter(requests)
        first = list(itertools.islice(remaining, 2))
        if len(first) < 2 or self.threads == 1:
            for request in itertools.chain(first, remaining):
                yield from self.launch([request])()
            return
        with threads_from_blas() as spare:
            threads, chunks = min(self.threads or spare, _MOST_THREADS), itertools.chain(first, remaining)
            yield from prefetch(lambda request: self.launch([request])()[0], chunks, ahead=threads, threads=threads)

    def launch(self, batch: Sequence[ChunkRequest]) -> Callable[[], list[Result]]:
        """Call the method. On a GPU that only queues the work, and the function that is returned waits for it."""
        _keep_freed_memory()
        clips, scales, is_finite = pack(batch, self.guide, self.device)
        xp, estimate, lengths = (
            namespace(clips.audio),
            (batch[0].method or self.method)(clips, self.guide),
            clips.lengths,
        )
        music, (arrays, describe) = clips.samples.zero_padding(as_float(estimate.music)), estimate.deferred
        energies = [xp.sum(squared_norm(sound), axis=-1) for sound in (clips.audio, music)]
        music, goes_home = music * scales, is_on_host(batch[0].audio)

        def finish() -> list[Result]:
            fetched = download([scales, is_finite, *energies, *arrays, *([music] if goes_home else [])])
            sounds = fetched.pop() if goes_home else music
            scale, finite, whole, removed, *readings = fetched
            whole, removed = (energy * np.square(scale.ravel(), dtype=np.float64) for energy in (whole, removed))
            return [
                Result(sounds[n, :, :length], found, float(whole[n]), float(removed[n]), bool(finite[n, 0, 0]))
                for n, (length, found) in enumerate(zip(lengths, describe(*readings), strict=True))
            ]

        return finish


@cache
def _keep_freed_memory() -> None:
    """Halve the time on Linux, where the allocator hands each spectrogram back to the system.

    Once glibc has seen one large block freed, it keeps blocks up to that size for reuse.
    """
    np.empty(31 << 20, np.uint8)
