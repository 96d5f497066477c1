"""What `Cuda` asks of CuPy, with a mock in its place."""

import sys
from importlib.machinery import ModuleSpec
from unittest.mock import MagicMock

import numpy as np
import pytest

import bgmsep
from bgmsep.backend import devices
from bgmsep.backend.devices import Cuda
from bgmsep.pipeline import gpu_batch
from tests.gpu.pretend import Pretend


@pytest.fixture
def cupy(monkeypatch, tmp_path):
    mock = MagicMock(__version__="14.0.0", __spec__=ModuleSpec("cupy", None), ndarray=type("ndarray", (), {}))
    mock.cuda.Device.return_value.id = 1
    mock.cuda.runtime.getDeviceProperties.return_value = {"name": b"a card"}
    monkeypatch.setitem(sys.modules, "cupy", mock)
    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path))
    caches = devices.gpu_problem, devices._card_name
    for cache in caches:
        cache.cache_clear()
    yield mock
    for cache in caches:
        cache.cache_clear()


def test_nothing_is_opened_for_a_short_clip_or_for_a_folders_settings(cupy):
    bgmsep.separate(np.ones(800), 8000)
    bgmsep.Separator(device="cuda").identity()
    assert not cupy.mock_calls


def test_without_a_driver_auto_works_and_cuda_says_why(cupy):
    cupy.ones.side_effect = RuntimeError("cudaErrorInsufficientDriver")
    blocks = bgmsep.Separator().sized_for(1e6).stream([np.zeros((1, 800))], bgmsep.Recording(8000))
    assert [foreground.shape for foreground, _ in blocks] == [(1, 800)]
    with pytest.raises(bgmsep.DeviceError, match=r"InsufficientDriver.*nvidia-smi"):
        bgmsep.separate(np.ones(800), 8000, device="cuda")


def test_a_card_too_full_to_start_is_tried_again_later(cupy):
    cupy.ones.side_effect = RuntimeError("cudaErrorMemoryAllocation: out of memory")
    with pytest.raises(bgmsep.DeviceError, match="out of memory"):
        Cuda().start()
    cupy.ones.side_effect = None
    assert Cuda().problem() is None


def test_compiling_is_announced_once_for_each_card_and_version(cupy, caplog, monkeypatch):
    changes = [
        lambda: None,
        lambda: setattr(cupy, "__version__", "14.1.0"),
        lambda: setattr(cupy.cuda.runtime.driverGetVersion, "return_value", 13010),
        lambda: monkeypatch.setattr(devices, "_card_name", lambda card: "another card"),
        lambda: monkeypatch.setattr(devices, "ALGORITHM_REVISION", -1),
    ]
    for count, change in enumerate(changes, 1):
        change()
        for _ in range(2):
            devices._announce_first_use.cache_clear()  # as in a new process
            Cuda().start()
        assert caplog.text.count("compiling") == count


def test_the_gpu_thread_works_on_the_callers_card_and_gives_its_memory_back(cupy):
    gpu_batch._on_gpu_thread(Cuda(), lambda: None).result()
    cupy.cuda.Device.assert_called_with(1)
    gpu_batch.release(Cuda())
    cupy.fft.config.get_plan_cache().clear.assert_called_once()
    cupy.get_default_memory_pool().free_all_blocks.assert_called_once()


def test_detect_and_streams_work_on_the_card_that_holds_the_audio(monkeypatch):
    """Integers are converted first, which is work too."""
    device, depth = Pretend(), []
    audio = device.upload(np.ones(4000, np.int16))
    near, convert = MagicMock(), sys.modules["array_api_strict"].astype
    monkeypatch.setattr(device, "near", lambda array: near)
    monkeypatch.setattr(
        "array_api_strict.astype",
        lambda *given, **options: (
            depth.append(near.__enter__.call_count - near.__exit__.call_count) or convert(*given, **options)
        ),
    )
    near.__exit__.return_value = False
    bgmsep.detect(audio, 8000, device=device)
    bgmsep.Stream(8000, latency_s=0.4, method="neural", device=device).process(audio)
    assert set(depth) == {1}
