"""Where the work runs, and conversion between NumPy, CuPy and torch arrays."""

import hashlib
import importlib.util
import logging
import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import array_api_compat
import numpy as np

from bgmsep import ALGORITHM_REVISION, __version__
from bgmsep.backend.arrays import Array, Namespace
from bgmsep.backend.transfers import like, to_numpy
from bgmsep.errors import DeviceError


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

    @contextmanager
    def near(self, array: Array) -> Iterator[None]:
        """Work on the card that holds `array`, where there are several."""
        with ExitStack() as stack:
            if array_api_compat.is_cupy_array(array):
                stack.enter_context(naming_a_full_card())
                stack.enter_context(array.device)
            yield

    def problem(self) -> str | None:
        """Why it cannot be used, or None if it can."""
        return None

    def record(self) -> Path:
        """A file that belongs to this card and these versions."""
        raise NotImplementedError

    def start(self) -> None:
        """Before work. A GPU that was asked for never silently becomes the CPU."""
        if problem := self.problem():
            raise DeviceError(f"{problem}, or use the device cpu")

    def for_another_thread(self) -> AbstractContextManager:
        """A context in which another thread works on the card that this one would."""
        return nullcontext()

    def release(self) -> None:
        """Give back the memory that is kept for reuse."""


@dataclass(frozen=True)
class Cuda(Device):
    """The current card. Nothing is imported or opened until it is used."""

    _SHARE = 0.6  # of the free memory; the rest is for cuFFT's plans and for fragmentation
    _MOST_BYTES = 12 << 30  # a larger batch would only delay the host's share of the work
    _PLANS = 64  # CuPy keeps 16

    @property
    def _cupy(self) -> Namespace:
        return importlib.import_module("cupy")

    def __str__(self) -> str:
        card = self._cupy.cuda.Device()
        return f"{_card_name(card.id)}, {card.mem_info[0] / 2**30:.1f} GiB free, through CuPy {self._cupy.__version__}"

    def batch_bytes(self) -> int:
        pool = self._cupy.get_default_memory_pool()
        with naming_a_full_card():
            free = self._cupy.cuda.Device().mem_info[0] + pool.free_bytes()
        if limit := pool.get_limit():
            free = min(free, limit - pool.used_bytes())
        return min(int(self._SHARE * free), self._MOST_BYTES)

    def staging(self, size: int, dtype: np.dtype) -> np.ndarray:
        return importlib.import_module("cupyx").empty_pinned(size, dtype)

    def upload(self, array: np.ndarray) -> Array:
        return self._cupy.asarray(array)

    def admit(self, audio: Array) -> Array:
        if not is_on_gpu(audio):
            return super().admit(audio)
        self.start()
        if array_api_compat.is_cupy_array(audio):
            return audio
        with self._cupy.cuda.Device(audio.device.index):
            return self._cupy.from_dlpack(_plain(audio))

    def problem(self) -> str | None:
        return gpu_problem()

    def record(self) -> Path:
        """It lies among CuPy's compiled kernels, and goes when they do."""
        cuda = self._cupy.cuda
        versions = self._cupy.__version__, cuda.runtime.driverGetVersion(), cuda.runtime.runtimeGetVersion()
        key = _card_name(cuda.Device().id), *versions, os.getenv("CUPY_TF32"), __version__, ALGORITHM_REVISION
        folder = os.getenv("CUPY_CACHE_DIR") or os.path.expanduser("~/.cupy/kernel_cache")
        return Path(folder, f"bgmsep-{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}.txt")

    def start(self) -> None:
        super().start()
        _announce_first_use(self.record())

    def for_another_thread(self) -> AbstractContextManager:
        return self._working_on(self._cupy.cuda.Device().id)

    @contextmanager
    def _working_on(self, card: int) -> Iterator[None]:
        with self._cupy.cuda.Device(card):
            self._cupy.fft.config.get_plan_cache().set_size(self._PLANS)
            yield

    def release(self) -> None:
        self._cupy.fft.config.get_plan_cache().clear()  # this thread's, whose plans hold memory of the pool
        self._cupy.get_default_memory_pool().free_all_blocks()
        self._cupy.get_default_pinned_memory_pool().free_all_blocks()


CPU: Device = Device()


def is_on_gpu(audio: Array) -> bool:
    return array_api_compat.is_cupy_array(audio) or (array_api_compat.is_torch_array(audio) and audio.is_cuda)


def cupy_problem() -> str | None:
    """As much of `gpu_problem` as can be told without starting anything."""
    is_missing = importlib.util.find_spec("cupy") is None
    return "CuPy is not installed; install bgmsep's cuda12 or cuda13 extra" if is_missing else None


@cache
def gpu_problem() -> str | None:
    """Why CuPy cannot be used, or None if it can. A full card may pass, so that raises `DeviceError` instead."""
    if problem := cupy_problem():
        return problem
    try:
        with naming_a_full_card():
            import cupy

            # One call each to the driver, NVRTC, cuFFT and cuBLAS.
            square = cupy.abs(cupy.fft.fft(cupy.ones((2, 2), cupy.complex64)))
            (square @ square).get()
    except DeviceError:
        raise
    except Exception as error:  # each missing part fails in its own way
        return f"CuPy cannot reach a GPU ({first_line(error)}); check the NVIDIA driver with nvidia-smi"
    return None


def first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0]


@contextmanager
def naming_a_full_card() -> Iterator[None]:
    """CuPy's pool, the driver, cuFFT and cuBLAS each have their own error for it."""
    try:
        yield
    except Exception as error:
        if isinstance(error, MemoryError) or re.search("MemoryAllocation|OUT_OF_MEMORY|ALLOC_FAILED", str(error)):
            raise DeviceError("the GPU is out of memory; free some (see nvidia-smi), or use the device cpu") from error
        raise


@cache
def _card_name(card: int) -> str:
    return importlib.import_module("cupy").cuda.runtime.getDeviceProperties(card)["name"].decode()


@cache
def _announce_first_use(record: Path) -> None:
    if not os.path.exists(record):
        logging.getLogger("bgmsep").warning("note: compiling kernels for this GPU; later runs reuse them")
        with suppress(OSError):
            record.touch()


def as_kind_of(original: Array, array: Array) -> Array:
    """`array` as the kind of array that the user gave, and on its device."""
    if array_api_compat.is_torch_array(original):
        tensor = importlib.import_module("torch").from_dlpack(array)
        return tensor.to(original.device, original.dtype if original.is_floating_point() else None)
    return like(array, original) if array_api_compat.is_cupy_array(original) else array


def _plain(tensor: Array) -> Array:
    return tensor.detach().float() if tensor.is_floating_point() and tensor.itemsize < 4 else tensor.detach()
