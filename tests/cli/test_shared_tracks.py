"""Learning the tracks that clips share: what it gains, what it must keep, and what it records."""

import json
import shutil
import stat
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

import bgmsep
from bgmsep.batch import folder_job, learning, shared_job
from bgmsep.pipeline.chunks import bounds, cut
from bgmsep.synthetic import scene
from bgmsep.tracks.partners import Link, Stretch
from bgmsep.tracks.survey import Clip
from bgmsep.tracks.teams import form_teams
from tests.helpers import assert_refused, improvement, run

RATE, SECONDS = 16_000, 6
SONG = scene.music(24, 1, RATE)


def song(start_s, seconds=SECONDS):
    return SONG[round(start_s * RATE) :][: seconds * RATE]


def sound(seed, seconds=SECONDS):
    return np.roll(scene.event(seconds, seed, RATE), seed * 13_000)


def write(folder, clips):
    folder.mkdir(exist_ok=True)
    for name, (audio, *rate) in clips.items():
        soundfile.write(folder / f"{name}.wav", audio.T, *rate or [RATE], "FLOAT")
    return folder


def read(path):
    return soundfile.read(path, dtype="float32")[0].T


def lead(path, mixture, event, rate=RATE):
    """In dB over blind cleaning."""
    return improvement(read(path), bgmsep.separate(mixture, rate).foreground, event)


def stop(*_, **__):
    raise KeyboardInterrupt


def learn(tmp_path, mixtures):
    write(tmp_path / "clips", {name: (audio,) for name, audio in enumerate(mixtures)})
    return list(bgmsep.clean_many(tmp_path / "clips", tmp_path / "out", learn_tracks=True).values())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Four clips of one song, one of another, and a file that is not audio; cleaned once."""
    root = tmp_path_factory.mktemp("shared")
    write(root / "clips", {n: (sound(n) + (1 - n / 8) * song(0.7 * n),) for n in range(4)})
    write(root / "clips", {"alone": (sound(5) + scene.music(SECONDS, 2, RATE),)})
    (root / "clips/broken.wav").write_text("not audio")
    (root / "clips/3.wav").chmod(0o600)
    return root, run("clean", "clips", "-o", "out", "--learn-tracks", "-j1", cwd=root)


def test_clips_that_share_a_song_gain_and_the_rest_are_cleaned_alone(folder):
    root, result = folder
    assert "5 cleaned, 1 failed" in result.stdout
    assert "cancelled in 0.wav, 1.wav, 2.wav, 3.wav\n" in result.stdout
    assert min(lead(root / f"out/{n}.wav", read(root / f"clips/{n}.wav"), sound(n)) for n in range(4)) > 1
    blind = bgmsep.separate(read(root / "clips/alone.wav"), RATE).foreground
    np.testing.assert_allclose(read(root / "out/alone.wav"), blind, atol=1e-5)


def test_the_manifest_names_the_track(folder):
    entries = [json.loads(line) for line in (folder[0] / "out/bgmsep-manifest.jsonl").read_text().splitlines()]
    assert {entry["format"] for entry in entries} == {1}
    assert len({entry["findings"]["tracks"][0]["name"] for entry in entries[:4]}) == 1


def test_a_partners_event_does_not_leak(folder):
    own, theirs = read(folder[0] / "out/0.wav")[round(0.7 * RATE) :], sound(1)[: -round(0.7 * RATE)]
    error = own - sound(0)[round(0.7 * RATE) :]
    assert abs(error @ theirs / (theirs @ theirs)) < 0.05


def test_what_a_private_clip_helped_to_make_is_private(folder):
    for name in ("0.wav", ".bgmsep-shared.json"):
        assert not (folder[0] / "out" / name).stat().st_mode & (stat.S_IRGRP | stat.S_IROTH)


def test_no_copy_of_the_inputs_is_left(folder):
    hidden = [path for path in (folder[0] / "out").iterdir() if path.name.startswith(".")]
    assert all(path.is_file() and path.stat().st_size < 1000 for path in hidden), hidden


def test_it_resumes_and_redoes_a_group_that_changed(folder, tmp_path, monkeypatch):
    shutil.copytree(folder[0] / "clips", clips := tmp_path / "clips")
    shutil.copytree(folder[0] / "out", out := tmp_path / "out")

    def rewritten():
        before = {path.name: path.stat().st_ino for path in out.glob("*.wav")}
        bgmsep.clean_many(clips, out, learn_tracks=True)
        return sorted(path.name for path in out.glob("*.wav") if path.stat().st_ino != before[path.name])

    assert rewritten() == []
    with monkeypatch.context() as patch:
        patch.setattr(shared_job, "find_sharings", stop)  # with nothing changed, it does not listen again
        assert rewritten() == []
    (clips / "3.wav").unlink()
    with monkeypatch.context() as patch:
        patch.setattr(folder_job, "write_drafts", stop)
        with pytest.raises(KeyboardInterrupt):
            rewritten()
    cut_short = [next((out / ".bgmsep-surveys").glob(f"*.{part}.npy")) for part in ("kept", "trust")]
    for path in cut_short:
        path.write_bytes(path.read_bytes()[:50])
    assert rewritten() == ["0.wav", "1.wav", "2.wav"]
    assert not (out / ".bgmsep-surveys").exists()


def test_ranges_apply_to_a_shared_track_too(folder, tmp_path):
    bgmsep.clean_many(folder[0] / "clips", tmp_path, learn_tracks=True, keep=[(0, 2)])
    kept, source, whole = (read(root / "1.wav") for root in (tmp_path, folder[0] / "clips", folder[0] / "out"))
    np.testing.assert_array_equal(kept[:RATE], source[:RATE])
    np.testing.assert_allclose(kept[3 * RATE :], whole[3 * RATE :], atol=1e-4)
    assert bgmsep.Manifest(tmp_path).entry(tmp_path / "1.wav")["settings"]["keep"]


def test_examples_guide_what_has_no_partner(folder, tmp_path):
    bgmsep.clean_many(folder[0] / "clips", tmp_path, learn_tracks=True, examples=[(0.2, 2.0)])
    entry = bgmsep.Manifest(tmp_path).entry(tmp_path / "1.wav")
    assert {"examples", "shared"} <= entry["settings"].keys()
    assert not np.allclose(read(tmp_path / "alone.wav"), read(folder[0] / "out/alone.wav"), atol=1e-4)


def test_music_is_not_subtracted_from_other_audio_than_it_was_estimated_for(folder, tmp_path, monkeypatch):
    """As in a file's second audio track."""
    shutil.copytree(folder[0] / "clips", clips := tmp_path / "clips")
    estimate, other = shared_job.estimate_team, sound(7) + scene.music(SECONDS, 4, RATE)

    def estimate_and_swap(*given):
        estimate(*given)
        write(clips, {0: (other,)})

    monkeypatch.setattr(shared_job, "estimate_team", estimate_and_swap)
    bgmsep.clean_many(clips, tmp_path / "out", learn_tracks=True)
    np.testing.assert_allclose(read(tmp_path / "out/0.wav"), bgmsep.separate(other, RATE).foreground, atol=1e-5)


def test_two_clips_are_enough(tmp_path):
    events = [sound(n) + 0.01 * np.random.default_rng(n).standard_normal(SECONDS * RATE, np.float32) for n in range(2)]
    for cleaned, event in zip(learn(tmp_path, [event + song(0) for event in events]), events, strict=True):
        assert lead(cleaned.output, event + song(0), event) > 1


def test_a_loop_within_one_long_file(tmp_path):
    event = np.concatenate([sound(n) for n in range(4)])
    mixture = event + np.resize(song(2, 5), len(event))
    (cleaned,) = learn(tmp_path, [mixture])
    assert lead(cleaned.output, mixture, event) > 2
    (marked,) = bgmsep.clean_many(tmp_path / "clips", tmp_path / "marked", learn_tracks=True, events=[(0, 23)]).values()
    assert lead(marked.output, mixture, event) > 2


def test_teams_serve_each_stretch_once_and_stay_small():
    """Six hundred clips of one song, which all link to the same three."""
    starts_s = np.random.default_rng(0).uniform(0, 5, 600).tolist()
    clips = [Clip(Path(), f"{number:03}", RATE, 1, 10 * RATE) for number in range(len(starts_s))]
    links = {
        Stretch(clip, 0, 10): [
            Link(clips[hub], start_s - starts_s[hub], 1.0, (max(starts_s[hub] - start_s, 0), 10.0), 1.0)
            for hub in range(3)
            if clips[hub] != clip
        ]
        for clip, start_s in zip(clips, starts_s, strict=True)
    }
    teams = list(form_teams(links))
    seats = [(team, seat) for team in teams for seat in team.seats]
    assert sorted(stretch for _, seat in seats for stretch in seat.served) == sorted(links)
    assert len(seats) < 1.3 * len(clips)
    assert max(len(team.seats) for team in teams) <= 16
    for team, seat in seats:
        assert team.place.start_s - seat.offset_s == pytest.approx(starts_s[int(seat.clip.key)] - min(starts_s))


def test_copies_and_overlapping_cuts_of_one_video_are_cleaned_alone(tmp_path):
    video = sound(1, 8) + song(0, 8)
    mixtures = [video[: 6 * RATE], video[2 * RATE :], 0.5 * video[: 6 * RATE], video[: 6 * RATE]]
    for cleaned, mixture in zip(learn(tmp_path, mixtures), mixtures, strict=True):
        np.testing.assert_allclose(read(cleaned.output), bgmsep.separate(mixture, RATE).foreground, atol=1e-5)


@pytest.mark.parametrize("same_song", [True, False])
def test_a_common_effect_is_kept(tmp_path, same_song):
    effect = sound(9) * (np.arange(SECONDS * RATE) < 3 * RATE)
    events = [effect + sound(n) for n in range(3)]
    mixtures = [event + (song(0) if same_song else scene.music(SECONDS, 3 + n, RATE)) for n, event in enumerate(events)]
    for cleaned, mixture, event in zip(learn(tmp_path, mixtures), mixtures, events, strict=True):
        assert lead(cleaned.output, mixture, event) > -1.5
        blind = bgmsep.separate(mixture, RATE).foreground
        assert float(read(cleaned.output) @ effect / (blind @ effect)) > 0.85


def test_other_rates_speeds_channels_ducking_and_lengths(tmp_path):
    ducked = song(1) * np.interp(np.arange(SECONDS * RATE) / RATE, [2, 2.3, 4, 4.5], [1, 0.4, 0.4, 1])
    wide = np.stack([song(0.5), 0.6 * song(0.5)])
    parts = {
        "long": (sound(0, 17), song(0, 17), RATE),
        "ducked": (sound(1), ducked.astype(np.float32), RATE),
        "stereo": (np.stack([sound(2)] * 2), wide, RATE),
        "stereo2": (np.stack([sound(5)] * 2), wide, RATE),
        "rate": (soxr.resample(sound(3), RATE, 22_050), soxr.resample(song(0.2), RATE, 22_050), 22_050),
        "fast": (sound(4), soxr.resample(song(0, 8), RATE * 1.1, RATE)[: SECONDS * RATE], RATE),
    }
    clips = write(tmp_path / "clips", {name: (event + music, rate) for name, (event, music, rate) in parts.items()})
    bgmsep.clean_many(clips, tmp_path / "out", learn_tracks=True)
    leads = {name: lead(tmp_path / f"out/{name}.wav", e + m, e, rate) for name, (e, m, rate) in parts.items()}
    assert leads.pop("long") > 0.3, leads  # most of it has no partner
    assert min(leads.values()) > 2, leads


def test_a_learned_bank_joins_the_parts_and_cleans_a_later_clip(tmp_path):
    write(tmp_path / "clips", {n: (sound(n) + song(n),) for n in range(8)})
    assert run("bank", "learn", "clips", "-o", "a.bank", "-j1", cwd=tmp_path).returncode == 0
    assert "learned from 8 clips" in run("bank", "info", "a.bank", cwd=tmp_path).stdout
    bank = bgmsep.Bank.load(tmp_path / "a.bank")
    assert [track.duration_s > SECONDS + 1 for track in bank.tracks] == [True]
    mixture = sound(11) + song(3.5)
    known, blind = (bgmsep.separate(mixture, RATE, bank=given).foreground for given in (bank, None))
    assert improvement(known, blind, sound(11)) > 2


def test_a_file_never_cancels_itself(folder, tmp_path):
    bank = bgmsep.Bank.build(music=(clip := folder[0] / "clips/0.wav"))
    with pytest.raises(bgmsep.InputError, match="itself a track of the bank"):
        bgmsep.clean_file(clip, tmp_path / "out.wav", bank=bank)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("given", ["bank", "reference"])
def test_a_re_encoded_copy_is_the_same_file(folder, tmp_path, given):
    def check(audio, name):
        soundfile.write(path := tmp_path / name, soxr.resample(audio, RATE, 22_050), 22_050)
        return bgmsep.clean_file(path, None, separator).findings.notes

    clip = folder[0] / "clips/0.wav"
    separator = bgmsep.Separator(**{given: bgmsep.Bank.build(music=clip) if given == "bank" else clip})
    with pytest.raises(bgmsep.InputError, match="would cancel to silence"):
        check(read(clip), "copy.mp3")
    assert check(read(clip) + 0.1 * sound(8), "under-a-quiet-event.mp3") == ()
    assert "nothing but" in check(read(clip)[RATE : 4 * RATE], "part.wav")[0]


def test_learning_a_bank_resumes(folder, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(learning, "form_teams", stop)
        with pytest.raises(KeyboardInterrupt):
            bgmsep.Bank.learn(folder[0] / "clips/0.wav", scratch=tmp_path)
    assert list(tmp_path.iterdir())
    monkeypatch.setattr(learning, "_survey", stop)
    assert bgmsep.Bank.learn(folder[0] / "clips/0.wav", scratch=tmp_path).tracks == []
    assert not list(tmp_path.iterdir())


def test_bad_input_gets_one_line(folder, tmp_path):
    clips = folder[0] / "clips"
    assert_refused(run("clean", clips / "0.wav", "--learn-tracks", cwd=tmp_path), "give a folder")
    assert_refused(run("clean", clips, "--learn-tracks", "--no-prior", cwd=tmp_path), "--no-prior")
    assert_refused(run("bank", "learn", clips / "0.wav", "-o", "a.bank", cwd=tmp_path), "no bank was written")
    assert not (tmp_path / "a.bank").exists()


def test_a_cluster_gives_the_same(folder, tmp_path):
    distributed = pytest.importorskip("distributed", reason="needs the dask extra")
    options = {"host": "127.0.0.1", "dashboard_address": None, "n_workers": 1, "threads_per_worker": 1}
    with distributed.LocalCluster(**options) as cluster:
        bgmsep.clean_many(folder[0] / "clips", tmp_path, learn_tracks=True, scheduler=cluster.scheduler_address)
        assert bgmsep.Bank.learn(folder[0] / "clips", scheduler=cluster.scheduler_address, scratch=tmp_path).tracks
    np.testing.assert_allclose(read(tmp_path / "1.wav"), read(folder[0] / "out/1.wav"), atol=1e-4)


@pytest.mark.parametrize("samples", [1, 1500, 1501, 2400, 2401, 9000])
def test_stretches_are_the_pipelines_chunks(samples):
    chunks = cut([np.zeros((1, samples))], 100)
    assert list(bounds(samples, 100)) == [(chunk.start, chunk.start + chunk.audio.shape[1]) for chunk in chunks]
