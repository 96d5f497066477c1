"""Soft masks."""

from bgmsep.dsp.arrays import Array, at_least


def soft_mask(wanted: Array, other: Array, *, exponent: float = 2.0) -> Array:
    """The wanted share of each cell, from magnitudes; an exponent of 2 is the Wiener filter.

    Cells where both are zero get 0.
    """
    scale = 1 / at_least(wanted + other, 1e-37)  # rescale first, so that the powers cannot overflow
    wanted, other = (wanted * scale) ** exponent, (other * scale) ** exponent
    return wanted / at_least(wanted + other, 1e-37)
