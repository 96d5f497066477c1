"""Progress bars."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


def progress_bar(total: float | None, unit: str, **options: Any) -> Any:
    """A bar with the time left. In a log file it is redrawn only twice a minute."""
    from tqdm import tqdm

    quiet_s = 0.5 if sys.stderr.isatty() else 30
    return tqdm(total=total, unit=unit, delay=quiet_s, mininterval=quiet_s, maxinterval=60, smoothing=0.05, **options)


@contextmanager
def step_bars() -> Iterator[Callable[[str, int, int], None]]:
    """A function of a step's name, its items done and its items in all, which draws a bar for each step in turn."""
    bars: dict[str, Any] = {}

    def show(step: str, done: int, total: int) -> None:
        if step not in bars:
            bars[step] = progress_bar(total, "item", desc=step, leave=False)
        bars[step].update(done - bars[step].n)
        if done == total:
            bars[step].close()

    try:
        yield show
    finally:
        for bar in bars.values():
            bar.close()
