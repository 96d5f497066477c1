import sys

import numpy as np
import pytest
from hypothesis import given, strategies as st

import bgmsep
from bgmsep import BgmsepError, InputError, separate
from bgmsep.pipeline.chunks import Crossfader, cut, join
from bgmsep.support import plugins
from bgmsep.synthetic import scene
from tests.gpu.pretend import Watched
from tests.helpers import RATE, improvement


def test_strength_scales_what_is_removed(mixture):
    np.testing.assert_array_equal(separate(mixture, RATE, strength=0).foreground, mixture)
    np.testing.assert_allclose(
        separate(mixture, RATE, strength=0.25).music, separate(mixture, RATE).music / 4, atol=1e-7
    )


@pytest.mark.parametrize("method", ["self-nmf", "template-nmf", "lms"])
def test_the_plain_methods_work_from_boundaries(method, event, music):
    event = event * (np.arange(len(event)) < 5 * RATE)
    kept = separate(event + music, RATE, method, events=[(0, 5)], prior=False).foreground
    assert improvement(kept[: 5 * RATE], (event + music)[: 5 * RATE], event[: 5 * RATE]) > 2


def test_a_sound_outside_the_marked_event_is_kept(event, mixture):
    later = slice(6 * RATE, None)
    assert bgmsep.sdr(separate(mixture, RATE, events=[(0, 5)]).foreground[later], event[later]) > 6


@pytest.mark.parametrize(("dtype", "scale", "zero"), [(np.int16, 2**15, 0), (np.int32, 2**31, 0), (np.uint8, 128, 128)])
def test_integers_are_read_at_full_scale(mixture, dtype, scale, zero):
    result = separate(np.rint(mixture.astype(float) * scale + zero).astype(dtype), RATE)
    np.testing.assert_allclose(result.foreground + result.music, mixture, atol=0.5 / scale + 1e-6)


def test_float64_comes_back_as_float64(mixture):
    assert separate(mixture.astype(np.float64), RATE).foreground.dtype == np.float64


def test_a_tensor_comes_back_as_a_tensor(mixture):
    torch = pytest.importorskip("torch", reason="needs the train extra")
    got = separate(torch.tensor(mixture, requires_grad=True), RATE).foreground
    torch.testing.assert_close(got, torch.from_numpy(separate(mixture, RATE).foreground))


@pytest.mark.parametrize(
    ("audio", "options", "message"),
    [
        (np.zeros((RATE, 2)), {}, "audio.T"),
        (np.zeros((1, 2, 100)), {}, "channels, samples"),
        (np.zeros(100, np.int64), {}, "full scale"),
        (np.zeros(100, complex), {}, "full scale"),
        (np.zeros(100), {"sample_rate": 44.1}, "4000 to 384000"),
        (np.zeros(100), {"strength": 2}, "0 .* to 1"),
        (np.zeros(100), {"strength": float("nan")}, "out of range"),
        (np.zeros(100), {"method": "nmf"}, "auto, cancel, lms, neural, self-nmf, template-nmf"),
        (np.zeros(100), {"events": (1, 2)}, "list of pairs"),
        (np.zeros(100), {"events": [(2, 1)]}, "start, then its end"),
        (np.zeros(RATE), {"events": [(2000, 7500)]}, "in seconds"),
        (np.zeros(100), {"device": "gpu"}, "auto, cpu or cuda"),
        (np.zeros(100), {"reference": np.zeros(100)}, "sample rate"),
        (np.zeros(100), {"prior": __file__}, "bgmsep train"),
    ],
)
def test_bad_input_names_the_remedy(audio, options, message):
    with pytest.raises(InputError, match=message):
        separate(audio, **{"sample_rate": RATE, **options})


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_non_finite_sample_is_located(value):
    audio = np.zeros((2, 30 * 8000), np.float32)
    audio[1, 200_000] = value
    with pytest.raises(InputError, match=r"sample 200000 \(25.000 s\) of channel 2"):
        separate(audio, 8000)


@given(sizes=st.lists(st.integers(0, 250), max_size=8))
def test_chunks_rejoin_exactly_however_blocks_arrive(sizes):
    audio = np.random.default_rng(0).standard_normal((2, sum(sizes)), np.float32)
    chunks = list(cut(np.split(audio, np.cumsum(sizes, dtype=int), axis=1), 10))
    assert [(c.start, c.audio.shape) for c in chunks] == [(c.start, c.audio.shape) for c in cut([audio], 10)]
    fader = Crossfader()
    for stem in zip(*(fader.push(chunk, chunk.audio.copy()) for chunk in chunks), strict=True):
        np.testing.assert_array_equal(join(stem), audio)


def test_chunks_that_disagree_meet_without_a_step():
    fader, chunks = Crossfader(), cut([np.zeros((1, 30_000), np.float32)], 1000)
    music = join([fader.push(chunk, chunk.audio + number % 2)[1] for number, chunk in enumerate(chunks)])
    assert np.ptp(music) == 1
    assert np.abs(np.diff(music)).max() < 0.002


def test_a_plugin_is_found_and_a_clash_is_refused(tmp_path, monkeypatch, request):
    (tmp_path / "halve.py").write_text(
        "from bgmsep import Findings\nfrom bgmsep.methods import Estimate\n"
        "def halve(clips, guide):\n    return Estimate(clips.audio / 2, [Findings()] * len(clips))"
    )
    info = tmp_path / "halve-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: halve\nVersion: 1")
    (info / "entry_points.txt").write_text("[bgmsep.methods]\nhalve = halve:halve\nlms = halve:halve")
    monkeypatch.syspath_prepend(tmp_path)
    for cached in (plugins._declared, plugins.load_plugin):
        cached.cache_clear()
        request.addfinalizer(cached.cache_clear)
    np.testing.assert_array_equal(separate(np.full(9, 3.0), RATE, "halve").foreground, np.full(9, 1.5))
    with pytest.raises(BgmsepError, match="declared by both"):
        separate(np.ones(9), RATE, "lms")


def test_detection_says_where(event):
    found = bgmsep.detect(np.concatenate([event, event + scene.music()]), RATE)
    assert (found.has_music, found.duration_s) == (True, 20)
    np.testing.assert_allclose(found.music_spans, [(10, 20)], atol=1)
    assert not bgmsep.detect(event, RATE).has_music


def test_the_parity_check_runs_without_audio_file_libraries(monkeypatch, tmp_path):
    from bgmsep.pipeline.gpu_check import compare_devices

    for name in ("av", "soundfile"):
        monkeypatch.setitem(sys.modules, name, None)
    rows = list(compare_devices(Watched(tmp_path), clips=2))
    assert len(rows) == 8
    assert all(row.agrees for row in rows)
