"""Batches of unequal clips give what each clip gives alone, for one upload and one download."""

import tracemalloc

import array_api_strict as strict
import numpy as np
import pytest

import bgmsep
from bgmsep import InputError, separate, separate_many
from bgmsep.backend.transfers import to_numpy
from bgmsep.methods import Estimate
from bgmsep.pipeline.packing import ChunkRequest
from bgmsep.pipeline.separator import Separator
from tests.gpu.pretend import Pretend, count_traffic
from tests.helpers import RATE, with_and_without_the_network
from tests.methods.test_altered_tracks import in_a_room


def assert_same(batched, alone, clips, least_db=60):
    for got, expected, clip in zip(batched, alone, clips, strict=True):
        assert (got.foreground.shape, got.foreground.dtype) == (clip.shape, clip.dtype)
        assert np.array_equal(got.foreground, expected.foreground) or (
            bgmsep.sdr(got.foreground, expected.foreground) > least_db
        )
        assert got.music.any() == expected.music.any()
        for field in ("methods", "music_spans", "labels", "notes"):
            assert getattr(got.findings, field) == getattr(expected.findings, field)
        assert got.findings.music_share == pytest.approx(expected.findings.music_share, abs=2e-3)


@with_and_without_the_network
def test_unequal_clips_come_out_as_each_does_alone(method, prior, device, mixture, event):
    stereo = np.stack([mixture, np.roll(mixture, 30)])
    clips = [mixture[:200_000], mixture[:100_001], event[:150_000], 1e-3 * mixture[::-1][:90_112], mixture[:700]]
    clips += [mixture[:0], stereo[:, :120_000], stereo[:, :77_777], mixture[:60_000].astype(float)]
    events = [[(0.2, 2.5)], None, None, [(1, 1.2)], None, None, None, [(0, 1)], None]
    labels = ["dog", None, None, "no such class", None, None, "rain", None, None]
    alone = [
        separate(clip, RATE, method, events=spans, label=label, prior=prior, device="cpu")
        for clip, spans, label in zip(clips, events, labels, strict=True)
    ]
    assert_same(
        separate_many(clips, RATE, method, events=events, label=labels, prior=prior, device=device), alone, clips
    )


@pytest.mark.parametrize("method", ["lms", "auto"])
def test_tracks_are_found_and_cancelled_in_a_batch(method, device, bank, song, event, music):
    cut = np.concatenate([song[:, 500_000:650_000], song[:, 50_000:200_000]], axis=1)
    musics = [song[:, 300_000:500_001], np.stack([music, music])[:, :150_000], cut, 0 * cut[:, :99_000]]
    clips = [event[: music.shape[1]] + music for music in musics]
    alone = [separate(clip, RATE, method, bank=bank, device="cpu") for clip in clips]
    batched = separate_many(clips, RATE, method, bank=bank, device=device)
    assert [len(result.findings.tracks) for result in batched] == [1, 0, 2, 0]
    assert_same(batched, alone, clips, least_db=45)


def traffic_of(monkeypatch, clips, *arguments, **options):
    """Of a second run, as the first also uploads weights and tables."""
    separate_many(clips, RATE, *arguments, device=Pretend(), **options)
    with monkeypatch.context() as patch:
        traffic = count_traffic(patch)
        separate_many(clips, RATE, *arguments, device=Pretend(), **options)
    return traffic


@pytest.mark.parametrize("channels", [1, 2])
@with_and_without_the_network
def test_a_batch_is_one_upload_and_one_download_with_no_wait(method, prior, channels, mixture, monkeypatch):
    clips = [np.stack([mixture[:samples]] * channels) for samples in (30_000, 50_000, 41_000)]
    options = {"events": [None, [(0, 0.5)], None], "label": ["dog", None, None], "bank": bgmsep.Bank.shared_starter()}
    assert traffic_of(monkeypatch, clips, method, prior=prior, **options) == {"uploads": 1, "downloads": 1}


@pytest.mark.parametrize("count", [1, 4])
def test_tracks_add_a_fixed_number_of_transfers(count, bank, song, event, monkeypatch):
    """Candidates and 8 kHz copies come down; aligned tracks go up. Five sizes depend on what the clips hold."""
    clips = [event[:samples] + song[0, :samples] for samples in range(200_000, 200_000 + count)]
    assert traffic_of(monkeypatch, clips, bank=bank) == {"uploads": 2, "downloads": 3, "waits": 5}


def test_each_clip_in_a_room_adds_one_upload(song, monkeypatch):
    clips = [in_a_room(song[0], seed)[: 4 * RATE + seed] for seed in (0, 1)]
    traffic = traffic_of(monkeypatch, clips, "cancel", reference=(song[0], RATE))
    assert traffic == {"uploads": 3 + 2, "downloads": 3, "waits": 5}  # one is the index of the new reference


def test_long_clips_need_no_solver_that_cupy_would_loop_over(song, monkeypatch):
    """It does so for systems of over 256 rows, and these clips have 280 frames."""
    sizes, solve = [], strict.linalg.solve
    monkeypatch.setattr(strict.linalg, "solve", lambda a, b: sizes.append(a.shape[-1]) or solve(a, b))
    separate(song[0, : 13 * RATE], RATE, "cancel", reference=(song[0], RATE), device=Pretend())
    assert max(sizes) <= 256


def test_audio_on_the_device_never_comes_to_the_host(mixture, monkeypatch):
    clips, sizes = [Pretend().upload(mixture[:samples]) for samples in (50_000, 60_000)], []
    monkeypatch.setattr("bgmsep.backend.transfers.to_numpy", lambda array: sizes.append(array.size) or to_numpy(array))
    assert traffic_of(monkeypatch, clips) == {"uploads": 1, "downloads": 1}  # the lengths, and the findings
    assert 0 < max(sizes) < 1000
    assert separate(clips[0], RATE, device=Pretend()).foreground.device == clips[0].device


@pytest.mark.parametrize("divergence", ["kl", "euclidean"])
def test_iterations_never_wait(monkeypatch, rng, divergence):
    spectrogram, signal = Pretend().upload(rng.random((2, 30, 20), np.float32)), Pretend().upload(rng.random(2000))
    traffic, waits = count_traffic(monkeypatch), []
    for iterations in (1, 40):
        bgmsep.nmf(spectrogram, 3, divergence=divergence, iterations=iterations)
        waits.append(traffic.pop("waits"))
    bgmsep.BlockLms(16).process(signal, signal)
    assert (waits, traffic["waits"], traffic["downloads"]) == ([1, 1], 0, 0)  # the one checks the input


def batch_sizes(clips, device, most=100):
    sizes = []

    def halve(clips, guide):
        if len(clips) > most:
            raise MemoryError
        sizes.append(len(clips))
        return Estimate(clips.audio / 2, [bgmsep.Findings()] * len(clips))

    for result, clip in zip(separate_many(clips, RATE, halve, device=device), clips, strict=True):
        np.testing.assert_array_equal(result.foreground, clip / 2)
    return sizes


def test_batches_fit_the_free_memory(mixture):
    long, short = mixture[:80_000], mixture[:8000]
    room = 3.5 * Separator(device=Pretend()).engine.bytes_for(ChunkRequest(long[None], RATE))
    assert batch_sizes([long, short] * 7, Pretend(room)) == [7, 3, 3, 1]
    assert batch_sizes([long] * 2, Pretend(0)) == [1, 1]


def test_a_batch_that_runs_out_of_memory_is_halved(mixture):
    assert batch_sizes([mixture[:999]] * 7, Pretend(), most=2) == [1, 2, 2, 2]


@pytest.mark.parametrize(("rate", "channels"), [(8000, 1), (44100, 2), (96000, 2)])
@pytest.mark.parametrize("method", ["auto", "lms"])
def test_a_batch_takes_no_more_memory_than_was_allowed_for(method, rate, channels, song, event):
    clips = [(song[:channels, :samples] + event[:samples]) for samples in (4 * rate, 4 * rate - 9, 4 * rate - 99)]
    options = {"reference": (song, rate)} if method == "auto" else {}
    separator = Separator(method, device=Pretend(), **options)
    requests = [ChunkRequest(clip, rate) for clip in clips]
    list(separator.engine(requests))
    tracemalloc.start()
    list(separator.engine(requests))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < sum(map(separator.engine.bytes_for, requests))


def test_a_non_finite_clip_is_named_and_spoils_no_other(device, mixture):
    good, bad = mixture[None, :50_000], np.where(np.arange(40_000) == 4410, np.nan, mixture[:40_000])[None]
    first, second = Separator(device=device).engine([ChunkRequest(bad, RATE), ChunkRequest(good, RATE)])
    assert (first.is_finite, second.is_finite) == (False, True)
    assert bgmsep.sdr(second.music, separate(good, RATE, device="cpu").music) > 60
    with pytest.raises(InputError, match="sample 4410"):
        separate_many([good, bad], RATE, device=device)
