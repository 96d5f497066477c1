import numpy as np
import pytest
import soundfile

from bgmsep import Bank
from bgmsep.backend.devices import Cuda, gpu_problem
from bgmsep.pipeline import device_choice
from bgmsep.synthetic import scene
from tests.gpu.pretend import Pretend, Watched
from tests.helpers import RATE


@pytest.fixture(params=["pretend", "cuda"])
def device(request):
    if request.param == "cuda" and (problem := gpu_problem()):
        pytest.skip(f"needs a GPU: {problem}")
    return Pretend() if request.param == "pretend" else Cuda()


@pytest.fixture
def gpu(tmp_path_factory):
    device_choice.report_fallback.cache_clear()
    return Watched(tmp_path_factory.mktemp("gpu"))


@pytest.fixture
def soon_large(monkeypatch):
    monkeypatch.setattr(device_choice, "LARGE_S", 20)


@pytest.fixture(scope="session")
def song():
    return np.stack([scene.music(20, seed=5), 0.5 * scene.music(20, seed=5) + scene.music(20, seed=8)])


@pytest.fixture(scope="session")
def bank(song, tmp_path_factory):
    """The starter templates, and one stereo track."""
    path, bank = tmp_path_factory.mktemp("tracks") / "song.flac", Bank.starter()
    soundfile.write(path, song.T, RATE)
    bank.add(music=path)
    return bank
