"""Examples of the sound to keep, and banks that hold instruments."""

import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

import bgmsep
from bgmsep import Bank, InputError, Separator, sdr, separate, separate_many
from bgmsep.dsp.bands import BANDS
from bgmsep.dsp.templates import transposed
from bgmsep.media import read_mono
from bgmsep.models.prior import Prior
from bgmsep.models.unet import Architecture
from bgmsep.synthetic import scene
from tests.gpu.pretend import Pretend
from tests.helpers import RATE, assert_refused, improvement, real_music, run


def tune(seed, seconds=5, semitones=0):
    """A synthetic plucked string, playing a pentatonic scale at random."""
    rng, time_s = np.random.default_rng(seed), np.arange(RATE // 4) / RATE
    pitches_hz = 330 * 2 ** ((rng.choice([0, 2, 4, 7, 9], 4 * seconds) + semitones) / 12)
    notes = sum(np.sin(2 * np.pi * n * pitches_hz[:, None] * time_s) / n for n in range(1, 7))
    return (0.2 * notes * np.exp(-6 * time_s)).ravel().astype(np.float32)


@pytest.fixture(scope="module")
def gig():
    """The mixture, and the tune in it."""
    (music,), played = real_music(RATE, 1, 3), tune(0, 3)
    return played + music * (0.7 * played.std() / music.std()), played


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sounds")
    soundfile.write(folder / "string.wav", tune(1, semitones=3), RATE)
    soundfile.write(folder / "event.wav", scene.event(seed=9), RATE)
    return Bank.build(events={label: folder / f"{label}.wav" for label in ("string", "event")})


def test_an_example_keeps_an_instrument_that_blind_cleaning_removes(gig):
    blind, shown = separate(gig[0], RATE), separate(gig[0], RATE, examples=(tune(1), RATE))
    assert sdr(blind.foreground, gig[1]) < 3
    assert improvement(shown.foreground, *gig) > 4
    assert shown.findings.methods == ("template-nmf",)


def test_an_instrument_is_kept_beside_a_voice():
    voice = read_mono(Path(__file__).with_name("data") / "voice.ogg", RATE)[: 5 * RATE]
    lesson = np.concatenate([voice * (tune(0).std() / voice.std()), tune(0, 5)])
    assert sdr(separate(lesson, RATE).foreground, lesson) < 6
    assert sdr(separate(lesson, RATE, examples=(tune(1), RATE)).foreground, lesson) > 20


def test_a_wrong_example_costs_little(mixture, event):
    blind, wrong = (separate(mixture, RATE, **told).foreground for told in ({}, {"examples": (tune(1), RATE)}))
    assert sdr(wrong, event) > sdr(blind, event) - 0.5


def test_a_file_an_array_and_a_stretch_are_the_same_example_and_the_stretch_is_kept(gig, tmp_path):
    example = tune(1, 2)
    audio = np.concatenate([example, gig[0]])
    soundfile.write(tmp_path / "example.wav", np.stack([example, example], axis=1), RATE, "FLOAT")
    soundfile.write(tmp_path / "gig.wav", audio, RATE, "FLOAT")
    expected = separate(audio, RATE, examples=[(example, RATE)], keep=[(0, 2)]).foreground
    for told in (
        {"examples": tmp_path / "example.wav", "keep": [(0, 2)]},
        {"examples": [(0, 2)]},
        {"examples": (0, 2)},
    ):
        np.testing.assert_allclose(separate(audio, RATE, **told).foreground, expected, atol=1e-5)
    for given in (("example.wav", "--keep", "0-2"), ("0:00-0:02",)):
        assert run("clean", "gig.wav", "--example", *given, "--overwrite", cwd=tmp_path).returncode == 0
        np.testing.assert_allclose(soundfile.read(tmp_path / "gig.clean.wav")[0], expected, atol=1e-5)


def test_an_example_serves_a_clip_at_another_rate(gig):
    mixture, played = (soxr.resample(sound, RATE, 16_000) for sound in gig)
    kept = separate(mixture, 16_000, examples=(soxr.resample(tune(1), RATE, 48_000), 48_000)).foreground
    assert sdr(kept, played) > sdr(separate(mixture, 16_000).foreground, played) + 4


def test_each_of_several_examples_counts(gig):
    right, other = (tune(1), RATE), (scene.event(seed=9), RATE)
    assert improvement(separate(gig[0], RATE, examples=[other, right]).foreground, *gig) > 3


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"examples": (np.zeros(RATE), RATE)}, "silent"),
        ({"examples": (np.full(RATE, np.nan), RATE)}, "NaN"),
        ({"examples": np.ones(RATE)}, "sample_rate"),
        ({"examples": [(5000, 12000)]}, "past the end"),
        ({"examples": [(2, 1)]}, "empty"),
        ({"examples": [(0, 1)], "method": "neural"}, "cannot use an example"),
    ],
)
def test_a_bad_example_is_named(gig, options, words):
    with pytest.raises(InputError, match=words):
        separate(gig[0], RATE, **options)


def test_a_stream_takes_a_file_but_no_stretch_of_itself(gig):
    stream = bgmsep.Stream(RATE, examples=(tune(1), RATE))
    assert improvement(np.concatenate([stream.process(gig[0]), stream.flush()]), *gig) > 2
    with pytest.raises(InputError, match="as a file"):
        bgmsep.Stream(RATE, examples=(0, 1)).process(gig[0])


def test_a_folder_job_follows_its_example_and_never_replaces_it(gig, tmp_path):
    (tmp_path / "clips").mkdir()
    soundfile.write(tmp_path / "clips/gig.wav", gig[0], RATE)
    settings = []
    for seed in (1, 2):
        soundfile.write(tmp_path / "example.wav", tune(seed), RATE)
        bgmsep.clean_many([tmp_path / "clips"], tmp_path / "out", examples=tmp_path / "example.wav", jobs=1)
        (manifest,) = (tmp_path / "out").glob("*.jsonl")
        settings.append(json.loads(manifest.read_text().splitlines()[-1])["settings"]["examples"])
    assert settings[0] != settings[1]
    replacing = "clean", "clips/gig.wav", "--example", "example.wav", "-o", "example.wav", "--overwrite"
    assert_refused(run(*replacing, cwd=tmp_path), "example.wav")


def test_a_bank_knows_its_instruments_and_keeps_one_in_another_key(bank, gig, tmp_path):
    bank.save(tmp_path / "copy.bank")
    assert Bank.load(tmp_path / "copy.bank").musical_labels == ["string"]
    result = separate(gig[0], RATE, bank=bank)
    assert result.findings.labels == ("string",)
    assert improvement(result.foreground, *gig) > 1


def test_an_instrument_in_the_bank_leaves_other_events_to_their_own_class(bank, mixture):
    assert "string" not in separate(mixture, RATE, "template-nmf", bank=bank).findings.labels


@pytest.mark.parametrize("semitones", [-5, 3, 12])
def test_transposing_moves_a_partial(semitones):
    (moved,) = transposed(np.eye(BANDS)[[40]], semitones)
    assert moved.sum() == pytest.approx(1)
    assert moved.argmax() == pytest.approx(40 * 2 ** (semitones / 12), abs=1)


def test_the_networks_answer_to_an_example_is_trusted_only_if_the_example_fits_it(mixture, event, music, monkeypatch):
    shipped = Prior.shipped()

    class Contrary(Prior):
        """Shown any templates, it keeps the music instead."""

        def predict(self, spectrum, cell_power, band_power, frames, templates=None, **_):
            output = shipped.predict(spectrum, cell_power, band_power, frames)
            return output if templates is None else output._replace(mask=1 - output.mask)

    monkeypatch.setattr(Prior, "chosen", lambda choice: Contrary(Architecture(), {}))
    assert sdr(separate(mixture, RATE, examples=(music, RATE)).foreground, mixture - event) > 6
    assert sdr(separate(mixture, RATE, examples=(event, RATE)).foreground, event) > 10


@pytest.mark.parametrize("told", ["examples", "bank"])
def test_a_batch_gives_what_each_clip_gives_alone(told, bank, gig, mixture, tmp_path):
    """With the shipped weights in a network that also takes templates."""
    shipped, rng = Prior.shipped(), np.random.default_rng(0)
    wider = Architecture(**vars(shipped.architecture) | {"planes": Architecture().planes})
    stem = rng.normal(0, 0.02, (12, wider.planes, wider.fine)).astype(np.float32)
    stem[:, : shipped.architecture.planes] = shipped.weights["stem"].reshape(12, -1, wider.fine)
    Prior(wider, {**shipped.weights, "stem": stem.reshape(-1, wider.fine)}).save(tmp_path / "wider.npz")
    options = {"prior": tmp_path / "wider.npz", told: {"examples": (tune(1), RATE), "bank": bank}[told]}
    clips = [gig[0], mixture[:100_001]]
    batched = separate_many(clips, RATE, Separator(device=Pretend(), **options))
    for clip, result in zip(clips, batched, strict=True):
        alone = separate(clip, RATE, device="cpu", **options)
        assert sdr(result.foreground, alone.foreground) > 50
        assert result.findings.labels == alone.findings.labels
