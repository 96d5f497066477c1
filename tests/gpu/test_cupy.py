"""What can be checked against CuPy itself with no GPU: its functions' signatures, and the fused kernels' source."""

import importlib
import inspect
import os
import pkgutil
import re
import sys
from pathlib import Path

import array_api_strict as strict
import numpy as np
import pytest

import bgmsep
from bench.tracks import at_tempo
from bgmsep import separate_many
from bgmsep.backend import arrays
from bgmsep.backend.devices import naming_a_full_card
from bgmsep.models.prior import Prior
from bgmsep.models.unet import SIZES
from bgmsep.pipeline.gpu_batch import _gpu_thread
from tests.gpu.pretend import Pretend
from tests.helpers import BLIND_METHODS, RATE, can_do_without_the_network
from tests.methods.test_altered_tracks import in_a_room

cupy = pytest.importorskip("cupy", reason="needs the cuda12 or cuda13 extra, though no GPU")


@pytest.fixture(scope="module")
def calls(bank, song, event, tmp_path_factory):
    """What every method asks of a device: the namespace's functions, and the fused ones, with their arguments."""
    from bgmsep.methods import load_method, method_names

    for package in ("bgmsep.dsp", "bgmsep.tracks"):
        for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
            importlib.import_module(f"{package}.{module.name}")
    list(map(load_method, method_names()))
    library, kernels, wrapper = {}, {}, arrays.power.__code__

    def watch(frame, event, argument):
        if event != "call" or not frame.f_back.f_globals["__name__"].startswith("bgmsep"):
            return
        values = frame.f_locals
        if frame.f_code is wrapper and not arrays.is_on_host(values["arguments"][0]):
            kinds = tuple(
                type(v) if np.isscalar(v) else (str(v.dtype).split(".")[1], v.ndim) for v in values["arguments"]
            )
            kernels[values["function"], kinds] = None

    def spy(owner, prefix, name):
        original = getattr(owner, name)

        def call(*arguments, **options):
            if sys._getframe(1).f_globals["__name__"].startswith("bgmsep"):
                library[prefix + name, len(arguments), tuple(options)] = None
            return original(*arguments, **options)

        patch.setattr(owner, name, call)

    cut = np.concatenate([song[:, 500_000:650_000], song[:, 50_000:200_000]], axis=1) + event[:300_000]
    clips = [cut, cut[:, ::-1][:, :90_000], cut[0, :50_000], cut[0, :60_000]]
    sees_stereo, shape = tmp_path_factory.mktemp("weights") / "zeros.npz", SIZES["small"]
    Prior(shape, {name: np.zeros(size) for name, size in shape.weight_shapes().items()}).save(sees_stereo)
    altered = [in_a_room(song[0]), at_tempo(song[:1], 1.2)[0, :200_000]]
    with pytest.MonkeyPatch.context() as patch:
        for owner, prefix in ((strict, ""), (strict.fft, "fft."), (strict.linalg, "linalg.")):
            for name in [name for name in owner.__all__ if inspect.isfunction(getattr(owner, name))]:
                spy(owner, prefix, name)
        _gpu_thread(os.getpid()).submit(sys.setprofile, watch)
        sys.setprofile(watch)
        try:
            for prior in (True, False):
                for method in [name for name in BLIND_METHODS if prior or can_do_without_the_network(name)]:
                    separate_many(clips, RATE, method, bank=bank, prior=prior, device=Pretend())
            separate_many(clips, RATE, prior=sees_stereo, device=Pretend())
            separate_many(altered, RATE, reference=(song[0], RATE), device=Pretend())
            for divergence in ("kl", "euclidean", "itakura-saito"):
                bgmsep.nmf(Pretend().upload(np.abs(cut[:, :50])), 2, divergence=divergence, sparsity=0.1, tolerance=0.1)
        finally:
            sys.setprofile(None)
            _gpu_thread(os.getpid()).submit(sys.setprofile, None).result()
    return list(library), list(kernels)


def test_cupy_takes_every_call(calls):
    """The wrapper passes most options on unread, so CuPy's own function must know them too."""
    import array_api_compat.cupy as wrapper

    assert len(calls[0]) > 60
    for name, count, options in calls[0]:
        function, own = (_find(module, name) for module in (wrapper, cupy))
        assert function is not None, name
        if not isinstance(function, cupy.ufunc):
            bound = inspect.signature(function).bind(*range(count), **dict.fromkeys(options))
            if function is not own and (passed_on := bound.arguments.get("kwargs")):
                inspect.signature(own).bind_partial(**passed_on)


def test_cupy_has_what_the_device_calls():
    from cupy.fft._cache import PlanCache

    for name in ("fft.config.get_plan_cache", "cuda.runtime.driverGetVersion", "cuda.runtime.runtimeGetVersion"):
        assert callable(_find(cupy, name)), name
    pools = cupy.get_default_memory_pool(), cupy.get_default_pinned_memory_pool()
    assert all(map(callable, [PlanCache.set_size, PlanCache.clear, *(pool.free_all_blocks for pool in pools)]))
    with pytest.raises(bgmsep.DeviceError, match="out of memory"), naming_a_full_card():
        raise cupy.cuda.memory.OutOfMemoryError(1, 1)


def _find(module, name):
    for part in name.split("."):
        module = getattr(module, part, None)
    return module


def test_every_fused_function_traces_in_single_precision_and_compiles(calls):
    declared = {
        name
        for path in Path(bgmsep.__file__).parent.rglob("*.py")
        for name in re.findall(r"@fused\ndef (\w+)", path.read_text("utf-8"))
    }
    assert {function.__name__ for function, _ in calls[1]} == declared
    sources = []
    for number, (function, kinds) in enumerate(calls[1]):
        kernel = trace(function, kinds)
        assert {param.dtype.name for param in kernel.out_params} <= {"float32", "complex64"}, function
        parameters = ", ".join(f"{param.ctype} &{param.name}" for param in (*kernel.in_params, *kernel.out_params))
        sources.append(
            f"namespace k{number} {{ {kernel.preamble} __global__ void run({parameters}) {{ {kernel.operation} }} }}"
        )
    assert compile_for_hopper("#include <cupy/complex.cuh>\n#include <cupy/carray.cuh>\n" + "\n".join(sources))


def trace(function, kinds):
    """As `cupy.fuse` does on a first call, with arrays that point at nothing."""
    from cupy._core import fusion

    nowhere = cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(256, 16, None, device_id=0), 0)
    arguments = [kind(1) if callable(kind) else cupy.ndarray((1,) * kind[1], kind[0], nowhere) for kind in kinds]
    state = fusion._thread_local
    state.history, state.is_old_fusing = fusion._FusionHistory(), True
    try:
        return state.history.get_fusion(function, tuple(arguments), function.__name__)[0]
    finally:
        state.history, state.is_old_fusing = None, False


def compile_for_hopper(source):
    from cupy_backends.cuda.libs import nvrtc

    headers = Path(cupy.__file__).parent / "_core/include"
    folders = [
        headers,
        *headers.glob("cupy/_cccl/*"),
        *(p for path in sys.path for p in Path(path).glob("nvidia/*/include")),
    ]
    program = nvrtc.createProgram(source, "fused.cu", [], [])
    try:
        nvrtc.compileProgram(
            program, ["--std=c++17", "-arch=sm_90", "-default-device", "-w", *(f"-I{folder}" for folder in folders)]
        )
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program))
    return nvrtc.getCUBIN(program)
