"""Where the work runs, and moving audio there and back."""

import importlib.util
from functools import cache
from typing import Literal, TypeAlias

import array_api_compat
import numpy as np

from bgmsep.dsp.arrays import Array, to_numpy
from bgmsep.errors import DeviceError, InputError

Device: TypeAlias = Literal["cpu", "cuda"]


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


def choose_device(requested: str) -> Device:
    """Resolve "auto". A GPU that was asked for never silently becomes the CPU."""
    if requested not in ("auto", "cpu", "cuda"):
        raise InputError(f"no device is called {requested!r}; use auto, cpu or cuda")
    if requested == "cpu" or (requested == "auto" and gpu_problem()):
        return "cpu"
    if problem := gpu_problem():
        raise DeviceError(f"{problem}, or use the device cpu")
    return "cuda"


def unwrap(audio: Array) -> Array:
    """The user's audio as a NumPy or CuPy array. A tensor shares its memory."""
    if array_api_compat.is_torch_array(audio):
        tensor = audio.detach()
        tensor = tensor.float() if tensor.is_floating_point() and tensor.itemsize < 4 else tensor
        return importlib.import_module("cupy").from_dlpack(tensor) if tensor.is_cuda else tensor.cpu().numpy()
    return audio if array_api_compat.is_array_api_obj(audio) else np.asarray(audio)


def rewrap(array: Array, original: Array) -> Array:
    """`array` as the kind of array that the user gave."""
    if array_api_compat.is_torch_array(original):
        tensor = importlib.import_module("torch").from_dlpack(array)
        return tensor.to(original.device, original.dtype if original.is_floating_point() else None)
    return array


def move_to(array: Array, device: Device) -> Array:
    if device == "cuda":
        return importlib.import_module("cupy").asarray(array)
    return to_numpy(array) if array_api_compat.is_cupy_array(array) else array


def device_of(array: Array) -> Device:
    return "cuda" if array_api_compat.is_cupy_array(array) else "cpu"
