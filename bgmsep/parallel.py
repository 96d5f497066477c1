"""Using more than one core within a process."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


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
