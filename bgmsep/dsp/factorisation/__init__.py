"""Non-negative matrix factorisation: V ≈ WH, for a batch on any device."""

from bgmsep.dsp.factorisation.factors import Factors, beta_divergence, start
from bgmsep.dsp.factorisation.multiplicative import refine
from bgmsep.dsp.factorisation.solving import nmf, updates

__all__ = ["Factors", "beta_divergence", "nmf", "refine", "start", "updates"]
