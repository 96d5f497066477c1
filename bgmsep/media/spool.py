"""Hold a result on its way to being encoded, since its peak and whether it changed decide how to."""

import itertools
import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

_IN_MEMORY_BYTES = 16 << 20
_BLOCK_SAMPLES = 1 << 16


class Spool:
    """Samples in memory while they are few, and in a nameless file in `folder` beyond that.

    One thread may fill it while another reads. The reader waits only for what it asks.
    `lowerable` gives, from a first sample and a count, how far a gain may touch each: from 0, not at all, to 1.
    """

    def __init__(
        self,
        channels: int,
        dtype: type[np.floating],
        folder: Path,
        lowerable: Callable[[int, int], np.ndarray] | None = None,
    ) -> None:
        self.lowerable = lowerable
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=str(folder))  # noqa: SIM115  # see close()
        self._channels, self._dtype = channels, dtype
        self._pieces: list[tuple[int, int]] = []  # each one's place in the file, and its samples
        self._lowest = self._highest = 0.0
        self._is_changed = self._is_complete = False
        self._error: BaseException | None = None
        self._condition = threading.Condition()

    def append(self, block: np.ndarray, *, changed: bool) -> None:
        """Add (channels, samples), and say whether they differ from the source's."""
        for start in range(0, block.shape[1], _BLOCK_SAMPLES):
            piece = np.ascontiguousarray(block[:, start : start + _BLOCK_SAMPLES], self._dtype)
            self._lowest, self._highest = min(self._lowest, float(piece.min())), max(self._highest, float(piece.max()))
            with self._condition:
                place = self._file.seek(0, os.SEEK_END)
                self._file.write(piece.data)
                self._pieces.append((place, piece.shape[1]))
                self._is_changed |= changed
                self._condition.notify_all()

    def complete(self, error: BaseException | None = None) -> None:
        """With the `error` that stopped the filling, the reader stops with it too."""
        with self._condition:
            self._is_complete, self._error = True, error
            self._condition.notify_all()

    def is_changed(self) -> bool:
        with self._condition:
            self._wait_for(lambda: self._is_changed)
            return self._is_changed

    def gain_to_fit(self, bits: int | None) -> float:
        """The highest gain, up to 1, at which no sample clips as an integer of this size."""
        if bits is None:
            return 1.0
        with self._condition:
            self._wait_for(lambda: False)
        return 1 / max(1.0, -self._lowest, self._highest / (1 - 2.0 ** (1 - bits)))

    def blocks(self, *, gain: float = 1.0) -> Iterator[np.ndarray]:
        start = 0
        for number in itertools.count():
            with self._condition:
                self._wait_for(lambda: number < len(self._pieces))  # noqa: B023
                if number == len(self._pieces):
                    return
                place, samples = self._pieces[number]
                block = np.empty((self._channels, samples), self._dtype)
                self._file.seek(place)
                self._file.readinto(block.data)
            yield block * (1 - (1 - gain) * self.lowerable(start, samples) if self.lowerable and gain < 1 else gain)
            start += samples

    def close(self) -> None:
        """A thread that is still filling it then fails, and so stops."""
        with self._condition:
            self._file.close()

    def _wait_for(self, is_ready: Callable[[], bool]) -> None:
        """Or for the end of the filling."""
        self._condition.wait_for(lambda: is_ready() or self._is_complete)
        if self._error:
            raise self._error
