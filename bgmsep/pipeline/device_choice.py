"""Choose the device. "auto" takes a GPU only for a job that repays it, and only once it has given the CPU's result."""

import itertools
import logging
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache

from bgmsep.backend.arrays import Array, is_on_host
from bgmsep.backend.devices import CPU, Cuda, Device, cupy_problem, first_line, is_on_gpu
from bgmsep.backend.transfers import like, to_numpy
from bgmsep.errors import DeviceError, InputError
from bgmsep.methods import Guide, Method
from bgmsep.pipeline.engine import AnyEngine, Engine, Result
from bgmsep.pipeline.gpu_batch import BatchEngine
from bgmsep.pipeline.packing import ChunkRequest

LARGE_S = 15 * 60  # of audio, for each core that would otherwise work on it
_LEAST_BATCH_BYTES = 512 << 20


def repays_a_gpu(durations_s: Iterable[float], cores: int) -> bool:
    """Reads no more of the durations than it must."""
    return any(total_s >= LARGE_S * cores for total_s in itertools.accumulate(durations_s))


@dataclass(frozen=True)
class Auto(Device):
    """The CPU, with a GPU in reserve that is left untouched until it is wanted."""

    gpu: Device = field(default_factory=Cuda)
    is_large: bool = False  # the job

    def admit(self, audio: Array) -> Array:
        try:
            can_stay = is_on_gpu(audio) and not self._fault()
        except DeviceError:  # the card is full, which may pass
            can_stay = True
        return (self.gpu if can_stay else CPU).admit(audio)

    def start(self) -> None:
        if fault := self._fault():
            raise DeviceError(fault)
        if self.gpu.batch_bytes() < _LEAST_BATCH_BYTES:
            raise DeviceError("the GPU is nearly full; see what holds it with nvidia-smi")

    def _fault(self) -> str | None:
        from bgmsep.pipeline.gpu_check import disagreement  # which separates, so it needs this module

        return self.gpu.problem() or disagreement(self.gpu, self.gpu.record())


def choose_device(requested: str | Device, *, is_remote: bool = False) -> Device:
    """This touches no GPU, as another process may be the one to use it. A remote one may have its own CuPy."""
    if isinstance(requested, Device):
        return requested
    if requested not in ("auto", "cpu", "cuda"):
        raise InputError(f"no device is called {requested!r}; use auto, cpu or cuda")
    problem = None if requested == "cpu" or is_remote else cupy_problem()
    if requested == "cpu" or (requested == "auto" and problem):
        return CPU
    if problem:
        raise DeviceError(f"{problem}, or use the device cpu")
    return Auto() if requested == "auto" else Cuda()


def engine_for(method: Method, guide: Guide, device: Device, threads: int | None) -> AnyEngine:
    cpu = Engine(method, guide, CPU, threads)
    if isinstance(device, Auto):
        return AutoEngine(device, BatchEngine(method, guide, device.gpu), cpu)
    return cpu if device is CPU else BatchEngine(method, guide, device)


def sized_for(engine: AnyEngine, duration_s: float) -> AnyEngine:
    """The engine for a job of this much audio."""
    if isinstance(engine, AutoEngine) and repays_a_gpu([duration_s], engine.cpu.most_threads):
        return replace(engine, device=replace(engine.device, is_large=True))
    return engine


@dataclass(frozen=True)
class AutoEngine:
    device: Auto
    gpu: AnyEngine
    cpu: Engine

    def __call__(self, requests: Iterable[ChunkRequest]) -> Iterator[Result]:
        for is_here, run in itertools.groupby(requests, lambda request: is_on_host(request.audio)):
            if is_here and not self.device.is_large:
                yield from self.cpu(run)
            else:
                yield from falling_back(self._on_gpu, self.cpu if is_here else self._through_host, run)

    def _on_gpu(self, requests: Iterable[ChunkRequest]) -> Iterator[Result]:
        self.device.start()
        return self.gpu(requests)

    def _through_host(self, requests: Iterable[ChunkRequest]) -> Iterator[Result]:
        for request in requests:
            (result,) = self.cpu([request._replace(audio=to_numpy(request.audio))])
            yield result._replace(music=like(result.music, request.audio))


def falling_back(gpu: AnyEngine, cpu: AnyEngine, requests: Iterable[ChunkRequest]) -> Iterator[Result]:
    """The GPU's results; if it fails, the CPU carries on from the first chunk that has none."""
    remaining, unanswered, is_reading = iter(requests), deque[ChunkRequest](), False

    def noted() -> Iterator[ChunkRequest]:
        nonlocal is_reading
        is_reading = True
        for request in remaining:
            unanswered.append(request)
            is_reading = False
            yield request
            is_reading = True
        is_reading = False

    try:
        for result in gpu(noted()):
            unanswered.popleft()
            yield result
        return
    except Exception as error:
        if is_reading or isinstance(error, InputError):  # the audio or its source is at fault
            raise
        report_fallback(str(error) if isinstance(error, DeviceError) else f"the GPU failed ({first_line(error)})")
    yield from cpu(itertools.chain(unanswered, remaining))


@cache
def report_fallback(reason: str) -> None:
    """Once for each reason."""
    logging.getLogger("bgmsep").warning("note: working on the CPU, as %s", reason)
