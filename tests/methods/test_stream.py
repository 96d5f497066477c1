"""`Stream`, and batches that could be taken for channels."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, strategies as st

from bgmsep import InputError, Stream, separate, separate_many
from bgmsep.methods import Estimate
from bgmsep.support.findings import Findings
from tests.helpers import RATE, halve, improvement

LOW = 4000


def streamed(stream, audio, cuts=()):
    return np.concatenate([*map(stream.process, np.split(audio, cuts, axis=-1)), stream.flush()], axis=-1)


def offset(clips, guide):
    """Its result is a level that depends on all of the chunk, so no two chunks agree."""
    return Estimate(clips.audio * 0 + 50 * clips.audio.mean(), [Findings()] * len(clips))


@given(st.lists(st.integers(0, 8 * LOW), max_size=12), st.sampled_from([0.25, 1, 1.3, 10]), st.sampled_from([1, 2, 12]))
def test_any_blocks_give_the_same_sound_in_time_and_without_a_click(cuts, latency_s, channels):
    audio = np.random.default_rng(0).uniform(-1, 1, (channels, 8 * LOW)).astype(np.float32)
    stream, taken, ready = Stream(LOW, channels, latency_s, offset), 0, []
    for block in np.split(audio, sorted(cuts), axis=1):
        ready.append(stream.process(buffer := block.copy()))
        buffer[...] = np.nan
        taken += block.shape[1]
        assert taken - sum(part.shape[1] for part in ready) < latency_s * LOW
    foreground = np.concatenate([*ready, stream.flush()], axis=1)
    np.testing.assert_array_equal(foreground, streamed(Stream(LOW, channels, latency_s, offset), audio))
    music = (audio - foreground)[0]
    assert np.abs(np.diff(music)).max() <= 0.01 * np.ptp(music) + 1e-6


def test_it_cleans_nearly_as_well_as_the_whole_recording(mixture, event):
    stream = Stream(RATE)
    live, whole = streamed(stream, mixture, range(1000, len(mixture), 1000)), separate(mixture, RATE).foreground
    assert improvement(live, mixture, event) > improvement(whole, mixture, event) - 1.5
    assert stream.findings.music_spans == ((0, 10),)


def test_ranges_and_strength_hold_as_for_arrays(rng):
    audio, options = (
        rng.integers(-9999, 9999, 9 * LOW, np.int16),
        {"only": [(6, 8)], "keep": [(7, 7.5)], "strength": 0.5},
    )
    expected = separate(audio, LOW, halve, **options).foreground
    np.testing.assert_array_equal(streamed(Stream(LOW, method=halve, **options), audio), expected)


def test_tensors_come_back_as_tensors():
    torch = pytest.importorskip("torch")
    stream = Stream(LOW, method=halve)
    parts = [stream.process(torch.ones(LOW // 2)), stream.process(torch.ones(LOW)), stream.flush()]
    assert torch.cat(parts).tolist() == [0.5] * (3 * LOW // 2)


def test_memory_stays_flat(monkeypatch):
    monkeypatch.setattr("bgmsep.pipeline.recording._MOST_PARTS", 10)
    stream, block, held = Stream(LOW, method=halve), np.ones(3 * LOW, np.float32), []
    tracemalloc.start()
    for _ in range(3):
        assert sum(len(stream.process(block)) for _ in range(40))
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[2] - held[1] < 30_000


def test_misuse_is_named():
    with pytest.raises(InputError, match=r"block\.T"):
        Stream(LOW, 2).process(np.zeros((512, 2)))
    with pytest.raises(InputError, match="seconds"):
        Stream(LOW, latency_s=1000)
    with pytest.raises(TypeError, match="end_s"):
        Stream(LOW, end_s=1)
    stream = Stream(LOW)
    assert stream.flush().shape == stream.flush().shape == (0,)
    with pytest.raises(InputError, match="flushed"):
        stream.process(np.zeros(1))


def test_a_batch_is_told_from_channels():
    batch = np.ones((4, 100), np.float32)
    assert "separate_many" in separate(batch, LOW, halve).findings.notes[0]
    assert [result.music.shape for result in separate_many(batch, LOW, halve)] == [(100,)] * 4
    for plain_batch in (batch[:, None], np.ones((64, 100))):
        with pytest.raises(InputError, match="separate_many"):
            separate(plain_batch, LOW, halve)
    with pytest.raises(InputError, match=r"pass \[clip\]"):
        separate_many(batch[0], LOW, halve)
