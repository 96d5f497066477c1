"""Hold a whole result before coding it, since its peak and whether it changed decide how to."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

_IN_MEMORY_BYTES = 16 << 20
_BLOCK_SAMPLES = 1 << 16


class Spool:
    """Samples in memory while they are few, and in a nameless file in `folder` beyond that."""

    def __init__(self, channels: int, dtype: type[np.floating], folder: Path) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=str(folder))  # noqa: SIM115  # see close()
        self._channels, self._dtype = channels, dtype
        self._lengths: list[int] = []
        self._lowest = self._highest = 0.0

    def append(self, block: np.ndarray) -> None:
        """Add (channels, samples)."""
        for start in range(0, block.shape[1], _BLOCK_SAMPLES):
            piece = np.ascontiguousarray(block[:, start : start + _BLOCK_SAMPLES], self._dtype)
            self._file.write(piece.data)
            self._lengths.append(piece.shape[1])
            self._lowest, self._highest = min(self._lowest, float(piece.min())), max(self._highest, float(piece.max()))

    def gain_to_fit(self, bits: int | None) -> float:
        """The highest gain, up to 1, at which no sample clips as an integer of this size."""
        if bits is None:
            return 1.0
        return 1 / max(1.0, -self._lowest, self._highest / (1 - 2.0 ** (1 - bits)))

    def blocks(self, *, skip: int = 0, gain: float = 1.0) -> Iterator[np.ndarray]:
        """The samples again, after the first `skip`; a negative `skip` puts silence in front."""
        if skip < 0:
            yield np.zeros((self._channels, -skip), self._dtype)
            skip = 0
        self._file.seek(0)
        for length in self._lengths:
            block = np.empty((self._channels, length), self._dtype)
            self._file.readinto(block.data)
            yield block[:, skip:] * gain
            skip = max(skip - length, 0)

    def close(self) -> None:
        self._file.close()
