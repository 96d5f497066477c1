"""Self NMF learns from music that is heard alone, also in other chunks."""

import numpy as np
import pytest

from bgmsep import Recording, Separator, sdr, separate
from bgmsep.models.prior import Prior
from bgmsep.synthetic import scene
from tests.gpu.pretend import Pretend
from tests.helpers import real_music

RATE = 11025


@pytest.fixture(scope="module")
def talk():
    """26 s, in three chunks: the event never rests until 21 s, and music plays throughout."""
    event = np.concatenate([scene.event(seed=seed)[::4] for seed in range(12)])
    event = event[np.convolve(abs(event), np.ones(200), "same") > 0.5]
    event = np.pad(np.resize(event, 21 * RATE), (0, 5 * RATE))
    music = np.resize(real_music(RATE, 1, 3)[0], len(event))
    return event + music * (event.std() / music.std()), event


def test_music_alone_at_the_end_teaches_the_first_chunk(talk):
    first = slice(9 * RATE)
    whole = separate(talk[0], RATE, "self-nmf", events=[(0, 21)], prior=False).foreground
    apart = separate(talk[0][: 10 * RATE], RATE, "self-nmf", events=[(0, 21)], prior=False).foreground
    assert sdr(whole[first], talk[1][first]) > sdr(apart[first], talk[1][first]) + 3


def test_the_network_runs_once_a_chunk_and_auto_learns_across_chunks_only_with_boundaries(talk, monkeypatch):
    calls, predict = [], Prior.predict
    monkeypatch.setattr(Prior, "predict", lambda *given, **named: calls.append(1) or predict(*given, **named))
    marked = separate(talk[0], RATE, "self-nmf", events=[(0, 21)]).foreground
    assert len(calls) == 3
    np.testing.assert_array_equal(separate(talk[0], RATE, events=[(0, 21)]).foreground, marked)
    quick, thorough = (separate(talk[0], RATE, method).foreground for method in ("auto", "self-nmf"))
    assert 20 < sdr(thorough, quick) < 60


def test_what_the_network_keeps_outside_the_events_is_turned_down_inside(monkeypatch):
    """A voice-like call that goes on throughout stands for singing, which the network keeps."""
    rate, noise = 44100, np.random.default_rng(0).normal(size=2 * 44100)
    (music,), call = real_music(rate, 1, 3), scene.event(seed=2)
    call = np.resize(call[np.convolve(abs(call), np.ones(800), "same") > 2], 6 * rate)
    event = np.pad(np.diff(noise, 3, prepend=[0] * 3), (4 * rate, 0)) * 0.2 * call.std()
    mixture = event + call + np.tile(music, 2) * (call.std() / music.std())
    marked = separate(mixture, rate, events=[(4, 6)]).foreground[4 * rate :]
    monkeypatch.setattr("bgmsep.methods.masking._LEAK_WEIGHT", 0.0)
    without = separate(mixture, rate, events=[(4, 6)]).foreground[4 * rate :]
    assert sdr(marked, event[4 * rate :]) > sdr(without, event[4 * rate :]) + 0.5


@pytest.mark.parametrize("prior", [True, False])
def test_a_gpu_gives_the_same(talk, prior):
    options = {"events": [(0, 21)], "prior": prior}
    cpu, gpu = (separate(talk[0], RATE, "self-nmf", device=device, **options) for device in ("cpu", Pretend()))
    assert sdr(gpu.foreground, cpu.foreground) > 50


@pytest.mark.parametrize("gain", [0, 1e-30, 1e30])
def test_a_chunk_at_another_level_spoils_nothing(talk, gain):
    audio = talk[0].astype(np.float32)
    audio[: 10 * RATE] *= np.float32(gain)
    kept = separate(audio, RATE, "self-nmf").foreground
    assert np.isfinite(kept).all()
    assert sdr(kept[19 * RATE :], talk[1][19 * RATE :]) > sdr(talk[0][19 * RATE :], talk[1][19 * RATE :]) + 3


def test_an_endless_recording_is_read_only_a_little_ahead():
    seconds = []

    def blocks():
        while True:
            seconds.append(1)
            yield np.zeros((1, 4000), np.float32)

    next(Separator("self-nmf", threads=1).stream(blocks(), Recording(4000)))
    assert len(seconds) < 100
