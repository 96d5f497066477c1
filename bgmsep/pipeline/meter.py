"""One figure of progress for a file, whose tracks are separated on one thread and written on another."""

import math
import threading
from collections.abc import Callable
from typing import TypeAlias

Progress: TypeAlias = Callable[[float, float], object]  # seconds done, and seconds in all


class Meter:
    """Calls `progress` from one thread at a time, with a figure that never falls. What it raises stops both."""

    def __init__(self, progress: Progress | None, total_s: float, tracks: int, writing_share: float) -> None:
        self._progress, self._total_s, self._tracks, self._writing_share = progress, total_s, tracks, writing_share
        self._separated_s = self._written_s = 0.0
        self._lock = threading.Lock()
        self._stop: BaseException | None = None

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        """What `progress` raised leaves as it is, not as a failure to write."""
        if self._stop:
            raise self._stop

    def separated(self, more_s: float) -> None:
        self._separated_s += more_s / self._tracks
        self._report()

    def written(self, until_s: float) -> None:
        self._written_s = max(self._written_s, until_s)
        self._report()

    def finish(self) -> None:
        self._separated_s = self._written_s = math.inf
        self._report()

    def _report(self) -> None:
        with self._lock:
            done_s = (1 - self._writing_share) * self._separated_s + self._writing_share * self._written_s
            if self._stop:
                raise self._stop
            try:
                if self._progress:
                    self._progress(min(done_s, self._total_s), self._total_s)
            except BaseException as error:
                self._stop = error
                raise
