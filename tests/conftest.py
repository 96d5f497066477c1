import os
import shutil

import array_api_strict
import numpy as np
import pytest
import soundfile
from hypothesis import settings
from threadpoolctl import threadpool_limits

from bgmsep.backend.devices import gpu_problem
from bgmsep.synthetic import scene
from tests.pages import tabs_of

settings.register_profile("seeded", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    if config.getoption("numprocesses"):  # the workers fill the cores, and more threads would only wait for each other
        os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(params=["numpy", "strict", "cupy"])
def on_backend(request):
    """Moves a NumPy array to each backend. The strict one refuses NumPy-only calls and arrays left on the host."""
    if request.param == "strict":
        return lambda array: array_api_strict.asarray(array, device=array_api_strict.Device("device1"))
    if request.param == "cupy":
        if problem := gpu_problem():
            pytest.skip(f"needs a GPU: {problem}")
        return pytest.importorskip("cupy").asarray
    return np.asarray


@pytest.fixture
def one_blas_thread():
    """As the command has. With more, sums are rounded in another order."""
    with threadpool_limits(1, "blas"):
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def event():
    return _frozen(scene.event())


@pytest.fixture(scope="session")
def music():
    return _frozen(scene.music())


@pytest.fixture(scope="session")
def mixture(event, music):
    return _frozen(event + music)


@pytest.fixture
def wav(tmp_path, mixture):
    """Five seconds of the mixture as in.wav."""
    soundfile.write(tmp_path / "in.wav", mixture[: 5 * scene.RATE], scene.RATE)
    return tmp_path / "in.wav"


@pytest.fixture(scope="module")  # no wider, as its event loop would stand in the way of other tests' loops
def playwright():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as driver:
        yield driver


@pytest.fixture(scope="module")
def chromium(playwright):
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    return playwright.chromium.launch(executable_path=program)


@pytest.fixture
def tabs(chromium):
    with tabs_of(chromium) as open_tab:
        yield open_tab


def _frozen(array):
    array.flags.writeable = False  # so that any test also proves that inputs are left alone
    return array


@pytest.fixture
def usual_umask():
    """New files are readable by all, unless the product sees to it."""
    before = os.umask(0o022)
    yield
    os.umask(before)
