"""A folder with its entries: where each video stands, and who should label what next."""

import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Container
from pathlib import Path

from avel.annotate.entries import WITHDRAWN, Entry, Outcome, State, merge
from avel.annotate.store import Store
from avel.annotate.video_folder import Folder, class_of, size_in
from bgmsep import MediaError

_RESERVED_S = 300  # a video that someone has opened is not offered to others for this long
_UNLABELLED = Outcome(State.UNLABELLED)


class Project:
    def __init__(self, folder: Folder, labels: Path, second_share: float | None = None) -> None:
        self.folder, self.store = folder, Store(labels)
        self._second_share = self.store.second_share(second_share)
        self._positions = {name: position for position, name in enumerate(folder.names)}
        self._classes = set(map(class_of, folder.names))
        self._opened: dict[str, tuple[str, float]] = {}  # each annotator's video, and since when
        self._lock = threading.RLock()
        self._load()
        self.follow_content()

    def _load(self) -> None:
        self.outcomes: dict[str, Outcome] = {}  # of the videos that have entries
        self.fingerprints: dict[str, str] = {}  # of the files that have or had entries, as last seen
        self._entries: dict[tuple[str, str], dict[str, Entry]] = {}  # by name and fingerprint, then by annotator
        self._contents: set[str] = set()  # every fingerprint in the store
        self._revision = 0
        self.refresh()

    def refresh(self) -> None:
        """Take in what has been saved since, by this process or another."""
        with self._lock:
            for name, fingerprint, entry in self.store.entries_after(self._revision):
                latest = self._entries.setdefault((name, fingerprint), {})
                latest[entry.annotator.casefold()], self._revision = entry, entry.revision
                if entry.verdict == WITHDRAWN:
                    del latest[entry.annotator.casefold()]
                self._settle(name, fingerprint)
                self._contents.add(fingerprint)
                self._classes.add(entry.label)

    def _settle(self, name: str, fingerprint: str) -> None:
        self.fingerprints[name] = fingerprint
        if entries := self._entries.get((name, fingerprint)):
            self.outcomes[name] = merge(name, list(entries.values()), self._second_share)
        else:
            self.outcomes.pop(name, None)

    def notice(self, name: str, fingerprint: str) -> None:
        """Take in that a file, just read, holds this."""
        known = self.fingerprints.get(name)
        if known != fingerprint and (known or fingerprint in self._contents):
            self.follow_content([name])

    def follow_content(self, reread: Container[str] = ()) -> None:
        """Entries go where their content now is, and a replaced file has none.

        A file that is not in `reread` is read only if its size leaves a doubt.
        """
        with self._lock:
            self.refresh()
            contents_of_size, now = Counter(map(size_in, self._contents)), {}
            for name, known in self.fingerprints.items():
                if (size := self.folder.size(name)) is not None:
                    is_in_doubt = name in reread or size != size_in(known) or contents_of_size[size] > 1
                    now[name] = self._read(name) if is_in_doubt else known
            now = {name: fingerprint for name, fingerprint in now.items() if fingerprint}
            if moved := self._find_moved(now):
                self.store.rename(moved)
                self._load()
            for name, fingerprint in now.items():
                if self.fingerprints.get(name, fingerprint) != fingerprint:
                    self._settle(name, fingerprint)

    def _read(self, name: str) -> str:
        """Its fingerprint. A file that cannot be read has none, and is reported where it is used."""
        try:
            return self.folder.fingerprint(name)
        except (MediaError, OSError):
            return ""

    def _find_moved(self, now: dict[str, str]) -> dict[tuple[str, str], str]:
        """The new name of each (name, fingerprint) that has one. `now` gains the files that are read on the way."""
        strays: dict[str, list[str]] = {}
        for name, fingerprint in self._entries:
            if now[name] != fingerprint if name in now else self._is_gone(name):
                strays.setdefault(fingerprint, []).append(name)
        sizes, moved = set(map(size_in, strays)), {}
        for name in self.folder.names if strays else ():
            if name not in now and self.folder.size(name) in sizes and (fingerprint := self._read(name)):
                now[name] = fingerprint
            if name in now and strays.get(now[name]) and (name, now[name]) not in self._entries:
                moved[strays[now[name]].pop(), now[name]] = name
        # A renamed file takes along the entries of what it once replaced.
        renamed = {old: new for (old, _), new in moved.items() if old not in now}
        return {key: renamed[key[0]] for key in self._entries if key[0] in renamed} | moved

    def _is_gone(self, name: str) -> bool:
        return self.folder.size(name) is None and not os.path.exists(self.folder.root / name)

    def lost(self) -> list[str]:
        """The labelled videos that were no longer there to be listed."""
        return [name for name in self.outcomes if name not in self.folder and self._is_gone(name)]

    def is_replaced(self, name: str) -> bool:
        """Its entries are all for what the file held before."""
        return name in self.fingerprints and (name, self.fingerprints[name]) not in self._entries

    def entries(self, name: str) -> dict[str, Entry]:
        """Each annotator's latest entry, by their name in lower case."""
        with self._lock:
            return dict(self._entries.get((name, self.fingerprints.get(name, "")), {}))

    def outcome(self, name: str) -> Outcome:
        return self.outcomes.get(name, _UNLABELLED)

    def state(self, name: str) -> State:
        return self.outcome(name).state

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
