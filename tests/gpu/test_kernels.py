"""What the array code asks of a GPU's libraries: few FFT plans, none scaled, and no copies for products."""

import array_api_strict as strict
import numpy as np
import pytest

import bgmsep
from bgmsep.backend.transfers import to_numpy
from bgmsep.dsp.convolution import convolve
from bgmsep.dsp.tridiagonal import solve_tridiagonal
from tests.gpu.pretend import Pretend

upload = Pretend().upload


@pytest.fixture
def plans(monkeypatch):
    """Each transform's name, shape and whether it is scaled."""
    seen = set()

    def watch(name, unscaled):
        original = getattr(strict.fft, name)

        def call(array, **options):
            seen.add((name, array.shape, options.get("norm", "backward") != unscaled))
            return original(array, **options)

        monkeypatch.setattr(strict.fft, name, call)

    watch("rfft", "backward")
    watch("irfft", "forward")
    return seen


@pytest.mark.parametrize("overlap", [2, 4])
def test_unscaled_transforms_give_the_cpus_results(overlap, plans, rng):
    audio, taps = rng.standard_normal((3, 1500), np.float32), rng.standard_normal((3, 20), np.float32)
    stft = bgmsep.Stft(32, overlap)
    for work in (
        lambda on: stft.forward(on(audio)),
        lambda on: stft.inverse(on(stft.forward(audio)), 1500),
        lambda on: convolve(on(audio), on(taps), advance=3),
        lambda on: bgmsep.BlockLms(16).process(on(audio), on(0.5 * audio))[0],
    ):
        np.testing.assert_allclose(to_numpy(work(upload)), work(np.asarray), atol=2e-5)
    assert plans
    assert not any(is_scaled for *_, is_scaled in plans)


def test_many_batch_shapes_need_few_plans(plans):
    stft = bgmsep.Stft(4)
    for clips in range(16, 33):
        for frames in (8, 13, 16):
            stft.inverse(stft.forward(upload(np.ones((clips, 4 * frames - 4), np.float32))), 9)
    assert len(plans) == 2 * 9  # 128 to 512 rows, both ways


@pytest.mark.parametrize("divergence", ["kl", "euclidean", "itakura-saito"])
def test_nmf_gives_products_a_contiguous_spectrogram(divergence, rng, monkeypatch):
    spectrogram, array, copied = upload(rng.random((2, 50, 40), np.float32)).mT, type(upload(0)), []
    product = array.__matmul__

    def watched(*operands):
        copied.extend(x for x in operands if x.size == spectrogram.size and not x._array.flags.c_contiguous)
        return product(*operands)

    monkeypatch.setattr(array, "__matmul__", watched)
    bgmsep.nmf(spectrogram, 3, divergence=divergence, iterations=5)
    assert len(copied) == 1  # for the start


def test_fixed_templates_may_be_on_another_device(on_backend, rng):
    spectrogram, fixed = rng.random((30, 20), np.float32), rng.random((30, 2), np.float32)
    expected = bgmsep.nmf(spectrogram, 1, fixed=fixed, iterations=5).model()
    for given in ((on_backend(spectrogram), fixed), (spectrogram, on_backend(fixed))):
        model = bgmsep.nmf(given[0], 1, fixed=given[1], iterations=5).model()
        assert model.device == given[0].device
        np.testing.assert_allclose(to_numpy(model), expected, rtol=1e-3)


@pytest.mark.parametrize("size", [1, 2, 3, 64, 325])
def test_the_tridiagonal_solver_equals_a_dense_one_in_double_precision(size, on_backend, rng):
    weight = 1e-3 + 10 ** rng.uniform(-3, 4, (3, size)) * (rng.random((3, size)) < [[1], [0.1], [0]])
    links = 10 ** rng.uniform(0, 4, (3, size - 1)) * (rng.random((3, size - 1)) < 0.98)
    target, differences = weight * rng.uniform(-1, 2, (3, size)), np.diff(np.eye(size), axis=0)
    system = weight[..., None] * np.eye(size) + differences.T @ (links[..., None] * differences)
    got = solve_tridiagonal(*(on_backend(values.astype(np.float32)) for values in (weight, links, target)))
    np.testing.assert_allclose(to_numpy(got), np.linalg.solve(system, target[..., None])[..., 0], atol=1e-5)
