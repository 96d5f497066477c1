"""Run a method over chunks: one at a time on the CPU, and on a GPU in batches that fit its memory."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from bgmsep.devices import CPU, Device
from bgmsep.dsp.arrays import Array, as_float, is_on_host, namespace, squared_norm
from bgmsep.dsp.stft import Stft
from bgmsep.dsp.transfers import download
from bgmsep.findings import Findings
from bgmsep.methods import Guide, Method
from bgmsep.methods.known_tracks import has_tracks
from bgmsep.parallel import prefetch, threads_from_blas
from bgmsep.separation.packing import Order, pack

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

    def __call__(self, orders: Iterable[Order]) -> Iterator[Result]:
        """Each order's result, in turn."""
        _keep_freed_memory()
        return self._on_threads(iter(orders)) if self.device is CPU else self._in_batches(orders)

    def bytes_for(self, order: Order) -> int:
        channels, samples = order.audio.shape
        frames = Stft.for_rate(order.sample_rate).frame_count(samples)
        return _BYTES_A_SAMPLE * channels * samples + _BYTES_A_FRAME * frames + _BYTES_A_LOOKUP * has_tracks(self.guide)

    def _on_threads(self, orders: Iterator[Order]) -> Iterator[Result]:
        first = list(itertools.islice(orders, 2))
        if len(first) < 2 or self.threads == 1:
            yield from map(self._alone, itertools.chain(first, orders))
            return
        with threads_from_blas() as spare:
            threads = min(self.threads or spare, _MOST_THREADS)
            yield from prefetch(self._alone, itertools.chain(first, orders), ahead=threads, threads=threads)

    def _alone(self, order: Order) -> Result:
        return self._start([order])()[0]

    def _in_batches(self, orders: Iterable[Order]) -> Iterator[Result]:
        done: list[Result] = []
        for batch in self._batches(orders):
            finish = self._start(batch)
            yield from done  # the caller deals with these while the device works
            done = finish()
        yield from done

    def _batches(self, orders: Iterable[Order]) -> Iterator[list[Order]]:
        """Runs of one kind that fit, each chunk counted at the size of the largest."""
        batch: list[Order] = []
        room, largest = self.device.batch_bytes(), 0
        for order in orders:
            largest = max(largest, size := self.bytes_for(order))
            if batch and (order.kind != batch[0].kind or (len(batch) + 1) * largest > room):
                yield batch
                batch, largest = [], size
            batch.append(order)
        if batch:
            yield batch

    def _start(self, batch: Sequence[Order]) -> Callable[[], list[Result]]:
        """Queue the work. The function that is returned waits for it."""
        try:
            return self._queue(batch)
        except MemoryError:  # another program may have taken the room
            if len(batch) == 1:
                raise
        results = [*self._start(batch[: len(batch) // 2])(), *self._start(batch[len(batch) // 2 :])()]
        return lambda: results

    def _queue(self, batch: Sequence[Order]) -> Callable[[], list[Result]]:
        clips, scales, is_finite = pack(batch, self.guide, self.device)
        xp, estimate, lengths = namespace(clips.audio), self.method(clips, self.guide), clips.lengths
        music, (arrays, describe) = clips.samples.keep(as_float(estimate.music)), estimate.deferred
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
