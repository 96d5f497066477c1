"""Banks, manifests and weights of version 0.1.0 still open, whole."""

import json

import numpy as np
import soundfile

import bgmsep
from bgmsep.batch.manifest import Manifest
from bgmsep.models.prior import Prior
from tests.helpers import run
from tests.released.contents import RATE, pattern, template_hashes, tone, tune


def test_a_bank_keeps_its_templates_and_its_track(released, read_back):
    bank = bgmsep.Bank.load(released / "sounds.bank")
    assert template_hashes(bank) == read_back["templates"]
    assert bank.labels == ["hum", "whistle"]
    (track,) = bank.tracks
    assert (track.name, track.sample_rate, track.channels, track.samples) == ("tune.wav", RATE, 1, 4 * RATE)
    np.testing.assert_allclose(bank.music.audio(track, 0, track.samples), 2 * tune()[None], atol=1e-4)
    assert run("bank", "info", released / "sounds.bank").returncode == 0


def test_a_banks_fingerprints_still_find_its_track(released):
    clip = tune()[RATE // 2 :]
    result = bgmsep.separate(clip, RATE, "lms", bank=released / "sounds.bank")
    (match,) = result.findings.tracks
    assert (match.name, round(match.offset_s - match.start_s, 2), round(match.speed, 3)) == ("tune.wav", 0.5, 1)
    assert result.foreground.std() < 0.1 * clip.std()


def test_a_bank_can_be_added_to(released, read_back):
    soundfile.write(released / "beep.wav", tone(900, 1), RATE)
    bgmsep.Bank.load(released / "sounds.bank").add(events={"beep": released / "beep.wav"})
    bank = bgmsep.Bank.load(released / "sounds.bank")
    assert sorted(bank.labels) == ["beep", "hum", "whistle"]
    assert template_hashes(bank).items() > read_back["templates"].items()


def test_a_manifest_keeps_its_entries(released):
    folder = released / "cleaned"
    done, failed = map(json.loads, (folder / "bgmsep-manifest.jsonl").read_text().splitlines())
    manifest = Manifest(folder)
    assert [manifest.entry(folder / name) for name in ("1.wav", "2.wav")] == [done, failed]
    assert (done["status"], failed["status"]) == ("done", "failed")
    assert bgmsep.Findings.from_json(done["findings"]) == bgmsep.Findings(
        methods=("lms",),
        music_spans=((0, 4),),
        music_share=0.9993,
        tracks=(bgmsep.TrackMatch(name="tune.wav", start_s=0, end_s=4, offset_s=0, speed=1),),
    )


def test_a_folder_job_knows_the_old_output_as_its_own(released):
    (released / "clips").mkdir()
    soundfile.write(released / "clips/1.wav", tune(), RATE, "PCM_U8")
    result = run("clean", "clips", "-o", "cleaned", "--strength", "0", cwd=released)
    assert result.returncode == 0, result.stderr
    np.testing.assert_allclose(soundfile.read(released / "cleaned/1.wav")[0], tune(), atol=0.02)


def test_weights_keep_every_value_and_run(released, read_back):
    weights = Prior.load(released / "weights.npz").weights
    assert weights.keys() == read_back["weight_shapes"].keys()
    for name, shape in read_back["weight_shapes"].items():
        np.testing.assert_array_equal(weights[name], pattern(name, shape), strict=True)
    own, shipped = (bgmsep.separate(tune(), RATE, prior=prior).foreground for prior in (released / "weights.npz", True))
    assert np.isfinite(own).all()
    assert not np.allclose(own, shipped, atol=1e-3)
