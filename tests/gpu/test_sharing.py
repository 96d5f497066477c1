"""Folder jobs on a GPU: workers decode and encode, and one process separates for them all."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import soundfile

import bgmsep
from bgmsep.batch import worker
from bgmsep.batch.gpu_server import _Server, gpu_server
from bgmsep.methods import Estimate
from bgmsep.pipeline.detect_music import detect_with, only_detect
from bgmsep.pipeline.device_choice import Auto
from bgmsep.pipeline.packing import ChunkRequest
from bgmsep.pipeline.separator import Separator
from tests.gpu.pretend import Pretend
from tests.helpers import RATE


@pytest.fixture
def files(tmp_path, mixture, event):
    sounds = {"long": np.tile(mixture, 2), "plain": event[:90_000], "bad": np.append(mixture[:999], np.nan)}
    for name, sound in sounds.items():
        soundfile.write(tmp_path / f"{name}.wav", sound, RATE, "FLOAT")
    return [tmp_path / f"{name}.wav" for name in sounds]


def test_a_folder_cleaned_through_the_server_equals_each_file_alone(files, tmp_path, gpu):
    results = bgmsep.clean_many(files, tmp_path / "out", jobs=2, device=gpu)
    assert len(gpu.opened_by()) == len(gpu.opened_by() - {os.getpid()}) == 1
    assert "sample 999" in str(results[files[2]])
    for file in files[:2]:
        alone = bgmsep.clean_file(file, device="cpu")
        assert results[file].findings.music_spans == alone.findings.music_spans
        np.testing.assert_allclose(soundfile.read(results[file].output)[0], soundfile.read(alone.output)[0], atol=1e-3)


def test_detection_through_the_server(files, gpu):
    options = bgmsep.Options(only_detect, device=Auto(gpu))
    found = dict(worker.run_with_separator(detect_with, files[:2], options, jobs=2, durations_s=[1e6]))
    assert len(gpu.opened_by()) == len(gpu.opened_by() - {os.getpid()}) == 1
    assert [found[file].has_music for file in files[:2]] == [True, False]


def halve_unless_on_a_gpu(clips, guide):
    if not isinstance(clips.audio, np.ndarray):
        raise MemoryError
    return Estimate(clips.audio / 2, [bgmsep.Findings()] * len(clips))


def music_of(level, separator):
    return float(bgmsep.separate(np.full(99, level), RATE, separator).music[0])


def run_folder(device, jobs):
    options = bgmsep.Options(halve_unless_on_a_gpu, device=device)
    return dict(worker.run_with_separator(music_of, [0.5], options, jobs=jobs, durations_s=[1e6]))[0.5]


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize("fault", [None, "no driver"])
def test_a_folder_goes_on_without_a_failing_gpu_unless_it_was_asked_for(jobs, fault, gpu, caplog):
    gpu.fault = fault
    assert run_folder(Auto(gpu), jobs) == 0.25
    assert f"working on the CPU, as {fault or 'the GPU is out of memory'}" in caplog.text
    if fault:
        with pytest.raises(bgmsep.DeviceError, match=fault):
            run_folder(gpu, jobs)
    else:
        assert "out of memory" in str(run_folder(gpu, jobs))


def test_a_folder_is_sized_by_the_audio_to_clean(files, gpu, tmp_path, soon_large):
    inputs = [files[0], tmp_path / "junk.wav"]
    inputs[1].write_text("no audio")
    bgmsep.clean_many(inputs, tmp_path / "parts", halve_unless_on_a_gpu, jobs=1, device=Auto(gpu), end_s=3)
    assert not gpu.opened_by()
    bgmsep.clean_many(inputs, tmp_path / "whole", halve_unless_on_a_gpu, jobs=1, device=Auto(gpu))
    assert gpu.uploads


def test_a_folder_job_in_this_process_gives_the_gpus_memory_back(files, gpu, tmp_path):
    bgmsep.clean_many(files[1:2], tmp_path / "out", "neural", jobs=1, device=gpu)
    assert (gpu.uploads, gpu.releases) == (1, 1)


def test_chunks_that_arrive_meanwhile_share_the_next_batch(rng):
    sizes, busy, free = [], threading.Event(), threading.Event()

    def halve(clips, guide):
        sizes.append(len(clips))
        busy.set()
        free.wait()
        return Estimate(clips.audio / 2, [bgmsep.Findings()] * len(clips))

    server = _Server(partial(Separator, halve, device=Pretend()))
    requests = [ChunkRequest(rng.random((1 + n % 2, 500 + n), np.float32), RATE) for n in range(6)]
    with ThreadPoolExecutor(6) as workers:
        answers = [workers.submit(server.separate, requests[:1])]
        busy.wait()
        answers += [workers.submit(server.separate, [request]) for request in requests[1:]]
        while server._waiting.qsize() < 5:
            free.wait(0.01)
        free.set()
    assert sizes == [1, 2, 3]  # the first; then mono, and stereo
    for request, answer in zip(requests, answers, strict=True):
        np.testing.assert_array_equal(answer.result()[0].music, request.audio / 2)


def die(clips, guide):
    os._exit(1)


def test_a_server_that_dies_is_reported():
    with gpu_server(partial(Separator, die)) as engine, pytest.raises(bgmsep.DeviceError, match="died"):
        list(engine([ChunkRequest(np.ones((1, 9), np.float32), RATE)]))
