"""Sums and means along time that leave out a batch's padding."""

from dataclasses import dataclass

from bgmsep.backend.arrays import TINY, Array, arange_like, as_float, namespace
from bgmsep.dsp.smoothing import moving_mean


@dataclass(frozen=True)
class Lengths:
    """Each clip's valid length along a padded time axis. Arrays have clips on their first axis."""

    counts: Array | None = None  # float32 (clips,); None where every clip fills the axis, which then costs nothing

    def count(self, array: Array, axis: int = -1) -> Array:
        """Each clip's steps, shaped to broadcast against `array`."""
        xp = namespace(array)
        if self.counts is None:
            return xp.full((1,) * array.ndim, array.shape[axis], dtype=xp.float32, device=array.device)
        return xp.reshape(self.counts, (-1,) + (1,) * (array.ndim - 1))

    def valid(self, array: Array, axis: int = -1) -> Array:
        """Flags that are set outside the padding, shaped to broadcast against `array`."""
        count, after = self.count(array, axis), array.ndim - 1 - axis % array.ndim
        return namespace(array).reshape(arange_like(array.shape[axis], count), (-1,) + (1,) * after) < count

    def zero_padding(self, array: Array, axis: int = -1) -> Array:
        """Real values or flags, with the padding cleared."""
        if self.counts is None:
            return array
        valid = self.valid(array, axis)
        return array & valid if array.dtype == valid.dtype else array * as_float(valid)

    def mean(self, array: Array, axis: int = -1) -> Array:
        """The mean of each clip's valid steps. The axis stays, with a size of 1."""
        if self.counts is None:
            return namespace(array).mean(array, axis=axis, keepdims=True)
        return namespace(array).sum(self.zero_padding(array, axis), axis=axis, keepdims=True) / self.count(array)

    def overall_mean(self, cells: Array) -> Array:
        """(clips, rows, frames) to (clips, 1, 1)."""
        return self.mean(namespace(cells).mean(cells, axis=-2, keepdims=True))

    def moving_mean(self, array: Array, reach: int) -> Array:
        """As `smoothing.moving_mean` gives for each clip alone, and zero in the padding."""
        if self.counts is None:
            return moving_mean(array, reach)
        coverage = moving_mean(as_float(self.valid(array)), reach)
        return self.zero_padding(moving_mean(self.zero_padding(array), reach) / (coverage + TINY))

    def dilate(self, flags: Array, reach: int) -> Array:
        """Set every flag within `reach` of a set one."""
        return self.moving_mean(as_float(flags), reach) > 0

    def close(self, flags: Array, reach: int) -> Array:
        """Fill gaps of up to twice `reach` between set flags."""
        return self.zero_padding(~self.dilate(~self.dilate(flags, reach), reach))

    def in_steps_of(self, size: float, *, plus: int = 0) -> "Lengths":
        """The same clips on an axis whose steps are `size` of these, rounded up."""
        return self if self.counts is None else Lengths(namespace(self.counts).ceil(self.counts / size) + plus)


UNPADDED = Lengths()
