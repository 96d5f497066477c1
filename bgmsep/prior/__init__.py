"""The music prior: a small network that says how much of each time-frequency cell is not music."""

from bgmsep.prior.model import Hearing, Prior

__all__ = ["Hearing", "Prior"]
