"""Soft masks."""

from bgmsep.backend.arrays import Array, at_least, fused


@fused
def soft_mask(wanted: Array, other: Array) -> Array:
    """The Wiener mask wanted² / (wanted² + other²), from magnitudes. Where both are zero, it is 0."""
    scale = 1 / at_least(wanted + other, 1e-37)  # rescale first, so that the squares cannot overflow
    wanted, other = wanted * scale, other * scale
    return wanted * wanted / at_least(wanted * wanted + other * other, 1e-37)
