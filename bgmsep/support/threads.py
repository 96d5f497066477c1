"""Using more than one core within a process."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 8  # more would only queue for the interpreter


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def threads_from_blas() -> Iterator[int]:
    """Hold BLAS to one thread, and say how many it had. Whole chunks use them far better than small products do."""
    from threadpoolctl import ThreadpoolController

    blas = ThreadpoolController().select(user_api="blas")
    threads = min((library.num_threads for library in blas.lib_controllers), default=1)
    with blas.limit(limits=1) if threads > 1 else nullcontext():
        yield threads


def map_on_cores(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`map`, on threads if there are several items."""
    if len(items) < 2:
        return list(map(function, items))
    with ThreadPoolExecutor(min(usable_cores(), _MOST_THREADS)) as pool:
        return list(pool.map(function, items))


def prefetch(
    load: Callable[[Item], Result], items: Iterable[Item], *, ahead: int = 2, threads: int = 1
) -> Iterator[Result]:
    """`map`, working a few items ahead in the background."""
    remaining = iter(items)
    with ThreadPoolExecutor(threads) as pool:
        coming = deque(pool.submit(load, item) for item in itertools.islice(remaining, ahead))
        while coming:
            coming.extend(pool.submit(load, item) for item in itertools.islice(remaining, 1))
            yield coming.popleft().result()
