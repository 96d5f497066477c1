"""Run a method over chunks on a GPU, in batches that fit its memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from bgmsep.dsp.stft import Stft
from bgmsep.methods.cancel import has_tracks
from bgmsep.pipeline.engine import Engine, Result
from bgmsep.pipeline.packing import ChunkRequest

# The most memory that a chunk takes while it is worked on; a test holds the methods to these.
_BYTES_A_SAMPLE, _BYTES_A_FRAME, _BYTES_A_LOOKUP = 170, 90_000, 50_000_000


class BatchEngine(Engine):
    def __call__(self, requests: Iterable[ChunkRequest]) -> Iterator[Result]:
        done: list[Result] = []
        for batch in self._batches(requests):
            finish = self._launch_or_halve(batch)
            yield from done  # the caller deals with these while the device works
            done = finish()
        yield from done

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

    def _launch_or_halve(self, batch: Sequence[ChunkRequest]) -> Callable[[], list[Result]]:
        try:
            return self.launch(batch)
        except MemoryError:  # another program may have taken the room
            if len(batch) == 1:
                raise
        halves = batch[: len(batch) // 2], batch[len(batch) // 2 :]
        results = [result for half in halves for result in self._launch_or_halve(half)()]
        return lambda: results
