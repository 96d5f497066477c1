"""Run a method over chunks on a GPU, in batches that fit its memory."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from bgmsep.backend.arrays import is_on_host
from bgmsep.backend.devices import Device, naming_a_full_card
from bgmsep.dsp.stft import Stft
from bgmsep.errors import DeviceError
from bgmsep.methods.cancel import has_tracks
from bgmsep.pipeline.engine import Engine, Result
from bgmsep.pipeline.packing import ChunkRequest

Outcome = TypeVar("Outcome")

# The most memory that a chunk takes while it is worked on; a test holds the methods to these.
_BYTES_A_SAMPLE, _BYTES_A_FRAME, _BYTES_A_LOOKUP = 170, 140_000, 50_000_000


class BatchEngine(Engine):
    def __call__(self, requests: Iterable[ChunkRequest]) -> Iterator[Result]:
        self.device.start()
        finish: Callable[[], list[Result]] = list
        for batch in self._batches(requests):
            done, finish = finish(), self._submit(batch)
            yield from done  # the caller deals with these while the device works
        yield from finish()

    def bytes_for(self, request: ChunkRequest) -> int:
        channels, samples = request.audio.shape
        frames = Stft.for_rate(request.sample_rate).frame_count(samples)
        return _BYTES_A_SAMPLE * channels * samples + _BYTES_A_FRAME * frames + _BYTES_A_LOOKUP * has_tracks(self.guide)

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

    def _submit(self, batch: Sequence[ChunkRequest]) -> Callable[[], list[Result]]:
        if is_on_host(batch[0].audio):
            return _on_gpu_thread(self.device, lambda: self._run(batch)).result
        return lambda: self._run(batch)  # the caller's own thread has the stream on which its audio was made

    def _run(self, batch: Sequence[ChunkRequest], *, is_last_try: bool = False) -> list[Result]:
        try:
            with naming_a_full_card():
                return self.launch(batch)()
        except DeviceError:  # another program may have taken the room
            if is_last_try:
                raise
        self.device.release()
        if len(batch) == 1:
            return self._run(batch, is_last_try=True)
        return self._run(batch[: len(batch) // 2]) + self._run(batch[len(batch) // 2 :])


def release(device: Device) -> None:
    """Give back what batches have left on the card, for whatever uses it next."""
    if _gpu_thread.cache_info().currsize:
        _on_gpu_thread(device, device.release).result()


def _on_gpu_thread(device: Device, work: Callable[[], Outcome]) -> Future[Outcome]:
    card = device.for_another_thread()

    def run() -> Outcome:
        with card:
            return work()

    return _gpu_thread(os.getpid()).submit(run)


@cache
def _gpu_thread(process: int) -> ThreadPoolExecutor:
    """CuPy keeps FFT plans and cuBLAS handles for each thread, so one thread lasts. A forked process needs its own."""
    return ThreadPoolExecutor(1, "bgmsep-gpu")
