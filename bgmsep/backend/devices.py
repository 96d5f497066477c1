"""Where the work runs, and conversion between NumPy, CuPy and torch arrays."""

import importlib.util
from contextlib import AbstractContextManager, nullcontext
from functools import cache

import array_api_compat
import numpy as np

from bgmsep.backend.arrays import Array
from bgmsep.backend.transfers import like, to_numpy
from bgmsep.errors import DeviceError, InputError


class Device:
    """The CPU, which takes one chunk at a time, as that stays in its cache."""

    def batch_bytes(self) -> int:
        """The memory that a batch may take."""
        return 0

    def staging(self, size: int, dtype: np.dtype) -> np.ndarray:
        """Host memory to fill and `upload`."""
        return np.empty(size, dtype)

    def upload(self, array: np.ndarray) -> Array:
        return array

    def admit(self, audio: Array) -> Array:
        """The user's audio as an array that this device can read, sharing its memory if it can."""
        if array_api_compat.is_torch_array(audio):
            return _plain(audio).cpu().numpy()
        if array_api_compat.is_cupy_array(audio):
            return to_numpy(audio)
        return audio if array_api_compat.is_array_api_obj(audio) else np.asarray(audio)

    def near(self, array: Array) -> AbstractContextManager:
        """Work on the card that holds `array`, where there are several."""
        return nullcontext()


class Cuda(Device):
    _SHARE = 0.6  # of the free memory; the rest is for cuFFT's plans and for fragmentation
    _MOST_BYTES = 12 << 30  # a larger batch would only delay the host's share of the work

    def __init__(self) -> None:
        self._cupy, self._cupyx = map(importlib.import_module, ("cupy", "cupyx"))

    def __str__(self) -> str:
        card = self._cupy.cuda.Device()
        name = self._cupy.cuda.runtime.getDeviceProperties(card.id)["name"].decode()
        return f"cuda ({name}, {card.mem_info[0] / 2**30:.1f} GiB free, through CuPy {self._cupy.__version__})"

    def batch_bytes(self) -> int:
        pool = self._cupy.get_default_memory_pool()
        free = self._cupy.cuda.Device().mem_info[0] + pool.free_bytes()
        if limit := pool.get_limit():
            free = min(free, limit - pool.used_bytes())
        return min(int(self._SHARE * free), self._MOST_BYTES)

    def staging(self, size: int, dtype: np.dtype) -> np.ndarray:
        return self._cupyx.empty_pinned(size, dtype)

    def upload(self, array: np.ndarray) -> Array:
        return self._cupy.asarray(array)

    def admit(self, audio: Array) -> Array:
        if array_api_compat.is_torch_array(audio) and audio.is_cuda:
            with self._cupy.cuda.Device(audio.device.index):
                return self._cupy.from_dlpack(_plain(audio))
        return audio if array_api_compat.is_cupy_array(audio) else super().admit(audio)

    def near(self, array: Array) -> AbstractContextManager:
        return array.device if array_api_compat.is_cupy_array(array) else nullcontext()


CPU = Device()


@cache
def gpu_problem() -> str | None:
    """Why CuPy cannot be used, or None if it can."""
    if importlib.util.find_spec("cupy") is None:
        return "CuPy is not installed; install bgmsep's cuda12 or cuda13 extra"
    try:
        import cupy

        # One call each to the driver, NVRTC, cuFFT and cuBLAS.
        square = cupy.abs(cupy.fft.fft(cupy.ones((2, 2), cupy.complex64)))
        (square @ square).get()
    except Exception as error:  # each missing part fails in its own way
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        return f"CuPy cannot reach a GPU ({cause}); check the NVIDIA driver with nvidia-smi"
    return None


def choose_device(requested: str | Device) -> Device:
    """Resolve "auto". A GPU that was asked for never silently becomes the CPU."""
    if isinstance(requested, Device):
        return requested
    if requested not in ("auto", "cpu", "cuda"):
        raise InputError(f"no device is called {requested!r}; use auto, cpu or cuda")
    if requested == "cpu" or (requested == "auto" and gpu_problem()):
        return CPU
    if problem := gpu_problem():
        raise DeviceError(f"{problem}, or use the device cpu")
    return Cuda()


def as_kind_of(original: Array, array: Array) -> Array:
    """`array` as the kind of array that the user gave, and on its device."""
    if array_api_compat.is_torch_array(original):
        tensor = importlib.import_module("torch").from_dlpack(array)
        return tensor.to(original.device, original.dtype if original.is_floating_point() else None)
    return like(array, original) if array_api_compat.is_cupy_array(original) else array


def _plain(tensor: Array) -> Array:
    return tensor.detach().float() if tensor.is_floating_point() and tensor.itemsize < 4 else tensor.detach()
