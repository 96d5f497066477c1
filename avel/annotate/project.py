"""A folder with its entries: where each video stands, and who should label what next."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from avel.annotate.entries import Entry, Outcome, State, merge
from avel.annotate.store import Store
from avel.annotate.video_folder import Folder, class_of

_RESERVED_S = 300  # a video that someone has opened is not offered to others for this long


class Project:
    def __init__(self, folder: Folder, labels: Path, second_share: float | None = None) -> None:
        self.folder, self.store = folder, Store(labels)
        self._second_share = self.store.second_share(second_share)
        self._positions = {name: position for position, name in enumerate(folder.names)}
        self._classes = set(map(class_of, folder.names))
        self._opened: dict[str, tuple[str, float]] = {}  # each annotator's video, and since when
        self._lock = threading.Lock()
        self._load()
        if lost := {name: self.fingerprints[name] for name in self.lost()}:
            unlabelled = [name for name in folder.names if name not in self.outcomes]
            if moved := folder.find_moved(lost, unlabelled):
                self.store.rename(moved)
                self._load()

    def _load(self) -> None:
        self.outcomes: dict[str, Outcome] = {}  # of the videos that have entries
        self.fingerprints: dict[str, str] = {}  # of the files as they were when last labelled
        self._entries: dict[tuple[str, str], dict[str, Entry]] = {}  # by name and fingerprint, then by annotator
        self._revision = 0
        self.refresh()

    def refresh(self) -> None:
        """Take in what has been saved since, by this process or another."""
        with self._lock:
            for name, fingerprint, entry in self.store.entries_after(self._revision):
                latest = self._entries.setdefault((name, fingerprint), {})
                latest[entry.annotator.casefold()], self._revision = entry, entry.revision
                self.fingerprints[name] = fingerprint
                self.outcomes[name] = merge(name, list(latest.values()), self._second_share)
                self._classes.add(entry.label)

    def lost(self) -> list[str]:
        """The labelled videos that are no longer there."""
        return [name for name in self.outcomes if name not in self.folder and not (self.folder.root / name).exists()]

    def entries(self, name: str, fingerprint: str | None = None) -> dict[str, Entry]:
        """Each annotator's latest entry, by their name in lower case. A replaced file starts with none."""
        return dict(self._entries.get((name, fingerprint or self.fingerprints.get(name, "")), {}))

    def state(self, name: str) -> State:
        return self.outcomes[name].state if name in self.outcomes else State.UNLABELLED

    def progress(self) -> Counter[State]:
        return Counter(map(self.state, self.folder.names))

    def classes(self) -> list[str]:
        return sorted(self._classes - {""})

    def position(self, name: str) -> int:
        return self._positions[name]

    def reserve(self, name: str, annotator: str) -> None:
        self._opened[annotator.casefold()] = name, time.monotonic()

    def find(self, annotator: str, kind: str, *, after: str = "", step: int = 1, text: str = "") -> str | None:
        """The next video of this kind whose name holds `text`, going round the end of the folder."""
        me, now, text = annotator.casefold(), time.monotonic(), text.casefold()
        busy = {name for who, (name, since) in list(self._opened.items()) if who != me and now - since < _RESERVED_S}
        kinds: dict[str, Callable[[str], bool]] = {
            "any": lambda name: True,
            "todo": lambda name: self.state(name) != State.SETTLED and me not in self.entries(name),
            "disputed": lambda name: self.state(name) == State.DISPUTED,
            "skipped": lambda name: self.state(name) == State.UNLABELLED and name in self.outcomes,
        }
        names, start, last_resort = self.folder.names, self._positions.get(after, -1), None
        for distance in range(1, len(names) + 1):
            name = names[(start + step * distance) % len(names)]
            if kinds[kind](name) and text in name.casefold():
                if kind != "todo" or name not in busy:
                    return name
                last_resort = last_resort or name
        return last_resort
