import numpy as np
import pytest
import soundfile
from scipy import signal

import bgmsep
from bgmsep import Bank, separate
from bgmsep.backend.transfers import to_numpy
from bgmsep.synthetic import scene
from tests.helpers import RATE, improvement, make_media

LENGTH = 10 * RATE


@pytest.fixture(scope="module")
def song():
    return scene.music(40, seed=5)


@pytest.fixture(scope="module")
def bank(song, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tracks")
    soundfile.write(folder / "song.flac", signal.resample_poly(song, 160, 147), 48000)
    for seed in (6, 7):
        soundfile.write(folder / f"other{seed}.wav", scene.music(20, seed), RATE)
    return Bank.build(music=folder)


def part(song, start_s, seconds=10):
    return song[round(start_s * RATE) :][: round(seconds * RATE)]


def test_a_reference_is_aligned_to_the_sample_and_cancelled(on_backend, song, event):
    mixture = event + song[500_001:][:LENGTH]
    result = separate(on_backend(mixture), RATE, "lms", reference=(song, RATE))
    (match,) = result.findings.tracks
    assert match.offset_s * RATE - match.start_s * RATE == pytest.approx(500_001, abs=1)
    assert improvement(to_numpy(result.foreground), mixture, event) > 30


EDITS = {
    "equalised and ducked": lambda song: (
        signal.lfilter(*signal.butter(2, [150, 5000], "band", fs=RATE), part(song, 7))
        * np.interp(np.arange(LENGTH) / RATE, [2, 2.3, 6, 6.5, 9, 10], [1, 0.3, 0.3, 1, 1, 0])
    ),
    "inverted": lambda song: -part(song, 7),
    "starts late": lambda song: np.pad(part(song, 0, 6), (4 * RATE, 0)),
    "loops": lambda song: np.tile(part(song, 11, 4), 3)[:LENGTH],
    "cut": lambda song: np.concatenate([part(song, 25, 4.5), part(song, 3, 5.5)]),
    "drifts": lambda song: signal.resample(part(song, 7, 10.002), LENGTH),
    "slowed": lambda song: signal.resample(part(song, 7, 8), LENGTH),
    "sped up": lambda song: signal.resample(part(song, 7, 13), LENGTH),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_track_is_found_in_a_bank(edit, song, bank, event):
    mixture = event + EDITS[edit](song).astype(np.float32)
    result = separate(mixture, RATE, bank=bank)
    assert {match.name for match in result.findings.tracks} == {"song.flac"}
    assert result.findings.tracks[0].speed == pytest.approx(
        {"drifts": 1.0002, "slowed": 0.8, "sped up": 1.3}.get(edit, 1), abs=2e-5
    )
    assert improvement(result.foreground, mixture, event) > 15


@pytest.mark.parametrize("hush", [0, 1e-7])
def test_a_muted_stretch_does_not_spoil_the_rest(song, event, rng, hush):
    unmuted = np.arange(LENGTH) >= 2 * RATE
    mixture = (event + part(song, 7)) * unmuted + hush * rng.standard_normal(LENGTH)
    assert improvement(separate(mixture, RATE, "lms", reference=(song, RATE)).foreground, mixture, event * unmuted) > 20


def test_stereo_with_swapped_channels(song, event):
    track = np.stack([song, 0.5 * song + scene.music(40, seed=8)])
    truth = np.stack([event, 0.3 * event])
    mixture = truth + track[::-1, RATE:][:, :LENGTH]
    assert improvement(separate(mixture, RATE, reference=(track, RATE)).foreground, mixture, truth) > 25


def test_an_event_that_is_music_survives_when_the_track_is_known(song):
    player = scene.music(seed=9)
    assert bgmsep.sdr(separate(player + part(song, 7), RATE, reference=(song, RATE)).foreground, player) > 18


def test_a_reference_spares_an_instrument_that_plays_on_and_says_where(song):
    player = scene.music(seed=9)
    result = separate(player + np.pad(part(song, 7, 5), (0, 5 * RATE)), RATE, reference=(song, RATE))
    assert bgmsep.sdr(result.foreground, player) > 18
    np.testing.assert_array_equal(part(result.foreground, 7, 3), part(player, 7, 3))
    assert result.findings.methods == ("lms",)
    assert result.findings.other_music_spans[-1][1] == 10
    assert "other music still plays" in str(result.findings)


def test_the_residue_of_a_reference_is_not_reported_as_other_music(song, event):
    assert separate(event + part(song, 7), RATE, reference=(song, RATE)).findings.other_music_spans == ()


def test_all_music_also_removes_music_under_the_reference(song, event, music):
    mixture = event + music + part(song, 7)
    only, everything = (separate(mixture, RATE, reference=(song, RATE), all_music=flag) for flag in (False, True))
    assert bgmsep.sdr(only.foreground, event + music) > 18
    assert bgmsep.sdr(everything.foreground, event) > bgmsep.sdr(only.foreground, event) + 5


@pytest.mark.parametrize(("overlap_s", "least_db"), [(0, 17), (2, 17), (10, 15)])
def test_every_reference_is_cancelled(song, event, overlap_s, least_db):
    second, each_s = scene.music(20, seed=6), 5 + overlap_s / 2
    rest = LENGTH - round(each_s * RATE)
    mixture = event + np.pad(part(song, 7, each_s), (0, rest)) + np.pad(part(second, 3, each_s), (rest, 0))
    result = separate(mixture, RATE, reference=[(song, RATE), (second, RATE), (scene.music(20, seed=7), RATE)])
    assert {match.name for match in result.findings.tracks} == {"reference 1", "reference 2"}
    assert result.findings.notes == ('"reference 3" was not heard',)
    assert improvement(result.foreground, mixture, event) > least_db


@pytest.mark.parametrize("seed", range(4))
def test_rounding_does_not_decide_the_speed_of_a_short_piece(song, event, seed):
    cut = np.concatenate([song[500_000:650_000], song[50_000:200_000]])
    mixture = event[: len(cut)] + cut + 1e-6 * np.random.default_rng(seed).standard_normal(len(cut))
    assert [match.speed for match in separate(mixture, RATE, "lms", reference=(song, RATE)).findings.tracks] == [1, 1]


def test_a_long_recording_reports_one_match(song, bank):
    event = scene.event(35)
    result = separate(event + part(song, 2, 35), RATE, "lms", bank=bank)
    (match,) = result.findings.tracks
    assert (match.start_s, match.end_s, match.offset_s) == pytest.approx((0, 35, 2), abs=0.06)
    assert bgmsep.sdr(result.foreground, event) > 25


@pytest.mark.parametrize("kind", ["another", "near-silent", "silent", "empty"])
@pytest.mark.parametrize("method", ["lms", "auto"])
def test_a_reference_that_is_not_there_subtracts_nothing(method, kind, mixture, song, rng):
    reference = {
        "another": song,
        "near-silent": 1e-9 * rng.standard_normal(LENGTH),
        "silent": 0 * song,
        "empty": song[:0],
    }[kind]
    result = separate(mixture, RATE, method, reference=(reference, RATE))
    np.testing.assert_array_equal(result.foreground, mixture)
    assert "no known track matched" in str(result.findings)


def test_auto_turns_down_the_codec_noise_that_cancelling_lays_bare(song, bank, event, tmp_path):
    truth = event * (np.arange(LENGTH) < 5 * RATE)
    encoded, _ = bgmsep.media.read(make_media(tmp_path / "in.m4a", 0.5 * (truth + part(song, 7))))
    filtered, cleaned = (separate(encoded[0], RATE, method, bank=bank).foreground for method in ("lms", "auto"))
    assert np.median(part(cleaned, 6, 3) ** 2) < 0.5 * np.median(part(filtered, 6, 3) ** 2)  # pre-echo aside
    assert (
        bgmsep.sdr(part(cleaned, 0, 5), part(truth, 0, 5) / 2)
        > bgmsep.sdr(part(filtered, 0, 5), part(truth, 0, 5) / 2) - 0.5
    )


def test_auto_falls_back_to_self_nmf(mixture, bank):
    result = separate(mixture, RATE, bank=bank)
    np.testing.assert_array_equal(result.foreground, separate(mixture, RATE, "self-nmf").foreground)
    assert (result.findings.methods, result.findings.notes) == (("self-nmf",), ("no known track matched",))


def test_auto_masks_only_where_the_known_track_is_not(song, bank, event, music):
    mixture = event + np.concatenate([part(song, 3, 5), part(music, 0, 5)])
    result = separate(mixture, RATE, bank=bank)
    assert result.findings.methods == ("lms", "self-nmf")
    assert bgmsep.sdr(part(result.foreground, 0, 4.5), part(event, 0, 4.5)) > 22
    assert bgmsep.sdr(part(result.foreground, 6, 4), part(event, 6, 4)) > 6


def test_lms_with_templates_is_one_linear_filter(mixture):
    """No mask is put on top: a single fixed filter explains the output."""
    kept = separate(mixture, RATE, "lms").foreground
    _, coherence = signal.coherence(mixture, kept, nperseg=32768)
    assert np.median(coherence[100:5000]) > 0.99


def test_music_in_a_hole_between_a_banks_tracks_is_masked(tmp_path):
    music, event, hole = scene.music(10, seed=0), scene.event(10, seed=5), slice(round(3.3 * RATE), round(4.3 * RATE))
    for name, part in {"a.wav": music[: hole.start], "b.wav": music[hole.stop :]}.items():
        soundfile.write(tmp_path / name, part, RATE, "FLOAT")
    blind, banked = (separate(event + music, RATE, bank=bank).foreground for bank in (None, Bank.build(music=tmp_path)))
    assert np.std((banked - event)[hole]) < 1.5 * np.std((blind - event)[hole])
    assert np.std(banked - event) < 0.7 * np.std(blind - event)
