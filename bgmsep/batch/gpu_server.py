"""One process holds the GPU and batches the chunks of many workers, which decode and encode meanwhile."""

import itertools
import multiprocessing
import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.managers import BaseManager
from typing import Any

from bgmsep.errors import DeviceError
from bgmsep.pipeline.device_choice import AutoEngine
from bgmsep.pipeline.engine import Result
from bgmsep.pipeline.packing import ChunkRequest
from bgmsep.pipeline.separator import Separator
from bgmsep.support.processes import follow_parent

_CHUNKS_A_REQUEST = 8  # of a long file


class _Server:
    """Whatever has arrived while the last batch ran is the next batch."""

    def __init__(self, make: Callable[[], Separator]) -> None:
        separator = make()
        self._device, self._engine = separator.device, separator.engine
        if isinstance(self._engine, AutoEngine):  # the workers fall back by themselves, each on a core of its own
            self._engine = self._engine.gpu
        self._waiting: queue.SimpleQueue[tuple[ChunkRequest, Future]] = queue.SimpleQueue()
        threading.Thread(target=self._serve, daemon=True).start()

    def start(self) -> None:
        self._device.start()

    def separate(self, requests: list[ChunkRequest]) -> list[Result]:
        """Each worker calls this on a thread of its own."""
        pairs: list[tuple[ChunkRequest, Future]] = [(request, Future()) for request in requests]
        for pair in pairs:
            self._waiting.put(pair)
        return [future.result() for _, future in pairs]

    def _serve(self) -> None:
        while True:
            pairs = [self._waiting.get(), *(self._waiting.get() for _ in range(self._waiting.qsize()))]
            pairs.sort(key=lambda pair: pair[0].kind)
            try:
                for (_, future), result in zip(pairs, self._engine(request for request, _ in pairs), strict=True):
                    future.set_result(result)
            except Exception as error:
                for _, future in pairs:
                    if not future.done():
                        future.set_exception(error)


class _Manager(BaseManager):
    """Reached through a local socket or pipe, and only by processes that hold this one's key."""


_Manager.register("Server", _Server)


@dataclass(frozen=True)
class GpuClient:
    """Stands in for an engine, and can be sent to a worker."""

    server: Any

    def __call__(self, requests: Iterable[ChunkRequest]) -> Iterator[Result]:
        remaining = iter(requests)
        while some := list(itertools.islice(remaining, _CHUNKS_A_REQUEST)):
            yield from _ask(self.server.separate, some)


def _ask(method: Callable, *arguments: Any) -> Any:
    try:
        return method(*arguments)
    except (EOFError, ConnectionError) as error:
        raise DeviceError("the GPU's process died; check nvidia-smi, then run again to resume") from error


@contextmanager
def gpu_server(make: Callable[[], Separator]) -> Iterator[GpuClient]:
    """Serve the engine of `make()` from a process of its own. Only that one opens the card, as it may be exclusive."""
    manager: Any = _Manager(ctx=multiprocessing.get_context("spawn"))
    manager.start(follow_parent)
    with manager:
        server = manager.Server(make)
        _ask(server.start)
        yield GpuClient(server)
