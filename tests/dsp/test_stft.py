import itertools

import librosa
import numpy as np
import pytest
from hypothesis import given, strategies as st

from bgmsep import InputError, Stft
from bgmsep.backend.transfers import to_numpy
from bgmsep.dsp import bands
from bgmsep.dsp.convolution import convolve
from bgmsep.dsp.masks import soft_mask


@pytest.mark.parametrize("overlap", [2, 4])
def test_matches_librosa(on_backend, rng, overlap):
    audio, stft = rng.standard_normal((2, 20 * 256), np.float32), Stft(256, overlap)
    size = stft.window_samples
    window = np.sqrt(librosa.filters.get_window("hann", size))
    expected = librosa.stft(audio, n_fft=size, hop_length=256, window=window) / np.sqrt(size)
    got = to_numpy(stft.forward(on_backend(audio)))
    assert got.dtype == np.complex64
    np.testing.assert_allclose(got, expected, atol=2e-5)


@given(samples=st.integers(0, 3000), hop=st.integers(1, 700), overlap=st.sampled_from([2, 4, 8]))
def test_inverts_at_any_length(samples, hop, overlap):
    audio, stft = np.random.default_rng(samples).standard_normal((2, samples), np.float32), Stft(hop, overlap)
    np.testing.assert_allclose(stft.inverse(stft.forward(audio), samples), audio, atol=1e-5)


@given(st.integers(4000, 384_000))
def test_a_bin_means_the_same_frequency_at_every_rate(rate):
    assert rate / Stft.for_rate(rate).window_samples == pytest.approx(44100 / 4096, rel=0.035)


def test_an_odd_overlap_is_refused():
    with pytest.raises(InputError, match="even overlap"):
        Stft(256, 3)


@pytest.mark.parametrize("bins", [376, 1000, 2049, 4481])
def test_pooling_sums_each_band_and_spreading_copies_it(on_backend, rng, bins):
    cells = rng.random((2, bins, 5), np.float32)
    edges = bands.BAND_EDGES
    expected = np.stack([cells[:, low:high].sum(1) for low, high in itertools.pairwise(edges)], axis=1)
    pooled = bands.pool(on_backend(cells))
    np.testing.assert_allclose(to_numpy(pooled), expected, rtol=1e-5)
    spread = to_numpy(bands.spread(pooled, bins))
    np.testing.assert_array_equal(spread[:, :2048], np.repeat(to_numpy(pooled), bands.BAND_WIDTHS, axis=1)[:, :bins])


def test_soft_masks_are_shares_at_any_scale(on_backend):
    wanted, other = np.float32([3, 3e30, 3e-30, 0]), np.float32([4, 4e30, 4e-30, 0])
    np.testing.assert_allclose(
        to_numpy(soft_mask(on_backend(wanted), on_backend(other))), [0.36, 0.36, 0.36, 0], rtol=1e-5
    )


@given(samples=st.integers(1, 900), length=st.integers(1, 60), share=st.floats(0, 0.99))
def test_convolution_matches_numpy(samples, length, share):
    rng, advance = np.random.default_rng(samples), int(share * length)
    signal, taps = rng.standard_normal(samples, np.float32), rng.standard_normal(length, np.float32)
    expected = np.convolve(signal, taps)[advance : advance + samples]
    np.testing.assert_allclose(convolve(signal, taps, advance=advance), expected, atol=1e-4)
