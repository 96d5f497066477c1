"""`only` and `keep`, and the progress of a file."""

import math

import numpy as np
import pytest
import soundfile
from hypothesis import given, strategies as st

import bgmsep
from bgmsep import InputError, clean_file, separate
from bgmsep.pipeline.ranges import FADE_S, Envelope, as_text
from bgmsep.support.times import parse_range
from tests.helpers import RATE, assert_refused, halve, make_media, packets, run, visible_files

LOW = 8000
spans = st.tuples(st.integers(0, 300), st.integers(1, 100)).map(lambda n: (n[0] / 100, sum(n) / 100))
strong = st.tuples(spans, st.sampled_from([(), (0,), (0.3,), (1,)])).map(lambda pair: pair[0] + pair[1])


def noise(seconds, channels=2):
    return np.random.default_rng(0).uniform(-0.5, 0.5, (channels, seconds * LOW)).astype(np.float32)


@pytest.mark.parametrize(
    ("text", "expected"), [("1:10-1:40", (70, 100)), ("0 – 2,5", (0, 2.5)), ("1:10-", (70, math.inf)), ("-12", (0, 12))]
)
def test_ranges_are_read_as_people_write_them(text, expected):
    assert parse_range(text) == parse_range(as_text(expected)) == expected


@pytest.mark.parametrize("text", ["", "-", "1:10", "5-5", "9-2", "1-2-3", "a-b"])
def test_other_text_is_no_range(text):
    with pytest.raises(ValueError, match="write"):
        parse_range(text)


@given(st.none() | st.lists(strong, max_size=4), st.lists(spans, max_size=3), st.integers(0, 4000))
def test_the_envelope_follows_the_ranges_without_a_jump(only, keep, cut):
    steps = np.full(4500, 0.8 * (only is None), np.float32)
    for start, end, strength in [(*one, 0.8)[:3] for one in only or ()] + [(*one, 0) for one in keep]:
        steps[round(start * 1000) : round(end * 1000)] = strength
    envelope, fade = Envelope.of(only, keep, 0.8, 1000), round(FADE_S * 1000)
    gains = np.concatenate([envelope.gains(0, cut), envelope.gains(cut, 4500 - cut)])
    is_far = np.convolve(np.diff(steps, prepend=steps[0]) != 0, np.ones(2 * fade + 1), "same") == 0
    assert (gains <= steps).all()
    np.testing.assert_array_equal(gains > 0, steps > 0)
    np.testing.assert_array_equal(gains[is_far], steps[is_far])
    assert np.abs(np.diff(gains)).max() < 1.001 / fade
    assert envelope.touches(cut, 100) == steps[cut : cut + 100].any()


def test_a_range_is_cleaned_as_in_the_whole_recording(mixture):
    whole, part = separate(mixture, RATE), separate(mixture, RATE, only=[(2, 8)], keep=[(4, 5)])
    np.testing.assert_array_equal(part.music[6 * RATE : 7 * RATE], whole.music[6 * RATE : 7 * RATE])
    assert not part.music[np.r_[: 2 * RATE, 4 * RATE : 5 * RATE, 8 * RATE : 10 * RATE]].any()
    assert part.findings.music_spans == ((2, 4), (5, 8))


def test_only_the_chunks_of_a_range_are_separated():
    seen = []

    def counted(clips, guide):
        seen.extend(clips.lengths)
        return halve(clips, guide)

    result = separate(noise(120), LOW, counted, only=[(30, 32), (100, 102, 0.5)], strength=0.8, device="cpu")
    assert seen == [10 * LOW] * 2
    assert result.findings.music_share == 0.25
    for at_s, share in ((31, 0.4), (101, 0.25), (60, 0)):
        assert result.music[0, at_s * LOW] == pytest.approx(share * noise(120)[0, at_s * LOW])


def test_an_empty_list_cleans_nothing():
    result = separate(noise(1), LOW, halve, only=[])
    assert not result.music.any()
    assert "left nothing to clean" in str(result.findings)


@pytest.mark.parametrize(("name", "subtype"), [("a.wav", "PCM_16"), ("a.wav", "PCM_24"), ("a.flac", "PCM_24")])
@pytest.mark.parametrize("is_loud", [False, True])
def test_lossless_audio_is_bit_identical_outside_the_ranges(tmp_path, name, subtype, is_loud):
    def triple(clips, guide):
        return halve(clips, guide)._replace(music=-2 * clips.audio)

    soundfile.write(source := tmp_path / name, noise(30).T, LOW, subtype)
    cleaned = clean_file(source, None, triple if is_loud else halve, only=[(8, 20)], keep=[(10, 12)])
    before, after = (soundfile.read(path, dtype="int32")[0] for path in (source, cleaned.output))
    kept, inside = np.r_[: 8 * LOW, 10 * LOW : 12 * LOW, 20 * LOW : 30 * LOW], slice(13 * LOW, 19 * LOW)
    np.testing.assert_array_equal(after[kept], before[kept])
    np.testing.assert_allclose(after[inside], before[inside] * (2.0 if is_loud else 0.5), atol=2**18)
    assert ("lowered the cleaned ranges by 3.52 dB" in str(cleaned.findings)) == is_loud


def test_a_preview_takes_ranges_in_the_time_of_the_file(tmp_path):
    soundfile.write(source := tmp_path / "a.wav", noise(40).T, LOW, "FLOAT")
    ranges = {"only": [(0, None), (21, 22, 0.5)], "keep": [(23, 30)]}
    preview = clean_file(source, None, halve, start_s=20, end_s=24, **ranges)
    whole = separate(noise(40), LOW, halve, **ranges).foreground
    np.testing.assert_allclose(soundfile.read(preview.output)[0].T, whole[:, 20 * LOW : 24 * LOW], atol=1e-6)


@pytest.mark.parametrize(
    ("ranges", "words"),
    [
        ({"only": [(70, 100)]}, "70-100 starts after the sound ends at 5.00 s"),
        ({"keep": [(0, 2000)]}, "not milliseconds"),
        ({"only": (1, 2)}, "not a list of ranges"),
        ({"keep": [(1, 2, 0.5)]}, "not a list of ranges"),
        ({"only": [(2, 1)]}, "empty"),
        ({"only": [(1, 2, 50)]}, "strength"),
    ],
)
def test_a_wrong_range_is_refused(tmp_path, ranges, words):
    with pytest.raises(InputError, match=words):
        separate(noise(5), LOW, halve, **ranges)
    soundfile.write(source := tmp_path / "a.flac", noise(5).T, LOW)
    with pytest.raises(InputError, match=words):
        clean_file(source, None, halve, **ranges)
    assert visible_files(tmp_path) == ["a.flac"]


def test_a_range_that_overruns_the_end_is_noted():
    assert separate(noise(5), LOW, halve, only=[(1, 5.5), (2, 12)]).findings.notes == (
        "the range 2-12 stops early, as the sound ends at 5.00 s",
    )


@pytest.mark.usefixtures("one_blas_thread")
def test_the_command_returns_the_whole_video(tmp_path, mixture):
    source = make_media(tmp_path / "a.mp4", mixture, video_s=10)
    result = run("clean", source, "--only", "0:02-", "--only", "3-4@0.5", "--keep", "8-")
    same = clean_file(source, tmp_path / "b.mp4", only=[(2, None), (3, 4, 0.5)], keep=[(8, None)])
    assert (tmp_path / "a.clean.mp4").read_bytes() == same.output.read_bytes(), result.stderr
    assert packets(same.output, video=0) == packets(source, video=0)
    assert_refused(run("clean", source, "--only", "1:10"), "1:10-1:40")


def test_a_folder_job_is_redone_when_its_ranges_change(tmp_path):
    soundfile.write(source := tmp_path / "a.wav", noise(3).T, LOW)

    def written(**ranges):
        output = bgmsep.clean_many(source, tmp_path / "out", halve, **ranges)[source].output
        return output.stat().st_ino, output.read_bytes()

    first = written(only=[(1, None)])
    assert written(only=[(1, None)]) == first
    assert len({first[1], written(only=[(1, None, 0.5)])[1], written(keep=[(1, 2)])[1], written()[1]}) == 4


@pytest.mark.parametrize("name", ["b.wav", "b.ogg", "b.mp3"])
def test_progress_rises_to_the_whole_and_can_cancel_at_any_point(tmp_path, name):
    soundfile.write(source := tmp_path / "a.wav", noise(20, 1).T, LOW)
    calls = []
    clean_file(source, tmp_path / name, halve, progress=lambda *call: calls.append(call)).output.unlink()
    assert calls == sorted(calls)
    assert calls[-1] == (20, 20)

    for last in (1, len(calls) - 2, len(calls)):
        made = []

        def cancel(done_s, total_s, made=made, last=last):
            made.append(done_s)
            if len(made) == last:
                raise InterruptedError

        with pytest.raises(InterruptedError):
            clean_file(source, tmp_path / name, halve, progress=cancel)
        assert len(made) == last
        assert visible_files(tmp_path) == ["a.wav"]


def test_a_range_with_an_end_is_cleaned_even_where_no_music_is_detected(mixture, event, monkeypatch):
    monkeypatch.setattr("bgmsep.methods.prediction._music_stretches", lambda logits, frames: logits > np.inf)
    inside = slice(round(3.1 * RATE), round(4.9 * RATE))
    kept = separate(mixture, RATE, only=[(3, 5)]).foreground
    assert bgmsep.sdr(kept[inside], event[inside]) > bgmsep.sdr(mixture[inside], event[inside]) + 5
    assert not separate(mixture, RATE, only=[(3, None)]).music.any()
    assert not separate(mixture, RATE, only=[(0, None), (3, 5, 0)]).music.any()
