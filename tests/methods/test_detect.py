"""Scores, levels and thresholds of `detect`."""

import csv
import json
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from hypothesis import given, strategies as st

import bgmsep
from bgmsep import InputError, detect
from bgmsep.backend.devices import CPU
from bgmsep.models.calibration import Calibration
from bgmsep.models.prior import Prior
from bgmsep.models.registry import SHIPPED
from bgmsep.pipeline.detect_music import decide
from bgmsep.pipeline.engine import Engine
from bgmsep.pipeline.packing import ChunkRequest
from bgmsep.pipeline.segments import Segments, only_detect
from tests.helpers import RATE, assert_refused, run
from tests.manual import blocks


def at_level(music, event, level_db):
    return music * event.std() / music.std() * 10 ** (level_db / 20)


def judged(logits, threshold=None, seconds=10.0):
    """What is made of equal segments with these logits."""
    logits, ones = np.array(logits, float), np.ones(len(logits))
    starts = seconds * np.arange(len(logits))
    segments = Segments(starts, starts + seconds, logits > 4, logits, 0 * ones, 0 * ones, seconds * ones, ones)
    return decide(segments, seconds * len(logits), Calibration(), threshold)


@pytest.fixture(scope="module")
def programme(event, music):
    """Loud music, none, and quieter music at a far lower gain."""
    loud, quiet = (event + at_level(music, event, level_db) for level_db in (6, -6))
    return np.concatenate([loud, event, event, quiet / 50])


def test_the_default_is_the_decision_that_cleaning_makes(programme):
    found = detect(programme, RATE)
    assert found.music_spans == bgmsep.separate(programme, RATE, "neural").findings.music_spans
    assert found.music_spans == tuple(span[:2] for span in found.spans)
    first, last = found.spans
    assert min(first.music_score, last.music_score) > 0.8
    assert first.music_level_db == pytest.approx(6, abs=4)
    assert last.music_level_db < first.music_level_db - 6


def test_score_and_level_follow_the_music(event, music):
    loud, quiet, none = (detect(event + at_level(music, event, level_db), RATE) for level_db in (5, -10, -200))
    assert min(loud.music_score, quiet.music_score) > 0.8 > 0.5 > none.music_score
    assert (loud.music_level_db, quiet.music_level_db) == pytest.approx((5, -10), abs=4)
    assert none.music_level_db < -20


@pytest.mark.parametrize("samples", [0, 1, 3 * RATE])
def test_silence_scores_nothing(samples):
    found = detect(np.zeros(samples), RATE, threshold=0.01)
    assert (found.music_score, found.music_level_db, found.spans) == (0, -60, ())


@given(st.lists(st.floats(-12, 12), min_size=1, max_size=20), st.floats(0, 1), st.sampled_from([0.2, 10.0]))
def test_a_threshold_agrees_with_the_scores_and_the_spans(logits, threshold, seconds):
    default, found = judged(logits, None, seconds), judged(logits, threshold, seconds)
    assert (found.music_score, found.music_level_db) == (default.music_score, default.music_level_db)
    assert found.has_music == (found.music_score >= threshold)
    assert all(threshold <= span.music_score <= found.music_score for span in found.spans)
    assert max(span.music_score for span in judged(logits, found.music_score, seconds).spans) == found.music_score
    assert found.music_s <= judged(logits, threshold / 2, seconds).music_s + 1e-9


def test_a_long_recording_does_not_drift_and_keeps_its_jingle(rng):
    talk = rng.normal(-3, 1.5, 3600)
    assert judged(talk).music_score == pytest.approx(judged(talk[:60]).music_score, abs=0.1)
    assert judged(talk).music_score < 0.3
    (jingle,) = judged([9, *talk[:360]], 0.7).spans
    assert jingle[:2] == (0, 10)


def test_every_backend_agrees(on_backend, mixture):
    found, expected = (detect(audio, RATE) for audio in (on_backend(mixture[: 3 * RATE].copy()), mixture[: 3 * RATE]))
    np.testing.assert_allclose(found.spans, expected.spans, atol=0.11)


def test_a_padded_batch_reads_as_its_clips_do_alone(mixture):
    engine = Engine(only_detect, bgmsep.methods.Guide(Prior.shipped()), CPU)
    requests = [ChunkRequest(mixture[None, :samples], RATE) for samples in (50_000, 130_000)]
    for together, alone in zip(engine.launch(requests)(), engine(requests), strict=True):
        np.testing.assert_allclose(together.findings.readings, alone.findings.readings, rtol=0.02, atol=0.02)


@pytest.mark.parametrize("threshold", [80, -0.1, float("nan"), "0.5"])
def test_a_threshold_that_is_no_probability_is_refused(threshold):
    with pytest.raises(InputError, match="from 0 to 1"):
        detect("missing.wav", threshold=threshold)


def test_every_shipped_model_is_calibrated():
    """If not, run `python -m bench.calibrate --prior NAME --write`."""
    assert [name for name in SHIPPED if Prior.shipped(name).calibration is None] == []


def test_constants_travel_with_the_weights(wav):
    def saved(calibration):
        Prior(Prior.shipped().architecture, Prior.shipped().weights, calibration=calibration).save(path)
        return path

    path = wav.with_name("weights.npz")
    found = detect(wav, prior=saved(Calibration(0, 0, -7, 0, 0)))
    assert found.spans == ((0, 5, 0.5, -7),)
    result = run("detect", wav, "--prior", saved(None), "--format", "json")
    assert "has no calibration" in result.stderr
    assert json.loads(result.stdout)[0]["music_score"] > 0.9
    with pytest.raises(InputError, match="damaged"):
        Prior.load(saved(Calibration(np.nan)))


def test_each_format_has_the_scores_of_files_and_spans(tmp_path, programme):
    soundfile.write(tmp_path / "狗叫.wav", programme, RATE, "FLOAT")
    found = detect(tmp_path / "狗叫.wav", threshold=0.7)
    table, as_csv, as_json = (
        run("detect", ".", "--threshold", 0.7, "--format", form, cwd=tmp_path, encoding="utf-8").stdout
        for form in ("table", "csv", "json")
    )
    (entry,), (row,), (heading, line) = json.loads(as_json), csv.DictReader(as_csv.splitlines()), table.splitlines()
    for name, column in (("music_score", "span_scores"), ("music_level_db", "span_levels_db")):
        assert entry[name] == float(row[name]) == getattr(found, name)
        assert [s[name] for s in entry["spans"]] == json.loads(row[column]) == [getattr(s, name) for s in found.spans]
    assert len(entry["music_spans"]) == len(row["music_spans"].split()) == line.count(" dB)") == 2
    line = line.replace("狗叫", "wide")  # two columns each
    for name, value in (("music (s)", found.music_s), ("length (s)", found.duration_s)):
        assert line[heading.index(name) :][: len(name)].strip() == f"{value:.1f}"
    assert_refused(run("detect", ".", "--threshold", 80, cwd=tmp_path), "from 0 to 1")


def test_the_manuals_data_loader(tmp_path, mixture, event):
    pytest.importorskip("torch", reason="needs the train extra")
    (tmp_path / "clips").mkdir()
    for number, sound in enumerate([mixture, event, event[: 4 * RATE]]):
        soundfile.write(tmp_path / f"clips/{number}.wav", sound, RATE)
    (tmp_path / "load.py").write_text(*blocks("docs/detect.md", "py"))
    printed = subprocess.check_output([sys.executable, "load.py"], cwd=tmp_path, text=True)
    assert printed == "2 of 3 clips kept: (2, 160000)\n"


def test_the_calibration_command_fits_and_stores_constants(tmp_path, event, music, capsys):
    from bench import calibrate

    rows = ["path,kind,split,label,sung"]
    for name, sound in {"event": event, "music": music}.items():
        soundfile.write(tmp_path / f"{name}.wav", sound, RATE)
    rows += [f"event.wav,events,{part},0" for part in ("validation,speech", "validation,saw", "everyday-validation,a")]
    rows += [f"music.wav,music,validation,,{sung}" for sung in "01"]
    (tmp_path / "manifest.csv").write_text("\n".join(rows + rows[1:]))
    Prior(Prior.shipped().architecture, Prior.shipped().weights).save(path := tmp_path / "weights.npz")
    calibrate.main(["--corpus", str(tmp_path), "--prior", str(path), "--clips", "8", "--write"])
    fitted = Prior.load(path)
    assert str(fitted.calibration) in capsys.readouterr().out
    assert fitted.calibration.score_slope > 0
    assert all(np.array_equal(weight, Prior.shipped().weights[name]) for name, weight in fitted.weights.items())
    assert calibrate.auc(np.array([0.1, 0.4, 0.35, 0.8]), np.array([0, 0, 1, 1], bool)) == 0.75
    assert calibrate.ece(np.array([0.25, 0.25, 1.0, 1.0]), np.array([0, 1, 1, 1], bool)) == 0.125
