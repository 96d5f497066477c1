"""Run a function with a separator over many items: here, on this machine's cores, or on a cluster."""

import copy
import itertools
import math
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from bgmsep.backend.devices import CPU, Device
from bgmsep.batch.gpu_server import GpuClient, gpu_server
from bgmsep.errors import BgmsepError, DeviceError, MediaError
from bgmsep.media import AudioStream
from bgmsep.pipeline.chunks import CHUNK_S
from bgmsep.pipeline.device_choice import Auto, choose_device, falling_back, repays_a_gpu, report_fallback
from bgmsep.pipeline.gpu_batch import release
from bgmsep.pipeline.options import Options
from bgmsep.pipeline.separator import Separator
from bgmsep.support.processes import Item, Result, run_each

Progress = Callable[[str, int, int], object]  # a step's name, its items done, and its items in all

_loading = threading.Lock()  # a Dask worker's threads share one separator


def run_with_separator(
    function: Callable[[Item, Separator], Result],
    items: Sequence[Item],
    options: Options,
    *,
    jobs: int,
    threads: int = 1,
    scheduler: str | None = None,
    identity: dict[str, Any] | None = None,
    durations_s: Iterable[float] | None = None,
) -> Iterator[tuple[Item, Result | BgmsepError]]:
    """Each item with its result or its error, as they finish. Several workers on one GPU share it through a server.

    A worker whose separator differs from `identity`, such as by other weights, fails its items. `durations_s` are the
    items' own, by which "auto" chooses a device; without them, each counts as one chunk.
    """
    options, workers, client = options.for_separator(), min(jobs, len(items)), None
    device = choose_device(options.device, is_remote=bool(scheduler))
    if isinstance(device, Auto):
        is_large = repays_a_gpu(durations_s or itertools.repeat(CHUNK_S, len(items)), max(workers * threads, 1))
        device = replace(device, is_large=True) if is_large else CPU
    with threadpool_limits(1, "blas"), ExitStack() as stack:
        if items and device is not CPU and not scheduler:
            try:
                client = stack.enter_context(_holding_the_gpu(options, device, is_shared=jobs > 1))
            except DeviceError as error:
                if not isinstance(device, Auto):
                    raise
                report_fallback(str(error))
                device = CPU
        own = replace(options, device="cpu" if client or device is CPU else device)
        key = own, threads, tuple((identity or {}).items())
        task = partial(_work, function, key, client, isinstance(device, Auto))
        yield from run_each(task, items, jobs=workers, scheduler=scheduler)


@contextmanager
def _holding_the_gpu(options: Options, device: Device, *, is_shared: bool) -> Iterator[GpuClient | None]:
    """In a server or in this process. Either way its memory is given back afterwards."""
    if is_shared:
        with gpu_server(partial(Separator, replace(options, device=device))) as client:
            yield client
        return
    device.start()
    try:
        yield None
    finally:
        release(device.gpu if isinstance(device, Auto) else device)


def file_duration_s(path: Path, start_s: float = 0.0, end_s: float | None = None) -> float:
    """Of this part, by the header."""
    try:
        return max(min(AudioStream.open(path, salvage=True).duration_s, end_s or math.inf) - start_s, 0.0)
    except MediaError:
        return 0.0  # reported when the file's turn comes


def _work(
    function: Callable[[Item, Separator], Result], key: tuple, client: GpuClient | None, falls_back: bool, item: Item
) -> Result:
    with _loading:
        separator = copy.copy(_load(*key))
    if client:
        separator.engine = partial(falling_back, client, separator.engine) if falls_back else client
    return function(item, separator)


@lru_cache(maxsize=1)
def _load(options: Options, threads: int, identity: tuple[tuple[str, Any], ...]) -> Separator:
    """Once for each worker, bank and all."""
    threadpool_limits(1, "blas")  # the workers fill the cores, and results must not depend on their number
    separator = Separator(options, threads=threads)
    own = separator.identity() if identity else {}
    if differing := [key for key, value in identity if own.get(key) != value]:
        raise BgmsepError(f"a worker has another {differing[0]} than this machine; make them the same and rerun")
    return separator
