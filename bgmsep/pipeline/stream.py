"""Clean live audio: the same pipeline, on short chunks that each follow some of the past."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np

from bgmsep.backend.arrays import Array, namespace
from bgmsep.backend.devices import as_kind_of
from bgmsep.dsp.channels import MOST_CHANNELS, as_channels
from bgmsep.errors import InputError
from bgmsep.methods import Method
from bgmsep.pipeline.chunks import CHUNK_S, OVERLAP_S, Chunk, Chunking, Cutter, join
from bgmsep.pipeline.options import check_array_options
from bgmsep.pipeline.recording import Recording
from bgmsep.pipeline.separator import Separator, separator_for
from bgmsep.support.findings import Findings

SHORTEST_LATENCY_S = 0.25
_CONTEXT_S = 5.0
_OVERLAP_SHARE = 0.25  # of the latency


class Stream:
    """Takes audio as it comes, and gives back its foreground, never more than `latency_s` behind.

    The output does not depend on the sizes of the blocks. With `flush`, it has the input's length and timing.

    Args:
        sample_rate: In Hz.
        channels: Of every block.
        latency_s: From 0.25 to 10. A shorter one costs more time.
        method: With `**options`, as for `separate`.

    Example:
        >>> stream = bgmsep.Stream(16_000, channels=2, latency_s=1.0)
        >>> [stream.process(np.zeros((2, 8000))).shape for _ in range(3)], stream.flush().shape
        ([(2, 0), (2, 12000), (2, 0)], (2, 12000))
    """

    def __init__(
        self,
        sample_rate: int,
        channels: int = 1,
        latency_s: float = 1.0,
        method: Separator | str | Method = "auto",
        **options: Any,
    ) -> None:
        check_array_options(options)
        if not isinstance(channels, int | np.integer) or not 1 <= channels <= MOST_CHANNELS:
            raise InputError(f"a stream cannot have {channels!r} channels; give 1 to {MOST_CHANNELS}")
        self._separator, given = separator_for(method, options)
        self._recording = Recording(sample_rate, given)
        self._cutter: Cutter | None = Cutter(sample_rate, _chunking(checked_latency(latency_s), sample_rate))
        self._channels = channels
        self._last: Array = np.zeros((channels, 0) if channels > 1 else 0, np.float32)

    @property
    def findings(self) -> Findings:
        """What has been found so far."""
        return self._separator.findings(self._recording)

    def process(self, block: Array) -> Array:
        """Take (channels, samples), or (samples,) of one channel. Gives the foreground that is ready: often none."""
        if self._cutter is None:
            raise InputError("this stream was flushed, which ends it; make a new Stream")
        array = self._separator.device.admit(block)
        if array.shape[:-1] != (self._channels,) and (array.ndim, self._channels) != (1, 1):
            raise InputError(
                f"a block shaped {array.shape} is not ({self._channels}, samples); "
                "if it is (samples, channels), pass block.T, and give the Stream its channels"
            )
        xp = namespace(array)
        with self._separator.device.near(array):
            samples = as_channels(xp.reshape(array, (-1,), copy=True), "a block")  # a sound card reuses its buffer
        self._last = block[..., :0] if hasattr(block, "shape") else array[..., :0]
        return self._foreground(self._cutter.push(xp.reshape(samples, (self._channels, array.shape[-1]))))

    def flush(self) -> Array:
        """End the stream, and give the rest of the foreground."""
        cutter, self._cutter = self._cutter, None
        return self._foreground(cutter.flush() if cutter else ())

    def _foreground(self, chunks: Iterable[Chunk]) -> Array:
        """Shaped like the last block. Each chunk is run alone, so that none depends on which others came with it."""
        empty = self._separator.device.admit(self._last)
        with self._separator.device.near(empty):
            ready = [kept for chunk in chunks for _, kept, _ in self._separator.run([(self._recording, chunk)])]
            foreground = join(ready or [as_channels(empty)])
        return as_kind_of(self._last, foreground[0, :] if empty.ndim == 1 else foreground)


def checked_latency(latency_s: float) -> float:
    if not isinstance(latency_s, Real) or not SHORTEST_LATENCY_S <= latency_s <= CHUNK_S:
        raise InputError(
            f"a latency of {latency_s!r} s is out of range; give {SHORTEST_LATENCY_S} to {CHUNK_S:g} seconds"
        )
    return float(latency_s)


def _chunking(latency_s: float, sample_rate: int) -> Chunking:
    """Each chunk is as long as the latency, and is cut as soon as its last sample has come."""
    length = round(latency_s * sample_rate)
    overlap_s, context_s = min(_OVERLAP_SHARE * latency_s, OVERLAP_S), min(_CONTEXT_S, CHUNK_S - latency_s)
    return Chunking(length / sample_rate, overlap_s, (length - 1) / sample_rate, context_s)
