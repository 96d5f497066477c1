"""Files made for the page on demand, of which only the latest few are kept."""

import itertools
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

Result = TypeVar("Result")


@dataclass
class _Slot(Generic[Result]):
    file: Path
    results: list[Result] = field(default_factory=list)
    lock: threading.Lock = field(default_factory=threading.Lock)


class FileCache(Generic[Result]):
    def __init__(self, folder: Path, suffix: str, keep: int) -> None:
        self._files = (folder / f"{number}{suffix}" for number in itertools.count())
        self._slots: OrderedDict[Hashable, _Slot[Result]] = OrderedDict()
        self._keep, self._lock = keep, threading.Lock()

    def get(self, key: Hashable, make: Callable[[Path], Result]) -> tuple[Path, Result]:
        """The file that `make` wrote, and what it returned. It runs once, however many requests wait for it."""
        with self._lock:
            slot = self._slots.setdefault(key, _Slot(next(self._files)))
            self._slots.move_to_end(key)
            for old_key, old in list(self._slots.items())[: -self._keep]:
                if not old.lock.locked():
                    self._slots.pop(old_key).file.unlink(missing_ok=True)
        with slot.lock:
            if not slot.results:
                slot.results.append(make(slot.file))
            return slot.file, slot.results[0]
