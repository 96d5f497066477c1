"""The record of a folder job: one JSON line for each file, appended as the work goes."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from bgmsep.errors import BgmsepError
from bgmsep.files import DRAFT_PATTERN, atomic, digest, writing

NAME = "bgmsep-manifest.jsonl"
FORMAT_VERSION = 1

Entry: TypeAlias = dict[str, Any]


class Manifest:
    """The newest entry for each output, and every version of each file that bgmsep wrote."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.path = folder, folder / NAME
        self._lines: dict[str, str] = {}  # kept as text, which is a fifth of the size
        self._written: dict[str, set[str]] = defaultdict(set)
        if self.path.exists():
            with self.path.open("rb") as file:
                for number, line in enumerate(file, 1):
                    self._read_line(number, line)

    @classmethod
    @contextmanager
    def held(cls, folder: Path) -> Iterator["Manifest"]:
        """The folder's manifest, for this process alone."""
        from filelock import FileLock, Timeout

        lock = FileLock(folder / ".bgmsep.lock", blocking=False)
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except Timeout as error:
                raise BgmsepError(
                    f"another bgmsep is writing to {folder}; wait for it, or choose another folder"
                ) from error
        try:
            yield cls(folder)
        finally:
            for draft in folder.rglob(DRAFT_PATTERN):  # of this run if it was stopped, or of a killed one
                draft.unlink(missing_ok=True)
            lock.release()

    def name_of(self, output: Path) -> str:
        return output.relative_to(self.folder).as_posix()

    def entry(self, output: Path) -> Entry | None:
        line = self._lines.get(self.name_of(output))
        return json.loads(line) if line else None

    def versions(self, output: Path) -> set[str]:
        return self._written.get(self.name_of(output), set())

    def owns(self, output: Path) -> bool:
        """Whether the file is, to the byte, one that bgmsep wrote."""
        return digest(output) in self.versions(output)

    def append(self, entry: Entry) -> None:
        line = json.dumps({"format": FORMAT_VERSION, **entry})
        with writing(self.path), self.path.open("a", encoding="ascii") as file:
            file.write(f"\n{line}\n" if self._is_torn else f"{line}\n")
        self._is_torn = False
        self._remember(entry, line)

    def compact(self) -> None:
        """Keep one line for each output, in order, so that the file does not depend on how the work was divided."""
        with atomic(self.path) as draft, draft.open("w", encoding="utf-8") as file:
            file.writelines(f"{self._lines[name]}\n" for name in sorted(self._lines))

    _is_torn = False  # a kill cut the last line short

    def _read_line(self, number: int, line: bytes) -> None:
        self._is_torn = not line.endswith(b"\n")
        try:
            entry = json.loads(line)
        except ValueError:
            return  # its file was never renamed into place, so nothing is lost
        try:
            if entry["format"] > FORMAT_VERSION:
                raise BgmsepError(
                    f"{self.path} is of format {entry['format']}; upgrade bgmsep, or choose another folder"
                )
            self._remember(entry, json.dumps(entry))
        except (KeyError, TypeError, AttributeError) as error:
            raise BgmsepError(f"{self.path}, line {number}, is not a manifest entry; remove that line") from error

    def _remember(self, entry: Entry, line: str) -> None:
        self._lines[entry["output"]] = line
        for name, file_digest in entry["written"].items():
            self._written[name].add(file_digest)
