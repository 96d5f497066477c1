"""Run a function with a separator over many items: here, on this machine's cores, or on a cluster."""

import copy
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from threadpoolctl import threadpool_limits

from bgmsep.backend.devices import CPU, choose_device
from bgmsep.batch.gpu_server import GpuClient, gpu_server
from bgmsep.errors import BgmsepError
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
) -> Iterator[tuple[Item, Result | BgmsepError]]:
    """Each item with its result or its error, as they finish. Several workers on one GPU share it through a server.

    A worker whose separator differs from `identity`, such as by other weights, fails its items.
    """
    jobs, options = min(jobs, len(items)), options.for_separator()
    is_shared = jobs > 1 and not scheduler and choose_device(options.device) is not CPU
    server = gpu_server(partial(Separator, options)) if is_shared else nullcontext()
    with threadpool_limits(1, "blas"), server as client:
        own = replace(options, device="cpu") if client else options
        task = partial(_work, function, (own, threads, tuple((identity or {}).items())), client)
        yield from run_each(task, items, jobs=jobs, scheduler=scheduler)


def _work(function: Callable[[Item, Separator], Result], key: tuple, client: GpuClient | None, item: Item) -> Result:
    with _loading:
        separator = copy.copy(_load(*key))
    separator.engine = client or separator.engine
    return function(item, separator)


@lru_cache(maxsize=1)
def _load(options: Options, threads: int, identity: tuple[tuple[str, Any], ...]) -> Separator:
    """Once for each worker, bank and all."""
    threadpool_limits(1, "blas")  # the workers fill the cores, and results must not depend on their number
    separator = Separator(options, threads=threads)
    own = separator.identity() if identity else {}
    if differing := [key for key, value in identity if own.get(key, value) != value]:
        raise BgmsepError(f"a worker has another {differing[0]} than this machine; make them the same and rerun")
    return separator
