"""`Separator` and `clean_many`, which do from Python what the command does."""

import numpy as np
import pytest
import soundfile

import bgmsep
from bgmsep import InputError, Separator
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
