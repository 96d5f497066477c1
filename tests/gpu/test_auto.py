"""`device="auto"`: a GPU only for a large job, only after its check, and never at the cost of the result."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

import bgmsep
from bgmsep import DeviceError, Separator, separate, separate_many
from bgmsep.backend.arrays import is_on_host
from bgmsep.backend.transfers import to_numpy
from bgmsep.cli.tools import info
from bgmsep.methods import Estimate
from bgmsep.pipeline import device_choice, gpu_check
from bgmsep.pipeline.device_choice import LARGE_S, Auto, repays_a_gpu
from bgmsep.pipeline.packing import ChunkRequest
from tests.gpu.pretend import CARD, Pretend

RATE = 4000
pytestmark = pytest.mark.usefixtures("soon_large")


class Halving:
    """A method that notes where each batch was, and fails on the device after `good` of them."""

    def __init__(self, good=1000, error=MemoryError):
        self.places, self.threads, self.good, self.error = [], set(), good, error

    def __call__(self, clips, guide):
        place = "cpu" if is_on_host(clips.audio) else "gpu"
        if place == "gpu" and self.places.count("gpu") >= self.good:
            raise self.error
        self.places.append(place)
        self.threads.add(threading.current_thread())
        return Estimate(clips.audio / 2, [bgmsep.Findings()] * len(clips))


def noise(seconds):
    return np.random.default_rng(0).uniform(-0.5, 0.5, seconds * RATE).astype(np.float32)


def separator(method, gpu):
    return Separator(method, device=Auto(gpu), threads=1)


def test_the_size_that_repays_grows_with_the_cores_and_is_read_no_further(monkeypatch):
    monkeypatch.setattr(device_choice, "LARGE_S", LARGE_S)
    durations_s = iter([LARGE_S / 2] * 10)
    assert repays_a_gpu(durations_s, cores=2)
    assert len(list(durations_s)) == 6
    assert not repays_a_gpu([LARGE_S] * 15, cores=16)


def test_small_jobs_previews_and_streams_leave_the_gpu_untouched(gpu, tmp_path):
    soundfile.write(tmp_path / "long.wav", noise(40), RATE)
    method = Halving()
    cleaner = separator(method, gpu)
    separate_many([noise(9), noise(9)], RATE, cleaner)
    bgmsep.clean_file(tmp_path / "long.wav", method=cleaner, start_s=5, end_s=8)
    bgmsep.Stream(RATE, latency_s=10, method=cleaner).process(noise(40))
    bgmsep.detect(noise(1), RATE, device=Auto(gpu))
    assert set(method.places) == {"cpu"}
    assert not gpu.opened_by()


def test_large_arrays_and_files_go_to_one_lasting_gpu_thread(gpu, tmp_path):
    method = Halving()
    cleaner = separator(method, gpu)
    for name in ("a.wav", "b.wav"):
        soundfile.write(tmp_path / name, noise(21), RATE)
        bgmsep.clean_file(tmp_path / name, method=cleaner)
    with ThreadPoolExecutor(1) as another:
        another.submit(separate_many, [noise(7)] * 3, RATE, cleaner).result()
    assert (method.places, len(method.threads)) == (["gpu"] * 3, 1)
    separate(noise(1), RATE, cleaner)
    assert method.places[3:] == ["cpu"]


def test_detect_takes_the_gpu_for_a_long_recording(gpu, tmp_path, monkeypatch):
    monkeypatch.setattr(device_choice, "LARGE_S", 0.1)
    soundfile.write(tmp_path / "in.wav", noise(1), RATE)
    for count, given in enumerate([(noise(1), RATE), (tmp_path / "in.wav",)], 1):
        bgmsep.detect(*given, device=Auto(gpu))
        assert gpu.uploads == count


def test_audio_on_the_gpu_is_worked_on_there_however_short(gpu):
    method, audio = Halving(), gpu.upload(noise(1))
    stream = bgmsep.Stream(RATE, latency_s=0.9, method=separator(method, gpu))
    assert separate(audio, RATE, separator(method, gpu)).music.device == stream.process(audio).device == CARD
    assert (method.places, method.threads) == (["gpu"] * 2, {threading.current_thread()})


@pytest.mark.parametrize("is_on_gpu", [False, True])
@pytest.mark.parametrize("error", [MemoryError, RuntimeError("CUFFT_ALLOC_FAILED"), RuntimeError("NVRTC_ERROR")])
def test_the_cpu_carries_on_where_the_gpu_fails(error, is_on_gpu, gpu, caplog):
    method, audio = Halving(2, error), noise(40)
    gpu.room = 1 << 30
    cleaner = separator(method, gpu)
    clips = [audio[: 9 * RATE], np.stack([audio[:RATE]] * 2), audio[:RATE].astype(float), audio.astype(float)]
    clips += [np.stack([audio[:RATE]] * 2).astype(float)]
    results = separate_many([gpu.upload(clip) if is_on_gpu else clip for clip in clips], RATE, cleaner)
    for clip, result in zip(clips, results, strict=True):
        assert result.music.device == (CARD if is_on_gpu else "cpu")
        np.testing.assert_allclose(to_numpy(result.music), clip / 2, atol=1e-7)
    assert method.places == ["gpu"] * 2 + ["cpu"] * 6
    assert caplog.text.count("working on the CPU") == 1


def test_a_failing_source_is_not_taken_for_a_failing_gpu(gpu):
    def requests():
        yield ChunkRequest(noise(1)[None], RATE)
        raise OSError("the disk is gone")

    with pytest.raises(OSError, match="gone"):
        list(separator(Halving(), gpu).sized_for(99).engine(requests()))


def test_a_nearly_full_card_is_passed_over(gpu, caplog):
    gpu.room, method = 1 << 20, Halving()
    separate(noise(21), RATE, separator(method, gpu))
    assert set(method.places) == {"cpu"}
    assert "nearly full" in caplog.text


@pytest.mark.parametrize("error", [MemoryError, RuntimeError("CUBLAS_STATUS_ALLOC_FAILED")])
def test_a_full_card_that_was_asked_for_is_an_error(error):
    with pytest.raises(DeviceError, match=r"out of memory.*device cpu"):
        separate(noise(21), RATE, Halving(0, error), device=Pretend())


def test_the_check_passes_once_and_is_remembered(gpu):
    gpu.record().unlink()
    Auto(gpu).start()
    uploads = gpu.uploads
    gpu_check.disagreement.cache_clear()  # as in a new process
    Auto(gpu).start()
    assert gpu.uploads == uploads > 0


@pytest.mark.parametrize("gain", [1.01, np.nan])
def test_a_gpu_that_gives_another_result_is_not_used_and_info_says_why(gain, gpu, monkeypatch):
    gpu.record().unlink()
    gpu.gain, method = gain, Halving()
    cases = gpu_check._cases
    monkeypatch.setattr(gpu_check, "_cases", lambda clips, seconds: {"stft": cases(1, 1)["stft"]})
    with np.errstate(invalid="ignore"):
        separate(noise(21), RATE, separator(method, gpu))
    assert set(method.places) == {"cpu"}
    assert gpu.record().read_text() == "stft"
    monkeypatch.setattr(device_choice, "Auto", lambda: Auto(gpu))
    assert "device: cpu (the GPU's result differs from the CPU's in stft" in CliRunner().invoke(info).output


def test_the_long_check_replaces_the_verdict(gpu, monkeypatch):
    gpu.record().write_text("stft")
    monkeypatch.setattr(gpu_check, "_CLIP_S", 1)
    assert {row.agrees for row in gpu_check.compare_devices(gpu, 1)} == {True}
    assert gpu_check.disagreement(gpu, gpu.record()) is None


def test_a_check_that_cannot_run_is_not_remembered(gpu, monkeypatch):
    gpu.record().unlink()
    monkeypatch.setattr(gpu, "upload", lambda array: 1 / 0)
    with pytest.raises(DeviceError, match=r"failed its check .division by zero"):
        Auto(gpu).start()
    assert not gpu.record().exists()


def test_info_says_when_a_good_gpu_is_used(gpu, monkeypatch):
    monkeypatch.setattr(device_choice, "Auto", lambda: Auto(gpu))
    output = CliRunner().invoke(info).output
    assert "device: cuda" in output
    assert "cpu for a job of under" in output
