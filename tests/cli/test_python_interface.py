"""`Separator` and `clean_many`, which do from Python what the command does."""

import numpy as np
import pytest
import soundfile

import bgmsep
from bgmsep import InputError, Separator
from bgmsep.methods import no_music
from tests.helpers import RATE, run


def test_a_separator_serves_arrays_and_files_with_its_own_options(mixture, wav):
    separator = Separator("neural", strength=0.5)
    expected = bgmsep.separate(mixture, RATE, "neural", strength=0.5).foreground
    np.testing.assert_array_equal(bgmsep.separate(mixture, RATE, separator).foreground, expected)
    outputs = [
        bgmsep.clean_file(wav, None, separator, format="flac").output,
        bgmsep.clean_file(wav, wav.with_name("other.flac"), "neural", strength=0.5).output,
    ]
    np.testing.assert_array_equal(*(soundfile.read(output)[0] for output in outputs))
    with pytest.raises(InputError, match="strength is fixed"):
        bgmsep.separate(mixture, RATE, separator, strength=1)


@pytest.mark.parametrize("option", ["end_s", "strenght"])
def test_an_option_that_arrays_lack_is_not_ignored(mixture, option):
    with pytest.raises(TypeError, match=option):
        bgmsep.separate(mixture, RATE, **{option: 1})


def test_clean_many_reports_each_file_and_resumes_with_the_command(tmp_path, mixture):
    (tmp_path / "clips").mkdir()
    soundfile.write(good := tmp_path / "clips/good.wav", mixture, RATE)
    (bad := tmp_path / "clips/bad.wav").write_text("no sound")
    results = bgmsep.clean_many(tmp_path / "clips", tmp_path / "out")
    assert results[good].findings.music_spans
    assert isinstance(results[bad], bgmsep.BgmsepError)
    written = results[good].output.stat().st_mtime_ns
    assert "1 already done, 1 failed" in run("clean", "clips", "-o", "out", cwd=tmp_path).stdout
    assert bgmsep.clean_many([tmp_path / "clips"], tmp_path / "out")[good] == results[good]
    assert results[good].output.stat().st_mtime_ns == written
    with pytest.raises(InputError, match="as files"):
        bgmsep.clean_many(good, tmp_path / "out", reference=(mixture, RATE))


def test_clean_many_takes_a_separator(wav):
    (cleaned,) = bgmsep.clean_many(wav, wav.parent / "out", Separator("neural"), format="flac").values()
    assert (cleaned.output.suffix, cleaned.findings.methods) == (".flac", ("neural",))


@pytest.mark.parametrize(("start_s", "end_s"), [(0, 1), (6, 6.7), (9.2, None)])
def test_a_short_preview_sounds_like_that_part_of_the_whole(tmp_path, mixture, start_s, end_s):
    soundfile.write(source := tmp_path / "in.wav", mixture, RATE, "FLOAT")
    preview = bgmsep.clean_file(source, start_s=start_s, end_s=end_s)
    part = slice(round(start_s * RATE), end_s and round(end_s * RATE))
    whole, removed = bgmsep.separate(mixture, RATE).music[part], mixture[part] - soundfile.read(preview.output)[0]
    assert bgmsep.sdr(removed, whole) > 12
    assert preview.findings.music_spans == (pytest.approx((start_s, end_s or 10)),)
    assert preview.findings.music_share == pytest.approx(np.sum(removed**2) / np.sum(mixture[part] ** 2), abs=1e-3)


def test_detect_takes_a_model(wav):
    assert "yes" in run("detect", wav, "--prior", "small", cwd=wav.parent).stdout
    with pytest.raises(InputError, match="no shipped model"):
        bgmsep.detect(wav, prior="huge")


def test_a_method_that_ignores_the_reference_says_so(mixture, music):
    result = bgmsep.separate(mixture, RATE, lambda clips, guide: no_music(clips), reference=(music, RATE))
    assert result.findings.notes == ("no known track matched",)
