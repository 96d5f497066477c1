"""What every installed method must do, on every backend."""

import numpy as np
import pytest

import bgmsep
from bgmsep import separate
from bgmsep.backend.transfers import to_numpy
from bgmsep.methods import load_method
from bgmsep.synthetic import scene
from tests.helpers import BLIND_METHODS, RATE, improvement, with_and_without_the_network

every_method = pytest.mark.parametrize("method", BLIND_METHODS)


@pytest.fixture(params=["mono", "stereo"])
def sources(request, event, music):
    if request.param == "mono":
        return event, music
    return np.stack([event, 0.6 * event]), np.stack([music, np.roll(music, 50)])


@every_method
def test_removes_music(method, on_backend, sources):
    event, music = sources
    audio = on_backend(event + music)
    result = separate(audio, RATE, method, events=[(0.2, 9.9)])
    assert type(result.foreground) is type(audio)
    foreground = to_numpy(result.foreground)
    assert (foreground.shape, foreground.dtype) == (event.shape, np.float32)
    np.testing.assert_allclose(foreground + to_numpy(result.music), event + music, atol=1e-6)
    assert improvement(foreground, event + music, event) > 6
    assert result.findings.music_spans == ((0, 10),)


@pytest.mark.parametrize("on_backend", ["strict", "cupy"], indirect=True)
@every_method
def test_other_backends_agree_with_numpy(method, on_backend, sources):
    kinds = []

    def watched(clips, guide):
        kinds.append(type(clips.audio))
        return load_method(method)(clips, guide)

    mixture = sum(sources)
    got = separate(on_backend(mixture), RATE, watched, events=[(0.2, 9.9)]).foreground
    expected = separate(mixture, RATE, watched, events=[(0.2, 9.9)], device="cpu").foreground
    assert kinds == [type(on_backend(mixture)), np.ndarray]
    assert bgmsep.sdr(to_numpy(got), expected) > 50


@every_method
def test_is_deterministic(method, mixture):
    np.testing.assert_array_equal(*(separate(mixture, RATE, method).foreground for _ in range(2)))


@every_method
def test_audio_without_music_passes_through_exactly(method, event):
    result = separate(event, RATE, method)
    np.testing.assert_array_equal(result.foreground, event)
    assert str(result.findings) == "no music found"


@with_and_without_the_network
@pytest.mark.parametrize("samples", [0, 1, 100, 2048, 4097, 30_001])
def test_any_length_comes_back(method, mixture, samples, prior):
    for audio in (mixture[:samples], np.stack([mixture[:samples]] * 2)):
        result = separate(audio, RATE, method, prior=prior)
        assert result.foreground.shape == audio.shape
        np.testing.assert_allclose(result.foreground + result.music, audio, atol=1e-6)


@with_and_without_the_network
def test_digital_silence_stays_silent(method, mixture, prior):
    assert not separate(np.zeros((2, RATE)), RATE, method, prior=prior).foreground.any()
    gapped = mixture.copy()
    gapped[3 * RATE : 6 * RATE] = 0
    foreground = separate(gapped, RATE, method, prior=prior).foreground
    assert np.isfinite(foreground).all()
    assert np.abs(foreground[int(3.2 * RATE) : int(5.8 * RATE)]).max() < 1e-6


@pytest.mark.parametrize("gain", [1e-25, 3e-4, 32768, 1e15])
@every_method
def test_gain_changes_nothing(method, mixture, gain):
    scaled = separate(mixture * np.float32(gain), RATE, method).foreground
    assert bgmsep.sdr(scaled / gain, separate(mixture, RATE, method).foreground) > 70


@pytest.mark.parametrize("rate", [8000, 16000, 48000, 192_000])
@every_method
def test_quality_holds_at_other_rates(method, rate):
    import soxr

    event, music = (soxr.resample(sound, RATE, rate) for sound in (scene.event(5), scene.music(5)))
    assert improvement(separate(event + music, rate, method).foreground, event + music, event) > 6


@pytest.mark.parametrize("gains", [(1, -1), (1, 0), (0, 1), (1, 0.8, 0.5, 0, 0.3, -0.2)], ids=str)
@every_method
def test_channels_keep_their_order_and_nothing_cancels(method, event, mixture, gains):
    gains = np.float32(gains)[:, None]
    foreground = separate(gains * mixture, RATE, method).foreground
    assert bgmsep.sdr(foreground, gains * event) > 6
    assert np.abs(foreground[gains[:, 0] == 0]).max(initial=0) < 1e-6


@every_method
def test_a_wide_event_under_centred_music_survives(method, music):
    event = np.stack([scene.event(seed=1), scene.event(seed=2)])
    assert bgmsep.sdr(separate(event + music, RATE, method).foreground, event) > 6


@every_method
def test_a_long_recording_follows_its_music(method):
    """Music, none, then another piece: no step at the joins, and the stretch between is untouched."""
    event = scene.event(50)
    music = np.concatenate([scene.music(18, seed=1), np.zeros(14 * RATE, np.float32), scene.music(18, seed=2)])
    result = separate(event + music, RATE, method)
    assert not result.music[20 * RATE : 30 * RATE].any()
    np.testing.assert_allclose(result.findings.music_spans, [(0, 18), (32, 50)], atol=1.2)
    left = ((result.foreground - event) ** 2).reshape(50, -1).mean(1)
    assert left.max() < 0.4 * np.mean(music[:RATE] ** 2)
