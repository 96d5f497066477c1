import sys
from importlib.util import find_spec

import numpy as np
import padasip
import pytest
from hypothesis import given, strategies as st
from scipy import signal

from bgmsep import BgmsepError, BlockLms, InputError, Lms, Nlms
from bgmsep.backend.transfers import to_numpy

needs_numba = pytest.mark.skipif(not find_spec("numba"), reason="needs the filters extra")
LMS, NLMS = (pytest.param(kind, marks=needs_numba) for kind in (Lms, Nlms))


@pytest.fixture
def planted(rng):
    reference, taps = rng.standard_normal(12_000, np.float32), rng.standard_normal(16, np.float32) / 4
    return reference, signal.lfilter(taps, 1, reference).astype(np.float32), taps


@needs_numba
@pytest.mark.parametrize(
    ("ours", "theirs", "step"), [(Lms, padasip.filters.FilterLMS, 0.01), (Nlms, padasip.filters.FilterNLMS, 0.5)]
)
def test_sample_filters_equal_padasip(planted, ours, theirs, step):
    reference, desired, taps = planted
    history = padasip.input_from_history(np.concatenate([np.zeros(15), reference]), 16)
    expected, _, _ = theirs(16, mu=step, w="zeros").run(desired, history)
    adaptive = ours(16, step=step)
    output, error = adaptive.process(reference, desired)
    np.testing.assert_allclose(output, expected, atol=1e-10)
    np.testing.assert_allclose(output + error, desired, atol=1e-12)
    np.testing.assert_allclose(adaptive.weights, taps, atol=1e-5)


def test_the_block_filter_learns_a_planted_filter(on_backend, planted):
    reference, desired, taps = planted
    adaptive = BlockLms(16)
    _, error = adaptive.process(
        on_backend(np.stack([reference, 1e-3 * reference])), on_backend(np.stack([desired, -1e-3 * desired]))
    )
    np.testing.assert_allclose(to_numpy(adaptive.weights), [taps, -taps], atol=1e-4)
    assert np.abs(to_numpy(error)[0, -1000:]).max() < 1e-3
    np.testing.assert_allclose(to_numpy(adaptive.apply(on_backend(reference)))[0], desired, atol=1e-3)


@pytest.mark.parametrize("kind", [LMS, NLMS, BlockLms])
@given(cuts=st.lists(st.integers(0, 500), max_size=6))
def test_streaming_equals_one_call(cuts, kind):
    signals = np.random.default_rng(0).standard_normal((2, 500), np.float32)
    adaptive = kind(16)
    pieces = [adaptive.process(*piece)[0] for piece in np.split(signals, sorted(cuts), axis=1)]
    adaptive.reset()
    np.testing.assert_allclose(np.concatenate(pieces), adaptive.process(*signals)[0], atol=1e-5)


@pytest.mark.parametrize("kind", [NLMS, BlockLms])
def test_silence_then_a_loud_tone_does_not_diverge(kind):
    reference = np.concatenate([np.zeros(2000), np.sin(np.arange(20_000) / 3)])
    output, error = kind(64, step=1.0).process(reference, 0.5 * np.roll(reference, 2))
    assert np.abs(output).max() < 2
    assert np.abs(error[-500:]).max() < 0.01


@needs_numba
def test_plain_lms_says_when_it_diverges(planted):
    with pytest.raises(InputError, match="lower the step"):
        Lms(16, step=1.0).process(*planted[:2])


@pytest.mark.parametrize("kind", [Lms, Nlms])
def test_without_numba_one_line_names_the_extra(kind, monkeypatch):
    monkeypatch.setitem(sys.modules, "numba", None)
    with pytest.raises(BgmsepError, match=rf"\Abgmsep.{kind.__name__} needs numba.*\[filters\].*\Z"):
        kind(16)
