"""The notes on a folder job's files, in a few lines however many files there are."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

_MOST_KINDS = 20
_PARTICULARS = re.compile(r'^.*\.music\.\w+(?=: )|"[^"]*"|\b\d+([.:]\d+)*\b')  # names and numbers


class NoteSummary:
    """Notes that differ only in names and numbers are of one kind."""

    def __init__(self) -> None:
        self._by_kind: dict[str, dict[str, str]] = defaultdict(dict)

    def add(self, file: str, notes: Iterable[str]) -> None:
        for note in notes:
            self._by_kind[_PARTICULARS.sub("", note)].setdefault(file, note)

    def lines(self) -> Iterator[str]:
        """Each kind, the commonest first, as it reads for its first file."""
        kinds = sorted((-len(notes), *min(notes.items())) for notes in self._by_kind.values())
        for count, file, note in kinds[:_MOST_KINDS]:
            yield f"note: {file}: {note}" + (f" (and the like in {-count - 1} more)" if count < -1 else "")
        if len(kinds) > _MOST_KINDS:
            yield f"note: {len(kinds) - _MOST_KINDS} other kinds of note are in the manifest"
