"""A known song that was played aloud in a room, or whose tempo was changed."""

import numpy as np
import pytest
from scipy import signal

import bgmsep
from bench.tracks import at_tempo
from bgmsep import InputError, separate, separate_many
from bgmsep.backend.transfers import to_numpy
from bgmsep.synthetic import scene
from bgmsep.tracks import locating
from tests.gpu.pretend import Pretend
from tests.helpers import RATE, improvement

LENGTH = 6 * RATE


@pytest.fixture(scope="module")
def song():
    return scene.music(16, seed=5)


def in_a_room(sound, seed=0):
    """From 2 s in, with half a second of reverberation as loud as the direct sound."""
    time = np.arange(RATE // 2) / RATE
    response = np.random.default_rng(seed).normal(size=len(time)) * 10 ** (-6 * time) * (time > 0.003)
    response /= np.linalg.norm(response)
    response[0] = 1
    return (0.7 * signal.oaconvolve(sound, response)[2 * RATE :][:LENGTH]).astype(np.float32)


def test_a_song_is_cancelled_through_a_room(on_backend, song, event, monkeypatch):
    mixture = event[:LENGTH] + in_a_room(song)
    kept = to_numpy(separate(on_backend(mixture), RATE, "cancel", reference=(song, RATE)).foreground)
    assert improvement(kept, mixture, event[:LENGTH]) > 15
    monkeypatch.setattr(locating, "_REVERBERANT", np.inf)
    assert (
        improvement(separate(mixture, RATE, "cancel", reference=(song, RATE)).foreground, mixture, event[:LENGTH]) < 9
    )


def test_a_room_in_stereo_where_the_song_stops(song, event):
    stopped = song * (np.arange(len(song)) < 6 * RATE)
    truth = np.stack([event[:LENGTH], 0.6 * event[:LENGTH]])
    mixture = truth + np.stack([in_a_room(stopped, seed) for seed in (1, 2)])
    assert improvement(separate(mixture, RATE, reference=(song, RATE)).foreground, mixture, truth) > 10


def test_a_match_that_will_not_cancel_is_masked(song, event):
    """The song wavers, as from a tape or past a moving phone."""
    steps, truth = np.arange(LENGTH), event[:LENGTH]
    mixture = truth + np.interp(steps + 30 * np.sin(2 * steps / RATE), steps, song[:LENGTH]).astype(np.float32)
    poor, masked = (separate(mixture, RATE, method, reference=(song, RATE)) for method in ("cancel", "auto"))
    assert (poor.findings.methods, masked.findings.methods) == (("cancel",), ("track-mask",))
    assert improvement(masked.foreground, poor.foreground, truth) > 5


@pytest.mark.parametrize("tempo", [0.8, 1.1, 1.3])
def test_a_song_at_another_tempo_is_found_and_masked_better_than_blind(song, event, tempo):
    truth, song = event[:LENGTH], song + np.roll(scene.event(16, seed=3), RATE)  # a part that the network would keep
    mixture = truth + at_tempo(song[None], tempo)[0, 2 * RATE :][:LENGTH]
    result = separate(mixture, RATE, reference=(song, RATE))
    (match,) = result.findings.tracks
    assert match.speed == pytest.approx(tempo, abs=0.01)
    assert match.offset_s - match.start_s * tempo == pytest.approx(2 * tempo, abs=0.1)
    assert bgmsep.si_sdr(result.foreground, truth) > bgmsep.si_sdr(separate(mixture, RATE).foreground, truth) + 3
    assert "track-mask" not in separate(mixture, RATE, "cancel", reference=(song, RATE)).findings.methods


def test_an_instrument_survives_a_song_at_another_tempo(song):
    player = scene.music(6, seed=9)
    mixture = player + at_tempo(song[None], 1.2)[0, :LENGTH]
    assert improvement(separate(mixture, RATE, reference=(song, RATE)).foreground, mixture, player) > 3


def test_rooms_and_tempos_come_out_of_a_batch_as_they_do_alone(song, event):
    musics = [in_a_room(song), at_tempo(song[None], 0.9)[0, : 5 * RATE], song[RATE : 5 * RATE]]
    clips = [event[: len(music)] + music for music in musics]
    for clip, batched in zip(clips, separate_many(clips, RATE, reference=(song, RATE), device=Pretend()), strict=True):
        alone = separate(clip, RATE, reference=(song, RATE), device="cpu")
        assert batched.findings.methods == alone.findings.methods
        assert bgmsep.sdr(batched.foreground, alone.foreground) > 35


def test_cancel_is_the_filter_of_lms_and_needs_a_track(song, event):
    mixture = event[:LENGTH] + song[:LENGTH]
    cancelled, filtered = (separate(mixture, RATE, name, reference=(song, RATE)) for name in ("cancel", "lms"))
    np.testing.assert_array_equal(cancelled.foreground, filtered.foreground)
    assert cancelled.findings.methods == ("cancel",)
    with pytest.raises(InputError, match="--reference"):
        separate(mixture, RATE, "cancel")
