import numpy as np

from bgmsep.backend.transfers import to_numpy
from bgmsep.dsp import bands, stereo


def noise(rng, *shape):
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)).astype(np.complex64)


def test_it_is_the_plain_mask_when_both_sit_alike(rng):
    spectrum, mask = (
        noise(rng, 1, 1, 2049, 30).repeat(2, axis=1),
        rng.uniform(0.05, 0.95, (1, bands.BANDS, 30)).astype(np.float32),
    )
    expected = spectrum * bands.spread(1 - mask, 2049)[:, None]
    assert np.abs(stereo.music_spectrum(spectrum, mask) - expected).mean() < 0.01


def test_position_separates_cells_that_the_mask_cannot(on_backend, rng):
    event = noise(rng, 1, 1, 2049, 90) * np.complex64([1, 0.6j])[:, None, None]
    music = noise(rng, 1, 1, 2049, 90) * np.complex64([0.3, -1j])[:, None, None]
    event[..., :30], music[..., 30:60] = 0, 0
    mask = np.broadcast_to(np.repeat(np.float32([0, 1, 0.5]), 30), (1, bands.BANDS, 90)).copy()
    got = to_numpy(stereo.music_spectrum(on_backend(event + music), on_backend(mask)))
    assert np.mean(np.abs(got - music)[..., 60:] ** 2) < 0.01 * np.mean(np.abs(music)[..., 60:] ** 2)
