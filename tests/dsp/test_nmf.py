import numpy as np
import pytest
from hypothesis import given, strategies as st
from sklearn.decomposition import non_negative_factorization

from bgmsep import InputError, nmf
from bgmsep.backend.transfers import to_numpy
from bgmsep.dsp.factorisation import Factors, beta_divergence, refine, start

BETAS = {"kl": 1, "itakura-saito": 0}  # those with multiplicative updates
DIVERGENCES = [*BETAS, "euclidean"]


@pytest.mark.parametrize("divergence", BETAS)
def test_updates_match_scikit_learn(on_backend, rng, divergence):
    V, W, H = (rng.uniform(0.1, 2, shape).astype(np.float32) for shape in ((30, 40), (30, 4), (4, 40)))
    # scikit-learn factorises samples by features, which is our transpose.
    activations, templates, _ = non_negative_factorization(
        V.T, H.T.copy(), W.T.copy(), 4, init="custom", solver="mu", beta_loss=BETAS[divergence], max_iter=15, tol=0
    )
    got = refine(on_backend(V), Factors(on_backend(W), on_backend(H)), 15, divergence=divergence)
    np.testing.assert_allclose(to_numpy(got.templates), templates.T, rtol=1e-3)
    np.testing.assert_allclose(to_numpy(got.activations), activations.T, rtol=1e-3)


@given(seed=st.integers(0, 999), divergence=st.sampled_from(list(BETAS)), fixed=st.integers(0, 3))
def test_the_loss_never_rises_and_fixed_templates_stay(seed, divergence, fixed):
    rng = np.random.default_rng(seed)
    V, W, H = (rng.exponential(size=shape).astype(np.float32) for shape in ((12, 15), (12, 3), (3, 15)))
    factors, losses = Factors(W, H), []
    for _ in range(8):
        losses.append(beta_divergence(V, factors.model(), divergence))
        factors = refine(V, factors, 1, fixed=fixed, divergence=divergence)
    assert (np.diff(losses) <= 1e-5 * losses[0]).all()
    np.testing.assert_array_equal(factors.templates[:, :fixed], W[:, :fixed])


@pytest.mark.parametrize("divergence", BETAS)
def test_momentum_gets_further_in_half_the_updates(rng, divergence):
    """On most spectrograms: either way of updating can end in the worse local minimum."""
    V = (
        rng.exponential(size=(30, 60, 8)) ** 2
        @ rng.exponential(size=(30, 8, 80)) ** 2
        * rng.gamma(4, size=(30, 60, 80))
    )
    V = np.float32(V / V.mean(axis=(1, 2), keepdims=True))
    fits = nmf(V, 8, divergence=divergence, iterations=30), refine(V, start(V, 8), 60, divergence=divergence)
    fast, plain = (beta_divergence(V, fit.model(), divergence) for fit in fits)
    assert np.median(fast / plain) < 1
    assert np.max(fast / plain) < 1.5


def test_least_squares_fits_as_well_as_scikit_learns_coordinate_descent(on_backend, rng):
    V = np.float32(rng.exponential(size=(9, 60, 6)) @ rng.exponential(size=(9, 6, 80)) * rng.gamma(4, size=(9, 60, 80)))
    theirs = np.stack([np.matmul(*non_negative_factorization(one, n_components=6, max_iter=999)[:2]) for one in V])
    ours = to_numpy(nmf(on_backend(V), 6, divergence="euclidean", iterations=60).model())
    ratios = beta_divergence(V, ours, "euclidean") / beta_divergence(V, theirs, "euclidean")
    assert (np.median(ratios), ratios.max()) == (pytest.approx(1, abs=0.002), pytest.approx(1, abs=0.02))


@pytest.mark.parametrize("divergence", DIVERGENCES)
@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_finds_a_planted_factorisation_beside_fixed_templates(on_backend, rng, scale, divergence):
    W, H = rng.random((40, 3), np.float32) ** 4, rng.random((2, 3, 60), np.float32) ** 4
    V = W @ H * np.float32(scale)
    got = nmf(on_backend(V), 1, fixed=on_backend(W[:, :2]), divergence=divergence, iterations=400, tolerance=1e-4)
    assert np.abs(to_numpy(got.model()) - V).mean() < 0.02 * V.mean()
    np.testing.assert_array_equal(to_numpy(got.templates)[1, :, :2], W[:, :2])
    np.testing.assert_allclose(to_numpy(got.templates)[:, :, 2].sum(1), 1, rtol=1e-5)


@pytest.mark.parametrize("divergence", DIVERGENCES)
def test_a_batch_equals_its_clips_alone(rng, divergence):
    V = rng.random((3, 20, 25))
    batched, alone = (nmf(cells, 4, divergence=divergence).model() for cells in (V, V[1]))
    np.testing.assert_allclose(batched[1], alone, rtol=1e-3)


def test_sparsity_silences_activations(rng):
    V = rng.random((20, 3)) @ rng.random((3, 50))
    templates = rng.random((20, 12))
    dense, sparse = (
        nmf(V, fixed=templates, divergence="euclidean", sparsity=s, iterations=500).activations for s in (0, 5)
    )
    assert np.mean(sparse < 1e-3) > np.mean(dense < 1e-3) + 0.05


@pytest.mark.parametrize("divergence", DIVERGENCES)
def test_silence_stays_finite(divergence):
    assert np.abs(nmf(np.zeros((8, 9)), 2, divergence=divergence, sparsity=0.1).model()).max() < 1e-30


@pytest.mark.parametrize("bad", [-np.ones((3, 3)), np.full((3, 3), np.nan), np.ones((3, 3), complex), np.ones(3)])
def test_unusable_input_is_refused(bad):
    with pytest.raises(InputError):
        nmf(bad, 2)
