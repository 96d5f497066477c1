"""Run a method over chunks: one at a time on the CPU, and on a GPU in batches that fit its memory."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from bgmsep.backend.arrays import Array, as_float, is_on_host, namespace, squared_norm
from bgmsep.backend.devices import CPU, Device
from bgmsep.backend.transfers import download
from bgmsep.dsp.stft import Stft
from bgmsep.methods import Guide, Method
from bgmsep.methods.cancel import has_tracks
from bgmsep.pipeline.packing import ChunkRequest, pack
from bgmsep.support.findings import Findings
from bgmsep.support.threads import prefetch, threads_from_blas

# The most memory that a chunk takes while it is worked on; a test holds the methods to these.
_BYTES_A_SAMPLE, _BYTES_A_FRAME, _BYTES_A_LOOKUP = 170, 90_000, 50_000_000
_MOST_THREADS = 4  # for one recording; beyond that, decoding and coding set the pace


class Result(NamedTuple):
    music: Array  # in the chunk's own shape, scale, type and device
    findings: Findings
    energy: float
    music_energy: float
    is_finite: bool  # whether the chunk was; if not, the rest means nothing


@dataclass(frozen=True)
class Engine:
    method: Method
    guide: Guide
    device: Device = CPU
    threads: int | None = None  # on the CPU; by default those that BLAS may use

    def __call__(self, requests: Iterable[ChunkRequest]) -> Iterator[Result]:
        """Each order's result, in turn."""
        _keep_freed_memory()
        return self._on_threads(iter(requests)) if self.device is CPU else self._in_batches(requests)

    def bytes_for(self, request: ChunkRequest) -> int:
        channels, samples = request.audio.shape
        frames = Stft.for_rate(request.sample_rate).frame_count(samples)
        return _BYTES_A_SAMPLE * channels * samples + _BYTES_A_FRAME * frames + _BYTES_A_LOOKUP * has_tracks(self.guide)

    def _on_threads(self, requests: Iterator[ChunkRequest]) -> Iterator[Result]:
        first = list(itertools.islice(requests, 2))
        if len(first) < 2 or self.threads == 1:
            yield from map(self._alone, itertools.chain(first, requests))
            return
        with threads_from_blas() as spare:
            threads = min(self.threads or spare, _MOST_THREADS)
            yield from prefetch(self._alone, itertools.chain(first, requests), ahead=threads, threads=threads)

    def _alone(self, request: ChunkRequest) -> Result:
        return self._start([request])()[0]

    def _in_batches(self, requests: Iterable[ChunkRequest]) -> Iterator[Result]:
        done: list[Result] = []
        for batch in self._batches(requests):
            finish = self._start(batch)
            yield from done  # the caller deals with these while the device works
            done = finish()
        yield from done

    def _batches(self, requests: Iterable[ChunkRequest]) -> Iterator[list[ChunkRequest]]:
        """Runs of one kind that fit, each chunk counted at the size of the largest."""
        batch: list[ChunkRequest] = []
        room, largest = self.device.batch_bytes(), 0
        for request in requests:
            largest = max(largest, size := self.bytes_for(request))
            if batch and (request.kind != batch[0].kind or (len(batch) + 1) * largest > room):
                yield batch
                batch, largest = [], size
            batch.append(request)
        if batch:
            yield batch

    def _start(self, batch: Sequence[ChunkRequest]) -> Callable[[], list[Result]]:
        """Queue the work. The function that is returned waits for it."""
        try:
            return self._queue(batch)
        except MemoryError:  # another program may have taken the room
            if len(batch) == 1:
                raise
        results = [*self._start(batch[: len(batch) // 2])(), *self._start(batch[len(batch) // 2 :])()]
        return lambda: results

    def _queue(self, batch: Sequence[ChunkRequest]) -> Callable[[], list[Result]]:
        clips, scales, is_finite = pack(batch, self.guide, self.device)
        xp, estimate, lengths = namespace(clips.audio), self.method(clips, self.guide), clips.lengths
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
