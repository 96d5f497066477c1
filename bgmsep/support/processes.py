"""Run one function over many items, on this machine's cores or on a Dask cluster."""

import itertools
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from typing import TypeVar

from bgmsep.errors import BgmsepError

Item = TypeVar("Item")
Result = TypeVar("Result")

_QUEUED = 4  # items for each worker: enough to keep it busy, and no more, so that memory stays flat
_CONNECT_S = 30
_MOST_ON_WINDOWS = 61  # processes that a pool can wait for


def run_each(
    function: Callable[[Item], Result], items: Iterable[Item], *, jobs: int, scheduler: str | None = None
) -> Iterator[tuple[Item, Result | BgmsepError]]:
    """Each item with its result or its error, as they finish. One item's failure never stops the rest."""
    attempt = partial(_attempt, function)
    if scheduler:
        return _on_cluster(attempt, iter(items), scheduler)
    return ((item, attempt(item)) for item in items) if jobs <= 1 else _on_processes(attempt, iter(items), jobs)


def _attempt(function: Callable[[Item], Result], item: Item) -> Result | BgmsepError:
    try:
        return function(item)
    except BgmsepError as error:
        return error
    except Exception as error:  # a fault in one file's path must not cost the other 24,999
        return BgmsepError(f"unexpected {type(error).__name__}: {error}; please report it")


def _finished(
    executor: Executor, function: Callable, items: Iterator[Item], window: int
) -> Iterator[tuple[Item, Future]]:
    """Keep `window` items under way. Stops feeding a pool that has broken."""
    running: dict[Future, Item] = {}
    broken = False
    while True:
        for item in itertools.islice(items, 0 if broken else window - len(running)):
            try:
                future = executor.submit(function, item)
            except BrokenProcessPool as error:
                future, broken = Future(), True
                future.set_exception(error)
            running[future] = item
        if not running:
            return
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            yield running.pop(future), future


def _on_processes(function: Callable, items: Iterator[Item], jobs: int, *, alone: bool = False) -> Iterator[tuple]:
    jobs = min(jobs, _MOST_ON_WINDOWS) if sys.platform == "win32" else jobs
    while True:
        suspects = []
        with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), follow_parent) as pool:
            for item, future in _finished(pool, function, items, jobs * _QUEUED):
                if isinstance(future.exception(), BrokenProcessPool):
                    suspects.append(item)
                else:
                    yield item, future.result()
        if not suspects:
            return
        # A dead worker fails every item under way. Each gets a process to itself, to find the culprit.
        for item in suspects:
            if alone:
                yield item, BgmsepError("its worker process died; check the file, and the machine's free memory")
            else:
                yield from _on_processes(function, iter([item]), 1, alone=True)


def follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end when it does, however it does."""

    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _on_cluster(function: Callable, items: Iterator[Item], scheduler: str) -> Iterator[tuple]:
    try:
        from distributed import Client, Security
    except ImportError as error:
        raise BgmsepError("--scheduler needs Dask; install bgmsep's dask extra") from error
    if scheduler.startswith("tls://") and not Security().get_tls_config_for_role("client")["cert"]:
        raise BgmsepError(f"{scheduler} needs a key; export the scheduler's DASK_DISTRIBUTED__COMM__TLS__* variables")
    try:
        client = Client(scheduler, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        raise BgmsepError(
            f"no Dask scheduler answers at {scheduler}; start one with `dask scheduler`, with the same protocol and key"
        ) from error
    with client:
        # Workers may still be joining, so the window is wider than today's cluster needs.
        window = max(256, _QUEUED * sum(client.nthreads().values()))
        for item, future in _finished(client.get_executor(pure=False), function, items, window):
            if future.cancelled():
                raise BgmsepError(f"the scheduler at {scheduler} went away; start it again and rerun to resume")
            if failure := future.exception():
                yield item, BgmsepError(f"the cluster failed on it ({type(failure).__name__}); see the workers' logs")
            else:
                yield item, future.result()
