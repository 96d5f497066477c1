import numpy as np
import pytest
from fast_bss_eval.numpy import si_sdr as published_si_sdr
from hypothesis import given, strategies as st

from bgmsep import InputError, sdr, si_sdr


@given(seed=st.integers(0, 999), gain=st.floats(0.01, 100), noise=st.floats(0.01, 10))
def test_si_sdr_matches_fast_bss_eval(seed, gain, noise):
    truth, error = np.random.default_rng(seed).standard_normal((2, 1, 2000))
    estimate = gain * (truth + noise * error)
    assert si_sdr(estimate, truth) == pytest.approx(published_si_sdr(truth, estimate)[0], abs=1e-4)


def test_sdr_counts_a_change_of_gain(on_backend):
    truth = np.float32([1, -2, 3])
    assert sdr(on_backend(0.9 * truth), on_backend(truth)) == pytest.approx(20, abs=1e-4)


def test_the_extremes():
    truth = np.float32([1, -2, 3])
    assert (sdr(truth, truth), si_sdr(0 * truth, truth)) == (np.inf, -np.inf)
    with pytest.raises(InputError, match="silent"):
        sdr(truth, 0 * truth)
