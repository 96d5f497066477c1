"""The music prior: a small network that says how much of each time-frequency cell is not music."""

from bgmsep.models.prior import Prior

__all__ = ["Prior"]
