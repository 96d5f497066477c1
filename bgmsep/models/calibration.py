"""The constants that turn one network's output into a decision, a probability and a level: see `bench.calibrate`."""

from typing import NamedTuple

import numpy as np

from bgmsep.backend.arrays import Array

LIKELY, SURE = -1.0, 3.5  # on the common scale of the music activity, whatever the network


class Calibration(NamedTuple):
    """The defaults serve weights that carry none: they take the mask at its word, and distrust the logits a little."""

    score_offset: float = -1.0
    score_slope: float = 0.6
    level_offset_db: float = 0.0
    share_slope: float = 1.0
    stem_slope: float = 0.0
    likely_logit: float = LIKELY  # the network's own logits that mean as much
    sure_logit: float = SURE

    def on_common_scale(self, logits: Array) -> Array:
        slope = (SURE - LIKELY) / (self.sure_logit - self.likely_logit)
        return slope * logits + (LIKELY - slope * self.likely_logit)

    def log_odds(self, peak_logit: np.ndarray) -> np.ndarray:
        """That music plays, by Platt scaling."""
        return self.score_offset + self.score_slope * peak_logit

    def level_db(self, share_db: np.ndarray, stem_db: np.ndarray) -> np.ndarray:
        """The music against the rest, from the ratios Σ(1 − m)P / ΣmP and Σ(1 − m)²P / Σm²P of mask m and power P.

        The two agree where the mask is 0 or 1, so their difference says how unsure it is.
        """
        return self.level_offset_db + self.share_slope * share_db + self.stem_slope * stem_db
