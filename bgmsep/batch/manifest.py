"""The record of a folder job: one JSON line for each file, appended as the work goes."""

import json
import os
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from bgmsep.errors import BgmsepError
from bgmsep.support.files import Sources, atomic, digest, drafts_owned_by, remove_drafts, restrict, writing
from bgmsep.support.findings import Findings

FORMAT_VERSION = 1

Entry: TypeAlias = dict[str, Any]

_KEYS: dict[str, Any] = {"input": str, "output": str, "settings": dict, "written": dict}
_KEYS_BY_STATUS: dict[str, dict[str, Any]] = {
    "done": _KEYS
    | {"current": list, "input_stamp": list, "input_digest": str, "duration_s": int | float, "findings": dict},
    "failed": _KEYS | {"error": str},
}


class Manifest:
    """The newest entry for each output, and every version of each file that bgmsep wrote.

    Args:
        folder: A folder job's output. To write there, use `Manifest.held(folder)`.

    Example:
        >>> cleaned, *_ = bgmsep.clean_many("clips", "out").values()
        >>> bgmsep.Manifest(cleaned.output.parent).entry(cleaned.output)["status"]
        'done'
    """

    NAME = "bgmsep-manifest.jsonl"

    def __init__(self, folder: Path) -> None:
        self.folder, self.path = folder, folder / self.NAME
        self.draft_owner = f"{zlib.crc32(os.fsencode(folder.resolve())):08x}"  # other jobs may write under this folder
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
        with ExitStack() as stack:
            stack.callback(lock.release)
            manifest = cls(folder)
            stack.callback(remove_drafts, folder, manifest.draft_owner)  # of this run, or of a killed one
            yield manifest

    def restrict(self, sources: Sources) -> None:
        """Entries tell what their inputs are and hold, so the file is as private as they are."""
        if self.path.exists():
            restrict(self.path, sources)
        else:
            with atomic(self.path, like=sources):
                pass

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
        with drafts_owned_by(self.draft_owner), atomic(self.path, like=self.path) as draft:
            draft.write_text("".join(f"{self._lines[name]}\n" for name in sorted(self._lines)), "utf-8")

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
            _validate(entry)
            self._remember(entry, json.dumps(entry))
        except (KeyError, TypeError) as error:
            raise BgmsepError(
                f"{self.path} is damaged: line {number} is not a whole entry; remove that line, and its output"
            ) from error

    def _remember(self, entry: Entry, line: str) -> None:
        self._lines[entry["output"]] = line
        for name, file_digest in entry["written"].items():
            self._written[name].add(file_digest)


def _validate(entry: Entry) -> None:
    """Raises KeyError or TypeError unless the entry has all that its readers use."""
    if not all(isinstance(entry[key], kind) for key, kind in _KEYS_BY_STATUS[entry["status"]].items()):
        raise TypeError("a value is of the wrong type")
    if entry["status"] == "done":
        Findings.from_json(entry["findings"])
        if not set(entry["current"]) <= entry["written"].keys():
            raise KeyError("a current output has no hash")
